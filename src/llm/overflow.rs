//! Detecting a context overflow from an error's message. Few providers have a code for a prompt that is too long.

use std::sync::LazyLock;

use regex::RegexSet;

/// Whether `message`, which is in lower case, says that the prompt is too long.
pub(super) fn says_too_long(message: &str) -> bool {
    static PATTERNS: LazyLock<RegexSet> = LazyLock::new(|| {
        let patterns = [
            // A name for the window, or for a limit on the whole prompt.
            r"context[ _](?:length|window|limit|size)|max(?:imum)? (?:prompt|input|model) length|input length|request_too_large|reduce the length",
            // Something is too much, and it is a size.
            r"(?s)\b(?:prompt|inputs?|messages?|conversation|request|payload|body|entity|tokens?)\b.{0,80}(?:too (?:long|large|big)|exceed|(?:longer|larger|greater) than|must (?:be|have) (?:<|less|at most))|too many (?:\w+ ){0,2}(?:tokens|bytes)",
            r"too (?:long|large|big)|token|length|size|bytes|characters|\d ?[km]i?b\b",
            // It is the output's cap that is wrong.
            r"max_(?:completion_|output_|new_)?tokens|maxoutputtokens|output tokens",
            // A limit over time, which a shorter prompt does not cure.
            r"per (?:sec|min|hour|day|month)|\b(?:daily|hourly|monthly)\b|rate.?limit|quota|throttl|please wait|deadline|timed? ?out",
        ];
        RegexSet::new(patterns).expect("valid patterns")
    });
    let found = PATTERNS.matches(message);
    let [names_window, is_too_much, is_size, is_output_cap, is_over_time] =
        [0, 1, 2, 3, 4].map(|at| found.matched(at));
    !is_over_time && (names_window || is_too_much && is_size && !is_output_cap)
}

#[cfg(test)]
mod tests {
    use super::says_too_long;

    #[test]
    fn each_providers_wording_is_an_overflow() {
        for message in [
            "prompt is too long: 3000 tokens > 2000 maximum",
            "prompt too long; exceeded max context length by 812 tokens",
            "Prompt exceeds max length",
            "Please reduce the length of the messages or completion",
            "prompt token count of 4908 exceeds the limit of 4096",
            "The decoder prompt (length 5000) is longer than the maximum model length of 4096",
            "the prompt is longer than the context length currently available to the model",
            "The input token count (9000) exceeds the maximum number of tokens allowed (8000)",
            "This model's maximum prompt length is 8000 but the request contains 9000 tokens",
            "Your request exceeded model token limit: 8000",
            "the request exceeds the available context size, try increasing it",
            "Input is too long for requested model.",
            "Range of input length should be [1, 8000]",
            "input length and `max_tokens` exceed context limit: 7000 + 2000 > 8000",
            "The sum of prompt length (9000), query length (0) should not exceed max_num_tokens (8000)",
            "Input validation error: `inputs` must have less than 4096 tokens. Given: 5000",
            "too many tokens: total number of tokens in the prompt cannot exceed 4081",
            "Request body exceeds the limit of 6291456 bytes",
            "Request Entity Too Large",
        ] {
            assert!(says_too_long(&message.to_lowercase()), "{message}");
        }
    }

    #[test]
    fn throttling_timeouts_and_other_limits_are_not_overflows() {
        for message in [
            "Too many tokens per day, please try again tomorrow",
            "ThrottlingException: Too many tokens, please wait before trying again.",
            "This request would exceed the rate limit of 30,000 input tokens",
            "Input token quota exceeded",
            "request failed: context deadline exceeded",
            "max_tokens: 9000 > 8192, which is the maximum allowed number of output tokens",
            "request field max_tokens exceeds the model's limit",
            "Request failed: retries exceeded",
            "Invalid 'tools': array too long",
        ] {
            assert!(!says_too_long(&message.to_lowercase()), "{message}");
        }
    }
}
