//! The search service: the store, the indexes and the embedder that searches and embedding jobs use.

use std::sync::Arc;

use super::Indexes;
use crate::{search::embed::Embedder, store::Store};

pub struct Search {
    pub store: Store,
    pub indexes: Arc<Indexes>,
    pub embedder: Arc<Embedder>,
}
