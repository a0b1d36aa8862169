//! Tests of the topics and labels of chats and agents' logs.

use std::collections::HashSet;

use proptest::prelude::*;

use super::{outline, overview::overview, segment::MAX_TOPIC_TURNS};
use crate::{
    engine::{Label, Outline},
    model::{Role, Turn},
};

/// Turns are parted by `|`, and alternate between user and assistant.
const ERRANDS: [&str; 5] = [
    "I need a ferry from Oban to Mull on Friday.|Ferries leave Oban hourly. When do you want to sail?|\
     After nine, with two bicycles.|The ten o'clock ferry has room for bicycles. Shall I book it?|\
     Yes please.|Your ferry tickets have been booked under FR88K2.",
    "How do I keep my sourdough starter alive on holiday?|Feed the starter and put it in the fridge.|\
     Does it need rye flour?|White flour feeds a starter well, though rye ferments faster.|\
     And when I get back?|Feed it twice with fresh flour before baking.",
    "My Python script throws a KeyError in load_config.|A key is missing from the config. Can you show it?|\
     It has db_host but no db_port.|Give db_port a default in load_config.|\
     That fixed it, thanks.|Glad the script runs.",
    "Write a birthday poem for my sister Anna.|Anna, may your birthday sparkle like the candles.|\
     Make it funnier.|Anna, so many birthday candles need a fire brigade.|Perfect.|I hope Anna enjoys the poem.",
    "Is an ETF cheaper than an index fund?|An ETF often has lower fees than an index fund.|\
     What about taxes?|An ETF is usually taxed less than a fund.|I'll go with the ETF.|A broad ETF keeps fees low.",
];

fn chat(text: &str) -> Vec<Turn> {
    let roles = [Role::User, Role::Assistant].into_iter().cycle();
    roles.zip(text.split('|')).map(|(role, text)| Turn::new(role, text)).collect()
}

fn tool_steps(count: usize) -> impl Iterator<Item = Turn> {
    let call = Turn::marked("[tool call] shell ninja");
    [call, Turn::new(Role::Tool, "warning: obsolete linker flag")].into_iter().cycle().take(count)
}

fn starts(outline: &Outline) -> Vec<usize> {
    outline.topics.iter().map(|topic| topic.start).collect()
}

/// The outline, checked for what holds of every outline.
fn checked_outline(turns: &[Turn]) -> Outline {
    let found = outline(turns, None);
    let bounds = [starts(&found), vec![turns.len()]].concat();
    assert_eq!(bounds[0], 0);
    assert!(bounds.windows(2).all(|pair| pair[0] < pair[1] && pair[1] - pair[0] <= MAX_TOPIC_TURNS));
    let titles: HashSet<_> = found.topics.iter().map(|topic| &topic.label.title).collect();
    assert_eq!(titles.len(), found.topics.len());
    for label in
        found.topics.iter().map(|topic| &topic.label).chain(found.overview.as_ref().map(|it| &it.label))
    {
        assert!((1..=80).contains(&label.title.trim().chars().count()), "{label:?}");
        assert!((1..=2000).contains(&label.summary.trim().chars().count()), "{label:?}");
        assert!(label.keywords.len() <= 8);
    }
    found
}

#[test]
fn unrelated_requests_each_get_a_topic_named_after_them() {
    let found = checked_outline(&chat(&ERRANDS.join("|")));
    assert_eq!(starts(&found), [0, 6, 12, 18, 24]);
    assert_eq!(found.topics[0].label.title, "A ferry from Oban to Mull on Friday");
    assert!(found.topics[0].label.summary.contains("booked under FR88K2"));
    assert!(!found.topics[0].label.summary.contains("Yes please"));
    let labels: Vec<_> = found.topics.into_iter().map(|topic| topic.label).collect();
    let tldr = overview(&labels, None).summary;
    assert!(["Oban", "flour", "load_config", "Anna", "ETF"].iter().all(|word| tldr.contains(word)), "{tldr}");
}

#[test]
fn a_long_chat_about_one_thing_is_one_topic() {
    let aspects = "soil compost watering pruning aphids blight stakes mulch seeds frost sunlight pots harvest \
        ripening storage";
    let exchange = |aspect| {
        format!(
            "Do {aspect} matter for my tomatoes?|With tomatoes, {aspect} matter a lot.|\
             Tell me more about {aspect}.|Check the {aspect} every morning."
        )
    };
    let turns = chat(&aspects.split_whitespace().map(exchange).collect::<Vec<_>>().join("|"));
    assert_eq!(starts(&checked_outline(&turns)), [0]);
}

#[test]
fn an_agent_log_is_summarized_by_its_request_and_outcome() {
    let mut turns = vec![
        Turn::new(Role::System, "You are a careful engineer. Always follow the handbook."),
        Turn::new(
            Role::User,
            "<editor_state>Three tabs are open.</editor_state>\nCan you fix the flaky upload test?",
        ),
        Turn::new(Role::Assistant, "Let me look around."),
    ];
    turns.extend(tool_steps(300));
    turns.push(Turn::new(Role::Assistant, "I fixed a race in src/upload_queue.rs. Anything else you need?"));
    let found = checked_outline(&turns);
    assert_eq!(starts(&found), [0]);
    let label = found.overview.unwrap().label;
    assert_eq!(label.title, "Fix the flaky upload test");
    assert_eq!(
        label.summary,
        "Asked: Can you fix the flaky upload test? Answer: I fixed a race in src/upload_queue.rs."
    );
}

#[test]
fn topics_of_an_agent_log_start_at_prompts() {
    let mut turns = Vec::new();
    for errand in &ERRANDS[..3] {
        let said = chat(errand);
        turns.extend(
            [said[0].clone(), said[1].clone()].into_iter().chain(tool_steps(40)).chain([said[3].clone()]),
        );
    }
    assert_eq!(starts(&checked_outline(&turns)), [0, 43, 86]);
}

#[test]
fn long_sessions_keep_topics_short_and_titles_distinct() {
    let turns: Vec<_> = chat(&ERRANDS.join("|")).into_iter().chain(tool_steps(4_000)).collect();
    let found = checked_outline(&turns);
    assert_eq!(found.topics.last().unwrap().label.keywords, ["shell"]);
    assert_eq!(found, outline(&turns, None));
}

#[test]
fn sessions_without_a_subject_say_so() {
    let title = |role, text| checked_outline(&[Turn::new(role, text)]).overview.unwrap().label.title;
    assert_eq!(title(Role::User, " "), "Empty conversation");
    assert_eq!(title(Role::User, "hi"), "hi");
    assert_eq!(title(Role::Tool, "exit 0"), "Tool output");
}

#[test]
fn people_are_quoted_by_name_without_their_hesitations() {
    let said = |name: &str, text| Turn { name: Some(name.into()), ..Turn::new(Role::User, text) };
    let turns = [
        said("Ines", "Um , the the roof garden needs a new drain ."),
        said("Tom", "Yeah ."),
        said("Ravi", "So we agreed to close the roof garden until March ."),
    ];
    let label = checked_outline(&turns).overview.unwrap().label;
    assert!(label.title.starts_with("Roof garden"), "{label:?}");
    assert_eq!(
        label.summary,
        "Ines: The roof garden needs a new drain. Ravi: We agreed to close the roof garden until March."
    );
}

#[test]
fn chinese_gets_topics_and_keywords() {
    let found = checked_outline(&chat(
        "缓存经常超时，怎么解决？|缓存超时是连接池太小造成的。|连接池调大了，缓存还是超时。|请检查缓存的慢查询。|\
         下周去东京，有什么酒店推荐？|东京新宿的酒店很方便。|新宿的酒店贵吗？|新宿的酒店每晚一千元。",
    ));
    assert_eq!(starts(&found), [0, 4]);
    assert!(found.topics[1].label.keywords.contains(&"酒店".to_owned()));
}

#[test]
fn focus_brings_its_sentences_forward() {
    let turns = chat(ERRANDS[0]);
    let tldr = |focus| outline(&turns, focus).overview.unwrap().label.summary;
    assert!(!tldr(None).contains("nine"));
    assert!(tldr(Some("nine bicycles")).contains("bicycles"));
}

#[test]
fn an_overview_names_every_part_and_can_be_nested() {
    let part = |title: &str, summary: &str, keyword: &str| Label {
        title: title.into(),
        summary: summary.into(),
        keywords: vec![keyword.into()],
    };
    let parts = [
        part("Slow invoice export", "The export was profiled. The team chose streaming.", "invoice export"),
        part("Office move", "Desks arrive in June.", "office"),
        part("Hiring a designer", "Two candidates remain.", "designer"),
    ];
    let parent = overview(&parts, None);
    assert_eq!(parent.title, "Invoice export, office and designer");
    assert!(parent.summary.starts_with("Topics: Slow invoice export; Office move; Hiring a designer. "));
    let root = overview(&[parent, part("Budget", "Travel was cut.", "budget")], None);
    assert_eq!(root.summary.matches("Topics:").count(), 1);
    assert!(root.summary.contains("Budget"));
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn any_text_gets_a_well_formed_outline(
        said in prop::collection::vec((0..4usize, "(\\PC|[ \n`*<>_./:?-]|the |fix |缓存|İß){0,120}"), 1..12),
    ) {
        let roles = [Role::System, Role::User, Role::Assistant, Role::Tool];
        checked_outline(&said.into_iter().map(|(role, text)| Turn::new(roles[role], text)).collect::<Vec<_>>());
    }
}
