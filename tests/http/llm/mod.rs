#[cfg(unix)]
mod claude_code;
mod limits;
mod live_model;
mod providers;
mod reasoning;
