//! Chunking: taking the model through input of any length, one context window at a time.

use std::{ops::Range, sync::Arc};

use super::{
    answers::Answer,
    user_message::{TurnChunk, section},
};
use crate::{
    engine::{RequestContext, Turns, bytes_of, grounding},
    error::{Result, UpstreamKind},
    llm::{Llm, Prompt, Request, Usage},
    runtime::cpu,
    text::{Tokens, clip},
};

/// How often an overflowing chunk is halved. With the first try, that is as many attempts as any call gets.
const MAX_HALVINGS: usize = 5;
/// A chunk this small is not halved, since it is not what overflows.
const MIN_CHUNK: Tokens = Tokens(40);
/// The room kept free for the sections of a corrective call.
const CORRECTION_ROOM: Tokens = Tokens(120);

/// What the model is asked to do with each chunk.
#[derive(Clone, Copy)]
pub(super) struct Task {
    pub purpose: &'static str,
    pub prompt: &'static str,
    pub heading: &'static str,
    /// How long the answer should be.
    pub length: Tokens,
    /// Whether a longer answer would have to be cut.
    pub is_budget: bool,
}

/// Makes the model calls of one task, sizing each chunk of turns to fit the context window.
pub(super) struct ChunkedReader<'a> {
    llm: &'a Llm,
    context: &'a RequestContext,
    task: Task,
    system: String,
    /// The FOCUS and LANGUAGE sections.
    steering: String,
    /// The tokens of `system` and `steering`.
    fixed_tokens: Tokens,
    output_cap: Tokens,
    /// The room for the preface and the turns of one call.
    room: Tokens,
    /// The largest chunk to send. It is lowered once the server has shown that its window is smaller than configured.
    max_chunk: Tokens,
}

impl<'a> ChunkedReader<'a> {
    pub fn new(llm: &'a Llm, context: &'a RequestContext, mut task: Task) -> Self {
        // A running summary is read and written in every call, and must leave room for turns.
        let length = task.length.min(llm.context / 8);
        task.length = if task.is_budget { task.length } else { length };
        let words = (length.0 * 3 / 5).max(3).to_string();
        let system = format!("{}\n{}", context.prompts.shared, task.prompt.replace("{words}", &words));
        let steering = [("FOCUS", &context.focus), ("LANGUAGE", &context.language)]
            .map(|(heading, text)| {
                section(heading, &(llm.context / 10).clip(text.as_deref().unwrap_or_default()))
            })
            .concat();
        // Our prompts are English prose, for which this errs high and saves counting them each call.
        let fixed_tokens = Tokens(system.len() / 4) + Tokens::of(&steering);
        let output_cap = (length * 2 + Tokens(256)).min(llm.context / 4);
        // Other vocabularies need up to a third more tokens than ours.
        let room = (llm.context - output_cap) * 3 / 4 - fixed_tokens - CORRECTION_ROOM;
        let room = room.max(MIN_CHUNK * 2);
        Self { llm, context, task, system, steering, fixed_tokens, output_cap, room, max_chunk: room }
    }

    /// The most that a preface may take.
    pub fn preface_room(&self) -> Tokens {
        self.room / 2
    }

    pub fn estimate(&self, input: Tokens) -> Usage {
        let length = self.task.length.min(self.output_cap);
        let carried = length.min(self.preface_room());
        let llm_calls = if input <= self.room { 1 } else { input.0.div_ceil((self.room - carried).0) };
        let input_tokens = input + self.fixed_tokens * llm_calls + carried * (llm_calls - 1);
        Usage { llm_calls, input_tokens, output_tokens: length * llm_calls }
    }

    /// Sends `preface` and as many turns from `start` on as fit. Returns the answer and the range of those turns.
    pub async fn read_chunk<A: Answer>(
        &mut self,
        preface: &str,
        turns: &Turns,
        start: usize,
    ) -> Result<(A, Range<usize>)> {
        let preface_tokens = Tokens::of(preface);
        let mut halvings = 0;
        let mut end = turns.len();
        loop {
            let room = (self.room - preface_tokens).min(self.max_chunk).max(MIN_CHUNK);
            let source = turns.clone();
            let near = &turns[start..turns.len().min(start + 1000)];
            let chunk =
                cpu::over(bytes_of(near), move || Ok(TurnChunk::cut(&source[..end], start, room))).await?;
            let user = format!("{}{preface}{}\n{}", self.steering, self.task.heading, chunk.text);
            match self.ask(user, self.fixed_tokens + preface_tokens + chunk.tokens).await {
                Err(error)
                    if matches!(
                        error.upstream_kind(),
                        Some(UpstreamKind::ContextExceeded | UpstreamKind::InputCut)
                    ) && halvings < MAX_HALVINGS
                        && chunk.tokens > MIN_CHUNK =>
                {
                    halvings += 1;
                    self.max_chunk = chunk.tokens / 2;
                }
                // A full window leaves the output cap no room to grow. Once is enough, as each try is paid for.
                Err(error)
                    if error.upstream_kind() == Some(UpstreamKind::Truncated)
                        && end == turns.len()
                        && chunk.turns.len() > 1
                        && chunk.tokens > room / 2 =>
                {
                    end = start + chunk.turns.len() / 2;
                }
                answer => return Ok((answer?, chunk.turns)),
            }
        }
    }

    /// One call, and one more if the answer has invented something or is far too long.
    async fn ask<A: Answer>(&self, user: String, input_tokens: Tokens) -> Result<A> {
        let answer: A = self.call(self.system.clone(), user.clone(), input_tokens).await?;
        let words = answer.words();
        let user = Arc::new(user);
        let too_long = self.task.is_budget && !(self.task.length * 5 / 4).holds(&words);
        let source = user.clone();
        let invented =
            cpu::over(user.len(), move || Ok(grounding::unsupported(&words, [source.as_str()].into_iter())));
        let invented = invented.await?;
        if invented.is_empty() && !too_long {
            return Ok(answer);
        }
        let faults = [
            (
                !invented.is_empty(),
                "It named what is listed under NOT IN THE RECORD: correct or leave out each.",
            ),
            (too_long, "It was too long: keep well within the limit."),
        ];
        let faults = faults.iter().filter(|(found, _)| *found).map(|(_, fault)| *fault).collect::<Vec<_>>();
        let system = format!("{}\nYour first draft was rejected. {}", self.system, faults.join(" "));
        let listed = section("\nNOT IN THE RECORD", &clip(&invented.join("\n"), 300));
        let input_tokens = input_tokens + Tokens::of(&listed) + Tokens(30);
        self.call(system, format!("{user}{listed}"), input_tokens).await
    }

    async fn call<A: Answer>(&self, system: String, user: String, input_tokens: Tokens) -> Result<A> {
        let request = Request {
            identity: self.context.identity.clone(),
            purpose: self.task.purpose,
            body: Prompt {
                system,
                user,
                schema: A::schema(self.context.prompts),
                check: |text| A::read(text).map(drop),
            },
            input_tokens,
            output_cap: self.output_cap,
            meter: self.context.meter.clone(),
        };
        A::read(&self.llm.complete(request).await?).map_err(crate::error::Error::internal)
    }
}
