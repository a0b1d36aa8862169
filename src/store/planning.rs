//! Storing turns: reading what [`align`] needs to know of an item, and applying its plan.

use std::{borrow::Cow, collections::HashSet, ops::Range};

use sqlx::{Row, any::AnyRow};

use super::{
    Edit, NewTurn,
    pipeline::Statement,
    sql::{Columns, dynamic_query, int},
};
use crate::{
    align::{self, AppendPlan, Policy, StoredTurns, TakeBack, TurnDecision, TurnKey},
    error::{Error, Result},
    model::Role,
    transcript::Message,
};

/// How many stored turns have their text read at once.
const TURNS_PER_READ: usize = 64;

/// How many stored turns, at either end, may be the same as `incoming` ones that have other
/// fingerprints. Another source may split a turn into several.
fn comparison_window(incoming: usize) -> usize {
    4 * incoming + 64
}

fn read_contents(keys: &mut [TurnKey], turns: &[NewTurn]) {
    keys.iter_mut().zip(turns).for_each(|(key, new)| key.read_content(&new.turn));
}

impl Edit<'_> {
    /// Stores those of `turns` that are new, and says at which position each now is, if at any.
    pub async fn store_turns(&mut self, turns: &[NewTurn], policy: Policy) -> Result<Vec<Option<usize>>> {
        let plan = self.plan(turns, policy).await?;
        self.apply(&plan, turns).await
    }

    /// What storing `turns` would change. Stored text is read only where fingerprints do not decide.
    pub async fn plan(&mut self, turns: &[NewTurn], policy: Policy) -> Result<AppendPlan> {
        let mut incoming = turns.iter().map(NewTurn::key).collect::<Vec<_>>();
        let turn_count = self.item.turn_count;
        let erased = match policy {
            Policy::Log(cursor) if cursor.skips_erased => self.erased_turns().await?,
            Policy::History { follows: None, .. } => self.erased_turns().await?,
            _ => Vec::new(),
        };
        let (first, keys) = match policy {
            Policy::Append { start: None } => (turn_count, Vec::new()),
            Policy::Append { start: Some(start) } | Policy::Replace { start, .. } => {
                let mut keys = self.turn_keys(start..start.saturating_add(turns.len())).await?;
                // The fingerprints may be from other masking rules. One turn shows whether that is why they differ.
                let differs = align::same_turns(&keys, &incoming);
                for end in [keys.len().min(differs + 1), keys.len()] {
                    let same = align::same_turns(&keys, &incoming);
                    if same < end && (same > differs || end == differs + 1) {
                        self.read_contents(start + same, &mut keys[same..end], |_| true).await?;
                        read_contents(&mut incoming[same..end], &turns[same..end]);
                    }
                }
                (start, keys)
            }
            Policy::Lineage => {
                let first = self.first_position_of(turns).await?.unwrap_or(turn_count);
                (first, self.turn_keys(first..turn_count).await?)
            }
            Policy::Log(cursor) => {
                let keys = self.turn_keys(cursor.start..cursor.start + turns.len()).await?;
                if erased.is_empty()
                    && cursor.is_in_step(align::same_turns(&keys, &incoming), turns.len(), turn_count)
                {
                    (cursor.start, keys)
                } else {
                    read_contents(&mut incoming, turns);
                    let first = if cursor.is_exact { cursor.start } else { 0 };
                    let known: HashSet<_> = turns.iter().map(|new| new.fingerprint).collect();
                    let is_unknown = |key: &TurnKey| !known.contains(&key.fingerprint);
                    (
                        first,
                        self.keys_to_end(first, cursor.start, comparison_window(turns.len()), is_unknown)
                            .await?,
                    )
                }
            }
            Policy::History { follows, .. } => {
                read_contents(&mut incoming, turns);
                let first = follows.unwrap_or(0).min(turn_count);
                (first, self.keys_to_end(first, first, comparison_window(turns.len()), |_| true).await?)
            }
        };
        Ok(align::align(StoredTurns { turn_count, first, keys: &keys, erased: &erased }, &incoming, policy)?)
    }

    /// Carries out `plan`, and gives each turn's position. The plan must have been made for `turns` in this
    /// edit.
    pub async fn apply(&mut self, plan: &AppendPlan, turns: &[NewTurn]) -> Result<Vec<Option<usize>>> {
        if plan.keep < self.item.turn_count {
            self.truncate(plan.keep).await?;
            if !plan.completes_last {
                self.erase_derived_from(plan.keep).await?;
            }
        }
        for (position, new) in
            plan.completed.iter().filter_map(|at| Some((plan.decisions[*at].position()?, &turns[*at])))
        {
            self.complete_turn(position, new).await?;
        }
        let mut added = Vec::new();
        let mut positions = Vec::new();
        for (decision, new) in plan.decisions.iter().zip(turns) {
            positions.push(if decision.is_new() {
                Some(plan.keep + added.len())
            } else {
                decision.position()
            });
            added.extend(match decision {
                TurnDecision::New => Some(Cow::Borrowed(new)),
                TurnDecision::NewParts(parts) => {
                    Some(Cow::Owned(NewTurn::as_stored(Message::from_parts_of(&new.turn, parts).into_turn())))
                }
                TurnDecision::Stored(_) | TurnDecision::Skipped | TurnDecision::Erased => None,
            });
        }
        if let Some((TakeBack { user_turns, cancelled }, first)) =
            plan.take_back.as_ref().zip(added.first_mut())
        {
            first.to_mut().turn.set_takes_back(*user_turns);
            for position in cancelled {
                self.cancel_take_back(*position).await?;
            }
        }
        self.append(&added).await?;
        Ok(positions)
    }

    async fn complete_turn(&mut self, position: usize, new: &NewTurn) -> Result<()> {
        let old = self.turns(position..position + 1).await?.pop();
        let old = old.ok_or_else(|| Error::internal("a planned turn is missing"))?;
        let update = Statement::new(
            "UPDATE turns SET role = $3, fingerprint = $4 WHERE item_key = $1 AND position = $2",
        );
        let update = update.bind(self.item.key.0).bind(int(position));
        self.pipeline.add(update.bind(new.turn.role.as_str()).bind(new.fingerprint));
        self.item.turns_version += 1;
        self.item.intact_turns = self.item.intact_turns.min(position);
        self.rewrite_turn(position, &old, &new.turn).await
    }

    async fn cancel_take_back(&mut self, position: usize) -> Result<()> {
        let old = self.turns(position..position + 1).await?.pop();
        let old = old.ok_or_else(|| Error::internal("a planned turn is missing"))?;
        let mut turn = old.clone();
        turn.set_takes_back(0);
        self.item.turns_version += 1;
        self.rewrite_turn(position, &old, &turn).await
    }

    /// The first stored turn that has the fingerprint of one of `turns`. Mostly there is none, and then no
    /// row leaves the database, however long the item is.
    async fn first_position_of(&mut self, turns: &[NewTurn]) -> Result<Option<usize>> {
        if turns.is_empty() || self.item.turn_count == 0 {
            return Ok(None);
        }
        // As literals, since a statement takes only some thousand parameters.
        let fingerprints: Vec<_> = turns.iter().map(|new| new.fingerprint.to_string()).collect();
        let query = dynamic_query(format!(
            "SELECT MIN(position) FROM turns WHERE item_key = $1 AND fingerprint IN ({})",
            fingerprints.join(", ")
        ));
        let query = query.bind(self.item.key.0).persistent(false);
        let row = query.fetch_one(self.pipeline.connection().await?).await?;
        Ok(row.try_get::<Option<i64>, _>(0)?.map(|position| position as usize))
    }

    /// The keys of the turns in `range`, without their content.
    pub(super) async fn turn_keys(&mut self, range: Range<usize>) -> Result<Vec<TurnKey>> {
        if range.start >= range.end.min(self.item.turn_count) {
            return Ok(Vec::new());
        }
        let query = sqlx::query(
            "SELECT fingerprint, role, said_at FROM turns \
             WHERE item_key = $1 AND position >= $2 AND position < $3 ORDER BY position",
        );
        let query = query.bind(self.item.key.0).bind(int(range.start)).bind(int(range.end));
        let key = |row: &AnyRow| {
            let role = Role::read(row.try_get("role")?).unwrap_or(Role::User);
            Ok(TurnKey::new(row.try_get("fingerprint")?, role, row.time("said_at")?))
        };
        query.fetch_all(self.pipeline.connection().await?).await?.iter().map(key).collect()
    }

    /// The keys from `first` on. The `wanted` ones within `window` of `start` or of the end have their content.
    async fn keys_to_end(
        &mut self,
        first: usize,
        start: usize,
        window: usize,
        wanted: impl Fn(&TurnKey) -> bool + Send + Sync,
    ) -> Result<Vec<TurnKey>> {
        let end = self.item.turn_count;
        let mut keys = self.turn_keys(first..end).await?;
        let head = start..end.min(start + window);
        for range in [
            end.saturating_sub(window).max(first)..start,
            head.clone(),
            end.saturating_sub(window).max(head.end)..end,
        ] {
            if !range.is_empty() {
                self.read_contents(range.start, &mut keys[range.start - first..range.end - first], &wanted)
                    .await?;
            }
        }
        Ok(keys)
    }

    /// Gives their content to the `wanted` of `keys`, which stand for the turns from `first` on.
    pub(super) async fn read_contents(
        &mut self,
        first: usize,
        keys: &mut [TurnKey],
        wanted: impl Fn(&TurnKey) -> bool + Send,
    ) -> Result<()> {
        for (keys, first) in keys.chunks_mut(TURNS_PER_READ).zip((first..).step_by(TURNS_PER_READ)) {
            let (Some(start), Some(last)) = (keys.iter().position(&wanted), keys.iter().rposition(&wanted))
            else {
                continue;
            };
            for batch in self.turn_batches(first + start..first + last + 1).await? {
                let keys = &mut keys[batch.start - first..];
                keys.iter_mut().zip(&self.turns(batch).await?).for_each(|(key, turn)| key.read_content(turn));
            }
        }
        Ok(())
    }
}
