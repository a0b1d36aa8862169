//! recap summarizes AI agents' conversations and runs, and finds things in them again.
//!
//! The product is the HTTP API and the `recap` command. Nothing in this library is a stable
//! interface: it exists for the binary, the tests and the benchmarks.

#[doc(hidden)]
pub mod app;
#[doc(hidden)]
pub mod cli;
#[doc(hidden)]
pub mod config;
#[doc(hidden)]
pub mod engine;
#[doc(hidden)]
pub mod error;
#[doc(hidden)]
pub mod http;
#[doc(hidden)]
pub mod model;
#[doc(hidden)]
pub mod search;
#[doc(hidden)]
pub mod store;
#[doc(hidden)]
pub mod summarize;
#[doc(hidden)]
pub mod text;
#[doc(hidden)]
pub mod transcript;

mod align;
mod archive;
mod auth;
mod events;
mod facts;
mod import;
mod jobs;
mod llm;
mod repository;
mod runtime;
mod sessions;

/// A proptest configuration with a fixed seed, so that property tests try the same cases on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}
