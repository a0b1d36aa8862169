//! Bringing one request of a session within its budget.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use serde_json::value::RawValue;

use super::{
    calibration::{Calibration, Counting},
    request::{ClientBody, ConversationRequest},
    session::RequestSession,
    skip::Skip,
    state::Proxy,
};
use crate::{
    engine::Options,
    error::{Code, Error, Result},
    model::Identity,
    runtime::metrics::METRICS,
    summarize::{CompactInput, Correction, ListSizes, Outcome, Recording, TokenScale},
    text::Tokens,
};

/// How long a request waits for its summary. The work goes on, and a later request finds it done.
const MAX_WAIT: Duration = Duration::from_secs(20);
/// How long a request waits for its summary if the model has failed lately.
const MAX_WAIT_AFTER_FAILURE: Duration = Duration::from_secs(1);
const FAILURE_REMEMBERED: Duration = Duration::from_secs(60);
/// A budget that every list fits.
const NO_BUDGET: Tokens = Tokens(u32::MAX as usize);

/// Fits one request into its budget, by its session's calibration.
pub(super) struct Fitter {
    pub proxy: Arc<Proxy>,
    pub caller: Identity,
    pub request_session: RequestSession,
    pub budget: Tokens,
}

/// The list that goes upstream.
#[derive(Default)]
pub(super) struct Fitted {
    /// The compacted messages. `None` if the client's own are sent.
    pub messages: Option<Vec<Box<RawValue>>>,
    pub sizes: ListSizes,
    pub recording: Option<Recording>,
    pub skip: Option<Skip>,
}

impl Fitter {
    pub fn calibration(&self) -> Calibration {
        self.proxy.calibrations.get(&self.caller.owner, &self.request_session.session)
    }

    pub fn calibrate(&self, change: impl FnOnce(&mut Calibration)) {
        let mut calibration = self.calibration();
        change(&mut calibration);
        self.proxy.calibrations.set(&self.caller.owner, &self.request_session.session, calibration);
    }

    /// The compacted list, or else the client's own, which is still recorded if that can be done.
    pub async fn fit_or_skip(&self, sent: &ClientBody, request: ConversationRequest) -> Fitted {
        let has_failed = self.calibration().model_failed.is_some_and(|at| at.elapsed() < FAILURE_REMEMBERED);
        let max_wait = if has_failed { MAX_WAIT_AFTER_FAILURE } else { MAX_WAIT };
        let fit = async {
            Ok(tokio::time::timeout(max_wait, self.fit(sent, request)).await.map_err(|_| Skip::Model)??)
        };
        let skip = match self.proxy.or_skip(fit).await {
            Ok(fitted) => return fitted,
            Err(Skip::Database) => return Fitted { skip: Some(Skip::Database), ..Fitted::default() },
            Err(skip) => skip,
        };
        if skip == Skip::Model {
            self.calibrate(|calibration| calibration.model_failed = Some(Instant::now()));
        }
        let whole =
            async { Ok(self.compact(sent.read_again().await?, NO_BUDGET, TokenScale::default()).await?) };
        Fitted { skip: Some(skip), ..self.proxy.or_skip(whole).await.unwrap_or_default() }
    }

    async fn fit(&self, sent: &ClientBody, request: ConversationRequest) -> Result<Fitted> {
        let scale = self.calibration().counting.scale;
        let fitted = match self.compact(request, self.budget, scale).await {
            // The provider has the last word on what was only inferred from its earlier counts.
            Err(error) if error.code == Code::CannotFit && scale != TokenScale::default() => {
                self.calibrate(|calibration| calibration.counting = Counting::default());
                self.compact(sent.read_again().await?, self.budget, TokenScale::default()).await?
            }
            fitted => fitted?,
        };
        if fitted.messages.is_some() && fitted.sizes.fixed * 2 > self.budget {
            self.warn_of_budget(fitted.sizes.fixed);
        }
        Ok(fitted)
    }

    /// Compacts again after an overflow of `refused` tokens, and returns a shorter list with the counting
    /// that gives it. The provider has refused the request as it is, so this waits for a summary however long
    /// it takes.
    pub async fn fit_after_overflow(
        &self,
        sent: &ClientBody,
        refused: Tokens,
    ) -> Result<(Fitted, Counting), Skip> {
        let fit = async |own: Tokens| {
            let counting = Counting::limited_to(own, self.budget);
            let fitted = self.compact(sent.read_again().await?, self.budget, counting.scale).await?;
            Ok::<_, Error>((fitted, counting))
        };
        let own = self.calibration().counting.size_after_overflow(refused).min(self.budget);
        let harder = async {
            match fit(own).await {
                // Most of it cannot be compacted, so the rest gives up half.
                Err(Error { minimum_tokens: Some(least), .. }) => {
                    let least = TokenScale::stretching(own, self.budget).ours(Tokens(least));
                    Ok(fit((least + refused) / 2).await?)
                }
                fitted => Ok(fitted?),
            }
        };
        let (fitted, counting) = self.proxy.or_skip(harder).await?;
        if fitted.sizes.own < refused { Ok((fitted, counting)) } else { Err(Skip::TooLarge) }
    }

    async fn compact(
        &self,
        request: ConversationRequest,
        token_budget: Tokens,
        scale: TokenScale,
    ) -> Result<Fitted> {
        let app = &self.proxy.app;
        let settings = &self.proxy.app.settings.proxy;
        let input = CompactInput {
            owner: self.caller.owner.clone(),
            session: self.request_session.session.clone(),
            messages: request.messages,
            unrepaired: request.unrepaired,
            token_budget,
            target_tokens: None,
            system: request.system,
            tools: request.tools,
            correction: Correction::Scaled(scale),
            pinned: None,
            clear_results: settings.clear_results,
            prepare: settings.prepare,
            fallback: settings.fallback,
            record: Some(self.request_session.guard.clone()),
            is_proxied: true,
            dry_run: false,
        };
        let outcome = app.compositions.compact.run(self.caller.clone(), Options::default(), input).await;
        let outcome = outcome
            .inspect_err(|error| tracing::warn!(code = ?error.code, "the proxy cannot compact a request"));
        let Outcome::Done(done) = outcome? else {
            return Err(Error::internal("a compaction gave only an estimate"));
        };
        Ok(Fitted {
            messages: done.compacted.then_some(done.messages),
            sizes: done.sizes,
            recording: done.recording,
            skip: None,
        })
    }

    fn warn_of_budget(&self, fixed: Tokens) {
        METRICS.proxy_event("tight_budget");
        if !self.calibration().was_warned_of_budget {
            self.calibrate(|calibration| calibration.was_warned_of_budget = true);
            tracing::warn!(
                fixed = fixed.0,
                budget = self.budget.0,
                "a session's system prompt, tools and rule files take over half of its budget, so it is compacted \
                 often and keeps little; raise RECAP_PROXY_TOKEN_BUDGET or X-Token-Budget"
            );
        }
    }
}
