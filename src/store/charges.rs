//! Charges: the tokens and the cost of each answer of an agent's model. An answer counts once, however many
//! logs repeat it, and also if the proxy has seen it too.

use std::collections::{BTreeMap, btree_map::Entry};

use sqlx::{AnyConnection, Row, any::AnyRow};

use super::{
    Edit, Item, ItemKey, Snapshot, Store, changes,
    pipeline::Statement,
    sql::{Columns, dynamic_query, placeholders, to_json},
};
use crate::{
    error::Result,
    model::{Charge, NANOS_PER_USD, PARENT_SESSION, Period, Saving, Spend, Time, TokenCounts},
    text::head,
};

const COLUMNS: &str = "owner, id, item_key, charged_at, model, input, cache_read, cache_write, cache_write_1h, \
                       output, cost, saved_tokens, saved, unmatched";
const ROWS_AT_ONCE: usize = 64;
const MAX_MODEL_CHARS: usize = 200;
/// The cap on one request's saving. No request saves or loses a thousand dollars, and sums of this cannot
/// overflow.
const MAX_SAVING: i64 = 1 << 40;
const ALL_TIME: Period = Period { start: Time::MIN, end: Time::MAX };

/// A charge with its cost in billionths of a dollar.
#[derive(Clone)]
pub struct PricedCharge {
    pub charge: Charge,
    cost: Option<i64>,
}

impl PricedCharge {
    /// Prices each answer once, at its highest count: a log may repeat it as it grows. Pricing takes time, so
    /// it is done before the transaction.
    pub fn all(charges: Vec<Charge>) -> Vec<Self> {
        let mut by_id = BTreeMap::<i64, Charge>::new();
        for mut charge in charges.into_iter().filter(|charge| charge.tokens != TokenCounts::default()) {
            charge.model = head(&charge.model, MAX_MODEL_CHARS).replace('\0', "");
            if by_id.get(&charge.id).is_none_or(|known| known.tokens.output <= charge.tokens.output) {
                by_id.insert(charge.id, charge);
            }
        }
        by_id
            .into_values()
            .map(|charge| Self { cost: charge.tokens.cost(&charge.model, charge.at), charge })
            .collect()
    }

    fn from_row(row: &AnyRow) -> Result<Self> {
        let count = |column| row.count(column).map(|count| count as u32);
        let tokens = TokenCounts {
            input: count("input")?,
            cache_read: count("cache_read")?,
            cache_write: count("cache_write")?,
            cache_write_1h: count("cache_write_1h")?,
            output: count("output")?,
        };
        let amount = row.try_get("saved")?;
        let is_unmatched = row.count("unmatched")? > 0;
        let saving = (row.try_get::<Option<i64>, _>("saved_tokens")?).map(|tokens| Saving {
            tokens: tokens as i32,
            amount,
            is_unmatched,
        });
        let id = row.try_get("id")?;
        let at = row.time("charged_at")?;
        let model = row.try_get("model")?;
        Ok(Self { charge: Charge { id, at, model, tokens, saving }, cost: row.try_get("cost")? })
    }

    /// This report of an answer, completed by an `earlier` one. A log's count of the output may be unfinished.
    fn merged_with(self, earlier: Self) -> Self {
        let id = self.charge.id;
        let saving = earlier.charge.saving.map(|it| Saving { is_unmatched: false, ..it });
        let saving = self.charge.saving.or(saving);
        let mut fuller =
            if earlier.charge.tokens.output > self.charge.tokens.output { earlier } else { self };
        (fuller.charge.id, fuller.charge.saving) = (id, saving);
        fuller
    }
}

/// Orders the sessions that share a history. The lesser is charged for it: one that continues no other, or
/// else the one that ended first.
fn claim_rank(item: &Item) -> (bool, Time) {
    (item.metadata.contains_key(PARENT_SESSION), item.period.end)
}

impl Edit<'_> {
    /// Stores `charges` and updates the item's spend. Call it after the item's turns and metadata are in
    /// place.
    pub async fn add_charges(&mut self, charges: &[PricedCharge]) -> Result<()> {
        if charges.is_empty() {
            return Ok(());
        }
        let has_logged = charges.iter().any(|new| new.charge.saving.is_none());
        let mut unmatched = if has_logged { self.unmatched_charges().await? } else { Vec::new() };
        // The other items that have some of them, and whether this one takes those over.
        let mut others = BTreeMap::<ItemKey, bool>::new();
        for charges in charges.chunks(ROWS_AT_ONCE) {
            let mut stored = self.stored_charges(charges).await?;
            let mut rows = Vec::new();
            for new in charges.iter().cloned() {
                // The size of a prompt tells the requests of one session apart.
                let is_same = |proxied: &PricedCharge| {
                    let [a, b] =
                        [proxied, &new].map(|it| (it.charge.tokens.prompt(), it.charge.tokens.cache_read));
                    a == b && new.charge.saving.is_none()
                };
                match stored.remove(&new.charge.id) {
                    Some((item, earlier)) if item == self.item.key => rows.push(new.merged_with(earlier)),
                    Some((item, earlier)) => {
                        if let Entry::Vacant(unknown) = others.entry(item) {
                            unknown.insert(self.has_better_claim_than(item).await?);
                        }
                        rows.extend(others[&item].then(|| new.merged_with(earlier)));
                    }
                    None => match unmatched.iter().position(is_same).map(|at| unmatched.remove(at)) {
                        Some(proxied) => {
                            let delete = Statement::new("DELETE FROM charges WHERE owner = $1 AND id = $2");
                            self.pipeline.add(delete.bind(self.owner.key()).bind(proxied.charge.id));
                            rows.push(new.merged_with(proxied));
                        }
                        None => rows.push(new),
                    },
                }
            }
            self.write_charges(&rows);
        }
        for (item, _) in others.into_iter().filter(|(_, is_taken_over)| *is_taken_over) {
            self.update_spend_of(item).await?;
        }
        self.item.spend = sum_spend(self.pipeline.connection().await?, self.item.key, ALL_TIME).await?;
        Ok(())
    }

    pub fn remove_charges(&mut self) {
        self.pipeline.add(Statement::new("DELETE FROM charges WHERE item_key = $1").bind(self.item.key.0));
        self.item.spend = None;
    }

    async fn unmatched_charges(&mut self) -> Result<Vec<PricedCharge>> {
        let query =
            sqlx::query("SELECT * FROM charges WHERE item_key = $1 AND unmatched = 1 ORDER BY charged_at");
        let rows = query.bind(self.item.key.0).fetch_all(self.pipeline.connection().await?).await?;
        rows.iter().map(PricedCharge::from_row).collect()
    }

    async fn stored_charges(
        &mut self,
        wanted: &[PricedCharge],
    ) -> Result<BTreeMap<i64, (ItemKey, PricedCharge)>> {
        let ids = placeholders(2, 1, wanted.len());
        let query = dynamic_query(format!("SELECT * FROM charges WHERE owner = $1 AND id IN {ids}"));
        let query = wanted.iter().fold(query.bind(self.owner.key()), |query, it| query.bind(it.charge.id));
        let read = |row: &AnyRow| {
            Ok((row.try_get("id")?, (ItemKey(row.try_get("item_key")?), PricedCharge::from_row(row)?)))
        };
        query.fetch_all(self.pipeline.connection().await?).await?.iter().map(read).collect()
    }

    async fn has_better_claim_than(&mut self, other: ItemKey) -> Result<bool> {
        let query = sqlx::query("SELECT * FROM summary_items WHERE item_key = $1").bind(other.0);
        Ok(claim_rank(&self.item)
            < claim_rank(&Item::from_row(&query.fetch_one(self.pipeline.connection().await?).await?)?))
    }

    fn write_charges(&mut self, rows: &[PricedCharge]) {
        if rows.is_empty() {
            return;
        }
        let updates: Vec<_> =
            COLUMNS.split(", ").skip(2).map(|column| format!("{column} = excluded.{column}")).collect();
        let mut upsert = Statement::new(format!(
            "INSERT INTO charges ({COLUMNS}) VALUES {} ON CONFLICT (owner, id) DO UPDATE SET {}",
            placeholders(1, rows.len(), updates.len() + 2),
            updates.join(", ")
        ));
        for PricedCharge { charge: Charge { id, at, model, tokens, saving }, cost } in rows {
            upsert = upsert.bind(self.owner.key()).bind(*id).bind(self.item.key.0);
            upsert = upsert.bind(at.map(Time::millis)).bind(model.as_str());
            for count in
                [tokens.input, tokens.cache_read, tokens.cache_write, tokens.cache_write_1h, tokens.output]
            {
                upsert = upsert.bind(i64::from(count));
            }
            upsert = (upsert.bind(*cost).bind(saving.map(|it| i64::from(it.tokens))))
                .bind(saving.and_then(|it| it.amount).map(|amount| amount.clamp(-MAX_SAVING, MAX_SAVING)))
                .bind(i64::from(saving.is_some_and(|it| it.is_unmatched)));
        }
        self.pipeline.add(upsert);
    }

    async fn update_spend_of(&mut self, other: ItemKey) -> Result<()> {
        let spend = sum_spend(self.pipeline.connection().await?, other, ALL_TIME).await?;
        let update = Statement::new("UPDATE summary_items SET spend = $2 WHERE item_key = $1");
        self.pipeline.add(update.bind(other.0).bind(spend.as_ref().map(to_json)));
        self.pipeline.add(changes::raise_revision(&self.owner));
        let revision = self.pipeline.flush().await?[0].try_get(0)?;
        changes::record(&mut self.pipeline, &self.owner, revision, other, None);
        Ok(())
    }
}

/// Sums the item's charges in `period`. A charge without a time is in every period.
async fn sum_spend(connection: &mut AnyConnection, item: ItemKey, period: Period) -> Result<Option<Spend>> {
    let sums = ["input", "cache_read", "cache_write", "output", "cost", "saved_tokens", "saved"]
        .map(|column| format!("CAST(SUM({column}) AS BIGINT) AS {column}"));
    let query = dynamic_query(format!(
        "SELECT model, COUNT(*) - COUNT(cost) AS unpriced, {} FROM charges \
         WHERE item_key = $1 AND COALESCE(charged_at, $2) BETWEEN $2 AND $3 GROUP BY model",
        sums.join(", ")
    ));
    let read = |row: &AnyRow| {
        let usd =
            |column| row.try_get::<Option<i64>, _>(column).map(|sum| sum.map(|it| it as f64 / NANOS_PER_USD));
        let tokens = |column| row.count(column).map(|count| count as u64);
        let model = row.try_get::<String, _>("model")?;
        let model = if model.is_empty() { "unknown".into() } else { model };
        Ok(Spend {
            input_tokens: tokens("input")?,
            cache_read_tokens: tokens("cache_read")?,
            cache_write_tokens: tokens("cache_write")?,
            output_tokens: tokens("output")?,
            cost_usd: usd("cost")?,
            saved_tokens: row.try_get("saved_tokens")?,
            saved_usd: usd("saved")?,
            unpriced_models: (row.count("unpriced")? > 0).then_some(model).into_iter().collect(),
        })
    };
    let rows = query
        .bind(item.0)
        .bind(period.start.millis())
        .bind(period.end.millis())
        .fetch_all(connection)
        .await?;
    Ok(Spend::total(&rows.iter().map(read).collect::<Result<Vec<_>>>()?))
}

impl Store {
    pub async fn spend_within(&self, item: &Item, period: Period) -> Result<Option<Spend>> {
        match item.spend.is_none() || period.contains(item.period) {
            true => Ok(item.spend.clone()),
            false => sum_spend(&mut *self.pool.acquire().await?, item.key, period).await,
        }
    }
}

impl Snapshot {
    pub async fn charges(&mut self, item: ItemKey) -> Result<Vec<Charge>> {
        let query = sqlx::query("SELECT * FROM charges WHERE item_key = $1 ORDER BY id").bind(item.0);
        let rows = query.fetch_all(&mut *self.transaction).await?;
        rows.iter().map(|row| Ok(PricedCharge::from_row(row)?.charge)).collect()
    }
}
