//! An object as it is written at one moment, and how a live object is known to be just that.
//!
//! The label `holdfast.dev/applied` says what was written last: its first half names the revision's
//! manifest, and its second half what was added to it, such as an older release's rules in a role. Whether anyone
//! has changed the object since is told by its [`Fingerprint`].

use std::{
    collections::{BTreeSet, HashSet},
    fmt,
};

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use serde_json::Value;

use super::{
    config_copies::ConfigMark,
    digest::Digest,
    labels,
    object::{
        Manifest,
        json::{self, Json},
        repeats,
    },
    observed::{Live, fields},
    revision::Revision,
    secret_values::SecretValues,
};

#[derive(Clone)]
pub struct Desired {
    pub manifest: Manifest,
    installation: String,
    origin: String,
    config_mark: Option<String>,
    pub ignored: BTreeSet<String>,
    /// Whether this DaemonSet is `OnDelete` so that Holdfast can roll it.
    pub rolling: bool,
    /// Fields to take from the live object, or to leave out. They are no part of the label.
    pub ceded: Vec<(String, Option<Value>)>,
    pub secret_values: SecretValues,
}

impl Desired {
    /// A manifest of `revision`, with nothing of any other.
    pub fn of(installation: &str, revision: &Revision, manifest: &Manifest) -> Self {
        let manifest = match revision.budgeted.contains(&manifest.key) {
            true => manifest.edited(|body| drop(body.unset("/spec/strategy"))),
            false => manifest.clone(),
        };
        let config_mark = revision.config_marks.get(&manifest.key).cloned();
        let ignored = revision
            .ignored
            .get(&manifest.key)
            .cloned()
            .unwrap_or_default();
        let origin = Digest::of(&(installation, manifest.digest, &config_mark, &ignored)).short();
        let mark = ConfigMark::of(revision, &manifest.key);
        let manifest = match mark.copies.is_empty() {
            true => manifest,
            false => manifest.edited(|body| {
                body.pointer_mut("/spec/template/spec")
                    .into_iter()
                    .for_each(|it| mark.redirect(it))
            }),
        };
        Self {
            origin,
            manifest,
            installation: installation.into(),
            config_mark,
            ignored,
            rolling: false,
            ceded: Vec::new(),
            secret_values: revision.secret_values(),
        }
    }

    pub fn edited(mut self, edit: impl FnOnce(&mut Value)) -> Self {
        self.manifest = self.manifest.edited(edit);
        self
    }

    /// The pod template as it is written.
    pub fn template(&self) -> Value {
        self.stated().at("/spec/template").clone()
    }

    /// With the pod template of another workload. It still counts as written from its own manifest.
    pub fn with_template(mut self, template: Value) -> Self {
        self.config_mark = None;
        self.edited(|body| body.set("/spec/template", template))
    }

    pub fn origin(&self) -> &str {
        &self.origin
    }

    fn label(&self) -> String {
        let desired = Digest::of(&(self.manifest.digest, self.rolling));
        format!("{}-{}", self.origin, desired.short())
    }

    pub fn identity(&self) -> Digest {
        Digest::of(&(self.label(), &self.ceded))
    }

    /// Whether `live` was last written from this manifest, whatever was added to it.
    pub fn is_origin_of(&self, live: &Live) -> bool {
        (live.mark(labels::APPLIED)).is_some_and(|label| label.starts_with(&self.origin))
    }

    /// Whether `live` was last written from just this.
    pub fn was_written_to(&self, live: &Live) -> bool {
        live.mark(labels::APPLIED) == Some(&self.label())
    }

    /// What is sent.
    pub fn body(&self) -> Value {
        let mut body = self.stated();
        repeats::resolve(&mut body);
        body
    }

    /// The same, with any repeated items still in its lists.
    pub fn stated(&self) -> Value {
        let mut body = self.manifest.body().clone();
        self.cede(&mut body);
        body.set(
            &json::label(labels::INSTALLATION),
            self.installation.as_str(),
        );
        body.set(&json::label(labels::APPLIED), self.label());
        if let Some(mark) = &self.config_mark {
            let annotations = "/spec/template/metadata/annotations";
            body.set(&json::child(annotations, labels::CONFIG), mark.as_str());
        }
        if self.rolling {
            body.set(&json::label(labels::ROLLING), "true");
            body.set("/spec/updateStrategy/type", "OnDelete");
        }
        body
    }

    /// Leaves to others the fields of `body` that are theirs.
    pub fn cede(&self, body: &mut Value) {
        for (pointer, value) in &self.ceded {
            match value {
                Some(value) => body.set(pointer, value.clone()),
                None => drop(body.unset(pointer)),
            }
        }
    }

    /// The fingerprint of `live`. Ignored fields are no part of it, so that others may take them.
    pub fn fingerprint(&self, live: &Live) -> Fingerprint {
        let mut owned = live.fields.clone().unwrap_or_default();
        if !self.ignored.is_empty() {
            let mut paths = fields::leaves(&live.owned_fields());
            let body = self.manifest.body();
            paths.retain(|path| {
                !self
                    .ignored
                    .iter()
                    .any(|at| fields::overlaps(body, path, at))
            });
            owned = Digest::of(&paths).to_string();
        }
        let label = live.mark(labels::APPLIED).unwrap_or_default();
        let digest = Digest::of_bytes([label, &live.uid, &owned].join("\n"));
        Fingerprint(std::array::from_fn(|index| digest.0[index]))
    }
}

impl fmt::Debug for Desired {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} as {}", self.manifest.key, self.label())
    }
}

/// A digest of the fields that we own in an object, taken when we have just written it.
///
/// Whoever changes or removes one of those fields takes it out of our `managedFields` entry. So an
/// object whose fingerprint is in the status has not drifted, and no body need be read or kept to know it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Fingerprint([u8; 6]);

impl Fingerprint {
    pub fn unpack(text: &str) -> HashSet<Self> {
        let bytes = BASE64_URL_SAFE_NO_PAD.decode(text).unwrap_or_default();
        bytes.as_chunks().0.iter().copied().map(Self).collect()
    }

    pub fn pack(fingerprints: &HashSet<Self>) -> String {
        let sorted: BTreeSet<_> = fingerprints.iter().collect();
        let bytes: Vec<_> = sorted
            .into_iter()
            .flat_map(|fingerprint| fingerprint.0)
            .collect();
        BASE64_URL_SAFE_NO_PAD.encode(bytes)
    }
}
