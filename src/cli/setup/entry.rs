//! What `recap setup` adds to a file, and how it takes that out again. All else in the file stays as it is.

use std::{collections::BTreeMap, fmt};

use anyhow::Context;
use jsonc_parser::{
    cst::{CstInputValue, CstNode, CstObject},
    json as cst,
};
use serde::{Deserialize, Serialize};
use toml_edit::{Array, InlineTable, Item, Table, value};

use crate::cli::{
    agents::SERVER,
    config_file::{ConfigFile, is_toml, servers_key},
    settings_file,
    terminal::quoted,
};

/// One thing that setup adds to a settings file: a hook, an MCP server or a variable.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Entry {
    Hook {
        event: String,
        program: String,
    },
    Server {
        program: String,
        variables: BTreeMap<String, String>,
    },
    /// A line of `settings.env`.
    Setting {
        name: String,
        value: String,
    },
}

/// What had to be created around an entry. It is removed with the entry, if nothing else is in it by then.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Created {
    file: bool,
    /// The section of the hooks, or of the MCP servers.
    section: bool,
    /// An event's list.
    list: bool,
}

impl fmt::Display for Entry {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Hook { event, program } => write!(out, "{event} hook: {}", hook_command(program)),
            Self::Server { program, .. } => write!(out, "MCP server {SERVER}: {} mcp", quoted(program)),
            // The value is not shown, since it may be a key.
            Self::Setting { name, .. } => write!(out, "{name}"),
        }
    }
}

fn hook_command(program: &str) -> String {
    format!("{} hook", quoted(program))
}

impl Entry {
    pub fn program(&self) -> Option<&str> {
        match self {
            Self::Hook { program, .. } | Self::Server { program, .. } => Some(program),
            Self::Setting { .. } => None,
        }
    }

    pub fn add_to(&self, file: &mut ConfigFile) -> anyhow::Result<Created> {
        let mut created = Created { file: file.text.is_none(), ..Created::default() };
        let key = if matches!(self, Self::Hook { .. }) { "hooks" } else { servers_key(&file.path) };
        let unexpected_form = |key: &str| format!("its `{key}` has an unexpected form");
        file.text = Some(match self {
            Self::Setting { name, value } => {
                let text = file.text.as_deref().unwrap_or_default();
                let separator = if text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
                format!("{text}{separator}{}\n", settings_file::line(name, value))
            }
            Self::Server { program, variables } if is_toml(&file.path) => {
                let mut document = file.toml()?;
                let mut server = Table::new();
                let mut section = Table::new();
                server.extend([("command", value(program)), ("args", value(Array::from_iter(["mcp"])))]);
                if !variables.is_empty() {
                    server["env"] = value(InlineTable::from_iter(variables));
                }
                section.set_implicit(true);
                created.section = !document.contains_key(key);
                let servers = document.entry(key).or_insert(Item::Table(section)).as_table_like_mut();
                servers.with_context(|| unexpected_form(key))?.insert(SERVER, Item::Table(server));
                document.to_string()
            }
            Self::Hook { program, .. } | Self::Server { program, .. } => {
                let root = file.json()?;
                let top = root.object_value_or_set();
                created.section = top.get(key).is_none();
                let section = top.object_value_or_create(key).with_context(|| unexpected_form(key))?;
                if let Self::Hook { event, .. } = self {
                    created.list = section.get(event).is_none();
                    let hook: CstInputValue = cst!({"type": "command", "command": hook_command(program)});
                    let groups =
                        section.array_value_or_create(event).with_context(|| unexpected_form(event))?;
                    groups.append(cst!({"hooks": [hook]}));
                } else {
                    section.append(SERVER, cst!({"type": "stdio", "command": program, "args": ["mcp"]}));
                }
                root.to_string()
            }
        });
        Ok(created)
    }

    /// Removes the entry from the file's text. An entry that has been changed to run another program is the
    /// user's, and stays.
    pub fn remove_from(&self, file: &mut ConfigFile, created: Created) -> anyhow::Result<()> {
        let key = servers_key(&file.path);
        let text = match self {
            Self::Setting { name, value } => {
                let lines = file.text.as_deref().unwrap_or_default();
                let own = settings_file::line(name, value);
                lines.split_inclusive('\n').filter(|line| line.trim_end() != own).collect()
            }
            Self::Server { program, .. } if is_toml(&file.path) => {
                let mut document = file.toml()?;
                if let Some(servers) = document.get_mut(key).and_then(Item::as_table_like_mut) {
                    if servers.get(SERVER).and_then(|server| server.get("command")?.as_str()) == Some(program)
                    {
                        servers.remove(SERVER);
                    }
                    if created.section && servers.is_empty() {
                        document.remove(key);
                    }
                }
                document.to_string()
            }
            Self::Server { program, .. } => edit_json(file, key, created, |servers| {
                let server = servers.get(SERVER).filter(|server| runs(server.object_value(), program));
                server.into_iter().for_each(|server| server.remove());
            })?,
            Self::Hook { event, program } => edit_json(file, "hooks", created, |events| {
                let Some(groups) = events.array_value(event) else { return };
                groups.elements().into_iter().for_each(|group| remove_hook(group, &hook_command(program)));
                let list = events.get(event).filter(|_| created.list && groups.elements().is_empty());
                list.into_iter().for_each(|list| list.remove());
            })?,
        };
        let is_empty = text.chars().all(|c| c.is_whitespace() || "{}".contains(c));
        file.text = (file.text.is_some() && !(created.file && is_empty)).then_some(text);
        Ok(())
    }
}

/// The file's text after `edit` of its section `key`.
fn edit_json(
    file: &ConfigFile,
    key: &str,
    created: Created,
    edit: impl FnOnce(&CstObject),
) -> anyhow::Result<String> {
    let root = file.json()?;
    if let Some(property) = root.object_value().and_then(|top| top.get(key))
        && let Some(section) = property.object_value()
    {
        edit(&section);
        if created.section && section.properties().is_empty() {
            property.remove();
        }
    }
    Ok(root.to_string())
}

/// Removes the hook that runs `command`, and its group unless the user has put further hooks into that.
fn remove_hook(group: CstNode, command: &str) {
    let Some(hooks) = group.as_object().and_then(|group| group.array_value("hooks")) else { return };
    match hooks.elements().into_iter().find(|hook| runs(hook.as_object(), command)) {
        Some(_) if hooks.elements().len() == 1 => group.remove(),
        Some(hook) => hook.remove(),
        None => {}
    }
}

fn runs(entry: Option<CstObject>, command: &str) -> bool {
    entry.and_then(|entry| entry.to_serde_value()).is_some_and(|entry| entry["command"] == command)
}
