//! The filters that the list, the search and the overview share. Each is a parameter of the address, so they combine.

use serde::Deserialize;

use super::{address::Address, visitor::Visitor};
use crate::{
    app::App,
    error::Result,
    facts::{EndStates, FactFilter, FilePattern},
    model::{REPOSITORY, Time, Until},
    sessions::{GroupBy, Selection, SessionFilter},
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
    /// List them beside their parents.
    subagents: Option<bool>,
    pub scope: Option<String>,
    pub q: Option<String>,
    pub page: Option<usize>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Amount {
    Cost,
    Saving,
}

/// One filter that is set.
pub(super) struct Chip {
    pub text: String,
    /// The page without it.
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
        }
    }

    /// The items that pass `filter` and the rest of the address: sessions, unless another scope is chosen.
    pub async fn select(
        &self,
        app: &App,
        visitor: &Visitor,
        filter: &SessionFilter,
        with_themes: bool,
    ) -> Result<Selection> {
        let has = |name: &str| !visitor.address.get(name).is_empty();
        let (namespace, with_themes) =
            (self.scope.as_deref().unwrap_or(SESSIONS), with_themes || has("theme") || has("no_theme"));
        let mut selection =
            app.sessions.select(&visitor.widest_owners, namespace, filter, with_themes).await?;
        if filter.items.without_subagents {
            selection = selection.with_subagents_spend();
        }
        for name in GROUPS {
            // `filter` has the project, in any case.
            if has(name) && name != "project" {
                selection.keep_group(&group_by(name), Some(visitor.address.get(name)));
            } else if has(&format!("no_{name}")) {
                selection.keep_group(&group_by(name), None);
            }
        }
        match self.spend {
            Some(Amount::Cost) => selection.keep_by_spend(|spend| spend.cost_usd.is_some()),
            Some(Amount::Saving) => selection.keep_by_spend(|spend| spend.saved_tokens.is_some()),
            None => {}
        }
        Ok(selection)
    }
}
