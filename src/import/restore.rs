//! Importing recap's own export: sends its records to a destination, without the excluded sessions.

use std::{collections::HashSet, fs::File, io, path::Path};

use futures_util::StreamExt;
use serde_json::value::RawValue;

use super::{
    Destination, Report,
    formats::{self, Problem, ReadEvent},
};
use crate::{
    archive::{ItemRef, Record},
    error::{Code, Error, Result},
    model::{ItemId, SessionId},
    repository::Exclusions,
    transcript::json::Object,
};

/// The state of one export's import.
#[derive(Default)]
pub(super) struct RestoreProgress {
    excluded: HashSet<SessionId>,
    /// The last item of which a record was refused. Its later records are skipped, since they would put the
    /// export's summary over other turns.
    refused: Option<ItemId>,
    pub has_ended: bool,
}

impl RestoreProgress {
    /// Finds the export's excluded sessions. An item's folder comes after its turns, so with any `exclusions`
    /// the file is read once beforehand.
    pub async fn start(path: &Path, exclusions: &Exclusions) -> io::Result<Self> {
        if exclusions.is_empty() {
            return Ok(Self::default());
        } else if !path.is_file() {
            return Err(io::Error::other("with RECAP_EXCLUDE, an export is read twice; save it to a file"));
        }
        let mut reading = formats::read(path.into(), |path| File::open(path));
        let mut excluded = HashSet::new();
        while let Some(event) = reading.next().await {
            if let ReadEvent::Exported(_, record) = event
                && let Ok(Record::Item(item)) = serde_json::from_str(record.get())
                && exclusions.covers_session(&item.metadata)
            {
                excluded.insert(item.of.item_id.session());
            }
        }
        Ok(Self { excluded, ..Self::default() })
    }

    pub async fn restore(
        &mut self,
        line: usize,
        record: &RawValue,
        destination: &impl Destination,
        report: &mut Report,
    ) -> Result<()> {
        let fields = Object::parse(record, "")?;
        self.has_ended = fields.has("end");
        let of = fields
            .fields()
            .find_map(|(_, inner)| Object::parse(inner, "").ok()?.get::<ItemRef>("of").ok()?);
        if of.as_ref().is_some_and(|of| Some(&of.item_id) == self.refused.as_ref()) {
            return Ok(());
        }
        if let Some(of) = of.as_ref().filter(|of| self.excluded.contains(&of.item_id.session())) {
            report.excluded += usize::from(fields.has("item") && of.item_id.session().item() == of.item_id);
            return Ok(());
        }
        match destination.restore(record).await {
            Ok(()) => {
                for of in
                    of.iter().filter(|of| fields.has("item") && of.item_id.session().item() == of.item_id)
                {
                    report.sessions += 1;
                    report.turns += of.turn_count;
                }
                report.is_export = true;
            }
            Err(Error { code: Code::InvalidRequest | Code::Conflict | Code::TooLarge, detail, .. })
                if !fields.has("recap_export") =>
            {
                report.add_problem(Problem { line: Some(line), reason: detail });
                self.refused = of.map(|of| of.item_id);
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }
}
