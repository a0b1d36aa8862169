//! Another program's file of settings, in JSON or TOML: reading it, and replacing it in one step.

use std::{
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, anyhow, ensure};
use jsonc_parser::{ParseOptions, cst::CstRootNode};
use serde_json::Value;
use toml_edit::DocumentMut;

use crate::runtime::private;

const BOM: &str = "\u{feff}";
const MAX_LINKS: usize = 40;

/// Strict JSON, except that it allows the comments and trailing commas that people add.
const JSON: ParseOptions = ParseOptions {
    allow_comments: true,
    allow_trailing_commas: true,
    allow_loose_object_property_names: false,
    allow_missing_commas: false,
    allow_single_quoted_strings: false,
    allow_hexadecimal_numbers: false,
    allow_unary_plus_numbers: false,
    allow_bare_decimal_point_numbers: false,
    allow_non_finite_numbers: false,
    allow_extended_string_escapes: false,
};

pub fn is_toml(file: &Path) -> bool {
    file.extension().is_some_and(|extension| extension == "toml")
}

/// The key under which this file lists MCP servers.
pub fn servers_key(file: &Path) -> &'static str {
    if is_toml(file) { "mcp_servers" } else { "mcpServers" }
}

/// A file's text, without the byte order mark and the carriage returns that saving it puts back.
pub struct ConfigFile {
    pub path: PathBuf,
    /// `None` if there is no such file.
    pub text: Option<String>,
    has_bom: bool,
    has_crlf: bool,
}

impl ConfigFile {
    pub fn read(path: &Path) -> anyhow::Result<Self> {
        let text = match fs::read_to_string(path) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => None,
            text => Some(text?),
        };
        Ok(Self {
            path: path.into(),
            has_bom: text.as_ref().is_some_and(|text| text.starts_with(BOM)),
            has_crlf: text.as_ref().is_some_and(|text| text.contains("\r\n")),
            text: text.map(|text| text.trim_start_matches(BOM).replace("\r\n", "\n")),
        })
    }

    pub fn json(&self) -> anyhow::Result<CstRootNode> {
        let root = CstRootNode::parse(self.text.as_deref().unwrap_or_default(), &JSON)?;
        ensure!(root.value().is_none_or(|value| value.as_object().is_some()), "it is not a JSON object");
        Ok(root)
    }

    /// Parses the text as TOML. An error does not quote the line, which may hold a key.
    pub fn toml(&self) -> anyhow::Result<DocumentMut> {
        let text = self.text.as_deref().unwrap_or_default();
        text.parse().map_err(|error: toml_edit::TomlError| {
            let before = text.get(..error.span().map_or(0, |span| span.start)).unwrap_or_default();
            anyhow!("{} on line {}", error.message().trim(), before.matches('\n').count() + 1)
        })
    }

    /// Replaces the file that the path leads to, keeping its mode; or removes it if there is no text.
    pub fn save(&self) -> anyhow::Result<()> {
        let link_target = |link: &PathBuf| Some(link.parent()?.join(link.read_link().ok()?));
        let path = std::iter::successors(Some(self.path.clone()), link_target).take(MAX_LINKS).last();
        let path = std::path::absolute(path.unwrap_or_default())?;
        let Some(text) = &self.text else { return Ok(fs::remove_file(path)?) };
        let folder = path.parent().context("it is a root folder")?;
        private::create_folder(folder)?;
        let mut new = tempfile::NamedTempFile::new_in(folder)?;
        if let Ok(old) = path.metadata() {
            ensure!(!old.permissions().readonly(), "it is read-only");
            new.as_file().set_permissions(old.permissions())?;
        }
        let text = if self.has_crlf { &text.replace('\n', "\r\n") } else { text };
        write!(new, "{}{text}", if self.has_bom { BOM } else { "" })?;
        new.as_file().sync_all()?;
        Ok(new.persist(path).map(drop)?)
    }
}

/// Reads a JSON or TOML file as a JSON value. Null for a file that is missing or empty.
pub fn value(path: &Path) -> anyhow::Result<Value> {
    let read = || {
        let file = ConfigFile::read(path)?;
        anyhow::Ok(match is_toml(path) {
            true => toml_edit::de::from_document(file.toml()?)?,
            false => file.json()?.to_serde_value().unwrap_or_default(),
        })
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}
