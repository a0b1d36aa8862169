//! The flags that narrow a list or a search.

use std::path::Path;

use clap::Args;

use crate::{import::formats::project_of, model::Time};

#[derive(Args, Debug)]
pub(super) struct Filter {
    /// Only this project: its folder's name, or a path such as .
    #[arg(long, value_parser = project)]
    project: Option<String>,

    /// Only from this time on: 2026-03-01, 7d, 12h, yesterday, today
    #[arg(long, value_name = "TIME")]
    since: Option<String>,

    /// Only up to and including this time
    #[arg(long, value_name = "TIME")]
    until: Option<String>,

    /// Only sessions that changed a path ending so
    #[arg(long, value_name = "PATH")]
    file: Option<String>,

    /// Only sessions with this value, such as source=codex; repeat it for several
    #[arg(long, value_name = "KEY=VALUE", value_parser = pair)]
    metadata: Vec<(String, String)>,
}

pub(super) fn project(typed: &str) -> std::io::Result<String> {
    let is_path = typed.contains(['/', '\\']) || typed == "." || typed == "..";
    let folder = if is_path { Path::new(typed).canonicalize()? } else { typed.into() };
    Ok(project_of(&folder.to_string_lossy()).unwrap_or(typed).to_owned())
}

fn pair(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(key, value)| (key.into(), value.into())).ok_or("write it as KEY=VALUE")
}

/// What is not relative is left to the route, whose error lists the spellings. `end` is 1 for a range's last moment.
pub(super) fn moment(typed: &str, end: usize) -> String {
    Time::relative(typed).map_or(typed.into(), |span| span[end].to_string())
}

impl Filter {
    /// As the routes' query parameters.
    pub fn parameters(self) -> Vec<(String, String)> {
        let plain = [
            ("since", self.since.map(|since| moment(&since, 0))),
            ("until", self.until.map(|until| moment(&until, 1))),
            ("file", self.file),
            ("metadata.project", self.project),
        ];
        let metadata = self.metadata.into_iter().map(|(key, value)| (format!("metadata.{key}"), value));
        plain.into_iter().filter_map(|(name, value)| Some((name.into(), value?))).chain(metadata).collect()
    }
}
