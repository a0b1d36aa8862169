//! The job queue: background work as rows with leases, queued in the transaction that causes it.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use sqlx::Row;
use utoipa::ToSchema;

use super::{
    Edit, Store,
    pipeline::Statement,
    sql::{Columns, Query, dynamic_query, int, to_json, to_word},
    vectors::UNEMBEDDED,
};
use crate::{
    config::SHORT_QUIET,
    error::{Error, Result},
    model::{EngineName, ItemId, Owner, Time},
};

/// A session that never falls quiet is still summarized this often.
const MAX_WAIT: Duration = Duration::from_secs(2 * 3600);
/// The columns that make a [`Job`].
const JOB_COLUMNS: &str = "id, kind, attempts, generation, \
    (SELECT item_id FROM summary_items i WHERE i.item_key = jobs.item_key) AS item_id";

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

/// A request to queue a job.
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
    /// How many attempts have failed so far.
    pub attempts: usize,
    id: i64,
    generation: i64,
    lease: i64,
}

impl Edit<'_> {
    /// Queues the job, or restarts its quiet time. A running one runs again afterwards.
    pub fn queue_job(&mut self, order: JobOrder) {
        self.queue(order.kind, order.engine.into(), Time::now().after(order.quiet.min(MAX_WAIT)));
    }

    /// Queues the embedding job for a moment after the conversation's end. So a live conversation waits for a
    /// pause, and an old one not at all.
    pub(super) fn queue_embedding(&mut self) {
        self.queue(
            JobKind::Embedding,
            Lane::Embedder,
            self.item.period.end.min(Time::now()).after(SHORT_QUIET),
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
        .bind(Time::now().after(MAX_WAIT).millis());
        self.pipeline.add(upsert);
    }

    /// Removes the item's job of this kind, whose work has just been done some other way.
    pub fn cancel_job(&mut self, kind: JobKind) {
        let delete = Statement::new("DELETE FROM jobs WHERE item_key = $1 AND kind = $2");
        self.pipeline.add(delete.bind(self.item.key.0).bind(to_word(kind)));
    }
}

impl Store {
    /// Queues every item that was summarized under another embedding model, or under none.
    pub async fn queue_missing_embeddings(&self) -> Result<()> {
        let Some(model) = &self.embedding_model else { return Ok(()) };
        let queue = dynamic_query(format!(
            "INSERT INTO jobs (owner, item_key, kind, lane, state, due_at, quiet_at, latest_at) \
             SELECT owner, item_key, 'embedding', 'embedder', 'queued', CASE WHEN ended_at < $2 THEN ended_at ELSE $2 END, 0, 0 \
             FROM summary_items i \
             WHERE EXISTS (SELECT 1 FROM summary_nodes n WHERE n.item_key = i.item_key AND {UNEMBEDDED}) \
             ON CONFLICT (item_key, kind) DO UPDATE SET state = 'queued', attempts = 0 WHERE jobs.state = 'failed'"
        ));
        self.execute_write(queue.bind(model.to_string()).bind(Time::now().millis())).await.map(drop)
    }

    /// Makes every queued job of `lane` due at once.
    pub async fn make_jobs_due(&self, lane: Lane) -> Result<()> {
        let hasten =
            sqlx::query("UPDATE jobs SET due_at = $2 WHERE lane = $1 AND state = 'queued' AND due_at > $2");
        self.execute_write(hasten.bind(to_word(lane)).bind(Time::now().millis())).await.map(drop)
    }

    /// Whether a summary is waiting or being written in `lane`.
    pub async fn has_jobs(&self, lane: Lane) -> Result<bool> {
        let query =
            sqlx::query("SELECT 1 FROM jobs WHERE state <> 'failed' AND lane = $1 AND kind <> $2 LIMIT 1");
        Ok(query
            .bind(to_word(lane))
            .bind(to_word(JobKind::Recovery))
            .fetch_optional(&self.pool)
            .await?
            .is_some())
    }

    /// The owners who have a job in `lane` that may be claimed now.
    pub async fn owners_with_due_jobs(&self, lane: Lane) -> Result<Vec<Owner>> {
        // It steps from owner to owner in the index. Reading every due job would make a long queue quadratic.
        let query = sqlx::query(
            "WITH RECURSIVE queued (owner) AS (SELECT MIN(owner) FROM jobs WHERE state <> 'failed' AND lane = $1 \
             UNION ALL SELECT (SELECT MIN(owner) FROM jobs WHERE state <> 'failed' AND lane = $1 AND owner > q.owner) \
             FROM queued q WHERE q.owner IS NOT NULL) \
             SELECT tenant, user_id FROM queued q CROSS JOIN owners o WHERE o.owner = q.owner AND EXISTS \
             (SELECT 1 FROM jobs WHERE state <> 'failed' AND lane = $1 AND owner = q.owner AND due_at <= $2) \
             ORDER BY o.owner",
        );
        let rows = query.bind(to_word(lane)).bind(Time::now().millis()).fetch_all(&self.pool).await?;
        rows.iter().map(|row| Ok(Owner::new(row.word("tenant")?, row.word("user_id")?))).collect()
    }

    /// Claims the owner's job that has been due longest, which may be one whose lease ran out.
    /// Embedding goes the other way, so that the newest conversations get their vectors first.
    pub async fn claim_job(
        &self,
        owner: &Owner,
        lane: Lane,
        only: Option<JobKind>,
        lease_time: Duration,
    ) -> Result<Option<Job>> {
        let owner = owner.clone();
        let lease = fastrand::i64(..);
        let now = Time::now();
        let order = if lane == Lane::Embedder { "DESC" } else { "ASC" };
        let claim = dynamic_query(format!(
            "UPDATE jobs SET state = 'running', lease = $4, due_at = $5 WHERE state <> 'failed' AND due_at <= $3 AND id = \
             (SELECT id FROM jobs WHERE state <> 'failed' AND owner = $1 AND lane = $2 AND due_at <= $3 \
              AND kind = COALESCE($6, kind) ORDER BY due_at {order} LIMIT 1) \
             RETURNING {JOB_COLUMNS}",
        ));
        let claim = claim.bind(owner.key().to_owned()).bind(to_word(lane)).bind(now.millis());
        let claim = claim.bind(lease).bind(now.after(lease_time).millis()).bind(only.map(to_word));
        self.claim(claim, owner, lane, lease).await
    }

    /// Claims a job of this one item, without waiting for its quiet time.
    pub async fn claim_item_job(
        &self,
        owner: &Owner,
        item: &ItemId,
        lane: Lane,
        lease_time: Duration,
    ) -> Result<Option<Job>> {
        let lease = fastrand::i64(..);
        let now = Time::now();
        let kind = if lane == Lane::Embedder { JobKind::Embedding } else { JobKind::Summary };
        let claim = dynamic_query(format!(
            "UPDATE jobs SET state = 'running', lease = $4, due_at = $5 \
             WHERE item_key = (SELECT item_key FROM summary_items WHERE owner = $1 AND item_id = $7) AND kind = $6 \
             AND lane = $2 AND (state = 'queued' OR state = 'running' AND due_at <= $3) RETURNING {JOB_COLUMNS}",
        ));
        let claim = claim.bind(owner.key().to_owned()).bind(to_word(lane)).bind(now.millis()).bind(lease);
        let claim = claim.bind(now.after(lease_time).millis()).bind(to_word(kind)).bind(item.to_string());
        self.claim(claim, owner.clone(), lane, lease).await
    }

    async fn claim(
        &self,
        claim: Query<'static>,
        owner: Owner,
        lane: Lane,
        lease: i64,
    ) -> Result<Option<Job>> {
        let row = self.writer.write(|mut pipeline| {
            Box::pin(async move { Ok(claim.fetch_optional(pipeline.connection().await?).await?) })
        });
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

    /// Extends the lease, and says whether the job is still this holder's.
    pub async fn renew_lease(&self, job: &Job, lease_time: Duration) -> Result<bool> {
        let renew = leased_query(job, "UPDATE jobs SET due_at = $3 WHERE id = $1 AND lease = $2");
        self.execute_write(renew.bind(Time::now().after(lease_time).millis())).await
    }

    /// Deletes the job, or queues it again if it was asked for again while it ran.
    pub async fn finish_job(&self, job: &Job) -> Result<()> {
        let delete = leased_query(job, "DELETE FROM jobs WHERE id = $1 AND lease = $2 AND generation = $3");
        if !self.execute_write(delete.bind(job.generation)).await? {
            let asked_for_again = "UPDATE jobs SET state = 'queued', lease = NULL, attempts = 0, error = NULL, \
                                   due_at = quiet_at WHERE id = $1 AND lease = $2";
            self.execute_write(leased_query(job, asked_for_again)).await?;
        }
        Ok(())
    }

    /// Hands the job back with `job.attempts`, to run again after `wait`; with `None` it has failed.
    pub async fn release_job(&self, job: &Job, error: Option<&Error>, wait: Option<Duration>) -> Result<()> {
        let release = leased_query(
            job,
            "UPDATE jobs SET state = $3, attempts = $4, error = $5, due_at = $6, lease = NULL WHERE id = $1 AND lease = $2",
        );
        let state = if wait.is_some() { JobState::Queued } else { JobState::Failed };
        let release = release.bind(to_word(state)).bind(int(job.attempts)).bind(error.map(to_json));
        self.execute_write(release.bind(Time::now().after(wait.unwrap_or_default()).millis())).await.map(drop)
    }
}

/// Binds the job's id to `$1` and its lease to `$2`.
fn leased_query(job: &Job, sql: &'static str) -> Query<'static> {
    sqlx::query(sql).bind(job.id).bind(job.lease)
}
