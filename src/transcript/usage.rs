//! Parsing token usage in each provider's and each agent's format. What is missing or is no count is zero.

use serde_json::Value;

use crate::model::TokenCounts;

fn count(value: &Value) -> u32 {
    value.as_u64().map_or(0, |count| count.try_into().unwrap_or(u32::MAX))
}

pub fn anthropic(usage: &Value) -> TokenCounts {
    TokenCounts {
        input: count(&usage["input_tokens"]),
        cache_read: count(&usage["cache_read_input_tokens"]),
        cache_write: count(&usage["cache_creation_input_tokens"]),
        cache_write_1h: count(&usage["cache_creation"]["ephemeral_1h_input_tokens"]),
        output: count(&usage["output_tokens"]),
    }
}

/// OpenAI's usage. Chat completions and the Responses API differ only in their words for `input` and `output`.
pub fn openai(usage: &Value, input: &str, output: &str) -> TokenCounts {
    let details = &usage[format!("{input}_tokens_details")];
    let tokens = |word| count(&usage[format!("{word}_tokens")]);
    let (read, written) = (count(&details["cached_tokens"]), count(&details["cache_write_tokens"]));
    TokenCounts::of_prompt(tokens(input), read, written, tokens(output))
}

/// The growth of Codex's running totals since `before`. The totals themselves outgrow 32 bits.
pub fn codex(total: &Value, before: &Value) -> TokenCounts {
    let [prompt, read, written, output] = CODEX_KEYS.map(|key| {
        count(&total[key].as_u64().unwrap_or(0).saturating_sub(before[key].as_u64().unwrap_or(0)).into())
    });
    TokenCounts::of_prompt(prompt, read, written, output)
}

pub const CODEX_KEYS: [&str; 4] =
    ["input_tokens", "cached_input_tokens", "cache_write_input_tokens", "output_tokens"];

pub fn copilot(usage: &Value) -> TokenCounts {
    let [prompt, read, written, output] =
        ["inputTokens", "cacheReadTokens", "cacheWriteTokens", "outputTokens"].map(|key| count(&usage[key]));
    TokenCounts::of_prompt(prompt, read, written, output)
}

pub fn gemini_cli(tokens: &Value) -> TokenCounts {
    let sum = |a, b| count(&tokens[a]).saturating_add(count(&tokens[b]));
    TokenCounts::of_prompt(sum("input", "tool"), count(&tokens["cached"]), 0, sum("output", "thoughts"))
}

/// opencode's usage. Whether `output` has the reasoning in it depends on the version, and only the total tells.
pub fn opencode(tokens: &Value) -> TokenCounts {
    let (cache_read, cache_write) = (count(&tokens["cache"]["read"]), count(&tokens["cache"]["write"]));
    let output = count(&tokens["output"]);
    let counts =
        TokenCounts { input: count(&tokens["input"]), cache_read, cache_write, cache_write_1h: 0, output };
    let has_reasoning = count(&tokens["total"]) == counts.prompt().saturating_add(output);
    TokenCounts {
        output: output.saturating_add(if has_reasoning { 0 } else { count(&tokens["reasoning"]) }),
        ..counts
    }
}

pub fn pi(usage: &Value) -> TokenCounts {
    let [input, cache_read, cache_write, output] =
        ["input", "cacheRead", "cacheWrite", "output"].map(|key| count(&usage[key]));
    TokenCounts { input, cache_read, cache_write, cache_write_1h: 0, output }
}

/// Qwen Code's usage. All of the total that is not the prompt is output, with or without a count of thoughts.
pub fn qwen(usage: &Value) -> TokenCounts {
    let prompt = count(&usage["promptTokenCount"]);
    let output =
        count(&usage["totalTokenCount"]).saturating_sub(prompt).max(count(&usage["candidatesTokenCount"]));
    TokenCounts::of_prompt(prompt, count(&usage["cachedContentTokenCount"]), 0, output)
}
