//! Which call started which subagent. No log says so outright, but the result names the subagent's id, or the call
//! has its task.

use std::sync::Arc;

use crate::{
    app::App,
    error::Result,
    model::{ItemId, Turn},
    sessions::CachedItem,
    store::Item,
    text::readable,
};

const TASK_CHARS: usize = 2000;
/// The shortest id or task that is looked for. Anything shorter is in other texts by chance.
const MIN_CHARS: usize = 6;

/// A subagent, with what identifies it in its parent's turns.
pub(super) struct Subagent {
    pub id: ItemId,
    pub title: String,
    /// The agent's own id, without what recap has put before it.
    own_id: String,
    /// The letters that its first turn begins with.
    task: String,
}

fn letters(text: &str) -> String {
    text.chars().filter(|c| c.is_alphanumeric()).collect()
}

impl Subagent {
    pub async fn read(app: &App, cached: &Arc<CachedItem>) -> Result<Self> {
        let id = cached.listed.item.id.clone();
        let first = app.store.turn_heads(cached.listed.item.key, 0..1, TASK_CHARS).await?;
        Ok(Self {
            title: cached.listed.title.clone().unwrap_or_else(|| id.to_string()),
            own_id: id.as_str().rsplit("agent-").next().unwrap_or_default().into(),
            task: first.first().map(|turn| letters(&turn.text)).unwrap_or_default(),
            id,
        })
    }

    pub fn is_named_in(&self, result: &str) -> bool {
        self.own_id.len() >= MIN_CHARS && result.contains(&self.own_id)
    }

    pub fn is_tasked_in(&self, arguments: &str) -> bool {
        // Most calls are ruled out by their length.
        self.task.len() >= MIN_CHARS
            && arguments.len() >= self.task.len()
            && letters(&readable(arguments)).contains(&self.task)
    }

    /// The first turn of `parent` that has its task or names it.
    pub async fn start_in(&self, app: &App, parent: &Item) -> Result<Option<usize>> {
        let starts = |turn: &Turn| {
            turn.calls().any(|call| self.is_tasked_in(call.arguments))
                || turn.results().any(|it| self.is_named_in(it))
        };
        let mut read = 0;
        loop {
            let turns = app.store.abridged_turns(parent.key, read..parent.turn_count).await?;
            let found = turns.iter().position(starts);
            if found.is_some() || turns.is_empty() {
                return Ok(found.map(|at| read + at));
            }
            read += turns.len();
        }
    }
}
