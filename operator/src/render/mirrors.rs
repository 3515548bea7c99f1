//! `spec.mirrors`: sends every `image:` field to the site's registries, and reports the references
//! that are elsewhere, such as in flags, where changing text could break it.

use std::iter::successors;

use holdfast_crds::Mirror;
use holdfast_planner::model::object::Kind;
use jsonptr::Pointer;
use serde_json::Value;

use super::Object;

const DOCKER_HUB: &str = "docker.io";

pub fn apply(mirrors: &[Mirror], objects: &mut [Object], warnings: &mut Vec<String>) {
    if mirrors.is_empty() {
        return;
    }
    for object in objects {
        let key = object.key();
        if matches!(key.class(), Kind::CustomResourceDefinition | Kind::Secret) {
            continue;
        }
        let mut missed = Vec::new();
        let mut each = |pointer: &Pointer, text: &mut String, named_image| {
            if key.class() != Kind::ConfigMap && is_image_field(pointer, text) {
                if let Some(image) = mirrored(mirrors, text) {
                    *text = image;
                }
            } else {
                missed.extend(
                    images_in(mirrors, text, named_image)
                        .into_iter()
                        .map(|image| (image, pointer.to_owned())),
                );
            }
        };
        visit(&mut object.value, Pointer::root(), &mut each);
        missed.dedup_by(|a, b| a.0 == b.0);
        warnings.extend(missed.iter().map(|(image, at)| {
            format!("{key} names {image} outside an image: field, at {at}; mirrors does not change it, but a patch can")
        }));
    }
}

/// Calls `each` with every string, its pointer, and whether it is the value of a variable such as
/// `SIDECAR_IMAGE`.
fn visit(value: &mut Value, pointer: &Pointer, each: &mut impl FnMut(&Pointer, &mut String, bool)) {
    match value {
        Value::String(text) => each(pointer, text, ends_in_image(pointer.as_str())),
        Value::Array(list) => {
            for (index, item) in list.iter_mut().enumerate() {
                visit(item, &pointer.with_trailing_token(index), each);
            }
        }
        Value::Object(map) => {
            let name = map.get("name").and_then(Value::as_str);
            let variable = name.is_some_and(ends_in_image);
            for (field, value) in map.iter_mut().filter(|(field, _)| *field != "metadata") {
                let pointer = pointer.with_trailing_token(field);
                match value {
                    Value::String(text) if variable && field == "value" => {
                        each(&pointer, text, true);
                    }
                    _ => visit(value, &pointer, each),
                }
            }
        }
        _ => {}
    }
}

/// Outside a container, a bare word under `image` is as likely to name a disk image.
fn is_image_field(pointer: &Pointer, text: &str) -> bool {
    let upwards = successors(pointer.split_back(), |(parent, _)| parent.split_back());
    let tokens: Vec<_> = upwards.map(|(_, token)| token).take(3).collect();
    let steps: Vec<_> = tokens.iter().map(|token| token.encoded()).collect();
    match steps[..] {
        [
            "image",
            _,
            "containers" | "initContainers" | "ephemeralContainers",
        ] => true,
        ["reference", "image", ..] => true,
        ["image", ..] => text.contains(['/', ':']),
        _ => false,
    }
}

/// The words of `text` that are images which a mirror would change. One that leaves Docker Hub
/// implied looks like any other word, so it counts only after the word "image".
fn images_in(mirrors: &[Mirror], text: &str, mut expected: bool) -> Vec<String> {
    let words = text.split(|c: char| c.is_whitespace() || "\"'=,[]{}".contains(c));
    let images = words.filter(|w| !matches!(*w, "" | ":")).filter(|word| {
        let found = (expected || has_registry(word)) && mirrored(mirrors, word).is_some();
        expected = ends_in_image(word.trim_end_matches(':')) && *word != "image";
        found
    });
    images.map(Into::into).collect()
}

fn ends_in_image(name: &str) -> bool {
    let end = name.get(name.len().saturating_sub("image".len())..);
    end.is_some_and(|end| end.eq_ignore_ascii_case("image"))
}

/// The image under the longest `from` that matches whole steps of its path.
fn mirrored(mirrors: &[Mirror], image: &str) -> Option<String> {
    if !image.starts_with(|c: char| c.is_ascii_alphanumeric()) || image.contains("://") {
        return None;
    }
    let image = in_full(image);
    let matches = mirrors.iter().filter_map(|mirror| {
        let from = prefix_in_full(mirror.from.trim_end_matches('/'));
        let rest = image.strip_prefix(&from)?;
        let whole_name = from.contains('/') && (rest.is_empty() || rest.starts_with([':', '@']));
        (whole_name || rest.starts_with('/')).then_some((mirror.to.trim_end_matches('/'), rest))
    });
    let (to, rest) = matches.min_by_key(|(_, rest)| rest.len())?;
    Some(format!("{to}{rest}"))
}

/// The name with what a container runtime implies: `busybox` is `docker.io/library/busybox`.
fn in_full(image: &str) -> String {
    let path = match image.split_once('/') {
        Some((DOCKER_HUB | "index.docker.io", path)) => path,
        _ if has_registry(image) => return image.into(),
        _ => image,
    };
    let library = if path.contains('/') { "" } else { "library/" };
    format!("{DOCKER_HUB}/{library}{path}")
}

fn prefix_in_full(from: &str) -> String {
    match from.strip_prefix("index.docker.io") {
        Some(path) => format!("{DOCKER_HUB}{path}"),
        None if has_registry(&format!("{from}/")) => from.into(),
        None => format!("{DOCKER_HUB}/{from}"),
    }
}

fn has_registry(image: &str) -> bool {
    let first = image.split_once('/').map(|(first, _)| first);
    first.is_some_and(|host| host.contains(['.', ':']) || host == "localhost")
}
