//! The work after an answer has ended, however it has: updating the calibration, and recording the
//! conversation.

use serde_json::value::RawValue;
use tracing::Instrument;

use super::{answer::AnswerReader, calibration::Counting, fitting::Fitter};
use crate::{
    error::{Code, Error, Result},
    http::api::body::BodyBudget,
    model::{Charge, Time, TokenCounts},
    runtime::{cpu, metrics::METRICS},
    sessions::RecordedResponse,
    summarize::{ListSizes, Recording},
    text::Tokens,
    transcript::{Block, Message},
};

/// What is kept of a request until its answer has ended.
pub(super) struct AfterAnswer {
    pub fitter: Fitter,
    pub sent: ListSizes,
    pub recording: Recording,
    /// The counting that a second try assumed. It is kept only if that try is answered.
    pub trial_counting: Option<Counting>,
    /// Whether the request lets the provider drop some of its history.
    pub may_shorten: bool,
    /// The request's claim on memory. Recording keeps the messages in memory until it is done.
    pub memory: Option<BodyBudget>,
}

/// What has come of an answer.
#[derive(Default)]
struct AnswerOutcome {
    messages: Vec<Box<RawValue>>,
    tokens: Option<TokenCounts>,
    model: Option<String>,
    /// Whether the provider has read the prompt several times, so that `tokens` is the sum.
    has_passes: bool,
    overflowed: bool,
}

impl AfterAnswer {
    /// Starts the work on a task of its own. The future ends with that task, or when the database holds it
    /// up: the conversation's next request records all that is missing.
    pub fn start(self, reader: Option<&mut AnswerReader>) -> impl Future<Output = ()> + use<> {
        let answer = reader.map_or_else(AnswerOutcome::default, |reader| AnswerOutcome {
            messages: reader.messages(),
            tokens: reader.tokens(),
            model: reader.model.take(),
            has_passes: reader.has_passes,
            overflowed: reader.overflowed,
        });
        let proxy = self.fitter.proxy.clone();
        let owner = self.fitter.caller.owner.clone();
        let work = cpu::on_behalf_of(owner, async move {
            match self.finish(answer).await {
                // The session was deleted meanwhile, or its log has shown where it runs.
                Ok(()) | Err(Error { code: Code::Conflict | Code::Excluded, .. }) => {}
                Err(error) => {
                    METRICS.proxy_event("unrecorded");
                    tracing::error!(code = ?error.code, "a proxied conversation could not be recorded");
                }
            }
        });
        let task = proxy.app.summarizing.tasks.spawn(work.in_current_span());
        async move {
            tokio::select! {
                _ = task => {}
                () = proxy.until_stalled() => {}
            }
        }
    }

    async fn finish(self, mut answer: AnswerOutcome) -> Result<()> {
        let runs_tools = |message: Message| {
            message.blocks.iter().any(|block| matches!(block, Block::Call { awaits_result: false, .. }))
        };
        answer.messages.retain(|raw| {
            Message::read(raw, "").map(|message| answer.has_passes |= runs_tools(message)).is_ok()
        });
        let requested_model = self.fitter.request_session.metadata.get("model");
        let mut charge = None;
        let model = answer.model.take().or(requested_model.cloned()).unwrap_or_default();
        self.fitter.calibrate(|calibration| {
            calibration.counting = self.counting_after(&answer, calibration.counting);
            charge = answer.tokens.map(|tokens| {
                let saving = Some(calibration.cache_use.note(self.sent, tokens, &model));
                Charge { id: fastrand::i64(..), at: Some(Time::now()), model, tokens, saving }
            });
        });
        let Self { fitter: Fitter { proxy, request_session, .. }, recording, memory, .. } = self;
        let continuation = match &request_session.claim {
            Some(claim) => Some(claim.continuation(answer.messages.clone()).await?),
            None => None,
        };
        let response = RecordedResponse {
            metadata: Some(request_session.metadata),
            answer: answer.messages,
            charge,
            continuation,
        };
        let recorded = proxy.app.sessions.record(recording, response).await;
        drop((memory, request_session.claim));
        recorded
    }

    fn counting_after(&self, answer: &AnswerOutcome, mut counting: Counting) -> Counting {
        let is_answered = !answer.messages.is_empty();
        let budget = self.fitter.budget;
        match self.trial_counting {
            Some(harder) if is_answered => counting = harder,
            Some(_) => counting.refused = Some(self.sent.own),
            None if answer.overflowed => counting = counting.after_late_overflow(self.sent.own, budget),
            None => counting.refused = counting.refused.filter(|_| !is_answered),
        }
        match answer.tokens.filter(|_| !answer.has_passes && !answer.overflowed) {
            Some(tokens) => {
                counting.after_count(self.sent, Tokens(tokens.prompt() as usize), budget, self.may_shorten)
            }
            None => counting,
        }
    }
}
