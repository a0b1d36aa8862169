//! Whole agent runs through the proxy, against an upstream that rejects what a provider would.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::support::{
    Answer, Client, CommandOutput, MessageFormat, PROTOCOLS, Reaction, Upstream, UpstreamRequest, column,
    error, list, number, proxy_request, python, strings, text, wire,
};

const BUDGET: usize = 3000;

/// Two calls a step, and an answer at every tenth.
fn work(step: usize) -> Answer {
    let call =
        |side: &str| (format!("c{step}{side}"), "read", json!({"path": format!("<call{step}{side}>.md")}));
    Answer {
        text: format!("Größe <said{step}>."),
        calls: if step % 10 == 9 { Vec::new() } else { vec![call("a"), call("b")] },
    }
}

/// The answer as an SDK gives it back. Frameworks lay out the arguments anew.
fn echo(protocol: MessageFormat, mut whole: Value) -> Vec<Value> {
    let messages = match protocol {
        MessageFormat::Responses => whole["output"].take(),
        MessageFormat::Anthropic => json!([{"role": "assistant", "content": whole["content"]}]),
        _ => json!([whole["choices"][0]["message"]]),
    };
    serde_json::from_str(&messages.to_string().replace(r#"path\":"#, r#"path\": "#)).unwrap()
}

/// How often each `<tag>` is in the session.
async fn tags(client: &Client, session: &str) -> BTreeMap<String, usize> {
    let (mut counts, mut cursor) = (BTreeMap::new(), json!(""));
    while let Some(from) = cursor.as_str() {
        let mut page = client.get(&format!("/sessions/{session}/turns?limit=1000&cursor={from}")).await.ok();
        for turn in list(&page["turns"]) {
            text(&turn["text"])
                .split(['<', '>'])
                .skip(1)
                .step_by(2)
                .for_each(|tag| *counts.entry(tag.into()).or_default() += 1);
        }
        cursor = page["next_cursor"].take();
    }
    counts
}

/// No request was too long or rejected, and few began otherwise than the one before.
fn assert_accepted_and_cacheable(seen: &[UpstreamRequest]) {
    let mut compactions = 0;
    for pair in seen.windows(2) {
        let [before, now] = pair else { unreachable!() };
        assert!(
            now.fault.is_none() && now.tokens() <= BUDGET,
            "{:?}, {} tokens: {}",
            now.fault,
            now.tokens(),
            now.body
        );
        if !now.messages().starts_with(before.messages()) {
            assert!(
                before.tokens() > BUDGET * 4 / 5 && now.tokens() < BUDGET * 3 / 4,
                "{} to {}",
                before.tokens(),
                now.tokens()
            );
            compactions += 1;
        }
    }
    assert!(compactions > 0);
}

async fn run(protocol: MessageFormat, stream: bool, steps: usize, flags: &[&str]) {
    let (upstream, app) = Upstream::with_proxy(flags).await;
    let client = app.without("X-Session-Id").with("X-Token-Budget", &BUDGET.to_string());
    upstream.respond_with(|seen| Reaction::Say(work(seen.ordinal)));
    let (mut history, mut session) = (vec![protocol.user("Audit every page <asked>.")], None);
    for step in 0..steps {
        let (path, body) = proxy_request(protocol, &history, stream);
        let reply = client.post(path, body.clone()).await;
        let (seen, said) = (upstream.last(), work(step));
        let (whole, events) = wire::answer(&seen, &said);
        assert_eq!(reply.text, if stream { events.concat() } else { whole.to_string() }, "{protocol:?}");
        assert_eq!(
            reply.headers["x-recap-compacted"] == "false",
            seen.bytes == body.to_string(),
            "{protocol:?}"
        );
        assert_eq!(
            *session.get_or_insert(reply.headers["x-recap-session"].clone()),
            reply.headers["x-recap-session"]
        );

        history.extend(echo(protocol, whole));
        let output = |id: &str| {
            format!("<result{id}> {}", "lorem ipsum ".repeat(if flags.is_empty() { 12 } else { 60 }))
        };
        let results: Vec<_> = said.calls.iter().map(|(id, ..)| (id.clone(), output(id))).collect();
        history.extend(if results.is_empty() {
            vec![protocol.user(&format!("Go on <asked{step}>."))]
        } else {
            protocol.results(&results)
        });
    }
    let (seen, session) = (upstream.requests(), session.unwrap());
    let session = session.to_str().unwrap();
    assert_accepted_and_cacheable(&seen);
    // The run ends with an answer, and the user's reply to that was never sent.
    let sent = json!(history[..history.len() - 1]);
    let expected = strings(&sent).into_iter().flat_map(|text| text.split(['<', '>']).skip(1).step_by(2));
    assert_eq!(
        tags(&app, session).await,
        expected.map(|tag| (tag.to_owned(), 1)).collect(),
        "{protocol:?}, stream {stream}"
    );

    let row = app.summarize(session).await;
    assert!(
        text(&row["tldr"]).starts_with("Asked: Audit every page")
            && row["facts"]["ending"]["state"] == "answered",
        "{row}"
    );
    let listed = app.get("/sessions").await.ok()["sessions"].take();
    let (input, output) =
        (seen.iter().map(UpstreamRequest::tokens).sum::<usize>().to_string(), (7 * steps).to_string());
    let metadata =
        json!({"source": "proxy", "model": "mock", "input_tokens": input, "output_tokens": output});
    assert_eq!(column(&listed, "metadata"), json!([metadata]), "{protocol:?}, stream {stream}");
}

async fn run_each(steps: usize, flags: &'static [&str]) {
    let modes = PROTOCOLS.into_iter().flat_map(|protocol| [(protocol, false), (protocol, true)]);
    futures_util::future::join_all(modes.map(|(protocol, stream)| run(protocol, stream, steps, flags))).await;
}

#[tokio::test]
async fn a_run_stays_within_budget_keeps_its_prefix_and_is_stored_once() {
    run_each(50, &[]).await;
}

#[tokio::test]
async fn a_run_with_cleared_results_stays_within_budget_and_is_stored_once() {
    run_each(30, &["--proxy-clear-results"]).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "takes a minute"]
async fn a_run_of_300_steps_stays_within_budget_and_is_stored_once() {
    run_each(300, &[]).await;
}

#[tokio::test]
#[ignore = "needs Python with the openai and anthropic packages"]
async fn the_providers_own_sdks_work_through_the_proxy_and_see_its_failures() {
    for api in ["chat", "responses", "messages"] {
        for mode in ["whole", "streamed"] {
            let (upstream, app) = Upstream::with_proxy(&[&format!("--proxy-token-budget={BUDGET}")]).await;
            upstream.respond_with(|seen| match seen.body["model"].as_str() {
                Some("limited") => Reaction::Respond(error(429, "Slow down.")),
                Some("broken") => {
                    Reaction::BreakOff(Answer { text: "Half an answer. ".repeat(200), calls: Vec::new() })
                }
                _ => Reaction::Say(work(seen.ordinal)),
            });
            let printed =
                CommandOutput::of(python("tests/proxy_client.py").args([&app.url, api, mode])).await.ok();
            let expected = "30 steps\nlimited: RateLimitError Slow down.\nbroken: raised\n";
            assert_eq!(printed, expected, "{api}, {mode}");
            assert_accepted_and_cacheable(&upstream.requests()[..30]);
            let tags = tags(&app, "run").await;
            assert!(
                tags.len() == 1 + 30 + 4 * 27 + 2 && tags.values().all(|count| *count == 1),
                "{api}, {mode}: {tags:?}"
            );
            assert_eq!(number(&app.get("/sessions/broken").await.ok()["turn_count"]), 1);
        }
    }
}
