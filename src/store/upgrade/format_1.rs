//! Format 1 left deleted text in SQLite's file, kept only the notice of a rollback, and stored a
//! run's steps under their own fingerprints, with no summary but the newest.

use serde::Deserialize;
use serde_json::{Map, Value, json};
use sqlx::Executor;

use super::set_fingerprint;
use crate::{
    error::Result,
    model::{Digest, Role, Turn},
    store::{Edit, Store, sql::int, writer::Writer},
    transcript::{Fields, wrappers::ROLLED_BACK},
};

/// Writes a SQLite file anew, unless its `user_version` says that all its pages were cleaned as they were written.
pub(super) async fn clean_file(store: &Store) -> Result<()> {
    let Writer::Queued(_, for_writes) = &*store.writer else { return Ok(()) };
    let is_clean: i64 = sqlx::query_scalar("PRAGMA user_version").fetch_one(for_writes).await?;
    if is_clean == 0 {
        for_writes.execute("VACUUM; PRAGMA user_version = 1").await?;
        store.truncate_wal().await?;
    }
    Ok(())
}

/// Gives a rollback's notice the part that takes one turn back, and says whether it lacked that.
pub(super) fn mark_rollback(turn: &mut Turn) -> bool {
    let is_unmarked = turn.role == Role::System && turn.text == ROLLED_BACK && turn.takes_back().is_none();
    if is_unmarked {
        turn.set_takes_back(1);
    }
    is_unmarked
}

/// A run's state in format 1.
#[derive(Deserialize)]
struct OnlySummary {
    /// Where the last request's first step is stored.
    base: usize,
    covered: usize,
    pinned: Vec<String>,
    summary: Fields,
}

/// Stores a run's steps under their lineage, and files its summary there.
pub(super) async fn upgrade_run(edit: &mut Edit<'_>) -> Result<()> {
    let Ok(Some(mut state)) = edit.item.state::<Map<String, Value>>() else { return Ok(()) };
    // Formats 2 and 3 filed the summary when the run went on, and left this many steps as they were.
    if let Some(plain_steps) = state.remove("plain_steps") {
        store_under_lineage(edit, plain_steps.as_u64().unwrap_or(0) as usize).await?;
        edit.set_state(&state);
    } else if let Ok(Some(OnlySummary { base, covered, pinned, summary })) = edit.item.state() {
        let lineages = store_under_lineage(edit, edit.item.turn_count).await?;
        let folded_to = base.saturating_add(covered).min(lineages.len() - 1);
        edit.save_checkpoint("cut", lineages[folded_to], &[state]);
        edit.save_checkpoint("summary_message", Digest::default().json(&summary), &lineages[folded_to].hex());
        // A retry of the last request brings the summary before it.
        if let Some((earlier, lineage)) = summary_before(edit, base).await?.zip(lineages.get(base)) {
            edit.save_checkpoint("summary_message", Digest::default().json(&earlier), &lineage.hex());
        }
        edit.set_state(&json!({"pinned": pinned, "folded_to": folded_to}));
    }
    Ok(())
}

/// Stores the first `count` steps under their lineage. Entry `n` of the result is the lineage of a cut before
/// step `n`.
async fn store_under_lineage(edit: &mut Edit<'_>, count: usize) -> Result<Vec<Digest>> {
    let mut lineages = vec![Digest::default()];
    for (position, key) in edit.turn_keys(0..count).await?.into_iter().enumerate() {
        lineages.push(lineages[position].number(key.fingerprint));
        set_fingerprint(edit, position, lineages[position + 1].short()).await?;
    }
    Ok(lineages)
}

/// The summary of the steps before `position`, of which only its node's outline is left.
async fn summary_before(edit: &mut Edit<'_>, position: usize) -> Result<Option<Fields>> {
    let query = sqlx::query_scalar(
        "SELECT summary FROM summary_nodes WHERE item_key = $1 AND node > 0 AND span_end = $2 - 1",
    );
    let query = query.bind(edit.item.key.0).bind(int(position));
    let Some::<String>(outline) = query.fetch_optional(edit.pipeline.connection().await?).await? else {
        return Ok(None);
    };
    let mut rest = format!("\n{outline}");
    let mut fields = Fields::default();
    // From the last field to the first.
    let mut take = |name: &str| {
        let heading = format!("\n{name}:\n- ");
        let Some(start) = rest.rfind(&heading) else { return Vec::new() };
        rest.split_off(start)[heading.len()..].split("\n- ").map(String::from).collect::<Vec<_>>()
    };
    (fields.note, fields.last_output_digest) =
        (take("note").join("\n- "), take("last_output_digest").join("\n- "));
    (fields.facts, fields.pending, fields.goals) = (take("facts"), take("pending"), take("goals"));
    Ok(Some(fields))
}
