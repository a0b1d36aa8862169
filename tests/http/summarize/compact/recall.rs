//! What `/compact` takes out of a list is found and read again.

use serde_json::{Value, json};

use crate::support::{
    Client, MessageFormat, Model, TestApp, audit_history, chat, column, eventually, list, number, strings,
    text,
};

async fn tool(client: &Client, name: &str, arguments: Value) -> Value {
    serde_json::from_str(text(&client.post(&format!("/tools/{name}"), arguments).await.ok()["text"])).unwrap()
}

/// Reads the turn that the last pointer in `line` names, page by page, as a model would.
async fn follow(client: &Client, line: &str) -> String {
    let item = line.split("session_id \"").nth(1).unwrap().split('"').next().unwrap();
    let index = line.rsplit("message_index ").next().unwrap().split(['.', ']']).next().unwrap();
    let (mut whole, mut start) = (String::new(), json!(0));
    while !start.is_null() {
        let arguments = json!({"session_id": item, "message_index": index.parse::<usize>().unwrap(), "span": 0, "start_char": start});
        let mut page = tool(client, "session_expand", arguments).await;
        whole += text(&page["turns"][0]["text"]);
        start = page["next_char"].take();
    }
    whole
}

fn output(n: usize) -> String {
    format!("page{n} {}", "lörem ipsum dolor sit amet ".repeat(100))
}

fn step(format: MessageFormat, n: usize) -> Vec<Value> {
    let id = format!("c{n}");
    [
        format.calls(&[(id.clone(), json!({"path": format!("page{n}.md")}))]),
        format.results(&[(id, output(n))]),
    ]
    .concat()
}

#[tokio::test]
async fn cleared_results_need_no_model_stay_the_same_and_are_read_back_whole() {
    let (model, app) = Model::with_app(&[]).await;
    for format in MessageFormat::ALL {
        let client = app.in_session(&format!("{format:?}"));
        let compact = async |messages: &[Value]| {
            client
                .post("/compact", json!({"messages": messages, "token_budget": 5000, "clear_results": true}))
                .await
                .ok()
        };
        let (mut history, mut window, mut breaks) =
            (format.opening("Audit every page."), format.opening("Audit every page."), 0);
        for n in 0..20 {
            history.extend(step(format, n));
            window.extend(step(format, n));
            let answer = compact(&window).await;
            let now = list(&answer["messages"]);
            assert_eq!(
                (now, &answer["summary"]),
                (list(&compact(&history).await["messages"]), &Value::Null),
                "{format:?}"
            );
            assert!(now.len() == history.len() && now.last() == history.last());
            breaks += usize::from(now != window);
            let recounted =
                client.post("/compact", json!({"messages": now, "token_budget": 5000})).await.ok();
            assert_eq!(recounted["tokens_before"], answer["tokens_after"], "{format:?}");
            window = now.to_vec();
        }
        assert_eq!(breaks, 3, "{format:?}");
        let window = json!(window);
        let lines: Vec<_> =
            strings(&window).into_iter().filter(|text| text.starts_with("[Cleared: ")).collect();
        assert!(lines.len() > 12 && lines[3].contains("tokens of output from run(page3.md)"), "{lines:?}");
        for (n, line) in lines.into_iter().enumerate() {
            assert_eq!(follow(&client, line).await, output(n), "{format:?}");
        }
    }
    assert!(model.requests().is_empty());
}

#[tokio::test]
async fn a_result_that_was_cleared_and_then_evicted_is_summarized_as_it_was_and_stored_once() {
    let app = TestApp::start().await;
    let mut messages = MessageFormat::Chat.opening("Audit every page.");
    messages.extend((0..6).flat_map(|n| step(MessageFormat::Chat, n)));
    messages[3]["content"] = json!(format!("Error: no access to OPS-7731\n{}", output(0)));
    let request =
        |messages: &[Value]| json!({"messages": messages, "token_budget": 3000, "clear_results": true});
    let cleared = app.post("/compact", request(&messages)).await.ok();
    assert_eq!(
        cleared["messages"][3]["content"],
        "[Cleared: 613 tokens of error from run(page0.md). session_expand has it: session_id \
         \"s1/memory\", message_index 2]"
    );
    let talk = chat(&["Explain.", &"It is a long story. ".repeat(500), "Go on."]);
    let answer = app.post("/compact", request(&[list(&cleared["messages"]), &talk].concat())).await.ok();
    assert!(text(&answer["summary"]).contains("OPS-7731"), "{answer}");
    let stored = app.turns_of("s1/memory").await.to_string();
    assert!(stored.matches("OPS-7731").count() == 1 && !stored.contains("[Cleared"), "{stored}");
}

#[tokio::test]
async fn a_summary_says_where_the_turns_are_and_where_a_result_is_that_was_too_large() {
    let (app, huge) = (TestApp::start().await, "会議の記録 ".repeat(2000));
    let mut messages = audit_history(0..3);
    messages[7]["content"] = json!(huge);
    let answer = app.post("/compact", json!({"messages": messages, "token_budget": 1000})).await.ok();
    let line = text(&answer["summary"]).lines().find(|line| line.starts_with("[Earlier turns")).unwrap();
    assert_eq!(
        line,
        "[Earlier turns are kept whole for session_search and session_expand: session_id \"s1/memory\", \
         up to message_index 6. The latest result, of 10005 tokens, was too large and was cut: it is \
         message_index 6.]"
    );
    assert_eq!(follow(&app, line).await, huge);
    let found = tool(&app, "session_search", json!({"session_id": "s1", "query": "page1"})).await;
    assert_eq!(found["hits"][0]["message_index"], 4);
}

#[tokio::test]
async fn the_message_that_the_user_answers_stays_in_the_list_or_is_quoted() {
    let app = TestApp::start().await;
    let options =
        format!("Option 1 is the night train. {}Option 2 is the ferry.", "It has many stops. ".repeat(55));
    let asked = [audit_history(0..20), chat(&["Any ideas?", &options, "Let's go with Option 1"])].concat();
    let compact = async |messages: &[Value]| {
        app.post("/compact", json!({"messages": messages, "token_budget": 1100})).await.ok()
    };
    assert!(list(&compact(&asked).await["messages"]).ends_with(&asked[asked.len() - 2..]));

    let mut window = asked;
    for round in 1..4 {
        window.extend_from_slice(&audit_history(20 * round..20 * round + 20)[2..]);
        let answer = compact(&window).await;
        assert!(text(&answer["summary"]).contains(&options), "{answer}");
        window = list(&answer["messages"]).to_vec();
    }
}

#[tokio::test]
async fn a_recorded_conversation_is_a_session_whose_turns_are_found_once() {
    let app = TestApp::start().await;
    let record = async |messages: &[Value], record: bool| {
        let metadata = record.then(|| json!({"project": "audit"}));
        app.post(
            "/compact",
            json!({"messages": messages, "token_budget": 1000, "record": record, "metadata": metadata}),
        )
        .await
        .ok()
    };
    for steps in [2, 2, 30, 31] {
        record(&audit_history(0..steps), true).await;
        assert_eq!(app.get("/sessions/s1").await.ok()["turn_count"], 2 + 2 * steps);
    }
    // A branch adds only what is its own.
    record(&[audit_history(0..29), audit_history(100..101)[2..].to_vec()].concat(), true).await;
    let listed = app.get("/sessions?metadata.project=audit").await.ok();
    assert_eq!(column(&listed["sessions"], "turn_count"), json!([66]));
    let holders = async |query: &str| {
        let hits = app.post("/context_search", json!({"query": query})).await.ok()["hits"].take();
        list(&hits)
            .iter()
            .filter(|hit| text(&hit["text"]).starts_with(query))
            .map(|hit| hit["item_id"].clone())
            .collect::<Value>()
    };
    assert_eq!((holders("page3 ").await, app.find("page3").await), (json!(["s1"]), json!(["s1"])));

    // What was evicted without being recorded is only in the memory, and must be found there.
    record(&audit_history(200..230), false).await;
    assert_eq!(holders("page203 ").await, json!(["s1/memory"]));
    app.post("/compact", json!({"messages": [], "token_budget": 100, "metadata": {}}))
        .await
        .invalid("`metadata` is for a recorded session: also send `record` true");
}

#[tokio::test]
async fn a_hit_gives_its_offset_in_a_long_turn() {
    let app = TestApp::start().await;
    for filler in [2000, 400_000] {
        let long =
            format!("{}the lighthouse keeper resigned {}", "naïve ".repeat(filler), "filler ".repeat(300));
        app.store("s1", &chat(&[&long])).await;
        let hit = app.post("/session_search", json!({"session_id": "s1", "query": "lighthouse"})).await.ok()
            ["hits"][0]
            .take();
        let path = format!(
            "/session_expand?session_id=s1&message_index=0&parts=true&max_chars=600&start_char={}",
            hit["start_char"]
        );
        let page = app.get(&path).await.ok();
        assert!(text(&page["turns"][0]["text"]).starts_with(text(&hit["text"])), "{page}");
        assert_eq!(page["turns"][0]["parts"][0]["text"], page["turns"][0]["text"]);
        assert_eq!(page["next_char"], number(&hit["start_char"]) + 600);
    }
    app.get("/session_expand?session_id=s1&message_index=0&start_char=9000000")
        .await
        .invalid("`start_char` 9000000 is past the end of turn 0");
}

#[tokio::test]
async fn tools_are_listed_in_each_providers_format_and_a_wrong_call_is_an_error_result() {
    let app = TestApp::start().await;
    let first =
        async |format: &str| app.get(&format!("/tools?format={format}")).await.ok()["tools"][0].take();
    let schema = first("anthropic").await["input_schema"].take();
    assert_eq!(schema["required"], json!(["query"]));
    assert_eq!(
        (&first("openai").await["function"]["parameters"], &first("responses").await["parameters"]),
        (&schema, &schema)
    );
    app.get("/tools?format=gemini")
        .await
        .invalid("`format`: unknown value `gemini`, expected one of `openai`, `responses`, `anthropic`");
    app.post("/tools/forget", json!({})).await.problem(404, "not_found");

    let reader =
        app.with_key(&app.data.key(&["create", "--tenant=acme", "--user=ann", "--read-only"]).await.out);
    let mistake = eventually("the key is known", async || {
        Some(reader.post("/tools/session_search", json!({"query": "x"})).await)
            .filter(|reply| reply.status == 200)
    });
    let mistake = mistake.await.json();
    assert_eq!(
        mistake,
        json!({
            "text": "missing field `session_id`. Correct that argument and call again.",
            "is_error": true,
        })
    );
}

#[tokio::test]
async fn recording_agrees_with_other_writes_to_the_session() {
    let app = TestApp::start().await;
    let record = async |session: &str, messages: &[Value]| {
        let request = json!({"messages": messages, "token_budget": 1000, "record": true});
        app.in_session(session).post("/compact", request).await.ok();
        number(&app.get(&format!("/sessions/{session}")).await.ok()["turn_count"])
    };
    let talk = chat(&["Again?", "Yes.", "Again?", "Yes.", "Again?", "Yes.", "Again?"]);
    assert_eq!(record("a", &talk[..1]).await, 1);
    app.post("/sessions/a/turns", json!({"turns": [talk[1]]})).await.ok();
    assert_eq!([record("a", &talk[..3]).await, record("a", &talk[..5]).await], [3, 5]);
    app.store("a", &talk[..1]).await;
    assert_eq!(record("a", &talk).await, 7);

    let compact = json!({"messages": audit_history(0..30), "token_budget": 1000});
    let compacted = app.in_session("b").post("/compact", compact).await.ok()["messages"].take();
    app.store("b", &audit_history(0..30)).await;
    assert_eq!(record("b", list(&compacted)).await, 62);
}

#[tokio::test]
async fn clearing_goes_by_the_providers_count_also_where_that_is_lower() {
    let app = TestApp::start().await;
    let steps = (0..40).flat_map(|n| step(MessageFormat::Chat, n));
    let messages: Vec<_> = MessageFormat::Chat.opening("Read it all.").into_iter().chain(steps).collect();
    let count = async |messages: Value| {
        number(
            &app.post("/compact", json!({"messages": messages, "token_budget": 999_999})).await.ok()["tokens_before"],
        )
    };
    let own = count(json!(messages)).await;
    for tenths in [6, 8] {
        let measured = json!({"messages": messages.len(), "tokens": own * tenths / 10});
        let request =
            json!({"messages": messages, "token_budget": 8000, "clear_results": true, "measured": measured});
        let mut answer = app.post("/compact", request).await.ok();
        let real = count(answer["messages"].take()).await * tenths / 10;
        assert!(answer["summary"].is_null() && real <= number(&answer["tokens_after"]), "{real} {answer}");
    }
}
