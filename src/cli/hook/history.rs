//! When each agent's hook last ran and last failed, as files in the data folder, for `recap status`.

use std::{fs, path::PathBuf};

use serde::{Deserialize, Serialize};

use crate::{cli::agents::Agent, config::StoreSettings, model::Time};

/// When a hook ran, and its first failure, if any.
#[derive(Clone, Serialize, Deserialize)]
pub struct HookRun {
    pub at: Time,
    pub failure: Option<String>,
}

/// Which record of an agent's hook to use: that of its last run, or of its last failure.
#[derive(Clone, Copy)]
pub enum Last {
    Run,
    Failure,
}

impl Last {
    fn path(self, store: &StoreSettings, agent: Agent) -> Option<PathBuf> {
        let which = if matches!(self, Self::Run) { "run" } else { "failure" };
        Some(store.data_path().ok()?.join(format!("last-{which}-{}.json", agent.program())))
    }

    pub fn read(self, store: &StoreSettings, agent: Agent) -> Option<HookRun> {
        serde_json::from_slice(&fs::read(self.path(store, agent)?).ok()?).ok()
    }
}

/// Records that a hook ran. Errors are ignored: if the folder cannot be written, the hook has failed and said
/// so itself.
pub(super) fn note_run(store: &StoreSettings, agent: Agent, failure: Option<&String>) {
    let run = serde_json::json!(HookRun { at: Time::now(), failure: failure.cloned() }).to_string();
    let files = [Some(Last::Run), failure.map(|_| Last::Failure)].into_iter().flatten();
    for path in files.filter_map(|last| last.path(store, agent)) {
        let _ = store.data_dir().map(|_| fs::write(path, &run));
    }
}
