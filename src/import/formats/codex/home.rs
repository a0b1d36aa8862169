//! What Codex keeps of a thread in its home folder: earlier rollout files, and the index of threads' names.

use std::{
    collections::HashMap,
    fs::File,
    io::{Seek, SeekFrom},
    ops::ControlFlow,
    path::{Path, PathBuf},
    sync::LazyLock,
    time::Duration,
};

use serde::{Deserialize, Serialize};

use crate::{
    import::formats::{
        files,
        records::{self, Record},
    },
    model::Digest,
    runtime::cache::Cache,
    transcript::json::Object,
};

const ROLLOUT_FOLDERS: [&str; 2] = ["sessions", "archived_sessions"];

fn home_of(rollout: &Path) -> Option<&Path> {
    rollout.ancestors().find(|folder| ROLLOUT_FOLDERS.iter().any(|name| folder.ends_with(name)))?.parent()
}

/// The files of `thread` that come before `rollout`, oldest first. A thread's first file is
/// `rollout-TIME-THREAD`, and its later ones `rollout-TIME-THREAD_ROLLOUT`.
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
    earlier.dedup_by(|(stem, _), (previous, _)| stem == previous);
    earlier.into_iter().map(|(_, path)| path).collect()
}

/// How far the index of threads' names has been read for one thread. Codex appends to it.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct NameIndexCursor {
    offset: u64,
    pub has_named_thread: bool,
}

/// The names in a part of the index, by thread, and the offset at which that part ends.
struct Names {
    by_thread: HashMap<String, String>,
    end: u64,
}

impl NameIndexCursor {
    /// Reads the index's new entries, and returns the thread's last name in them.
    pub fn read_new_name(&mut self, rollout: &Path, thread: &str) -> Option<String> {
        /// By the index's path and a range of its bytes, since every rollout of an import asks.
        static CACHE: LazyLock<Cache<Names>> =
            LazyLock::new(|| Cache::with_idle_time(2, Duration::from_secs(3600)));
        let index = home_of(rollout)?.join("session_index.jsonl");
        let length = index.metadata().ok()?.len();
        let start = if self.offset <= length { self.offset } else { 0 };
        let key = Digest::default().json(&(index.to_string_lossy(), start, length));
        let names = CACHE.get(key).or_else(|| Some(CACHE.insert(key, read_names(&index, start)?)))?;
        let name = names.by_thread.get(thread).cloned();
        self.offset = names.end;
        self.has_named_thread |= name.is_some();
        name
    }
}

fn read_names(index: &Path, start: u64) -> Option<Names> {
    let mut by_thread = HashMap::new();
    let mut on_record = |record: Record<'_>| {
        if let Record::Value(_, value) = record
            && let Ok(entry) = Object::parse(value, "")
        {
            by_thread.extend(entry.hint("id").zip(entry.hint("thread_name")));
        }
        ControlFlow::Continue(())
    };
    let mut file = File::open(index).ok()?;
    file.seek(SeekFrom::Start(start)).ok()?;
    let end = records::read_all(file, true, &mut on_record).ok()?;
    Some(Names { by_thread, end: start + end.next.map_or(0, |next| next.offset) })
}
