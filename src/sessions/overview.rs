//! Sessions counted in groups.

use std::{borrow::Cow, collections::BTreeMap, sync::Arc};

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{CachedItem, SessionFilter, Sessions};
use crate::{
    error::Result,
    facts::EndState,
    model::{Owners, SessionId, Spend, UserId},
};

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub enum GroupBy {
    /// On which it ended, in UTC.
    #[default]
    Day,
    User,
    /// A session is in the group of each tool that it acted with.
    Action,
    Metadata(String),
    Theme,
}

impl TryFrom<String> for GroupBy {
    type Error = &'static str;

    fn try_from(name: String) -> Result<Self, Self::Error> {
        Ok(match (name.as_str(), name.strip_prefix("metadata.")) {
            ("day", _) => Self::Day,
            ("user", _) => Self::User,
            ("action", _) => Self::Action,
            ("theme", _) => Self::Theme,
            (_, Some(key)) if !key.is_empty() => Self::Metadata(key.into()),
            _ => return Err("expected `day`, `user`, `action`, `theme` or `metadata.KEY`"),
        })
    }
}

#[derive(Serialize, ToSchema)]
pub struct Group {
    /// Null for the sessions that have no such value, action or theme.
    pub key: Option<String>,
    pub sessions: usize,
    pub turns: usize,
    /// How many of the sessions have a call that failed.
    pub with_errors: usize,
    /// How many ended in each state.
    pub endings: BTreeMap<&'static str, usize>,
    /// Null if none of the sessions reports tokens.
    pub spend: Option<Spend>,
    /// How many of the sessions report none.
    pub without_spend: usize,
    /// Of a theme, newest first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session_ids: Option<Vec<SessionId>>,
    /// Of a theme with `all_users`: whose each of `session_ids` is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user_ids: Option<Vec<UserId>>,
    #[serde(skip)]
    pub members: Vec<Arc<CachedItem>>,
}

impl Group {
    pub fn of(key: Option<String>, members: Vec<Arc<CachedItem>>) -> Self {
        let ended = |state| members.iter().filter(|one| one.facts.ending == Some(state)).count();
        Self {
            key,
            sessions: members.len(),
            turns: members.iter().map(|one| one.listed.item.turn_count).sum(),
            with_errors: members.iter().filter(|one| one.facts.error_count > 0).count(),
            endings: EndState::ALL.map(|state| (state.as_str(), ended(state))).into(),
            spend: Spend::total(members.iter().filter_map(|one| one.listed.item.spend.as_ref())),
            without_spend: members.iter().filter(|one| one.listed.item.spend.is_none()).count(),
            session_ids: None,
            user_ids: None,
            members,
        }
    }
}

impl Sessions {
    /// Largest first.
    pub async fn overview(
        &self,
        owners: &Owners,
        filter: &SessionFilter,
        by: &GroupBy,
    ) -> Result<Vec<Group>> {
        // Themes are found before the facts are filtered, so that "failed" narrows a theme and does not replace it.
        let sessions = self
            .passing(
                owners,
                self.items.namespace,
                &SessionFilter { items: filter.items.clone(), ..SessionFilter::default() },
            )
            .await?;
        let themes = match by {
            GroupBy::Theme => self.themes.of(owners, &filter.items, &sessions).await?,
            _ => Vec::new(),
        };
        let mut members: FxHashMap<Option<Cow<str>>, Vec<_>> = FxHashMap::default();
        let mut day = (i64::MIN, String::new());
        for (at, one) in sessions.iter().enumerate().filter(|(_, one)| filter.facts.passes(&one.facts)) {
            let item = &one.listed.item;
            let mut add = |key| members.entry(key).or_default().push(one.clone());
            match by {
                GroupBy::Day => {
                    if day.0 != item.period.end.day_number() {
                        day = (item.period.end.day_number(), item.period.end.date().to_string());
                    }
                    add(Some(day.1.clone().into()));
                }
                GroupBy::User => add(Some(one.owner.user().as_str().into())),
                GroupBy::Action if one.facts.action_tools.is_empty() => add(None),
                GroupBy::Action => one.facts.action_tools.iter().for_each(|tool| add(Some(tool.into()))),
                GroupBy::Metadata(key) => {
                    add(item.metadata.get(key).filter(|value| !value.is_empty()).map(Into::into))
                }
                GroupBy::Theme => add(themes[at].as_deref().map(Into::into)),
            }
        }
        let mut groups: Vec<_> =
            members.into_iter().map(|(key, members)| Group::of(key.map(Cow::into_owned), members)).collect();
        groups.sort_unstable_by(|a, b| b.sessions.cmp(&a.sessions).then_with(|| a.key.cmp(&b.key)));
        for Group { members, session_ids, user_ids, .. } in
            groups.iter_mut().filter(|_| *by == GroupBy::Theme)
        {
            *session_ids = Some(members.iter().map(|one| one.listed.item.id.session()).collect());
            *user_ids = members.iter().map(|one| owners.label(&one.owner)).collect();
        }
        Ok(groups)
    }
}
