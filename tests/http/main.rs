//! Tests through the real parts: HTTP, a database, the index. Only the model provider is a mock.
//!
//! With `RECAP_TEST_POSTGRES_URL` set, each test gets a database of its own on that server.

mod bad_input;
mod isolation;
mod live_model;
mod model_engine;
mod openapi;
mod process;
mod readme;
mod search;
mod sessions;
mod support;
mod turns;
