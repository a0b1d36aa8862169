//! The filters that the list, the search and the overview share.

use serde::Deserialize;

use super::visitor::Visitor;
use crate::{
    app::App,
    error::Result,
    facts::{EndStates, FactFilter},
    model::{Time, Until},
    sessions::{GroupBy, SessionFilter},
    store::ItemFilter,
};

const MOST_SUGGESTED: usize = 200;

#[derive(Deserialize)]
pub(super) struct Narrowing {
    project: Option<String>,
    since: Option<Time>,
    until: Option<Until>,
    file: Option<String>,
    ending: Option<EndStates>,
    has_errors: Option<bool>,
    /// With `key`, a group of the overview. Without it, the sessions that are in none.
    pub group_by: Option<GroupBy>,
    pub key: Option<String>,
    pub scope: Option<String>,
    pub q: Option<String>,
    pub page: Option<usize>,
}

impl Narrowing {
    pub fn filter(&self) -> SessionFilter {
        let metadata = self.project.iter().map(|project| ("project".into(), project.clone())).collect();
        let file = self.file.as_ref().map(|file| file.trim().to_owned());
        SessionFilter {
            items: ItemFilter {
                since: self.since,
                until: self.until.map(|until| until.0),
                metadata,
                ..ItemFilter::default()
            },
            facts: FactFilter {
                file,
                endings: self.ending.clone().unwrap_or_default().0,
                action: None,
                has_errors: self.has_errors,
            },
        }
    }
}

/// For the form to suggest, the busiest first.
pub(super) async fn projects(app: &App, visitor: &Visitor) -> Result<Vec<String>> {
    let by = GroupBy::Metadata("project".into());
    let groups = app.sessions.overview(&visitor.owners, &SessionFilter::default(), &by).await?;
    Ok(groups.into_iter().filter_map(|group| group.key).take(MOST_SUGGESTED).collect())
}
