//! Pairing tool calls with results, to find where a message list may be cut without separating them.

use std::collections::HashMap;

use super::{Block, Message, Unseen};
use crate::model::Role;

/// How a list's calls and results belong together.
#[derive(Debug)]
pub struct Pairing {
    /// For each index up to the list's length: whether a kept tail may start there.
    pub may_cut: Vec<bool>,
    /// Messages with a result that answers no call, or that are tied to nothing.
    pub orphans: Vec<usize>,
    /// Messages with a call that the conversation went on without a result for.
    pub unanswered: Vec<usize>,
    /// The start of the last group, if a call in it still waits for its result.
    pub waiting_from: Option<usize>,
}

impl Pairing {
    pub fn of<'a>(messages: impl IntoIterator<Item = &'a Message>) -> Self {
        let messages: Vec<_> = messages.into_iter().collect();
        let mut may_cut = vec![true; messages.len() + 1];
        let mut orphans = Vec::new();
        // Agents reuse ids, so a result answers the nearest earlier open call.
        let mut open: HashMap<Option<&str>, Vec<usize>> = HashMap::default();
        // Where each anchor was last seen, and whether a result may still name it.
        let mut anchors: HashMap<&str, (usize, bool)> = HashMap::default();
        let mut earliest_partner: Vec<usize> = (0..messages.len()).collect();
        for (at, message) in messages.iter().enumerate() {
            for block in &message.blocks {
                let partner = match block {
                    Block::Call { id, awaits_result, .. } => {
                        anchors.extend(id.as_deref().map(|id| (id, (at, !awaits_result))));
                        if *awaits_result {
                            open.entry(id.as_deref()).or_default().push(at);
                        }
                        continue;
                    }
                    Block::Unseen(Unseen::Anchor(id)) => {
                        anchors.insert(id, (at, true));
                        continue;
                    }
                    Block::Unseen(Unseen::Tie(id)) => anchors.get(&**id).map(|(anchor, _)| *anchor),
                    Block::Result { call_id, .. } => {
                        let hosted = |id: &str| {
                            anchors.get(id).filter(|(_, is_hosted)| *is_hosted).map(|(call, _)| *call)
                        };
                        (open.get_mut(&call_id.as_deref()).and_then(Vec::pop))
                            .or_else(|| hosted(call_id.as_deref()?))
                            .or_else(|| hosted(Unseen::ANY_CALL))
                            // A provider's own call may have its outcome beside it.
                            .or((message.role == Role::Assistant && call_id.is_none()).then_some(at))
                    }
                    _ => continue,
                };
                match partner {
                    Some(partner) => earliest_partner[at] = earliest_partner[at].min(partner),
                    None => orphans.push(at),
                }
            }
            let follows = |before: &Message| message.role == Role::Tool || before.leads_into(message);
            may_cut[at] = at == 0 || !follows(messages[at - 1]);
        }
        let mut reach = messages.len();
        for at in (0..messages.len()).rev() {
            reach = reach.min(earliest_partner[at]);
            may_cut[at] &= reach >= at;
        }
        orphans.dedup();

        let last_group = (0..messages.len()).rfind(|at| may_cut[*at]).unwrap_or(0);
        let (waiting, mut unanswered): (Vec<_>, Vec<_>) =
            open.into_values().flatten().partition(|at| *at >= last_group);
        unanswered.sort_unstable();
        unanswered.dedup();
        Self { may_cut, orphans, unanswered, waiting_from: (!waiting.is_empty()).then_some(last_group) }
    }
}

impl Message {
    /// Whether `next` continues the same reply. Responses splits one reply into items: reasoning, then words,
    /// then parallel calls. The provider wants those that follow a reasoning item back together with it.
    fn leads_into(&self, next: &Message) -> bool {
        let only_reasons = !self.blocks.is_empty() && !self.blocks.iter().any(Block::is_shown);
        // What an item refers to may be reasoning, or one of several calls.
        let is_reference = self.blocks.contains(&Block::Unseen(Unseen::Anchor(Unseen::ANY_CALL.into())));
        let is_bare_call = next.is_item && matches!(next.blocks.first(), Some(Block::Call { .. }));
        self.role == Role::Assistant
            && next.role == Role::Assistant
            && (only_reasons || is_reference || is_bare_call)
    }
}
