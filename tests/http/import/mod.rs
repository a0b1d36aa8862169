mod bookmarks;
mod changed_logs;
mod command;
mod files;
mod formats;
mod large_input;
mod watch;
