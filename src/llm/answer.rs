//! The checks on a chat model's answer, whichever provider gave it.

use serde_json::Value;

use super::{Attempt, Failure, Reply, Usage};
use crate::{error::UpstreamKind as Kind, text::Tokens};

/// What a provider has answered without an error.
pub(super) struct Answer {
    pub text: String,
    pub stop_reason: StopReason,
    pub input_tokens: Option<u64>,
    pub output_tokens: Option<u64>,
}

/// Why the model stopped, in the provider's words.
pub(super) enum StopReason {
    Complete,
    CutOff(String),
    OutOfContext(String),
    Refused(String),
    Broken(String),
}

impl Answer {
    /// The text of a message's `content`: a string, or the `text` blocks of a list. Reasoning is never read.
    pub fn text_of(content: &Value) -> String {
        let blocks = content.as_array().into_iter().flatten().filter(|block| block["type"] == "text");
        content.as_str().into_iter().chain(blocks.filter_map(|block| block["text"].as_str())).collect()
    }

    /// The usage that the provider reported, with zero where it gave no count.
    pub fn reported_usage(&self) -> Usage {
        let tokens = |count: Option<u64>| Tokens(count.unwrap_or(0) as usize);
        Usage {
            llm_calls: 1,
            input_tokens: tokens(self.input_tokens),
            output_tokens: tokens(self.output_tokens),
        }
    }

    /// The reply, if it is whole and passes the caller's check. `failure` words any other outcome.
    pub fn accept(
        self,
        attempt: &Attempt,
        failure: impl Fn(Kind, &str) -> Failure,
    ) -> Result<Reply, Failure> {
        let request = &attempt.request;
        let reported =
            |count: Option<u64>| count.filter(|count| *count > 0).map(|count| Tokens(count as usize));
        let usage = Usage {
            llm_calls: 1,
            input_tokens: reported(self.input_tokens).unwrap_or(request.input_tokens),
            output_tokens: reported(self.output_tokens).unwrap_or_else(|| Tokens::of(&self.text)),
        };
        let fail = |kind, message: &str| failure(kind, message).with_usage(usage);
        if was_input_cut(attempt, usage.input_tokens) {
            let (read, sent) = (usage.input_tokens, request.input_tokens);
            return Err(fail(
                Kind::InputCut,
                &format!("the server read {read} prompt tokens of about {sent}"),
            ));
        }
        let text = without_reasoning(&self.text);
        match &self.stop_reason {
            StopReason::Complete => {}
            StopReason::CutOff(reason) => {
                let reasoning_used_cap =
                    text.is_empty() || Tokens::of(text) * 2 + Tokens(100) < usage.output_tokens;
                let kind = if text.is_empty() { Kind::Empty } else { Kind::Truncated };
                return Err(Failure { reasoning_used_cap, ..fail(kind, reason) });
            }
            StopReason::OutOfContext(reason) => return Err(fail(Kind::ContextExceeded, reason)),
            StopReason::Refused(reason) => return Err(fail(Kind::Refused, reason)),
            StopReason::Broken(reason) => return Err(fail(Kind::Unavailable, reason)),
        }
        if text.is_empty() {
            return Err(fail(Kind::Empty, "the answer has no text, or only reasoning"));
        }
        if request.body.schema.is_none() && is_refusal(text) {
            return Err(fail(Kind::Refused, text));
        }
        match (request.body.check)(text) {
            Ok(()) => Ok(Reply { answer: text.to_owned(), usage }),
            Err(_) if is_refusal(text) => Err(fail(Kind::Refused, text)),
            Err(fault) => Err(Failure { advice: Some(fault.clone()), ..fail(Kind::Malformed, &fault) }),
        }
    }
}

/// Whether the server silently truncated the prompt, as Ollama does: it keeps about half of its window and
/// answers 200. No tokenizer needs so many fewer tokens than the lower of our two estimates.
fn was_input_cut(attempt: &Attempt, read: Tokens) -> bool {
    let request = &attempt.request;
    let by_length = Tokens((request.body.system.chars().count() + request.body.user.chars().count()) / 4);
    let sent = request.input_tokens.min(by_length);
    read < sent * 7 / 10 && sent - read > Tokens(400)
}

/// Drops reasoning that a server left inline. Some chat templates open the tag in the prompt, so
/// that only its end is seen.
fn without_reasoning(text: &str) -> &str {
    const MARKS: [(&str, &str); 8] = [
        ("<think>", "</think>"),
        ("<thinking>", "</thinking>"),
        ("<reasoning>", "</reasoning>"),
        ("<thought>", "</thought>"),
        ("[THINK]", "[/THINK]"),
        ("<|channel>thought", "<channel|>"),
        ("<|channel|>analysis", "<|channel|>final<|message|>"),
        ("<|start|>assistant<|channel|>analysis", "<|channel|>final<|message|>"),
    ];
    let mut text = text.trim().trim_end_matches("<|return|>").trim_end_matches("<|end|>");
    for (open, close) in MARKS {
        while let Some((before, answer)) = text.split_once(close)
            && (before.starts_with(open) || !before.contains(open) && !before.starts_with('{'))
        {
            text = answer.trim_start();
        }
        if text.starts_with(open) {
            return "";
        }
    }
    text
}

/// Whether `text` is a refusal. Local models have no refusal field: they apologise in the answer.
fn is_refusal(text: &str) -> bool {
    const OPENINGS: &[&str] = &[
        "i'm sorry, but i",
        "i am sorry, but i",
        "i'm sorry, i can",
        "sorry, i can",
        "sorry, but i",
        "i apologize, but i",
        "i can't help",
        "i cannot help",
        "i can't assist",
        "i cannot assist",
        "i can't summar",
        "i cannot summar",
        "i can't comply",
        "i cannot comply",
        "i cannot fulfil",
        "i can't fulfil",
        "i'm unable to help",
        "i won't be able to",
    ];
    text.len() < 400 && {
        let text = text.to_lowercase().replace('’', "'");
        OPENINGS.iter().any(|opening| text.starts_with(opening))
    }
}
