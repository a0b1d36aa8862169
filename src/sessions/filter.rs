//! The one filter of lists, reports, the overview, the dashboard and search.

use serde::Deserialize;

use crate::{
    facts::FactFilter,
    model::{Spend, UserId},
    store::ItemFilter,
};

/// Which sessions a request covers. A session must pass every part.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SessionFilter {
    /// Time and metadata, which the database and the search index can apply by themselves.
    pub items: ItemFilter,
    pub facts: FactFilter,
    /// Passes only this user's sessions, among all of a tenant's.
    pub user: Option<UserId>,
    pub groups: Vec<InGroup>,
    /// Passes only sessions that have such an amount. Where subagents are left out, theirs counts too.
    pub spend: Option<Amount>,
}

/// Passes the sessions in one group of an overview.
#[derive(Clone, Debug, PartialEq)]
pub struct InGroup {
    pub by: GroupBy,
    /// The group's key; `None` for the sessions that are in no group.
    pub key: Option<String>,
}

/// A kind of amount in a session's spend.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Amount {
    Cost,
    Saving,
}

impl Amount {
    pub(super) fn is_in(self, spend: &Spend) -> bool {
        match self {
            Self::Cost => spend.cost_usd.is_some(),
            Self::Saving => spend.saved_tokens.is_some(),
        }
    }
}

/// What an overview groups sessions by.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub enum GroupBy {
    /// The day on which the session ended, in UTC; or the filter's last day, if it went on after that.
    #[default]
    Day,
    User,
    /// A session is in the group of each tool that it acted with.
    Action,
    /// A session is in the group of each cause that a call of it failed by.
    Error,
    Metadata(String),
    Theme,
}

impl TryFrom<String> for GroupBy {
    type Error = &'static str;

    fn try_from(name: String) -> Result<Self, &'static str> {
        Ok(match (name.as_str(), name.strip_prefix("metadata.")) {
            ("day", _) => Self::Day,
            ("user", _) => Self::User,
            ("action", _) => Self::Action,
            ("error", _) => Self::Error,
            ("theme", _) => Self::Theme,
            (_, Some(key)) if !key.is_empty() => Self::Metadata(key.into()),
            _ => return Err("expected `day`, `user`, `action`, `error`, `theme` or `metadata.KEY`"),
        })
    }
}

impl SessionFilter {
    /// Whether only the [item cache](super::cache) can tell which sessions pass.
    pub(super) fn needs_cache(&self) -> bool {
        self.facts != FactFilter::default() || !self.groups.is_empty() || self.spend.is_some()
    }
}
