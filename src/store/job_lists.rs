//! Listing, counting and retrying jobs, for owners and operators.

use serde::Serialize;
use sqlx::{Row, any::AnyRow};
use utoipa::ToSchema;

use super::{
    ItemKey, JobKind, JobState, Lane, Page, Store,
    sql::{Columns, dynamic_query, int, owners_condition, to_word},
};
use crate::{
    error::{Code, Error, Result},
    model::{ItemId, Owner, Owners, Time, UserId},
    runtime::metrics::QueueLength,
};

#[derive(Debug, Serialize, ToSchema)]
pub struct JobEntry {
    pub id: i64,
    pub kind: JobKind,
    pub item_id: ItemId,
    pub state: JobState,
    /// Failed attempts. Waiting out an outage, a bad key or a spent budget is none.
    pub attempts: usize,
    pub error: Option<Error>,
}

/// A job with its user and its item's title.
pub struct TitledJob {
    pub job: JobEntry,
    pub user: UserId,
    pub title: Option<String>,
}

const SELECT_ENTRIES: &str = "SELECT j.id, j.kind, i.item_id, j.state, j.attempts, j.error \
    FROM jobs j JOIN summary_items i ON i.item_key = j.item_key WHERE j.owner = $1 AND j.id > $2 \
    AND j.kind <> $4 ORDER BY j.id LIMIT $3";

impl JobEntry {
    fn from_row(row: &AnyRow) -> Result<Self> {
        Ok(Self {
            id: row.try_get("id")?,
            kind: row.word("kind")?,
            item_id: row.word("item_id")?,
            state: row.word("state")?,
            attempts: row.count("attempts")?,
            error: row.json("error")?,
        })
    }
}

/// Which jobs [`Store::titled_jobs`] lists.
pub struct JobFilter {
    /// Those that have failed, or else those that have not.
    pub failed: bool,
    pub with_embeddings: bool,
}

/// How many jobs are still to do, and how many have failed.
pub struct JobCounts {
    pub pending: usize,
    pub failed: usize,
}

impl Store {
    /// Makes a failed or waiting job due now, with all its attempts.
    pub async fn retry_job(&self, owner: &Owner, id: i64) -> Result<JobEntry> {
        let row = sqlx::query(SELECT_ENTRIES)
            .bind(owner.key())
            .bind(id.saturating_sub(1))
            .bind(1_i64)
            .bind(hidden_kind(true));
        let entry = row.fetch_optional(&self.pool).await?.as_ref().map(JobEntry::from_row).transpose()?;
        let entry = entry.filter(|entry| entry.id == id);
        let entry = entry
            .ok_or_else(|| Error::not_found(format!("this owner has no job {id}; GET /jobs lists them")))?;
        let retry = sqlx::query(
            "UPDATE jobs SET state = 'queued', attempts = 0, due_at = $2 WHERE id = $1 AND state <> 'running'",
        );
        if !self.execute_write(retry.bind(id).bind(Time::now().millis())).await? {
            return Err(Error::new(Code::Conflict, format!("job {id} is running already")));
        }
        Ok(JobEntry { state: JobState::Queued, attempts: 0, ..entry })
    }

    pub async fn list_jobs(
        &self,
        owner: &Owner,
        with_embeddings: bool,
        page: &Page,
    ) -> Result<(Vec<JobEntry>, Option<String>)> {
        let [after] = page.position()?.unwrap_or([0]);
        let query = sqlx::query(SELECT_ENTRIES).bind(owner.key()).bind(after).bind(int(page.rows_to_read()));
        let query = query.bind(hidden_kind(with_embeddings));
        let mut jobs =
            query.fetch_all(&self.pool).await?.iter().map(JobEntry::from_row).collect::<Result<_>>()?;
        let next = page.finish(&mut jobs, |job| [job.id]);
        Ok((jobs, next))
    }

    /// Makes the item's summary jobs due now, and says whether it has any.
    pub async fn retry_summary(&self, item: ItemKey) -> Result<bool> {
        let retry = sqlx::query(
            "UPDATE jobs SET state = 'queued', attempts = 0, due_at = $2 \
             WHERE item_key = $1 AND state <> 'running' AND kind IN ('summary', 'resummarize')",
        );
        self.execute_write(retry.bind(item.0).bind(Time::now().millis())).await
    }

    pub async fn retry_jobs(&self, owners: &Owners) -> Result<()> {
        let (condition, owners_key) = owners_condition(owners);
        let retry = dynamic_query(format!(
            "UPDATE jobs SET state = 'queued', attempts = 0, due_at = $2 \
             WHERE owner IN (SELECT owner FROM owners o WHERE {condition}) AND state <> 'running'"
        ));
        self.execute_write(retry.bind(owners_key.to_owned()).bind(Time::now().millis())).await.map(drop)
    }

    /// The oldest jobs that pass the filter.
    pub async fn titled_jobs(
        &self,
        owners: &Owners,
        JobFilter { failed, with_embeddings }: JobFilter,
        limit: usize,
    ) -> Result<Vec<TitledJob>> {
        let (condition, owners_key) = owners_condition(owners);
        let operator = if failed { "=" } else { "<>" };
        let query = dynamic_query(format!(
            "SELECT j.*, o.user_id, i.item_id, COALESCE(i.title, n.title) AS title \
             FROM owners o JOIN jobs j ON j.owner = o.owner JOIN summary_items i ON i.item_key = j.item_key \
             LEFT JOIN summary_nodes n ON n.item_key = i.item_key AND n.node = 0 \
             WHERE {condition} AND j.state {operator} 'failed' AND j.kind NOT IN ('recovery', $2) ORDER BY j.id LIMIT $3"
        ));
        let read = |row: &AnyRow| {
            Ok(TitledJob {
                job: JobEntry::from_row(row)?,
                user: row.word("user_id")?,
                title: row.try_get("title")?,
            })
        };
        let query = query.bind(owners_key).bind(hidden_kind(with_embeddings)).bind(int(limit));
        query.fetch_all(&self.pool).await?.iter().map(read).collect()
    }

    pub async fn job_counts(&self, owners: &Owners, with_embeddings: bool) -> Result<JobCounts> {
        let (condition, owners_key) = owners_condition(owners);
        let query = dynamic_query(format!(
            "SELECT COUNT(CASE WHEN state <> 'failed' THEN 1 END) AS pending, \
             COUNT(CASE WHEN state = 'failed' THEN 1 END) AS failed FROM owners o CROSS JOIN jobs j \
             WHERE {condition} AND j.owner = o.owner AND kind NOT IN ('recovery', $2)"
        ));
        let row = query.bind(owners_key).bind(hidden_kind(with_embeddings)).fetch_one(&self.pool).await?;
        Ok(JobCounts { pending: row.count("pending")?, failed: row.count("failed")? })
    }

    /// How many jobs of all owners each lane has in each state, also where it has none.
    pub async fn queue_lengths(&self) -> Result<Vec<QueueLength>> {
        let query = sqlx::query_as("SELECT lane, state, COUNT(*) FROM jobs GROUP BY lane, state");
        let counted: Vec<(String, String, i64)> = query.fetch_all(&self.pool).await?;
        let lanes = [Lane::Extractive, Lane::Llm, Lane::Embedder].into_iter();
        let states = [JobState::Queued, JobState::Running, JobState::Failed];
        let zeros = lanes.flat_map(|lane| states.map(|state| (to_word(lane), to_word(state), 0)));
        let zeros: Vec<_> = zeros
            .filter(|(lane, state, _)| {
                !counted.iter().any(|(its_lane, its_state, _)| its_lane == lane && its_state == state)
            })
            .collect();
        Ok(counted
            .into_iter()
            .chain(zeros)
            .map(|(lane, state, count)| QueueLength { lane, state, count })
            .collect())
    }
}

/// The kind of job that lists and counts leave out, if any.
fn hidden_kind(with_embeddings: bool) -> String {
    if with_embeddings { String::new() } else { to_word(JobKind::Embedding) }
}
