//! `recap setup`, `recap status` and `settings.env`.

use std::{
    fs::{self, Permissions},
    os::unix::fs::{PermissionsExt, symlink},
};

use serde_json::{Value, json};

use crate::support::{
    AGENT_SETTINGS, CLAUDE_SERVERS, CLAUDE_SETTINGS, CODEX_HOOKS, CODEX_SERVERS, CommandOutput, FERRY, Home,
    SETTINGS_FILE, column, eventually, home_with_two_logs, list, scrubbed, status_report, text, undated,
};

const PROGRAM: &str = env!("CARGO_BIN_EXE_recap");

async fn with_both_agents() -> Home {
    let home = home_with_two_logs().await;
    home.install("claude", "exit 1");
    home.install("codex", "exit 1");
    home
}

fn files(home: &Home) -> Vec<Option<String>> {
    let names = [
        CLAUDE_SETTINGS,
        CLAUDE_SERVERS,
        CODEX_HOOKS,
        CODEX_SERVERS,
        SETTINGS_FILE,
        ".config/recap/setup.json",
    ];
    names.iter().map(|name| fs::read_to_string(home.path(name)).ok()).collect()
}

/// What setup prints, [`scrubbed`], without the setting that it saves only on PostgreSQL.
fn on_any_database(printed: &str) -> String {
    scrubbed(printed).replace("  + RECAP_DATABASE_URL\n", "")
}

fn json_of(home: &Home, name: &str) -> Value {
    serde_json::from_str(&fs::read_to_string(home.path(name)).unwrap()).unwrap()
}

fn mode(home: &Home, name: &str) -> u32 {
    home.path(name).metadata().unwrap().permissions().mode() & 0o777
}

#[tokio::test]
async fn setup_adds_hooks_and_mcp_imports_and_ends_with_a_search_that_finds_something() {
    let home = with_both_agents().await;
    let before = files(&home);
    home.recap(&["setup"]).await.fails_with(
        "recap: Make these changes? There is no terminal to ask at, so nothing was done; give --yes to \
         go on",
    );
    let plan = home.recap(&["setup", "--dry-run"]).await.ok();
    insta::assert_snapshot!("the_plan", on_any_database(&plan));
    assert_eq!(files(&home), before);

    let said = home.recap(&["setup", "--yes"]).await.ok();
    let hook = json!([{"hooks": [{"type": "command", "command": format!("{PROGRAM} hook")}]}]);
    for name in [CLAUDE_SETTINGS, CODEX_HOOKS] {
        assert_eq!(
            json_of(&home, name),
            json!({"hooks": {"SessionStart": hook, "Stop": hook, "SessionEnd": hook}})
        );
    }
    let server = json!({"type": "stdio", "command": PROGRAM, "args": ["mcp"]});
    assert_eq!(json_of(&home, CLAUDE_SERVERS), json!({"mcpServers": {"recap": server}}));
    insta::assert_snapshot!("what_setup_prints", on_any_database(&said));
    assert!(!fs::read_to_string(home.path(CODEX_SERVERS)).unwrap().contains("trust"));
    assert_eq!(mode(&home, SETTINGS_FILE), 0o600);

    // The settings now name the data, so no variable need.
    let search: Vec<_> =
        said.lines().last().unwrap().strip_prefix("Try: recap ").unwrap().split(' ').collect();
    let mut search = home.command(&search);
    let found =
        CommandOutput::of(search.env_remove("RECAP_DATA_DIR").env_remove("RECAP_DATABASE_URL")).await.ok();
    assert_eq!(
        undated(&found),
        "Fix the late ferry  DATE  the ferry  3f2a91c0-0\n    \
         #0 user: Fix the late ferry. Never use npm.\n    \
         #1 assistant: Edit(timetable.rs) file_path: /srv/the ferry/timetable.rs…\n    \
         #3 assistant: The ferry is on time now. Shall I open a pull request?\n\n\
         Read on: recap show 3f2a91c0-0 --turn 0\n"
    );

    let after = files(&home);
    assert_eq!(
        home.recap(&["setup", "--yes"]).await.ok().lines().next().unwrap(),
        "The hooks and MCP are in place."
    );
    assert_eq!(files(&home), after);
    home.recap(&["setup", "--undo", "--yes"]).await.ok();
    assert_eq!((files(&home), &status_report(&home).await["stored"]["sessions"]), (before, &json!(2)));
}

#[tokio::test]
async fn other_settings_stay_as_they_were_saved_and_undo_gives_them_back() {
    let as_saved: [fn(&str, &str) -> String; 3] = [
        |_, text| text.into(),
        |_, text| format!("\u{feff}{}", text.replace('\n', "\r\n")),
        |name, text| {
            if name == CODEX_SERVERS { text.into() } else { text.replacen("{\n", "{\n  // Mine.\n", 1) }
        },
    ];
    for save in as_saved {
        let home = Home::new().await;
        for (name, text) in AGENT_SETTINGS {
            home.folder.write(name, save(name, text));
        }
        home.folder.write(SETTINGS_FILE, "# Mine.\nRECAP_RETENTION=900d\n");
        fs::rename(home.path(CLAUDE_SETTINGS), home.path("dotfile")).unwrap();
        symlink("../dotfile", home.path(CLAUDE_SETTINGS)).unwrap();
        fs::set_permissions(home.path("dotfile"), Permissions::from_mode(0o644)).unwrap();
        let before = files(&home);

        home.recap(&["setup", "--yes"]).await.ok();
        for (before, after) in before.iter().flatten().zip(files(&home).iter().flatten()) {
            let mut rest = after.chars();
            assert!(after != before && before.chars().all(|c| rest.any(|it| it == c)), "{before}\n{after}");
        }
        assert!(home.path(CLAUDE_SETTINGS).is_symlink() && mode(&home, "dotfile") == 0o644);
        assert_eq!(mode(&home, SETTINGS_FILE), 0o600);
        let agents = status_report(&home).await["agents"].take();
        assert_eq!(
            [column(&agents, "hooks"), column(&agents, "mcp")],
            [json!([true, true]), json!([true, true])]
        );

        home.recap(&["setup", "--undo", "--yes"]).await.ok();
        assert_eq!(files(&home), before);
    }
}

#[tokio::test]
async fn a_hook_of_the_users_own_is_not_doubled_or_removed_and_later_edits_stay() {
    let home = Home::new().await;
    let pasted = json!([{"hooks": [{"type": "command", "command": "RECAP_USER=ann recap hook"}]}]);
    home.folder.write(CLAUDE_SETTINGS, json!({"hooks": {"Stop": pasted}}).to_string());
    home.recap(&["setup", "--yes"]).await.ok();
    let mut settings = json_of(&home, CLAUDE_SETTINGS);
    assert_eq!(settings["hooks"]["Stop"], pasted);

    let later = json!({"type": "command", "command": "say done"});
    settings["hooks"]["SessionStart"][0]["hooks"][0]["timeout"] = json!(9);
    settings["hooks"]["SessionEnd"][0]["hooks"].as_array_mut().unwrap().push(later.clone());
    home.folder.write(CLAUDE_SETTINGS, settings.to_string());
    home.recap(&["setup", "--undo", "--yes"]).await.ok();
    assert_eq!(
        json_of(&home, CLAUDE_SETTINGS),
        json!({"hooks": {"Stop": pasted, "SessionEnd": [{"hooks": [later]}]}})
    );
}

#[tokio::test]
async fn a_file_that_cannot_be_read_is_left_alone_and_the_others_are_set_up() {
    for (name, content, why) in [
        (CLAUDE_SETTINGS, "{\"hooks\": {\n\"Stop\": [}", "line 2"),
        (CLAUDE_SETTINGS, "{\"hooks\": []}", "`hooks` has an unexpected form"),
        (CLAUDE_SERVERS, "[]", "not a JSON object"),
        (CODEX_SERVERS, "\nkey = secret-value", "line 2"),
    ] {
        let home = with_both_agents().await;
        home.folder.write(name, content);
        let printed = home.recap(&["setup", "--yes"]).await;
        printed.fails_mentioning(why);
        assert!(printed.err.contains(name) && !printed.err.contains("secret-value"), "{printed:?}");
        assert_eq!(fs::read_to_string(home.path(name)).unwrap(), content);
        assert_eq!(list(&json_of(&home, CODEX_HOOKS)["hooks"]["Stop"]).len(), 1);
    }
}

#[tokio::test]
async fn status_reports_hooks_and_problems_and_setup_repairs_a_moved_program() {
    let home = with_both_agents().await;
    let fresh = status_report(&home).await;
    assert_eq!((&fresh["ok"], column(&fresh["agents"], "hooks")), (&json!(true), json!([false, false])));
    assert!(!home.data.folder.path().join("summarization.db").exists());

    home.recap(&["setup", "--yes"]).await.ok();
    let log = home.path(&format!(".claude/projects/ferry/{FERRY}.jsonl"));
    let stop = |log| json!({"hook_event_name": "Stop", "transcript_path": log});
    home.hook(&[], stop(home.folder.write("broken.jsonl", "{\"what\": 1}\n"))).await;
    let broken =
        eventually("it is broken", async || Some(status_report(&home).await).filter(|it| it["ok"] == false))
            .await;
    assert_eq!(
        scrubbed(text(&broken["problems"][0])),
        "Claude Code's last hook failed: could not store TMP/broken.jsonl: not a known transcript \
         format. Mend that, and run `recap import`."
    );
    home.hook(&[], stop(log)).await;
    let mended = status_report(&home).await;
    assert_eq!(mended["problems"], json!([]));
    assert!(mended["agents"][0]["last_hook_at"].is_string() && mended["agents"][1]["last_hook_at"].is_null());
    let printed = home.recap(&["status"]).await.ok();
    let ago = regex::Regex::new(r"[0-9]+ \w+ ago").unwrap();
    assert_eq!(
        ago.replace_all(&scrubbed(&printed), "TIME ago").lines().collect::<Vec<_>>(),
        [
            "Claude Code   hooks and MCP in place; a hook ran TIME ago",
            "Codex         hooks and MCP in place; no hook has run yet",
            "Stored        2 sessions with 8 turns, in DATABASE",
            "Waiting       nothing",
            "Model         none; summaries quote the sessions",
            "Settings      TMP/.config/recap/settings.env",
            "Last failure  TIME ago: could not store TMP/broken.jsonl: not a known transcript format",
            "Note          Codex runs the hooks only once you trust them: start it, and review them in \
             /hooks."
        ]
    );

    for name in [CLAUDE_SETTINGS, CLAUDE_SERVERS, CODEX_HOOKS, CODEX_SERVERS, ".config/recap/setup.json"] {
        home.folder.write(name, fs::read_to_string(home.path(name)).unwrap().replace(PROGRAM, "/gone/recap"));
    }
    assert_eq!(
        status_report(&home).await["problems"],
        json!([
            "Claude Code runs /gone/recap, which is not there. Run `recap setup`, or mend that path.",
            "Codex runs /gone/recap, which is not there. Run `recap setup`, or mend that path.",
        ])
    );
    home.recap(&["setup", "--yes"]).await.ok();
    assert_eq!(
        (json_of(&home, CLAUDE_SETTINGS), &status_report(&home).await["ok"]),
        (json_of(&home, CODEX_HOOKS), &json!(true))
    );

    fs::remove_file(home.path(CODEX_HOOKS)).unwrap();
    let lost = "Codex has lost some of what setup added. Run `recap setup` again.";
    assert_eq!(status_report(&home).await["problems"], json!([lost]));
}

#[tokio::test]
async fn the_settings_file_applies_to_each_command_and_variables_and_flags_override_it() {
    let home = home_with_two_logs().await;
    home.folder.write(
        SETTINGS_FILE,
        "\u{feff}# Mine\r\n\r\nexport RECAP_USER = 'ann lee' # Me\r\nRECAP_EXCLUDE=\r\n",
    );
    home.recap(&["import"]).await.ok();
    let count =
        async |command: &mut tokio::process::Command| CommandOutput::of(command).await.ok().lines().count();
    assert_eq!(count(&mut home.command(&["list"])).await, 2);
    assert_eq!(count(home.command(&["list"]).env("RECAP_USER", "bo")).await, 0);
    assert_eq!(count(home.command(&["list", "--user=ann lee"]).env("RECAP_USER", "bo")).await, 2);
}

#[tokio::test]
async fn a_mistake_in_the_settings_file_is_named_and_nothing_is_stored() {
    let home = home_with_two_logs().await;
    let log = home.path(&format!(".claude/projects/ferry/{FERRY}.jsonl"));
    let hook_message = async || {
        assert!(!home.recap(&["status"]).await.succeeded);
        let (said, _) = home.hook(&[], json!({"hook_event_name": "Stop", "transcript_path": log})).await;
        scrubbed(text(&serde_json::from_str::<Value>(&said).unwrap()["systemMessage"]))
    };
    for (content, why) in [
        ("RECAP_EXCLUDES=/srv", "RECAP_EXCLUDES is no setting; `recap serve --help` lists them"),
        (
            "\nRECAP_API_KEY=secret value",
            "line 2 is not NAME=value; put a value with spaces or backslashes in single quotes",
        ),
        ("RECAP_EXCLUDE=/a\nRECAP_EXCLUDE=/b", "it sets RECAP_EXCLUDE twice"),
        (
            "RECAP_DATA_DIR=data",
            "RECAP_DATA_DIR must be a whole path here, or each hook would use another folder",
        ),
    ] {
        home.folder.write(SETTINGS_FILE, content);
        let problem = format!("cannot use TMP/{SETTINGS_FILE}: {why}");
        home.recap(&["import"]).await.fails_with(&format!("recap: {problem}"));
        assert_eq!(hook_message().await, format!("recap: the hook stored nothing: {problem}"));
    }
    home.folder.write(SETTINGS_FILE, "RECAP_EXCLUDE=clients");
    let why = "RECAP_EXCLUDE takes whole paths, such as /srv/private or ~/clients";
    home.recap(&["import"]).await.fails_mentioning(why);
    assert!(hook_message().await.ends_with(why));
    fs::remove_file(home.path(SETTINGS_FILE)).unwrap();
    assert_eq!(status_report(&home).await["stored"]["sessions"], 0);
}

#[tokio::test]
async fn cursor_gets_its_briefing_and_its_resume_command() {
    const CHAT: &str = "5c0ffee0-0000-4000-8000-000000000003";
    let home = home_with_two_logs().await;
    let log = json!({"role": "user", "message": {"content": [{"type": "text", "text": "Paint the ferry."}]}});
    home.folder.write(
        &format!(".cursor/projects/srv-ferry/agent-transcripts/{CHAT}/{CHAT}.jsonl"),
        format!("{log}\n"),
    );
    home.recap(&["import"]).await.ok();
    assert_eq!(home.recap(&["resume", CHAT]).await.ok(), format!("cursor-agent --resume {CHAT}\n"));

    let start = json!({"hook_event_name": "sessionStart", "conversation_id": "new", "workspace_roots": ["/srv/the ferry"], "transcript_path": null});
    let briefing = eventually("the hook gives context", async || {
        let output: Value = serde_json::from_str(&home.hook(&[], &start).await.0).ok()?;
        output["additional_context"].as_str().map(String::from)
    });
    assert_eq!(
        undated(&briefing.await),
        format!(
            "recap's record of recent sessions in /srv/the ferry, newest first. `recap show ID` prints \
             more of one.\n\n\
             ## DATE: Fix the late ferry (conversation_session:{FERRY})\n\
             Reported: The ferry is on time now.\n\
             Left open: the agent asked: Shall I open a pull request?\n"
        )
    );
    assert_eq!(column(&status_report(&home).await["agents"], "name"), json!(["Claude Code", "Cursor"]));
}
