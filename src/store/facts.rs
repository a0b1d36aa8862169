//! Each session's facts. They are derived from its turns, so they raise no revision and are not exported.

use std::collections::HashMap;

use sqlx::{Row, any::AnyRow};

use super::{
    Item, ItemKey, Store,
    sql::{Columns, dynamic_query, from_json, int, placeholders, to_json},
};
use crate::{
    error::Result,
    facts::{FactsState, FilterableFacts, RULES},
    model::Owner,
};

/// The SQL condition that the facts `f` are of all the present turns of item `i`, by the rules `$1`.
const ARE_CURRENT: &str = "f.item_key = i.item_key AND f.rules = $1 AND f.turns_version = i.turns_version AND f.turn_count = i.turn_count";

impl Store {
    /// The item's stored facts state, unless its turns were replaced or the rules have changed since. It may
    /// lack the newest turns.
    pub async fn facts_state(&self, item: &Item) -> Result<Option<FactsState>> {
        let query = sqlx::query_scalar(
            "SELECT tally FROM facts WHERE item_key = $1 AND turns_version = $2 AND rules = $3",
        );
        let query = query.bind(item.key.0).bind(item.turns_version).bind(RULES);
        let state: Option<String> = query.fetch_optional(&self.pool).await?;
        state.as_deref().map(from_json).transpose()
    }

    /// Saves the facts state, unless the item has been deleted or its turns replaced meanwhile.
    pub async fn save_facts_state(&self, item: &Item, state: &FactsState) -> Result<()> {
        let upsert = sqlx::query(
            "INSERT INTO facts (item_key, turn_count, turns_version, rules, filterable, tally) \
             SELECT item_key, $3, turns_version, $4, $5, $6 FROM summary_items WHERE item_key = $1 AND turns_version = $2 \
             ON CONFLICT (item_key) DO UPDATE SET turn_count = excluded.turn_count, turns_version = excluded.turns_version, \
             rules = excluded.rules, filterable = excluded.filterable, tally = excluded.tally",
        );
        let upsert = upsert.bind(item.key.0).bind(item.turns_version).bind(int(state.turns_read)).bind(RULES);
        self.execute_write(upsert.bind(to_json(&state.filterable())).bind(to_json(state))).await.map(drop)
    }

    /// The filterable facts of those `items` whose facts are up to date.
    pub async fn filterable_facts(&self, items: &[ItemKey]) -> Result<HashMap<ItemKey, FilterableFacts>> {
        let mut filterable_facts = HashMap::new();
        for items in items.chunks(100) {
            let query = dynamic_query(format!(
                "SELECT f.item_key, f.filterable FROM summary_items i JOIN facts f ON {ARE_CURRENT} WHERE i.item_key IN {}",
                placeholders(2, 1, items.len())
            ));
            for row in items
                .iter()
                .fold(query.bind(RULES), |query, item| query.bind(item.0))
                .fetch_all(&self.pool)
                .await?
            {
                filterable_facts
                    .insert(ItemKey(row.try_get("item_key")?), from_json(row.try_get("filterable")?)?);
            }
        }
        Ok(filterable_facts)
    }

    /// Some of every owner's items in `namespace` whose facts are not up to date: the newest below `before`.
    pub async fn items_without_facts(&self, namespace: &str, before: ItemKey) -> Result<Vec<(Owner, Item)>> {
        let query = dynamic_query(format!(
            "SELECT i.*, o.tenant, o.user_id FROM summary_items i JOIN owners o ON o.owner = i.owner \
             WHERE i.namespace = $2 AND i.item_key < $3 AND NOT EXISTS (SELECT 1 FROM facts f WHERE {ARE_CURRENT}) \
             ORDER BY i.item_key DESC LIMIT 100"
        ));
        let read =
            |row: &AnyRow| Ok((Owner::new(row.word("tenant")?, row.word("user_id")?), Item::from_row(row)?));
        query
            .bind(RULES)
            .bind(namespace)
            .bind(before.0)
            .fetch_all(&self.pool)
            .await?
            .iter()
            .map(read)
            .collect()
    }
}
