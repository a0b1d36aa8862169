mod api;
mod mcp;
mod proxy;
mod server;
mod ui;
