//! Files that hold whole conversations, read into turns.

use std::io::Cursor;

use futures_util::StreamExt;
use serde_json::json;

use super::{ReadEvent, read};

/// What a file gives: each turn as `role: text`, each session's id, and each problem as `line: reason`.
#[derive(Default)]
struct Contents {
    turns: Vec<String>,
    ids: Vec<String>,
    problems: Vec<String>,
}

async fn read_file(name: &str, content: impl Into<Vec<u8>>) -> Contents {
    let (content, mut contents) = (content.into(), Contents::default());
    let mut events = read(name.into(), move |_| Ok(Cursor::new(content)));
    while let Some(event) = events.next().await {
        match event {
            ReadEvent::Batch(batch) => {
                contents.ids.push(batch.id.to_string());
                contents
                    .turns
                    .extend(batch.turns.iter().map(|turn| format!("{}: {}", turn.role.as_str(), turn.text)));
            }
            ReadEvent::Problem(problem) => {
                contents.problems.push(format!("{}: {}", problem.line.unwrap(), problem.reason))
            }
            _ => {}
        }
    }
    contents
}

#[tokio::test]
async fn a_chat_export_gives_the_branch_that_the_user_last_saw() {
    let node = |parent: &str, role: &str, text: &str| json!({"parent": parent, "message": {"author": {"role": role}, "content": {"content_type": "text", "parts": [text]}}});
    let chatgpt = json!([{"id": "gpt", "title": "Tides", "create_time": 1_770_000_000.5, "current_node": "c", "mapping": {
        "a": node("root", "user", "When is high tide?"),
        "root": {"parent": "c", "message": null},
        "b": node("a", "assistant", "A discarded answer."),
        "c": node("a", "assistant", "At noon."),
    }}]);
    let contents = read_file("conversations.json", format!("{chatgpt:#}")).await;
    assert_eq!(contents.ids, ["gpt"]);
    assert_eq!(contents.turns, ["user: When is high tide?", "assistant: At noon."]);

    let claude = json!([{"uuid": "claude", "name": "Tides", "chat_messages": [
        {"uuid": "a", "sender": "human", "text": "And low tide?", "content": []},
        {"uuid": "b", "sender": "assistant", "text": "", "content": [{"type": "text", "text": "At six."}]},
    ]}]);
    let contents = read_file("conversations.json", claude.to_string()).await;
    assert_eq!(contents.ids, ["claude"]);
    assert_eq!(contents.turns, ["user: And low tide?", "assistant: At six."]);
}

#[tokio::test]
async fn plain_messages_read_alike_however_the_file_was_saved() {
    let messages =
        [json!({"role": "user", "content": "Café?"}), json!({"role": "assistant", "content": "Oui."})];
    let (as_list, as_lines) =
        (format!("{:#}", json!(messages)), format!("{}\n{}\n", messages[0], messages[1]));
    let utf16 = |text: &str| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let files: [Vec<u8>; 6] = [
        as_list.clone().into(),
        format!("\u{feff}{}", as_list.replace('\n', "\r\n")).into(),
        format!("\u{feff}\r\n{}\r\n", as_lines.replace('\n', "\r\n")).into(),
        as_lines.trim_end().into(),
        utf16(&as_lines),
        json!({"messages": messages}).to_string().into(),
    ];
    for file in files {
        assert_eq!(read_file("chat.json", file).await.turns, ["user: Café?", "assistant: Oui."]);
    }
}

#[tokio::test]
async fn a_fault_in_a_list_is_reported_with_its_line_and_column() {
    let turn = r#"{"role": "user", "content": "Hi"}"#;
    for (file, report) in [
        (format!("[\n  {turn}, {{\"role\" 1}}]"), "2: not valid JSON at column 46: expected `:`"),
        (format!("[\n{turn}\n  {turn}]"), "3: not valid JSON at column 3: expected `,` or `]`"),
        (format!("[\n{turn},\n]"), "3: not valid JSON at column 1: expected value"),
        (
            format!("[\n{turn},\n{{\n\"role\": \"us"),
            "4: not valid JSON at column 11: EOF while parsing a string",
        ),
    ] {
        let contents = read_file("a.json", file).await;
        assert_eq!((contents.problems, contents.ids.len()), (vec![report.to_owned()], 0));
    }
}
