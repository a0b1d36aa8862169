//! Background work as rows with leases, queued in the transaction that causes it.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use sqlx::{Row, any::AnyRow};
use utoipa::ToSchema;

use super::{
    Edit, Page, Store,
    pipeline::Statement,
    sql::{Columns, Query, composed, int, to_json, to_word},
    vectors::UNEMBEDDED,
};
use crate::{
    error::{Code, Error, Result},
    identity::{ItemId, Owner},
    time::Time,
    tree::EngineName,
};

/// A session that never falls quiet is still summarized this often.
const LONGEST_WAIT: Duration = Duration::from_secs(2 * 3600);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum JobKind {
    /// Brings a session's summary up to date.
    Summary,
    /// Writes a session's summary anew with the current engine and prompts.
    Resummarize,
    /// Probes the model for a session whose context memory is degraded.
    Recovery,
    /// Makes the vectors that an item's nodes lack.
    Embedding,
}

/// What runs a job. Each works through its own queue, so that one's outage holds up no other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Lane {
    Extractive,
    Llm,
    Embedder,
}

impl From<EngineName> for Lane {
    fn from(engine: EngineName) -> Self {
        match engine {
            EngineName::Extractive => Self::Extractive,
            EngineName::Llm => Self::Llm,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum JobState {
    Queued,
    Running,
    Failed,
}

#[derive(Clone, Copy, Debug)]
pub struct JobOrder {
    pub kind: JobKind,
    pub engine: EngineName,
    /// How long the item must stay unchanged first.
    pub quiet: Duration,
}

/// A claimed job. Only the holder of its lease can end it.
#[derive(Clone, Debug)]
pub struct Job {
    pub owner: Owner,
    pub item: ItemId,
    pub kind: JobKind,
    pub lane: Lane,
    /// Failed ones so far.
    pub attempts: usize,
    id: i64,
    generation: i64,
    lease: i64,
}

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

impl Edit<'_> {
    /// Queues the job, or restarts its quiet time. A running one runs again afterwards.
    pub fn queue_job(&mut self, order: JobOrder) {
        self.queue(order.kind, order.engine.into(), Time::now().after(order.quiet.min(LONGEST_WAIT)));
    }

    /// It is due at once, and the newer the conversation the longer it seems to have waited.
    pub(super) fn queue_embedding(&mut self) {
        self.queue(
            JobKind::Embedding,
            Lane::Embedder,
            Time::from_millis(-self.item.period.end.millis().abs()),
        );
    }

    fn queue(&mut self, kind: JobKind, lane: Lane, due: Time) {
        let upsert = Statement::new(
            "INSERT INTO jobs (owner, item_key, kind, lane, state, due_at, quiet_at, latest_at) \
             VALUES ($1, $2, $3, $4, 'queued', $5, $5, $6) ON CONFLICT (item_key, kind) DO UPDATE SET \
             lane = excluded.lane, generation = jobs.generation + 1, quiet_at = $5, \
             state = CASE jobs.state WHEN 'failed' THEN 'queued' ELSE jobs.state END, \
             attempts = CASE jobs.state WHEN 'failed' THEN 0 ELSE jobs.attempts END, \
             latest_at = CASE jobs.state WHEN 'queued' THEN jobs.latest_at ELSE $6 END, \
             due_at = CASE WHEN jobs.state = 'running' THEN jobs.due_at \
                           WHEN jobs.state = 'queued' AND jobs.latest_at < $5 THEN jobs.latest_at ELSE $5 END",
        )
        .bind(self.owner.key())
        .bind(self.item.key.0)
        .bind(to_word(kind))
        .bind(to_word(lane))
        .bind(due.millis())
        .bind(Time::now().after(LONGEST_WAIT).millis());
        self.pipeline.add(upsert);
    }

    /// For work that has just been done some other way.
    pub async fn cancel_job(&mut self, kind: JobKind) -> Result<()> {
        let delete = sqlx::query("DELETE FROM jobs WHERE item_key = $1 AND kind = $2");
        delete.bind(self.item.key.0).bind(to_word(kind)).execute(self.pipeline.connection().await?).await?;
        Ok(())
    }
}

impl Store {
    /// Queues every item that was summarized under another embedding model, or under none.
    pub async fn queue_missing_embeddings(&self) -> Result<()> {
        let Some(model) = &self.embedding_model else { return Ok(()) };
        let queue = composed(format!(
            "INSERT INTO jobs (owner, item_key, kind, lane, state, due_at, quiet_at, latest_at) \
             SELECT owner, item_key, 'embedding', 'embedder', 'queued', -ABS(ended_at), 0, 0 FROM summary_items i \
             WHERE EXISTS (SELECT 1 FROM summary_nodes n WHERE n.item_key = i.item_key AND {UNEMBEDDED}) \
             ON CONFLICT (item_key, kind) DO UPDATE SET state = 'queued', attempts = 0 WHERE jobs.state = 'failed'"
        ));
        self.apply(queue.bind(model.to_string())).await.map(drop)
    }

    /// The owners who have a job in `lane` that may be claimed now.
    pub async fn owners_with_due_jobs(&self, lane: Lane) -> Result<Vec<Owner>> {
        let query = sqlx::query(
            "SELECT tenant, user_id FROM owners WHERE owner IN \
             (SELECT owner FROM jobs WHERE state <> 'failed' AND lane = $1 AND due_at <= $2) ORDER BY owner",
        );
        let rows = query.bind(to_word(lane)).bind(Time::now().millis()).fetch_all(&self.pool).await?;
        rows.iter().map(|row| Ok(Owner::new(row.word("tenant")?, row.word("user_id")?))).collect()
    }

    /// Claims the owner's job that has been due longest, which may be one whose lease ran out.
    pub async fn claim_job(
        &self,
        owner: &Owner,
        lane: Lane,
        only: Option<JobKind>,
        lease_time: Duration,
    ) -> Result<Option<Job>> {
        let (owner, lease, now) = (owner.clone(), fastrand::i64(..), Time::now());
        let claim = sqlx::query(
            "UPDATE jobs SET state = 'running', lease = $4, due_at = $5 WHERE state <> 'failed' AND due_at <= $3 AND id = \
             (SELECT id FROM jobs WHERE state <> 'failed' AND owner = $1 AND lane = $2 AND due_at <= $3 \
              AND kind = COALESCE($6, kind) ORDER BY due_at LIMIT 1) \
             RETURNING id, kind, attempts, generation, \
             (SELECT item_id FROM summary_items i WHERE i.item_key = jobs.item_key) AS item_id",
        );
        let claim = claim.bind(owner.key().to_owned()).bind(to_word(lane)).bind(now.millis());
        let claim = claim.bind(lease).bind(now.after(lease_time).millis()).bind(only.map(to_word));
        let row =
            self.writer.write(|connection| Box::pin(async { Ok(claim.fetch_optional(connection).await?) }));
        let Some(row) = row.await? else { return Ok(None) };
        Ok(Some(Job {
            owner,
            item: row.word("item_id")?,
            kind: row.word("kind")?,
            lane,
            attempts: row.count("attempts")?,
            id: row.try_get("id")?,
            generation: row.try_get("generation")?,
            lease,
        }))
    }

    /// Whether the job is still this holder's.
    pub async fn renew_lease(&self, job: &Job, lease_time: Duration) -> Result<bool> {
        let renew = held(job, "UPDATE jobs SET due_at = $3 WHERE id = $1 AND lease = $2");
        self.apply(renew.bind(Time::now().after(lease_time).millis())).await
    }

    pub async fn finish_job(&self, job: &Job) -> Result<()> {
        let delete = held(job, "DELETE FROM jobs WHERE id = $1 AND lease = $2 AND generation = $3");
        if !self.apply(delete.bind(job.generation)).await? {
            let asked_for_again = "UPDATE jobs SET state = 'queued', lease = NULL, attempts = 0, error = NULL, \
                                   due_at = quiet_at WHERE id = $1 AND lease = $2";
            self.apply(held(job, asked_for_again)).await?;
        }
        Ok(())
    }

    /// Hands the job back with `job.attempts`, to run again after `wait`; with `None` it has failed.
    pub async fn release_job(&self, job: &Job, error: Option<&Error>, wait: Option<Duration>) -> Result<()> {
        let release = held(
            job,
            "UPDATE jobs SET state = $3, attempts = $4, error = $5, due_at = $6, lease = NULL WHERE id = $1 AND lease = $2",
        );
        let state = if wait.is_some() { JobState::Queued } else { JobState::Failed };
        let release = release.bind(to_word(state)).bind(int(job.attempts)).bind(error.map(to_json));
        self.apply(release.bind(Time::now().after(wait.unwrap_or_default()).millis())).await.map(drop)
    }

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

    /// Runs one writing statement, and says whether it found a row.
    pub(super) async fn apply(&self, statement: Query<'static>) -> Result<bool> {
        let write =
            self.writer.write(|connection| Box::pin(async { Ok(statement.execute(connection).await?) }));
        Ok(write.await?.rows_affected() > 0)
    }
}

fn held(job: &Job, sql: &'static str) -> Query<'static> {
    sqlx::query(sql).bind(job.id).bind(job.lease)
}

/// The kind of job that lists and counts leave out, if any.
fn hidden(with_embeddings: bool) -> String {
    if with_embeddings { String::new() } else { to_word(JobKind::Embedding) }
}
