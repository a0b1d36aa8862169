//! `recap hook`, with the input that Claude Code and Codex document.

use std::process::Stdio;

use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;

use crate::{
    serverless::{FERRY, with_two_logs},
    support::{Home, column, eventually, lines, text},
};

/// What it printed, and what it said on standard error. It has exited with 0.
async fn hook(home: &Home, flags: &[&str], input: impl ToString) -> (String, String) {
    let mut command = home.command(&[&["hook"], flags].concat());
    let mut hook =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let _ = hook.stdin.take().unwrap().write_all(input.to_string().as_bytes()).await;
    let output = hook.wait_with_output().await.unwrap();
    assert!(output.status.success(), "{output:?}");
    (String::from_utf8(output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap())
}

fn event(home: &Home, name: &str, own: Value) -> Value {
    let log = format!("{}/.claude/projects/ferry/{FERRY}.jsonl", home.folder.path());
    let mut event = json!({"session_id": FERRY, "transcript_path": log, "cwd": "/srv/the ferry", "hook_event_name": name});
    event.as_object_mut().unwrap().extend(own.as_object().unwrap().clone());
    event
}

/// On a busy machine the hook may give up, and is asked again.
async fn context(home: &Home, own: Value) -> String {
    let ask = async || {
        serde_json::from_str::<Value>(&hook(home, &[], event(home, "SessionStart", own.clone())).await.0).ok()
    };
    let output = eventually("the hook gives context", ask).await;
    let context = text(&output["hookSpecificOutput"]["additionalContext"]);
    assert_eq!(
        output,
        json!({"hookSpecificOutput": {"hookEventName": "SessionStart", "additionalContext": context}})
    );
    context.to_owned()
}

#[tokio::test]
async fn a_stop_imports_the_log_and_the_next_session_is_told_what_was_left_open() {
    let home = with_two_logs().await;
    let fresh = json!({"source": "startup", "session_id": "new", "transcript_path": "/nowhere/new.jsonl", "model": "m"});
    assert_eq!(hook(&home, &[], event(&home, "SessionStart", fresh.clone())).await.0, "");
    for (name, own) in [
        ("Stop", json!({"stop_hook_active": false, "last_assistant_message": "Shall I?"})),
        ("PreCompact", json!({"trigger": "auto", "custom_instructions": ""})),
        ("PostCompact", json!({"trigger": "auto", "compact_summary": "So far."})),
        ("SessionEnd", json!({"reason": "prompt_input_exit"})),
    ] {
        assert_eq!(hook(&home, &[], event(&home, name, own)).await, Default::default(), "{name}");
    }
    let summarized =
        async || (column(&home.json(&["list"]).await["sessions"], "status") == json!(["ok"])).then_some(());
    eventually("the log is summarized", summarized).await;
    let briefing = context(&home, fresh).await;
    assert!(
        briefing.contains("Fix the late ferry") && briefing.contains("Left open: the agent asked"),
        "{briefing}"
    );
    let elsewhere = json!({"source": "clear", "transcript_path": null, "cwd": "/srv/tram"});
    assert_eq!(hook(&home, &[], event(&home, "SessionStart", elsewhere)).await.0, "");
}

#[tokio::test]
async fn after_a_compaction_the_agent_gets_its_requests_rules_and_files_back() {
    let home = with_two_logs().await;
    let item =
        |payload| json!({"timestamp": "2026-08-01T10:00:00Z", "type": "response_item", "payload": payload});
    let rollout = [
        json!({"type": "session_meta", "payload": {"id": "t1", "cwd": "/srv/tram"}}),
        item(json!({"type": "message", "role": "user", "content": "Fix the late tram. Never use npm."})),
        item(
            json!({"type": "custom_tool_call", "call_id": "a", "name": "apply_patch", "input": "*** Begin Patch\n*** Update File: timetable.rs\n*** End Patch"}),
        ),
        item(json!({"type": "custom_tool_call_output", "call_id": "a", "output": "Success."})),
    ];
    let rollout = home.folder.write(".codex/sessions/rollout-t1.jsonl", lines(&rollout));
    for own in [
        json!({"source": "compact"}),
        json!({"source": "compact", "session_id": "t1", "transcript_path": rollout}),
    ] {
        let reminder = context(&home, own).await;
        assert!(
            ["Fix the late", "Never use npm.", "timetable.rs"].iter().all(|kept| reminder.contains(kept)),
            "{reminder}"
        );
    }
}

#[tokio::test]
async fn whatever_is_wrong_it_says_so_and_exits_with_0() {
    let home = with_two_logs().await;
    let start =
        event(&home, "SessionStart", json!({"source": "startup", "transcript_path": null})).to_string();
    // It takes connections and never answers.
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("--url=http://{}", silent.local_addr().unwrap());
    for (flags, input, said) in [
        (&["--nope"][..], &*start, "--nope"),
        (&[], "", "not a hook's JSON"),
        (&[], "[1]", "not a hook's JSON"),
        (&["--data-dir=/dev/null/data"], &start, "cannot use the data folder"),
        (&[&url], &start, "gave up"),
    ] {
        let (out, err) = hook(&home, flags, input).await;
        assert!(out.is_empty() && err.contains(said), "{flags:?}: {err}");
    }
}
