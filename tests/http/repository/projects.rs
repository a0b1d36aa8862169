//! A session belongs to a repository, for briefings, `--project` and the tools alike.

use std::process::Stdio;

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use crate::support::{CommandOutput, Folder, Home, TestApp, chat, column, edit_log, eventually, lines, text};

/// Each session's id, which is also its request, and its folder under home.
const SESSIONS: [(&str, &str); 7] = [
    ("alderwork", "clients/alder/api"),
    ("homework", ""),
    ("rootwork", "shop"),
    ("subfolderwork", "shop/src"),
    ("worktreework", "login"),
    ("namesakework", "forks/shop"),
    ("forkswork", "forks"),
];
const SHOP: [&str; 3] = ["rootwork", "subfolderwork", "worktreework"];

/// Folders, with the sessions that they stand for.
const EXPECTED: [(&str, &[&str]); 9] = [
    ("clients/alder/api/src", &["alderwork"]),
    ("clients/birch/api", &[]),
    ("clients", &[]),
    ("shop", &SHOP),
    ("shop/docs", &SHOP),
    ("login", &SHOP),
    ("forks/shop", &["namesakework"]),
    ("forks/unused", &[]),
    ("", &["homework"]),
];

/// A home folder with [`SESSIONS`] imported. It is itself a repository, as for dotfiles, and `login` is
/// a worktree of `shop`.
async fn with_sessions() -> Home {
    let home = Home::new().await;
    for file in [
        ".git/HEAD",
        "clients/alder/api/src/main.rs",
        "clients/birch/api/main.rs",
        "shop/.git/HEAD",
        "shop/src/main.rs",
        "shop/docs/index.md",
        "forks/shop/.git/HEAD",
        "forks/unused/.git/HEAD",
    ] {
        home.folder.write(file, "");
    }
    home.folder.write("shop/.git/worktrees/login/commondir", "../..\n");
    home.folder.write("login/.git", "gitdir: ../shop/.git/worktrees/login\n");
    for (id, folder) in SESSIONS {
        let log = edit_log(id, &under(&home, folder), 1, [&format!("Fix the {id}."), "It is fixed."]);
        home.folder.write(&format!(".claude/projects/any/{id}.jsonl"), log);
    }
    home.recap(&["import"]).await.ok();
    home
}

fn under(home: &Home, folder: &str) -> String {
    format!("{}/{folder}", home.folder.path())
}

fn sessions_in(output: &str) -> Vec<&'static str> {
    SESSIONS.iter().map(|(id, _)| *id).filter(|id| output.contains(id)).collect()
}

#[tokio::test]
async fn a_hook_briefs_on_its_folders_repository() {
    let home = with_sessions().await;
    for (folder, expected) in EXPECTED {
        let event =
            json!({"hook_event_name": "SessionStart", "source": "startup", "cwd": under(&home, folder)});
        let event = home.folder.write("event.json", event.to_string());
        // On a busy machine the hook may give up, and is asked again.
        let ask = async || {
            let printed =
                CommandOutput::of(home.command(&["hook"]).stdin(std::fs::File::open(&event).unwrap())).await;
            printed.err.is_empty().then_some(printed.out)
        };
        assert_eq!(sessions_in(&eventually("the hook answers", ask).await), expected, "{folder}");
    }
}

#[tokio::test]
async fn project_takes_a_path_in_a_repository_or_a_name() {
    let home = with_sessions().await;
    for (folder, expected) in EXPECTED {
        let folder = under(&home, folder);
        let listed = home.recap(&["list", "--project", &folder]).await.ok();
        assert_eq!(sessions_in(&listed), expected, "{folder}");
        for command in [&["brief", "--project=."][..], &["search", "fix", "--project=."]] {
            let printed = CommandOutput::of(home.command(command).current_dir(&folder)).await.ok();
            assert_eq!(sessions_in(&printed), expected, "{command:?} in {folder}");
        }
    }
    assert_eq!(sessions_in(&home.recap(&["list", "--project=~/login"]).await.ok()), SHOP);
    let namesakes = [&SHOP[..], &["namesakework"]].concat();
    assert_eq!(sessions_in(&home.recap(&["list", "--project=shop"]).await.ok()), namesakes);
    home.recap(&["list", "--project=./nowhere"]).await.fails_mentioning("No such file");
}

#[tokio::test]
async fn the_tools_take_a_path_over_standard_input_and_over_http() {
    let home = with_sessions().await;
    let mut mcp = home.command(&["mcp"]);
    let mut mcp =
        mcp.current_dir(under(&home, "login")).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (mut input, mut output) =
        (mcp.stdin.take().unwrap(), BufReader::new(mcp.stdout.take().unwrap()).lines());
    let client = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}});
    let requests = [
        json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": client}),
        json!({"jsonrpc": "2.0", "method": "notifications/initialized"}),
        json!({"jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": {"name": "session_list", "arguments": {"project": "."}}}),
    ];
    input.write_all(lines(&requests).as_bytes()).await.unwrap();
    output.next_line().await.unwrap();
    assert_eq!(sessions_in(&output.next_line().await.unwrap().unwrap()), SHOP);
    drop(input);
    mcp.wait().await.unwrap();

    let folders = EXPECTED.map(|(folder, expected)| (under(&home, folder), expected));
    // This server has another home folder, so the repository at the test's would claim every folder.
    std::fs::remove_dir_all(under(&home, ".git")).unwrap();
    home.data.sql("DELETE FROM summary_items WHERE item_id = 'homework'").await;
    let app = TestApp::on(home.data, &[]).await;
    let list = async |app: &TestApp, project: &str| {
        app.as_owner("local", "local").post("/tools/session_list", json!({"project": project})).await.ok()
    };
    for (folder, expected) in folders.iter().filter(|(_, expected)| *expected != ["homework"]) {
        assert_eq!(sessions_in(text(&list(&app, folder).await["text"])), *expected, "{folder}");
    }
    let relative = list(&app, ".").await;
    assert_eq!(
        relative,
        json!({
            "text": "`project` must be a repository's name, or the absolute path of a folder in it. \
                     Correct that argument and call again.",
            "is_error": true,
        })
    );
    // Behind a gateway, the callers' folders are not the server's.
    let app = app.restart(&["--trust-headers"]).await;
    let listed = list(&app, &format!("{}/login", home.folder.path())).await;
    assert_eq!(sessions_in(text(&listed["text"])), [""; 0]);
}

#[tokio::test]
async fn a_session_keeps_its_repository_when_its_worktree_is_removed() {
    let home = with_sessions().await;
    std::fs::remove_dir_all(under(&home, "login")).unwrap();
    let said = ["Fix the worktreework.", "It is fixed."];
    let grown = edit_log("worktreework", &under(&home, "login"), 1, said)
        + &edit_log("worktreework", &under(&home, "login"), 0, ["And more.", "Done too."]);
    home.folder.write(".claude/projects/any/worktreework.jsonl", grown);
    home.recap(&["import"]).await.ok();
    for project in [&under(&home, "shop"), "shop"] {
        let listed = home.json(&["list", "--project", project, "-n=1"]).await;
        assert_eq!(column(&listed["sessions"], "session_id"), json!(["worktreework"]));
    }
}

#[tokio::test]
async fn a_briefing_follows_the_repository_in_the_metadata_and_leaves_out_subagents() {
    let app = TestApp::start().await;
    let put = async |id: &str, metadata: Value| {
        app.put(&format!("/sessions/{id}"), json!({"turns": chat(&["Hello"]), "metadata": metadata}))
            .await
            .ok()
    };
    let briefed = async |repository: &str| {
        let query = form_urlencoded::byte_serialize(repository.as_bytes()).collect::<String>();
        let briefing = app.get(&format!("/briefing?metadata.repository={query}")).await.ok();
        assert!(!text(&briefing["text"]).contains("helper"));
        sessions_in(text(&briefing["text"]))
    };
    put("rootwork", json!({"repository": "/srv/shop"})).await;
    for at in 0..90 {
        let metadata =
            json!({"repository": "/srv/shop", "subagent": "true", "parent_session_id": "rootwork"});
        put(&format!("helper{at}"), metadata).await;
    }
    assert_eq!(briefed("/srv/shop").await, ["rootwork"]);

    let long = format!("/srv/\0{}", "é".repeat(600));
    put("rootwork", json!({"repository": format!("{long}/a")})).await;
    put("homework", json!({"repository": format!("{long}/b")})).await;
    assert_eq!(briefed("/srv/shop").await, [""; 0]);
    assert_eq!(briefed(&format!("{long}/a")).await, ["rootwork"]);

    let file =
        json!({"session_id": "alderwork", "turns": chat(&["Hi"]), "metadata": {"cwd": r"c:\alder\api"}});
    app.import(&Folder::with("a.json", file.to_string())).await.ok();
    assert_eq!(briefed(r"C:\alder\api").await, ["alderwork"]);
}
