//! A deleted session's text leaves the disk.

use serde_json::{Value, json};

use crate::support::{Client, CommandOutput, Data, Model, Server, TestApp, chat, column, eventually};

const SECRET: &str = "quokka4711";

async fn fill(client: &Client) {
    let said = format!("Please rotate the {SECRET} credentials before Friday.");
    for round in 0..5 {
        for (session, said) in [("kept", "Please water the ferns before Friday."), ("s1", &said)] {
            client
                .post(&format!("/sessions/{session}/turns"), json!({"turns": chat(&[said, "It is done."])}))
                .await
                .ok();
            client.summarize(session).await;
        }
        client.post("/summarize", json!({"turns": chat(&[&said, &round.to_string()])})).await.ok();
        client.find("Friday").await;
    }
    client.post("/trajectory/summarize", json!({"trajectory": {"messages": chat(&[&said])}})).await.ok();
    client.get("/summary_search?query=Friday&all_users=true").await.ok();
    // One segment with both sessions, so that the delete cannot just drop files.
    client.post("/ir_index", json!({})).await.ok();
}

/// Whether the index has [`SECRET`]. It compresses its words, so a search of its bytes would miss them.
/// A dictionary file that the index does not list counts as having the word.
fn index_has_secret(data: &Data) -> bool {
    let files =
        walkdir::WalkDir::new(data.folder.path()).into_iter().flatten().map(walkdir::DirEntry::into_path);
    files.filter(|file| file.extension().is_some_and(|ending| ending == "term")).any(|dictionary| {
        let holders = || -> Option<u32> {
            let index = tantivy::Index::open_in_dir(dictionary.parent()?).ok()?;
            let segments = index.searchable_segments().ok()?;
            let segment =
                segments.iter().find(|segment| dictionary.ends_with(segment.id().uuid_string() + ".term"))?;
            let reader = tantivy::SegmentReader::open(segment).ok()?;
            let in_field = |name| {
                let term = tantivy::Term::from_field_text(index.schema().get_field(name).unwrap(), SECRET);
                reader.inverted_index(term.field()).ok()?.doc_freq(&term).ok()
            };
            ["said", "done", "seen", "node"].map(in_field).into_iter().sum()
        };
        holders() != Some(0)
    })
}

async fn until_gone(data: &Data) {
    let is_gone = async || (data.files_with(SECRET).is_empty() && !index_has_secret(data)).then_some(());
    eventually("the text has left the disk", is_gone).await;
}

#[tokio::test]
async fn the_text_leaves_the_database_its_log_and_every_replicas_index() {
    let server = Server::start(&[]).await;
    let replica = Server::on(server.data.replica(), &[]).await;
    fill(&server).await;
    replica.find("Friday").await;
    assert!(index_has_secret(&server.data) && index_has_secret(&replica.data));
    assert!(!server.data.files_with(SECRET).is_empty() || server.data.url().starts_with("postgres"));
    let stopped_replica = replica.crash().await;

    assert_eq!(server.delete("/sessions/s1").await.status, 204);
    assert_eq!(server.find(SECRET).await, json!([]));
    until_gone(&server.data).await;
    let replica = Server::on(stopped_replica, &[]).await;
    until_gone(&replica.data).await;
    for server in [&server, &replica] {
        assert_eq!(server.find("Friday").await, json!(["kept"]));
    }
}

#[tokio::test]
async fn a_kill_right_after_the_delete_does_not_keep_the_text() {
    let server = Server::start(&[]).await;
    fill(&server).await;
    server.delete("/sessions/s1").await;
    let server = server.crash_and_restart(&[]).await;
    until_gone(&server.data).await;
}

#[tokio::test]
async fn no_copy_stays_in_pages_that_deleted_sessions_shared_with_others() {
    let (server, mut random) = (Server::on(Data::sqlite(), &[]).await, fastrand::Rng::with_seed(1));
    for _ in 0..6 {
        let appends = (0..60).map(|at| {
            let said = format!("{} ", if at % 2 == 0 { SECRET } else { "fern" }).repeat(random.usize(1..120));
            let client = server.in_session("s1");
            async move {
                client.post(&format!("/sessions/{at}/turns"), json!({"turns": chat(&[&said])})).await.ok()
            }
        });
        futures_util::future::join_all(appends).await;
    }
    // Writing the file anew would raise it.
    let schema_version = || {
        let database =
            rusqlite::Connection::open(server.data.folder.path().join("summarization.db")).unwrap();
        database.query_row("PRAGMA schema_version", [], |row| row.get::<_, i64>(0)).unwrap()
    };
    let before = schema_version();
    for at in (0..60).step_by(2) {
        assert_eq!(server.delete(&format!("/sessions/{at}")).await.status, 204);
    }
    until_gone(&server.data).await;
    assert_eq!(schema_version(), before);
    assert_eq!(server.get("/status").await.ok()["turns"], 180);
}

#[tokio::test]
async fn a_delete_during_a_sessions_first_fold_is_not_undone() {
    let (model, app) = Model::with_app(&[]).await;
    let replica = TestApp::on(app.data.replica(), &[]).await;
    let turns = chat(&[&format!("{SECRET} ").repeat(300), "Noted.", "Go on."]);
    let requests = [
        ("/compact", json!({"messages": turns, "token_budget": 300})),
        ("/summarize", json!({"turns": turns})),
        ("/trajectory/summarize", json!({"trajectory": {"messages": turns}})),
    ];
    let in_turn = [(&app, 204), (&replica, 404)]
        .into_iter()
        .flat_map(|by| requests.iter().map(move |request| (by, request)));
    for ((deleter, status), (path, request)) in in_turn {
        model.respond_with(|prompt| prompt.succeed().set_delay(std::time::Duration::from_secs(1)));
        let delete = async {
            eventually("the model is called", async || model.requests().pop()).await;
            deleter.delete("/sessions/s1").await.status
        };
        let (first, retry, deleted) =
            tokio::join!(app.post(path, request.clone()), app.post(path, request.clone()), delete);
        assert_eq!((first.status, retry.status, deleted), (409, 409, status), "{path}");
        assert_eq!(app.find(SECRET).await, json!([]));
    }
    app.post("/summarize", json!({"turns": turns})).await.ok();
}

/// A command on the data folder, as the owner that [`fill`] writes for.
async fn command(data: &Data, arguments: &[&str]) -> String {
    let mut command = Server::command();
    command.args(arguments).args(&data.flags).args(["--tenant=acme", "--user=ann"]);
    let printed =
        CommandOutput::of(command.env("RECAP_EMBED_MODEL", "off").env("RECAP_RETENTION", "12h")).await;
    assert_eq!(printed.err, "");
    printed.ok()
}

/// The ids of the sessions that `recap list` or `recap search` gives.
async fn sessions_found(data: &Data, arguments: &[&str]) -> Value {
    let answer: Value =
        serde_json::from_str(&command(data, &[arguments, &["--json"]].concat()).await).unwrap();
    column(answer.get("sessions").unwrap_or(&answer["candidate_items"]), "session_id")
}

#[tokio::test]
async fn a_stop_right_after_the_delete_leaves_no_word_and_the_sweep_is_not_done_again() {
    let mut server = Server::start(&[]).await;
    fill(&server).await;
    assert!(index_has_secret(&server.data));
    server.delete("/sessions/s1").await;
    assert!(server.terminate().await);
    assert!(server.data.files_with(SECRET).is_empty() && !index_has_secret(&server.data));

    // A sweep would build this index anew.
    let stamps: Vec<_> = server.data.files_with("\"segments\"");
    assert!(!stamps.is_empty());
    stamps.iter().for_each(|stamp| std::fs::remove_file(stamp).unwrap());
    command(&server.data, &["list"]).await;
    assert!(stamps.iter().all(|stamp| !stamp.exists()));
}

#[tokio::test]
async fn after_a_kill_any_command_sweeps() {
    for arguments in [&["list"][..], &["search", "Friday", "--method=keyword"]] {
        let server = Server::start(&[]).await;
        fill(&server).await;
        server.delete("/sessions/s1").await;
        let data = server.crash().await;
        assert_eq!(sessions_found(&data, arguments).await, json!(["kept"]));
        assert!(data.files_with(SECRET).is_empty() && !index_has_secret(&data), "{arguments:?}");
    }
}

#[tokio::test]
async fn with_commands_alone_an_expired_session_goes_and_its_text_leaves_the_disk() {
    let mut server = Server::start(&[]).await;
    fill(&server).await;
    assert!(server.terminate().await);
    let data = &server.data;
    assert_eq!(sessions_found(data, &["list"]).await, json!(["s1", "kept"]));
    assert!(index_has_secret(data));
    data.sql("UPDATE summary_items SET written_at = written_at - 86400000 WHERE session_id = 's1'").await;
    assert_eq!(sessions_found(data, &["list"]).await, json!(["kept"]));
    assert!(data.files_with(SECRET).is_empty() && !index_has_secret(data));
}

#[tokio::test]
async fn no_correction_offers_a_word_that_was_deleted_or_replaced() {
    let app = TestApp::start().await;
    for (session, said) in [
        ("kept", "Mind the walrusplan."),
        ("put", "Mind the narwhalplan."),
        ("deleted", "Mind the pangolinplan, and the walrusplan."),
    ] {
        app.store(session, &chat(&[said])).await;
    }
    app.summarize("deleted").await;
    // One segment, so that no change can just drop its files.
    app.post("/ir_index", json!({})).await.ok();
    let corrected = async |typed: &str| {
        app.get(&format!("/summary_search?query={typed}")).await.ok()["corrected"][typed].take()
    };
    // A word's beginning, one typo and two.
    let typed = ["narw", "narwhalpaln", "narwhelplon", "pango", "pangolinpaln", "pangulinplon"];
    for typed in typed {
        assert!(corrected(typed).await.is_string(), "{typed}");
    }
    app.store("put", &chat(&["Mind the gap."])).await;
    app.delete("/sessions/deleted").await;
    for typed in typed {
        assert_eq!(corrected(typed).await, json!(null), "{typed}");
    }
    assert_eq!(corrected("walr").await, "walrusplan");
}
