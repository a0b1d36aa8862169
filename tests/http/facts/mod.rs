mod commands;
mod harnesses;
mod sessions;
