//! Where a model's files are, and downloading them once.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use reqwest::Url;
use tokio::io::AsyncWriteExt;

use super::local::{QUANTIZED_WEIGHTS, TOKENIZER, WEIGHTS};

const PATIENCE: Duration = Duration::from_secs(30);

pub(super) enum Place {
    Folder(PathBuf),
    Hub { files: String, copy: PathBuf },
}

impl Place {
    pub fn on_hub(hub: &Url, name: &str, models: &Path) -> Result<Self> {
        let is_plain = |part: &str| {
            part.starts_with(|c: char| c.is_ascii_alphanumeric())
                && part.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
        };
        ensure!(
            name.split_once('/').is_some_and(|(publisher, model)| is_plain(publisher) && is_plain(model)),
            "RECAP_EMBED_MODEL `{name}` is neither a folder, a hub name such as Xenova/all-MiniLM-L6-v2, nor `off`"
        );
        let files = format!("{}/{name}/resolve/main", hub.as_str().trim_end_matches('/'));
        Ok(Self::Hub { files, copy: models.join(name) })
    }

    /// The folder, with the files in it.
    pub async fn fetch(&self, may_download: bool) -> Result<PathBuf> {
        match self {
            Self::Folder(folder) => Ok(folder.clone()),
            Self::Hub { files, copy } => {
                let get = async |file: &str| {
                    if copy.join(file).exists() {
                        return Ok(());
                    }
                    ensure!(may_download, "the embedding model is not here yet; `recap import` downloads it");
                    tracing::info!(file, "downloading the embedding model");
                    let downloaded = download(format!("{files}/{file}"), &copy.join(file)).await;
                    downloaded.with_context(|| format!("cannot download the embedding model's {file}"))
                };
                get(TOKENIZER).await?;
                // Not every model has them, and an earlier release may have fetched the others.
                if get(QUANTIZED_WEIGHTS).await.is_err() {
                    get(WEIGHTS).await?;
                }
                Ok(copy.clone())
            }
        }
    }
}

/// The file appears whole or not at all.
async fn download(url: String, path: &Path) -> Result<()> {
    let client = reqwest::Client::builder().connect_timeout(PATIENCE / 3).read_timeout(PATIENCE).build()?;
    let response = client.get(url).send().await.and_then(reqwest::Response::error_for_status);
    let mut response = response.map_err(reqwest::Error::without_url)?;
    let unfinished = path.with_extension("part");
    tokio::fs::create_dir_all(path.parent().context("a file has a folder")?).await?;
    // Another process may be at it too.
    let file = std::fs::File::options().append(true).create(true).open(&unfinished)?;
    let file = tokio::task::spawn_blocking(move || file.lock().map(|()| file)).await??;
    if path.exists() {
        return Ok(());
    }
    file.set_len(0)?;
    let mut file = tokio::fs::File::from_std(file);
    while let Some(chunk) = response.chunk().await? {
        file.write_all(&chunk).await?;
    }
    file.flush().await?;
    file.sync_all().await?;
    Ok(tokio::fs::rename(unfinished, path).await?)
}
