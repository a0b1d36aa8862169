//! Tests of alignment. Each test plays some writers against a session that is a plain list of turns.

use serde_json::{Value, json, value::to_raw_value};

use super::*;
use crate::{
    model::{Time, Turn},
    transcript::Message,
};

fn turn(message: Value) -> Turn {
    Message::read(&to_raw_value(&message).unwrap(), "").unwrap().into_turn()
}

/// Builds turns from a script: `U:`, `A:` or `S:` and a word for each turn. `@n` after the word is its time.
fn turns(script: &str) -> Vec<Turn> {
    let read = |word: &str| {
        let (role, text) = word.split_once(':').unwrap();
        let roles = [("U", "user"), ("A", "assistant"), ("S", "system")];
        let (_, role) = roles.into_iter().find(|(letter, _)| *letter == role).unwrap();
        let (text, time) =
            text.split_once('@').map_or((text, None), |(text, time)| (text, time.parse().ok()));
        Turn { timestamp: time.map(Time::from_millis), ..turn(json!({"role": role, "content": text})) }
    };
    script.split_whitespace().map(read).collect()
}

fn dated(mut turn: Turn, time: i64) -> Turn {
    turn.timestamp = Some(Time::from_millis(time));
    turn
}

fn keys(turns: &[Turn]) -> Vec<TurnKey> {
    let key = |turn: &Turn| {
        let mut key = TurnKey::new(turn.fingerprint(), turn.role, turn.timestamp);
        key.read_content(turn);
        key
    };
    turns.iter().map(key).collect()
}

#[derive(Default)]
struct Session {
    turns: Vec<Turn>,
    erased: Vec<TurnKey>,
}

impl Session {
    fn of(script: &str) -> Self {
        Self { turns: turns(script), erased: Vec::new() }
    }

    fn plan(&self, incoming: &[Turn], policy: Policy) -> Result<AppendPlan, Conflict> {
        let first = if let Policy::History { follows: Some(follows), .. } = policy { follows } else { 0 };
        let stored = keys(&self.turns[first..]);
        align(
            StoredTurns { turn_count: self.turns.len(), first, keys: &stored, erased: &self.erased },
            &keys(incoming),
            policy,
        )
    }

    fn store(&mut self, incoming: Vec<Turn>, policy: Policy) -> AppendPlan {
        let plan = self.plan(&incoming, policy).unwrap();
        self.turns.truncate(plan.keep);
        for at in &plan.completed {
            self.turns[plan.decisions[*at].position().unwrap()] = incoming[*at].clone();
        }
        for (decision, turn) in plan.decisions.iter().zip(incoming) {
            match decision {
                TurnDecision::New => self.turns.push(turn),
                TurnDecision::NewParts(parts) => {
                    self.turns.push(Message::from_parts_of(&turn, parts).into_turn())
                }
                _ => {}
            }
        }
        if let Some(TakeBack { user_turns, cancelled }) = &plan.take_back {
            cancelled.iter().for_each(|position| self.turns[*position].set_takes_back(0));
            self.turns[plan.keep].set_takes_back(*user_turns);
        }
        plan
    }

    fn proxy(&mut self, list: &str, answer: &str) -> &mut Self {
        let policy = Policy::History { follows: None, answer_turns: turns(answer).len() };
        self.store([turns(list), turns(answer)].concat(), policy);
        self
    }

    fn log(&mut self, script: &str) -> &mut Self {
        self.store(turns(script), Policy::Log(LogCursor::default()));
        self
    }

    /// The turns' texts. `<n` follows one that takes back `n` user turns.
    fn texts(&self) -> String {
        let text = |turn: &Turn| {
            turn.text.clone() + &turn.takes_back().map_or(String::new(), |count| format!("<{count}"))
        };
        self.turns.iter().map(text).collect::<Vec<_>>().join(" ")
    }
}

#[test]
fn an_append_at_a_position_repeats_or_extends_and_never_overwrites() {
    let session = Session::of("U:a A:b");
    let at = |start, script| session.plan(&turns(script), Policy::Append { start: Some(start) });
    assert_eq!(at(1, "A:b U:c").unwrap().decisions, [TurnDecision::Stored(1), TurnDecision::New]);
    assert_eq!(at(0, "U:a A:x"), Err(Conflict::Differs { position: 1 }));
    assert_eq!(at(3, "U:c"), Err(Conflict::Gap { start: 3, turn_count: 2 }));
}

#[test]
fn a_replacement_keeps_what_is_the_same_and_one_in_parts_keeps_the_rest_for_now() {
    let session = Session::of("U:a A:b U:c");
    let keep =
        |script, has_more| session.plan(&turns(script), Policy::Replace { start: 0, has_more }).unwrap().keep;
    assert_eq!([keep("U:a", false), keep("U:a", true), keep("U:a A:x", true), keep("", false)], [1, 3, 1, 0]);
}

#[test]
fn a_lineage_is_stored_once_at_any_position() {
    let plan = Session::of("U:a A:b").plan(&turns("A:b U:c"), Policy::Lineage).unwrap();
    assert_eq!(plan.decisions, [TurnDecision::Stored(1), TurnDecision::New]);
}

#[test]
fn a_log_and_the_proxy_store_each_turn_once_in_any_order() {
    let proxied = [
        ("S:rules U:yes", "A:ok"),
        ("S:rules U:yes A:ok U:yes", "A:ok"),
        ("S:rules U:yes A:ok U:yes A:ok U:end", "A:bye"),
    ];
    let logged =
        ["U:yes@1 A:ok@2", "U:yes@1 A:ok@2 U:yes@3 A:ok@4", "U:yes@1 A:ok@2 U:yes@3 A:ok@4 U:end@5 A:bye@6"];
    // For each exchange: the proxy alone, the log alone, or both in either order.
    for choices in 0..64 {
        let mut session = Session::default();
        for (exchange, (list, answer)) in proxied.into_iter().enumerate() {
            match choices >> (2 * exchange) & 3 {
                0 => session.proxy(list, answer),
                1 => session.log(logged[exchange]),
                2 => session.proxy(list, answer).log(logged[exchange]),
                _ => session.log(logged[exchange]).proxy(list, answer),
            };
        }
        assert_eq!(
            session.log(logged[2]).texts().trim_start_matches("rules "),
            "yes ok yes ok end bye",
            "{choices:06b}"
        );
    }
}

#[test]
fn calls_and_results_are_known_however_they_are_grouped_wrapped_and_ordered() {
    let id = |name: &str| format!("toolu_0123456789{name}");
    let call = |name, input| json!({"type": "tool_use", "id": id(name), "name": "Read", "input": input});
    let result = |name, text| json!({"type": "tool_result", "tool_use_id": id(name), "content": text});
    let by = |role, content| turn(json!({"role": role, "content": content}));
    let text = |text| json!({"type": "text", "text": text});
    let sent = vec![
        by("user", json!([text("<system-reminder>Rules</system-reminder>"), text("Read both.")])),
        by("assistant", json!([text("Reading."), call("a", json!({"file": "a"})), call("b", json!({}))])),
        by("user", json!([result("a", "1 <system-reminder>Mind</system-reminder>"), result("b", "2")])),
        by("assistant", json!("Done.")),
    ];
    let logged = [
        by("user", json!("Read both.")),
        by("assistant", json!([text("Reading."), call("a", json!({"file": "a", "all": false}))])),
        by("user", json!([result("a", "1")])),
        by("assistant", json!([call("b", json!({}))])),
        by("user", json!([result("b", "2")])),
        by("assistant", json!("Done.")),
    ];
    let logged: Vec<_> = logged.into_iter().zip(1..).map(|(turn, time)| dated(turn, time)).collect();
    let writers = [
        (sent, Policy::History { follows: None, answer_turns: 1 }),
        (logged, Policy::Log(LogCursor::default())),
    ];
    for first in [0, 1] {
        let mut session = Session::default();
        for (turns, policy) in [first, 1 - first, first].map(|which| writers[which].clone()) {
            session.store(turns, policy);
        }
        let (first_turns, _) = &writers[first];
        assert_eq!(&session.turns, first_turns);
    }
}

#[test]
fn only_the_missing_half_of_a_logged_reply_is_stored() {
    let call = json!({"type": "tool_use", "id": "a", "name": "Read", "input": {}});
    let whole = turn(json!({"role": "assistant", "content": [{"type": "text", "text": "Reading."}, call]}));
    let mut session = Session::of("U:Read@1 A:Reading.@2");
    session.store(
        [turns("U:Read"), vec![whole.clone()]].concat(),
        Policy::History { follows: None, answer_turns: 1 },
    );
    session.store([turns("U:Read@1"), vec![dated(whole, 2)]].concat(), Policy::Log(LogCursor::default()));
    assert_eq!(session.texts(), "Read Reading. [tool call] Read {}");
}

#[test]
fn a_log_that_lags_behind_the_proxy_resumes_where_it_stopped() {
    let mut session = Session::of("U:a A:b U:c A:d");
    let resume_at = session.store(turns("U:a@1 A:b@2 S:note@3"), Policy::Log(LogCursor::default())).resume_at;
    assert_eq!(resume_at, Some(2));
    session.store(
        turns("U:c@4 A:d@5 U:e@6"),
        Policy::Log(LogCursor { start: 2, is_exact: true, skips_erased: false }),
    );
    assert_eq!(session.texts(), "a b c d note e");
}

#[test]
fn the_same_words_at_another_time_are_another_turn() {
    assert_eq!(Session::of("U:yes@1 A:ok@2").log("U:yes@3 A:ok@4").texts(), "yes ok yes ok");
}

#[test]
fn a_fresh_system_message_before_each_question_makes_nothing_else_new() {
    let mut session = Session::default();
    session
        .proxy("S:r1 U:q1", "A:a1")
        .proxy("U:q1 A:a1 S:r2 U:q2", "A:a2")
        .proxy("U:q1 A:a1 U:q2 A:a2 S:r3 U:q3", "A:a3");
    assert_eq!(session.proxy("U:q1 A:a1 U:q2 A:a2 S:r3 U:q3", "A:a3").texts(), "r1 q1 a1 r2 q2 a2 r3 q3 a3");
}

#[test]
fn every_answer_to_a_repeated_question_is_stored_but_not_a_retry() {
    let mut session = Session::default();
    for answer in ["A:fine", "A:full", "A:fine", "A:fine"] {
        session.proxy("U:status", answer);
    }
    session.proxy("U:uptime", "A:long").proxy("U:status", "A:fine").proxy("U:status", "A:fine");
    assert_eq!(session.texts(), "status fine full fine uptime long status fine");
}

#[test]
fn a_trimmed_or_rewritten_history_adds_only_what_is_new() {
    let mut session = Session::of("U:more A:a1 U:more A:a2");
    session.proxy("U:more A:a2 U:more", "A:a3").proxy("A:a3 U:more", "A:a4");
    assert_eq!(session.texts(), "more a1 more a2 more a3 more a4");
    let mut session = Session::of("U:noon A:a1");
    session.proxy("U:one A:a1 U:q2", "A:a2").proxy("U:two A:a1 U:q2 A:a2 U:q3", "A:a3");
    assert_eq!(session.texts(), "noon a1 one q2 a2 two q3 a3");
}

#[test]
fn an_edit_takes_back_what_it_replaces_and_going_back_restores_it() {
    let mut session = Session::of("U:a A:b U:paris A:booked U:thanks A:bye");
    assert_eq!(session.proxy("U:a A:b U:rome", "A:done").texts(), "a b paris booked thanks bye rome<2 done");
    assert_eq!(session.proxy("U:a A:b U:oslo", "").texts(), "a b paris booked thanks bye rome<2 done oslo<1");
    session.proxy("U:a A:b U:paris A:booked U:thanks A:bye U:more", "");
    assert_eq!(session.texts(), "a b paris booked thanks bye rome done oslo<1 more<1");
}

#[test]
fn a_late_retry_another_opening_and_a_local_command_take_nothing_back() {
    let mut session = Session::of("U:a A:b U:c A:d U:e A:f");
    assert_eq!(session.proxy("U:a A:b U:c", "A:d").proxy("U:x", "A:y").texts(), "a b c d e f x y");
    assert_eq!(Session::of("U:a@1 A:b@2 U:/cost@3").proxy("U:a A:b U:c", "").texts(), "a b /cost c");
}

#[test]
fn a_known_beginning_may_be_left_out() {
    let mut session = Session::of("U:go A:ok U:go A:ok");
    session.store(turns("A:ok U:go A:ok"), Policy::History { follows: Some(3), answer_turns: 1 });
    assert_eq!(session.texts(), "go ok go ok go ok");
}

#[test]
fn erased_turns_stay_away_and_the_work_after_them_is_stored() {
    let expired = |script| Session { turns: Vec::new(), erased: keys(&turns(script)) };
    assert_eq!(
        expired("U:a@1 A:b@2")
            .log("U:a@1 A:b@2")
            .log("U:a@1 A:b@2 U:a@3")
            .log("U:a@1 A:b@2 U:a@3 A:c@4")
            .texts(),
        "a c"
    );
    assert_eq!(expired("U:a A:b").log("U:a@1 A:b@2 U:c@3").texts(), "c");
    let deleted = |script| Session {
        erased: keys(&turns(script)).into_iter().map(TurnKey::without_user_text).collect(),
        ..Session::default()
    };
    assert_eq!(deleted("U:a A:b U:c").proxy("U:a A:b U:c A:d U:e", "A:f").texts(), "d e f");
    assert_eq!(deleted("U:a A:b").proxy("U:a", "A:b").texts(), "a b");
}

#[test]
fn an_early_chance_match_does_not_hide_the_real_overlap() {
    assert_eq!(
        Session::of("U:c A:d U:e A:ok").proxy("U:a A:ok U:c A:d U:e A:ok U:g", "").texts(),
        "c d e ok a ok g"
    );
}

#[test]
fn a_later_reader_completes_turns_in_place_and_adds_none_in_the_middle() {
    let said = |role: &str, text: &str| turn(json!({"role": role, "content": text}));
    let stored = [
        ("user", "a"),
        ("assistant", "[REDACTED]"),
        ("assistant", "b\n\n[REDACTED]"),
        ("tool", "c"),
        ("user", "d"),
    ];
    let mut session =
        Session { turns: stored.map(|(role, text)| said(role, text)).into(), erased: Vec::new() };
    let read_now = [
        ("user", "a"),
        ("assistant", "b"),
        ("tool", "Exit code: 0\nc"),
        ("system", "[Request interrupted by user]"),
        ("user", "d"),
        ("assistant", "e"),
    ];
    for _ in 0..2 {
        session
            .store(read_now.map(|(role, text)| said(role, text)).into(), Policy::Log(LogCursor::default()));
        assert_eq!(session.texts(), "a [REDACTED] b\n\n[REDACTED] Exit code: 0\nc d e");
    }
}
