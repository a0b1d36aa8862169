//! Turn keys: the fingerprints and content hashes by which a resent turn is recognized.

use rustc_hash::FxBuildHasher;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    events,
    model::{Digest, Part, PartKind, Role, Time, Turn},
    text::MASK,
    transcript::{script_events, wrappers},
};

/// Providers make ids at least this long at random. Shorter ones, such as `call_1`, are often reused.
const MIN_UNIQUE_ID_CHARS: usize = 16;

/// What alignment knows of a turn: its role, time and hashes, but no text.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TurnKey {
    /// A hash that is equal for turns with the same role, speaker, time and text.
    pub fingerprint: i64,
    pub role: Role,
    pub time: Option<Time>,
    /// `None` where the text was not read, since the fingerprint was enough.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) content: Option<Content>,
}

/// The part of a [`TurnKey`] that takes reading the turn's text.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Content {
    /// Empty for a harness's own text, and for a turn without any text.
    pub pieces: Vec<Piece>,
    /// The fingerprint of the turn as it reads today. The stored one may be a lineage, or be of the turn under
    /// other masking rules.
    #[serde(skip)]
    pub own_fingerprint: i64,
    #[serde(skip)]
    pub takes_back: usize,
    /// A hash of each line of its parts.
    #[serde(skip)]
    pub lines: Vec<u64>,
    /// The turn says that the agent was stopped.
    #[serde(skip)]
    pub is_stop_notice: bool,
    /// The turn stands for an output that the agent keeps in a file.
    #[serde(skip)]
    pub is_preview: bool,
}

/// One thing that was said, called or returned. A log and a request group these into different
/// turns and wrap them differently, so they are what the two have in common.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Piece {
    /// Its index among the turn's parts.
    pub part: usize,
    pub kind: PieceKind,
    /// A hash of its id if that is unique, or else of its content.
    pub hash: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum PieceKind {
    /// What the user entered.
    Request,
    /// What the agent said.
    Reply,
    /// A call or a result.
    Tool { has_unique_id: bool },
}

impl TurnKey {
    pub fn new(fingerprint: i64, role: Role, time: Option<Time>) -> Self {
        Self { fingerprint, role, time, content: None }
    }

    /// Adds what only the text of the key's `turn` can tell.
    pub fn read_content(&mut self, turn: &Turn) {
        let lines = turn.parts.iter().flat_map(|part| part.of(&turn.text).lines());
        // A mask at a line's end may be an agent's own placeholder, which its log's reader leaves out.
        let lines = lines.map(|line| line.trim_end_matches(MASK).trim()).filter(|line| !line.is_empty());
        self.content = Some(Content {
            pieces: turn
                .parts
                .iter()
                .enumerate()
                .filter_map(|(at, part)| read_piece(turn, at, part))
                .collect(),
            own_fingerprint: turn.fingerprint(),
            takes_back: turn.takes_back().unwrap_or(0),
            lines: lines.map(|line| std::hash::BuildHasher::hash_one(&FxBuildHasher, line)).collect(),
            is_stop_notice: turn.role == Role::System && events::is_stop_notice(&turn.text),
            is_preview: turn.role == Role::Tool && turn.text.contains(wrappers::PREVIEW),
        });
    }

    /// Reduces a user's turn to its role, because a short text could be guessed from its hash.
    pub fn without_user_text(self) -> Self {
        if self.role == Role::User { Self::new(0, Role::User, None) } else { self }
    }

    pub(super) fn is_same_turn(&self, other: &Self) -> bool {
        let own =
            |key: &Self| key.content.as_ref().map_or(key.fingerprint, |content| content.own_fingerprint);
        self.fingerprint == other.fingerprint || own(self) == own(other)
    }

    pub(super) fn pieces(&self) -> &[Piece] {
        self.content.as_ref().map_or(&[], |content| &content.pieces)
    }

    pub(super) fn is_request(&self) -> bool {
        self.pieces().iter().any(|piece| piece.kind == PieceKind::Request)
    }

    /// Whether one turn comes from a log and the other from a request. Logs date their turns and requests do
    /// not.
    pub(super) fn is_from_other_source(&self, other: &Self) -> bool {
        self.time.is_some() != other.time.is_some()
    }
}

fn read_piece(turn: &Turn, at: usize, part: &Part) -> Option<Piece> {
    let text = part.of(&turn.text);
    let of_tool = |label: &str, id: &Option<String>, content: &dyn Fn() -> i64| {
        let unique_id = id.as_deref().filter(|id| id.len() >= MIN_UNIQUE_ID_CHARS);
        let hash = unique_id.map_or_else(content, |id| Digest::default().text(label).text(id).short());
        (PieceKind::Tool { has_unique_id: unique_id.is_some() }, hash)
    };
    let (kind, hash) = match (part.kind(), turn.role) {
        (PartKind::Call(id, _), _) => of_tool("call", id, &|| content_hash(turn, part, text)),
        (PartKind::Result(id, _), _) => of_tool("result", id, &|| {
            let (printed, _) = script_events::split(text);
            content_hash(turn, part, wrappers::trim(printed, "system-reminder"))
        }),
        (PartKind::Text, Role::User) => {
            (PieceKind::Request, content_hash(turn, part, &events::entered_in(text)?))
        }
        (PartKind::Text, Role::Assistant) if !text.trim().is_empty() => {
            (PieceKind::Reply, content_hash(turn, part, text))
        }
        _ => return None,
    };
    Some(Piece { part: at, kind, hash })
}

/// A hash of each part that has any text. They are equal for an answer and for what a client makes
/// of it, which may lay it out anew, regroup it and drop its ids.
pub fn content_hashes(turn: &Turn) -> Vec<i64> {
    let is_empty =
        |part: &Part| !matches!(part.kind(), PartKind::Call(..)) && part.of(&turn.text).trim().is_empty();
    let parts = turn.parts.iter().filter(|part| !is_empty(part));
    parts.map(|part| content_hash(turn, part, part.of(&turn.text))).collect()
}

fn content_hash(turn: &Turn, part: &Part, text: &str) -> i64 {
    let without_space = || text.split_whitespace().collect::<String>();
    let digest = Digest::default();
    let digest = match part.kind() {
        PartKind::Call(_, tool) => {
            let text = if text.is_empty() { "{}" } else { text };
            let mut arguments = serde_json::from_str(text).unwrap_or_else(|_| Value::from(text));
            arguments.sort_all_objects();
            digest.text("call").text(tool).json(&arguments)
        }
        PartKind::Result(..) => digest.text("result").text(&without_space()),
        _ if turn.role == Role::User => digest.text("user").json(&turn.name).text(&without_space()),
        _ => digest.text(turn.role.as_str()).text(&without_space()),
    };
    digest.short()
}
