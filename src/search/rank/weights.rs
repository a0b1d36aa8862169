//! The ranking weights: every number that ranking depends on, but for how near two dates are. The `--help` of
//! the benchmarks `search-locomo`, `search-qmsum` and `search-paraphrases` says how they were chosen, as in
//! `cargo bench --bench measure -- search-locomo --help`.

use crate::{
    search::{
        index::Voice,
        query::{Purpose, QueryTerm},
    },
    text::terms::Kind,
};

/// The ranking features of one turn. Words are scored with BM25. Meanings are cosines.
#[derive(Clone, Copy, Debug, Default)]
pub struct Signals {
    pub own_words: f32,
    pub near_words: f32,
    pub passage_words: f32,
    pub asked_words: f32,
    pub session_words: f32,
    pub pair_words: f32,
    pub topic_words: f32,
    pub root_words: f32,
    pub speaker: f32,
    pub speaker_present: f32,
    pub date: f32,
    pub mentions_time: f32,
    pub length: f32,
    pub is_statement: f32,
    pub spoken: f32,
    pub own_meaning: f32,
    pub topic_meaning: f32,
    pub session_meaning: f32,
    /// For a session with tool calls: see [`aboutness`].
    pub aboutness: f32,
    /// Also for such a session: the largest share of the query that one of its turns says, to the fourth
    /// power.
    pub whole_query: f32,
    pub subagent: f32,
}

impl Signals {
    /// The weighted sum of the signals.
    pub fn score(&self) -> f32 {
        let weighted = [
            // The turn's words are also counted in the three wider circles, so they weigh more than it seems.
            (0.20, self.own_words),
            // An answer seldom repeats the words around it, and a subject takes several turns.
            (0.14, self.near_words),
            (0.07, self.passage_words),
            // The words of a question describe the turn that answers it.
            (0.15, self.asked_words),
            // A vague memory's words are spread over its session.
            (0.50, self.session_words),
            // Words that it keeps together were probably said together.
            (0.40, self.pair_words),
            // Title, keywords and summary only add: as a gate they would lose what they left out.
            // They add little, since their words are mostly the turns' own, counted already.
            (0.02, self.topic_words),
            (0.02, self.root_words),
            // "What did Ana buy" is answered by Ana, who does not say her own name.
            (3.0, self.speaker),
            (3.0, self.speaker_present),
            // Whoever names a day is nearly sure of it.
            (8.0, self.date),
            // "When" is answered by a turn that says "yesterday" or "on Friday".
            (2.0, self.mentions_time),
            // A longer turn holds more facts, a statement more than a question, and what was said
            // more than the tool output that repeats its words.
            (0.5, self.length),
            (0.8, self.is_statement),
            (0.5, self.spoken),
            // Meaning tips the scale between matches, and finds a paraphrase where no word does.
            (4.5, self.own_meaning),
            (0.5, self.topic_meaning),
            (3.5, self.session_meaning),
            // People remember a session with tool calls by what it was about, and not by one of its turns.
            (10.0, self.aboutness),
            // Unless they remember one turn's words.
            (12.0, self.whole_query),
            // A subagent or a reviewer repeats its parent's words, and the parent is what people look for.
            (-4.0, self.subagent),
        ];
        weighted.iter().map(|(weight, signal)| weight * signal).sum()
    }
}

/// How much a session is about the query, from the highest and the mean cosine of its key passages. The mean
/// keeps a long session from winning by its length. It is about 0 for a session that was meant, so that
/// chats, which have no such passages, compete fairly.
pub fn aboutness(highest: f32, mean: f32) -> f32 {
    (highest - 0.42) + 2.0 * (mean - 0.26)
}

/// The mean cosine of a session's key passages is about this share of the highest.
pub const MEAN_OF_HIGHEST: f32 = 0.6;

/// The bonus for each phrase that a turn has. With ten times the query's weight added, it is more than the
/// signals can add up to.
pub const EXACT_MATCH: f32 = 100.0;

/// BM25's usual saturation: the first mention of a word counts most.
pub const K1: f32 = 1.2;
/// How much length counts against a turn, a node and a session. Turns differ most in length for
/// reasons that say nothing of their subject.
pub const TURN_LENGTH: f32 = 0.5;
pub const NODE_LENGTH: f32 = 0.75;
pub const SESSION_LENGTH: f32 = 0.75;
/// How many turns on each side count for `near_words` and `passage_words`: an exchange, and a stretch of
/// talk.
pub const NEAR_TURNS: u32 = 2;
pub const PASSAGE_TURNS: u32 = 5;
/// How many positions apart the words of a pair may be: two stop words may stand between them.
pub const PAIR_DISTANCE: u32 = 3;
/// Below this sum of term weights, a turn's length and style count for less. Among few turns every word has a
/// low idf, and those signals would drown the words.
pub const FULL_QUERY_WEIGHT: f32 = 4.0;
/// Beyond this many terms, length is logs and code, and promises no more.
pub const FULL_TURN: u32 = 60;
/// The confidence in a speaker named by only a part of the name, who may not be meant at all.
pub const PART_OF_A_NAME: f32 = 0.5;
/// The weight of a speaker's name as a term. In a text it is mostly someone else addressing them.
pub const NAME_AS_WORD: f32 = 0.2;
/// Unrelated texts seldom reach this cosine, so above it meaning alone makes a hit.
pub const MIN_RELATED_COSINE: f32 = 0.27;
/// How many of the best items by a rough score are scored in full. Two thirds as many results lead every
/// answer.
pub const SHORTLIST: usize = 24;
/// The rough score knows nothing of turns' vectors, so with vectors it must leave more in.
pub const SHORTLIST_WITH_VECTORS: usize = 48;
/// The shortlist for the results after those: half as many again as the largest `top_k`.
pub const LONG_LIST: usize = 150;

/// A result is weak if the passage around its best turn has less of the query's weight than this, and its
/// cosine is lower than the other.
pub const GOOD_SHARE: f32 = 0.45;
pub const GOOD_COSINE: f32 = 0.5;
/// A session with tool calls is weak unless its best turn alone has this much, or it [`is_about`] the query.
pub const GOOD_SHARE_OF_ONE_TURN: f32 = 0.8;

/// Whether a session is about the query. `words` is its score for words, as a share of the query's weight.
pub fn is_about(aboutness: f32, words: f32) -> bool {
    aboutness + 1.33 * words >= 0.24
}

/// An answer is weak if its first result is, and also the chats among so many of its first.
pub const JUDGED_ITEMS: usize = 3;

/// From this closeness on, a query that names only a date finds a session.
pub const NEAR_A_DATE: f32 = 0.25;

/// The signal for a turn's length, which is `terms`.
pub fn length(terms: u32) -> f32 {
    (1.0 + terms.min(FULL_TURN) as f32).ln()
}

/// What one mention counts for. A file that was only read says little of what a session was about.
pub fn of_voice(voice: Voice) -> f32 {
    match voice {
        Voice::Said => 1.0,
        Voice::Done => 0.25,
        Voice::Seen => 0.0625,
    }
}

/// The boost of a query term, which multiplies its idf.
pub fn of_term(term: &QueryTerm) -> f32 {
    // The pieces of a symbol find it when it is half remembered, but the whole must win.
    let of_kind = if term.kind == Kind::Part { 0.5 } else { 1.0 };
    // The word may have been meant as it was typed.
    let of_kind = if term.is_guessed { 0.8 * of_kind } else { of_kind };
    // "Discuss" is about the asking, and a date mostly about the timestamp.
    if term.purpose == Purpose::Subject { of_kind } else { 0.3 * of_kind }
}

pub fn idf(doc_freq: usize, all: usize) -> f32 {
    let doc_freq = doc_freq.min(all) as f32;
    (1.0 + (all as f32 - doc_freq + 0.5) / (doc_freq + 0.5)).ln()
}

/// BM25's saturation of a term frequency. `count` is already divided by the length factor of its text.
pub fn saturate(count: f32) -> f32 {
    count * (K1 + 1.0) / (count + K1)
}
