//! Secrets are masked on every way in.

use serde_json::{Value, json};

use crate::support::{CommandOutput, Folder, Model, Server, TestApp, chat, column, eventually, text};

const COMMIT: &str = "9fceb02d0ae598e95dc970b74767f19372d61af8";
const SECRET: &str = "q7Zq7Zq7Zq7Zq7Zq7Zq7Zq7Zq7Z";

fn leaky_turns() -> Vec<Value> {
    let call = json!({"id": "c1", "function": {"name": "shell", "arguments": json!({"command": format!("curl -H 'Authorization: Bearer {SECRET}'")}).to_string()}});
    vec![
        json!({"role": "user", "content": format!("Deploy {COMMIT} with ghp_{SECRET} for ACME-{SECRET}")}),
        json!({"role": "assistant", "tool_calls": [call]}),
        json!({"role": "tool", "tool_call_id": "c1", "content": format!("DATABASE_URL=postgres://app:{SECRET}@db/shop\n{}", "ok ".repeat(900))}),
        json!({"role": "assistant", "content": "Deployed."}),
    ]
}

#[tokio::test]
async fn no_secret_reaches_the_store_the_index_or_the_model() {
    let (model, app) = Model::with_app(&[r"--redact-patterns=ACME-\w+"]).await;
    let (turns, leak) = (leaky_turns(), format!("password={SECRET}"));
    let earlier = json!({"facts": [leak]});
    let written =
        app.put("/sessions/s1", json!({"turns": turns, "title": leak, "metadata": {"note": leak}})).await;
    let answers = [
        written,
        app.post("/sessions/s1/summary", json!({"focus": leak})).await,
        app.post("/sessions/s1/context", json!({"token_budget": 200})).await,
        app.post("/summarize", json!({"turns": turns, "previous_summary": leak})).await,
        app.post(
            "/trajectory/summarize",
            json!({"trajectory": {"query": leak, "summary": earlier, "messages": turns}}),
        )
        .await,
        app.get("/sessions").await,
    ];
    assert!(answers.iter().all(|answer| !answer.ok().to_string().contains(SECRET)));

    let compacted = app.post("/compact", json!({"messages": turns, "token_budget": 400})).await.ok();
    assert!(
        text(&compacted["summary"]).contains(text(&turns[0]["content"])),
        "the user's own words are handed back whole"
    );
    assert!(
        model.requests().len() >= 5
            && model.requests().iter().all(|prompt| !prompt.body.to_string().contains(SECRET))
    );
    assert_eq!(app.find(SECRET).await, json!([]));
    assert_eq!(
        app.turns_of("s1").await[0]["text"],
        format!("Deploy {COMMIT} with [REDACTED] for [REDACTED]")
    );
    for file in walkdir::WalkDir::new(app.data_dir()).into_iter().flatten() {
        let bytes = std::fs::read(file.path()).unwrap_or_default();
        assert!(!String::from_utf8_lossy(&bytes).to_lowercase().contains(&SECRET.to_lowercase()), "{file:?}");
    }
}

#[tokio::test]
async fn pinned_text_is_masked_and_never_shown_to_the_model() {
    let (model, app) = Model::with_app(&[]).await;
    let pin = format!("Use password={SECRET}");
    let first = app.post("/summarize", json!({"turns": chat(&["One"]), "pinned": [pin]})).await.ok();
    let second = app
        .post("/summarize", json!({"turns": chat(&["Two"]), "previous_summary": first["summary"]}))
        .await
        .ok();
    assert_eq!(text(&second["summary"]).matches("Use password=[REDACTED]").count(), 1);
    let turns = chat(&["One", &"It is done. ".repeat(200), "Two"]);
    app.post("/compact", json!({"messages": turns, "token_budget": 300, "pinned": [pin]})).await.ok();
    app.post("/trajectory/summarize", json!({"trajectory": {"messages": turns}, "pinned": [pin]})).await.ok();
    assert!(!app.get("/export").await.text.contains(SECRET) && app.data.files_with(SECRET).is_empty());
    assert!(model.requests().iter().all(|prompt| !prompt.user.contains("password")));
}

#[tokio::test]
async fn redaction_can_be_turned_off() {
    let app = TestApp::with(&["--redact=false"]).await;
    app.store("s1", &leaky_turns()).await;
    assert_eq!(app.turns_of("s1").await[0]["text"], leaky_turns()[0]["content"]);
}

#[tokio::test]
async fn secrets_in_colour_markup_commands_and_cookies_are_masked_in_tool_calls_too() {
    let (model, app) = Model::with_app(&[]).await;
    let said = format!(
        "\x1b[32mghp_{SECRET}\x1b[0m\n**Password:** {SECRET}\n- name: DB_PASSWORD\n  value: {SECRET}\n\
         postgres://app:a/{SECRET}@db\n密码：{SECRET}\nmysql -p{SECRET}\ncurl -u \"a:{SECRET}\"\nCookie: id={SECRET}"
    );
    let call =
        json!({"id": "c1", "function": {"name": "shell", "arguments": json!({"input": said}).to_string()}});
    app.store(
        "s1",
        &[json!({"role": "user", "content": said}), json!({"role": "assistant", "tool_calls": [call]})],
    )
    .await;
    app.summarize("s1").await;
    assert_eq!(app.turns_of("s1").await.to_string().matches("[REDACTED]").count(), 16);
    assert!(model.requests().iter().all(|prompt| !prompt.body.to_string().contains(SECRET)));
    assert!(app.data.files_with(SECRET).is_empty());
}

#[tokio::test]
async fn a_restored_export_is_masked_throughout_but_for_its_digests() {
    let source = TestApp::with(&["--redact=false"]).await;
    let target = TestApp::with(&["--redact-patterns=[0-9a-f]{32,}"]).await;
    let (leak, pin) =
        (format!("We decided to deploy with password=\"{SECRET}\"."), "Never deploy on a Friday.");
    let turns = chat(&[&leak, &"It is deployed. ".repeat(400), "And now?"]);
    source.store("s1", &turns).await;
    for (path, body) in [
        ("/sessions/s1/context", json!({"token_budget": 300})),
        ("/summarize", json!({"turns": turns, "pinned": [pin]})),
        ("/compact", json!({"messages": turns, "token_budget": 600, "pinned": [pin]})),
        ("/trajectory/summarize", json!({"trajectory": {"query": leak, "messages": turns}, "pinned": [pin]})),
    ] {
        assert!(source.post(path, body).await.ok().to_string().contains(SECRET), "{path}");
    }
    let failed = json!({"code": "llm_failed", "detail": leak, "upstream": {"kind": "auth", "status": 401, "message": leak}});
    let exported =
        source.get("/export").await.text.replace(r#""error":null"#, &format!(r#""error":{failed}"#));
    target.import(&Folder::with("export.jsonl", &exported)).await.ok();

    let restored = target.get("/export").await.text;
    assert!(!restored.contains(SECRET) && target.data.files_with(SECRET).is_empty(), "{restored}");
    let kept = regex::Regex::new(&format!("[1-9a-f][0-9a-f]{{31,}}|{pin}")).unwrap();
    let in_memory = |export: &str| -> Vec<String> {
        let records =
            export.lines().filter(|line| !line.starts_with(r#"{"nodes":{"of":{"namespace":"trajectory""#));
        records.flat_map(|line| kept.find_iter(line)).map(|found| found.as_str().to_owned()).collect()
    };
    assert_eq!(in_memory(&restored), in_memory(&exported));
    target.post("/sessions/s1/context", json!({"token_budget": 300})).await.ok();
    assert!(
        text(&target.post("/summarize", json!({"turns": chat(&["More"])})).await.ok()["summary"])
            .contains(pin)
    );
}

#[tokio::test]
async fn passwords_are_masked_however_they_are_given() {
    let app = TestApp::start().await;
    let said = [
        "password: swordfish",
        "The password is Zx81kkqPw9",
        "db.password = 'tide4711'",
        "Uid=app;Pwd=buoy0815;",
    ];
    app.store("s1", &chat(&said)).await;
    let masked = [
        "password: [REDACTED]",
        "The password is [REDACTED]",
        "db.password = '[REDACTED]'",
        "Uid=app;Pwd=[REDACTED];",
    ];
    assert_eq!(column(&app.turns_of("s1").await, "text"), json!(masked));
}

#[tokio::test]
async fn redact_masks_what_is_stored_and_histories_still_match() {
    let app = TestApp::with(&["--redact=false"]).await;
    let turns = chat(&["Log in. The password is Zx81kkqPw9", &"I am logged in. ".repeat(200), "And now?"]);
    let requests = [
        ("/sessions/s1/turns", json!({"turns": turns, "start_index": 0})),
        ("/sessions/s1/summary", json!({})),
        ("/sessions/s1/context", json!({"token_budget": 300})),
        ("/summarize", json!({"turns": turns})),
        ("/compact", json!({"messages": turns, "token_budget": 400, "record": true})),
        ("/trajectory/summarize", json!({"trajectory": {"messages": turns}})),
    ];
    let send_all = async |app: &TestApp| {
        for (path, body) in &requests {
            app.post(path, body.clone()).await.ok();
        }
        app.get("/export").await.text.matches("Log in. The password is").count()
    };
    let copies = send_all(&app).await;
    let app = app.restart(&[]).await;
    assert_eq!(send_all(&app).await, copies);

    let redact = async |flag: &[&str]| {
        CommandOutput::of(Server::command().arg("redact").args(flag).args(&app.data.flags)).await
    };
    let found = "4 turns in 3 sessions, memories and runs";
    assert_eq!(redact(&["--dry-run"]).await.ok(), format!("Secrets would be masked in {found}.\n"));
    redact(&[]).await.fails_with(
        "recap: Mask the secrets in 4 turns in 3 sessions, memories and runs? It cannot be undone. There \
         is no terminal to ask at, so nothing was done; give --yes to go on",
    );
    assert!(app.get("/export").await.text.contains("Zx81kkqPw9"));
    assert_eq!(redact(&["--yes"]).await.ok(), format!("Secrets were masked in {found}.\n"));
    assert_eq!(app.recap(&["redact"]).await.ok(), "Nothing that is stored needs masking.\n");
    assert_eq!((send_all(&app).await, app.find("Zx81kkqPw9").await), (copies, json!([])));
    let is_gone = async || {
        ["Zx81kkqPw9", "zx81kkqpw9"].iter().all(|secret| app.data.files_with(secret).is_empty()).then_some(())
    };
    eventually("the secret has left the disk", is_gone).await;
}
