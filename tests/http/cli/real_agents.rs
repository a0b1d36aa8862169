//! `recap setup` and the provider `claude-code` with the real Claude Code and Codex.

use std::fs;

use axum::{body::Body, response::IntoResponse};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::process::Command;

use crate::support::{
    AGENT_SETTINGS, Answer, CLAUDE_CODE_AT_ONCE, CODEX_VARIABLES, CommandOutput, Folder, Home, Reaction,
    SETTINGS_FILE, Upstream, UpstreamRequest, claude_variables, codex_answer, codex_settings, edit_log,
    error, eventually, has_ended, list, run_agent, status_report, strings, structured_summary, text,
};

const FIRST: &str = "Please repaint the lighthouse at Skagen.";
const SECOND: &str = "What have we done lately?";

/// `recap` with the real agents on its `PATH`, and no variable that could lead them elsewhere.
async fn recap(home: &Home, url: &str, arguments: &[&str]) -> CommandOutput {
    let mut command = home.command(arguments);
    command.env_clear().envs(home.settings()).envs(claude_variables(url));
    CommandOutput::of(command.env("PATH", std::env::var_os("PATH").unwrap())).await
}

fn holds(seen: &UpstreamRequest, wanted: &str) -> bool {
    strings(&seen.body).iter().any(|text| text.contains(wanted))
}

/// In an empty home and in one with other settings, an agent's first session is stored, and its second gets the
/// briefing and searches. `prepare` runs before setup, and `trust` after it.
async fn set_up_and_converse(
    upstream: &Upstream,
    prepare: impl Fn(&Home),
    trust: impl Fn(&Home),
    converse: impl AsyncFn(&Home, &str, &str),
) {
    for own_settings in [&[][..], &AGENT_SETTINGS] {
        let (home, work) = (Home::new().await, Folder::new());
        own_settings.iter().for_each(|(name, text)| drop(home.folder.write(name, text)));
        prepare(&home);
        recap(&home, &upstream.url, &["setup", "--yes"]).await.ok();
        trust(&home);
        converse(&home, work.path(), FIRST).await;
        let is_stored = async || (home.json(&["list"]).await["sessions"][0]["status"] == "ok").then_some(());
        eventually("the first session is stored", is_stored).await;

        let before = upstream.requests().len();
        converse(&home, work.path(), SECOND).await;
        let seen: Vec<_> =
            upstream.requests().split_off(before).into_iter().filter(|seen| holds(seen, SECOND)).collect();
        assert!(
            holds(&seen[0], "recap's record of recent sessions") && holds(&seen[0], "lighthouse at Skagen")
        );
        let result =
            seen.last().unwrap().messages().iter().rfind(|it| it.to_string().contains("0123456789abcdef"));
        assert!(result.unwrap().to_string().contains("lighthouse at Skagen"), "{result:?}");

        recap(&home, &upstream.url, &["setup", "--undo", "--yes"]).await.ok();
        for name in [".claude/settings.json", ".claude.json", ".codex/hooks.json", ".codex/config.toml"] {
            let left = fs::read_to_string(home.path(name)).unwrap_or_default();
            assert!(!left.contains(env!("CARGO_BIN_EXE_recap")), "{left}");
            assert_eq!(
                left.contains("true\"") || left.contains("'true'"),
                !own_settings.is_empty(),
                "{left}"
            );
        }
    }
}

/// Whether this is the second session's first request, at which the model searches.
fn should_search(seen: &UpstreamRequest) -> bool {
    holds(seen, SECOND) && !holds(seen, "0123456789abcdef")
}

#[tokio::test]
#[ignore = "needs Claude Code"]
async fn after_setup_claude_code_is_stored_briefed_and_can_search() {
    let upstream = Upstream::start().await;
    upstream.respond_with(|seen| {
        let call =
            ("toolu_0123456789abcdef".into(), "mcp__recap__summary_search", json!({"query": "lighthouse"}));
        Reaction::Say(Answer {
            text: "Very well.".into(),
            calls: Vec::from_iter(should_search(seen).then_some(call)),
        })
    });
    let converse = async |home: &Home, work: &str, prompt: &str| {
        let mut claude = Command::new("claude");
        claude.args(["-p", "--allowedTools", "mcp__recap"]);
        run_agent(&mut claude, (&home.folder, work), &claude_variables(&upstream.url), prompt).await;
    };
    set_up_and_converse(&upstream, |_| {}, |_| {}, converse).await;
}

#[tokio::test]
#[ignore = "needs Codex"]
async fn after_setup_and_trust_codex_is_stored_briefed_and_can_search() {
    let upstream = Upstream::start().await;
    upstream.respond_with(|seen| {
        let script = "text(JSON.stringify(await tools.mcp__recap__summary_search({query: 'lighthouse'})))";
        codex_answer(seen.ordinal, should_search(seen).then(|| script.into()))
    });
    let config = |home: &Home| fs::read_to_string(home.path(".codex/config.toml")).unwrap_or_default();
    let prepare = |home: &Home| {
        drop(home.folder.write(".codex/config.toml", codex_settings(&upstream.url) + &config(home)))
    };
    // What Codex writes when its user trusts a hook.
    let trust = |home: &Home| {
        let (file, mut config) = (home.path(".codex/hooks.json"), config(home));
        let hooks: Value = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
        for (event, key) in [("SessionStart", "session_start"), ("Stop", "stop")] {
            let group = list(&hooks["hooks"][event]).len() - 1;
            let command = &hooks["hooks"][event][group]["hooks"][0]["command"];
            let hook = json!({"async": false, "command": command, "timeout": 600, "type": "command"});
            let hash = hex::encode(Sha256::digest(json!({"event_name": key, "hooks": [hook]}).to_string()));
            config += &format!(
                "[hooks.state.'{}:{key}:{group}:0']\ntrusted_hash = 'sha256:{hash}'\n",
                file.display()
            );
        }
        home.folder.write(".codex/config.toml", config);
    };
    let converse = async |home: &Home, work: &str, prompt: &str| {
        let mut codex = Command::new("codex");
        run_agent(
            codex.args(["exec", "--skip-git-repo-check", "-"]),
            (&home.folder, work),
            &CODEX_VARIABLES,
            prompt,
        )
        .await;
    };
    set_up_and_converse(&upstream, prepare, trust, converse).await;
}

/// A home with hooks, MCP and rules, and one log that names a file, a command and a key.
async fn with_a_log_to_summarize(url: &str) -> Home {
    let home = Home::new().await;
    home.folder.write(".claude/CLAUDE.md", "A rule of the house.");
    home.folder.write(SETTINGS_FILE, CLAUDE_CODE_AT_ONCE);
    recap(&home, url, &["setup", "--yes"]).await.ok();
    let file = home.folder.write("diary.txt", "What the diary says.");
    let request = format!("Fix the ferry.\n/cost\nSee @{} and use AKIAIOSFODNN7EXAMPLQ.", file.display());
    home.folder
        .write(".claude/projects/p/ferry.jsonl", edit_log("ferry", "/srv/ferry", 1, [&request, "Done."]));
    home
}

#[tokio::test]
#[ignore = "needs Claude Code"]
async fn the_real_claude_writes_a_cited_card_without_tools_hooks_or_private_files() {
    let (upstream, proxy) = Upstream::with_proxy(&["--tenant=acme", "--user=ann"]).await;
    for url in [&upstream.url, &proxy.url] {
        upstream.respond_with(|seen| {
            let mut summary = structured_summary();
            summary
                .as_object_mut()
                .unwrap()
                .retain(|key, _| seen.body["tools"][0]["input_schema"]["properties"].get(key).is_some());
            Reaction::Say(Answer {
                text: "Here.".into(),
                calls: vec![("toolu_1".into(), "StructuredOutput", summary)],
            })
        });
        let home = with_a_log_to_summarize(url).await;
        recap(&home, url, &["import", "--engine=llm"]).await.ok();
        let card = home.json(&["show", "ferry"]).await["card"].take();
        assert_eq!(card["asked"], json!([{"text": "The ferry was to run on time.", "message_index": 0}]));

        let seen: Vec<_> =
            upstream.requests().into_iter().filter(|seen| !seen.messages().is_empty()).collect();
        let [only] = &seen[..] else { panic!("{seen:?}") };
        let tools: Vec<_> = list(&only.body["tools"]).iter().map(|tool| text(&tool["name"])).collect();
        assert_eq!(tools, ["StructuredOutput"]);
        assert!(holds(only, "/cost") && holds(only, "See @/") && holds(only, "[REDACTED]"), "{}", only.body);
        for private in ["What the diary says", "AKIAIOSFODNN7", "A rule of the house"] {
            assert!(!holds(only, private), "{}", only.body);
        }
        let status = status_report(&home).await;
        assert_eq!(
            (&status["agents"][0]["last_hook_at"], &status["model"]["today"]["llm_calls"]),
            (&Value::Null, &json!(1))
        );
        assert_eq!(fs::read_dir(home.path(".claude/projects")).unwrap().count(), 1);
        assert_eq!(proxy.get("/sessions").await.ok()["sessions"], json!([]));
    }
}

#[tokio::test]
#[ignore = "needs Claude Code"]
async fn each_failure_of_the_real_claude_is_clear_and_leaves_no_child() {
    let hang = || {
        Reaction::Respond(
            Body::from_stream(futures_util::stream::pending::<std::io::Result<Vec<u8>>>()).into_response(),
        )
    };
    let failures: [(fn() -> _, _); 4] = [
        (|| Reaction::Respond(error(401, "invalid x-api-key")), "`claude` is not logged in"),
        (|| Reaction::Respond(error(429, "slow down")), "`claude` has reached a limit of your plan"),
        (|| Reaction::say("It was about a ferry."), "`claude` answered in the wrong form"),
        (hang, "did not answer within 20s"),
    ];
    let upstream = Upstream::start().await;
    for (react, message) in failures {
        upstream
            .respond_with(move |seen| if seen.messages().is_empty() { Reaction::say("") } else { react() });
        let home = with_a_log_to_summarize(&upstream.url).await;
        home.folder.write(SETTINGS_FILE, format!("{CLAUDE_CODE_AT_ONCE}RECAP_LLM_TIMEOUT=20s"));
        recap(&home, &upstream.url, &["import", "--engine=llm"]).await.fails_mentioning(message);

        let is_in_home = |pid: &String| {
            let variables = fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
            String::from_utf8_lossy(&variables).contains(&format!("HOME={}\0", home.folder.path()))
        };
        let pids =
            fs::read_dir("/proc").unwrap().flatten().filter_map(|entry| entry.file_name().into_string().ok());
        for pid in pids.filter(is_in_home) {
            eventually("the child has ended", async || has_ended(&pid).then_some(())).await;
        }
    }
}

#[tokio::test]
#[ignore = "needs Claude Code and Codex"]
async fn the_hand_over_reaches_the_other_agents_model_with_the_task_and_what_is_open() {
    let (upstream, home, work) = (Upstream::start().await, Home::new().await, Folder::new());
    let diary = work.write("diary.txt", "What the diary says.");
    let said = [
        &*format!("{FIRST} See @{}", diary.display()),
        "The base is white now. Which colour should the top get?",
    ];
    home.folder.write(".claude/projects/p/s1.jsonl", edit_log("s1", work.path(), 1, said));
    home.folder.write(".codex/config.toml", codex_settings(&upstream.url));
    home.recap(&["import"]).await.ok();
    for (agent, headless) in [("claude", "claude -p"), ("codex", "codex exec --skip-git-repo-check")] {
        upstream.respond_with(
            move |_| if agent == "codex" { codex_answer(0, None) } else { Reaction::say("Red.") },
        );
        let printed = home.recap(&["resume", "s1", "--in", agent]).await.ok();
        let mut shell = Command::new("sh");
        shell.args(["-c", &printed.replacen(&format!("&& {agent}"), &format!("&& {headless}"), 1)]);
        let variables = [&claude_variables(&upstream.url)[..], &CODEX_VARIABLES].concat();
        run_agent(&mut shell, (&home.folder, home.folder.path()), &variables, "").await;
        let first = upstream.requests().into_iter().find(|seen| !seen.messages().is_empty()).unwrap();
        for wanted in [FIRST, "Which colour should the top get?", "recap show s1", work.path()] {
            assert!(
                holds(&first, wanted) && !holds(&first, "What the diary says"),
                "{wanted}: {}",
                first.body
            );
        }
    }
}
