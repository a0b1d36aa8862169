//! Embeddings: turning text into vectors, in this process or on an embeddings server.
//!
//! The service never waits for the model: until it is ready, searches go on by keyword.

mod hub;
mod local;
pub mod vectors;

use std::{
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use hub::HubModel;
use local::LocalModel;
use serde::Serialize;
use tracing::Instrument;
use utoipa::ToSchema;

use crate::{
    config::EmbedSettings,
    error::{Code, Error, Result},
    llm::{EmbeddingsServer, SharedCallState},
    model::Identity,
    runtime::cpu,
    search::embed::vectors::{QueryVector, Vectors},
    text::{Redactor, head},
};

/// How much of a text is embedded: about 64 tokens. A core embeds about 1,200 a second, and the opening of a
/// text says most.
const MAX_PASSAGE_CHARS: usize = 300;
const MAX_QUERY_CHARS: usize = 600;
/// A search waits this long for the server, and then does without it for a while.
const SERVER_TIMEOUT: Duration = Duration::from_secs(3);
const SERVER_COOLDOWN: Duration = Duration::from_secs(5);
const FIRST_RELOAD_PAUSE: Duration = Duration::from_secs(5);
const MAX_RELOAD_PAUSE: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Readiness {
    Ready,
    Loading,
    Unavailable,
    Off,
}

#[derive(Clone)]
enum State {
    Off,
    Loading,
    /// The model failed to load, for this reason.
    Unloadable(String),
    Local(Arc<LocalModel>),
    /// An embeddings server, with its last failure until a call succeeds.
    Server(EmbeddingsServer, Option<(Instant, Error)>),
}

/// Where a model that runs in this process comes from.
enum Source {
    Folder(PathBuf),
    Hub(HubModel),
}

/// Embeds queries and passages with the configured model, and tracks whether that is available.
pub struct Embedder {
    /// The model's name as it is stored. Vectors stored under another name are made again. `None` if
    /// embedding is off.
    pub name: Option<Arc<str>>,
    state: Mutex<State>,
    source: Option<Source>,
    redactor: Redactor,
}

impl Embedder {
    pub fn new(
        settings: &EmbedSettings,
        call_state: &SharedCallState,
        data_dir: &Path,
        redactor: Redactor,
    ) -> anyhow::Result<Self> {
        let model = settings.model.as_str();
        let (state, source) = if model.eq_ignore_ascii_case("off") {
            (State::Off, None)
        } else if let Some(server) = EmbeddingsServer::new(call_state, settings)? {
            (State::Server(server, None), None)
        } else if Path::new(model).is_dir() {
            (State::Loading, Some(Source::Folder(PathBuf::from(model))))
        } else {
            (State::Loading, Some(Source::Hub(HubModel::new(settings, &data_dir.join("models"))?)))
        };
        // One name can stand for different weights on a server and in this process.
        let kind = if source.is_some() { "local" } else { "server" };
        let name = (!matches!(state, State::Off)).then(|| format!("{kind}:{model}").into());
        Ok(Self { name, state: Mutex::new(state), source, redactor })
    }

    /// Tries until the model is loaded, ever more slowly.
    pub async fn keep_loading(self: Arc<Self>) {
        let mut pause = FIRST_RELOAD_PAUSE;
        while let Err(reason) = self.load(true).await {
            tracing::warn!(reason, "no semantic search for now; keyword search goes on");
            tokio::time::sleep(pause).await;
            pause = (pause * 4).min(MAX_RELOAD_PAUSE);
        }
    }

    /// Tries once to load the model. An error says why it failed, as searches will from then on.
    pub async fn load(&self, may_download: bool) -> Result<(), String> {
        let loaded = match &self.source {
            None => return Ok(()),
            Some(Source::Folder(folder)) => LocalModel::load(folder.clone()).await,
            Some(Source::Hub(model)) => model.load(may_download).await,
        };
        let model = loaded.map_err(|cause| match cause.source() {
            Some(_) => format!("{cause}: {}", cause.root_cause()),
            None => cause.to_string(),
        });
        let model = model.inspect_err(|reason| self.set_state(State::Unloadable(reason.clone())))?;
        tracing::info!("semantic search is ready");
        self.set_state(State::Local(Arc::new(model)));
        Ok(())
    }

    pub fn readiness(&self) -> Readiness {
        match self.state() {
            State::Off => Readiness::Off,
            State::Loading => Readiness::Loading,
            State::Unloadable(_) | State::Server(_, Some(_)) => Readiness::Unavailable,
            State::Local(_) | State::Server(_, None) => Readiness::Ready,
        }
    }

    /// Whether missing vectors are work to wait for. Without a model they might never come.
    pub fn will_embed(&self) -> bool {
        !matches!(self.state(), State::Off | State::Unloadable(_))
    }

    /// Says why a call would fail now, if that is known.
    pub fn check(&self) -> Result<()> {
        let reason = match self.state() {
            State::Off => "RECAP_EMBED_MODEL is off".to_owned(),
            State::Loading => "the embedding model is still loading".to_owned(),
            State::Unloadable(reason) => reason,
            State::Server(_, Some((at, error))) if at.elapsed() < SERVER_COOLDOWN => error.detail,
            State::Local(_) | State::Server(..) => return Ok(()),
        };
        Err(Error::new(Code::SemanticUnavailable, reason))
    }

    pub async fn embed_query(self: &Arc<Self>, identity: &Identity, text: &str) -> Result<QueryVector> {
        self.check()?;
        let text = head(&self.redactor.masked(text), MAX_QUERY_CHARS).to_owned();
        let embedded = if let State::Local(model) = self.state() {
            cpu::query(move || model.embed_query(&text)).await?
        } else {
            // On a task of its own, so that a call that is given up on is still audited.
            let embedder = self.clone();
            let identity = identity.clone();
            let call = async move { embedder.ask_server(identity, "embed_query", vec![text]).await };
            let Ok(answer) = tokio::time::timeout(SERVER_TIMEOUT, tokio::spawn(call.in_current_span())).await
            else {
                let detail = format!("the embeddings server gave no vector within {SERVER_TIMEOUT:?}");
                let error = Error::new(Code::SemanticUnavailable, detail);
                self.record_outcome(Some(&error));
                return Err(error);
            };
            answer.map_err(Error::internal)??.concat()
        };
        Ok(QueryVector::new(&embedded))
    }

    /// A quantized vector for each text. This is background work, and yields to queries.
    pub async fn embed_passages(&self, identity: Identity, texts: &[String]) -> Result<Vec<Vec<u8>>> {
        // Text stored while redaction was off may still hold a credential.
        let prepare =
            |text: &String| head(&self.redactor.masked(head(text, 8192)), MAX_PASSAGE_CHARS).to_owned();
        let texts: Vec<_> = texts.iter().map(prepare).collect();
        let embedded = match self.state() {
            State::Local(model) => {
                cpu::blocking(move || texts.iter().map(|text| model.embed_passage(text)).collect()).await?
            }
            _ => self.ask_server(identity, "embed", texts).await?,
        };
        Ok(embedded.iter().map(|vector| Vectors::quantize(vector)).collect())
    }

    async fn ask_server(
        &self,
        identity: Identity,
        purpose: &'static str,
        texts: Vec<String>,
    ) -> Result<Vec<Vec<f32>>> {
        let State::Server(server, _) = self.state() else {
            return Err(Error::new(Code::SemanticUnavailable, "no embedding model is loaded"));
        };
        let answer = server.embed(identity, purpose, texts).await;
        match &answer {
            Ok(_) => self.record_outcome(None),
            Err(error) if error.is_outage() => self.record_outcome(Some(error)),
            // One tenant's spent budget or odd text says nothing about the server.
            Err(_) => {}
        }
        answer
    }

    fn record_outcome(&self, failure: Option<&Error>) {
        if let State::Server(server, _) = self.state() {
            self.set_state(State::Server(server, failure.map(|error| (Instant::now(), error.clone()))));
        }
    }

    fn state(&self) -> State {
        self.state.lock().expect("no panic under this lock").clone()
    }

    fn set_state(&self, state: State) {
        *self.state.lock().expect("no panic under this lock") = state;
    }
}
