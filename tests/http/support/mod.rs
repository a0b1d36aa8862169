//! What the tests share. A test file imports from here, and never from another test file.

mod anthropic;
mod app;
mod claude_logs;
mod client;
mod command;
mod folder;
mod home;
pub mod html;
mod json;
mod message_formats;
mod model;
mod openapi_examples;
mod placeholders;
mod process;
mod real_agents;
mod sessions;
mod stored_formats;
pub mod turns;
mod upstream;
mod wait;
pub mod wire;

pub use anthropic::{
    bash_step, booking_session, coding_session, edit_step, read_step, read_steps, tool_step, user_blocks,
};
pub use app::{Data, LONG_PROXY_TIMEOUT, TestApp};
pub use claude_logs::{
    BUS, ClaudeConversation, FERRY, SONNET, claude_line, edit_log, home_with_two_logs, priced_exchange,
    prompt_log,
};
pub use client::{Client, Reply};
pub use command::{CommandOutput, python};
pub use folder::{Folder, example};
pub use home::{
    AGENT_SETTINGS, CLAUDE_CODE_AT_ONCE, CLAUDE_SERVERS, CLAUDE_SETTINGS, CODEX_HOOKS, CODEX_SERVERS, Home,
    SETTINGS_FILE, status_report,
};
pub use json::{column, lines, list, number, strings, text, timed_lines, with_field, with_fields};
pub use message_formats::{MessageFormat, SYSTEM_PROMPT};
pub use model::{API_KEY, Model, Prompt, Protocol, structured_summary};
pub use openapi_examples::{OpenApiExample, openapi_examples};
pub use placeholders::{scrubbed, undated};
pub use process::Server;
pub use real_agents::{CODEX_VARIABLES, claude_variables, codex_answer, codex_settings, run_agent};
pub use sessions::{
    INTERRUPTED, TAKEN_BACK, assert_spans_cover, narrative, part_lines, session_fields, stored_facts,
    turn_lines,
};
pub use stored_formats::{app_on_stored_format, stored_format_path};
pub use turns::{audit_history, audit_step, chat, marker_words, step};
pub use upstream::{Answer, PROTOCOLS, Reaction, Upstream, UpstreamRequest, error, proxy_request};
pub use wait::{eventually, has_ended, until_next_scan, until_turn_count, watch_flags};
