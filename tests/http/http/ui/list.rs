//! The dashboard's list, and what all its pages share. `browser` tries them in Chromium.

use reqwest::Method;
use serde_json::json;

use crate::support::{
    Model, Prompt, TestApp, chat, eventually,
    html::{link, page, texts},
    step, undated,
};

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
            ("day=2026-03-05", 11),
            ("project=ZOO", 12),
            ("file=DB.rs", 5),
            ("file=*.rs", 5),
            ("file=src&project=zoo", 2),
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
    assert_eq!(
        texts(&page(&app, "/ui").await, ".card .aside")[0],
        "answered 2026-03-05 09:30 UTC · 2 turns · park · main · codex · s54"
    );
    assert_eq!(
        texts(&page(&app, "/ui?q=ottres").await, ".corrected"),
        ["No turn has “ottres”. Searched for “otters” instead."]
    );
    assert!(page(&app, "/ui?q=otters+zeppelin+quartz+harpsichord").await.select(".weak").exists());
}

#[tokio::test]
async fn a_session_that_passes_a_filter_on_dates_shows_a_date_within_it() {
    let app = TestApp::start().await;
    let turn = |day: u8| json!({"role": "user", "content": "Go on", "timestamp": format!("2026-04-{day}T09:30:00Z")});
    app.store("s1", &[turn(12), turn(13)]).await;
    let listed = page(&app, "/ui?since=2026-04-10&until=2026-04-12").await;
    assert_eq!(texts(&listed, ".card .aside"), ["open 2026-04-12 to 2026-04-13 09:30 UTC · 2 turns · s1"]);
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
        assert_eq!(
            reply.headers["content-security-policy"].to_str().unwrap(),
            "default-src 'none'; style-src 'self'; img-src data:; form-action 'self'; frame-ancestors \
             'none'; base-uri 'none'"
        );
    }
    assert_eq!(link(&page(&app, "/ui").await, ".card h2 a"), format!("/ui/session?id={id}"));
    let whole = app.get(&format!("/ui/turn?id={id}&message_index=1")).await;
    assert_eq!(whole.headers["content-type"], "text/plain; charset=utf-8");
    assert_eq!(whole.text, markup.repeat(2000));
}

#[tokio::test]
async fn while_a_provider_hangs_every_page_says_so_until_retry_all_gets_an_answer() {
    let (model, app) = Model::with_app(&["--summarize-after=10ms", "--llm-timeout=300ms"]).await;
    model.respond_with(|prompt| prompt.succeed().set_delay(std::time::Duration::from_secs(60)));
    app.store("s1", &chat(&["Please feed the otters"])).await;
    eventually("a call times out", async || app.get("/status").await.ok()["outages"].get(0).map(drop)).await;
    for path in ["/ui", "/ui/overview", "/ui/session?id=s1", "/ui/usage"] {
        assert_eq!(
            undated(&texts(&page(&app, path).await, "[role=alert]")[0]),
            "Calls to mock have failed since DATE UTC: the model did not answer within 300ms; try again, \
             or raise RECAP_LLM_TIMEOUT. See what waits no answer in time"
        );
    }
    let usage = page(&app, "/ui/usage").await;
    assert_eq!(texts(&usage, ".job a"), ["Please feed the otters"]);
    model.respond_with(Prompt::succeed);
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
        let calls = model.requests().len();
        assert_eq!(
            app.with("Sec-Fetch-Site", "same-origin").send(Method::POST, &retry, "").await.status,
            200
        );
        assert!(app.until_idle().await["failed_jobs"] == 1 && model.requests().len() > calls);
    }
}
