//! Running without a service: the same routes, in the command's own process, on the data folder.

use std::sync::Arc;

use axum::{Router, body::Body, http};
use tower::ServiceExt;

use super::terminal::report_problem;
use crate::{
    app::{App, SHUTDOWN_GRACE},
    config::Settings,
    error::{Error, Result},
    http::server,
    jobs::retention,
    runtime::data_folder::Lock,
    search::Loading,
};

/// The app and its router, opened in this process.
pub(super) struct Local {
    pub app: Arc<App>,
    router: Router,
}

impl Local {
    /// Opens the data folder, and deletes what is past retention, since no service is there to do that.
    pub async fn open(settings: Settings, indexing: Option<Lock>) -> anyhow::Result<Self> {
        let app = App::open(settings, Vec::from_iter(indexing), Loading::AsNeeded).await?;
        if let Some(retention) = app.settings.retention
            && let Err(error) = retention::delete_expired(&app.store, retention).await
        {
            report_problem("recap: cannot delete what is past RECAP_RETENTION", error);
        }
        Ok(Self { router: server::api_router(&app), app })
    }

    /// Takes deleted text off the disk, as a service does every few seconds.
    pub async fn sweep(&self) {
        if let Err(error) = self.app.sweep().await {
            report_problem("recap: deleted text stays on disk until the next command", error);
        }
    }

    pub async fn handle(&self, request: reqwest::Request) -> Result<reqwest::Response> {
        let request = http::Request::try_from(request).map_err(Error::internal)?.map(Body::new);
        // Each request gets a task of its own, so that several requests use several cores.
        let Ok(response) =
            tokio::spawn(self.router.clone().oneshot(request)).await.map_err(Error::internal)?;
        Ok(response.map(|body| reqwest::Body::wrap_stream(body.into_data_stream())).into())
    }

    pub async fn close(&self) {
        self.app.stop(tokio::time::Instant::now() + SHUTDOWN_GRACE).await;
    }
}
