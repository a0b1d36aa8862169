//! The engine that asks a model. Long input is read in order, all or nothing.

mod answers;
mod events;
mod prompts;
mod reading;
mod script;

use std::sync::Arc;

use answers::{Answer, Overview, Topics};
use async_trait::async_trait;
pub(super) use prompts::Prompts;
use reading::{Reading, Task};
use script::section;

use super::{
    ConversationSummarizer, Engine, Label, Outline, PageSummarizer, PageSummary, RequestContext, Run, Scope,
    TrajectorySummarizer, Turns, bytes_of, fit, pieces,
};
use crate::{
    error::Result,
    facts::{Facts, Tally},
    llm::{Llm, Usage},
    model::{Role, Turn},
    runtime::cpu,
    text::Tokens,
    transcript::Fields,
};

const OUTLINE_LENGTH: Tokens = Tokens(900);
const OVERVIEW_LENGTH: Tokens = Tokens(150);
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
}

fn running_summary(purpose: &'static str, prompt: &'static str, budget: Tokens) -> Task {
    Task { purpose, prompt, heading: "TRANSCRIPT", length: budget, is_budget: true }
}

/// Reads every turn into a running summary, which `show` writes into the next call. An `earlier`
/// summary too long for one call is itself read first, in pieces.
async fn fold_parts<A: Answer>(
    reading: &mut Reading<'_>,
    task: &str,
    earlier: &str,
    turns: Turns,
    show: fn(&A, Tokens) -> String,
) -> Result<A> {
    let room = reading.preface_room() - Tokens::of(task);
    let (mut shown, turns) = match room.holds(earlier) {
        true => (earlier.to_owned(), turns),
        false => (String::new(), Arc::new(earlier_as_turns(earlier).chain(turns.iter().cloned()).collect())),
    };
    let mut start = 0;
    loop {
        let preface = format!("{task}{}", section(EARLIER, &shown));
        let (summary, read) = reading.next::<A>(&preface, &turns, start).await?;
        if read.end >= turns.len() {
            return Ok(summary);
        }
        (shown, start) = (show(&summary, room), read.end);
    }
}

fn earlier_as_turns(summary: &str) -> impl Iterator<Item = Turn> {
    pieces(summary, 400)
        .map(|piece| Turn { name: Some("earlier summary".into()), ..Turn::new(Role::System, piece) })
}

/// The turns as the request's prompts describe them.
async fn shown(context: &RequestContext, turns: Turns) -> Result<Turns> {
    if !context.prompts.read_events {
        return Ok(turns);
    }
    cpu::over(bytes_of(&turns), move || Ok(Arc::new(events::retold(&turns)))).await
}

fn facts_section(reading: &Reading, facts: Option<&Facts>) -> String {
    section("FACTS", &(reading.preface_room() / 3).clip(&facts.map(events::listed).unwrap_or_default()))
}

fn show_fields(fields: &Fields, room: Tokens) -> String {
    let mut fields = fields.clone();
    fit::fields(&mut fields, room);
    fields.outline()
}

#[async_trait]
impl ConversationSummarizer for ModelEngine {
    async fn outline(&self, context: &RequestContext, turns: Turns) -> Result<Outline> {
        let prompt = context.prompts.outline;
        let task = Task {
            purpose: "topics",
            prompt,
            heading: "TRANSCRIPT",
            length: OUTLINE_LENGTH,
            is_budget: false,
        };
        let mut reading = Reading::new(&self.llm, context, task);
        let (stored, turns) = (turns.clone(), shown(context, turns).await?);
        // The facts of all the turns would mislead a call that reads only some.
        let is_one_part = context.prompts.read_events && bytes_of(&turns) / 4 < reading.preface_room().0;
        let facts = match is_one_part {
            true => Some(
                cpu::over(bytes_of(&stored), move || Ok(Tally::of(&stored).facts(&Default::default())))
                    .await?,
            ),
            false => None,
        };
        let facts = facts_section(&reading, facts.as_ref());
        let (mut outline, mut start) = (Outline { overview: None, topics: Vec::new() }, 0);
        while start < turns.len() {
            let (answer, read) = reading.next::<Topics>(&facts, &turns, start).await?;
            outline.overview = (read.len() == turns.len()).then(|| answer.overview());
            start = read.end;
            outline.topics.extend(answer.within(read));
        }
        Ok(outline)
    }

    async fn overview(&self, context: &RequestContext, parts: Vec<Label>, scope: Scope) -> Result<Label> {
        let prompt = context.prompts.overview;
        let task =
            Task { purpose: "overview", prompt, heading: "PARTS", length: OVERVIEW_LENGTH, is_budget: false };
        let line = |part: &Label| format!("{}: {}", part.title, part.summary);
        let parts = Arc::new(parts.iter().map(|part| Turn::new(Role::System, line(part))).collect());
        let show = |so_far: &Overview, room| fit::text(&so_far.label().summary, room);
        let mut reading = Reading::new(&self.llm, context, task);
        let facts = Some(&scope.story.facts).filter(|_| scope.is_whole && context.prompts.read_events);
        let facts = facts_section(&reading, facts);
        Ok(fold_parts(&mut reading, &facts, "", parts, show).await?.label())
    }

    async fn fold(
        &self,
        context: &RequestContext,
        previous: String,
        turns: Turns,
        budget: Tokens,
    ) -> Result<String> {
        let mut reading =
            Reading::new(&self.llm, context, running_summary("fold", context.prompts.fold, budget));
        fold_parts(&mut reading, "", &previous, shown(context, turns).await?, |so_far: &String, room| {
            fit::text(so_far, room)
        })
        .await
    }
}

#[async_trait]
impl TrajectorySummarizer for ModelEngine {
    async fn fields(&self, context: &RequestContext, run: Arc<Run>, budget: Tokens) -> Result<Fields> {
        let mut reading =
            Reading::new(&self.llm, context, running_summary("trajectory", context.prompts.fields, budget));
        let stated = format!("{}\n{}", run.query, run.goal.as_deref().unwrap_or_default());
        let task = section("TASK", &(reading.preface_room() / 3).head_and_tail(&stated));
        let earlier = run.previous.as_ref().map(Fields::outline).unwrap_or_default();
        fold_parts(
            &mut reading,
            &task,
            &earlier,
            shown(context, Arc::new(run.steps.clone())).await?,
            show_fields,
        )
        .await
    }
}

#[async_trait]
impl PageSummarizer for ModelEngine {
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
        fold_parts(&mut Reading::new(&self.llm, context, task), &title, "", pieces, show).await
    }
}

impl Engine for ModelEngine {
    fn estimate(&self, context: &RequestContext, input: Tokens, budget: Tokens) -> Usage {
        Reading::new(&self.llm, context, running_summary("fold", context.prompts.fold, budget))
            .estimate(input)
    }
}
