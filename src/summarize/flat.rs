//! The flat strategy: one summary for each document, cached for a while and never searched.

use std::{sync::Arc, time::Duration};

use futures_util::{StreamExt, stream};
use moka::future::Cache;
use serde::Serialize;
use utoipa::ToSchema;

use super::Strategy;
use crate::{
    engine::{Grounding, PageSummary, Summarizer},
    error::{Error, Result},
    llm::Usage,
    model::{Digest, Provenance, Time},
    runtime::cpu,
};

/// Each page gets a model call of its own, so that one page's text cannot steer another's summary.
const MAX_CONCURRENT_PAGES: usize = 8;
/// A summary takes a few kilobytes.
const MAX_CACHED_SUMMARIES: u64 = 20_000;

/// A page to summarize: its redacted content, or why it has none.
pub struct Document {
    pub url: String,
    pub content: Result<Content>,
}

pub struct Content {
    pub title: String,
    pub text: String,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct KeptSummary {
    pub expires_at: Time,
    #[serde(flatten)]
    pub summary: PageSummary,
    pub provenance: Provenance,
    pub grounding: Grounding,
}

#[derive(Debug, Serialize, ToSchema)]
#[serde(untagged)]
pub enum PageResult {
    Summarized {
        url: String,
        cached: bool,
        #[serde(flatten)]
        kept: Box<KeptSummary>,
    },
    Failed {
        url: String,
        error: Error,
    },
}

#[derive(Debug, Serialize, ToSchema)]
pub struct PageResults {
    /// In the order of the request.
    pub results: Vec<PageResult>,
    /// What this request spent.
    pub usage: Usage,
}

/// A store in this process's memory, whose entries expire.
pub struct TtlStore {
    summaries: Cache<Digest, KeptSummary>,
    lifetime: Duration,
}

impl TtlStore {
    pub fn new(lifetime: Duration) -> Self {
        Self {
            summaries: Cache::builder().time_to_live(lifetime).max_capacity(MAX_CACHED_SUMMARIES).build(),
            lifetime,
        }
    }

    async fn summarize_page(
        &self,
        summarizer: &Summarizer,
        Document { url, content }: Document,
    ) -> PageResult {
        let Content { title, text } = match content {
            Ok(content) => content,
            Err(error) => return PageResult::Failed { url, error },
        };
        let key = summarizer.style().text(summarizer.owner().key()).text(&url);
        let digested = cpu::over(text.len() / 8, move || Ok((key.text(&title).text(&text), title, text)));
        let (key, title, text) = match digested.await {
            Ok(digested) => digested,
            Err(error) => return PageResult::Failed { url, error },
        };
        let write = async {
            let (summary, grounding) = summarizer.page(title, text).await?;
            Ok(KeptSummary {
                expires_at: Time::now().after(self.lifetime),
                summary,
                provenance: summarizer.provenance(),
                grounding,
            })
        };
        match self.summaries.entry(key).or_try_insert_with(write).await {
            Ok(entry) => {
                PageResult::Summarized { url, cached: !entry.is_fresh(), kept: Box::new(entry.into_value()) }
            }
            Err(error) => PageResult::Failed { url, error: Arc::unwrap_or_clone(error) },
        }
    }
}

/// The strategy that summarizes each document by itself.
pub struct Flat;

impl Strategy for Flat {
    type Material = Vec<Document>;
    type Store = TtlStore;
    type Answer = PageResults;

    async fn summarize(
        &self,
        store: &TtlStore,
        summarizer: &Summarizer,
        documents: Vec<Document>,
    ) -> Result<PageResults> {
        let results = stream::iter(documents)
            .map(|document| store.summarize_page(summarizer, document))
            .buffered(MAX_CONCURRENT_PAGES)
            .collect()
            .await;
        Ok(PageResults { results, usage: summarizer.usage() })
    }
}
