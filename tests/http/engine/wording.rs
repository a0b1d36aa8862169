//! Small conversations beside all that recap writes of them, so that a change of wording is a diff.
//!
//! `INSTA_UPDATE=always cargo test wording` rewrites the files in `snapshots/`.

use serde_json::{Value, json};

use crate::support::{
    Model, TestApp, list, step, text,
    turns::{agent, edit, shell, user},
    undated,
};

/// The turns, their fold, their title, TL;DR and card, and the briefing.
async fn all_summaries(turns: &[Vec<Value>]) -> String {
    let (app, turns) = (TestApp::start().await, turns.concat());
    app.store("s1", &turns).await;
    let (row, stored) = (app.summarize("s1").await, app.turns_of("s1").await);
    let fold = app.in_session("s2").post("/summarize", json!({"turns": turns, "max_tokens": 400})).await.ok();
    let mut account = "TURNS\n".to_owned();
    for (at, turn) in list(&stored).iter().enumerate() {
        account +=
            &format!("{at} {}: {}\n", text(&turn["role"]), text(&turn["text"]).replace('\n', "\n    "));
    }
    let title = app.get("/sessions/s1").await.ok()["title"].take();
    account += &format!(
        "\nFOLD\n{}\n\nTITLE\n{}\n\nTL;DR\n{}\n\nCARD\n",
        text(&fold["summary"]),
        text(&title),
        text(&row["tldr"])
    );
    for name in ["asked", "outcome", "open"] {
        for line in list(&row["card"][name]) {
            account += &format!("{name} #{}: {}\n", line["message_index"], text(&line["text"]));
        }
    }
    let briefing = app.get("/briefing").await.ok();
    format!("{account}\nBRIEFING\n{}", undated(text(&briefing["text"])))
}

fn mid_work() -> Vec<Vec<Value>> {
    let todos = |second| {
        json!({"todos": [
            {"content": "Add a tide table", "status": "completed"},
            {"content": "Use the table in the timetable", "status": second},
            {"content": "Update the manual", "status": "pending"},
        ]})
    };
    vec![
        user("Make the ferry timetable allow for tides. Keep the old URLs working."),
        step("TodoWrite", todos("pending"), "ok"),
        edit("src/tides.rs"),
        step("TodoWrite", todos("in_progress"), "ok"),
        edit("src/timetable.rs"),
        shell(
            "cargo test",
            101,
            "thread 'low_tide' panicked at src/timetable.rs:41: no berth\ntest result: FAILED. 8 passed; 1 failed",
        ),
        agent("At low tide no berth is free. I'll fall back to the outer pier, then update the manual."),
        step("Read", json!({"file_path": "src/piers.rs"}), "pub struct Pier;"),
    ]
}

#[tokio::test]
async fn in_mid_work() {
    insta::assert_snapshot!(all_summaries(&mid_work()).await);
}

#[tokio::test]
async fn a_commit_with_a_here_document() {
    let commit = "git commit -m \"$(cat <<'EOF'\nRetry uploads that time out\n\nThree tries.\nEOF\n)\"";
    let turns = [
        user("Uploads time out on slow links. Can you retry them?"),
        edit("upload/client.go"),
        shell("go test ./...", 0, "ok  \tshop/upload\t0.2s"),
        agent("Uploads that time out are now retried three times."),
        user("commit"),
        shell(commit, 0, "[main 4f2a91c] Retry uploads that time out\n 1 file changed"),
        agent("Committed. Shall I push it?"),
    ];
    insta::assert_snapshot!(all_summaries(&turns).await);
}

#[tokio::test]
async fn a_question_that_turns_into_a_fix() {
    let turns = [
        user("How does the cache work?"),
        agent("The cache keeps each page for an hour. No changes are needed."),
        user("But stale prices stay in the cache after an update."),
        edit("src/cache.rs"),
        shell(
            "git commit -am 'Evict stale prices from the cache'",
            0,
            "[main 77aa01c] Evict stale prices from the cache",
        ),
        agent("I was wrong. An update now evicts stale prices from the cache."),
    ];
    insta::assert_snapshot!(all_summaries(&turns).await);
}

#[tokio::test]
async fn one_test_passes_after_the_suite_failed() {
    let turns = [
        user("Fix the rounding of fares."),
        edit("fares/round.go"),
        shell("go test ./...", 1, "--- FAIL: TestChildFare (0.00s)\nFAIL"),
        shell("go test ./fares -run TestAdultFare", 0, "ok  \tshop/fares\t0.1s"),
        agent(
            "Implemented it via:\n```go\nmath.Round(fare)\n```\nAdult fares round to `0.05. 0.10` stays as it is.",
        ),
    ];
    insta::assert_snapshot!(all_summaries(&turns).await);
}

#[tokio::test]
async fn a_pasted_review() {
    let turns = [
        user("What do you make of this review?\n> You must never use unwrap.\n> Always split long files."),
        agent("The point about unwrap holds for the parser. Long files are a matter of taste."),
        user("Great!"),
    ];
    insta::assert_snapshot!(all_summaries(&turns).await);
}

#[tokio::test]
async fn a_greeting_and_then_a_task_in_russian() {
    let turns = [
        user("Привет!"),
        agent("Здравствуйте! Чем помочь?"),
        user("Почини экспорт счетов в бухгалтерию. Таблицы оплат не трогай."),
        edit("export.py"),
        agent("Экспорт счетов снова работает. Таблицы оплат остались прежними."),
    ];
    insta::assert_snapshot!(all_summaries(&turns).await);
}

#[tokio::test]
async fn a_follow_up_that_names_nothing() {
    let turns = [
        user("why did the nightly release build fail https://ci.example.com/runs/8841"),
        shell("gh run view 8841 --log", 0, "signing key expired"),
        agent("The nightly release build failed because its signing key has expired."),
        user("fix it in another pr"),
        edit("release/key.asc"),
        agent("The nightly release build has a new signing key."),
    ];
    insta::assert_snapshot!(all_summaries(&turns).await);
}

#[tokio::test]
async fn a_customer_who_is_handed_over() {
    let turns = [
        user("Please cancel order KQ7731 and refund it to my card."),
        step(
            "get_order",
            json!({"order": "KQ7731"}),
            r#"{"order": "KQ7731", "state": "paid", "card": "card_2291"}"#,
        ),
        step("cancel_order", json!({"order": "KQ7731"}), r#"{"order": "KQ7731", "state": "void"}"#),
        step("refund_order", json!({"order": "KQ7731"}), "Error: the card has expired"),
        agent("The order is cancelled, but the refund failed because your card has expired."),
        user("Then let me talk to a person."),
        step("transfer_to_human_agents", json!({"summary": "Refund failed."}), "Transfer successful"),
    ];
    insta::assert_snapshot!(all_summaries(&turns).await);
}

#[tokio::test]
async fn a_run_in_five_fields() {
    let request = json!({"trajectory": {"messages": mid_work().concat()}, "max_tokens": 500});
    let answer = TestApp::start().await.post("/trajectory/summarize", request).await.ok();
    insta::assert_snapshot!(serde_json::to_string_pretty(&answer["summary"]).unwrap());
}

#[tokio::test]
async fn the_prompts_and_a_fold_with_a_model() {
    let (model, app) = Model::with_app(&[]).await;
    app.store("s1", &mid_work().concat()).await;
    app.summarize("s1").await;
    let fold = app.post("/summarize", json!({"turns": mid_work().concat(), "max_tokens": 400})).await.ok();
    for (name, prompt) in ["prompt_for_a_session", "prompt_for_a_fold"].iter().zip(model.requests()) {
        insta::assert_snapshot!(*name, format!("SYSTEM\n{}\n\nUSER\n{}", prompt.system, prompt.user));
    }
    insta::assert_snapshot!("a_fold_with_a_model", text(&fold["summary"]));
}
