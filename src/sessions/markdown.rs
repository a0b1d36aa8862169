//! Exporting a whole session as one Markdown document.

use std::{collections::HashMap, sync::Arc};

use futures_util::{Stream, StreamExt, stream};

use super::Sessions;
use crate::{
    error::{Code, Error, Result},
    events::{self, Call, EventKind, Reader, Status},
    facts::TakenBack,
    model::{Card, Owner, Role, SessionId, Turn, dollars},
    runtime::cpu,
    store::{Item, ListedItem},
    summarize::TreeState,
    text::{
        clip,
        markdown::{blockquote, code_block, collapsed, inline, user_text},
        readable,
    },
};

const MAX_SUMMARY_CHARS: usize = 100;

/// Renders a session's turns, one after another.
struct MarkdownWriter {
    reader: Reader,
    taken_back: TakenBack,
    next: usize,
    /// The last heading. Calls and results stand under the heading of what was said last.
    heading: String,
}

impl Sessions {
    /// Streams the document in pieces, so that a session of any length takes little memory.
    pub async fn markdown(
        self: &Arc<Self>,
        owner: &Owner,
        session: &SessionId,
    ) -> Result<impl Stream<Item = Result<String>> + use<>> {
        let listed = self.entry(owner, session).await?;
        let taken_back = self.items.facts_state(owner, &listed.item).await?.taken_back();
        let header = header(&listed)?;
        let store = self.items.store.clone();
        let item = listed.item;
        let (key, count) = (item.key, item.turn_count);
        let mut batches = store.turn_batches(&item, 0..count).await?.into_iter();
        let writer =
            MarkdownWriter { reader: Reader::default(), taken_back, next: 0, heading: String::new() };
        let turns = stream::try_unfold(writer, move |mut writer| {
            let store = store.clone();
            let batch = batches.next();
            async move {
                if writer.next == count {
                    return Ok(None);
                }
                let turns = store.turns(key, writer.next..batch.map_or(count, |batch| batch.end)).await?;
                if turns.is_empty() {
                    return Err(Error::new(Code::Conflict, "the session was deleted or replaced meanwhile"));
                }
                let bytes = turns.iter().map(|turn| turn.text.len()).sum();
                cpu::over(bytes, move || {
                    Ok(Some((turns.iter().map(|turn| writer.turn(turn)).collect(), writer)))
                })
                .await
            }
        });
        Ok(stream::iter([Ok(header)]).chain(turns))
    }
}

fn header(ListedItem { item, title, tldr }: &ListedItem) -> Result<String> {
    let mut text =
        format!("# {}\n\n{}\n", inline(title.as_deref().unwrap_or(item.id.as_str())), metadata_line(item));
    let Card { asked, outcome, open } = TreeState::card_of(item)?.unwrap_or_default();
    let lists = [("Asked", asked), ("Outcome", outcome), ("Open", open)];
    if let Some(tldr) = tldr.as_ref().filter(|_| lists.iter().all(|(_, lines)| lines.is_empty())) {
        text += &format!("\n**Summary:** {}\n", inline(tldr));
    }
    for (heading, lines) in lists.iter().filter(|(_, lines)| !lines.is_empty()) {
        text += &format!("\n**{heading}**\n\n");
        for line in lines {
            let source = line.message_index.map_or("The agent's note".into(), |turn| format!("Turn {turn}"));
            text += &format!("- {source}: {}\n", inline(&line.text));
        }
    }
    if tldr.is_some() && !item.is_fresh() {
        text += "\nThe turns have changed since this summary.\n";
    }
    Ok(text)
}

fn metadata_line(item: &Item) -> String {
    let named = ["source", "project", "branch", "model"].iter().filter_map(|key| item.metadata.get(*key));
    let cost =
        item.spend.as_ref().filter(|spend| spend.unpriced_models.is_empty()).and_then(|spend| spend.cost_usd);
    let parts = [format!("Session {}", inline(item.id.as_str())), item.period.start.to_minute()].into_iter();
    let parts =
        parts.chain(named.map(|value| inline(value))).chain(cost.map(|usd| dollars(usd) + " at list prices"));
    parts.collect::<Vec<_>>().join(" · ")
}

impl MarkdownWriter {
    fn turn(&mut self, turn: &Turn) -> String {
        let index = self.next;
        let mut blocks = Vec::new();
        self.next += 1;
        let speaker = match turn.role {
            Role::User => turn.name.as_deref().unwrap_or("User"),
            Role::Assistant => turn.name.as_deref().unwrap_or("Agent"),
            Role::Tool => "Agent",
            Role::System => "System",
        };
        let heading = inline(speaker) + if self.taken_back.contains(index) { " (taken back)" } else { "" };
        let prose = prose(turn);
        if turn.role != Role::Tool && (!prose.is_empty() || heading != self.heading) {
            let time = turn.timestamp.map(|at| format!(", {}", at.to_minute())).unwrap_or_default();
            blocks.push(format!("## Turn {index}: {heading}{time}\n"));
            self.heading = heading;
        }
        blocks.extend(prose);
        for made in turn.calls() {
            let shown = Call::read(index, made).shown;
            let summary = if shown.starts_with(made.name) {
                shown
            } else {
                format!("{}: {}", made.name, shown.trim_matches('`'))
            };
            blocks
                .push(collapsed(&clip(&summary, MAX_SUMMARY_CHARS), &code_block(&readable(made.arguments))));
        }
        let mut summaries = HashMap::new();
        for event in self.reader.read(index, turn) {
            if let EventKind::Tool(call, outcome) = event.kind
                && outcome.status != Status::Pending
            {
                let word = if outcome.status == Status::Failed { "Failure" } else { "Result" };
                summaries
                    .entry(outcome.nth_result)
                    .or_insert(format!("{word} of {}, turn {index}", call.tool));
            }
        }
        for (nth, result) in turn.results().enumerate() {
            let summary = summaries.remove(&nth).unwrap_or(format!("Result, turn {index}"));
            blocks.push(collapsed(&summary, &code_block(&readable(result))));
        }
        blocks.iter().flat_map(|block| ["\n", block]).collect()
    }
}

fn prose(turn: &Turn) -> Vec<String> {
    let prose = turn.prose().trim_matches('\n');
    match turn.role {
        _ if prose.trim().is_empty() => Vec::new(),
        Role::Assistant => vec![blockquote(&events::without_markers(prose))],
        Role::User => match events::shown_as_typed(turn) {
            entered if entered.trim() == prose.trim() => vec![user_text(prose)],
            entered => {
                vec![user_text(&entered), collapsed("The whole turn, as it was sent", &code_block(prose))]
            }
        },
        _ if prose.len() <= MAX_SUMMARY_CHARS => vec![user_text(prose)],
        _ => vec![collapsed(&clip(prose, MAX_SUMMARY_CHARS), &code_block(prose))],
    }
}
