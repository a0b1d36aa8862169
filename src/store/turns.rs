//! The raw turns.

use std::ops::Range;

use sqlx::{AnyConnection, Row, any::AnyRow};

use super::{
    Edit, ItemKey, Store,
    pipeline::Statement,
    sql::{Columns, composed, int, placeholders, to_json},
};
use crate::{
    error::{Error, Result},
    model::{PackedTurn, Period, Role, Time, Turn},
    text::Redactor,
};

pub const MAX_TURNS: usize = 1_000_000;
/// sqlx binds SQLite's `$n` by name, which is quadratic in the size of the statement.
const ROWS_PER_INSERT: usize = 32;

/// The kind of checkpoint by which a session knows the messages that it has recorded.
pub const RECORDED: &str = "recorded";

/// What a turn is known again by.
#[derive(Clone, Copy, Debug)]
pub struct Fingerprint {
    pub value: i64,
    /// What the same turn may be stored with, if it was read or masked otherwise then; else `value`.
    pub former: i64,
}

impl Fingerprint {
    pub fn either(self) -> [i64; 2] {
        [self.value, self.former]
    }
}

#[derive(Clone, Debug)]
pub struct NewTurn {
    pub turn: Turn,
    pub fingerprint: Fingerprint,
}

impl NewTurn {
    /// For one that is masked already.
    pub fn as_stored(turn: Turn) -> Self {
        let value = turn.fingerprint();
        Self { turn, fingerprint: Fingerprint { value, former: value } }
    }

    pub fn redacted(turn: Turn, redactor: &Redactor) -> Self {
        let (turn, former) = turn.redacted_with_former(redactor);
        let value = turn.fingerprint();
        Self { turn, fingerprint: Fingerprint { value, former: former.unwrap_or(value) } }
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

fn stored_parts(turn: &Turn) -> Option<String> {
    turn.has_more_than_marks().then(|| to_json(&turn.parts))
}

pub(super) async fn read(
    connection: &mut AnyConnection,
    item: ItemKey,
    range: Range<usize>,
) -> Result<Vec<Turn>> {
    let query = sqlx::query(
        "SELECT role, name, tools, said_at, parts, text FROM turns \
         WHERE item_key = $1 AND position >= $2 AND position < $3 ORDER BY position",
    );
    let rows = query.bind(item.0).bind(int(range.start)).bind(int(range.end)).fetch_all(connection).await?;
    rows.iter().map(|row| from_row(row).map(Into::into)).collect()
}

impl Store {
    /// The turns in `range` that exist.
    pub async fn turns(&self, item: ItemKey, range: Range<usize>) -> Result<Vec<Turn>> {
        read(&mut *self.pool.acquire().await?, item, range).await
    }

    /// The turn at each of `places`, abridged, or `None` where it has gone.
    pub async fn turns_at(&self, places: &[(ItemKey, usize)]) -> Result<Vec<Option<Turn>>> {
        let mut turns = vec![None; places.len()];
        for (places, turns) in places.chunks(50).zip(turns.chunks_mut(50)) {
            let mut query = composed(format!(
                "WITH wanted (item_key, position) AS (VALUES {}) \
                 SELECT t.item_key, t.position, {} \
                 FROM wanted w CROSS JOIN turns t WHERE t.item_key = w.item_key AND t.position = w.position",
                placeholders(1, places.len(), 2),
                *super::abridged::COLUMNS
            ));
            for (item, position) in places {
                query = query.bind(item.0).bind(int(*position));
            }
            for row in query.fetch_all(&self.pool).await? {
                let place = (ItemKey(row.try_get("item_key")?), row.count("position")?);
                if let Some(at) = places.iter().position(|wanted| *wanted == place) {
                    turns[at] = Some(super::abridged::from_row(&row)?);
                }
            }
        }
        Ok(turns)
    }
}

impl Edit<'_> {
    pub async fn turns(&mut self, range: Range<usize>) -> Result<Vec<Turn>> {
        read(self.pipeline.connection().await?, self.item.key, range).await
    }

    pub async fn fingerprints(&mut self, range: Range<usize>) -> Result<Vec<i64>> {
        if range.start >= range.end.min(self.item.turn_count) {
            return Ok(Vec::new());
        }
        let query = sqlx::query_scalar(
            "SELECT fingerprint FROM turns WHERE item_key = $1 AND position >= $2 AND position < $3 ORDER BY position",
        );
        let query = query.bind(self.item.key.0).bind(int(range.start)).bind(int(range.end));
        Ok(query.fetch_all(self.pipeline.connection().await?).await?)
    }

    /// How many of `turns` are already stored from `start` on.
    pub async fn already_stored(&mut self, start: usize, turns: &[NewTurn]) -> Result<usize> {
        let stored = self.fingerprints(start..start + turns.len()).await?;
        Ok(stored
            .iter()
            .zip(turns)
            .take_while(|(stored, new)| new.fingerprint.either().contains(stored))
            .count())
    }

    /// Gives their parts to turns that were stored without, as in format 1. `turns` are stored from `start` on.
    pub async fn fill_in_parts(&mut self, start: usize, turns: &[NewTurn]) -> Result<()> {
        if turns.is_empty() {
            return Ok(());
        }
        let query = sqlx::query_scalar(
            "SELECT position FROM turns WHERE item_key = $1 AND position >= $2 AND position < $3 AND parts IS NULL",
        );
        let query = query.bind(self.item.key.0).bind(int(start)).bind(int(start + turns.len()));
        let bare: Vec<i64> = query.fetch_all(self.pipeline.connection().await?).await?;
        for position in bare {
            let NewTurn { turn, fingerprint } = &turns[position as usize - start];
            // A text that was masked otherwise has other ranges.
            if let Some(parts) = stored_parts(turn).filter(|_| fingerprint.value == fingerprint.former) {
                let update =
                    Statement::new("UPDATE turns SET parts = $3 WHERE item_key = $1 AND position = $2");
                self.pipeline.add(update.bind(self.item.key.0).bind(position).bind(parts));
                self.pipeline
                    .add(Statement::new("DELETE FROM facts WHERE item_key = $1").bind(self.item.key.0));
                self.pipeline.flush().await?;
            }
        }
        Ok(())
    }

    /// Makes `turns` all there is from `start` on, writing only what differs.
    pub async fn replace_from(&mut self, start: usize, turns: &[NewTurn]) -> Result<()> {
        let same = self.already_stored(start, turns).await?;
        self.fill_in_parts(start, &turns[..same]).await?;
        if start + same < self.item.turn_count {
            self.truncate(start + same).await?;
        }
        self.append(&turns[same..]).await
    }

    pub async fn append(&mut self, turns: &[NewTurn]) -> Result<()> {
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
            for NewTurn { turn, fingerprint } in batch {
                insert = insert
                    .bind(item.key.0)
                    .bind(int(item.turn_count))
                    .bind(fingerprint.value)
                    .bind(turn.role.as_str())
                    .bind(turn.name.as_deref())
                    .bind((!turn.tools.is_empty()).then(|| to_json(&turn.tools)))
                    .bind(turn.timestamp.map(Time::millis))
                    .bind(turn.text.as_str())
                    .bind(stored_parts(turn));
                item.turn_count += 1;
                item.text_bytes += turn.text.len();
            }
            self.pipeline.add(insert);
        }
        let added = Period::of(turns.iter().map(|new| &new.turn));
        match Period::around(added.into_iter().chain(item.dated.then_some(item.period))) {
            Some(period) => (item.period, item.dated) = (period, true),
            None => item.period.end = Time::now().max(item.period.start),
        }
        Ok(())
    }

    async fn truncate(&mut self, kept: usize) -> Result<()> {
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
        self.remove_agent_notes();
        self.remove_checkpoints(RECORDED);
        Ok(())
    }
}
