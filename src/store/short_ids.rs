//! Short session ids: completing a prefix, and finding a unique one.

use super::Store;
use crate::{
    error::{Error, Result},
    model::Owner,
    text::head,
};

/// An id up to this length is likely a name, and is shown whole.
const MAX_UNSHORTENED_CHARS: usize = 20;
const MIN_SHOWN_CHARS: usize = 8;
const MAX_IDS_IN_ERROR: usize = 5;

impl Store {
    /// Completes the session's id within `typed`, if it is the prefix of only one. `typed` is a session's, an
    /// item's or a node's id.
    pub async fn complete_id(&self, owner: &Owner, typed: &str) -> Result<String> {
        let namespace = typed.split_once(':').filter(|(name, _)| self.namespaces.check(name, "").is_ok());
        let (namespace_prefix, rest) = typed.split_at(namespace.map_or(0, |(name, _)| name.len() + 1));
        let (id_prefix, suffix) = rest.split_at(rest.find(['/', '~']).unwrap_or(rest.len()));
        if id_prefix.is_empty() || self.namespaces.check(typed, "").is_ok() {
            return Ok(typed.to_owned());
        }
        let query = sqlx::query_scalar(
            "SELECT DISTINCT session_id FROM summary_items WHERE owner = $1 AND session_id >= $2 AND session_id < $3 \
             ORDER BY session_id LIMIT $4",
        );
        let query = query.bind(owner.key()).bind(id_prefix).bind(format!("{id_prefix}{}", char::MAX));
        let ids: Vec<String> = query.bind(MAX_IDS_IN_ERROR as i64).fetch_all(&self.pool).await?;
        match &ids[..] {
            [] => Ok(typed.to_owned()),
            [first, others @ ..] if others.is_empty() || first == id_prefix => {
                Ok(format!("{namespace_prefix}{first}{suffix}"))
            }
            _ => Err(Error::invalid(format!(
                "several sessions' ids begin with `{id_prefix}`, such as {}",
                ids.join(", ")
            ))),
        }
    }

    /// A prefix of `id` that no other session's id has at present.
    pub async fn short_id<'a>(&self, owner: &Owner, id: &'a str) -> Result<&'a str> {
        if id.chars().count() <= MAX_UNSHORTENED_CHARS || id.contains(['/', '~', ':']) {
            return Ok(id);
        }
        let query = sqlx::query_as(
            "SELECT (SELECT MAX(session_id) FROM summary_items WHERE owner = $1 AND session_id < $2), \
             (SELECT MIN(session_id) FROM summary_items WHERE owner = $1 AND session_id > $2)",
        );
        let (before, after): (Option<String>, Option<String>) =
            query.bind(owner.key()).bind(id).fetch_one(&self.pool).await?;
        let shared = |other: String| other.chars().zip(id.chars()).take_while(|(a, b)| a == b).count();
        let needed = before.into_iter().chain(after).map(shared).max().unwrap_or(0) + 1;
        Ok(head(id, needed.max(MIN_SHOWN_CHARS)))
    }
}
