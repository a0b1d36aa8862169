//! One worker at a time per key, so that a repeated request waits for the first one's result
//! instead of paying for its own.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, Weak},
};

use crate::model::{Digest, ItemId, Owner};

#[derive(Clone, Default)]
pub(super) struct ItemLocks(Arc<Mutex<HashMap<Digest, Weak<tokio::sync::Mutex<()>>>>>);

impl ItemLocks {
    pub fn gate(&self, owner: &Owner, item: &ItemId, work: Digest) -> Arc<tokio::sync::Mutex<()>> {
        let key = work.text(owner.key()).text(item.as_str());
        let mut gates = self.0.lock().expect("no panic under this lock");
        if gates.len() == gates.capacity() {
            gates.retain(|_, gate| gate.strong_count() > 0);
            let in_use = gates.len();
            gates.reserve(in_use);
        }
        gates.get(&key).and_then(Weak::upgrade).unwrap_or_else(|| {
            let gate = Arc::default();
            gates.insert(key, Arc::downgrade(&gate));
            gate
        })
    }
}
