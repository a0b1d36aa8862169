//! What the process shares: its cores and its metrics.

pub mod cpu;
pub mod metrics;
