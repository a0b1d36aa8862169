//! Reading an account's export from a zip. Its conversations are in one file, in several numbered ones, or in
//! a zip inside it.

use std::{
    fs::File,
    io::{self, BufReader, Read},
};

use zip::ZipArchive;

use super::{
    Problem, files,
    records::{self, OnRecord, ReadError, Record},
};

const MAX_NESTING: usize = 2;
/// How many times its compressed size an inner zip may have. A zip hardly shrinks when it is zipped again, so
/// a larger one is left out.
const MAX_EXPANSION: u64 = 20;
const ALWAYS_UNPACKED_BYTES: u64 = 64 << 20;

type Archive = ZipArchive<BufReader<File>>;

/// Passes on the records of the zip's conversation files. Returns whether it has any such file.
pub(super) fn read_records(file: File, on_record: OnRecord<'_>) -> Result<bool, ReadError> {
    read_archive(open(file)?, 0, on_record)
}

fn open(file: File) -> io::Result<Archive> {
    Ok(ZipArchive::new(BufReader::new(file))?)
}

fn read_archive(mut archive: Archive, depth: usize, on_record: OnRecord<'_>) -> Result<bool, ReadError> {
    let mut has_conversations = false;
    let mut inner_zips = Vec::new();
    for at in 0..archive.len() {
        let name = archive.name_for_index(at).and_then(Result::ok).unwrap_or_default();
        let name = name.rsplit(['/', '\\']).next().unwrap_or_default().to_owned();
        if name.starts_with("conversations") && name.ends_with(".json") {
            has_conversations = true;
            records::read_all(archive.by_index(at).map_err(io::Error::from)?, false, on_record)?;
        } else if files::is_zip(name.as_ref()) && !name.starts_with("._") {
            inner_zips.push((at, name));
        }
    }
    // A zip beside the conversations is a file that the user uploaded.
    if has_conversations || depth == MAX_NESTING {
        return Ok(has_conversations);
    }
    for (at, name) in inner_zips {
        match unpack(&mut archive, at) {
            Ok(inner) => has_conversations |= read_archive(inner, depth + 1, on_record)?,
            Err(cause) => {
                let problem = Problem { line: None, reason: format!("{name} in it: {cause}") };
                if on_record(Record::Broken(problem)).is_break() {
                    break;
                }
            }
        }
    }
    Ok(has_conversations)
}

/// Opens an inner zip. A zip is read from its end, so it is first copied to a temporary file without a name.
fn unpack(archive: &mut Archive, at: usize) -> io::Result<Archive> {
    let entry = archive.by_index(at)?;
    let mut copy = tempfile::tempfile()?;
    let limit = entry.compressed_size().saturating_mul(MAX_EXPANSION).max(ALWAYS_UNPACKED_BYTES);
    if io::copy(&mut entry.take(limit), &mut copy)? == limit {
        return Err(io::Error::other("it is too large when unpacked; unpack it and import the result"));
    }
    open(copy)
}
