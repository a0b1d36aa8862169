//! From a question to its turn: the search routes, their filters and the tree walk.

use serde_json::{Value, json};

use crate::support::{Client, TestApp, chat, column, list, text};

async fn assert_question_leads_to_its_turn(client: &Client) {
    let found = client
        .post("/summary_search", json!({"query": "when does the airline need passport names?"}))
        .await
        .ok();
    let topic =
        client.post("/drill_tree", json!({"node_id": found["stage1_hits"][0]["drill_node_id"]})).await.ok();
    assert_eq!(topic["metadata"]["source_ref"], json!({"span_start": 4, "span_end": 7}));
    assert_eq!(topic["parent_id"], "conversation_session:offsite-planning");
    let item = text(&found["candidate_items"][0]["item_id"]);
    let hit = &found["drilled"][item]["hits"][0];
    assert_eq!(hit["drill_node_id"], topic["node_id"]);
    let read = client
        .post(
            "/session_expand",
            json!({"session_id": item, "message_index": hit["message_index"], "span": 0}),
        )
        .await
        .ok();
    assert_eq!(
        read["turns"][0]["text"],
        "Nine seats are on hold under group booking ZFA04Y. The airline needs the passport names by 20 \
         February, or the seats are released."
    );
}

fn highlighted(hit: &Value) -> Vec<String> {
    let bounds: Vec<[usize; 2]> = serde_json::from_value(hit["highlights"].clone()).unwrap();
    bounds.iter().map(|[start, end]| text(&hit["text"]).chars().take(*end).skip(*start).collect()).collect()
}

#[tokio::test]
async fn a_question_leads_to_its_turn_after_a_restart_whatever_became_of_the_index() {
    let mut app = TestApp::with_examples().await;
    assert_question_leads_to_its_turn(&app).await;
    let untouched = |_: &std::path::Path| {};
    let removed = |data: &std::path::Path| std::fs::remove_dir_all(data.join("index")).unwrap();
    let damaged = |data: &std::path::Path| {
        let files =
            walkdir::WalkDir::new(data.join("index")).into_iter().map(|entry| entry.unwrap().into_path());
        for file in files.filter(|file| file.extension().is_some_and(|extension| extension == "idx")) {
            let mut bytes = std::fs::read(&file).unwrap();
            bytes[10..60].fill(0xff);
            std::fs::write(file, bytes).unwrap();
        }
    };
    for meanwhile in [untouched, removed, damaged] {
        app = app.restart_after(&[], meanwhile).await;
        assert_question_leads_to_its_turn(&app).await;
    }
}

#[tokio::test]
async fn every_write_is_found_at_once_and_a_hit_in_unsummarized_turns_points_at_the_root() {
    let app = TestApp::with_examples().await;
    for (at, word) in ["quokka", "axolotl", "pangolin"].into_iter().enumerate() {
        app.post("/sessions/offsite-planning/turns", json!({"turns": chat(&[word])})).await.ok();
        let hits = app.get(&format!("/context_search?query={word}")).await.ok()["hits"].take();
        assert_eq!(column(&hits, "message_index"), json!([12 + at]));
        assert_eq!(hits[0]["drill_node_id"], "conversation_session:offsite-planning");
    }
    assert_eq!(app.post("/ir_index", json!({})).await.ok()["documents"], 21 + 15 + 4 + 4);
    assert_eq!(app.find("pangolin").await, json!(["offsite-planning"]));
}

#[tokio::test]
async fn any_string_is_a_query_and_code_and_cjk_are_found() {
    let app = TestApp::with_examples().await;
    app.store("cjk", &chat(&["我们用Redis做缓存。", "東京の会議は明日です。"])).await;
    for query in ["\"", "a AND (", "*", "\\", "title:x^2", "\"the\" \"\"", "'; DROP TABLE turns; --", "😀"]
    {
        app.post("/summary_search", json!({"query": query})).await.ok();
    }
    for query in ["src/db/pool.rs", "pool.rs", "ops-7731", "4be19c7", "DB_POOL_SIZE"] {
        assert_eq!(app.find(query).await[0], "checkout-timeouts", "{query}");
    }
    for query in ["缓存", "redis", "会議", "京"] {
        assert_eq!(app.find(query).await, json!(["cjk"]), "{query}");
    }
    assert_eq!(app.find("ALCANTARA").await, json!(["offsite-planning"]));
}

#[tokio::test]
async fn an_excerpt_shows_a_match_deep_in_a_huge_turn() {
    let app = TestApp::start().await;
    let filler = "größere Mengen Füllung ".repeat(20_000);
    app.store("s1", &chat(&[&format!("{filler}the Zeppelins landed {filler}")])).await;
    let hit =
        app.post("/session_search", json!({"session_id": "s1", "query": "zeppelin"})).await.ok()["hits"][0]
            .take();
    assert_eq!((highlighted(&hit), &hit["truncated"]), (vec!["Zeppelins".to_owned()], &json!(true)));
    assert!((400..=500).contains(&text(&hit["text"]).chars().count()));
    let cut = app.get("/session_expand?session_id=s1&message_index=0&max_chars=7").await.ok();
    assert_eq!((&cut["turns"][0]["text"], &cut["turns"][0]["truncated"]), (&json!("größere"), &json!(true)));
}

#[tokio::test]
async fn a_phrase_ranks_first_with_or_without_quotes() {
    let app = TestApp::start().await;
    app.store("scattered", &chat(&["The size of a pool, the size of any pool.", "Size of pool?"])).await;
    app.store(
        "exact",
        &chat(&["After a long and winding look at many other things we lowered the size of the pool."]),
    )
    .await;
    assert_eq!(app.find("the pool and its size").await[0], "scattered");
    assert_eq!(app.find("size of the pool").await[0], "exact");
    let hits =
        app.post("/context_search", json!({"query": "\"size of the pool\""})).await.ok()["hits"].take();
    assert_eq!(
        (&hits[0]["item_id"], highlighted(&hits[0])),
        (&json!("exact"), vec!["size of the pool".to_owned()])
    );
}

#[tokio::test]
async fn filters_apply_before_top_k() {
    let app = TestApp::start().await;
    for day in 1..=9 {
        let turns = json!([{"role": "user", "content": "kiln ".repeat(day), "timestamp": format!("2026-03-0{day}T12:00:00Z")}]);
        app.put(&format!("/sessions/d{day}"), json!({"turns": turns, "metadata": {"day": day.to_string()}}))
            .await
            .ok();
    }
    app.in_session("d9").post("/summarize", json!({"turns": chat(&["kiln"])})).await.ok();
    let best = async |filter: &str| {
        column(
            &app.get(&format!("/context_search?query=kiln&top_k=1&{filter}")).await.ok()["hits"],
            "item_id",
        )
    };
    assert_eq!(best("until=2026-03-02").await, json!(["d2"]));
    assert_eq!(best("metadata.day=1").await, json!(["d1"]));
    assert_eq!(best("scope=rolling_summary").await, json!(["d9/memory"]));
    assert_eq!(best("exclude_sessions=d9&since=2026-03-08").await, json!(["d8"]));
}

#[tokio::test]
async fn without_an_embedder_the_default_says_that_it_ran_as_keyword() {
    let app = TestApp::with_examples().await;
    let found = app.get("/summary_search?query=pool&drill=false").await.ok();
    assert_eq!(
        (&found["method"], list(&found["warnings"]).len(), &found["drilled"]),
        (&json!("keyword"), 1, &json!({}))
    );
    assert_eq!(app.get("/summary_search?query=pool&method=keyword").await.ok()["warnings"], json!([]));
    app.get("/summary_search?query=pool&method=semantic").await.problem(503, "semantic_unavailable");
}

#[tokio::test]
async fn the_tree_is_walked_from_its_namespace_at_each_depth() {
    let app = TestApp::with_examples().await;
    let items = app.get("/drill_tree?node_id=conversation_session").await.ok();
    let ids = json!(["conversation_session:checkout-timeouts", "conversation_session:offsite-planning"]);
    assert_eq!(column(&items["children"], "node_id"), ids);
    let drill = async |rest: &str| {
        app.get(&format!("/drill_tree?node_id=conversation_session:offsite-planning{rest}")).await
    };
    let (index, full) = (drill("&limit=2").await.ok(), drill("&depth=full").await.ok());
    assert_eq!(
        (column(&index["children"], "summary"), &index["full_text"]),
        (json!([null, null]), &Value::Null)
    );
    let rest = drill(&format!("&cursor={}", text(&index["next_cursor"]))).await.ok();
    assert_eq!(column(&rest["children"], "node_id"), json!([full["children"][2]["node_id"]]));
    for child in list(&full["children"]) {
        assert!(text(&full["full_text"]).contains(&format!("## {}", text(&child["title"]))));
        assert!(text(&full["full_text"]).contains(text(&child["summary"])));
    }
    drill("~n99").await.problem(404, "not_found");
}
