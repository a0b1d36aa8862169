//! Accepting connections, and ending them at shutdown.

use std::{sync::Arc, time::Duration};

use axum::{Extension, Router};
use hyper::server::conn::http1;
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    server::graceful::GracefulShutdown,
    service::TowerToHyperService,
};
use tokio::{
    net::{TcpListener, TcpStream, tcp::OwnedWriteHalf},
    sync::Semaphore,
    time::Instant,
};
use tokio_io_timeout::TimeoutWriter;

use crate::{
    app::{App, SHUTDOWN_GRACE},
    http::peer::Peer,
};

/// How many connections are accepted beyond the limit on requests. Further ones wait in the system's backlog.
const MAX_IDLE_CONNECTIONS: usize = 8192;
/// The size of a connection's read buffer, which is also the limit on a request's headers.
const READ_BUFFER: usize = 128 << 10;
/// The least time that the database and the indexes get to close, after the last answer.
const TIME_TO_CLOSE: Duration = Duration::from_secs(2);

/// Serves until `app.stopping` is cancelled, then lets requests and work under way finish.
pub async fn serve(app: Arc<App>, router: Router, listener: TcpListener) {
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(app.settings.client_timeout).max_buf_size(READ_BUFFER);
    // A request whose client hangs up runs to its end, unless it asks its `Peer`, and counts against the limits until then.
    http.half_close(true);
    let slots = Arc::new(Semaphore::new(app.settings.max_requests as usize + MAX_IDLE_CONNECTIONS));
    let connections = GracefulShutdown::new();
    let accept = async || (slots.clone().acquire_owned().await, listener.accept().await);
    while let Some((slot, accepted)) = app.stopping.run_until_cancelled(accept()).await {
        match accepted {
            Ok((stream, _)) => {
                let (peer, writer) = split_stream(stream, app.settings.client_timeout);
                let stream = TokioIo::new(tokio::io::join(peer.clone(), Box::pin(writer)));
                let service = tower::Layer::layer(&Extension(peer), router.clone());
                let connection = http.serve_connection(stream, TowerToHyperService::new(service));
                let connection = connections.watch(connection);
                tokio::spawn(async move { drop((connection.await, slot)) });
            }
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
    drop(listener);
    let stopped = Instant::now();
    let grace = app.settings.shutdown_grace;
    let is_cut_off = tokio::time::timeout(grace, connections.shutdown()).await.is_err();
    app.stop(if is_cut_off {
        Instant::now()
    } else {
        (stopped + SHUTDOWN_GRACE.min(grace)).max(Instant::now() + TIME_TO_CLOSE)
    })
    .await;
}

/// Sets a connection's options, and splits it in two. A write fails once the client has taken nothing for
/// `timeout`.
fn split_stream(stream: TcpStream, timeout: Duration) -> (Peer, TimeoutWriter<OwnedWriteHalf>) {
    let _ = stream.set_nodelay(true);
    // Linux would buffer megabytes and report room only when a third has gone, so a slow reader would seem to stand still.
    #[cfg(target_os = "linux")]
    let _ = socket2::SockRef::from(&stream).set_tcp_notsent_lowat(128 << 10);
    let (reader, writer) = stream.into_split();
    let mut writer = TimeoutWriter::new(writer);
    writer.set_timeout(Some(timeout));
    (Peer::new(reader), writer)
}
