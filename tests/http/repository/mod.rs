#[cfg(unix)]
mod exclusions;
mod projects;
