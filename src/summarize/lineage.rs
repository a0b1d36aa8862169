//! How compactions and runs resume.
//!
//! A stored summary is known by its lineage, a digest of every turn that it stands for. A client
//! that sends its whole history and one that sends a summary and the rest arrive at the same
//! lineage, and so at the same summary. Turns are stored under their lineage too, once each and
//! only ever appended: the same words at another place are another turn.

use std::collections::{HashMap, HashSet};

use serde::{Serialize, de::DeserializeOwned};

use crate::{
    error::Result,
    model::Digest,
    runtime::cpu,
    store::{Edit, Fingerprint, Item, ItemKey, NewTurn, Store},
};

/// The summaries at a cut, keyed by its lineage.
const CUT: &str = "cut";
/// The lineage that a summary stands for, keyed by its text or by a whole request that held it.
const SUMMARY: &str = "summary_message";
/// Agents with other budgets or another focus may cut at the same place.
const SUMMARIES_PER_CUT: usize = 8;

/// Over the fingerprints' values, and over their former ones.
#[derive(Clone, Copy, Default)]
pub(super) struct Lineage([Digest; 2]);

impl Lineage {
    pub fn then(self, turn: Fingerprint) -> Self {
        let Self([now, former]) = self;
        let next = now.number(turn.value);
        let is_same = now == former && turn.value == turn.former;
        Self([next, if is_same { next } else { former.number(turn.former) }])
    }

    pub fn fingerprint(self) -> Fingerprint {
        let [value, former] = self.0.map(Digest::short);
        Fingerprint { value, former }
    }
}

impl From<Digest> for Lineage {
    fn from(digest: Digest) -> Self {
        Self([digest; 2])
    }
}

/// A summary that a request has sent back.
#[derive(Clone, Copy)]
pub(super) struct Sent {
    pub digest: Digest,
    /// The index of the first turn after it.
    pub before: usize,
}

/// A request's turns, set against what an item holds.
pub(super) struct Trail {
    /// At `n`: the lineage of a cut before turn `n`.
    lineage: Vec<Lineage>,
    item: Option<ItemKey>,
    cuts: HashSet<Digest>,
    /// A digest of the request, and what its summary was taken to stand for.
    resumed: Option<(Digest, Digest)>,
}

impl Trail {
    pub async fn follow(
        store: &Store,
        item: Option<&Item>,
        sent: Option<Sent>,
        fingerprints: Vec<Fingerprint>,
    ) -> Result<Self> {
        let (item, mut known, mut cuts) = (item.map(|item| item.key), None, HashSet::new());
        let request = digest_of(sent, &fingerprints);
        if let Some(item) = item {
            cuts.extend(store.checkpoint_digests(item, CUT).await?);
            // Later folds may have come to the same words, which must not mislead a retry.
            for key in sent.into_iter().flat_map(|sent| [request, sent.digest]) {
                if known.is_none() {
                    let lineage: Option<String> = store.checkpoint(item, SUMMARY, key).await?;
                    known = lineage.as_deref().and_then(Digest::from_hex);
                }
            }
        }
        let jump =
            sent.and_then(|sent| Some((sent.before, known.or((sent.before == 0).then_some(sent.digest))?)));
        let lineage = cpu::over(size_of_val(&fingerprints[..]), move || {
            let mut lineage = vec![Lineage::default()];
            for at in 0..=fingerprints.len() {
                if let Some((_, summarized)) = jump.filter(|(before, _)| *before == at) {
                    lineage[at] = summarized.into();
                }
                lineage.extend(fingerprints.get(at).map(|turn| lineage[at].then(*turn)));
            }
            Ok(lineage)
        });
        Ok(Self {
            lineage: lineage.await?,
            item,
            cuts,
            resumed: jump.map(|(_, summarized)| (request, summarized)),
        })
    }

    /// The stored summaries of the turns before `cut`, newest first.
    pub async fn summaries_at<S: DeserializeOwned>(&self, store: &Store, cut: usize) -> Result<Vec<S>> {
        let key = self.lineage[cut].0.into_iter().find(|digest| self.cuts.contains(digest));
        let Some((item, key)) = self.item.zip(key) else { return Ok(Vec::new()) };
        let summaries: Vec<S> = store.checkpoint(item, CUT, key).await?.unwrap_or_default();
        Ok(summaries.into_iter().rev().collect())
    }

    pub fn has_summaries_at(&self, cut: usize) -> bool {
        self.lineage[cut].0.iter().any(|digest| self.cuts.contains(digest))
    }

    /// Stands for the turns before `cut`.
    pub fn digest(&self, cut: usize) -> Digest {
        self.lineage[cut].0[0]
    }

    /// The request's `turns` from `start` on, as they are stored.
    pub fn to_store(&self, start: usize, turns: impl IntoIterator<Item = NewTurn>) -> Vec<NewTurn> {
        let placed = turns.into_iter().zip(&self.lineage[start + 1..]);
        placed.map(|(new, lineage)| NewTurn { fingerprint: lineage.fingerprint(), ..new }).collect()
    }

    pub fn cut(&self, cut: usize) -> Cut {
        Cut { lineage: self.lineage[cut], resumed: self.resumed }
    }
}

/// Equal for a request and its retry.
pub(super) fn digest_of(sent: Option<Sent>, turns: &[Fingerprint]) -> Digest {
    let fingerprints: Vec<_> = turns.iter().map(|turn| turn.value).collect();
    sent.map_or(Digest::default(), |sent| sent.digest).json(&fingerprints)
}

/// Where a summary is to be saved.
pub(super) struct Cut {
    lineage: Lineage,
    resumed: Option<(Digest, Digest)>,
}

impl Cut {
    pub fn at(lineage: Lineage) -> Self {
        Self { lineage, resumed: None }
    }

    /// `text` is the digest by which the summary is known when it is sent back.
    pub async fn save<S: Serialize + DeserializeOwned>(
        self,
        edit: &mut Edit<'_>,
        text: Digest,
        summary: S,
    ) -> Result<()> {
        let [lineage, former] = self.lineage.0;
        let mut summaries: Option<Vec<S>> = edit.checkpoint(CUT, lineage).await?;
        if summaries.is_none() && former != lineage {
            summaries = edit.checkpoint(CUT, former).await?;
        }
        let mut summaries = summaries.unwrap_or_default();
        summaries.drain(..summaries.len().saturating_sub(SUMMARIES_PER_CUT - 1));
        summaries.push(summary);
        edit.save_checkpoint(CUT, lineage, &summaries);
        if let Some((request, summarized)) = self.resumed {
            edit.save_checkpoint(SUMMARY, request, &summarized.hex());
        }
        self.name(edit, text);
        Ok(())
    }

    /// Notes that a summary of this `text` stands for the turns before the cut.
    pub fn name(&self, edit: &mut Edit<'_>, text: Digest) {
        edit.save_checkpoint(SUMMARY, text, &self.lineage.0[0].hex());
    }
}

/// Appends those of `turns` that are not among the item's `stored` fingerprints, and says where each
/// of `turns` now is.
pub(super) async fn store_once(
    edit: &mut Edit<'_>,
    stored: Vec<i64>,
    turns: &[NewTurn],
) -> Result<Vec<usize>> {
    let (mut places, mut new): (HashMap<_, _>, _) = (stored.into_iter().zip(0..).collect(), Vec::new());
    let place = |turn: &NewTurn| {
        let known = turn.fingerprint.either().iter().find_map(|fingerprint| places.get(fingerprint).copied());
        known.unwrap_or_else(|| {
            let place = edit.item.turn_count + new.len();
            places.insert(turn.fingerprint.value, place);
            new.push(turn.clone());
            place
        })
    };
    let places = turns.iter().map(place).collect();
    edit.append(&new).await.map(|()| places)
}
