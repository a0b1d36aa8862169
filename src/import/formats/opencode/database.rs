//! Reading opencode's SQLite database. It is opened read-only, and opencode may write to it meanwhile.

use std::{io, path::Path, time::Duration};

use reqwest::Url;
use rusqlite::{Connection, ErrorCode, OpenFlags, Row};
use serde_json::value::RawValue;

use super::{Header, read_message, start_session};
use crate::{
    error::{Error, Result},
    import::formats::{Output, Problem, ReadEvent, files, records::MAX_RECORD_BYTES},
    transcript::json::{self, Object},
};

const BUSY_TIMEOUT: Duration = Duration::from_secs(5);

/// Sends the database's sessions to `out`. Returns false for another program's database.
pub fn read(path: &Path, out: &mut Output) -> io::Result<bool> {
    // SQLite's own error would not say why a file cannot be opened.
    path.metadata()?;
    open(path).and_then(|database| read_sessions(&database, out)).map_err(io::Error::other)
}

fn open(path: &Path) -> rusqlite::Result<Connection> {
    let open = |name: &Path, flags| {
        let database = Connection::open_with_flags(name, OpenFlags::SQLITE_OPEN_READ_ONLY | flags)?;
        database.busy_timeout(BUSY_TIMEOUT)?;
        has_table(&database, "session").map(|_| database)
    };
    open(path, OpenFlags::empty()).or_else(|error| {
        // In a read-only folder SQLite cannot create its `-wal` file. Without one, nobody has the database open.
        let is_idle = matches!(error.sqlite_error_code(), Some(ErrorCode::CannotOpen | ErrorCode::ReadOnly))
            && !files::write_ahead_log(path).exists();
        match path.canonicalize().ok().and_then(|path| Url::from_file_path(path).ok()) {
            Some(url) if is_idle => open(format!("{url}?immutable=1").as_ref(), OpenFlags::SQLITE_OPEN_URI),
            _ => Err(error),
        }
    })
}

fn has_table(database: &Connection, name: &str) -> rusqlite::Result<bool> {
    database.prepare("SELECT 1 FROM sqlite_master WHERE type = 'table' AND name = ?1")?.exists([name])
}

fn read_sessions(database: &Connection, out: &mut Output) -> rusqlite::Result<bool> {
    let has_newer_layout =
        has_table(database, "session_v2")? && database.prepare("SELECT 1 FROM session_v2")?.exists([])?;
    if has_newer_layout {
        report_problem("the table `session_v2` is in a layout that recap cannot read".into(), out);
    }
    if !(has_table(database, "session")? && has_table(database, "message")? && has_table(database, "part")?) {
        return Ok(has_newer_layout);
    }
    let header = |row: &Row<'_>| {
        Ok(Header { id: row.get(0)?, parent: row.get(1)?, folder: row.get(2)?, title: row.get(3)? })
    };
    let headers: Vec<_> = database
        .prepare("SELECT id, parent_id, directory, title FROM session ORDER BY time_created, id")?
        .query_map([], header)?
        .collect::<rusqlite::Result<_>>()?;
    for header in headers {
        if out.is_closed() {
            break;
        }
        // One snapshot for each session: a longer one would keep opencode from emptying its `-wal` file.
        let snapshot = database.unchecked_transaction()?;
        let id = header.id.clone().unwrap_or_default();
        start_session(header, out);
        read_messages(&snapshot, &id, out)?;
        drop(snapshot);
        out.end_session(true);
    }
    Ok(true)
}

/// Reads a session's messages, with only one message and its parts in memory at a time.
fn read_messages(database: &Connection, session: &str, out: &mut Output) -> rusqlite::Result<()> {
    let ids: Vec<String> = database
        .prepare("SELECT id FROM message WHERE session_id = ?1 ORDER BY time_created, id")?
        .query_map([session], |row| row.get(0))?
        .collect::<rusqlite::Result<_>>()?;
    let data = format!("CASE WHEN octet_length(data) <= {MAX_RECORD_BYTES} THEN CAST(data AS BLOB) END");
    let mut message = database.prepare(&format!("SELECT {data} FROM message WHERE id = ?1"))?;
    let mut parts =
        database.prepare(&format!("SELECT {data} FROM part WHERE message_id = ?1 ORDER BY id"))?;
    for (at, id) in ids.iter().enumerate() {
        let location = format!("session {session}, message {id}");
        let info = message.query_row([id], parse)?;
        let mut values = Vec::new();
        for part in parts.query_map([id], parse)? {
            match part? {
                Ok(value) => values.push(value),
                Err(error) => report_problem(format!("{location}: {}", error.detail), out),
            }
        }
        let may_grow = at + 1 == ids.len();
        let outcome = info.and_then(|info| {
            let parts: Vec<_> = values.iter().map(|it| Object::parse(it, "part")).collect::<Result<_>>()?;
            read_message(&Object::parse(&info, "message")?, &parts, may_grow, out)
        });
        if let Err(error) = outcome {
            report_problem(format!("{location}: {}", error.detail), out);
        }
    }
    Ok(())
}

/// The JSON in a row's first column. The inner error concerns only that row.
fn parse(row: &Row<'_>) -> rusqlite::Result<Result<Box<RawValue>>> {
    let Some(bytes) = row.get::<_, Option<Vec<u8>>>(0)? else {
        let reason = format!("a row that is empty or over {} MiB was left out", MAX_RECORD_BYTES >> 20);
        return Ok(Err(Error::invalid(reason)));
    };
    Ok(RawValue::from_string(json::replace_broken_escapes(&String::from_utf8_lossy(&bytes)).into_owned())
        .map_err(|error| Error::invalid(format!("not valid JSON: {}", json::reason(&error)))))
}

fn report_problem(reason: String, out: &Output) {
    out.send(ReadEvent::Problem(Problem { line: None, reason }));
}
