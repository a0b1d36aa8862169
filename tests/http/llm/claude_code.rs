//! The provider `claude-code`, with a script in the place of `claude`. `cli::real_agents` runs the real one.

use std::{fs, io::Write};

use serde_json::{Value, json};

use crate::support::{
    CLAUDE_CODE_AT_ONCE, FERRY, Home, SETTINGS_FILE, claude_line, edit_log, eventually, has_ended,
    home_with_two_logs, lines, status_report, structured_summary, with_field,
};

/// Installs a `claude` that prints `result`, and adds each call's input to the file `calls`.
fn install_claude(home: &Home, result: Value) {
    home.install("claude", &format!("{{ echo CALL; /bin/cat; echo; }} >> \"$HOME/calls\"\necho '{result}'"));
}

fn install_working_claude(home: &Home) {
    install_claude(
        home,
        json!({"is_error": false, "structured_output": structured_summary(), "usage": {"output_tokens": 70}}),
    );
}

/// Setup's estimate, without the count of tokens, which follows the prompts.
fn estimate(printed: &str) -> &str {
    let line = printed.lines().find(|line| line.starts_with("Summarizing")).unwrap();
    line.split_once(" and ").unwrap().0
}

fn calls(home: &Home) -> Vec<String> {
    fs::read_to_string(home.path("calls"))
        .unwrap_or_default()
        .split("CALL\n")
        .skip(1)
        .map(String::from)
        .collect()
}

/// Adds one exchange to the ferry session's log, and runs its hook.
async fn add_exchange(home: &Home, words: &str) {
    let log = home.path(&format!(".claude/projects/ferry/{FERRY}.jsonl"));
    let exchange = [("user", words), ("assistant", "Done.")];
    let exchange =
        exchange.map(|(role, words)| with_field(claude_line(role, json!(words)), "sessionId", json!(FERRY)));
    fs::File::options().append(true).open(&log).unwrap().write_all(lines(&exchange).as_bytes()).unwrap();
    home.hook(&[], json!({"hook_event_name": "Stop", "transcript_path": log})).await;
}

async fn until_the_model_has_written(home: &Home) -> Value {
    eventually("the model has written the summary", async || {
        let shown: Value = serde_json::from_str(&home.recap(&["show", FERRY, "--json"]).await.out).ok()?;
        (shown["title"] == "Model title" && status_report(home).await["stored"]["pending_jobs"] == 0)
            .then_some(shown)
    })
    .await
}

async fn first_problem(home: &Home) -> String {
    let problem = async || status_report(home).await["problems"][0].as_str().map(String::from);
    eventually("status shows a problem", problem).await
}

#[tokio::test]
async fn of_500_old_sessions_only_those_that_the_user_agreed_to_are_sent() {
    let home = home_with_two_logs().await;
    for n in 0..498 {
        let id = format!("old-{n}");
        home.folder.write(
            &format!(".claude/projects/old/{id}.jsonl"),
            edit_log(&id, "/srv/old", 90, ["Oil it.", "Done."]),
        );
    }
    install_working_claude(&home);
    home.folder.write(SETTINGS_FILE, "RECAP_SUMMARIZE_AFTER=0s\n");
    let said = home.recap(&["setup", "--yes", "--model"]).await.ok();
    let consent = "The session's text then goes to your provider, with secrets masked, and counts \
                   against your plan: up to 500000 tokens a day.";
    assert!(said.lines().any(|line| line == consent), "{said}");
    assert_eq!(estimate(&said), "Summarizing 500 earlier sessions would take up to about 500 calls");
    home.recap(&["import"]).await.ok();
    assert_eq!((calls(&home).len(), &status_report(&home).await["stored"]["pending_jobs"]), (0, &json!(0)));

    add_exchange(&home, "Now the pier.").await;
    let shown = until_the_model_has_written(&home).await;
    assert_eq!(
        shown["card"]["asked"],
        json!([{"text": "The ferry was to run on time.", "message_index": 0}])
    );
    assert_eq!(calls(&home).len(), 1);

    let said = home.recap(&["setup", "--yes", "--summarize-since=60d"]).await.ok();
    assert_eq!(estimate(&said), "Summarizing 1 earlier session would take up to about 1 call");
    let used = eventually("the backlog is done", async || {
        Some(status_report(&home).await).filter(|status| status["stored"]["pending_jobs"] == 0)
    });
    let model = used.await["model"].take();
    assert_eq!(
        (&model["name"], &model["today"]["llm_calls"], calls(&home).len()),
        (&json!("haiku"), &json!(2), 2)
    );
}

#[tokio::test]
async fn a_session_has_an_extractive_summary_until_it_is_quiet_and_is_sent_once() {
    let home = home_with_two_logs().await;
    install_working_claude(&home);
    home.folder.write(SETTINGS_FILE, "RECAP_LLM_PROVIDER=claude-code\n");
    for words in ["Now the pier.", "And the buoys."] {
        add_exchange(&home, words).await;
    }
    let quoted = async || {
        let session = home.json(&["list"]).await["sessions"][0].take();
        (session["status"] == "ok" && session["turn_count"] == 8).then_some(session)
    };
    assert_eq!(
        eventually("it has a summary", quoted).await["tldr"],
        "Asked: Fix the late ferry. Never use npm. Answer: The ferry is on time now. Edited: \
         `timetable.rs`."
    );
    assert_eq!((calls(&home).len(), &status_report(&home).await["stored"]["pending_jobs"]), (0, &json!(1)));

    home.data.sql("UPDATE jobs SET due_at = 0").await;
    until_the_model_has_written(&home).await;
    assert!(matches!(&calls(&home)[..], [only] if only.contains("And the buoys.")), "{:?}", calls(&home));
}

#[tokio::test]
async fn after_a_refusal_the_model_is_paused_until_setup_is_run_again() {
    for (code, message, problem) in [
        (
            json!(null),
            "Not logged in · Please run /login",
            "The model is paused: `claude` is not logged in; run `claude`, and /login there (Not logged \
             in · Please run /login). It is tried again later, or at once by `recap setup`.",
        ),
        (
            json!(429),
            "You have hit your limit",
            "The model is paused: `claude` has reached a limit of your plan; wait until that is reset \
             (You have hit your limit). It is tried again later, or at once by `recap setup`.",
        ),
    ] {
        let home = home_with_two_logs().await;
        install_claude(&home, json!({"is_error": true, "api_error_status": code, "result": message}));
        home.folder.write(SETTINGS_FILE, CLAUDE_CODE_AT_ONCE);
        add_exchange(&home, "Now the pier.").await;
        assert_eq!(first_problem(&home).await, problem);
        add_exchange(&home, "And the buoys.").await;
        home.recap(&["import"]).await.ok();
        assert_eq!((calls(&home).len(), &status_report(&home).await["model"]["paused"]), (1, &json!(true)));

        install_working_claude(&home);
        home.recap(&["setup", "--yes"]).await.ok();
        until_the_model_has_written(&home).await;
        assert_eq!(status_report(&home).await["problems"], json!([]));
    }
}

#[tokio::test]
async fn the_daily_cap_pauses_the_model_and_is_not_reported_as_a_problem() {
    let home = home_with_two_logs().await;
    install_working_claude(&home);
    home.folder.write(SETTINGS_FILE, format!("{CLAUDE_CODE_AT_ONCE}RECAP_DAILY_TOKEN_BUDGET=100"));
    add_exchange(&home, "Now the pier.").await;
    let paused = async || Some(status_report(&home).await).filter(|status| status["model"]["paused"] == true);
    let status = eventually("the model is paused", paused).await;
    assert_eq!(status["ok"], true);
    assert_eq!(
        status["notes"],
        json!([
            "`recap setup` adds what Claude Code lacks.",
            "The model is paused until the next UTC day by its daily cap, which RECAP_DAILY_TOKEN_BUDGET \
             sets.",
        ])
    );
    assert!(calls(&home).is_empty());
}

#[tokio::test]
async fn a_missing_program_and_a_hang_fail_clearly_and_leave_no_child() {
    let home = home_with_two_logs().await;
    home.folder.write(SETTINGS_FILE, format!("{CLAUDE_CODE_AT_ONCE}RECAP_LLM_TIMEOUT=2s"));
    home.recap(&["import", "--engine=llm"])
        .await
        .fails_mentioning("`claude` cannot be run; install Claude Code");
    assert_eq!(
        first_problem(&home).await,
        "The model needs `claude`, which is not on the PATH. Install Claude Code."
    );

    home.install("claude", "/bin/sleep 600 &\necho $$ $! >> \"$HOME/pids\"\nwait");
    add_exchange(&home, "Now the pier.").await;
    assert_eq!(
        first_problem(&home).await,
        "The model is paused: the model did not answer within 2s; try again, or raise RECAP_LLM_TIMEOUT \
         (no answer in time). It is tried again later, or at once by `recap setup`."
    );
    for pid in fs::read_to_string(home.path("pids")).unwrap().split_whitespace() {
        eventually("the child has ended", async || has_ended(pid).then_some(())).await;
    }
}
