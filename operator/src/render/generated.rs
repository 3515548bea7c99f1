//! Checks that each entry of `generatedSecrets` has its Secret, and each of its keys, to itself.

use std::collections::BTreeSet;

use holdfast_crds::InstallationSpec;
use holdfast_planner::model::object::Kind;

use super::Object;

pub fn check(spec: &InstallationSpec, objects: &[Object]) -> Result<(), String> {
    let mut secrets = BTreeSet::new();
    for (index, secret) in spec.generated_secrets.iter().enumerate() {
        let namespace = secret.namespace.as_ref().unwrap_or(&spec.namespace);
        let key = Kind::Secret.key(namespace, &secret.name);
        let entry = format!("generatedSecrets[{index}]: {key}");
        if let Some(Object { origin, .. }) = objects.iter().find(|object| object.key() == key) {
            return Err(format!(
                "{entry} is also in the manifests ({origin}); exclude it there"
            ));
        }
        if !secrets.insert(key) {
            return Err(format!("{entry} is generated twice"));
        }
        let mut seen = BTreeSet::new();
        if let Some(twice) = secret.keys().find(|key| !seen.insert(*key)) {
            return Err(format!("{entry} uses the key {twice} twice"));
        }
    }
    Ok(())
}
