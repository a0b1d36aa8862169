//! Tests through the real parts: HTTP, a database, the index. Only the model provider is a mock.
//!
//! With `RECAP_TEST_POSTGRES_URL` set, each test gets a database of its own on that server.

mod access;
mod bad_input;
mod browser;
mod commands;
mod compact;
mod compact_properties;
mod composition;
mod context;
mod erasure;
mod export;
mod faults;
mod governance;
mod grounding;
mod growth;
mod heavy_input;
mod import;
mod import_formats;
mod isolation;
mod jobs;
mod limits;
mod live_model;
mod long_input;
mod mcp;
mod metrics;
mod model_engine;
mod openapi;
mod pages;
mod process;
mod providers;
mod ranking;
mod readme;
mod redaction;
mod replicas;
mod rolling;
mod search;
mod semantic;
mod sessions;
mod soak;
mod stored_formats;
mod support;
mod trajectory;
mod turns;
mod ui;
mod watch;
