//! Actions: what a tool call does, such as reading, editing or committing.

use serde::{Deserialize, Serialize};

use super::tools::Tool;

/// One effect of a tool call. The variants rise in significance, and the greatest describes a call that has
/// several.
#[derive(Clone, Debug, PartialEq, PartialOrd, Serialize, Deserialize)]
pub enum Action {
    Think,
    /// Lists or searches files.
    Browse,
    /// Reads more from the process with this id.
    Poll(String),
    /// Shows these files.
    Read(Vec<String>),
    /// Asks for data.
    Lookup,
    /// Asks the user.
    Ask,
    /// Sets the agent's to-do list.
    Plan(Vec<Step>),
    /// Adds a step to that list, or changes the one with this id. An empty text stays as it was.
    PlanStep(Option<String>, Step),
    /// Writes or removes these files, or the one that is open.
    Edit(Vec<String>),
    /// Runs a program, with the command if that is worth running again.
    Run(Option<String>),
    /// Runs this test, build or lint command.
    Check(String),
    Commit,
    /// Changes something beyond the working folder.
    Change,
    /// Like `Change`, and what it makes may have a URL.
    Create,
    /// Hands the work in, or over to another agent.
    Finish,
    /// Passes the conversation to a person.
    HandOver,
}

/// An entry of a to-do list.
#[derive(Clone, Debug, PartialEq, PartialOrd, Serialize, Deserialize)]
pub struct Step {
    pub text: String,
    pub status: Option<StepStatus>,
}

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize, Deserialize)]
pub enum StepStatus {
    Pending,
    InProgress,
    Done,
    Dropped,
}

impl Action {
    /// The action for a kind of tool, without details such as files.
    pub(super) fn of(tool: Tool) -> Self {
        match tool {
            Tool::Think => Self::Think,
            Tool::Browse | Tool::Poll => Self::Browse,
            Tool::Read | Tool::Lookup => Self::Lookup,
            Tool::Ask => Self::Ask,
            Tool::Finish => Self::Finish,
            Tool::HandOver => Self::HandOver,
            Tool::Create => Self::Create,
            Tool::Change | Tool::Edit | Tool::Editor | Tool::Patch => Self::Change,
            Tool::Run | Tool::Check | Tool::Shell(_) => Self::Run(None),
        }
    }
}

/// The paths that an `apply_patch` patch names.
pub(super) fn patched_files(patch: &str) -> Vec<String> {
    let heads = patch.lines().filter_map(|line| line.strip_prefix("*** ")?.split_once(": "));
    let named = heads.filter(|(what, _)| what.ends_with(" File") || *what == "Move to");
    named.map(|(_, path)| path.trim().to_owned()).collect()
}
