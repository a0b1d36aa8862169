//! Ranking a query by keyword, by meaning or by both, within its scope.

use std::{collections::BTreeMap, sync::Arc};

use serde::Serialize;
use utoipa::ToSchema;

use super::{
    Method, Search, SearchScope,
    embed::vectors::QueryVector,
    partial,
    query::Query,
    rank::{BoundQuery, Ranking, Scan, Similarity, Wanted},
    scope::bounds,
    spelling,
};
use crate::{
    error::{Code, Error, Result},
    model::Identity,
    runtime::cpu,
    store::ItemKey,
};

#[derive(Debug, Serialize, ToSchema)]
#[schema(as = Ran)]
pub struct SearchMetadata {
    /// The method that ran.
    pub method: Method,
    pub warnings: Vec<String>,
    /// Each mistyped word, with what was searched instead.
    pub corrected: BTreeMap<String, String>,
    /// The other words of the query that the owner's data lacks.
    pub not_found: Vec<String>,
    /// No result matches well, so what is asked for is probably not here.
    pub weak: bool,
}

/// A ranking, with its parsed query and what to report about the search.
pub(super) struct Ranked {
    pub query: Arc<Query>,
    pub ranking: Ranking,
    pub search_metadata: SearchMetadata,
}

impl SearchMetadata {
    /// Goes on by keyword, with a warning. It fails for `semantic`, which cannot do without vectors.
    fn fall_back_to_keyword(&mut self, cause: &Error) -> Result<()> {
        if self.method == Method::Semantic {
            let detail = format!("{}; `method` keyword works meanwhile", cause.detail);
            return Err(Error { code: Code::SemanticUnavailable, detail, ..cause.clone() });
        }
        self.method = Method::Keyword;
        self.warnings.push(format!("this ran as a keyword search: {}", cause.detail));
        Ok(())
    }
}

impl Search {
    /// Ranks the items in scope, or `only` one. After an internal error it reopens the index and tries once
    /// more.
    pub(super) async fn rank(
        &self,
        caller: &Identity,
        text: &str,
        search_scope: SearchScope,
        only: Option<ItemKey>,
        wanted: Wanted,
    ) -> Result<Ranked> {
        match self.rank_once(caller, text, search_scope.clone(), only, wanted).await {
            Err(error) if error.code == Code::Internal => {
                tracing::warn!(%error, "a search failed; checking its index");
                self.indexes.reopen(&search_scope.owners).await?;
                self.rank_once(caller, text, search_scope, only, wanted).await
            }
            ranked => ranked,
        }
    }

    async fn rank_once(
        &self,
        caller: &Identity,
        text: &str,
        search_scope: SearchScope,
        only: Option<ItemKey>,
        wanted: Wanted,
    ) -> Result<Ranked> {
        Query::check(text)?;
        if let Some(scope) = &search_scope.scope {
            self.store.namespaces.check(scope, "scope")?;
        }
        let mut search_metadata = SearchMetadata {
            method: search_scope.method,
            warnings: Vec::new(),
            corrected: BTreeMap::new(),
            not_found: Vec::new(),
            weak: true,
        };
        if search_metadata.method != Method::Keyword {
            self.embedder.check().or_else(|cause| search_metadata.fall_back_to_keyword(&cause))?;
        }
        let Some(view) = self.indexes.view(&search_scope.owners).await? else {
            return Ok(Ranked {
                query: Arc::new(Query::parse(text, &[])),
                ranking: Ranking::default(),
                search_metadata,
            });
        };
        let text = text.to_owned();
        let corrects = search_metadata.method != Method::Semantic;
        let parsed_in = view.clone();
        let bounded_by = search_scope.clone();
        let prepare = move || {
            let mut query = Query::parse(&text, &parsed_in.languages);
            if corrects {
                spelling::correct(&parsed_in, &mut query)?;
            }
            let bounds = match parsed_in.catalog.is_partial() {
                true => partial::bounds_by_time(&parsed_in, &bounded_by.items),
                false => bounds(&parsed_in, bounded_by, only),
            };
            BoundQuery::new(parsed_in, Arc::new(query), bounds)
        };
        let (query, ranking) = if search_metadata.method == Method::Keyword && !view.catalog.is_partial() {
            let rank = move || {
                let bound_query = prepare()?;
                Ok((bound_query.query.clone(), bound_query.rank(Scan::run(&bound_query)?, None, wanted)?))
            };
            cpu::query(rank).await?
        } else {
            let bound_query = Arc::new(cpu::query(prepare).await?);
            let is_semantic_only = search_metadata.method == Method::Semantic;
            let query = bound_query.query.clone();
            let vector = self.query_vector(caller, &bound_query, &mut search_metadata);
            let ranking = if view.catalog.is_partial() {
                let vector = vector.await?;
                let view = self
                    .load_candidates(bound_query, vector.clone(), is_semantic_only, &search_scope, only)
                    .await?;
                let loaded = BoundQuery::new(view.clone(), query.clone(), bounds(&view, search_scope, only))?;
                rank_with_vector(Arc::new(loaded), async { Ok(vector) }, is_semantic_only, wanted).await?
            } else {
                rank_with_vector(bound_query.clone(), vector, is_semantic_only, wanted).await?
            };
            (query, ranking)
        };
        search_metadata.corrected = spelling::as_words(&self.store, &query.corrected).await?;
        (search_metadata.not_found, search_metadata.weak) = (query.not_found.clone(), !ranking.is_good);
        Ok(Ranked { query, ranking, search_metadata })
    }

    /// Embeds the query. It gives `None` for a search by keyword, and for one that falls back to that because
    /// the embedder fails.
    async fn query_vector(
        &self,
        caller: &Identity,
        bound_query: &BoundQuery,
        search_metadata: &mut SearchMetadata,
    ) -> Result<Option<QueryVector>> {
        if search_metadata.method == Method::Keyword {
            return Ok(None);
        }
        let vector = self
            .embedder
            .embed_query(caller, &bound_query.query.text_to_embed(&bound_query.named.names))
            .await;
        vector.map(Some).or_else(|cause| search_metadata.fall_back_to_keyword(&cause).map(|()| None))
    }
}

/// Ranks by words and meaning. The words are scanned while the `vector` is made. With `is_semantic_only` they
/// are ignored.
async fn rank_with_vector(
    bound_query: Arc<BoundQuery>,
    vector: impl Future<Output = Result<Option<QueryVector>>>,
    is_semantic_only: bool,
    wanted: Wanted,
) -> Result<Ranking> {
    let scanned = bound_query.clone();
    let scan =
        cpu::query(
            move || if is_semantic_only { Ok(Scan::empty(&scanned.view)) } else { Scan::run(&scanned) },
        );
    let (vector, scan) = tokio::join!(vector, scan);
    cpu::query(move || {
        let similarity = vector?.map(|vector| {
            Similarity::measure(&bound_query.view, &bound_query.bounds, vector, is_semantic_only)
        });
        bound_query.rank(scan?, similarity.as_ref(), wanted)
    })
    .await
}
