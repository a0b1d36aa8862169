//! Facts: what happened in a session, derived from its events. No model has a part in it.
//!
//! A stored [`FactsState`] resumes where it stopped, so raise [`RULES`] with any change to what is read from a
//! turn, here or in `events`.

mod causes;
mod commits;
mod filter;
mod state;
mod story;
mod taken_back;
#[cfg(test)]
mod tests;
mod wording;
mod workspace;

pub use causes::Cause;
pub use filter::{EndStates, FactFilter, FilePattern, FilterableFacts};
use serde::{Deserialize, Serialize};
pub use state::FactsState;
pub use story::{Quote, Story};
pub use taken_back::TakenBack;
use utoipa::ToSchema;
pub use workspace::Workspace;

/// The version of the rules by which facts are derived.
pub const RULES: i64 = 10;

impl Facts {
    /// How many entries each list keeps, the newest.
    pub const MAX_ENTRIES: usize = 200;
}

/// Adds to a list that keeps its newest entries.
fn push_capped<T>(list: &mut Vec<T>, entry: T) {
    list.push(entry);
    list.drain(..list.len().saturating_sub(Facts::MAX_ENTRIES));
}

/// Each list is in the order of the session, and keeps its newest 200.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Facts {
    /// What a person asked for.
    pub requests: Vec<Request>,
    /// Each once: written, edited, patched or removed by a call that did not fail.
    pub files_changed: Vec<ChangedFile>,
    /// The last run of each test, build or lint command.
    pub checks: Vec<Check>,
    /// Those that the session made in its repository. An amended one is listed once.
    pub commits: Vec<Commit>,
    /// Other calls that change something.
    pub actions: Vec<RecordedAction>,
    /// Calls that failed.
    pub errors: Vec<FailedCall>,
    /// Pull requests, issues and the like that it created.
    pub links: Vec<Link>,
    /// Null for a session without turns.
    pub ending: Option<Ending>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Request {
    pub message_index: usize,
    pub text: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ChangedFile {
    pub message_index: usize,
    /// Relative to the session's folder where inside it.
    pub path: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Check {
    pub message_index: usize,
    /// Several, joined by `&&`, if the result does not say which of them failed.
    pub command: String,
    /// Null where the result does not say.
    pub passed: Option<bool>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Commit {
    pub message_index: usize,
    /// Empty if nothing has printed it.
    pub sha: String,
    pub subject: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = Action)]
pub struct RecordedAction {
    pub message_index: usize,
    pub tool: String,
    /// At most 2,000 characters.
    pub arguments: String,
    /// In one line, for people.
    #[serde(default)]
    pub shown: String,
    /// Null while there is no result, or where that does not say.
    pub ok: Option<bool>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct FailedCall {
    pub message_index: usize,
    pub tool: String,
    pub text: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Link {
    pub message_index: usize,
    pub url: String,
}

impl Link {
    /// Whether the link is to a pull request or an issue, and not to a comment on one, a release or a CI run.
    pub fn is_ticket(&self) -> bool {
        let kind = self.url.trim_end_matches('/').rsplit('/').nth(1).unwrap_or_default();
        !self.url.contains('#')
            && ["pull", "pulls", "pull-requests", "merge_requests", "issues"].contains(&kind)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Ending {
    pub message_index: usize,
    pub state: EndState,
    pub text: String,
}

/// `answered`: the agent had the last word. `asked`: it waits for a reply to a question.
/// `interrupted`: the user stopped it. `failed`: it stopped on an error. `open`: mid-work.
/// `handed_over`: the agent passed the conversation to a person.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum EndState {
    Answered,
    Asked,
    Interrupted,
    Failed,
    Open,
    HandedOver,
}

impl EndState {
    pub const ALL: [Self; 6] =
        [Self::Answered, Self::Asked, Self::Interrupted, Self::Failed, Self::Open, Self::HandedOver];

    pub fn as_str(self) -> &'static str {
        ["answered", "asked", "interrupted", "failed", "open", "handed_over"][self as usize]
    }
}
