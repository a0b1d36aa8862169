//! `/pages/summarize`.

use serde_json::{Value, json};
use wiremock::ResponseTemplate;

use crate::support::{Client, Model, Prompt, TestApp, column, eventually, list, text};

const HTML: &str = "<html><head><title>Ferry timetable</title><script>if (a<b) track('Beacon')</script></head><body>\
    <nav><a href='/'>Home</a> <a href='/shop'>Gift shop</a></nav><article><h1>Ferry timetable</h1>\
    <p>The island ferry will run every 30 minutes from June, Harbour Lines Ltd announced today. The old timetable had one ferry an hour.</p>\
    <p>Fares stay at $12 for the crossing. Dr. Ines Moura, who leads the company, said that a second ferry is on order.</p>\
    <p>Some gulls were seen. Residents have asked for a better ferry timetable since the bridge closed.</p></article>\
    <footer>Cookie settings</footer></body></html>";

async fn summarize(client: &Client, pages: Value) -> Value {
    client.post("/pages/summarize", json!({"pages": pages})).await.ok()["results"].take()
}

#[tokio::test]
async fn the_main_text_is_summarized_and_a_bad_page_fails_alone() {
    let app = TestApp::start().await;
    let deep = "<div>".repeat(50_000);
    let pages = json!([{"url": "a"}, {"url": "b", "html": HTML, "extra": 1}, {"url": "c", "html": deep}, {"url": "d", "html": "<p> </p>"}]);
    let results = summarize(&app, pages).await;
    assert_eq!(column(&results, "url"), json!(["a", "b", "c", "d"]));
    for (at, detail) in [
        (0, "`pages[0]` has no `text` or `html`, and recap never fetches a URL"),
        (2, "`pages[2].html` is nested more than 512 deep; send its `text`"),
        (3, "`pages[3].html` has no readable text"),
    ] {
        assert_eq!(results[at]["error"]["detail"], detail);
    }
    let page = &results[1];
    assert_eq!(
        page["summary"],
        "The island ferry will run every 30 minutes from June, Harbour Lines Ltd announced today. The \
         old timetable had one ferry an hour. Residents have asked for a better ferry timetable since \
         the bridge closed."
    );
    assert_eq!(
        page["key_claims"],
        json!([
            "The island ferry will run every 30 minutes from June, Harbour Lines Ltd announced today.",
            "The old timetable had one ferry an hour.",
            "Fares stay at $12 for the crossing.",
            "Dr. Ines Moura, who leads the company, said that a second ferry is on order.",
            "Residents have asked for a better ferry timetable since the bridge closed.",
        ])
    );
    for (name, kind) in [("Harbour Lines Ltd", "organization"), ("Ines Moura", "person")] {
        assert!(list(&page["entities"]).contains(&json!({"name": name, "type": kind})), "{page}");
    }
    assert!(["Beacon", "Gift", "Cookie"].iter().all(|noise| !page.to_string().contains(noise)), "{page}");
    assert_eq!(app.find("ferry").await, json!([]));
    app.post("/pages/summarize", json!({"pages": vec![json!({"url": "a"}); 101]}))
        .await
        .invalid("`pages` has 101 entries; send at most 100");
    app.post("/pages/summarize", json!({"pages": [{"text": "Hi"}]}))
        .await
        .invalid("`pages[0].url` is missing");
}

#[tokio::test]
async fn scripts_comments_and_long_attributes_do_not_count_against_a_page() {
    let app = TestApp::start().await;
    let attributes: String = (0..500).map(|n| format!(" a{n}='>'")).collect();
    let words = "1 2 ".repeat(1000);
    let harmless = format!(
        "<script>a<b; {words}</script><!-- <a {words} --><svg><path d='{words}'/></svg><p{attributes}></p>{}",
        "<div>".repeat(100)
    );
    let html = HTML.replace("<body>", &format!("<body>{harmless}"));
    let page = &summarize(&app, json!([{"url": "a", "html": html}])).await[0];
    let plain = &summarize(&app, json!([{"url": "b", "html": HTML}])).await[0];
    assert_eq!(text(&page["summary"]), plain["summary"]);
}

#[tokio::test]
async fn a_summary_is_cached_per_owner_url_and_content_and_a_failure_is_not() {
    let (model, app) = Model::with_app(&[]).await;
    let page = |url: &str, text: &str| json!({"url": url, "text": text});
    model.respond_with(|prompt| {
        if prompt.user.contains("Broken") { ResponseTemplate::new(401) } else { prompt.succeed() }
    });
    let first = summarize(&app, json!([page("a", "One."), page("a", "One."), page("b", "Broken.")])).await;
    assert_eq!(
        (column(&first, "cached"), &first[2]["error"]["upstream"]["kind"]),
        (json!([false, true, null]), &json!("auth"))
    );

    model.respond_with(Prompt::succeed);
    let second = summarize(
        &app,
        json!([page("a", "One."), page("a", "Two."), page("c", "One."), page("b", "Broken.")]),
    )
    .await;
    assert_eq!((column(&second, "cached"), model.requests().len()), (json!([true, false, false, false]), 3));
    assert_eq!(
        (&second[0]["expires_at"], &second[0]["summary"]),
        (&first[0]["expires_at"], &json!("Model page."))
    );
    assert_eq!(summarize(&app.as_owner("acme", "bob"), json!([page("a", "One.")])).await[0]["cached"], false);
}

#[tokio::test]
async fn a_summary_expires() {
    let app = TestApp::with(&["--page-ttl=200ms"]).await;
    let pages = json!([{"url": "a", "text": "The ferry runs hourly."}]);
    let first = summarize(&app, pages.clone()).await;
    let anew =
        async || Some(summarize(&app, pages.clone()).await).filter(|results| results[0]["cached"] == false);
    assert_ne!(eventually("it is written anew", anew).await[0]["expires_at"], first[0]["expires_at"]);
}
