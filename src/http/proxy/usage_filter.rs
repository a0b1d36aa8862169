//! Taking out of a chat stream the usage that recap has asked for, and its client has not.

use std::sync::LazyLock;

use axum::body::Bytes;
use regex::bytes::Regex;
use serde_json::Value;

/// The longest line that is held back. A longer one is no count, and passes in pieces.
const MAX_LINE_BYTES: usize = 1 << 20;

/// Removes the usage from a chat stream. It hands on whole lines, which a client needs anyway.
#[derive(Default)]
pub(super) struct UsageFilter {
    unfinished: Vec<u8>,
    /// The blank line that comes next would end an event that was left out.
    drops_blank: bool,
}

impl UsageFilter {
    pub fn pass(&mut self, bytes: &[u8]) -> Bytes {
        static NULL_USAGE: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r#", ?"usage": ?null"#).expect("a valid pattern"));
        let mut passed = Vec::new();
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            self.unfinished.extend_from_slice(piece);
            if piece.ends_with(b"\n") || self.unfinished.len() > MAX_LINE_BYTES {
                let line = std::mem::take(&mut self.unfinished);
                let ends_dropped = self.drops_blank && line.trim_ascii().is_empty();
                self.drops_blank = is_only_usage(&line);
                if !ends_dropped && !self.drops_blank {
                    passed.extend_from_slice(&NULL_USAGE.replace(&line, b""));
                }
            }
        }
        passed.into()
    }

    /// What is left when the stream ends.
    pub fn finish(&mut self) -> Bytes {
        Some(std::mem::take(&mut self.unfinished))
            .filter(|line| !is_only_usage(line))
            .unwrap_or_default()
            .into()
    }
}

fn is_only_usage(line: &[u8]) -> bool {
    let chunk = line.strip_prefix(b"data:").and_then(|data| serde_json::from_slice::<Value>(data).ok());
    chunk.is_some_and(|chunk| {
        chunk["usage"].is_object() && chunk["choices"][0].is_null() && chunk["error"].is_null()
    })
}
