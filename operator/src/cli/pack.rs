//! `holdfast pack`: wraps manifests as an Installation that plain `kubectl apply` can take.

mod pieces;

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use anyhow::{anyhow, ensure};

use holdfast_planner::model::{
    labels,
    object::{
        Kind, ObjectKey,
        json::{self, Json},
    },
    observed::Stored,
};
use serde_json::{Value, json};

use super::output;
use crate::{
    render,
    source::{
        self, Document, Reader,
        yaml::{self, Dialect},
    },
};
use pieces::Holder;

/// Client-side apply copies an object into an annotation, and those hold 256 KiB in all. This leaves
/// room for the rest of the object, and for what its user adds to the spec.
const ROOM: usize = 240 << 10;

/// Wrap manifests as an Installation, on standard output
#[derive(clap::Args)]
pub struct Pack {
    /// The Installation's name
    #[arg(value_parser = installation_name)]
    name: String,

    /// Files, folders (read recursively), or - for standard input
    #[arg(short = 'f', long = "filename", value_name = "PATH", required = true, num_args = 1..)]
    paths: Vec<PathBuf>,

    /// The namespace of objects that name none [default: default]
    #[arg(short, long, value_name = "NS", value_parser = namespace_name)]
    namespace: Option<String>,

    /// The operator's namespace, where the ConfigMaps and Secrets that hold the manifests go
    #[arg(long, value_name = "NS", default_value = "holdfast-system", value_parser = namespace_name)]
    operator_namespace: String,

    /// An Installation to take all but the sources from, such as the last output of `pack`
    #[arg(long, value_name = "FILE")]
    with: Option<PathBuf>,
}

impl Pack {
    pub fn run(self) -> anyhow::Result<()> {
        let (documents, empty) = self.read()?;
        let mut objects = self.wrap(documents)?;
        // Only the operator knows whether such a file has held objects before.
        if let Some(installation) = objects.last_mut().filter(|_| !empty.is_empty()) {
            let annotation = json::child("/metadata/annotations", labels::EMPTY_FILES);
            installation.set(&annotation, Vec::from_iter(empty).join("\n"));
        }
        output::print(&stream(&objects))
    }

    /// Also returns the names of the empty files.
    fn read(&self) -> anyhow::Result<(Vec<Document>, BTreeSet<String>)> {
        let mut reader = Reader::default();
        for path in &self.paths {
            if path.as_os_str() == "-" {
                let input = source::read_standard_input()?;
                // Nothing on a pipe usually means that the command before it failed.
                reader.add_source(&input.place.clone(), vec![input])?;
            } else if path.is_dir() {
                reader.add_source(&path.display().to_string(), source::read_path(path)?)?;
            } else {
                reader.add_files(source::read_path(path)?)?;
            }
        }
        let empty = std::mem::take(&mut reader.empty);
        let documents = reader.finish()?;
        ensure!(
            !documents.is_empty(),
            "the input is empty: it holds no objects"
        );
        Ok((documents, empty))
    }

    /// The Installation, with no sources yet.
    fn settings(&self) -> anyhow::Result<Value> {
        let mut installation = json!({"apiVersion": "holdfast.dev/v1", "kind": "Installation", "metadata": {"name": self.name}});
        if let Some(path) = &self.with {
            let given = self.given(path)?;
            for at in ["/spec", "/metadata/labels", "/metadata/annotations"] {
                given
                    .pointer(at)
                    .into_iter()
                    .for_each(|it| installation.set(at, it.clone()));
            }
            installation.unset(&json::child("/metadata/annotations", labels::EMPTY_FILES));
        }
        installation.set("/spec/sources", json!([]));
        if let Some(namespace) = &self.namespace {
            installation.set("/spec/namespace", namespace.as_str());
        }
        Ok(installation)
    }

    /// An Installation, or just its spec.
    fn given(&self, path: &Path) -> anyhow::Result<Value> {
        let (file, place) = (
            source::read_path(path)?.pop().filter(|_| path.is_file()),
            path.display(),
        );
        let file = file.ok_or_else(|| anyhow!("{place}: --with takes a file"))?;
        let values = yaml::values(&encoding_rs::UTF_8.decode(&file.bytes).0, Dialect::Kubectl)
            .map_err(|it| anyhow!("{place}, {it}"))?;
        ensure!(
            !values.is_empty(),
            "{place} is empty; a redirect to the file of --with empties it before it is read"
        );
        let mut settings = Vec::from_iter(
            values
                .into_iter()
                .filter(|it| it["kind"].is_null() || it["kind"] == "Installation"),
        );
        if settings.len() > 1 {
            settings.retain(|it| it.text("/metadata/name") == self.name);
        }
        let given = settings
            .pop()
            .ok_or_else(|| anyhow!("{place} has no Installation {}", self.name))?;
        Ok(if given["spec"].is_null() && given["kind"].is_null() {
            json!({"spec": given})
        } else {
            given
        })
    }

    /// The ConfigMaps and Secrets that hold the manifests, if any are needed, then the Installation.
    fn wrap(&self, documents: Vec<Document>) -> anyhow::Result<Vec<Value>> {
        // What the operator is sure to refuse is better refused now, by the user's own file and line.
        let mut installation = self.settings()?;
        let spec = Stored::read(&installation)
            .spec
            .map_err(|it| anyhow!("--with: {it}"))?;
        let rendered = render::render(
            &spec,
            documents.clone(),
            &render::Context::without_a_cluster(),
        );
        for warning in rendered.map_err(|e| anyhow!(e))?.warnings {
            output::complain("warning", warning);
        }

        // Objects are written anew, since a comment or an anchor in the text may hold a secret.
        let (secrets, plain): (Vec<_>, Vec<_>) = documents
            .into_iter()
            .map(|document| document.value)
            .partition(may_be_a_secret);
        let (text, secret_size) = (stream(&plain), stream(&secrets).len());
        ensure!(
            text.len() + secret_size <= source::MAX_BYTES,
            "the manifests are past the limit of 32 MiB, once written as YAML"
        );

        let (mut sources, mut objects) = (Vec::new(), Vec::new());
        let mut stored = vec![(Holder::Secret, secrets)];
        if size_in_annotation(&text) > ROOM {
            stored.insert(0, (Holder::ConfigMap, plain));
        } else if !plain.is_empty() {
            sources.push(json!({"inline": text}));
        }
        for (holder, values) in stored {
            for piece in pieces::cut(&values)? {
                let object = holder.hold(&piece, &self.name, &self.operator_namespace);
                sources.push(holder.source(&object));
                objects.push(object);
            }
        }

        installation.set("/spec/sources", sources);
        objects.push(installation);
        Ok(objects)
    }
}

/// Also true where the kind is mistyped. Of the core API's other kinds, only a ConfigMap has data.
fn may_be_a_secret(object: &Value) -> bool {
    let key = ObjectKey::of(object);
    let has_data = ["data", "stringData"]
        .iter()
        .any(|it| object.get(it).is_some());
    key.class() == Kind::Secret
        || key.group.is_empty() && key.class() != Kind::ConfigMap && has_data
}

fn stream(values: &[Value]) -> String {
    let documents: Vec<_> = values.iter().map(yaml::write).collect();
    documents.join("---\n")
}

/// The length of a string in Go's JSON, which writes each of `<`, `>` and `&` in six bytes.
fn size_in_annotation(text: &str) -> usize {
    Value::from(text).to_string().len() + 5 * text.matches(['<', '>', '&']).count()
}

pub fn installation_name(name: &str) -> Result<String, &'static str> {
    let valid = name.len() <= 63 && name.split('.').all(|label| namespace_name(label).is_ok());
    valid.then(|| name.into()).ok_or(NAME_RULE)
}

pub fn namespace_name(name: &str) -> Result<String, &'static str> {
    let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    let valid = (1..=63).contains(&name.len())
        && name.chars().all(allowed)
        && name.trim_matches('-') == name;
    valid.then(|| name.into()).ok_or(NAME_RULE)
}

const NAME_RULE: &str = "use at most 63 lower-case letters, digits and inner hyphens";

#[cfg(test)]
mod tests;
