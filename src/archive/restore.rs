//! Restore: stores an export's records. It overwrites no turn, summary, title or metadata, and calls no
//! model.

use std::collections::HashSet;

use super::{ExportedItem, ExportedTurn, FORMAT, ItemRef, Record};
use crate::{
    align::Policy,
    error::{Code, Error, Result},
    model::{Node, NodeNumber, Owner},
    repository::Repository,
    runtime::cpu,
    store::{
        Aliases, Checkpoint, Edit, JobOrder, MAX_TURNS, Masker, NewTurn, Precondition, PricedCharge, Store,
        upgrade,
    },
    text::Redactor,
};

/// Restored node numbers must be below this. No tree has come near it, and numbering on from it cannot
/// overflow.
const NODE_NUMBER_LIMIT: NodeNumber = NodeNumber(1 << 30);

/// Validates and stores one record of an export.
pub struct Restorer {
    pub store: Store,
    pub redactor: Redactor,
    /// The namespace of sessions, and the job for one whose summary is not up to date.
    pub summary_job: (&'static str, Option<JobOrder>),
    pub recovery_job: JobOrder,
    /// Finds the repository of a session that was exported without one.
    pub locate: fn(&str) -> Repository,
}

impl Restorer {
    pub async fn restore(self, owner: &Owner, record: Record) -> Result<()> {
        let of = match &record {
            Record::RecapExport { format } if *format > FORMAT => {
                return Err(Error::invalid(format!(
                    "this export has `format` {format}, from a newer release: upgrade recap"
                )));
            }
            Record::RecapExport { .. } | Record::Calls(_) | Record::End { .. } => return Ok(()),
            Record::Turns { of, .. } | Record::Nodes { of, .. } | Record::Checkpoints { of, .. } => {
                of.clone()
            }
            Record::Item(item) => item.of.clone(),
        };
        self.store.namespaces.check(&of.namespace, "namespace")?;
        let (session_namespace, summary_job) = self.summary_job;
        let is_session = of.namespace == session_namespace;
        if is_session && of.item_id.session().item() != of.item_id {
            return Err(Error::invalid("`item_id`: a session's id may not contain `/`"));
        }
        let redactor = self.redactor;
        let item_ref = of.clone();
        let (record, turns) = cpu::bulk(move || {
            let mut record = validate_and_mask(record, &redactor)?;
            RestoredTurns::take_from(&mut record, &redactor).map(|turns| (record, turns))
        })
        .await?;
        let jobs = FollowUpJobs { summary: summary_job.filter(|_| is_session), recovery: self.recovery_job };
        let edit = self.store.edit(owner, (&of.namespace, &of.item_id), Precondition::None, move |edit| {
            Box::pin(apply_record(edit, item_ref, record, turns, jobs, self.locate))
        });
        edit.await
    }
}

/// The jobs to queue for a restored item, if it needs them.
struct FollowUpJobs {
    summary: Option<JobOrder>,
    recovery: JobOrder,
}

/// A record's turns and charges, upgraded to the present stored format.
#[derive(Default)]
struct RestoredTurns {
    turns: Vec<NewTurn>,
    aliases: Aliases,
    charges: Vec<PricedCharge>,
}

impl RestoredTurns {
    fn take_from(record: &mut Record, redactor: &Redactor) -> Result<Self> {
        let mut restored = Self::default();
        if let Record::Item(item) = record {
            restored.charges = PricedCharge::all(std::mem::take(&mut item.charges));
        }
        let Record::Turns { of, turns, .. } = record else { return Ok(restored) };
        for ExportedTurn { turn, fingerprint } in std::mem::take(turns) {
            let exported = u64::from_str_radix(&fingerprint, 16);
            let exported = exported.map_err(|_| Error::invalid("`fingerprint` is not hexadecimal"))?;
            let mut turn = turn.checked()?;
            let mut fingerprint = exported.cast_signed();
            upgrade::upgrade_parts(&mut turn);
            if let Some(current) = upgrade::new_fingerprint(&turn, redactor) {
                match upgrade::has_plain_fingerprints(&of.item_id) {
                    true => fingerprint = current,
                    false => restored.aliases.add(current, turn.fingerprint()),
                }
                turn = turn.redacted(redactor);
            }
            restored.turns.push(NewTurn { turn, fingerprint });
        }
        Ok(restored)
    }
}

/// Rejects a record that recap cannot have written, and masks its credentials, since the server that wrote it
/// may not have.
fn validate_and_mask(mut record: Record, redactor: &Redactor) -> Result<Record> {
    let masker = Masker::new(redactor);
    let fault = match &mut record {
        Record::Nodes { nodes, .. } => {
            for node in nodes.iter_mut() {
                masker.mask_label(&mut node.label);
            }
            let mut numbers = HashSet::new();
            let is_valid = |node: &Node| {
                let is_root = node.number == NodeNumber::ROOT;
                node.number < NODE_NUMBER_LIMIT
                    && numbers.insert(node.number)
                    && (node.parent.is_none(), node.level == 0) == (is_root, is_root)
                    && node.span.is_none_or(|span| span.start <= span.end && span.end < MAX_TURNS)
            };
            (!nodes.iter().all(is_valid))
                .then_some("`nodes` has a node with an impossible number, level or span")
        }
        Record::Checkpoints { checkpoints, .. } => {
            let is_valid = |checkpoint: &mut Checkpoint| {
                masker.mask_json(&mut checkpoint.payload).is_some()
                    && checkpoint.kind.len() + checkpoint.digest.len() < 200
            };
            (!checkpoints.iter_mut().all(is_valid))
                .then_some("`checkpoints` has one that recap did not write")
        }
        Record::Item(item) => {
            masker.mask_all(item.title.iter_mut().chain(item.metadata.values_mut()));
            item.error.as_mut().map(|error| masker.mask_error(error));
            let is_valid = item.state.as_mut().is_none_or(|state| masker.mask_json(state).is_some())
                && item.next_node < NODE_NUMBER_LIMIT
                && item.intact_turns <= item.summarized_turns.min(item.of.turn_count);
            (!is_valid).then_some("`item` has a state or a count that recap did not write")
        }
        _ => None,
    };
    fault.map_or(Ok(record), |fault| Err(Error::invalid(fault)))
}

async fn apply_record(
    edit: &mut Edit<'_>,
    of: ItemRef,
    record: Record,
    RestoredTurns { turns, aliases, charges }: RestoredTurns,
    FollowUpJobs { summary, recovery }: FollowUpJobs,
    locate: fn(&str) -> Repository,
) -> Result<()> {
    let conflict = || {
        Error::new(
            Code::Conflict,
            format!("`{}` has other turns here than in the export, and stays as it is", of.item_id),
        )
    };
    let stored = edit.item.turn_count;
    match record {
        Record::Turns { .. } if stored > of.turn_count => return Err(conflict()),
        Record::Turns { start, .. } => {
            let stored = edit.store_turns(&turns, Policy::Append { start: Some(start) }).await;
            stored.map_err(|error| if error.code == Code::Conflict { conflict() } else { error })?;
            edit.add_aliases(aliases).await?;
            edit.forget_erased_turns();
        }
        _ if stored != of.turn_count => return Err(conflict()),
        // What was summarized here may be newer, or paid for.
        Record::Nodes { .. } | Record::Checkpoints { .. } if edit.item.summarized_turns > 0 => {}
        Record::Nodes { start, nodes, .. } => {
            if start == 0 {
                edit.remove_tree().await?;
            }
            // Until the item's own record has come, the tree counts as stale.
            edit.save_nodes(&nodes, 0).await?;
        }
        Record::Checkpoints { checkpoints, .. } => edit.restore_checkpoints(checkpoints).await?,
        Record::Item(exported) => {
            let is_degraded = exported.is_degraded;
            merge_item(edit, *exported);
            edit.add_charges(&charges).await?;
            upgrade::upgrade_state(edit, locate).await?;
            let summary = summary.filter(|_| !edit.item.is_fresh() && stored > 0);
            for job in summary.into_iter().chain(is_degraded.then_some(recovery)) {
                edit.queue_job(job);
            }
        }
        Record::RecapExport { .. } | Record::Calls(_) | Record::End { .. } => {}
    }
    Ok(())
}

/// Fills in the stored item from the exported one. Where both have a title, a metadata key or a summary, the
/// stored one stays.
fn merge_item(edit: &mut Edit<'_>, exported: ExportedItem) {
    let item = &mut edit.item;
    item.title = item.title.take().or(exported.title);
    item.metadata = exported.metadata.into_iter().chain(std::mem::take(&mut item.metadata)).collect();
    if item.summarized_turns > 0 {
        return;
    }
    item.period = exported.period;
    item.error = exported.error;
    item.state = exported.state;
    item.turns_version = exported.turns_version.into();
    if item.has_tree() {
        item.summarized_turns = exported.summarized_turns;
        item.intact_turns = exported.intact_turns;
    }
    item.next_node = item.next_node.max(exported.next_node);
}
