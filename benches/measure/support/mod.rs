//! What the benchmarks share: the server under test, data sets, baselines and the mock provider.

pub mod data;
pub mod fts5;
pub mod large_corpus;
pub mod logs;
pub mod mock_provider;
pub mod references;
pub mod search_quality;
pub mod server;
pub mod share;
pub mod synthetic;
