//! Reading a log on from its bookmark stores what reading it whole would.

use std::{path::Path, time::Duration};

use fastrand::Rng;
use recap::model::{AgentNote, Owner, Time};
use serde_json::{Value, json};
use wiremock::{Mock, MockServer, Request, ResponseTemplate, matchers::any};

use crate::support::{Client, CommandOutput, Folder, Server, TestApp, chat, column, lines};

/// A word that is in every text of a made-up log.
const WORD: &str = "quokka";
const SUMMARY: &str = "A summary of quokka work";

/// Runs the process that stores a hook's log, and sees its requests.
struct Importer {
    client: Client,
    user: String,
    /// A server that redirects each request to the service.
    relay: MockServer,
    data: Folder,
}

impl Importer {
    async fn new(app: &TestApp, user: &str) -> Self {
        let (relay, url) = (MockServer::start().await, app.url.clone());
        let redirect = move |request: &Request| {
            let query = request.url.query().map(|query| format!("?{query}")).unwrap_or_default();
            ResponseTemplate::new(307)
                .insert_header("location", format!("{url}{}{query}", request.url.path()))
        };
        Mock::given(any()).respond_with(redirect).mount(&relay).await;
        Self { client: app.as_owner("acme", user), user: user.into(), relay, data: Folder::new() }
    }

    async fn import(&self, log: &Path) {
        let mut command = Server::command();
        command.args(["hook", "--tenant=acme", "--user", &self.user, "--url", &self.relay.uri()]);
        let printed =
            CommandOutput::of(command.args(["--data-dir", self.data.path(), "--store-log"]).arg(log)).await;
        assert_eq!((&*printed.out, &*printed.err), ("\"stored\"\n", ""));
    }

    /// The bodies of the requests to `path` so far.
    async fn sent_to(&self, path: &str) -> Vec<String> {
        let requests = self.relay.received_requests().await.unwrap().into_iter();
        requests.filter(|it| it.url.path() == path).map(|it| String::from_utf8(it.body).unwrap()).collect()
    }
}

/// The session `s`: its turns, title and metadata, and its notes.
async fn stored(app: &TestApp, user: &str) -> (Value, Vec<AgentNote>) {
    let client = app.as_owner("acme", user);
    let entry = client.get("/sessions/s").await.ok();
    let owner = Owner::new("acme".parse().unwrap(), user.parse().unwrap());
    let item = app.app.store.item(&owner, &"s".parse().unwrap()).await.unwrap().unwrap();
    let mut notes = app.app.store.agent_notes(item.key).await.unwrap();
    // A summary line's note stands wherever the log ended when it was first read.
    notes.retain(|note| note.text != SUMMARY);
    (json!([client.turns_of("s").await, entry["title"], entry["metadata"]]), notes)
}

#[derive(Default)]
struct Log(Vec<Value>);

impl Log {
    fn text(&self) -> String {
        format!("{WORD} número {}", self.0.len())
    }

    fn add(&mut self, mut line: Value) {
        line["timestamp"] = json!(1_780_000_000 + self.0.len());
        self.0.push(line);
    }

    fn claude_message(&mut self, kind: &str, message: Value, parent: usize) {
        let at = self.0.len();
        self.add(json!({"type": kind, "sessionId": "s", "uuid": format!("u{at}"), "parentUuid": format!("u{parent}"),
            "cwd": format!("/srv/p{}", at / 9), "gitBranch": format!("b{}", at / 14), "message": message}));
    }

    fn claude_code(random: &mut Rng) -> Self {
        let (mut log, mut prompt_parents, mut last) = (Self::default(), Vec::new(), 0);
        let summary_at = random.usize(..24);
        for exchange in 0..12 {
            if exchange == summary_at {
                log.add(json!({"type": "summary", "summary": SUMMARY, "leafUuid": format!("u{}", random.usize(..60))}));
            }
            let rewound_to = random.choice(prompt_parents.clone()).filter(|_| random.u8(..6) == 0);
            prompt_parents.push(rewound_to.unwrap_or(last));
            log.claude_message("user", json!({"content": log.text()}), rewound_to.unwrap_or(last));
            for calls in [random.usize(..3), 0] {
                let id = format!("m{}", log.0.len());
                let mut blocks = vec![json!({"type": "thinking", "thinking": log.text()}); random.usize(..2)];
                blocks.push(json!({"type": "text", "text": log.text()}));
                blocks.extend((0..calls).map(|call| {
                    json!({"type": "tool_use", "id": format!("{id}-{call}"), "name": "Read", "input": {"path": log.text()}})
                }));
                for block in blocks {
                    last = log.0.len();
                    log.claude_message("assistant", json!({"id": id, "content": [block]}), last - 1);
                    match random.u8(..24) {
                        0 | 1 => log.add(json!({"type": "ai-title", "aiTitle": log.text()})),
                        2 => log.add(json!({"type": "custom-title", "customTitle": log.text()})),
                        _ => {}
                    }
                }
                for call in 0..calls {
                    let result = json!({"type": "tool_result", "tool_use_id": format!("{id}-{call}"), "content": log.text()});
                    log.claude_message("user", json!({"content": [result]}), last);
                }
            }
            match random.u8(..6) {
                0 => log.add(json!({"type": "system", "subtype": "away_summary", "content": log.text()})),
                1 => log.add(json!({"type": "user", "sessionId": "s", "isCompactSummary": true, "message": {"content": log.text()}})),
                _ => {}
            }
        }
        log
    }

    fn codex(random: &mut Rng) -> Self {
        let mut log = Self::default();
        log.add(json!({"type": "session_meta", "payload": {"id": "s", "cwd": "/srv/p", "git": {"branch": "main"}}}));
        for exchange in 0..12 {
            let call = format!("c{exchange}");
            for item in [
                json!({"type": "message", "role": "user", "content": log.text()}),
                json!({"type": "function_call", "call_id": call, "name": "shell", "arguments": log.text()}),
                json!({"type": "function_call_output", "call_id": call, "output": log.text()}),
                json!({"type": "message", "role": "assistant", "content": log.text()}),
            ] {
                log.add(json!({"type": "response_item", "payload": item}));
            }
            let (kind, payload) = match random.u8(..8) {
                0 => ("event_msg", json!({"type": "thread_name_updated", "thread_name": log.text()})),
                1 => ("event_msg", json!({"type": "thread_rolled_back", "num_turns": 1})),
                2 => ("compacted", json!({"message": log.text()})),
                3 => (
                    "session_meta",
                    json!({"id": "s", "history_base": {"end_ordinal_exclusive": random.usize(..log.0.len())}}),
                ),
                _ => ("event_msg", json!({"type": "token_count"})),
            };
            log.add(json!({"type": kind, "payload": payload}));
        }
        log
    }
}

#[tokio::test]
async fn a_log_that_is_imported_in_random_increments_is_stored_as_if_it_were_imported_whole() {
    let app = TestApp::start().await;
    let (mut imports, mut resumed) = (0, 0);
    for seed in 0..2 * std::env::var("RECAP_TEST_SEEDS").map_or(4, |seeds| seeds.parse().unwrap()) {
        let (mut random, folder) = (Rng::with_seed(seed), Folder::new());
        let log = if seed % 2 == 0 { Log::claude_code(&mut random) } else { Log::codex(&mut random) };
        let mark = if random.bool() { "\u{feff}" } else { "" };
        let log = mark.to_owned() + &lines(&log.0).replace('\n', if random.bool() { "\n" } else { "\r\n" });
        let users = [format!("piecewise{seed}"), format!("whole{seed}")];
        let (piecewise, whole) = (Importer::new(&app, &users[0]).await, Importer::new(&app, &users[1]).await);

        let (mut length, mut names) = (log.find('\n').unwrap(), String::new());
        while length < log.len() {
            length = log.len().min(length + random.usize(1..900));
            // Half of the increments end with a line, before or after its line break.
            let line_end = log.as_bytes()[length..].iter().position(|byte| *byte == b'\n');
            length += line_end.filter(|_| random.bool()).map_or(0, |end| end + random.usize(..2));
            if random.u8(..8) == 0 {
                let thread = if random.bool() { "s" } else { "another" };
                names += &lines(&[json!({"id": thread, "thread_name": format!("{WORD} {length}")})]);
                folder.write("session_index.jsonl", &names);
            }
            let path = folder.write("sessions/s.jsonl", &log.as_bytes()[..length]);
            piecewise.import(&path).await;
            imports += 1;
        }
        whole.import(&folder.write("sessions/s.jsonl", &log)).await;
        assert_eq!(stored(&app, &users[0]).await, stored(&app, &users[1]).await, "seed {seed}");
        let bookmarks = piecewise.sent_to("/import/files").await.concat();
        assert!(bookmarks.contains("bookmark") && !bookmarks.contains(WORD) && !bookmarks.contains("/srv"));
        let parts = piecewise.sent_to("/sessions/s/import").await;
        resumed += parts.iter().filter(|part| part.contains(r#""resumes":true"#)).count();
    }
    assert!(resumed * 2 > imports, "only {resumed} of {imports} imports went on from a bookmark");
}

#[tokio::test]
async fn a_bookmark_that_no_longer_fits_the_file_or_the_session_loses_no_turn() {
    let (app, folder) = (TestApp::start().await, Folder::new());
    let importer = Importer::new(&app, "ann").await;
    let write = |prompts: &[&str]| {
        let line = |text: &&str| json!({"type": "user", "sessionId": "s", "timestamp": 1_780_000_000 + text.len(), "message": {"content": text}});
        folder.write("s.jsonl", lines(&prompts.iter().map(line).collect::<Vec<_>>()))
    };
    let texts = async || column(&importer.client.turns_of("s").await, "text");

    importer.import(&write(&["a", "bb"])).await;
    importer.import(&write(&["a", "BB", "ccc"])).await;
    assert_eq!(texts().await, json!(["a", "bb", "BB", "ccc"]), "edited");
    importer.import(&write(&["dddd"])).await;
    assert_eq!(texts().await, json!(["a", "bb", "BB", "ccc", "dddd"]), "rotated");

    importer.client.post("/sessions/s/turns", json!({"turns": chat(&["other"])})).await.ok();
    importer.import(&write(&["dddd", "eeeee"])).await;
    assert_eq!(texts().await, json!(["a", "bb", "BB", "ccc", "dddd", "other", "eeeee"]), "another writer");

    importer.client.delete("/sessions/s").await;
    importer.import(&write(&["dddd", "eeeee", "ffffff"])).await;
    assert_eq!(importer.client.get("/sessions/s").await.status, 404);
    importer.import(&write(&["dddd", "eeeee", "ffffff", "ggggggg"])).await;
    let last_part = importer.sent_to("/sessions/s/import").await.pop().unwrap();
    assert!(last_part.contains("ggggggg") && !last_part.contains("ffffff"), "{last_part}");
    assert_eq!(importer.client.get("/sessions/s").await.status, 404);
    app.import(&folder).await.ok();
    assert_eq!(texts().await, json!(["dddd", "eeeee", "ffffff", "ggggggg"]), "brought back");
}

#[tokio::test]
async fn new_work_in_an_expired_session_is_stored_with_its_title_and_folder() {
    let (app, folder, mut log) = (TestApp::start().await, Folder::new(), Log::default());
    let importer = Importer::new(&app, "ann").await;
    log.claude_message("user", json!({"content": "Old work."}), 0);
    log.add(json!({"type": "custom-title", "customTitle": "Ferry"}));
    importer.import(&folder.write("s.jsonl", lines(&log.0))).await;
    let tomorrow = Time::now().after(Duration::from_secs(86_400));
    assert_eq!(app.app.store.delete_items_older_than(tomorrow).await.unwrap(), 1);
    // This hook stores nothing, and leaves a bookmark.
    log.add(json!({"type": "progress"}));
    importer.import(&folder.write("s.jsonl", lines(&log.0))).await;

    log.claude_message("user", json!({"content": "New work."}), 1);
    log.0[3]["timestamp"] = json!(tomorrow);
    importer.import(&folder.write("s.jsonl", lines(&log.0))).await;
    assert_eq!(column(&importer.client.turns_of("s").await, "text"), json!(["New work."]));
    let entry = importer.client.get("/sessions/s").await.ok();
    assert_eq!([&entry["title"], &entry["metadata"]["cwd"]], ["Ferry", "/srv/p0"]);
}

#[tokio::test]
async fn the_reminder_is_prepared_each_time_the_log_passes_another_mebibyte_and_nothing_is_counted() {
    let (app, folder, mut log) = (TestApp::start().await, Folder::new(), Log::default());
    let (importer, mut prepared) = (Importer::new(&app, "ann").await, Vec::new());
    for _ in 0..4 {
        log.claude_message("user", json!({"content": log.text()}), log.0.len());
        log.add(json!({"type": "progress", "data": "x".repeat(600 << 10)}));
        importer.import(&folder.write("s.jsonl", lines(&log.0))).await;
        prepared.push(importer.sent_to("/briefing").await.len());
    }
    assert_eq!(prepared, [0, 1, 1, 2]);
    assert!(importer.sent_to("/status").await.is_empty());
    assert_eq!(importer.sent_to("/sessions/s/import").await.concat().matches(WORD).count(), 4);
}

#[tokio::test]
async fn a_bookmark_does_not_grow_with_calls_that_get_no_result_and_a_late_result_still_finds_its_tool() {
    let (app, folder, mut log) = (TestApp::start().await, Folder::new(), Log::default());
    let importer = Importer::new(&app, "ann").await;
    let calls: Vec<_> = (0..3000)
        .map(|at| json!({"type": "tool_use", "id": format!("c{at}"), "name": "Read", "input": {}}))
        .collect();
    log.claude_message("assistant", json!({"content": calls}), 0);
    importer.import(&folder.write("s.jsonl", lines(&log.0))).await;
    assert!((100..6000).contains(&importer.sent_to("/import/files").await.concat().len()));

    let results: Vec<_> = (0..20)
        .map(|at| json!({"type": "tool_result", "tool_use_id": format!("c{at}"), "content": "ok"}))
        .collect();
    log.claude_message("user", json!({"content": results}), 0);
    importer.import(&folder.write("s.jsonl", lines(&log.0))).await;
    let names = column(&importer.client.turns_of("s").await, "name");
    assert_eq!(names.as_array().unwrap()[1..], vec![json!("Read"); 20]);
}
