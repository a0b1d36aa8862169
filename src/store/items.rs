//! Items: anything that has turns and a summary tree.

use std::collections::{BTreeMap, HashSet};

use serde::{Serialize, de::DeserializeOwned};
use sqlx::{Row, any::AnyRow};
use utoipa::ToSchema;

use super::{
    Page, Store,
    sql::{Columns, dynamic_query, from_json, int, owners_condition, to_word},
};
use crate::{
    error::{Error, Result},
    model::{
        Digest, ItemId, NodeId, NodeNumber, Owner, Owners, PARENT_SESSION, Period, Provenance, REPOSITORY,
        SUBAGENT, SessionId, Spend, Time,
    },
};

pub type Metadata = BTreeMap<String, String>;

/// The session that one with this `metadata` is a subagent of.
pub fn parent_in(metadata: &Metadata) -> Option<SessionId> {
    metadata.get(SUBAGENT).and(metadata.get(PARENT_SESSION)).map(|parent| SessionId::sanitized(parent))
}

/// An item's primary key. It is never used twice, even after a delete.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ItemKey(pub i64);

/// A session, a memory or a run: a row of `summary_items`. The columns are explained in the first migration.
#[derive(Clone, Debug, PartialEq)]
pub struct Item {
    pub key: ItemKey,
    pub namespace: String,
    pub id: ItemId,
    pub title: Option<String>,
    pub metadata: Metadata,
    pub turn_count: usize,
    pub text_bytes: usize,
    pub period: Period,
    pub dated: bool,
    pub turns_version: i64,
    pub tree_version: i64,
    pub vectors_version: i64,
    pub summarized_turns: usize,
    pub intact_turns: usize,
    pub next_node: NodeNumber,
    pub error: Option<Error>,
    /// The strategy's state as JSON; see [`Item::state`].
    pub state: Option<String>,
    pub spend: Option<Spend>,
}

/// `pending`: no summary yet. `stale`: the turns changed since. `error`: the last try failed, and
/// the last good summary stays.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Pending,
    Ok,
    Stale,
    Error,
}

impl Item {
    pub fn has_tree(&self) -> bool {
        self.tree_version > 0
    }

    /// Whether the tree was written for exactly the turns there are now.
    pub fn is_fresh(&self) -> bool {
        self.has_tree() && self.summarized_turns == self.turn_count && self.intact_turns == self.turn_count
    }

    pub fn status(&self) -> Status {
        match self.error {
            Some(_) => Status::Error,
            None if self.is_fresh() => Status::Ok,
            None if self.has_tree() => Status::Stale,
            None => Status::Pending,
        }
    }

    /// Widens the item's period to include `period`, which is that of some of its turns.
    pub fn cover(&mut self, period: Period) {
        let whole = Period::around([period].into_iter().chain(self.dated.then_some(self.period)));
        (self.period, self.dated) = (whole.unwrap_or(period), true);
    }

    /// The session that this one is a subagent of.
    pub fn parent(&self) -> Option<SessionId> {
        parent_in(&self.metadata)
    }

    pub fn node_id(&self, number: NodeNumber) -> NodeId {
        NodeId::new(&self.namespace, &self.id, number)
    }

    /// What the item's strategy last stored.
    pub fn state<T: DeserializeOwned>(&self) -> Result<Option<T>> {
        self.state.as_deref().map(from_json).transpose()
    }

    /// The position from which all of a memory's turns are in its session too. Its strategy says so in its
    /// state.
    pub fn repeats_from(&self) -> Option<usize> {
        #[derive(serde::Deserialize)]
        struct State {
            repeats_from: Option<usize>,
        }
        self.state::<State>().ok()??.repeats_from
    }

    pub(super) fn from_row(row: &AnyRow) -> Result<Self> {
        let time = |column| row.try_get(column).map(Time::from_millis);
        Ok(Self {
            key: ItemKey(row.try_get("item_key")?),
            namespace: row.try_get("namespace")?,
            id: row.word("item_id")?,
            title: row.try_get("title")?,
            metadata: row.json("metadata")?.unwrap_or_default(),
            turn_count: row.count("turn_count")?,
            text_bytes: row.count("text_bytes")?,
            period: Period { start: time("started_at")?, end: time("ended_at")? },
            dated: row.count("dated")? > 0,
            turns_version: row.try_get("turns_version")?,
            tree_version: row.try_get("tree_version")?,
            vectors_version: row.try_get("vectors_version")?,
            summarized_turns: row.count("summarized_turns")?,
            intact_turns: row.count("intact_turns")?,
            next_node: NodeNumber(row.count("next_node")? as u32),
            error: row.json("error")?,
            state: row.try_get("state")?,
            spend: row.json("spend")?,
        })
    }
}

/// An item with its title and TL;DR, as lists show it.
#[derive(Clone, Debug)]
pub struct ListedItem {
    pub item: Item,
    /// The caller's own title, or else the summary's.
    pub title: Option<String>,
    pub tldr: Option<String>,
}

pub(super) const SELECT_LISTED: &str = "SELECT i.*, COALESCE(i.title, NULLIF(n.title, '')) AS shown_title, \
    NULLIF(n.summary, '') AS tldr FROM summary_items i LEFT JOIN summary_nodes n ON n.item_key = i.item_key AND n.node = 0";

impl ListedItem {
    /// The item's sort key in a list, from which a cursor is made.
    pub fn position(&self) -> [i64; 2] {
        [self.item.period.end.millis(), self.item.key.0]
    }

    pub(super) fn from_row(row: &AnyRow) -> Result<Self> {
        Ok(Self {
            item: Item::from_row(row)?,
            title: row.try_get("shown_title")?,
            tldr: row.try_get("tldr")?,
        })
    }
}

/// A filter for the items that overlap a time range and have all of some metadata.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct ItemFilter {
    pub since: Option<Time>,
    pub until: Option<Time>,
    pub metadata: Metadata,
    /// Leaves out those whose parent is stored. [`Self::passes`] cannot know that.
    pub without_subagents: bool,
}

impl ItemFilter {
    pub fn passes(&self, item: &Item) -> bool {
        // People type a project's name, and do not mind its case.
        let is_same =
            |key: &str, a: &str, b: &str| a == b || key == "project" && a.to_lowercase() == b.to_lowercase();
        let has = |(key, value): (&String, &String)| {
            item.metadata.get(key).is_some_and(|own| is_same(key, own, value))
        };
        self.overlaps(item.period) && self.metadata.iter().all(has)
    }

    pub fn overlaps(&self, period: Period) -> bool {
        self.since.is_none_or(|since| period.end >= since)
            && self.until.is_none_or(|until| period.start <= until)
    }
}

/// The value of the indexed column `repository`: a digest of the path. SQLite may keep stale copies of an
/// index's entries after a delete, and PostgreSQL indexes no long text.
pub(super) fn repository_column(metadata: &Metadata) -> Option<String> {
    metadata.get(REPOSITORY).map(|path| Digest::default().text(path).hex())
}

/// The SQL for one batch of a list. `$8` is the repository, if the filter has one.
fn list_query(filter: &ItemFilter) -> String {
    let repository = if filter.metadata.contains_key(REPOSITORY) { "AND i.repository = $8" } else { "" };
    let has_no_parent = "AND (i.parent_session_id IS NULL OR NOT EXISTS (SELECT 1 FROM summary_items p \
                         WHERE p.owner = i.owner AND p.item_id = i.parent_session_id AND p.item_key <> i.item_key))";
    let subagents = if filter.without_subagents { has_no_parent } else { "" };
    format!(
        "{SELECT_LISTED} WHERE i.owner = $1 AND i.namespace = $2 {repository} {subagents} \
         AND (i.ended_at, i.item_key) < ($3, $4) AND i.ended_at >= $5 AND i.started_at <= $6 \
         ORDER BY i.ended_at DESC, i.item_key DESC LIMIT $7"
    )
}

pub(super) const SELECT_BY_ID: &str = "SELECT * FROM summary_items WHERE owner = $1 AND item_id = $2";

/// A count of items, and of the turns that they have.
pub struct Totals {
    pub items: usize,
    pub turns: usize,
}

impl Store {
    pub async fn item(&self, owner: &Owner, id: &ItemId) -> Result<Option<Item>> {
        let row =
            sqlx::query(SELECT_BY_ID).bind(owner.key()).bind(id.as_str()).fetch_optional(&self.pool).await?;
        row.as_ref().map(Item::from_row).transpose()
    }

    /// The item, or a not-found error. Another owner's item is as absent as one that never was.
    pub async fn existing_item(&self, owner: &Owner, id: &ItemId) -> Result<ListedItem> {
        let query = dynamic_query(format!("{SELECT_LISTED} WHERE i.owner = $1 AND i.item_id = $2"));
        let row = query.bind(owner.key()).bind(id.as_str()).fetch_optional(&self.pool).await?;
        ListedItem::from_row(&row.ok_or_else(|| no_such_item(id))?)
    }

    /// The item with this id, or else the memory of a session that was only compacted.
    pub async fn item_or_memory(&self, owner: &Owner, id: &ItemId) -> Result<Item> {
        let memory =
            Some(id.session()).filter(|session| session.item() == *id).map(|session| session.memory_item());
        for id in [Some(id), memory.as_ref()].into_iter().flatten() {
            if let Some(item) = self.item(owner, id).await? {
                return Ok(item);
            }
        }
        Err(no_such_item(id))
    }

    /// A page of items, newest conversation first, and the next page's cursor.
    pub async fn list_items(
        &self,
        owner: &Owner,
        namespace: &str,
        filter: &ItemFilter,
        page: &Page,
    ) -> Result<(Vec<ListedItem>, Option<String>)> {
        let mut before = page.position()?.unwrap_or([i64::MAX; 2]);
        // Other metadata than the repository is matched here, since the two databases share no JSON syntax.
        let is_all_in_sql = filter.metadata.keys().all(|key| key == REPOSITORY);
        let batch = if is_all_in_sql { page.rows_to_read() } else { 2000 };
        let mut found = Vec::new();
        while found.len() < page.rows_to_read() {
            let query = dynamic_query(list_query(filter))
                .bind(owner.key())
                .bind(namespace)
                .bind(before[0])
                .bind(before[1])
                .bind(filter.since.map_or(i64::MIN, Time::millis))
                .bind(filter.until.map_or(i64::MAX, Time::millis))
                .bind(int(batch));
            let query =
                repository_column(&filter.metadata).into_iter().fold(query, |query, path| query.bind(path));
            let rows = query.fetch_all(&self.pool).await?;
            for row in &rows {
                let listed = ListedItem::from_row(row)?;
                before = listed.position();
                found.extend(filter.passes(&listed.item).then_some(listed));
            }
            if rows.len() < batch {
                break;
            }
        }
        let next = page.finish(&mut found, ListedItem::position);
        Ok((found, next))
    }

    /// The subagents of `parent`, and theirs, to any depth.
    pub async fn subagents(&self, owner: &Owner, parent: &Item) -> Result<Vec<Item>> {
        let mut found = Vec::<Item>::new();
        let mut seen = HashSet::from([parent.key]);
        let mut next = 0;
        while let Some(id) =
            if next == 0 { Some(&parent.id) } else { found.get(next - 1).map(|item| &item.id) }
        {
            let query =
                sqlx::query("SELECT * FROM summary_items WHERE owner = $1 AND parent_session_id = $2");
            for row in query.bind(owner.key()).bind(id.to_string()).fetch_all(&self.pool).await? {
                let item = Item::from_row(&row)?;
                found.extend(seen.insert(item.key).then_some(item));
            }
            next += 1;
        }
        Ok(found)
    }

    /// The items that have a node by another engine, model or prompt than `summarizer`'s.
    pub async fn items_by_other_summarizer(
        &self,
        owner: &Owner,
        namespace: &str,
        summarizer: &Provenance,
        since: Option<Time>,
    ) -> Result<Vec<Item>> {
        let query = sqlx::query(
            "SELECT * FROM summary_items i WHERE owner = $1 AND namespace = $2 AND ended_at >= $3 AND turn_count > 0 \
             AND EXISTS (SELECT 1 FROM summary_nodes n WHERE n.item_key = i.item_key AND \
             (n.engine <> $4 OR COALESCE(n.model, '') <> $5 OR COALESCE(n.prompt_version, '') <> $6)) \
             ORDER BY ended_at DESC",
        )
        .bind(owner.key())
        .bind(namespace)
        .bind(since.map_or(i64::MIN, Time::millis))
        .bind(to_word(summarizer.engine))
        .bind(summarizer.model.as_deref().unwrap_or_default())
        .bind(summarizer.version().unwrap_or_default());
        query.fetch_all(&self.pool).await?.iter().map(Item::from_row).collect()
    }

    /// Some of every owner's items below `before`, newest first, that only older versions of the extractive engine
    /// have summarized.
    pub async fn items_of_older_extractive(
        &self,
        namespace: &str,
        version: &str,
        before: ItemKey,
    ) -> Result<Vec<(Owner, Item)>> {
        let query = sqlx::query(
            "SELECT i.*, o.tenant, o.user_id FROM summary_items i JOIN owners o ON o.owner = i.owner \
             JOIN summary_nodes r ON r.item_key = i.item_key AND r.node = 0 \
             WHERE i.namespace = $1 AND i.item_key < $2 AND r.engine = $3 AND COALESCE(r.prompt_version, '') <> $4 \
             AND NOT EXISTS (SELECT 1 FROM summary_nodes n WHERE n.item_key = i.item_key AND n.engine <> $3) \
             ORDER BY i.item_key DESC LIMIT 100",
        );
        let query = query
            .bind(namespace)
            .bind(before.0)
            .bind(to_word(crate::model::EngineName::Extractive))
            .bind(version);
        let read =
            |row: &AnyRow| Ok((Owner::new(row.word("tenant")?, row.word("user_id")?), Item::from_row(row)?));
        query.fetch_all(&self.pool).await?.iter().map(read).collect()
    }

    /// Some items of `owner` or of everyone, in the order of their keys from `first` on.
    pub(super) async fn items_from(&self, owner: Option<&Owner>, first: i64) -> Result<Vec<(Owner, Item)>> {
        let query = sqlx::query(
            "SELECT i.*, o.tenant, o.user_id FROM summary_items i CROSS JOIN owners o \
             WHERE o.owner = i.owner AND i.item_key >= $1 AND $2 IN ('', i.owner) ORDER BY i.item_key LIMIT 256",
        );
        let read =
            |row: &AnyRow| Ok((Owner::new(row.word("tenant")?, row.word("user_id")?), Item::from_row(row)?));
        query
            .bind(first)
            .bind(owner.map_or("", Owner::key))
            .fetch_all(&self.pool)
            .await?
            .iter()
            .map(read)
            .collect()
    }

    /// Counts the items of a namespace, and their turns.
    pub async fn totals(&self, owners: &Owners, namespace: &str) -> Result<Totals> {
        let (condition, owners_key) = owners_condition(owners);
        let query = dynamic_query(format!(
            "SELECT COUNT(*) AS items, CAST(COALESCE(SUM(turn_count), 0) AS BIGINT) AS turns \
             FROM owners o CROSS JOIN summary_items i WHERE {condition} AND i.owner = o.owner AND namespace = $2"
        ));
        let row = query.bind(owners_key).bind(namespace).fetch_one(&self.pool).await?;
        Ok(Totals { items: row.count("items")?, turns: row.count("turns")? })
    }
}

pub fn no_such_item(id: &ItemId) -> Error {
    Error::not_found(format!("this owner has no session `{id}`; GET /sessions lists them"))
}

#[cfg(test)]
mod tests {
    use sqlx::{AssertSqlSafe, Connection, Row, SqliteConnection};

    use super::{ItemFilter, REPOSITORY, list_query};

    #[tokio::test]
    async fn a_repositorys_newest_sessions_are_read_in_order_from_its_index() {
        let mut database = SqliteConnection::connect("sqlite::memory:").await.unwrap();
        crate::store::migrations::sqlite().run(&mut database).await.unwrap();
        let metadata = [(REPOSITORY.into(), "/srv/shop".into())].into();
        let query = list_query(&ItemFilter { metadata, without_subagents: true, ..ItemFilter::default() });
        let explain = sqlx::query(AssertSqlSafe(format!("EXPLAIN QUERY PLAN {query}")));
        let steps = (0..8).fold(explain, |query, _| query.bind(1)).fetch_all(&mut database).await.unwrap();
        let plan = steps.iter().map(|step| step.get("detail")).collect::<Vec<String>>().join("\n");
        assert!(
            plan.contains("summary_items_by_repository (owner=? AND namespace=? AND repository=?"),
            "{plan}"
        );
        assert!(!plan.contains("SCAN") && !plan.contains("TEMP B-TREE"), "{plan}");
    }
}
