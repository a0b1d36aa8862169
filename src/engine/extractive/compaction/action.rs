//! What a tool call does, in a few words.

use serde_json::Value;

use super::note::clip;
use crate::{
    text::{
        identifiers::{self, Kind},
        single_line,
    },
    transcript::ToolCall,
};

const LONGEST_CALL: usize = 90;
const MOST_ARGUMENTS: usize = 4;
const EDITS: [&str; 8] = ["edit", "write", "patch", "create", "insert", "replace", "multiedit", "append"];
const READS: [&str; 8] = ["read", "cat", "open", "view", "sed", "nl", "head", "tail"];
const BROWSES: [&str; 14] = [
    "ls", "rg", "grep", "glob", "pwd", "wc", "tree", "cd", "echo", "sleep", "wait", "goto", "scroll", "stdin",
];
const LOOKUPS: [&str; 14] = [
    "get",
    "list",
    "search",
    "find",
    "fetch",
    "lookup",
    "query",
    "calculate",
    "show",
    "status",
    "diff",
    "log",
    "view",
    "read",
];

#[derive(Debug, PartialEq)]
pub enum Effect {
    /// Changes these files, or the one that is open.
    Edit(Vec<String>),
    /// Shows these files, whose content says nothing about how the call went.
    Read(Vec<String>),
    /// Finds its way around.
    Browse,
    /// Asks for data.
    Lookup,
    /// Sets the agent's plan: each step, and whether it is done.
    Plan(Vec<(String, bool)>),
    Think,
    /// Runs or changes something.
    Act,
}

#[derive(Debug)]
pub struct Action {
    /// `` `a command` `` or `tool(its, arguments)`.
    pub call: String,
    pub effect: Effect,
}

impl Action {
    pub fn of(call: ToolCall<'_>) -> Self {
        let Ok(json @ Value::Object(_)) = serde_json::from_str(call.arguments) else {
            let patched =
                call.arguments.lines().filter_map(|line| line.strip_prefix("*** ")?.split_once("File: "));
            let patched: Vec<_> = patched.flat_map(|(_, path)| file_names(path)).collect();
            if !patched.is_empty() {
                return Self {
                    call: format!("{}({})", call.name, patched[0]),
                    effect: Effect::Edit(patched),
                };
            }
            return Self::command(&format!(
                "{} {}",
                call.name,
                call.arguments.lines().next().unwrap_or_default()
            ));
        };
        let arguments = ["args", "arguments", "input", "parameters"].iter().find_map(|key| json.get(key));
        let arguments = arguments.filter(|inner| inner.is_object()).unwrap_or(&json);
        let path = ["file_path", "path", "filename", "file", "notebook_path"]
            .iter()
            .find_map(|key| arguments[key].as_str());
        let command = ["command", "cmd"].iter().find_map(|key| match &arguments[key] {
            Value::Array(words) => {
                let words: Vec<_> = words.iter().filter_map(Value::as_str).collect();
                Some(if let [_, "-c" | "-lc", script] = words[..] {
                    script.to_owned()
                } else {
                    words.join(" ")
                })
            }
            value => value.as_str().map(str::to_owned),
        });
        if let (Some(command), None) = (&command, path) {
            return Self::command(command);
        }
        // An editor tool names its operation in `command`.
        let verbs = words_of(command.as_deref().unwrap_or(call.name));
        let files = path.map(|path| vec![file_name(path).to_owned()]).unwrap_or_default();
        let effect = plan(arguments).map_or_else(|| effect(&verbs, files), Effect::Plan);
        let shown = match &effect {
            Effect::Edit(files) | Effect::Read(files) => files.join(", "),
            _ => values(arguments, call.name),
        };
        Self { call: format!("{}({})", call.name, clip(&shown, LONGEST_CALL)), effect }
    }

    fn command(script: &str) -> Self {
        let mut line = script.trim().lines().next().unwrap_or_default();
        while let Some((_, rest)) = line.split_once("&& ").filter(|_| line.starts_with("cd ")) {
            line = rest;
        }
        let line = line.split(" 2>&1").next().unwrap_or_default();
        let first = line.split(" | ").next().unwrap_or_default();
        let mut words = first.split_whitespace();
        let verbs = match words.next().unwrap_or_default() {
            "git" | "gh" | "docker" | "kubectl" => words.take(2).map(str::to_owned).collect(),
            program => words_of(program),
        };
        let effect = match effect(&verbs, file_names(first)) {
            Effect::Read(files) if first.contains(" > ") || first.contains(" -i") => Effect::Edit(files),
            effect => effect,
        };
        let shown = if line.len() > LONGEST_CALL { first } else { line };
        Self { call: format!("`{}`", clip(&single_line(&shown.replace('`', "'")), LONGEST_CALL)), effect }
    }
}

fn effect(verbs: &[String], files: Vec<String>) -> Effect {
    let is_any = |known: &[&str]| verbs.iter().any(|verb| known.contains(&verb.as_str()));
    match () {
        () if is_any(&["think"]) => Effect::Think,
        () if is_any(&EDITS) && (!files.is_empty() || verbs == ["edit"] || verbs == ["insert"]) => {
            Effect::Edit(files)
        }
        () if is_any(&READS) && !files.is_empty() => Effect::Read(files),
        () if is_any(&BROWSES) => Effect::Browse,
        () if is_any(&LOOKUPS) || verbs.len() == 1 && is_any(&READS) => Effect::Lookup,
        () => Effect::Act,
    }
}

/// The lower-case words of `get_user` or `WebSearch`.
fn words_of(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    for c in name.chars().take(LONGEST_CALL) {
        spaced.extend(c.is_uppercase().then_some(' '));
        spaced.push(if c.is_alphanumeric() { c.to_ascii_lowercase() } else { ' ' });
    }
    spaced.split_whitespace().map(str::to_owned).collect()
}

/// Without their folders, which the ledger keeps.
fn file_names(text: &str) -> Vec<String> {
    let paths = identifiers::find(text).filter(|found| matches!(found.kind, Kind::Path | Kind::File));
    let names = paths.map(|found| file_name(found.text)).filter(|name| name.contains('.'));
    names.take(MOST_ARGUMENTS).map(str::to_owned).collect()
}

fn file_name(path: &str) -> &str {
    crate::text::head(path.rsplit(['/', '\\', '\n']).next().unwrap_or_default(), LONGEST_CALL)
}

/// The arguments that say what a call is about: its texts, or its figures if it has none.
fn values(arguments: &Value, tool: &str) -> String {
    let all = || arguments.as_object().into_iter().flat_map(|fields| fields.values());
    let texts = all().filter_map(Value::as_str).filter(|text| !text.is_empty() && *text != tool);
    let shorten = |text| single_line(&clip(text, LONGEST_CALL * 2 / 3));
    let mut shown: Vec<_> = texts.take(MOST_ARGUMENTS).map(shorten).collect();
    if shown.is_empty() {
        shown.extend(all().filter(|value| value.is_number()).take(MOST_ARGUMENTS).map(Value::to_string));
    }
    shown.join(", ")
}

/// A list of steps that each have a status, as to-do tools take it.
fn plan(arguments: &Value) -> Option<Vec<(String, bool)>> {
    let steps = ["todos", "plan", "tasks", "steps"].iter().find_map(|key| arguments[key].as_array())?;
    let read = |step: &Value| {
        let text = ["content", "step", "title", "description"].iter().find_map(|key| step[key].as_str())?;
        let is_done = matches!(step["status"].as_str()?, "completed" | "done");
        Some((single_line(&clip(text, 2 * LONGEST_CALL)), is_done))
    };
    steps.iter().take(30).map(read).collect()
}
