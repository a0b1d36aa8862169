//! What the proxy and `record` store: beside a log, for clients that rewrite their history, and without a session id.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::{
    Answer, ClaudeConversation, Client, Folder, Reaction, TestApp, Upstream, chat, column, lines, list, text,
    turn_lines, with_field,
};

const CHAT: &str = "/v1/chat/completions";

async fn session_ids(client: &Client) -> Value {
    column(&client.get("/sessions").await.ok()["sessions"], "session_id")
}

#[tokio::test]
async fn a_log_and_the_proxy_share_one_session_whichever_comes_first() {
    for (log_first, subagent) in [(false, None), (true, None), (false, Some("a1")), (true, Some("a1"))] {
        let (upstream, app) = Upstream::with_proxy(&[]).await;
        let (mut agent, folder) =
            (ClaudeConversation { subagent, ..ClaudeConversation::new("cc") }, Folder::new());
        for n in 0..3 {
            agent.ask(&format!("Question {n}?"));
            let calls =
                ["a", "b"].map(|side| (format!("call{n}{side}"), "Read", json!({"file": side}))).into();
            for said in
                [Answer { text: format!("Looking {n}."), calls }, Answer::text(&format!("Answer {n}."))]
            {
                let request = agent.answer(&said);
                folder.write("cc.jsonl", lines(&agent.log));
                if log_first {
                    app.import(&folder).await.ok();
                }
                agent.send((&upstream, &app), request, said).await;
            }
            folder.write("cc.jsonl", lines(&agent.log) + "\n");
            app.import(&folder).await.ok();
        }
        let id = match subagent {
            None => "cc",
            Some(_) if log_first => "agent-a1",
            Some(_) => "cc-agent-a1",
        };
        assert_eq!(session_ids(&app).await, json!([id]));
        let stored = turn_lines(&app, id).await.concat();
        for said in ["Question #?", "Looking #.", "Read call#a.", "Read call#b.", "Answer #."] {
            let counts = ["0", "1", "2"].map(|n| stored.matches(&said.replace('#', n)).count());
            assert_eq!(counts, [1; 3], "{said} in {stored}");
        }
        let metadata = app.get(&format!("/sessions/{id}")).await.ok()["metadata"].take();
        assert!(metadata["project"] == "ferry" && metadata["input_tokens"].is_string(), "{metadata}");
        assert_eq!(app.delete("/sessions/cc").await.status, 204);
        assert_eq!(session_ids(&app).await, json!([]));
    }
}

#[tokio::test]
async fn a_fresh_system_message_before_each_question_is_stored_once_as_is_all_else() {
    let (upstream, app) = Upstream::with_proxy(&[]).await;
    upstream.respond_with(|seen| Reaction::say(&format!("Answer {}.", seen.ordinal)));
    let (mut history, mut expected) = (Vec::new(), Vec::new());
    for n in 0..30 {
        let (found, question) = (format!("Passage {n}."), format!("Question {n}?"));
        let newest =
            [json!({"role": "system", "content": found}), json!({"role": "user", "content": question})];
        let mut answer = app.post(CHAT, json!({"messages": ([&history[..], &newest].concat())})).await.ok();
        history.extend([newest[1].clone(), answer["choices"][0]["message"].take()]);
        expected.extend([found, question, format!("Answer {n}.")]);
    }
    assert_eq!(column(&app.turns_of("s1").await, "text"), json!(expected));
}

#[tokio::test]
async fn each_answer_to_a_repeated_question_is_stored() {
    let (upstream, app) = Upstream::with_proxy(&[]).await;
    for answer in ["all fine", "disk is full", "all fine"] {
        upstream.respond_with(move |_| Reaction::say(answer));
        app.post(CHAT, json!({"messages": chat(&["status?"])})).await.ok();
    }
    assert_eq!(
        column(&app.turns_of("s1").await, "text"),
        json!(["status?", "all fine", "disk is full", "all fine"])
    );
}

#[tokio::test]
async fn an_edited_message_is_kept_and_found_but_no_longer_counts() {
    let app = TestApp::start().await;
    let (old, new) = (
        "Book the flight to Paris. Never fly overnight.",
        "Book the train to Rome. Always sit by the window.",
    );
    let filler = "Here are the timetables. ".repeat(60);
    let record = async |said: &[&str]| {
        let messages = chat(&[&["Hello", "Hello. Where to?"], said].concat());
        app.post("/compact", json!({"messages": messages, "token_budget": 9000, "record": true})).await.ok();
        let context = app.post("/sessions/s1/context", json!({"token_budget": 300})).await.text;
        [
            context,
            app.get("/briefing?session_id=s1").await.text,
            app.summarize("s1").await["facts"].to_string(),
        ]
    };
    let tells_of = |told: [String; 3]| told.map(|told| (told.contains("Paris"), told.contains("Rome")));
    assert_eq!(tells_of(record(&[old, &filler, "Thanks."]).await), [(true, false); 3]);
    assert_eq!(tells_of(record(&[new]).await), [(false, true); 3]);
    assert_eq!(app.find("overnight").await, json!(["s1"]));
    assert_eq!(
        tells_of(record(&[old, &filler, "Thanks.", "Anything else?", "No."]).await),
        [(true, false); 3]
    );
    assert_eq!(app.get("/sessions/s1").await.ok()["turn_count"], 8);
}

/// Sends `history` and one more message without a session id, and gives the session's id.
async fn send_without_id(client: &Client, history: &mut Vec<Value>, words: &str, beside: &Value) -> String {
    history.push(json!({"role": "user", "content": words}));
    let reply = client
        .without("X-Session-Id")
        .post(CHAT, with_field(beside.clone(), "messages", json!(history)))
        .await;
    history.push(reply.ok()["choices"][0]["message"].take());
    reply.headers["x-recap-session"].to_str().unwrap().to_owned()
}

#[tokio::test]
async fn chats_without_an_id_that_open_alike_are_separate_sessions() {
    let (_upstream, app) = Upstream::with_proxy(&[]).await;
    let (mut chats, mut ids) = (vec![Vec::new(); 30], Vec::new());
    for words in ["hi", "Send it to street#.", "Thanks."] {
        let sent = chats.iter_mut().enumerate().map(async |(n, history)| {
            send_without_id(&app, history, &words.replace('#', &n.to_string()), &json!({})).await
        });
        ids = futures_util::future::join_all(sent).await;
    }
    assert_eq!(list(&session_ids(&app).await).len(), 30);
    for (id, history) in ids.iter().zip(&chats) {
        assert_eq!(column(&app.turns_of(id).await, "text"), column(&json!(history), "content"));
    }
}

#[tokio::test]
async fn a_chat_without_an_id_is_continued_only_by_its_own_user_and_history() {
    let (_upstream, app) = Upstream::with_proxy(&[]).await;
    let callers = [
        json!({"user": "a"}),
        json!({"user": "b"}),
        json!({"safety_identifier": "c"}),
        json!({"metadata": {"user_id": "d"}}),
    ];
    let (mut opened, mut ids) = (Vec::new(), Vec::new());
    for caller in &callers {
        opened.clear();
        ids.push(send_without_id(&app, &mut opened, "hi", caller).await);
    }
    // A client may change the answer that it sends back, and tell the time in its system prompt.
    opened[1]["content"] = json!("Hello!");
    opened.insert(0, json!({"role": "system", "content": "It is noon."}));
    for (caller, id) in callers.iter().zip(&ids) {
        let mut history = opened[1..].to_vec();
        assert_eq!(&send_without_id(&app, &mut history, "Plan a trip.", caller).await, id);
        history.insert(0, opened[0].clone());
        assert_eq!(&send_without_id(&app, &mut history, "To Rome.", caller).await, id);
    }
    let branch = send_without_id(&app, &mut opened, "Plan a meal.", &callers[0]).await;
    assert_eq!(ids.iter().chain([&branch]).collect::<BTreeSet<_>>().len(), 5);
    assert!(list(&app.turns_of(&branch).await).iter().all(|turn| !text(&turn["text"]).contains("Rome")));
}
