//! The commands on a data folder that no service has open.

use futures_util::future::join_all;
use serde_json::{Value, json};
use wiremock::{Mock, MockServer, ResponseTemplate, matchers::any};

use crate::support::{
    BUS, CommandOutput, Data, FERRY, Home, Server, TestApp, column, edit_log, eventually, home_with_two_logs,
    list, scrubbed, undated,
};

fn found(answer: &Value) -> Value {
    column(&answer["candidate_items"], "item_id")
}

#[tokio::test]
async fn import_and_search_work_in_an_empty_home_folder() {
    let home = Home::new().await;
    let plain = async |arguments: &[&str]| {
        let mut command = Server::command();
        CommandOutput::of(command.args(arguments).env("HOME", home.folder.path()).env_remove("XDG_DATA_HOME"))
            .await
    };
    let imported = plain(&["import"]).await;
    assert_eq!(
        scrubbed(&imported.err),
        "recap: found no folder of a coding agent that recap knows; name a file or folder to import\n"
    );
    imported.prints(
        "Imported 0 sessions with 0 turns from 0 files.\n\
         Stored in TMP/.local/share/recap/summarization.db.\n",
    );
    plain(&["search", "ferry"])
        .await
        .prints("Nothing found: this owner has no sessions. `recap import` adds some.\n");
}

#[tokio::test]
async fn import_list_search_show_resume_and_brief_work_together() {
    let home = home_with_two_logs().await;
    home.recap(&["import"])
        .await
        .prints("Imported 2 sessions with 8 turns from 2 files.\nStored in DATABASE.\n");
    home.recap(&["import"]).await.prints(
        "Imported 0 sessions with 0 turns from 0 files.\nSkipped 2 unchanged files.\nStored in DATABASE.\n",
    );

    let listed = home.recap(&["list"]).await.ok();
    let rows: Vec<Vec<_>> = listed
        .lines()
        .map(|row| row.split("  ").map(str::trim).filter(|cell| !cell.is_empty()).collect())
        .collect();
    assert_eq!(
        [rows[0][0], rows[0][2], rows[0][3], rows[0][4]],
        ["3f2a91c0-0", "the ferry", "Fix the late ferry", "asked"]
    );
    assert_eq!([rows[1][0], rows[1][4]], ["3f2a91c0-1", "answered"]);
    for (flags, ids) in [
        (&["--since=7d"][..], json!([FERRY])),
        (&["--since=yesterday", "--until=yesterday"], json!([FERRY])),
        (&["--since=today"], json!([])),
        (&["--until=2 weeks ago"], json!([BUS])),
        (&["--project=bus", "--file=timetable.rs"], json!([BUS])),
        (&["--file=table.rs"], json!([])),
    ] {
        assert_eq!(
            column(&home.json(&[&["list"], flags].concat()).await["sessions"], "session_id"),
            ids,
            "{flags:?}"
        );
        assert_eq!(found(&home.json(&[&["search", "timetable"], flags].concat()).await), ids, "{flags:?}");
    }

    assert_eq!(
        undated(&home.recap(&["search", "night bus"]).await.ok()),
        "Add a night bus  DATE  bus  3f2a91c0-1\n    \
         #3 assistant: I added the night bus.\n    \
         #0 user: Add a night bus.\n    \
         #1 assistant: Edit(timetable.rs) file_path: /srv/bus/timetable.rs…\n\n\
         Read on: recap show 3f2a91c0-1 --turn 3\n"
    );
    assert_eq!(
        undated(&home.recap(&["show", "3f2a91c0-1", "--turn=0"]).await.ok()),
        "#0 user  DATE\n  \
         Add a night bus.\n\n\
         #1 assistant  DATE\n  \
         [tool call] Edit {\"file_path\":\"/srv/bus/timetable.rs\"}\n\n\
         #2 Edit  DATE\n  \
         Done.\n\n"
    );
    home.recap(&["show", "3f2a"])
        .await
        .fails_with(&format!("recap: several sessions' ids begin with `3f2a`, such as {FERRY}, {BUS}"));
    assert_eq!(
        home.recap(&["resume", "3f2a91c0-0"]).await.ok(),
        format!("cd '/srv/the ferry' && claude --resume {FERRY}\n")
    );
    let brief = home.recap(&["brief", "--project=the ferry"]).await.ok();
    assert_eq!(
        undated(&brief),
        format!(
            "## DATE: Fix the late ferry (conversation_session:{FERRY})\n\
             Reported: The ferry is on time now.\n\
             Left open: the agent asked: Shall I open a pull request?\n"
        )
    );
    assert!(home.recap(&["completions", "zsh"]).await.ok().contains("--skip-deleted"));
}

#[tokio::test]
async fn commands_run_concurrently_on_a_new_folder_and_use_a_service_that_starts_later() {
    let home = home_with_two_logs().await;
    let commands =
        [&["import"][..], &["import"], &["search", "ferry"], &["list"], &["search", "bus"], &["import"]];
    join_all(commands.map(|command| home.recap(command)))
        .await
        .into_iter()
        .for_each(|printed| drop(printed.ok()));
    assert_eq!(column(&home.json(&["list"]).await["sessions"], "turn_count"), json!([4, 4]));

    let (mut search, mut import) = (home.command(&["search", "ferry", "--json"]), home.command(&["import"]));
    let (during, server) = tokio::join!(CommandOutput::of(&mut search), Server::on(home.data, &[]));
    let found_by = |search: CommandOutput| found(&serde_json::from_str(&search.ok()).unwrap());
    assert_eq!(found_by(during), json!([FERRY]));
    CommandOutput::of(&mut import).await.prints(
        "Imported 0 sessions with 0 turns from 0 files.\n\
         Skipped 2 unchanged files.\n\
         Stored in http://127.0.0.1:PORT.\n",
    );
    let _data = server.crash().await;
    assert_eq!(found_by(CommandOutput::of(&mut search).await), json!([FERRY]));
}

#[tokio::test]
async fn an_import_that_is_killed_is_completed_by_the_next() {
    let home = Home::new().await;
    for at in 0..60 {
        let id = format!("s{at}");
        home.folder.write(
            &format!(".claude/projects/p/{id}.jsonl"),
            edit_log(&id, "/srv/p", 1, [&format!("Fix pier{at}."), "Fixed."]),
        );
    }
    let mut import = home.command(&["import"]).stdout(std::process::Stdio::null()).spawn().unwrap();
    eventually("something is stored", async || home.json(&["list"]).await["sessions"].get(0).map(drop)).await;
    import.kill().await.unwrap();
    home.recap(&["import"]).await.ok();
    assert_eq!(column(&home.json(&["list", "-n100"]).await["sessions"], "turn_count"), json!(vec![4; 60]));
    assert_eq!(found(&home.json(&["search", "pier59"]).await)[0], "s59");
}

#[tokio::test]
async fn the_default_address_is_used_only_if_recap_answers_there() {
    let (home, app, other) = (home_with_two_logs().await, TestApp::start().await, MockServer::start().await);
    Mock::given(any())
        .respond_with(ResponseTemplate::new(200).set_body_json(json!({"sessions": 0})))
        .mount(&other)
        .await;
    let import = async |url: &str| {
        let settings = [
            ("RECAP_LISTEN", url.trim_start_matches("http://")),
            ("RECAP_TENANT", "acme"),
            ("RECAP_USER", "ann"),
        ];
        let mut command = Server::command();
        command.arg("import").envs(settings).env("HOME", home.folder.path()).env_remove("XDG_DATA_HOME");
        CommandOutput::of(command.env("RECAP_EMBED_MODEL", "off")).await.ok()
    };
    assert!(!import(&other.uri()).await.contains("http://"));
    let asked = other.received_requests().await.unwrap();
    assert!(asked.len() == 1 && !asked[0].headers.contains_key("x-user-id"), "{asked:?}");
    import(&app.url).await;
    assert_eq!(list(&app.get("/sessions").await.ok()["sessions"]).len(), 2);

    // A routine import leaves a deleted session deleted, and one that names its file brings it back.
    app.delete(&format!("/sessions/{BUS}")).await;
    assert_eq!(
        scrubbed(&import(&app.url).await),
        "Imported 1 session with 4 turns from 1 file.\n\
         Left deleted sessions out of 1 file.\n\
         Stored in http://127.0.0.1:PORT.\n"
    );
    app.import(&home.folder).await.ok();
    assert_eq!(list(&app.get("/sessions").await.ok()["sessions"]).len(), 2);
}

#[tokio::test]
async fn a_command_with_its_own_data_folder_or_database_ignores_a_service_with_other_data() {
    let (home, other) = (home_with_two_logs().await, Server::start(&[]).await);
    let import = async |flags: &[&str], variables: &[(&str, &str)]| {
        let mut command = Server::command();
        command.arg("import").args(flags).env("HOME", home.folder.path()).env_remove("XDG_DATA_HOME");
        command.env("RECAP_LISTEN", other.url.trim_start_matches("http://")).env("RECAP_EMBED_MODEL", "off");
        CommandOutput::of(command.envs(variables.iter().copied())).await.ok()
    };
    let places = [(); 5].map(|()| Data::sqlite());
    let folder = |at: usize| places[at].folder.path().to_str().unwrap();
    let url = |at: usize| format!("{}?mode=rwc", places[at].url());
    let others_folder = other.data.folder.path().to_str().unwrap();
    import(&["--data-dir", folder(0)], &[]).await;
    import(&[], &[("RECAP_DATA_DIR", folder(1))]).await;
    import(&["--database-url", &url(2)], &[]).await;
    import(&[], &[("RECAP_DATABASE_URL", &url(3))]).await;
    import(&["--data-dir", others_folder, "--database-url", &url(4)], &[]).await;
    assert!(places.iter().all(|data| !data.files_with("night bus").is_empty()));
    let others_sessions =
        async || other.as_owner("local", "local").get("/status").await.ok()["sessions"].clone();
    assert_eq!(others_sessions().await, 0);

    let imported = import(&["--data-dir", others_folder, "--database-url", &other.data.url()], &[]).await;
    assert_eq!(
        scrubbed(&imported),
        "Imported 2 sessions with 8 turns from 2 files.\nStored in http://127.0.0.1:PORT.\n"
    );
    assert_eq!(others_sessions().await, 2);
}
