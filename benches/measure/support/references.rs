//! The model-labelled references for coding sessions, and the logs that they are of.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use regex::{Regex, RegexBuilder};
use serde_json::Value;

use super::{
    data::text,
    logs::records,
    server::{Server, recap_command},
};

pub fn pattern(source: &Value) -> Result<Regex> {
    Ok(RegexBuilder::new(text(source)).case_insensitive(true).dot_matches_new_line(true).build()?)
}

/// The log that a reference is of, from the first of `sets` that has it.
pub fn log_of(reference: &Value, sets: &[impl AsRef<Path>]) -> Result<std::path::PathBuf> {
    let session = text(&reference["session_id"]);
    let logs = sets.iter().flat_map(|set| walkdir::WalkDir::new(set.as_ref().join("logs"))).flatten();
    let mut paths = logs.map(walkdir::DirEntry::into_path);
    paths
        .find(|path| path.to_string_lossy().contains(session))
        .with_context(|| format!("no log of {session}"))
}

/// A title or a recap that the agent wrote itself.
pub fn is_agents_own(record: &Value) -> bool {
    ["ai-title", "custom-title", "summary"].contains(&text(&record["type"]))
        || record["subtype"] == "away_summary"
        || record["payload"]["type"] == "thread_name_updated"
}

/// Imports a log as `user`'s, without what [`is_agents_own`], and gives its session's id.
pub async fn import(server: &Server, user: &str, log: &Path) -> Result<String> {
    match log.to_string_lossy().contains(".jsonl") {
        true => import_records(server, user, &records(log)?).await,
        false => import_file(server, user, log).await,
    }
}

pub async fn import_records(server: &Server, user: &str, records: &[Value]) -> Result<String> {
    let file = tempfile::Builder::new().suffix(".jsonl").tempfile()?;
    let kept = records.iter().filter(|record| !is_agents_own(record));
    std::fs::write(&file, kept.map(|record| format!("{record}\n")).collect::<String>())?;
    import_file(server, user, file.path()).await
}

async fn import_file(server: &Server, user: &str, log: &Path) -> Result<String> {
    let imported =
        recap_command().args(["import", "--url", &server.url, "--user", user]).arg(log).output().await?;
    ensure!(imported.status.success(), "{}", String::from_utf8_lossy(&imported.stderr));
    Ok(text(&server.get("/sessions", user).await?["sessions"][0]["session_id"]).to_owned())
}
