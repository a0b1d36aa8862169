//! Tests of the ledger's ranking, and of rendering and parsing its section.

use super::*;

fn ledger_of(turns: &[Turn]) -> Ledger {
    let mut ledger = Ledger::default();
    ledger.read_turns(turns);
    ledger
}

fn shop() -> Vec<Turn> {
    vec![
        Turn::new(Role::User, "Please refund order KQ7731."),
        Turn::marked(r#"[tool call] shell {"command":"cd app && make refund-test 2>&1 | tail"}"#),
        Turn::new(Role::Tool, r#"{"parcels": ["PX1001", "PX1002"]}"#),
    ]
}

fn reads(count: usize) -> Vec<Turn> {
    let read = |at| format!(r#"[tool call] read {{"path":"/home/ana/work/shop/src/part{at}.rs"}}"#);
    (0..count).map(|at| Turn::marked(&read(at))).collect()
}

#[test]
fn identifiers_keep_a_word_of_context_and_the_users_come_first() {
    assert_eq!(
        ledger_of(&shop()).render("", Tokens(100)),
        "[Identifiers] order: KQ7731; parcels: PX1001 PX1002; ran: `make refund-test`"
    );
}

#[test]
fn what_the_narrative_says_is_not_repeated() {
    let ledger = ledger_of(&shop());
    assert!(!ledger.render("Refunded KQ7731.", Tokens(100)).contains("KQ7731"));
    assert_eq!(ledger.render("KQ7731 PX1001 PX1002 make refund-test", Tokens(100)), "");
}

#[test]
fn a_section_is_removed_and_read_back_in_its_order() {
    let section = ledger_of(&shop()).render("", Tokens(100));
    let mut summary = format!("A refund is open.\n{section}\nMore prose.");
    assert_eq!(Ledger::take_from(&mut summary).render("", Tokens(100)), section);
    assert_eq!(summary, "A refund is open.\nMore prose.");
}

#[test]
fn foreign_prose_stays_whole_and_its_identifiers_are_noted() {
    let prose = "[Identifiers] note: we track ticket OPS-4410 by hand.\n";
    let mut summary = prose.to_owned();
    assert_eq!(Ledger::take_from(&mut summary).missing_from(""), ["OPS-4410"]);
    assert_eq!(summary, prose);
}

#[test]
fn paths_are_whole_while_there_is_room_and_shortened_ones_read_back_whole() {
    let turns = reads(14);
    let ledger = ledger_of(&turns);
    assert!(!ledger.render("", Tokens(400)).contains("under"));
    let mut tight = ledger.render("", Tokens(150));
    assert!(tight.contains("under /home/ana/work/shop/src/: part"), "{tight}");
    assert_eq!(ledger.missing_from(&tight), [""; 0]);
    assert_eq!(identifiers::unsupported(&tight, turns.iter().map(|turn| turn.text.as_str())), [""; 0]);
    assert!(
        Ledger::take_from(&mut tight).missing_from("").contains(&"/home/ana/work/shop/src/part0.rs".into())
    );
}

#[test]
fn a_flood_stays_within_memory_and_budget_and_spares_what_the_user_named() {
    let listing = |page| (0..500).map(|at| format!("logs/{page}/{at}.txt\n")).collect::<String>();
    let mut ledger = ledger_of(&shop());
    ledger.read_turns(&(0..30).map(|page| Turn::new(Role::Tool, listing(page))).collect::<Vec<_>>());
    ledger.read_turns(&reads(100)[..3]);
    assert!(ledger.entries.len() <= MAX_ENTRIES);
    assert!(ledger.render("", Tokens(100)).contains("KQ7731"));
    assert_eq!(ledger.missing_from("").len(), MAX_MISSING);
    for budget in (0..120).step_by(7).map(Tokens) {
        assert!(Tokens::of(&ledger.render("", budget)) <= budget);
        assert!(ledger.room_needed("", budget) <= budget);
    }
}

#[test]
fn field_names_log_times_and_price_lists_are_not_identifiers() {
    let record =
        r#"{"street2": "Rear", "made": "2031-03-09T10:00:00", "cards": {"card_771204": "$10 $20 $30 $40"}}"#;
    assert_eq!(ledger_of(&[Turn::new(Role::Tool, record)]).missing_from(""), ["card_771204"]);
}

#[test]
fn files_that_were_only_listed_outrank_old_handles_and_a_harnesss_links() {
    let wait = r#"[tool call] wait {"job":"123e4567-e89b-12d3-a456-426614174000"}"#;
    let mut turns = vec![
        Turn::marked(wait),
        Turn::new(Role::User, "<job-notification>See file:///srv/shop/old.rs#L12</job-notification>"),
    ];
    turns.extend(vec![Turn::new(Role::Assistant, "Still working."); 20]);
    turns.push(Turn::new(Role::Tool, (0..30).map(|at| format!("src/part{at}.rs\n")).collect::<String>()));
    let ranked = ledger_of(&turns).missing_from("");
    assert_eq!(ranked.len(), 31);
    assert!(ranked[30].starts_with("123e4567"), "{ranked:?}");
}
