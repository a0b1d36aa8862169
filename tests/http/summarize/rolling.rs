//! `/summarize`: a summary that grows fold by fold.

use recap::text::Tokens;
use serde_json::{Value, json};

use crate::support::{Model, TestApp, assert_spans_cover, chat, column, list, text};

#[tokio::test]
async fn each_fold_is_a_child_that_points_at_its_turns_under_the_newest_summary() {
    let app = TestApp::start().await;
    let first =
        app.post("/summarize", json!({"turns": chat(&["Book the loft.", "I booked it."])})).await.ok();
    let second = app
        .post("/summarize", json!({"previous_summary": first["summary"], "turns": chat(&["Hi"])}))
        .await
        .ok();
    assert_eq!(
        second["summary"],
        "#0 User: Book the loft.\n\
         #1 Agent: I booked it.\n\
         #2 User: Hi\n\
         As of #2, the user's message has no answer yet."
    );
    let root = app.post("/drill_tree", json!({"node_id": second["drill_node_id"]})).await.ok();
    assert_eq!(
        (&root["node_id"], &root["summary"]),
        (&json!("rolling_summary:s1/memory"), &second["summary"])
    );
    assert_eq!(
        column(&root["children"], "source_ref"),
        json!([{"span_start": 0, "span_end": 1}, {"span_start": 2, "span_end": 2}])
    );
    let untouched =
        app.post("/summarize", json!({"previous_summary": " As it is. ", "max_tokens": 1})).await.ok();
    assert_eq!(untouched["summary"], " As it is. ");
}

#[tokio::test]
async fn concurrent_folds_of_one_session_lose_nothing() {
    let app = TestApp::start().await;
    let fold = async |n: usize| {
        app.post("/summarize", json!({"turns": chat(&[&format!("Task {n}"), "Done"])})).await.ok()
    };
    futures_util::future::join_all((0..20).map(fold)).await;
    let root = app.get("/drill_tree?node_id=rolling_summary:s1/memory").await.ok();
    assert_spans_cover(&column(&root["children"], "source_ref"), 40);
    assert_eq!(list(&root["children"]).len(), 20);
}

#[tokio::test]
async fn pins_and_identifiers_survive_twelve_folds_in_both_engines_and_rules_in_the_extractive_one() {
    let (_model, app) = Model::with_app(&[]).await;
    let pin = "Line one,\n  \"line two\".";
    for engine in ["extractive", "llm"] {
        let client = app.in_session(engine);
        let opening = chat(&[
            "Fix the invoice export for ticket OPS-7731. Never touch the schema.",
            "The export lives in src/billing/export.rs.",
        ]);
        let mut request = json!({"turns": opening, "pinned": [pin], "engine": engine, "max_tokens": 250});
        let mut summary = Value::Null;
        for fold in 0..12 {
            summary = client.post("/summarize", request).await.ok()["summary"].take();
            let turns = chat(&[
                &format!("Now check column {fold} of the report."),
                &format!("I checked column {fold}, and its totals match the ledger for every month."),
            ]);
            request =
                json!({"previous_summary": summary, "turns": turns, "engine": engine, "max_tokens": 250});
        }
        let summary = text(&summary);
        assert!(Tokens(250).holds(summary) && summary.matches(pin).count() == 1, "{summary}");
        assert!(summary.contains("OPS-7731") && summary.contains("src/billing/export.rs"), "{summary}");
        assert!(
            engine == "llm" || summary.contains("Never touch the schema") && summary.contains("column 10"),
            "{summary}"
        );

        request["pinned"] = json!(["New rule"]);
        let replaced = client.post("/summarize", request).await.ok()["summary"].take();
        assert!(text(&replaced).contains("New rule") && !text(&replaced).contains("line two"), "{replaced}");
    }
}

#[tokio::test]
async fn pins_that_cannot_fit_are_a_422() {
    let app = TestApp::start().await;
    let pinned = ["A long standing rule. ".repeat(30)];
    app.post("/summarize", json!({"turns": chat(&["Hi"]), "pinned": pinned, "max_tokens": 100}))
        .await
        .problem(422, "cannot_fit");
    let request = json!({"trajectory": {"messages": chat(&["Hi"])}, "pinned": pinned, "max_tokens": 100});
    app.post("/trajectory/summarize", request).await.problem(422, "cannot_fit");
}
