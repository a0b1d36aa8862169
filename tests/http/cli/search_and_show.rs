//! `recap search`, `recap show` and the help texts.

use clap::CommandFactory;
use serde_json::{Value, json};

use crate::support::{CommandOutput, Server, TestApp, chat, undated};

#[tokio::test]
async fn a_search_names_the_command_that_reads_its_best_turn() {
    let app = TestApp::with_examples().await;
    let found = app.recap(&["search", "passport", "names"]).await.ok();
    assert_eq!(
        found,
        "A venue in Lisbon for a team offsite of 14 people, 12 to 14 May  2026-02-10  team  \
         offsite-planning\n  \
         Hold nine seats on that flight until I have the passport names\n    \
         #7 assistant: Nine seats are on hold under group booking ZFA04Y. The airline needs the passport \
         names by 20 February, or the seats are released.\n    \
         #6 user: Hold nine seats on that flight until I have the passport names.\n\n\
         Checkout timeouts after the Tuesday deploy  2026-03-03  shop  checkout-timeouts\n  \
         Different problem: invoice PDFs show a box instead of the euro sign\n    \
         #14 assistant: The invoice PDFs name Helvetica without embedding it, so viewers that lack the \
         font have no euro glyph. We could embed Noto Sans, which adds about 40 KB to each invoice.\n    \
         #13 tool: name       type    emb Helvetica  Type 1  no\n\n\
         Read on: recap show offsite-planning --turn 7\n"
    );
    let command: Vec<_> = found.trim().rsplit_once("Read on: recap ").unwrap().1.split(' ').collect();
    insta::assert_snapshot!("the_turns_around_a_hit", app.recap(&command).await.ok());

    let answer: Value =
        serde_json::from_str(&app.recap(&["search", "--json", "pool", "-n1"]).await.ok()).unwrap();
    assert_eq!(answer["candidate_items"][0]["item_id"], "checkout-timeouts");
    app.recap(&["search", "pool", "--metadata", "project=team"])
        .await
        .prints("Nothing found. Try other or fewer words.\n");
    app.recap(&["search", "pool", "--since", "soon"]).await.fails_with(
        "recap: `since`: expected a time such as 2026-03-01T09:30:00Z, a date such as 2026-03-01, or \
         Unix seconds or milliseconds",
    );
}

#[tokio::test]
async fn show_walks_from_the_sessions_to_a_topics_turns() {
    let app = TestApp::with_examples().await;
    app.post("/summarize", json!({"turns": chat(&["About otters."])})).await.ok();
    let show = async |id: &str| app.recap(&["show", id]).await.ok();
    insta::assert_snapshot!("the_list_of_sessions", show("conversation_session").await);
    let session = show("offsite-planning").await;
    let topic = session.lines().find_map(|line| line.split_once("turns 4-7  ")).unwrap().1;
    let turns = show(topic).await;
    let headings: Vec<_> =
        turns.lines().filter(|line| line.starts_with('#')).map(|line| &line[..2]).collect();
    assert_eq!(headings, ["#4", "#5", "#6", "#7"]);
    assert_eq!(
        undated(&show("s1/memory").await),
        "About otters.  turns 0-0  rolling_summary:s1/memory\n  \
         #0 User: About otters.\n\n  \
         Turns 0-0: About otters.  turns 0-0  rolling_summary:s1/memory~n1\n    \
         #0 User: About otters.\n\n"
    );
    let read = app.recap(&["show", topic, "--turn=5", "--span=0", "--json"]).await.ok();
    assert_eq!(serde_json::from_str::<Value>(&read).unwrap()["turns"][0]["message_index"], 5);
    app.recap(&["show", "nope"])
        .await
        .fails_with("recap: there is no session or node `nope`; `recap list` shows the sessions");
}

#[tokio::test]
async fn matches_are_coloured_and_stored_text_cannot_inject_terminal_escapes() {
    let app = TestApp::start().await;
    let said = format!("{} Über \x1b[2J\x1b]0;title\x07 \u{9b}1m otters\r\n#9 user", "ü".repeat(300));
    app.put(
        "/sessions/s1",
        json!({"turns": [{"role": "\x1b[31mAna", "content": said}], "title": "\x1b[8mhidden"}),
    )
    .await
    .ok();
    for arguments in [&["search", "otters"][..], &["show", "s1"], &["show", "s1", "--turn=0"]] {
        let settings = [
            ("RECAP_URL", &*app.url),
            ("RECAP_TENANT", "acme"),
            ("RECAP_USER", "ann"),
            ("CLICOLOR_FORCE", "1"),
        ];
        let printed =
            CommandOutput::of(Server::command().args(arguments).envs(settings).env_remove("NO_COLOR"))
                .await
                .ok();
        let steers = ["\x1b[2J", "\x1b]", "\x1b[31m", "\x1b[8m", "\x07", "\u{9b}", "\r", "\n#9"];
        assert!(
            printed.contains("otters") && !steers.iter().any(|code| printed.contains(code)),
            "{printed:?}"
        );
        assert_eq!(printed.contains("\x1b[33motters\x1b[0m"), arguments[0] == "search", "{printed:?}");
    }
}

#[tokio::test]
async fn without_a_server_each_client_says_how_to_start_one() {
    let server = Server::start(&[]).await;
    let client = server.in_session("s1");
    server.crash().await;
    for arguments in [&["search", "x"][..], &["show", "x"], &["export"], &["import", "."]] {
        client.recap(arguments).await.fails_mentioning("start the service with `recap serve`");
    }
}

#[test]
fn every_command_and_setting_has_help_and_every_variable_is_in_the_manual() {
    let manual = [
        include_str!("../../../docs/settings.md"),
        include_str!("../../../docs/models.md"),
        include_str!("../../../docs/proxy.md"),
    ]
    .concat();
    let mut commands = vec![recap::cli::Cli::command()];
    while let Some(command) = commands.pop() {
        assert!(command.get_about().is_some(), "{}", command.get_name());
        for argument in command.get_arguments() {
            assert!(argument.get_help().is_some(), "{}", argument.get_id());
            let variable = argument.get_env().map(|name| name.to_str().unwrap().trim_start_matches("RECAP_"));
            assert!(variable.is_none_or(|name| manual.contains(&format!("{name}`"))), "{variable:?}");
        }
        commands.extend(command.get_subcommands().cloned());
    }
}
