//! Which entries `recap setup` would add or remove.

use std::{collections::BTreeMap, env, path::PathBuf};

use anyhow::Context;

use super::{
    entry::Entry,
    receipt::{Change, Receipt},
};
use crate::cli::{
    agents::{Agent, EVENTS},
    client::Connection,
    settings_file,
};

/// The variables that locate recap's files. Codex starts an MCP server without these, which would then look
/// for its settings and data elsewhere.
const LOCATION_VARIABLES: [&str; 3] = ["XDG_CONFIG_HOME", "XDG_DATA_HOME", settings_file::PATH_VARIABLE];
/// The variables that setup copies to `settings.env`, besides those of the connection. They decide what a
/// hook stores, and should not depend on the agent's shell.
const KEPT_VARIABLES: [&str; 4] =
    ["RECAP_REDACT_PATTERNS", "RECAP_EMBED_MODEL", "RECAP_EMBED_URL", "RECAP_EMBED_API_KEY"];

/// A change or an error for each file that is not as it should be.
pub type Plan = Vec<anyhow::Result<Change>>;

pub fn to_undo(receipt: &Receipt) -> Plan {
    let mut files: Vec<_> = receipt.additions.iter().map(|addition| addition.file.clone()).collect();
    files.sort();
    files.dedup();
    let undo = |file: PathBuf| Change {
        remove: receipt.entries_in(&file).cloned().collect(),
        add: Vec::new(),
        file,
    };
    checked(files.into_iter().map(undo).map(Ok), receipt)
}

pub fn to_set_up(agents: &[Agent], connection: &Connection, receipt: &Receipt) -> anyhow::Result<Plan> {
    let program = own_path()?;
    // What an earlier setup added for a recap in another place is replaced.
    let change = |file: PathBuf| {
        let has_moved = |entry: &&Entry| entry.program() != Some(&program);
        Change {
            remove: receipt.entries_in(&file).filter(has_moved).cloned().collect(),
            add: Vec::new(),
            file,
        }
    };
    let is_removed =
        |change: &Change, program: &str| change.remove.iter().any(|entry| entry.program() == Some(program));
    let hooks = |agent: Agent| {
        let mut change = change(agent.hooks_file());
        let mut installed = agent.hooks()?;
        installed.retain(|hook| !is_removed(&change, &hook.program));
        let missing = EVENTS.into_iter().filter(|event| installed.iter().all(|hook| hook.event != *event));
        change.add.extend(missing.map(|event| Entry::Hook { event: event.into(), program: program.clone() }));
        Ok(change)
    };
    let server = |agent: Agent| {
        let mut change = change(agent.servers_file());
        if agent.server()?.is_none_or(|installed| is_removed(&change, &installed)) {
            let variables = variables(if agent == Agent::Codex { &LOCATION_VARIABLES } else { &[] });
            change.add.push(Entry::Server { program: program.clone(), variables });
        }
        Ok(change)
    };
    let settings = connection.variables().into_iter().chain(variables(&KEPT_VARIABLES));
    let changes = agents.iter().flat_map(|agent| [hooks(*agent), server(*agent)]);
    Ok(checked(changes.chain([to_set(settings)]), receipt))
}

/// The change that adds to `settings.env` those of the settings that it lacks.
pub fn to_set(settings: impl IntoIterator<Item = (String, String)>) -> anyhow::Result<Change> {
    let set = settings_file::parse(&settings_file::read()?)?;
    let missing = settings.into_iter().filter(|(name, _)| !set.contains_key(name));
    let add = missing.map(|(name, value)| Entry::Setting { name, value }).collect();
    Ok(Change {
        file: settings_file::path().context("this account has no home folder")?,
        remove: Vec::new(),
        add,
    })
}

fn checked(changes: impl Iterator<Item = anyhow::Result<Change>>, receipt: &Receipt) -> Plan {
    let does_nothing = |change: &Change| change.add.is_empty() && change.remove.is_empty();
    let changes = changes.filter(|change| !change.as_ref().is_ok_and(does_nothing));
    changes.map(|change| change.and_then(|change| receipt.check(&change).map(|()| change))).collect()
}

fn variables(names: &[&str]) -> BTreeMap<String, String> {
    names.iter().filter_map(|name| Some((name.to_string(), env::var(name).ok()?))).collect()
}

/// The absolute path of this program, since an agent that a desktop starts has another `PATH`. A package
/// manager's link to the program outlasts its upgrades, so that comes first.
fn own_path() -> anyhow::Result<String> {
    let own = env::current_exe()?;
    let link = which::which("recap").ok().filter(|link| link.canonicalize().ok() == own.canonicalize().ok());
    let path = std::path::absolute(link.unwrap_or(own))?;
    path.to_str().map(String::from).context("the path of this program is not UTF-8")
}
