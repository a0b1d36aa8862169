//! Downloading a model from a Hugging Face hub, once.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use reqwest::{Method, Response, Url, header::LOCATION, redirect::Policy};
use secrecy::{ExposeSecret, SecretString};
use sha2::{Digest, Sha256};
use tokio::io::AsyncWriteExt;

use super::local::{LocalModel, QUANTIZED_WEIGHTS, TOKENIZER, WEIGHTS};
use crate::config::{DEFAULT_EMBED_MODEL, EmbedSettings};

const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_REDIRECTS: usize = 5;
/// The default model's revision, and its files with their SHA-256.
const DEFAULT_REVISION: &str = "751bff37182d3f1213fa05d7196b954e230abad9";
const DEFAULT_FILES: [PinnedFile; 2] = [
    PinnedFile {
        name: TOKENIZER,
        sha256: "da0e79933b9ed51798a3ae27893d3c5fa4a201126cef75586296df9b4d2c62a0",
    },
    PinnedFile {
        name: QUANTIZED_WEIGHTS,
        sha256: "afdb6f1a0e45b715d0bb9b11772f032c399babd23bfc31fed1c170afc848bdb1",
    },
];

struct PinnedFile {
    name: &'static str,
    sha256: &'static str,
}

/// A model on a hub, and its copy in the data folder.
pub(super) struct HubModel {
    /// The URL of the model's files, up to the revision.
    url: String,
    token: Option<SecretString>,
    is_default: bool,
    local_dir: PathBuf,
}

/// The revision to download a file from, and the checksum that it must have.
struct Pin {
    revision: String,
    sha256: Option<String>,
}

impl HubModel {
    pub fn new(settings: &EmbedSettings, models: &Path) -> Result<Self> {
        let name = &settings.model;
        let is_plain = |part: &str| {
            part.starts_with(|c: char| c.is_ascii_alphanumeric())
                && part.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
        };
        ensure!(
            name.split_once('/').is_some_and(|(publisher, model)| is_plain(publisher) && is_plain(model)),
            "RECAP_EMBED_MODEL `{name}` is neither a folder, a hub name such as {DEFAULT_EMBED_MODEL}, nor `off`"
        );
        Ok(Self {
            url: format!("{}/{name}/resolve", settings.hub.as_str().trim_end_matches('/')),
            token: settings.hub_token.clone().filter(|token| !token.expose_secret().is_empty()),
            is_default: name == DEFAULT_EMBED_MODEL,
            local_dir: models.join(name),
        })
    }

    /// Loads the local copy. One that is missing or does not load is downloaded, if `may_download`.
    pub async fn load(&self, may_download: bool) -> Result<LocalModel> {
        if let Ok(model) = LocalModel::load(self.local_dir.clone()).await {
            return Ok(model);
        }
        ensure!(may_download, "the embedding model is not here yet; `recap import` downloads it");
        self.download().await?;
        LocalModel::load(self.local_dir.clone()).await
    }

    async fn download(&self) -> Result<()> {
        tokio::fs::create_dir_all(self.local_dir.join("onnx")).await?;
        // Another process may be at it too.
        let lock = std::fs::File::create(self.local_dir.join("lock"))?;
        let _lock = tokio::task::spawn_blocking(move || lock.lock().map(|()| lock)).await??;
        tracing::info!("downloading the embedding model");
        let mut revision = "main".to_owned();
        let mut get = async |file: &str| {
            let pin = self.pin(file, &revision).await?;
            revision.clone_from(&pin.revision);
            self.download_file(file, &pin).await
        };
        let failed = |file| format!("cannot download the embedding model's {file}");
        get(TOKENIZER).await.with_context(|| failed(TOKENIZER))?;
        match get(QUANTIZED_WEIGHTS).await {
            // Not every model has them.
            Err(cause) if !self.is_default && is_not_found(&cause) => {
                get(WEIGHTS).await.with_context(|| failed(WEIGHTS))
            }
            weights => weights.with_context(|| failed(QUANTIZED_WEIGHTS)),
        }
    }

    /// Pins a file. For another model than the default, the hub says which commit `revision` is, and a large
    /// file's SHA-256.
    async fn pin(&self, file: &str, revision: &str) -> Result<Pin> {
        if let Some(known) = DEFAULT_FILES.iter().find(|known| self.is_default && known.name == file) {
            return Ok(Pin { revision: DEFAULT_REVISION.into(), sha256: Some(known.sha256.into()) });
        }
        let answer = self.send(Method::HEAD, revision, file).await?;
        let hex_header = |name: &str, digits: usize| {
            let value = answer.headers().get(name)?.to_str().ok()?.trim_matches('"');
            (value.len() == digits && hex::decode(value).is_ok()).then(|| value.to_owned())
        };
        Ok(Pin {
            revision: hex_header("x-repo-commit", 40).unwrap_or(revision.into()),
            sha256: hex_header("x-linked-etag", 64).or(hex_header("etag", 64)),
        })
    }

    /// Requests a file, and follows a `GET`'s redirects itself: reqwest would send the token again on a
    /// second hop within another host.
    async fn send(&self, method: Method, revision: &str, file: &str) -> Result<Response> {
        let client = reqwest::Client::builder().connect_timeout(TIMEOUT / 3).read_timeout(TIMEOUT);
        let client = client.redirect(Policy::none()).build()?;
        let mut url = Url::parse(&format!("{}/{revision}/{file}", self.url))?;
        let hub = url.origin();
        for _ in 0..=MAX_REDIRECTS {
            let token = self.token.iter().filter(|_| url.origin() == hub);
            let request = token.fold(client.request(method.clone(), url.clone()), |request, token| {
                request.bearer_auth(token.expose_secret())
            });
            let answer = request
                .send()
                .await
                .and_then(Response::error_for_status)
                .map_err(reqwest::Error::without_url)?;
            match answer
                .headers()
                .get(LOCATION)
                .filter(|_| method == Method::GET && answer.status().is_redirection())
            {
                Some(location) => url = url.join(location.to_str()?)?,
                None => return Ok(answer),
            }
        }
        bail!("the hub redirects more than {MAX_REDIRECTS} times")
    }

    /// Downloads one file. It appears whole and checked, or not at all.
    async fn download_file(&self, file: &str, pin: &Pin) -> Result<()> {
        let path = self.local_dir.join(file);
        let unfinished = self.local_dir.join("download.part");
        if pin.sha256.is_some() && sha256_of(path.clone()).await.ok() == pin.sha256 {
            return Ok(());
        }
        let mut response = self.send(Method::GET, &pin.revision, file).await?;
        let mut written = tokio::fs::File::create(&unfinished).await?;
        while let Some(chunk) = response.chunk().await.map_err(reqwest::Error::without_url)? {
            written.write_all(&chunk).await?;
        }
        written.flush().await?;
        written.sync_all().await?;
        let found = sha256_of(unfinished.clone()).await?;
        ensure!(
            pin.sha256.as_ref().is_none_or(|wanted| *wanted == found),
            "the hub sent a file with another SHA-256"
        );
        Ok(tokio::fs::rename(unfinished, path).await?)
    }
}

fn is_not_found(error: &anyhow::Error) -> bool {
    error.downcast_ref().and_then(reqwest::Error::status) == Some(reqwest::StatusCode::NOT_FOUND)
}

async fn sha256_of(path: PathBuf) -> Result<String> {
    tokio::task::spawn_blocking(move || Ok(hex::encode(Sha256::digest(std::fs::read(path)?)))).await?
}
