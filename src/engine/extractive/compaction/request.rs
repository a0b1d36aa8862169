//! What a user's message asks for, apart from the rules and details that come with it.

use std::sync::LazyLock;

use regex::Regex;

use super::{
    super::{
        cues,
        statements::{Kind, Statement, statements},
    },
    talk::cue,
};
use crate::model::Role;

/// A message of up to this many bytes is a request as a whole.
const SHORT_REQUEST: usize = 480;
/// A message with more sentences is a document, whose every "must" is not a rule for the agent.
const MOST_SENTENCES: usize = 25;

static FIRM: LazyLock<Regex> =
    LazyLock::new(|| cue("never|always|must|from now on|do not|don['’]t|no circumstances|allergic|only"));
/// Rules that are worded like any other order.
static PREFERS: LazyLock<Regex> = LazyLock::new(|| {
    cue(
        "^(?:please )?(?:use|prefer) .{1,40}(?:, not| instead of| rather than)|(?:ask|with) me (?:before|first)",
    )
});
static RETRACTS: LazyLock<Regex> = LazyLock::new(|| {
    cue(
        "^(?:[a-z]+[,.!]? ){0,2}(?:scratch that|never ?mind|forget (?:that|it)|on second thought|changed my mind)",
    )
});

#[derive(Default)]
pub struct Message {
    /// The sentences that state what is wanted.
    pub gist: String,
    pub rules: Vec<String>,
    pub asks: bool,
    /// It takes back the request before it.
    pub retracts: bool,
    pub(super) details: Vec<Statement>,
}

impl Message {
    pub fn read(words: &str) -> Self {
        let mut said = statements(words, Role::User);
        let is_marker = |text: &str| !text.contains(' ') && text.starts_with(['#', '[', '<']);
        said.retain(|statement| statement.kind != Kind::Filler && !is_marker(&statement.text));
        let is_short = said.iter().map(|statement| statement.text.len()).sum::<usize>() <= SHORT_REQUEST;
        let mut message = Self { retracts: RETRACTS.is_match(words), ..Self::default() };
        let (count, mut openers, mut asks) = (said.len(), 0, 0);
        for (at, statement) in said.into_iter().enumerate() {
            let text = &statement.text;
            // A long message is mostly pasted, and its writer's own words are at the ends.
            let is_own = !statement.is_aside && (at < 10 || at + 2 >= count);
            let is_heading = text.ends_with(':') && statement.kind != Kind::Request;
            let mut is_ask = matches!(statement.kind, Kind::Request | Kind::Question);
            let binds = (statement.kind == Kind::Rule || PREFERS.is_match(text)) && !text.starts_with("//");
            if binds && !is_heading && !message.retracts && (is_own || count <= MOST_SENTENCES) {
                let start = rule_after_request(text);
                message.rules.push(text[start.unwrap_or(0)..].trim_start_matches([',', ';', ' ']).to_owned());
                // "The export must keep its columns" may be all that the user asks for.
                is_ask = start.is_some() || count == 1 && FIRM.find(text).is_none_or(|firm| firm.start() > 0);
                if !is_ask {
                    continue;
                }
            }
            is_ask &= is_short || is_own && asks < 3;
            let is_opener = at == 0 || openers < 3 && is_own && !is_heading;
            if is_short || is_ask || is_opener {
                (asks, openers) = (asks + usize::from(is_ask), openers + usize::from(is_opener));
                let gap = if message.gist.ends_with(char::is_alphanumeric) { ". " } else { " " };
                message.gist.extend([if message.gist.is_empty() { "" } else { gap }, text]);
            } else {
                message.details.push(statement);
            }
        }
        Self { asks: asks > 0, ..message }
    }
}

/// Whether a rule is worded to last.
pub fn is_firm(rule: &str) -> bool {
    FIRM.is_match(rule) || PREFERS.is_match(rule) || RETRACTS.is_match(rule)
}

/// Where the rule starts in a sentence such as "Fix the test, but never skip it".
fn rule_after_request(sentence: &str) -> Option<usize> {
    let joints = [", ", "; ", " but ", " and "].into_iter().filter_map(|joint| sentence.find(joint));
    let first_end = joints.min().filter(|_| PREFERS.find(sentence).is_none_or(|rule| rule.start() > 0))?;
    (cues::classify(&sentence[..first_end], Role::User) == Kind::Request)
        .then(|| FIRM.find_at(sentence, first_end).map_or(first_end, |firm| firm.start()))
}
