//! What an agent should know as it starts: what recent sessions did and left open.

use super::Sessions;
use crate::{
    error::Result,
    facts::{EndState, Ending},
    model::Owner,
    store::{ItemFilter, Listed, Page},
    text::{Tokens, clip, single_line},
};

/// A session's heading takes more tokens than this.
const LEAST_PER_SESSION: usize = 12;

impl Sessions {
    /// Newest first, as many whole lines as fit `budget`. A subagent's work is told by its parent.
    pub async fn briefing(&self, owner: &Owner, filter: &ItemFilter, budget: Tokens) -> Result<String> {
        let page = Page { limit: (budget.0 / LEAST_PER_SESSION).clamp(50, 1000), cursor: None };
        let (mut text, mut used) = (String::new(), Tokens::ZERO);
        let filter = ItemFilter { without_subagents: true, ..filter.clone() };
        let (sessions, _) = self.list(owner, &filter, &page).await?;
        for listed in sessions {
            for lines in self.lines_on(owner, listed).await? {
                used += Tokens::of(&lines);
                if used > budget {
                    return Ok(if text.is_empty() { budget.clip(&lines).into_owned() } else { text });
                }
                text += &lines;
            }
        }
        Ok(text)
    }

    async fn lines_on(&self, owner: &Owner, listed: Listed) -> Result<Vec<String>> {
        let title = single_line(&clip(listed.title.as_deref().unwrap_or("Untitled"), 120));
        let (day, facts) = (listed.item.period.end.date(), self.facts(owner, &listed.item).await?);
        let row = self.row_of(listed, facts).await?;
        let tldr = row.tldr.as_deref().map_or("not summarized yet".into(), single_line);
        let open = row.facts.ending.as_ref().and_then(left_open).unwrap_or_default();
        let heading = format!("## {day}: {title} ({})\nTL;DR: {tldr}\n{open}", row.drill_node_id);
        let topics = row
            .topics
            .iter()
            .map(|topic| format!("- {} ({})\n", single_line(&topic.title), topic.drill_node_id));
        Ok([heading].into_iter().chain(topics).collect())
    }
}

fn left_open(Ending { state, text, .. }: &Ending) -> Option<String> {
    let how = match state {
        EndState::Answered => return None,
        EndState::HandedOver => "it was handed over to a person",
        EndState::Asked => "the agent asked",
        EndState::Interrupted => "the user interrupted it",
        EndState::Failed => "it stopped on an error",
        EndState::Open => "it stopped mid-work",
    };
    let text = single_line(&clip(text, 160));
    Some(if text.is_empty() { format!("Left open: {how}.\n") } else { format!("Left open: {how}: {text}\n") })
}
