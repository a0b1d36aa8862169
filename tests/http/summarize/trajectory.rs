//! `/trajectory/summarize`: an agent's run in five fields.

use serde_json::{Value, json};

use crate::support::{
    Client, Model, Prompt, TestApp, audit_history, chat, column, example, list, number, text,
};

fn steps(range: std::ops::Range<usize>) -> Vec<Value> {
    range.map(|n| json!({"action": {"tool": "read", "page": n}, "observation": format!("page{n} {}", "lorem ipsum ".repeat(20))})).collect()
}

async fn summarize(client: &Client, request: Value) -> Value {
    client.post("/trajectory/summarize", request).await.ok()
}

fn span(start: usize, end: usize) -> Value {
    json!({"span_start": start, "span_end": end})
}

/// The page that each stored step has read.
async fn pages(client: &Client) -> Vec<usize> {
    let page = |turn: &Value| text(&turn["text"]).split_once("] page")?.1.split_once(' ')?.0.parse().ok();
    list(&client.turns_of("s1/runs/r1").await).iter().map(|turn| page(turn).unwrap()).collect()
}

#[tokio::test]
async fn the_five_fields_hold_the_goal_the_findings_and_the_next_step() {
    let app = TestApp::start().await;
    let answer = summarize(&app, example("requests/trajectory.json")).await;
    let summary = &answer["summary"];
    let keys: Vec<_> = summary.as_object().unwrap().keys().collect();
    assert_eq!(keys, ["goals", "facts", "pending", "last_output_digest", "note"]);
    insta::assert_snapshot!("five_fields", format!("{summary:#}"));
    assert_eq!(
        (&answer["covered_steps"], &answer["drill_node_id"]),
        (&json!(5), &json!("trajectory:s1/runs/r1"))
    );
    assert_eq!(app.find("masked").await, json!(["s1/runs/r1"]));
}

#[tokio::test]
async fn finished_work_moves_from_pending_to_facts() {
    let app = TestApp::start().await;
    let mut messages = chat(&[
        "Upgrade the billing service.",
        "I upgraded the library. Next I need to run the database migration.",
    ]);
    let open = summarize(&app, json!({"trajectory": {"messages": messages}})).await;
    assert_eq!(open["summary"]["pending"], json!(["#1 Agent: Next I need to run the database migration."]));
    messages.push(json!({"role": "assistant", "content": "I ran the database migration, and it succeeded. Next I need to restart the workers."}));
    let later = summarize(&app, json!({"trajectory": {"messages": messages}})).await["summary"].take();
    assert_eq!(later["pending"], json!(["#2 Agent: Next I need to restart the workers."]));
    assert_eq!(
        later["facts"],
        json!([
            "#1 Agent: I upgraded the library. Next I need to run the database migration.",
            "#2 Agent: I ran the database migration, and it succeeded. Next I need to restart the workers.",
        ])
    );
}

#[tokio::test]
async fn the_newest_steps_stay_unsummarized_up_to_a_quarter_of_the_budget() {
    let (model, app) = Model::with_app(&[]).await;
    let request =
        |count| json!({"trajectory": {"query": "Audit", "steps": steps(0..count)}, "token_budget": 1000});
    let within = summarize(&app, request(10)).await;
    assert_eq!(
        (&within["compacted"], &within["summary"], model.requests().len()),
        (&json!(false), &Value::Null, 0)
    );
    let step_cost = number(&within["tokens_before"]) / 10;
    let over = summarize(&app, request(30)).await;
    assert_eq!(number(&over["covered_steps"]), 30 - 250 / step_cost);
    assert!(number(&over["tokens_after"]) <= 1000 && over["within_budget"] == true);
    assert_eq!(list(&app.turns_of("s1/runs/r1").await).len(), 30);

    let mut messages = audit_history(0..3);
    messages[7]["content"] = json!("huge ".repeat(2000));
    let oversized =
        summarize(&app, json!({"trajectory": {"messages": messages}, "token_budget": 1000})).await;
    assert_eq!((&oversized["covered_steps"], &oversized["within_budget"]), (&json!(6), &json!(false)));
}

#[tokio::test]
async fn a_longer_run_sends_only_new_steps_to_the_model_and_a_different_one_starts_over() {
    let (model, mut app) = Model::with_app(&[]).await;
    summarize(&app, json!({"trajectory": {"query": "Audit", "steps": steps(0..10)}, "pinned": ["Rule one"]}))
        .await;
    app = app.restart(&model.flags()).await;
    model.respond_with(Prompt::succeed);
    let longer = summarize(&app, json!({"trajectory": {"query": "Audit", "steps": steps(0..13)}})).await;
    let prompt = &model.requests()[0];
    assert!(
        prompt.turn_numbers().len() == 3
            && prompt.user.contains("page10 ")
            && prompt.user.contains("Model fact")
    );
    assert_eq!(
        (&longer["covered_steps"], &longer["summary"]["goals"]),
        (&json!(13), &json!(["Rule one", "Model goal", "Audit"]))
    );

    summarize(&app, json!({"trajectory": {"query": "Audit", "steps": steps(1..5)}})).await;
    assert!(model.requests()[1].turn_numbers().len() == 4 && !model.requests()[1].user.contains("EARLIER"));
    let root = app.get("/drill_tree?node_id=trajectory:s1/runs/r1").await.ok();
    assert_eq!(column(&root["children"], "source_ref"), json!([span(0, 9), span(10, 12), span(13, 16)]));
    assert_eq!(pages(&app).await, (0..13).chain(1..5).collect::<Vec<_>>());
}

#[tokio::test]
async fn no_later_call_takes_a_step_away_or_stores_one_twice() {
    let (model, app) = Model::with_app(&[]).await;
    let send = async |query: &str, steps: Vec<Value>| {
        model.respond_with(move |prompt| {
            prompt.say(&prompt.good_text().replace("Model fact", &prompt.user.len().to_string()))
        });
        summarize(&app, json!({"trajectory": {"query": query, "steps": steps}})).await;
        assert_eq!(pages(&app).await, (0..20).collect::<Vec<_>>());
        model.requests().iter().map(|prompt| prompt.turn_numbers().len()).collect::<Vec<_>>()
    };
    let root = async || app.get("/drill_tree?node_id=trajectory:s1/runs/r1").await.ok()["summary"].take();
    assert_eq!(send("Audit", steps(0..20)).await, [20]);
    assert_eq!(send("Audit the pages", steps(0..20)).await, [0], "only the task is new");
    let newest = root().await;
    assert_eq!(send("Audit", steps(0..5)).await, [5]);
    assert_eq!(send("Audit", steps(0..5)).await, [0; 0]);
    send("Audit", Vec::new()).await;
    assert_eq!(root().await, newest);
}

#[tokio::test]
async fn a_summary_in_place_of_the_covered_messages_is_built_on() {
    let (model, app) = Model::with_app(&[]).await;
    let request = |messages: &[Value]| json!({"trajectory": {"messages": messages}, "token_budget": 1000});
    let (mut messages, mut requests) = (audit_history(0..0), Vec::new());
    for round in 0..3 {
        messages.extend(audit_history(round * 20..round * 20 + 20).split_off(2));
        requests.push(request(&messages));
        let answer = summarize(&app, request(&messages)).await;
        let summary = json!({"role": "user", "content": format!("So far: {:#}", answer["summary"])});
        messages.splice(1..number(&answer["covered_steps"]), [summary]);
    }
    assert!(model.requests()[1..].iter().all(|prompt| prompt.user.matches(" -> ok").count() == 20));
    for late_retry in requests {
        summarize(&app, late_retry).await;
    }
    assert_eq!((model.requests().len(), list(&app.turns_of("s1/runs/r1").await).len()), (3, 122));
}

#[tokio::test]
async fn every_query_of_a_run_is_readable_whole_and_findable() {
    let app = TestApp::start().await;
    let queries =
        ["quokka", "wombat"].map(|word| format!("{}Last of all, {word}.", "Audit each page. ".repeat(900)));
    for query in queries.iter().chain(&queries) {
        summarize(&app, json!({"trajectory": {"query": query, "steps": steps(0..2)}})).await;
    }
    let root = app.get("/drill_tree?node_id=trajectory:s1/runs/r1&depth=full").await.ok();
    assert!(queries.iter().all(|query| text(&root["full_text"]).matches(query).count() == 1), "{root}");
    assert_eq!(
        [app.find("quokka").await, app.find("wombat").await],
        [json!(["s1/runs/r1"]), json!(["s1/runs/r1"])]
    );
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
        assert!(number(&answer["tokens_after"]) <= 1000, "{answer}");
        assert_eq!(answer["summary"]["goals"], json!(["Audit ticket OPS-7731."]));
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
async fn every_trajectory_format_gives_a_turn_per_step() {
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
    for ((trajectory, texts), run) in cases.into_iter().zip(["own", "atif", "swe"]) {
        let answer = summarize(&app.with("X-Run-Id", run), json!({"trajectory": trajectory})).await;
        assert!(
            matches!(list(&answer["summary"]["goals"]), [goal] if text(goal).ends_with("Count files.")),
            "{answer}"
        );
        assert_eq!(column(&app.turns_of(&format!("s1/runs/{run}")).await, "text"), texts);
    }
}
