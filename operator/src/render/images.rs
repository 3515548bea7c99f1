//! `spec.images`, as Kustomize applies it.

use holdfast_crds::Image;
use holdfast_planner::model::object::Kind;
use regex::Regex;
use serde_json::Value;

use super::Object;

const VERSION: &str = "[-a-zA-Z0-9_.{}]*";

pub fn apply(
    entries: &[Image],
    objects: &mut [Object],
    warnings: &mut Vec<String>,
) -> Result<(), String> {
    let mut images = Vec::new();
    for object in objects {
        if object.key().class() != Kind::CustomResourceDefinition {
            find(&mut object.value, &mut images);
        }
    }
    for (index, entry) in entries.iter().enumerate() {
        let name = &entry.name;
        let pattern = format!("^(?:{name})(:{VERSION})?(@sha256:{VERSION})?$");
        let pattern = Regex::new(&pattern)
            .map_err(|_| format!("images[{index}]: name is not a name or a regular expression"))?;
        let mut matched = false;
        for image in images.iter_mut().filter(|image| pattern.is_match(image)) {
            **image = changed(image, entry);
            matched = true;
        }
        if !matched {
            warnings.push(format!("images[{index}] ({name}) matches no image"));
        }
    }
    Ok(())
}

/// The images of containers and of image volumes, at any depth and in any kind.
fn find<'a>(value: &'a mut Value, images: &mut Vec<&'a mut String>) {
    match value {
        Value::Array(list) => list.iter_mut().for_each(|item| find(item, images)),
        Value::Object(map) => {
            for (field, value) in map {
                match (image_pointer(field), value) {
                    (Some(pointer), Value::Array(items)) => {
                        for item in items {
                            if let Some(Value::String(image)) = item.pointer_mut(pointer) {
                                images.push(image);
                            }
                        }
                    }
                    (_, value) => find(value, images),
                }
            }
        }
        _ => {}
    }
}

fn image_pointer(list: &str) -> Option<&'static str> {
    match list {
        "containers" | "initContainers" => Some("/image"),
        "volumes" => Some("/image/reference"),
        _ => None,
    }
}

/// A new tag or digest replaces both the old tag and the old digest.
fn changed(image: &str, entry: &Image) -> String {
    // A colon before the last slash belongs to the registry's port.
    let before_digest = image.split('@').next().unwrap_or_default();
    let end = match before_digest.rsplit_once(':') {
        Some((name, tag)) if !tag.contains('/') => name.len(),
        _ => before_digest.len(),
    };
    let (name, version) = image.split_at(end);
    let name = entry.new_name.as_deref().unwrap_or(name);
    match (&entry.new_tag, &entry.digest) {
        (None, None) => format!("{name}{version}"),
        (Some(tag), None) => format!("{name}:{tag}"),
        (None, Some(digest)) => format!("{name}@{digest}"),
        (Some(tag), Some(digest)) => format!("{name}:{tag}@{digest}"),
    }
}
