//! A session's page, as HTML.

use reqwest::Method;
use serde_json::json;

use crate::support::{
    Folder, Model, Prompt, TestApp, chat, eventually,
    html::{link, page, texts},
    lines, step,
};

#[tokio::test]
async fn a_transcript_has_markdown_calls_as_lines_and_edits_as_diffs_and_a_hit_opens_on_its_match() {
    let app = TestApp::start().await;
    let edit = json!({"file_path": "src/db.rs", "old_string": "let size = 2;\nopen();", "new_string": "let size = 20;\nopen();"});
    let answer = format!(
        "**Fixed** in `db.rs`:\n\n- see [the docs](https://example.com/a) and [it](src/db.rs:4)\n\n{}",
        "More words. ".repeat(600)
    );
    let output = format!("the pool\n{}\nError: pool deadlock found", "noise\n".repeat(9000));
    let turns = [
        chat(&["Please fix __init__.py"]),
        step("Edit", edit, "ok"),
        step(
            "apply_patch",
            json!({"input": "*** Begin Patch\n*** Update File: a.rs\n-old\n+new\n*** End Patch"}),
            "ok",
        ),
        step("Bash", json!({"command": "cargo test"}), &format!("Exit code 1\n{output}")),
        vec![json!({"role": "assistant", "content": answer})],
    ];
    app.store("s1", &turns.concat()).await;
    app.summarize("s1").await;
    let session = page(&app, "/ui/session?id=s1").await;
    assert_eq!(
        texts(&session, ".step summary"),
        ["Edit db.rs done", "apply_patch a.rs done", "Bash cargo test failed"]
    );
    assert_eq!(
        [texts(&session, "del"), texts(&session, "ins")],
        [["-let size = 2;", "-old"], ["+let size = 20;", "+new"]]
    );
    assert_eq!(texts(&session, "#t7 :is(strong, code, li a)"), ["Fixed", "db.rs", "the docs"]);
    assert_eq!(
        texts(&session, "#t0 .said, #t7 li"),
        ["Please fix __init__.py", "see the docs and it (src/db.rs:4)"]
    );
    assert!(!session.select("#t7 details, .step[open]").exists());
    for turn in 0..8 {
        assert!(
            session.select(&format!("#t{turn} a[href$='message_index={turn}#t{turn}']")).exists(),
            "{turn}"
        );
    }
    let facts = session.select(".facts a");
    let facts: Vec<_> =
        facts.iter().map(|fact| fact.attr("href").unwrap().split_once('#').unwrap().1.to_owned()).collect();
    assert_eq!(facts, ["t0", "t3", "t1", "t6", "t6"]);

    let opened =
        page(&app, &link(&page(&app, "/ui?q=pool+deadlokc").await, ".hit[href*='message_index=6']")).await;
    assert_eq!(opened.select("[name=q]").attr("value").unwrap().as_ref(), "pool deadlokc");
    assert!(opened.select("details[open] #t6").html().contains("Error: <mark id=\"match\">pool"));
    assert_eq!(texts(&opened, "mark"), ["pool", "pool", "deadlock"]);
}

#[tokio::test]
async fn a_call_and_its_result_find_each_other_across_pages() {
    let app = TestApp::start().await;
    let turns =
        [chat(&["Go on"; 99]), step("Bash", json!({"command": "make"}), "Exit code 2\nno rule"), chat(&[""])];
    app.store("s1", &turns.concat()).await;
    for (turn, anchors) in [(99, 100), (100, 2)] {
        let session = page(&app, &format!("/ui/session?id=s1&message_index={turn}")).await;
        assert_eq!(texts(&session, "details[open] summary"), ["Bash make failed"]);
        assert_eq!(session.select(":is(.turn, .output)[id]").length(), anchors);
    }
}

#[tokio::test]
async fn a_session_leads_to_its_memory_runs_and_subagents_and_back() {
    let app = TestApp::start().await;
    let turns = chat(&["Please feed the otters", "I have fed them."]);
    app.store("s1", &turns).await;
    let metadata = json!({"parent_session_id": "s1", "subagent": "helper"});
    app.put("/sessions/child", json!({"turns": turns, "metadata": metadata})).await.ok();
    app.post("/summarize", json!({"turns": turns})).await.ok();
    app.post("/trajectory/summarize", json!({"trajectory": {"messages": turns}})).await.ok();
    let session = page(&app, "/ui/session?id=s1").await;
    assert_eq!(texts(&session, ".related h2"), ["Memory", "Runs", "Subagents"]);
    for related in session.select(".related a").iter() {
        assert!(
            page(&app, &related.attr("href").unwrap()).await.select(".related a[href*='id=s1']").exists()
        );
    }
    let failing =
        json!({"trajectory": {"messages": step("Bash", json!({"command": "make"}), "Exit code 2")}});
    app.as_owner("acme", "bob").post("/trajectory/summarize", failing).await.ok();
    let failed = page(&app, "/ui?scope=trajectory&all_users=true&has_errors=true").await;
    assert_eq!(texts(&failed, ".card b"), ["bob"]);
    assert_eq!(
        link(&page(&app, &link(&failed, ".card a")).await, "header nav a"),
        "/ui?all_users=true&has_errors=true"
    );
    let runs = page(&app, &link(&page(&app, "/ui").await, ".tabs a:last-child")).await;
    assert_eq!(
        texts(&page(&app, &link(&runs, ".card a")).await, ".tldr"),
        ["Goals:#0 User: Please feed the ottersLearned and done:#1 Agent: I have fed them."]
    );
}

#[tokio::test]
async fn a_page_opens_with_the_card_finds_a_phrase_and_offers_its_markdown() {
    let app = TestApp::start().await;
    let mut said = vec!["Go on"; 250];
    (said[0], said[140], said[249]) =
        ("Repaint the lifeboats.", "The primer has run out.", "The lifeboats are red now.");
    app.store("s1", &chat(&said)).await;
    app.store("other", &chat(&["The primer is in the shed."])).await;
    app.summarize("s1").await;
    let session = page(&app, "/ui/session?id=s1").await;
    for (line, turn) in [("dd:first-of-type a", "#t0"), ("dd:nth-of-type(2) a", "#t249")] {
        let (words, target) = (texts(&session, line).remove(0), link(&session, line));
        assert!(
            target.ends_with(turn)
                && words.contains(&texts(&page(&app, &target).await, &format!("{turn} .said"))[0]),
            "{words}"
        );
    }
    let found = page(&app, "/ui/session?id=s1&find=primer").await;
    assert_eq!(texts(&found, ".found .hit"), ["#140 user The primer has run out."]);
    assert_eq!(texts(&page(&app, &link(&found, ".found .hit")).await, "#t140 mark"), ["primer"]);
    assert_eq!(
        texts(&page(&app, "/ui/session?id=s1&find=shed").await, ".found"),
        ["No turn of this session has that."]
    );
    let download = app.get(&link(&session, "[href^='/ui/markdown']")).await;
    assert_eq!(download.headers["content-disposition"], "attachment; filename=\"s1.md\"");
    assert_eq!(download.text, app.recap(&["show", "s1", "--markdown"]).await.ok());
}

#[tokio::test]
async fn typed_text_results_refusals_and_plans_are_shown_faithfully() {
    let app = TestApp::start().await;
    let refusal = "The user doesn't want to proceed with this tool use. To tell you how to proceed, the user said:\nUse pnpm.";
    let (nested, typed) =
        (r#"{"before":{"balance":100},"after":{"balance":0}}"#, "# install deps\npkg/__init__.py");
    let command = "<command-name>/review</command-name>\n<command-args>only the parser</command-args>";
    let turns = [
        chat(&[typed]),
        step("pay", json!({}), nested),
        step("Bash", json!({"command": "npm i"}), refusal),
        chat(&[command]),
        step(
            "ExitPlanMode",
            json!({"plan": "## Steps\n\n1. Read **all** of it"}),
            "User has approved your plan.",
        ),
    ];
    app.store("s1", &turns.concat()).await;
    let session = page(&app, "/ui/session?id=s1").await;
    assert_eq!(session.select("#t0 .said").text().as_ref(), typed);
    assert_eq!(texts(&session, "#t2 pre"), ["before: balance: 100 after: balance: 0"]);
    assert_eq!(app.get(&link(&session, "#t2 [href^='/ui/turn']")).await.text, nested);
    assert_eq!(
        texts(&session, ".turn > .refusal, #t5 > .said"),
        ["The user refused it, and saidUse pnpm.", "/review only the parser"]
    );
    assert_eq!(texts(&session, "details[open] .plan li strong"), ["all"]);
}

#[tokio::test]
async fn turns_that_were_taken_back_are_marked() {
    let app = TestApp::start().await;
    let record =
        |kind: &str, payload| json!({"timestamp": "2026-03-01T10:00:00Z", "type": kind, "payload": payload});
    let said = |role: &str, text: &str| {
        record(
            "response_item",
            json!({"type": "message", "role": role, "content": [{"type": "input_text", "text": text}]}),
        )
    };
    let log = [
        record("session_meta", json!({"id": "s1", "cwd": "/srv/ferry"})),
        said("user", "Paint it red."),
        said("assistant", "It is red."),
        said("user", "Sink it."),
        said("assistant", "It has sunk."),
        record("event_msg", json!({"type": "thread_rolled_back", "num_turns": 1})),
        said("user", "Moor it."),
    ];
    app.import(&Folder::with("s1.jsonl", lines(&log))).await.ok();
    assert_eq!(
        texts(&page(&app, "/ui/session?id=s1").await, ".taken-back .said"),
        ["Sink it.", "It has sunk."]
    );
}

#[tokio::test]
async fn facts_show_the_latest_first_and_say_when_they_are_cut() {
    let app = TestApp::start().await;
    let check = |at: usize| {
        step(
            "Bash",
            json!({"command": format!("cargo test part_{at}")}),
            if at == 204 { "Exit code 1\nerror: no" } else { "test result: ok. 1 passed; 0 failed" },
        )
    };
    app.store("s1", &(0..205).flat_map(check).collect::<Vec<_>>()).await;
    let session = page(&app, "/ui/session?id=s1").await;
    assert_eq!(texts(&session, ".facts h2"), ["Checks latest first only the last 200 are kept", "Errors"]);
    assert_eq!(
        texts(&session, ".facts section > a")[..2],
        ["failed cargo test part_204", "passed cargo test part_203"]
    );
    assert_eq!(link(&session, ".facts a"), "/ui/session?id=s1&message_index=409#t409");
}

#[tokio::test]
async fn a_parent_and_its_subagent_link_to_each_other_at_the_call() {
    let app = TestApp::start().await;
    let task = "Find every caller of the pool.";
    app.store(
        "s1",
        &[chat(&["Go on"; 121]), step("Task", json!({"prompt": task}), "There are two.")].concat(),
    )
    .await;
    let metadata = json!({"parent_session_id": "s1", "subagent": "helper"});
    app.put("/sessions/child", json!({"turns": chat(&[task, "There are two."]), "metadata": metadata}))
        .await
        .ok();
    let parent = page(&app, &link(&page(&app, "/ui/session?id=child").await, ".related a")).await;
    assert_eq!(texts(&parent, "details[open].step b"), ["Task"]);
    assert_eq!(link(&parent, "#t121 .started a"), "/ui/session?id=child");
}

#[tokio::test]
async fn a_summary_that_failed_says_why_and_is_retried_from_its_page() {
    let (model, app) = Model::with_app(&["--summarize-after=10ms"]).await;
    model.fail(400, json!({"error": {"message": "no such model"}}));
    app.store("s1", &chat(&["Hello"])).await;
    eventually("the job fails", async || (app.get("/status").await.ok()["failed_jobs"] == 1).then_some(()))
        .await;
    let session = page(&app, "/ui/session?id=s1").await;
    assert_eq!(texts(&session, "#failure .code"), ["no such model"]);
    assert!(!session.html().contains("Not summarized yet"));
    assert_eq!(
        texts(&page(&app, "/ui").await, ".card p")[1],
        "Its summary failed: the model provider rejected the request; check RECAP_LLM_MODEL and \
         RECAP_LLM_URL"
    );
    model.respond_with(Prompt::succeed);
    let retry = session.select("#failure form").attr("action").unwrap();
    app.with("Sec-Fetch-Site", "cross-site").send(Method::POST, &retry, "").await.problem(403, "forbidden");
    assert_eq!(app.send(Method::POST, &retry, "").await.status, 200);
    assert_eq!(app.until_idle().await["failed_jobs"], 0);
    let session = page(&app, "/ui/session?id=s1").await;
    assert!(session.select(".tldr").exists() && !session.select("#failure").exists());
}
