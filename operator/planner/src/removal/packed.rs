//! The ConfigMaps and Secrets that `holdfast pack` has made for earlier releases. A stored revision
//! needs none of them.

use crate::{
    Fact, ListWatch, Unknown, Write,
    context::{Context, Step},
    model::{labels, object::Kind},
};

/// Those that the spec does not name, once its revision has succeeded. One that was made after that
/// revision was recorded may be for a spec that has yet to be applied.
pub fn collect(ctx: &Context) -> Fact<Step> {
    let (namespace, status) = (ctx.world.operator_namespace, &ctx.status);
    let sources = ctx
        .spec
        .sources
        .iter()
        .flat_map(|it| it.config_map.iter().chain(&it.secret));
    let named = Vec::from_iter(
        sources
            .filter(|it| it.namespace == namespace)
            .map(|it| &it.name),
    );
    let is_wanted = |digest: &String| {
        ctx.world
            .wanted
            .as_ref()
            .is_ok_and(|it| it.digest.to_string() == *digest)
    };
    let current = status
        .current
        .as_ref()
        .filter(|it| is_wanted(&it.digest) && ctx.allows().prunes && status.revisions.len() > 1);
    let record = current.and_then(|current| {
        status
            .revisions
            .iter()
            .find(|it| it.number == current.number)
    });
    let Some(recorded) = record
        .and_then(|it| it.recorded.as_ref())
        .filter(|_| !named.is_empty())
    else {
        return Ok(Step::none());
    };
    let mut step = Step::none();
    for kind in [Kind::ConfigMap, Kind::Secret] {
        let pieces = match ctx
            .facts
            .watch(&ListWatch::within(kind, namespace, labels::PACKED_FOR))
        {
            Err(Unknown::Failed(_)) => continue,
            pieces => pieces?,
        };
        let old = pieces.values().filter(|it| {
            it.mark(labels::PACKED_FOR) == Some(ctx.name)
                && !named.contains(&&it.key.name)
                && it.created < recorded.0
                && !it.deleting
        });
        // The add-on's account may have no right to, and they do no harm.
        step += ctx.attempt_all(
            old.map(|it| Write::delete(it))
                .filter(|it| ctx.facts.refused(it).is_none()),
        );
    }
    Ok(step)
}
