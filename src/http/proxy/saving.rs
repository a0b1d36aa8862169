//! The proxy's saving: an estimate of the tokens and the cost that a request would have taken without it.

use crate::{
    model::{Digest, Saving, TokenCounts},
    summarize::ListSizes,
};

/// What a session's last answer has shown of the provider's cache.
#[derive(Clone, Copy, Default)]
pub(super) struct CacheUse {
    /// The tokens of the client's whole request, which the cache would now hold; 0 if nothing was cached.
    whole: u32,
    splice: Option<Digest>,
}

impl CacheUse {
    /// Notes a request of these `sizes` with the provider's `counts`, and returns its saving.
    pub fn note(&mut self, sizes: ListSizes, counts: TokenCounts, model: &str) -> Saving {
        let uncompacted = self.without_proxy(sizes, counts);
        let uses_cache = counts.cache_read > 0 || counts.cache_write > 0;
        *self = Self { whole: if uses_cache { uncompacted.prompt() } else { 0 }, splice: sizes.splice };
        let amount =
            uncompacted.cost(model, None).zip(counts.cost(model, None)).map(|(without, with)| without - with);
        Saving {
            tokens: uncompacted.prompt().wrapping_sub(counts.prompt()).cast_signed(),
            amount,
            is_unmatched: true,
        }
    }

    fn without_proxy(self, sizes: ListSizes, counts: TokenCounts) -> TokenCounts {
        // The uncompacted size by the provider's count, which differs from recap's by some ratio.
        let whole = (f64::from(counts.prompt()) * sizes.before.0 as f64 / sizes.own.0.max(1) as f64) as u32;
        let Some(removed) = whole.checked_sub(counts.prompt()).filter(|_| sizes.splice.is_some()) else {
            return counts;
        };
        let cache_read = match counts.cache_read {
            // A new summary breaks the cache, which would otherwise have held the whole last request.
            _ if sizes.splice != self.splice && self.whole > 0 => self.whole.min(whole),
            0 => 0,
            read => read + removed,
        };
        let rest = whole - cache_read;
        let input = if counts.cache_write > 0 { counts.input.min(rest) } else { rest };
        let cache_write_1h = if counts.cache_write_1h > 0 { rest - input } else { 0 };
        TokenCounts { input, cache_read, cache_write: rest - input, cache_write_1h, output: counts.output }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::text::Tokens;

    #[test]
    fn the_request_that_breaks_the_cache_loses_and_those_after_it_save_cheap_reads() {
        let mut cache = CacheUse::default();
        let mut ask = |before: usize, cache_read: u32, cache_write: u32| {
            let own = (cache_read + cache_write) as usize;
            let splice = (own < before).then(Digest::default);
            let sizes =
                ListSizes { before: Tokens(before), own: Tokens(own), splice, ..ListSizes::default() };
            let counts = TokenCounts { cache_read, cache_write, ..TokenCounts::default() };
            let saving = cache.note(sizes, counts, "claude-sonnet-4-5");
            (saving.tokens, saving.amount.unwrap())
        };
        let (read, write) = (300, 3750);
        assert_eq!(ask(90_000, 80_000, 10_000), (0, 0));
        assert_eq!(ask(101_000, 0, 40_000), (61_000, 90_000 * read + 11_000 * write - 40_000 * write));
        assert_eq!(ask(102_000, 40_000, 1000), (61_000, 61_000 * read));
        // The cache has run out, as it would have without the proxy.
        assert_eq!(ask(103_000, 0, 42_000), (61_000, 61_000 * write));
    }
}
