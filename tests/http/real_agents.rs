//! The real Claude Code and the real Codex, through the proxy to a scripted model on loopback.
//! They get an empty home folder, no other variables and a made-up key, and run only as `-p` and `exec`.

use std::{
    path::Path,
    process::Stdio,
    sync::atomic::{AtomicUsize, Ordering},
};

use axum::response::IntoResponse;
use serde_json::{Value, json};
use tokio::{io::AsyncWriteExt, process::Command};

use crate::support::{Folder, Reaction, Said, Seen, TestApp, Upstream, column, list, strings, text};

const RULES: [&str; 3] = [
    "The ferry code is indented with tabs.",
    "Timetables live in the harbour folder.",
    "Prices are written in öre.",
];
const PROMPTS: [&str; 2] =
    ["Please survey the buoys, one by one.", "Thanks. Now go over the piers in the same way."];
const READS_A_PROMPT: usize = 13;
const BUDGET: usize = 30_000;

/// Runs an agent in a home and a working folder, with no other variables than these.
pub async fn run_agent(
    command: &mut Command,
    (home, work): (&Folder, &str),
    variables: &[(&str, &str)],
    prompt: &str,
) {
    command.current_dir(work).env_clear().envs(variables.iter().copied());
    command.env("PATH", std::env::var_os("PATH").unwrap()).env("HOME", home.path()).kill_on_drop(true);
    let mut agent =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    agent.stdin.take().unwrap().write_all(prompt.as_bytes()).await.unwrap();
    let output = agent.wait_with_output().await.unwrap();
    assert!(output.status.success(), "{output:?}");
}

/// They point Claude Code at `url`, and at nothing else.
pub fn claude_variables(url: &str) -> [(&str, &str); 6] {
    [
        ("ANTHROPIC_BASE_URL", url.trim_end_matches("/v1")),
        ("ANTHROPIC_API_KEY", "made-up"),
        ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
        ("DISABLE_TELEMETRY", "1"),
        ("DISABLE_AUTOUPDATER", "1"),
        ("DISABLE_AUTO_COMPACT", "1"),
    ]
}

pub const CODEX_VARIABLES: [(&str, &str); 1] = [("OPENAI_API_KEY", "made-up")];

/// The same for Codex's `config.toml`.
pub fn codex_settings(url: &str) -> String {
    format!(
        "model_provider = 'test'\ncheck_for_update_on_startup = false\n[analytics]\nenabled = false\n\
         [features]\nplugins = false\napps = false\n\
         [model_providers.test]\nname = 'test'\nbase_url = '{}/v1'\nenv_key = 'OPENAI_API_KEY'\n",
        url.trim_end_matches("/v1")
    )
}

/// A model's answer to Codex: a call of its script tool, or else words.
pub fn to_codex(n: usize, script: Option<String>) -> Reaction {
    let item = match script {
        Some(script) => {
            json!({"type": "custom_tool_call", "call_id": format!("call_0123456789abcdef{n}"), "name": "exec", "input": script})
        }
        None => {
            json!({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": format!("Step {n}.")}]})
        }
    };
    let events = [
        json!({"type": "response.output_item.done", "item": item}),
        json!({"type": "response.completed", "response": {"id": format!("resp_{n}")}}),
    ];
    let stream: String = events.iter().map(|event: &Value| format!("data: {event}\n\n")).collect();
    Reaction::Respond(([("content-type", "text/event-stream")], stream).into_response())
}

struct Trial {
    upstream: Upstream,
    app: TestApp,
    home: Folder,
    work: Folder,
}

impl Trial {
    async fn new() -> Self {
        let (upstream, app) =
            Upstream::with_proxy(&[&format!("--proxy-token-budget={BUDGET}"), "--tenant=acme", "--user=ann"])
                .await;
        let work = Folder::new();
        for name in ["CLAUDE.md", "AGENTS.md"] {
            work.write(name, RULES.join(" "));
        }
        for n in 0..2 * (READS_A_PROMPT + 1) {
            let lines = (0..170).map(|line| format!("File {n} says on line {line} that the light is lit.\n"));
            work.write(&format!("{n}.txt"), lines.collect::<String>());
        }
        Self { upstream, app, home: Folder::new(), work }
    }

    /// `step` gives the model's call that reads a file, or its answer if there is none to read.
    fn script(&self, step: impl Fn(&Seen, usize, Option<String>) -> Reaction + Send + 'static) {
        let (steps, folder) = (AtomicUsize::new(0), self.work.path().to_owned());
        self.upstream.behave(move |seen| {
            let n = if seen.messages().is_empty() { 0 } else { steps.fetch_add(1, Ordering::Relaxed) };
            step(seen, n, (n % (READS_A_PROMPT + 1) < READS_A_PROMPT).then(|| format!("{folder}/{n}.txt")))
        });
    }

    async fn run(&self, program: &str, arguments: &[&str], variables: &[(&str, &str)], prompt: &str) {
        run_agent(Command::new(program).args(arguments), (&self.home, self.work.path()), variables, prompt)
            .await;
    }

    async fn check(&self, logs: &str) {
        let seen: Vec<_> =
            self.upstream.seen().into_iter().filter(|seen| !seen.messages().is_empty()).collect();
        assert_eq!(seen.len(), 2 * (READS_A_PROMPT + 1));
        let mut summaries = Vec::new();
        for (at, request) in seen.iter().enumerate() {
            let texts = strings(&request.body);
            for wanted in RULES.into_iter().chain([self.work.path(), PROMPTS[at / (READS_A_PROMPT + 1)]]) {
                // A call names the folder too, but not on its own.
                let has = |text: &&str| text.replace(&format!("{}/", self.work.path()), "").contains(wanted);
                assert!(texts.iter().any(has), "request {at} lacks `{wanted}`: {}", request.body);
            }
            assert_eq!(request.fault, None);
            summaries.extend(texts.into_iter().filter(|text| text.starts_with("[Summary of")));
        }
        summaries.dedup();
        assert!(summaries.len() >= 3, "{} compactions", summaries.len());

        // The agent's own log adds nothing to what the proxy has stored.
        let sessions = async || self.app.get("/sessions").await.ok()["sessions"].take();
        let before = sessions().await;
        self.app.recap(&["import", Path::new(self.home.path()).join(logs).to_str().unwrap()]).await.ok();
        let after = sessions().await;
        assert_eq!((list(&after).len(), column(&after, "turn_count")), (1, column(&before, "turn_count")));
        assert_eq!(text(&after[0]["metadata"]["cwd"]), self.work.path());
    }
}

#[tokio::test]
#[ignore = "needs Claude Code"]
async fn claude_code_keeps_its_rules_its_folder_and_the_latest_request() {
    let trial = Trial::new().await;
    trial.script(|_, n, file| {
        let read = |file| (format!("toolu_0123456789abcdef{n}"), "Read", json!({"file_path": file}));
        Reaction::Say(Said { text: format!("Step {n}."), calls: file.map(read).into_iter().collect() })
    });
    let variables = claude_variables(&trial.app.url);
    trial.run("claude", &["-p"], &variables, PROMPTS[0]).await;
    trial.run("claude", &["-p", "--continue"], &variables, PROMPTS[1]).await;
    trial.check(".claude/projects").await;
}

#[tokio::test]
#[ignore = "needs Codex"]
async fn codex_keeps_its_rules_its_folder_and_the_latest_request() {
    let trial = Trial::new().await;
    trial.script(|_, n, file| {
        // The script prints the text itself, so that it needs no sandbox for a shell.
        let script = format!(
            "for (let i = 0; i < 220; i++) text(`File {n} says on line ${{i}} that the light is lit.`)"
        );
        to_codex(n, file.map(|_| script))
    });
    trial.home.write(".codex/config.toml", codex_settings(&trial.app.url));
    let variables = CODEX_VARIABLES;
    trial.run("codex", &["exec", "--skip-git-repo-check", "-"], &variables, PROMPTS[0]).await;
    trial
        .run("codex", &["exec", "--skip-git-repo-check", "resume", "--last", "-"], &variables, PROMPTS[1])
        .await;
    trial.check(".codex/sessions").await;
}
