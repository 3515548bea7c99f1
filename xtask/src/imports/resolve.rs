//! Finding the module that a path leads to, through the re-exports of the user's ancestors.

use super::modules::{Crate, ModulePath};

/// The first module on the way that is neither `user` nor one of its ancestors, if the path reaches one.
pub fn leaves_to(modules: &Crate, user: &[String], path: &[String]) -> Option<ModulePath> {
    match path {
        // A name alone is a variable, whichever module has that name too.
        [name] if modules.keys().any(|it| it.last() == Some(name)) => None,
        _ => follow(modules, user, user, path).filter(|end| !user.starts_with(end)),
    }
}

/// Follows `path` from the module `at`, until it ends or leaves the ancestors of `user`.
fn follow(modules: &Crate, user: &[String], at: &[String], path: &[String]) -> Option<ModulePath> {
    let Some((first, rest)) = path.split_first().filter(|_| user.starts_with(at)) else {
        return Some(at.to_vec());
    };
    let (module, child) = (&modules[at], [at, &path[..1]].concat());
    let go = |at: &[String], path: &[String]| follow(modules, user, at, path);
    match first.as_str() {
        "crate" => go(&[], rest),
        "super" => go(at.split_last()?.1, rest),
        "self" => go(at, rest),
        _ if modules.contains_key(&child) => go(&child, rest),
        _ if module.items.contains(first) => None,
        _ => match module.aliases.get(first) {
            // As in `use anyhow::anyhow`, the path is another crate's.
            Some(alias) if alias[0] == *first => None,
            Some(alias) => go(at, &[alias, rest].concat()),
            None => module.globs.iter().find_map(|glob| {
                let source = glob_source(modules, at, glob)?;
                let is_outer = at.starts_with(&source) && source.len() < at.len();
                let has_it = is_outer || declares(modules, &source, first);
                has_it.then(|| go(at, &[glob, path].concat()))?
            }),
        },
    }
}

/// The module of this crate whose names `use PATH::*` brings into `at`.
fn glob_source(modules: &Crate, at: &[String], path: &[String]) -> Option<ModulePath> {
    let mut source = at.to_vec();
    for segment in path {
        match segment.as_str() {
            "crate" => source.clear(),
            "super" => drop(source.pop()),
            "self" => {}
            _ => source.push(segment.clone()),
        }
    }
    modules.contains_key(&source).then_some(source)
}

/// Whether a module defines a name, or re-exports it from a module below.
fn declares(modules: &Crate, at: &[String], name: &str) -> bool {
    let mut below = modules.iter().filter(|(path, _)| path.starts_with(at));
    below.any(|(_, module)| module.items.contains(name))
}
