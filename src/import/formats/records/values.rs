//! Finding where JSON values end, without parsing them. serde_json would hold each one whole.

use std::io::{self, BufRead};

#[derive(Clone, Copy)]
pub(super) struct LineAndColumn {
    pub line: usize,
    /// How many of the line's bytes lie before.
    pub column: usize,
}

/// Splits a stream of text into JSON values, and counts lines and columns.
pub(super) struct ValueSplitter<R> {
    text: R,
    pub location: LineAndColumn,
}

impl<R: BufRead> ValueSplitter<R> {
    pub fn new(text: R) -> Self {
        Self { text, location: LineAndColumn { line: 1, column: 0 } }
    }

    /// Steps over white space, and gives the byte that follows.
    pub fn peek(&mut self) -> io::Result<Option<u8>> {
        loop {
            let buffer = self.text.fill_buf()?;
            match buffer.len() - buffer.trim_ascii_start().len() {
                0 => return Ok(buffer.first().copied()),
                blanks => self.advance(blanks)?,
            }
        }
    }

    /// Steps over `sign` if it comes next.
    pub fn skip(&mut self, sign: u8) -> io::Result<bool> {
        let is_next = self.peek()? == Some(sign);
        self.advance(usize::from(is_next))?;
        Ok(is_next)
    }

    /// Steps over the value that starts here, and returns at most `max_bytes` of it.
    pub fn next(&mut self, max_bytes: usize) -> io::Result<Vec<u8>> {
        let mut kept = Vec::new();
        let mut scan = JsonScanner::default();
        loop {
            let buffer = self.text.fill_buf()?;
            let end = scan.end_in(buffer);
            let length = end.unwrap_or(buffer.len());
            kept.extend_from_slice(&buffer[..length.min(max_bytes - kept.len())]);
            self.advance(length)?;
            if end.is_some() || length == 0 {
                return Ok(kept);
            }
        }
    }

    fn advance(&mut self, length: usize) -> io::Result<()> {
        let passed = &self.text.fill_buf()?[..length];
        if passed.contains(&b'\n') {
            self.location.line += passed.iter().filter(|byte| **byte == b'\n').count();
            self.location.column = passed.iter().rev().take_while(|byte| **byte != b'\n').count();
        } else {
            self.location.column += length;
        }
        self.text.consume(length);
        Ok(())
    }
}

/// Tracks strings and brackets across buffers, to find the end of one value.
#[derive(Default)]
struct JsonScanner {
    has_begun: bool,
    depth: usize,
    in_string: bool,
    is_escaped: bool,
}

impl JsonScanner {
    /// Where the value ends in `bytes`; `None` if it may go on after them.
    fn end_in(&mut self, bytes: &[u8]) -> Option<usize> {
        let mut at = 0;
        while at < bytes.len() {
            let byte = bytes[at];
            let is_inside = self.in_string || self.depth > 0;
            match byte {
                _ if self.is_escaped => self.is_escaped = false,
                b'\\' if self.in_string => self.is_escaped = true,
                b'"' => self.in_string = !self.in_string,
                _ if self.in_string => {}
                b'[' | b'{' => self.depth += 1,
                b']' | b'}' if is_inside => self.depth -= 1,
                // A number or a word ends only with what follows it.
                b']' | b',' | ..=b' ' if !is_inside && self.has_begun => return Some(at),
                _ => {}
            }
            at += 1;
            self.has_begun = true;
            if is_inside && !self.in_string && self.depth == 0 {
                return Some(at);
            }
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_end_in_the_same_places_however_the_text_arrives() {
        let wanted = [r#"{"a": ["]}\\", "\"}"]}"#, r#""a b""#, "-1.5", "[\n[]\n]", "null"];
        let text = wanted.join(" ,\n");
        for capacity in 1..text.len() {
            let mut values = ValueSplitter::new(io::BufReader::with_capacity(capacity, text.as_bytes()));
            for value in wanted {
                values.peek().unwrap();
                assert_eq!(values.next(100).unwrap(), value.as_bytes());
                values.skip(b',').unwrap();
            }
            assert_eq!((values.peek().unwrap(), values.location.line, values.location.column), (None, 7, 4));
        }
    }
}
