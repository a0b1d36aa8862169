//! An agent need neither wait for the summarizing model nor stop with it.

use std::time::Duration;

use serde_json::{Value, json};

use crate::support::{Client, Model, Prompt, audit_history, eventually, list};

async fn compact(client: &Client, steps: usize, option: &str) -> Value {
    client
        .post("/compact", json!({"messages": audit_history(0..steps), "token_budget": 1000, option: true}))
        .await
        .ok()
}

#[tokio::test]
async fn with_prepare_the_call_that_crosses_the_budget_calls_no_model() {
    let (model, app) = Model::with_app(&[]).await;
    model.respond_with(|prompt| prompt.succeed().set_delay(Duration::from_millis(300)));
    let mut summaries = Vec::new();
    for steps in 1..45 {
        let answer = compact(&app, steps, "prepare").await;
        assert_eq!(answer["usage"]["llm_calls"], 0, "{steps}");
        assert_eq!(answer["compacted"], answer["tokens_before"].as_u64() > Some(1000));
        summaries.extend(answer["summary"].as_str().map(String::from));
        if answer["tokens_after"].as_u64() > Some(800) {
            eventually("the model is called", async || {
                summaries.dedup();
                (model.requests().len() > summaries.len()).then_some(())
            })
            .await;
        }
    }
    summaries.dedup();
    assert!(
        summaries.len() >= 3 && model.requests().len() <= summaries.len() + 1,
        "{}",
        model.requests().len()
    );
}

#[tokio::test]
async fn with_fallback_a_failed_model_gives_an_extractive_summary_that_says_so_and_stays() {
    let (model, app) = Model::with_app(&[]).await;
    model.fail(401, json!({"error": {"message": "bad key"}}));
    app.post("/compact", json!({"messages": audit_history(0..30), "token_budget": 1000}))
        .await
        .problem(502, "llm_failed");
    let answer = compact(&app, 30, "fallback").await;
    assert_eq!(
        (&answer["provenance"]["engine"], &answer["usage"]["llm_calls"]),
        (&json!("extractive"), &json!(1))
    );
    assert_eq!(
        answer["warnings"],
        json!(["the summary is extractive: the model provider rejected the key; check RECAP_LLM_API_KEY",])
    );

    model.respond_with(Prompt::succeed);
    let next = compact(&app, 31, "fallback").await;
    assert!(
        next["summary"] == answer["summary"]
            && list(&next["warnings"]).len() == 1
            && model.requests().is_empty()
    );
    let later = compact(&app, 50, "fallback").await;
    assert_eq!((&later["provenance"]["engine"], &later["warnings"]), (&json!("llm"), &json!([])));
}
