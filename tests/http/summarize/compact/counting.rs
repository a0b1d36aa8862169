//! `/compact` counts what the provider counts, and keeps what the provider cannot do without.

use serde_json::{Value, json};

use crate::support::{Client, TestApp, audit_history, chat, column, list, number, text};

async fn count(client: &Client, mut request: Value) -> usize {
    request["token_budget"] = json!(1_000_000);
    number(&client.post("/compact", request).await.ok()["tokens_before"])
}

#[tokio::test]
async fn encrypted_reasoning_is_counted_but_not_stored() {
    let app = TestApp::start().await;
    let thinking = json!({"type": "thinking", "thinking": "", "signature": "Qk".repeat(20_000)});
    let messages = [json!({"role": "assistant", "content": [thinking]})];
    let tokens = count(&app, json!({"messages": messages})).await;
    assert!((10_000..12_100).contains(&tokens), "{tokens}");
    app.store("s1", &messages).await;
    assert_eq!(column(&app.turns_of("s1").await, "text"), json!([""]));
}

#[tokio::test]
async fn a_deferred_tool_costs_nothing_until_it_is_used() {
    let app = TestApp::start().await;
    let tools = json!([{"name": "read", "description": "lorem ".repeat(5000), "defer_loading": true}, {"name": "find"}]);
    assert!(count(&app, json!({"messages": audit_history(0..0), "tools": tools})).await < 50);
    assert!(count(&app, json!({"messages": audit_history(0..1), "tools": tools})).await > 5000);
}

#[tokio::test]
async fn compaction_tool_and_configuration_items_stay_before_the_summary() {
    let app = TestApp::start().await;
    let lasting = [
        json!({"type": "compaction", "encrypted_content": "gAAA"}),
        json!({"type": "additional_tools", "role": "developer", "tools": []}),
        json!({"type": "configuration_update", "text": {"verbosity": "low"}}),
    ];
    let mut messages = [audit_history(0..3), lasting.to_vec(), audit_history(3..20)[2..].to_vec()].concat();
    for round in 1..3 {
        let answer = app.post("/compact", json!({"messages": messages, "token_budget": 700})).await.ok();
        messages = list(&answer["messages"]).to_vec();
        assert_eq!((&messages[1..4], &messages[4]["content"]), (&lasting[..], &answer["summary"]));
        messages.extend_from_slice(&audit_history(20 * round..20 * round + 20)[2..]);
    }
}

#[tokio::test]
async fn anthropics_own_compaction_hides_what_is_before_it_but_never_the_summary() {
    let app = TestApp::start().await;
    let block =
        json!({"role": "assistant", "content": [{"type": "compaction", "content": "We chose Oban."}]});
    let hidden = [audit_history(0..30), vec![block.clone()], chat(&["Go on."])].concat();
    assert!(count(&app, json!({"messages": hidden})).await < 50);
    let request = json!({"messages": ([hidden, audit_history(30..50)[2..].to_vec()].concat()), "token_budget": 1100, "target_tokens": 1100});
    let answer = app.post("/compact", request).await.ok();
    assert!(!list(&answer["messages"]).contains(&block) && answer["compacted"] == true, "{answer}");
}

#[tokio::test]
async fn a_measured_count_corrects_the_estimate() {
    let (app, messages) = (TestApp::start().await, audit_history(0..20));
    let own = count(&app, json!({"messages": messages})).await;
    let measured = |messages: &[Value], tokens: usize| json!({"messages": messages, "measured": {"messages": 42, "tokens": tokens}});
    for tokens in [own / 2, own * 13 / 10, own * 5] {
        assert!(count(&app, measured(&messages, tokens)).await.abs_diff(tokens) <= 1, "{tokens}");
    }
    let mut request = measured(&messages, own * 3 / 2);
    request["token_budget"] = json!(own + 50);
    let answer = app.post("/compact", request).await.ok();
    let after = count(&app, json!({"messages": answer["messages"]})).await;
    assert!(
        answer["compacted"] == true && number(&answer["tokens_after"]).abs_diff(after * 3 / 2) <= 3,
        "{answer}"
    );

    // A file that the provider holds is what took the room, and evicting it frees that.
    let mut with_file = messages.clone();
    with_file[3]["content"] = json!([{"type": "file", "file": {"file_id": "f1"}}]);
    let mut request = measured(&with_file, 90_000);
    request["token_budget"] = json!(8000);
    assert!(text(&app.post("/compact", request).await.ok()["summary"]).contains("Audit every page."));

    let mut request = measured(&messages[..5], 100);
    request["token_budget"] = json!(8000);
    app.post("/compact", request).await.invalid("`measured.messages` is more than there are `messages`");
}

#[tokio::test]
async fn a_providers_fixed_overhead_is_added_and_not_scaled() {
    let (app, messages) = (TestApp::start().await, audit_history(0..30));
    let [first, all] = [
        count(&app, json!({"messages": messages[..2]})).await,
        count(&app, json!({"messages": messages})).await,
    ];
    let measured = json!({"messages": 2, "tokens": first + 376});
    assert_eq!(count(&app, json!({"messages": messages, "measured": measured})).await, all + 376);
}
