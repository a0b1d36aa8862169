//! The HTTP server, API, proxy, MCP endpoint and dashboard. Each handler parses, calls one service function,
//! and renders.

pub(crate) mod api;
pub(crate) mod mcp;
mod origins;
mod peer;
mod proxy;
pub mod server;
mod ui;
