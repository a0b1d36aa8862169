//! Which files an import finds, and what it says of those that it cannot read.

use std::io::{Cursor, Write};

use serde_json::json;

use crate::support::{Folder, TestApp, lines, prompt_log, scrubbed, turn_lines};

fn zipped(entries: &[(&str, &[u8])]) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in entries {
        zip.start_file(*name, zip::write::SimpleFileOptions::default()).unwrap();
        zip.write_all(content).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

#[cfg(unix)]
#[tokio::test]
async fn links_are_followed_without_loops_and_each_file_is_read_once() {
    let (folder, app) =
        (Folder::with("outside.jsonl", prompt_log(&["Not asked for"])), TestApp::start().await);
    let elsewhere = Folder::with("ferry/s1.jsonl", prompt_log(&["One"]));
    let projects = folder.write("projects/readme.txt", "").parent().unwrap().to_owned();
    let link = |target: &str, name| std::os::unix::fs::symlink(target, projects.join(name)).unwrap();
    let ferry = format!("{}/ferry", elsewhere.path());
    link(&ferry, "a");
    link(&ferry, "b");
    link("a/s1.jsonl", "c.jsonl");
    link(".", "itself");
    link("..", "up");
    link("nowhere", "photo.png");
    let import = ["import", projects.to_str().unwrap()];
    assert_eq!(app.recap(&import).await.ok(), "Imported 1 session with 1 turn from 1 file.\n");
    assert_eq!(turn_lines(&app, "s1").await, ["user: One"]);
    link("nowhere", "unmounted");
    app.recap(&import).await.fails_mentioning("unmounted: cannot follow this link");
}

#[tokio::test]
async fn a_zip_inside_a_zip_is_read() {
    let message = json!({"author": {"role": "user"}, "content": {"parts": ["When is low tide?"]}});
    let chats = json!([{"id": "t1", "current_node": "a", "mapping": {"a": {"message": message}}}]);
    let inner = zipped(&[("conversations-000.json", chats.to_string().as_bytes()), ("upload.zip", b"x")]);
    let photos = zipped(&[("a.jpg", b"x")]);
    let export = zipped(&[("Activity/Files.zip", &photos), ("Activity/Conversations.zip", &inner)]);
    let app = TestApp::start().await;
    app.import(&Folder::with("export.zip", export)).await.ok();
    assert_eq!(turn_lines(&app, "t1").await, ["user: When is low tide?"]);
    let cut = zipped(&[("Conversations.zip", &inner[..inner.len() / 2])]);
    app.import(&Folder::with("export.zip", cut))
        .await
        .fails_mentioning("export.zip: Conversations.zip in it: invalid Zip");
}

#[tokio::test]
async fn unread_files_are_named_and_unknown_records_are_counted_by_kind() {
    let others =
        lines(&[json!({"type": "hologram"}), json!({"type": "hologram"}), json!({"type": "progress"})]);
    let (folder, app) = (Folder::with("s1.jsonl", prompt_log(&["One"]) + &others), TestApp::start().await);
    folder.write("events.jsonl", lines(&[json!({"event": "said", "words": "Hi"})]));
    folder.write("thread.json", json!({"items": [{"speaker": "Ann", "text": "Hi"}]}).to_string());
    folder.write("old.jsonl.gz", "packed");
    folder.write("settings.json", json!({"theme": "dark"}).to_string());
    folder.write("photo.png", "x");
    let printed = app.import(&folder).await;
    let mut warnings: Vec<_> = printed.err.lines().map(scrubbed).collect();
    warnings.sort();
    assert_eq!(
        warnings,
        [
            "TMP/events.jsonl: passed over: not a known transcript format; a plain message needs `role` \
             and `content`",
            "TMP/old.jsonl.gz: passed over: recap reads only zstd and zip compression; unpack it first",
            "TMP/settings.json: passed over: it is not a conversation",
            "TMP/thread.json: passed over: not a known transcript format; a plain message needs `role` \
             and `content`"
        ]
    );
    assert_eq!(
        printed.ok(),
        "Imported 1 session with 1 turn from 1 file.\n\
         Passed over 3 files that recap cannot read, listed above.\n\
         Left out records of unknown kinds: claude-code `hologram` (2).\n\
         Passed over 1 file and 1 record without a conversation.\n"
    );

    for number in 0..30 {
        folder.write(&format!("{number}/package.json"), json!({"name": "ferry"}).to_string());
    }
    let printed = app.import(&folder).await;
    assert_eq!(printed.err.lines().count(), 3, "{printed:?}");
    printed.prints(
        "Imported 0 sessions with 0 turns from 0 files.\n\
         Skipped 1 unchanged file.\n\
         Passed over 3 files that recap cannot read, listed above.\n\
         Passed over 31 files without a conversation.\n",
    );
}

#[tokio::test]
async fn an_accounts_zip_is_read_as_downloaded() {
    let chats = |id| {
        json!([{"uuid": id, "name": "Tides", "chat_messages": [{"uuid": "m", "sender": "human", "text": "When is low tide?"}]}]).to_string()
    };
    let export = zipped(&[
        ("users.json", b"[{}]"),
        ("data/conversations-000.json", chats("a").as_bytes()),
        ("data/conversations-001.json", chats("b").as_bytes()),
    ]);
    let (folder, app) = (Folder::with("export.ZIP", &export), TestApp::start().await);
    let photos = folder.write("photos.zip", zipped(&[("a.jpg", b"x")]));
    app.import(&folder).await.prints(
        "Imported 2 sessions with 2 turns from 1 file.\n\
         Passed over 1 file that recap cannot read, listed above.\n",
    );
    app.recap(&["import", photos.to_str().unwrap()]).await.fails_with(
        "TMP/photos.zip: not a known transcript format: the zip has no conversations.json\n\
         recap: 1 problem, listed above",
    );
    app.import(&Folder::with("cut.zip", &export[..export.len() / 2]))
        .await
        .fails_mentioning("cut.zip: invalid Zip archive");
}
