//! Sessions counted in groups, and a tenant as a whole.

use serde_json::{Value, json};

use crate::support::{Client, TestApp, chat, column, eventually, list, step, text};

async fn store(client: &Client, id: &str, (day, project): (u8, &str), mut turns: Vec<Value>) {
    turns[0]["timestamp"] = format!("2026-03-{day:02}T23:30:00Z").into();
    client
        .put(&format!("/sessions/{id}"), json!({"turns": turns, "metadata": {"project": project}}))
        .await
        .ok();
}

/// A service on which Ann has two sessions and Bob one, under an id that she has too.
async fn with_two_users() -> TestApp {
    let app = TestApp::start().await;
    let cancelled = step("cancel_order", json!({"id": "A1"}), "cancelled");
    let refund = step("refund_order", json!({"id": "A1"}), "Error: too late");
    store(&app, "s1", (1, "shop"), [chat(&["Cancel my otter order"]), cancelled.clone(), refund].concat())
        .await;
    store(&app, "s2", (2, "site"), chat(&["Hello there", "How can I help?"])).await;
    let turns = [
        chat(&["Cancel the otter poster"]),
        cancelled,
        vec![json!({"role": "assistant", "content": "Done."})],
    ];
    store(&app.as_owner("acme", "bob"), "s1", (2, "shop"), turns.concat()).await;
    app
}

async fn counts(app: &Client, query: &str) -> Value {
    let groups = app.get(&format!("/overview?{query}")).await.ok()["groups"].take();
    list(&groups).iter().map(|group| json!([group["key"], group["sessions"]])).collect()
}

#[tokio::test]
async fn groups_are_counted_under_the_lists_filters_and_follow_every_write() {
    let app = with_two_users().await;
    let endings =
        json!({"answered": 1, "asked": 0, "failed": 1, "handed_over": 0, "interrupted": 0, "open": 0});
    assert_eq!(
        app.get("/overview?all_users=true&group_by=metadata.project").await.ok()["groups"][0],
        json!({"key": "shop", "sessions": 2, "turns": 9, "with_errors": 1, "endings": endings, "spend": null, "without_spend": 2})
    );
    for (query, expected) in [
        ("", json!([["2026-03-01", 1], ["2026-03-02", 1]])),
        ("all_users=true", json!([["2026-03-02", 2], ["2026-03-01", 1]])),
        ("all_users=true&group_by=user", json!([["ann", 2], ["bob", 1]])),
        ("all_users=true&group_by=action", json!([["cancel_order", 2], [null, 1], ["refund_order", 1]])),
        ("group_by=metadata.branch", json!([[null, 2]])),
        ("all_users=true&group_by=user&has_errors=false&metadata.project=shop", json!([["bob", 1]])),
        ("all_users=true&group_by=user&until=2026-03-01&ending=failed", json!([["ann", 1]])),
    ] {
        assert_eq!(counts(&app, query).await, expected, "{query}");
    }
    app.delete("/sessions/s1").await;
    app.post("/sessions/s2/turns", json!({"turns": chat(&["Find my order", "It has shipped."])})).await.ok();
    app.as_owner("acme", "cy").store("new", &chat(&["Hello", "Hi."])).await;
    let answered = counts(&app, "all_users=true&group_by=user&ending=answered").await;
    assert_eq!(answered, json!([["ann", 1], ["bob", 1], ["cy", 1]]));
    assert_eq!(counts(&app.as_owner("nobody", "x"), "all_users=true&group_by=theme").await, json!([]));
    for wrong in ["week", "metadata."] {
        app.get(&format!("/overview?group_by={wrong}"))
            .await
            .invalid("`group_by`: expected `day`, `user`, `action`, `error`, `theme` or `metadata.KEY`");
    }
}

#[tokio::test]
async fn failed_calls_are_grouped_by_cause_and_a_groups_key_filters_the_list() {
    let app = with_two_users().await;
    let refund = |id: &str, days: u8| {
        step("refund_order", json!({"id": id}), &format!("Error: order {id} is {days} days old"))
    };
    store(&app, "s3", (1, "shop"), [refund("QXB", 40), refund("B77", 95)].concat()).await;
    store(&app, "s4", (2, "shop"), refund("C8", 31)).await;
    let groups = app.get("/overview?group_by=error").await.ok()["groups"].take();
    let shown = |group: &Value| {
        json!(["key", "tool", "message", "sessions", "failed_calls"].map(|field| &group[field]))
    };
    assert_eq!(
        Value::from_iter(list(&groups).iter().map(shown)),
        json!([
            ["refund_order: order … is … days old", "refund_order", "order … is … days old", 2, 3],
            [null, null, null, 1, 0],
            ["refund_order: too late", "refund_order", "too late", 1, 1]
        ])
    );
    for (filter, expected) in [
        (format!("error={}", text(&groups[0]["key"])), json!(["s4", "s3"])),
        ("failed_tool=cancel_order".into(), json!([])),
        ("failed_tool=Refund_Order&until=2026-03-01".into(), json!(["s3", "s1"])),
    ] {
        assert_eq!(
            column(&app.get(&format!("/sessions?{filter}")).await.ok()["sessions"], "session_id"),
            expected,
            "{filter}"
        );
    }
}

#[tokio::test]
async fn a_tenants_list_and_search_name_each_results_user_and_see_every_write() {
    let mut app = with_two_users().await;
    let first = app.get("/sessions?all_users=true&limit=2").await.ok();
    assert_eq!(column(&first["sessions"], "user_id"), json!(["bob", "ann"]));
    let rest =
        app.get(&format!("/sessions?all_users=true&cursor={}", text(&first["next_cursor"]))).await.ok();
    assert_eq!(
        (column(&rest["sessions"], "session_id"), &rest["next_cursor"]),
        (json!(["s1"]), &Value::Null)
    );
    assert!(!app.get("/sessions").await.text.contains("user_id"));

    let users = async |app: &Client, query: &str| {
        let found = app.get(&format!("/summary_search?all_users=true&query={query}")).await.ok();
        column(&found["candidate_items"], "user_id")
    };
    let found = app.get("/summary_search?all_users=true&query=otter+poster").await.ok();
    assert_eq!(column(&found["candidate_items"], "user_id"), json!(["bob", "ann"]));
    for hit in list(&found["drilled"]["s1"]["hits"]).iter().filter(|hit| hit["message_index"] == 0) {
        assert_eq!(hit["user_id"] == "bob", text(&hit["text"]).contains("poster"), "{hit}");
    }
    for round in ["walrus", "narwhal"] {
        let (edit, writer) = (json!({"file_path": format!("{round}.rs")}), app.as_owner("acme", round));
        writer.store("s1", &[chat(&[round]), step("Edit", edit, "ok")].concat()).await;
        app.store("s2", &chat(&[&format!("A {round} swims")])).await;
        assert_eq!(list(&users(&app, round).await).len(), 2);
        assert_eq!(users(&app, &format!("{round}&file={round}.rs")).await, json!([round]));
        writer.delete("/sessions/s1").await;
        app = app.restart(&[]).await;
        assert_eq!(users(&app, round).await, json!(["ann"]));
    }
}

#[tokio::test]
async fn a_large_tenants_index_is_built_before_anyone_searches_it() {
    let app = TestApp::start().await;
    for (tenant, user, turns) in
        [("small", "ann", 1), ("small", "bob", 1), ("acme", "ann", 10_000), ("acme", "bob", 10_000)]
    {
        app.as_owner(tenant, user).store("s1", &chat(&vec!["otter"; turns])).await;
    }
    let indexes = || std::fs::read_dir(app.data_dir().join("index")).map_or(0, Iterator::count);
    eventually("each user and the large tenant has an index", async || (indexes() == 5).then_some(())).await;
    assert_eq!(
        column(
            &app.get("/summary_search?all_users=true&query=otter").await.ok()["candidate_items"],
            "item_id"
        ),
        json!(["s1", "s1"])
    );
    assert_eq!(indexes(), 5);
}

#[tokio::test]
async fn sessions_about_one_thing_share_a_theme_whose_name_keeps_no_deleted_word() {
    let app = TestApp::start().await;
    let subjects = ["refund the duplicate invoice", "reset a forgotten password", "track a delayed parcel"];
    for at in 0..12 {
        let asked = format!("{} for account X{at}", subjects[at % 3]);
        app.store(&format!("{}-{at}", at % 3), &chat(&[&asked, "It is done."])).await;
        app.summarize(&format!("{}-{at}", at % 3)).await;
    }
    let themes = async || app.get("/overview?group_by=theme").await.ok()["groups"].take();
    let before = themes().await;
    assert_eq!(column(&before, "sessions"), json!([4, 4, 4]), "{before}");
    for theme in list(&before) {
        let kinds: Vec<usize> =
            list(&theme["session_ids"]).iter().map(|id| text(id)[..1].parse().unwrap()).collect();
        assert_eq!(kinds, [kinds[0]; 4]);
        assert!(subjects[kinds[0]].contains(text(&theme["key"])), "{theme}");
    }
    app.store("late", &chat(&["My parcel is delayed"])).await;
    app.summarize("late").await;
    let joined = themes().await;
    assert_eq!(joined[0]["session_ids"][0], "late");
    assert_eq!(joined[0]["key"], "track a delayed parcel");
    for at in [0, 3, 6, 9] {
        app.delete(&format!("/sessions/0-{at}")).await;
    }
    assert!(!themes().await.to_string().contains("invoice"));
}

#[tokio::test]
async fn a_subject_that_most_sessions_have_is_a_theme_and_a_new_summary_moves_its_session() {
    let app = TestApp::start().await;
    let [refund, login] =
        ["Refund my broken toaster", "Reset the forgotten password"].map(|asked| chat(&[asked]));
    for at in 0..11 {
        app.store(&at.to_string(), if at < 8 { &refund } else { &login }).await;
        app.summarize(&at.to_string()).await;
    }
    app.store("0", &login).await;
    let [refund, login] = ["refund my broken toaster", "reset the forgotten password"];
    assert_eq!(counts(&app, "group_by=theme").await, json!([[refund, 7], [login, 3], [null, 1]]));
    app.summarize("0").await;
    assert_eq!(counts(&app, "group_by=theme").await, json!([[refund, 7], [login, 4]]));
}
