//! Classifying a sentence by its wording, as a request, rule, decision, outcome or question.
//!
//! The cues are English. A sentence in another language is a question or a plain statement.

use std::sync::LazyLock;

use regex::{RegexSet, RegexSetBuilder};
use rustc_hash::FxHashSet;

use crate::{model::Role, text::terms::is_stop_word};

/// What a sentence does in a conversation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Something that a person wants done.
    Request,
    /// A constraint or preference that keeps applying.
    Rule,
    Decision,
    /// Something that was done, found or failed.
    Outcome,
    /// Work that is announced or still to do.
    Open,
    Question,
    Plain,
    /// A pleasantry, or words without content.
    Filler,
}

const LEAD_IN: &str = r"^(?:(?:ok|okay|yes|no|now|also|and|but|so|then|next|first|finally|just|actually|great|thanks|hi|hey|hello)[,!]? )*";

const IMPERATIVE_VERBS: &str = "add|analy[sz]e|book|build|bump|calculate|cancel|change|check|clean|commit|compare|convert|\
    create|debug|delete|deploy|describe|design|draft|exchange|explain|find|fix|generate|give|help|implement|improve|\
    install|investigate|list|look|make|merge|migrate|move|open|plan|push|read|recommend|refactor|remove|rename|\
    replace|research|return|revert|review|rewrite|run|search|send|set|show|suggest|summari[sz]e|switch|tell|test|\
    translate|try|update|upgrade|use|verify|write";

const PLEASANTRY: &str = r"(?:anything|something) else (?:i|you|that|we|to)|let me know (?:if|how|what|when)|feel free to|don't hesitate|^(?:please )?let me know\W*$|you're (?:very )?welcome|^(?:\w+,? )?(?:thanks|thank you)(?: \w+){0,2} for |have a (?:\w+ )?(?:day|trip|flight|night|weekend)|how (?:can|may) i (?:help|assist)|^(?:i'd be|i'm|i am) (?:happy|glad) (?:to|i could) (?:help|assist)|^i can (?:help|assist) (?:you )?with|^i (?:apologi[sz]e|appreciate|understand your)|^(?:nice|good|great) to (?:meet|see|hear|chat|talk)|how are you|^you're (?:absolutely )?right|hope (?:this|that) helps|^\[[^\]]*\]$";
/// Sympathy, good wishes and goodbyes.
const COURTESY: &str = r"^(?:i'm |i am |we're )?(?:\w+ )?(?:sorry|apologies) (?:to hear|for|about|that)|^i (?:\w+ly |do )?(?:apologi[sz]e|hope (?:you|every|this|that|the|there|it))|^i (?:\w+ly )?understand(?:\W*$| (?:how|the \w+ion|that this))|^you too\b|^(?:safe travels|take care|good luck|best of luck|enjoy (?:your|the))|^i(?:'ll| will) (?:\w+ ){0,6}(?:get back to you|reach out|be in touch|call back|contact you)|^(?:thanks|thank you)(?: \w+){0,2}[.!]|^that(?:'s| is| will be|'ll be) (?:all|everything)(?: for now| i need\w*)?[,.!]|^(?:i'm |i am )?glad (?:i|we|to|that|you|it)\b";
const RULE: &str = r"\b(?:must|mustn't|make sure|be sure to|from now on|under no circumstances|no (?:more|later) than|(?:is|are) not allowed|i prefer|i'm allergic|i am allergic|remember (?:that|to)|should (?:never|always|not)|shouldn't|budget is|deadline is)\b|(?:^|[,;:] |please |but |and )(?:never|always|do not|don't|avoid|only use|keep) (?:\w+)";
const DECISION: &str = r"\b(?:decided|agreed|decision is|settled on|opted|chose|(?:go|going|went|stick|sticking) with|let's (?:use|go for|keep|take|make|do|stick)|we(?:'ll| will|'re going to|'re gonna| are going to) (?:use|go for|go with|keep|make|drop|omit|skip|switch)|the plan is|i recommend)\b";
const OPEN: &str = r"\b(?:todo|to-do|next steps?|still (?:needs?|have to|has to|fail\w*|missing|open|pending)|not yet|remains? to|follow[- ]up|blocked (?:on|by)|waiting (?:on|for)|(?:haven't|hasn't|have not|has not) (?:yet|been)|action items?)\b|^remaining\b";
const INTENT: &str = r"(?:let me|let's|i'll|i will|i'm going to|i am going to|we'll|we will|(?:i|we) (?:\w+ )?(?:need|have) to|we should)\b";
const OUTCOME: &str = r"\b(?:(?:has|have) (?:now |all )?been (?:\w+ly )?(?:\w+ed|\w+en|made|sent|set|built)|successfully|(?:is|are) now|now (?:\w+s|pass|work)|(?:tests?|checks?|build|lint) (?:\w+ )?(?:pass(?:es|ed)?|fail(?:s|ed)?|succeed\w*)|root cause|caused by|turn(?:s|ed) out|the (?:problem|issue|bug|cause|fix) (?:is|was)|(?:is|are) (?:done|complete|fixed|ready|confirmed)|(?:was|were) (?:\w+ed|sent)|unable to|cannot be|can't be|could not|couldn't)\b";
const REFUSAL: &str = r"\b(?:(?:i|we) (?:cannot|can't|won't be able)|not (?:allowed|eligible|permitted|possible|able to)|(?:does|do)(?: not|n't) (?:allow|permit|qualify))\b";
const PAST_ACTION: &str = r"(?:i|we)(?:'ve| have)? (?:also |just |now )?(?:\w{2,}[^e\W]ed|found|made|wrote|written|ran|built|sent|set up)\b|(?:done|found|wrote|built|ran|\w{2,}[^e\W]ed)(?:[.:!]| (?:the|a|an|all|it|and|in|as|to|`|\d))";
const POLITE_REQUEST: &str = r"\b(?:please|(?:can|could|would|will) (?:you|we)|i(?:'d| would)(?: \w+)? (?:like|love) (?:to|you|a|an|some)|i (?:\w+ )?(?:want|need)|i'm (?:looking|trying|hoping) (?:to|for)|help me|how (?:do|can|should) i)\b";

/// All cue patterns, in the order in which `classify` destructures their matches.
static CUES: LazyLock<RegexSet> = LazyLock::new(|| {
    let leading = |cue: &str| format!("{LEAD_IN}(?:{cue})");
    let command = leading(&format!("(?:{IMPERATIVE_VERBS}) "));
    let pleasantry = format!("{PLEASANTRY}|{COURTESY}");
    let outcome = format!("{OUTCOME}|{REFUSAL}");
    let patterns = [
        &pleasantry,
        RULE,
        DECISION,
        OPEN,
        &leading(INTENT),
        &outcome,
        &leading(PAST_ACTION),
        POLITE_REQUEST,
        &command,
    ];
    // Unicode word boundaries would put every sentence with an accent on the slow engine.
    let ascii = patterns.map(|pattern| pattern.replace(r"\b", r"(?-u:\b)").replace(r"\w", "[a-z0-9_]"));
    let ascii = ascii.map(|pattern| pattern.replace(r"[^e\W]", "[a-df-z]").replace(r"\W", "[^a-z]"));
    RegexSetBuilder::new(ascii).build().expect("the cues are valid patterns")
});

pub fn classify(sentence: &str, role: Role) -> Kind {
    let lower = sentence.to_lowercase().replace('’', "'");
    let mut words = lower.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    if words.all(is_filler_word) {
        return Kind::Filler;
    }
    let found = CUES.matches(&lower);
    let [pleasantry, rule, decision, open, intent, outcome, past_action, polite_request, command] =
        std::array::from_fn(|cue| found.matched(cue));
    let asks = lower.trim_end_matches(['"', ')']).ends_with(['?', '？', '؟']);
    let from_person = role != Role::Assistant;
    match () {
        () if pleasantry && !(from_person && polite_request) => Kind::Filler,
        () if from_person && rule && !asks => Kind::Rule,
        () if decision && !asks => Kind::Decision,
        () if from_person && (polite_request || command) => Kind::Request,
        () if asks || polite_request && lower.contains("please") => Kind::Question,
        () if open || intent => Kind::Open,
        () if outcome || past_action => Kind::Outcome,
        () => Kind::Plain,
    }
}

/// Whether a lower-case word says nothing about the subject: a stop word, or small talk.
pub fn is_filler_word(word: &str) -> bool {
    const SMALL_TALK: &str = "absolutely actually ah ahead alright also amazing anyway awesome basically bye \
        certainly cheers continue cool correct could course definitely done exactly excellent fine get glad go going \
        gonna good goodbye got gotcha great guess haha hello hey hi hmm huh indeed kind kinda know let like lol lot \
        makes maybe mean mhm mm morning much nah nice nope oh ok okay oops perfect please pretty probably proceed \
        quite really right say see sense something sorry sort sounds stuff sure thank thanks thing things think \
        totally uh um understood us wanna welcome well whatever would wow yay yeah yep yes yup";
    static WORDS: LazyLock<FxHashSet<&str>> = LazyLock::new(|| SMALL_TALK.split_whitespace().collect());
    is_stop_word(word) || WORDS.contains(word)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sentences_are_classified_by_what_they_do() {
        for (role, sentence, kind) in [
            (Role::User, "Now add a retry to the uploader.", Kind::Request),
            (Role::User, "Could you move my dentist visit?", Kind::Request),
            (Role::User, "Never touch the billing tables.", Kind::Rule),
            (Role::User, "We decided on Postgres.", Kind::Decision),
            (Role::User, "Why is the sky blue?", Kind::Question),
            (Role::User, "Okay, sounds great, thanks!", Kind::Filler),
            (Role::Assistant, "I added the retry.", Kind::Outcome),
            (Role::Assistant, "Your visit has been moved to Monday.", Kind::Outcome),
            (Role::Assistant, "The migration still needs a review.", Kind::Open),
            (Role::Assistant, "Let me read the config.", Kind::Open),
            (Role::Assistant, "Is there anything else I can do?", Kind::Filler),
            (Role::Assistant, "Der Zug fährt um acht.", Kind::Plain),
            (Role::User, "会议几点开始？", Kind::Question),
        ] {
            assert_eq!(classify(sentence, role), kind, "{sentence}");
        }
    }
}
