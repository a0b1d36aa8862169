//! A bounded cache in memory, keyed by digests.

use std::{any::Any, marker::PhantomData, sync::Arc, time::Duration};

use crate::model::Digest;

type Shared = Arc<dyn Any + Send + Sync>;

/// A moka cache of shared `V`s. It is the same moka type inside for every `V`, because each further
/// type would add about 200 kB of code to compile.
pub struct Cache<V> {
    entries: moka::sync::Cache<Digest, Shared>,
    values: PhantomData<V>,
}

impl<V> Clone for Cache<V> {
    fn clone(&self) -> Self {
        Self { entries: self.entries.clone(), values: PhantomData }
    }
}

impl<V: Send + Sync + 'static> Cache<V> {
    /// An entry expires once nobody has used it for `idle`.
    pub fn with_idle_time(capacity: u64, idle: Duration) -> Self {
        let entries = moka::sync::Cache::builder().max_capacity(capacity).time_to_idle(idle).build();
        Self { entries, values: PhantomData }
    }

    /// An entry expires `lifetime` after it was inserted.
    pub fn with_lifetime(capacity: u64, lifetime: Duration) -> Self {
        let entries = moka::sync::Cache::builder().max_capacity(capacity).time_to_live(lifetime).build();
        Self { entries, values: PhantomData }
    }

    pub fn get(&self, key: Digest) -> Option<Arc<V>> {
        self.entries.get(&key).map(downcast)
    }

    pub fn insert(&self, key: Digest, value: V) -> Arc<V> {
        let value = Arc::new(value);
        self.entries.insert(key, value.clone());
        value
    }

    /// Gives the cached value, or on a miss runs `load` and caches its value. An error is not cached.
    pub async fn get_or_load<E>(
        &self,
        key: Digest,
        load: impl Future<Output = Result<V, E>>,
    ) -> Result<Arc<V>, E> {
        match self.get(key) {
            Some(value) => Ok(value),
            None => Ok(self.insert(key, load.await?)),
        }
    }

    /// Callers that miss the same key at once share one call of `make`.
    pub fn get_or_insert_with(&self, key: Digest, make: impl FnOnce() -> V) -> Arc<V> {
        let make: Box<dyn FnOnce() -> Shared> = Box::new(|| Arc::new(make()));
        downcast(self.entries.get_with(key, make))
    }
}

fn downcast<V: Send + Sync + 'static>(value: Shared) -> Arc<V> {
    value.downcast().expect("a cache holds values of one type")
}
