//! The public data sets, as turns that the API takes.

use std::{ops::RangeInclusive, path::Path};

use anyhow::{Context, Result};
use regex::Regex;
use serde_json::{Value, json};

fn read(path: &Path) -> Result<String> {
    std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))
}

pub fn entries(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn values(object: &Value) -> impl Iterator<Item = &Value> {
    object.as_object().into_iter().flat_map(|fields| fields.values())
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Each run's messages, without the system prompt.
pub fn tau_bench(path: &Path) -> Result<Vec<Vec<Value>>> {
    let runs: Vec<Value> = serde_json::from_str(&read(path)?)?;
    let messages = |run: &Value| entries(&run["traj"]).filter(|m| m["role"] != "system").cloned().collect();
    Ok(runs.iter().map(messages).collect())
}

/// Each chat's first topic.
pub fn tiage(path: &Path) -> Result<Vec<Vec<String>>> {
    let chats: serde_json::Map<String, Value> = serde_json::from_str(&read(path)?)?;
    let opening = |chat| entries(chat).take_while(|turn| turn[1] != "1").map(|turn| text(&turn[0]).into());
    Ok(chats.values().map(|chat| opening(chat).collect()).collect())
}

/// One conversation of LoCoMo.
pub struct Conversation {
    pub sessions: Vec<Vec<Value>>,
    pub questions: Vec<Question>,
    /// The set's one-sentence notes on what was said.
    pub observations: Vec<Question>,
}

pub struct Question {
    pub text: String,
    pub evidence: Vec<TurnRef>,
}

/// A turn of a corpus, by its session's index and its own.
#[derive(Clone, Copy, PartialEq)]
pub struct TurnRef {
    pub session: usize,
    pub turn: usize,
}

/// LoCoMo's conversations, with the questions of categories 1-4 that have evidence.
pub fn locomo(path: &Path) -> Result<Vec<Conversation>> {
    let samples: Vec<Value> = serde_json::from_str(&read(path)?)?;
    let place = Regex::new(r"D(\d+):(\d+)")?;
    let mut conversations = Vec::new();
    for sample in &samples {
        let talk = &sample["conversation"];
        let mut sessions = Vec::new();
        while let Some(turns) = talk[format!("session_{}", sessions.len() + 1)].as_array() {
            let date = text(&talk[format!("session_{}_date_time", sessions.len() + 1)]);
            let timestamp = jiff::civil::DateTime::strptime("%I:%M %P on %d %B, %Y", date)?;
            let turn = |turn: &Value| {
                let content = format!("{} {}", text(&turn["text"]), text(&turn["blip_caption"]));
                json!({"role": "user", "name": turn["speaker"], "content": content.trim(), "timestamp": timestamp})
            };
            sessions.push(turns.iter().map(turn).collect());
        }
        let question = |asked: &Value, evidence: &Value| {
            let listed = evidence.to_string();
            let index = |number: &str| number.parse::<usize>().ok()?.checked_sub(1);
            let evidence = place
                .captures_iter(&listed)
                .filter_map(|at| Some(TurnRef { session: index(&at[1])?, turn: index(&at[2])? }));
            Some(Question { text: text(asked).into(), evidence: evidence.collect() })
                .filter(|question| !question.evidence.is_empty())
        };
        let questions = entries(&sample["qa"]).filter(|qa| qa["category"] != 5);
        let questions = questions.filter_map(|qa| question(&qa["question"], &qa["evidence"])).collect();
        let observations = values(&sample["observation"]).flat_map(values).flat_map(entries);
        let observations = observations.filter_map(|noted| question(&noted[0], &noted[1])).collect();
        conversations.push(Conversation { sessions, questions, observations });
    }
    Ok(conversations)
}

/// A text, and the turns that it is about.
pub struct Spanned {
    pub text: String,
    pub spans: Vec<RangeInclusive<usize>>,
}

/// One meeting of QMSum.
pub struct Meeting {
    pub turns: Vec<Value>,
    pub topics: Vec<Spanned>,
    pub queries: Vec<Spanned>,
}

pub fn qmsum(path: &Path) -> Result<Vec<Meeting>> {
    let spans = |entry: &Value| -> Vec<_> {
        let span = |ends: &Value| Some(text(&ends[0]).parse().ok()?..=text(&ends[1]).parse().ok()?);
        entries(&entry["relevant_text_span"]).filter_map(span).collect()
    };
    let meeting = |line: &str| {
        let meeting: Value = serde_json::from_str(line)?;
        let turn =
            |turn: &Value| json!({"role": "user", "name": turn["speaker"], "content": turn["content"]});
        let spanned = |list: &str, name: &str| {
            entries(&meeting[list])
                .map(|entry| Spanned { text: text(&entry[name]).to_owned(), spans: spans(entry) })
                .collect()
        };
        Ok(Meeting {
            turns: entries(&meeting["meeting_transcripts"]).map(turn).collect(),
            topics: spanned("topic_list", "topic"),
            queries: spanned("specific_query_list", "query"),
        })
    };
    read(path)?.lines().map(meeting).collect()
}
