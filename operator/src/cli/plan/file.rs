//! What `plan` is given: Installations, and the ConfigMaps and Secrets that are applied with them.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
};

use anyhow::{Result, ensure};
use holdfast_crds::Source;
use holdfast_planner::{
    SourceNotes,
    model::object::{Kind, ObjectKey},
};
use serde_json::Value;

use crate::source::{self, Reader, yaml};

#[derive(Default)]
pub struct Files {
    pub installations: Vec<Value>,
    holders: BTreeMap<ObjectKey, Value>,
}

impl Files {
    pub fn read(paths: &[PathBuf]) -> Result<Self> {
        let mut documents = Vec::new();
        for path in paths {
            if path.as_os_str() == "-" {
                let input = source::read_standard_input()?;
                documents.extend(source::documents(&input.place, &input.bytes)?);
            } else {
                let mut reader = Reader::default();
                reader.add_files(source::read_path(path)?)?;
                documents.extend(reader.finish()?);
            }
        }

        let (mut files, mut seen) = (Self::default(), BTreeSet::new());
        for document in documents {
            let key = ObjectKey::of(&document.value);
            if key.class() == Kind::Installation {
                let is_first = seen.insert(key.name.clone());
                ensure!(is_first, "{}: {key} is given twice", document.origin);
                files.installations.push(document.value);
            } else if key.class().is_config() {
                files.holders.insert(key, document.value);
            }
        }
        ensure!(
            !files.installations.is_empty(),
            "the input holds no Installation; wrap manifests as one with `holdfast pack`"
        );
        Ok(files)
    }

    /// Makes inline sources of those that are in these files, as the cluster may lack them or have
    /// them as they were before. The warnings say what could not be checked because of that.
    pub fn take_in(&self, sources: &mut Vec<Source>) -> Result<SourceNotes> {
        let (mut taken, mut notes) = (Vec::new(), SourceNotes::default());
        // The parts of one file may be spread over neighbours, which are therefore read together.
        for run in sources.chunk_by(|a, b| self.holder(a).is_some() && self.holder(b).is_some()) {
            let mut reader = Reader::default();
            for source in run {
                let Some((key, holder)) = self.holder(source) else {
                    taken.push(source.clone());
                    continue;
                };
                let place = key.to_string();
                reader.add_source(&place, source::key_files(key.class(), holder, &place)?)?;
                let pinned = source.digest.iter();
                notes
                    .warnings
                    .extend(pinned.map(|_| format!("the digest of {key} is not checked")));
            }
            notes.empty_files.append(&mut reader.empty);
            let documents = reader.finish()?;
            if !documents.is_empty() {
                let texts: Vec<_> = documents.iter().map(|it| yaml::write(&it.value)).collect();
                let mut inline = Source::default();
                inline.inline = Some(texts.join("---\n"));
                taken.push(inline);
            }
        }
        *sources = taken;
        Ok(notes)
    }

    fn holder(&self, source: &Source) -> Option<(&ObjectKey, &Value)> {
        let (kind, name) = match (&source.config_map, &source.secret) {
            (Some(name), _) => (Kind::ConfigMap, name),
            (_, name) => (Kind::Secret, name.as_ref()?),
        };
        (self.holders).get_key_value(&kind.key(&name.namespace, &name.name))
    }
}
