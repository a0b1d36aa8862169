//! Budgets, rate limits, dry runs and the audit of model calls.

use std::time::Duration;

use futures_util::future::join_all;
use serde_json::{Value, json};
use wiremock::ResponseTemplate;

use crate::support::{Model, Prompt, Protocol, Server, chat, eventually, example, list, number, text};

fn fold(n: usize) -> Value {
    json!({"turns": chat(&[&format!("Request number {n}")])})
}

fn spent(usage: &Value) -> usize {
    number(&usage["input_tokens"]) + number(&usage["output_tokens"])
}

#[tokio::test]
async fn concurrent_calls_and_retries_cannot_run_past_the_budget_and_a_restart_keeps_it() {
    let (model, app) = Model::with_app(&["--daily-token-budget=10000"]).await;
    // Every answer spends its whole cap, and every third is cut off and tried again.
    model.respond_with(|prompt| {
        let mut body = prompt.answer("Model summary.");
        body["usage"]["completion_tokens"] = prompt.body["max_tokens"].clone();
        body["choices"][0]["finish_reason"] = json!(if prompt.ordinal % 3 == 0 { "length" } else { "stop" });
        ResponseTemplate::new(200).set_body_json(body).set_delay(Duration::from_millis(100))
    });
    let replies = join_all(
        (0..40).map(async |n| app.as_owner("acme", &format!("u{n}")).post("/summarize", fold(n)).await),
    )
    .await;
    assert!(replies.iter().any(|reply| reply.status == 200));
    for refused in replies.iter().filter(|reply| reply.status != 200) {
        refused.problem(429, "budget_exceeded");
        assert!(refused.headers.contains_key("retry-after"));
    }
    let billed: usize =
        model.requests().iter().map(|prompt| prompt.tokens() + number(&prompt.body["max_tokens"])).sum();
    let usage = app.get("/usage").await.ok();
    assert!(billed <= 10_000 && billed == spent(&usage["today"]), "{billed} against {usage}");
    assert_eq!(
        (&usage["daily_token_budget"], &usage["days"][0]["reserved_tokens"]),
        (&json!(10_000), &json!(0))
    );

    let budget = format!("--daily-token-budget={}", billed + 1000);
    let app = app.restart(&[model.flags(), vec![&budget]].concat()).await;
    app.post("/summarize", fold(99)).await.problem(429, "budget_exceeded");
    app.post("/summarize", json!({"turns": chat(&["Free"]), "engine": "extractive"})).await.ok();
    let other_tenant = app.as_owner("other", "ann");
    assert_eq!(spent(&other_tenant.get("/usage").await.ok()["today"]), 0);
    model.respond_with(Prompt::succeed);
    other_tenant.post("/summarize", fold(0)).await.ok();
}

#[tokio::test]
async fn a_call_cut_off_by_a_crash_stays_charged() {
    let model = Model::start(Protocol::OpenAi).await;
    model.respond_with(|prompt| prompt.succeed().set_delay(Duration::from_secs(60)));
    let flags = [model.flags(), vec!["--daily-token-budget=2000"]].concat();
    let server = Server::start(&flags).await;
    tokio::select! {
        reply = server.post("/summarize", fold(0)) => panic!("{reply:?}"),
        _ = eventually("the model is called", async || model.requests().pop()) => {}
    }
    let server = server.crash_and_restart(&flags).await;
    server.post("/summarize", fold(1)).await.problem(429, "budget_exceeded");
}

#[tokio::test]
async fn the_rate_limit_is_per_tenant() {
    let (model, app) = Model::with_app(&["--llm-calls-per-minute=2"]).await;
    app.post("/summarize", fold(0)).await.ok();
    app.post("/summarize", fold(1)).await.ok();
    let refused = app.as_owner("acme", "bob").post("/summarize", fold(2)).await;
    refused.problem(429, "rate_limited");
    assert!((1..=30).contains(&refused.headers["retry-after"].to_str().unwrap().parse::<u32>().unwrap()));
    app.as_owner("other", "ann").post("/summarize", fold(3)).await.ok();
    assert_eq!(model.requests().len(), 3);
}

#[tokio::test]
async fn past_the_concurrency_limit_and_the_queue_a_tenant_gets_503() {
    let (model, app) = Model::with_app(&["--llm-concurrency=2", "--llm-queue=3"]).await;
    model.respond_with(|prompt| prompt.succeed().set_delay(Duration::from_secs(60)));
    let mut calls = tokio::task::JoinSet::new();
    for n in 0..9 {
        let client = app.in_session(&format!("s{n}"));
        calls.spawn(async move { client.post("/summarize", fold(n)).await });
    }
    for _ in 0..4 {
        calls.join_next().await.unwrap().unwrap().problem(503, "overloaded");
    }
    eventually("both places are taken", async || (model.requests().len() >= 2).then_some(())).await;
    app.get("/status").await.ok();
    assert_eq!((model.requests().len(), calls.try_join_next().is_none()), (2, true));
}

#[tokio::test]
async fn a_dry_run_estimates_without_calling_or_storing() {
    let (model, app) = Model::with_app(&["--llm-context-tokens=2000"]).await;
    let turns: Vec<_> =
        (0..6).flat_map(|_| list(&example("checkout-timeouts.json")["turns"]).to_vec()).collect();
    let requests = [
        ("/summarize", json!({"turns": turns})),
        ("/trajectory/summarize", json!({"trajectory": {"messages": turns}})),
        ("/compact", json!({"messages": turns, "token_budget": 1000})),
    ];
    for (n, (path, mut body)) in requests.into_iter().enumerate() {
        let (client, calls) = (app.as_owner("acme", &n.to_string()), model.requests().len());
        body["dry_run"] = json!(true);
        let estimate = client.post(path, body.clone()).await.ok();
        assert_eq!(estimate, json!({"dry_run": true, "usage": estimate["usage"]}));
        assert_eq!((model.requests().len(), client.find("checkout").await), (calls, json!([])));
        body["dry_run"] = json!(false);
        let real = client.post(path, body).await.ok();
        let ratio =
            number(&estimate["usage"]["input_tokens"]) as f64 / number(&real["usage"]["input_tokens"]) as f64;
        // It expects each part to carry a summary of full length, and the mock's are three tokens.
        assert!((1.0..2.5).contains(&ratio), "{path}: {estimate} against {}", real["usage"]);
    }
}

#[tokio::test]
async fn the_audit_has_a_row_per_attempt_and_no_content() {
    let (model, app) = Model::with_app(&[]).await;
    model.respond_with(
        |prompt| if prompt.ordinal == 0 { ResponseTemplate::new(500) } else { prompt.succeed() },
    );
    let answer = app.post("/trajectory/summarize", example("requests/trajectory.json")).await.ok();
    let page = app.get("/audit?limit=1").await.ok();
    let row = &page["calls"][0];
    let expected = json!({
        "at": row["at"], "session_id": "s1", "run_id": "r1", "purpose": "trajectory", "model": "mock",
        "input_tokens": answer["usage"]["input_tokens"], "output_tokens": answer["usage"]["output_tokens"],
        "latency_ms": number(&row["latency_ms"]), "outcome": "ok",
    });
    assert_eq!(*row, expected);
    let rest = app.get(&format!("/audit?cursor={}", text(&page["next_cursor"]))).await.ok();
    assert_eq!((&rest["calls"][0]["outcome"], &rest["next_cursor"]), (&json!("unavailable"), &Value::Null));
    assert_eq!(app.get("/usage").await.ok()["today"], answer["usage"]);
}
