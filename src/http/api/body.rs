//! Receiving a request's body within the limits on its size, its pace and the server's memory.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use axum::{
    body::{BodyDataStream, HttpBody},
    extract::Request,
};
use futures_util::StreamExt;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::{Instant, timeout, timeout_at},
};

use crate::error::{Code, Error, Result};

const BODY_LIMIT: usize = 64 << 20;
/// Bodies up to this size never wait for large ones. The limit on requests bounds them.
const SMALL_BODY: usize = 64 << 10;
const MIN_BYTES_PER_SECOND: f64 = 65_536.0;
const MAX_DRAIN: Duration = Duration::from_secs(5);

/// One request's claim on the memory for bodies. It is held until the request is answered.
#[derive(Clone)]
pub struct BodyBudget {
    /// The server's memory for bodies, at one permit a byte.
    budget: Arc<Semaphore>,
    max_wait: Duration,
    held: Arc<Mutex<Vec<OwnedSemaphorePermit>>>,
}

impl BodyBudget {
    pub fn new(budget: Arc<Semaphore>, max_wait: Duration) -> Self {
        Self { budget, max_wait, held: Arc::default() }
    }

    /// Claims memory for `bytes`. They are claimed as they arrive, so a client cannot hold memory that it
    /// does not send.
    fn claim(&self, bytes: usize) -> Result<()> {
        let mut held = self.held.lock().expect("no panic under this lock");
        let Ok(permit) = self.budget.clone().try_acquire_many_owned(bytes as u32) else {
            // Release the claim at once, so that the other large bodies can finish.
            held.clear();
            let detail = "too many large requests are under way; try again shortly";
            return Err(Error::new(Code::Overloaded, detail).retry_after(Duration::from_secs(1)));
        };
        match held.first_mut() {
            Some(earlier) => earlier.merge(permit),
            None => held.push(permit),
        }
        Ok(())
    }

    async fn receive(&self, chunks: &mut BodyDataStream) -> Result<Vec<u8>> {
        let too_large = || {
            Error::new(
                Code::TooLarge,
                "the body is over 64 MiB; send a long session in parts, with POST /sessions/{id}/turns",
            )
        };
        if HttpBody::size_hint(chunks).lower() > BODY_LIMIT as u64 {
            return Err(too_large());
        }
        let mut body = Vec::new();
        let mut deadline = Instant::now() + self.max_wait;
        let too_slow = |_| Error::invalid("the body arrived too slowly; nothing was stored");
        while let Some(chunk) = timeout_at(deadline, chunks.next()).await.map_err(too_slow)? {
            let chunk = chunk.map_err(|_| Error::invalid("the body could not be read to its end"))?;
            let size = body.len() + chunk.len();
            if size > BODY_LIMIT {
                return Err(too_large());
            } else if size > SMALL_BODY {
                self.claim(chunk.len())?;
            }
            body.extend_from_slice(&chunk);
            let earned = Duration::from_secs_f64(chunk.len() as f64 / MIN_BYTES_PER_SECOND);
            deadline = (deadline + earned).min(Instant::now() + self.max_wait);
        }
        Ok(body)
    }
}

pub async fn read(request: Request) -> Result<Vec<u8>> {
    let budget = request.extensions().get::<BodyBudget>().cloned();
    let budget = budget.ok_or_else(|| Error::internal("a request was not admitted"))?;
    let mut chunks = request.into_body().into_data_stream();
    let body = budget.receive(&mut chunks).await;
    if body.as_ref().is_err_and(|error| error.code != Code::InvalidRequest) {
        // Drain the rest. Most clients read no answer before they have sent all, and would only see a reset.
        tokio::spawn(timeout(MAX_DRAIN, async move { while let Some(Ok(_)) = chunks.next().await {} }));
    }
    body
}
