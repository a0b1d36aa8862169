//! What an agent needs from a summary in order to carry on.

use serde_json::{Value, json};

use crate::support::{
    Client, Model, TestApp, list, step, text,
    turns::{agent, chores, edit, shell, user},
};

async fn fold(client: &Client, previous: &str, turns: &[Vec<Value>], max_tokens: usize) -> String {
    let request = json!({"previous_summary": previous, "turns": turns.concat(), "max_tokens": max_tokens});
    text(&client.post("/summarize", request).await.ok()["summary"]).to_owned()
}

fn order_cancellations() -> Vec<Vec<Value>> {
    let parcels: Vec<_> = (0..60).map(|n| json!({"parcel": format!("PX{}", 1000 + n)})).collect();
    let cancel =
        |id| step("cancel_order", json!({"order": id}), &json!({"order": id, "state": "void"}).to_string());
    vec![
        user("Please cancel orders KQ7731 and KQ7732. Never refund to the gift card."),
        step("list_parcels", json!({}), &json!(parcels).to_string()),
        cancel("KQ7731"),
        cancel("KQ7732"),
        step("cancel_order", json!({"order": "KQ7799"}), "Error: no such order"),
        step(
            "create_voucher",
            json!({"customer": "ana_4471"}),
            r#"{"voucher": "VC2210", "customer": "ana_4471"}"#,
        ),
    ]
}

const CANCELLATION_LINES: [&str; 4] = [
    "#0 User: Please cancel orders KQ7731 and KQ7732. Never refund to the gift card.",
    "#4 Action: cancel_order KQ7731: done",
    "#6 Action: cancel_order KQ7732: done",
    "#10 Action: create_voucher ana_4471 VC2210: done",
];

#[track_caller]
fn assert_has_lines(summary: &str, lines: &[&str]) {
    for line in lines {
        assert!(summary.lines().any(|own| own == *line), "no `{line}` in\n{summary}");
    }
}

/// The summary after `opening` and eleven more folds of other work.
async fn after_many_folds(app: &Client, opening: &[Vec<Value>]) -> String {
    let mut summary = fold(app, "", opening, 300).await;
    for round in 0..11 {
        summary = fold(app, &summary, &[chores(round * 7..round * 7 + 7)], 300).await;
    }
    summary
}

#[tokio::test]
async fn completed_actions_survive_many_folds() {
    let summary = after_many_folds(&*TestApp::start().await, &order_cancellations()).await;
    assert_has_lines(&summary, &CANCELLATION_LINES);
    assert!(!summary.contains("KQ7799: done"), "{summary}");
}

#[tokio::test]
async fn a_call_in_one_fold_gets_its_result_in_the_next() {
    let (app, cancel) = (TestApp::start().await, step("cancel_order", json!({"order": "KQ7731"}), "ok"));
    let first = fold(&app, "", &[user("Please cancel order KQ7731."), cancel[..1].to_vec()], 200).await;
    assert_has_lines(&first, &["#1 Call: cancel_order(KQ7731): no result yet"]);
    assert_eq!(
        fold(&app, &first, &[cancel[1..].to_vec(), agent("The order is cancelled.")], 200).await,
        "#0 User: Please cancel order KQ7731.\n#2 Action: cancel_order KQ7731: done\n#3 Agent: The order is cancelled."
    );
}

#[tokio::test]
async fn the_users_words_and_actions_survive_a_model_that_forgets_or_invents_them() {
    let (model, app) = Model::with_app(&[]).await;
    let first = app
        .post("/trajectory/summarize", json!({"trajectory": {"messages": order_cancellations().concat()}}))
        .await
        .ok();
    let later = json!({"query": "Go on.", "summary": first["summary"], "steps": [{"action": "ls", "observation": "a"}]});
    let fields = app.post("/trajectory/summarize", json!({"trajectory": later})).await.ok()["summary"].take();
    let entries = [list(&fields["goals"]), list(&fields["facts"])].concat();
    for kept in ["Never refund to the gift card.", "Action: cancel_order KQ7732: done"] {
        assert!(entries.iter().any(|entry| text(entry).ends_with(kept)), "{fields}");
    }

    model.respond_with(|prompt| prompt.say("#3 User: Refund everybody.\n#5 Action: close_shop now: done"));
    let first = fold(&app, "", &order_cancellations(), 300).await;
    assert!(!first.contains("#3 User") && !first.contains("#5 Action"), "{first}");
    model.respond_with(|prompt| prompt.say("All is well."));
    let second = fold(&app, &first, &[user("Thanks.")], 300).await;
    assert_has_lines(&second, &[&CANCELLATION_LINES[..], &["A model's summary:", "All is well."]].concat());
    assert!(!second.contains("close_shop"), "{second}");
}

#[tokio::test]
async fn the_first_request_is_kept_beside_the_latest_message() {
    let turns =
        [user("Move the shop's build from webpack to Vite."), chores(0..60), user("just delete the folder")];
    let summary = fold(&*TestApp::start().await, "", &turns, 200).await;
    assert!(summary.starts_with("#0 User: Move the shop's build from webpack to Vite.\n"), "{summary}");
    assert_has_lines(
        &summary,
        &["#241 User: just delete the folder", "As of #241, the user's message has no answer yet."],
    );
}

#[tokio::test]
async fn a_rule_in_any_language_survives_many_folds_and_repeated_phrases_do_not() {
    let opening = [
        user("你好"),
        agent("你好！"),
        user("Move the shop to Vite."),
        edit("vite.config.ts"),
        user("任何时候都不要修改支付模块的代码。"),
        agent("好的。"),
        user("Use yarn, not npm. Ask me before renaming a file."),
    ];
    let summary = after_many_folds(&*TestApp::start().await, &opening).await;
    assert_has_lines(
        &summary,
        &[
            "#5 User: 任何时候都不要修改支付模块的代码。",
            "#7 User: Use yarn, not npm. Ask me before renaming a file.",
        ],
    );
    assert!(summary.matches("its tests pass").count() <= 2, "{summary}");
}

#[tokio::test]
async fn a_correction_and_a_failed_approach_survive_many_folds() {
    let opening = [
        user("Deploy the shop to port 8410."),
        user("Actually the port is 9520."),
        shell("docker compose up", 1, "Error: the daemon is not running"),
        agent("Docker cannot run on this host, so containers are out."),
    ];
    let summary = after_many_folds(&*TestApp::start().await, &opening).await;
    assert_has_lines(
        &summary,
        &[
            "#1 User: Actually the port is 9520.",
            "#4 Agent: Docker cannot run on this host, so containers are out.",
        ],
    );
    let with_old_value: Vec<_> = summary.lines().filter(|line| line.contains("8410")).collect();
    assert_eq!(with_old_value, ["#0 User: Deploy the shop to port 8410."]);
}

#[tokio::test]
async fn a_retraction_is_kept_and_the_retracted_request_is_dropped() {
    let app = TestApp::start().await;
    let order = [user("Please purge the archived invoices."), agent("I'll purge them next.")];
    let rest = [user("Scratch that. Leave the invoices where they are."), chores(0..70)];
    let at_once = fold(&app.in_session("s2"), "", &[order.concat(), rest.concat()], 300).await;
    assert_eq!(fold(&app, &fold(&app, "", &order, 300).await, &rest, 300).await, at_once);
    assert_has_lines(&at_once, &["#2 User: Scratch that. Leave the invoices where they are."]);
    assert!(!at_once.contains("purge"), "{at_once}");
}

#[tokio::test]
async fn a_request_after_a_pasted_log_gets_room_before_the_log() {
    let log: String = (0..30).map(|n| format!("2031-03-09 10:00:{n:02} WARN pool is slow\n")).collect();
    let summary =
        fold(&*TestApp::start().await, "", &[user(&format!("{log}Find out why the pool is slow."))], 30)
            .await;
    assert_eq!(summary, "#0 User: Find out why the pool is slow. […]\n[Identifiers] date: 2031-03-09");
}

#[tokio::test]
async fn a_summary_has_code_symbols_but_no_terminal_escapes() {
    let turns = [
        user("Why does the hook skip every time?"),
        step("Bash", json!({"command": "npm test"}), "\x1b[31mFAIL\x1b[0m \x1b[2msrc/hook.test.ts\x1b[0m"),
        step("Bash", json!({"command": r#"./notify '{"to":"ops"}'"#}), "sent"),
        step("Edit", json!({"file_path": "src/hook.ts", "new_string": "x\nskipWhenClean()"}), "ok"),
    ];
    let summary = fold(&*TestApp::start().await, "", &turns, 300).await;
    assert!(!summary.contains(['\x1b', '{']) && !summary.contains("passed"), "{summary}");
    assert_has_lines(&summary, &["[Identifiers] files: src/hook.test.ts; symbols: skipWhenClean"]);
}

#[tokio::test]
async fn a_summary_that_the_server_does_not_know_is_kept_as_an_earlier_one() {
    let previous = "Goal: Fix the invoice export.\nRule: Never touch the billing tables.\nSo far:\n\
        - Edited files: export.py, vat.py\n- cancel_order(KQ7731) → state void\nOpen:\n\
        - Unresolved: `make test` failed: KeyError\n[Identifiers] ticket: OPS-4410";
    assert_eq!(
        fold(&*TestApp::start().await, previous, &[agent("The VAT column is back.")], 300).await,
        "From an earlier summary:\nGoal: Fix the invoice export.\nRule: Never touch the billing tables.\n\
         Edited files: export.py, vat.py\ncancel_order(KQ7731) → state void\n\
         Open then: Unresolved: `make test` failed: KeyError\n\
         Excerpts, by turn:\n#0 Agent: The VAT column is back.\n[Identifiers] ticket: OPS-4410"
    );
}
