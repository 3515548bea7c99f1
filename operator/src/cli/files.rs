//! What a command is given: Installations, and the ConfigMaps and Secrets that are applied with them.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
    sync::Arc,
};

use anyhow::{Result, ensure};
use holdfast_planner::model::object::{Kind, ObjectKey};
use serde_json::Value;

use crate::source::{self, Reader};

#[derive(Default)]
pub struct Files {
    pub installations: Vec<Value>,
    pub holders: Arc<BTreeMap<ObjectKey, Value>>,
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
                Arc::make_mut(&mut files.holders).insert(key, document.value);
            }
        }
        ensure!(
            !files.installations.is_empty(),
            "the input holds no Installation; wrap manifests as one with `holdfast pack`"
        );
        Ok(files)
    }
}
