//! What travels down the stack, and what comes back.

use std::sync::Arc;

use serde_json::Value;

use super::{Meter, Reservation, Usage};
use crate::{identity::Identity, text::Tokens, time::Time};

/// Says what is wrong with an answer, in words that are shown to the model and quote nothing.
pub type Check = fn(&str) -> Result<(), String>;

pub struct Request {
    pub identity: Identity,
    /// For the audit row.
    pub purpose: &'static str,
    pub system: String,
    pub user: String,
    /// Of both messages.
    pub input_tokens: Tokens,
    /// Well above the length asked for, since reasoning spends it too.
    pub output_cap: Tokens,
    pub schema: Option<&'static Schema>,
    pub check: Check,
    pub meter: Arc<Meter>,
}

pub struct Schema {
    pub name: &'static str,
    pub json: Value,
}

/// One try at a request.
#[derive(Clone)]
pub(super) struct Attempt {
    pub request: Arc<Request>,
    /// Stands for the caller at the provider.
    pub end_user: String,
    pub output_cap: Tokens,
    /// Tells the model what was wrong with its last answer.
    pub note: Option<String>,
    pub reservation: Reservation,
}

impl Attempt {
    pub fn first(end_user: String, request: Request) -> Self {
        let reservation = Reservation { day: Time::now().date(), tokens: Tokens::ZERO };
        Self { output_cap: request.output_cap, request: Arc::new(request), end_user, note: None, reservation }
    }

    /// The note joins our instructions, not the transcript.
    pub fn system(&self) -> String {
        self.note.iter().fold(self.request.system.clone(), |system, note| format!("{system}\n\n{note}"))
    }

    /// The most it can cost. Other vocabularies need more tokens than ours, and providers add the
    /// schema and their own framing.
    pub fn worst_case(&self) -> Usage {
        let input = self.request.input_tokens;
        let additions = Tokens(if self.request.schema.is_some() { 300 } else { 80 });
        Usage { llm_calls: 1, input_tokens: input + input / 3 + additions, output_tokens: self.output_cap }
    }
}

pub(super) struct Reply {
    pub text: String,
    pub usage: Usage,
}
