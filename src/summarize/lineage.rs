//! Lineage: how compactions and runs find their stored summaries, and resume from them.
//!
//! A stored summary is known by its lineage, a digest of every turn that it stands for. A client
//! that sends its whole history and one that sends a summary and the rest arrive at the same
//! lineage, and so at the same summary. Turns are stored under their lineage too, once each and
//! only ever appended: the same words at another place are another turn.

use std::collections::HashSet;

use serde::{Serialize, de::DeserializeOwned};

use crate::{
    align::Policy,
    error::Result,
    model::Digest,
    runtime::cpu,
    store::{Edit, Item, ItemKey, NewTurn, Store},
};

/// The checkpoint of the summaries at a cut, keyed by the cut's lineage.
const CUT: &str = "cut";
/// The checkpoint of the lineage that a summary stands for, keyed by its text or by a whole request that held it.
const SUMMARY: &str = "summary_message";
/// How many summaries a cut keeps. Agents with other budgets or another focus may cut at the same place.
const SUMMARIES_PER_CUT: usize = 8;

/// A summary that a request has sent back.
#[derive(Clone, Copy)]
pub(super) struct SentSummary {
    pub digest: Digest,
    /// The digest with the summary's secrets masked, if it has any. A restored item may know only this one.
    pub masked_digest: Option<Digest>,
    /// The index of the first turn after the summary.
    pub next_turn: usize,
}

/// The lineage of each of a request's turns, and the cuts at which an item has summaries.
pub(super) struct TurnAlignment {
    /// At `n`: the lineage of a cut before turn `n`.
    lineage: Vec<Digest>,
    item: Option<ItemKey>,
    cuts: HashSet<Digest>,
    resumed: Option<Resumed>,
}

/// A request that resumed from a summary that it sent back.
#[derive(Clone, Copy)]
struct Resumed {
    /// Its [`request_digest`].
    request: Digest,
    /// The lineage that its summary was taken to stand for.
    summarized: Digest,
}

impl TurnAlignment {
    /// Reads the item's cuts, and computes the lineages from the turns' `fingerprints` and the `sent` summary.
    pub async fn load(
        store: &Store,
        item: Option<&Item>,
        sent: Option<SentSummary>,
        fingerprints: Vec<i64>,
    ) -> Result<Self> {
        let item = item.map(|item| item.key);
        let mut known = None;
        let mut cuts = HashSet::new();
        let request = request_digest(sent, &fingerprints);
        if let Some(item) = item {
            cuts.extend(store.checkpoint_digests(item, CUT).await?);
            // Later folds may have come to the same words, which must not mislead a retry.
            for key in
                sent.into_iter().flat_map(|sent| [request, sent.digest].into_iter().chain(sent.masked_digest))
            {
                if known.is_none() {
                    let lineage: Option<String> = store.checkpoint(item, SUMMARY, key).await?;
                    known = lineage.as_deref().and_then(Digest::from_hex);
                }
            }
        }
        let resume_point = sent
            .and_then(|sent| Some((sent.next_turn, known.or((sent.next_turn == 0).then_some(sent.digest))?)));
        let lineage = cpu::over(size_of_val(&fingerprints[..]), move || {
            let mut lineage = vec![Digest::default()];
            for at in 0..=fingerprints.len() {
                if let Some((_, summarized)) = resume_point.filter(|(next_turn, _)| *next_turn == at) {
                    lineage[at] = summarized;
                }
                lineage.extend(fingerprints.get(at).map(|turn| lineage[at].number(*turn)));
            }
            Ok(lineage)
        });
        Ok(Self {
            lineage: lineage.await?,
            item,
            cuts,
            resumed: resume_point.map(|(_, summarized)| Resumed { request, summarized }),
        })
    }

    /// The stored summaries of the turns before `cut`, newest first.
    pub async fn summaries_at<S: DeserializeOwned>(&self, store: &Store, cut: usize) -> Result<Vec<S>> {
        let key = Some(self.lineage[cut]).filter(|digest| self.cuts.contains(digest));
        let Some((item, key)) = self.item.zip(key) else { return Ok(Vec::new()) };
        let summaries: Vec<S> = store.checkpoint(item, CUT, key).await?.unwrap_or_default();
        Ok(summaries.into_iter().rev().collect())
    }

    pub fn has_summaries_at(&self, cut: usize) -> bool {
        self.cuts.contains(&self.lineage[cut])
    }

    /// The lineage of the turns before `cut`.
    pub fn lineage_at(&self, cut: usize) -> Digest {
        self.lineage[cut]
    }

    /// The request's `turns` from `start` on, each with its lineage as its fingerprint.
    pub fn turns_to_store(&self, start: usize, turns: impl IntoIterator<Item = NewTurn>) -> Vec<NewTurn> {
        let with_lineage = turns.into_iter().zip(&self.lineage[start + 1..]);
        with_lineage.map(|(new, lineage)| NewTurn { fingerprint: lineage.short(), ..new }).collect()
    }

    pub fn cut(&self, cut: usize) -> Cut {
        Cut { lineage: self.lineage[cut], resumed: self.resumed }
    }
}

/// A digest of a request's summary and turns, which is equal for the request and its retry.
pub(super) fn request_digest(sent: Option<SentSummary>, fingerprints: &[i64]) -> Digest {
    sent.map_or(Digest::default(), |sent| sent.digest).json(&fingerprints)
}

/// Where a summary is to be saved.
pub(super) struct Cut {
    lineage: Digest,
    resumed: Option<Resumed>,
}

impl Cut {
    /// Adds `summary` to those at this cut. `text_digest` identifies it when it is sent back.
    pub async fn save<S: Serialize + DeserializeOwned>(
        self,
        edit: &mut Edit<'_>,
        text_digest: Digest,
        summary: S,
    ) -> Result<()> {
        let lineage = self.lineage;
        let mut summaries: Vec<S> = edit.checkpoint(CUT, lineage).await?.unwrap_or_default();
        summaries.drain(..summaries.len().saturating_sub(SUMMARIES_PER_CUT - 1));
        summaries.push(summary);
        edit.save_checkpoint(CUT, lineage, &summaries);
        if let Some(Resumed { request, summarized }) = self.resumed {
            edit.save_checkpoint(SUMMARY, request, &summarized.hex());
        }
        edit.save_checkpoint(SUMMARY, text_digest, &lineage.hex());
        Ok(())
    }
}

/// Stores those of `turns` that the item lacks, and returns the position of each of `turns` in it.
pub(super) async fn store_once(edit: &mut Edit<'_>, turns: &[NewTurn]) -> Result<Vec<usize>> {
    Ok(edit.store_turns(turns, Policy::Lineage).await?.into_iter().flatten().collect())
}
