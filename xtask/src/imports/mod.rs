//! The test that no crate of the workspace has an import circle.
//!
//! It holds for all modules at a crate's root, and for sibling folders at any depth. The files of
//! one folder may use each other, and `#[cfg(test)]` code may use the whole crate.

mod modules;
mod resolve;
mod tests;

use std::{collections::BTreeMap, hash::RandomState, path::Path};

use anyhow::Result;
use petgraph::{algo::kosaraju_scc, graphmap::DiGraphMap};

use self::modules::{Crate, ModulePath};

/// Describes each circle in the crate with this root file, by the imports that it is made of.
fn circles(root: &Path) -> Result<Vec<String>> {
    let modules = modules::read(root)?;
    let imports = imports_between_siblings(&modules);
    let graph: DiGraphMap<_, (), RandomState> =
        imports.keys().map(|(from, to)| (from, to)).collect();
    let circles = kosaraju_scc(&graph).into_iter().filter(|it| it.len() > 1);
    let describe = |mut circle: Vec<&ModulePath>| {
        circle.sort();
        let names = Vec::from_iter(circle.iter().map(|it| it.join("::")));
        let mut text = format!("{} import each other:", names.join(", "));
        for ((from, to), example) in &imports {
            if circle.contains(&from) && circle.contains(&to) {
                text += &format!("\n  {} -> {} ({example})", from.join("::"), to.join("::"));
            }
        }
        text
    };
    Ok(circles.map(describe).collect())
}

/// Each module that imports a sibling, with one of the paths that do so.
fn imports_between_siblings(modules: &Crate) -> BTreeMap<(ModulePath, ModulePath), String> {
    let is_checked = |path: &ModulePath| path.len() == 1 || modules[path].is_folder;
    let mut imports = BTreeMap::new();
    for (user, module) in modules {
        for path in &module.paths {
            let Some(to) = resolve::leaves_to(modules, user, path) else {
                continue;
            };
            // A parent that uses its child has no sibling at that depth.
            let Some(from) = user.get(..to.len()).map(<[_]>::to_vec) else {
                continue;
            };
            if is_checked(&from) && is_checked(&to) {
                let example = || format!("{} uses {}", user.join("::"), path.join("::"));
                imports.entry((from, to)).or_insert_with(example);
            }
        }
    }
    imports
}
