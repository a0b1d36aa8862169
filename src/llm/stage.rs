//! The middleware trait of the stack.

use tower::util::BoxCloneSyncService;

use super::{
    failure::Failure,
    request::{Attempt, Body, Reply},
};
use crate::error::Result;

/// The stages below a stage.
pub(super) type Next<B> = BoxCloneSyncService<Attempt<B>, Reply<B>, Failure>;

/// A step that every call to a model passes through: retry, limits or audit.
pub(super) trait Stage: Send + Sync + 'static {
    fn call<B: Body>(
        &self,
        attempt: Attempt<B>,
        next: Next<B>,
    ) -> impl Future<Output = Result<Reply<B>, Failure>> + Send;
}
