//! Counting a message's tokens and reading its structure. The results are cached, since an agent sends each message
//! many times.

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use serde_json::{Value, value::RawValue};

use super::{
    carried::{self, Carriable},
    pointer::Pointer,
    summary_message,
};
use crate::{
    error::{Error, Result},
    model::{Digest, Owner, Role},
    runtime::cache::Cache,
    text::Tokens,
    transcript::{
        Block, Message, TextSlot, cache_mark,
        json::{self, Object},
    },
};

/// The size of the cache. An entry takes about 500 bytes.
const MAX_MESSAGES: u64 = 100_000;
const MAX_PREAMBLES: u64 = 4096;
const IDLE: Duration = Duration::from_secs(3600);
/// The shortest result that is cleared. The line that would stand for a shorter one saves too little.
const MIN_TOKENS_TO_CLEAR: Tokens = Tokens(64);

/// What compaction needs to know of a message. It holds none of the message's text.
pub(super) struct CountedMessage {
    /// The message without its text.
    pub shape: Message,
    /// The message's tokens, without `lasting`.
    pub cost: Tokens,
    /// The cost of what stays in the list when the message is evicted.
    pub lasting: Tokens,
    pub is_estimated: bool,
    pub has_words: bool,
    pub is_summary: bool,
    /// Whether it has words of the user's own that do not only come with a tool's result.
    pub is_request: bool,
    pub carriables: Vec<Carriable>,
    /// The marker that asks the provider to cache the list up to here.
    pub cache_mark: Option<Value>,
    /// The results that may be cleared.
    pub outputs: Vec<Output>,
    /// Where its results are, if they were cleared before.
    pub pointer: Option<Pointer>,
    pub fingerprint: OnceLock<i64>,
}

/// A tool result that may be cleared.
pub(super) struct Output {
    /// Its index among the message's results.
    pub ordinal: usize,
    pub slot: TextSlot,
    pub cost: Tokens,
}

/// The cost of `system` and `tools`.
#[derive(Default)]
pub(super) struct Preamble {
    pub cost: Tokens,
    /// Tools that stay out of the context until the model finds them, by name.
    pub deferred: Vec<(String, Tokens)>,
}

impl CountedMessage {
    fn new(message: &Message, raw: &RawValue) -> Self {
        let mut cost = Message::FRAMING;
        let mut lasting = Tokens::ZERO;
        let mut outputs = Vec::new();
        let mut pointer = None;
        let mut results = 0..;
        for block in &message.blocks {
            let own = block.cost();
            *(if matches!(block, Block::Lasting(_)) { &mut lasting } else { &mut cost }) += own;
            if let Block::Result { content, slot, .. } = block {
                let ordinal = results.next().unwrap_or_default();
                let cleared = Pointer::read(content);
                let slot =
                    slot.as_ref().filter(|_| own >= MIN_TOKENS_TO_CLEAR && message.role != Role::Assistant);
                outputs.extend(slot.map(|slot| Output { ordinal, slot: slot.within(raw), cost: own }));
                pointer = pointer.or(cleared);
            }
        }
        if pointer.is_some() {
            outputs.clear();
        }
        let mut shown = message.blocks.iter().filter(|block| !matches!(block, Block::Lasting(_)));
        let is_summary = message.role == Role::User
            && matches!((shown.next(), shown.next()), (Some(Block::Text(text)), None) if summary_message::read(text).is_some());
        let (cost, lasting) =
            if message.survives_compaction { (Tokens::ZERO, cost + lasting) } else { (cost, lasting) };
        let (mut carriables, is_request) =
            if is_summary { Default::default() } else { carried::read(message, raw) };
        // A message with lasting blocks is not carried whole: those blocks stay in the list anyway.
        carriables.retain(|carriable| carriable.source.is_some() || lasting == Tokens::ZERO);
        Self {
            shape: message.without_text(),
            cost,
            lasting,
            is_estimated: message.blocks.iter().any(Block::is_estimated),
            has_words: message
                .blocks
                .iter()
                .any(|block| matches!(block, Block::Text(text) if !text.is_empty())),
            is_summary,
            is_request,
            carriables,
            cache_mark: cache_mark(raw),
            outputs,
            pointer,
            fingerprint: OnceLock::new(),
        }
    }
}

/// The cache of counted messages and preambles. Keys are digests of the owner and the JSON, so that no timing tells
/// one owner what another sent.
pub struct CountCache {
    messages: Cache<CountedMessage>,
    preambles: Cache<Preamble>,
}

impl Default for CountCache {
    fn default() -> Self {
        Self {
            messages: Cache::with_idle_time(MAX_MESSAGES, IDLE),
            preambles: Cache::with_idle_time(MAX_PREAMBLES, IDLE),
        }
    }
}

impl CountCache {
    /// Counts each message of `list`. One that was not cached is returned parsed too.
    pub(super) fn messages(
        &self,
        owner: &Owner,
        list: &[Box<RawValue>],
        is_lenient: bool,
    ) -> Result<Vec<(Arc<CountedMessage>, Option<Message>)>> {
        let seed = Digest::default().text(owner.key()).number(is_lenient.into());
        let count = |(at, raw): (usize, &RawValue)| {
            let key = seed.text(raw.get());
            if let Some(counted) = self.messages.get(key) {
                return Ok((counted, None));
            }
            let message = if is_lenient {
                Message::parse_lenient(raw)
            } else {
                Message::read(raw, format!("messages[{at}]"))?
            };
            Ok((self.messages.insert(key, CountedMessage::new(&message, raw)), Some(message)))
        };
        list.iter().map(AsRef::as_ref).enumerate().map(count).collect()
    }

    pub(super) fn preamble(
        &self,
        owner: &Owner,
        system: Option<&RawValue>,
        tools: Option<&RawValue>,
    ) -> Result<Arc<Preamble>> {
        let texts = [system, tools].map(|json| json.map_or("", RawValue::get));
        let key = texts.into_iter().fold(Digest::default().text(owner.key()), Digest::text);
        if let Some(preamble) = self.preambles.get(key) {
            return Ok(preamble);
        }
        let mut preamble = tools.map(count_tools).unwrap_or_default();
        preamble.cost += system.map(count_system).transpose()?.unwrap_or_default();
        Ok(self.preambles.insert(key, preamble))
    }
}

fn count_system(system: &RawValue) -> Result<Tokens> {
    let holder =
        RawValue::from_string(format!(r#"{{"system":{}}}"#, system.get())).map_err(Error::internal)?;
    Ok(Message::new(Role::System, Block::read_all(&Object::parse(&holder, "")?, "system")?).cost())
}

fn count_tools(tools: &RawValue) -> Preamble {
    let cost = |json: &RawValue| Tokens::of(&json::to_text(json));
    let deferred = |tool: &RawValue| {
        let definition = Object::parse(tool, "").ok().filter(|tool| tool.is_true("defer_loading"))?;
        Some((definition.hint("name").unwrap_or_default(), cost(tool)))
    };
    let list: Vec<&RawValue> = serde_json::from_str(tools.get()).unwrap_or_default();
    let deferred: Vec<_> = list.into_iter().filter_map(deferred).collect();
    Preamble { cost: cost(tools) - deferred.iter().map(|(_, cost)| *cost).sum(), deferred }
}
