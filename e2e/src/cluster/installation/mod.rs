//! An Installation as its user handles it: asking for a release, and steering the rollout.
//!
//! It stays JSON, so that tests see the API as users do, and can send what its types would not allow.

mod manifest;
mod status;
mod writes;

use std::{borrow::Borrow, ops::Deref};

use serde_json::{Value, json};

pub use self::manifest::{Manifests, inline, installation, with_spec};
use super::Cluster;
use crate::Output;

const KIND: &str = "Installation";

/// One Installation, which need not exist yet. `C` is its [`Cluster`], owned or borrowed.
pub struct Installation<C> {
    pub name: String,
    namespace: Option<String>,
    cluster: C,
}

impl Cluster {
    pub fn installation(&self, name: &str) -> Installation<&Self> {
        Installation::new(self, name)
    }
}

impl<C: Borrow<Cluster>> Deref for Installation<C> {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        self.cluster.borrow()
    }
}

impl<C: Borrow<Cluster>> Installation<C> {
    pub fn new(cluster: C, name: &str) -> Self {
        Self {
            name: name.into(),
            namespace: None,
            cluster,
        }
    }

    /// Sets `spec.namespace`. Only writes in that namespace then count as writes to its add-on.
    pub fn in_namespace(mut self, namespace: &str) -> Self {
        self.namespace = Some(namespace.into());
        self
    }

    /// The object that [`Self::release_with`] applies.
    pub fn manifest(&self, release: impl Manifests, mut spec: Value) -> Value {
        if let Some(namespace) = self
            .namespace
            .as_ref()
            .filter(|_| spec["namespace"].is_null())
        {
            spec["namespace"] = json!(namespace);
        }
        inline(&self.name, release, spec)
    }

    /// Asks for a release, with no soak.
    pub async fn release(&self, release: impl Manifests) {
        self.release_with(release, json!({})).await;
    }

    /// Asks for a release, with these fields in the spec. There is no soak unless they state one.
    pub async fn release_with(&self, release: impl Manifests, spec: Value) {
        self.apply(&self.manifest(release, spec)).await;
    }

    /// Asks for a release, waits until it is installed, and returns Ready's message.
    pub async fn roll_out(&self, release: impl Manifests) -> String {
        self.release(release).await;
        self.ready().await
    }

    /// What `holdfast plan` says of a release.
    pub async fn plan(&self, release: impl Manifests) -> Output {
        let file = self.manifest(release, json!({})).to_string();
        self.holdfast(&["plan", "-f", "-"])
            .stdin(file)
            .output()
            .await
    }

    /// Merges these fields into the spec.
    pub async fn set_spec(&self, spec: Value) {
        self.patch(KIND, &self.name, json!({"spec": spec})).await;
    }

    pub async fn annotate(&self, name: &str, value: &str) {
        let patch = json!({"metadata": {"annotations": {name: value}}});
        self.patch(KIND, &self.name, patch).await;
    }

    /// Lets the target revision go past its canaries.
    pub async fn promote(&self) {
        let number = self.status().await["target"]["number"].to_string();
        self.annotate("holdfast.dev/promote", &number).await;
    }

    /// Deletes it under this `deletionPolicy`, and waits until it is gone.
    pub async fn uninstall(&self, policy: &str) {
        self.set_spec(json!({"deletionPolicy": policy})).await;
        self.delete(KIND, &self.name).await;
        self.wait_gone(KIND, &self.name).await;
    }
}
