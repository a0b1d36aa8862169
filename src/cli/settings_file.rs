//! `settings.env`: variables for every command and hook. A variable in the environment overrides the file.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs, io,
    path::PathBuf,
};

use anyhow::{Context, bail, ensure};

use crate::{config::expand_home, runtime::private};

pub const PATH_VARIABLE: &str = "RECAP_SETTINGS_FILE";
/// The variables that recap reads although they have no flag.
const OTHER_VARIABLES: [&str; 1] = ["RUST_LOG"];

/// The file's path. `None` for an account without a home folder.
pub fn path() -> Option<PathBuf> {
    let platform =
        || Some(directories::ProjectDirs::from("", "", "recap")?.config_dir().join("settings.env"));
    std::env::var_os(PATH_VARIABLE).filter(|path| !path.is_empty()).map(PathBuf::from).or_else(platform)
}

/// The file's text. Empty if there is no file.
pub fn read() -> io::Result<String> {
    use io::ErrorKind::{NotADirectory, NotFound};
    match path().map(fs::read).transpose() {
        Ok(bytes) => {
            let bytes = bytes.unwrap_or_default();
            let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
            Ok(text.replace("\r\n", "\n"))
        }
        Err(cause) if matches!(cause.kind(), NotFound | NotADirectory) => Ok(String::new()),
        Err(cause) => Err(cause),
    }
}

/// Puts the file's variables into the environment: all, or none if one is wrong. No other thread may run yet.
pub fn load(command: impl FnOnce() -> clap::Command) -> anyhow::Result<()> {
    let Some(path) = path() else { return Ok(()) };
    let load = || {
        let text = read()?;
        if !text.is_empty() {
            private::restrict(&path);
            check(&parse(&text)?, &variables_of(&command()))?;
            dotenvy::from_read(text.as_bytes())?;
        }
        anyhow::Ok(())
    };
    load().with_context(|| format!("cannot use {}", path.display()))
}

/// Parses the file's text. An error names a line but does not quote it, since it may hold a key.
pub fn parse(text: &str) -> anyhow::Result<BTreeMap<String, String>> {
    let mut variables = BTreeMap::new();
    for variable in dotenvy::from_read_iter(text.as_bytes()) {
        let (name, value) = match variable {
            Err(dotenvy::Error::LineParse(part, _)) => {
                let line = text[..text.find(part.trim_end()).unwrap_or(0)].matches('\n').count() + 1;
                bail!(
                    "line {line} is not NAME=value; put a value with spaces or backslashes in single quotes"
                )
            }
            variable => variable?,
        };
        ensure!(variables.insert(name.clone(), value).is_none(), "it sets {name} twice");
    }
    Ok(variables)
}

/// The line that sets `name` to exactly `value`.
pub fn line(name: &str, value: &str) -> String {
    let escaped = value.replace('\\', r"\\").replace('"', "\\\"").replace('$', r"\$").replace('\n', r"\n");
    let is_plain = value.chars().all(|c| c.is_alphanumeric() || "-_./:,@~".contains(c));
    if is_plain { format!("{name}={value}") } else { format!("{name}=\"{escaped}\"") }
}

/// Refuses unknown variables and a relative data folder. A misspelt `RECAP_EXCLUDE` must not pass unnoticed.
fn check(variables: &BTreeMap<String, String>, known: &BTreeSet<String>) -> anyhow::Result<()> {
    if let Some(name) = variables.keys().find(|name| !known.contains(*name)) {
        bail!("{name} is no setting; `recap serve --help` lists them");
    }
    ensure!(
        variables.get("RECAP_DATA_DIR").is_none_or(|folder| expand_home(folder.into()).is_absolute()),
        "RECAP_DATA_DIR must be a whole path here, or each hook would use another folder"
    );
    Ok(())
}

fn variables_of(command: &clap::Command) -> BTreeSet<String> {
    let own = command.get_arguments().filter_map(|argument| argument.get_env()?.to_str());
    let own = own.chain(OTHER_VARIABLES).map(String::from);
    own.chain(command.get_subcommands().flat_map(variables_of)).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn a_written_value_is_read_back(value in r#"[a-zö/ $\\'"\n#={}~]{0,12}"#) {
            let text = format!("{}\nRECAP_USER=ann\n", line("RECAP_EXCLUDE", &value));
            prop_assert_eq!(&parse(&text).unwrap()["RECAP_EXCLUDE"], &value);
        }
    }
}
