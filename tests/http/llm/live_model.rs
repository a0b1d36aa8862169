//! Against a real server: `RECAP_TEST_LLM_URL=… RECAP_TEST_LLM_MODEL=… cargo test live_model -- --ignored`.
//! `RECAP_TEST_LLM_PROVIDER`, `_API_KEY` and `_CONTEXT_TOKENS` are optional.

use serde_json::{Value, json};

use crate::support::{TestApp, assert_spans_cover, example, list, number, text};

async fn app() -> TestApp {
    let setting = |name: &str| std::env::var(format!("RECAP_TEST_LLM_{name}")).ok();
    assert!(
        setting("URL").is_some() && setting("MODEL").is_some(),
        "set RECAP_TEST_LLM_URL and RECAP_TEST_LLM_MODEL"
    );
    let flag =
        |name: &str| Some(format!("--llm-{}={}", name.to_lowercase().replace('_', "-"), setting(name)?));
    let flags: Vec<_> = ["URL", "MODEL", "PROVIDER", "API_KEY", "CONTEXT_TOKENS", "TEMPERATURE"]
        .into_iter()
        .filter_map(flag)
        .collect();
    TestApp::with(&flags.iter().map(String::as_str).chain(["--llm-timeout=10m"]).collect::<Vec<_>>()).await
}

fn assert_from_the_model(answer: &Value) {
    assert_eq!(answer["provenance"]["engine"], "llm");
    assert!(
        number(&answer["usage"]["input_tokens"]) > 0 && number(&answer["usage"]["output_tokens"]) > 0,
        "{answer}"
    );
}

#[tokio::test]
#[ignore = "needs a model server"]
async fn all_three_compositions_run() {
    let app = app().await;
    let session = example("offsite-planning.json");
    app.put("/sessions/s1", session.clone()).await.ok();
    let row = app.summarize("s1").await;
    assert_spans_cover(&row["topics"], 12);
    let rolling = app.post("/summarize", json!({"turns": session["turns"]})).await.ok();
    assert!(text(&rolling["summary"]).contains("ZFA04Y"), "{rolling}");
    let run = app.post("/trajectory/summarize", example("requests/trajectory.json")).await.ok();
    assert_eq!(run["covered_steps"], 5);
    [row, rolling, run].iter().for_each(assert_from_the_model);
}

#[tokio::test]
#[ignore = "needs a model server"]
async fn input_three_times_the_context_is_folded_in_parts() {
    let app = app().await;
    let session = example("checkout-timeouts.json");
    let once: usize = list(&session["turns"])
        .iter()
        .map(|turn| recap::text::Tokens::of(&turn["content"].to_string()).0)
        .sum();
    let context = app.app.settings.llm.context_tokens as usize;
    let turns: Vec<_> = (0..(3 * context).div_ceil(once)).flat_map(|_| list(&session["turns"])).collect();
    let rolling = app.post("/summarize", json!({"turns": turns})).await.ok();
    assert_from_the_model(&rolling);
    assert!(
        number(&rolling["usage"]["llm_calls"]) > 3 && number(&rolling["usage"]["input_tokens"]) > 3 * context,
        "{rolling}"
    );
}
