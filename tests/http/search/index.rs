//! The index is a cache, which is built again whenever it disagrees with the database.

use serde_json::json;

use crate::support::{Data, TestApp, chat};

#[tokio::test]
async fn an_index_that_vanishes_under_the_server_comes_back() {
    let app = TestApp::start().await;
    app.store("before", &chat(&["About otters."])).await;
    assert_eq!(app.find("otters").await, json!(["before"]));
    std::fs::remove_dir_all(app.data_dir().join("index")).unwrap();
    app.store("after", &chat(&["About otters too."])).await;
    assert_eq!(app.find("otters").await.as_array().unwrap().len(), 2);
}

#[tokio::test]
async fn an_index_commit_that_was_cut_off_before_its_last_step_is_made_again() {
    let flags = ["--summarize-after=never"];
    let app = TestApp::with(&flags).await;
    app.store("kept", &chat(&["About otters."])).await;
    app.store("changed", &chat(&["About herons."])).await;
    // Built in one go, the index has both in one segment.
    app.post("/ir_index", json!({})).await.ok();
    let app = app.restart(&flags).await;
    let folder = std::fs::read_dir(app.data_dir().join("index")).unwrap().next().unwrap().unwrap();
    let list_of_segments = folder.path().join("meta.json");
    let before = std::fs::read(&list_of_segments).unwrap();
    app.store("changed", &chat(&["About marmots."])).await;
    assert_eq!(app.find("marmots").await, json!(["changed"]));

    let app = app.restart_after(&flags, |_| std::fs::write(list_of_segments, before).unwrap()).await;
    for (query, found) in
        [("otters", json!(["kept"])), ("herons", json!([])), ("marmots", json!(["changed"]))]
    {
        assert_eq!(app.find(query).await, found);
    }
}

#[tokio::test]
async fn an_index_that_is_newer_than_a_restored_database_is_rebuilt() {
    let (app, backup) = (TestApp::on(Data::sqlite(), &[]).await, tempfile::tempdir().unwrap());
    let backup = backup.path().join("backup.db");
    app.store("kept", &chat(&["About otters."])).await;
    app.data.sql(format!("VACUUM INTO '{}'", backup.display()).leak()).await;
    app.store("lost", &chat(&["About herons."])).await;
    assert_eq!(app.find("herons").await, json!(["lost"]));
    let restore = |data: &std::path::Path| {
        std::fs::copy(&backup, data.join("summarization.db")).unwrap();
    };
    let app = app.restart_after(&[], restore).await;
    // The database reaches the index's revision again, with other content.
    app.store("new", &chat(&["About marmots."])).await;
    for (query, found) in [("otters", json!(["kept"])), ("herons", json!([])), ("marmots", json!(["new"]))] {
        assert_eq!(app.find(query).await, found);
    }
}

#[tokio::test]
async fn an_index_from_another_history_is_rebuilt() {
    let (ours, other) = (TestApp::start().await, TestApp::start().await);
    ours.store("s1", &chat(&["About otters."])).await;
    other.store("s1", &chat(&["About herons."])).await;
    assert_eq!(other.find("herons").await, json!(["s1"]));
    let other = other.restart(&[]).await;
    let swap = |data: &std::path::Path| {
        let _ = std::fs::remove_dir_all(data.join("index"));
        std::fs::rename(other.data_dir().join("index"), data.join("index")).unwrap();
    };
    let ours = ours.restart_after(&[], swap).await;
    assert_eq!((ours.find("otters").await, ours.find("herons").await), (json!(["s1"]), json!([])));
}
