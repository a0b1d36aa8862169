//! Recording a compacted or proxied conversation as a session.

use std::sync::Arc;

use serde_json::value::RawValue;

use super::{MaskedWrite, Sessions, logs::price_charges};
use crate::{
    error::Result,
    model::{Charge, Digest, SessionId, TokenCounts},
    store::{ConversationEnd, Metadata, Precondition},
    summarize::{Recording, json_bytes, read_turns},
    text::Redactor,
};

/// What is recorded beside the message list.
#[derive(Default)]
pub struct RecordedResponse {
    /// Metadata to add to the session's own.
    pub metadata: Option<Metadata>,
    /// The messages with which the model has answered the list.
    pub answer: Vec<Box<RawValue>>,
    /// The usage that the provider reported for the answer. The tokens also add up in the metadata.
    pub charge: Option<Charge>,
    pub continuation: Option<Continuation>,
}

/// Which session a conversation without an id continues.
pub struct Continuation {
    /// The end of the session that the list was found to extend; `None` for a new session.
    pub extends: Option<Digest>,
    pub end: ConversationEnd,
    /// Where the conversation goes if another replica has extended the session meanwhile.
    pub spare_id: SessionId,
}

impl Sessions {
    /// Stores the messages that the session lacks, with the response.
    pub async fn record(&self, recording: Recording, response: RecordedResponse) -> Result<()> {
        let RecordedResponse { metadata, answer, charge, continuation } = response;
        let charges = price_charges(Vec::from_iter(charge)).await?;
        let answer = (json_bytes(&answer), move |redactor: &Redactor| read_turns(&answer, redactor));
        let MaskedWrite { turns: answer, metadata, .. } = self.mask_write(answer, None, metadata).await?;
        let (owner, id) = recording.session();
        let mut targets =
            vec![(id.clone(), continuation.as_ref().and_then(|continuation| continuation.extends))];
        targets.extend(continuation.as_ref().map(|continuation| (continuation.spare_id.clone(), None)));
        let end = Arc::new(continuation.map(|continuation| continuation.end));
        for (id, extends) in targets {
            let session = self.items.item(owner, &id.item()).await?;
            let unrecorded =
                recording.unrecorded_in(session.map(|session| session.key), answer.clone()).await?;
            let metadata = metadata.clone();
            let end = end.clone();
            let charges = charges.clone();
            let guard = Precondition::NotDeleted(recording.guard.clone());
            let edit = self.edit_session(owner, &id, guard, self.jobs_for(None)?, move |edit| {
                Box::pin(async move {
                    if let Some(history) = extends
                        && !edit.conversation_ends_with(history).await?
                    {
                        edit.discard_if_empty();
                        return Ok(false);
                    }
                    edit.item.metadata.extend(metadata.into_iter().flatten());
                    charges.iter().for_each(|it| add_tokens(&mut edit.item.metadata, it.charge.tokens));
                    end.iter().for_each(|end| edit.set_conversation_end(end));
                    unrecorded.store(edit).await?;
                    edit.add_charges(&charges).await.map(|()| true)
                })
            });
            if edit.await? {
                break;
            }
        }
        Ok(())
    }
}

fn add_tokens(metadata: &mut Metadata, tokens: TokenCounts) {
    for (key, more) in [("input_tokens", tokens.prompt()), ("output_tokens", tokens.output)] {
        let sum = metadata.entry(key.into()).or_default();
        *sum = sum.parse::<u64>().unwrap_or(0).saturating_add(more.into()).to_string();
    }
}
