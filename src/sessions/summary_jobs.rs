//! Queueing a changed session's summary jobs, within the edit that changes it.

use crate::{
    error::Result,
    store::{Edit, JobKind, JobOrder},
    summarize::TreeState,
};

/// The jobs to queue if a write changes a session's turns.
#[derive(Clone)]
pub(super) struct SummaryJobs {
    pub summary: Option<JobOrder>,
    /// The model's job, for a session that gets an extractive summary at once and the model's when it has gone
    /// quiet.
    pub later: Option<ModelJob>,
}

/// A job that has the model summarize a session.
#[derive(Clone)]
pub(super) struct ModelJob {
    pub order: JobOrder,
    /// The style of the trees that this model has written.
    pub style: String,
}

impl SummaryJobs {
    pub fn queue(self, edit: &mut Edit<'_>) -> Result<()> {
        // A subagent gets no model job: its parent's summary tells of its work.
        if let Some(ModelJob { order, style }) = self.later.filter(|_| edit.item.parent().is_none()) {
            // The model adds to its own tree. After an extractive summary it would have to read all again.
            if edit.item.state::<TreeState>()?.and_then(|state| state.style) == Some(style) {
                edit.queue_job(order);
                return Ok(());
            }
            edit.queue_job(JobOrder { kind: JobKind::Resummarize, ..order });
        }
        self.summary.into_iter().for_each(|order| edit.queue_job(order));
        Ok(())
    }
}
