//! Every number that ranking depends on.

use crate::text::terms::Kind;

/// BM25's usual saturation: the first mention of a word counts most.
pub const K1: f32 = 1.2;
/// How much length counts against a turn, a node, and a topic or session.
pub const TURN_LENGTH: f32 = 0.5;
pub const NODE_LENGTH: f32 = 0.75;
pub const SESSION_LENGTH: f32 = 0.75;

/// The turn's own words are the unit, with weight 1. These add to them:
///
/// the turns next to it, since an answer seldom repeats the words of its question;
pub const NEAR: f32 = 1.0;
pub const NEAR_TURNS: u32 = 1;
/// the passage around it, since a subject is discussed over several turns;
pub const PASSAGE: f32 = 1.0;
pub const PASSAGE_TURNS: u32 = 5;
/// the whole session, since a query's words are often spread over it;
pub const SESSION: f32 = 1.0;
/// the title, keywords and summary of its topic, and of its root. Summaries only add: as a gate
/// they would lose what they left out.
pub const TOPIC_SUMMARY: f32 = 0.3;
pub const ROOT_SUMMARY: f32 = 0.2;
/// A node that matches where none of its turns does is worth about a matching turn.
pub const SUMMARY_ALONE: f32 = 1.0;

/// A query with this many terms is a question, whose answer may be the turn beside a match.
pub const TERMS_OF_A_QUESTION: usize = 3;
/// The best items by turn, session and summary are scored in full; at least this many.
pub const SHORTLIST: usize = 48;

pub fn of_term(kind: Kind) -> f32 {
    match kind {
        // The pieces of a symbol find it when it is half remembered, but the whole must win.
        Kind::Part => 0.5,
        Kind::Word | Kind::StopWord | Kind::Glyph | Kind::Pair | Kind::Compound => 1.0,
    }
}
