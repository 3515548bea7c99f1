use std::{fs, path::Path};

use serde_json::Value;

use super::circles;
use crate::cargo;

#[test]
fn no_crate_has_an_import_circle() {
    let metadata = ["metadata", "--no-deps", "--offline", "--format-version=1"];
    let output = cargo::command().args(metadata).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let workspace: Value = serde_json::from_slice(&output.stdout).unwrap();
    let packages = workspace["packages"].as_array().unwrap();
    assert!(!packages.is_empty());

    let mut report = String::new();
    for target in packages
        .iter()
        .flat_map(|it| it["targets"].as_array().unwrap())
    {
        let root = target["src_path"].as_str().unwrap();
        for circle in circles(Path::new(root)).unwrap() {
            report += &format!("\nIn {root}, {circle}\n");
        }
    }
    assert!(
        report.is_empty(),
        "{report}\nMove what both sides need into a module below them."
    );
}

/// The circles of a crate of these files, whose root is `lib.rs`.
fn circles_in(files: &[(&str, &str)]) -> Vec<String> {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let file = folder.path().join(name);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, text).unwrap();
    }
    circles(&folder.path().join("lib.rs")).unwrap()
}

#[test]
fn a_circle_is_named_with_the_imports_that_make_it() {
    let found = circles_in(&[
        ("lib.rs", "mod a; mod b; mod c; mod bystander;"),
        ("a/mod.rs", "mod inner;"),
        ("a/inner.rs", "use crate::b::B;"),
        ("b.rs", "use super::c::C;"),
        ("c.rs", "fn f() { crate::a::f() }"),
        ("bystander.rs", "use crate::a::A;"),
    ]);
    let expected = "a, b, c import each other:
  a -> b (a::inner uses crate::b::B)
  b -> c (b uses super::c::C)
  c -> a (c uses crate::a::f)";
    assert_eq!(found, [expected]);
}

#[test]
fn every_way_to_name_a_sibling_closes_a_circle_and_nothing_else_does() {
    for (exports, code, is_circle) in [
        ("", "use crate::{a::{self, A}};", true),
        ("", "use crate::a::*;", true),
        ("", "fn f(_: Vec<super::a::A>) {}", true),
        ("", "fn f() { vec![(1, crate::a::A)]; }", true),
        ("", "mod inner { use super::super::a::A; }", true),
        ("", "use super::*; fn f() { a::f() }", true),
        ("pub use a::A as Other;", "use crate::Other;", true),
        ("pub use a::*;", "use crate::A;", true),
        ("pub use a::A;", "use super::*; fn f(_: A) {}", true),
        (
            "pub use a::A;",
            "use super::*; struct A; fn f(_: A) {}",
            false,
        ),
        ("pub use a::*; struct Root;", "use crate::Root;", false),
        ("", "use super::*; fn f(a: u8) -> u8 { a }", false),
        ("", "use anyhow::anyhow; fn f() { anyhow!() }", false),
        ("", "/// See [`crate::a::A`].\nfn f() {}", false),
        ("", "#[cfg(test)] mod tests { use crate::a::A; }", false),
    ] {
        let found = circles_in(&[
            ("lib.rs", &format!("mod a; mod b; {exports}")),
            ("a.rs", "use crate::b::B; pub struct A;"),
            ("b.rs", code),
        ]);
        assert_eq!(!found.is_empty(), is_circle, "{exports} {code}");
    }
}

#[test]
fn below_the_root_folders_may_not_import_each_other_and_files_may() {
    let circles_of = |a, b| {
        let top = [("lib.rs", "mod top;"), ("top/mod.rs", "mod a; mod b;")];
        circles_in(&[top, [(a, "use super::b::B;"), (b, "use crate::top::a::A;")]].concat())
    };
    assert_eq!(circles_of("top/a/mod.rs", "top/b/mod.rs").len(), 1);
    assert_eq!(circles_of("top/a.rs", "top/b.rs").len(), 0);
}
