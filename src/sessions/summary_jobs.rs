//! Which engine summarizes a changed session, and when.

use super::Sessions;
use crate::{
    config::SHORT_QUIET,
    engine::Options,
    error::Result,
    model::{EngineName, Identity, Owner, SessionId},
    store::{Edit, JobKind, JobOrder},
    summarize::TreeState,
};

/// What to queue if a write changes a session's turns.
#[derive(Clone)]
pub(super) struct SummaryJobs {
    summary: Option<JobOrder>,
    /// For a session that gets an extractive summary at once, and the model's when it has gone quiet.
    later: Option<ModelJob>,
}

#[derive(Clone)]
struct ModelJob {
    order: JobOrder,
    /// The style of the trees that this model has written.
    style: String,
}

impl SummaryJobs {
    pub fn queue(self, edit: &mut Edit<'_>) -> Result<()> {
        // A subagent's work is told by its parent.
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

impl Sessions {
    /// `None` stands for the default engine.
    pub(super) fn jobs_for(&self, engine: Option<EngineName>) -> Result<SummaryJobs> {
        Ok(SummaryJobs { summary: self.summary_job(self.summarizing.engines.choose(engine)?), later: None })
    }

    /// For a session that an agent is working in.
    pub(super) fn jobs_for_hook(&self, owner: &Owner, session: &SessionId) -> Result<SummaryJobs> {
        let jobs = self.jobs_for(Some(EngineName::Extractive))?;
        let Some(order) = self.summary_job(EngineName::Llm).filter(|_| self.model_follows_hooks) else {
            return Ok(jobs);
        };
        let identity = Identity::working_on(owner.clone(), &session.item());
        let style = self.summarizing.engines.summarizer(identity, Options::default())?.style().hex();
        Ok(SummaryJobs { later: Some(ModelJob { order, style }), ..jobs })
    }

    /// The namespace of sessions, and the job that summarizes one at no cost.
    pub fn history_job(&self) -> (&'static str, Option<JobOrder>) {
        (self.items.namespace, self.summary_job(EngineName::Extractive))
    }

    fn summary_job(&self, engine: EngineName) -> Option<JobOrder> {
        let quiet = self.quiet.0?;
        // The long quiet time saves tokens, and imported history spends none.
        let quiet =
            if engine == self.summarizing.engines.default_engine() { quiet } else { quiet.min(SHORT_QUIET) };
        Some(JobOrder { kind: JobKind::Summary, engine, quiet })
    }
}
