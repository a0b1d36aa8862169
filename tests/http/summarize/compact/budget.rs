//! `/compact` keeps a list within its budget, and valid for its provider.

use std::time::Duration;

use reqwest::Method;
use serde_json::{Value, json};

use crate::support::{
    Client, Model, TestApp, audit_history, audit_step, chat, column, eventually, list, number, text,
};

async fn compact(client: &Client, messages: &[Value]) -> Value {
    client.post("/compact", json!({"messages": messages, "token_budget": 1000})).await.ok()
}

#[tokio::test]
async fn a_list_within_budget_comes_back_byte_for_byte_and_nothing_is_stored() {
    let (model, app) = Model::with_app(&[]).await;
    let message =
        r#"{"role":"user", "z":1.10,"id":900719925474099312712345,"content":"caf\u00e9 \ud83d \u0000"}"#;
    let body = format!(r#"{{"messages": [{message}], "token_budget": 100, "pinned": ["Rule"]}}"#);
    let reply = app.send(Method::POST, "/compact", body).await;
    assert!(
        reply.text.starts_with(&format!(r#"{{"compacted":false,"messages":[{message}],"summary":null"#)),
        "{reply:?}"
    );
    assert_eq!(app.app.store.checksum(&recap::model::Owners::AllOf("acme".parse().unwrap())).await, Ok(None));
    assert!(model.requests().is_empty());
}

#[tokio::test]
async fn a_message_costs_its_text_plus_four_and_an_image_1600() {
    let app = TestApp::start().await;
    let image = json!({"type": "image", "source": {"type": "base64", "data": "AAAA".repeat(9000)}});
    let messages = json!([{"role": "user", "content": [{"type": "text", "text": "hello world"}, image]}]);
    let request =
        json!({"messages": messages, "system": [{"type": "text", "text": "hello"}], "token_budget": 1611});
    let answer = app.post("/compact", request).await.ok();
    assert_eq!(
        (&answer["compacted"], number(&answer["tokens_before"])),
        (&json!(false), 2 + 1600 + 4 + 1 + 4)
    );
}

#[tokio::test]
async fn compaction_is_rare_and_keeps_the_prefix_whether_the_client_sends_its_history_or_the_compacted_list()
{
    let (model, app) = Model::with_app(&[]).await;
    model.respond_with(|prompt| prompt.say(&format!("Summary {}.", prompt.ordinal)));
    let (mut window, mut prefixes) = (audit_history(0..0), Vec::new());
    for n in 0..60 {
        window.extend(audit_step(n));
        let answer = compact(&app, &window).await;
        assert!(answer["compacted"] == false || number(&answer["tokens_after"]) <= 500);
        window = list(&answer["messages"]).to_vec();
        let from_history = compact(&app, &audit_history(0..n + 1)).await;
        assert_eq!(
            (list(&from_history["messages"]), &from_history["usage"]["llm_calls"]),
            (&window[..], &json!(0)),
            "step {n}"
        );
        prefixes.push(window[..3].to_vec());
    }
    prefixes.dedup();
    assert_eq!(prefixes.len(), 1 + model.requests().len());
    assert!((4..=6).contains(&model.requests().len()));
    assert!(model.requests()[2].user.contains("EARLIER SUMMARY\n  | Summary 1."));
    assert!(text(&window[1]["content"]).ends_with("\nAudit every page."));
}

#[tokio::test]
async fn a_retry_after_a_timeout_calls_the_model_only_once() {
    let (model, app) = Model::with_app(&[]).await;
    let requests = [
        ("/compact", json!({"messages": audit_history(0..30), "token_budget": 1000}), "s0/memory"),
        ("/summarize", json!({"turns": audit_history(0..30)}), "s1/memory"),
        ("/trajectory/summarize", json!({"trajectory": {"messages": audit_history(0..30)}}), "s2/runs/r1"),
    ];
    for (n, (path, body, item)) in requests.into_iter().enumerate() {
        let client = app.in_session(&format!("s{n}"));
        model.respond_with(|prompt| prompt.succeed().set_delay(Duration::from_millis(400)));
        tokio::select! {
            _ = client.post(path, body.clone()) => {}
            _ = eventually("the model is called", async || model.requests().pop()) => {}
        }
        let (joined, again) =
            (client.post(path, body.clone()).await.ok(), client.post(path, body).await.ok());
        assert_eq!(
            (&joined, model.requests().len(), &joined["usage"]["llm_calls"]),
            (&again, 1, &json!(0)),
            "{path}"
        );
        assert_eq!(client.turns_of(item).await.to_string().matches("page0 ").count(), 1);
    }
}

#[tokio::test]
async fn parallel_agents_share_a_session_and_what_they_evict_is_found_and_read() {
    let app = TestApp::start().await;
    let fork = |from: usize| [audit_history(0..5), audit_history(from..from + 25)[2..].to_vec()].concat();
    let (first, second) = (fork(100), fork(200));
    let (a, b) = tokio::join!(compact(&app, &first), compact(&app, &second));
    assert_eq!(
        (compact(&app, &first).await["messages"].take(), compact(&app, &second).await["messages"].take()),
        (a["messages"].clone(), b["messages"].clone())
    );
    for word in ["page3", "page101", "page201"] {
        let found =
            app.post("/summary_search", json!({"query": word, "scope": "rolling_summary"})).await.ok();
        let hits = list(&found["drilled"]["s1/memory"]["hits"]);
        assert_eq!(hits.len(), 1, "{word}");
        let read = app
            .post(
                "/session_expand",
                json!({"session_id": "s1/memory", "message_index": hits[0]["message_index"], "span": 0}),
            )
            .await
            .ok();
        assert!(text(&read["turns"][0]["text"]).starts_with(word));
    }
}

#[tokio::test]
async fn broken_pairs_are_summarized_and_reported_and_a_waiting_call_is_kept() {
    let app = TestApp::start().await;
    let [call, result] = audit_step(99);
    let broken =
        [audit_history(0..20), vec![result, call.clone()], chat(&["Go on."]), vec![call.clone()]].concat();
    let answer = compact(&app, &broken).await;
    assert_eq!(list(&answer["messages"])[2..], [call]);
    assert!(text(&answer["summary"]).ends_with("verbatim]\nGo on."));
    let expected = [
        "messages[42] has a tool result without its call; it was summarized",
        "messages[43] has a tool call without its result; it was summarized",
    ];
    assert_eq!(answer["warnings"], json!(expected));
}

#[tokio::test]
async fn one_oversized_result_is_summarized_with_its_call() {
    let app = TestApp::start().await;
    let mut messages = audit_history(0..2);
    messages[5]["content"] = json!("会議の記録 ".repeat(20_000));
    let answer = compact(&app, &messages).await;
    assert_eq!(column(&answer["messages"], "role"), json!(["system", "user"]));
    assert!(app.turns_of("s1/memory").await[4]["text"] == messages[5]["content"]);
}

#[tokio::test]
async fn pins_that_cannot_fit_are_a_422_that_gives_the_smallest_budget() {
    let app = TestApp::start().await;
    let mut request = json!({"messages": audit_history(0..30), "token_budget": 100, "pinned": ["Keep this rule. ".repeat(40)], "tools": [{"name": "read"}]});
    let minimum =
        number(&app.post("/compact", request.clone()).await.problem(422, "cannot_fit")["minimum_tokens"]);
    request["token_budget"] = json!(minimum - 1);
    app.post("/compact", request.clone()).await.problem(422, "cannot_fit");
    request["token_budget"] = json!(minimum);
    assert!(
        text(&app.post("/compact", request.clone()).await.ok()["summary"])
            .contains(text(&request["pinned"][0]))
    );
}

#[tokio::test]
async fn an_anthropic_tool_loop_keeps_the_thinking_that_opened_it() {
    let app = TestApp::start().await;
    let exchange = |n: usize, thinks: bool| {
        let thinking = thinks.then(|| json!({"type": "thinking", "thinking": "Plan.", "signature": "sig"}));
        let call = json!({"type": "tool_use", "id": format!("t{n}"), "name": "read", "input": {}});
        let result = json!({"type": "tool_result", "tool_use_id": format!("t{n}"), "content": "lorem ipsum ".repeat(40)});
        [
            json!({"role": "assistant", "content": thinking.into_iter().chain([call]).collect::<Vec<_>>()}),
            json!({"role": "user", "content": [result]}),
        ]
    };
    let earlier = chat(&["First task.", &"Done at length. ".repeat(200), "Second task."]);
    let messages: Vec<_> = earlier.into_iter().chain((0..6).flat_map(|n| exchange(n, n == 0))).collect();
    assert_eq!(list(&compact(&app, &messages).await["messages"])[1..], messages[3..]);
}
