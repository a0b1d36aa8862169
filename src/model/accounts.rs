//! Accounting for recap's own LLM calls: token usage, daily budgets and audit records.

use std::{ops::Add, sync::Mutex, time::Duration};

use async_trait::async_trait;
use jiff::civil::Date;
use serde::Serialize;
use utoipa::ToSchema;

use crate::{
    error::Result,
    model::{Identity, TenantId, Time},
    text::Tokens,
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, ToSchema)]
pub struct Usage {
    /// Attempts, failed ones included.
    pub llm_calls: usize,
    pub input_tokens: Tokens,
    pub output_tokens: Tokens,
}

impl Usage {
    pub fn total(self) -> Tokens {
        self.input_tokens + self.output_tokens
    }
}

impl Add for Usage {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            llm_calls: self.llm_calls + other.llm_calls,
            input_tokens: self.input_tokens + other.input_tokens,
            output_tokens: self.output_tokens + other.output_tokens,
        }
    }
}

/// What one request to recap has spent so far.
#[derive(Debug, Default)]
pub struct Meter(Mutex<Usage>);

impl Meter {
    pub fn add(&self, usage: Usage) {
        let mut total = self.0.lock().expect("no panic under this lock");
        *total = *total + usage;
    }

    pub fn read(&self) -> Usage {
        *self.0.lock().expect("no panic under this lock")
    }
}

/// Tokens held against one day's budget.
#[derive(Clone, Copy, Debug)]
pub struct Reservation {
    pub day: Date,
    pub tokens: Tokens,
}

/// The audit record of one finished LLM attempt, without its content.
pub struct CallRecord {
    pub identity: Identity,
    pub reservation: Reservation,
    pub at: Time,
    pub purpose: &'static str,
    pub model: String,
    pub usage: Usage,
    pub latency: Duration,
    pub outcome: String,
}

/// The storage for token budgets and audit records, shared across restarts and replicas.
#[async_trait]
pub trait Accounts: Send + Sync {
    /// Reserves the tokens if the day's total stays within `budget`, in one step.
    async fn reserve(&self, tenant: &TenantId, reservation: Reservation, budget: Tokens) -> Result<bool>;

    /// Swaps the reservation for what was really spent, and writes the audit row.
    async fn settle(&self, record: CallRecord) -> Result<()>;
}
