//! Signing in to the web page, and its addresses.

use dom_query::Document;
use reqwest::Method;

use crate::support::{Client, TestApp, chat, html, list, text};

const PAGES: [&str; 6] =
    ["/ui", "/ui?q=otters", "/ui/overview", "/ui/session?id=s1", "/ui/turn?id=s1", "/ui/usage"];

/// Signs in, and gives a client with the cookie, and the address to which it is redirected.
async fn sign_in(app: &Client, page: &str, form: String) -> (Client, String) {
    let http =
        reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none()).build().unwrap();
    let reply = http.post(format!("{}{page}", app.url)).body(form).send().await.unwrap();
    let [cookie, location] = ["set-cookie", "location"].map(|name| reply.headers()[name].to_str().unwrap());
    let mut attributes: Vec<_> = cookie.split("; ").skip(1).collect();
    attributes.sort_unstable();
    assert_eq!(attributes, ["HttpOnly", "Max-Age=1209600", "Path=/ui", "SameSite=Lax"]);
    assert!(!cookie.contains("recap_"), "{cookie}");
    let cookie = format!("other=1; {}", cookie.split(';').next().unwrap());
    (app.without("X-Tenant-Id").without("X-User-Id").with("Cookie", &cookie), location.into())
}

async fn is_asked_for_a_key(browser: &Client, page: &str) -> bool {
    Document::from(browser.get(page).await.text).select("[name=key]").exists()
}

#[tokio::test]
async fn without_keys_the_page_opens_as_local_and_with_keys_it_shows_only_the_sign_in_form() {
    let app = TestApp::start().await;
    app.as_owner("local", "local").store("s1", &chat(&["Local otters"])).await;
    app.store("s1", &chat(&["Acme otters"])).await;
    let browser = app.without("X-Tenant-Id").without("X-User-Id");
    let forged = browser.with("Cookie", "recap=tenant=acme&user=ann").get("/ui/session?id=s1").await.text;
    assert_eq!(html::texts(&Document::from(forged), ".said"), ["Local otters"]);

    let key = app.data.key(&["create", "--tenant=acme", "--read-only"]).await.ok();
    let app = app.restart(&[]).await;
    let browser = app.without("X-Tenant-Id").without("X-User-Id");
    let (signed_in, _) =
        sign_in(&app, "/ui/sign-in", format!("key={}&tenant=local&user=ann", key.trim())).await;
    for page in PAGES {
        for visitor in [&browser, &*app, &browser.with("Cookie", &format!("recap={}", key.trim()))] {
            let body = visitor.get(page).await.text;
            assert!(!body.contains("otters") && is_asked_for_a_key(visitor, page).await, "{page}: {body}");
        }
        let reply = signed_in.get(page).await;
        assert!(
            reply.status == 200 && !reply.text.contains("Local") && !reply.text.contains("name=\"key\""),
            "{reply:?}"
        );
    }
    assert_eq!(signed_in.get("/ui/turn?id=s1").await.text, "Acme otters");
    signed_in.get("/sessions").await.problem(401, "unauthorized");
    for retry in ["/ui/jobs/1/retry", "/ui/jobs/retry"] {
        assert_eq!(signed_in.send(Method::POST, retry, "").await.status, 403);
    }
    let refused = browser.send(Method::POST, "/ui", "key=wrong").await;
    assert_eq!(refused.status, 401);
    assert_eq!(
        html::texts(&Document::from(refused.text), "[role=alert]"),
        ["this key is unknown or revoked; `recap key list` shows the keys"]
    );
}

#[tokio::test]
async fn a_sign_in_leads_back_to_the_link_and_ends_with_sign_out_its_time_or_its_key() {
    let app = TestApp::start().await;
    app.store("s1", &chat(&["Acme otters"])).await;
    let key = app.data.key(&["create", "--tenant=acme"]).await.ok();
    let (app, link) = (app.restart(&[]).await, "/ui/session?id=s1&user=ann&message_index=0");
    for end in ["sign-out", "time", "key"] {
        let (browser, location) = sign_in(&app, link, format!("key={}", key.trim())).await;
        assert_eq!(location, link);
        assert_eq!(html::texts(&html::page(&browser, link).await, ".said"), ["Acme otters"]);
        // A key without a user opens on the whole tenant.
        assert_eq!(
            html::link(&html::page(&browser, "/ui").await, ".card h2 a"),
            "/ui/session?id=s1&user=ann"
        );
        match end {
            "sign-out" => drop(browser.send(Method::POST, "/ui/sign-out", "").await),
            "time" => app.data.sql("UPDATE sign_ins SET expires_at = 1").await,
            _ => drop(app.data.key(&["revoke", key.split('_').nth(1).unwrap()]).await.ok()),
        }
        assert!(is_asked_for_a_key(&browser, link).await, "{end}");
    }
}

#[tokio::test]
async fn a_wrong_address_gives_an_html_error_page() {
    let app = TestApp::start().await;
    for (method, path, status) in [
        (Method::GET, "/ui/nowhere/at/all", 404),
        (Method::POST, "/ui/nowhere", 404),
        (Method::GET, "/ui/sign-out", 404),
        (Method::GET, "/ui/session?id=none", 404),
        (Method::GET, "/ui/session", 400),
        (Method::GET, "/ui?since=soon", 400),
        (Method::GET, "/ui?scope=none", 400),
    ] {
        let reply = app.send(method, path, "").await;
        assert!(reply.status == status && reply.text.starts_with("<!doctype html>"), "{path}: {reply:?}");
    }
}

#[tokio::test]
async fn the_headers_that_the_docs_page_fills_in_suit_every_kind_of_key() {
    let app = TestApp::start().await;
    let mut keys = Vec::new();
    for flags in [&["--tenant=acme", "--user=ann"][..], &["--tenant=acme"], &["--all-tenants"]] {
        keys.push(app.data.key(&[&["create"], flags].concat()).await.ok());
    }
    let app = app.restart(&[]).await;
    let spec = app.get("/openapi.json").await.ok();
    let parameters = list(&spec["paths"]["/sessions"]["get"]["parameters"]);
    for key in keys {
        let filled_in = parameters.iter().filter(|one| one["in"] == "header" && one["example"].is_string());
        let request = filled_in
            .fold(app.with_key(&key).request(Method::GET, "/sessions"), |request, header| {
                request.header(text(&header["name"]), text(&header["example"]))
            });
        assert_eq!(request.send().await.unwrap().status(), 200);
    }
}
