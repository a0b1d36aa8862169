//! Search by meaning: through a mock embeddings server, and opt-in with the real model.

use serde_json::{Value, json};
use wiremock::{
    Mock, MockServer, Request, ResponseTemplate,
    matchers::{any, path},
};

use crate::support::{
    Client, CommandOutput, Folder, Server, TestApp, chat, column, eventually, list, step, text,
};

/// Groups of synonyms. The words of one group point the same way, and all others nowhere.
const MEANINGS: [&[&str]; 3] = [&["puppy", "canine"], &["invoice", "billing"], &["ferry", "boat"]];

fn vectors(request: &Request) -> ResponseTemplate {
    let body: Value = request.body_json().unwrap();
    let entry = |(index, input): (usize, &Value)| {
        let input = text(input).to_lowercase();
        let embedding = MEANINGS.map(|words| words.iter().filter(|word| input.contains(**word)).count());
        json!({"index": index, "embedding": embedding})
    };
    let data: Vec<_> = list(&body["input"]).iter().enumerate().map(entry).rev().collect();
    ResponseTemplate::new(200).set_body_json(json!({"data": data, "usage": {"prompt_tokens": 7}}))
}

async fn answer_with(server: &MockServer, respond: impl wiremock::Respond + 'static) {
    server.reset().await;
    Mock::given(path("/v1/embeddings")).respond_with(respond).mount(server).await;
}

async fn received(server: &MockServer) -> Vec<Value> {
    server.received_requests().await.unwrap().iter().map(|request| request.body_json().unwrap()).collect()
}

async fn store_three(client: &Client) {
    for (session, texts) in [
        (
            "pet",
            ["Hello there, how is everything going today?", "My puppy keeps limping, so I booked the vet."],
        ),
        ("money", ["The invoice for March was sent twice.", "I refunded the second charge to the card."]),
        ("trip", ["When does the ferry to the island leave?", "It leaves the harbour at nine."]),
    ] {
        client.store(session, &chat(&texts)).await;
        client.summarize(session).await;
    }
}

async fn with_server() -> (MockServer, String, TestApp) {
    let server = MockServer::start().await;
    answer_with(&server, vectors).await;
    let url = format!("--embed-url={}/v1", server.uri());
    let app = TestApp::with(&[&url, "--embed-model=first", "--embed-api-key=embed-key-12345"]).await;
    store_three(&app).await;
    assert_eq!(app.until_idle().await["semantic"], "ready");
    (server, url, app)
}

#[tokio::test]
async fn a_paraphrase_leads_to_its_turn_and_exact_words_still_come_first() {
    let (_server, _, app) = with_server().await;
    let found = app.get("/summary_search?query=canine").await.ok();
    assert_eq!(
        (&found["method"], column(&found["candidate_items"], "item_id")),
        (&json!("hybrid"), json!(["pet"]))
    );
    assert_eq!(found["drilled"]["pet"]["hits"][0]["message_index"], 1);
    assert_eq!(app.get("/context_search?query=canine&method=keyword").await.ok()["hits"], json!([]));
    assert_eq!(
        app.get("/context_search?query=the+last+boat+home&method=semantic").await.ok()["hits"][0]["item_id"],
        "trip"
    );
    assert_eq!(app.get("/context_search?query=canine&exclude_sessions=pet").await.ok()["hits"], json!([]));

    app.store("unembedded", &[json!({"role": "tool", "content": "warning: unused import canine"})]).await;
    assert_eq!(app.find("canine").await, json!(["unembedded", "pet"]));
    app.delete("/sessions/pet").await;
    assert_eq!(app.find("canine").await, json!(["unembedded"]));
}

#[tokio::test]
async fn calls_to_the_server_carry_the_caller_are_redacted_and_are_audited() {
    let (server, _, app) = with_server().await;
    let secret = format!("ghp_{}", "a1B2c3D4e".repeat(4));
    app.find(&format!("boat {secret}")).await;
    let bodies = received(&server).await;
    assert!(
        bodies.iter().all(|body| body["user"] == bodies[0]["user"] && !body.to_string().contains(&secret))
    );
    assert_eq!(text(&bodies[0]["user"]).len(), 32);
    assert_eq!(
        server.received_requests().await.unwrap()[0].headers["authorization"],
        "Bearer embed-key-12345"
    );
    let calls = app.get("/audit").await.ok()["calls"].take();
    assert_eq!(column(&calls, "purpose"), json!(["embed_query", "embed", "embed", "embed"]));
    assert_eq!(app.get("/usage").await.ok()["today"]["input_tokens"], 4 * 7);
}

#[tokio::test]
async fn vectors_survive_a_restart_and_another_model_makes_them_again() {
    let (server, url, mut app) = with_server().await;
    for (model, calls) in [("first", 0), ("second", 3)] {
        answer_with(&server, vectors).await;
        app = app.restart(&[&url, &format!("--embed-model={model}")]).await;
        app.until_idle().await;
        assert_eq!(column(&received(&server).await.into(), "model"), json!(vec![model; calls]));
        assert_eq!(app.find("billing").await, json!(["money"]));
    }
}

#[tokio::test]
async fn a_failing_server_leaves_keyword_search_and_uses_up_no_attempts() {
    let (server, _, app) = with_server().await;
    answer_with(&server, ResponseTemplate::new(401).set_body_json(json!({"error": {"message": "bad key"}})))
        .await;
    let found = app.get("/summary_search?query=ferry").await.ok();
    assert_eq!(
        (&found["method"], &found["candidate_items"][0]["item_id"]),
        (&json!("keyword"), &json!("trip"))
    );
    assert_eq!(
        found["warnings"],
        json!(["this ran as a keyword search: the embeddings server failed (auth); check the RECAP_EMBED_ \
             settings",])
    );
    app.get("/summary_search?query=ferry&method=semantic").await.problem(503, "semantic_unavailable");
    app.store("later", &chat(&["We took the boat back in the evening."])).await;
    app.summarize("later").await;
    let status = app.get("/status").await.ok();
    assert_eq!((&status["semantic"], &status["pending_jobs"]), (&json!("unavailable"), &json!(1)));

    answer_with(&server, vectors).await;
    assert_eq!(app.until_idle().await["failed_jobs"], 0);
    assert_eq!(app.find("ferry").await, json!(["trip", "later"]));
    answer_with(&server, ResponseTemplate::new(200).set_body_json(json!({"data": []}))).await;
    assert_eq!(app.get("/summary_search?query=ferry").await.ok()["method"], "keyword");
}

#[tokio::test]
async fn without_the_hub_the_server_says_so_and_goes_on() {
    let hub = MockServer::start().await;
    let app = TestApp::with(&["--embed-model=some/model", &format!("--hub-url={}", hub.uri())]).await;
    store_three(&app).await;
    assert_eq!(app.until_idle().await["semantic"], "unavailable");
    let found = app.get("/summary_search?query=ferry").await.ok();
    assert_eq!(found["candidate_items"][0]["item_id"], "trip");
    let (warning, _http_error) = text(&found["warnings"][0]).rsplit_once(": ").unwrap();
    assert_eq!(warning, "this ran as a keyword search: cannot download the embedding model's tokenizer.json");
    assert_eq!(
        hub.received_requests().await.unwrap()[0].url.path(),
        "/some/model/resolve/main/tokenizer.json"
    );
}

#[tokio::test]
async fn a_download_is_pinned_and_checked_and_its_token_goes_to_the_hub_alone() {
    let (hub, file_store) = (MockServer::start().await, MockServer::start().await);
    let (commit, redirect) =
        ("c".repeat(40), |to: String| ResponseTemplate::new(302).insert_header("location", to));
    let told = redirect(format!("{}/first", file_store.uri())).insert_header("x-repo-commit", &*commit);
    Mock::given(any())
        .respond_with(told.insert_header("x-linked-etag", format!("\"{}\"", "0".repeat(64))))
        .mount(&hub)
        .await;
    Mock::given(path("/first")).respond_with(redirect("/second".into())).mount(&file_store).await;
    Mock::given(path("/second"))
        .respond_with(ResponseTemplate::new(200).set_body_string("<html>"))
        .mount(&file_store)
        .await;
    let default_commit = "751bff37182d3f1213fa05d7196b954e230abad9";
    for (model, commit) in [("some/model", &*commit), ("Xenova/all-MiniLM-L6-v2", default_commit)] {
        let app = TestApp::with(&[
            &format!("--embed-model={model}"),
            &format!("--hub-url={}", hub.uri()),
            "--hub-token=hf_secret",
        ])
        .await;
        eventually("it fails", async || {
            (app.get("/status").await.ok()["semantic"] == "unavailable").then_some(())
        })
        .await;
        let warning = app.get("/summary_search?query=ferry").await.ok()["warnings"][0].take();
        assert!(
            text(&warning).ends_with("tokenizer.json: the hub sent a file with another SHA-256"),
            "{warning}"
        );
        assert!(!app.data_dir().join(format!("models/{model}/tokenizer.json")).exists());
        let asked = hub.received_requests().await.unwrap().pop().unwrap();
        assert_eq!(asked.url.path(), format!("/{model}/resolve/{commit}/tokenizer.json"));
        assert_eq!(asked.headers["authorization"], "Bearer hf_secret");
    }
    let elsewhere = file_store.received_requests().await.unwrap();
    assert!(
        elsewhere.len() >= 4
            && elsewhere.iter().all(|request| !request.headers.contains_key("authorization"))
    );
}

#[tokio::test]
#[ignore = "downloads the default embedding model"]
async fn the_default_model_finds_paraphrases_from_the_hub_and_from_a_folder() {
    let hub = std::env::var("HF_ENDPOINT").unwrap_or("https://huggingface.co".into());
    let mut app =
        TestApp::with(&["--embed-model=Xenova/all-MiniLM-L6-v2", &format!("--hub-url={hub}")]).await;
    store_three(&app).await;
    let hub_flags = ["--embed-model=Xenova/all-MiniLM-L6-v2", &format!("--hub-url={hub}")];
    let tokenizer = app.data_dir().join("models/Xenova/all-MiniLM-L6-v2/tokenizer.json");
    let folder = format!("--embed-model={}/models/Xenova/all-MiniLM-L6-v2", app.data_dir().display());
    for source in ["hub", "hub, after a bad answer", "folder"] {
        let is_ready = async || (app.get("/status").await.ok()["semantic"] == "ready").then_some(());
        eventually("the model is loaded", is_ready).await;
        app.until_idle().await;
        for (query, session) in
            [("injured dog", "pet"), ("duplicate payment", "money"), ("boat timetable", "trip")]
        {
            assert_eq!(
                app.post("/summary_search", json!({"query": query, "method": "keyword"})).await.ok()["drilled"],
                json!({})
            );
            assert_eq!(app.find(query).await[0], session, "{query}");
        }
        app = match source {
            "hub" => app.restart_after(&hub_flags, |_| std::fs::write(&tokenizer, "<html>").unwrap()).await,
            _ => app.restart(&[&folder]).await,
        };
    }
}

#[tokio::test]
#[ignore = "downloads the default embedding model"]
async fn a_short_session_about_the_question_comes_before_a_long_one_that_has_its_words() {
    let hub = std::env::var("HF_ENDPOINT").unwrap_or("https://huggingface.co".into());
    let app = TestApp::with(&["--embed-model=Xenova/all-MiniLM-L6-v2", &format!("--hub-url={hub}")]).await;
    let work = |[request, answer]: [&str; 2]| {
        let edit = step("Edit", json!({"file_path": "a.md"}), "ok");
        [chat(&[request]), edit, vec![json!({"role": "assistant", "content": answer})]].concat()
    };
    app.store(
        "short",
        &work(["Write the changelog for version 2.4.", "The changelog lists what is new in version 2.4."]),
    )
    .await;
    let others = [
        ["Make the pool release its idle connections.", "It does so now, and the comment notes why."],
        ["Why is the login page so slow today?", "The session table had no index on its token."],
        ["Paint the checkout button a darker green.", "The button is dark green in both themes."],
        ["Drop the unused columns of the orders table.", "A migration drops the three columns."],
    ];
    app.store("long", &others.map(work).concat()).await;
    eventually("the model is loaded", async || {
        (app.get("/status").await.ok()["semantic"] == "ready").then_some(())
    })
    .await;
    for session in ["short", "long"] {
        app.summarize(session).await;
    }
    app.until_idle().await;
    assert_eq!(app.find("when did I draft the release notes").await[0], "short");
    let found = app.get("/summary_search?query=the+page+about+sailing+lessons+in+the+harbour").await.ok();
    assert_eq!(found["weak"], true);
}

#[tokio::test]
async fn a_command_with_no_service_finds_what_the_service_does_in_a_large_archive() {
    let (_server, url, app) = with_server().await;
    let store = async |at: usize| {
        let turns = chat(&[&format!("The invoice and the ferry{}.", " again".repeat(at % 7))]);
        let metadata = json!({"project": if at == 5 { "rare" } else { "common" }});
        app.put(&format!("/sessions/n{at}"), json!({"turns": turns, "metadata": metadata})).await.ok();
    };
    futures_util::future::join_all((0..450).map(store)).await;
    app.put("/sessions/titled", json!({"turns": chat(&["Go on"]), "title": "The invoice and the ferry"}))
        .await
        .ok();
    let queries = [
        &["canine"][..],
        &["invoice ferry", "--metadata=project=rare"],
        &["n77"],
        &["puppy limping"],
        &["kayak"],
        &["the invoice and the ferry"],
    ];
    let first = |printed: String| {
        serde_json::from_str::<Value>(&printed).unwrap()["candidate_items"][0]["item_id"].clone()
    };
    let expected = json!(["pet", "n5", "n77", "pet", null, "titled"]);
    for (query, expected) in queries.iter().zip(list(&expected)) {
        assert_eq!(first(app.recap(&[&["search", "--json"], *query].concat()).await.ok()), *expected);
    }
    let data = app.stop().await;
    let command = async |arguments: &[&str]| {
        let url = url.trim_start_matches("--embed-url=");
        let settings = [
            ("RECAP_EMBED_URL", url),
            ("RECAP_EMBED_MODEL", "first"),
            ("RECAP_TENANT", "acme"),
            ("RECAP_USER", "ann"),
        ];
        CommandOutput::of(Server::command().args(arguments).args(&data.flags).envs(settings)).await.ok()
    };
    // An index that was built with no model has no sketches.
    std::fs::remove_dir_all(data.folder.path().join("index")).unwrap();
    let settings = [("RECAP_EMBED_MODEL", "off"), ("RECAP_TENANT", "acme"), ("RECAP_USER", "ann")];
    CommandOutput::of(Server::command().args(["search", "ferry"]).args(&data.flags).envs(settings))
        .await
        .ok();
    assert_eq!(first(command(&["search", "--json", "canine"]).await), "pet");
    for (query, expected) in queries.iter().zip(list(&expected)) {
        assert_eq!(first(command(&[&["search", "--json"], *query].concat()).await), *expected, "{query:?}");
    }
    let logs = Folder::with(
        "new.json",
        json!({"session_id": "new", "turns": chat(&["Sell the kayak"])}).to_string(),
    );
    command(&["delete", "--yes", "pet"]).await;
    command(&["import", logs.path()]).await;
    assert_eq!(first(command(&["search", "--json", "kayak"]).await), "new");
    assert_eq!(first(command(&["search", "--json", "--method=keyword", "puppy"]).await), Value::Null);
}

#[tokio::test]
async fn turns_that_are_replaced_while_they_are_embedded_leave_no_vector() {
    let (server, _, app) = with_server().await;
    let work = |request: &str| [chat(&[request]), step("Edit", json!({"file_path": "a.md"}), "ok")].concat();
    answer_with(&server, |request: &Request| {
        vectors(request).set_delay(std::time::Duration::from_millis(500))
    })
    .await;
    app.store("work", &work("Write about the walrus and its tusks.")).await;
    app.summarize("work").await;
    eventually("embedding has begun", async || received(&server).await.pop()).await;
    app.store("work", &work("Write about the narwhal and its horn.")).await;
    app.summarize("work").await;
    app.until_idle().await;
    let last = received(&server).await.pop().unwrap();
    assert_eq!(
        last["input"],
        json!(["Write about the narwhal and its horn", "Write about the narwhal and its horn."])
    );
}

#[tokio::test]
async fn the_one_paraphrase_is_found_among_more_sessions_than_are_compared_exactly() {
    let (_server, _, app) = with_server().await;
    let store = async |at: usize| {
        app.store(&at.to_string(), &chat(&["The invoice and the ferry."])).await;
        app.summarize(&at.to_string()).await;
    };
    futures_util::future::join_all((0..300).map(store)).await;
    app.until_idle().await;
    assert_eq!(app.find("canine").await, json!(["pet"]));
}

#[tokio::test]
async fn a_smaller_top_k_gives_the_beginning_of_a_larger_one() {
    let (_server, _, app) = with_server().await;
    let words = ["ferry", "boat", "invoice", "late", "harbour", "ticket", "puppy", "storm", "crew", "fare"];
    let mut random = fastrand::Rng::with_seed(7);
    for session in (0..170).map(|at| format!("s{at}")) {
        let mut turn =
            || (0..random.usize(2..14)).map(|_| words[random.usize(..10)]).collect::<Vec<_>>().join(" ");
        app.store(&session, &chat(&[turn(), turn(), turn(), turn()].each_ref().map(String::as_str))).await;
        if random.u8(..4) > 0 {
            app.summarize(&session).await;
        }
    }
    app.until_idle().await;
    for (method, query) in ["keyword", "hybrid"]
        .into_iter()
        .flat_map(|method| ["was the late ferry ticket in the storm", "harbour"].map(|query| (method, query)))
    {
        let lists = async |top_k: usize| {
            let search = async |route: &str| {
                app.get(&format!("{route}query={query}&method={method}&top_k={top_k}")).await.ok()
            };
            let found = search(&format!("/summary_search?drill_per_item_top_k={}&", 101 - top_k)).await;
            let best = text(&found["candidate_items"][0]["item_id"]);
            [
                found["candidate_items"].clone(),
                found["stage1_hits"].clone(),
                search("/context_search?").await["hits"].take(),
                search("/session_search?session_id=s1&").await["hits"].take(),
                found["drilled"][best]["hits"].clone(),
            ]
        };
        let longest = lists(100).await;
        for (all, score) in longest.iter().zip(["best_score", "score", "score"]) {
            assert_eq!(list(all).len(), 100);
            assert!(list(all).is_sorted_by(|a, b| a[score].as_f64() >= b[score].as_f64()));
        }
        for top_k in [1, 3, 8, 16, 17, 32, 33, 60] {
            for (at, (some, all)) in lists(top_k).await.iter().zip(&longest).enumerate() {
                let are_alike = list(some).iter().zip(list(all)).all(|(a, b)| a == b);
                assert!(
                    are_alike && (at > 2 || list(some).len() == top_k),
                    "{method} {query}: {top_k} of list {at}"
                );
            }
        }
    }
}

#[tokio::test]
async fn a_server_that_takes_few_texts_and_no_optional_field_still_gives_every_vector() {
    let server = MockServer::start().await;
    answer_with(&server, |request: &Request| {
        let body: Value = request.body_json().unwrap();
        match (body.get("user"), list(&body["input"]).len()) {
            (Some(_), _) => {
                ResponseTemplate::new(422).set_body_json(json!({"message": "user: extra_forbidden"}))
            }
            (_, 3..) => ResponseTemplate::new(400).set_body_json(json!({"message": "batch size is invalid"})),
            _ => vectors(request),
        }
    })
    .await;
    let app = TestApp::with(&[&format!("--embed-url={}/v1", server.uri()), "--embed-model=first"]).await;
    store_three(&app).await;
    assert_eq!(app.until_idle().await["failed_jobs"], 0);
    assert_eq!((app.find("canine").await, app.find("boat").await), (json!(["pet"]), json!(["trip"])));
    let sizes: Vec<_> = received(&server).await.iter().map(|body| list(&body["input"]).len()).collect();
    assert!(
        sizes.iter().any(|size| *size > 2) && sizes.iter().rev().take(4).all(|size| *size <= 2),
        "{sizes:?}"
    );
}
