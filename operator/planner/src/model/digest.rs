//! Content digests. Revisions and labels are named by them, so what they cover must not change.

use std::fmt;

use serde::Serialize;
use sha2::{Digest as _, Sha256};

/// A SHA-256 digest. It displays as `sha256:` and 64 hex digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Digest(pub [u8; 32]);

impl Digest {
    pub fn of_bytes(bytes: impl AsRef<[u8]>) -> Self {
        Self(Sha256::digest(bytes).into())
    }

    /// The digest of a value's compact JSON, in which the keys of a map are sorted.
    pub fn of(value: &impl Serialize) -> Self {
        Self::of_bytes(serde_json::to_vec(value).expect("maps have string keys"))
    }

    /// The first 16 hex digits, for names and labels.
    pub fn short(&self) -> String {
        hex::encode(&self.0[..8])
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "sha256:{}", hex::encode(self.0))
    }
}

impl Serialize for Digest {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A dependency that turned on serde_json's `preserve_order` would change every stored digest.
    #[test]
    fn the_order_of_keys_does_not_count() {
        let value: serde_json::Value = serde_json::from_str(r#"{"b": 1, "a": 2}"#).unwrap();
        assert_eq!(Digest::of(&value), Digest::of_bytes(r#"{"a":2,"b":1}"#));
    }
}
