//! Recent sessions in a few lines each, for an agent's opening context.

use super::Sessions;
use crate::{
    error::Result,
    model::{Owner, Time},
    store::{ItemFilter, Page},
    text::{Tokens, clip, single_line},
};

/// A session's heading takes more tokens than this.
const LEAST_PER_SESSION: usize = 12;

impl Sessions {
    /// Newest first, as many whole lines as fit `budget`.
    pub async fn briefing(&self, owner: &Owner, since: Option<Time>, budget: Tokens) -> Result<String> {
        let page = Page { limit: (budget.0 / LEAST_PER_SESSION).clamp(1, 1000), cursor: None };
        let (mut text, mut used) = (String::new(), Tokens::ZERO);
        for listed in self.list(owner, &ItemFilter { since, ..ItemFilter::default() }, &page).await?.0 {
            let title = single_line(&clip(listed.title.as_deref().unwrap_or("Untitled"), 120));
            let day = listed.item.period.end.date();
            let row = self.row_of(listed, Default::default()).await?;
            let tldr = row.tldr.as_deref().map_or("not summarized yet".into(), single_line);
            let heading = format!("## {day}: {title} ({})\nTL;DR: {tldr}\n", row.drill_node_id);
            let topics = row
                .topics
                .iter()
                .map(|topic| format!("- {} ({})\n", single_line(&topic.title), topic.drill_node_id));
            for lines in [heading].into_iter().chain(topics) {
                used += Tokens::of(&lines);
                if used > budget {
                    return Ok(if text.is_empty() { budget.clip(&lines).into_owned() } else { text });
                }
                text += &lines;
            }
        }
        Ok(text)
    }
}
