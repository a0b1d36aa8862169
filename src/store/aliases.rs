//! Fingerprint aliases: the fingerprints that a memory's or a run's turns had when they were stored.
//!
//! Those turns are known by their lineage, which cannot be worked out again. So when a turn comes
//! to be masked or read otherwise, its new fingerprint is mapped to the old one.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Edit, Item, Store};
use crate::{error::Result, model::Digest};

const ALIASES: &str = "fingerprint_aliases";

/// A map from a turn's fingerprint under today's rules to the one that it was stored with.
#[derive(Default, Serialize, Deserialize)]
pub struct Aliases(BTreeMap<i64, i64>);

impl Aliases {
    /// The fingerprint under which the item knows the turn that has this one today.
    pub fn resolve(&self, fingerprint: i64) -> i64 {
        self.0.get(&fingerprint).copied().unwrap_or(fingerprint)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn add(&mut self, today: i64, stored: i64) {
        if today != stored {
            self.0.insert(today, stored);
        }
    }
}

impl Store {
    pub async fn aliases(&self, item: Option<&Item>) -> Result<Aliases> {
        let Some(item) = item else { return Ok(Aliases::default()) };
        Ok(self.checkpoint(item.key, ALIASES, Digest::default()).await?.unwrap_or_default())
    }
}

impl Edit<'_> {
    pub async fn add_aliases(&mut self, more: Aliases) -> Result<()> {
        if more.is_empty() {
            return Ok(());
        }
        let mut aliases: Aliases = self.checkpoint(ALIASES, Digest::default()).await?.unwrap_or_default();
        for (today, stored) in more.0 {
            aliases.add(today, aliases.resolve(stored));
        }
        self.save_checkpoint(ALIASES, Digest::default(), &aliases);
        Ok(())
    }
}
