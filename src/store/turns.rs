//! Reading, appending, rewriting and truncating an item's turns.

use std::{borrow::Cow, ops::Range};

use futures_util::TryStreamExt;
use sqlx::{AnyConnection, Row, any::AnyRow};

use super::{
    Edit, Item, ItemKey, Store,
    pipeline::Statement,
    sql::{Columns, int, placeholders, to_json},
};
use crate::{
    align::TurnKey,
    error::{Error, Result},
    model::{PackedTurn, Period, Role, Time, Turn},
    text::Redactor,
};

pub const MAX_TURNS: usize = 1_000_000;
/// The most text and turns that one read of whole turns holds in memory. A longer turn is read alone.
const MAX_BATCH_BYTES: usize = 16 << 20;
const MAX_BATCH_TURNS: usize = 10_000;
/// sqlx binds SQLite's `$n` by name, which is quadratic in the size of the statement.
const ROWS_PER_INSERT: usize = 32;

/// A turn on its way into the store, with its secrets masked.
#[derive(Clone, Debug)]
pub struct NewTurn {
    pub turn: Turn,
    /// The turn's own fingerprint, or its lineage in a memory or a run.
    pub fingerprint: i64,
}

impl NewTurn {
    /// Wraps a turn that is masked already.
    pub fn as_stored(turn: Turn) -> Self {
        Self { fingerprint: turn.fingerprint(), turn }
    }

    pub fn redacted(turn: Turn, redactor: &Redactor) -> Self {
        Self::as_stored(turn.redacted(redactor))
    }

    /// The turn's key for aligning, without its content, which is read only where it is needed.
    pub fn key(&self) -> TurnKey {
        TurnKey::new(self.fingerprint, self.turn.role, self.turn.timestamp)
    }
}

pub(super) fn from_row(row: &AnyRow) -> Result<PackedTurn> {
    Ok(PackedTurn {
        role: Role::read(row.try_get("role")?).unwrap_or(Role::User),
        name: row.try_get("name")?,
        text: row.try_get("text")?,
        tools: row.json("tools")?.unwrap_or_default(),
        timestamp: row.time("said_at")?,
        parts: row.json("parts")?,
    })
}

fn stored_tools(turn: &Turn) -> Option<String> {
    (!turn.tools.is_empty()).then(|| to_json(&turn.tools))
}

fn stored_parts(turn: &Turn) -> Option<String> {
    turn.needs_stored_parts().then(|| to_json(&turn.parts))
}

async fn read(connection: &mut AnyConnection, item: ItemKey, range: Range<usize>) -> Result<Vec<Turn>> {
    let query = sqlx::query(
        "SELECT role, name, tools, said_at, parts, text FROM turns \
         WHERE item_key = $1 AND position >= $2 AND position < $3 ORDER BY position",
    );
    let rows = query.bind(item.0).bind(int(range.start)).bind(int(range.end)).fetch_all(connection).await?;
    rows.iter().map(|row| from_row(row).map(Into::into)).collect()
}

/// Splits `range` into the batches in which its turns can be read whole. None of them is empty.
async fn batches(
    connection: &mut AnyConnection,
    item: &Item,
    range: Range<usize>,
) -> Result<Vec<Range<usize>>> {
    let range = range.start..range.end.min(item.turn_count);
    if item.text_bytes <= MAX_BATCH_BYTES {
        let starts = range.clone().step_by(MAX_BATCH_TURNS);
        return Ok(starts.map(|start| start..range.end.min(start + MAX_BATCH_TURNS)).collect());
    }
    let query = sqlx::query(
        "SELECT position, CAST(octet_length(text) AS BIGINT) AS bytes FROM turns \
         WHERE item_key = $1 AND position >= $2 AND position < $3 ORDER BY position",
    );
    let mut rows = query.bind(item.key.0).bind(int(range.start)).bind(int(range.end)).fetch(connection);
    let mut batches = Vec::<Range<usize>>::new();
    let mut batch_bytes = 0;
    while let Some(row) = rows.try_next().await? {
        let position = row.count("position")?;
        let bytes = row.count("bytes")?;
        batch_bytes += bytes;
        match batches.last_mut() {
            Some(batch) if batch_bytes <= MAX_BATCH_BYTES && batch.len() < MAX_BATCH_TURNS => {
                batch.end = position + 1;
            }
            _ => {
                batches.push(position..position + 1);
                batch_bytes = bytes;
            }
        }
    }
    Ok(batches)
}

impl Store {
    /// Splits `range` into batches that [`Store::turns`] reads in bounded memory.
    pub async fn turn_batches(&self, item: &Item, range: Range<usize>) -> Result<Vec<Range<usize>>> {
        batches(&mut *self.pool.acquire().await?, item, range).await
    }

    /// How many bytes of text the turns in `range` have, counting at most `max_each` for one turn.
    pub async fn text_bytes(&self, item: ItemKey, range: Range<usize>, max_each: usize) -> Result<usize> {
        let query = sqlx::query(
            "SELECT CAST(COALESCE(SUM(CASE WHEN octet_length(text) < $4 THEN octet_length(text) ELSE $4 END), 0) \
             AS BIGINT) AS bytes FROM turns WHERE item_key = $1 AND position >= $2 AND position < $3",
        );
        let query = query.bind(item.0).bind(int(range.start)).bind(int(range.end)).bind(int(max_each));
        query.fetch_one(&self.pool).await?.count("bytes")
    }

    /// The turns in `range` that exist, whole. The caller bounds the range: see [`Store::turn_batches`].
    pub async fn turns(&self, item: ItemKey, range: Range<usize>) -> Result<Vec<Turn>> {
        read(&mut *self.pool.acquire().await?, item, range).await
    }
}

impl Edit<'_> {
    /// As [`Store::turn_batches`].
    pub(super) async fn turn_batches(&mut self, range: Range<usize>) -> Result<Vec<Range<usize>>> {
        batches(self.pipeline.connection().await?, &self.item, range).await
    }

    pub async fn turns(&mut self, range: Range<usize>) -> Result<Vec<Turn>> {
        read(self.pipeline.connection().await?, self.item.key, range).await
    }

    /// Writes `turn` over the one at `position`. What was derived from the turns is made anew.
    pub(super) async fn rewrite_turn(&mut self, position: usize, old: &Turn, turn: &Turn) -> Result<()> {
        let update = Statement::new(
            "UPDATE turns SET name = $3, tools = $4, text = $5, parts = $6 WHERE item_key = $1 AND position = $2",
        );
        let update = update.bind(self.item.key.0).bind(int(position)).bind(turn.name.as_deref());
        self.pipeline.add(update.bind(stored_tools(turn)).bind(turn.text.as_str()).bind(stored_parts(turn)));
        self.pipeline.add(Statement::new("DELETE FROM facts WHERE item_key = $1").bind(self.item.key.0));
        self.item.text_bytes = (self.item.text_bytes + turn.text.len()).saturating_sub(old.text.len());
        self.turns_from = Some(0);
        self.pipeline.flush().await.map(drop)
    }

    /// Appends `turns`. Only a plan may do so: see [`Edit::store_turns`].
    pub(super) async fn append(&mut self, turns: &[Cow<'_, NewTurn>]) -> Result<()> {
        if turns.is_empty() {
            return Ok(());
        }
        let item = &mut self.item;
        if item.turn_count + turns.len() > MAX_TURNS {
            return Err(Error::invalid(format!(
                "`turns`: a session holds at most {MAX_TURNS} turns; start another"
            )));
        }
        self.turns_from.get_or_insert(item.turn_count);
        for batch in turns.chunks(ROWS_PER_INSERT) {
            // Only the last batch waits, so that memory holds no second copy of a long session.
            self.pipeline.flush().await?;
            let mut insert = Statement::new(format!(
                "INSERT INTO turns (item_key, position, fingerprint, role, name, tools, said_at, text, parts) VALUES {}",
                placeholders(1, batch.len(), 9)
            ));
            for NewTurn { turn, fingerprint } in batch.iter().map(AsRef::as_ref) {
                insert = insert
                    .bind(item.key.0)
                    .bind(int(item.turn_count))
                    .bind(*fingerprint)
                    .bind(turn.role.as_str())
                    .bind(turn.name.as_deref())
                    .bind(stored_tools(turn))
                    .bind(turn.timestamp.map(Time::millis))
                    .bind(turn.text.as_str())
                    .bind(stored_parts(turn));
                item.turn_count += 1;
                item.text_bytes += turn.text.len();
            }
            self.pipeline.add(insert);
        }
        match Period::of(turns.iter().map(|new| &new.turn)) {
            Some(period) => item.cover(period),
            None if !item.dated => item.period.end = Time::now().max(item.period.start),
            None => {}
        }
        Ok(())
    }

    /// Removes all but the first `kept` turns.
    pub(super) async fn truncate(&mut self, kept: usize) -> Result<()> {
        let item = &mut self.item;
        let delete = sqlx::query("DELETE FROM turns WHERE item_key = $1 AND position >= $2");
        delete.bind(item.key.0).bind(int(kept)).execute(self.pipeline.connection().await?).await?;
        let rest = sqlx::query(
            "SELECT MIN(said_at) AS started_at, MAX(said_at) AS ended_at, \
             CAST(COALESCE(SUM(octet_length(text)), 0) AS BIGINT) AS text_bytes FROM turns WHERE item_key = $1",
        );
        let rest = rest.bind(item.key.0).fetch_one(self.pipeline.connection().await?).await?;
        let dated = rest.time("started_at")?.zip(rest.time("ended_at")?);
        let now = Time::now();
        let (start, end) = dated.unwrap_or((if item.dated { now } else { item.period.start }, now));
        (item.period, item.dated) = (Period { start, end }, dated.is_some());
        item.text_bytes = rest.count("text_bytes")?;
        item.turn_count = kept;
        item.intact_turns = item.intact_turns.min(kept);
        item.turns_version += 1;
        self.turns_from = Some(0);
        Ok(())
    }
}
