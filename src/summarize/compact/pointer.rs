//! Writing and parsing the line that stands for a cleared tool result.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::json;

use crate::{events, model::ItemId, transcript::Block};

pub(super) const BY_TOOL: &str = ". session_expand has it:";

/// The memory and the position of the stored turn that has a cleared result.
pub(super) struct Pointer {
    pub memory: ItemId,
    pub position: usize,
}

impl Pointer {
    pub(super) fn line(&self, what: &str) -> String {
        format!(
            "[Cleared: {what}{BY_TOOL} session_id {}, message_index {}]",
            json!(self.memory),
            self.position
        )
    }

    /// Parses a result's `content`; `None` unless it is such a line.
    pub fn read(content: &[Block]) -> Option<Self> {
        static LINE: LazyLock<Regex> = LazyLock::new(|| {
            events::pattern(
                r#"^\[Cleared: .*\. (?:session_expand|recap) has it: session_id (".*"), message_index ([0-9]+)\]$"#,
            )
        });
        let [Block::Text(text)] = content else { return None };
        let line = LINE.captures(text)?;
        Some(Self { memory: serde_json::from_str(&line[1]).ok()?, position: line[2].parse().ok()? })
    }
}
