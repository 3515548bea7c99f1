//! Changed config goes with the pod (P3). An edit in place would reach every node that mounts it, so updated
//! pods get a copy that is named after its content.
//!
//! The pod template's annotation `holdfast.dev/config` says which copies a workload has, as in
//! `0123456789abcdef,ConfigMap/settings=89abcdef`. So that is known from a stored revision and from the cluster alike.

use std::{collections::BTreeMap, fmt};

use serde_json::{Value, json};

use super::{
    object::{Kind, Manifest, ObjectKey, json::Json},
    revision::Revision,
};

const INFIX: &str = "-holdfast-";

#[derive(Clone, Default, PartialEq)]
pub struct ConfigMark {
    /// Changes with each edit of config that the pods use.
    pub digest: String,
    /// By the original, a digest of the content of its copy.
    pub copies: BTreeMap<ObjectKey, String>,
}

impl ConfigMark {
    pub fn read(namespace: &str, text: &str) -> Self {
        let mut parts = text.split(',');
        let digest = parts.next().unwrap_or_default().into();
        let copies = parts.filter_map(|part| {
            let ((kind, name), content) = part
                .split_once('=')
                .and_then(|(key, content)| Some((key.split_once('/')?, content)))?;
            Some((ObjectKey::new("v1", kind, namespace, name), content.into()))
        });
        Self {
            digest,
            copies: copies.collect(),
        }
    }

    pub fn of(revision: &Revision, workload: &ObjectKey) -> Self {
        Self::read(
            &workload.namespace,
            revision.config_marks.get(workload).map_or("", |it| it),
        )
    }

    /// All the copies that a revision's workloads have.
    pub fn of_all(revision: &Revision) -> Self {
        let marks = revision
            .config_marks
            .keys()
            .map(|it| Self::of(revision, it));
        Self {
            copies: marks.flat_map(|it| it.copies).collect(),
            ..Self::default()
        }
    }

    /// Points a pod spec's volumes, environment and pull Secrets at the copies.
    pub fn redirect(&self, spec: &mut Value) {
        let pulls = (0..spec.items("/imagePullSecrets").len())
            .map(|index| (Kind::Secret, format!("/imagePullSecrets/{index}/name")));
        for (kind, pointer) in references(spec).into_iter().chain(pulls) {
            let mut copies = self.copies.iter();
            if let Some((original, content)) =
                copies.find(|(it, _)| it.class() == kind && it.name == spec.text(&pointer))
            {
                spec.set(&pointer, name_of(original, content));
            }
        }
    }
}

impl fmt::Display for ConfigMark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.digest)?;
        self.copies
            .iter()
            .try_for_each(|(key, content)| write!(f, ",{}/{}={content}", key.kind, key.name))
    }
}

/// The object of which a revision's workloads use a copy by this name.
pub fn original_of(revision: &Revision, copy: &ObjectKey) -> Option<ObjectKey> {
    let (_, content) = copy.name.rsplit_once(INFIX)?;
    let mut copies = ConfigMark::of_all(revision).copies.into_iter();
    let (original, _) = copies.find(|(it, digest)| {
        digest == content && it.class().key(&it.namespace, &name_of(it, digest)) == *copy
    })?;
    Some(original)
}

fn name_of(original: &ObjectKey, content: &str) -> String {
    let stem = original.name[..original.name.floor_char_boundary(200)].trim_end_matches(['-', '.']);
    format!("{stem}{INFIX}{content}")
}

/// The places where a pod spec may name config that it mounts or takes its environment from.
pub fn references(spec: &Value) -> Vec<(Kind, String)> {
    let items =
        |list: String| (0..spec.items(&list).len()).map(move |index| format!("{list}/{index}"));
    let mut places = Vec::new();
    let mut add = |at: String, config_map: &str, secret: &str| {
        places.extend([
            (Kind::ConfigMap, format!("{at}/{config_map}")),
            (Kind::Secret, format!("{at}/{secret}")),
        ]);
    };
    for container in items("/initContainers".into()).chain(items("/containers".into())) {
        items(format!("{container}/env")).for_each(|at| {
            add(
                at,
                "valueFrom/configMapKeyRef/name",
                "valueFrom/secretKeyRef/name",
            )
        });
        items(format!("{container}/envFrom"))
            .for_each(|at| add(at, "configMapRef/name", "secretRef/name"));
    }
    for volume in items("/volumes".into()) {
        items(format!("{volume}/projected/sources"))
            .for_each(|at| add(at, "configMap/name", "secret/name"));
        add(volume, "configMap/name", "secret/secretName");
    }
    places
}

/// The copies that a revision's workloads use. They have none of the original's labels, by which it may be found.
pub fn of(revision: &Revision) -> BTreeMap<ObjectKey, Manifest> {
    let copies = ConfigMark::of_all(revision)
        .copies
        .into_iter()
        .filter_map(|(key, content)| {
            let original = revision.objects.get(&key)?.body();
            let mut body =
                json!({"metadata": {"namespace": key.namespace, "name": name_of(&key, &content)}});
            for field in ["apiVersion", "kind", "type", "data", "binaryData"] {
                original
                    .get(field)
                    .into_iter()
                    .for_each(|it| body[field] = it.clone());
            }
            Some(Manifest::new(body))
        });
    copies.map(|it| (it.key.clone(), it)).collect()
}
