//! docs/tutorial.md, run as it is written on a cluster like the demo's.

use std::{fs, os::unix::fs::symlink};

use crate::support::*;

/// The fenced blocks of a page, each with its language.
fn blocks(page: &str) -> impl Iterator<Item = (&str, &str)> {
    let fenced = page.split("```").skip(1).step_by(2);
    fenced.map(|it| it.split_once('\n').unwrap())
}

#[tokio::test]
async fn the_tutorial_does_what_it_says() {
    let (site, page) = (Site::with_nodes(3).await, read("docs/tutorial.md"));
    let root = site.dir().join("repository");
    fs::create_dir(&root).unwrap();
    symlink(path("manifests"), root.join("manifests")).unwrap();
    let (setup, folder) = (
        site.shell_setup(),
        site.write_file("folder", root.to_str().unwrap()),
    );

    let mut blocks = blocks(&page);
    assert_eq!(blocks.next(), Some(("sh", "cargo xtask demo --keep\n")));
    let mut printed = String::new();
    for (language, block) in blocks {
        if language == "text" {
            for shown in block.lines() {
                let has_it = |line: &str| shown.split(" ... ").all(|part| line.contains(part));
                assert!(printed.lines().any(has_it), "no {shown:?} in:\n{printed}");
            }
            continue;
        }
        let script = format!("source \"$1\"; cd \"$(<\"$2\")\"\n{block}pwd >\"$2\"");
        let shell = site.command("bash").args(["-euc", &script, "tutorial"]);
        let output = shell.args([&setup, &folder]).output().await;
        let code = block
            .split_once("# exits with ")
            .map_or(0, |(_, it)| it[..1].parse().unwrap());
        assert_eq!(output.code, Some(code), "{block}{output:#?}");
        printed = output.stdout;
    }
    assert!(!site.exists("DaemonSet", "agent/agent").await);
}
