//! Token usage and cost of agents' own model calls, as their providers counted it, at list prices.

use std::{
    collections::BTreeSet,
    time::{Duration, UNIX_EPOCH},
};

use genai_prices::{PriceRequest, Usage, UsageKey};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Time;

/// Amounts are kept in whole billionths of a US dollar, so that sums are exact.
pub const NANOS_PER_USD: f64 = 1e9;

/// The tokens of one answer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct TokenCounts {
    /// Those of the prompt that were neither read from the cache nor written to it.
    pub input: u32,
    pub cache_read: u32,
    pub cache_write: u32,
    /// Those of `cache_write` that are kept for an hour, which costs more.
    pub cache_write_1h: u32,
    /// With reasoning.
    pub output: u32,
}

/// One answer of an agent's model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Charge {
    /// The same wherever this answer is repeated, and for no other.
    pub id: i64,
    pub at: Option<Time>,
    /// Empty if unknown.
    pub model: String,
    pub tokens: TokenCounts,
    /// For an answer that came through the proxy.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub saving: Option<Saving>,
}

/// The proxy's estimate of what one request would have taken more without it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Saving {
    pub tokens: i32,
    /// In billionths of a US dollar.
    pub amount: Option<i64>,
    /// No log has reported the same answer so far.
    pub is_unmatched: bool,
}

/// What an agent's provider reported, at list prices. A plan's bill is another matter.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Spend {
    /// The uncached ones.
    pub input_tokens: u64,
    pub cache_read_tokens: u64,
    pub cache_write_tokens: u64,
    pub output_tokens: u64,
    /// Null if no model has a known price.
    pub cost_usd: Option<f64>,
    /// The proxy's estimate; null without the proxy.
    pub saved_tokens: Option<i64>,
    /// The same. It is negative where compacting has cost more in cache writes than it has saved.
    pub saved_usd: Option<f64>,
    /// The models without a known price, whose tokens the amounts leave out.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub unpriced_models: BTreeSet<String>,
}

impl TokenCounts {
    /// Builds the counts for a provider whose count of the `prompt` includes the cached tokens.
    pub fn of_prompt(prompt: u32, cache_read: u32, cache_write: u32, output: u32) -> Self {
        let input = prompt.saturating_sub(cache_read).saturating_sub(cache_write);
        Self { input, cache_read, cache_write, cache_write_1h: 0, output }
    }

    pub fn prompt(self) -> u32 {
        self.input.saturating_add(self.cache_read).saturating_add(self.cache_write)
    }

    /// The cost in billionths of a dollar, at the price of that time. `None` if the model has no known price.
    pub fn cost(self, model: &str, at: Option<Time>) -> Option<i64> {
        let usage = Usage::from([
            (UsageKey::INPUT_TOKENS, self.prompt().into()),
            (UsageKey::CACHE_READ_TOKENS, self.cache_read.into()),
            (UsageKey::CACHE_WRITE_TOKENS, self.cache_write.into()),
            (UsageKey::CACHE_WRITE_1H_TOKENS, self.cache_write_1h.min(self.cache_write).into()),
            (UsageKey::OUTPUT_TOKENS, self.output.into()),
        ]);
        let at =
            UNIX_EPOCH + Duration::from_millis(at.unwrap_or_else(Time::now).millis().try_into().unwrap_or(0));
        let price = genai_prices::calculate(&PriceRequest::new(model, &usage).with_timestamp(at)).ok()?;
        // The table also lists some models without their prices.
        (price.total_price > 0.0).then(|| (price.total_price * NANOS_PER_USD).round() as i64)
    }
}

impl Spend {
    /// The sum of `all`; `None` if there is nothing to add up.
    pub fn total<'s>(all: impl IntoIterator<Item = &'s Self>) -> Option<Self> {
        let mut all = all.into_iter();
        let mut total = all.next()?.clone();
        all.for_each(|spend| total.add(spend));
        Some(total)
    }

    /// The cost as people read it: "over $1.20" where a model has no price.
    pub fn cost_label(&self) -> Option<String> {
        let over = if self.unpriced_models.is_empty() { "" } else { "over " };
        Some(format!("{over}{}", dollars(self.cost_usd?)))
    }

    pub fn add(&mut self, other: &Self) {
        fn known_sum<T: Copy + std::ops::Add<Output = T>>(a: Option<T>, b: Option<T>) -> Option<T> {
            a.into_iter().chain(b).reduce(T::add)
        }
        let exact = |usd: f64| (usd * NANOS_PER_USD).round() / NANOS_PER_USD;
        self.input_tokens += other.input_tokens;
        self.cache_read_tokens += other.cache_read_tokens;
        self.cache_write_tokens += other.cache_write_tokens;
        self.output_tokens += other.output_tokens;
        self.cost_usd = known_sum(self.cost_usd, other.cost_usd).map(exact);
        self.saved_tokens = known_sum(self.saved_tokens, other.saved_tokens);
        self.saved_usd = known_sum(self.saved_usd, other.saved_usd).map(exact);
        self.unpriced_models.extend(other.unpriced_models.iter().cloned());
    }

    pub fn tokens(&self) -> u64 {
        self.input_tokens + self.cache_read_tokens + self.cache_write_tokens + self.output_tokens
    }
}

/// Formats an amount for people. An amount never reads as nothing unless it is.
pub fn dollars(usd: f64) -> String {
    let sign = if usd < 0.0 { "-" } else { "" };
    let decimals = if usd != 0.0 && usd.abs() < 0.01 { 4 } else { 2 };
    format!("{sign}${:.decimals$}", usd.abs())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_token_has_its_own_price_and_an_unknown_model_has_none() {
        let tokens = TokenCounts {
            input: 1000,
            cache_read: 10_000,
            cache_write: 3000,
            cache_write_1h: 1000,
            output: 100,
        };
        // $3 a million in, a tenth of that read, 1.25 and 2 times that written, and $15 out.
        let expected = 1000 * 3000 + 10_000 * 300 + 2000 * 3750 + 1000 * 6000 + 100 * 15_000;
        assert_eq!(tokens.cost("claude-sonnet-4-5-20250929", None), Some(expected));
        assert_eq!([tokens.cost("our-own-model", None), tokens.cost("", None)], [None, None]);
    }
}
