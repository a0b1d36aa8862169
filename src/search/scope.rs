//! What a search covers.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{
    index::{CatalogEntry, View},
    rank::Bounds,
};
use crate::{
    model::{ItemId, Owners, SessionId, UserId},
    store::{ItemFilter, ItemKey},
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Method {
    Keyword,
    Semantic,
    #[default]
    Hybrid,
}

/// What a search covers, and by which method. `Sessions::search_scope` makes one from a `SessionFilter`.
#[derive(Clone, Debug)]
pub struct SearchScope {
    pub owners: Owners,
    /// The one namespace to search, if any.
    pub scope: Option<String>,
    pub items: ItemFilter,
    /// The sessions to leave out, with their memory and runs.
    pub exclude_sessions: HashSet<ItemId>,
    /// Only these sessions, with their memory and runs. Each comes with its [`Owners::label`].
    pub only_sessions: Option<HashSet<(Option<UserId>, SessionId)>>,
    pub method: Method,
}

impl SearchScope {
    /// Everything that `owners` have.
    pub fn all_of(owners: Owners) -> Self {
        Self {
            owners,
            scope: None,
            items: ItemFilter::default(),
            exclude_sessions: HashSet::new(),
            only_sessions: None,
            method: Method::default(),
        }
    }
}

/// Works out which of the view's items are in `search_scope`. With `only`, no other item is.
pub(super) fn bounds(view: &View, search_scope: SearchScope, only: Option<ItemKey>) -> Bounds {
    let SearchScope { scope, items: filter, exclude_sessions: excluded, only_sessions, .. } = search_scope;
    let skips_repeats = view.catalog.has_repeats && only.is_none() && scope.is_none();
    let admits = |entry: &CatalogEntry| {
        let item = &entry.listed.item;
        only.is_none_or(|only| only == item.key)
            && scope.as_ref().is_none_or(|scope| *scope == item.namespace)
            && !(skips_repeats && entry.repeats_from == Some(0))
            && filter.passes(item)
            && only_sessions
                .as_ref()
                .is_none_or(|sessions| sessions.contains(&(entry.user.clone(), item.id.session())))
            && (excluded.is_empty()
                || !excluded.contains(&item.id) && !excluded.contains(&item.id.session().item()))
    };
    let is_unfiltered = !view.catalog.is_partial()
        && only.is_none()
        && scope.is_none()
        && excluded.is_empty()
        && only_sessions.is_none()
        && filter == ItemFilter::default();
    let admitted = (!is_unfiltered || skips_repeats)
        .then(|| view.catalog.entries.iter().map(|entry| entry.as_deref().is_some_and(admits)).collect());
    Bounds { admitted, filter, skips_repeats }
}
