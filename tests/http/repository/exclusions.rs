//! `RECAP_EXCLUDE`, on every way in.

use serde_json::{Value, json};

use crate::support::{
    Folder, Home, SETTINGS_FILE, TestApp, Upstream, chat, claude_line, column, edit_log, eventually, lines,
    with_field,
};

const PRIVATE: &str = "quillwort";

/// Logs of which only `open` may be stored. `birch` is excluded, and `link` leads to it.
fn write_logs(home: &Folder) {
    let birch = format!("{}/clients/birch", home.path());
    home.write("clients/birch/api/README", "");
    std::os::unix::fs::symlink(&birch, format!("{}/link", home.path())).unwrap();
    let private = [PRIVATE, "Done."];
    let moved = with_field(
        with_field(claude_line("user", json!(PRIVATE)), "cwd", json!(birch)),
        "sessionId",
        json!("moved"),
    );
    for (id, content) in [
        ("open", edit_log("open", &format!("{birch}wood"), 1, ["Plant a hedge.", "Done."])),
        ("under", edit_log("under", &format!("{birch}/api"), 1, private)),
        ("linked", edit_log("linked", &format!("{}/link/api", home.path()), 1, private)),
        ("worktree", edit_log("worktree", &format!("{birch}.worktrees/fix"), 1, private)),
        ("moved", edit_log("moved", "/srv", 1, ["Look around.", "Done."]) + &lines(&[moved])),
    ] {
        home.write(&format!(".claude/projects/p/{id}.jsonl"), content);
    }
    let copilot = [
        json!({"type": "session.start", "data": {"sessionId": "copilot", "context": {"cwd": "/srv"}}}),
        json!({"type": "session.context_changed", "data": {"cwd": birch}}),
        json!({"type": "user.message", "data": {"content": PRIVATE}}),
        json!({"type": "assistant.message", "agentId": "a1", "data": {"content": PRIVATE}}),
    ];
    home.write(".copilot/session-state/copilot/events.jsonl", lines(&copilot));
    let cursor = json!({"role": "user", "message": {"content": [{"type": "text", "text": PRIVATE}]}});
    let project = birch[1..].replace(['/', '.'], "-");
    home.write(&format!(".cursor/projects/{project}-api/agent-transcripts/c/c.jsonl"), lines(&[cursor]));
}

async fn stored(home: &Home) -> Value {
    column(&home.json(&["list"]).await["sessions"], "session_id")
}

#[tokio::test]
async fn imports_hooks_and_restores_leave_an_excluded_folder_out() {
    let home = Home::new().await;
    write_logs(&home.folder);
    home.folder.write(SETTINGS_FILE, "RECAP_EXCLUDE=\"/nowhere, ~/clients/birch/\"");
    assert!(home.recap(&["import", "--dry-run"]).await.ok().starts_with("Would import 1 session"));
    home.recap(&["import"]).await.prints(
        "Imported 1 session with 4 turns from 1 file.\n\
         Left out 7 sessions from excluded folders.\n\
         Stored in DATABASE.\n",
    );
    for id in ["under", "moved"] {
        let log = home.path(&format!(".claude/projects/p/{id}.jsonl"));
        home.recap(&["import", log.to_str().unwrap()]).await.ok();
        let stop = json!({"hook_event_name": "Stop", "transcript_path": log, "cwd": "/srv"});
        assert_eq!(home.hook(&[], stop).await, Default::default());
    }
    assert_eq!((stored(&home).await, home.data.files_with(PRIVATE)), (json!(["open"]), Vec::new()));

    let other = Home::new().await;
    let logs = ["open", "under"].map(|id| format!("{}/.claude/projects/p/{id}.jsonl", home.folder.path()));
    other.recap(&["import", &logs[0], &logs[1]]).await.ok();
    let export = home.folder.write("export.jsonl", other.recap(&["export"]).await.ok());
    home.recap(&["import", export.to_str().unwrap()]).await.prints(
        "Imported 1 session with 4 turns from 1 file.\n\
         Left out 1 session from excluded folders.\n\
         Stored in DATABASE.\n",
    );
    assert_eq!((stored(&home).await, home.data.files_with(PRIVATE)), (json!(["open"]), Vec::new()));
}

#[tokio::test]
async fn a_service_leaves_an_excluded_folder_out_of_what_it_watches_and_is_sent() {
    let folder = Folder::new();
    write_logs(&folder);
    let (birch, logs) = (format!("{}/clients/birch", folder.path()), format!("{}/.claude", folder.path()));
    let app = TestApp::with(&["--exclude", &birch, "--watch", &logs, "--tenant=acme", "--user=ann"]).await;
    let ids = async || column(&app.get("/sessions").await.ok()["sessions"], "session_id");
    eventually("the open log is stored", async || (ids().await != json!([])).then_some(())).await;

    app.recap(&["import", &format!("{logs}/projects/p/under.jsonl")]).await.prints(
        "Imported 0 sessions with 0 turns from 0 files.\nLeft out 1 session from excluded folders.\n",
    );
    let session = json!({"turns": chat(&[PRIVATE]), "metadata": {"cwd": birch}});
    app.put("/sessions/put", session).await.problem(403, "excluded");
    assert_eq!(ids().await, json!(["open"]));
}

#[tokio::test]
async fn the_proxy_forwards_a_request_from_an_excluded_folder_and_stores_nothing() {
    let (upstream, app) = Upstream::with_proxy(&[r"--exclude=/srv/björk,C:\Private"]).await;
    let request = |environment: &str| json!({"model": "mock", "max_tokens": 9, "messages": chat(&[&format!("{environment}\n{PRIVATE}")])});
    for environment in [" - Primary working directory: /srv/björk/api", r"<cwd>C:\Private</cwd>"] {
        let reply = app.post("/v1/messages", request(environment)).await;
        assert_eq!((reply.status, reply.headers["x-recap-skipped"].to_str().unwrap()), (200, "excluded"));
        assert_eq!(upstream.last().body, request(environment));
    }
    assert_eq!(app.get("/sessions").await.ok()["sessions"], json!([]));
    assert!(app.data.files_with(PRIVATE).is_empty());
    app.post("/v1/messages", request("<cwd>/srv/björkö</cwd>")).await.ok();
    assert_eq!(column(&app.get("/sessions").await.ok()["sessions"], "session_id"), json!(["s1"]));
}
