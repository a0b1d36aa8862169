//! Summary trees: what every strategy produces, and all that search and the tree walk know.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize, Serializer};
use utoipa::{
    PartialSchema, ToSchema,
    openapi::{ObjectBuilder, RefOr, Schema, Type},
};

use crate::model::{ItemId, Period, Span, Time};

/// The title, summary and keywords of one node.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Label {
    pub title: String,
    pub summary: String,
    pub keywords: Vec<String>,
}

impl Label {
    /// Whether the text was erased along with the turns that it summarized. The next summary replaces it.
    pub fn is_erased(&self) -> bool {
        self.title.is_empty() && self.summary.is_empty()
    }

    /// All of its text, for matching.
    pub fn words(&self) -> String {
        format!("{}\n{}\n{}", self.title, self.summary, self.keywords.join(", "))
    }
}

/// A node's number within its item. Numbers are never used twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct NodeNumber(pub u32);

impl NodeNumber {
    pub const ROOT: Self = Self(0);

    /// Returns this number and moves on to the next.
    pub fn take(&mut self) -> Self {
        std::mem::replace(self, Self(self.0 + 1))
    }
}

/// An entry of a summary tree. Exports hold it in this shape, so its fields keep their names.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Node {
    pub number: NodeNumber,
    pub parent: Option<NodeNumber>,
    /// The depth in the tree. The root is at 0.
    pub level: usize,
    pub label: Label,
    pub span: Option<Span>,
    pub period: Option<Period>,
    pub provenance: Provenance,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum EngineName {
    Extractive,
    Llm,
}

/// What wrote a summary, and when.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Provenance {
    pub engine: EngineName,
    /// Null for the extractive engine, like `prompt_version`.
    pub model: Option<String>,
    pub prompt_version: Option<String>,
    pub generated_at: Time,
    /// Of the extractive engine, from 2 on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub engine_version: Option<String>,
    /// On a session's row: what was taken as the agent's own model wrote it in the log.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub from_agent: Vec<Borrowed>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Borrowed {
    Title,
    Tldr,
}

impl Provenance {
    /// The version of the prompts or of the extractive engine, whichever wrote it. One column holds either.
    pub fn version(&self) -> Option<&str> {
        self.prompt_version.as_deref().or(self.engine_version.as_deref())
    }
}

/// A node's public id: `namespace:item` for an item's root, `namespace:item~n3` for a node below it.
#[derive(Clone, Debug, PartialEq)]
pub struct NodeId {
    pub namespace: String,
    pub item: ItemId,
    pub number: NodeNumber,
}

impl NodeId {
    pub fn new(namespace: &str, item: &ItemId, number: NodeNumber) -> Self {
        Self { namespace: namespace.to_owned(), item: item.clone(), number }
    }
}

impl fmt::Display for NodeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.namespace, self.item)?;
        if self.number == NodeNumber::ROOT { Ok(()) } else { write!(f, "~n{}", self.number.0) }
    }
}

impl FromStr for NodeId {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let expected = || "expected `namespace`, `namespace:item` or `namespace:item~n3`".to_owned();
        let (namespace, rest) = text.split_once(':').ok_or_else(expected)?;
        let (item, number) = match rest.split_once('~') {
            Some((item, node)) => {
                (item, node.strip_prefix('n').and_then(|n| n.parse().ok()).ok_or_else(expected)?)
            }
            None => (rest, 0),
        };
        Ok(Self::new(namespace, &item.parse()?, NodeNumber(number)))
    }
}

impl PartialSchema for NodeId {
    fn schema() -> RefOr<Schema> {
        let description =
            Some("`namespace:item` for an item's root, `namespace:item~n3` for a node below it.");
        let string = ObjectBuilder::new().schema_type(Type::String).description(description);
        string.examples(["conversation_session:s1~n3"]).into()
    }
}

impl ToSchema for NodeId {}

impl Serialize for NodeId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
