//! `recap hook`, with the input that Claude Code and Codex document.

use std::{io::Write, path::Path};

use serde_json::{Value, json};
use tokio::io::AsyncReadExt;
use wiremock::{Mock, MockServer, ResponseTemplate, matchers::any};

use crate::support::{
    Data, FERRY, Home, Server, claude_line, column, eventually, home_with_two_logs, lines, scrubbed, text,
    undated, with_field,
};

fn event(home: &Home, name: &str, own: Value) -> Value {
    let log = format!("{}/.claude/projects/ferry/{FERRY}.jsonl", home.folder.path());
    let mut event = json!({"session_id": FERRY, "transcript_path": log, "cwd": "/srv/the ferry", "hook_event_name": name});
    event.as_object_mut().unwrap().extend(own.as_object().unwrap().clone());
    event
}

/// What the agent shows its user of a hook's output.
fn message(output: &str) -> String {
    let output = serde_json::from_str::<Value>(output).unwrap_or_default();
    output["systemMessage"].as_str().unwrap_or_default().to_owned()
}

fn stop(home: &Home) -> Value {
    event(home, "Stop", json!({}))
}

/// An event with no log to store.
fn idle(home: &Home) -> Value {
    event(home, "Stop", json!({"transcript_path": null}))
}

/// The [`scrubbed`] failure of a hook with this `input`. On a busy machine it comes late, so that a later
/// hook reports it.
async fn failure(home: &Home, flags: &[&str], mut input: Value) -> String {
    eventually("a hook reports a failure", async || {
        let (out, _) = home.hook(flags, std::mem::replace(&mut input, idle(home))).await;
        Some(scrubbed(&message(&out))).filter(|message| !message.is_empty())
    })
    .await
}

fn prompt(words: &str) -> String {
    lines(&[with_field(claude_line("user", json!(words)), "sessionId", json!(FERRY))])
}

fn append(log: &Path, text: &str) {
    std::fs::File::options().append(true).open(log).unwrap().write_all(text.as_bytes()).unwrap();
}

fn ferry_log(home: &Home) -> std::path::PathBuf {
    text(&stop(home)["transcript_path"]).into()
}

/// Waits until the sessions, in the order of their ids, have these turn counts and statuses.
async fn until_listed(home: &Home, wanted: &[(usize, &str)]) {
    eventually(&format!("the sessions are {wanted:?}"), async || {
        let mut sessions = home.json(&["list"]).await["sessions"].as_array()?.clone();
        sessions.sort_by_key(|session| session["session_id"].to_string());
        let found: Value = sessions.iter().map(|it| json!([it["turn_count"], it["status"]])).collect();
        (found == json!(wanted)).then_some(())
    })
    .await
}

/// The context that a `SessionStart` hook gives. On a busy machine the hook may give up, and is asked again.
async fn session_start_context(home: &Home, own: Value) -> String {
    let ask = async || {
        serde_json::from_str::<Value>(&home.hook(&[], event(home, "SessionStart", own.clone())).await.0)
            .ok()
            .filter(|output| output.get("systemMessage").is_none())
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
    let home = home_with_two_logs().await;
    let fresh = json!({"source": "startup", "session_id": "new", "transcript_path": "/nowhere/new.jsonl", "model": "m"});
    assert_eq!(home.hook(&[], event(&home, "SessionStart", fresh.clone())).await.0, "");
    for (name, own) in [
        ("Stop", json!({"stop_hook_active": false, "last_assistant_message": "Shall I?"})),
        ("PreCompact", json!({"trigger": "auto", "custom_instructions": ""})),
        ("PostCompact", json!({"trigger": "auto", "compact_summary": "So far."})),
        ("SessionEnd", json!({"reason": "prompt_input_exit"})),
    ] {
        assert_eq!(home.hook(&[], event(&home, name, own)).await, Default::default(), "{name}");
    }
    let summarized =
        async || (column(&home.json(&["list"]).await["sessions"], "status") == json!(["ok"])).then_some(());
    eventually("the log is summarized", summarized).await;
    let briefing = session_start_context(&home, fresh).await;
    insta::assert_snapshot!("briefing_at_the_start", undated(&briefing));
    for own in [json!({"source": "startup"}), json!({"source": "resume", "session_id": "other"})] {
        assert_eq!(home.hook(&[], event(&home, "SessionStart", own)).await.0, "");
    }
    let elsewhere = json!({"source": "clear", "transcript_path": null, "cwd": "/srv/tram"});
    assert_eq!(home.hook(&[], event(&home, "SessionStart", elsewhere)).await.0, "");
}

#[tokio::test]
async fn after_a_compaction_the_agent_gets_its_requests_rules_and_files_back() {
    let home = home_with_two_logs().await;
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
        let name = if own["session_id"] == "t1" { "reminder_for_codex" } else { "reminder_for_claude_code" };
        let reminder = session_start_context(&home, own).await;
        insta::assert_snapshot!(name, reminder);
    }
}

#[tokio::test]
async fn a_hook_reports_any_problem_and_exits_with_0() {
    let home = home_with_two_logs().await;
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
        let (out, err) = home.hook(flags, input).await;
        assert!(message(&out).contains(said) && err.contains(said), "{flags:?}: {out} {err}");
    }
}

#[tokio::test]
async fn a_hook_reads_only_what_was_appended_and_an_import_reads_a_changed_log_whole() {
    let home = home_with_two_logs().await;
    let (log, padding) = (ferry_log(&home), "Some words. ".repeat(2000));
    append(&log, &[&*padding, "The middle.", &format!("{padding}!")].map(prompt).concat());
    home.recap(&["import", log.to_str().unwrap()]).await.ok();

    // Only a reading of the whole log would see this edit.
    std::fs::write(&log, std::fs::read_to_string(&log).unwrap().replace("The middle.", "The centre."))
        .unwrap();
    let subagent = with_field(claude_line("user", json!("Look around.")), "isSidechain", json!(true));
    let subagent = lines(&[with_field(subagent, "agentId", json!("a1"))]);
    home.folder.write(&format!(".claude/projects/ferry/{FERRY}/subagents/agent-a1.jsonl"), subagent);
    for (turns, words) in [(8, "Now the pier."), (9, "Now the gangway.")] {
        append(&log, &prompt(words));
        assert_eq!(home.hook(&[], stop(&home)).await, Default::default());
        until_listed(&home, &[(turns, "ok"), (1, "ok")]).await;
    }
    let found = home.json(&["search", "gangway"]).await;
    assert_eq!(found["drilled"][FERRY]["hits"][0]["text"], "Now the gangway.");

    append(&log, &prompt("Now the ramp."));
    home.recap(&["import", log.to_str().unwrap()]).await.ok();
    until_listed(&home, &[(11, "ok"), (1, "ok")]).await;
}

#[tokio::test]
async fn a_hook_leaves_other_sessions_jobs_and_the_index_alone() {
    let Home { folder, data } = home_with_two_logs().await;
    let server = Server::on(data, &["--summarize-after=1h"]).await;
    server.as_owner("local", "local").store("waiting", &[json!({"role": "user", "content": "Hello."})]).await;
    let home = Home { folder, data: server.crash().await };
    let index = home.data.folder.path().join("index");
    let _ = std::fs::remove_dir_all(&index);

    home.hook(&[], stop(&home)).await;
    until_listed(&home, &[(4, "ok"), (1, "pending")]).await;
    assert!(!index.exists());
}

#[tokio::test]
async fn a_broken_line_is_reported_once_by_the_hooks_and_each_time_by_an_import() {
    let home = home_with_two_logs().await;
    let log = ferry_log(&home);
    append(&log, "{\"type\": quokka}\n");
    let said = failure(&home, &[], stop(&home)).await;
    assert_eq!(
        said.replace("an earlier hook ", ""),
        format!(
            "recap: could not store all of TMP/.claude/projects/ferry/{FERRY}.jsonl: 1 problem, from \
             line 5 on; `recap import` on that file says more"
        )
    );

    append(&log, &prompt("Now the pier."));
    assert_eq!(home.hook(&[], stop(&home)).await, Default::default());
    until_listed(&home, &[(5, "ok")]).await;
    home.recap(&["import", log.to_str().unwrap()]).await.fails_mentioning(":5: not valid JSON");
}

#[tokio::test]
async fn a_hook_without_the_key_tells_the_user_and_one_with_it_stores() {
    let home = home_with_two_logs().await;
    let created = home.data.key(&["create", "--tenant=acme", "--user=ann"]).await.ok();
    let said = failure(&home, &[], stop(&home)).await;
    assert_eq!(
        said.replace("an earlier hook ", ""),
        format!(
            "recap: could not store TMP/.claude/projects/ferry/{FERRY}.jsonl: cannot use DATABASE: this \
             server needs a key: send `Authorization: Bearer KEY`, or set RECAP_API_KEY for the `recap` \
             command; `recap key create` makes one"
        )
    );
    assert_eq!(home.hook(&[], idle(&home)).await, Default::default());

    // The agents discard what this hook prints.
    home.hook(&[], event(&home, "SessionEnd", json!({}))).await;
    assert_eq!(
        failure(&home, &[], idle(&home)).await,
        format!(
            "recap: an earlier hook could not store TMP/.claude/projects/ferry/{FERRY}.jsonl: cannot use \
             DATABASE: this server needs a key: send `Authorization: Bearer KEY`, or set RECAP_API_KEY \
             for the `recap` command; `recap key create` makes one"
        )
    );

    let key = format!("--api-key={}", created.trim());
    home.hook(&[&key], stop(&home)).await;
    eventually("the log is summarized", async || {
        (home.json(&["list", &key]).await["sessions"][0]["status"] == "ok").then_some(())
    })
    .await;
}

#[tokio::test]
async fn a_failure_after_the_hook_has_returned_is_reported_by_the_next_hook_and_only_by_that() {
    let (home, service) = (home_with_two_logs().await, MockServer::start().await);
    let refusal =
        ResponseTemplate::new(403).set_body_json(json!({"code": "forbidden", "detail": "not today"}));
    Mock::given(any())
        .respond_with(refusal.set_delay(std::time::Duration::from_secs(4)))
        .mount(&service)
        .await;
    assert_eq!(home.hook(&["--url", &service.uri()], stop(&home)).await, Default::default());
    let said = failure(&home, &[], idle(&home)).await;
    assert_eq!(
        said,
        format!(
            "recap: an earlier hook could not store TMP/.claude/projects/ferry/{FERRY}.jsonl: cannot use \
             http://127.0.0.1:PORT: not today"
        )
    );
    assert_eq!(home.hook(&[], idle(&home)).await, Default::default());
}

#[tokio::test]
async fn a_hook_stores_its_turns_while_the_service_is_stopping() {
    let Home { folder, data } = home_with_two_logs().await;
    let same_data = data.flags.clone();
    let same_data: Vec<_> = same_data.iter().map(String::as_str).collect();
    let (home, mut server) = (Home { folder, data: Data::new().await }, Server::on(data, &[]).await);
    // A request whose body never comes keeps the service from ending.
    let mut unfinished =
        server.raw("PUT /sessions/slow HTTP/1.1\r\nContent-Length: 9\r\nExpect: 100-continue\r\n\r\n").await;
    unfinished.read_u8().await.unwrap();
    let log = server.data.folder.path().join("log");

    let hook_meanwhile = async {
        let is_stopping =
            async || std::fs::read_to_string(&log).unwrap().contains("shutting down").then_some(());
        eventually("the service is stopping", is_stopping).await;
        assert_eq!(home.hook(&same_data, stop(&home)).await, Default::default());
        eventually("the log is stored", async || {
            (home.json(&[&["list"], &*same_data].concat()).await["sessions"][0]["turn_count"] == 4)
                .then_some(())
        })
        .await;
        drop(unfinished);
    };
    assert!(tokio::join!(server.terminate(), hook_meanwhile).0);
}
