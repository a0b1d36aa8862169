//! Relaying an upstream's response to the client as it arrives. At most one chunk is read ahead of the
//! client.

use std::{collections::VecDeque, io, time::Duration};

use axum::{
    body::{Body, Bytes},
    http::header,
    response::Response,
};
use futures_util::stream;

use super::{
    Protocol,
    after_answer::AfterAnswer,
    answer::{AnswerProgress, AnswerReader},
    upstream::end_to_end,
    usage_filter::UsageFilter,
};
use crate::{http::peer::Peer, llm::is_overflow};

/// How long the start of a stream is held. The Responses API reports an overflow within its stream, right
/// after announcing it.
const WAIT_FOR_OVERFLOW: Duration = Duration::from_millis(250);
const MAX_ERROR_BYTES: usize = 1 << 20;

/// An error of the upstream's that another request may cure.
pub(super) enum Refusal {
    Overflow,
    /// A thinking block's signature does not fit what precedes it.
    Thinking,
    StreamOptions,
}

/// An upstream's response on its way to the client. Dropping it ends the upstream call.
pub(super) struct Relay {
    upstream: reqwest::Response,
    peer: Peer,
    /// The chunks that have arrived and are not handed on yet. `None` is the end.
    ahead: VecDeque<io::Result<Option<Bytes>>>,
    is_stream: bool,
    reader: Option<AnswerReader>,
    usage_filter: Option<UsageFilter>,
    after_answer: Option<AfterAnswer>,
}

/// Relays a response without parsing it.
pub(super) fn pass_through(upstream: reqwest::Response, peer: Peer) -> Response {
    Relay::new(upstream, peer, None, false).respond(None)
}

impl Relay {
    /// With a `protocol`, a successful answer is read too. If it `hides_usage`, a stream loses its count.
    pub fn new(
        upstream: reqwest::Response,
        peer: Peer,
        protocol: Option<Protocol>,
        hides_usage: bool,
    ) -> Self {
        let kind = upstream.headers().get(header::CONTENT_TYPE).and_then(|kind| kind.to_str().ok());
        // ChatGPT's backend gives its streams no type.
        let is_stream = kind.is_none_or(|kind| kind.starts_with("text/event-stream"));
        let reader = protocol
            .filter(|_| upstream.status().is_success())
            .map(|protocol| AnswerReader::new(protocol, is_stream));
        let usage_filter = (hides_usage && is_stream && reader.is_some()).then(UsageFilter::default);
        Self { upstream, peer, ahead: VecDeque::new(), is_stream, reader, usage_filter, after_answer: None }
    }

    /// Reads one more chunk, and returns whether more may come.
    async fn read_ahead(&mut self) -> bool {
        if matches!(self.ahead.back(), Some(Err(_) | Ok(None))) {
            return false;
        }
        let next = tokio::select! {
            chunk = self.upstream.chunk() => chunk.map_err(|_| io::Error::other("the upstream broke off")),
            () = self.peer.hangs_up() => Err(io::Error::other("the client hung up")),
        };
        match (&mut self.reader, &next) {
            (Some(reader), Ok(Some(bytes))) => reader.read(bytes),
            (Some(reader), Ok(None)) => reader.end(),
            _ => {}
        }
        match (&mut self.usage_filter, next) {
            (Some(filter), Ok(Some(bytes))) => self.ahead.push_back(Ok(Some(filter.pass(&bytes)))),
            (Some(filter), end) => self.ahead.extend([Ok(Some(filter.finish())), end]),
            (None, next) => self.ahead.push_back(next),
        }
        matches!(self.ahead.back(), Some(Ok(Some(_))))
    }

    fn bytes_ahead(&self) -> impl Iterator<Item = &[u8]> {
        self.ahead.iter().flatten().flatten().map(AsRef::as_ref)
    }

    /// Reads far enough to tell whether the response is a refusal that a retry may cure. What was read is
    /// kept for the client.
    pub async fn refusal(&mut self, protocol: Protocol) -> Option<Refusal> {
        let status = self.upstream.status();
        if status.is_client_error() || status.is_server_error() {
            while self.bytes_ahead().map(<[u8]>::len).sum::<usize>() < MAX_ERROR_BYTES
                && self.read_ahead().await
            {}
            let error = self.bytes_ahead().collect::<Vec<_>>().concat();
            let words = String::from_utf8_lossy(&error);
            return match status.as_u16() {
                400 if words.contains("thinking")
                    && ["signature", "block_binding"].iter().any(|word| words.contains(word)) =>
                {
                    Some(Refusal::Thinking)
                }
                status if is_overflow(status, &error) => Some(Refusal::Overflow),
                400 | 422 if words.contains("stream_options") || words.contains("include_usage") => {
                    Some(Refusal::StreamOptions)
                }
                _ => None,
            };
        } else if protocol == Protocol::Responses && self.is_stream {
            let is_announced = |relay: &Self| {
                relay.reader.as_ref().is_some_and(|reader| reader.progress == AnswerProgress::Announced)
            };
            let _ = tokio::time::timeout(WAIT_FOR_OVERFLOW, async {
                while is_announced(self) && self.read_ahead().await {}
            })
            .await;
        }
        self.reader.as_ref().is_some_and(|reader| reader.overflowed).then_some(Refusal::Overflow)
    }

    async fn next(&mut self) -> Option<io::Result<Bytes>> {
        // Which chunk of a whole answer is the last shows only when the next is asked for.
        let wanted = if self.is_stream || self.after_answer.is_none() { 1 } else { 2 };
        while self.ahead.len() < wanted && self.read_ahead().await {}
        let has_ended = self.reader.as_ref().is_some_and(|reader| reader.progress == AnswerProgress::Ended)
            || matches!(self.ahead.back(), Some(Err(_) | Ok(None)));
        if let Some(after_answer) = self.after_answer.take_if(|_| has_ended) {
            after_answer.start(self.reader.as_mut()).await;
        }
        if matches!(self.ahead.front(), Some(Err(_))) {
            // An error ends the connection at once, so what came before must be sent first.
            tokio::task::yield_now().await;
        }
        self.ahead.pop_front()?.transpose()
    }

    pub fn respond(mut self, after_answer: Option<AfterAnswer>) -> Response {
        let status = self.upstream.status();
        let mut headers = end_to_end(self.upstream.headers());
        if self.usage_filter.is_some() {
            headers.remove(header::CONTENT_LENGTH);
        }
        self.after_answer = after_answer;
        let chunks = stream::unfold(self, async |mut relay| Some((relay.next().await?, relay)));
        let mut response = Response::new(Body::from_stream(chunks));
        (*response.status_mut(), *response.headers_mut()) = (status, headers);
        response
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        drop(self.after_answer.take().map(|after_answer| after_answer.start(self.reader.as_mut())));
    }
}
