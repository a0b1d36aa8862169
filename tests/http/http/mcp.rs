//! The tools over MCP.

use serde_json::{Value, json};

use crate::support::{Client, CommandOutput, Home, Reply, TestApp, chat, column, list, python, text};

const QUESTION: &str = "when does the airline need passport names?";

async fn rpc(client: &Client, method: &str, params: Value) -> Reply {
    let client =
        client.with("Accept", "application/json, text/event-stream").with("Content-Type", "application/json");
    client.post("/mcp", json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})).await
}

/// The tool's answer, or what it says to do instead.
async fn call(client: &Client, tool: &str, arguments: Value) -> Result<Value, String> {
    let result =
        rpc(client, "tools/call", json!({"name": tool, "arguments": arguments})).await.ok()["result"].take();
    let said = text(&result["content"][0]["text"]);
    if result["isError"] == true {
        Err(said.to_owned())
    } else {
        Ok(serde_json::from_str(said).unwrap_or(said.into()))
    }
}

#[tokio::test]
async fn every_tool_takes_each_argument_that_it_lists_and_shows_only_the_callers_data() {
    let app = TestApp::with_examples().await;
    let tools = rpc(&app, "tools/list", json!({})).await.ok()["result"]["tools"].take();
    assert_eq!(list(&tools).len(), 8);
    let samples = json!({
        "query": QUESTION, "session_id": "offsite-planning", "node_id": "conversation_session:offsite-planning",
        "message_index": 5, "since": "2020-01-01", "until": "2030-01-01", "metadata": {"project": "team"},
        "exclude_sessions": ["other"], "drill": true, "cursor": "1", "start_char": 0, "project": "team",
    });
    for tool in list(&tools) {
        let sample = |(name, schema): (&String, &Value)| {
            let choices = [&samples[name], &schema["default"], &schema["enum"][0]];
            (name.clone(), choices.into_iter().find(|choice| !choice.is_null()).unwrap().clone())
        };
        // None of these sessions changed a file.
        let properties = tool["inputSchema"]["properties"].as_object().unwrap().iter();
        let mut arguments: Value = properties.filter(|(name, _)| *name != "file").map(sample).collect();
        if tool["name"] == "session_list" {
            arguments["cursor"] = format!("{0}_{0}", i64::MAX).into();
        }
        let answer = call(&app, text(&tool["name"]), arguments.clone()).await.unwrap().to_string();
        let secret =
            if ["session_list", "report"].contains(&text(&tool["name"])) { "Lisbon" } else { "Berlin" };
        assert!(answer.contains(secret) && answer.len() < 5000 && !answer.contains("null"), "{answer}");
        let foreign = call(&app.as_owner("acme", "bob"), text(&tool["name"]), arguments).await;
        assert!(!format!("{foreign:?}").contains(secret));
        assert_eq!(tool["annotations"]["readOnlyHint"], true);
    }
}

#[tokio::test]
async fn an_error_or_an_empty_result_says_what_to_try() {
    let app = TestApp::with_examples().await;
    for (tool, arguments, advice) in [
        (
            "session_summary_get",
            json!({"session_id": "nope"}),
            "this owner has no session `nope`. Take the id from a summary_search result, or from \
             session_list.",
        ),
        (
            "session_expand",
            json!({"session_id": "offsite-planning", "message_index": 99}),
            "`message_index` 99 is past the end: `offsite-planning` has 12 turns, from 0. Correct that \
             argument and call again.",
        ),
        ("summary_search", json!({}), "missing field `query`. Correct that argument and call again."),
        (
            "summary_search",
            json!({"query": "pool", "method": "semantic"}),
            "RECAP_EMBED_MODEL is off; `method` keyword works meanwhile. Call again without `method`.",
        ),
    ] {
        let error = call(&app, tool, arguments).await.unwrap_err();
        assert_eq!(error, advice);
    }
    assert_eq!(
        call(&app, "context_search", json!({"query": "quokka"})).await.unwrap()["hint"],
        "Nothing matched. Try other or fewer words and no filters, or session_list."
    );
    assert_eq!(
        rpc(&app, "tools/call", json!({"name": "nope"})).await.json()["error"]["message"],
        "there is no such tool; start with summary_search"
    );
}

#[tokio::test]
async fn ids_and_metadata_named_like_omitted_fields_are_kept() {
    let app = TestApp::start().await;
    app.put("/sessions/score", json!({"turns": chat(&["About otters."]), "metadata": {"level": "2"}}))
        .await
        .ok();
    let found = call(&app, "summary_search", json!({"query": "otters"})).await.unwrap();
    assert_eq!(column(&found["drilled"]["score"]["hits"], "text"), json!(["About otters."]));
    assert_eq!(found["candidate_items"][0]["metadata"], json!({"level": "2"}));
}

#[tokio::test]
async fn mcp_needs_the_same_identity_and_keys_as_the_routes() {
    let app = TestApp::with_examples().await;
    rpc(&app.without("X-User-Id"), "tools/list", json!({})).await.problem(401, "identity_required");
    let key = app.data.key(&["create", "--tenant=acme", "--user=ann", "--read-only"]).await.ok();
    let app = app.restart(&[]).await;
    rpc(&app, "tools/list", json!({})).await.problem(401, "unauthorized");
    let remote = app.with_key(&key).with("Host", "recap.example.com");
    let found = call(&remote, "summary_search", json!({"query": QUESTION})).await.unwrap();
    assert_eq!(found["candidate_items"][0]["item_id"], "offsite-planning");
}

#[tokio::test]
async fn transport_errors_use_the_error_format() {
    let app = TestApp::start().await;
    for reply in [app.get("/mcp").await, app.delete("/mcp").await] {
        reply.problem(405, "method_not_allowed");
        assert_eq!(reply.headers["allow"], "POST");
    }
    app.post("/mcp", json!({})).await.problem(406, "not_acceptable");
    let client = app.with("Accept", "application/json, text/event-stream");
    client.post("/mcp", json!({})).await.problem(415, "unsupported_media_type");
    rpc(&app, "tools/list", json!({"padding": " ".repeat(20 << 20)})).await.problem(413, "too_large");

    for reply in [
        client.with("Content-Type", "application/json").post("/mcp", json!([1])).await,
        rpc(&app, "tools/call", json!({"name": "drill_tree", "arguments": []})).await,
        rpc(&app, "initialize", json!({"capabilities": 1})).await,
    ] {
        let said = text(&reply.json()["error"]["message"]).to_owned();
        assert!(!["enum", "struct", "a map", "sequence"].iter().any(|word| said.contains(word)), "{said}");
    }
}

#[tokio::test]
async fn only_the_servers_own_and_the_listed_origins_may_call() {
    let app = TestApp::with(&["--trust-headers", "--cors-origins=https://app.example.com"]).await;
    let from = async |origin| {
        rpc(&app.with("Host", "recap.example.com").with("Origin", origin), "tools/list", json!({})).await
    };
    for origin in
        ["https://app.example.com", "https://recap.example.com", "http://localhost:6274", "http://[::1]"]
    {
        from(origin).await.ok();
    }
    for origin in ["https://other.example", "http://app.example.com", "http://localhost.example", "null", ""]
    {
        from(origin).await.problem(403, "forbidden");
    }
    app.with("Origin", "https://other.example").get("/nowhere").await.problem(404, "not_found");
}

#[tokio::test]
#[ignore = "needs Python with the `mcp` package"]
async fn the_official_python_client_goes_from_a_question_to_the_raw_turn() {
    let app = TestApp::with_examples().await;
    let home = Home::new().await;
    let export = home.folder.write("export.jsonl", app.get("/export").await.text);
    home.recap(&["import", export.to_str().unwrap()]).await.ok();
    for server in [&format!("{}/mcp", app.url), env!("CARGO_BIN_EXE_recap")] {
        let printed =
            CommandOutput::of(python("tests/mcp_client.py").args([server, QUESTION]).envs(home.settings()))
                .await
                .ok();
        let tools = "context_search drill_tree report session_expand session_list session_search session_summary_get summary_search\n";
        assert!(printed.starts_with(tools) && printed.contains("by 20 February"), "{printed}");
    }
}

#[tokio::test]
async fn a_search_is_short_unless_asked_and_ids_may_be_cut_short() {
    let app = TestApp::with_examples().await;
    let long = format!(
        "{} The otters are in the harbour. {}",
        "Filler comes first. ".repeat(40),
        "More follows. ".repeat(40)
    );
    app.put("/sessions/long-one", json!({"turns": chat(&[&long]), "metadata": {"project": "zoo"}}))
        .await
        .ok();
    let hit = async |arguments| call(&app, "context_search", arguments).await.unwrap()["hits"][0].clone();
    let short = hit(json!({"query": "otters", "project": "zoo", "since": "7d"})).await;
    assert!(text(&short["text"]).len() == 240 && text(&short["text"]).contains("otters"), "{short}");
    let from =
        json!({"session_id": "long", "message_index": 0, "span": 0, "start_char": short["start_char"]});
    let read = call(&app, "session_expand", from).await.unwrap();
    assert!(text(&read["turns"][0]["text"]).starts_with(text(&short["text"])), "{read}");
    assert!(text(&hit(json!({"query": "otters", "max_chars": 0})).await["text"]).len() > 400);
    assert!(hit(json!({"query": "otters", "project": "team"})).await.is_null());
    assert!(hit(json!({"query": "otters", "until": "yesterday"})).await.is_null());

    let listed = call(&app, "session_list", json!({"project": "team"})).await.unwrap();
    assert_eq!(column(&listed["sessions"], "session_id"), json!(["offsite-planning"]));
    let node = call(&app, "drill_tree", json!({"node_id": "conversation_session:off"})).await.unwrap();
    assert_eq!(node["node_id"], "conversation_session:offsite-planning");
}
