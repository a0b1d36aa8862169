//! Ranking a query by keyword, by meaning or by both, within its filters.

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{
    Hit, Search,
    index::{Entry, View},
    marked_pieces,
    query::Query,
    rank::{Bounds, Inquiry, Likeness, Ranking, Scan, Wanted},
    spelling,
};
use crate::{
    error::{Code, Error, Result},
    model::{Identity, ItemId, Owners, SessionId, UserId},
    runtime::cpu,
    store::{ItemFilter, ItemKey},
    text::terms::analyse,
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
#[derive(Clone, Debug)]
pub struct Filters {
    pub owners: Owners,
    pub scope: Option<String>,
    pub items: ItemFilter,
    /// Also excludes those sessions' memory and runs.
    pub exclude_sessions: HashSet<ItemId>,
    /// Only these sessions, with their memory and runs. Each comes with its [`Owners::label`].
    pub only_sessions: Option<HashSet<(Option<UserId>, SessionId)>>,
    pub method: Method,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Ran {
    /// The method that ran.
    pub method: Method,
    pub warnings: Vec<String>,
    /// Each word that the owner's data lacks, with what was searched instead.
    pub corrected: BTreeMap<String, String>,
    /// No result matches well, so what is asked for is probably not here.
    pub weak: bool,
}

pub(super) struct Ranked {
    pub query: Arc<Query>,
    pub ranking: Ranking,
    pub ran: Ran,
}

impl Ran {
    /// The index has only stems. Where `hits` show a whole word with a guessed one, that is named.
    pub(super) fn spell_out<'a>(&mut self, hits: impl Iterator<Item = &'a Hit> + Clone) {
        for guess in self.corrected.values_mut() {
            let marked = hits
                .clone()
                .flat_map(|hit| marked_pieces(&hit.text, &hit.highlights))
                .filter(|(_, is_marked)| *is_marked);
            let mut whole = None;
            for (piece, _) in marked {
                analyse(piece, |term| whole = whole.or((term.text == guess).then(|| &piece[term.range])));
            }
            *guess = whole.map_or(guess.clone(), str::to_lowercase);
        }
    }

    /// The default method goes on without vectors, and `semantic` cannot.
    fn do_without_vectors(&mut self, cause: &Error) -> Result<()> {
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
    pub(super) async fn rank(
        &self,
        caller: &Identity,
        text: &str,
        filters: Filters,
        only: Option<ItemKey>,
        wanted: Wanted,
    ) -> Result<Ranked> {
        match self.rank_once(caller, text, filters.clone(), only, wanted).await {
            Err(error) if error.code == Code::Internal => {
                tracing::warn!(%error, "a search failed; checking its index");
                self.indexes.reopen(&filters.owners).await?;
                self.rank_once(caller, text, filters, only, wanted).await
            }
            ranked => ranked,
        }
    }

    async fn rank_once(
        &self,
        caller: &Identity,
        text: &str,
        filters: Filters,
        only: Option<ItemKey>,
        wanted: Wanted,
    ) -> Result<Ranked> {
        Query::check(text)?;
        if let Some(scope) = &filters.scope {
            self.store.namespaces.check(scope, "scope")?;
        }
        let mut ran =
            Ran { method: filters.method, warnings: Vec::new(), corrected: BTreeMap::new(), weak: true };
        if ran.method != Method::Keyword {
            self.embedder.check().or_else(|cause| ran.do_without_vectors(&cause))?;
        }
        let Some(view) = self.indexes.view(&filters.owners).await? else {
            return Ok(Ranked { query: Arc::new(Query::parse(text, &[])), ranking: Ranking::default(), ran });
        };
        let (text, corrects) = (text.to_owned(), ran.method != Method::Semantic);
        let prepare = move || {
            let mut query = Query::parse(&text, &view.languages);
            if corrects {
                spelling::correct(&view, &mut query)?;
            }
            let bounds = bounds(&view, filters, only);
            Inquiry::new(view, Arc::new(query), bounds)
        };
        let (query, ranking) = if ran.method == Method::Keyword {
            let rank = move || {
                let inquiry = prepare()?;
                Ok((inquiry.query.clone(), inquiry.rank(Scan::run(&inquiry)?, None, wanted)?))
            };
            cpu::query(rank).await?
        } else {
            let inquiry = cpu::query(prepare).await?;
            (inquiry.query.clone(), self.rank_with_vectors(caller, inquiry, &mut ran, wanted).await?)
        };
        (ran.corrected, ran.weak) = (query.corrected.iter().cloned().collect(), !ranking.is_good);
        Ok(Ranked { query, ranking, ran })
    }

    async fn rank_with_vectors(
        &self,
        caller: &Identity,
        inquiry: Inquiry,
        ran: &mut Ran,
        wanted: Wanted,
    ) -> Result<Ranking> {
        let (inquiry, is_alone) = (Arc::new(inquiry), ran.method == Method::Semantic);
        let (gist, scanned) = (inquiry.query.gist(&inquiry.named.names), inquiry.clone());
        let scan =
            cpu::query(move || if is_alone { Ok(Scan::blank(&scanned.view)) } else { Scan::run(&scanned) });
        let (vector, scan) = tokio::join!(self.embedder.query(caller, &gist), scan);
        let vector = vector.map(Some).or_else(|cause| ran.do_without_vectors(&cause).map(|()| None))?;
        cpu::query(move || {
            let likeness =
                vector.map(|vector| Likeness::measure(&inquiry.view, &inquiry.bounds, vector, is_alone));
            inquiry.rank(scan?, likeness.as_ref(), wanted)
        })
        .await
    }
}

fn bounds(view: &View, filters: Filters, only: Option<ItemKey>) -> Bounds {
    let Filters { scope, items: filter, exclude_sessions: excluded, only_sessions, .. } = filters;
    let skips_repeats = view.catalog.has_repeats && only.is_none() && scope.is_none();
    let admits = |entry: &Entry| {
        let item = &entry.listed.item;
        only.is_none_or(|only| only == item.key)
            && scope.as_ref().is_none_or(|scope| *scope == item.namespace)
            && !(skips_repeats && entry.repeats_from == Some(0))
            && filter.passes(item)
            && only_sessions
                .as_ref()
                .is_none_or(|sessions| sessions.contains(&(entry.user.clone(), item.id.session())))
            && (excluded.is_empty()
                || !excluded.contains(&item.id) && !excluded.contains(&item.id.session().item()))
    };
    let is_open = only.is_none()
        && scope.is_none()
        && excluded.is_empty()
        && only_sessions.is_none()
        && filter == ItemFilter::default();
    let admitted = (!is_open || skips_repeats)
        .then(|| view.catalog.entries.iter().map(|entry| entry.as_deref().is_some_and(admits)).collect());
    Bounds { admitted, filter, skips_repeats }
}
