//! Telling apart the conversations that come without a session id.
//!
//! A request continues a stored conversation only if it extends that conversation's whole history.
//! Any other begins a session of its own, so that no conversation can recall another's turns.

use std::{
    collections::HashSet,
    sync::{Arc, Mutex},
};

use serde_json::value::RawValue;

use super::{calibration::IDLE, request::ConversationRequest};
use crate::{
    align::content_hashes,
    error::Result,
    model::{Digest, Owner, Role, SessionId},
    runtime::{cache::Cache, cpu},
    sessions::Continuation,
    store::{ConversationEnd, Store, StoredEnd},
    text::Redactor,
    transcript::Message,
};

const MAX_CACHED_MESSAGES: u64 = 100_000;
/// A request may add this many changes of speaker to the history that it extends.
const MAX_NEW_STEPS: usize = 16;

/// A message's role, and a hash of each of its parts.
struct HashedMessage {
    role: Role,
    parts: Vec<i64>,
}

/// The sessions that requests are extending at the moment.
type Claimed = Arc<Mutex<HashSet<(Owner, SessionId)>>>;

/// Finds the session of a request that has no session id.
#[derive(Clone)]
pub(super) struct Conversations {
    store: Store,
    redactor: Redactor,
    /// Hashed messages, by a digest of the owner and the JSON. A client sends each message many times.
    hashed: Cache<HashedMessage>,
    claimed: Claimed,
}

/// A conversation that one request is extending. No other request can until this is dropped.
pub(super) struct Claim {
    conversations: Conversations,
    owner: Owner,
    pub session: SessionId,
    /// The stored end that the request extends.
    extends: Option<Digest>,
    /// A digest of the request's messages.
    history: Digest,
    system: Digest,
}

/// A history that the request would extend if a stored conversation ended with it.
struct Prefix {
    history: Digest,
    /// Whether it holds a whole exchange, and so identifies a conversation better than an opening does.
    is_answered: bool,
}

/// The digest that identifies a conversation when its client has changed the last answer, as some do.
fn with_any_answer(history: Digest) -> Digest {
    history.text("any answer")
}

fn new_id() -> SessionId {
    SessionId::sanitized(&format!(
        "chat-{}",
        &Digest::default().text(&uuid::Uuid::new_v4().to_string()).hex()[..16]
    ))
}

impl Conversations {
    pub fn new(store: Store, redactor: Redactor) -> Self {
        let hashed = Cache::with_idle_time(MAX_CACHED_MESSAGES, IDLE);
        Self { store, redactor, hashed, claimed: Claimed::default() }
    }

    async fn hash(&self, owner: &Owner, messages: Vec<Box<RawValue>>) -> Result<Vec<Arc<HashedMessage>>> {
        let this = self.clone();
        let seed = Digest::default().text(owner.key());
        let hash = move |raw: &RawValue| {
            this.hashed.get_or_insert_with(seed.text(raw.get()), || {
                let turn = Message::parse_lenient(raw).into_turn().redacted(&this.redactor);
                HashedMessage { role: turn.role, parts: content_hashes(&turn) }
            })
        };
        let bytes = messages.iter().map(|raw| raw.get().len()).sum();
        cpu::over(bytes, move || Ok(messages.iter().map(|raw| hash(raw)).collect())).await
    }

    /// Claims the conversation that the request extends, or else a new one.
    pub async fn claim(&self, owner: &Owner, request: &ConversationRequest) -> Result<Claim> {
        let messages = self.hash(owner, request.messages.clone()).await?;
        let seed = Digest::default().text(owner.key()).json(&request.end_user);
        let lead = messages.iter().take_while(|message| message.role == Role::System);
        let system = Digest::default().json(&request.system);
        let system = lead.flat_map(|message| &message.parts).copied().fold(system, Digest::number);
        let (history, prefixes) = prefixes(seed, &messages);
        let histories = prefixes.iter().map(|prefix| prefix.history).collect();
        let stored = self.store.conversations_ending(owner, &ConversationEnd { histories, system }).await?;

        let mut claimed = self.claimed.lock().expect("no panic under this lock");
        let is_free = |end: &&StoredEnd| !claimed.contains(&(owner.clone(), end.session.clone()));
        let ending_with =
            |prefix: &Prefix| stored.iter().filter(|end| end.history == prefix.history).collect::<Vec<_>>();
        let with_same_system =
            |prefix| ending_with(prefix).into_iter().filter(is_free).find(|end| end.has_same_system);
        // Many system prompts tell the time, but some hold a customer's data. So another one will do
        // only where there is no doubt which conversation is meant.
        let without_doubt = |prefix: &Prefix| match ending_with(prefix)[..] {
            [only] if prefix.is_answered => Some(only).filter(is_free),
            _ => None,
        };
        let found =
            prefixes.iter().find_map(with_same_system).or_else(|| prefixes.iter().find_map(without_doubt));
        let session = found.map_or_else(new_id, |end| end.session.clone());
        claimed.insert((owner.clone(), session.clone()));
        let extends = found.map(|end| end.history);
        Ok(Claim { conversations: self.clone(), owner: owner.clone(), session, extends, history, system })
    }
}

/// The digest of all `messages`, and their last prefixes, longest first. System messages are left
/// out, since clients move and rewrite them.
fn prefixes(seed: Digest, messages: &[Arc<HashedMessage>]) -> (Digest, Vec<Prefix>) {
    let mut history = seed;
    let mut prefixes = Vec::new();
    let mut last = None;
    let mut is_answered = false;
    for message in messages.iter().filter(|message| message.role != Role::System && !message.parts.is_empty())
    {
        if last.is_some_and(|last| last != message.role || last == Role::User) {
            prefixes.push(Prefix { history, is_answered });
            if message.role == Role::Assistant {
                prefixes.push(Prefix { history: with_any_answer(history), is_answered });
            }
        }
        is_answered |= last.is_some() && message.role == Role::Assistant;
        (history, last) = (message.parts.iter().copied().fold(history, Digest::number), Some(message.role));
    }
    prefixes.push(Prefix { history, is_answered });
    (history, prefixes.into_iter().rev().take(2 * MAX_NEW_STEPS).collect())
}

impl Claim {
    /// How the conversation ends after `answer`, which is empty if none came.
    pub async fn continuation(&self, answer: Vec<Box<RawValue>>) -> Result<Continuation> {
        let answer = self.conversations.hash(&self.owner, answer).await?;
        let answered =
            answer.iter().flat_map(|message| &message.parts).copied().fold(self.history, Digest::number);
        let histories = match answered == self.history {
            true => vec![self.history],
            false => vec![answered, with_any_answer(self.history)],
        };
        let end = ConversationEnd { histories, system: self.system };
        Ok(Continuation { extends: self.extends, end, spare_id: new_id() })
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        let mut claimed = self.conversations.claimed.lock().expect("no panic under this lock");
        claimed.remove(&(self.owner.clone(), self.session.clone()));
    }
}
