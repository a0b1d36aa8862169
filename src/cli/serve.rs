//! `recap serve`: the listening socket, logging and signals of the service.

use std::io::IsTerminal;

use anyhow::Context;
use tokio::net::TcpSocket;
use tracing_subscriber::EnvFilter;

use crate::{
    app::App,
    config::{LogFormat, Settings},
    http::server,
};

/// The listen backlog. tokio's default of 128 drops connections when a few hundred agents start at once.
const BACKLOG: u32 = 4096;

pub(super) async fn run(mut settings: Settings) -> anyhow::Result<()> {
    start_logging(settings.log_format);
    let address = settings.listen;
    let listen = || {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(cfg!(unix))?;
        socket.bind(address)?;
        socket.listen(BACKLOG)
    };
    let listener =
        listen().with_context(|| format!("cannot listen on {address}; choose another with --listen"))?;
    settings.listen = listener.local_addr()?;
    let stop_signal = stop_signal()?;
    let app = App::start(settings).await?;
    let router = server::router(&app)?;
    let engine = app.summarizing.engines.default_engine();
    let data_dir = app.settings.store.data_dir()?;
    tracing::info!(?engine, data_dir = %data_dir.display(), "listening on http://{}", listener.local_addr()?);

    let stopping = app.stopping.clone();
    tokio::spawn(async move {
        stop_signal.await;
        tracing::info!(
            "shutting down once the answers under way are finished; a second signal stops at once"
        );
        stopping.cancel();
        // What was acknowledged is on disk, so whoever will not wait for the answers need not.
        if let Ok(again) = self::stop_signal() {
            again.await;
            std::process::exit(1);
        }
    });
    server::serve(app, router, listener).await;
    Ok(())
}

fn start_logging(format: LogFormat) {
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new("warn,recap=info"));
    let logger = tracing_subscriber::fmt().with_env_filter(filter).with_target(false);
    // Reporting that the log's disk is full would panic.
    let logger = logger.with_writer(std::io::stderr).log_internal_errors(false);
    match format {
        LogFormat::Text => logger.with_ansi(std::io::stderr().is_terminal()).init(),
        LogFormat::Json => logger.json().flatten_event(true).with_span_list(false).init(),
    }
    // The default hook prints the message, which may quote conversation text.
    std::panic::set_hook(Box::new(
        |panic| tracing::error!(location = ?panic.location().map(ToString::to_string), "a bug stopped a task"),
    ));
}

#[cfg(unix)]
fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    // Without a handler, a limit on file size would end the process, where a failed write is enough.
    #[cfg(target_os = "linux")]
    let _ = signal(SignalKind::from_raw(rustix::process::Signal::XFSZ.as_raw()))?;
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
