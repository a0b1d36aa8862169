//! opencode's exports, and its database, read while another connection writes to it.

use std::path::Path;

use rusqlite::{Connection, params};
use serde_json::{Value, json};

use crate::support::{
    Folder, Home, INTERRUPTED, TestApp, column, eventually, part_lines, scrubbed, session_fields,
    stored_facts, turn_lines, until_next_scan, watch_flags, with_fields,
};

/// A writer of the database. Its changes stay in the `-wal` file until it is dropped.
struct Opencode(Connection);

impl Opencode {
    fn create(path: &Path) -> Self {
        let database = Connection::open(path).unwrap();
        let schema = "PRAGMA journal_mode = WAL; PRAGMA wal_autocheckpoint = 0;
            CREATE TABLE session (id TEXT PRIMARY KEY, parent_id TEXT, directory TEXT, title TEXT, time_created INTEGER);
            CREATE TABLE message (id TEXT PRIMARY KEY, session_id TEXT, time_created INTEGER, data TEXT);
            CREATE TABLE part (id TEXT PRIMARY KEY, message_id TEXT, data TEXT);
            INSERT INTO session VALUES ('ses_1', NULL, '/srv/ferry', 'Pier', 1), ('ses_2', 'ses_1', '/srv/ferry', 'Look', 2);";
        database.execute_batch(schema).unwrap();
        let opencode = Self(database);
        opencode.write("ses_1", 1, json!({"role": "user"}), &[words("Test the pier.")]);
        opencode
    }

    fn write(&self, session: &str, number: i64, info: Value, parts: &[Value]) {
        let (id, time) = (format!("msg_{number}"), 1_785_578_400_000 + number * 1000);
        let info = with_fields(info, json!({"time": {"created": time}})).to_string();
        let change = self.0.unchecked_transaction().unwrap();
        change.execute("REPLACE INTO message VALUES (?, ?, ?, ?)", params![id, session, time, info]).unwrap();
        for (at, part) in parts.iter().enumerate() {
            let row = params![format!("prt_{number}_{at}"), id, part.to_string()];
            change.execute("REPLACE INTO part VALUES (?, ?, ?)", row).unwrap();
        }
        change.commit().unwrap();
    }
}

fn words(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

fn bash(command: &str, state: Value) -> Value {
    json!({"type": "tool", "tool": "bash", "callID": command, "state": with_fields(state, json!({"input": {"command": command}}))})
}

#[tokio::test]
async fn a_database_in_use_is_read_as_it_grows_and_is_not_changed() {
    let (folder, app) = (Folder::new(), TestApp::start().await);
    let path = folder.write("opencode.db", "");
    let opencode = Opencode::create(&path);
    let ended = |code| json!({"status": "completed", "output": "out", "metadata": {"exit": code}});
    let reply = json!({"role": "assistant", "modelID": "gpt-5"});
    opencode.write(
        "ses_1",
        2,
        reply.clone(),
        &[bash("make", json!({"status": "running"})), bash("ls", ended(0))],
    );
    opencode.write("ses_2", 3, json!({"role": "user"}), &[words("Look around.")]);
    let bytes = std::fs::metadata(&path).unwrap().len();
    opencode.0.execute_batch("BEGIN IMMEDIATE; DELETE FROM part").unwrap();
    app.import(&folder).await.prints("Imported 2 sessions with 3 turns from 1 file.\n");
    opencode.0.execute_batch("ROLLBACK").unwrap();
    app.import(&folder)
        .await
        .prints("Imported 0 sessions with 0 turns from 0 files.\nSkipped 1 unchanged file.\n");

    opencode.write("ses_1", 2, reply.clone(), &[bash("make", ended(2))]);
    opencode.write("ses_1", 4, with_fields(reply, json!({"error": {"name": "MessageAbortedError"}})), &[]);
    app.import(&folder).await.ok();
    assert_eq!(
        part_lines(&app, "ses_1").await,
        [
            "user: Test the pier.",
            r#"assistant: bash{"command":"make"} + bash{"command":"ls"}"#,
            "tool: FAILED Exit code: 2\nout",
            "tool: Exit code: 0\nout",
            INTERRUPTED,
        ]
    );
    assert_eq!(
        session_fields(&app, "ses_1", &["source", "project", "model", "title", "ended_at"]).await,
        json!(["opencode", "ferry", "gpt-5", "Pier", "2026-08-01T10:00:04Z"])
    );
    assert_eq!(
        session_fields(&app, "ses_2", &["parent_session_id", "subagent"]).await,
        json!(["ses_1", "true"])
    );
    assert_eq!(std::fs::metadata(&path).unwrap().len(), bytes);
}

#[tokio::test]
async fn the_watcher_sees_a_change_that_is_only_in_the_write_ahead_log() {
    let folder = Folder::new();
    let opencode = Opencode::create(&folder.write("opencode.db", ""));
    let app = TestApp::with(&watch_flags(&folder)).await;
    until_next_scan(&app, &folder, "z").await;
    opencode.write("ses_1", 2, json!({"role": "assistant"}), &[words("It holds.")]);
    eventually("the reply is stored", async || (turn_lines(&app, "ses_1").await.len() == 2).then_some(()))
        .await;
}

#[tokio::test]
async fn the_database_is_found_without_a_path_and_damaged_rows_are_reported() {
    let home = Home::new().await;
    let path = home.folder.write(".local/share/opencode/opencode.db", "");
    drop(Opencode::create(&path));
    home.recap(&["import"])
        .await
        .prints("Imported 1 session with 1 turn from 1 file.\nStored in DATABASE.\n");
    home.recap(&["import"]).await.prints(
        "Imported 0 sessions with 0 turns from 0 files.\nSkipped 1 unchanged file.\nStored in DATABASE.\n",
    );
    assert_eq!(home.recap(&["resume", "ses_1"]).await.ok(), "cd /srv/ferry && opencode --session ses_1\n");

    Connection::open(&path)
        .unwrap()
        .execute_batch("INSERT INTO part VALUES ('prt_9', 'msg_1', '{')")
        .unwrap();
    let printed = home.recap(&["import"]).await;
    printed.fails_mentioning("opencode.db: session ses_1, message msg_1: not valid JSON");
    assert_eq!(scrubbed(&printed.out), "Imported 1 session with 1 turn from 1 file.\nStored in DATABASE.\n");

    let (other, broken) =
        (home.folder.write("other.db", ""), home.folder.write("broken.db", "x".repeat(200)));
    home.recap(&["import", other.to_str().unwrap()]).await.fails_with(
        "TMP/other.db: not a known transcript format: the database is not opencode's\n\
         recap: 1 problem, listed above",
    );
    home.recap(&["import", broken.to_str().unwrap()])
        .await
        .fails_mentioning("broken.db: file is not a database");
}

#[tokio::test]
async fn opencode_has_a_call_and_a_result_for_each_tool_part() {
    let message = |role, parts| json!({"info": {"role": role, "time": {"created": 1_785_578_400_000_i64}}, "parts": parts});
    let tool = |name, state| json!({"type": "tool", "callID": name, "tool": name, "state": state});
    let export = json!({"info": {"id": "ses_1", "title": "Pier tests", "directory": "/srv/ferry"}, "messages": [
        message("user", json!([{"type": "text", "text": "Test the pier."}, {"type": "text", "text": "Called Read", "synthetic": true}])),
        message("assistant", json!([
            {"type": "step-start"},
            {"type": "reasoning", "text": "Hm."},
            tool("write", json!({"status": "completed", "input": {"filePath": "/srv/ferry/pier_test.go"}, "output": "Wrote it."})),
            tool("bash", json!({"status": "completed", "input": {"command": "go test ./..."}, "output": "FAIL", "metadata": {"exit": 1}})),
        ])),
    ]});
    let app = TestApp::start().await;
    app.import(&Folder::with("export.json", format!("{export:#}"))).await.ok();
    let (turns, facts) = (turn_lines(&app, "ses_1").await, stored_facts(&app, "ses_1").await);
    assert_eq!((turns.len(), &*turns[0], &*turns[2]), (4, "user: Test the pier.", "tool: Wrote it."));
    assert_eq!(column(&facts["files_changed"], "path"), json!(["pier_test.go"]));
    assert_eq!(column(&facts["checks"], "passed"), json!([false]));
}
