//! Masking what is already stored, or comes from an export, while all that resuming depends on stays as it is.

use std::{collections::BTreeSet, ops::RangeInclusive};

use regex::{NoExpand, Regex, RegexBuilder};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::{Checkpoint, Edit, Item, Precondition, Store, nodes, pipeline::Statement, upgrade};
use crate::{
    error::{Code, Error, Result},
    model::{Digest, Label, Owner},
    text::{MASK, Redactor},
};

/// JSON fields that are never masked. They hold recap's own words, which an operator's pattern could break.
const KEPT_FIELDS: &[&str] = &["provenance", "health", "code", "kind"];
/// The lengths of the known secrets that are looked for. A shorter one is part of too many words, and no
/// summary has a longer one whole.
const KNOWN_SECRET_BYTES: RangeInclusive<usize> = 4..=500;

/// What today's rules mask in stored data.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Redacted {
    /// How many sessions, memories and runs hold a secret, in a turn or in what was written about one.
    pub items: usize,
    /// How many of their turns do.
    pub turns: usize,
}

/// Masks by today's rules, and masks some known secrets wherever they stand: a summary may have
/// one without the words that gave it away.
pub struct Masker<'r> {
    redactor: &'r Redactor,
    known: Option<Regex>,
}

impl<'r> Masker<'r> {
    pub fn new(redactor: &'r Redactor) -> Self {
        Self { redactor, known: None }
    }

    fn with_known_secrets(redactor: &'r Redactor, secrets: BTreeSet<String>) -> Result<Self> {
        // Of two that begin alike, the longer comes first.
        let secrets = secrets.iter().rev().filter(|secret| KNOWN_SECRET_BYTES.contains(&secret.len()));
        let pattern = secrets.map(|secret| regex::escape(secret)).collect::<Vec<_>>().join("|");
        let known = RegexBuilder::new(&pattern).case_insensitive(true).size_limit(usize::MAX).build();
        Ok(Self { redactor, known: Some(known.map_err(Error::internal)?).filter(|_| !pattern.is_empty()) })
    }

    /// Masks `texts` in place. Like the other `mask_` methods, it says whether anything was masked.
    pub fn mask_all<'t>(&self, texts: impl IntoIterator<Item = &'t mut String>) -> bool {
        let mask = |text: &mut String| {
            let mut masked = self.redactor.masked(text.as_str());
            if let Some(known) = &self.known {
                let rest = masked.split(MASK).map(|rest| known.replace_all(rest, NoExpand(MASK)));
                masked = rest.collect::<Vec<_>>().join(MASK);
            }
            std::mem::replace(text, masked) != *text
        };
        texts.into_iter().map(mask).filter(|is_masked| *is_masked).count() > 0
    }

    pub fn mask_label(&self, label: &mut Label) -> bool {
        self.mask_all([&mut label.title, &mut label.summary].into_iter().chain(&mut label.keywords))
    }

    pub fn mask_error(&self, error: &mut Error) -> bool {
        self.mask_all(
            [&mut error.detail].into_iter().chain(error.upstream.as_mut().map(|cause| &mut cause.message)),
        )
    }

    /// Masks the strings in `json`; `None` if it is not JSON.
    pub fn mask_json(&self, json: &mut String) -> Option<bool> {
        let mut value = serde_json::from_str::<Value>(json).ok()?;
        let mut texts = Vec::new();
        collect_texts(&mut value, &mut texts);
        let is_masked = self.mask_all(texts);
        if is_masked {
            *json = value.to_string();
        }
        Some(is_masked)
    }

    fn masked_item(&self, mut item: Item) -> Item {
        self.mask_all(item.title.as_mut());
        Self::new(self.redactor).mask_all(item.metadata.values_mut());
        item.error.as_mut().map(|error| self.mask_error(error));
        item.state.as_mut().map(|state| self.mask_json(state));
        item
    }
}

fn collect_texts<'v>(value: &'v mut Value, texts: &mut Vec<&'v mut String>) {
    match value {
        Value::String(text) if Digest::from_hex(text).is_none() => texts.push(text),
        Value::Array(values) => values.iter_mut().for_each(|value| collect_texts(value, texts)),
        Value::Object(fields) => {
            let maskable = fields.iter_mut().filter(|(name, _)| !KEPT_FIELDS.contains(&name.as_str()));
            maskable.for_each(|(_, value)| collect_texts(value, texts));
        }
        _ => {}
    }
}

impl Store {
    /// Masks the items of `owner`, or of everyone, each in a transaction of its own. A `dry_run` only counts.
    pub async fn redact(
        &self,
        owner: Option<&Owner>,
        redactor: &Redactor,
        dry_run: bool,
    ) -> Result<Redacted> {
        let mut total = Redacted::default();
        let mut next = 0;
        loop {
            let items = self.items_from(owner, next).await?;
            let Some((_, last)) = items.last() else { return Ok(total) };
            next = last.key.0 + 1;
            for (owner, item) in &items {
                let redactor = redactor.clone();
                let edit = self.edit(
                    owner,
                    (&item.namespace, &item.id),
                    Precondition::Item(item.key),
                    move |edit| Box::pin(async move { edit.redact(&redactor, dry_run).await }),
                );
                match edit.await {
                    Ok(one) => {
                        total = Redacted { items: total.items + one.items, turns: total.turns + one.turns }
                    }
                    // It was deleted meanwhile.
                    Err(error) if error.code == Code::Conflict => {}
                    Err(error) => return Err(error),
                }
            }
        }
    }
}

impl Edit<'_> {
    async fn redact(&mut self, redactor: &Redactor, dry_run: bool) -> Result<Redacted> {
        let mut changed = Vec::new();
        let mut secrets = BTreeSet::new();
        for range in self.turn_batches(0..self.item.turn_count).await? {
            for (position, turn) in range.clone().zip(self.turns(range).await?) {
                if turn.clone().redacted(redactor) != turn {
                    let found = redactor.secrets(&turn.text);
                    secrets.extend(found.ranges().iter().map(|range| turn.text[range.clone()].to_owned()));
                    changed.push(position);
                }
            }
        }
        let masker = Masker::with_known_secrets(redactor, secrets)?;
        let query = sqlx::query("SELECT * FROM summary_nodes WHERE item_key = $1").bind(self.item.key.0);
        let rows = query.fetch_all(self.pipeline.connection().await?).await?;
        let mut nodes = rows.iter().map(nodes::from_row).collect::<Result<Vec<_>>>()?;
        nodes.retain_mut(|node| masker.mask_label(&mut node.label));
        let query = sqlx::query_as("SELECT kind, digest, payload FROM checkpoints WHERE item_key = $1");
        let rows = query.bind(self.item.key.0).fetch_all(self.pipeline.connection().await?).await?;
        let mut checkpoints: Vec<_> =
            rows.into_iter().map(|(kind, digest, payload)| Checkpoint { kind, digest, payload }).collect();
        checkpoints.retain_mut(|checkpoint| masker.mask_json(&mut checkpoint.payload) == Some(true));
        let item = masker.masked_item(self.item.clone());
        let has_secrets = item != self.item || changed.len() + nodes.len() + checkpoints.len() > 0;
        let found = Redacted { items: usize::from(has_secrets), turns: changed.len() };
        if dry_run || !has_secrets {
            return Ok(found);
        }

        (self.item, self.is_write) = (item, false);
        // The fingerprints come first, while the turns can still tell what they were.
        upgrade::refresh_fingerprints(self, redactor).await?;
        for position in changed {
            for turn in self.turns(position..position + 1).await? {
                self.rewrite_turn(position, &turn, &turn.clone().redacted(redactor)).await?;
            }
        }
        if !nodes.is_empty() {
            let Item { summarized_turns, intact_turns, error, .. } = self.item.clone();
            self.save_nodes(&nodes, summarized_turns).await?;
            (self.item.intact_turns, self.item.error) = (intact_turns, error);
        }
        self.restore_checkpoints(checkpoints).await?;
        // These may hold a secret in pieces, and a summary does without them.
        let states = "DELETE FROM checkpoints WHERE item_key = $1 AND kind IN ('fold_state', 'reminder')";
        self.pipeline.add(Statement::new(states).bind(self.item.key.0));
        self.turns_from.get_or_insert(self.item.turn_count);
        self.note_erasure();
        Ok(found)
    }
}
