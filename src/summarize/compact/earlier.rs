//! Parsing a summary message that a client has sent back.

use super::{
    carried::{Carriable, Entry},
    summary_message::{self, Label, RecallTools, SummaryMessage},
};
use crate::{events::injected::SplitMessage, model::Digest, text::Redactor};

/// The summary message of an earlier compaction, which opens a list.
pub(super) struct EarlierSummary {
    /// The digest of the message as it is stored: without what it carries, and naming all the recall tools.
    pub digest: Digest,
    /// The summary, redacted.
    pub summary: String,
    pub request: Option<String>,
    pub answered: Option<String>,
    pub carried: Vec<(Label, String)>,
}

impl EarlierSummary {
    /// Parses `text`; `None` if it is not a summary message.
    pub fn read(text: &str, redactor: &Redactor) -> Option<Self> {
        let message = summary_message::read(text)?;
        let whereabouts = message.whereabouts.map(|whereabouts| RecallTools::BOTH.named_in(whereabouts));
        let stored = SummaryMessage { whereabouts: whereabouts.as_deref(), carried: None, ..message };
        Some(Self {
            digest: Digest::default().text(&stored.write()),
            summary: redactor.masked(message.summary),
            request: message.request.map(String::from),
            answered: message.answered.map(String::from),
            carried: message
                .carried
                .into_iter()
                .flat_map(Label::read)
                .map(|(label, text)| (label, text.into()))
                .collect(),
        })
    }

    /// For each carried system message that follows the summary message: whether it is from the opening.
    pub fn messages(&self) -> impl Iterator<Item = bool> {
        self.carried.iter().filter_map(|(label, _)| {
            if let Label::Message { is_opening } = label { Some(*is_opening) } else { None }
        })
    }

    /// The texts that it carries, as those of the message at `list_index`. Each counts as a block of its own.
    pub fn entries(&self, list_index: usize) -> impl Iterator<Item = Entry> {
        self.carried.iter().enumerate().flat_map(move |(block, (label, text))| {
            let carriables = match label {
                Label::Aside => vec![Carriable::aside(block, text, 0..text.len())],
                _ => Carriable::of_split(block, text, SplitMessage::of(text)),
            };
            carriables
                .into_iter()
                .map(move |carriable| Entry::new(carriable, list_index, 0, *label == Label::Opening))
        })
    }
}
