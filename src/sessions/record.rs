//! Sessions that a compacted conversation keeps up to date.

use serde_json::value::RawValue;

use super::{Masked, Sessions};
use crate::{
    error::Result,
    store::Metadata,
    summarize::{Recording, read_turns, size_of},
    text::{Redactor, Tokens},
};

/// What is recorded beside the list.
#[derive(Default)]
pub struct Sequel {
    /// Added to the session's own.
    pub metadata: Option<Metadata>,
    /// The messages with which the model has answered the list.
    pub answer: Vec<Box<RawValue>>,
    /// The input and output tokens that its provider reported. They add up in the metadata.
    pub tokens: Option<[Tokens; 2]>,
}

impl Sessions {
    pub async fn record(
        &self,
        recording: Recording,
        Sequel { metadata, answer, tokens }: Sequel,
    ) -> Result<()> {
        let (owner, id) = recording.session();
        let session = self.items.item(owner, &id.item()).await?;
        let unrecorded = recording.lacking_in(session.map(|session| session.key)).await?;
        let answer = (size_of(&answer), move |redactor: &Redactor| read_turns(&answer, redactor));
        let Masked { turns: answer, metadata, .. } = self.masked(answer, None, metadata).await?;
        let edit = self.change(owner, id, None, move |edit| {
            Box::pin(async move {
                edit.item.metadata.extend(metadata.into_iter().flatten());
                for (key, more) in
                    ["input_tokens", "output_tokens"].into_iter().zip(tokens.into_iter().flatten())
                {
                    let sum = edit.item.metadata.entry(key.into()).or_default();
                    *sum = (Tokens(sum.parse().unwrap_or(0)) + more).to_string();
                }
                unrecorded.append(edit, answer).await
            })
        });
        edit.await
    }
}
