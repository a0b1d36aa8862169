//! Up to format 3 a session had no repository, and only its log could mark it as a subagent.

use crate::{
    model::{ORIGIN, PARENT_SESSION, SUBAGENT},
    repository::{Repository, add_repository},
    store::{Edit, items::repository_column, pipeline::Statement},
};

pub(super) fn upgrade_metadata(edit: &mut Edit<'_>, locate: fn(&str) -> Repository) {
    let metadata = &mut edit.item.metadata;
    add_repository(metadata, locate);
    // The proxy named a parent for subagents alone. A log also names the session that it continues.
    let is_proxied = !metadata.contains_key(ORIGIN)
        && metadata.get("source").is_some_and(|source| source == "claude-code" || source == "codex");
    if is_proxied && metadata.contains_key(PARENT_SESSION) {
        metadata.insert(SUBAGENT.into(), "true".into());
    }
    // Saving a subagent fills in the column that names its parent.
    if metadata.contains_key(SUBAGENT) {
        edit.turns_from.get_or_insert(edit.item.turn_count);
    }
}

/// Replaces the path that SQL has copied into the column `repository` with its digest.
pub(super) fn index_repository(edit: &mut Edit<'_>) {
    let update = Statement::new("UPDATE summary_items SET repository = $2 WHERE item_key = $1");
    edit.pipeline.add(update.bind(edit.item.key.0).bind(repository_column(&edit.item.metadata)));
}
