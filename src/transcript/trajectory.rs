//! Trajectories: an agent's run in any accepted shape, as one message per step.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;

use super::{Block, Message};
use crate::{
    error::{Error, Result},
    model::Role,
    text::Tokens,
    transcript::json::{self, Object},
};

/// The five-field summary of a run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Fields {
    /// What the run is for, and the rules it must keep.
    pub goals: Vec<String>,
    /// What was found out, decided and finished.
    pub facts: Vec<String>,
    /// What is still open, the next step first.
    pub pending: Vec<String>,
    /// What the last covered step returned.
    pub last_output_digest: String,
    /// Anything else that the agent needs in order to go on.
    pub note: String,
}

impl Fields {
    /// The tokens that the summary takes when the caller puts it into a prompt as JSON.
    pub fn cost(&self) -> Tokens {
        Tokens::of(&serde_json::to_string(self).expect("strings serialize"))
    }

    pub fn entries(&self) -> impl Iterator<Item = &String> {
        self.goals
            .iter()
            .chain(&self.facts)
            .chain(&self.pending)
            .chain([&self.last_output_digest, &self.note])
    }

    pub fn entries_mut(&mut self) -> impl Iterator<Item = &mut String> {
        let lists = self.goals.iter_mut().chain(&mut self.facts).chain(&mut self.pending);
        lists.chain([&mut self.last_output_digest, &mut self.note])
    }

    /// The summary as text, for a reader or a model.
    pub fn outline(&self) -> String {
        let single = std::slice::from_ref;
        let fields = [
            ("goals", &self.goals[..]),
            ("pending", &self.pending),
            ("facts", &self.facts),
            ("last_output_digest", single(&self.last_output_digest)),
            ("note", single(&self.note)),
        ];
        let filled = fields.iter().filter(|(_, entries)| entries.iter().any(|entry| !entry.is_empty()));
        filled
            .map(|(name, entries)| format!("{name}:\n- {}", entries.join("\n- ")))
            .collect::<Vec<_>>()
            .join("\n")
    }

    fn read(summary: &Object<'_>) -> Result<Self> {
        Ok(Self {
            goals: summary.get("goals")?.unwrap_or_default(),
            facts: summary.get("facts")?.unwrap_or_default(),
            pending: summary.get("pending")?.unwrap_or_default(),
            last_output_digest: summary.get("last_output_digest")?.unwrap_or_default(),
            note: summary.get("note")?.unwrap_or_default(),
        })
    }
}

/// An agent's run: its task and its steps.
#[derive(Debug)]
pub struct Trajectory {
    /// The task, where the shape states it apart from the steps.
    pub query: String,
    pub goal: Option<String>,
    /// An earlier summary to build on.
    pub summary: Option<Fields>,
    pub steps: Vec<Message>,
}

impl Trajectory {
    /// Parses a run of any accepted shape. `path` is what errors call this document.
    pub fn read(value: &RawValue, path: &str) -> Result<Self> {
        let run = Object::parse(value, path)?;
        let mut query = run.get::<String>("query")?;
        let steps = if run.has("messages") {
            let messages: Vec<&RawValue> = run.get("messages")?.unwrap_or_default();
            let read = |(at, message)| Message::read(message, format!("{}[{at}]", run.path_of("messages")));
            messages.into_iter().enumerate().map(read).collect::<Result<_>>()?
        } else if run.has("trajectory") {
            query = query.or(swe_agent_task(&run)?);
            run.objects("trajectory")?
                .iter()
                .map(|step| plain_step(step, "thought"))
                .collect::<Result<_>>()?
        } else if run.hint("schema_version").is_some_and(|version| version.starts_with("ATIF")) {
            run.objects("steps")?.iter().map(atif_step).collect::<Result<_>>()?
        } else if !run.has("steps") {
            return Err(Error::invalid(format!(
                "`{}` is missing: send {{query, steps}}, {{messages}}, an ATIF document or a SWE-agent .traj",
                run.path_of("steps")
            )));
        } else if query.is_none() {
            return Err(Error::invalid(format!(
                "`{}` is missing: say what the run is for",
                run.path_of("query")
            )));
        } else {
            run.objects("steps")?
                .iter()
                .map(|step| plain_step(step, "assistant_preamble"))
                .collect::<Result<_>>()?
        };
        let summary = run.object("summary")?.as_ref().map(Fields::read).transpose()?;
        Ok(Self { query: query.unwrap_or_default(), goal: run.get("goal")?, summary, steps })
    }
}

/// A step of recap's own shape or of SWE-agent's; they differ in where the agent's words are.
fn plain_step(step: &Object<'_>, words_key: &str) -> Result<Message> {
    let mut blocks: Vec<Block> = step.text(&[words_key]).map(Block::Text).into_iter().collect();
    blocks.extend(step.raw("action").map(action));
    for (keys, failed) in [(&["llm_observation", "observation"][..], false), (&["error"], true)] {
        let text = step.text(keys).filter(|text| !failed || !matches!(text.as_str(), "" | "false"));
        blocks.extend(text.map(|text| Block::plain_result(None, text, failed)));
    }
    if blocks.is_empty() {
        return Err(Error::invalid(format!("`{}` is missing", step.path_of("action"))));
    }
    Ok(Message::new(Role::Assistant, blocks))
}

/// Reads a step's action as a tool call. An action is any JSON. Its tool is the name it gives, or the first
/// word of a command line.
fn action(action: &RawValue) -> Block {
    let text = json::to_text(action);
    let (name, arguments) = match Object::parse(action, "") {
        Ok(object) => {
            let keys = ["tool", "tool_name", "name", "function", "action", "next_node", "type"];
            let name = keys.iter().find_map(|key| object.hint(key));
            let nested = || object.object("function").ok()??.hint("name");
            (name.or_else(nested).unwrap_or_default(), text)
        }
        Err(_) if action.get().starts_with('"') => {
            let command = text.trim();
            let (name, rest) =
                command.split_at(command.find([' ', '\n', '\t', '(']).unwrap_or(command.len()));
            (name.to_owned(), rest.trim_start().to_owned())
        }
        Err(_) => (String::new(), text),
    };
    Block::Call {
        id: None,
        name: if name.is_empty() { "action".into() } else { name },
        arguments,
        awaits_result: false,
    }
}

/// The task of a SWE-agent run. It is only in `history`, after the system prompt and any demonstration.
fn swe_agent_task(run: &Object<'_>) -> Result<Option<String>> {
    let history = run.objects("history")?;
    let is_task =
        |entry: &&Object<'_>| entry.hint("role").as_deref() == Some("user") && !entry.is_true("is_demo");
    let Some(task) = history.iter().find(is_task) else { return Ok(None) };
    Ok(Some(Message::new(Role::User, Block::read_all(task, "content")?).into_turn().text))
}

fn atif_step(step: &Object<'_>) -> Result<Message> {
    let role = step.get::<String>("source")?.as_deref().and_then(Role::read).ok_or_else(|| {
        Error::invalid(format!("`{}` must be system, user or agent", step.path_of("source")))
    })?;
    let mut blocks = Block::read_all(step, "message")?;
    for call in step.objects("tool_calls")? {
        blocks.push(Block::call(&call, "")?);
    }
    if let Some(observation) = step.object("observation")? {
        for result in observation.objects("results")?.iter().filter(|result| result.has("content")) {
            blocks.push(Block::result(result, "content", 0)?);
        }
    }
    Ok(Message { timestamp: step.get("timestamp")?, ..Message::new(role, blocks) })
}
