//! Handing an upstream's answer on as it arrives. Nothing is read ahead of the client, but for one chunk.

use std::{collections::VecDeque, io, time::Duration};

use axum::{
    body::{Body, Bytes},
    http::header,
    response::Response,
};
use futures_util::stream;

use super::{
    Protocol,
    answer::{Progress, Reading},
    exchange::Epilogue,
    upstream::end_to_end,
};
use crate::{http::server::Peer, llm::is_overflow};

/// The Responses API reports an overflow within its stream, right after announcing it.
const WAIT_FOR_OVERFLOW: Duration = Duration::from_millis(250);
const LONGEST_ERROR: usize = 1 << 20;

/// Dropping it ends the upstream call.
pub(super) struct Relay {
    upstream: reqwest::Response,
    peer: Peer,
    /// What has come and is not handed on yet. `None` is the end.
    ahead: VecDeque<io::Result<Option<Bytes>>>,
    is_stream: bool,
    reading: Option<Reading>,
    epilogue: Option<Epilogue>,
}

pub(super) fn unread(upstream: reqwest::Response, peer: Peer) -> Response {
    Relay::new(upstream, peer, None).respond(None)
}

impl Relay {
    /// With a `protocol`, a successful answer is read too.
    pub fn new(upstream: reqwest::Response, peer: Peer, protocol: Option<Protocol>) -> Self {
        let kind = upstream.headers().get(header::CONTENT_TYPE).and_then(|kind| kind.to_str().ok());
        // ChatGPT's backend gives its streams no type.
        let is_stream = kind.is_none_or(|kind| kind.starts_with("text/event-stream"));
        let reading = protocol
            .filter(|_| upstream.status().is_success())
            .map(|protocol| Reading::new(protocol, is_stream));
        Self { upstream, peer, ahead: VecDeque::new(), is_stream, reading, epilogue: None }
    }

    /// Says whether more may come.
    async fn read_ahead(&mut self) -> bool {
        if matches!(self.ahead.back(), Some(Err(_) | Ok(None))) {
            return false;
        }
        let next = tokio::select! {
            chunk = self.upstream.chunk() => chunk.map_err(|_| io::Error::other("the upstream broke off")),
            () = self.peer.hangs_up() => Err(io::Error::other("the client hung up")),
        };
        match (&mut self.reading, &next) {
            (Some(reading), Ok(Some(bytes))) => reading.read(bytes),
            (Some(reading), Ok(None)) => reading.end(),
            _ => {}
        }
        self.ahead.push_back(next);
        matches!(self.ahead.back(), Some(Ok(Some(_))))
    }

    fn bytes_ahead(&self) -> impl Iterator<Item = &[u8]> {
        self.ahead.iter().flatten().flatten().map(AsRef::as_ref)
    }

    /// Whether the upstream says that the prompt is too long. What it takes to see that is kept for the client.
    pub async fn overflows(&mut self, protocol: Protocol) -> bool {
        let status = self.upstream.status();
        if status.is_client_error() {
            while self.bytes_ahead().map(<[u8]>::len).sum::<usize>() < LONGEST_ERROR
                && self.read_ahead().await
            {}
            return is_overflow(status.as_u16(), &self.bytes_ahead().collect::<Vec<_>>().concat());
        } else if protocol == Protocol::Responses && self.is_stream {
            let is_announced = |relay: &Self| {
                relay.reading.as_ref().is_some_and(|reading| reading.progress == Progress::Announced)
            };
            let _ = tokio::time::timeout(WAIT_FOR_OVERFLOW, async {
                while is_announced(self) && self.read_ahead().await {}
            })
            .await;
        }
        self.reading.as_ref().is_some_and(|reading| reading.overflowed)
    }

    async fn next(&mut self) -> Option<io::Result<Bytes>> {
        // Which chunk of a whole answer is the last shows only when the next is asked for.
        let wanted = if self.is_stream || self.epilogue.is_none() { 1 } else { 2 };
        while self.ahead.len() < wanted && self.read_ahead().await {}
        let has_ended = self.reading.as_ref().is_some_and(|reading| reading.progress == Progress::Ended)
            || matches!(self.ahead.back(), Some(Err(_) | Ok(None)));
        if let Some(epilogue) = self.epilogue.take_if(|_| has_ended) {
            let _ = epilogue.start(self.reading.as_mut()).await;
        }
        if matches!(self.ahead.front(), Some(Err(_))) {
            // An error ends the connection at once, so what came before must be sent first.
            tokio::task::yield_now().await;
        }
        self.ahead.pop_front()?.transpose()
    }

    pub fn respond(mut self, epilogue: Option<Epilogue>) -> Response {
        let (status, headers) = (self.upstream.status(), end_to_end(self.upstream.headers()));
        self.epilogue = epilogue;
        let chunks = stream::unfold(self, async |mut relay| Some((relay.next().await?, relay)));
        let mut response = Response::new(Body::from_stream(chunks));
        (*response.status_mut(), *response.headers_mut()) = (status, headers);
        response
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        drop(self.epilogue.take().map(|epilogue| epilogue.start(self.reading.as_mut())));
    }
}
