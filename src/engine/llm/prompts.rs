//! The versioned prompts. A released version is never edited: add the next one beside it.

use crate::error::{Error, Result};

/// One version of all the prompts.
pub(in crate::engine) struct Prompts {
    pub version: &'static str,
    /// Whether they describe turns as [`events`](super::events) writes them, and not as they are stored.
    pub(super) read_events: bool,
    /// Whether they ask for a card.
    pub(super) cite_turns: bool,
    pub(super) shared: &'static str,
    pub(super) outline: &'static str,
    pub(super) overview: &'static str,
    pub(super) fold: &'static str,
    pub(super) fields: &'static str,
    pub(super) page: &'static str,
}

macro_rules! prompt {
    ($version:literal, $name:literal) => {
        include_str!(concat!("prompts/", $version, "/", $name, ".txt"))
    };
}

macro_rules! version {
    ($version:literal, read_events: $read_events:literal) => {
        Prompts {
            version: $version,
            read_events: $read_events,
            cite_turns: false,
            shared: prompt!($version, "shared"),
            outline: prompt!($version, "outline"),
            overview: prompt!($version, "overview"),
            fold: prompt!($version, "fold"),
            fields: prompt!($version, "fields"),
            page: prompt!($version, "page"),
        }
    };
}

const V2: Prompts = version!("v2", read_events: true);
const V3: Prompts = Prompts {
    version: "v3",
    cite_turns: true,
    outline: prompt!("v3", "outline"),
    overview: prompt!("v3", "overview"),
    fold: prompt!("v3", "fold"),
    ..V2
};

/// Every version, the default first.
static VERSIONS: [Prompts; 3] = [V3, V2, version!("v1", read_events: false)];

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
        let digest = |version| {
            let it = Prompts::named(Some(version)).unwrap();
            Digest::default().json(&[it.shared, it.outline, it.overview, it.fold, it.fields, it.page]).hex()
        };
        assert_eq!(
            ["v1", "v2"].map(digest),
            ["b2585cf5c8a6d247f8ca406fc2d31365", "62d2b8e341f6efc3e3e0ffdb186a62e5"]
        );
    }
}
