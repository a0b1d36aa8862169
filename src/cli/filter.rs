//! The flags that narrow a list or a search.

use clap::Args;

use super::{client::Client, project::Project};
use crate::{
    error::Result,
    facts::EndStates,
    model::{Period, Time},
};

#[derive(Args, Debug)]
pub(super) struct Filter {
    /// Only sessions in this repository: its name, or a path in it such as .
    ///
    /// A name selects every repository with that name. A path selects the repository that contains it.
    /// Outside git, a path selects the nearest folder at or above it that has sessions, but not your home
    /// folder.
    ///
    /// A session belongs to the repository that it ran in. `metadata.repository` is that repository's path,
    /// and `metadata.project` is its name. For a git repository or any of its worktrees, the path is that of
    /// the main worktree, with symbolic links resolved, or of the repository itself if it is bare. A
    /// submodule is a separate repository. A repository at or above a home folder does not include the
    /// folders under it. A session outside git belongs to the folder that it ran in.
    ///
    /// A worktree that has been removed, or is on another machine, belongs to REPO if its path is under
    /// REPO/.worktrees, REPO/.claude/worktrees or REPO.worktrees. A worktree anywhere else, such as Codex's,
    /// can be traced to its repository only while it exists. The hooks import such sessions in time, but one
    /// that is first imported after the removal can be found only by name.
    #[arg(long, value_name = "PATH|NAME", value_parser = Project::parse)]
    project: Option<Project>,

    /// Only from this time on: 2026-03-01, 7d, 12h, yesterday, monday, "last week"
    ///
    /// Days, dates and times without an offset are in your local time zone.
    #[arg(long, value_name = "TIME")]
    since: Option<String>,

    /// Only up to and including this time
    #[arg(long, value_name = "TIME")]
    until: Option<String>,

    /// Only sessions that changed this file
    ///
    /// Give a file's name or path, a folder, an extension such as .rs, or a pattern such as 'cmd/**/*.go'.
    /// Case is ignored.
    #[arg(long, value_name = "PATH")]
    file: Option<String>,

    /// Only sessions with this metadata, such as source=codex; can be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = pair)]
    metadata: Vec<(String, String)>,
}

fn pair(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(key, value)| (key.into(), value.into())).ok_or("write it as KEY=VALUE")
}

/// The first moment of a time as it was typed. It is local, as the dates that commands print are. What
/// cannot be read is left to the route, whose error lists the formats.
pub(super) fn since(typed: &str) -> String {
    period(typed).map_or(typed.into(), |period| period.start.to_string())
}

/// The last moment of a time as it was typed; see [`since`].
fn until(typed: &str) -> String {
    period(typed).map_or(typed.into(), |period| period.end.to_string())
}

fn period(typed: &str) -> Option<Period> {
    Time::relative(typed).or_else(|| Time::local_iso(typed))
}

impl Filter {
    /// The filter as the routes' query parameters.
    pub async fn parameters(self, client: &Client) -> Result<Vec<(String, String)>> {
        let project = match self.project {
            Some(project) => Some(project.parameter(client).await?),
            None => None,
        };
        let plain = [
            ("since", self.since.as_deref().map(since)),
            ("until", self.until.as_deref().map(until)),
            ("file", self.file),
        ];
        let metadata = self.metadata.into_iter().map(|(key, value)| (format!("metadata.{key}"), value));
        let plain = plain.into_iter().filter_map(|(name, value)| Some((name.into(), value?)));
        Ok(plain.chain(project).chain(metadata).collect())
    }
}

/// Those of `list` and `report`.
#[derive(Args, Debug)]
pub(super) struct ListFilter {
    #[command(flatten)]
    filter: Filter,

    /// Only sessions that ended in one of these ways: answered, asked, interrupted, failed, open, handed_over
    #[arg(long, value_name = "ENDING,…", value_parser = |typed: &str| EndStates::try_from(typed.to_owned()))]
    ending: Vec<EndStates>,
}

impl ListFilter {
    pub async fn parameters(self, client: &Client) -> Result<Vec<(String, String)>> {
        let endings: Vec<_> =
            self.ending.iter().flat_map(|states| &states.0).map(|state| state.as_str()).collect();
        let mut parameters = self.filter.parameters(client).await?;
        parameters.extend((!endings.is_empty()).then(|| ("ending".into(), endings.join(","))));
        Ok(parameters)
    }
}
