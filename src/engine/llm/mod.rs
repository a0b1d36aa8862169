//! The LLM engine, which asks a model. Long input is read in chunks, in order, and one failed chunk fails it all.

mod answers;
mod chunked_reader;
mod events;
mod prompts;
mod user_message;

use std::sync::Arc;

use answers::{Answer, OverviewAnswer, TopicsAnswer};
use async_trait::async_trait;
use chunked_reader::{ChunkedReader, Task};
pub(super) use prompts::Prompts;
use user_message::section;

use super::{
    Engine, Label, Outline, Overview, PageSummary, RequestContext, SessionScope, Turns, bytes_of, fit,
    split_text,
};
use crate::{
    error::Result,
    facts::{Facts, FactsState, Story, Workspace},
    llm::{Llm, Usage},
    model::{Role, Turn},
    runtime::cpu,
    text::Tokens,
    transcript::Fields,
};

const OUTLINE_LENGTH: Tokens = Tokens(1100);
const OVERVIEW_LENGTH: Tokens = Tokens(350);
const PAGE_LENGTH: Tokens = Tokens(400);
const EARLIER: &str = "EARLIER SUMMARY";

pub(super) struct ModelEngine {
    llm: Llm,
}

impl ModelEngine {
    pub fn new(llm: Llm) -> Self {
        Self { llm }
    }

    pub fn name(&self) -> &str {
        &self.llm.model
    }

    pub async fn fold(
        &self,
        context: &RequestContext,
        earlier: &str,
        turns: Turns,
        budget: Tokens,
    ) -> Result<String> {
        let mut reader = ChunkedReader::new(
            &self.llm,
            context,
            running_summary_task("fold", context.prompts.fold, budget),
        );
        fold_chunks(
            &mut reader,
            "",
            earlier,
            turns_for_model(context, turns).await?,
            |so_far: &String, room| fit::text(so_far, room),
        )
        .await
    }

    pub async fn fields(
        &self,
        context: &RequestContext,
        task: &str,
        earlier: &str,
        steps: Turns,
        budget: Tokens,
    ) -> Result<Fields> {
        let mut reader = ChunkedReader::new(
            &self.llm,
            context,
            running_summary_task("trajectory", context.prompts.fields, budget),
        );
        let task = section("TASK", &(reader.preface_room() / 3).head_and_tail(task));
        fold_chunks(&mut reader, &task, earlier, turns_for_model(context, steps).await?, show_fields).await
    }
}

fn running_summary_task(purpose: &'static str, prompt: &'static str, budget: Tokens) -> Task {
    Task { purpose, prompt, heading: "TRANSCRIPT", length: budget, is_budget: true }
}

/// Reads every turn into a running summary, which `show` writes into the next call. An `earlier`
/// summary too long for one call is itself read first, in pieces.
async fn fold_chunks<A: Answer>(
    reader: &mut ChunkedReader<'_>,
    task: &str,
    earlier: &str,
    turns: Turns,
    show: fn(&A, Tokens) -> String,
) -> Result<A> {
    let room = reader.preface_room() - Tokens::of(task);
    let (mut shown, turns) = match room.holds(earlier) {
        true => (earlier.to_owned(), turns),
        false => (String::new(), Arc::new(earlier_as_turns(earlier).chain(turns.iter().cloned()).collect())),
    };
    let mut start = 0;
    loop {
        let preface = format!("{task}{}", section(EARLIER, &shown));
        let (summary, read) = reader.read_chunk::<A>(&preface, &turns, start).await?;
        if read.end >= turns.len() {
            return Ok(summary);
        }
        (shown, start) = (show(&summary, room), read.end);
    }
}

fn earlier_as_turns(summary: &str) -> impl Iterator<Item = Turn> {
    split_text(summary, 400)
        .map(|piece| Turn { name: Some("earlier summary".into()), ..Turn::new(Role::System, piece) })
}

/// The turns in the form that the request's prompts describe: as events, or as stored.
async fn turns_for_model(context: &RequestContext, turns: Turns) -> Result<Turns> {
    if !context.prompts.read_events {
        return Ok(turns);
    }
    cpu::over(bytes_of(&turns), move || Ok(Arc::new(events::render_turns(&turns)))).await
}

fn facts_section(reader: &ChunkedReader, facts: Option<&Facts>) -> String {
    section("FACTS", &(reader.preface_room() / 3).clip(&facts.map(events::render_facts).unwrap_or_default()))
}

/// The requests and answers that a card may cite, and their numbers. The first and the newest get the room.
fn key_turns(story: &Story, room: Tokens) -> (String, Vec<usize>) {
    const MAX_EACH: Tokens = Tokens(150);
    let mut quotes: Vec<_> = story
        .requests
        .iter()
        .map(|it| (it, "user"))
        .chain(story.answers.iter().map(|it| (it, "assistant")))
        .collect();
    quotes.sort_by_key(|(quote, _)| std::cmp::Reverse(quote.turn));
    let first = quotes.pop();
    let mut used = Tokens::ZERO;
    let mut lines = std::collections::BTreeMap::new();
    for (quote, role) in first.into_iter().chain(quotes) {
        let line = format!(
            "turn {}, {role}: {}",
            quote.turn,
            MAX_EACH.min(room / 3).clip(&crate::text::single_line(&quote.text))
        );
        used += Tokens::of(&line) + Tokens(3);
        lines.extend((used <= room).then_some((quote.turn, line)));
    }
    (
        section("KEY TURNS", &lines.values().map(String::as_str).collect::<Vec<_>>().join("\n")),
        lines.into_keys().collect(),
    )
}

fn show_fields(fields: &Fields, room: Tokens) -> String {
    let mut fields = fields.clone();
    fit::fields(&mut fields, room);
    fields.outline()
}

#[async_trait]
impl Engine for ModelEngine {
    async fn outline(&self, context: &RequestContext, turns: Turns) -> Result<Outline> {
        let prompt = context.prompts.outline;
        let task = Task {
            purpose: "topics",
            prompt,
            heading: "TRANSCRIPT",
            length: OUTLINE_LENGTH,
            is_budget: false,
        };
        let mut reader = ChunkedReader::new(&self.llm, context, task);
        let original = turns.clone();
        let stored = turns.clone();
        let turns = turns_for_model(context, turns).await?;
        // The facts of all the turns would mislead a call that reads only some.
        let is_one_chunk = context.prompts.read_events && bytes_of(&turns) / 4 < reader.preface_room().0;
        let facts = match is_one_chunk {
            true => Some(
                cpu::over(
                    bytes_of(&stored),
                    move || Ok(FactsState::of(&stored).facts(&Workspace::default())),
                )
                .await?,
            ),
            false => None,
        };
        let facts = facts_section(&reader, facts.as_ref());
        let mut outline = Outline { overview: None, topics: Vec::new() };
        let mut start = 0;
        while start < turns.len() {
            let (answer, read) = reader.read_chunk::<TopicsAnswer>(&facts, &turns, start).await?;
            outline.overview = (read.len() == turns.len()).then(|| Overview {
                label: answer.label(),
                card: answer.card.verified(|turn| turn < original.len(), "", &original),
            });
            start = read.end;
            outline.topics.extend(answer.into_topics(read));
        }
        Ok(outline)
    }

    async fn overview(
        &self,
        context: &RequestContext,
        parts: Vec<Label>,
        scope: SessionScope,
    ) -> Result<Overview> {
        let prompt = context.prompts.overview;
        let task =
            Task { purpose: "overview", prompt, heading: "PARTS", length: OVERVIEW_LENGTH, is_budget: false };
        let line = |part: &Label| format!("{}: {}", part.title, part.summary);
        let parts = Arc::new(parts.iter().map(|part| Turn::new(Role::System, line(part))).collect());
        let show = |so_far: &OverviewAnswer, room| fit::text(&so_far.label().summary, room);
        let mut reader = ChunkedReader::new(&self.llm, context, task);
        let facts = Some(&scope.story.facts).filter(|_| scope.is_whole && context.prompts.read_events);
        let facts = facts_section(&reader, facts);
        let story = Some(&*scope.story).filter(|_| scope.is_whole && context.prompts.cite_turns);
        let (quoted, cited) =
            story.map(|story| key_turns(story, reader.preface_room() / 3)).unwrap_or_default();
        let answer = fold_chunks(&mut reader, &format!("{facts}{quoted}"), "", parts, show).await?;
        let card = answer.card.verified(|turn| cited.contains(&turn), &scope.story.words(), &[]);
        Ok(Overview { label: answer.label(), card })
    }

    async fn page(&self, context: &RequestContext, title: String, pieces: Turns) -> Result<PageSummary> {
        let task = Task {
            purpose: "page",
            prompt: context.prompts.page,
            heading: "PAGE",
            length: PAGE_LENGTH,
            is_budget: false,
        };
        let title = section("TITLE", &Tokens(40).clip(&title));
        let show = |so_far: &PageSummary, room| fit::text(&so_far.words(), room);
        fold_chunks(&mut ChunkedReader::new(&self.llm, context, task), &title, "", pieces, show).await
    }

    fn estimate(&self, context: &RequestContext, input: Tokens, budget: Tokens) -> Usage {
        ChunkedReader::new(&self.llm, context, running_summary_task("fold", context.prompts.fold, budget))
            .estimate(input)
    }
}
