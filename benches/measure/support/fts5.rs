//! The baseline: SQLite's FTS5 in this process, with a query's words joined by OR.

use std::path::Path;

use anyhow::Result;
use recap::text::terms::is_stop_word;
use rusqlite::Connection;
use serde_json::Value;

use super::data::{TurnRef, text};

/// An FTS5 table of turns. A row's id encodes its session and its turn.
pub struct Fts5(Connection);

const TURNS_PER_SESSION: usize = 10_000;

impl Fts5 {
    /// Indexes `sessions` in `file`, or in memory. A file that has the turns already is used as it is.
    pub fn over<'a>(file: Option<&Path>, sessions: impl Iterator<Item = &'a [Value]>) -> Result<Self> {
        let mut database = file.map_or_else(Connection::open_in_memory, Connection::open)?;
        if !database.table_exists(None, "turns")? {
            let batch = database.transaction()?;
            batch.execute_batch(
                "CREATE VIRTUAL TABLE turns USING fts5(text, tokenize = 'porter unicode61')",
            )?;
            let mut insert = batch.prepare("INSERT INTO turns (rowid, text) VALUES (?, ?)")?;
            for (session, turns) in sessions.enumerate() {
                for (row, turn) in (session * TURNS_PER_SESSION..).zip(turns) {
                    insert.execute((
                        row as i64,
                        format!("{}: {}", text(&turn["name"]), text(&turn["content"])),
                    ))?;
                }
            }
            drop(insert);
            batch.commit()?;
        }
        Ok(Self(database))
    }

    /// The best 50 turns.
    pub fn search(&self, query: &str) -> Result<Vec<TurnRef>> {
        let query = query.to_lowercase();
        let words = query
            .split(|c: char| !c.is_alphanumeric())
            .filter(|word| !word.is_empty() && !is_stop_word(word));
        let words: Vec<_> = words.map(|word| format!("\"{word}\"")).collect();
        let mut select =
            self.0.prepare("SELECT rowid FROM turns WHERE turns MATCH ? ORDER BY rank LIMIT 50")?;
        let rows = select.query_map([words.join(" OR ")], |row| row.get::<_, i64>(0))?;
        rows.map(|row| {
            let row = row? as usize;
            Ok(TurnRef { session: row / TURNS_PER_SESSION, turn: row % TURNS_PER_SESSION })
        })
        .collect()
    }
}
