//! `recap serve`.

use std::io::IsTerminal;

use anyhow::{Context, ensure};
use tokio::net::TcpSocket;
use tracing_subscriber::EnvFilter;

use crate::{api, app::App, config::Settings};

/// tokio's default of 128 drops connections when a few hundred agents start at once.
const BACKLOG: u32 = 4096;

pub(super) async fn run(settings: Settings) -> anyhow::Result<()> {
    start_logging();
    let address = settings.listen;
    ensure!(
        address.ip().is_loopback() || settings.trust_headers,
        "{address} is reachable from other machines, and anyone could claim any identity in the headers; \
         listen on 127.0.0.1, or set RECAP_TRUST_HEADERS=true behind a gateway that sets them"
    );
    let listen = || {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(cfg!(unix))?;
        socket.bind(address)?;
        socket.listen(BACKLOG)
    };
    let listener =
        listen().with_context(|| format!("cannot listen on {address}; choose another with --listen"))?;
    let stop_signal = stop_signal()?;
    let app = App::start(settings).await?;
    let (engine, data_dir) = (app.workshop.engines.default_engine(), app.settings.data_dir()?);
    tracing::info!(?engine, data_dir = %data_dir.display(), "listening on http://{}", listener.local_addr()?);

    let stopping = app.stopping.clone();
    tokio::spawn(async move {
        stop_signal.await;
        tracing::info!("shutting down");
        stopping.cancel();
    });
    Ok(api::serve(app, listener).await?)
}

fn start_logging() {
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new("warn,recap=info"));
    let logger = tracing_subscriber::fmt().with_env_filter(filter).with_target(false);
    logger.with_writer(std::io::stderr).with_ansi(std::io::stderr().is_terminal()).init();
    // The default hook prints the message, which may quote conversation text.
    std::panic::set_hook(Box::new(
        |panic| tracing::error!(location = ?panic.location().map(ToString::to_string), "a bug stopped a task"),
    ));
}

#[cfg(unix)]
fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

#[cfg(not(unix))]
fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    Ok(async { drop(tokio::signal::ctrl_c().await) })
}
