//! Sentences that keep a conversation going, and tell whoever takes it over nothing.

use std::sync::LazyLock;

use regex::Regex;

use super::super::{
    cues::is_empty_word,
    statements::{Kind, Statement},
};

/// From this many bytes on, a message says more than yes or no.
const SHORT_REPLY: usize = 40;

fn pattern(source: &str) -> Regex {
    let ascii = source.replace(r"\b", r"(?-u:\b)").replace(r"\w", "[a-z]").replace('\'', "['’]");
    Regex::new(&format!("(?i){ascii}")).expect("the pattern is valid")
}

/// What the agent could do, or what would follow if the user did something.
static OFFER: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"\b(?:i|we)(?: can| could| may| might|'d be| would be|'ll be (?:able|happy|glad|here)| will be (?:able|happy|glad)|'m here| am here) |^(?:if|once|when|should) you\b.*\b(?:i|me|we|us|please|you can|you may)\b|^you can (?:usually |also )?find (?:it|this|that) |^(?:this|that) (?:will|would) (?:help|allow|let|enable) (?:me|us)|\bfor (?:further|more|additional) (?:assistance|help)\b",
    )
});
/// "I can move the date, but not the route" is an answer.
static LIMIT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"\b(?:can only|cannot|can't|(?:can|could) (?:confirm|see|reproduce)|but (?:\w+ ){0,6}(?:not|must|only))\b",
    )
});
/// A lookup worked, which the call shows already.
static RECEIPT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^i(?:'ve| have)? (?:\w+ly )?(?:found|located|retrieved|pulled up|checked) (?:(?:\w+ )?(?:\w+s|details) (?:under|in|on|for|of|associated with) )?your(?: \w+){1,2}[.!:]$|^here (?:is|are) .*:$",
    )
});
static NEED: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"\bneed (?:either |both )?your |\bi(?:'ll| will| would| do| still)* need (?:the|an?|some|more|either) |\bneed to (?:verify|confirm|know) your ",
    )
});
/// The user looks for something that the agent asked for, or sends a request on its way.
static ASIDE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^i (?:\w+ )?(?:don't|do not) have [^,]*\b(?:with me|on me|handy|[ao][tn] hand|in front of me)(?: \w+){0,3}[.!]?$|^i(?:'ll| will) (?:try to |have to |go )?(?:find|look for|check my)\b|^(?:can|could) you (?:please |still )*(?:help|assist)(?: me)?(?: out)?(?: with (?:that|this|it))?\?|^(?:can|could) you still (?:help|assist)|^i(?:'m| am) not sure (?:about|of) (?:the|my) (?:\w+ )?(?:id|number|code)(?: \w+){0,3}\.$|^(?:is|would) (?:that|this) (?:be )?(?:possible|ok|okay)\?|^is there (?:any other|another|any) way (?:\w+ ){0,3}(?:proceed|move forward|help|find it)\?",
    )
});

/// Whether an agent's sentence holds no answer, finding or deed.
pub fn is_idle(statement: &Statement) -> bool {
    let text = statement.text.as_str();
    let is_exact = text.contains(|c: char| c.is_ascii_digit() || c == '`');
    let words = text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    let is_hollow = ["It ", "There ", "That", "This "].iter().any(|lead| text.starts_with(lead))
        && words.filter(|word| !is_empty_word(&word.to_lowercase())).count() < 3;
    match statement.kind {
        Kind::Filler => true,
        Kind::Question => {
            text.contains("let me know") && (text.starts_with("If ") || text.starts_with("Once "))
        }
        Kind::Plain if is_hollow && !is_exact => true,
        _ => RECEIPT.is_match(text) || !is_exact && OFFER.is_match(text) && !LIMIT.is_match(text),
    }
}

/// Whether the agent asks the user for something, without a question mark.
pub fn states_need(text: &str) -> bool {
    NEED.is_match(text)
}

/// Whether a message without content is a thank-you or a goodbye, as opposed to a yes or a no.
pub fn is_parting(prose: &str) -> bool {
    static PARTING: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(?:thank|bye|goodbye|cheers)"));
    prose.len() >= SHORT_REPLY || PARTING.is_match(prose)
}

/// Whether a user's sentence neither asks for anything new nor gives a detail.
pub fn is_aside(text: &str) -> bool {
    !text.contains(|c: char| c.is_ascii_digit()) && ASIDE.is_match(text)
}
