//! Codex's token counts. Each event has the thread's running total, and many only repeat it.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::super::Output;
use crate::{
    model::Time,
    transcript::{
        json::Object,
        usage::{self, CODEX_KEYS},
    },
};

/// Turns a thread's running token totals into a charge for each reply.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Usage {
    /// The thread of the last header. A fork repeats its parent's after its own, and then its parent's counts,
    /// which so get the ids that they have in the parent's log.
    pub thread: Option<String>,
    pub model: Option<String>,
    total: Option<Value>,
}

impl Usage {
    pub fn read(&mut self, event: &Object<'_>, time: Option<Time>, out: &mut Output) {
        let info = event.value("info");
        let counts = CODEX_KEYS.map(|key| info["total_token_usage"][key].as_u64());
        let total = Value::from_iter(CODEX_KEYS.into_iter().zip(counts));
        let tokens = match &self.total {
            _ if counts[0].is_none() => return,
            Some(before) if before[CODEX_KEYS[0]].as_u64() <= counts[0] => usage::codex(&total, before),
            // The total may begin with another thread's, or have begun anew.
            _ => usage::codex(info.get("last_token_usage").unwrap_or(&total), &Value::Null),
        };
        let thread = self.thread.clone().unwrap_or_else(|| out.stem.clone());
        out.add_charge(("codex", thread, counts), time, self.model.clone(), tokens);
        self.total = Some(total);
    }
}
