//! `recap import`.

use serde_json::json;

use crate::support::{Client, Folder, Model, TestApp, column, list, prompt_log, scrubbed, text};

#[tokio::test]
async fn a_repeated_import_changes_nothing_and_an_unfinished_line_waits() {
    let app = TestApp::start().await;
    let whole = prompt_log(&["One", "Two"]);
    let folder = Folder::with("s1.jsonl", &whole[..whole.len() - 20]);
    assert_eq!(
        scrubbed(&app.import(&folder).await.err),
        "TMP/s1.jsonl: the last line is unfinished, and waits for the next import\n"
    );
    assert_eq!(column(&app.turns_of("s1").await, "text"), json!(["One"]));
    folder.write("s1.jsonl", whole);
    assert_eq!(app.import(&folder).await.ok(), "Imported 1 session with 2 turns from 1 file.\n");
    app.summarize("s1").await;
    folder.write("s1.jsonl", prompt_log(&["One", "Two"]) + "\n");
    app.import(&folder).await.ok();
    let entry = app.get("/sessions/s1").await.ok();
    assert_eq!((&entry["status"], &entry["turn_count"]), (&json!("ok"), &json!(2)));
}

#[tokio::test]
async fn a_bad_line_or_file_is_named_and_the_rest_goes_on() {
    let app = TestApp::start().await;
    let folder = Folder::with(
        "b.jsonl",
        format!("{}{{\"type\": oops}}\n{}", prompt_log(&["One"]), prompt_log(&["Two"])),
    );
    folder.write("a.json", "[\n{\"role\": \"user\",,}]");
    folder.write("package.json", r#"{"name": "not a transcript"}"#);
    let printed = app.import(&folder).await;
    printed.fails_mentioning("a.json:2: not valid JSON at column 17");
    printed.fails_mentioning("b.jsonl:2: not valid JSON at column 10");
    assert_eq!(
        scrubbed(&printed.err).lines().skip(2).collect::<Vec<_>>(),
        ["TMP/package.json: passed over: it is not a conversation", "recap: 2 problems, listed above"]
    );
    assert_eq!(column(&app.turns_of("s1").await, "text"), json!(["One", "Two"]));
}

#[tokio::test]
async fn a_file_never_overwrites_another_conversation_of_the_same_id() {
    let app = TestApp::start().await;
    let folder = Folder::with("a.jsonl", prompt_log(&["First"]));
    for blank_lines in 0..2 {
        folder.write("b.jsonl", prompt_log(&["Second"]) + &"\n".repeat(blank_lines));
        let warning = scrubbed(&app.import(&folder).await.err);
        let ids = column(&app.get("/sessions").await.ok()["sessions"], "session_id");
        let others: Vec<_> = list(&ids).iter().map(text).filter(|id| *id != "s1").collect();
        let [other] = others[..] else { panic!("{ids}") };
        assert_eq!(
            warning,
            format!("TMP/b.jsonl: session s1 holds another conversation, so this one is {other}\n")
        );
        assert_eq!(column(&app.turns_of("s1").await, "text"), json!(["First"]));
    }
}

#[tokio::test]
async fn of_files_that_are_sent_together_the_first_keeps_a_shared_id() {
    let app = TestApp::start().await;
    let session = |at: usize| json!({"id": format!("s{}", at % 3), "turns": [{"role": "user", "content": at.to_string()}]});
    let folder = Folder::with("00.json", session(0).to_string());
    for at in 1..12 {
        folder.write(&format!("{at:02}.json"), session(at).to_string());
    }
    assert_eq!(app.import(&folder).await.ok(), "Imported 12 sessions with 12 turns from 12 files.\n");
    assert_eq!(list(&app.get("/sessions").await.ok()["sessions"]).len(), 12);
    for at in 0..3 {
        assert_eq!(column(&app.turns_of(&format!("s{at}")).await, "text"), json!([at.to_string()]));
    }
}

#[tokio::test]
async fn a_session_of_several_batches_is_stored_whole_and_only_once() {
    let app = TestApp::with(&["--redact=false"]).await;
    let large = " ".repeat(5 << 20) + "end";
    let turn = |at: usize| json!({"role": "user", "content": format!("{at}{large}")});
    let folder = Folder::new();
    for padding in ["", " "] {
        folder.write("s1.json", json!({"id": "s1", "turns": [turn(0), turn(1)]}).to_string() + padding);
        app.import(&folder).await.ok();
        assert_eq!(app.get("/sessions/s1").await.ok()["turn_count"], 2);
    }
}

#[tokio::test]
async fn an_import_calls_the_model_only_with_engine_llm() {
    let (model, app) = Model::with_app(&["--summarize-after=1ms"]).await;
    let folder = Folder::with("s1.jsonl", prompt_log(&["Why is the ferry late?"]));
    let estimate = app.recap(&["import", "--dry-run", folder.path()]).await.ok();
    assert_eq!(estimate, "Would import 1 session with 1 turn from 1 file: about 10 tokens.\n");
    assert_eq!(app.until_idle().await["sessions"], 0);
    app.import(&folder).await.ok();
    app.until_idle().await;
    assert_eq!(app.get("/sessions/s1/summary").await.ok()["provenance"]["engine"], "extractive");
    assert!(model.requests().is_empty());

    folder.write("s1.jsonl", prompt_log(&["Why is the ferry late?", "And the bus?"]));
    app.recap(&["import", "--engine=llm", folder.path()]).await.ok();
    app.until_idle().await;
    assert_eq!(app.get("/sessions/s1/summary").await.ok()["provenance"]["engine"], "llm");
}

#[tokio::test]
async fn without_a_service_the_command_says_how_to_start_one() {
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let folder = Folder::with("s1.jsonl", prompt_log(&["One"]));
    Client::new(format!("http://{closed}")).import(&folder).await.fails_mentioning("`recap serve`");
}
