//! The usage of recap's own model calls: the tenants' daily totals, and an audit row per attempt.

use async_trait::async_trait;
use serde::Serialize;
use sqlx::Row;
use utoipa::ToSchema;

use super::{
    Page, Store,
    pipeline::Statement,
    sql::{Columns, int},
};
use crate::{
    error::Result,
    model::{
        Owner, TenantId, Time,
        accounts::{Accounts, CallRecord, Reservation, Usage},
    },
    text::Tokens,
};

#[derive(Debug, Serialize, ToSchema)]
pub struct DayUsage {
    /// The UTC date.
    #[schema(example = "2026-03-01")]
    pub day: String,
    #[serde(flatten)]
    pub usage: Usage,
    /// Held against the budget for attempts under way, or cut off by a crash.
    pub reserved_tokens: Tokens,
}

/// One attempt to call the model.
#[derive(Debug, Serialize, ToSchema)]
pub struct AuditEntry {
    #[serde(skip)]
    id: i64,
    pub at: Time,
    pub session_id: Option<String>,
    pub run_id: Option<String>,
    pub purpose: String,
    pub model: String,
    pub input_tokens: Tokens,
    pub output_tokens: Tokens,
    pub latency_ms: usize,
    /// `ok`, `timeout`, or the failure's `upstream.kind`.
    pub outcome: String,
}

#[async_trait]
impl Accounts for Store {
    async fn reserve(&self, tenant: &TenantId, reservation: Reservation, budget: Tokens) -> Result<bool> {
        if reservation.tokens > budget {
            return Ok(false);
        }
        let reserve = sqlx::query(
            "INSERT INTO daily_usage (tenant, day, reserved) VALUES ($1, $2, $3) \
             ON CONFLICT (tenant, day) DO UPDATE SET reserved = daily_usage.reserved + $3 \
             WHERE daily_usage.input_tokens + daily_usage.output_tokens + daily_usage.reserved + $3 <= $4",
        );
        let reserve = reserve.bind(tenant.to_string()).bind(reservation.day.to_string());
        self.execute_write(reserve.bind(int(reservation.tokens.0)).bind(int(budget.0))).await
    }

    async fn settle(&self, record: CallRecord) -> Result<()> {
        let identity = &record.identity;
        let reservation = record.reservation;
        let usage = record.usage;
        let total = Statement::new(
            "INSERT INTO daily_usage (tenant, day, llm_calls, input_tokens, output_tokens) VALUES ($1, $2, 1, $3, $4) \
             ON CONFLICT (tenant, day) DO UPDATE SET llm_calls = daily_usage.llm_calls + 1, \
             input_tokens = daily_usage.input_tokens + $3, output_tokens = daily_usage.output_tokens + $4, \
             reserved = daily_usage.reserved - $5",
        )
        .bind(identity.owner.tenant().to_string())
        .bind(reservation.day.to_string())
        .bind(int(usage.input_tokens.0))
        .bind(int(usage.output_tokens.0))
        .bind(int(reservation.tokens.0));
        let row = Statement::new(
            "INSERT INTO llm_calls (owner, called_at, session_id, run_id, purpose, model, input_tokens, \
             output_tokens, latency_ms, outcome) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)",
        )
        .bind(identity.owner.key().to_owned())
        .bind(record.at.millis())
        .bind(identity.session.as_ref().map(ToString::to_string))
        .bind(identity.run.as_ref().map(ToString::to_string))
        .bind(record.purpose)
        .bind(record.model)
        .bind(int(usage.input_tokens.0))
        .bind(int(usage.output_tokens.0))
        .bind(i64::try_from(record.latency.as_millis()).unwrap_or(i64::MAX))
        .bind(record.outcome);
        let write = self.writer.write(|mut pipeline| {
            pipeline.add(row);
            pipeline.add(total);
            Box::pin(async { Ok(()) })
        });
        write.await
    }
}

impl Store {
    /// The tenant's last `count` days with any use, newest first.
    pub async fn usage_by_day(&self, tenant: &TenantId, count: usize) -> Result<Vec<DayUsage>> {
        let query = sqlx::query("SELECT * FROM daily_usage WHERE tenant = $1 ORDER BY day DESC LIMIT $2");
        let mut days = Vec::new();
        for row in query.bind(tenant.as_str()).bind(int(count)).fetch_all(&self.pool).await? {
            let usage = Usage {
                llm_calls: row.count("llm_calls")?,
                input_tokens: Tokens(row.count("input_tokens")?),
                output_tokens: Tokens(row.count("output_tokens")?),
            };
            days.push(DayUsage {
                day: row.try_get("day")?,
                usage,
                reserved_tokens: Tokens(row.count("reserved")?),
            });
        }
        Ok(days)
    }

    /// A page of the owner's model calls, newest first, and the next page's cursor.
    pub async fn audit(&self, owner: &Owner, page: &Page) -> Result<(Vec<AuditEntry>, Option<String>)> {
        let [before] = page.position()?.unwrap_or([i64::MAX]);
        let query =
            sqlx::query("SELECT * FROM llm_calls WHERE owner = $1 AND id < $2 ORDER BY id DESC LIMIT $3");
        let mut calls = Vec::new();
        for row in
            query.bind(owner.key()).bind(before).bind(int(page.rows_to_read())).fetch_all(&self.pool).await?
        {
            calls.push(AuditEntry {
                id: row.try_get("id")?,
                at: Time::from_millis(row.try_get("called_at")?),
                session_id: row.try_get("session_id")?,
                run_id: row.try_get("run_id")?,
                purpose: row.try_get("purpose")?,
                model: row.try_get("model")?,
                input_tokens: Tokens(row.count("input_tokens")?),
                output_tokens: Tokens(row.count("output_tokens")?),
                latency_ms: row.count("latency_ms")?,
                outcome: row.try_get("outcome")?,
            });
        }
        let next = page.finish(&mut calls, |call| [call.id]);
        Ok((calls, next))
    }

    /// The key under which callers are hashed for the provider; the same on every replica.
    pub async fn caller_hash_key(&self) -> Result<String> {
        let insert = sqlx::query(
            "INSERT INTO secrets (name, value) VALUES ('caller_hash', $1) ON CONFLICT DO NOTHING",
        );
        self.execute_write(insert.bind(uuid::Uuid::new_v4().to_string())).await?;
        Ok(sqlx::query_scalar("SELECT value FROM secrets WHERE name = 'caller_hash'")
            .fetch_one(&self.pool)
            .await?)
    }
}
