use serde_json::{Value, json};

use crate::support::{Client, Model, Prompt, TestApp, chat, column, example, list, number, text};

fn steps(range: std::ops::Range<usize>) -> Vec<Value> {
    range.map(|n| json!({"action": {"tool": "read", "page": n}, "observation": format!("page{n} {}", "lorem ipsum ".repeat(20))})).collect()
}

async fn summarize(client: &Client, request: Value) -> Value {
    client.post("/trajectory/summarize", request).await.ok()
}

#[tokio::test]
async fn the_five_fields_hold_the_goal_the_findings_and_the_next_step() {
    let app = TestApp::start().await;
    let answer = summarize(&app, example("requests/trajectory.json")).await;
    let summary = &answer["summary"];
    let keys: Vec<_> = summary.as_object().unwrap().keys().collect();
    assert_eq!(keys, ["goals", "facts", "pending", "last_output_digest", "note"]);
    for (field, words) in [
        ("goals", "Never delete customer exports"),
        ("facts", "temporary files fill the disk"),
        ("last_output_digest", "412G"),
    ] {
        assert!(summary[field].to_string().contains(words), "{summary}");
    }
    assert!(text(&summary["pending"][0]).contains("rerun the export"), "{summary}");
    assert_eq!(
        (&answer["covered_steps"], &answer["drill_node_id"]),
        (&json!(5), &json!("trajectory:s1/runs/r1"))
    );
    assert_eq!(app.find("masked").await, json!(["s1/runs/r1"]));
}

#[tokio::test]
async fn finished_work_leaves_pending() {
    let app = TestApp::start().await;
    let mut messages = chat(&[
        "Upgrade the billing service.",
        "I upgraded the library. Next I need to run the database migration.",
    ]);
    let open = summarize(&app, json!({"trajectory": {"messages": messages}})).await;
    assert!(open["summary"]["pending"].to_string().contains("migration"), "{open}");
    messages.push(json!({"role": "assistant", "content": "I ran the database migration, and it succeeded. Next I need to restart the workers."}));
    let later = summarize(&app, json!({"trajectory": {"messages": messages}})).await["summary"].take();
    let (pending, facts) = (later["pending"].to_string(), later["facts"].to_string());
    assert!(
        pending.contains("workers") && !pending.contains("migration") && facts.contains("migration"),
        "{later}"
    );
}

#[tokio::test]
async fn a_budget_protects_a_quarter_of_itself_as_the_tail() {
    let (model, app) = Model::with_app(&[]).await;
    let request =
        |count| json!({"trajectory": {"query": "Audit", "steps": steps(0..count)}, "token_budget": 1000});
    let within = summarize(&app, request(10)).await;
    assert_eq!(
        (&within["compacted"], &within["summary"], model.seen().len()),
        (&json!(false), &Value::Null, 0)
    );
    let step_cost = number(&within["tokens_before"]) / 10;
    let over = summarize(&app, request(30)).await;
    assert_eq!(number(&over["covered_steps"]), 30 - 250 / step_cost);
    assert!(number(&over["tokens_after"]) <= 1000 && over["within_budget"] == true);
    assert_eq!(list(&app.turns_of("s1/runs/r1").await).len(), 30);

    let mut messages = crate::compact::run(0..3);
    messages[7]["content"] = json!("huge ".repeat(2000));
    let oversized =
        summarize(&app, json!({"trajectory": {"messages": messages}, "token_budget": 1000})).await;
    assert_eq!((&oversized["covered_steps"], &oversized["within_budget"]), (&json!(6), &json!(false)));
}

#[tokio::test]
async fn a_run_that_goes_on_pays_for_new_steps_and_one_that_differs_starts_over() {
    let (model, mut app) = Model::with_app(&[]).await;
    summarize(&app, json!({"trajectory": {"query": "Audit", "steps": steps(0..10)}, "pinned": ["Rule one"]}))
        .await;
    app = app.restart(&model.flags()).await;
    model.behave(Prompt::succeed);
    let longer = summarize(&app, json!({"trajectory": {"query": "Audit", "steps": steps(0..13)}})).await;
    let prompt = &model.seen()[0];
    assert!(
        prompt.turn_numbers().len() == 3
            && prompt.user.contains("page10 ")
            && prompt.user.contains("Model fact")
    );
    assert_eq!(
        (&longer["covered_steps"], &longer["summary"]["goals"]),
        (&json!(13), &json!(["Rule one", "Model goal"]))
    );

    summarize(&app, json!({"trajectory": {"query": "Audit", "steps": steps(1..5)}})).await;
    assert!(model.seen()[1].turn_numbers().len() == 4 && !model.seen()[1].user.contains("EARLIER"));
    let root = app.get("/drill_tree?node_id=trajectory:s1/runs/r1").await.ok();
    assert_eq!(column(&root["children"], "source_ref"), json!([{"span_start": 0, "span_end": 3}]));
}

#[tokio::test]
async fn a_run_compressed_again_and_again_keeps_every_step_once() {
    let app = TestApp::start().await;
    let (mut summary, mut kept) = (Value::Null, Vec::new());
    for round in 0..10 {
        kept.extend(steps(round * 20..round * 20 + 20));
        let request = json!({"trajectory": {"query": "Audit ticket OPS-7731.", "summary": summary, "steps": kept}, "token_budget": 1000});
        let answer = summarize(&app, request.clone()).await;
        assert_eq!(summarize(&app, request).await, answer, "a retry");
        assert!(
            number(&answer["tokens_after"]) <= 1000
                && answer["summary"]["goals"].to_string().contains("OPS-7731"),
            "{answer}"
        );
        kept.drain(..number(&answer["covered_steps"]));
        summary = answer["summary"].clone();
    }
    let turns = app.turns_of("s1/runs/r1").await;
    assert_eq!(list(&turns).len(), 200);
    assert!(
        list(&turns).iter().enumerate().all(|(n, turn)| text(&turn["text"]).contains(&format!("page{n} ")))
    );
    assert_eq!(list(&app.get("/drill_tree?node_id=trajectory:s1/runs/r1").await.ok()["children"]).len(), 10);
}

#[tokio::test]
async fn every_shape_gives_a_turn_per_step() {
    let app = TestApp::start().await;
    let own = json!({"query": "Count files.", "steps": [{"assistant_preamble": "Counting.", "action": "ls -1", "observation": "raw", "llm_observation": {"n": 2}}]});
    let atif = json!({"schema_version": "ATIF-v1.7", "agent": {"name": "a"}, "steps": [
        {"step_id": 1, "source": "user", "message": [{"type": "text", "text": "Count files."}]},
        {"step_id": 2, "source": "agent", "message": "Counting.", "reasoning_content": "Private",
         "tool_calls": [{"tool_call_id": "c", "function_name": "ls", "arguments": {"all": true}}],
         "observation": {"results": [{"source_call_id": "c", "content": "two"}, {"source_call_id": "d"}]}},
    ]});
    let swe_agent = json!({
        "environment": "main", "trajectory": [{"thought": "Counting.", "action": "ls -1\n", "observation": "two", "state": {}}],
        "history": [{"role": "system", "content": "Rules."}, {"role": "user", "content": "A demo.", "is_demo": true}, {"role": "user", "content": "Count files."}],
    });
    let cases = [
        (own, json!(["Counting.\n[tool call] ls -1\n[tool result] {\"n\":2}"])),
        (atif, json!(["Count files.", "Counting.\n[tool call] ls {\"all\":true}\n[tool result] two"])),
        (swe_agent, json!(["Counting.\n[tool call] ls -1\n[tool result] two"])),
    ];
    for (trajectory, texts) in cases {
        assert_eq!(
            summarize(&app, json!({"trajectory": trajectory})).await["summary"]["goals"],
            json!(["Count files."])
        );
        assert_eq!(column(&app.turns_of("s1/runs/r1").await, "text"), texts);
    }
}
