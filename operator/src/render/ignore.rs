//! Resolves `spec.ignore` to the fields of each object that are left alone once it exists.

use std::collections::{BTreeMap, BTreeSet};

use holdfast_crds::Ignore;
use holdfast_planner::model::object::{Matcher, ObjectKey, json::Json};

use super::Object;
use crate::source::helm::INSTALL_ONLY;

pub fn resolve(
    entries: &[Ignore],
    objects: &[Object],
    warnings: &mut Vec<String>,
) -> Result<BTreeMap<ObjectKey, BTreeSet<String>>, String> {
    let mut ignored = BTreeMap::<_, BTreeSet<_>>::new();
    for (index, ignore) in entries.iter().enumerate() {
        let entry = format!("ignore[{index}]");
        let target = Matcher::new(&ignore.target).map_err(|e| format!("{entry}: {e}"))?;
        let matched: Vec<_> = objects.iter().filter(|o| o.matches(&target)).collect();
        if matched.is_empty() {
            warnings.push(format!("{entry} ({target}) matches no object"));
        }
        for path in &ignore.paths {
            if is_identity(path) {
                return Err(format!(
                    "{entry}: {path} cannot be ignored, as it says what the object is or whose"
                ));
            }
            if !matched.is_empty() && matched.iter().all(|o| o.value.pointer(path).is_none()) {
                warnings.push(format!("{entry}: {path} matches no field of its objects"));
            }
        }
        for object in matched {
            let paths = ignored.entry(object.key()).or_default();
            paths.extend(ignore.paths.iter().cloned());
        }
    }
    Ok(ignored)
}

/// The fields that a chart sets only in an install.
pub fn take_install_only(objects: &mut [Object]) -> Vec<(ObjectKey, String)> {
    let marked = objects
        .iter_mut()
        .filter_map(|it| Some((it.value.unset(INSTALL_ONLY)?, it.key())));
    let each = marked.flat_map(|(pointers, key)| {
        Vec::from_iter(
            pointers
                .text("")
                .lines()
                .map(|it| (key.clone(), it.to_string())),
        )
    });
    each.filter(|(_, pointer)| !is_identity(pointer)).collect()
}

fn is_identity(path: &str) -> bool {
    let metadata = ["", "/name", "/namespace", "/labels"];
    let in_metadata = path.strip_prefix("/metadata");
    matches!(path, "" | "/apiVersion" | "/kind")
        || in_metadata.is_some_and(|field| metadata.contains(&field))
        || path.starts_with("/metadata/labels/holdfast.dev~1")
}
