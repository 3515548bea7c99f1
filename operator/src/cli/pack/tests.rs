use base64::{Engine, prelude::BASE64_STANDARD};
use holdfast_planner::model::digest::Digest;

use super::*;

fn object(kind: &str, name: &str, text: &str) -> Value {
    json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, "data": {"key": text}})
}

/// Base64 that compresses to no less than `size` bytes.
fn noise(seed: u8, size: usize) -> String {
    let blocks = (0..size / 32).flat_map(|index| Digest::of(&(seed, index)).0);
    BASE64_STANDARD.encode(blocks.collect::<Vec<_>>())
}

fn pack(objects: &[Value]) -> anyhow::Result<Vec<Value>> {
    let pack = Pack {
        with: None,
        name: "csi".into(),
        paths: Vec::new(),
        namespace: None,
        operator_namespace: "holdfast-system".into(),
    };
    let packed = pack.wrap(source::documents("f", stream(objects).as_bytes())?)?;
    Ok(yaml::values(&stream(&packed), yaml::Dialect::Kubectl)?)
}

fn kinds(packed: &[Value]) -> Vec<&str> {
    packed.iter().map(|object| object.text("/kind")).collect()
}

/// What the operator reads, if each object is small enough for kubectl.
fn unpack(packed: &[Value]) -> Vec<Value> {
    assert!(packed.iter().all(|o| o.to_string().len() < 250 << 10));
    let mut reader = Reader::default();
    for source in packed.last().unwrap().items("/spec/sources") {
        let mut file = source::File::new("", "", source.text("/inline").into());
        for (field, data) in [("configMap", "/binaryData"), ("secret", "/data")] {
            if let Some(name) = source.get(field).map(|source| &source["name"]) {
                let holder = packed.iter().find(|o| o.at("/metadata/name") == name);
                let (key, text) = holder.unwrap().strings(data).pop_first().unwrap();
                file = source::File::new("", key, BASE64_STANDARD.decode(text).unwrap());
            }
        }
        reader.add_source("", vec![file]).unwrap();
    }
    let documents = reader.finish().unwrap().into_iter();
    documents.map(|document| document.value).collect()
}

#[test]
fn small_manifests_become_one_installation_and_nothing_more() {
    let inline = "apiVersion: v1\ndata:\n  key: \"yes\"\nkind: ConfigMap\nmetadata:\n  name: a\n";
    let expected = json!({
        "apiVersion": "holdfast.dev/v1",
        "kind": "Installation",
        "metadata": {"name": "csi"},
        "spec": {"sources": [{"inline": inline}]},
    });
    assert_eq!(
        pack(&[object("ConfigMap", "a", "yes")]).unwrap(),
        [expected]
    );
}

#[test]
fn secrets_go_only_into_a_secret() {
    let objects = [
        object("ConfigMap", "a", ""),
        object("Secret", "b", "aHVudGVy"),
    ];
    let packed = pack(&objects).unwrap();
    assert_eq!(kinds(&packed), ["Secret", "Installation"]);
    assert!(!packed[1].to_string().contains("aHVudGVy"));
    assert_eq!(unpack(&packed), objects);
    assert_eq!(unpack(&pack(&objects[1..]).unwrap()), objects[1..]);
}

#[test]
fn large_manifests_are_cut_even_within_one_object() {
    let objects = [
        object("ConfigMap", "a", &noise(1, 100_000)),
        object("ConfigMap", "b", &noise(2, 400_000)),
        object("Secret", "c", &noise(3, 200_000)),
    ];
    let packed = pack(&objects).unwrap();
    assert_eq!(
        kinds(&packed)[3..],
        ["ConfigMap", "Secret", "Secret", "Installation"]
    );
    assert!(unpack(&packed) == objects);
    assert!(pack(&objects).unwrap() == packed);
}

#[test]
fn text_that_grows_in_kubectls_annotation_is_not_inline() {
    let packed = pack(&[object("ConfigMap", "a", &"<".repeat(50_000))]).unwrap();
    assert_eq!(kinds(&packed), ["ConfigMap", "Installation"]);
}

#[test]
fn the_same_object_twice_is_refused_before_it_reaches_a_cluster() {
    let error = pack(&[object("ConfigMap", "a", ""), object("ConfigMap", "a", "")]).unwrap_err();
    assert!(error.to_string().contains("defined twice"));
}

#[test]
fn a_secret_whose_kind_is_mistyped_is_not_put_inline() {
    let packed = pack(&[object("Secert", "s", "aHVudGVyMg==")]).unwrap();
    assert_eq!(kinds(&packed), ["Secret", "Installation"]);
}
