//! Reading turns in bounded memory, however large they are. An abridged turn lacks the middle of its text.

use std::{borrow::Cow, ops::Range, sync::LazyLock};

use sqlx::{AnyConnection, Row, any::AnyRow};

use super::{
    Item, ItemKey, Store,
    sql::{Columns, dynamic_query, int, placeholders},
    turns,
};
use crate::{
    error::Result,
    model::{Period, Turn},
    text::{ABRIDGED_END, ABRIDGED_GAP, abridged},
};

const PAGE_TURNS: usize = 1000;
const PAGE_BYTES: usize = 2 << 20;
const MAX_NAME_CHARS: usize = 200;

/// The columns of an abridged turn, for [`from_row`]. SQL cuts by characters, so it leaves at least enough.
pub(super) static COLUMNS: LazyLock<String> = LazyLock::new(|| {
    let end = ABRIDGED_END;
    let whole = 2 * ABRIDGED_END;
    // Bytes come first, since they are known without reading the text.
    format!(
        "role, substr(name, 1, {MAX_NAME_CHARS}) AS name, tools, said_at, parts, CAST(octet_length(text) AS BIGINT) AS bytes, \
         CASE WHEN octet_length(text) <= {whole} THEN text WHEN length(text) <= {whole} THEN text \
         ELSE substr(text, 1, {end}) || '{ABRIDGED_GAP}' || substr(text, length(text) - {end} + 1) END AS text"
    )
});

pub(super) fn from_row(row: &AnyRow) -> Result<Turn> {
    let mut turn = Turn::from(turns::from_row(row)?);
    if let Cow::Owned(text) = abridged(&turn.text) {
        // Stored parts are of the whole text, and those read from marks are of what SQL has left.
        let has_parts = row.try_get::<Option<&str>, _>("parts")?.is_some();
        let bytes = if has_parts { row.count("bytes")? } else { turn.text.len() };
        let head = turn.text.floor_char_boundary(ABRIDGED_END);
        let tail = text.len() - head - ABRIDGED_GAP.len();
        turn.shorten_to(text, head..bytes - tail, ABRIDGED_GAP.len());
    }
    Ok(turn)
}

/// See [`Store::abridged_turns`].
pub(super) async fn read_page(
    connection: &mut AnyConnection,
    item: ItemKey,
    range: Range<usize>,
) -> Result<Vec<Turn>> {
    // The LIMIT also keeps SQLite from merging that query into the window's, which would copy each text.
    let query = dynamic_query(format!(
        "WITH sizes AS (\
           SELECT position, octet_length(text) AS bytes FROM turns \
           WHERE item_key = $1 AND position >= $2 AND position < $3 ORDER BY position LIMIT {PAGE_TURNS}\
         ), totals AS (SELECT position, SUM(bytes) OVER (ORDER BY position) - bytes AS earlier FROM sizes) \
         SELECT {} FROM turns WHERE item_key = $1 AND position >= $2 \
         AND position <= (SELECT MAX(position) FROM totals WHERE earlier < {PAGE_BYTES}) ORDER BY position",
        *COLUMNS
    ));
    let query = query.bind(item.0).bind(int(range.start)).bind(int(range.end));
    query.fetch_all(connection).await?.iter().map(from_row).collect()
}

impl Store {
    /// The first turns in `range`, abridged: a few megabytes at most, and none only if the range has none.
    pub async fn abridged_turns(&self, item: ItemKey, range: Range<usize>) -> Result<Vec<Turn>> {
        read_page(&mut *self.pool.acquire().await?, item, range).await
    }

    /// The positions from the first turn of `period` to its last. Turns without a time go with the one before
    /// them.
    pub async fn turns_within(&self, item: &Item, period: Period) -> Result<Range<usize>> {
        if period.contains(item.period) || !item.dated {
            let overlaps = item.period.start <= period.end && period.start <= item.period.end;
            return Ok(0..if overlaps { item.turn_count } else { 0 });
        }
        let query = sqlx::query_as(
            "SELECT MIN(CASE WHEN said_at < $2 THEN position END), \
             MIN(CASE WHEN said_at BETWEEN $2 AND $3 THEN position END), MIN(CASE WHEN said_at > $3 THEN position END) \
             FROM turns WHERE item_key = $1",
        );
        let query = query.bind(item.key.0).bind(period.start.millis()).bind(period.end.millis());
        let (before, within, after): (Option<i64>, Option<i64>, Option<i64>) =
            query.fetch_one(&self.pool).await?;
        let Some(first) = within else { return Ok(0..0) };
        let end = after.map_or(item.turn_count, |at| at as usize);
        Ok(before.map_or(0, |_| first as usize).min(end)..end)
    }

    /// How many characters a turn has in all.
    pub async fn turn_chars(&self, (item, position): (ItemKey, usize)) -> Result<usize> {
        let query = sqlx::query(
            "SELECT CAST(length(text) AS BIGINT) AS chars FROM turns WHERE item_key = $1 AND position = $2",
        );
        let row = query.bind(item.0).bind(int(position)).fetch_optional(&self.pool).await?;
        row.map_or(Ok(0), |row| row.count("chars"))
    }

    /// The turns in `range` that exist, each with the first `chars` characters of its text.
    pub async fn turn_heads(&self, item: ItemKey, range: Range<usize>, chars: usize) -> Result<Vec<Turn>> {
        let query = sqlx::query(
            "SELECT role, name, tools, said_at, parts, substr(text, 1, CAST($4 AS INTEGER)) AS text FROM turns \
             WHERE item_key = $1 AND position >= $2 AND position < $3 ORDER BY position",
        );
        let query = query.bind(item.0).bind(int(range.start)).bind(int(range.end));
        let rows = query.bind(int(chars.min(i32::MAX as usize))).fetch_all(&self.pool).await?;
        rows.iter().map(|row| turns::from_row(row).map(Into::into)).collect()
    }

    /// The turn at each of `addresses`, abridged, or `None` where it has gone.
    pub async fn turns_at(&self, addresses: &[(ItemKey, usize)]) -> Result<Vec<Option<Turn>>> {
        let mut turns = vec![None; addresses.len()];
        for (addresses, turns) in addresses.chunks(50).zip(turns.chunks_mut(50)) {
            let mut query = dynamic_query(format!(
                "WITH wanted (item_key, position) AS (VALUES {}) \
                 SELECT t.item_key, t.position, {} \
                 FROM wanted w CROSS JOIN turns t WHERE t.item_key = w.item_key AND t.position = w.position",
                placeholders(1, addresses.len(), 2),
                *COLUMNS
            ));
            for (item, position) in addresses {
                query = query.bind(item.0).bind(int(*position));
            }
            for row in query.fetch_all(&self.pool).await? {
                let address = (ItemKey(row.try_get("item_key")?), row.count("position")?);
                if let Some(at) = addresses.iter().position(|wanted| *wanted == address) {
                    turns[at] = Some(from_row(&row)?);
                }
            }
        }
        Ok(turns)
    }
}
