//! `dependsOn`: a new revision waits until other Installations are Ready.

use crate::{Blocker, context::Context};

pub fn check(ctx: &Context) -> Result<(), Blocker> {
    let mut path = vec![ctx.name.to_string()];
    if finds_cycle(ctx, &mut path, &mut Vec::new()) {
        return Err(Blocker::DependencyCycle(path));
    }
    for dependency in &ctx.spec.depends_on {
        let name = dependency.name.clone();
        let state = match ctx.facts.peer(&name) {
            Some(peer) if peer.is_ready() => continue,
            Some(_) => "is not Ready",
            None => "does not exist",
        };
        return Err(Blocker::Dependency { name, state });
    }
    Ok(())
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
