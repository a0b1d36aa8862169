//! Content digests, from SHA-256. They are stored, so the recipe never changes.

use serde::Serialize;
use sha2::{Digest as _, Sha256};

/// A digest over a sequence of values. Each is prefixed with its length, so that no two
/// sequences read alike.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Digest([u8; 16]);

impl Digest {
    pub fn text(self, text: &str) -> Self {
        self.bytes(text.as_bytes())
    }

    pub fn number(self, number: i64) -> Self {
        self.bytes(&number.to_le_bytes())
    }

    pub fn json(self, value: &impl Serialize) -> Self {
        self.bytes(&serde_json::to_vec(value).expect("plain data serializes"))
    }

    fn bytes(self, bytes: &[u8]) -> Self {
        let length = (bytes.len() as u64).to_le_bytes();
        let hash = Sha256::new().chain_update(self.0).chain_update(length).chain_update(bytes).finalize();
        Self(*hash.first_chunk().expect("SHA-256 has 32 bytes"))
    }

    pub fn hex(self) -> String {
        hex::encode(self.0)
    }

    pub fn from_hex(text: &str) -> Option<Self> {
        hex::FromHex::from_hex(text).ok().map(Self)
    }

    /// The first eight bytes, which fit a BIGINT column.
    pub fn short(self) -> i64 {
        i64::from_le_bytes(*self.0.first_chunk().expect("16 bytes"))
    }
}
