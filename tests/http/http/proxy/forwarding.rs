//! What the proxy forwards: where to, with which headers, for whose session, and what happens when something fails.

use std::{io, sync::Mutex};

use axum::{
    body::{Body, Bytes},
    http::StatusCode,
    response::IntoResponse,
};
use reqwest::Method;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use crate::support::{
    Answer, Client, MessageFormat, PROTOCOLS, Reaction, Reply, TestApp, Upstream, audit_history, chat,
    column, error, eventually, proxy_request, text, wire,
};

const CHAT: &str = "/v1/chat/completions";

async fn say(client: &Client, protocol: MessageFormat, words: &str) -> Reply {
    let (path, body) = proxy_request(protocol, &[protocol.user(words)], false);
    client.post(path, body).await
}

async fn sessions(client: &Client) -> Vec<(String, Value)> {
    let listed = client.get("/sessions").await.ok();
    let entry = |entry: &Value| {
        (
            text(&entry["session_id"]).to_owned(),
            json!([entry["turn_count"], entry["metadata"]["parent_session_id"]]),
        )
    };
    let mut entries: Vec<_> = listed["sessions"].as_array().unwrap().iter().map(entry).collect();
    entries.sort_by(|a, b| a.0.cmp(&b.0));
    entries
}

#[tokio::test]
async fn only_the_operator_chooses_where_a_request_goes() {
    let unset = TestApp::start().await;
    for (path, setting) in [
        (CHAT, "RECAP_PROXY_OPENAI_URL"),
        ("/v1/models", "RECAP_PROXY_OPENAI_URL"),
        ("/v1/messages", "RECAP_PROXY_ANTHROPIC_URL"),
    ] {
        let problem = unset.post(path, json!({})).await.problem(404, "not_found");
        let detail = format!("the proxy has no upstream for this route: set {setting}");
        assert_eq!(problem["detail"], detail);
        assert_eq!(problem["error"]["message"], format!("recap: {detail}"));
    }
    let ((upstream, app), elsewhere) = (Upstream::with_proxy(&[]).await, Upstream::start().await);
    for path in ["/v1/../admin", "/v1/%2e%2E/admin", "/v1/a%2f..%2f..%2fadmin"] {
        let mut connection = app.raw(&format!("GET {path} HTTP/1.1\r\nConnection: close\r\n\r\n")).await;
        let mut answer = String::new();
        tokio::io::AsyncReadExt::read_to_string(&mut connection, &mut answer).await.unwrap();
        assert!(answer.starts_with("HTTP/1.1 400"), "{answer}");
    }
    assert!(upstream.requests().is_empty());

    let location = format!("{}/chat/completions", elsewhere.url);
    upstream.respond_with(move |_| {
        Reaction::Respond((StatusCode::TEMPORARY_REDIRECT, [("location", location.clone())]).into_response())
    });
    let mut connection =
        app.raw(&format!("POST {CHAT} HTTP/1.1\r\nContent-Length: 2\r\nConnection: close\r\n\r\n{{}}")).await;
    let mut answer = String::new();
    tokio::io::AsyncReadExt::read_to_string(&mut connection, &mut answer).await.unwrap();
    assert!(answer.starts_with("HTTP/1.1 307") && elsewhere.requests().is_empty(), "{answer}");
}

#[tokio::test]
async fn the_providers_headers_pass_and_recaps_do_not_and_no_key_is_stored() {
    let (upstream, app) = Upstream::with_proxy(&[]).await;
    let key = app.data.key(&["create", "--tenant=acme", "--user=ann"]).await.ok();
    let client = app
        .with("Authorization", "Bearer upstream-secret")
        .with("x-api-key", "upstream-secret")
        .with("anthropic-beta", "a,b");
    let refused = eventually("the key is known", async || {
        Some(say(&client.in_session("early"), MessageFormat::Chat, "Hi").await)
            .filter(|reply| reply.status == 401)
    });
    assert_eq!(
        refused.await.json()["error"]["message"],
        "recap: this server needs a recap key in `X-Recap-Key`; `recap key create` makes one"
    );
    client.get("/v1/models").await.problem(401, "unauthorized");

    upstream.respond_with(|_| {
        Reaction::Respond(([("x-request-id", "req_7"), ("x-codex-limit", "9")], "{}").into_response())
    });
    let client =
        client.with("X-Recap-Key", key.trim()).with("X-Token-Budget", "500").with("Cookie", "recap=1");
    for reply in [
        say(&client, MessageFormat::Anthropic, "Hi").await,
        client.post("/v1/messages/batches?beta=true", json!({"a": 1})).await,
    ] {
        assert!(
            reply.status == 200
                && reply.headers["x-request-id"] == "req_7"
                && reply.headers["x-codex-limit"] == "9",
            "{reply:?}"
        );
    }
    for seen in upstream.requests() {
        let mut names: Vec<_> = seen
            .headers
            .keys()
            .map(|name| name.as_str())
            .filter(|name| !name.starts_with("accept"))
            .collect();
        names.sort_unstable();
        assert_eq!(names, ["anthropic-beta", "authorization", "content-length", "host", "x-api-key"]);
        assert!(
            seen.uri.ends_with("?beta=true") && seen.headers["authorization"] == "Bearer upstream-secret"
        );
    }
    assert!(app.data.files_with("upstream-secret").is_empty());
}

#[tokio::test]
async fn all_but_the_message_list_is_forwarded_byte_for_byte_also_from_a_compressed_body() {
    let (upstream, app) = Upstream::with_proxy(&["--proxy-token-budget=1000"]).await;
    let (before, newest, after) = (
        r#"{ "seed":900719925474099312712345, "messages" : "#,
        r#"{"role":"user","content":"caf\u00e9 \ud83d"}"#,
        r#", "x":1.10}"#,
    );
    for (steps, compacted) in [(2, "false"), (30, "true")] {
        let list = json!(audit_history(0..steps)).to_string();
        let body = format!("{before}{}, {newest}]{after}", list.trim_end_matches(']'));
        let reply = app
            .with("Content-Encoding", "zstd")
            .send(Method::POST, CHAT, zstd::encode_all(body.as_bytes(), 1).unwrap())
            .await;
        let seen = upstream.last();
        let sent = String::from_utf8(seen.bytes.to_vec()).unwrap();
        assert!(
            reply.headers["x-recap-compacted"] == compacted && (sent == body) == (steps == 2),
            "{reply:?}"
        );
        assert!(
            sent.starts_with(before)
                && sent.ends_with(&format!("{newest}]{after}"))
                && !seen.headers.contains_key("content-encoding")
        );
    }
    app.with("Content-Encoding", "lzma")
        .send(Method::POST, CHAT, "x")
        .await
        .problem(415, "unsupported_media_type");
    app.with("X-Token-Budget", "lots")
        .post(CHAT, json!({}))
        .await
        .invalid("`X-Token-Budget` must be a whole number");
}

#[tokio::test]
async fn a_request_whose_history_the_provider_holds_is_untouched() {
    let (upstream, app) = Upstream::with_proxy(&["--proxy-token-budget=50"]).await;
    let long = chat(&[&"lorem ".repeat(200)]).remove(0);
    for body in [
        json!({"input": [long], "previous_response_id": "resp_1"}),
        json!({"input": [long], "conversation": "conv_1"}),
        json!({"input": [long], "context_management": [{"type": "compaction"}]}),
        json!({"input": [{"type": "item_reference", "id": "msg_1"}, long]}),
        json!({"input": long["content"]}),
    ] {
        assert_eq!(app.post("/v1/responses", body.clone()).await.headers["x-recap-compacted"], "false");
        assert_eq!(upstream.last().bytes, body.to_string());
    }
    assert_eq!(sessions(&app).await, []);
}

#[tokio::test]
async fn side_requests_and_subagents_leave_the_main_conversation_alone() {
    let (upstream, app) = Upstream::with_proxy(&[]).await;
    let client = app.without("X-Session-Id");
    let claude = client.with("x-claude-code-session-id", "cc");
    let with_tools =
        |words: &str| json!({"messages": chat(&[words]), "system": "Help.", "tools": [{"name": "Read"}]});
    say(&claude, MessageFormat::Anthropic, "Give this session a title.").await.ok();
    claude.post("/v1/messages", with_tools("Fix the ferry.")).await.ok();
    claude
        .with("x-claude-code-agent-id", "a1")
        .post("/v1/messages", with_tools("Find the timetable."))
        .await
        .ok();

    let codex = client.with("session-id", "root").with("thread-id", "root");
    say(&codex, MessageFormat::Responses, "Fix the ferry.").await.ok();
    say(
        &codex.with("thread-id", "child").with("x-openai-subagent", "review"),
        MessageFormat::Responses,
        "Review it.",
    )
    .await
    .ok();
    let memory = json!({"input": chat(&["Recall."]), "client_metadata": {"x-codex-turn-metadata": r#"{"request_kind":"memory"}"#}});
    codex.post("/v1/responses", memory).await.ok();
    // A Responses answer is a reasoning item and a message.
    let expected = [
        ("cc", json!([2, null])),
        ("cc-agent-a1", json!([2, "cc"])),
        ("child", json!([3, "root"])),
        ("root", json!([3, null])),
    ];
    let expected = expected.map(|(id, facts)| (id.to_owned(), facts));
    assert_eq!((sessions(&app).await, upstream.requests().len()), (expected.to_vec(), 6));
}

#[tokio::test]
async fn a_context_overflow_is_retried_once_with_a_lower_budget_that_is_remembered() {
    let (upstream, app) = Upstream::with_proxy(&[]).await;
    let steps = |protocol: MessageFormat, count: usize| {
        let step = |n| {
            [
                protocol.calls(&[(format!("c{n}"), json!({}))]),
                protocol.results(&[(format!("c{n}"), "lorem ".repeat(90))]),
            ]
            .concat()
        };
        [protocol.user("Audit.")].into_iter().chain((0..count).flat_map(step)).collect::<Vec<_>>()
    };
    let failed = "data: {\"type\":\"response.created\"}\n\ndata: {\"type\":\"response.failed\",\"response\":{\"error\":{\"code\":\"context_length_exceeded\"}}}\n\n";
    for protocol in PROTOCOLS {
        upstream.respond_with(move |seen| match (seen.tokens() > 2000, protocol) {
            (false, _) => Reaction::say("Done."),
            (true, MessageFormat::Responses) => {
                Reaction::Respond(([("content-type", "text/event-stream")], failed).into_response())
            }
            (true, _) => Reaction::Respond(error(400, "prompt is too long: 3000 tokens > 2000 maximum")),
        });
        for (count, requests) in [(30, 2), (31, 3)] {
            let (path, body) = proxy_request(protocol, &steps(protocol, count), true);
            let reply = app.in_session(&format!("{protocol:?}")).post(path, body).await;
            assert!(
                reply.status == 200
                    && !reply.text.contains("failed")
                    && reply.headers["x-recap-compacted"] == "true",
                "{reply:?}"
            );
            assert_eq!(upstream.requests().len(), requests, "{protocol:?}");
        }
    }
    upstream.respond_with(|_| Reaction::Respond(error(400, "prompt is too long")));
    let reply = app.post(CHAT, json!({"messages": steps(MessageFormat::Chat, 30)})).await;
    assert_eq!(
        (reply.status, &reply.json()["error"]["message"], upstream.requests().len()),
        (400, &json!("prompt is too long"), 2)
    );
}

#[tokio::test]
async fn the_proxys_own_error_has_the_providers_format() {
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let app =
        TestApp::with(&[&format!("--proxy-openai-url=http://{}/v1", closed.local_addr().unwrap())]).await;
    assert_eq!(
        say(&app, MessageFormat::Chat, "Hi").await.problem(502, "llm_failed")["error"]["type"],
        "api_error"
    );
}

#[tokio::test]
async fn half_an_answer_is_a_broken_connection_and_is_not_stored() {
    let (upstream, app) = Upstream::with_proxy(&[]).await;
    let overloaded = "data: {\"type\":\"error\",\"error\":{\"message\":\"Overloaded\"}}\n\n";
    for (protocol, stream) in PROTOCOLS.into_iter().flat_map(|protocol| [(protocol, false), (protocol, true)])
    {
        let (path, body) = proxy_request(protocol, &[protocol.user("Tell a tale.")], stream);
        let said = Answer { text: "Once upon a time. ".repeat(100), calls: Vec::new() };
        let tale = said.clone();
        upstream.respond_with(move |_| Reaction::BreakOff(tale.clone()));
        assert!(app.try_send(Method::POST, path, body.to_string()).await.is_err(), "{protocol:?}");

        // A stream may also end properly, but too soon or in an error.
        for ending in ["", overloaded].into_iter().filter(|_| stream) {
            let events = wire::answer(&upstream.last(), &said).1;
            let half = events[..3].concat() + ending;
            let sent = half.clone();
            upstream.respond_with(move |_| {
                Reaction::Respond(([("content-type", "text/event-stream")], sent.clone()).into_response())
            });
            assert_eq!(app.post(path, body.clone()).await.text, half);
        }
        assert_eq!(
            column(&app.turns_of("s1").await, "text"),
            json!(["Tell a tale."]),
            "{protocol:?}, stream {stream}"
        );
    }
}

#[tokio::test]
async fn a_stream_passes_as_it_arrives_waits_for_a_slow_client_and_ends_when_that_hangs_up() {
    let (upstream, app) = Upstream::with_proxy(&[]).await;
    for floods in [false, true] {
        let (sender, mut receiver) = mpsc::channel::<Bytes>(1);
        let body = Mutex::new(Some(Body::from_stream(futures_util::stream::poll_fn(move |context| {
            receiver.poll_recv(context).map(|chunk| chunk.map(io::Result::Ok))
        }))));
        upstream.respond_with(move |_| {
            Reaction::Respond(
                ([("content-type", "text/event-stream")], body.lock().unwrap().take().unwrap())
                    .into_response(),
            )
        });
        let (path, request) = proxy_request(MessageFormat::Anthropic, &chat(&["Tell a tale."]), true);
        let mut response = app.request(Method::POST, path).json(&request).send().await.unwrap();
        for event in ["event: ping\n\n", ": still here\n\n"] {
            sender.send(event.into()).await.unwrap();
            assert_eq!(response.chunk().await.unwrap().unwrap(), event);
        }
        let (megabyte, mut sent) = (Bytes::from(format!(": {}\n", "x".repeat(1 << 20))), 0);
        while floods
            && sender.send_timeout(megabyte.clone(), std::time::Duration::from_millis(500)).await.is_ok()
        {
            sent += 1;
            assert!(sent < 50, "the proxy reads on while its client does not");
        }
        drop(response);
        eventually("the upstream call has ended", async || sender.is_closed().then_some(())).await;
    }
}

#[tokio::test]
async fn a_client_that_hangs_up_before_any_answer_ends_the_upstream_call() {
    let silent = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let app =
        TestApp::with(&[&format!("--proxy-openai-url=http://{}/v1", silent.local_addr().unwrap())]).await;
    let (mut call, _) = tokio::select! {
        accepted = silent.accept() => accepted.unwrap(),
        reply = say(&app, MessageFormat::Chat, "Hi") => panic!("{reply:?}"),
    };
    // The limit only turns a hang into a failure.
    let ended = tokio::time::timeout(std::time::Duration::from_secs(60), async {
        tokio::io::copy(&mut call, &mut tokio::io::sink()).await
    });
    assert!(ended.await.is_ok());
}

#[tokio::test]
async fn a_lower_budget_is_kept_only_if_it_helped() {
    let (upstream, app) = Upstream::with_proxy(&[]).await;
    let ask = async || app.post(CHAT, json!({"messages": audit_history(0..30)})).await;
    upstream.respond_with(|_| Reaction::Respond(error(429, "Request too large for gpt-5 on tokens per min")));
    assert_eq!([ask().await.status, ask().await.status], [429, 429]);
    let sizes: Vec<_> = upstream.requests().iter().map(|seen| seen.tokens()).collect();
    assert!(sizes[0] == sizes[2] && sizes[3] < sizes[1], "{sizes:?}");
    upstream.respond_with(|_| Reaction::say("Done."));
    assert_eq!(ask().await.headers["x-recap-compacted"], "false");
}

#[tokio::test]
async fn a_message_that_recap_cannot_read_is_forwarded() {
    let (upstream, app) = Upstream::with_proxy(&["--proxy-token-budget", "1500"]).await;
    let odd = [
        json!({"role": "assistant", "content": null}),
        json!({"role": "user", "content": "Go on.", "timestamp": "10:42 AM"}),
    ];
    for (steps, compacted) in [(1, "false"), (30, "true")] {
        let messages = [audit_history(0..steps), odd.to_vec()].concat();
        let reply = app.post(CHAT, json!({"messages": messages})).await;
        assert_eq!((reply.status, reply.headers["x-recap-compacted"].to_str().unwrap()), (200, compacted));
        assert!(upstream.last().messages().ends_with(&odd));
        app.post("/compact", json!({"messages": messages, "token_budget": 1500})).await.invalid(&format!(
            "`messages[{}].content` is missing: a turn needs `content` or `text`, unless it is a tool \
             call or a refusal",
            2 + 2 * steps
        ));
    }
}

#[tokio::test]
async fn a_client_that_trims_or_rewrites_its_history_has_each_message_stored_once() {
    let (upstream, app) = Upstream::with_proxy(&[]).await;
    for (session, turns) in [("trims", 21), ("rewrites", 30)] {
        upstream.respond_with(|seen| Reaction::say(&format!("Answer {}.", seen.ordinal)));
        let (client, mut history) = (app.in_session(session), Vec::new());
        for n in 0..10 {
            history.push(MessageFormat::Chat.user(&format!("Question {n}?")));
            let mut sent = history.clone();
            match session {
                "trims" => drop(sent.drain(..sent.len().saturating_sub(5))),
                _ => sent[0] = MessageFormat::Chat.user(&format!("It is {n} o'clock.")),
            }
            sent.insert(0, json!({"role": "system", "content": "Be brief."}));
            history.push(
                client.post(CHAT, json!({"messages": sent})).await.ok()["choices"][0]["message"].take(),
            );
        }
        assert_eq!(app.get(&format!("/sessions/{session}")).await.ok()["turn_count"], turns);
    }
}

#[tokio::test]
async fn answers_that_differ_in_a_sign_are_both_stored_and_reordered_json_keys_match() {
    let (upstream, app) = Upstream::with_proxy(&[]).await;
    let question = MessageFormat::Chat.user("Solve it.");
    for answer in ["x = -5", "x = 5"] {
        upstream.respond_with(move |_| Reaction::say(answer));
        app.post(CHAT, json!({"messages": [question]})).await.ok();
    }
    let call = |index: usize, id: &str, arguments: &str| json!({"index": index, "id": id, "type": "function", "function": {"name": "run", "arguments": arguments}});
    let calls = [call(0, "a", r#"{"y":1,"x":2}"#), call(0, "b", "{}")];
    let stream =
        format!("data: {}\n\ndata: [DONE]\n\n", json!({"choices": [{"delta": {"tool_calls": calls}}]}));
    upstream.respond_with(move |_| {
        Reaction::Respond(([("content-type", "text/event-stream")], stream.clone()).into_response())
    });
    app.post(CHAT, json!({"messages": [question], "stream": true})).await;
    upstream.respond_with(|_| Reaction::say("Done."));
    let echo =
        json!({"role": "assistant", "tool_calls": [call(0, "a", r#"{"x": 2, "y": 1}"#), call(1, "b", "{}")]});
    let results = MessageFormat::Chat.results(&[("a".into(), "1".into()), ("b".into(), "2".into())]);
    app.post(CHAT, json!({"messages": [question, echo, results[0], results[1]]})).await.ok();
    assert_eq!(app.get("/sessions/s1").await.ok()["turn_count"], 7);
}
