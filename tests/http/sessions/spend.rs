//! Tokens and their cost, from logs and from the proxy.

use serde_json::{Value, json};

use crate::support::{Client, Folder, SONNET, TestApp, Upstream, chat, lines, list, number, priced_exchange};

async fn spend(app: &Client, session: &str) -> Value {
    app.get(&format!("/sessions/{session}")).await.ok()["spend"].take()
}

/// A session's uncached, cache-read, cache-written and output tokens.
async fn tokens(app: &Client, session: &str) -> [usize; 4] {
    let spend = spend(app, session).await;
    ["input", "cache_read", "cache_write", "output"].map(|kind| number(&spend[format!("{kind}_tokens")]))
}

#[tokio::test]
async fn each_answer_is_priced_once_by_its_own_model_and_a_total_says_what_it_leaves_out() {
    let app = TestApp::start().await;
    let first = priced_exchange("a", 1, SONNET, ["One.", "Done."]);
    let folder = Folder::with("a.jsonl", &first);
    app.import(&folder).await.ok();
    let one = json!({"input_tokens": 1000, "cache_read_tokens": 90_000, "cache_write_tokens": 4000, "output_tokens": 1000,
        "cost_usd": 0.06, "saved_tokens": null, "saved_usd": null});
    assert_eq!(spend(&app, "a").await, one);

    folder.write(
        "a.jsonl",
        [&*first, &priced_exchange("a", 2, "claude-haiku-4-5", ["Two.", "Done."]), &first].concat(),
    );
    folder.write("b.jsonl", priced_exchange("b", 3, "our-own-model", ["Three.", "Done."]));
    app.import(&folder).await.ok();
    app.store("plain", &chat(&["Hello"])).await;
    assert_eq!(
        (&spend(&app, "a").await["cost_usd"], tokens(&app, "a").await),
        (&json!(0.08), [2000, 180_000, 8000, 2000])
    );
    assert_eq!([&spend(&app, "b").await["cost_usd"], &spend(&app, "plain").await], [&Value::Null; 2]);
    let all = app.get("/overview?group_by=user").await.ok()["groups"][0].take();
    assert_eq!(
        json!([
            all["spend"]["cost_usd"],
            all["spend"]["output_tokens"],
            all["spend"]["unpriced_models"],
            all["without_spend"]
        ]),
        json!([0.08, 3000, ["our-own-model"], 1])
    );

    let other = TestApp::start().await;
    let export = Folder::with("export.jsonl", app.recap(&["export"]).await.ok());
    for _ in 0..2 {
        other.import(&export).await.ok();
        assert_eq!(spend(&other, "a").await, spend(&app, "a").await);
    }
}

#[tokio::test]
async fn history_that_a_resumed_log_copies_stays_with_its_session_in_either_order() {
    let history = |session| priced_exchange(session, 1, SONNET, ["One.", "Done."]);
    for copied_as in ["old", "new"] {
        let old = Folder::with("old.jsonl", history("old"));
        let new = Folder::with(
            "new.jsonl",
            history(copied_as) + &priced_exchange("new", 2, SONNET, ["Two.", "Done."]),
        );
        for order in [[&old, &new], [&new, &old]] {
            let app = TestApp::start().await;
            for folder in order {
                app.import(folder).await.ok();
                app.get("/overview").await.ok();
            }
            assert_eq!(
                [&spend(&app, "old").await["cost_usd"], &spend(&app, "new").await["cost_usd"]],
                [0.06; 2]
            );
            assert_eq!(app.get("/overview?group_by=user").await.ok()["groups"][0]["spend"]["cost_usd"], 0.12);
        }
    }
}

#[tokio::test]
async fn codexs_running_total_counts_once_also_in_a_fork() {
    let line = |kind: &str, payload: Value| json!({"timestamp": "2026-03-01T10:00:00Z", "type": kind, "payload": payload});
    let count = |total: [u64; 3], last: [u64; 3]| {
        let [total, last] = [total, last].map(|[input, cached, output]| json!({"input_tokens": input, "cached_input_tokens": cached, "output_tokens": output}));
        line(
            "event_msg",
            json!({"type": "token_count", "info": {"total_token_usage": total, "last_token_usage": last}}),
        )
    };
    let ask =
        |words: &str| line("response_item", json!({"type": "message", "role": "user", "content": words}));
    let parent = [
        line("session_meta", json!({"id": "parent"})),
        line("turn_context", json!({"model": "gpt-5"})),
        ask("Paint the ferry."),
        line("event_msg", json!({"type": "token_count", "info": null})),
        count([1000, 0, 10], [1000, 0, 10]),
        count([1000, 0, 10], [1000, 0, 10]),
        count([3000, 800, 30], [2000, 800, 20]),
    ];
    let header = line("session_meta", json!({"id": "fork", "forked_from_id": "parent"}));
    let fork =
        [&[header][..], &parent, &[ask("In red."), count([7000, 2800, 70], [4000, 2000, 40])]].concat();
    let app = TestApp::start().await;
    app.import(&Folder::with("fork.jsonl", lines(&fork))).await.ok();
    app.import(&Folder::with("parent.jsonl", lines(&parent))).await.ok();
    assert_eq!(
        [tokens(&app, "parent").await, tokens(&app, "fork").await],
        [[2200, 800, 0, 30], [2000, 2000, 0, 40]]
    );
    assert_eq!(spend(&app, "parent").await["cost_usd"], 0.00315);
}

#[tokio::test]
async fn the_other_agents_token_counts_are_read_into_the_same_fields() {
    let time = "2026-03-01T10:00:00Z";
    let copilot =
        |kind: &str, data: Value| json!({"type": kind, "id": kind, "timestamp": time, "data": data});
    let logs = [
        vec![
            copilot("session.start", json!({"sessionId": "s"})),
            copilot("user.message", json!({"content": "Go."})),
            copilot(
                "session.shutdown",
                json!({"modelMetrics": {"m": {"usage": {"inputTokens": 30, "cacheReadTokens": 20, "outputTokens": 7}}}}),
            ),
        ],
        vec![
            json!({"sessionId": "s", "projectHash": "h", "messages": [{"id": "1", "type": "gemini", "content": "Gone.", "tokens": {"input": 30, "cached": 20, "output": 4, "thoughts": 3}}]}),
        ],
        vec![
            json!({"info": {"id": "s"}, "messages": [{"info": {"role": "assistant", "tokens": {"total": 37, "input": 10, "output": 4, "reasoning": 3, "cache": {"read": 20}}}, "parts": [{"type": "text", "text": "Gone."}]}]}),
        ],
        vec![
            json!({"type": "session", "id": "s", "cwd": "/srv"}),
            json!({"type": "message", "id": "1", "message": {"role": "assistant", "content": "Gone.", "usage": {"input": 10, "cacheRead": 20, "output": 7}}}),
        ],
        vec![
            json!({"sessionId": "s", "uuid": "1", "type": "assistant", "message": {"parts": [{"text": "Gone."}]},
            "usageMetadata": {"promptTokenCount": 30, "cachedContentTokenCount": 20, "candidatesTokenCount": 4, "totalTokenCount": 37}}),
        ],
    ];
    let app = TestApp::start().await;
    for log in logs {
        app.import(&Folder::with("log.jsonl", lines(&log))).await.ok();
        assert_eq!(tokens(&app, "s").await, [10, 20, 0, 7], "{log:?}");
        app.delete("/sessions/s").await;
    }
}

#[tokio::test]
async fn the_proxy_counts_what_the_provider_reports_and_the_log_adds_nothing_to_it() {
    let (upstream, app) = Upstream::with_proxy(&["--proxy-token-budget=1000"]).await;
    let long = "The ferry is late again today. ".repeat(40);
    for stream in [false, true] {
        let (session, mut reported) = (format!("s-{stream}"), 0);
        let client = app.without("X-Session-Id").with("X-Claude-Code-Session-Id", &session);
        let mut log = Vec::new();
        for turns in [1, 3, 5, 7] {
            let request = json!({"model": "mock", "max_tokens": 9, "tools": [{"name": "Read"}], "stream": stream, "messages": chat(&[long.as_str(), "Hello."].repeat(4)[..turns])});
            assert_eq!(client.post("/v1/messages", request).await.status, 200);
            let read = upstream.last().tokens() - 3;
            reported += read;
            let usage = json!({"input_tokens": 3, "cache_read_input_tokens": read, "output_tokens": 1});
            log.push(
                json!({"type": "user", "sessionId": session, "message": {"role": "user", "content": long}}),
            );
            log.push(json!({"type": "assistant", "sessionId": session, "message": {"id": format!("{session}-{turns}"), "role": "assistant", "content": "Hello.", "usage": usage}}));
        }
        let proxied = spend(&app, &session).await;
        assert_eq!(tokens(&app, &session).await, [12, reported, 0, 28]);
        assert!(number(&proxied["saved_tokens"]) > 200 && proxied["saved_usd"].is_null(), "{proxied}");
        app.import(&Folder::with("log.jsonl", lines(&log))).await.ok();
        assert_eq!(spend(&app, &session).await, proxied);
    }
    assert_eq!(list(&app.get("/sessions").await.ok()["sessions"]).len(), 2);
}
