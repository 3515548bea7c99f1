//! `cargo xtask mutants`: takes each protection out of a copy of the operator, and shows which
//! tests notice.

use std::{
    fs,
    path::Path,
    process::{Command, Output},
};

use anyhow::{Context, Result, ensure};
use holdfast_e2e::repository;

use crate::cargo;

struct Mutant {
    protection: &'static str,
    /// The promise that the simulation must find broken without it.
    promise: &'static str,
    file: &'static str,
    from: &'static str,
    to: &'static str,
}

const MUTANTS: &[Mutant] = &[
    Mutant {
        protection: "Preconditions",
        promise: "P1",
        file: "src/writer/mod.rs",
        from: "let seen = write.precondition();",
        to: "return Ok(body); let seen = write.precondition();",
    },
    Mutant {
        protection: "The stamp at a takeover",
        promise: "P1",
        file: "src/writer/fence.rs",
        from: "if Some(&live.version) != intent.resource_version.as_ref()",
        to: "if true",
    },
    Mutant {
        protection: "The in-use check",
        promise: "P2",
        file: "planner/src/removal/uses.rs",
        from: "let lists = lists(key);",
        to: "let lists = Vec::<ListWatch>::new();",
    },
    Mutant {
        protection: "The union of roles",
        promise: "P2",
        file: "planner/src/kinds/rbac.rs",
        from: "match items.len() == body.items(list).len()",
        to: "match true",
    },
    Mutant {
        protection: "The guard of a CSI driver's workloads",
        promise: "P2",
        file: "planner/src/removal/volumes.rs",
        from: "if !runs ||",
        to: "if true ||",
    },
    Mutant {
        protection: "The soak",
        promise: "P3",
        file: "planner/src/health/pod_state.rs",
        from: "if must_soak || self.summary.restarts > 0",
        to: "if false",
    },
    Mutant {
        protection: "Retaining claims before a delete",
        promise: "P6",
        file: "planner/src/removal/guard.rs",
        from: "_ => dependents::release(ctx, live),",
        to: "_ => Ok(Verdict::Go),",
    },
    Mutant {
        protection: "Retaining claims in a scale-down",
        promise: "P6",
        file: "planner/src/kinds/stateful_set.rs",
        from: "match retains {",
        to: "match false {",
    },
    Mutant {
        protection: "Keeping a dropped CRD",
        promise: "P6",
        file: "planner/src/removal/guard.rs",
        from: "_ if kind.holds_data() =>",
        to: "_ if kind.holds_data() && kind != Kind::CustomResourceDefinition =>",
    },
    Mutant {
        protection: "Leaving out delete hooks",
        promise: "P6",
        file: "planner/src/model/object/hooks.rs",
        from: "(!events.is_empty() && !installs)",
        to: "false",
    },
    Mutant {
        protection: "The start limit",
        promise: "P9",
        file: "planner/src/lifecycle/rollout.rs",
        from: "start_wait::enforce(ctx, goal)?",
        to: "Step::none()",
    },
    Mutant {
        protection: "Deleting a StatefulSet's stuck pod",
        promise: "P9",
        file: "planner/src/kinds/stateful_set.rs",
        from: "&& ctx.status.rollout.is_some()",
        to: "&& false",
    },
    Mutant {
        protection: "The webhook's exemption",
        promise: "P9",
        file: "planner/src/kinds/webhook/mod.rs",
        from: "(!tests.is_empty())",
        to: "false",
    },
    Mutant {
        protection: "Removing a dropped webhook first",
        promise: "P9",
        file: "planner/src/model/object/kind.rs",
        from: "self.is_webhook_or_api_service()\n            || matches!(self, LimitRange",
        to: "matches!(self, APIService | LimitRange",
    },
    Mutant {
        protection: "Failing open in a rollback",
        promise: "P9",
        file: "planner/src/kinds/webhook/mod.rs",
        from: "if fails_open(ctx, webhook) {",
        to: "if false {",
    },
];

pub fn run() -> Result<()> {
    let tree = repository().join("target/mutants");
    copy_tracked_files(&tree)?;
    ensure!(
        test(&tree)?.status.success(),
        "the tests fail with nothing taken out"
    );
    println!("| Taken out | Tests that fail | A broken promise |\n|---|---|---|");
    for mutant in MUTANTS {
        let file = tree.join("operator").join(mutant.file);
        let source = fs::read_to_string(&file)?;
        ensure!(
            source.matches(mutant.from).count() == 1,
            "{} does not have `{}` once",
            mutant.file,
            mutant.from
        );
        fs::write(&file, source.replace(mutant.from, mutant.to))?;
        let output = test(&tree)?;
        fs::write(&file, source)?;

        let said = String::from_utf8(output.stdout)?;
        let failed = Vec::from_iter(said.lines().filter_map(|line| {
            let test = line.strip_prefix("test ")?.strip_suffix(" ... FAILED")?;
            Some(format!("`{}`", test.rsplit("::").next()?))
        }));
        let promise = format!(": {}: ", mutant.promise);
        let mut breaches = said.lines().filter(|line| line.starts_with("seed "));
        let breach = breaches
            .find(|line| line.contains(&promise))
            .with_context(|| {
                let complaint = String::from_utf8_lossy(&output.stderr);
                format!(
                    "no seed breaks {} without: {}\n{complaint}",
                    mutant.promise, mutant.protection
                )
            })?;
        let cells = [mutant.protection, &failed.join(", "), breach];
        println!("| {} |", cells.join(" | "));
    }
    Ok(())
}

fn test(tree: &Path) -> Result<Output> {
    let output = cargo::command()
        .current_dir(tree)
        // In a shared folder, Cargo would take a mutant's build for that of the real sources.
        .env("CARGO_TARGET_DIR", tree.join("target"))
        .env("PROPTEST_MAX_SHRINK_ITERS", "0")
        .args(["test", "--workspace", "--locked", "--lib", "--"])
        .args(["simulation::p", "--color=never"])
        .output();
    Ok(output?)
}

fn copy_tracked_files(to: &Path) -> Result<()> {
    let mut git = Command::new("git");
    let listed = git.current_dir(repository()).arg("ls-files").output()?;
    ensure!(listed.status.success(), "git cannot list the files");
    for file in String::from_utf8(listed.stdout)?.lines() {
        let copy = to.join(file);
        fs::create_dir_all(copy.parent().context("a file has a folder")?)?;
        fs::copy(repository().join(file), copy)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// CI does not run the mutants, so this is what notices that the code has moved.
    #[test]
    fn each_mutant_has_one_place_in_the_code() {
        for Mutant { file, from, .. } in MUTANTS {
            let source = fs::read_to_string(repository().join("operator").join(file)).expect(file);
            assert_eq!(source.matches(from).count(), 1, "`{from}` in {file}");
        }
    }
}
