//! The web page as HTML. `browser` tries it in Chromium.

use dom_query::Document;
use reqwest::Method;
use serde_json::json;

use crate::support::{Client, Model, TestApp, chat, eventually, step};

async fn page(client: &Client, path: &str) -> Document {
    let reply = client.get(path).await;
    assert_eq!(reply.status, 200, "{path}: {}", reply.text);
    Document::from(reply.text)
}

fn texts(page: &Document, selector: &str) -> Vec<String> {
    page.select(selector)
        .iter()
        .map(|found| found.text().split_whitespace().collect::<Vec<_>>().join(" "))
        .collect()
}

fn link(page: &Document, selector: &str) -> String {
    page.select(selector)
        .attr("href")
        .unwrap_or_else(|| panic!("no {selector} in {}", page.html()))
        .to_string()
}

#[tokio::test]
async fn the_list_and_the_search_share_their_filters_and_page_both_ways() {
    let app = TestApp::start().await;
    for at in 0..55 {
        let work = match at % 11 {
            0 => step("Edit", json!({"file_path": "src/db.rs"}), "ok"),
            1 => step("Bash", json!({"command": "make"}), "Exit code 2\nno rule"),
            _ => vec![json!({"role": "assistant", "content": "They are fed."})],
        };
        let asked = json!({"role": "user", "content": "Feed the otters", "timestamp": format!("2026-03-0{}T09:30:00Z", 1 + at % 5)});
        let metadata =
            json!({"project": if at < 12 { "zoo" } else { "park" }, "branch": "main", "source": "codex"});
        app.put(
            &format!("/sessions/s{at}"),
            json!({"turns": ([vec![asked], work].concat()), "metadata": metadata}),
        )
        .await
        .ok();
    }
    for start in ["/ui?", "/ui?q=otters&"] {
        for (filter, total) in [
            ("project=&file=&since=&ending=", 55),
            ("project=zoo", 12),
            ("file=db.rs", 5),
            ("ending=failed", 5),
            ("has_errors=false&project=zoo", 11),
            ("since=2026-03-02&until=2026-03-03", 22),
            ("group_by=day&key=2026-03-05", 11),
        ] {
            let found = page(&app, &format!("{start}{filter}")).await;
            assert!(texts(&found, ".total")[0].ends_with(&format!("of {total}")), "{start}{filter}");
        }
        let (mut here, mut seen) = (page(&app, start).await, std::collections::BTreeSet::new());
        while here.select("[rel=next]").exists() {
            let next = page(&app, &link(&here, "[rel=next]")).await;
            assert_eq!(
                texts(&page(&app, &link(&next, "[rel=prev]")).await, ".card h2"),
                texts(&here, ".card h2")
            );
            seen.extend([&here, &next].into_iter().flat_map(|page| texts(page, ".card h2")));
            here = next;
        }
        assert_eq!(seen.len(), 55);
    }
    assert!(
        texts(&page(&app, "/ui").await, ".card .aside")[0]
            .contains("2026-03-05 09:30 UTC · 2 turns · park · main · codex")
    );
    assert!(texts(&page(&app, "/ui?q=ottres").await, ".corrected")[0].contains("“otters”"));
    assert!(page(&app, "/ui?q=otters+zeppelin+quartz+harpsichord").await.select(".weak").exists());

    let overview = page(&app, "/ui/overview?since=2026-03-02").await;
    let figures = overview.select(".figures a, .group a, .chart a");
    assert!(figures.length() > 15);
    for figure in figures.iter() {
        let (words, list) = (figure.text(), page(&app, &figure.attr("href").unwrap()).await);
        let count = words.split_whitespace().find(|word| word.parse::<usize>().is_ok()).unwrap();
        assert!(texts(&list, ".total")[0].ends_with(&format!("of {count}")), "{words}");
    }
}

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
    assert!(!session.select("#t7 details, details[open]").exists());
    for turn in 0..8 {
        assert!(
            session.select(&format!("#t{turn} a[href$='message_index={turn}#t{turn}']")).exists(),
            "{turn}"
        );
    }
    let facts = session.select(".facts a");
    let facts: Vec<_> =
        facts.iter().map(|fact| fact.attr("href").unwrap().split_once('#').unwrap().1.to_owned()).collect();
    assert_eq!(facts, ["t0", "t1", "t3", "t6", "t6"]);

    let opened =
        page(&app, &link(&page(&app, "/ui?q=pool+deadlokc").await, ".hit[href*='message_index=6']")).await;
    assert_eq!(opened.select("[name=q]").attr("value").unwrap().as_ref(), "pool deadlokc");
    assert!(opened.select("details[open] #t6").html().contains("Error: <mark id=\"match\">pool"));
    assert!(texts(&opened, "mark").concat().contains("deadlock"));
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
            page(&app, &related.attr("href").unwrap()).await.select(".related a[href$='id=s1']").exists()
        );
    }
    let failing =
        json!({"trajectory": {"messages": step("Bash", json!({"command": "make"}), "Exit code 2")}});
    app.as_owner("acme", "bob").post("/trajectory/summarize", failing).await.ok();
    let failed = page(&app, "/ui?scope=trajectory&all_users=true&has_errors=true").await;
    assert_eq!(texts(&failed, ".card b"), ["bob"]);
    assert_eq!(link(&page(&app, &link(&failed, ".card a")).await, "header nav a"), "/ui?user=bob");
    let runs = page(&app, &link(&page(&app, "/ui").await, ".tabs a:last-child")).await;
    let summary = texts(&page(&app, &link(&runs, ".card a")).await, ".tldr").concat();
    assert!(summary.starts_with("Goals:") && !summary.contains("facts:"), "{summary}");
}

#[tokio::test]
async fn stored_text_stays_text_on_every_page() {
    let (app, markup) = (TestApp::start().await, "\"><script>alert(1)</script> otters");
    let id = "%22%3E%3Cscript%3E%26%23%3F";
    let turns =
        json!([{"role": markup, "content": markup}, {"role": "tool", "content": markup.repeat(2000)}]);
    app.put(
        &format!("/sessions/{id}"),
        json!({"turns": turns, "title": markup, "metadata": {"project": markup}}),
    )
    .await
    .ok();
    app.summarize(id).await;
    for page in [
        "/ui".into(),
        format!("/ui?q=otters+{id}"),
        format!("/ui/session?id={id}"),
        format!("/ui/session?id=x{id}"),
    ] {
        let reply = app.get(&page).await;
        assert!(reply.text.contains("&#60;") && !reply.text.contains("<script"), "{page}: {}", reply.text);
        assert!(reply.headers["content-security-policy"].to_str().unwrap().starts_with("default-src 'none'"));
    }
    assert!(app.get("/ui").await.text.contains(&format!("href=\"/ui/session?id={id}\"")));
    let whole = app.get(&format!("/ui/turn?id={id}&message_index=1")).await;
    assert_eq!(whole.headers["content-type"], "text/plain; charset=utf-8");
    assert_eq!(whole.text, markup.repeat(2000));
}

#[tokio::test]
async fn while_a_provider_hangs_every_page_says_so_until_retry_all_gets_an_answer() {
    let (model, app) = Model::with_app(&["--summarize-after=10ms", "--llm-timeout=300ms"]).await;
    model.behave(|prompt| prompt.succeed().set_delay(std::time::Duration::from_secs(60)));
    app.store("s1", &chat(&["Please feed the otters"])).await;
    eventually("a call times out", async || app.get("/status").await.ok()["outages"].get(0).map(drop)).await;
    for path in ["/ui", "/ui/overview", "/ui/session?id=s1", "/ui/usage"] {
        assert!(texts(&page(&app, path).await, "[role=alert]")[0].contains("no answer in time"), "{path}");
    }
    let usage = page(&app, "/ui/usage").await;
    assert_eq!(texts(&usage, ".job a"), ["Please feed the otters"]);
    model.behave(crate::support::Prompt::succeed);
    let retry = usage.select("#jobs form").attr("action").unwrap().to_string();
    assert_eq!(app.send(Method::POST, &retry, "").await.status, 200);
    assert_eq!(app.until_idle().await["outages"], json!([]));
    assert!(!page(&app, "/ui").await.select("[role=alert]").exists());
}

#[tokio::test]
async fn usage_and_a_failed_job_are_shown_and_only_this_site_can_retry_it() {
    let (model, app) = Model::with_app(&["--summarize-after=10ms"]).await;
    model.fail(400, json!({"error": {"message": "no such <model>"}}));
    app.store("s1", &chat(&["Hello"])).await;
    eventually("the job fails", async || (app.get("/status").await.ok()["failed_jobs"] == 1).then_some(()))
        .await;
    let usage = page(&app, "/ui/usage").await;
    assert_eq!([texts(&usage, ".job .code"), texts(&usage, "td:nth-child(2)")], [["no such <model>"], ["3"]]);
    for form in usage.select("main form").iter() {
        let retry = form.attr("action").unwrap();
        app.with("Sec-Fetch-Site", "cross-site")
            .send(Method::POST, &retry, "")
            .await
            .problem(403, "forbidden");
        let calls = model.seen().len();
        assert_eq!(
            app.with("Sec-Fetch-Site", "same-origin").send(Method::POST, &retry, "").await.status,
            200
        );
        assert!(app.until_idle().await["failed_jobs"] == 1 && model.seen().len() > calls);
    }
}
