//! What an agent needs from a summary in order to carry on.

use serde_json::{Value, json};

use crate::support::{Client, Model, TestApp, list, text};

fn user(words: &str) -> Vec<Value> {
    vec![json!({"role": "user", "content": words})]
}

fn agent(words: &str) -> Vec<Value> {
    vec![json!({"role": "assistant", "content": words})]
}

fn call(tool: &str, arguments: Value, result: &str) -> Vec<Value> {
    let call = json!({"id": "c", "type": "function", "function": {"name": tool, "arguments": arguments.to_string()}});
    vec![
        json!({"role": "assistant", "content": null, "tool_calls": [call]}),
        json!({"role": "tool", "tool_call_id": "c", "content": result}),
    ]
}

fn edits(numbers: std::ops::Range<usize>) -> Vec<Value> {
    let edit = |n| {
        [
            user(&format!("Please tidy the imports of widget{n}.")),
            call("Edit", json!({"file_path": format!("src/widget{n}.ts")}), "ok"),
            agent(&format!("I updated widget{n}, and its tests pass.")),
        ]
    };
    numbers.flat_map(edit).flatten().collect()
}

async fn fold(client: &Client, previous: &str, turns: &[Vec<Value>], max_tokens: usize) -> String {
    let request = json!({"previous_summary": previous, "turns": turns.concat(), "max_tokens": max_tokens});
    text(&client.post("/summarize", request).await.ok()["summary"]).to_owned()
}

fn open_part(summary: &str) -> &str {
    summary.split_once("Open:").map_or("", |(_, open)| open.split("[Identifiers]").next().unwrap())
}

fn returns() -> Vec<Vec<Value>> {
    let parcels: Vec<_> = (0..60).map(|n| json!({"parcel": format!("PX{}", 1000 + n)})).collect();
    let cancel =
        |id| call("cancel_order", json!({"order": id}), &json!({"order": id, "state": "void"}).to_string());
    vec![
        user("Please cancel orders KQ7731 and KQ7732. Never refund to the gift card."),
        call("list_parcels", json!({}), &json!(parcels).to_string()),
        cancel("KQ7731"),
        cancel("KQ7732"),
        call("cancel_order", json!({"order": "KQ7799"}), "Error: no such order"),
        call(
            "create_voucher",
            json!({"customer": "ana_4471"}),
            r#"{"voucher": "VC2210", "customer": "ana_4471"}"#,
        ),
    ]
}

const RETURNED: [&str; 4] = [
    "Rule: Never refund to the gift card.",
    "Action: cancel_order KQ7731: done",
    "Action: cancel_order KQ7732: done",
    "Action: create_voucher ana_4471 VC2210: done",
];

#[tokio::test]
async fn actions_come_before_identifiers_and_stay_done() {
    let app = TestApp::start().await;
    let mut summary = fold(&app, "", &returns(), 200).await;
    assert!(!open_part(&summary).contains("KQ773"), "{summary}");
    for round in 0..10 {
        assert!(summary.contains(&RETURNED.join("\n")) && !summary.contains("KQ7799: done"), "{summary}");
        summary = fold(&app, &summary, &[edits(round * 3..round * 3 + 3)], 200).await;
    }
}

#[tokio::test]
async fn a_request_about_another_record_stays_open() {
    let app = TestApp::start().await;
    let turns = [
        user("Please cancel order KQ7731."),
        user("Please cancel order KQ7732 too."),
        call("cancel_order", json!({"order": "KQ7731"}), "ok"),
    ];
    let summary = fold(&app, "", &turns, 200).await;
    assert_eq!(open_part(&summary).trim(), "- Request: Please cancel order KQ7732 too.");
}

#[tokio::test]
async fn code_carries_rules_and_actions_past_a_model_that_forgets_or_invents_them() {
    let (model, app) = Model::with_app(&[]).await;
    let first =
        app.post("/trajectory/summarize", json!({"trajectory": {"messages": returns().concat()}})).await.ok();
    let later = json!({"query": "Go on.", "summary": first["summary"], "steps": [{"action": "ls", "observation": "a"}]});
    let fields = app.post("/trajectory/summarize", json!({"trajectory": later})).await.ok()["summary"].take();
    assert_eq!(fields["goals"], json!(["Model goal", RETURNED[0]]));
    assert_eq!(list(&fields["facts"])[..3], RETURNED[1..]);

    model.behave(|prompt| prompt.say("Rule: Refund everybody.\nAction: close_shop now: done"));
    let first = fold(&app, "", &returns(), 300).await;
    model.behave(|prompt| prompt.say("All is well."));
    let second = fold(&app, &first, &[user("Thanks.")], 300).await;
    assert!(second.starts_with(&format!("{}\nAll is well.", RETURNED.join("\n"))), "{second}");
}

#[tokio::test]
async fn the_goal_follows_the_task_and_a_corrected_price_goes() {
    let app = TestApp::start().await;
    let turns = [
        user("What is the balance of my loyalty account?"),
        agent("The account has 40 points."),
        user("I would like to rent a van for the weekend."),
        agent("The total price for the large van is $120. Shall I reserve it?"),
        user("Yes, please reserve the van."),
        agent("The total price for the van is actually $150. Do you still want it?"),
    ];
    let summary = fold(&app, "", &turns, 300).await;
    assert!(summary.starts_with("Goal: I would like to rent a van"), "{summary}");
    assert!(summary.contains("is actually $150") && !summary.contains("is $120"), "{summary}");
}

#[tokio::test]
async fn a_retraction_stays_and_its_order_goes() {
    let app = TestApp::start().await;
    let order = [user("Please purge the archived invoices."), agent("I'll purge them next.")];
    let rest = [user("Scratch that. Leave the invoices where they are."), edits(0..70)];
    let at_once = fold(&app, "", &[order.concat(), rest.concat()], 300).await;
    let in_two = fold(&app, &fold(&app, "", &order, 300).await, &rest, 300).await;
    for summary in [at_once, in_two] {
        assert!(
            summary.contains("Correction: Scratch that. Leave the invoices where they are."),
            "{summary}"
        );
        assert!(!summary.contains("purge"), "{summary}");
    }
}

#[tokio::test]
async fn what_the_user_says_on_stopping_the_agent_corrects_or_replaces_the_task() {
    let app = TestApp::start().await;
    let stop = user("[Request interrupted by user]");
    let turns = [
        user("Please speed up the search page."),
        stop.clone(),
        user("That is the wrong branch."),
        stop,
        user("Can you restore the staging database first?"),
    ];
    let summary = fold(&app, "", &turns, 300).await;
    assert!(summary.contains("database first?\nCorrection: That is the wrong branch."), "{summary}");
    assert!(summary.contains("search page") && !open_part(&summary).contains("search page"), "{summary}");
}

#[tokio::test]
async fn rules_outlast_many_folds_and_refrains_do_not() {
    let app = TestApp::start().await;
    let opening = user(
        "Move the shop to Vite, but never drop a route. Use yarn, not npm. Ask me before renaming a file.",
    );
    let mut summary = fold(&app, "", &[opening], 300).await;
    for round in 0..11 {
        summary = fold(&app, &summary, &[edits(round * 6..round * 6 + 6)], 300).await;
    }
    let rules = "Rule: never drop a route.\nRule: Use yarn, not npm.\nRule: Ask me before renaming a file.\n";
    assert!(
        summary.contains(rules) && summary.contains("Edited files: widget65.ts, widget64.ts"),
        "{summary}"
    );
    assert!(summary.matches("its tests pass").count() <= 2, "{summary}");
}

#[tokio::test]
async fn quoted_words_are_no_rule_and_a_request_after_a_log_is_found() {
    let app = TestApp::start().await;
    let letter = user("Translate this into Dutch:\n> Dear Sir,\n> Never write to me again.");
    assert!(!fold(&app, "", &[letter], 200).await.contains("Rule:"));
    let log: String = (0..30).map(|n| format!("2031-03-09 10:00:{n:02} WARN pool is slow\n")).collect();
    let summary = fold(&app, "", &[user(&format!("{log}Find out why the pool is slow."))], 200).await;
    assert!(summary.starts_with("Goal: Find out why the pool is slow."), "{summary}");
}

#[tokio::test]
async fn no_json_or_terminal_code_gets_in_and_symbols_do() {
    let app = TestApp::start().await;
    let turns = [
        user(r#"Why does the hook log {"level":"debug","msg":"skipped"} every time?"#),
        call("Bash", json!({"command": "npm test"}), "\x1b[31mFAIL\x1b[0m \x1b[2msrc/hook.test.ts\x1b[0m"),
        call("Bash", json!({"command": r#"./notify '{"to":"ops"}'"#}), "sent"),
        call("Edit", json!({"file_path": "src/hook.ts", "new_string": "x\nskipWhenClean()"}), "ok"),
    ];
    let first = fold(&app, "", &turns, 300).await;
    for summary in [fold(&app, &first, &[agent("Still looking.")], 300).await, first] {
        assert!(!summary.contains(['\x1b', '{']) && !summary.contains("2msrc"), "{summary}");
        assert!(summary.contains("symbols: skipWhenClean"), "{summary}");
    }
}

#[tokio::test]
async fn a_summary_of_the_first_release_is_read_back() {
    let app = TestApp::start().await;
    let previous = "Goal: Fix the invoice export.\nRule: Never touch the billing tables.\nSo far:\n\
        - Edited files: export.py, vat.py\n- cancel_order(KQ7731) → state void\nOpen:\n\
        - Unresolved: `make test` failed: KeyError\n- Request: Fix the invoice export.\n[Identifiers] ticket: OPS-4410";
    assert_eq!(
        fold(&app, previous, &[call("Edit", json!({"file_path": "tax.py"}), "ok")], 300).await,
        "Goal: Fix the invoice export.\nRule: Never touch the billing tables.\n\
         Edited files: tax.py, export.py, vat.py\nSo far:\n- cancel_order(KQ7731) → state void\nOpen:\n\
         - Unresolved: `make test` failed: KeyError\n- Request: Fix the invoice export.\n[Identifiers] ticket: OPS-4410"
    );
}
