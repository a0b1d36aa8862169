//! The location of a tool's output in its message's JSON, so that one line can replace it and all else stays
//! exact.

use std::ops::Range;

use serde_json::value::RawValue;

/// The bytes of a tool's output. It holds memory addresses, and so is valid only beside the text that it was
/// read from.
#[derive(Clone, Debug, PartialEq)]
pub struct TextSlot {
    bytes: Range<usize>,
    /// The JSON before and after a string that makes it an output in this format.
    wrapping: [&'static str; 2],
}

impl TextSlot {
    pub(super) const BARE: [&str; 2] = ["", ""];

    pub(super) fn of(output: &RawValue, wrapping: [&'static str; 2]) -> Self {
        let start = output.get().as_ptr().addr();
        Self { bytes: start..start + output.get().len(), wrapping }
    }

    /// Makes the slot relative to `message`, which it was read from. From then on it fits any copy.
    pub fn within(&self, message: &RawValue) -> Self {
        let start = message.get().as_ptr().addr();
        Self { bytes: self.bytes.start - start..self.bytes.end - start, ..*self }
    }

    /// Replaces the output with `line`. Fill a message's slots from the last to the first.
    pub fn fill(&self, message: &mut String, line: &str) {
        let [before, after] = self.wrapping;
        message.replace_range(self.bytes.clone(), &format!("{before}{}{after}", serde_json::json!(line)));
    }
}
