//! One suite for every provider, with the error bodies that each one sends.

use std::time::Duration;

use serde_json::{Value, json};
use wiremock::ResponseTemplate;

use crate::support::{
    API_KEY, Client, Model, Prompt,
    Protocol::{self, Anthropic, OpenAi},
    Server, chat, column, example, narrative, number, text,
};

const PRIVATE: &str = "zebracorn";

struct Fault {
    protocol: Protocol,
    respond: Box<dyn Fn(&Prompt) -> ResponseTemplate + Send + Sync>,
    kind: &'static str,
    attempts: usize,
    message: Option<String>,
}

fn http(protocol: Protocol, status: u16, body: Value, kind: &'static str, attempts: usize) -> Fault {
    let error = [&body["error"], &body["choices"][0]["error"], &body]
        .into_iter()
        .find(|error| !error.is_null())
        .unwrap();
    let message = error["message"].as_str().or(error.as_str()).map(String::from);
    let respond = move |_: &Prompt| {
        ResponseTemplate::new(status).set_body_json(&body).insert_header("retry-after-ms", "1")
    };
    Fault { protocol, respond: Box::new(respond), kind, attempts, message }
}

fn anthropic(status: u16, name: &str, message: &str, kind: &'static str, attempts: usize) -> Fault {
    http(
        Anthropic,
        status,
        json!({"type": "error", "error": {"type": name, "message": message}}),
        kind,
        attempts,
    )
}

/// A 200 with a good answer, but for `value` at `pointer`.
fn bad_answer(
    protocol: Protocol,
    pointer: &'static str,
    value: Value,
    kind: &'static str,
    attempts: usize,
) -> Fault {
    let respond = move |prompt: &Prompt| {
        let mut body = prompt.answer(&prompt.good_text());
        *body.pointer_mut(pointer).unwrap() = value.clone();
        ResponseTemplate::new(200).set_body_json(body)
    };
    Fault { protocol, respond: Box::new(respond), kind, attempts, message: None }
}

fn faults() -> Vec<Fault> {
    let openai =
        |status, error, kind, attempts| http(OpenAi, status, json!({"error": error}), kind, attempts);
    let too_long = |status, message: &str| openai(status, json!({"message": message}), "context_exceeded", 1);
    let (message, content) = ("/choices/0/message", "/choices/0/message/content");
    let monthly_cap = json!({"type": "rate_limit_error", "message": "Monthly cap", "details": {"error_code": "enforced_spend_limit_reached"}});
    vec![
        // OpenAI
        openai(
            401,
            json!({"message": "Incorrect API key provided.", "type": "invalid_request_error", "code": "invalid_api_key"}),
            "auth",
            1,
        ),
        openai(
            429,
            json!({"message": "You exceeded your current quota.", "type": "insufficient_quota", "code": null}),
            "quota",
            1,
        ),
        openai(
            429,
            json!({"message": "Limit reached.", "type": "billing", "code": "project_spend_limit_exceeded"}),
            "quota",
            1,
        ),
        openai(
            429,
            json!({"message": "Rate limit reached for requests", "type": "requests", "code": "rate_limit_exceeded"}),
            "rate_limited",
            6,
        ),
        openai(500, json!({"message": "The server had an error.", "type": "server_error"}), "unavailable", 6),
        openai(
            400,
            json!({"message": "Too long.", "param": "messages", "code": "context_length_exceeded"}),
            "context_exceeded",
            1,
        ),
        openai(
            400,
            json!({"message": format!("Invalid text near '{PRIVATE}'"), "type": "invalid_request_error"}),
            "bad_request",
            1,
        ),
        bad_answer(
            OpenAi,
            message,
            json!({"content": null, "refusal": "I can't help with that."}),
            "refused",
            2,
        ),
        bad_answer(OpenAi, "/choices/0/finish_reason", json!("content_filter"), "refused", 2),
        bad_answer(OpenAi, "/choices/0/finish_reason", json!("length"), "truncated", 4),
        bad_answer(OpenAi, "/choices", json!([]), "empty", 4),
        // Ollama
        http(
            OpenAi,
            404,
            json!({"error": "model \"mock\" not found, try pulling it first"}),
            "bad_request",
            1,
        ),
        bad_answer(
            OpenAi,
            message,
            json!({"content": "", "reasoning": "Let me think about it."}),
            "empty",
            4,
        ),
        bad_answer(OpenAi, content, json!("I'm sorry, but I can't assist with that."), "refused", 2),
        // llama.cpp
        openai(
            400,
            json!({"code": 400, "message": "request exceeds the available context size", "type": "exceed_context_size_error"}),
            "context_exceeded",
            1,
        ),
        openai(
            503,
            json!({"code": 503, "message": "Loading model", "type": "unavailable_error"}),
            "unavailable",
            6,
        ),
        bad_answer(OpenAi, content, json!("<think>First I should"), "empty", 4),
        // vLLM
        http(
            OpenAi,
            400,
            json!({"object": "error", "message": "This model's maximum context length is 4096 tokens.", "code": 400}),
            "context_exceeded",
            1,
        ),
        // OpenRouter
        openai(402, json!({"code": 402, "message": "Insufficient credits"}), "quota", 1),
        openai(403, json!({"code": 403, "message": "Your input was flagged by moderation"}), "refused", 2),
        openai(200, json!({"code": 502, "message": "Provider returned error"}), "unavailable", 6),
        http(
            OpenAi,
            200,
            json!({"choices": [{"message": {"content": "Half a"}, "finish_reason": "error", "error": {"code": 429, "message": "Slow down"}}]}),
            "rate_limited",
            6,
        ),
        // Gemini, SGLang, xAI, DeepInfra, DashScope, Bedrock, and OpenAI's limit of tokens a minute
        too_long(400, "The input token count (9) exceeds the maximum number of tokens allowed (8)."),
        too_long(400, "The input (9 tokens) is longer than the model's context length (8 tokens)."),
        too_long(400, "This model's maximum prompt length is 8 but the request contains 9 tokens."),
        too_long(400, "Requested input length 9 should not exceed max_num_tokens 8"),
        too_long(400, "Range of input length should be [1, 8]"),
        too_long(400, "Input is too long for requested model."),
        too_long(429, "Request too large for gpt-5 on tokens per min (TPM): Limit 8, Requested 9."),
        // A proxy in front of any of them
        Fault { message: None, ..http(OpenAi, 200, json!("<html>Welcome</html>"), "malformed", 4) },
        // Anthropic
        anthropic(401, "authentication_error", "invalid x-api-key", "auth", 1),
        anthropic(403, "permission_error", "Your key cannot use this model.", "auth", 1),
        anthropic(402, "billing_error", "Payment is required.", "quota", 1),
        anthropic(
            400,
            "invalid_request_error",
            "You have reached your specified API usage limits.",
            "quota",
            1,
        ),
        http(Anthropic, 429, json!({"type": "error", "error": monthly_cap}), "quota", 1),
        anthropic(429, "rate_limit_error", "Too many requests.", "rate_limited", 6),
        anthropic(529, "overloaded_error", "Overloaded", "unavailable", 6),
        anthropic(
            400,
            "invalid_request_error",
            "prompt is too long: 210000 tokens > 200000 maximum",
            "context_exceeded",
            1,
        ),
        anthropic(404, "not_found_error", "model: mock", "bad_request", 1),
        bad_answer(Anthropic, "/stop_reason", json!("max_tokens"), "truncated", 4),
        bad_answer(Anthropic, "/stop_reason", json!("refusal"), "refused", 2),
        bad_answer(
            Anthropic,
            "/content",
            json!([{"type": "thinking", "thinking": "Only this."}]),
            "empty",
            4,
        ),
    ]
}

async fn stored_summaries(client: &Client) -> Vec<Value> {
    let mut trees = Vec::new();
    for root in ["conversation_session:s1", "rolling_summary:s1/memory", "trajectory:s1/runs/r1"] {
        trees.push(
            client.get(&format!("/drill_tree?node_id={root}&depth=full")).await.ok()["full_text"].take(),
        );
    }
    trees
}

fn summarizing_requests(words: &str) -> [(&'static str, Value); 3] {
    [
        ("/sessions/s1/summary", json!({"force": true})),
        ("/summarize", json!({"turns": chat(&[words])})),
        ("/trajectory/summarize", json!({"trajectory": {"messages": chat(&[words])}})),
    ]
}

#[tokio::test]
async fn every_fault_fails_loudly_changes_no_summary_and_logs_no_conversation() {
    for protocol in [OpenAi, Anthropic] {
        let model = Model::start(protocol).await;
        let server = Server::start(&model.flags()).await;
        server.store("s1", &chat(&[PRIVATE])).await;
        for (path, body) in summarizing_requests(PRIVATE) {
            server.post(path, body).await.ok();
        }
        assert!(
            model
                .requests()
                .iter()
                .all(|prompt| prompt.key.trim_start_matches("Bearer ") == API_KEY
                    && prompt.caller().len() == 32)
        );
        let before = stored_summaries(&server).await;

        for Fault { respond, kind, attempts, message, .. } in
            faults().into_iter().filter(|fault| fault.protocol == protocol)
        {
            let respond = std::sync::Arc::new(respond);
            for (path, body) in summarizing_requests(&format!("More {PRIVATE}")) {
                let respond = respond.clone();
                model.respond_with(move |prompt| respond(prompt));
                let upstream = server.post(path, body).await.problem(502, "llm_failed")["upstream"].take();
                let seen = model.requests();
                assert_eq!((text(&upstream["kind"]), seen.len()), (kind, attempts), "{path}: {upstream}");
                assert!(message.as_ref().is_none_or(|message| upstream["message"] == *message), "{upstream}");
                if matches!(kind, "refused" | "truncated" | "empty" | "malformed") {
                    assert!(
                        seen.windows(2).all(|pair| pair[0].body != pair[1].body),
                        "{kind} was asked again unchanged"
                    );
                }
                let audit = server.get(&format!("/audit?limit={attempts}")).await.ok();
                assert_eq!(column(&audit["calls"], "outcome"), json!(vec![kind; attempts]));
            }
            assert_eq!(stored_summaries(&server).await, before, "{kind}");
        }
        let log = server.log();
        assert!(
            log.contains("a model call failed") && !log.contains(PRIVATE) && !log.contains("test-key"),
            "{log}"
        );
    }
}

#[tokio::test]
async fn a_transient_failure_is_retried() {
    for protocol in [OpenAi, Anthropic] {
        let model = Model::start(protocol).await;
        let app = model.app(&[]).await;
        let passing = faults().into_iter().filter(|fault| fault.protocol == protocol && fault.attempts > 1);
        for (n, fault) in passing.enumerate() {
            model.respond_with(
                move |prompt| if prompt.ordinal == 0 { (fault.respond)(prompt) } else { prompt.succeed() },
            );
            let answer = app.post("/summarize", json!({"turns": chat(&[&format!("Words {n}")])})).await.ok();
            assert_eq!(
                (narrative(&answer["summary"]), number(&answer["usage"]["llm_calls"])),
                ("Model summary.", 2)
            );
        }
    }
}

#[tokio::test]
async fn broken_or_empty_json_is_never_repaired() {
    let (model, app) = Model::with_app(&[]).await;
    let hollow = r#"{"goals": [], "facts": [], "pending": [], "last_output_digest": "", "note": ""}"#;
    for answer in [
        r#"{"goals": ["Fix the export"], "facts": ["The di"#,
        r#"{"goals": ["Fix it"]}"#,
        hollow,
        "It went well.",
    ] {
        model.respond_with(move |prompt| prompt.say(answer));
        let problem = app
            .post("/trajectory/summarize", example("requests/trajectory.json"))
            .await
            .problem(502, "llm_failed");
        assert_eq!(problem["upstream"]["kind"], "malformed");
    }
}

#[tokio::test]
async fn a_field_that_the_provider_rejects_is_not_sent_again() {
    let unsupported = "Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead.";
    let cases = [
        (OpenAi, "/max_tokens", unsupported, "/max_completion_tokens"),
        (
            OpenAi,
            "/response_format/json_schema",
            "response_format type json_schema is unavailable",
            "/response_format/type",
        ),
        (OpenAi, "/user", "Extra inputs are not permitted: user", "/max_tokens"),
        (Anthropic, "/output_config", "output_config: Extra inputs are not permitted", "/max_tokens"),
    ];
    for (protocol, refused, message, still_sent) in cases {
        let model = Model::start(protocol).await;
        let app = model.app(&[]).await;
        model.respond_with(move |prompt| match prompt.body.pointer(refused) {
            Some(_) => ResponseTemplate::new(400).set_body_json(json!({"error": {"message": message}})),
            None => prompt.say(&format!("```json\n{}\n```", prompt.good_text())),
        });
        for (run, calls) in [("first", 2), ("second", 1)] {
            let answer = app
                .with("X-Run-Id", run)
                .post("/trajectory/summarize", example("requests/trajectory.json"))
                .await
                .ok();
            assert_eq!(
                (number(&answer["usage"]["llm_calls"]), text(&answer["summary"]["goals"][0])),
                (calls, "Model goal"),
                "{refused}"
            );
        }
        assert!(model.requests()[2].body.pointer(still_sent).is_some());
    }
}

#[tokio::test]
async fn retry_after_is_waited_for_or_handed_to_the_caller() {
    let (model, app) = Model::with_app(&[]).await;
    let limited = |wait| {
        ResponseTemplate::new(429)
            .set_body_json(json!({"error": {"message": "Slow down"}}))
            .insert_header("retry-after", wait)
    };
    // Too early a retry meets the limit again.
    let opens = std::sync::OnceLock::new();
    model.respond_with(move |prompt| match std::time::Instant::now() {
        now if now < *opens.get_or_init(|| now + Duration::from_secs(1)) => limited("1"),
        _ => prompt.succeed(),
    });
    assert_eq!(app.post("/summarize", json!({"turns": chat(&["One"])})).await.ok()["usage"]["llm_calls"], 2);

    model.respond_with(move |_| limited("3600"));
    let reply = app.post("/summarize", json!({"turns": chat(&["Two"])})).await;
    assert_eq!(
        (reply.status, reply.headers["retry-after"].to_str().unwrap(), model.requests().len()),
        (502, "3600", 1)
    );
}

#[tokio::test]
async fn a_model_that_hangs_is_a_504_and_stays_charged() {
    let (model, app) = Model::with_app(&["--llm-timeout=300ms"]).await;
    model.respond_with(|prompt| prompt.succeed().set_delay(Duration::from_secs(60)));
    app.post("/summarize", json!({"turns": chat(&["Hello"])})).await.problem(504, "llm_timeout");
    assert_eq!(column(&app.get("/audit").await.ok()["calls"], "outcome"), json!(["timeout", "timeout"]));
    assert!(number(&app.get("/usage").await.ok()["today"]["output_tokens"]) >= 2 * 500);
}

#[tokio::test]
async fn the_providers_message_is_passed_on_with_its_credentials_masked() {
    let (model, app) = Model::with_app(&[]).await;
    model.fail(
        401,
        json!({"error": {"message": "Incorrect API key provided: test-key-0123456789. Check it."}}),
    );
    let problem = app.post("/summarize", json!({"turns": chat(&["Hello"])})).await.problem(502, "llm_failed");
    assert_eq!(problem["upstream"]["message"], "Incorrect API key provided: [REDACTED]. Check it.");
}

#[tokio::test]
async fn lists_are_bounded_only_after_an_answer_ran_past_the_cap() {
    let (model, app) = Model::with_app(&[]).await;
    model.respond_with(|prompt| {
        let mut answer = prompt.answer(&prompt.good_text());
        if prompt.ordinal < 2 {
            answer["choices"][0]["finish_reason"] = json!("length");
        }
        ResponseTemplate::new(200).set_body_json(answer)
    });
    app.store("s1", &chat(&["Hello", "Hi"])).await;
    app.summarize("s1").await;
    let bound = |prompt: &Prompt| {
        let topics = &prompt.body["response_format"]["json_schema"]["schema"]["properties"]["topics"];
        topics["items"]["properties"]["keywords"]["maxItems"].as_u64()
    };
    assert_eq!(model.requests().iter().map(bound).collect::<Vec<_>>(), [None, Some(8), Some(4)]);
}
