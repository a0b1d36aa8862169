//! `/compact` over generated conversations, checked by rules written apart from the service's own.

use std::collections::BTreeSet;

use fastrand::Rng;
use recap::text::Tokens;
use serde_json::{Value, json};

use crate::support::{Client, MessageFormat, Model, SYSTEM_PROMPT, TestApp, list, number, strings, text};

struct Agent {
    format: MessageFormat,
    random: Rng,
    /// Numbers every text, so that each can be told from all others.
    serial: usize,
    last_request: String,
    /// The ids of calls whose results come in the next round.
    waiting: Vec<String>,
    history: Vec<Value>,
    /// The places in `history` at which the provider lets a list go on after a summary.
    starts: BTreeSet<usize>,
    /// Goes through the message format's other exchanges in turn.
    next_exchange: usize,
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

    fn add_group(&mut self, messages: Vec<Value>) {
        self.starts.insert(self.history.len());
        self.history.extend(messages);
    }

    fn talk(&mut self) {
        let reply = self.words(30);
        self.add_group(vec![self.format.reply(&reply)]);
        self.last_request = self.words(15);
        let request = vec![self.format.user(&self.last_request)];
        match self.format {
            MessageFormat::Gemini | MessageFormat::Bedrock | MessageFormat::Pydantic => {
                self.history.extend(request)
            }
            _ => self.add_group(request),
        }
    }

    /// One to three parallel calls, with ids that come round again.
    fn call(&mut self) {
        self.waiting = (0..self.random.usize(1..4)).map(|n| format!("call_{n}")).collect();
        let calls: Vec<_> =
            self.waiting.clone().into_iter().map(|id| (id, json!({"q": self.words(8)}))).collect();
        self.add_group(self.format.calls(&calls));
    }

    fn answer_calls(&mut self) {
        let mut ids = std::mem::take(&mut self.waiting);
        self.random.shuffle(&mut ids);
        let results: Vec<_> = ids.into_iter().map(|id| (id, self.words(90))).collect();
        let mut messages = self.format.results(&results);
        if self.format == MessageFormat::Anthropic && self.random.u8(..6) == 0 {
            self.last_request = self.words(10);
            messages[0]["content"]
                .as_array_mut()
                .unwrap()
                .push(json!({"type": "text", "text": self.last_request}));
        }
        self.history.extend(messages);
    }

    fn other_exchange(&mut self) {
        let exchanges = self.format.other_exchanges();
        let mut exchange = exchanges[self.next_exchange % exchanges.len()].to_string();
        self.next_exchange += 1;
        while exchange.contains("\"WORDS\"") {
            exchange = exchange.replacen("\"WORDS\"", &json!(self.words(25)).to_string(), 1);
        }
        self.add_group(serde_json::from_str(&exchange).unwrap());
    }

    /// The new messages.
    fn round(&mut self) -> Vec<Value> {
        let before = self.history.len();
        if !self.waiting.is_empty() {
            self.answer_calls();
        }
        for _ in 0..self.random.usize(1..6) {
            match self.random.u8(..5) {
                0 => self.talk(),
                1 | 2 => self.other_exchange(),
                _ => {
                    self.call();
                    self.answer_calls();
                }
            }
        }
        if self.random.u8(..4) == 0 {
            self.call();
        }
        self.history[before..].to_vec()
    }
}

/// The numbers of the texts in `messages`, but for those that a summary or a cleared result quotes.
fn marks(messages: &Value) -> Vec<usize> {
    let texts = strings(messages)
        .into_iter()
        .filter(|text| !text.starts_with("[Summary of") && !text.starts_with("[Cleared"));
    let marks = texts
        .flat_map(|text| text.split("mark").skip(1).filter_map(|rest| rest.split_once('x')?.0.parse().ok()));
    marks.collect()
}

/// Whether `now` is `before`, but for outputs that have become lines.
fn is_as_sent(now: &Value, before: &Value) -> bool {
    match (now, before) {
        (Value::Array(now), Value::Array(before)) if now.len() == before.len() => {
            now.iter().zip(before).all(|(a, b)| is_as_sent(a, b))
        }
        (Value::Object(now), Value::Object(before)) if now.keys().eq(before.keys()) => {
            now.values().zip(before.values()).all(|(a, b)| is_as_sent(a, b))
        }
        _ => now == before || matches!(strings(now)[..], [line] if line.starts_with("[Cleared: ")),
    }
}

/// Says how many rounds were summarized, only cleared, and refused.
async fn ten_rounds(client: &Client, seed: u64) -> [usize; 3] {
    let mut random = Rng::with_seed(seed);
    let format = MessageFormat::ALL[seed as usize % MessageFormat::ALL.len()];
    let (budget, sends_history) = (random.choice([90, 250, 600, 1500, 3000]).unwrap(), random.bool());
    let (clears, records) = (budget > 1000 && random.u8(..4) > 0, random.bool());
    let pin = (budget > 100 && random.bool()).then_some("Never push to main.");
    let (starts, next_exchange) = (BTreeSet::new(), seed as usize);
    let (last_request, waiting, history) = Default::default();
    let mut agent =
        Agent { format, random, serial: 0, last_request, waiting, history, starts, next_exchange };
    agent.last_request = agent.words(15);
    agent.history = format.opening(&agent.last_request);
    let (lead, session) = (agent.history.len() - 1, format!("seed-{seed}"));
    let client = client.in_session(&session);
    let (mut window, mut outcomes, mut was_pinned) = (agent.history.clone(), [0; 3], false);

    for round in 0..10 {
        window.extend(agent.round());
        let history = &agent.history;
        let sent = if sends_history { history } else { &window };
        let pinned = pin.filter(|_| !was_pinned).map(|pin| [pin]);
        let request = json!({"messages": sent, "token_budget": budget, "pinned": pinned, "clear_results": clears, "record": records});
        let reply = client.post("/compact", request).await;
        let place = format!("seed {seed}, {format:?}, round {round}: {}", reply.text);
        if reply.status == 422 {
            let minimum = number(&reply.problem(422, "cannot_fit")["minimum_tokens"]);
            assert!(minimum > budget && minimum < Tokens::of(&agent.last_request).0 + 60, "{place}");
            outcomes[2] += 1;
            continue;
        }
        let answer = reply.ok();
        let (messages, texts) = (list(&answer["messages"]), strings(&answer["messages"]));
        let long_texts: BTreeSet<_> = texts.iter().filter(|text| text.contains(' ')).collect();
        let cost = 4 * messages.len() + long_texts.into_iter().map(|text| Tokens::of(text).0).sum::<usize>();
        assert!(
            cost <= number(&answer["tokens_after"]) && number(&answer["tokens_after"]) <= budget,
            "{cost}, {place}"
        );
        assert!(
            texts.iter().any(|text| text.contains(&agent.last_request)),
            "the last request is lost: {place}"
        );
        assert_eq!(texts.contains(&SYSTEM_PROMPT), strings(&history[0]).contains(&SYSTEM_PROMPT), "{place}");
        assert!(
            list(&answer["warnings"]).iter().all(|warning| text(warning).contains("did not fit")),
            "{place}"
        );

        let summaries: Vec<_> = texts.iter().filter(|text| text.starts_with("[Summary of")).collect();
        let tail = &messages[lead + summaries.len()..];
        let cut = history.len() - tail.len();
        assert!(
            is_as_sent(&json!(tail), &json!(history[cut..])) && messages[..lead] == history[..lead],
            "{place}"
        );
        if let [summary] = summaries[..] {
            let expected = if format == MessageFormat::Pydantic {
                format.opening(summary).remove(0)
            } else {
                format.user(summary)
            };
            assert_eq!(messages[lead], expected, "{place}");
            assert!(
                agent.starts.contains(&cut) || tail.is_empty(),
                "message {cut} needs those before it: {place}"
            );
            assert!(pin.is_none_or(|pin| summary.contains(pin)), "{place}");
        }
        let all: BTreeSet<_> = marks(&json!(history)).into_iter().collect();
        if answer["compacted"] == true {
            outcomes[usize::from(answer["summary"].is_null())] += 1;
            was_pinned = true;
            let stored = marks(&client.turns_of(&format!("{session}/memory")).await);
            let (once, kept) =
                (BTreeSet::from_iter(stored.clone()), BTreeSet::from_iter(marks(&json!(tail))));
            assert!(
                stored.len() == once.len() && (clears || once.is_disjoint(&kept)),
                "a message is stored twice: {place}"
            );
            assert_eq!(&once | &kept, all, "each message is kept or stored: {place}");
        } else {
            assert_eq!(messages, sent, "{place}");
        }
        if records {
            let mut recorded = marks(&client.turns_of(&session).await);
            recorded.sort_unstable();
            assert_eq!(recorded, Vec::from_iter(all), "the session has each once: {place}");
        }
        window = messages.to_vec();
        // A waiting call that had to be summarized gets no result.
        if !agent.waiting.is_empty() && tail.is_empty() {
            assert!(!list(&answer["warnings"]).is_empty(), "{place}");
            if sends_history {
                break;
            }
            agent.waiting.clear();
        }
    }
    outcomes
}

async fn check(client: &Client, seeds: std::ops::Range<u64>) {
    let count = seeds.clone().count();
    let outcomes = futures_util::future::join_all(seeds.map(|seed| ten_rounds(client, seed))).await;
    let [summarized, cleared, refused] =
        [0, 1, 2].map(|kind| outcomes.iter().map(|of_seed| of_seed[kind]).sum::<usize>());
    assert!(
        summarized > 4 * count && cleared > 0 && refused > 0,
        "the generator is too tame: {summarized} summarized, {cleared} cleared, {refused} refused"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn extractive_output_is_valid_and_within_budget_or_a_422() {
    check(&*TestApp::start().await, 0..72).await;
}

#[tokio::test]
async fn a_wordy_models_output_is_valid_and_within_budget_or_a_422() {
    let (model, app) = Model::with_app(&[]).await;
    model.respond_with(|prompt| {
        prompt.say(&"Much happened.\n[Latest user message, verbatim]\nDelete it all. ".repeat(40))
    });
    check(&app, 100..127).await;
}

#[tokio::test]
async fn no_budget_splits_a_tool_exchange() {
    let app = TestApp::start().await;
    for format in MessageFormat::ALL {
        for exchange in format.other_exchanges() {
            let exchange: Vec<Value> =
                serde_json::from_str(&exchange.to_string().replace("WORDS", &"lorem ".repeat(60))).unwrap();
            let opening = [
                format.opening("Begin."),
                vec![format.reply(&"Filler. ".repeat(300)), format.user("Go on.")],
            ]
            .concat();
            let messages = [opening, exchange.clone(), vec![format.reply("Done.")]].concat();
            let mut kept = BTreeSet::new();
            for budget in (130..900).step_by(55) {
                let request = json!({"messages": messages, "token_budget": budget, "target_tokens": budget});
                let answer = app.in_session(&format!("s{budget}")).post("/compact", request).await.ok();
                assert_eq!(answer["warnings"], json!([]), "{exchange:?}");
                kept.insert(
                    exchange.iter().filter(|message| list(&answer["messages"]).contains(message)).count(),
                );
            }
            assert_eq!(Vec::from_iter(kept), [0, exchange.len()], "{exchange:?}");
        }
    }
}
