//! The surfaces on HTTP. Each parses, calls one service function, and renders.

pub(crate) mod api;
pub(crate) mod mcp;
mod proxy;
pub mod server;
mod ui;
