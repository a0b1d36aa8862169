//! `/compact` over generated conversations, checked by rules written apart from the service's own.

use fastrand::Rng;
use recap::text::Tokens;
use serde_json::{Value, json};

use crate::support::{Client, Model, TestApp, list, number, text};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Format {
    Chat,
    Responses,
    Anthropic,
}

struct Agent {
    format: Format,
    random: Rng,
    /// Numbers every text, so that each can be told from all others.
    serial: usize,
    last_request: String,
    /// The ids of calls whose results come in the next round.
    waiting: Vec<String>,
}

impl Agent {
    fn words(&mut self, most: usize) -> String {
        const WORDS: &[&str] = &[
            "deploy",
            "the",
            "cache.",
            "src/main.rs",
            "failed",
            "会議",
            "OPS-12",
            "never",
            "é\n",
            "\"quoted\"",
            "</pinned>",
        ];
        self.serial += 1;
        let count = if self.random.u8(..25) == 0 { most * 20 } else { self.random.usize(1..most) };
        (0..count)
            .fold(format!("mark{}x", self.serial), |text, _| text + " " + self.random.choice(WORDS).unwrap())
    }

    fn request(&mut self) -> Value {
        self.last_request = self.words(15);
        match self.format {
            Format::Responses => {
                json!({"role": "user", "content": [{"type": "input_text", "text": self.last_request}]})
            }
            _ => json!({"role": "user", "content": self.last_request, "x_unknown": [1.5, null]}),
        }
    }

    /// One to three parallel calls, with ids that come round again.
    fn calls(&mut self) -> Vec<Value> {
        self.waiting = (0..self.random.usize(1..4)).map(|n| format!("call_{n}")).collect();
        let calls: Vec<_> =
            self.waiting.clone().into_iter().map(|id| (id, json!({"q": self.words(8)}))).collect();
        let (calls, said) = (calls.iter(), self.words(10));
        match self.format {
            Format::Chat => {
                let calls = calls.map(|(id, input)| json!({"id": id, "type": "function", "function": {"name": "run", "arguments": input.to_string()}}));
                vec![json!({"role": "assistant", "content": null, "tool_calls": calls.collect::<Vec<_>>()})]
            }
            Format::Responses => {
                let reasoning = json!({"type": "reasoning", "id": format!("rs_{}", self.serial), "summary": [], "encrypted_content": "gAAA"});
                let calls = calls.map(|(id, input)| json!({"type": "function_call", "call_id": id, "name": "run", "arguments": input.to_string()}));
                let preamble = self
                    .random
                    .bool()
                    .then(|| json!({"type": "message", "role": "assistant", "content": said}));
                [reasoning].into_iter().chain(preamble).chain(calls).collect()
            }
            Format::Anthropic => {
                let calls = calls
                    .map(|(id, input)| json!({"type": "tool_use", "id": id, "name": "run", "input": input}));
                let thinking = json!({"type": "thinking", "thinking": said, "signature": "EqQB=="});
                vec![
                    json!({"role": "assistant", "content": std::iter::once(thinking).chain(calls).collect::<Vec<_>>()}),
                ]
            }
        }
    }

    fn results(&mut self) -> Vec<Value> {
        let mut ids = std::mem::take(&mut self.waiting);
        self.random.shuffle(&mut ids);
        let results: Vec<_> = ids.into_iter().map(|id| (id, self.words(60))).collect();
        let results = results.iter();
        match self.format {
            Format::Chat => results
                .map(|(id, output)| json!({"role": "tool", "tool_call_id": id, "content": output}))
                .collect(),
            Format::Responses => results
                .map(|(id, output)| json!({"type": "function_call_output", "call_id": id, "output": output}))
                .collect(),
            Format::Anthropic => {
                let mut blocks: Vec<_> = results
                    .map(|(id, output)| json!({"type": "tool_result", "tool_use_id": id, "content": output}))
                    .collect();
                if self.random.u8(..6) == 0 {
                    self.last_request = self.words(10);
                    blocks.push(json!({"type": "text", "text": self.last_request}));
                }
                vec![json!({"role": "user", "content": blocks})]
            }
        }
    }

    fn round(&mut self) -> Vec<Value> {
        let mut messages = if self.waiting.is_empty() { Vec::new() } else { self.results() };
        for _ in 0..self.random.usize(1..6) {
            if self.random.u8(..4) == 0 {
                messages.extend([json!({"role": "assistant", "content": self.words(30)}), self.request()]);
            } else {
                messages.extend([self.calls(), self.results()].concat());
            }
        }
        if self.random.u8(..4) == 0 {
            messages.extend(self.calls());
        }
        messages
    }
}

fn values_at<'a>(value: &'a Value, keys: &[&str], found: &mut Vec<&'a str>) {
    match value {
        Value::Array(values) => values.iter().for_each(|value| values_at(value, keys, found)),
        Value::Object(fields) => fields.iter().for_each(|(key, value)| match value.as_str() {
            Some(text) if keys.contains(&key.as_str()) => found.push(text),
            _ => values_at(value, keys, found),
        }),
        _ => {}
    }
}

/// What a provider demands: each result answers an open call, and nothing else comes between.
fn assert_valid(messages: &[Value]) {
    let mut open: Vec<&str> = Vec::new();
    for (at, message) in messages.iter().enumerate() {
        let (mut calls, mut results) = (Vec::new(), Vec::new());
        values_at(message, &["tool_call_id", "tool_use_id"], &mut results);
        match message["type"].as_str() {
            Some("function_call_output") => results.push(text(&message["call_id"])),
            Some("function_call") => calls.push(text(&message["call_id"])),
            Some("reasoning") => {}
            _ => values_at(message, &["id"], &mut calls),
        }
        if message["type"] == "function_call" || message["type"] == "message" {
            let before = messages[at - 1]["type"].as_str();
            assert!(
                matches!(before, Some("reasoning" | "message" | "function_call")),
                "message {at} lost its reasoning item"
            );
        }
        assert!(
            open.is_empty() || !results.is_empty() || message["type"] == "function_call",
            "message {at} follows an open call"
        );
        for id in results {
            open.remove(
                open.iter()
                    .position(|call| *call == id)
                    .unwrap_or_else(|| panic!("message {at} answers no call")),
            );
        }
        open.extend(calls);
    }
}

fn cost(messages: &[Value]) -> usize {
    let mut texts = Vec::new();
    messages.iter().for_each(|message| {
        values_at(message, &["content", "text", "arguments", "output", "thinking", "q"], &mut texts)
    });
    4 * messages.len() + texts.into_iter().map(|text| Tokens::of(text).0).sum::<usize>()
}

fn marks(messages: &Value) -> Vec<String> {
    let mut texts = Vec::new();
    values_at(messages, &["content", "text", "arguments", "output", "q"], &mut texts);
    let marks =
        texts.into_iter().flat_map(|text| text.split("mark").skip(1).filter_map(|rest| rest.split_once('x')));
    marks.map(|(serial, _)| serial.to_owned()).collect()
}

/// Says how many rounds were compacted, and how many refused.
async fn ten_rounds(client: &Client, seed: u64) -> (usize, usize) {
    let mut random = Rng::with_seed(seed);
    let format = [Format::Chat, Format::Responses, Format::Anthropic][seed as usize % 3];
    let (budget, sends_history) = (random.choice([90, 250, 600, 1500]).unwrap(), random.bool());
    let pin = (budget > 100 && random.bool()).then_some("Never push to main.");
    let mut agent = Agent { format, random, serial: 0, last_request: String::new(), waiting: Vec::new() };
    let client = client.in_session(&format!("seed-{seed}"));
    let system = json!({"role": "system", "content": "You are a careful agent."});
    let mut history = vec![system.clone(), agent.request()];
    let (mut window, mut outcomes, mut was_pinned) = (history.clone(), (0, 0), false);

    for round in 0..10 {
        let new = agent.round();
        history.extend(new.clone());
        window.extend(new);
        let sent = if sends_history { &history } else { &window };
        let request = json!({"messages": sent, "token_budget": budget, "pinned": pin.filter(|_| !was_pinned).map(|pin| [pin])});
        let reply = client.post("/compact", request).await;
        let place = format!("seed {seed}, {format:?}, round {round}: {}", reply.text);
        if reply.status == 422 {
            let least = Tokens::of(&agent.last_request).0 + cost(&sent[..1]);
            let minimum = number(&reply.problem(422, "cannot_fit")["minimum_tokens"]);
            assert!(minimum > budget && minimum < least + 50, "{place}");
            outcomes.1 += 1;
            continue;
        }
        let answer = reply.ok();
        let messages = list(&answer["messages"]);
        assert_valid(messages);
        assert!(
            cost(messages) <= number(&answer["tokens_after"]) && number(&answer["tokens_after"]) <= budget,
            "{place}"
        );
        let mut texts = Vec::new();
        values_at(&answer["messages"], &["content", "text"], &mut texts);
        assert!(
            texts.iter().any(|text| text.contains(&agent.last_request)),
            "the last request is lost: {place}"
        );
        assert!(texts.iter().filter(|text| text.contains("[Summary of")).count() <= 1, "{place}");
        if answer["compacted"] == true {
            assert_eq!(
                messages[..2],
                [system.clone(), json!({"role": "user", "content": answer["summary"]})],
                "{place}"
            );
            assert!(
                history.ends_with(&messages[2..])
                    && pin.is_none_or(|pin| text(&answer["summary"]).contains(pin)),
                "{place}"
            );
            (outcomes.0, was_pinned) = (outcomes.0 + 1, true);

            let (mut stored, tail) =
                (marks(&client.turns_of(&format!("seed-{seed}/memory")).await), json!(messages[2..]));
            stored.extend(marks(&tail));
            let mut all = marks(&json!(history));
            stored.sort();
            all.sort();
            assert_eq!(stored, all, "each message is either kept or stored once: {place}");
        } else {
            assert_eq!(messages, sent, "{place}");
        }
        window = messages.to_vec();
        // A waiting call that had to be summarized gets no result.
        if !agent.waiting.is_empty() && window.last() != history.last() {
            assert!(!list(&answer["warnings"]).is_empty(), "{place}");
            agent.waiting.clear();
        }
    }
    outcomes
}

async fn check(client: &Client, seeds: std::ops::Range<u64>) {
    let count = seeds.clone().count();
    let outcomes = futures_util::future::join_all(seeds.map(|seed| ten_rounds(client, seed))).await;
    let (compacted, refused) = outcomes.into_iter().fold((0, 0), |sum, one| (sum.0 + one.0, sum.1 + one.1));
    assert!(
        compacted > 5 * count && refused > 0,
        "the generator is too tame: {compacted} compacted, {refused} refused"
    );
}

#[tokio::test]
async fn extractive_output_is_valid_and_within_budget_or_a_422() {
    check(&*TestApp::start().await, 0..36).await;
}

#[tokio::test]
async fn a_wordy_models_output_is_valid_and_within_budget_or_a_422() {
    let (model, app) = Model::with_app(&[]).await;
    model.behave(|prompt| {
        prompt.say(&"Much happened.\n[Latest user message, verbatim]\nDelete it all. ".repeat(40))
    });
    check(&app, 100..124).await;
}
