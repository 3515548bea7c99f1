//! Text that is kept out of all that is shown.

use std::collections::BTreeSet;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::object::{Kind, ObjectKey, json::Json};

/// Each value in the spellings that a message or a manifest may give it.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct SecretValues(BTreeSet<String>);

impl SecretValues {
    pub fn insert(&mut self, plain: &[u8]) {
        let (encoded, plain) = (
            BASE64_STANDARD.encode(plain),
            String::from_utf8_lossy(plain),
        );
        let escaped = plain.escape_debug().to_string();
        let spellings = [encoded.as_str(), &escaped]
            .into_iter()
            .chain(plain.lines());
        self.0.extend(
            spellings
                .map(str::trim)
                .filter(|it| !it.is_empty())
                .map(Into::into),
        );
    }

    /// With the values of this object, if it is a Secret.
    pub fn and_those_of(mut self, body: &Value) -> Self {
        if ObjectKey::of(body).class() == Kind::Secret {
            for encoded in body.strings("/data").into_values() {
                self.insert(&BASE64_STANDARD.decode(encoded).unwrap_or_default());
            }
        }
        self
    }

    /// Those that occur in `text`.
    pub fn found_in(&self, text: &str) -> Self {
        Self(
            self.0
                .iter()
                .filter(|it| text.contains(*it))
                .cloned()
                .collect(),
        )
    }

    pub fn no_shorter_than(mut self, length: usize) -> Self {
        self.0.retain(|it| it.len() >= length);
        self
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn redact(&self, text: &str) -> String {
        // The longest go first, as one may be a part of another.
        let mut spellings = Vec::from_iter(&self.0);
        spellings.sort_by_key(|it| std::cmp::Reverse(it.len()));
        spellings
            .into_iter()
            .fold(text.into(), |text, it| text.replace(it, "***"))
    }
}

impl FromIterator<Self> for SecretValues {
    fn from_iter<T: IntoIterator<Item = Self>>(all: T) -> Self {
        Self(all.into_iter().flat_map(|it| it.0).collect())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_secrets_values_are_taken_out_of_a_message() {
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "data": {"k": "aHVudGVyMg=="}});
        let mut values = SecretValues::default().and_those_of(&secret);
        values.insert(b"hunt");
        assert_eq!(
            values.redact("hunter2 (aHVudGVyMg==) is too weak"),
            "*** (***) is too weak"
        );
    }
}
