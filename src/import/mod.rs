//! Importing transcript files: [`formats`] reads them into sessions, which go to a [`Destination`] in
//! batches.

mod bookmark;
mod destination;
pub mod formats;
mod restore;
pub mod watch;

use std::{
    collections::HashSet,
    fs::File,
    path::{Path, PathBuf},
};

pub use bookmark::Bookmark;
pub use destination::{Destination, Report};
use formats::{Batch, Problem, ReadEvent, ReadOutcome};
use futures_util::{
    Stream, StreamExt,
    stream::{self, FuturesOrdered},
};
use restore::RestoreProgress;

use crate::{
    error::{Code, Error, Result},
    model::SessionId,
    sessions::{Imported, LogPart, Progress},
};

/// How many files are sent at once. While the service commits one, it can parse and redact the others.
const MAX_CONCURRENT_FILES: usize = 4;

/// Imports a few files at once, and calls `done` for each in order. An error comes with its file's path.
pub async fn files<R: Stream<Item = ReadEvent> + Unpin>(
    paths: Vec<PathBuf>,
    read: impl Fn(PathBuf) -> R,
    destination: &impl Destination,
    mut done: impl FnMut(PathBuf, Report, ReadOutcome),
) -> Result<(), (PathBuf, Error)> {
    let start_reading = |path: PathBuf| {
        let reading = read(path.clone());
        async { (path, peek_only_session(reading).await) }
    };
    let send = async |path: PathBuf, reading| match file(&path, reading, destination).await {
        Ok((report, outcome)) => Ok((path, report, outcome)),
        Err(error) => Err((path, error)),
    };
    let mut readings = stream::iter(paths).map(start_reading).buffered(2);
    let mut sending = FuturesOrdered::new();
    let mut sessions = HashSet::new();
    let mut last_may_overlap = true;
    loop {
        let next = readings.next().await;
        // Files that may share a session go one after the other, so that neither overwrites the other.
        let only_session = next.as_ref().and_then(|(_, (only_session, _))| only_session.clone());
        let may_overlap = only_session.is_some_and(|id| sessions.insert(id));
        let max_in_flight = if may_overlap && last_may_overlap { MAX_CONCURRENT_FILES - 1 } else { 0 };
        while sending.len() > max_in_flight
            && let Some(sent) = sending.next().await
        {
            let (path, report, outcome) = sent?;
            done(path, report, outcome);
        }
        let Some((path, (_, reading))) = next else { return Ok(()) };
        sending.push_back(send(path, reading));
        last_may_overlap = may_overlap;
    }
}

/// Returns the id of the file's session if the whole file is one batch, and the stream with all its events.
async fn peek_only_session(
    mut reading: impl Stream<Item = ReadEvent> + Unpin,
) -> (Option<SessionId>, impl Stream<Item = ReadEvent> + Unpin) {
    let first: Vec<_> = reading.by_ref().take(2).collect().await;
    let only_session = match &first[..] {
        [ReadEvent::Batch(batch), ReadEvent::End(_)] => Some(batch.id.clone()),
        _ => None,
    };
    (only_session, stream::iter(first).chain(reading))
}

/// Imports one file. Fails only if the destination does; what is wrong with the file is in the report.
pub async fn file(
    path: &Path,
    reading: impl Stream<Item = ReadEvent> + Unpin,
    destination: &impl Destination,
) -> Result<(Report, ReadOutcome)> {
    send_events(path, reading, None, destination).await
}

/// Sends what `reading` yields to the destination. `earlier` is the answer to an earlier import's last batch:
/// the turns then continue that session, and the import ends as [`ReadOutcome::Unreadable`] if the session has
/// changed since.
async fn send_events(
    path: &Path,
    mut reading: impl Stream<Item = ReadEvent> + Unpin,
    earlier: Option<Imported>,
    destination: &impl Destination,
) -> Result<(Report, ReadOutcome)> {
    let origin = formats::origin_of(path);
    let mut report = Report::default();
    let mut resumes = earlier.is_some();
    let mut target = earlier.map(|earlier| (earlier.session_id, Some(earlier.progress)));
    let mut export: Option<RestoreProgress> = None;
    loop {
        let mut batch = match reading.next().await {
            Some(ReadEvent::Batch(batch)) => batch,
            Some(ReadEvent::Problem(problem)) => {
                report.add_problem(problem);
                continue;
            }
            Some(ReadEvent::Exported(line, record)) => {
                let progress = match &mut export {
                    Some(progress) => progress,
                    None => match RestoreProgress::start(path, destination.exclusions()).await {
                        Ok(progress) => export.insert(progress),
                        Err(cause) => return Ok((report, ReadOutcome::Unreadable(cause))),
                    },
                };
                progress.restore(line, &record, destination, &mut report).await?;
                continue;
            }
            Some(ReadEvent::End(outcome)) => {
                if export.is_some_and(|export| !export.has_ended) {
                    report.add_problem(Problem {
                        line: None,
                        reason: "this export was cut short: it has no `end` record".into(),
                    });
                }
                return Ok((report, outcome));
            }
            None => {
                return Ok((
                    report,
                    ReadOutcome::Unreadable(std::io::Error::other("a bug stopped the reader")),
                ));
            }
        };
        if batch.start == 0 {
            target = Some((batch.id.clone(), None));
        }
        let position = batch.position.take();
        let Some((id, after)) = target.take() else {
            report.bookmark =
                position.filter(|_| report.withheld).map(|it| Bookmark::withheld(*it, batch.id));
            continue;
        };
        let requested_id = batch.id.clone();
        let end = batch.end();
        let is_last = batch.is_last;
        let resumes = std::mem::take(&mut resumes);
        let exclusions = destination.exclusions();
        let is_excluded = exclusions.covers_session(&batch.metadata)
            || batch.folders.iter().any(|folder| exclusions.covers(folder));
        let part = LogPart { resumes: resumes.then_some(true), ..to_log_part(batch, origin.clone(), after) };
        let stored = if is_excluded { Ok(None) } else { destination.store(&id, part).await };
        report.excluded +=
            usize::from(is_excluded || stored.as_ref().is_err_and(|error| error.code == Code::Excluded));
        match stored {
            Ok(Some(imported)) if is_last => {
                report.sessions += 1;
                report.turns += end;
                if imported.session_id != requested_id {
                    report.renamed.push((requested_id, imported.session_id.clone()));
                }
                report.stored.push(imported.session_id.clone());
                report.bookmark = position.map(|position| Bookmark { position: *position, imported });
            }
            Err(outdated) if resumes && outdated.code == Code::Conflict => {
                return Ok((report, ReadOutcome::Unreadable(std::io::Error::other(outdated))));
            }
            Ok(Some(so_far)) => target = Some((so_far.session_id, Some(so_far.progress))),
            Ok(None) | Err(Error { code: Code::Excluded, .. }) => {
                report.withheld = true;
                report.bookmark = position.map(|position| Bookmark::withheld(*position, id));
            }
            Err(Error { code: Code::InvalidRequest | Code::Conflict, detail, .. }) => {
                report.add_problem(Problem { line: None, reason: format!("session {id}: {detail}") });
            }
            Err(error) => return Err(error),
        }
    }
}

fn to_log_part(batch: Batch, origin: String, after: Option<Progress>) -> LogPart {
    LogPart {
        turns: batch.turns,
        origin,
        is_unnamed: Some(batch.is_unnamed),
        after,
        resumes: None,
        has_more: Some(!batch.is_last),
        replace: None,
        skip_deleted: None,
        title: batch.title,
        notes: Some(batch.notes).filter(|notes| !notes.is_empty()),
        charges: Some(batch.charges).filter(|charges| !charges.is_empty()),
        metadata: Some(batch.metadata),
        engine: None,
        is_live: None,
    }
}

/// Imports the file from its bookmark on; or from its start, if the bookmark does not fit the file,
/// its new lines or the session.
pub async fn resume(
    path: &Path,
    bookmark: Option<Bookmark>,
    destination: &impl Destination,
) -> Result<(Report, ReadOutcome)> {
    if let Some(Bookmark { position, imported }) = bookmark {
        let reading = formats::read_from(path.to_owned(), position);
        let (report, outcome) = send_events(path, reading, Some(imported), destination).await?;
        if matches!(outcome, ReadOutcome::Read { .. }) {
            return Ok((report, outcome));
        }
    }
    file(path, formats::read(path.to_owned(), |path| File::open(path)), destination).await
}
