//! recap summarizes AI agents' conversations and runs, and finds things in them again.
//!
//! The product is the HTTP API and the `recap` command. Nothing in this library is a stable
//! interface: it exists for the binary, the tests and the benchmarks.

#[doc(hidden)]
pub mod engine;
#[doc(hidden)]
pub mod error;
#[doc(hidden)]
pub mod json;
#[doc(hidden)]
pub mod text;
#[doc(hidden)]
pub mod time;
#[doc(hidden)]
pub mod transcript;
