//! The web page as HTML. `browser` tries it in Chromium.

use reqwest::Method;
use serde_json::json;

use crate::support::{Model, TestApp, chat, eventually};

const PAGES: [&str; 5] = ["/ui", "/ui?q=otters", "/ui/session?id=s1", "/ui/turn?id=s1", "/ui/usage"];

#[tokio::test]
async fn with_no_key_it_opens_as_local_and_with_keys_it_shows_nothing_but_the_form() {
    let app = TestApp::start().await;
    app.as_owner("local", "local").store("s1", &chat(&["Local otters"])).await;
    app.store("s1", &chat(&["Acme otters"])).await;
    let browser = app.without("X-Tenant-Id").without("X-User-Id");
    let forged = browser.with("Cookie", "recap=tenant=acme&user=ann").get("/ui/session?id=s1").await.text;
    assert!(forged.contains("Local otters") && !forged.contains("Acme"));

    let key = app.data.key(&["create", "--tenant=acme", "--read-only"]).await.ok();
    let app = app.restart(&[]).await;
    let browser = app.without("X-Tenant-Id").without("X-User-Id");
    let signed_in =
        browser.with("Cookie", &format!("other=1; recap=key={}&tenant=local&user=ann", key.trim()));
    for page in PAGES {
        for visitor in [&browser, &*app, &browser.with("Cookie", "recap=key=wrong")] {
            let html = visitor.get(page).await.text;
            assert!(html.contains("name=\"key\"") && !html.contains("otters"), "{page}: {html}");
        }
        let reply = signed_in.get(page).await;
        assert!(
            reply.status == 200 && !reply.text.contains("Local") && !reply.text.contains("name=\"key\""),
            "{reply:?}"
        );
    }
    assert_eq!(signed_in.get("/ui/turn?id=s1").await.text, "Acme otters");
    assert_eq!(signed_in.send(Method::POST, "/ui/jobs/1/retry", "").await.status, 403);
    let refused = browser.send(Method::POST, "/ui/sign-in", "key=wrong").await;
    assert!(refused.status == 401 && refused.text.contains("unknown or revoked"));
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
async fn usage_and_a_failed_job_are_shown_and_only_this_site_can_retry_it() {
    let (model, app) = Model::with_app(&["--summarize-after=10ms"]).await;
    model.fail(400, json!({"error": {"message": "no such <model>"}}));
    app.store("s1", &chat(&["Hello"])).await;
    eventually("the job fails", async || (app.get("/status").await.ok()["failed_jobs"] == 1).then_some(()))
        .await;
    let page = app.get("/ui/usage").await.text;
    assert!(page.contains("no such &#60;model&#62;") && page.contains("<td>3</td>"), "{page}");
    let retry = page.split("method=\"post\" action=\"").nth(1).unwrap().split('"').next().unwrap();
    model.behave(crate::support::Prompt::succeed);
    app.with("Sec-Fetch-Site", "cross-site").send(Method::POST, retry, "").await.problem(403, "forbidden");
    assert!(
        app.with("Sec-Fetch-Site", "same-origin").send(Method::POST, retry, "").await.text.contains("None.")
    );
    app.until_idle().await;
    assert!(app.get("/ui").await.text.contains("Model overview."));
}
