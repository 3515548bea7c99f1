//! `dependsOn`: a new revision waits until other Installations are Ready.

use crate::{Blocker, context::Context, model::object::Kind};

pub fn check(ctx: &Context) -> Result<(), Blocker> {
    let mut path = vec![ctx.name.to_string()];
    if finds_cycle(ctx, &mut path, &mut Vec::new()) {
        return Err(Blocker::DependencyCycle(path));
    }
    for dependency in &ctx.spec.depends_on {
        let peer = ctx.facts.peer(&dependency.name);
        let state = match (absence(ctx, &dependency.name), &peer) {
            (Some(state), _) => state,
            (_, Some(peer)) if peer.is_ready() => continue,
            _ => "is not Ready",
        };
        let is_reconciling = peer.is_some_and(|it| {
            it.condition("Reconciling")
                .is_some_and(|it| it.status == "True")
        });
        return Err(Blocker::Dependency {
            name: dependency.name.clone(),
            state,
            is_reconciling,
        });
    }
    Ok(())
}

fn absence(ctx: &Context, name: &str) -> Option<&'static str> {
    if ctx.facts.peer(name).is_none() {
        return Some("does not exist");
    }
    let peers = ctx.facts.installations();
    peers
        .get(&Kind::Installation.key("", name))?
        .deleting
        .then_some("is being deleted")
}

/// An add-on that runs says so when one that it depends on is deleted.
pub fn lost(ctx: &Context) -> Option<Blocker> {
    ctx.spec.depends_on.iter().find_map(|it| {
        Some(Blocker::Dependency {
            name: it.name.clone(),
            state: absence(ctx, &it.name)?,
            is_reconciling: false,
        })
    })
}

/// Extends `path` to a cycle back to its first name, if there is one.
fn finds_cycle(ctx: &Context, path: &mut Vec<String>, visited: &mut Vec<String>) -> bool {
    let peer = path.last().and_then(|name| ctx.facts.peer(name));
    let next = match (path.len(), peer.as_ref().map(|peer| &peer.spec)) {
        (1, _) => &ctx.spec.depends_on,
        (_, Some(Ok(spec))) => &spec.depends_on,
        _ => return false,
    };
    for name in next.iter().map(|dependency| &dependency.name) {
        if visited.contains(name) {
            continue;
        }
        visited.push(name.clone());
        path.push(name.clone());
        if name == ctx.name || finds_cycle(ctx, path, visited) {
            return true;
        }
        path.pop();
    }
    false
}
