//! The traits of a composition (`Source`, `Strategy`), and the store that keeps items in the database.
//!
//! The types keep a composition coherent: a strategy takes only a source that renders its
//! material, and only the kind of store that it can keep its result in.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use lockable::{AsyncLimit, InfallibleUnwrap, Lockable, LockableHashMap, SyncLimit};
use serde::Serialize;
use tokio_util::task::TaskTracker;
use tracing::Instrument;
use utoipa::ToSchema;

use crate::{
    engine::{Engines, Options, Summarizer},
    error::{Error, Result},
    llm::Usage,
    model::{Digest, Identity, ItemId, NodeId, NodeNumber, Owner},
    runtime::cpu,
    store::{Edit, Item, Precondition, Store},
    text::Redactor,
};

/// Finds the item in what a caller sent, and renders it for a strategy.
pub trait Source: Send + Sync + 'static {
    type Input: Send + 'static;
    type Material: Send + 'static;

    /// About how many bytes `render` will read.
    fn size(input: &Self::Input) -> usize;

    /// Turns the input into material. All text that may be stored or shown to a model passes `redactor` here.
    fn render(&self, input: Self::Input, redactor: &Redactor) -> Result<Self::Material>;
}

/// Shapes the tree, and decides what must be summarized anew.
pub trait Strategy: Send + Sync + 'static {
    type Material: Send + 'static;
    type Store: Send + Sync + 'static;
    type Answer: Send + 'static;

    fn summarize(
        &self,
        store: &Self::Store,
        summarizer: &Summarizer,
        material: Self::Material,
    ) -> impl Future<Output = Result<Self::Answer>> + Send;
}

/// A result, or with `dry_run` what it would have cost.
#[derive(Debug, Serialize, ToSchema)]
#[serde(untagged)]
pub enum Outcome<T> {
    Done(T),
    Estimate { dry_run: bool, usage: Usage },
}

impl<T> Outcome<T> {
    pub(crate) fn done(self) -> Option<T> {
        if let Self::Done(done) = self { Some(done) } else { None }
    }

    pub(crate) fn estimate(usage: Usage) -> Self {
        Self::Estimate { dry_run: true, usage }
    }
}

/// The services that all compositions share.
#[derive(Clone)]
pub struct SummarizeContext {
    pub engines: Engines,
    pub redactor: Redactor,
    /// Work that outlives its request, and that shutdown waits for.
    pub tasks: TaskTracker,
}

impl SummarizeContext {
    /// A tree of topics needs a store that keeps its turns:
    ///
    /// ```no_run
    /// # use recap::summarize::*;
    /// fn compose(summarizing: SummarizeContext, source: impl Source<Material = Transcript>, store: DurableStore) {
    ///     summarizing.compose(source, Layered, store);
    /// }
    /// ```
    ///
    /// ```compile_fail,E0308
    /// # use recap::summarize::*;
    /// fn compose(summarizing: SummarizeContext, source: impl Source<Material = Transcript>, store: TtlStore) {
    ///     summarizing.compose(source, Layered, store);
    /// }
    /// ```
    pub fn compose<So, St>(&self, source: So, strategy: St, store: St::Store) -> Composition<So, St>
    where
        So: Source,
        St: Strategy<Material = So::Material>,
    {
        Composition { parts: Arc::new(Parts { source, strategy, store }), summarizing: self.clone() }
    }
}

/// A source, a strategy and a store that fit together.
pub struct Composition<So, St: Strategy> {
    parts: Arc<Parts<So, St>>,
    summarizing: SummarizeContext,
}

struct Parts<So, St: Strategy> {
    source: So,
    strategy: St,
    store: St::Store,
}

impl<So: Source, St: Strategy<Material = So::Material>> Composition<So, St> {
    /// Renders `input` and summarizes it. The work goes on if the caller hangs up, so that a retry finds its
    /// result.
    pub async fn run(&self, identity: Identity, options: Options, input: So::Input) -> Result<St::Answer> {
        let summarizer = self.summarizing.engines.summarizer(identity, options)?;
        let parts = self.parts.clone();
        let redactor = self.summarizing.redactor.clone();
        let work = cpu::on_behalf_of(summarizer.owner().clone(), async move {
            let shared = parts.clone();
            let material =
                cpu::over(So::size(&input), move || shared.source.render(input, &redactor)).await?;
            parts.strategy.summarize(&parts.store, &summarizer, material).await
        });
        let task = self.summarizing.tasks.spawn(work.in_current_span());
        task.await.map_err(|_| Error::internal("summarizing stopped unexpectedly"))?
    }
}

type Locks = LockableHashMap<Digest, ()>;
type LockGuard = <Locks as Lockable<Digest, ()>>::OwnedGuard;

/// A namespace in the database. Its items can be searched and walked.
#[derive(Clone)]
pub struct DurableStore {
    pub(crate) store: Store,
    pub(crate) namespace: &'static str,
    /// One lock for each piece of work under way, so that a repeated request waits for the first one's
    /// result instead of paying for its own.
    locks: Arc<Locks>,
}

impl DurableStore {
    /// Registers `namespace`. Fails if it is taken, or could not be told apart in a node id.
    pub fn claim(store: &Store, namespace: &'static str) -> Result<Self> {
        store.namespaces.register(namespace)?;
        Ok(Self { store: store.clone(), namespace, locks: Arc::default() })
    }

    pub(crate) async fn item(&self, owner: &Owner, id: &ItemId) -> Result<Option<Item>> {
        Ok(self.store.item(owner, id).await?.filter(|item| item.namespace == self.namespace))
    }

    /// Waits until this process does no other `work` of that digest on the item.
    pub(crate) async fn lock(&self, owner: &Owner, id: &ItemId, work: Digest) -> LockGuard {
        let key = work.text(owner.key()).text(id.as_str());
        self.locks.async_lock_owned(key, AsyncLimit::no_limit()).await.infallible_unwrap()
    }

    /// Takes the same lock without waiting; `None` if that work is under way.
    pub(crate) fn try_lock(&self, owner: &Owner, id: &ItemId, work: Digest) -> Option<LockGuard> {
        let key = work.text(owner.key()).text(id.as_str());
        self.locks.try_lock_owned(key, SyncLimit::no_limit()).infallible_unwrap()
    }

    pub(crate) async fn edit<T, F>(
        &self,
        owner: &Owner,
        id: &ItemId,
        precondition: Precondition,
        work: F,
    ) -> Result<T>
    where
        T: Send + 'static,
        F: for<'e> FnOnce(&'e mut Edit<'_>) -> BoxFuture<'e, Result<T>> + Send + 'static,
    {
        self.store.edit(owner, (self.namespace, id), precondition, work).await
    }

    pub(crate) fn root(&self, id: &ItemId) -> NodeId {
        NodeId::new(self.namespace, id, NodeNumber::ROOT)
    }
}
