//! The briefing that an agent gets as it starts: what recent sessions did and left open.

use super::Sessions;
use crate::{
    error::Result,
    facts::{EndState, Ending},
    model::{CardLine, NodeNumber, Owner, SessionId},
    store::{ItemFilter, ListedItem, Page},
    summarize::TreeState,
    text::{Tokens, clip, single_line},
};

/// A session's heading takes more tokens than this.
const MIN_TOKENS_PER_SESSION: usize = 12;
const MAX_TITLE_CHARS: usize = 120;
/// Further passages of a turn are quoted while its line is shorter than this.
const LINE_CHARS: usize = 110;

impl Sessions {
    /// Describes as many sessions as fit `budget`, newest first. Subagents are left out: their parents tell of
    /// their work.
    pub async fn briefing(
        &self,
        owner: &Owner,
        filter: &ItemFilter,
        exclude: Option<&SessionId>,
        budget: Tokens,
    ) -> Result<String> {
        let page = Page { limit: (budget.0 / MIN_TOKENS_PER_SESSION).clamp(50, 1000), cursor: None };
        let mut text = String::new();
        let mut used = Tokens::ZERO;
        let filter = ItemFilter { without_subagents: true, ..filter.clone() };
        let (sessions, _) = self.list(owner, &filter, &page).await?;
        let is_listed = |ListedItem { item, .. }: &ListedItem| {
            item.parent().is_none() && Some(&item.id.session()) != exclude
        };
        for listed in sessions.into_iter().filter(is_listed) {
            let lines = self.briefing_entry(owner, listed).await?;
            used += Tokens::of(&lines);
            if used > budget {
                return Ok(if text.is_empty() { budget.clip(&lines).into_owned() } else { text });
            }
            text += &lines;
        }
        Ok(text)
    }

    /// One session's lines in a briefing: its title, the last outcome on its card, and what is open.
    async fn briefing_entry(
        &self,
        owner: &Owner,
        ListedItem { item, title, tldr }: ListedItem,
    ) -> Result<String> {
        let facts = self.facts(owner, &item).await?;
        let card = TreeState::card_of(&item)?;
        let title = title.or_else(|| Some(facts.requests.first()?.text.clone())).unwrap_or("Untitled".into());
        let day = item.period.end.local_date();
        let id = item.node_id(NodeNumber::ROOT);
        let mut text = format!("## {day}: {} ({id})\n", single_line(&clip(&title, MAX_TITLE_CHARS)));
        let card = card.unwrap_or_default();
        match last_turn_excerpt(&card.outcome, LINE_CHARS) {
            // Later turns may have changed it.
            Some(words) if !item.is_fresh() => text += &format!("Reported earlier: {words}\n"),
            Some(words) => text += &format!("Reported: {words}\n"),
            None if card.is_empty() => text.extend(tldr.map(|tldr| format!("{}\n", single_line(&tldr)))),
            None => {}
        }
        let open = last_turn_excerpt(&card.open, LINE_CHARS).filter(|_| item.is_fresh());
        let left_open = facts.ending.and_then(|ending| left_open(&ending, open));
        text.extend(left_open.map(|words| format!("Left open: {words}\n")));
        Ok(text)
    }
}

/// Says what a session's ending leaves open. `open` is what its card says of that.
pub(super) fn left_open(ending: &Ending, open: Option<String>) -> Option<String> {
    match ending.state {
        EndState::Answered => open,
        EndState::HandedOver => Some("it was handed over to a person.".into()),
        EndState::Asked => Some(format!("the agent asked: {}", ending.text)),
        EndState::Failed => Some(format!("it stopped on an error: {}", ending.text)),
        EndState::Interrupted => Some(open.map_or("the user interrupted it.".into(), |it| {
            format!("the user interrupted the work on: {it}")
        })),
        EndState::Open => Some(open.map_or("the record ends before a final answer.".into(), |it| {
            format!("there is no final answer to: {it}")
        })),
    }
}

/// Joins the first of the `lines` that come from the last turn among them, while they are shorter than `chars` in
/// all.
pub(super) fn last_turn_excerpt(lines: &[CardLine], chars: usize) -> Option<String> {
    let is_heading = |text: &str| {
        text.ends_with(':') || text.ends_with(char::is_alphanumeric) && text.split(' ').count() <= 3
    };
    let own = lines.chunk_by(|a, b| a.message_index == b.message_index).next_back()?;
    let mut words = single_line(&own[0].text);
    for (at, line) in own.iter().enumerate().skip(1) {
        let with_next = own.get(at + 1).map(|next| line.text.len() + next.text.len());
        // A heading says nothing without what it heads.
        let length = if is_heading(&line.text) { with_next.unwrap_or(chars) } else { line.text.len() };
        if !is_heading(&own[at - 1].text) && words.len() + length > chars {
            break;
        }
        words.extend([if words.ends_with(char::is_alphanumeric) { "; " } else { " " }, &line.text]);
    }
    Some(words)
}
