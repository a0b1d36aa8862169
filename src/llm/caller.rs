//! The pseudonymous user id that is sent to the provider: stable, and meaningless without this database's key.

use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

use crate::model::Owner;

/// A keyed hash from an owner to their id at the provider.
#[derive(Clone)]
pub(super) struct CallerHash(Hmac<Sha256>);

impl CallerHash {
    pub fn new(key: &str) -> Self {
        Self(Hmac::new_from_slice(key.as_bytes()).expect("HMAC takes a key of any length"))
    }

    pub fn of(&self, owner: &Owner) -> String {
        hex::encode(&self.0.clone().chain_update(owner.key()).finalize().into_bytes()[..16])
    }
}
