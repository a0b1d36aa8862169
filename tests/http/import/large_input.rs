//! Records that are too large to import, and faults in long lists.

use serde_json::json;

use crate::support::{Folder, TestApp, chat, column};

/// `before`, more than 100 MiB of one letter, and `after`, compressed.
fn around_a_huge_text(before: &str, after: &str) -> Vec<u8> {
    let pack = |text: &str| zstd::encode_all(text.as_bytes(), 1).unwrap();
    [pack(before), pack(&"a".repeat(1 << 20)).repeat(101), pack(after)].concat()
}

#[tokio::test]
async fn a_line_past_the_limit_is_reported_and_the_rest_is_imported() {
    let app = TestApp::start().await;
    let chat = |id: &str| json!({"id": id, "turns": chat(&[id])});
    let before =
        format!("{}\n{{\"id\": \"huge\", \"turns\": [{{\"role\": \"user\", \"content\": \"", chat("first"));
    let file = around_a_huge_text(&before, &format!("\"}}]}}\n{}\n{{oops}}\n", chat("last")));
    let printed = app.import(&Folder::with("a.jsonl.zst", file)).await;
    printed.fails_mentioning("a.jsonl.zst:2: a record of more than 100 MiB was left out");
    printed.fails_mentioning("a.jsonl.zst:4: not valid JSON");
    assert_eq!(app.get("/status").await.ok()["sessions"], 2);
    assert_eq!(column(&app.turns_of("last").await, "text"), json!(["last"]));
}

#[tokio::test]
async fn an_entry_past_the_limit_is_reported_and_the_rest_of_its_list_is_imported() {
    let app = TestApp::start().await;
    let last = json!({"id": "last", "turns": chat(&["Still here."])});
    let file = around_a_huge_text("[\n\n{\"title\": \"", &format!("\\\"]\"}},\n{last}\n]"));
    let printed = app.import(&Folder::with("a.json.zst", file)).await;
    printed.fails_with(
        "TMP/a.json.zst:3: a record of more than 100 MiB was left out\nrecap: 1 problem, listed above",
    );
    assert_eq!(column(&app.turns_of("last").await, "text"), json!(["Still here."]));
}

#[tokio::test]
async fn a_fault_in_a_list_is_reported_with_its_line_and_column() {
    let app = TestApp::start().await;
    let file = Folder::with("a.json", "[\n{\"role\": \"user\", \"content\": \"Hi\"},\n]");
    app.import(&file).await.fails_mentioning("a.json:3: not valid JSON at column 1: expected value");
    assert_eq!(app.get("/status").await.ok()["sessions"], 0);
}
