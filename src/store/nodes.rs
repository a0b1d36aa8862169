//! The nodes of summary trees.

use std::ops::Range;

use sqlx::{Row, any::AnyRow};

use super::{
    Edit, ItemKey, Store,
    pipeline::Statement,
    sql::{Columns, dynamic_query, int, placeholders, to_json, to_word},
};
use crate::{
    error::Result,
    model::{EngineName, Label, Node, NodeNumber, Period, Provenance, Span, Time},
    text::clip,
};

const ROWS_PER_STATEMENT: usize = 16;

/// How much of a node's summary a hit shows. A rolling summary can be pages long, and hits go into an agent's
/// context.
pub const MAX_SHOWN_CHARS: usize = 500;

/// A node's position in its tree, its title and the start of its summary.
#[derive(Clone, Debug)]
pub struct Heading {
    pub number: NodeNumber,
    pub parent: Option<NodeNumber>,
    pub level: usize,
    pub span: Option<Span>,
    pub title: Box<str>,
    pub summary: Box<str>,
}

impl Heading {
    pub(super) fn from_row(row: &AnyRow) -> Result<Self> {
        let optional = |column| row.try_get::<Option<i64>, _>(column);
        let span = optional("span_start")?.zip(optional("span_end")?);
        Ok(Self {
            number: NodeNumber(row.count("node")? as u32),
            parent: optional("parent")?.map(|parent| NodeNumber(parent as u32)),
            level: row.count("level")?,
            span: span.map(|(start, end)| Span { start: start as usize, end: end as usize }),
            title: row.try_get::<&str, _>("title")?.into(),
            summary: clip(row.try_get("summary")?, MAX_SHOWN_CHARS).into(),
        })
    }
}

pub(super) fn from_row(row: &AnyRow) -> Result<Node> {
    let Heading { number, parent, level, span, .. } = Heading::from_row(row)?;
    let engine = row.word("engine")?;
    let version: Option<String> = row.try_get("prompt_version")?;
    Ok(Node {
        number,
        parent,
        span,
        level,
        label: Label {
            title: row.try_get("title")?,
            summary: row.try_get("summary")?,
            keywords: row.json("keywords")?.unwrap_or_default(),
        },
        period: row.time("ts_start")?.zip(row.time("ts_end")?).map(|(start, end)| Period { start, end }),
        provenance: Provenance {
            engine,
            model: row.try_get("model")?,
            prompt_version: version.clone().filter(|_| engine == EngineName::Llm),
            engine_version: version.filter(|_| engine == EngineName::Extractive),
            from_agent: Vec::new(),
            generated_at: Time::from_millis(row.try_get("generated_at")?),
        },
    })
}

impl Store {
    /// The nodes down to `deepest_level`: each level in turn, in the order of the conversation.
    pub async fn nodes(&self, item: ItemKey, deepest_level: usize) -> Result<Vec<Node>> {
        let query = sqlx::query(
            "SELECT * FROM summary_nodes WHERE item_key = $1 AND level <= $2 \
             ORDER BY level, COALESCE(span_start, 0), node",
        );
        query
            .bind(item.0)
            .bind(int(deepest_level))
            .fetch_all(&self.pool)
            .await?
            .iter()
            .map(from_row)
            .collect()
    }

    /// The root's children, and those of each node that spans any of `turns`, in the order of the conversation.
    pub async fn nodes_around(&self, item: ItemKey, turns: Range<usize>) -> Result<Vec<Node>> {
        let query = sqlx::query(
            "SELECT * FROM summary_nodes WHERE item_key = $1 AND parent IN (SELECT node FROM summary_nodes \
             WHERE item_key = $1 AND (node = 0 OR span_start < $3 AND span_end >= $2)) \
             ORDER BY COALESCE(span_start, 0), node",
        );
        let query = query.bind(item.0).bind(int(turns.start)).bind(int(turns.end));
        query.fetch_all(&self.pool).await?.iter().map(from_row).collect()
    }
}

impl Edit<'_> {
    /// Writes `nodes` over those with the same numbers, and notes that the tree now stands for
    /// the first `summarized_turns` turns.
    pub async fn save_nodes(&mut self, nodes: &[Node], summarized_turns: usize) -> Result<()> {
        for (at, batch) in nodes.chunks(ROWS_PER_STATEMENT).enumerate() {
            if at > 0 {
                self.pipeline.flush().await?;
            }
            let mut upsert = Statement::new(format!(
                "INSERT INTO summary_nodes (item_key, node, parent, level, title, summary, keywords, span_start, \
                 span_end, ts_start, ts_end, engine, model, prompt_version, generated_at, revision) VALUES {} \
                 ON CONFLICT (item_key, node) DO UPDATE SET parent = excluded.parent, level = excluded.level, \
                 title = excluded.title, summary = excluded.summary, keywords = excluded.keywords, \
                 span_start = excluded.span_start, span_end = excluded.span_end, ts_start = excluded.ts_start, \
                 ts_end = excluded.ts_end, engine = excluded.engine, model = excluded.model, \
                 prompt_version = excluded.prompt_version, generated_at = excluded.generated_at, \
                 revision = excluded.revision",
                placeholders(1, batch.len(), 16)
            ));
            for node in batch {
                upsert = upsert
                    .bind(self.item.key.0)
                    .bind(i64::from(node.number.0))
                    .bind(node.parent.map(|parent| i64::from(parent.0)))
                    .bind(int(node.level))
                    .bind(node.label.title.as_str())
                    .bind(node.label.summary.as_str())
                    .bind(to_json(&node.label.keywords))
                    .bind(node.span.map(|span| int(span.start)))
                    .bind(node.span.map(|span| int(span.end)))
                    .bind(node.period.map(|period| period.start.millis()))
                    .bind(node.period.map(|period| period.end.millis()))
                    .bind(to_word(node.provenance.engine))
                    .bind(node.provenance.model.as_deref())
                    .bind(node.provenance.version())
                    .bind(node.provenance.generated_at.millis())
                    .bind(self.revision);
                self.item.next_node = self.item.next_node.max(NodeNumber(node.number.0 + 1));
            }
            self.pipeline.add(upsert);
        }
        self.item.tree_version = self.revision;
        self.item.summarized_turns = summarized_turns;
        self.item.intact_turns = summarized_turns;
        self.item.error = None;
        Ok(())
    }

    /// Deletes these nodes. The same edit must also call [`Edit::save_nodes`].
    pub async fn remove_nodes(&mut self, numbers: &[NodeNumber]) -> Result<()> {
        for batch in numbers.chunks(ROWS_PER_STATEMENT) {
            let list = placeholders(2, 1, batch.len());
            let delete =
                dynamic_query(format!("DELETE FROM summary_nodes WHERE item_key = $1 AND node IN {list}"));
            let delete =
                batch.iter().fold(delete.bind(self.item.key.0), |delete, n| delete.bind(i64::from(n.0)));
            delete.execute(self.pipeline.connection().await?).await?;
        }
        Ok(())
    }
}
