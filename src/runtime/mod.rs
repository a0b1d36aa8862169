//! What the process shares: CPU lanes, caches, metrics, and the data folder's locks and permissions.

pub mod cache;
pub mod cpu;
pub mod data_folder;
pub mod metrics;
pub mod private;
