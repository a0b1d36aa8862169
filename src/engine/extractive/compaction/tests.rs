use proptest::prelude::*;

use super::*;
use crate::{model::Role, text::identifiers::unsupported};

fn user(text: &str) -> Turn {
    Turn::new(Role::User, text)
}

fn agent(text: &str) -> Turn {
    Turn::marked(text)
}

fn step(prose: &str, command: &str, result: &str) -> Turn {
    agent(&format!("{prose}\n[tool call] shell {{\"command\":\"{command}\"}}\n[tool result] {result}"))
}

fn fields_after(previous: Option<Fields>, steps: Vec<Turn>) -> Fields {
    fields(&Run { query: "Fix the invoice export.".into(), goal: None, previous, steps }, Tokens(300), None)
}

fn open_part(summary: &str) -> &str {
    summary.split_once("Open:").map_or("", |(_, open)| open)
}

fn busy_work(round: usize) -> Vec<Turn> {
    let check = |at| step("", &format!("audit shard{round}x{at}"), &format!("{at} rows were repaired"));
    (0..30).map(check).collect()
}

#[test]
fn a_fold_tells_goal_work_and_what_is_open() {
    let turns = [
        user("Fix the invoice export. Never touch the billing tables."),
        step("Let me run the tests.", "make test", "collecting\nKeyError: 'vat'\n1 failed"),
        agent("The problem is a missing VAT column. I'll add it to the query."),
    ];
    assert_eq!(
        fold("", &turns, Tokens(300), None),
        "Goal: Fix the invoice export.\nSo far:\n\
         - The problem is a missing VAT column.\nOpen:\n- Next: I'll add it to the query.\n\
         - Unresolved: `make test` failed: KeyError: 'vat'\n- Request: Fix the invoice export."
    );
}

#[test]
fn an_unanswered_goal_outlasts_many_folds() {
    let first = user("Migrate the ledger to Postgres, but never drop a column.");
    let mut summary = fold("", &[first], Tokens(150), None);
    for round in 0..15 {
        let mut turns = vec![user(&format!("Now check region {round}."))];
        turns.extend(busy_work(round));
        summary = fold(&summary, &turns, Tokens(150), None);
    }
    assert!(summary.starts_with("Goal: Migrate the ledger to Postgres"), "{summary}");
    assert!(open_part(&summary).contains("Now check region 14."), "{summary}");
}

#[test]
fn an_answered_request_leaves_the_open_list_in_a_later_fold() {
    let asked = [user("Set up the repo."), agent("I created the repo."), user("Add a licence file.")];
    let first = fold("", &asked, Tokens(200), None);
    assert_eq!(open_part(&first), "\n- Request: Add a licence file.");
    let second =
        fold(&first, &[agent("I added the MIT licence."), user("Write a README.")], Tokens(200), None);
    assert_eq!(open_part(&second), "\n- Request: Write a README.");
    assert!(second.contains("I added the MIT licence."));
}

#[test]
fn a_question_back_keeps_the_request_open_and_a_yes_keeps_its_question() {
    let first =
        fold("", &[user("Cancel my order."), agent("Shall I refund to the gift card?")], Tokens(200), None);
    assert!(open_part(&first).starts_with("\n- Asked the user: Shall I refund"), "{first}");
    let second = fold(&first, &[user("Yes")], Tokens(200), None);
    assert!(second.contains("\"Yes\" to: Shall I refund to the gift card?"), "{second}");
    assert_eq!(open_part(&second), "\n- Request: Cancel my order.");
}

#[test]
fn a_failure_is_pending_until_the_call_works() {
    let first =
        fields_after(None, vec![step("", "make test", "[error] Exit code 2\nerror: no rule for vat.o")]);
    assert_eq!(first.pending[0], "Unresolved: `make test` failed: error: no rule for vat.o");
    let second = fields_after(Some(first), vec![step("", "make test", "building\n12 passed")]);
    assert_eq!(second.goals, ["Fix the invoice export."]);
    assert_eq!(second.pending, ["Request: Fix the invoice export."]);
    assert!(
        second.facts.last().is_some_and(|fact| fact.starts_with("`make test` → 12 passed")),
        "{second:?}"
    );
    assert!(second.last_output_digest.contains("12 passed"));
}

#[test]
fn finished_work_leaves_anyones_pending_list() {
    let pending = vec!["Update the changelog".into(), "Tag the release".into()];
    let previous = Fields { goals: vec!["Fix the invoice export.".into()], pending, ..Fields::default() };
    let summary = fields_after(Some(previous), vec![step("I updated the changelog.", "ls", "a")]);
    assert_eq!(summary.pending, ["Tag the release"]);
}

#[test]
fn plans_and_records_are_told_without_json() {
    let summary = fields_after(
        None,
        vec![
            agent(
                r#"[tool call] todo {"todos":[{"content":"Add VAT","status":"completed"},{"content":"Ship it","status":"pending"}]}"#,
            ),
            Turn::new(Role::Tool, "ok"),
            agent(
                "[tool call] Edit {\"file_path\":\"/srv/export.py\"}\n[tool call] get_invoice {\"id\":\"INV-20\"}",
            ),
            Turn::new(Role::Tool, "ok"),
            Turn::new(Role::Tool, r#"{"id":"INV-20","state":"draft","total":{"net":40}}"#),
        ],
    );
    assert_eq!(summary.facts, ["Done: Add VAT", "get_invoice(INV-20) → state draft, net 40"]);
    assert_eq!(summary.pending[0], "To do: Ship it");
}

#[test]
fn a_call_without_a_result_does_not_take_the_next_ones() {
    let turns = [
        agent("[tool call] notify {}"),
        agent("Counting.\n[tool call] count {}"),
        Turn::new(Role::Tool, "3 targets"),
    ];
    assert!(fold("", &turns, Tokens(100), None).contains("count() → 3 targets"));
}

#[test]
fn foreign_prose_is_folded_in() {
    let previous =
        "Ana is planning a trip to Porto.\nShe chose the night train. The hotel is not yet booked.";
    let summary = fold(previous, &[user("Find a museum.")], Tokens(200), None);
    assert!(summary.starts_with("Goal: Ana is planning") && summary.contains("night train"), "{summary}");
    assert!(open_part(&summary).contains("hotel") && open_part(&summary).contains("museum"), "{summary}");
}

#[test]
fn a_long_system_prompt_leaves_room_for_the_conversation() {
    let policy: String = (0..500).map(|at| format!("You must log every refund of class {at}. ")).collect();
    let turns = [
        Turn::new(Role::System, policy),
        user("Refund order A-1009."),
        agent("I refunded the order in full."),
    ];
    let summary = fold("", &turns, Tokens(150), None);
    assert!(summary.contains("A-1009") && summary.contains("in full"), "{summary}");
    assert!(summary.matches("must log").count() <= 1, "{summary}");
}

#[test]
fn the_focus_is_found_deep_in_a_long_conversation() {
    let exchange = |at| {
        [
            user(&format!("Describe planet {at}.")),
            agent(&format!("Planet {at} has rocky plains and {at} small moons.")),
        ]
    };
    let mut turns: Vec<_> = (0..4000).flat_map(exchange).collect();
    turns.insert(1001, agent("The telescope mirror is cracked."));
    assert!(!fold("", &turns, Tokens(200), None).contains("cracked"));
    let summary = fold("", &turns, Tokens(200), Some("telescope"));
    assert!(summary.contains("cracked"), "{summary}");
}

#[test]
fn no_budget_halves_an_identifier() {
    let turns =
        [user("Cancel order_of_ana_ruiz_728713 and ZK4410982XQ7Y."), step("", "cancel ZK4410982XQ7Y", "ok")];
    for budget in (10..80).map(Tokens) {
        let summary = fold("", &turns, budget, None);
        assert_eq!(unsupported(&summary, turns.iter().map(|turn| turn.text.as_str())), [""; 0], "{summary}");
    }
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn any_input_folds_within_budget(
        texts in prop::collection::vec(
            (0..4usize, r#"(hi|Fix it\. |Never |会議|é|"|\\|\n|…|\n\[tool call\] |\n\[tool result\] |\{"a":|\}|a/b\.rs| |`|Goal: |<a_b>){1,30}"#),
            1..8,
        ),
        budget in 10..200usize,
    ) {
        let roles = [Role::User, Role::Assistant, Role::Tool, Role::System];
        let steps: Vec<_> = texts.into_iter().map(|(role, text)| Turn::new(roles[role], text)).collect();
        let first = fold("", &steps, Tokens(budget), None);
        prop_assert!(!first.is_empty() || steps.iter().all(|turn| turn.text.trim().is_empty()));
        prop_assert!(Tokens::of(&first).max(Tokens::of(&fold(&first, &steps, Tokens(budget), None))) <= Tokens(budget));
        let run = Run { query: first, goal: None, previous: None, steps };
        prop_assert!(fields(&run, Tokens(budget + 40), None).cost() <= Tokens(budget + 40));
    }
}

#[test]
fn what_a_harness_sends_as_the_user_is_not_the_goal() {
    let turns = [
        user("# Project notes\n<INSTRUCTIONS>\nThis is a shop.\nNever commit secrets.\n</INSTRUCTIONS>"),
        user("<environment_context>\nThe shell is zsh.\n</environment_context>"),
        user("Add a coupon field."),
    ];
    let summary = fold("", &turns, Tokens(100), None);
    assert!(summary.starts_with("Goal: Add a coupon field.\nOpen:"), "{summary}");
}

#[test]
fn courtesy_and_offers_leave_the_budget_unused_and_a_refusal_keeps_its_reason() {
    let turns = [
        user("I want to return my kettle."),
        agent(
            "I'm sorry to hear about the kettle. I can help you find the order. I'll need your customer number.",
        ),
        user("It is C-20418."),
        agent(
            "I'm sorry, but I cannot accept the return because the 30 days have passed. \
               If you can send a photo, I can ask about a repair.",
        ),
        user("I understand. I'll get back to you once I have thought it over."),
        agent("Take care, and I hope the rest of your week goes well!"),
    ];
    assert_eq!(
        fold("", &turns, Tokens(1000), None),
        "Goal: I want to return my kettle.\nSo far:\n- Latest request, answered: the goal above\n- User: It is C-20418.\n\
         - Assistant: I cannot accept the return because the 30 days have passed."
    );
}

#[test]
fn goodbyes_do_not_close_what_the_agent_still_waits_for() {
    let turns = [
        user("Please move my dental visit."),
        agent("I need your patient number."),
        user("I don't have it with me right now."),
        agent("Good luck with the search!"),
        user("Thanks, bye!"),
    ];
    assert_eq!(
        open_part(&fold("", &turns, Tokens(300), None)),
        "\n- Asked the user: I need your patient number.\n- Request: Please move my dental visit."
    );
}

#[test]
fn an_answer_in_the_words_of_its_question_is_kept_and_the_goal_is_told_once() {
    let asked = fold("", &[user("Is the ferry ticket valid on Sundays?")], Tokens(200), None);
    assert_eq!(
        fold(&asked, &[agent("The ferry ticket is valid on Sundays.")], Tokens(200), None),
        "Goal: Is the ferry ticket valid on Sundays?\nSo far:\n- Latest request, answered: the goal above\n\
         - The ferry ticket is valid on Sundays."
    );
}
