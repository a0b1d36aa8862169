//! The binary itself: how it starts, stops and logs.

use std::time::Duration;

use serde_json::json;

use crate::support::{Model, Protocol, Server, chat, eventually, narrative, scrubbed};

async fn refusal(variables: &[(&str, &str)], flags: &[String]) -> String {
    let folder = tempfile::tempdir().unwrap();
    let mut command = Server::command();
    command.env("RECAP_EMBED_MODEL", "off");
    command.arg("serve").args(flags).env("RECAP_DATA_DIR", folder.path()).env("RECAP_LISTEN", "127.0.0.1:0");
    let output = command.envs(variables.iter().copied()).output().await.unwrap();
    assert!(!output.status.success());
    String::from_utf8(output.stderr).unwrap()
}

#[tokio::test]
async fn a_wrong_setting_stops_the_start_and_says_why() {
    let cases = [
        (("RECAP_LLM_URL", "http://127.0.0.1:1/v1"), "--llm-model"),
        (("RECAP_LLM_TIMEOUT", "5s"), "--llm-model"),
        (("RECAP_LISTEN", "0.0.0.0:0"), "RECAP_TRUST_HEADERS"),
        (("RECAP_SUMMARIZE_AFTER", "soon"), "500ms"),
        (("RECAP_DATABASE_URL", "mysql://app:hunter2@localhost/db"), "postgres://"),
        (("RECAP_REDACT_PATTERNS", "("), "RECAP_REDACT_PATTERNS"),
    ];
    for (variable, hint) in cases {
        let message = refusal(&[variable], &[]).await;
        assert!(message.contains(hint) && !message.contains("hunter2"), "{message}");
    }
    let first = Server::start(&[]).await;
    assert_eq!(
        scrubbed(&refusal(&[], first.data_flags()).await),
        "recap: another recap is serving from TMP; give each its own RECAP_DATA_DIR\n"
    );
}

#[tokio::test]
async fn what_was_acknowledged_survives_a_kill() {
    let server = Server::start(&[]).await;
    server.store("s1", &chat(&["About marmots."])).await;
    let server = server.crash_and_restart(&[]).await;
    assert_eq!(server.find("marmot").await, json!(["s1"]));
    server.until_idle().await;
    assert_eq!(server.get("/sessions/s1").await.ok()["status"], "ok");
}

#[tokio::test]
async fn sigterm_lets_a_request_finish_and_the_log_holds_only_its_id_and_route() {
    let model = Model::start(Protocol::OpenAi).await;
    model.respond_with(|prompt| prompt.succeed().set_delay(Duration::from_millis(700)));
    let mut server = Server::start(&model.flags()).await;
    server.get("/summary_search?query=confidential").await.ok();
    let client = server.with("X-Request-Id", "trace-42");
    let request =
        tokio::spawn(
            async move { client.post("/summarize", json!({"turns": chat(&["confidential"])})).await },
        );
    eventually("the model is called", async || model.requests().pop()).await;
    assert!(server.terminate().await);
    assert_eq!(narrative(&request.await.unwrap().ok()["summary"]), "Model summary.");
    let log = server.log();
    assert!(log.contains("trace-42") && log.contains("/summarize"), "{log}");
    assert!(!log.contains("confidential") && !log.contains("test-key"), "{log}");
}
