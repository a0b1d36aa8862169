//! What the process shares: its cores and its metrics.

pub mod cache;
pub mod cpu;
pub mod data_folder;
pub mod metrics;
pub mod private;
