//! Tests of folding turns into a state and rendering it within a budget.

use proptest::prelude::*;

use super::*;
use crate::{
    text::{Tokens, identifiers::unsupported},
    transcript::Fields,
};

fn user(text: &str) -> Turn {
    Turn::new(Role::User, text)
}

fn agent(text: &str) -> Turn {
    Turn::marked(text)
}

fn state_of(turns: &[Turn]) -> FoldState {
    let mut state = FoldState::default();
    state.read(turns);
    state
}

fn fold(turns: &[Turn], budget: usize) -> String {
    String::render(&state_of(turns), None, &[], Tokens(budget))
}

#[test]
fn the_focus_is_found_deep_in_a_long_conversation() {
    let exchange =
        |at| [user(&format!("Describe planet {at}.")), agent(&format!("Planet {at} has {at} small moons."))];
    let mut turns: Vec<_> = (0..2000).flat_map(exchange).collect();
    turns.insert(1001, agent("The telescope mirror is cracked."));
    let mut focused = FoldState::default();
    focused.set_focus(Some("telescope"));
    focused.read(&turns);
    assert!(
        String::render(&focused, None, &[], Tokens(100))
            .contains("#1001 Agent: The telescope mirror is cracked.")
    );
    assert!(focused.bytes() <= MAX_BYTES);
}

#[test]
fn a_long_system_prompt_leaves_room_for_the_conversation() {
    let policy: String = (0..500).map(|at| format!("You must log every refund of class {at}. ")).collect();
    let turns = [
        Turn::new(Role::System, policy),
        user("Refund order A-1009."),
        agent("I refunded the order in full."),
    ];
    let summary = fold(&turns, 150);
    assert!(
        summary.ends_with("#1 User: Refund order A-1009.\n#2 Agent: I refunded the order in full."),
        "{summary}"
    );
}

#[test]
fn harness_messages_are_not_quoted_as_the_users() {
    let turns = [
        user("# Project notes\n<INSTRUCTIONS>\nThis is a shop.\nNever commit secrets.\n</INSTRUCTIONS>"),
        user("<environment_context>\nThe shell is zsh.\n</environment_context>"),
        user("Add a coupon field."),
    ];
    assert_eq!(fold(&turns, 100), "#2 User: Add a coupon field.");
}

#[test]
fn no_budget_halves_an_identifier() {
    let turns = [
        user("Cancel order_of_ana_ruiz_728713 and ZK4410982XQ7Y."),
        agent("[tool call] cancel_order {\"id\":\"ZK4410982XQ7Y\"}\n[tool result] ok"),
    ];
    for budget in 10..80 {
        let summary = fold(&turns, budget);
        assert_eq!(unsupported(&summary, turns.iter().map(|turn| turn.text.as_str())), [""; 0], "{summary}");
    }
}

/// Turns of an agent at work, in any order, so that calls and results fall on both sides of a split.
fn working_turn() -> impl Strategy<Value = Turn> {
    let call = |tool: &str, arguments: &str| agent(&format!("[tool call] {tool} {arguments}"));
    let result = |text: &str| Turn::new(Role::Tool, text);
    prop::sample::select(vec![
        user("Move the launch to gate 12. Never page the night shift."),
        user("Actually it is gate 14."),
        user("Scratch that."),
        user("[Request interrupted by user]"),
        user("请不要删除日志。"),
        agent("The gate is moved. Shall I tell the crew?"),
        agent(&"A long account of the work on src/gates.rs. ".repeat(80)),
        call("Bash", r#"{"command":"cargo test"}"#),
        call("Bash", r#"{"command":"git commit -m 'Move the gate'"}"#),
        call("Edit", r#"{"file_path":"src/gates.rs"}"#),
        call("cancel_launch", r#"{"id":"LX4471"}"#),
        call("TodoWrite", r#"{"todos":[{"content":"Tell the crew","status":"pending"}]}"#),
        result("ok"),
        result("Error: no such launch"),
        result("[main 4f2a91c] Move the gate"),
        result("test result: FAILED. 3 passed; 1 failed"),
    ])
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn however_the_turns_are_split_the_state_is_the_same(
        folds in prop::collection::vec(prop::collection::vec(working_turn(), 0..6), 1..8),
    ) {
        let mut state = FoldState::default();
        for turns in &folds {
            state.read(turns);
            state = serde_json::from_value(serde_json::to_value(state).unwrap()).unwrap();
        }
        let at_once = state_of(&folds.concat());
        prop_assert!(state == at_once);
        let render = |state| String::render(state, None, &[], Tokens(300));
        prop_assert_eq!(render(&state), render(&at_once));
    }

    #[test]
    fn any_input_folds_within_budget(
        texts in prop::collection::vec(
            (0..4usize, r#"(hi|Fix it\. |Never |会議|é|"|\\|\n|…|\n\[tool call\] |\n\[tool result\] |\{"a":|\}|a/b\.rs| |`|#1 User: |<a_b>){1,30}"#),
            1..8,
        ),
        budget in 10..200usize,
    ) {
        let roles = [Role::User, Role::Assistant, Role::Tool, Role::System];
        let turns: Vec<_> = texts.into_iter().map(|(role, text)| Turn::new(roles[role], text)).collect();
        let first = fold(&turns, budget);
        let mut parsed = FoldState::from_text(&first);
        parsed.read(&turns);
        prop_assert!(first.cost().max(String::render(&parsed, None, &[], Tokens(budget)).cost()) <= Tokens(budget));
        prop_assert!(Fields::render(&parsed, None, &[], Tokens(budget + 40)).cost() <= Tokens(budget + 40));
    }
}
