//! The Python programs in `examples/`, with their real frameworks.

use serde_json::json;

use crate::support::{Answer, CommandOutput, Reaction, TestApp, Upstream, UpstreamRequest, python, strings};

const ORDERS: usize = 40;

#[tokio::test]
#[ignore = "needs Python"]
async fn the_python_example_runs_an_agent_loop_within_its_budget() {
    let app = TestApp::start().await;
    let printed = CommandOutput::of(python("examples/agent_loop.py").env("RECAP_URL", &app.url)).await.ok();
    assert!(
        ["compacted", "Never issue a refund", "recalled: ORD-1003"]
            .iter()
            .all(|words| printed.contains(words)),
        "{printed}"
    );
}

/// Looks at each order, searches where the summary points, and answers with what that gave.
fn auditor(seen: &UpstreamRequest) -> Reaction {
    let call = |tool, input| {
        Reaction::Say(Answer {
            text: "Next.".into(),
            calls: vec![(format!("c{}", seen.ordinal), tool, input)],
        })
    };
    let texts: Vec<_> = seen.messages().iter().flat_map(strings).collect();
    match seen.ordinal {
        n @ ..ORDERS => call("get_order", json!({"number": 1000 + n})),
        ORDERS => {
            let memory = texts.iter().find_map(|text| text.split("session_id \"").nth(1)?.split('"').next());
            call("session_search", json!({"session_id": memory, "query": "damaged", "top_k": 1}))
        }
        _ => Reaction::say(
            texts.iter().rfind(|text| text.contains("\"hits\"")).unwrap_or(&"Nothing came back."),
        ),
    }
}

#[tokio::test]
#[ignore = "needs Python with the packages in examples/requirements.txt"]
async fn each_framework_loads_what_is_compacted_and_recalls_what_was_evicted() {
    let (app, model) = (TestApp::start().await, Upstream::start().await);
    for framework in ["langchain", "openai_agents", "pydantic_ai"] {
        model.respond_with(auditor);
        let settings =
            [("RECAP_URL", &*app.url), ("OPENAI_BASE_URL", &model.url), ("OPENAI_API_KEY", "none")];
        let printed =
            CommandOutput::of(python(&format!("examples/with_{framework}.py")).envs(settings)).await.ok();
        assert!(printed.contains("ORD-1003 was damaged in transit"), "{framework}: {printed}");

        let seen = model.requests();
        let last = &seen[seen.len() - 1];
        assert!(seen.len() == ORDERS + 2 && last.messages().len() < ORDERS, "{framework}");
        assert_eq!(last.body.to_string().matches("You audit orders.").count(), 1, "{framework}");
        let owner = app.as_owner("local", "local");
        let turns = owner.turns_of(&format!("audit-{framework}")).await.to_string();
        assert_eq!(
            (turns.matches("delivered on time").count(), turns.matches("[Summary of").count()),
            (ORDERS - 1, 0),
            "{framework}"
        );
    }
}
