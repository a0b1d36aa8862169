//! Summaries that a model writes.

use serde_json::json;

use crate::support::{Model, assert_spans_cover, chat, column, example, list, narrative, text};

#[tokio::test]
async fn all_three_compositions_use_one_system_and_one_user_message() {
    let (model, app) = Model::with_app(&[]).await;
    app.put("/sessions/s1", example("checkout-timeouts.json")).await.ok();
    let session = app.summarize("s1").await;
    let rolling = app
        .post("/summarize", json!({"previous_summary": "Before.", "turns": chat(&["Hi\nthere", "Hello"])}))
        .await
        .ok();
    let run = app.post("/trajectory/summarize", example("requests/trajectory.json")).await.ok();

    assert_eq!(
        (text(&session["tldr"]), narrative(&rolling["summary"])),
        ("Model overview.", "Model summary.")
    );
    assert_eq!(
        run["summary"]["goals"],
        json!(["Model goal", example("requests/trajectory.json")["trajectory"]["query"]])
    );
    let seen = model.requests();
    for (answer, prompt) in [&session, &rolling, &run].into_iter().zip(&seen) {
        let provenance = &answer["provenance"];
        assert_eq!(
            [&provenance["engine"], &provenance["model"], &provenance["prompt_version"]],
            ["llm", "mock", "v3"]
        );
        assert_eq!(
            (&answer["usage"]["llm_calls"], &answer["usage"]["input_tokens"]),
            (&json!(1), &json!(prompt.tokens()))
        );
        assert_eq!(column(&prompt.body["messages"], "role"), json!(["system", "user"]));
        assert!(prompt.body.get("temperature").is_none() && prompt.key.starts_with("Bearer test-key"));
    }
    assert_eq!(
        seen[1].user,
        "EARLIER SUMMARY\n  | Before.\n\nTRANSCRIPT\n[0] user: Hi\n  | there\n[1] assistant: Hello\n"
    );
    let formats: Vec<_> = seen.iter().map(|prompt| prompt.body["response_format"]["type"].clone()).collect();
    assert_eq!(json!(formats), json!(["json_schema", null, "json_schema"]));
}

#[tokio::test]
async fn topics_cover_every_turn_whatever_turn_numbers_the_model_gives() {
    let (model, app) = Model::with_app(&[]).await;
    app.put("/sessions/s1", example("checkout-timeouts.json")).await.ok();
    for (starts, expected) in [
        (vec![11, 3, 3, 900, -4], json!([0, 3, 11])),
        (vec![50], json!([0])),
        ((0..21).collect(), json!(null)),
    ] {
        model.respond_with(move |prompt| {
            let topic =
                |start| json!({"start_turn": start, "title": "Title", "summary": "Words.", "keywords": []});
            let topics: Vec<_> = starts.iter().map(topic).collect();
            prompt.say(
                &json!({"title": "Title", "tldr": "Words.", "keywords": [], "topics": topics}).to_string(),
            )
        });
        let topics = app.post("/sessions/s1/summary", json!({"force": true})).await.ok()["topics"].take();
        assert_spans_cover(&topics, 21);
        assert!(
            list(&topics).len() <= 8 && (expected.is_null() || column(&topics, "span_start") == expected),
            "{topics}"
        );
    }
}

#[tokio::test]
async fn a_failure_returns_the_providers_error_and_changes_no_stored_summary() {
    let (model, app) = Model::with_app(&[]).await;
    app.store("s1", &chat(&["First"])).await;
    let good = app.summarize("s1").await;
    app.post("/summarize", json!({"turns": chat(&["First"])})).await.ok();
    let memory = app.get("/drill_tree?node_id=rolling_summary:s1/memory&depth=full").await.ok();

    model.fail(
        404,
        json!({"error": {"message": "The model `mock` does not exist", "code": "model_not_found"}}),
    );
    app.store("s1", &chat(&["First", "Second"])).await;
    let requests = [
        ("/sessions/s1/summary", json!({})),
        ("/summarize", json!({"turns": chat(&["Second"])})),
        ("/trajectory/summarize", example("requests/trajectory.json")),
    ];
    for (path, body) in requests {
        let upstream = app.post(path, body).await.problem(502, "llm_failed")["upstream"].take();
        assert_eq!(
            upstream,
            json!({"kind": "bad_request", "status": 404, "message": "The model `mock` does not exist"})
        );
    }
    let row = app.get("/sessions/s1/summary").await.ok();
    assert_eq!(
        (&row["status"], &row["error"]["code"], &row["topics"]),
        (&json!("error"), &json!("llm_failed"), &good["topics"])
    );
    assert_eq!(app.get("/drill_tree?node_id=rolling_summary:s1/memory&depth=full").await.ok(), memory);
    app.get("/drill_tree?node_id=trajectory:s1/runs/r1").await.problem(404, "not_found");

    let by_choice = app.post("/sessions/s1/summary", json!({"engine": "extractive"})).await.ok();
    assert_eq!((text(&by_choice["status"]), text(&by_choice["provenance"]["engine"])), ("ok", "extractive"));
}
