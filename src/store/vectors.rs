//! The embeddings of nodes and their turns. They are deleted with their node.

use sqlx::{Row, any::AnyRow};

use super::{
    Edit, ItemKey, Store, nodes,
    sql::{Columns, dynamic_query, int, to_json},
};
use crate::{
    error::Result,
    model::{Node, NodeNumber},
};

/// The SQL condition that node `n` has no vector of its present words by model `$1`.
pub(super) const UNEMBEDDED: &str = "NOT EXISTS (SELECT 1 FROM node_vectors v WHERE v.item_key = n.item_key \
    AND v.node = n.node AND v.model = $1 AND v.revision = n.revision AND (v.node > 0 OR v.passages IS NOT NULL))";

/// A node that has no vector of its present words.
pub struct UnembeddedNode {
    pub node: Node,
    pub is_leaf: bool,
    pub revision: i64,
}

/// The stored vectors of one node.
pub struct NodeVectors {
    pub node: NodeNumber,
    /// The node's revision when it was read.
    pub revision: i64,
    /// The positions of the turns that have a vector.
    pub turns: Vec<u32>,
    /// The node's own vector and then one for each of `turns`, quantized.
    pub vectors: Vec<u8>,
    /// For a root, the vectors of the key passages that say what its session was about.
    pub passages: Vec<u8>,
}

impl NodeVectors {
    pub(super) fn from_row(row: &AnyRow) -> Result<Self> {
        Ok(Self {
            node: NodeNumber(row.count("node")? as u32),
            revision: row.try_get("revision")?,
            turns: row.json("turns")?.unwrap_or_default(),
            vectors: row.try_get("vectors")?,
            passages: row.try_get::<Option<_>, _>("passages")?.unwrap_or_default(),
        })
    }
}

impl Store {
    /// Up to `limit` of the item's nodes that lack a vector by `model`, newest first.
    pub async fn unembedded_nodes(
        &self,
        item: ItemKey,
        model: &str,
        limit: usize,
    ) -> Result<Vec<UnembeddedNode>> {
        let query = dynamic_query(format!(
            "SELECT n.*, (SELECT COUNT(*) FROM summary_nodes c WHERE c.item_key = n.item_key AND c.parent = n.node) \
             AS children FROM summary_nodes n WHERE n.item_key = $2 AND {UNEMBEDDED} ORDER BY n.node DESC LIMIT $3"
        ));
        let read = |row: &AnyRow| {
            let is_leaf = row.count("children")? == 0;
            let revision = row.try_get("revision")?;
            Ok(UnembeddedNode { node: nodes::from_row(row)?, is_leaf, revision })
        };
        query
            .bind(model)
            .bind(item.0)
            .bind(int(limit))
            .fetch_all(&self.pool)
            .await?
            .iter()
            .map(read)
            .collect()
    }
}

impl Edit<'_> {
    /// Saves the vectors, except those of nodes that have changed or gone since they were read.
    pub async fn save_vectors(&mut self, model: &str, embedded: Vec<NodeVectors>) -> Result<()> {
        for NodeVectors { node, revision, turns, vectors, passages } in embedded {
            let upsert = sqlx::query(
                "INSERT INTO node_vectors (item_key, node, model, revision, turns, vectors, passages) \
                 SELECT item_key, node, $4, revision, $5, $6, $7 FROM summary_nodes \
                 WHERE item_key = $1 AND node = $2 AND revision = $3 ON CONFLICT (item_key, node) DO UPDATE SET \
                 model = excluded.model, revision = excluded.revision, turns = excluded.turns, \
                 vectors = excluded.vectors, passages = excluded.passages",
            );
            let upsert = upsert.bind(self.item.key.0).bind(i64::from(node.0)).bind(revision);
            upsert
                .bind(model)
                .bind(to_json(&turns))
                .bind(vectors)
                .bind(passages)
                .execute(self.pipeline.connection().await?)
                .await?;
        }
        self.item.vectors_version = self.revision;
        Ok(())
    }
}
