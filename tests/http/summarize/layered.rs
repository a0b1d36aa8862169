//! Sessions that keep growing.

use std::collections::HashMap;

use serde_json::{Value, json};

use crate::support::{Client, Model, Prompt, assert_spans_cover, column, list, number, text};

fn turns(range: std::ops::Range<usize>) -> Vec<Value> {
    range.map(|n| json!({"role": "user", "content": format!("This is remark {n}, about the matter that we were discussing just now.")})).collect()
}

/// Each leaf's id, with its span and words, after checking the whole tree's shape.
async fn leaves(client: &Client, turn_count: usize) -> Vec<Value> {
    let (mut leaves, mut to_visit) = (Vec::new(), vec![json!("conversation_session:s1")]);
    while let Some(id) = to_visit.pop() {
        let node = client.post("/drill_tree", json!({"node_id": id})).await.ok();
        let (children, span) = (list(&node["children"]), &node["metadata"]["source_ref"]);
        assert!(children.len() <= 8, "{node}");
        match children {
            [] => leaves.push(json!({"id": id, "span": span, "summary": node["summary"]})),
            [first, ..] => {
                let last = &children[children.len() - 1];
                assert_eq!(
                    *span,
                    json!({"span_start": first["source_ref"]["span_start"], "span_end": last["source_ref"]["span_end"]})
                );
            }
        }
        to_visit.extend(children.iter().rev().map(|child| child["node_id"].clone()));
    }
    assert_spans_cover(&column(&json!(leaves), "span"), turn_count);
    leaves
}

fn numbered_answers(prompt: &Prompt) -> wiremock::ResponseTemplate {
    prompt.say(&prompt.good_text().replace("Model words.", &format!("Words of call {}.", prompt.ordinal)))
}

#[tokio::test]
async fn settled_topics_keep_their_ids_and_words_as_the_tree_deepens() {
    let (model, app) = Model::with_app(&[]).await;
    model.respond_with(numbered_answers);
    let (mut random, mut count, mut before) = (fastrand::Rng::with_seed(3), 0, Vec::<Value>::new());
    while count < 1500 {
        let added = random.choice([1, 15, 70, 260]).unwrap();
        app.post("/sessions/s1/turns", json!({"turns": turns(count..count + added)})).await.ok();
        count += added;
        assert_spans_cover(&app.summarize("s1").await["topics"], count);
        let now = leaves(&app, count).await;
        if let Some((open, settled)) = before.split_last() {
            assert!(now.starts_with(settled) && now[settled.len()]["id"] == open["id"], "at {count} turns");
        }
        before = now;
    }
    let deepest = app.post("/drill_tree", json!({"node_id": before[0]["id"]})).await.ok();
    assert_eq!(deepest["metadata"]["level"], 3);
}

#[tokio::test]
async fn an_edit_or_a_cut_redoes_the_topics_from_there_on() {
    let (model, app) = Model::with_app(&[]).await;
    model.respond_with(numbered_answers);
    let mut all = turns(0..400);
    app.store("s1", &all).await;
    app.summarize("s1").await;
    let before = leaves(&app, 400).await;
    all[250]["content"] = json!("Corrected.");
    for kept in [400, 240, 100, 7] {
        app.store("s1", &all[..kept]).await;
        app.summarize("s1").await;
        let (now, settled) = (leaves(&app, kept).await, kept.min(250) / 20);
        assert_eq!(now[..settled], before[..settled]);
        assert!(now[settled..].iter().all(|leaf| !before.contains(leaf)));
        assert_eq!(app.find("corrected").await, if kept > 250 { json!(["s1"]) } else { json!([]) });
    }
}

#[tokio::test]
async fn ten_more_turns_cost_about_the_same_tokens_after_10000_as_after_100() {
    let (_model, app) = Model::with_app(&[]).await;
    let mut costs = HashMap::new();
    for length in [100, 10_000] {
        let session = length.to_string();
        app.store(&session, &turns(0..length)).await;
        app.summarize(&session).await;
        for start in (length..length + 60).step_by(10) {
            app.post(&format!("/sessions/{session}/turns"), json!({"turns": turns(start..start + 10)}))
                .await
                .ok();
            let row = app.summarize(&session).await;
            assert_eq!(text(&row["status"]), "ok");
            *costs.entry(length).or_insert(0) += number(&row["usage"]["input_tokens"]);
        }
    }
    assert!(costs[&10_000] * 2 < costs[&100] * 3, "{costs:?}");
}
