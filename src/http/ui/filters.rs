//! The filters that the list, the search and the overview share. Each is a parameter of the address, so they combine.

use serde::Deserialize;

use super::{address::Address, visitor::Visitor};
use crate::{
    app::App,
    error::Result,
    facts::{EndStates, FactFilter, FilePattern},
    model::{REPOSITORY, Time, Until},
    sessions::{Amount, GroupBy, InGroup, Selection, SessionFilter},
    store::ItemFilter,
    summarize::SESSIONS,
};

/// The parameters that name a group of the overview. `no_NAME` names the sessions that are in no group.
pub(super) const GROUPS: [&str; 5] = ["day", "theme", REPOSITORY, "model", "project"];
/// Every parameter that narrows a page, with its label.
const LABELS: [(&str, &str); 20] = [
    ("theme", "Theme"),
    ("error", "Failure"),
    ("failed_tool", "Failed tool"),
    ("action", "Action"),
    ("day", "Day"),
    (REPOSITORY, "Repository"),
    ("project", "Project"),
    ("model", "Model"),
    ("file", "File"),
    ("since", "From"),
    ("until", "To"),
    ("ending", "Ending"),
    ("has_errors", "Has failed calls"),
    ("spend", "Has an amount of"),
    ("user", "User"),
    ("subagents", "Subagents listed"),
    ("no_theme", "No theme"),
    ("no_repository", "No repository"),
    ("no_model", "No model"),
    ("no_project", "No project"),
];

/// The query parameters of the list, the search and the overview.
#[derive(Deserialize)]
pub(super) struct FilterParams {
    project: Option<String>,
    since: Option<Time>,
    until: Option<Until>,
    file: Option<FilePattern>,
    ending: Option<EndStates>,
    has_errors: Option<bool>,
    action: Option<String>,
    error: Option<String>,
    failed_tool: Option<String>,
    spend: Option<Amount>,
    /// Whether to list subagents beside their parents.
    subagents: Option<bool>,
    pub scope: Option<String>,
    pub q: Option<String>,
    pub page: Option<usize>,
}

/// One filter that is set.
pub(super) struct Chip {
    pub text: String,
    /// The page's address without this filter.
    pub without: Address,
}

pub(super) fn chips(address: &Address) -> Vec<Chip> {
    let chip = |(name, label): (&str, &str)| {
        let text = match address.get(name) {
            "" => return None,
            "true" => label.into(),
            value => format!("{label}: {value}"),
        };
        Some(Chip { text, without: address.without(name) })
    };
    LABELS.into_iter().filter_map(chip).collect()
}

pub(super) fn group_by(name: &str) -> GroupBy {
    GroupBy::try_from(name.to_owned()).unwrap_or(GroupBy::Metadata(name.into()))
}

impl FilterParams {
    pub fn session_filter(&self, visitor: &Visitor) -> SessionFilter {
        let group = |name: &str| {
            // The project is filtered as metadata, in any case.
            let key = Some(visitor.address.get(name)).filter(|key| !key.is_empty() && name != "project");
            let is_set = key.is_some() || !visitor.address.get(&format!("no_{name}")).is_empty();
            is_set.then(|| InGroup { by: group_by(name), key: key.map(Into::into) })
        };
        SessionFilter {
            items: ItemFilter {
                since: self.since,
                until: self.until.map(|until| until.0),
                metadata: self
                    .project
                    .iter()
                    .map(|project| ("project".into(), project.trim().into()))
                    .collect(),
                without_subagents: self.subagents != Some(true),
            },
            facts: FactFilter {
                file: self.file.clone(),
                endings: self.ending.clone().unwrap_or_default().0,
                action: self.action.clone(),
                has_errors: self.has_errors,
                error: self.error.clone(),
                failed_tool: self.failed_tool.clone(),
            },
            user: (!visitor.sees_all_users()).then(|| visitor.identity.owner.user().clone()),
            groups: GROUPS.into_iter().filter_map(group).collect(),
            spend: self.spend,
        }
    }

    /// The items that pass `filter`: sessions, unless another scope is chosen.
    pub async fn select(
        &self,
        app: &App,
        visitor: &Visitor,
        filter: &SessionFilter,
        with_themes: bool,
    ) -> Result<Selection> {
        let namespace = self.scope.as_deref().unwrap_or(SESSIONS);
        let selection = app.sessions.select(&visitor.widest_owners, namespace, filter, with_themes).await?;
        Ok(if filter.items.without_subagents { selection.with_subagents_spend() } else { selection })
    }
}
