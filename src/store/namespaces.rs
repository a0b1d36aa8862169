//! The durable namespaces: what search may be scoped to, and where the tree walk starts.

use std::sync::{Arc, RwLock};

use crate::error::{Error, Result};

#[derive(Clone, Default)]
pub struct Namespaces(Arc<RwLock<Vec<&'static str>>>);

impl Namespaces {
    pub fn register(&self, name: &'static str) -> Result<()> {
        if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_') {
            return Err(Error::invalid(format!("namespace `{name}` must be lower-case letters and `_`")));
        }
        let mut names = self.0.write().expect("no panic under this lock");
        if names.contains(&name) {
            return Err(Error::invalid(format!("two compositions claim the namespace `{name}`")));
        }
        names.push(name);
        Ok(())
    }

    /// Fails unless `name` is registered. `field` is where the request gave `name`.
    pub fn check(&self, name: &str, field: &str) -> Result<()> {
        let names = self.0.read().expect("no panic under this lock");
        if names.contains(&name) {
            return Ok(());
        }
        Err(Error::invalid(format!("`{field}` must name a durable namespace: {}", names.join(", "))))
    }
}
