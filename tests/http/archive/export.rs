//! Exporting everything, and importing the export.

use serde_json::{Value, json};

use crate::support::{Client, Data, Folder, Model, Prompt, Protocol, TestApp, chat, example, list, text};

/// What an import says of the two sessions whose turns differ from the export's.
const CLASHES: &str = "TMP/a.jsonl:2: `clash` has other turns here than in the export, and stays as it is\n\
                       TMP/a.jsonl:5: `grown` has other turns here than in the export, and stays as it is";

fn long_history() -> Value {
    let mut messages = chat(&["Move booking ZFA04Y to 12 May.", &"It is moved. ".repeat(400)]);
    messages.extend(chat(&["And the hotel?"]));
    json!({"messages": messages, "token_budget": 600})
}

/// The requests that leave something in every namespace. Sent again, they find what they left.
async fn use_everything(client: &Client) -> Vec<Value> {
    let requests = [
        ("/sessions/checkout/summary", json!({})),
        ("/sessions/checkout/context", json!({"token_budget": 400})),
        ("/summarize", json!({"turns": chat(&["Book the ferry for Friday."]), "pinned": ["Never fly."]})),
        ("/compact", long_history()),
        ("/trajectory/summarize", example("requests/trajectory.json")),
    ];
    let mut answers = Vec::new();
    for (path, body) in requests {
        let mut answer = client.post(path, body).await.ok();
        answer["usage"].take();
        answers.push(answer);
    }
    answers
}

/// All that can be read.
async fn contents(client: &Client) -> Vec<Value> {
    let mut contents = vec![client.get("/sessions").await.ok(), client.find("ferry pool").await];
    for namespace in ["conversation_session", "rolling_summary", "trajectory"] {
        for child in list(&client.post("/drill_tree", json!({"node_id": namespace})).await.ok()["children"]) {
            let root =
                client.post("/drill_tree", json!({"node_id": child["node_id"], "depth": "full"})).await.ok();
            if !child["source_ref"].is_null() {
                contents.push(client.turns_of(text(&root["metadata"]["item_id"])).await);
            }
            contents.push(root);
        }
    }
    contents
}

#[tokio::test]
async fn an_export_from_sqlite_gives_the_same_sessions_summaries_and_memory_without_a_model_call() {
    let model = Model::start(Protocol::OpenAi).await;
    let (source, target) = (TestApp::on(Data::sqlite(), &model.flags()).await, model.app(&[]).await);
    source.store("checkout", &chat(&["Replaced later"])).await;
    source.put("/sessions/checkout", example("checkout-timeouts.json")).await.ok();
    source.store("empty", &[]).await;
    source.store("long", &chat(&[&"ferry \"ü\" ".repeat(200_000)[..]; 3])).await;
    let answers = use_everything(&source).await;
    source.as_owner("acme", "bob").store("foreign", &chat(&["Classified"])).await;
    let exported = source.recap(&["export"]).await.ok();
    assert!(!exported.contains("Classified"));

    model.respond_with(Prompt::succeed);
    let folder = Folder::with("export.jsonl", exported);
    for _ in ["first", "repeated"] {
        target.import(&folder).await.prints("Imported 3 sessions with 24 turns from 1 file.\n");
        assert_eq!(contents(&target).await, contents(&source).await);
    }
    assert_eq!(use_everything(&target).await, answers);
    assert_eq!(model.requests().len(), 0);
}

#[tokio::test]
async fn an_import_overwrites_nothing_and_says_what_is_wrong_with_the_file() {
    let (source, target) = (TestApp::start().await, TestApp::start().await);
    for session in ["clash", "grown", "fine"] {
        source.store(session, &chat(&["About otters."])).await;
        source.summarize(session).await;
    }
    target.store("clash", &chat(&["About herons."])).await;
    target.store("grown", &chat(&["About otters.", "And more."])).await;
    let exported = source.get("/export").await.text;
    target
        .import(&Folder::with("a.jsonl", &exported))
        .await
        .fails_with(&format!("{CLASHES}\nrecap: 2 problems, listed above"));
    for (session, status) in [("clash", "pending"), ("grown", "pending"), ("fine", "ok")] {
        assert_eq!(target.get(&format!("/sessions/{session}")).await.ok()["status"], status);
    }

    target
        .put(
            "/sessions/fine",
            json!({"turns": chat(&["About otters."]), "title": "New", "metadata": {"new": "yes"}}),
        )
        .await
        .ok();
    target.post("/sessions/fine/summary", json!({"force": true})).await.ok();
    let before = contents(&target).await;
    target
        .import(&Folder::with("a.jsonl", &exported))
        .await
        .fails_with(&format!("{CLASHES}\nrecap: 2 problems, listed above"));
    assert_eq!(contents(&target).await, before);

    let (cut, _) = exported.trim_end().rsplit_once('\n').unwrap();
    target.import(&Folder::with("a.jsonl", cut)).await.fails_with(&format!(
        "{CLASHES}\n\
         TMP/a.jsonl: this export was cut short: it has no `end` record\n\
         recap: 3 problems, listed above"
    ));
    target
        .import(&Folder::with("a.jsonl", exported.replace("\"format\":2", "\"format\":3")))
        .await
        .fails_with(
            "recap: stopped at TMP/a.jsonl; the same command goes on from there: this export has \
             `format` 3, from a newer release: upgrade recap",
        );
    target.import(&Folder::with("a.jsonl", exported.replace("\"level\":1", "\"level\":0"))).await.fails_with(
        &format!(
            "{CLASHES}\n\
             TMP/a.jsonl:9: `nodes` has a node with an impossible number, level or span\n\
             recap: 3 problems, listed above"
        ),
    );
}
