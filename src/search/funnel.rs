//! The three searches: summaries down to turns, one item's turns, and all turns.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{
    Indexes,
    hits::{self, Candidate, ContextHit, Hit, NodeHit, TOP_TITLES},
    index::{Entry, View},
    query::Query,
    rank::{Bounds, RankedItem, Ranking, rank},
};
use crate::{
    cpu,
    error::{Code, Error, Result},
    identity::{ItemId, Owner},
    store::{ItemFilter, ItemKey, Store},
    tree::NodeNumber,
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Method {
    Keyword,
    Semantic,
    #[default]
    Hybrid,
}

/// What every search takes.
#[derive(Clone, Debug, Default)]
pub struct Filters {
    pub scope: Option<String>,
    pub items: ItemFilter,
    /// Also excludes those sessions' memory and runs.
    pub exclude_sessions: HashSet<ItemId>,
    pub method: Method,
}

/// How wide each stage of a summary search is.
#[derive(Clone, Copy, Debug)]
pub struct Funnel {
    pub top_k: usize,
    pub drilled_items: usize,
    pub hits_per_item: usize,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Ran {
    /// The method that ran.
    pub method: Method,
    pub warnings: Vec<String>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Findings {
    pub query: String,
    pub scope: Option<String>,
    #[serde(flatten)]
    pub ran: Ran,
    /// The best nodes.
    pub stage1_hits: Vec<NodeHit>,
    /// The best items, best first.
    pub candidate_items: Vec<Candidate>,
    /// The best turns of the first items, by `item_id`.
    pub drilled: BTreeMap<String, Hits>,
}

#[derive(Debug, Default, Serialize, ToSchema)]
pub struct Hits {
    pub hits: Vec<Hit>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct SessionHits {
    pub hits: Vec<Hit>,
    #[serde(flatten)]
    pub ran: Ran,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct ContextHits {
    pub hits: Vec<ContextHit>,
    #[serde(flatten)]
    pub ran: Ran,
}

pub struct Search {
    pub store: Store,
    pub indexes: Arc<Indexes>,
}

struct Ranked {
    query: Arc<Query>,
    ranking: Ranking,
    ran: Ran,
}

impl Search {
    pub async fn summaries(
        &self,
        owner: &Owner,
        text: String,
        filters: Filters,
        funnel: Funnel,
    ) -> Result<Findings> {
        let scope = filters.scope.clone();
        let Ranked { query, ranking, ran } =
            self.rank(owner, &text, filters, None, funnel.top_k.max(funnel.hits_per_item)).await?;
        let items = &ranking.items[..ranking.items.len().min(funnel.top_k)];
        let key = |ranked: &RankedItem| ranked.entry.listed.item.key;

        let mut best_nodes: Vec<_> = items
            .iter()
            .flat_map(|ranked| ranked.nodes.iter().take(funnel.top_k).map(move |node| (ranked, *node)))
            .collect();
        best_nodes.sort_by(|a, b| b.1.1.total_cmp(&a.1.1));
        best_nodes.truncate(funnel.top_k);
        let titled = items
            .iter()
            .flat_map(|ranked| ranked.nodes.iter().take(TOP_TITLES).map(|node| (key(ranked), node.0)));
        let places: HashSet<_> =
            titled.chain(best_nodes.iter().map(|(ranked, node)| (key(ranked), node.0))).collect();
        let places: Vec<_> = places.into_iter().filter(|(_, number)| *number != NodeNumber::ROOT).collect();

        let drilled_items = &items[..items.len().min(funnel.drilled_items)];
        let wanted: Vec<_> = drilled_items
            .iter()
            .flat_map(|ranked| {
                ranked.turns.iter().take(funnel.hits_per_item).map(move |turn| (ranked, *turn))
            })
            .collect();
        let (nodes, turns) = tokio::try_join!(
            self.store.nodes_at(&places),
            hits::fetch(&self.store, &query, &ranking.term_weights, &wanted)
        )?;
        let nodes: HashMap<_, _> =
            places.into_iter().zip(nodes).filter_map(|(place, node)| Some((place, node?))).collect();

        let node_hit = |ranked: &RankedItem, (number, score): (NodeNumber, f32)| {
            let node = nodes.get(&(key(ranked), number));
            (node.is_some() || number == NodeNumber::ROOT).then(|| NodeHit::new(ranked, node, score))
        };
        let candidate = |ranked: &RankedItem| {
            let top = ranked.nodes.iter().take(TOP_TITLES);
            Candidate::new(ranked, top.filter_map(|node| node_hit(ranked, *node)?.title).collect())
        };
        let id = |ranked: &RankedItem| ranked.entry.listed.item.id.to_string();
        let mut drilled: BTreeMap<_, _> =
            drilled_items.iter().map(|ranked| (id(ranked), Hits::default())).collect();
        for ((ranked, _), hit) in wanted.iter().zip(turns) {
            drilled.entry(id(ranked)).or_default().hits.extend(hit);
        }
        Ok(Findings {
            query: text,
            scope,
            ran,
            stage1_hits: best_nodes.into_iter().filter_map(|(ranked, node)| node_hit(ranked, node)).collect(),
            candidate_items: items.iter().map(candidate).collect(),
            drilled,
        })
    }

    pub async fn within(
        &self,
        owner: &Owner,
        item: &ItemId,
        text: &str,
        filters: Filters,
        top_k: usize,
    ) -> Result<SessionHits> {
        let only = self.store.existing_item(owner, item).await?.item.key;
        let ContextHits { hits, ran } =
            self.best_turns(self.rank(owner, text, filters, Some(only), top_k).await?, top_k).await?;
        Ok(SessionHits { hits: hits.into_iter().map(|found| found.hit).collect(), ran })
    }

    pub async fn everywhere(
        &self,
        owner: &Owner,
        text: &str,
        filters: Filters,
        top_k: usize,
    ) -> Result<ContextHits> {
        self.best_turns(self.rank(owner, text, filters, None, top_k).await?, top_k).await
    }

    async fn best_turns(&self, Ranked { query, ranking, ran }: Ranked, top_k: usize) -> Result<ContextHits> {
        let mut wanted: Vec<_> = ranking
            .items
            .iter()
            .flat_map(|ranked| ranked.turns.iter().map(move |turn| (ranked, *turn)))
            .collect();
        wanted.sort_by(|a, b| b.1.score.total_cmp(&a.1.score));
        wanted.truncate(top_k);
        let found = hits::fetch(&self.store, &query, &ranking.term_weights, &wanted).await?;
        let hits = wanted.iter().zip(found).filter_map(|((ranked, _), hit)| {
            let item = &ranked.entry.listed.item;
            let (namespace, metadata) = (item.namespace.clone(), item.metadata.clone());
            Some(ContextHit {
                hit: hit?,
                namespace,
                item_id: item.id.clone(),
                session_id: item.id.session(),
                metadata,
            })
        });
        Ok(ContextHits { hits: hits.collect(), ran })
    }

    async fn rank(
        &self,
        owner: &Owner,
        text: &str,
        filters: Filters,
        only: Option<ItemKey>,
        most: usize,
    ) -> Result<Ranked> {
        let query = Arc::new(Query::parse(text)?);
        if let Some(scope) = &filters.scope {
            self.store.namespaces.check(scope, "scope")?;
        }
        let warnings = match filters.method {
            Method::Keyword => Vec::new(),
            Method::Hybrid => vec!["no embedder is ready, so this ran as a keyword search".to_owned()],
            Method::Semantic => {
                return Err(Error::new(
                    Code::SemanticUnavailable,
                    "no embedder is ready; use `method` keyword",
                ));
            }
        };
        let ran = Ran { method: Method::Keyword, warnings };
        let Some(view) = self.indexes.view(owner).await? else {
            return Ok(Ranked { query, ranking: Ranking::default(), ran });
        };
        let ranked_query = query.clone();
        let ranking =
            cpu::query(move || rank(&view, &ranked_query, &bounds(&view, filters, only), most)).await?;
        Ok(Ranked { query, ranking, ran })
    }
}

fn bounds(view: &View, filters: Filters, only: Option<ItemKey>) -> Bounds {
    let Filters { scope, items: filter, exclude_sessions: excluded, .. } = filters;
    let admits = |entry: &Entry| {
        let item = &entry.listed.item;
        only.is_none_or(|only| only == item.key)
            && scope.as_ref().is_none_or(|scope| *scope == item.namespace)
            && filter.passes(item)
            && (excluded.is_empty()
                || !excluded.contains(&item.id) && !excluded.contains(&item.id.session().item()))
    };
    let is_open = only.is_none() && scope.is_none() && excluded.is_empty() && filter == ItemFilter::default();
    let admitted = (!is_open)
        .then(|| view.catalog.entries.iter().map(|entry| entry.as_deref().is_some_and(admits)).collect());
    Bounds { admitted, filter }
}
