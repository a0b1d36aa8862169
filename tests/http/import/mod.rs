mod bookmarks;
mod changed_logs;
mod command;
mod files;
mod formats;
mod watch;
