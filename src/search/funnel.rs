//! The three searches: summaries down to turns, one item's turns, and all turns.

use std::collections::BTreeMap;

use serde::Serialize;
use utoipa::ToSchema;

use super::{
    Search, SearchScope,
    hits::{self, Candidate, ContextHit, Hit, NodeHit},
    method::{Ranked, SearchMetadata},
    rank::{RankedItem, Wanted},
};
use crate::{
    error::Result,
    model::{Identity, ItemId},
};

/// How wide each stage of a summary search is.
#[derive(Clone, Copy, Debug)]
pub struct Funnel {
    pub top_k: usize,
    pub drilled_items: usize,
    pub hits_per_item: usize,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Findings {
    pub query: String,
    pub scope: Option<String>,
    #[serde(flatten)]
    pub search_metadata: SearchMetadata,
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
    pub search_metadata: SearchMetadata,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct ContextHits {
    pub hits: Vec<ContextHit>,
    #[serde(flatten)]
    pub search_metadata: SearchMetadata,
}

impl Search {
    /// Finds the best items, their best nodes, and the best turns of the first items.
    pub async fn search_summaries(
        &self,
        caller: &Identity,
        text: String,
        search_scope: SearchScope,
        funnel: Funnel,
    ) -> Result<Findings> {
        let scope = search_scope.scope.clone();
        let wanted = Wanted::Items { count: funnel.top_k, turns_each: funnel.hits_per_item };
        let Ranked { query, ranking, search_metadata } =
            self.rank(caller, &text, search_scope, None, wanted).await?;
        let items = &ranking.items[..ranking.items.len().min(funnel.top_k)];

        let mut best_nodes: Vec<_> = items
            .iter()
            .flat_map(|ranked| ranked.nodes.iter().take(funnel.top_k).map(move |node| (ranked, *node)))
            .collect();
        best_nodes.sort_by(|(_, a), (_, b)| b.score.total_cmp(&a.score));
        best_nodes.truncate(funnel.top_k);

        let drilled_items = &items[..items.len().min(funnel.drilled_items)];
        let wanted: Vec<_> = drilled_items
            .iter()
            .flat_map(|ranked| {
                ranked.turns.iter().take(funnel.hits_per_item).map(move |turn| (ranked, *turn))
            })
            .collect();
        let turns = hits::fetch(&self.store, &query, &ranking.term_weights, &wanted).await?;
        let id = |ranked: &RankedItem| ranked.entry.listed.item.id.to_string();
        let mut drilled: BTreeMap<_, _> =
            drilled_items.iter().map(|ranked| (id(ranked), Hits::default())).collect();
        for ((ranked, _), hit) in wanted.iter().zip(turns) {
            drilled.entry(id(ranked)).or_default().hits.extend(hit);
        }
        Ok(Findings {
            query: text,
            scope,
            search_metadata,
            stage1_hits: best_nodes.into_iter().map(|(ranked, node)| NodeHit::new(ranked, node)).collect(),
            candidate_items: items.iter().map(Candidate::new).collect(),
            drilled,
        })
    }

    /// Finds the best turns of one item.
    pub async fn search_item(
        &self,
        caller: &Identity,
        item: &ItemId,
        text: &str,
        search_scope: SearchScope,
        top_k: usize,
    ) -> Result<SessionHits> {
        let only = self.store.item_or_memory(&caller.owner, item).await?.key;
        let ContextHits { hits, search_metadata } = self
            .best_turns(self.rank(caller, text, search_scope, Some(only), Wanted::Turns(top_k)).await?, top_k)
            .await?;
        Ok(SessionHits { hits: hits.into_iter().map(|found| found.hit).collect(), search_metadata })
    }

    /// Finds the best turns of all items in scope.
    pub async fn search_turns(
        &self,
        caller: &Identity,
        text: &str,
        search_scope: SearchScope,
        top_k: usize,
    ) -> Result<ContextHits> {
        self.best_turns(self.rank(caller, text, search_scope, None, Wanted::Turns(top_k)).await?, top_k).await
    }

    async fn best_turns(
        &self,
        Ranked { query, ranking, search_metadata }: Ranked,
        top_k: usize,
    ) -> Result<ContextHits> {
        let mut wanted: Vec<_> = ranking
            .items
            .iter()
            .flat_map(|ranked| ranked.turns.iter().map(move |turn| (ranked, *turn)))
            .collect();
        wanted.sort_by(|(_, a), (_, b)| b.score.total_cmp(&a.score));
        wanted.truncate(top_k);
        let found = hits::fetch(&self.store, &query, &ranking.term_weights, &wanted).await?;
        let hits = wanted.iter().zip(found).filter_map(|((ranked, _), hit)| {
            let item = &ranked.entry.listed.item;
            let namespace = item.namespace.clone();
            let metadata = item.metadata.clone();
            Some(ContextHit {
                hit: hit?,
                namespace,
                item_id: item.id.clone(),
                session_id: item.id.session(),
                metadata,
            })
        });
        Ok(ContextHits { hits: hits.collect(), search_metadata })
    }
}
