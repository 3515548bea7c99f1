use std::io::Write;

use flate2::{Compression, write::GzEncoder};
use holdfast_planner::model::object::json::Json;

use super::*;

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn object(name: &str) -> String {
    format!("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\n")
}

fn json(name: &str) -> String {
    format!(r#"{{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {{"name": "{name}"}}}}"#)
}

fn names(bytes: impl AsRef<[u8]>) -> Vec<String> {
    let found = documents("f", bytes.as_ref()).unwrap();
    let name = |document: &Document| document.value.text("/metadata/name").into();
    found.iter().map(name).collect()
}

fn refusal(bytes: impl AsRef<[u8]>) -> String {
    documents("f", bytes.as_ref()).unwrap_err().to_string()
}

#[test]
fn every_form_of_a_file_gives_the_same_objects() {
    let (a, b) = (object("a"), object("b"));
    let plain = format!("{a}---\n{b}");
    let utf16 = format!("\u{feff}{plain}");
    let encodings: [Vec<u8>; _] = [
        format!("---\n# c\n--- # c\n{a}...\n---\n---\nnull\n---\n{b}---").into(),
        format!("\u{feff}{}", plain.replace('\n', "\r\n")).into(),
        format!("{a}---\n\u{feff}{b}").into(),
        utf16.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        utf16.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        [b"# caf\xe9\n", plain.as_bytes()].concat(),
        [gzip(a.as_bytes()), gzip(format!("---\n{b}").as_bytes())].concat(),
        format!("{}{}", json("a"), json("b")).into(),
        format!("{}\n---\n{b}", json("a")).into(),
        format!(
            "{{apiVersion: v1, kind: List, items: [{}, {}]}}",
            json("a"),
            json("b")
        )
        .into(),
        "apiVersion: v1\nkind: PodList\nitems: [metadata: {name: a}, metadata: {name: b}]".into(),
    ];
    for encoded in encodings {
        assert_eq!(names(&encoded), ["a", "b"], "{}", encoded.escape_ascii());
    }
}

#[test]
fn an_error_gives_the_document_and_the_line_in_the_file() {
    let start = format!("---\n{}---\n# comment\n", object("a"));
    assert_eq!(
        refusal(format!("{start}apiVersion: v1\nkind: Secret\n")),
        "f, document 2, line 8: the Secret has no metadata.name"
    );
    assert_eq!(
        refusal(format!("{start}a: b\nc: d: e\n")),
        "f, document 2, line 9: is not valid YAML: mapping values are not allowed in this context"
    );
    assert_eq!(
        refusal(format!("{}\n{}\n{{\n\"a\" 1}}", json("a"), json("b"))),
        "f, document 3, line 4: is not valid JSON: expected `:`"
    );
}

#[test]
fn what_is_not_an_object_is_refused_with_the_cause() {
    let a = object("a");
    for (text, cause) in [
        ("# nothing\n---\n".into(), "holds no objects"),
        (a.replace("  ", "\t"), "not tabs"),
        (a.replace(": ", ":\u{a0}"), "no-break space"),
        ("- a".into(), "is not a Kubernetes object"),
        ("apiVersion: v1".into(), "has no kind"),
        ("kind: A".into(), "has no apiVersion"),
        (a.replace("v1", "../v1"), "apiVersion must be"),
        (object("a/b"), "contain / or %"),
        (object(".."), "may not be . or .."),
        (object("123"), "metadata.name is not a string"),
        (format!("{a}  namespace: no"), "namespace is not a string"),
        (
            format!("{a}  labels: {{v: 1.0}}"),
            "[\"v\"] is not a string",
        ),
        (format!("{a}items: []"), "does not end in List"),
        (format!("{a}--- {{}}"), "only a comment may follow"),
        (format!("{a}---\n{a}").replace('\n', "\r"), "would drop"),
        (format!("{a}data: {{{{ .Values }}}}"), "template"),
        (
            a.replace("v1", "kustomize.config.k8s.io/v1"),
            "kustomize build",
        ),
    ] {
        assert!(refusal(&text).contains(cause), "{}", refusal(&text));
    }
    assert!(refusal([a.as_bytes(), b"a: caf\xe9"].concat()).contains("not UTF-8"));
}

#[test]
fn no_error_quotes_a_value() {
    for value in [
        "*hunter2",
        "!!int hunter2",
        "\"hunter2\\q\"",
        "@hunter2",
        "{{hunter2}}",
    ] {
        let message = refusal(format!("{}stringData:\n  a: {value}", object("a")));
        assert!(!message.contains("hunter2"), "{message}");
    }
}

#[test]
fn the_limits_hold_to_the_object_and_are_named() {
    let many = |count| vec![object("a"); count].join("---\n");
    assert_eq!(names(many(5_000)).len(), 5_000);
    assert!(refusal(many(5_001)).contains("5,000 objects"));
    assert!(refusal(gzip(&vec![b' '; 1 << 20]).repeat(4_000)).contains("32 MiB"));
    assert!(refusal("[".repeat(100_000)).contains("100 levels"));
    assert!(refusal(format!("[{}]", "{},".repeat(250_001))).contains("250,000 maps"));
    let deep = format!("{{\"a\": {}{}}}", "[".repeat(110), "]".repeat(110));
    assert!(refusal(deep).contains("100 levels"));
    assert!(refusal(format!("{{\"a\": [{}0]}}", "0,".repeat(1_000_000))).contains("1,000,000"));
}

#[test]
fn alias_bombs_are_refused() {
    let level = |n: usize| format!("a{}: &a{0} [{}]\n", n + 1, format!("*a{n}, ").repeat(9));
    let many: String = (0..20).map(level).collect();
    assert!(refusal(format!("a0: &a0 x\n{many}")).contains("aliases expand"));
    let long = format!("a: &a {}\nb: [{}]", "x".repeat(1 << 20), "*a, ".repeat(99));
    assert!(refusal(long).contains("32 MiB"));
}

#[test]
fn the_limit_on_size_is_for_all_sources_together() {
    let mut reader = Reader::default();
    let text = format!("{}{}", json("a"), " ".repeat(17 << 20));
    let mut add = || reader.add_source("s", vec![File::new("s", "", text.clone().into())]);
    assert_eq!(add(), Ok(()));
    assert!(add().unwrap_err().to_string().contains("32 MiB"));
}

#[test]
fn the_parts_of_a_file_are_joined_only_if_all_come_in_order() {
    let bytes = gzip(object("a").as_bytes());
    let chunks: Vec<_> = bytes.chunks(bytes.len().div_ceil(3)).collect();
    let read = |numbers: &[usize]| {
        let mut reader = Reader::default();
        for number in numbers {
            let name = format!("a.gz.part-00{number}-of-003");
            reader.add_source("s", vec![File::new("s", name, chunks[number - 1].into())])?;
        }
        reader.finish().map(|documents| documents.len())
    };
    assert_eq!(read(&[1, 2, 3]), Ok(1));
    for (numbers, missing) in [
        (&[1, 2], "003-of"),
        (&[1, 3], "002-of"),
        (&[2, 3], "001-of"),
    ] {
        assert!(read(numbers).unwrap_err().to_string().contains(missing));
    }
}

#[test]
fn a_pull_secret_is_watched_like_a_source() {
    let sources = serde_json::json!([
        {"inline": ""},
        {"configMap": {"namespace": "n", "name": "a"}},
        {"oci": {"image": "i", "pullSecret": {"namespace": "n", "name": "b"}}},
    ]);
    let sources: Vec<Source> = serde_json::from_value(sources).unwrap();
    let expected = [Kind::ConfigMap.key("n", "a"), Kind::Secret.key("n", "b")];
    assert_eq!(watched(&sources), expected);
}

#[test]
fn a_digest_that_differs_is_given_in_full() {
    let error = check_digest("s", Some("sha256:1"), || "sha256:2".into());
    let message = "s: its digest is sha256:2, not the pinned sha256:1";
    assert_eq!(error, Err(SourceError::DigestMismatch(message.into())));
}
