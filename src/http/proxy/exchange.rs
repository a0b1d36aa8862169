//! One request and its answer: compact, ask, compact harder if need be, record.

use std::sync::Arc;

use axum::{
    body::Bytes,
    extract::Request,
    http::{HeaderValue, header, request::Parts},
    response::Response,
};
use serde_json::value::RawValue;
use tokio::task::JoinHandle;
use tracing::Instrument;

use super::{
    COMPACTED, Protocol, Proxy, SESSION, TOKEN_BUDGET,
    answer::Reading,
    relay::{self, Relay},
    request::{Asked, with_messages},
    session::{self, Named},
};
use crate::{
    engine::Options,
    error::{Code, Error, Result},
    http::{
        api::{
            body::{self, BodyBudget},
            limits::tokens,
        },
        server::Peer,
    },
    model::Identity,
    runtime::cpu,
    sessions::RecordedResponse,
    summarize::{CompactInput, Correction, Outcome, Recording, Scale},
    text::Tokens,
    transcript::{Block, Message},
};

/// No model's window is smaller, so a shorter prompt was refused for another reason.
const SMALLEST_WINDOW: Tokens = Tokens(4000);

/// How a session's provider counts, as far as its answers have shown.
#[derive(Clone, Copy, Default)]
pub(super) struct Learned {
    scale: Scale,
    /// From the first compaction on the scale only rises. If it fell, a list that was given up
    /// might fit again, and the prompt cache would be lost once more.
    only_rises: bool,
    /// The size of a second try that failed too. The next one must be smaller still.
    refused: Option<Tokens>,
}

/// A request with a conversation in it.
struct Exchange {
    proxy: Arc<Proxy>,
    caller: Identity,
    named: Named,
    budget: Tokens,
    /// Recording keeps the messages in memory until the answer has ended.
    _memory: Option<BodyBudget>,
}

/// What goes upstream.
struct Fitted {
    body: Bytes,
    is_compacted: bool,
    own_tokens: Tokens,
    recording: Option<Recording>,
}

pub(super) async fn run(
    proxy: &Arc<Proxy>,
    protocol: Protocol,
    peer: Peer,
    request: Request,
) -> Result<Response> {
    let (parts, body) = request.into_parts();
    let url = proxy.upstreams.url(protocol, &parts.uri)?;
    let (caller, budget) = (proxy.identify(&parts).await?, budget(proxy, &parts)?);
    if parts.headers.get(header::CONTENT_ENCODING).is_some_and(|encoding| encoding != "identity") {
        return Err(Error::new(
            Code::UnsupportedMediaType,
            "`Content-Encoding` must be gzip, deflate, br or zstd",
        ));
    }
    let body = Bytes::from(body::read(Request::from_parts(parts.clone(), body)).await?);
    let read = async || {
        let body = body.clone();
        cpu::over(body.len() / 64, move || Asked::read(&body, protocol)).await
    };
    let ask = async |body| proxy.upstreams.ask(url.clone(), &parts, body, &peer).await;
    let asked = read().await?;
    let named = match &asked {
        Some(asked) => session::of(proxy, &caller, &parts.headers, asked).await?,
        None => None,
    };
    let Some((asked, named)) = asked.zip(named) else {
        return Ok(relay::unread(ask(body.clone()).await?, peer));
    };

    let caller = Identity { session: Some(named.session.clone()), ..caller };
    let exchange =
        Exchange { proxy: proxy.clone(), caller, named, budget, _memory: parts.extensions.get().cloned() };
    let mut fitted =
        match (exchange.fit(&body, asked, exchange.learned().scale).await, exchange.learned().scale) {
            // The provider has the last word on what was only inferred from its earlier counts.
            (Err(error), scale) if error.code == Code::CannotFit && scale != Scale::default() => {
                exchange.learn(Learned::default());
                exchange.fit(&body, read().await?.ok_or(error)?, Scale::default()).await?
            }
            (fitted, _) => fitted?,
        };
    let mut relay =
        ask(fitted.body.clone()).await.map(|answer| Relay::new(answer, peer.clone(), Some(protocol)));
    let mut on_trial = None;
    if let Ok(first) = &mut relay
        && first.overflows(protocol).await
        && let Some(asked) = read().await?
        && let harder = exchange.after_overflow(fitted.own_tokens)
        && let Ok(smaller) = exchange.fit(&body, asked, harder.scale).await
    {
        (fitted, on_trial) = (smaller, Some(harder));
        relay = ask(fitted.body.clone()).await.map(|answer| Relay::new(answer, peer.clone(), Some(protocol)));
    }

    let session =
        HeaderValue::from_bytes(exchange.named.session.as_str().as_bytes()).map_err(Error::internal)?;
    let Fitted { is_compacted, own_tokens, recording, .. } = fitted;
    let epilogue = Epilogue { exchange, is_compacted, own_tokens, recording, on_trial };
    let mut response = match relay {
        Ok(relay) => relay.respond(Some(epilogue)),
        Err(error) => {
            let _ = epilogue.start(None).await;
            protocol.refusal(error)
        }
    };
    response.headers_mut().insert(SESSION, session);
    response
        .headers_mut()
        .insert(COMPACTED, HeaderValue::from_static(if is_compacted { "true" } else { "false" }));
    Ok(response)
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

impl Exchange {
    fn learned(&self) -> Learned {
        self.proxy.learned.get(&(self.caller.owner.clone(), self.named.session.clone())).unwrap_or_default()
    }

    fn learn(&self, learned: Learned) {
        self.proxy.learned.insert((self.caller.owner.clone(), self.named.session.clone()), learned);
    }

    /// With it the budget holds two thirds of what was `sent`.
    fn after_overflow(&self, sent: Tokens) -> Learned {
        let sent = self.learned().refused.map_or(sent, |refused| refused.min(sent));
        Learned { scale: Scale::stretching(sent * 2 / 3, self.budget), only_rises: true, refused: None }
    }

    async fn fit(&self, body: &Bytes, asked: Asked, scale: Scale) -> Result<Fitted> {
        let (app, settings) = (&self.proxy.app, &self.proxy.app.settings.proxy);
        let input = CompactInput {
            owner: self.caller.owner.clone(),
            session: self.named.session.clone(),
            messages: asked.messages,
            unrepaired: asked.unrepaired,
            token_budget: self.budget,
            target_tokens: None,
            system: asked.system,
            tools: asked.tools,
            correction: Correction::Scaled(scale),
            pinned: None,
            clear_results: settings.clear_results,
            prepare: settings.prepare,
            fallback: settings.fallback,
            record: Some(self.named.guard.clone()),
            forgives: true,
            dry_run: false,
        };
        let outcome = app.compositions.compact.run(self.caller.clone(), Options::default(), input).await;
        let compacted = match outcome.map_err(|error| self.reworded(error))? {
            Outcome::Done(compacted) => compacted,
            Outcome::Estimate { .. } => return Err(Error::internal("a compaction gave only an estimate")),
        };
        let body = if compacted.compacted {
            with_messages(body, asked.list, &compacted.messages)?
        } else {
            body.clone()
        };
        Ok(Fitted {
            body,
            is_compacted: compacted.compacted,
            own_tokens: compacted.own_tokens,
            recording: compacted.recording,
        })
    }

    async fn record(
        &self,
        recording: Recording,
        answer: Vec<Box<RawValue>>,
        tokens: Option<[Tokens; 2]>,
    ) -> Result<()> {
        let continuation = match &self.named.claim {
            Some(claim) => Some(claim.continuation(answer.clone()).await?),
            None => None,
        };
        let response =
            RecordedResponse { metadata: Some(self.named.metadata.clone()), answer, tokens, continuation };
        self.proxy.app.sessions.record(recording, response).await
    }

    fn reworded(&self, error: Error) -> Error {
        let Some(least) = error.minimum_tokens else { return error };
        let detail = format!(
            "prompt is too long: {least} tokens > {} maximum. recap cannot shorten the system prompt, the tools or \
             the last user message; raise `{TOKEN_BUDGET}` or RECAP_PROXY_TOKEN_BUDGET",
            self.budget
        );
        Error { detail, ..error }
    }
}

/// What is left to do when the answer has ended, however it has.
pub(super) struct Epilogue {
    exchange: Exchange,
    is_compacted: bool,
    own_tokens: Tokens,
    recording: Option<Recording>,
    /// What a second try assumed. It holds only if that try is answered.
    on_trial: Option<Learned>,
}

impl Epilogue {
    /// It goes on if the client hangs up. If it fails, the conversation's next request records all that is missing.
    pub fn start(self, mut reading: Option<&mut Reading>) -> JoinHandle<()> {
        let Self { exchange, is_compacted, own_tokens, recording, on_trial } = self;
        let mut answer = reading.as_mut().map(|reading| reading.messages()).unwrap_or_default();
        let (tokens, overflowed) =
            reading.map_or((None, false), |reading| (reading.tokens(), reading.overflowed));
        let (app, owner) = (exchange.proxy.app.clone(), exchange.caller.owner.clone());
        let work = cpu::on_behalf_of(owner, async move {
            let mut ran_tools = false;
            answer.retain(|raw| {
                Message::read(raw, "").map(|message| ran_tools |= runs_tools(&message)).is_ok()
            });
            let mut learned = match on_trial {
                Some(harder) if !answer.is_empty() => harder,
                Some(_) => Learned { refused: Some(own_tokens), ..exchange.learned() },
                None if overflowed && own_tokens > SMALLEST_WINDOW => exchange.after_overflow(own_tokens),
                None if answer.is_empty() => exchange.learned(),
                None => Learned { refused: None, ..exchange.learned() },
            };
            // A provider that runs tools reads the prompt several times, and reports the sum.
            if let Some([input, _]) = tokens.filter(|_| !ran_tools && !overflowed) {
                // The next messages may cost it a little more than these.
                let input = if input > own_tokens { input * 103 / 100 } else { input };
                learned.only_rises |= is_compacted;
                let least = if learned.only_rises { learned.scale } else { Scale::default() };
                learned.scale = least.raised(own_tokens, input);
            }
            exchange.learn(learned);
            let Some(recording) = recording else { return };
            match exchange.record(recording, answer, tokens).await {
                // The session was deleted meanwhile.
                Ok(()) | Err(Error { code: Code::Conflict, .. }) => {}
                Err(error) => {
                    tracing::error!(code = ?error.code, "a proxied conversation could not be recorded")
                }
            }
        });
        app.summarizing.tasks.spawn(work.in_current_span())
    }
}

fn runs_tools(message: &Message) -> bool {
    message.blocks.iter().any(|block| matches!(block, Block::Call { awaits_result: false, .. }))
}
