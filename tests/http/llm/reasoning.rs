//! Models that reason before they answer.

use serde_json::json;
use wiremock::ResponseTemplate;

use crate::support::{Model, Prompt, chat, narrative, number};

#[tokio::test]
async fn reasoning_never_becomes_the_summary() {
    let (model, app) = Model::with_app(&[]).await;
    for (at, answer) in [
        "<think>The user wants a summary.</think>\nThe real summary.",
        "The user wants a summary.</think>The real summary.",
        "[THINK]Hmm.[/THINK]The real summary.",
        "<thought>Hmm.</thought>The real summary.",
        "<|channel>thought\nHmm.<channel|>The real summary.",
        "<|channel|>analysis<|message|>Hmm.<|end|><|start|>assistant<|channel|>final<|message|>The real summary.<|return|>",
    ]
    .into_iter()
    .enumerate()
    {
        model.respond_with(move |prompt| prompt.say(answer));
        let folded = app.post("/summarize", json!({"turns": chat(&[&format!("Hello {at}")])})).await.ok();
        assert_eq!(narrative(&folded["summary"]), "The real summary.", "{answer}");
    }
}

#[tokio::test]
async fn a_cap_spent_on_reasoning_is_raised_and_remembered_and_the_summary_is_not_shrunk() {
    let cut_off = |text: &str| json!({"choices": [{"message": {"content": text}, "finish_reason": "length"}], "usage": {"completion_tokens": 1200}});
    let refusal = json!({"error": {"message": "Could not finish the message because max_tokens or model output limit was reached."}});
    for (status, spent) in [(200, cut_off("")), (200, cut_off(r#"{"goals": ["Fix"#)), (400, refusal)] {
        let (model, app) = Model::with_app(&[]).await;
        model.respond_with(move |prompt: &Prompt| match number(&prompt.body["max_tokens"]) {
            ..9000 => ResponseTemplate::new(status).set_body_json(&spent),
            _ => prompt.succeed(),
        });
        for (request, calls) in [("Fix the export.", 3), ("Fix the import.", 1)] {
            let run = json!({"trajectory": {"messages": chat(&[request, "Done."])}});
            assert_eq!(app.post("/trajectory/summarize", run).await.ok()["usage"]["llm_calls"], calls);
        }
        let asked = |prompt: &Prompt| (prompt.system.clone(), prompt.body["response_format"].clone());
        assert_eq!(asked(&model.requests()[2]), asked(&model.requests()[0]));
    }
}
