//! The requests and attempts that go down the stack, and the replies that come back.

use std::sync::Arc;

use serde_json::Value;

use super::{Meter, Reservation, Usage};
use crate::{
    model::{Identity, Time},
    text::Tokens,
};

/// Says what is wrong with an answer, in words that are shown to the model and quote nothing.
pub type Check = fn(&str) -> Result<(), String>;

/// One call to a model, with who makes it and why.
pub struct Request<B = Prompt> {
    pub identity: Identity,
    /// What the call is for, as the audit row names it.
    pub purpose: &'static str,
    pub body: B,
    pub input_tokens: Tokens,
    /// The limit on output tokens. It is well above the length asked for, since reasoning spends it too.
    pub output_cap: Tokens,
    pub meter: Arc<Meter>,
}

/// The content of a request: a chat prompt, or texts to embed.
pub(super) trait Body: Send + Sync + 'static {
    type Answer: Send + 'static;

    /// The tokens that the provider adds to the input.
    fn framing(&self) -> Tokens;
}

/// A chat model's two messages, and the form that its answer must have.
pub struct Prompt {
    pub system: String,
    pub user: String,
    pub schema: Option<&'static Schema>,
    pub check: Check,
}

impl Body for Prompt {
    type Answer = String;

    fn framing(&self) -> Tokens {
        Tokens(if self.schema.is_some() { 300 } else { 80 })
    }
}

/// A named JSON Schema for structured output.
pub struct Schema {
    pub name: &'static str,
    pub json: Value,
}

impl Schema {
    /// The schema, with at most `max_entries` in every list.
    pub(super) fn bounded(&self, max_entries: Option<usize>) -> Value {
        fn bound(schema: &mut Value, max: usize) {
            let Some(fields) = schema.as_object_mut() else { return };
            if fields.contains_key("items") {
                fields.insert("maxItems".into(), max.into());
            }
            fields.values_mut().for_each(|inner| bound(inner, max));
        }
        let mut schema = self.json.clone();
        max_entries.into_iter().for_each(|max| bound(&mut schema, max));
        schema
    }
}

/// One try at a request.
pub(super) struct Attempt<B = Prompt> {
    pub request: Arc<Request<B>>,
    /// The hash that stands for the caller at the provider.
    pub end_user: String,
    pub output_cap: Tokens,
    /// Tells the model what was wrong with its last answer.
    pub note: Option<String>,
    /// The limit on each list in the answer. It is set after a cut-off answer, since a small model can repeat one
    /// list entry for ever.
    pub max_entries: Option<usize>,
    pub reservation: Reservation,
}

impl<B> Clone for Attempt<B> {
    fn clone(&self) -> Self {
        Self {
            request: self.request.clone(),
            end_user: self.end_user.clone(),
            note: self.note.clone(),
            ..*self
        }
    }
}

impl<B: Body> Attempt<B> {
    pub fn first(end_user: String, request: Request<B>) -> Self {
        let reservation = Reservation { day: Time::now().date(), tokens: Tokens::ZERO };
        Self {
            output_cap: request.output_cap,
            request: Arc::new(request),
            end_user,
            note: None,
            max_entries: None,
            reservation,
        }
    }

    /// The most that the attempt can cost. Other vocabularies need more tokens than ours.
    pub fn worst_case(&self) -> Usage {
        let input = self.request.input_tokens;
        let input_tokens = input + input / 3 + self.request.body.framing();
        Usage { llm_calls: 1, input_tokens, output_tokens: self.output_cap }
    }
}

impl Attempt {
    /// The system prompt with the note, which belongs with our instructions and not with the transcript.
    pub fn system(&self) -> String {
        self.note.iter().fold(self.request.body.system.clone(), |system, note| format!("{system}\n\n{note}"))
    }
}

/// An accepted answer, and what it cost.
pub(super) struct Reply<B: Body = Prompt> {
    pub answer: B::Answer,
    pub usage: Usage,
}
