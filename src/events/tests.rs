//! Tests of reading turns into events.

use serde_json::{Value, json};

use super::*;
use crate::{model::ToolCall, transcript::Message};

fn actions(name: &str, arguments: &str) -> String {
    format!("{:?}", Call::read(0, ToolCall { id: None, name, arguments }).actions).replace('"', "")
}

/// A line for each event.
fn event_lines(messages: Value) -> Vec<String> {
    let turn =
        |message| Message::read(&serde_json::value::to_raw_value(message).unwrap(), "").unwrap().into_turn();
    let turns: Vec<_> = messages.as_array().unwrap().iter().map(turn).collect();
    let line = |Event { turn, kind }| match kind {
        EventKind::Said(speaker, words) => format!("{turn} {}: {words}", speaker.as_str()),
        EventKind::Pasted(_) => format!("{turn} pasted"),
        EventKind::Notice(notice) => format!("{turn} {notice:?}"),
        EventKind::Tool(call, outcome) => format!("{turn} {} {:?}", call.shown, outcome.status),
    };
    read(&turns).into_iter().map(line).collect()
}

fn user(content: impl Into<Value>) -> Value {
    json!({"role": "user", "content": content.into()})
}

fn call(id: &str, name: &str, input: Value) -> Value {
    json!({"role": "assistant", "content": [{"type": "tool_use", "id": id, "name": name, "input": input}]})
}

fn result(id: &str, text: &str, is_error: bool) -> Value {
    json!({"type": "tool_result", "tool_use_id": id, "content": text, "is_error": is_error})
}

#[test]
fn a_command_line_is_read_into_what_each_command_does() {
    let commit =
        "git add . && git -C app commit -m \"$(cat <<'EOF'\nIt's done; rm a.rs\nEOF\n)\" && git push";
    for (script, expected) in [
        ("cd app && CI=1 timeout 60 go test ./... 2>&1 | tail -5", "[Check(CI=1 timeout 60 go test ./...)]"),
        ("npm run lint:fix; uv run pytest -q", "[Check(npm run lint:fix), Check(uv run pytest -q)]"),
        ("mvn clean test; pytest --version; git push --dry-run", "[Check(mvn clean test), Lookup, Lookup]"),
        (r#"grep -c ">seq" a.fa; echo hi>out.txt"#, "[Browse, Browse, Edit([out.txt])]"),
        (
            "(cd web && rm ../a.py b.py); sed -i 's/a/b/' c.py d.py",
            "[Edit([a.py, web/b.py]), Edit([c.py, d.py])]",
        ),
        ("go run ./cmd/test", "[Run(Some(go run ./cmd/test))]"),
        (commit, "[Run(None), Commit, Change]"),
        ("echo 'git commit' > notes.md; git log --grep commit", "[Browse, Edit([notes.md]), Lookup]"),
        ("cd /app && git mv a.rs b.rs && rm -rf /tmp/x *.o", "[Edit([/app/a.rs, /app/b.rs])]"),
        ("sed -i 's/a/b/' x.rs && sed -n 1,5p y.rs >/dev/null", "[Edit([x.rs]), Read([y.rs])]"),
        ("apply_patch <<'END'\n*** Begin Patch\n*** Add File: a.md\n+rm b\nEND", "[Edit([a.md])]"),
        ("gh api pulls/1/comments; gh api pulls/1/comments -f body=x", "[Lookup, Create]"),
    ] {
        assert_eq!(actions("Bash", &json!({"command": script}).to_string()), expected, "{script}");
    }
}

#[test]
fn known_and_unknown_tools_get_an_action() {
    for (name, arguments, expected) in [
        ("Write", r#"{"file_path":"/a/b.rs","content":"x"}"#, "[Edit([/a/b.rs])]"),
        (
            "apply_patch",
            "*** Begin Patch\n*** Update File: a.go\n*** Move to: b.go\n",
            "[Edit([a.go, b.go])]",
        ),
        ("shell", r#"{"command":["bash","-lc","cargo build"]}"#, "[Check(cargo build)]"),
        ("str_replace_editor", r#"{"command":"view","path":"a.py"}"#, "[Read([a.py])]"),
        ("str_replace_editor", "str_replace a.py --old_str x", "[Edit([a.py])]"),
        ("python", "-m pytest", "[Check(python -m pytest)]"),
        ("delete_file", r#"{"path":"a.txt"}"#, "[Edit([a.txt])]"),
        ("update_order_status", "{}", "[Change]"),
        ("mcp__list__createIssue", "{}", "[Create]"),
        ("web_search", "{}", "[Lookup]"),
        ("shopping_list_add", "{}", "[Change]"),
        ("update_profile", r#"{"path":"avatar"}"#, "[Change]"),
        ("send_command", r#"{"command":"unlock"}"#, "[Change]"),
        ("refund", "{}", "[Change]"),
    ] {
        assert_eq!(actions(name, arguments), expected, "{name}");
    }
}

#[test]
fn results_find_their_calls_in_any_order_and_through_a_running_process() {
    let codex = |state: &str| format!("Wall time: 1 seconds\nProcess {state}\nOutput:\n");
    let messages = json!([
        call("a", "Read", json!({"file_path": "a.log"})),
        call("b", "cancel_trip", json!({"id": "T1"})),
        call("c", "exec_command", json!({"cmd": "make"})),
        user(json!([
            result("c", &codex("running with session ID 7"), false),
            result("b", "Error: too late", false),
            result("a", "error: disk\nerror: net\nok", false),
            result("z", "stray", false),
        ])),
        call("d", "write_stdin", json!({"session_id": 7})),
        user(json!([result("d", &codex("exited with code 2"), false)])),
        call("e", "Bash", json!({"command": "ls"})),
    ]);
    let expected = [
        "3 `make` Running",
        "3 cancel_trip(T1) Failed",
        "3 Read(a.log) Ok",
        "3 tool() Ok",
        "5 `make` Failed",
        "6 `ls` Pending",
    ];
    assert_eq!(event_lines(messages), expected);
}

#[test]
fn the_users_words_exclude_harness_text_quotations_and_logs() {
    let log = "2026-02-03 10:00:01 never retry the job\n".repeat(30);
    let refusal = "The user doesn't want to proceed with this tool use. To tell you how to proceed, the user said:\nUse pnpm.";
    let messages = json!([
        user("<ide_selection>a</ide_selection>\nTranslate this:\n> Never contact me again."),
        user(format!("{log}Why does it stop?")),
        user(log),
        user("Fix:\n- src/a.rs\n- src/b.rs\n- src/c.rs"),
        user("<command-name>/exit</command-name>"),
        user("/review tides"),
        call("a", "Bash", json!({"command": "npm i"})),
        user(json!([result("a", refusal, true)])),
    ]);
    let expected = [
        "0 Other",
        "0 user: Translate this:",
        "1 user: Why does it stop?",
        "2 pasted",
        "3 user: Fix:\n- src/a.rs\n- src/b.rs\n- src/c.rs",
        "5 user: /review tides",
        "7 `npm i` Refused",
        "7 user: Use pnpm.",
    ];
    assert_eq!(event_lines(messages), expected);
}

#[test]
fn rolled_back_turns_give_no_events() {
    let instead = json!({"role": "user", "content": "Four", "takes_back": 2});
    let messages = json!([
        user("One"),
        user("Two"),
        call("a", "Bash", json!({"command": "ls"})),
        user("Three"),
        instead
    ]);
    assert_eq!(event_lines(messages), ["0 user: One", "4 user: Four"]);
}

#[test]
fn a_result_fails_only_if_it_reports_its_own_failure() {
    let push = json!({"command": "git push 2>&1 | tail -3"});
    for (name, input, text, status) in [
        ("Bash", push, "error: failed to push some refs", "Failed"),
        ("cancel_order", json!({}), r#"{"id":1,"error":"not found"}"#, "Failed"),
        ("cancel_order", json!({}), "ValueError: no such order", "Failed"),
        ("cancel_order", json!({}), "Fehler: unbekannt", "Failed"),
        ("cancel_order", json!({}), r#"{"error":"","id":1}"#, "Ok"),
        ("get_payment", json!({}), r#"{"status":"failed"}"#, "Ok"),
        ("get_ticket", json!({}), "Status: rejected by user", "Ok"),
    ] {
        let lines = event_lines(json!([call("a", name, input), user(json!([result("a", text, false)]))]));
        assert!(lines[0].ends_with(status), "{text}: {lines:?}");
    }
}
