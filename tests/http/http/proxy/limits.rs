//! How the proxy learns what its upstream takes: from refusals, and from counts.

use std::hash::{DefaultHasher, Hash, Hasher};

use axum::{Json, response::IntoResponse};
use serde_json::{Value, json};

use crate::support::{
    Answer, Client, Reaction, Upstream, UpstreamRequest, chat, error, list, read_step, read_steps, wire,
};

const CHAT: &str = "/v1/chat/completions";

/// A thinking block's signature. It covers all the messages before it, as on current Claude models.
fn signature(earlier: &[Value]) -> String {
    let mut hasher = DefaultHasher::new();
    json!(earlier).to_string().hash(&mut hasher);
    hasher.finish().to_string()
}

#[tokio::test]
async fn thinking_from_before_a_compaction_is_dropped_only_for_a_model_that_refuses_it() {
    for (binds, flags) in [(true, &[][..]), (true, &["--proxy-clear-results"]), (false, &[])] {
        let (upstream, app) = Upstream::with_proxy(&[flags, &["--proxy-token-budget=3000"]].concat()).await;
        upstream.respond_with(move |seen| {
            let messages = seen.messages();
            let is_stale = |at: usize| {
                messages[at]["content"][0]["signature"]
                    .as_str()
                    .is_some_and(|own| own != signature(&messages[..at]))
            };
            if binds && (0..messages.len()).any(is_stale) {
                return Reaction::Respond(error(
                    400,
                    "messages.1.content.0: Invalid `signature` in `thinking` block.",
                ));
            }
            let call = read_step(&format!("c{}", seen.ordinal), &[])[0]["content"][0].take();
            let thinking = json!({"type": "thinking", "thinking": "Hm.", "signature": signature(messages)});
            Reaction::Respond(Json(json!({"content": [thinking, call]})).into_response())
        });
        let mut history = chat(&["Audit."]);
        for _ in 0..25 {
            let answer = app.post("/v1/messages", json!({"messages": history})).await.ok();
            let results = read_step(answer["content"][1]["id"].as_str().unwrap(), &[]).remove(1);
            history.extend([json!({"role": "assistant", "content": answer["content"]}), results]);
        }
        let seen = upstream.requests();
        let has_newest = |seen: &&UpstreamRequest| {
            seen.messages().iter().rev().nth(1).is_some_and(|last| last["content"][0]["type"] == "thinking")
        };
        let with_thinking = seen.iter().filter(has_newest).count();
        assert!(
            seen.len() == 25 + usize::from(binds)
                && if binds { (16..24).contains(&with_thinking) } else { with_thinking == 24 },
            "{with_thinking} of {}",
            seen.len()
        );
    }
}

#[tokio::test]
async fn any_wording_of_an_overflow_gets_a_shorter_try_and_throttling_gets_none() {
    let (upstream, app) = Upstream::with_proxy(&[]).await;
    let messages = [chat(&["Audit."]), read_steps(0..20)].concat();
    for (at, (status, words, tries)) in [
        (400, "prompt too long; exceeded max context length by 812 tokens", 2),
        (400, "prompt token count of 4908 exceeds the limit of 4096", 2),
        (500, "The prompt is longer than the context length", 2),
        (413, "", 2),
        (400, "Too many tokens per day", 1),
        (429, "Too many tokens, please wait", 1),
    ]
    .into_iter()
    .enumerate()
    {
        upstream.respond_with(move |seen| {
            if seen.bytes.len() > 30_000 {
                Reaction::Respond(error(status, words))
            } else {
                Reaction::say("Done.")
            }
        });
        let reply = app.in_session(&at.to_string()).post("/v1/messages", json!({"messages": messages})).await;
        assert_eq!(
            (reply.status, upstream.requests().len()),
            (if tries == 2 { 200 } else { status }, tries),
            "{words}"
        );
    }
}

/// A chat of `steps` long questions. Gives the answers' texts, and how many requests were compacted.
async fn converse(client: &Client, steps: usize, mut request: Value) -> (Vec<String>, usize) {
    let (mut history, mut answers, mut compacted) = (Vec::new(), Vec::new(), 0);
    for step in 0..steps {
        history.extend(chat(&[&format!("Question {step}? {}", "lorem ".repeat(250))]));
        request["messages"] = json!(history);
        let reply = client.post(CHAT, request.clone()).await;
        assert_eq!(reply.status, 200, "{}", reply.text);
        compacted += usize::from(reply.headers["x-recap-compacted"] == "true");
        history.push(json!({"role": "assistant", "content": "Hello."}));
        answers.push(reply.text);
    }
    (answers, compacted)
}

fn answer_with_count(seen: &UpstreamRequest, tokens: usize) -> Reaction {
    let mut whole = wire::answer(seen, &Answer::text("Hello.")).0;
    whole["usage"]["prompt_tokens"] = json!(tokens);
    Reaction::Respond(Json(whole).into_response())
}

#[tokio::test]
async fn a_server_that_truncates_and_answers_200_gets_no_more_than_it_reads() {
    let (upstream, app) = Upstream::with_proxy(&[]).await;
    upstream.respond_with(|seen| answer_with_count(seen, seen.tokens().min(4000)));
    converse(&app, 40, json!({})).await;
    let too_long: Vec<_> =
        upstream.requests().iter().filter(|seen| seen.tokens() > 4000).map(|seen| seen.ordinal).collect();
    assert!(too_long.len() <= 4 && too_long.iter().all(|at| *at < 20), "{too_long:?}");
}

#[tokio::test]
async fn a_count_that_sums_several_passes_causes_no_compaction() {
    let (upstream, app) = Upstream::with_proxy(&["--proxy-token-budget=6000"]).await;
    upstream.respond_with(|seen| {
        answer_with_count(seen, seen.tokens() * if seen.ordinal % 4 == 2 { 3 } else { 1 })
    });
    assert_eq!(converse(&app, 20, json!({})).await.1, 0);
    upstream.respond_with(|seen| {
        let usage = json!({"input_tokens": 3 * seen.tokens(), "iterations": [{}, {}, {}]});
        Reaction::Respond(
            Json(json!({"content": [{"type": "text", "text": "Done."}], "usage": usage})).into_response(),
        )
    });
    for steps in 10..14 {
        let reply = app
            .in_session("s2")
            .post("/v1/messages", json!({"messages": ([chat(&["Audit."]), read_steps(0..steps)].concat())}))
            .await;
        assert_eq!(reply.headers["x-recap-compacted"], "false");
    }
}

#[tokio::test]
async fn a_stream_without_usage_keeps_to_the_budget_and_reaches_the_client_as_it_asked() {
    let (upstream, app) = Upstream::with_proxy(&["--proxy-token-budget=4000"]).await;
    let delta = r#"{"choices":[{"index":0,"delta":{"content":"Hello."},"finish_reason":"stop"}]"#;
    let plain = format!("data: {delta}}}\n\ndata: [DONE]\n\n");
    for (session, options, knows_options) in
        [("a", json!({}), true), ("b", json!({"stream_options": null}), true), ("c", json!({}), false)]
    {
        let without_usage = plain.clone();
        upstream.respond_with(move |seen| {
            // As OpenAI streams it.
            let usage = json!({"choices": [], "usage": {"prompt_tokens": seen.tokens() * 3 / 2}});
            let stream = match seen.body["stream_options"]["include_usage"] == true {
                true if !knows_options => {
                    return Reaction::Respond(error(422, "stream_options: Extra inputs are not permitted"));
                }
                true => format!("data: {delta},\"usage\":null}}\n\ndata: {usage}\n\ndata: [DONE]\n\n"),
                false => without_usage.clone(),
            };
            Reaction::Respond(([("content-type", "text/event-stream")], stream).into_response())
        });
        let mut request = options;
        request["stream"] = json!(true);
        assert_eq!(converse(&app.in_session(session), 25, request).await.0, vec![plain.clone(); 25]);
        let seen = upstream.requests();
        assert_eq!(seen.len(), 25 + usize::from(!knows_options));
        assert!(
            !knows_options
                || seen
                    .iter()
                    .all(|seen| seen.tokens() * 3 / 2 <= 4000 && !list(&seen.body["messages"]).is_empty())
        );
    }
}
