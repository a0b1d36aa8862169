//! What searches and embedding jobs work with.

use std::sync::Arc;

use super::Indexes;
use crate::{search::embed::Embedder, store::Store};

pub struct Search {
    pub store: Store,
    pub indexes: Arc<Indexes>,
    pub embedder: Arc<Embedder>,
}
