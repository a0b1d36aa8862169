//! Tests through the real parts: HTTP, a database, the index. Only the model provider is a mock.
//!
//! Each folder is named after the module of `src/` that it tests. `docs/` runs the README and the
//! examples, and `support/` has what the tests share.
//!
//! With `RECAP_TEST_POSTGRES_URL` set, each test gets a database of its own on that server.

mod archive;
mod auth;
mod cli;
mod docs;
mod engine;
mod facts;
mod http;
mod import;
mod jobs;
mod llm;
mod repository;
mod runtime;
mod search;
mod sessions;
mod store;
mod summarize;
mod support;
mod text;
mod transcript;
