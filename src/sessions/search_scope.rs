//! What a search covers under a [`SessionFilter`].

use super::{Selection, SessionFilter, Sessions};
use crate::{error::Result, model::Owners, search::SearchScope};

impl SessionFilter {
    /// What a search of `owners` covers under this filter, which `selection` has passed.
    pub fn search_scope(&self, owners: &Owners, selection: Option<&Selection>) -> SearchScope {
        let sessions =
            |selection: &Selection| selection.items().map(|cached| cached.session_among(owners)).collect();
        SearchScope {
            items: self.items.clone(),
            only_sessions: selection.filter(|_| self.needs_cache()).map(sessions),
            ..SearchScope::all_of(owners.clone())
        }
    }
}

impl Sessions {
    /// What a search of `owners` covers under `filter`. The cache is read only if the filter needs it, so that a
    /// command without a service can search a large archive at once.
    pub async fn search_scope(&self, owners: &Owners, filter: &SessionFilter) -> Result<SearchScope> {
        let selection = match filter.needs_cache() {
            true => Some(self.select(owners, self.items.namespace, filter, false).await?),
            false => None,
        };
        Ok(filter.search_scope(owners, selection.as_ref()))
    }
}
