//! A composition that recap does not come with.

use recap::{
    engine::Options,
    error::Result,
    model::{Identity, Owner, Role, Turn},
    store::NewTurn,
    summarize::{DurableStore, Layered, Rewrite, Source, Transcript},
    text::Redactor,
};
use serde_json::json;

use crate::support::{TestApp, chat, column};

struct Tickets;

impl Source for Tickets {
    /// A ticket's number and comments.
    type Input = (u32, Vec<&'static str>);
    type Material = Transcript;

    fn size((_, comments): &Self::Input) -> usize {
        comments.concat().len()
    }

    fn render(&self, (number, comments): Self::Input, redactor: &Redactor) -> Result<Transcript> {
        let turns = comments
            .into_iter()
            .map(|comment| NewTurn::redacted(Turn::new(Role::User, comment), redactor))
            .collect();
        Ok(Transcript {
            item: format!("ticket-{number}").parse().unwrap(),
            turns: Some(turns),
            rewrite: Rewrite::Never,
        })
    }
}

#[tokio::test]
async fn a_new_durable_composition_is_found_walked_and_read() {
    let app = TestApp::start().await;
    let tickets =
        app.app.summarizing.compose(Tickets, Layered, DurableStore::claim(&app.app.store, "ticket").unwrap());
    let identity = Identity {
        owner: Owner::new("acme".parse().unwrap(), "ann".parse().unwrap()),
        session: None,
        run: None,
    };
    let comments = vec!["The label printer jams on every third label.", "We replaced the printer's roller."];
    tickets.run(identity, Options::default(), (7, comments.clone())).await.unwrap();
    app.store("s1", &chat(&["Which roller do I order?"])).await;

    let found = app.post("/summary_search", json!({"query": "roller", "scope": "ticket"})).await.ok();
    assert_eq!(column(&found["candidate_items"], "drill_node_id"), json!(["ticket:ticket-7"]));
    let topic =
        app.post("/drill_tree", json!({"node_id": found["stage1_hits"][0]["drill_node_id"]})).await.ok();
    assert_eq!((&topic["parent_id"], &topic["metadata"]["level"]), (&json!("ticket:ticket-7"), &json!(1)));
    assert_eq!(
        column(&app.get("/drill_tree?node_id=ticket").await.ok()["children"], "node_id"),
        json!(["ticket:ticket-7"])
    );
    assert_eq!(column(&app.turns_of("ticket-7").await, "text"), json!(comments));
    app.put("/sessions/ticket-7", json!({"turns": []})).await.problem(409, "conflict");
}

#[tokio::test]
async fn a_namespace_that_is_taken_or_malformed_is_refused() {
    let app = TestApp::start().await;
    for (namespace, detail) in [
        ("trajectory", "two compositions claim the namespace `trajectory`"),
        ("a:b", "namespace `a:b` must be lower-case letters and `_`"),
    ] {
        assert_eq!(DurableStore::claim(&app.app.store, namespace).err().unwrap().detail, detail);
    }
}
