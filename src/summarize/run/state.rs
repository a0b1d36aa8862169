//! What a run keeps between calls, and how a run of format 1 is taken up.

use serde::{Deserialize, Serialize};

use super::{Steps, Stored, steps::digest_of};
use crate::{
    error::Result,
    model::{Digest, Owner},
    store::{Edit, Fingerprint, Item, Precondition},
    summarize::{
        DurableStore,
        lineage::{Cut, Lineage},
    },
};

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct State {
    pub pinned: Vec<String>,
    /// The steps before this position are under a fold's node, or were given up.
    pub folded_to: usize,
    /// How many leading steps format 1 stored, under plain fingerprints and not their lineage.
    plain_steps: usize,
}

/// Format 1 kept only the newest summary.
#[derive(Deserialize)]
struct Format1 {
    /// Where that request's first step is stored.
    base: usize,
    covered: usize,
    #[serde(flatten)]
    summary: Stored,
}

/// At `n`: the lineage of a cut before step `n`.
fn lineages(plain: &[i64]) -> Vec<Lineage> {
    let then = |so_far: &Lineage, value| so_far.then(Fingerprint { value, former: value });
    let mut plain = plain.iter();
    std::iter::successors(Some(Digest::default().into()), |so_far| Some(then(so_far, *plain.next()?)))
        .collect()
}

impl State {
    /// A run of format 1 first gets its summary filed under its lineage.
    pub async fn load(
        runs: &DurableStore,
        owner: &Owner,
        item: Option<&Item>,
        request: &Steps,
    ) -> Result<Self> {
        let Some(item) = item else { return Ok(Self::default()) };
        if !request.input.dry_run && matches!(item.state::<Format1>(), Ok(Some(_))) {
            let (sent, first) = (request.sent, request.turns.first().map(|first| first.fingerprint));
            let sent = sent.filter(|sent| sent.before == 0).map(|sent| sent.digest).zip(first);
            runs.edit(owner, &item.id, Precondition::Item(item.key), move |edit| {
                Box::pin(upgrade(edit, sent))
            })
            .await?;
        }
        Ok(item.state()?.unwrap_or_default())
    }

    /// Those of the stored steps, by lineage.
    pub async fn fingerprints(&self, edit: &mut Edit<'_>) -> Result<Vec<i64>> {
        let mut stored = edit.fingerprints(0..edit.item.turn_count).await?;
        let lineages = lineages(&stored[..self.plain_steps.min(stored.len())]);
        for (fingerprint, lineage) in stored.iter_mut().zip(&lineages[1..]) {
            *fingerprint = lineage.fingerprint().value;
        }
        Ok(stored)
    }
}

/// `sent` is the summary that the present request builds on, and its first step.
async fn upgrade(edit: &mut Edit<'_>, sent: Option<(Digest, Fingerprint)>) -> Result<()> {
    let Ok(Some(Format1 { base, covered, summary })) = edit.item.state() else { return Ok(()) };
    let plain = edit.fingerprints(0..edit.item.turn_count).await?;
    let (lineages, folded_to) = (lineages(&plain), base.saturating_add(covered).min(plain.len()));
    // It repeats the last request, and so builds on what that one did.
    if let Some((sent, _)) =
        sent.filter(|(_, first)| plain.get(base).is_some_and(|at| first.either().contains(at)))
    {
        Cut::at(lineages[base]).name(edit, sent);
    }
    edit.set_state(&State { pinned: summary.pinned.clone(), folded_to, plain_steps: plain.len() });
    Cut::at(lineages[folded_to]).save(edit, digest_of(&summary.folded.summary), summary).await
}
