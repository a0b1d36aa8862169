//! A query with the index and the filters that it runs against.

use std::sync::Arc;

use super::{NamedSpeakers, weights};
use crate::{
    error::Result,
    model::Period,
    search::{
        index::{CatalogEntry, DocumentInfo, Slot, View},
        query::{Purpose, Query},
    },
    store::ItemFilter,
};

/// The filters on what may be found. They are applied before any cut to the best.
pub(in crate::search) struct Bounds {
    /// Whether each slot's item passes; `None` admits all.
    pub admitted: Option<Vec<bool>>,
    pub filter: ItemFilter,
    /// Whether to skip a memory's turns that its recorded session has too, so that they are found only there.
    pub skips_repeats: bool,
}

impl Bounds {
    pub(super) fn admits(&self, slot: Slot) -> bool {
        self.admitted.as_ref().is_none_or(|admitted| admitted.get(slot as usize) == Some(&true))
    }

    pub(super) fn has_time_filter(&self) -> bool {
        self.filter.since.is_some() || self.filter.until.is_some()
    }

    /// Whether the summaries of an item with this period count. A summary may tell of any of its item's
    /// turns, so it counts only if all of them are in time.
    pub(super) fn admits_summaries(&self, item: Period) -> bool {
        [item.start, item.end].iter().all(|at| self.filter.overlaps(Period { start: *at, end: *at }))
    }

    /// Whether a turn passes the time filter. One without a timestamp goes by its item, which has passed
    /// already.
    pub(super) fn is_in_time(&self, turn: &DocumentInfo) -> bool {
        turn.said_at().is_none_or(|at| self.filter.overlaps(Period { start: at, end: at }))
    }
}

/// One query against one owner's index.
pub(in crate::search) struct BoundQuery {
    pub view: Arc<View>,
    pub query: Arc<Query>,
    pub bounds: Bounds,
    pub named: NamedSpeakers,
    /// The items whose id or title the query is.
    pub(super) exact_items: Vec<Slot>,
}

impl BoundQuery {
    pub fn new(view: Arc<View>, query: Arc<Query>, bounds: Bounds) -> Result<Self> {
        let is_exact_item = |entry: &CatalogEntry| {
            let words = query.text.trim();
            let listed = &entry.listed;
            listed.item.id.as_str() == words
                || listed.title.as_ref().is_some_and(|title| title.eq_ignore_ascii_case(words))
                    && bounds.admits_summaries(listed.item.period)
        };
        let slots = (0..).zip(&view.catalog.entries);
        let exact_items =
            slots.filter(|(slot, entry)| entry.as_deref().is_some_and(is_exact_item) && bounds.admits(*slot));
        let exact_items = exact_items.map(|(slot, _)| slot).take(weights::LONG_LIST).collect();
        Ok(Self { named: NamedSpeakers::find(&view, &query)?, view, query, bounds, exact_items })
    }

    /// Whether the query says only who or when, as "what did Ana say yesterday" does.
    pub(super) fn has_no_subject(&self) -> bool {
        self.query
            .terms
            .iter()
            .all(|term| term.purpose != Purpose::Subject || self.named.names.contains(&term.text))
    }

    pub(super) fn date_closeness(&self, period: Period) -> f32 {
        self.query.dates.iter().map(|days| days.closeness(period)).fold(0.0, f32::max)
    }
}
