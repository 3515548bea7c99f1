//! An object of a revision.

use std::{
    fmt,
    sync::{Arc, OnceLock},
};

use holdfast_crds::KindRef;
use serde_json::Value;

use super::{ObjectKey, json::Json};
use crate::model::digest::Digest;

/// An object as it should be. It is cheap to clone.
#[derive(Clone)]
pub struct Manifest {
    pub key: ObjectKey,
    pub digest: Digest,
    body: Arc<Body>,
}

enum Body {
    Parsed(Value),
    /// JSON, which is parsed when it is first read.
    Text(Arc<str>, OnceLock<Value>),
}

impl Manifest {
    pub fn new(body: Value) -> Self {
        Self {
            key: ObjectKey::of(&body),
            digest: Digest::of(&body),
            body: Arc::new(Body::Parsed(body)),
        }
    }

    pub fn body(&self) -> &Value {
        match &*self.body {
            Body::Parsed(body) => body,
            Body::Text(text, parsed) => {
                parsed.get_or_init(|| serde_json::from_str(text).expect("it was written as JSON"))
            }
        }
    }

    /// A tree takes several times the memory of its text, but for a ConfigMap or a Secret, which is mostly text anyway.
    pub(crate) fn can_be_compacted(&self) -> bool {
        match &*self.body {
            Body::Parsed(_) => !self.key.class().is_config(),
            Body::Text(_, parsed) => parsed.get().is_some(),
        }
    }

    pub(crate) fn compacted(&self) -> Self {
        let text = match &*self.body {
            Body::Parsed(body) => body.to_string().into(),
            Body::Text(text, _) => text.clone(),
        };
        Self {
            body: Arc::new(Body::Text(text, OnceLock::new())),
            ..self.clone()
        }
    }

    pub fn kind_ref(&self) -> KindRef {
        KindRef {
            api_version: self.body().text("/apiVersion").into(),
            kind: self.key.kind.clone(),
        }
    }

    /// A copy with a change made to it.
    pub fn edited(&self, edit: impl FnOnce(&mut Value)) -> Self {
        let mut body = self.body().clone();
        edit(&mut body);
        Self::new(body)
    }

    /// The pod spec of a workload, a CronJob or a Pod.
    pub fn pod_spec(&self) -> Option<&Value> {
        self.body().pointer(self.key.class().pod_spec()?)
    }
}

/// Leaves the body out, as it may be a Secret's.
impl fmt::Debug for Manifest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.key, self.digest.short())
    }
}

impl PartialEq for Manifest {
    fn eq(&self, other: &Self) -> bool {
        self.digest == other.digest
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_compacted_crd_reads_as_before() {
        let body = json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "spec": {"a": ["é", 1.5, null]}});
        let compacted = Manifest::new(body.clone()).compacted();
        assert!(!compacted.can_be_compacted());
        assert_eq!(
            (compacted.body(), compacted.digest),
            (&body, Digest::of(&body))
        );
        assert!(compacted.can_be_compacted());
        assert_eq!(compacted.compacted().body(), &body);
    }
}
