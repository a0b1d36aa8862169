//! Splitting a file into JSON records: the values on its lines, the entries of its list, or its documents. It
//! also decodes zstd and UTF-16.

mod values;

use std::{
    borrow::Cow,
    io::{self, BufRead, BufReader, Cursor, Read},
    ops::ControlFlow,
};

use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::de::IgnoredAny;
use serde_json::{Deserializer, value::RawValue};
use values::{LineAndColumn, ValueSplitter};

use super::{Problem, position::LineStart};
use crate::transcript::json;

const ZSTD_MAGIC: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];
/// How much of a file is looked at to tell JSON Lines from other layouts.
const HEAD_BYTES: usize = 64 * 1024;
/// The largest record that is read. Reading one takes a few times its size, and a small compressed file can
/// hold any size.
pub(super) const MAX_RECORD_BYTES: usize = 100 << 20;
/// The most JSON values in one record. Each costs memory however short it is.
const MAX_VALUES: usize = 5_000_000;

/// One JSON value of a file, a fault in its place, or the end of a top-level list.
pub(super) enum Record<'a> {
    /// A value, with the line on which it starts.
    Value(usize, &'a RawValue),
    Broken(Problem),
    EndOfList,
}

/// Why the rest of a file cannot be read.
pub(super) enum ReadError {
    Unreadable(io::Error),
    Syntax(Problem),
}

impl From<io::Error> for ReadError {
    fn from(cause: io::Error) -> Self {
        Self::Unreadable(cause)
    }
}

/// How the records of a file ended.
#[derive(Default)]
pub(super) struct RecordsEnd {
    /// Whether the last line is still being written, and was left unread.
    pub unfinished: bool,
    /// Where a later import can resume. Only uncompressed JSON Lines in UTF-8 have such a place.
    pub next: Option<LineStart>,
}

pub(super) type OnRecord<'t> = &'t mut dyn FnMut(Record<'_>) -> ControlFlow<()>;

/// Calls `on_record` for each record of `file`. A cut-off first line counts as unfinished, and not as broken,
/// only if the file `may_grow`.
pub(super) fn read_all(
    file: impl Read,
    may_grow: bool,
    on_record: OnRecord<'_>,
) -> Result<RecordsEnd, ReadError> {
    let (magic, file) = peek(file, ZSTD_MAGIC.len())?;
    let bytes: Box<dyn Read> =
        if magic == ZSTD_MAGIC { Box::new(zstd::Decoder::new(file)?) } else { Box::new(file) };
    let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes);
    let (head, text) = peek(text, HEAD_BYTES)?;
    let head = head.trim_ascii();
    let text = BufReader::with_capacity(HEAD_BYTES, text);
    if is_one_value_a_line(head) {
        let (encoding, mark_bytes) = Encoding::for_bom(&magic).unwrap_or((UTF_8, 0));
        let end = read_lines(text, LineStart { offset: mark_bytes as u64, line: 1 }, may_grow, on_record)?;
        Ok(RecordsEnd { next: end.next.filter(|_| magic != ZSTD_MAGIC && encoding == UTF_8), ..end })
    } else {
        read_values(text, head.starts_with(b"["), on_record).map(|()| RecordsEnd::default())
    }
}

/// Calls `on_record` for the remaining lines of a file that is open at `start`.
pub(super) fn read_from(
    file: impl Read,
    start: LineStart,
    on_record: OnRecord<'_>,
) -> Result<RecordsEnd, ReadError> {
    Ok(read_lines(BufReader::with_capacity(HEAD_BYTES, file), start, true, on_record)?)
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

fn read_lines(
    mut text: impl BufRead,
    mut next: LineStart,
    may_grow: bool,
    on_record: OnRecord<'_>,
) -> io::Result<RecordsEnd> {
    loop {
        let start = next;
        let line = next.line;
        let mut bytes = Vec::new();
        if text.by_ref().take(MAX_RECORD_BYTES as u64 + 1).read_until(b'\n', &mut bytes)? == 0 {
            return Ok(RecordsEnd { unfinished: false, next: Some(next) });
        }
        let is_ended = bytes.ends_with(b"\n");
        next = LineStart { offset: start.offset + bytes.len() as u64, line: line + usize::from(is_ended) };
        if bytes.len() > MAX_RECORD_BYTES && !is_ended {
            drop(bytes);
            next = LineStart { offset: next.offset + text.skip_until(b'\n')? as u64, line: line + 1 };
            if on_record(too_large(line)).is_break() {
                return Ok(RecordsEnd::default());
            }
            continue;
        }
        let decoded = str::from_utf8(&bytes).map_or_else(|_| String::from_utf8_lossy(&bytes), Cow::Borrowed);
        // Files that were joined keep their byte-order marks.
        let repaired = json::replace_broken_escapes(decoded.trim_start_matches('\u{feff}').trim_ascii_end());
        let mut reason = matches!(decoded, Cow::Owned(_))
            .then(|| "not UTF-8, so some characters were replaced; save the file as UTF-8".to_owned());
        for (taken, value) in Deserializer::from_str(&repaired).into_iter().enumerate() {
            match value {
                Ok(value) if on_record(record(line, value)).is_break() => return Ok(RecordsEnd::default()),
                Ok(_) => {}
                Err(error) if error.is_eof() && !is_ended && (may_grow || line > 1) => {
                    return Ok(RecordsEnd { unfinished: true, next: (taken == 0).then_some(start) });
                }
                Err(error) => {
                    reason = Some(not_json(&error, error.column()));
                    break;
                }
            }
        }
        // The rest of a broken last line may yet mend it, so no reading can go on after it.
        if reason.is_some_and(|reason| {
            on_record(Record::Broken(Problem { line: Some(line), reason })).is_break() || !is_ended
        }) {
            return Ok(RecordsEnd::default());
        }
    }
}

fn record(line: usize, value: &RawValue) -> Record<'_> {
    if json::has_more_values_than(value.get(), MAX_VALUES) {
        let reason = format!("a record of more than {MAX_VALUES} JSON values was left out");
        return Record::Broken(Problem { line: Some(line), reason });
    }
    Record::Value(line, value)
}

fn too_large(line: usize) -> Record<'static> {
    let reason = format!("a record of more than {} MiB was left out", MAX_RECORD_BYTES >> 20);
    Record::Broken(Problem { line: Some(line), reason })
}

fn read_values(text: impl BufRead, is_list: bool, on_record: OnRecord<'_>) -> Result<(), ReadError> {
    let mut values = ValueSplitter::new(text);
    while values.peek()?.is_some() {
        let flow =
            if is_list { read_list(&mut values, on_record)? } else { read_entry(&mut values, on_record)? };
        if flow.is_break() {
            break;
        }
    }
    Ok(())
}

fn read_list(
    values: &mut ValueSplitter<impl BufRead>,
    on_record: OnRecord<'_>,
) -> Result<ControlFlow<()>, ReadError> {
    expect(values, b'[', "another list")?;
    let mut is_first = true;
    while !values.skip(b']')? {
        if !std::mem::take(&mut is_first) {
            expect(values, b',', "`,` or `]`")?;
        }
        if read_entry(values, on_record)?.is_break() {
            return Ok(ControlFlow::Break(()));
        }
    }
    Ok(on_record(Record::EndOfList))
}

fn expect(values: &mut ValueSplitter<impl BufRead>, byte: u8, what: &str) -> Result<(), ReadError> {
    if values.skip(byte)? {
        return Ok(());
    }
    let reason = format!("not valid JSON at column {}: expected {what}", values.location.column + 1);
    Err(ReadError::Syntax(Problem { line: Some(values.location.line), reason }))
}

fn read_entry(
    values: &mut ValueSplitter<impl BufRead>,
    on_record: OnRecord<'_>,
) -> Result<ControlFlow<()>, ReadError> {
    values.peek()?;
    let LineAndColumn { line, column } = values.location;
    let bytes = values.next(MAX_RECORD_BYTES + 1)?;
    let is_cut = bytes.len() > MAX_RECORD_BYTES;
    let value: &RawValue = match serde_json::from_slice(&bytes) {
        // A lost quote or bracket only seems to make a value long.
        Err(error) if error.is_syntax() || !is_cut => {
            let column = error.column() + if error.line() == 1 { column } else { 0 };
            let line = Some(line + error.line().saturating_sub(1));
            return Err(ReadError::Syntax(Problem { line, reason: not_json(&error, column) }));
        }
        Ok(value) if !is_cut => value,
        _ => return Ok(on_record(too_large(line))),
    };
    let repaired = match json::replace_broken_escapes(value.get()) {
        Cow::Owned(repaired) => RawValue::from_string(repaired).ok(),
        Cow::Borrowed(_) => None,
    };
    Ok(on_record(record(line, repaired.as_deref().unwrap_or(value))))
}

fn not_json(error: &serde_json::Error, column: usize) -> String {
    match json::reason(error) {
        reason if reason.contains("unicode code point") => "not UTF-8; save the file as UTF-8".into(),
        reason => format!("not valid JSON at column {column}: {reason}"),
    }
}
