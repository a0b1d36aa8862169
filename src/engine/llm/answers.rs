//! The forms in which the model answers. One schema serves every provider: an object at the root,
//! every field required, nothing else allowed, no limits. Broken JSON is never repaired, since
//! repair would hide a cut-off answer.

use std::{ops::Range, sync::LazyLock};

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::Prompts;
use crate::{
    engine::{Label, PageSummary, Topic, grounding::sources},
    llm::Schema,
    model::{Card, CardLine, Turn},
    text::{clip, identifiers, single_line},
    transcript::{Fields, json::replace_broken_escapes},
};

/// A type that a model's answer is parsed into.
pub(super) trait Answer: Sized {
    fn schema(prompts: &Prompts) -> Option<&'static Schema>;

    /// Parses the answer, or says what is wrong with it.
    fn read(text: &str) -> Result<Self, String>;

    /// The words that could be invented, and that count against the budget.
    fn words(&self) -> String;
}

fn object(properties: Value) -> Value {
    let required: Vec<_> =
        properties.as_object().into_iter().flat_map(|fields| fields.keys().cloned()).collect();
    json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
}

fn string() -> Value {
    json!({"type": "string"})
}

fn strings() -> Value {
    json!({"type": "array", "items": string()})
}

fn from_json<T: DeserializeOwned>(text: &str) -> Result<T, String> {
    // Where no schema is enforced, models like to fence their JSON.
    let fenced = text.strip_prefix("```").and_then(|text| text.strip_suffix("```"));
    let text = fenced.map_or(text, |text| text.trim_start_matches("json")).trim();
    let wrong = || "the answer is not the JSON object that was asked for, with every field".to_owned();
    serde_json::from_str(&replace_broken_escapes(text))
        .ok()
        .filter(|_| text.starts_with('{'))
        .ok_or_else(wrong)
}

fn require_non_empty<'a>(texts: impl IntoIterator<Item = &'a String>) -> Result<(), String> {
    let all_filled = texts.into_iter().all(|text| !text.trim().is_empty());
    all_filled.then_some(()).ok_or_else(|| "a title or summary in the answer is empty".into())
}

/// A label with each field clipped, since a tree's nodes are read many at a time.
fn label(title: &str, summary: &str, keywords: &[String]) -> Label {
    let tidy = |text: &str, max_chars| clip(&single_line(text), max_chars).into_owned();
    let keywords = keywords.iter().map(|keyword| tidy(keyword, 80)).filter(|keyword| !keyword.is_empty());
    Label { title: tidy(title, 120), summary: tidy(summary, 1000), keywords: keywords.take(8).collect() }
}

impl Answer for String {
    fn schema(_: &Prompts) -> Option<&'static Schema> {
        None
    }

    fn read(text: &str) -> Result<Self, String> {
        Ok(text.to_owned())
    }

    fn words(&self) -> String {
        self.clone()
    }
}

impl Answer for Fields {
    fn schema(_: &Prompts) -> Option<&'static Schema> {
        static SCHEMA: LazyLock<Schema> = LazyLock::new(|| Schema {
            name: "run_state",
            json: object(json!({
                "goals": strings(), "facts": strings(), "pending": strings(),
                "last_output_digest": string(), "note": string(),
            })),
        });
        Some(&SCHEMA)
    }

    fn read(text: &str) -> Result<Self, String> {
        let fields: Self = from_json(text)?;
        if fields.entries().all(|entry| entry.trim().is_empty()) {
            return Err("every field of the answer is empty".into());
        }
        Ok(fields)
    }

    fn words(&self) -> String {
        self.entries().map(String::as_str).collect::<Vec<_>>().join("\n")
    }
}

impl Answer for PageSummary {
    fn schema(_: &Prompts) -> Option<&'static Schema> {
        static SCHEMA: LazyLock<Schema> = LazyLock::new(|| {
            let entities =
                json!({"type": "array", "items": object(json!({"name": string(), "type": string()}))});
            Schema {
                name: "page",
                json: object(json!({"summary": string(), "entities": entities, "key_claims": strings()})),
            }
        });
        Some(&SCHEMA)
    }

    fn read(text: &str) -> Result<Self, String> {
        let page: Self = from_json(text)?;
        require_non_empty([&page.summary]).map(|()| page)
    }

    fn words(&self) -> String {
        PageSummary::words(self)
    }
}

fn schemas_without_and_with_card(name: &'static str, mut properties: Value) -> [Schema; 2] {
    let without = Schema { name, json: object(properties.clone()) };
    let lines =
        json!({"type": "array", "items": object(json!({"text": string(), "turn": {"type": "integer"}}))});
    properties["card"] = object(json!({"asked": lines, "outcome": lines, "open": lines}));
    [without, Schema { name, json: object(properties) }]
}

/// A card as a model writes it.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct CitedCard {
    asked: Vec<Citation>,
    outcome: Vec<Citation>,
    open: Vec<Citation>,
}

/// A line of a model's card, with the turn that it cites.
#[derive(Deserialize)]
struct Citation {
    text: String,
    turn: i64,
}

impl CitedCard {
    fn words(&self) -> String {
        self.asked.iter().chain(&self.outcome).chain(&self.open).flat_map(|line| ["\n", &line.text]).collect()
    }

    /// The card with only the lines that cite a turn that `exists`, and whose identifiers are in `said` or `turns`.
    pub fn verified(&self, exists: impl Fn(usize) -> bool, said: &str, turns: &[Turn]) -> Option<Card> {
        const MAX_LINES: usize = 4;
        let check = |Citation { text, turn }: &Citation| {
            let text = single_line(text);
            let turn = usize::try_from(*turn).ok().filter(|turn| exists(*turn))?;
            let is_sound = (1..=600).contains(&text.chars().count())
                && identifiers::unsupported(&text, sources(said, turns)).is_empty();
            is_sound.then_some(CardLine { text, message_index: Some(turn) })
        };
        let [asked, outcome, open] = [&self.asked, &self.outcome, &self.open]
            .map(|lines| lines.iter().take(MAX_LINES).filter_map(check).collect());
        Some(Card { asked, outcome, open }).filter(|card| !card.is_empty())
    }
}

/// A model's answer to the overview prompt.
#[derive(Deserialize)]
pub(super) struct OverviewAnswer {
    #[serde(default)]
    pub card: CitedCard,
    title: String,
    tldr: String,
    keywords: Vec<String>,
}

impl OverviewAnswer {
    pub fn label(&self) -> Label {
        label(&self.title, &self.tldr, &self.keywords)
    }
}

impl Answer for OverviewAnswer {
    fn schema(prompts: &Prompts) -> Option<&'static Schema> {
        static SCHEMAS: LazyLock<[Schema; 2]> = LazyLock::new(|| {
            schemas_without_and_with_card(
                "overview",
                json!({"title": string(), "tldr": string(), "keywords": strings()}),
            )
        });
        Some(&SCHEMAS[usize::from(prompts.cite_turns)])
    }

    fn read(text: &str) -> Result<Self, String> {
        let overview: Self = from_json(text)?;
        require_non_empty([&overview.title, &overview.tldr]).map(|()| overview)
    }

    fn words(&self) -> String {
        self.label().words() + &self.card.words()
    }
}

/// A model's answer to the outline prompt.
#[derive(Deserialize)]
pub(super) struct TopicsAnswer {
    #[serde(default)]
    pub card: CitedCard,
    title: String,
    tldr: String,
    topics: Vec<ProposedTopic>,
}

#[derive(Deserialize)]
struct ProposedTopic {
    start_turn: i64,
    title: String,
    summary: String,
    keywords: Vec<String>,
}

impl TopicsAnswer {
    pub fn label(&self) -> Label {
        let keywords: Vec<_> =
            self.topics.iter().filter_map(|topic| topic.keywords.first().cloned()).collect();
        label(&self.title, &self.tldr, &keywords)
    }

    /// The proposals as topics that tile `turns`, whatever numbers the model gave.
    pub fn into_topics(mut self, turns: Range<usize>) -> Vec<Topic> {
        self.topics.sort_by_key(|topic| topic.start_turn);
        let mut topics: Vec<Topic> = Vec::new();
        for proposal in self.topics {
            let ProposedTopic { start_turn, title, summary, keywords } = proposal;
            let start = usize::try_from(start_turn).unwrap_or(0);
            match topics.last_mut() {
                None => topics.push(Topic { start: turns.start, label: label(&title, &summary, &keywords) }),
                Some(last) if start > last.start && turns.contains(&start) => {
                    topics.push(Topic { start, label: label(&title, &summary, &keywords) });
                }
                // This proposal has no turns of its own, so its summary joins the previous topic's.
                Some(Topic { label: last, .. }) if !last.summary.contains(&summary) => {
                    *last = label(&last.title, &format!("{} {summary}", last.summary), &last.keywords);
                }
                Some(_) => {}
            }
        }
        topics
    }
}

impl Answer for TopicsAnswer {
    fn schema(prompts: &Prompts) -> Option<&'static Schema> {
        static SCHEMAS: LazyLock<[Schema; 2]> = LazyLock::new(|| {
            let topic = object(json!({
                "start_turn": {"type": "integer"}, "title": string(), "summary": string(), "keywords": strings(),
            }));
            schemas_without_and_with_card(
                "topics",
                json!({"title": string(), "tldr": string(), "topics": {"type": "array", "items": topic}}),
            )
        });
        Some(&SCHEMAS[usize::from(prompts.cite_turns)])
    }

    fn read(text: &str) -> Result<Self, String> {
        let answer: Self = from_json(text)?;
        if answer.topics.is_empty() {
            return Err("the answer has no topics".into());
        }
        let topics = answer.topics.iter().flat_map(|topic| [&topic.title, &topic.summary]);
        require_non_empty(topics.chain([&answer.title, &answer.tldr]))?;
        Ok(answer)
    }

    fn words(&self) -> String {
        let topics = self.topics.iter().map(|topic| label(&topic.title, &topic.summary, &topic.keywords));
        topics.chain([self.label()]).map(|label| label.words()).collect::<Vec<_>>().join("\n")
            + &self.card.words()
    }
}
