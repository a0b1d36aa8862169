//! Writing the compacted list: splicing the summary message between the messages that are kept.

use serde_json::value::RawValue;

use super::{
    Conversation,
    carried::{Entry, Kind},
    conversation::BRIDGE,
    summary_message::{self, Label, SummaryMessage},
};
use crate::{
    error::{Error, Result},
    text::Tokens,
    transcript::Block,
};

impl Conversation {
    /// The summary message's text as it is sent: the `stored` one with what `cut` carries.
    pub(super) fn summary_text(&self, stored: &str, cut: usize) -> Result<String> {
        let message = summary_message::read(stored)
            .ok_or_else(|| Error::internal("a summary message has no heading"))?;
        let carried: Vec<_> = self.carried.entries_at(cut).map(|entry| self.labelled(entry, cut)).collect();
        let carried = Label::write(&carried);
        let whereabouts = message.whereabouts.map(|text| self.recall_tools.named_in(text));
        Ok(SummaryMessage { whereabouts: whereabouts.as_deref(), carried: carried.as_deref(), ..message }
            .write())
    }

    /// The label and the text with which the summary message carries `entry`.
    fn labelled(&self, entry: &Entry, cut: usize) -> (Label, String) {
        let Some((block, _)) = entry.carriable.source else {
            return (Label::Message { is_opening: entry.is_opening }, String::new());
        };
        let text = match self.earlier.as_ref().filter(|_| entry.list_index == self.leading_count) {
            Some(earlier) => {
                let (_, text) = &earlier.carried[block];
                entry.text_at(cut, text)
            }
            None => match &self.message_in_list(entry.list_index).blocks[block] {
                Block::Text(text) => entry.text_at(cut, text),
                _ => String::new(),
            },
        };
        match entry.carriable.kind {
            Kind::Aside => (Label::Aside, text),
            Kind::Harness(_) => (if entry.is_opening { Label::Opening } else { Label::Later }, text),
        }
    }

    /// The leading system messages, a summary message with this text, the system messages that its
    /// cut carries, and the tail, exactly as received. Without a summary, the whole list.
    pub(super) fn compacted_list(&self, summary: Option<(&str, usize)>) -> Result<Vec<Box<RawValue>>> {
        let received = self.input.unrepaired.as_ref().unwrap_or(&self.input.messages);
        let Some(((text, cut), newest)) = summary.zip(received.last()) else { return Ok(received.clone()) };
        let evicted = self.leading_count..self.body_start + cut;
        let lasting =
            evicted.clone().filter(|list_index| self.counted_in_list(*list_index).lasting > Tokens::ZERO);
        let lasting: Vec<_> = lasting.map(|list_index| &*self.input.messages[list_index]).collect();
        let carried = self.carried.entries_at(cut).filter(|entry| entry.carriable.source.is_none());
        let carried: Vec<_> = carried.map(|entry| entry.list_index).collect();
        // The summary takes over one mark that would be lost, so that there are never more. The first has the longest life.
        let marks = || {
            evicted.clone().filter_map(|list_index| {
                Some((list_index, self.counted_in_list(list_index).cache_mark.as_ref()?))
            })
        };
        let loses_mark = marks().any(|(list_index, _)| carried.binary_search(&list_index).is_err());
        let cache_mark = marks().next().filter(|_| loses_mark).map(|(_, mark)| mark);
        Ok(received[..self.leading_count]
            .iter()
            .cloned()
            .chain(self.format.summary(text, cache_mark, &lasting, newest)?)
            .chain(carried.iter().map(|list_index| received[*list_index].clone()))
            .chain(self.needs_bridge(cut).then(|| self.format.reply(BRIDGE)).transpose()?)
            .chain(received[evicted.end..].iter().cloned())
            .collect())
    }
}
