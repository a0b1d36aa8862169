//! A programmer's daily commands: `report`, `list`, `show --markdown`, `resume --in` and `delete`.

use serde_json::{Value, json};

use crate::support::{
    Client, CommandOutput, Folder, Home, SONNET, Server, TestApp, chat, column, lines, priced_exchange, step,
    text, undated,
};

async fn put(app: &Client, id: &str, metadata: Value, turns: &[Vec<Value>]) {
    let mut turns = turns.concat();
    turns[0]["timestamp"] = json!("2026-03-03T12:00:00Z");
    app.put(&format!("/sessions/{id}"), json!({"turns": turns, "metadata": metadata})).await.ok();
}

/// A service with a week's work. `long` runs from 1 to 9 March, and has a subagent that commits.
/// `ticket` belongs to another repository.
async fn with_a_week() -> TestApp {
    let app = TestApp::start().await;
    let long = [
        priced_exchange("long", 1, SONNET, ["Draw the winter timetable.", "The winter timetable is drawn."]),
        priced_exchange(
            "long",
            3,
            SONNET,
            ["Repaint the <b>lifeboats</b>.", "The lifeboats are repainted. Shall I order more paint?"],
        ),
        priced_exchange("long", 9, SONNET, ["Sell the old anchor.", "The old anchor is sold."]),
    ];
    let folder = Folder::with("long.jsonl", long.concat());
    let helper = priced_exchange("long", 3, SONNET, ["Find the paint.", "It is in the shed."]);
    folder.write(
        "agent-1.jsonl",
        helper.replace("{\"type\"", "{\"isSidechain\":true,\"agentId\":\"1\",\"type\""),
    );
    folder.write(
        "local.jsonl",
        priced_exchange("local", 4, "our-own-model", ["Count the gulls.", "There are nine gulls."]),
    );
    app.import(&folder).await.ok();
    let commit =
        step("Bash", json!({"command": "git commit -m 'Mix the paint'"}), "[main 4f2a91c] Mix the paint");
    app.post("/sessions/agent-1/turns", json!({"turns": commit})).await.ok();
    let opened = step(
        "Bash",
        json!({"command": "gh pr create --title 'Sell tickets online'"}),
        "https://github.com/acme/shop/pull/7",
    );
    let turns = [
        chat(&["Sell tickets online."]),
        opened,
        chat(&["", "Tickets are sold online now. Shall I merge it?"])[1..].to_vec(),
    ];
    put(&app, "ticket", json!({"project": "售票处", "repository": "/srv/售票处"}), &turns).await;
    app
}

#[tokio::test]
async fn a_fork_is_reported_without_the_work_that_it_inherited() {
    let app = TestApp::start().await;
    let turns = [
        chat(&["Mix the paint."]),
        step("Bash", json!({"command": "git commit -m 'Mix the paint'"}), "[main 4f2a91c] Mix the paint"),
        step(
            "spawn_agent",
            json!({}),
            "You are the newly spawned agent. The prior conversation history was forked.",
        ),
        chat(&["Count the lifeboats.", "There are twelve lifeboats."]),
    ];
    put(&app, "fork", json!({}), &turns).await;
    let report = app.recap(&["report", "--since=2026-03-02"]).await.ok();
    assert_eq!(
        undated(&report),
        "# Work from DATE UTC to DATE UTC\n\n\
         1 session. None reports its tokens, so the cost is unknown.\n\n\
         ## No repository\n\n\
         - **Count the lifeboats** (fork)\n  \
         - Reported: There are twelve lifeboats.\n"
    );
}

#[tokio::test]
async fn a_report_has_only_the_periods_work_with_subagents_within_their_parents() {
    let app = with_a_week().await;
    let report = app.recap(&["report", "--since=2026-03-02", "--until=2026-03-08"]).await.ok();
    insta::assert_snapshot!("a_weeks_report", report);
    let period = json!({"since": "2026-03-02", "until": "2026-03-08"});
    assert_eq!(app.post("/tools/report", period).await.ok()["text"], report);

    let report =
        async |query: &str| text(&app.get(&format!("/report?{query}")).await.ok()["text"]).to_owned();
    assert_eq!(
        undated(&report("").await),
        "# Work from DATE UTC to DATE UTC\n\nNo session has a turn in this period.\n"
    );
    assert_eq!(
        report("since=2026-03-05&until=2026-03-08").await,
        "# Work from 2026-03-05 00:00 UTC to 2026-03-08 23:59 UTC\n\n\
         No session has a turn in this period.\n"
    );
    let newest = report("since=2026-03-01&limit=1&metadata.project=Ferry").await;
    assert_eq!(
        undated(&newest),
        "# Work from DATE UTC to DATE UTC\n\n\
         2 sessions. The list has only the newest 1. Total cost: $0.24 at list prices, which is not a \
         plan's bill. It leaves out models with no known price (our-own-model).\n\n\
         ## ferry ($0.24)\n\n\
         - **Draw the winter timetable** (long, $0.24)\n  \
         - Reported: The old anchor is sold.\n  \
         - Commit: 4f2a91c Mix the paint\n"
    );
    app.get("/report?since=2026-03-02&until=2026-03-01")
        .await
        .invalid("`since` must not be after `until`, or in the future");
}

#[tokio::test]
async fn the_list_hides_subagents_aligns_its_columns_and_accepts_lists_and_dates_as_typed() {
    let app = with_a_week().await;
    put(&app, "orphan", json!({"subagent": "true", "parent_session_id": "gone"}), &[chat(&["Wait"])]).await;
    let listed = app.recap(&["list", "--since", "1 March 2026"]).await.ok();
    let column_of_titles =
        |line: &str| unicode_width::UnicodeWidthStr::width(line.split(['↳', 'N']).next().unwrap());
    assert!(listed.lines().all(|line| column_of_titles(line) == column_of_titles(&listed)), "{listed}");
    assert_eq!(
        listed.lines().collect::<Vec<_>>(),
        [
            "long    2026-03-09  ferry   Not summarized yet    answered, 1 subagent",
            "local   2026-03-04  ferry   Not summarized yet    answered",
            "orphan  2026-03-03  -       ↳ Not summarized yet  open",
            "ticket  2026-03-03  售票处  Not summarized yet    asked"
        ]
    );
    assert_eq!(app.recap(&["list", "--subagents"]).await.ok().lines().count(), 5);
    assert_eq!(app.recap(&["list", "--ending", "Open, asked"]).await.ok().lines().count(), 2);
    assert_eq!(
        app.recap(&["list", "--until", "last week", "--ending=open", "--ending=asked"])
            .await
            .ok()
            .lines()
            .count(),
        2
    );
    app.recap(&["list", "--ending=done"]).await.fails_mentioning("expected some of answered, asked");

    for (query, count) in [("", 5), ("subagents=false", 4), ("subagents=false&has_errors=false", 4)] {
        assert_eq!(
            column(&app.get(&format!("/sessions?{query}")).await.ok()["sessions"], "subagent_count"),
            json!([1, 0, 0, 0, 0][..count])
        );
        assert_eq!(
            app.get(&format!("/overview?group_by=user&{query}")).await.ok()["groups"][0]["sessions"],
            count
        );
    }
}

#[tokio::test]
async fn a_session_as_markdown_keeps_each_turn_in_its_place() {
    let app = TestApp::start().await;
    let turns = [
        chat(&["# install deps\nFix pkg/__init__.py"]),
        step("Bash", json!({"command": "cat </details>"}), "Exit code 1\n```\n</details>\u{1b}[2J"),
        chat(&[
            "",
            "It is **fixed**: <img src=x> ![a](https://example.com/a)\n\n```python\nnever_closed()",
            "Thanks!",
        ])[1..]
            .to_vec(),
    ];
    put(&app, "s1", json!({"project": "shop"}), &turns).await;
    app.summarize("s1").await;
    insta::assert_snapshot!("a_session_as_markdown", app.recap(&["show", "s", "--markdown"]).await.ok());
    app.recap(&["show", "none", "--markdown"])
        .await
        .fails_with("recap: there is no session `none`; `recap list` shows them");
}

#[cfg(unix)]
#[tokio::test]
async fn the_command_printed_by_resume_in_is_safe_to_paste() {
    let (app, home) = (TestApp::start().await, Home::new().await);
    let folder = home.folder.write("it's $(touch hit) `touch hit`\\/README", "").with_file_name("");
    let request = "Fix the ferry'; touch hit; echo '$(touch hit) \\' !! see @/etc/passwd \u{1b}[2J";
    put(&app, "s1", json!({"cwd": folder}), &[chat(&[request, "Which of the two ferries?"])]).await;
    for agent in ["claude", "codex"] {
        home.install(agent, "printf '%s\\n' \"$#\" \"$PWD/\" \"$1\"");
        let command = app.recap(&["resume", "s1", "--in", agent]).await.ok();
        let mut shell = tokio::process::Command::new("/bin/sh");
        let ran = CommandOutput::of(shell.args(["-c", &command]).env("PATH", home.path("bin"))).await;
        assert_eq!(ran.err, "");
        ran.prints(
            "1\n\
             TMP/it's $(touch hit) `touch hit`\\/\n\
             Carry on the work of an earlier session. Check what state the files are in, and go on with \
             what is open.\n\
             Below is recap's record of that session, s1. Each #N is a turn, which recap's \
             session_expand tool or `recap show s1 --turn N` gives whole.\n\n\
             #0 User: Fix the ferry'; touch hit; echo '$(touch hit) \\' !! see \\@/etc/passwd\n\
             #1 Agent: Which of the two ferries?\n\
             As of #1, the agent waits for a reply to #1.\n",
        );
    }
    app.recap(&["resume", "s1"]).await.fails_with(
        "recap: `s1` is not from an agent that can reopen it; --in carries it on in one, and `recap \
         show` prints it",
    );
}

#[tokio::test]
async fn delete_asks_says_how_many_go_and_refuses_a_name_that_fits_two_repositories() {
    let app = with_a_week().await;
    let twin = json!({"type": "user", "sessionId": "twin", "cwd": "/opt/ferry", "message": {"role": "user", "content": "Hi"}});
    app.import(&Folder::with("twin.jsonl", lines(&[twin]))).await.ok();
    let left = async || app.get("/status").await.ok()["sessions"].take();
    app.recap(&["delete", "lon", "agent-1"]).await.fails_with(
        "long  \n\
         recap: Delete 2 sessions, 1 subagent among them? It cannot be undone. There is no terminal to \
         ask at, so nothing was done; give --yes to go on",
    );
    app.recap(&["delete", "--all"]).await.fails_with(
        "recap: Delete all 5 sessions, with every memory and run? It cannot be undone. There is no \
         terminal to ask at, so nothing was done; give --yes to go on",
    );
    app.recap(&["delete", "--project=ferry", "--yes"]).await.fails_with(
        "recap: `ferry` fits several repositories, so give the path of one: /opt/ferry, /srv/ferry",
    );
    app.recap(&["delete", "--project=/srv/ferry/typo", "--yes"])
        .await
        .fails_with("recap: no session belongs to /srv/ferry/typo; `recap list` shows the projects");
    app.recap(&["delete", "ticket", "none", "--yes"])
        .await
        .fails_with("recap: there is no session `none`; `recap list` shows them");
    app.recap(&["delete", "lo", "--yes"])
        .await
        .fails_with("recap: several sessions' ids begin with `lo`, such as local, long");
    app.recap(&["delete", "--yes"]).await.fails_mentioning("required");
    assert_eq!(left().await, 5);

    assert_eq!(
        app.recap(&["delete", "--project=/srv/ferry", "--yes"]).await.ok(),
        "Deleted 3 sessions, 1 subagent among them.\n"
    );
    assert_eq!(app.recap(&["delete", "tick", "--yes"]).await.ok(), "Deleted 1 session.\n");
    app.as_owner("acme", "bob").store("his", &chat(&["Mine"])).await;
    assert_eq!(app.recap(&["delete", "--all", "--yes"]).await.ok(), "Deleted 1 session.\n");
    assert_eq!(
        (left().await, &app.as_owner("acme", "bob").get("/status").await.ok()["sessions"]),
        (json!(0), &json!(1))
    );
}

#[tokio::test]
async fn a_typed_date_is_local_like_the_printed_one() {
    let app = TestApp::start().await;
    app.store("late", &[json!({"role": "user", "content": "Hi.", "timestamp": "2026-03-06T02:00:00Z"})])
        .await;
    let settings =
        [("RECAP_URL", &*app.url), ("RECAP_TENANT", "acme"), ("RECAP_USER", "ann"), ("TZ", "EST5")];
    for (flag, time, count) in [
        ("--until", "2026-03-05", 1),
        ("--since", "2026-03-06", 0),
        ("--since", "2026-03-05 21:30", 0),
        ("--since", "2026-03-06T00:00Z", 1),
    ] {
        let listed =
            CommandOutput::of(Server::command().args(["list", flag, time]).envs(settings)).await.ok();
        assert_eq!(listed.matches("2026-03-05").count(), count, "{flag} {time}: {listed}");
    }
}
