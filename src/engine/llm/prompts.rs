//! The versioned prompts. A released version is never edited: add the next one beside it.

use crate::error::{Error, Result};

pub(in crate::engine) struct Prompts {
    pub version: &'static str,
    /// Whether they describe turns as [`events`](super::events) writes them, and not as they are stored.
    pub(super) read_events: bool,
    pub(super) shared: &'static str,
    pub(super) outline: &'static str,
    pub(super) overview: &'static str,
    pub(super) fold: &'static str,
    pub(super) fields: &'static str,
    pub(super) page: &'static str,
}

macro_rules! version {
    ($version:literal, read_events: $read_events:literal) => {
        Prompts {
            version: $version,
            read_events: $read_events,
            shared: include_str!(concat!("prompts/", $version, "/shared.txt")),
            outline: include_str!(concat!("prompts/", $version, "/outline.txt")),
            overview: include_str!(concat!("prompts/", $version, "/overview.txt")),
            fold: include_str!(concat!("prompts/", $version, "/fold.txt")),
            fields: include_str!(concat!("prompts/", $version, "/fields.txt")),
            page: include_str!(concat!("prompts/", $version, "/page.txt")),
        }
    };
}

/// The default first.
static VERSIONS: [Prompts; 2] = [version!("v2", read_events: true), version!("v1", read_events: false)];

impl Prompts {
    pub fn all() -> &'static [Self] {
        &VERSIONS
    }

    pub fn oldest() -> &'static Self {
        &VERSIONS[VERSIONS.len() - 1]
    }

    pub fn named(version: Option<&str>) -> Result<&'static Self> {
        VERSIONS.iter().find(|prompts| version.is_none_or(|version| version == prompts.version)).ok_or_else(
            || {
                let known: Vec<_> = VERSIONS.iter().map(|prompts| prompts.version).collect();
                Error::invalid(format!("`prompt_version` must be one of: {}", known.join(", ")))
            },
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Digest;

    #[test]
    fn released_prompts_are_unchanged() {
        let v1 = Prompts::named(Some("v1")).unwrap();
        let snapshot =
            Digest::default().json(&[v1.shared, v1.outline, v1.overview, v1.fold, v1.fields, v1.page]);
        assert_eq!(snapshot.hex(), "b2585cf5c8a6d247f8ca406fc2d31365");
    }
}
