//! Calibration: what a session's answers have shown of its provider's token counts and limits. It is kept in
//! this process's memory.

use std::time::{Duration, Instant};

use super::saving::CacheUse;
use crate::{
    model::{Digest, Owner, SessionId},
    runtime::{cache::Cache, metrics::METRICS},
    summarize::{ListSizes, TokenScale},
    text::Tokens,
};

/// The smallest context window of any model. A shorter prompt was refused for another reason.
const MIN_WINDOW: Tokens = Tokens(4000);
/// A server that cuts a prompt keeps at least this much: half of a window of 2,048.
const MIN_TRUNCATED: Tokens = Tokens(1000);
/// Smaller differences between two counts are noise.
const MIN_DIFFERENCE: Tokens = Tokens(400);
const MAX_SESSIONS: u64 = 100_000;
/// What the proxy knows of a conversation is forgotten after this long without a request.
pub(super) const IDLE: Duration = Duration::from_secs(24 * 3600);

/// The calibrations of the sessions that were proxied lately.
pub(super) struct Calibrations(Cache<Calibration>);

impl Default for Calibrations {
    fn default() -> Self {
        Self(Cache::with_idle_time(MAX_SESSIONS, IDLE))
    }
}

impl Calibrations {
    pub fn get(&self, owner: &Owner, session: &SessionId) -> Calibration {
        self.0.get(key(owner, session)).map_or_else(Calibration::default, |known| *known)
    }

    pub fn set(&self, owner: &Owner, session: &SessionId, calibration: Calibration) {
        self.0.insert(key(owner, session), calibration);
    }
}

fn key(owner: &Owner, session: &SessionId) -> Digest {
    Digest::default().text(owner.key()).text(session.as_str())
}

/// What the proxy remembers of one session between requests.
#[derive(Clone, Copy, Default)]
pub(super) struct Calibration {
    pub counting: Counting,
    pub cache_use: CacheUse,
    /// The beginning of the list that was last sent; see [`ListSizes::splice`].
    pub splice: Option<Digest>,
    pub was_spliced: bool,
    /// Set once the provider has refused thinking from before a splice: how many of the client's
    /// messages go without theirs.
    pub stale_thinking: Option<usize>,
    /// Whether the provider refuses `stream_options`.
    pub refuses_usage: bool,
    /// Whether the conversation has had tools, so that a lone message without any is a side request.
    pub has_tools: bool,
    /// When recap's model last failed for this session, or was too slow.
    pub model_failed: Option<Instant>,
    pub was_warned_of_budget: bool,
}

/// How the provider counts tokens, and how many it accepts.
#[derive(Clone, Copy, Default)]
pub(super) struct Counting {
    pub scale: TokenScale,
    /// Whether the scale may only rise, as it does from the first compaction on. If it fell, a list that was
    /// given up might fit again, and the prompt cache would be lost once more.
    only_rises: bool,
    /// The size of a second try that failed too. The next one must be smaller still.
    pub refused: Option<Tokens>,
    /// Whether the last count was far above what was expected, and was not believed.
    is_in_doubt: bool,
    /// The last list whose count kept up with its size.
    last: Option<CountedList>,
}

/// A list that was sent, as recap and the provider counted it.
#[derive(Clone, Copy)]
struct CountedList {
    /// Its [`ListSizes::certain`].
    size: Tokens,
    reported: Tokens,
}

impl Calibration {
    /// Notes the list that is about to be sent, which stands for `messages` of the client's.
    pub fn note_list(&mut self, splice: Option<Digest>, messages: usize) {
        let is_new = std::mem::replace(&mut self.splice, splice) != splice;
        self.was_spliced |= splice.is_some();
        self.stale_thinking =
            self.stale_thinking.map(|stale| if is_new { messages } else { stale.min(messages) });
    }
}

impl Counting {
    /// The counting under which `own` tokens, by recap's count, fill `budget`.
    pub fn limited_to(own: Tokens, budget: Tokens) -> Self {
        Self { scale: TokenScale::stretching(own, budget), only_rises: true, ..Self::default() }
    }

    /// The most to send after a list of this size was too long.
    pub fn size_after_overflow(self, sent: Tokens) -> Tokens {
        self.refused.map_or(sent, |refused| refused.min(sent)) * 2 / 3
    }

    /// The counting after an overflow that was reported too late for another try.
    pub fn after_late_overflow(self, sent: Tokens, budget: Tokens) -> Self {
        if sent > MIN_WINDOW { Self::limited_to(self.size_after_overflow(sent), budget) } else { self }
    }

    /// Whether the provider has silently cut the prompt. Ollama drops what does not fit and answers 200. Then
    /// its count is far too low, or stands still while the list grows. A count that falls to a fraction only
    /// leaves out what was cached.
    fn was_truncated(self, sent: ListSizes, reported: Tokens) -> bool {
        let last = self.last.unwrap_or(CountedList { size: sent.certain, reported: Tokens::ZERO });
        let stands_still = sent.certain - last.size > MIN_DIFFERENCE && reported <= last.reported;
        reported >= MIN_TRUNCATED.max(last.reported * 2 / 5)
            && sent.certain - reported > MIN_DIFFERENCE
            && (reported < sent.certain * 7 / 10 || stands_still)
    }

    /// The counting after the provider has `reported` so many input tokens. `may_shorten` says that it was
    /// asked to drop some.
    pub fn after_count(
        mut self,
        sent: ListSizes,
        reported: Tokens,
        budget: Tokens,
        may_shorten: bool,
    ) -> Self {
        if !may_shorten && self.was_truncated(sent, reported) {
            METRICS.proxy_event("truncated");
            tracing::warn!(
                sent = sent.own.0,
                read = reported.0,
                "the upstream cut a prompt short, so this session now keeps below that; set RECAP_PROXY_TOKEN_BUDGET to its window"
            );
            return Self::limited_to(reported * 9 / 10, budget);
        }
        // A provider that reads the prompt twice reports the sum, and need not say so. It counts if it recurs.
        let is_far_above = reported > self.scale.expected(sent.own) * 17 / 10 + MIN_TRUNCATED;
        if is_far_above && !self.is_in_doubt && self.last.is_some() {
            return Self { is_in_doubt: true, ..self };
        }
        // Leave a margin, since the provider may count the next messages a little higher than these.
        let with_margin = if reported > sent.own { reported * 103 / 100 } else { reported };
        self.only_rises |= sent.splice.is_some();
        let least = if self.only_rises { self.scale } else { TokenScale::default() };
        let stands_still = |last: &CountedList| last.size <= sent.certain && reported <= last.reported;
        let last = self.last.filter(stands_still).or(Some(CountedList { size: sent.certain, reported }));
        Self { scale: least.raised(sent.own, with_margin), is_in_doubt: false, last, ..self }
    }
}
