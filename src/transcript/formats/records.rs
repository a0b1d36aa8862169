//! A file's bytes as JSON records: the values on its lines, the entries of its list, or its documents.

use std::{
    borrow::Cow,
    cell::Cell,
    fmt,
    io::{self, BufRead, BufReader, Cursor, Read},
    ops::ControlFlow,
};

use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::{
    Deserializer as _,
    de::{self, IgnoredAny, SeqAccess, Visitor},
};
use serde_json::{Deserializer, value::RawValue};

use super::Problem;
use crate::json;

const ZSTD_MAGIC: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];
/// Enough to see how a file is laid out.
const HEAD_BYTES: usize = 64 * 1024;

pub(super) enum Record<'a> {
    /// With the line on which it starts.
    Value(usize, &'a RawValue),
    Broken(Problem),
    EndOfList,
}

/// Why the rest of a file is out of reach.
pub(super) enum Stop {
    Unreadable(io::Error),
    Syntax(Problem),
}

impl From<io::Error> for Stop {
    fn from(cause: io::Error) -> Self {
        Self::Unreadable(cause)
    }
}

type Take<'t> = &'t mut dyn FnMut(Record<'_>) -> ControlFlow<()>;

/// Says whether an unfinished last line was left. A first line counts as that only if the file `may_grow`.
pub(super) fn each(file: impl Read, may_grow: bool, take: Take<'_>) -> Result<bool, Stop> {
    let (magic, file) = peek(file, ZSTD_MAGIC.len())?;
    let bytes: Box<dyn Read> =
        if magic == ZSTD_MAGIC { Box::new(zstd::Decoder::new(file)?) } else { Box::new(file) };
    let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes);
    let (head, text) = peek(text, HEAD_BYTES)?;
    let (head, text) = (head.trim_ascii(), BufReader::with_capacity(HEAD_BYTES, text));
    if is_one_value_a_line(head) {
        Ok(lines(text, may_grow, take)?)
    } else {
        stream(text, head.starts_with(b"["), take).map(|()| false)
    }
}

fn peek(mut source: impl Read, length: usize) -> io::Result<(Vec<u8>, impl Read)> {
    let mut head = Vec::new();
    source.by_ref().take(length as u64).read_to_end(&mut head)?;
    Ok((head.clone(), Cursor::new(head).chain(source)))
}

fn is_one_value_a_line(head: &[u8]) -> bool {
    let first_line = head.split(|byte| *byte == b'\n').next().unwrap_or_default();
    let mut values = Deserializer::from_slice(head).into_iter::<IgnoredAny>();
    match values.next() {
        _ if matches!(first_line.trim_ascii(), b"{" | b"[") => false,
        // A damaged first line of a log fails at its own end, or at the start of the next.
        Some(Err(error)) if error.is_syntax() => error.line() <= 2,
        _ if head.starts_with(b"[") => false,
        Some(Ok(_)) => values.byte_offset() <= first_line.len(),
        _ => first_line.len() == head.len(),
    }
}

fn lines(mut text: impl BufRead, may_grow: bool, take: Take<'_>) -> io::Result<bool> {
    let mut bytes = Vec::new();
    for line in 1.. {
        bytes.clear();
        if text.read_until(b'\n', &mut bytes)? == 0 {
            break;
        }
        let decoded = str::from_utf8(&bytes).map_or_else(|_| String::from_utf8_lossy(&bytes), Cow::Borrowed);
        // Files that were joined keep their byte-order marks.
        let repaired = json::replace_broken_escapes(decoded.trim_start_matches('\u{feff}').trim_ascii_end());
        let mut reason = matches!(decoded, Cow::Owned(_))
            .then(|| "not UTF-8, so some characters were replaced; save the file as UTF-8".to_owned());
        for value in Deserializer::from_str(&repaired).into_iter() {
            match value {
                Ok(value) if take(Record::Value(line, value)).is_break() => return Ok(false),
                Ok(_) => {}
                Err(error) if error.is_eof() && !bytes.ends_with(b"\n") && (may_grow || line > 1) => {
                    return Ok(true);
                }
                Err(error) => {
                    reason = Some(not_json(&error));
                    break;
                }
            }
        }
        if reason.is_some_and(|reason| take(Record::Broken(Problem { line: Some(line), reason })).is_break())
        {
            break;
        }
    }
    Ok(false)
}

fn stream(text: impl BufRead, is_list: bool, take: Take<'_>) -> Result<(), Stop> {
    let line = Cell::new(1);
    let mut json = Deserializer::from_reader(Counted { text, line: &line });
    let mut entries = Entries { line: &line, take, stopped: false };
    // `end` fails while there is more to read.
    while !entries.stopped && json.end().is_err() {
        let outcome = if is_list {
            json.deserialize_seq(&mut entries)
        } else {
            serde::Deserialize::deserialize(&mut json).map(|value| entries.pass(value))
        };
        match outcome {
            Err(error) if error.is_io() => return Err(Stop::Unreadable(error.into())),
            Err(error) if !entries.stopped => {
                return Err(Stop::Syntax(Problem { line: Some(error.line()), reason: not_json(&error) }));
            }
            _ => {}
        }
    }
    Ok(())
}

fn not_json(error: &serde_json::Error) -> String {
    match json::reason(error) {
        reason if reason.contains("unicode code point") => "not UTF-8; save the file as UTF-8".into(),
        reason => format!("not valid JSON at column {}: {reason}", error.column()),
    }
}

/// serde_json reads byte by byte, so `line` is where it stands.
struct Counted<'l, R> {
    text: R,
    line: &'l Cell<usize>,
}

impl<R: Read> Read for Counted<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.text.read(buffer)?;
        self.line.set(self.line.get() + line_breaks(&buffer[..length]));
        Ok(length)
    }
}

fn line_breaks(bytes: &[u8]) -> usize {
    bytes.iter().filter(|byte| **byte == b'\n').count()
}

struct Entries<'l, 't> {
    line: &'l Cell<usize>,
    take: Take<'t>,
    stopped: bool,
}

impl Entries<'_, '_> {
    fn pass(&mut self, value: Box<RawValue>) {
        let line = self.line.get() - line_breaks(value.get().as_bytes());
        let repaired = match json::replace_broken_escapes(value.get()) {
            Cow::Owned(repaired) => RawValue::from_string(repaired).ok(),
            Cow::Borrowed(_) => None,
        };
        self.stopped = (self.take)(Record::Value(line, &repaired.unwrap_or(value))).is_break();
    }
}

impl<'de> Visitor<'de> for &mut Entries<'_, '_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("another list")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<(), A::Error> {
        while let Some(value) = list.next_element()? {
            self.pass(value);
            if self.stopped {
                return Err(de::Error::custom("stopped"));
            }
        }
        self.stopped = (self.take)(Record::EndOfList).is_break();
        Ok(())
    }
}
