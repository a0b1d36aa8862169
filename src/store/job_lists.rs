//! The jobs as owners and operators see them.

use serde::Serialize;
use sqlx::{Row, any::AnyRow};
use utoipa::ToSchema;

use super::{
    JobKind, JobState, Lane, Page, Store,
    sql::{Columns, int, to_word},
};
use crate::{
    error::{Code, Error, Result},
    model::{ItemId, Owner, Time},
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

const ENTRIES: &str = "SELECT j.id, j.kind, i.item_id, j.state, j.attempts, j.error \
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

impl Store {
    /// Makes a failed or waiting job due now, with all its attempts.
    pub async fn retry_job(&self, owner: &Owner, id: i64) -> Result<JobEntry> {
        let row =
            sqlx::query(ENTRIES).bind(owner.key()).bind(id.saturating_sub(1)).bind(1_i64).bind(hidden(true));
        let entry = row.fetch_optional(&self.pool).await?.as_ref().map(JobEntry::from_row).transpose()?;
        let entry = entry.filter(|entry| entry.id == id);
        let entry = entry
            .ok_or_else(|| Error::not_found(format!("this owner has no job {id}; GET /jobs lists them")))?;
        let retry = sqlx::query(
            "UPDATE jobs SET state = 'queued', attempts = 0, due_at = $2 WHERE id = $1 AND state <> 'running'",
        );
        if !self.apply(retry.bind(id).bind(Time::now().millis())).await? {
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
        let query = sqlx::query(ENTRIES).bind(owner.key()).bind(after).bind(int(page.rows_to_read()));
        let query = query.bind(hidden(with_embeddings));
        let mut jobs =
            query.fetch_all(&self.pool).await?.iter().map(JobEntry::from_row).collect::<Result<_>>()?;
        let next = page.finish(&mut jobs, |job| [job.id]);
        Ok((jobs, next))
    }

    /// Newest first.
    pub async fn failed_jobs(&self, owner: &Owner, most: usize) -> Result<Vec<JobEntry>> {
        let query = sqlx::query(
            "SELECT j.*, i.item_id FROM jobs j JOIN summary_items i ON i.item_key = j.item_key \
             WHERE j.owner = $1 AND j.state = 'failed' ORDER BY j.id DESC LIMIT $2",
        );
        query
            .bind(owner.key())
            .bind(int(most))
            .fetch_all(&self.pool)
            .await?
            .iter()
            .map(JobEntry::from_row)
            .collect()
    }

    /// How many jobs are still to do, and how many have failed.
    pub async fn job_counts(&self, owner: &Owner, with_embeddings: bool) -> Result<(usize, usize)> {
        let query = sqlx::query(
            "SELECT COUNT(CASE WHEN state <> 'failed' THEN 1 END) AS pending, \
             COUNT(CASE WHEN state = 'failed' THEN 1 END) AS failed FROM jobs WHERE owner = $1 \
             AND kind NOT IN ('recovery', $2)",
        );
        let row = query.bind(owner.key()).bind(hidden(with_embeddings)).fetch_one(&self.pool).await?;
        Ok((row.count("pending")?, row.count("failed")?))
    }

    /// How many jobs of all owners each lane has in each state, also where it has none.
    pub async fn queue_lengths(&self) -> Result<Vec<(String, String, i64)>> {
        let query = sqlx::query_as("SELECT lane, state, COUNT(*) FROM jobs GROUP BY lane, state");
        let counted: Vec<(String, String, i64)> = query.fetch_all(&self.pool).await?;
        let lanes = [Lane::Extractive, Lane::Llm, Lane::Embedder].into_iter();
        let states = [JobState::Queued, JobState::Running, JobState::Failed];
        let none = lanes.flat_map(|lane| states.map(|state| (to_word(lane), to_word(state), 0)));
        let none: Vec<_> = none
            .filter(|row| !counted.iter().any(|other| (&other.0, &other.1) == (&row.0, &row.1)))
            .collect();
        Ok([counted, none].concat())
    }
}

/// The kind of job that lists and counts leave out, if any.
fn hidden(with_embeddings: bool) -> String {
    if with_embeddings { String::new() } else { to_word(JobKind::Embedding) }
}
