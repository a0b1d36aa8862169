//! The web page in headless Chromium. `RECAP_TEST_SCREENSHOTS` names a folder for pictures of it.

use std::process::Stdio;

use fantoccini::{
    ClientBuilder, Locator,
    actions::{InputSource, KeyAction, KeyActions},
    key::Key,
};
use futures_util::FutureExt;
use hyper_util::client::legacy::connect::HttpConnector;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::support::{Model, TestApp, chat, eventually, example, number, step, text};

const SCREENS: [(&str, u32, bool); 2] = [("wide", 1200, false), ("narrow", 360, true)];

struct Browser(fantoccini::Client);

impl Browser {
    /// Runs `test`, and closes the browser even if it fails.
    async fn run(width: u32, is_dark: bool, test: impl AsyncFnOnce(&Self)) {
        let mut command = tokio::process::Command::new("chromedriver");
        let mut driver =
            command.arg("--port=0").stdout(Stdio::piped()).kill_on_drop(true).spawn().expect("chromedriver");
        let mut lines = BufReader::new(driver.stdout.take().unwrap()).lines();
        let port = loop {
            if let Some((_, port)) =
                lines.next_line().await.unwrap().unwrap().split_once("successfully on port ")
            {
                break port.trim_end_matches('.').to_owned();
            }
        };
        let scheme = format!("--blink-settings=preferredColorScheme={}", u8::from(!is_dark));
        let mut flags =
            vec!["--headless", "--disable-gpu", "--disable-quic", "--disable-background-networking", &scheme];
        flags.extend(["--disable-component-update", "--no-proxy-server", "--disable-dev-shm-usage"]);
        // Chromium does not start as root with its sandbox.
        #[cfg(target_os = "linux")]
        flags.extend(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
        let screen = json!({"deviceMetrics": {"width": width, "height": 800, "pixelRatio": 1, "mobile": false, "touch": false}});
        let options = [("goog:chromeOptions".to_owned(), json!({"args": flags, "mobileEmulation": screen}))];
        let mut builder = ClientBuilder::new(HttpConnector::new());
        let browser = Self(
            builder
                .capabilities(options.into_iter().collect())
                .connect(&format!("http://127.0.0.1:{port}"))
                .await
                .unwrap(),
        );
        let outcome = std::panic::AssertUnwindSafe(test(&browser)).catch_unwind().await;
        browser.0.close().await.unwrap();
        outcome.unwrap();
    }

    async fn value(&self, expression: &str) -> Value {
        self.0.execute(&format!("return {expression}"), Vec::new()).await.unwrap()
    }

    /// The text of the first element that `selector` finds, once there is one.
    async fn read(&self, selector: &str) -> String {
        self.0.wait().for_element(Locator::Css(selector)).await.unwrap().text().await.unwrap()
    }

    async fn press(&self, keys: &str) {
        let strokes = keys.chars().fold(KeyActions::new("keyboard".into()), |strokes, value| {
            strokes.then(KeyAction::Down { value }).then(KeyAction::Up { value })
        });
        self.0.perform_actions(strokes).await.unwrap();
    }

    async fn type_into(&self, selector: &str, words: &str) {
        let has_focus = format!("document.activeElement.matches('{selector}')");
        eventually("the field has the focus", async || (self.value(&has_focus).await == true).then_some(()))
            .await;
        self.press(&(words.to_owned() + &Key::Enter)).await;
    }

    /// Gets there with the Tab key alone.
    async fn reach(&self, selector: &str) {
        for _ in 0..300 {
            if self.value(&format!("document.activeElement.matches('{selector}')")).await == true {
                return;
            }
            self.press(&Key::Tab).await;
        }
        panic!("the keyboard does not reach {selector}");
    }

    async fn activate(&self, selector: &str) {
        self.reach(selector).await;
        self.press(&Key::Enter).await;
    }

    /// Also checks that nothing sticks out sideways.
    async fn look(&self, name: &str) {
        assert_eq!(self.value("document.documentElement.scrollWidth <= innerWidth").await, true, "{name}");
        if let Ok(folder) = std::env::var("RECAP_TEST_SCREENSHOTS") {
            std::fs::write(format!("{folder}/{name}.png"), self.0.screenshot().await.unwrap()).unwrap();
        }
    }

    async fn assert_target_is_in_view(&self) {
        let top = self.value("document.querySelector(':target').getBoundingClientRect().top").await;
        assert!((0.0..780.0).contains(&top.as_f64().unwrap()), "{top}");
    }
}

#[tokio::test]
#[ignore = "needs Chromium and chromedriver"]
async fn the_keyboard_leads_from_a_search_to_a_turn_on_a_wide_and_on_a_narrow_dark_screen() {
    let app = TestApp::start().await;
    let local = app.as_owner("local", "local");
    for name in ["checkout-timeouts", "offsite-planning"] {
        local.put(&format!("/sessions/{name}"), example(&format!("{name}.json"))).await.ok();
        local.summarize(name).await;
    }
    for (name, width, is_dark) in SCREENS {
        let background = if is_dark { "rgb(21, 23, 26)" } else { "rgb(246, 246, 244)" };
        Browser::run(width, is_dark, async |browser| {
            browser.0.goto(&app.url).await.unwrap();
            assert!(browser.read(".card").await.contains("checkout-timeouts"));
            assert_eq!(browser.value("getComputedStyle(document.body).backgroundColor").await, background);
            let first = browser.value("document.querySelector('.card').getBoundingClientRect().top").await;
            assert!(first.as_f64().unwrap() < 350.0, "the filters push the content down to {first}");
            browser.look(&format!("{name}-sessions")).await;
            browser.type_into("[name=q]", "connection pool size").await;
            assert!(
                "connection pool size"
                    .contains(browser.read(".hit mark").await.to_lowercase().trim_end_matches('s'))
            );
            let spacing = "getComputedStyle(document.querySelector('.hit mark')).whiteSpace";
            assert_eq!(browser.value(spacing).await, "pre-line", "code keeps its line breaks");
            browser.look(&format!("{name}-results")).await;
            browser.activate(".hit").await;
            assert!(browser.read(".turn:has(mark:target)").await.to_lowercase().contains("pool"));
            assert_eq!(
                browser.value("document.querySelector('[name=q]').value").await,
                "connection pool size"
            );
            browser.assert_target_is_in_view().await;
            browser.look(&format!("{name}-turn")).await;

            browser.0.goto(&format!("{}/ui/session?id=checkout-timeouts", app.url)).await.unwrap();
            let top = |part| format!("document.querySelector('{part}').getBoundingClientRect().top");
            let [tldr, facts, topics, turns] = [".tldr", ".facts", ".gist", ".turn"].map(top);
            let leads =
                format!("{tldr} < {facts} && {facts} < {topics} && ({topics} < {turns} || innerWidth > 800)");
            assert_eq!(browser.value(&leads).await, true);
            browser.look(&format!("{name}-session")).await;
            browser.activate(".facts a").await;
            browser.read(".turn:target").await;
            browser.assert_target_is_in_view().await;

            browser.activate("[href$=overview]").await;
            browser.read(".chart").await;
            browser.look(&format!("{name}-overview")).await;
            browser.activate(".chart a").await;
            assert!(browser.read(".chips").await.starts_with("Day: "));
            if width < 800 {
                browser.activate(".filtering summary").await;
            }
            browser.reach("[name=file]").await;
            browser.type_into("[name=file]", "none.rs").await;
            browser.read("main > p > [href='/ui']").await;
            browser.0.back().await.unwrap();
            assert!(
                browser.read(".card").await.contains(" turns")
                    && browser.read(".chips").await.starts_with("Day: ")
            );
            browser.activate("[href*=usage]").await;
            browser.read("#jobs").await;
            browser.look(&format!("{name}-usage")).await;
        })
        .await;
    }
}

#[tokio::test]
#[ignore = "needs Chromium and chromedriver"]
async fn a_key_opens_a_long_session_whose_topics_jump_and_whose_tool_output_is_folded_text() {
    let app = TestApp::start().await;
    let subjects =
        ["ferry timetable", "invoice refund", "kiln glaze", "garden irrigation", "router firmware"];
    let said: Vec<_> =
        (0..10_000).map(|at| format!("Please check the {}, part {at}.", subjects[at / 100 % 5])).collect();
    let mut turns = chat(&said.iter().map(String::as_str).collect::<Vec<_>>());
    turns[1] =
        json!({"role": "tool", "content": format!("{}<img src=x onerror=alert(1)>", "line\n".repeat(200))});
    app.store("long", &turns).await;
    let topics = app.summarize("long").await["topics"].take();
    let last = topics.as_array().unwrap().last().unwrap();
    let key = app.data.key(&["create", "--tenant=acme", "--user=ann"]).await.ok();
    let app = app.restart(&[]).await;
    for (name, width, is_dark) in SCREENS {
        Browser::run(width, is_dark, async |browser| {
            let link = format!("{}/ui/session?id=long&message_index=5050#t5050", app.url);
            for signs_in in [true, false] {
                browser
                    .0
                    .goto(&format!("data:text/html,<a href='{}'>Another site</a>", link.replace('#', "%23")))
                    .await
                    .unwrap();
                browser.activate("a").await;
                if signs_in {
                    browser.read("[name=key]").await;
                    browser.look(&format!("{name}-sign-in")).await;
                    browser.reach("[name=key]").await;
                    browser.type_into("[name=key]", key.trim()).await;
                }
                assert!(browser.read(".turn:target").await.contains("part 5050."));
                browser.assert_target_is_in_view().await;
            }
            assert_eq!(browser.value("document.cookie").await, "");
            browser.0.goto(&format!("{}/ui", app.url)).await.unwrap();
            browser.activate(".card a").await;
            assert!(!browser.read("#t1").await.contains("<img"));
            let height = browser.value("document.querySelector('.timeline').scrollHeight").await;
            assert!(number(&height) <= 800, "the topics are {height} tall");
            browser.look(&format!("{name}-long-session-start")).await;
            browser.activate("#t1 summary").await;
            assert!(browser.read("#t1").await.contains("<img src=x onerror=alert(1)>"));
            assert_eq!(browser.value("document.images.length").await, 0);

            let start = number(&last["span_start"]);
            browser
                .0
                .find(Locator::Css(&format!(".timeline > details > summary [href$='#t{start}']")))
                .await
                .unwrap()
                .click()
                .await
                .unwrap();
            assert!(browser.read(".turn:target").await.contains(&format!("part {start}.")));
            assert!(browser.read("[aria-current]").await.contains(text(&last["title"])));
            browser.assert_target_is_in_view().await;
            assert!(number(&browser.value("document.querySelectorAll('*').length").await) < 2500);
            browser.look(&format!("{name}-long-session")).await;
            browser.0.goto(&format!("{}/ui/session?id=none", app.url)).await.unwrap();
            assert_eq!(browser.read("nav button").await, "Sign out");
            browser.0.find(Locator::Css("nav button")).await.unwrap().click().await.unwrap();
            browser.read("[name=key]").await;
        })
        .await;
    }
}

#[tokio::test]
#[ignore = "needs Chromium and chromedriver"]
async fn hostile_text_in_every_field_stays_text_on_every_page_and_screen() {
    let tag = "\"'><img src=x onerror=alert(1) class=evil>";
    let evil = format!(
        "otters {tag} </title></pre><script>alert(1)</script> [a](javascript:alert(1)) ![b](http://127.0.0.1:1/b.png) \u{202e}{}",
        "W".repeat(120)
    );
    let (model, app) = Model::with_app(&["--summarize-after=10ms"]).await;
    model.fail(503, json!({"error": {"message": evil}}));
    let encoded =
        |text: &str| form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>().replace('+', "%20");
    let turns = [
        vec![json!({"role": evil, "content": evil}), json!({"role": "system", "content": evil.repeat(2)})],
        step("Edit", json!({"file_path": evil, "old_string": tag, "new_string": evil}), &evil),
        step(&format!("cancel_{tag}"), json!({tag: evil}), &format!("Error: {evil}")),
        chat(&[
            &evil,
            &format!(
                "<div class=evil>\n{evil}\n\n```{tag}\n{evil}\n```\n\n|{evil}|\n|-:|\n\n[c](https://a.b/{tag} \"{tag}\")"
            ),
        ]),
    ];
    let (owner, id, turns) = (app.as_owner("local", tag), encoded(tag), turns.concat());
    for (session, parent) in [(&*id, "none"), ("child", tag)] {
        let metadata =
            json!({"project": evil, "branch": evil, "source": evil, tag: evil, "parent_session_id": parent});
        owner
            .put(
                &format!("/sessions/{session}"),
                json!({"turns": turns, "title": evil, "metadata": metadata}),
            )
            .await
            .ok();
    }
    owner.post(&format!("/sessions/{id}/summary"), json!({"engine": "extractive"})).await.ok();
    let run = json!({"trajectory": {"messages": turns}, "engine": "extractive"});
    owner.in_session(tag).post("/trajectory/summarize", run).await.ok();
    eventually("a call fails", async || owner.get("/status").await.ok()["outages"].get(0).map(drop)).await;
    let pages = [
        "?all_users=true".into(),
        "?all_users=true&scope=trajectory".into(),
        format!("?user={id}&q=otters+{id}"),
        format!("?user={id}&project={id}&file={id}&theme={id}&error={id}"),
        "/overview?all_users=true".into(),
        "/usage?all_users=true".into(),
        format!("/session?user={id}&id={id}&message_index=3&q=otters+{id}&find=otters+{id}"),
        format!("/session?user={id}&id={id}/runs/r1"),
        format!("/session?id={id}"),
    ];
    for (name, width, is_dark) in SCREENS {
        Browser::run(width, is_dark, async |browser| {
            for (at, page) in pages.iter().enumerate() {
                browser.0.goto(&format!("{}/ui{page}", app.url)).await.unwrap();
                browser.value("document.querySelectorAll('details').forEach(fold => fold.open = true)").await;
                assert!(browser.read("main").await.contains("<img src=x"), "{page}");
                let foreign =
                    "document.querySelectorAll('.evil, img, script, [onerror], [style], [href^=javascript]')";
                assert_eq!(browser.value(&format!("{foreign}.length")).await, 0, "{page}");
                browser.look(&format!("{name}-hostile-{at}")).await;
            }
        })
        .await;
    }
}

#[tokio::test]
#[ignore = "needs Chromium and chromedriver"]
async fn the_docs_page_works_with_a_key_at_the_first_try() {
    let app = TestApp::start().await;
    app.store("s1", &chat(&["Hello"])).await;
    let key = app.data.key(&["create", "--tenant=acme", "--user=ann"]).await.ok();
    let app = app.restart(&[]).await;
    Browser::run(1200, false, async |browser| {
        let click = async |selector| {
            browser.0.wait().for_element(Locator::Css(selector)).await.unwrap().click().await.unwrap()
        };
        browser.0.goto(&format!("{}/docs/", app.url)).await.unwrap();
        click(".auth-wrapper .authorize").await;
        click(".modal-ux input").await;
        browser.type_into(".modal-ux input", key.trim()).await;
        for selector in [
            ".modal-ux .btn-done",
            "[id$=list_sessions] .opblock-summary-control",
            ".try-out__btn",
            ".execute",
        ] {
            click(selector).await;
        }
        let (answer, request) =
            (browser.read(".live-responses-table").await, browser.read(".curl-command").await);
        assert!(answer.contains("\"s1\""), "{request}\n{answer}");
    })
    .await;
}
