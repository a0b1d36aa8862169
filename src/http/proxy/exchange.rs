//! One proxied request and its answer: compacting or skipping it, sending it upstream, and retrying a refusal
//! that recap can cure.

use std::sync::Arc;

use axum::{
    body::Bytes,
    extract::Request,
    http::{HeaderValue, header, request::Parts},
    response::Response,
};
use reqwest::Url;

use super::{
    after_answer::AfterAnswer,
    calibration::{Calibration, Counting},
    fitting::{Fitted, Fitter},
    headers::{COMPACTED, SESSION, TOKEN_BUDGET},
    protocol::Protocol,
    relay::{self, Refusal, Relay},
    request::{BodyLayout, ClientBody},
    session,
    skip::Skip,
    state::Proxy,
};
use crate::{
    error::{Code, Error, Result},
    http::{
        api::{body, limits::tokens},
        peer::Peer,
    },
    model::Identity,
    runtime::metrics::METRICS,
    text::Tokens,
    transcript::drop_thinking,
};

/// Which of the provider's routes a request is for.
#[derive(Clone, Copy)]
pub(super) struct Route {
    pub protocol: Protocol,
    /// Whether the route only counts tokens. The list is then compacted as it would be, and not recorded.
    pub only_counts: bool,
}

/// Where a request goes, and whom its answer goes to.
struct Call {
    proxy: Arc<Proxy>,
    url: Url,
    parts: Parts,
    peer: Peer,
    sent: ClientBody,
}

/// A request with a whole conversation in it.
struct Exchange {
    call: Call,
    route: Route,
    layout: BodyLayout,
    /// `None` if the request's session could not be found.
    fitter: Option<Fitter>,
    fitted: Fitted,
    calibration: Calibration,
    /// The counting that the try after an overflow assumes.
    trial_counting: Option<Counting>,
}

pub(super) async fn run(proxy: Arc<Proxy>, route: Route, peer: Peer, request: Request) -> Result<Response> {
    let (parts, body) = request.into_parts();
    let url = proxy.upstreams.url(route.protocol, &parts.uri)?;
    let caller = proxy.identify(&parts).await?;
    let budget = budget(&proxy, &parts)?;
    if parts.headers.get(header::CONTENT_ENCODING).is_some_and(|encoding| encoding != "identity") {
        return Err(Error::new(
            Code::UnsupportedMediaType,
            "`Content-Encoding` must be gzip, deflate, br or zstd",
        ));
    }
    let body = Bytes::from(body::read(Request::from_parts(parts.clone(), body)).await?);
    let call =
        Call { proxy: proxy.clone(), url, parts, peer, sent: ClientBody { body, protocol: route.protocol } };
    if call.sent.is_excluded(&proxy.app.sessions.exclusions) {
        return Ok(call.pass(|response| Skip::Excluded.report(response)).await);
    }
    let request = match call.sent.read().await {
        Ok(request) => request,
        Err(skip) => return Ok(call.pass(|response| skip.report(response)).await),
    };

    let layout = request.layout.clone();
    let request_session = async { Ok(session::of(&proxy, &caller, &call.parts.headers, &request).await?) };
    let (fitter, fitted) = match proxy.or_skip(request_session).await {
        Ok(None) => return Ok(call.pass(mark_as_side_request).await),
        Ok(Some(request_session)) => {
            let caller = Identity { session: Some(request_session.session.clone()), ..caller };
            let fitter = Fitter { proxy, caller, request_session, budget };
            let has_tools = request.has_tools();
            fitter.calibrate(|calibration| calibration.has_tools |= has_tools);
            let fitted = fitter.fit_or_skip(&call.sent, request).await;
            (Some(fitter), fitted)
        }
        Err(skip) => (None, Fitted { skip: Some(skip), ..Fitted::default() }),
    };
    let calibration = fitter.as_ref().map(Fitter::calibration).unwrap_or_default();
    let mut exchange = Exchange { call, route, layout, fitter, fitted, calibration, trial_counting: None };
    let relay = exchange.send_with_retries().await;
    exchange.respond(relay).await
}

fn budget(proxy: &Proxy, request: &Parts) -> Result<Tokens> {
    let Some(given) = request.headers.get(TOKEN_BUDGET) else {
        return Ok(Tokens(proxy.app.settings.proxy.token_budget as usize));
    };
    let number = given.to_str().ok().and_then(|given| given.trim().parse().ok());
    tokens(
        Tokens(number.ok_or_else(|| Error::invalid(format!("`{TOKEN_BUDGET}` must be a whole number")))?),
        TOKEN_BUDGET,
    )
}

fn mark_as_side_request(response: &mut Response) {
    METRICS.proxy_event("side_request");
    response.headers_mut().insert("x-recap-side-request", HeaderValue::from_static("true"));
}

impl Call {
    async fn send(&self, body: Bytes) -> Result<reqwest::Response> {
        self.proxy.upstreams.send_json(self.url.clone(), &self.parts, body, &self.peer).await
    }

    /// Sends the request as it came, and hands its answer on unread.
    async fn pass(self, mark: impl FnOnce(&mut Response)) -> Response {
        let mut response = match self.send(self.sent.body.clone()).await {
            Ok(answer) => relay::pass_through(answer, self.peer),
            Err(error) => self.sent.protocol.error_response(error),
        };
        mark(&mut response);
        response
    }
}

impl Exchange {
    /// Sends the request upstream. Each kind of refusal gets one more try at most.
    async fn send_with_retries(&mut self) -> Result<Relay> {
        let (mut has_shortened, mut has_dropped_thinking) = (false, false);
        loop {
            self.calibration.note_list(self.fitted.sizes.splice, self.layout.messages);
            let asks_usage = self.asks_usage();
            let answer = self.call.send(self.body(asks_usage).await?).await?;
            let mut relay = Relay::new(answer, self.call.peer.clone(), Some(self.route.protocol), asks_usage);
            // Thinking may be stale through a splice of ours, which a skipped request undoes.
            let may_be_stale = self.calibration.was_spliced || self.fitted.skip.is_some();
            match relay.refusal(self.route.protocol).await {
                Some(Refusal::Overflow)
                    if !has_shortened && !self.route.only_counts && self.shorten().await =>
                {
                    has_shortened = true
                }
                Some(Refusal::Thinking) if !has_dropped_thinking && may_be_stale => {
                    (self.calibration.stale_thinking, has_dropped_thinking) =
                        (Some(self.layout.messages), true);
                }
                Some(Refusal::StreamOptions) if asks_usage => self.calibration.refuses_usage = true,
                _ => return Ok(relay),
            }
        }
    }

    /// Whether to ask for usage. A chat stream has no count unless it is asked for, and one is needed only as
    /// the budget comes near.
    fn asks_usage(&self) -> bool {
        let is_near =
            |fitter: &Fitter| self.fitted.sizes.own * 4 > fitter.budget || self.fitted.messages.is_some();
        self.layout.streams_without_usage
            && !self.calibration.refuses_usage
            && self.fitted.skip.is_none()
            && self.fitter.as_ref().is_some_and(is_near)
    }

    async fn body(&self, asks_usage: bool) -> Result<Bytes> {
        let Some(stale) = self.calibration.stale_thinking else {
            return self.layout.write(&self.call.sent.body, self.fitted.messages.as_deref(), asks_usage);
        };
        let mut messages = match &self.fitted.messages {
            Some(messages) => messages.clone(),
            None => self
                .call
                .sent
                .read_again()
                .await
                .map(|request| request.unrepaired.unwrap_or(request.messages))?,
        };
        // Both lists end with the same messages.
        let stale = messages.len().saturating_sub(self.layout.messages - stale);
        drop_thinking(&mut messages, stale);
        self.layout.write(&self.call.sent.body, Some(&messages), asks_usage)
    }

    /// Compacts further after an overflow, and returns whether there is a shorter list to try.
    async fn shorten(&mut self) -> bool {
        let Some(fitter) = self.fitter.as_ref().filter(|_| self.fitted.recording.is_some()) else {
            return false;
        };
        let Ok((shorter, counting)) = fitter.fit_after_overflow(&self.call.sent, self.fitted.sizes.own).await
        else {
            return false;
        };
        METRICS.proxy_event("overflow");
        (self.fitted, self.trial_counting) = (shorter, Some(counting));
        true
    }

    async fn respond(self, relay: Result<Relay>) -> Result<Response> {
        let Self { call, route, layout, fitter, fitted, calibration, trial_counting } = self;
        let session = fitter
            .as_ref()
            .map(|fitter| HeaderValue::from_bytes(fitter.request_session.session.as_str().as_bytes()));
        let is_compacted = fitted.messages.is_some();
        let cannot_store = (!is_compacted && call.proxy.is_stalled()).then_some(Skip::Database);
        let fitter = fitter.filter(|_| !route.only_counts);
        if let Some(fitter) = &fitter {
            fitter.calibrate(|stored| {
                *stored =
                    Calibration { counting: stored.counting, cache_use: stored.cache_use, ..calibration }
            });
        }
        let after_answer = fitter.zip(fitted.recording).map(|(fitter, recording)| AfterAnswer {
            fitter,
            sent: fitted.sizes,
            recording,
            trial_counting,
            may_shorten: layout.lets_provider_shorten,
            memory: call.parts.extensions.get().cloned(),
        });
        let mut response = match (relay, after_answer) {
            (Ok(relay), after_answer) => relay.respond(after_answer),
            (Err(error), Some(after_answer)) => {
                after_answer.start(None).await;
                route.protocol.error_response(error)
            }
            (Err(error), None) => route.protocol.error_response(error),
        };
        fitted.skip.or(cannot_store).into_iter().for_each(|skip| skip.report(&mut response));
        let headers = response.headers_mut();
        headers.extend(
            session.and_then(Result::ok).map(|session| (header::HeaderName::from_static(SESSION), session)),
        );
        headers.insert(COMPACTED, HeaderValue::from_static(if is_compacted { "true" } else { "false" }));
        Ok(response)
    }
}
