//! The web page in headless Chromium. `RECAP_TEST_SCREENSHOTS` names a folder for pictures of it.

use std::process::Stdio;

use fantoccini::{ClientBuilder, Locator, key::Key};
use futures_util::FutureExt;
use hyper_util::client::legacy::connect::HttpConnector;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::support::{TestApp, chat, eventually, example, number, text};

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
        self.0.active_element().await.unwrap().send_keys(keys).await.unwrap();
    }

    async fn type_into(&self, selector: &str, words: &str) {
        let has_focus = format!("document.activeElement.matches('{selector}')");
        eventually("the field has the focus", async || (self.value(&has_focus).await == true).then_some(()))
            .await;
        self.press(&(words.to_owned() + &Key::Enter)).await;
    }

    /// Gets there with the Tab key alone.
    async fn activate(&self, selector: &str) {
        for _ in 0..100 {
            if self.value(&format!("document.activeElement.matches('{selector}')")).await == true {
                return self.press(&Key::Enter).await;
            }
            self.press(&Key::Tab).await;
        }
        panic!("the keyboard does not reach {selector}");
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
    for (name, width, is_dark, background) in
        [("wide", 1200, false, "rgb(246, 246, 244)"), ("narrow", 360, true, "rgb(21, 23, 26)")]
    {
        Browser::run(width, is_dark, async |browser| {
            browser.0.goto(&app.url).await.unwrap();
            assert!(browser.read(".card").await.contains("checkout-timeouts"));
            assert_eq!(browser.value("getComputedStyle(document.body).backgroundColor").await, background);
            browser.look(&format!("{name}-sessions")).await;
            browser.type_into("[name=q]", "connection pool size").await;
            assert!(
                "connection pool size"
                    .contains(browser.read(".hit mark").await.to_lowercase().trim_end_matches('s'))
            );
            browser.look(&format!("{name}-results")).await;
            browser.activate(".hit").await;
            assert!(browser.read(".turn:target").await.to_lowercase().contains("pool"));
            browser.assert_target_is_in_view().await;
            browser.look(&format!("{name}-turn")).await;
            for page in ["session?id=checkout-timeouts", "usage"] {
                browser.0.goto(&format!("{}/ui/{page}", app.url)).await.unwrap();
                browser.look(&format!("{name}-{}", page.split('?').next().unwrap())).await;
            }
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
    Browser::run(1200, true, async |browser| {
        browser.0.goto(&format!("{}/ui", app.url)).await.unwrap();
        browser.look("sign-in").await;
        browser.type_into("[name=key]", key.trim()).await;
        browser.read(".card").await;
        assert_eq!(browser.value("document.cookie").await, "");
        browser.activate(".card a").await;
        assert!(!browser.read("#t1").await.contains("<img"));
        browser.activate("#t1 summary").await;
        assert!(browser.read("#t1").await.contains("<img src=x onerror=alert(1)>"));
        assert_eq!(browser.value("document.images.length").await, 0);

        let start = number(&last["span_start"]);
        browser
            .0
            .find(Locator::Css(&format!(".level-1[href$='#t{start}']")))
            .await
            .unwrap()
            .click()
            .await
            .unwrap();
        assert!(browser.read(".turn:target").await.contains(&format!("part {start}.")));
        assert!(browser.read("[aria-current]").await.contains(text(&last["title"])));
        browser.assert_target_is_in_view().await;
        assert!(number(&browser.value("document.querySelectorAll('*').length").await) < 2000);
        browser.look("long-session").await;
        browser.0.find(Locator::Css("nav button")).await.unwrap().click().await.unwrap();
        browser.read("[name=key]").await;
    })
    .await;
}
