//! What Codex keeps of a thread outside the rollout at hand.

use std::{
    collections::HashMap,
    fs::File,
    ops::ControlFlow,
    path::{Path, PathBuf},
    sync::{Arc, LazyLock},
};

use moka::sync::Cache;

use crate::{
    import::formats::{
        files,
        records::{self, Record},
    },
    transcript::json::Object,
};

const ROLLOUT_FOLDERS: [&str; 2] = ["sessions", "archived_sessions"];

fn home_of(rollout: &Path) -> Option<&Path> {
    rollout.ancestors().find(|folder| ROLLOUT_FOLDERS.iter().any(|name| folder.ends_with(name)))?.parent()
}

/// Oldest first. A thread's first file is `rollout-TIME-THREAD`, and its later ones `rollout-TIME-THREAD_ROLLOUT`.
pub(super) fn earlier_rollouts(rollout: &Path, thread: &str) -> Vec<PathBuf> {
    let own = files::stem(rollout);
    let folders = match home_of(rollout) {
        _ if !own.contains(&format!("{thread}_")) => Vec::new(),
        Some(home) => ROLLOUT_FOLDERS.map(|name| home.join(name)).into(),
        None => rollout.parent().map(Path::to_owned).into_iter().collect(),
    };
    let found = folders.iter().flat_map(|folder| files::find(folder)).flatten();
    let mut earlier: Vec<_> = (found.map(|(path, _)| (files::stem(&path), path)))
        .filter(|(stem, _)| stem.contains(thread) && *stem < own)
        .collect();
    earlier.sort();
    earlier.dedup_by(|a, b| a.0 == b.0);
    earlier.into_iter().map(|(_, path)| path).collect()
}

pub(super) fn name_of(rollout: &Path, thread: &str) -> Option<String> {
    type Names = Arc<HashMap<String, String>>;
    /// By the index's place and length: it only grows, and every rollout asks.
    static READ: LazyLock<Cache<(PathBuf, u64), Names>> = LazyLock::new(|| Cache::new(2));
    let index = home_of(rollout)?.join("session_index.jsonl");
    let key = (index.clone(), index.metadata().ok()?.len());
    READ.optionally_get_with(key, || names_in(&index).map(Arc::new))?.get(thread).cloned()
}

fn names_in(index: &Path) -> Option<HashMap<String, String>> {
    let mut names = HashMap::new();
    let mut take = |record: Record<'_>| {
        if let Record::Value(_, value) = record
            && let Ok(entry) = Object::parse(value, "")
        {
            names.extend(entry.hint("id").zip(entry.hint("thread_name")));
        }
        ControlFlow::Continue(())
    };
    records::each(File::open(index).ok()?, true, &mut take).ok()?;
    Some(names)
}
