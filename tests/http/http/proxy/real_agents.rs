//! The real Claude Code and the real Codex, through the proxy to a scripted model on loopback.
//! They get an empty home folder, no other variables and a made-up key, and run only as `-p` and `exec`.

use std::{
    path::Path,
    sync::atomic::{AtomicUsize, Ordering},
};

use serde_json::json;
use tokio::process::Command;

use crate::support::{
    Answer, CODEX_VARIABLES, Folder, Reaction, TestApp, Upstream, UpstreamRequest, claude_variables,
    codex_answer, codex_settings, column, list, run_agent, strings, text,
};

const RULES: [&str; 3] = [
    "The ferry code is indented with tabs.",
    "Timetables live in the harbour folder.",
    "Prices are written in öre.",
];
const PROMPTS: [&str; 2] =
    ["Please survey the buoys, one by one.", "Thanks. Now go over the piers in the same way."];
const READS_A_PROMPT: usize = 13;
const BUDGET: usize = 30_000;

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
    fn script(&self, step: impl Fn(&UpstreamRequest, usize, Option<String>) -> Reaction + Send + 'static) {
        let (steps, folder) = (AtomicUsize::new(0), self.work.path().to_owned());
        self.upstream.respond_with(move |seen| {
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
            self.upstream.requests().into_iter().filter(|seen| !seen.messages().is_empty()).collect();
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
        Reaction::Say(Answer { text: format!("Step {n}."), calls: file.map(read).into_iter().collect() })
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
        codex_answer(n, file.map(|_| script))
    });
    trial.home.write(".codex/config.toml", codex_settings(&trial.app.url));
    let variables = CODEX_VARIABLES;
    trial.run("codex", &["exec", "--skip-git-repo-check", "-"], &variables, PROMPTS[0]).await;
    trial
        .run("codex", &["exec", "--skip-git-repo-check", "resume", "--last", "-"], &variables, PROMPTS[1])
        .await;
    trial.check(".codex/sessions").await;
}
