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

pub struct Conversation {
    pub sessions: Vec<Vec<Value>>,
    pub questions: Vec<Question>,
}

pub struct Question {
    pub text: String,
    /// Each is a session's index and a turn's.
    pub evidence: Vec<(usize, usize)>,
}

/// With the questions of categories 1-4 that have evidence.
pub fn locomo(path: &Path) -> Result<Vec<Conversation>> {
    let (samples, place): (Vec<Value>, _) =
        (serde_json::from_str(&read(path)?)?, Regex::new(r"D(\d+):(\d+)")?);
    let mut conversations = Vec::new();
    for sample in &samples {
        let (talk, mut sessions) = (&sample["conversation"], Vec::new());
        while let Some(turns) = talk[format!("session_{}", sessions.len() + 1)].as_array() {
            let date = text(&talk[format!("session_{}_date_time", sessions.len() + 1)]);
            let timestamp = jiff::civil::DateTime::strptime("%I:%M %P on %d %B, %Y", date)?;
            let turn = |turn: &Value| {
                let content = format!("{} {}", text(&turn["text"]), text(&turn["blip_caption"]));
                json!({"role": "user", "name": turn["speaker"], "content": content.trim(), "timestamp": timestamp})
            };
            sessions.push(turns.iter().map(turn).collect());
        }
        let question = |qa: &Value| {
            let listed = qa["evidence"].to_string();
            let index = |number: &str| number.parse::<usize>().ok()?.checked_sub(1);
            let evidence = place.captures_iter(&listed).filter_map(|at| index(&at[1]).zip(index(&at[2])));
            Question { text: text(&qa["question"]).into(), evidence: evidence.collect() }
        };
        let questions = entries(&sample["qa"]).filter(|qa| qa["category"] != 5).map(question);
        let questions = questions.filter(|question| !question.evidence.is_empty()).collect();
        conversations.push(Conversation { sessions, questions });
    }
    Ok(conversations)
}

pub struct Meeting {
    pub turns: Vec<Value>,
    pub topics: Vec<RangeInclusive<usize>>,
    pub queries: Vec<(String, Vec<RangeInclusive<usize>>)>,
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
        let query = |query: &Value| (text(&query["query"]).to_owned(), spans(query));
        Ok(Meeting {
            turns: entries(&meeting["meeting_transcripts"]).map(turn).collect(),
            topics: entries(&meeting["topic_list"]).flat_map(spans).collect(),
            queries: entries(&meeting["specific_query_list"]).map(query).collect(),
        })
    };
    read(path)?.lines().map(meeting).collect()
}
