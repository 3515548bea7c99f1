//! The expected values are those of kubectl 1.34.

use proptest::prelude::*;
use serde_json::json;

use super::*;

fn values(text: &str) -> Result<Vec<Value>, Syntax> {
    super::values(text, Dialect::Kubectl)
}

fn one(text: &str) -> Value {
    values(text).unwrap().remove(0)
}

#[test]
fn scalars_mean_what_they_mean_to_kubectl() {
    for (text, expected) in [
        (
            "[yes, No, ON, off, y, N]",
            json!([true, false, true, false, true, false]),
        ),
        (
            "[yEs, 'yes', tRUE, nULL]",
            json!(["yEs", "yes", "tRUE", "nULL"]),
        ),
        ("[~, Null, '']", json!([null, null, ""])),
        (
            "[0644, 0o17, -010, 089, 0x1F, 0b101]",
            json!([420, 15, -8, 89, 31, 5]),
        ),
        (
            "[1_000, +1, 1.0, 1e3, .5, 1.10]",
            json!([1000, 1, 1, 1000, 0.5, 1.1]),
        ),
        (
            "[1e999, 1.2.3, 0x, _1, +inf]",
            json!(["1e999", "1.2.3", "0x", "_1", "+inf"]),
        ),
        ("[2001-01-01, '1:30']", json!(["2001-01-01", "1:30"])),
        (
            "[!!str 1, !!int '1', !x 1, !!binary aGk=]",
            json!(["1", 1, "1", "hi"]),
        ),
        (
            "{on: 1, 010: 2, 1.50: 3, 'no': 4}",
            json!({"true": 1, "8": 2, "1.5": 3, "no": 4}),
        ),
        (
            "{\"a\": 1.0, \"b\": \"\\ud83d\\ude00\"}",
            json!({"a": 1, "b": "😀"}),
        ),
        ("a: |\n  text", json!({"a": "text\n"})),
        ("a: |\r\n  b\r\n  c\r\n", json!({"a": "b\nc\n"})),
    ] {
        assert_eq!(one(text), expected, "{text}");
    }
}

#[test]
fn later_keys_win_and_a_merge_counts_where_it_stands() {
    let of = |map| one(&format!("a: &a {{k: a}}\nb: &b {{k: b}}\nc: {map}"))["c"]["k"].clone();
    assert_eq!(of("{k: first, k: last}"), "last");
    assert_eq!(of("{<<: *a, k: own}"), "own");
    assert_eq!(of("{k: own, <<: *a}"), "a");
    assert_eq!(of("{<<: [*a, *b]}"), "a");
    assert_eq!(of("{'<<': *a}"), Value::Null);
}

#[test]
fn what_has_no_json_is_refused() {
    for text in [
        "a: .inf",
        "~: a",
        "1e6: a",
        "a: &a [*a]",
        "<<: a",
        "a: !!int 1.5",
        "a: [!!str, b]",
        "a: \0",
    ] {
        assert!(values(text).is_err(), "{text}");
    }
}

#[test]
fn two_objects_with_no_separator_are_refused_and_one_repeated_key_is_not() {
    let object = |kind| format!("kind: {kind}\nmetadata: {{name: a}}\n");
    assert!(values(&(object("Secret") + &object("ConfigMap"))).is_err());
    assert_eq!(one(&(object("Secret") + "kind: Secret"))["kind"], "Secret");
}

#[test]
fn a_character_may_straddle_the_parsers_buffers() {
    let text = "é€😀".repeat(10_000);
    assert_eq!(one(&format!("a: {text}")), json!({"a": text}));
}

fn any_value() -> impl Strategy<Value = Value> {
    let text = prop_oneof![
        "\\PC{0,8}",
        "[-+._0189exob]{0,5}",
        "(yes|n|~|null|<<|---|\\.\\.\\.|\\.inf|[ \t\r\n#:'\"a\u{85}\u{2028}\u{feff}\u{1}😀]){0,6}",
    ];
    let leaf = prop_oneof![
        text.clone().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        prop::num::f64::NORMAL.prop_map(number),
    ];
    leaf.prop_recursive(3, 20, 4, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            prop::collection::vec((text.clone(), inner), 0..4).prop_map(Value::from_iter),
        ]
    })
}

proptest! {
    #[test]
    fn what_is_written_reads_back_the_same(value in any_value()) {
        let value = json!({"a": value});
        let text = write(&value);
        prop_assert_eq!(values(&format!("{text}---\n{text}")).unwrap(), [value.clone(), value]);
    }
}

#[test]
fn json_and_yaml_are_safe_to_print_and_read_back_the_same() {
    let hostile = "a\u{202e}b\u{2028}c\u{9b}d\u{2066}e\u{1b}f";
    let value = json!({hostile: hostile, "lines": "x\n\u{202e}\ty\n"});
    let json = holdfast_planner::model::text::escaped(&value.to_string());
    let yaml = write(&value);
    assert!(json.is_ascii() && yaml.is_ascii(), "{json} {yaml}");
    assert_eq!(json.parse::<serde_json::Value>().unwrap(), value);
    assert_eq!(super::values(&yaml, Dialect::Kubectl).unwrap(), [value]);
}
