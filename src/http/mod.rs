//! The surfaces on HTTP. Each parses, calls one service function, and renders.

mod api;
mod mcp;
mod proxy;
pub mod server;
mod ui;
