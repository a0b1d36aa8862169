//! Tests of the outlines of meetings, in which several people talk.

use super::outline;
use crate::model::{Role, Turn};

const KITCHEN: [&str; 6] = [
    "My name is Ines and I look after the kitchen.",
    "Now I'll briefly describe the gas cooker in the village hall.",
    "Also, grease from the gas cooker has blocked the extractor fan.",
    "We'll yeah let's sort of let's go for the the gas cooker, you know.",
    "The village hall cannot run the gas cooker without the extractor fan.",
    "We agreed to replace the extractor fan before the harvest supper.",
];
const PARKING: [&str; 6] = [
    "Let's move on to the car park.",
    "The car park floods whenever the storm drain is full of leaves.",
    "Visitors then leave the car park empty.",
    "Maybe we'll go with gravel for the car park if the storm drain holds.",
    "A contractor looked at the storm drain behind the village hall.",
    "The car park of the village hall belongs to the council.",
];
const LIBRARY: [&str; 6] = [
    "Can we check that everyone can hear me?",
    "The book club wants oak shelves in the village hall.",
    "Members of the book club have donated novels for the oak shelves.",
    "The oak shelves would stand in the porch.",
    "Damp in the porch could ruin the novels of the book club.",
    "The book club has a quote for the oak shelves.",
];

fn meeting<'a>(lines: impl IntoIterator<Item = &'a str>) -> Vec<Turn> {
    let said = |(name, text): (&str, &str)| Turn { name: Some(name.into()), ..Turn::new(Role::User, text) };
    ["Ines", "Tom", "Ravi"].into_iter().cycle().zip(lines).map(said).collect()
}

#[test]
fn a_meeting_is_quoted_for_its_substance_and_not_for_its_procedure() {
    let found = outline(&meeting([KITCHEN, PARKING, LIBRARY].concat()), None);
    let quotes: String = found.topics.iter().map(|topic| topic.label.summary.as_str()).collect();
    assert!(quotes.contains(KITCHEN[5]), "{quotes}");
    for filler in ["My name", "briefly", "yeah", "move on", "hear me", "Also"] {
        assert!(!quotes.contains(filler), "{quotes}");
    }
}

#[test]
fn a_quote_starts_with_a_capital_and_without_its_link_word() {
    let summary = outline(&meeting([KITCHEN[2]]), None).overview.unwrap().label.summary;
    assert!(summary.starts_with("Ines: Grease from"), "{summary}");
}

#[test]
fn a_meetings_tldr_quotes_a_decision_or_nothing() {
    let tldr = |lines: Vec<&str>| outline(&meeting(lines), None).overview.unwrap().label.summary;
    let decided = tldr([KITCHEN, PARKING, LIBRARY].concat());
    let (_, quote) = decided.split_once(". ").unwrap();
    assert_eq!(quote, format!("Ravi: {}", KITCHEN[5]));
    let undecided = tldr([&KITCHEN[..5], &PARKING, &LIBRARY].concat());
    assert!(undecided.starts_with("Topics: ") && !undecided.contains(". "), "{undecided}");
}

#[test]
fn titles_leave_out_the_subject_of_the_whole_meeting_and_stray_words() {
    let found = outline(&meeting([KITCHEN, PARKING, LIBRARY].concat()), None);
    let titles: Vec<_> = found.topics.iter().map(|topic| topic.label.title.as_str()).collect();
    assert_eq!(
        titles,
        ["Gas cooker and extractor fan", "Car park and storm drain", "Book club and oak shelves"]
    );
}

#[test]
fn a_long_meeting_that_barely_changes_its_words_still_gets_several_topics() {
    let turns = meeting(PARKING.into_iter().cycle().take(390));
    assert!(outline(&turns, None).topics.len() > 1);
}
