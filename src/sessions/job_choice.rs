//! Choosing the summary jobs for a write: their engine and their quiet time.

use super::{
    Sessions,
    summary_jobs::{ModelJob, SummaryJobs},
};
use crate::{
    config::SHORT_QUIET,
    engine::Options,
    error::Result,
    model::{EngineName, Identity, Owner, SessionId},
    store::{JobKind, JobOrder},
};

impl Sessions {
    /// The jobs for a write that asks for `engine`. `None` stands for the default engine.
    pub(super) fn jobs_for(&self, engine: Option<EngineName>) -> Result<SummaryJobs> {
        Ok(SummaryJobs { summary: self.summary_job(self.summarizing.engines.choose(engine)?), later: None })
    }

    /// The jobs for a session that an agent is working in.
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
