//! Server-sent events, read as <https://html.spec.whatwg.org/multipage/server-sent-events.html> says.
//!
//! The `sse-stream` crate fails on what the standard says to ignore, such as an unknown field, and loses a
//! last event that no blank line follows.

use std::mem::take;

#[derive(Debug, Default, PartialEq)]
pub(super) struct SseEvent {
    /// The event's name. Empty if it has none.
    pub name: String,
    pub data: String,
}

/// Parses a stream's bytes, which come in pieces that may end anywhere.
#[derive(Default)]
pub(super) struct SseParser {
    line: Vec<u8>,
    event: SseEvent,
    is_past_first_line: bool,
    /// A line feed that comes next belongs to the line break before it.
    follows_carriage_return: bool,
}

impl SseParser {
    /// The events that these bytes complete.
    pub fn feed(&mut self, bytes: &[u8]) -> Vec<SseEvent> {
        let mut events = Vec::new();
        for piece in bytes.split_inclusive(|byte| matches!(byte, b'\n' | b'\r')) {
            match piece {
                b"\n" if self.follows_carriage_return => {}
                [rest @ .., b'\n' | b'\r'] => {
                    self.line.extend_from_slice(rest);
                    events.extend(self.end_line());
                }
                unfinished => self.line.extend_from_slice(unfinished),
            }
            self.follows_carriage_return = piece.ends_with(b"\r");
        }
        events
    }

    /// The last event, if the stream has ended without a blank line.
    pub fn finish(&mut self) -> Option<SseEvent> {
        self.end_line().or_else(|| self.end_line())
    }

    fn end_line(&mut self) -> Option<SseEvent> {
        let bytes = take(&mut self.line);
        let line = String::from_utf8_lossy(&bytes);
        let line = line.strip_prefix('\u{feff}').filter(|_| !self.is_past_first_line).unwrap_or(&line);
        self.is_past_first_line = true;
        if line.is_empty() {
            let mut event = take(&mut self.event);
            // Each `data` line has added a line feed. An event without any is dropped.
            return event.data.pop().map(|_| event);
        }
        let (field, value) = line.split_once(':').unwrap_or((line, ""));
        let value = value.strip_prefix(' ').unwrap_or(value);
        match field {
            "data" => self.event.data.extend([value, "\n"]),
            "event" => self.event.name = value.to_owned(),
            _ => {}
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::{SseEvent, SseParser};

    #[test]
    fn a_stream_gives_the_same_events_wherever_it_is_split() {
        let lines = [
            "\u{feff}data: café",
            "data:  indented",
            "data",
            ": a comment",
            "",
            "event: unsent",
            "",
            "event: first",
            "event:second",
            "retry: soon",
            "unknown: field",
            "\u{feff}data: no field",
            "data:{\"a\": 1}",
            "",
            "",
            "data: last",
        ];
        let expected = [("", "café\n indented\n"), ("second", "{\"a\": 1}"), ("", "last")]
            .map(|(name, data)| SseEvent { name: name.into(), data: data.into() });
        for line_break in ["\n", "\r", "\r\n"] {
            for breaks_at_end in 0..3 {
                let stream = (lines.join(line_break) + &line_break.repeat(breaks_at_end)).into_bytes();
                let halves = (0..=stream.len()).map(|at| vec![&stream[..at], &[], &stream[at..]]);
                for pieces in halves.chain([stream.chunks(1).collect()]) {
                    let mut parser = SseParser::default();
                    let mut events: Vec<_> = pieces.iter().flat_map(|piece| parser.feed(piece)).collect();
                    events.extend(parser.finish());
                    assert_eq!(events, expected, "{pieces:?}");
                }
            }
        }
    }
}
