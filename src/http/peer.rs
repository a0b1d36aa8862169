//! Noticing that a client has hung up while its request is under way.

use std::{
    future::poll_fn,
    io,
    pin::Pin,
    sync::{Arc, Mutex},
    task::{Context, Poll},
    time::Duration,
};

use tokio::{
    io::{AsyncRead, ReadBuf},
    net::tcp::OwnedReadHalf,
};

/// The reading side of a connection. Each request has it in its extensions.
#[derive(Clone)]
pub struct Peer(Arc<Mutex<OwnedReadHalf>>);

impl Peer {
    pub fn new(reader: OwnedReadHalf) -> Self {
        Self(Arc::new(Mutex::new(reader)))
    }

    /// Completes when the client hangs up. Await it on the connection's own task, since a socket wakes only
    /// one.
    pub async fn hangs_up(&self) {
        let peek = |context: &mut Context<'_>| {
            self.0.lock().expect("no panic under this lock").poll_peek(context, &mut ReadBuf::new(&mut [0]))
        };
        // Bytes that are not read yet hide the end.
        while let Ok(1..) = poll_fn(peek).await {
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    }
}

impl AsyncRead for Peer {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut *self.0.lock().expect("no panic under this lock")).poll_read(context, buffer)
    }
}
