//! One change to one object. There is no way to state a change without its precondition.

use holdfast_crds::{GeneratedSecret, Intent, KindRef};
use serde_json::Value;

use super::{
    desired::Desired,
    digest::Digest,
    labels,
    object::{Kind, Manifest, ObjectKey},
    observed::Live,
    secret_values::SecretValues,
};

#[derive(Clone, Debug)]
pub struct Write {
    pub kind: KindRef,
    pub key: ObjectKey,
    pub action: Action,
    /// Whether it undoes drift, rather than bringing in a revision.
    pub repair: bool,
}

/// The object that a plan was made from.
#[derive(Clone, Debug, PartialEq)]
pub struct Precondition {
    pub uid: String,
    pub version: String,
    /// The term that it was stamped with.
    pub term: i64,
}

#[derive(Clone, Debug)]
pub enum Action {
    /// Fails if the object exists.
    Create(Desired),
    /// Creates an object that is no part of a revision.
    CreateHelper(Manifest),
    /// Creates a Secret with new random contents.
    Generate(Box<GeneratedSecret>),
    Apply(Desired, Precondition),
    Merge(Value, Precondition),
    MergeStatus(Value, Precondition),
    Delete(Cascade, Precondition),
    /// Deletes a pod if its PodDisruptionBudget allows.
    Evict(Precondition),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cascade {
    Background,
    /// The object stays until its pods are gone.
    Foreground,
    /// What it owns stays.
    Orphan,
}

/// The object that an announced write is for.
pub fn target_of(intent: &Intent) -> (KindRef, ObjectKey) {
    let (api_version, kind) = (intent.api_version.clone(), intent.kind.clone());
    let key = ObjectKey::new(&api_version, &kind, &intent.namespace, &intent.name);
    (KindRef { api_version, kind }, key)
}

impl Precondition {
    pub fn of(live: &Live) -> Self {
        Self {
            uid: live.uid.clone(),
            version: live.version.clone(),
            term: live.term(),
        }
    }
}

impl Write {
    /// What must be kept out of the apiserver's answer to `body`, which is what this write has sent.
    pub fn secret_values(&self, body: &Value) -> SecretValues {
        let known = self.desired().map(|it| it.secret_values.clone());
        known.unwrap_or_default().and_those_of(body)
    }

    fn new(kind: KindRef, key: &ObjectKey, action: Action) -> Self {
        Self {
            kind,
            key: key.clone(),
            action,
            repair: false,
        }
    }

    /// Creates the object, or applies over the one that was seen.
    pub fn put(desired: Desired, live: Option<&Live>) -> Self {
        let manifest = desired.manifest.clone();
        let action = match live {
            Some(live) => Action::Apply(desired, Precondition::of(live)),
            None => Action::Create(desired),
        };
        Self::new(manifest.kind_ref(), &manifest.key, action)
    }

    pub fn helper(manifest: Manifest) -> Self {
        let action = Action::CreateHelper(manifest.clone());
        Self::new(manifest.kind_ref(), &manifest.key, action)
    }

    pub fn generate(key: &ObjectKey, secret: &GeneratedSecret) -> Self {
        Self::new(
            Kind::Secret.v1(),
            key,
            Action::Generate(Box::new(secret.clone())),
        )
    }

    pub fn merge(live: &Live, patch: Value) -> Self {
        let action = Action::Merge(patch, Precondition::of(live));
        Self::new(live.kind_ref(), &live.key, action)
    }

    pub fn merge_status(live: &Live, patch: Value) -> Self {
        let action = Action::MergeStatus(patch, Precondition::of(live));
        Self::new(live.kind_ref(), &live.key, action)
    }

    pub fn delete(live: &Live) -> Self {
        Self::delete_with(live, Cascade::Background)
    }

    pub fn delete_with(live: &Live, cascade: Cascade) -> Self {
        let action = Action::Delete(cascade, Precondition::of(live));
        Self::new(live.kind_ref(), &live.key, action)
    }

    pub fn evict(pod: &Live) -> Self {
        Self::new(
            pod.kind_ref(),
            &pod.key,
            Action::Evict(Precondition::of(pod)),
        )
    }

    pub fn repairing(self, repair: bool) -> Self {
        Self { repair, ..self }
    }

    /// `None` for a create, whose precondition is that there is no object.
    pub fn precondition(&self) -> Option<&Precondition> {
        match &self.action {
            Action::Create(_) | Action::CreateHelper(_) | Action::Generate(_) => None,
            Action::Apply(_, seen)
            | Action::Merge(_, seen)
            | Action::MergeStatus(_, seen)
            | Action::Delete(_, seen)
            | Action::Evict(seen) => Some(seen),
        }
    }

    pub fn desired(&self) -> Option<&Desired> {
        match &self.action {
            Action::Create(desired) | Action::Apply(desired, _) => Some(desired),
            _ => None,
        }
    }

    /// Whether it begins to drain a node.
    pub fn takes_a_node(&self) -> bool {
        matches!(&self.action, Action::Merge(patch, _) if patch["metadata"]["labels"][labels::DRAINING].is_string())
    }

    pub fn verb(&self) -> &'static str {
        match self.action {
            Action::Create(_) | Action::CreateHelper(_) | Action::Generate(_) => "create",
            Action::Apply(..) => "apply",
            Action::Merge(..) | Action::MergeStatus(..) => "patch",
            Action::Delete(..) => "delete",
            Action::Evict(_) => "evict",
        }
    }

    /// Equal for two writes of the same content to the same object, whatever its resourceVersion.
    pub fn identity(&self) -> Digest {
        let content = match &self.action {
            Action::Create(desired) | Action::Apply(desired, _) => desired.identity(),
            Action::CreateHelper(manifest) => manifest.digest,
            Action::Generate(secret) => Digest::of(secret),
            Action::Merge(patch, _) | Action::MergeStatus(patch, _) => Digest::of(patch),
            Action::Delete(..) | Action::Evict(_) => Digest::of(&()),
        };
        let uid = self.precondition().map(|seen| &seen.uid);
        Digest::of(&(self.key.to_string(), self.verb(), uid, content))
    }

    pub fn intent(&self) -> Intent {
        let mut intent = Intent::default();
        intent.api_version = self.kind.api_version.clone();
        intent.kind = self.kind.kind.clone();
        intent.namespace = self.key.namespace.clone();
        intent.name = self.key.name.clone();
        intent.resource_version = self.precondition().map(|seen| seen.version.clone());
        intent
    }
}
