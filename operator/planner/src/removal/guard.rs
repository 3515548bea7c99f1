//! The one guard that sees every delete of an add-on's object, going forward or back (P2, P6).
//!
//! It asks what else would go with the object, and who still needs it. `holdfast plan` asks it too.

use std::sync::Arc;

use holdfast_crds::Needed;
use serde_json::Value;

use super::{dependents, handover, purge, uses, volumes};
use crate::{
    Blocker, Cascade, Fact, Write,
    context::{Context, Step},
    health::pods,
    model::{
        labels,
        object::{
            Kind, ObjectKey,
            hooks::{self, Deleted},
            json::Json,
        },
        observed::{Live, fields},
        revision::Revision,
    },
};

#[derive(Clone, Copy)]
pub enum Removal<'a> {
    /// This revision drops the object.
    Prune(&'a Revision),
    /// The same, foreseen before the rollout, after which the add-on's old pods will be gone.
    Foreseen(&'a Revision),
    /// It is created again at once.
    Replace,
    Uninstall,
    Purge,
}

pub enum Verdict {
    Go,
    /// Once these writes have cut its data loose. With none, an earlier one has yet to take effect.
    After(Vec<Write>),
    /// For this user.
    Hold(String),
    /// For good, because of this. A replacement is refused.
    Keep(String),
}

pub fn judge(ctx: &Context, live: &Live, removal: Removal) -> Fact<Verdict> {
    if live.deleting {
        return Ok(Verdict::Go);
    }
    if let Some(why) = kept_as(ctx, live, removal)? {
        return Ok(Verdict::Keep(why));
    }
    if let Some(verdict) = user(ctx, live, removal)? {
        return Ok(verdict);
    }
    if !matches!(removal, Removal::Replace | Removal::Foreseen(_))
        && let Some(name) = handover::undecided(ctx)
    {
        return Ok(Verdict::Hold(format!(
            "Installation {name}, until its new spec has been read"
        )));
    }
    match removal {
        Removal::Purge => Ok(Verdict::Go),
        _ => dependents::release(ctx, live),
    }
}

/// Why an object stays whoever uses it. It costs no request at rest.
pub fn kept_as(ctx: &Context, live: &Live, removal: Removal) -> Fact<Option<String>> {
    let kind = live.key.class();
    if !matches!(removal, Removal::Replace)
        && let Some(name) = handover::successor(ctx, &live.key)
    {
        return Ok(Some(format!("Installation {name} adopts it")));
    }
    match removal {
        Removal::Purge => return purge::shared(ctx, live),
        _ if kind.holds_data() => return Ok(Some("it holds data".into())),
        _ if is_a_hooks_data(ctx, live, removal) => {
            return Ok(Some("a hook has made it, and may not make it again".into()));
        }
        _ if kind.is_config() => {
            if let Some(manager) = filled_by(ctx, live)? {
                return Ok(Some(format!("{manager} has put keys in it")));
            }
        }
        _ => {}
    }
    if live.keep && !is_in_the_way(ctx, live, removal) {
        return Ok(Some("it has helm.sh/resource-policy: keep".into()));
    }
    dependents::kept_as(ctx, live)
}

/// Helm never deletes what a hook has left. So charts make a key by a hook that they render only once, and
/// count on finding it after an uninstall.
fn is_a_hooks_data(ctx: &Context, live: &Live, removal: Removal) -> bool {
    let is_dropped = match removal {
        Removal::Prune(next) | Removal::Foreseen(next) => {
            live.key.class().is_config() && next.hooks.iter().all(|it| it.key != live.key)
        }
        Removal::Uninstall => live.key.class() == Kind::Secret,
        Removal::Replace | Removal::Purge => false,
    };
    let is_passing = |(_, revision): (_, &Arc<Revision>)| {
        let mut own = revision.hooks.iter().filter(|it| it.key == live.key);
        own.any(|it| hooks::is_deleted(it.body(), Deleted::OnSuccess))
    };
    is_dropped && live.mark(labels::HOOK).is_some() && !ctx.needed(Needed::Schemas).any(is_passing)
}

/// Whether an annotation that keeps it would stop a Job from running, or a rollback (P9).
fn is_in_the_way(ctx: &Context, live: &Live, removal: Removal) -> bool {
    let kind = live.key.class();
    if matches!(removal, Removal::Replace) {
        return kind == Kind::Job || ctx.allows().undoes;
    }
    let mut records = (ctx.needed(Needed::Schemas))
        .filter(|(_, revision)| revision.objects.contains_key(&live.key))
        .peekable();
    let current = ctx.status.current.as_ref().map_or(i64::MAX, |it| it.number);
    let never_ran = records.peek().is_some() && records.all(|(record, _)| record.number > current);
    never_ran && (kind.is_admission() || kind.pod_spec().is_some())
}

/// Another manager that has written keys of a Secret or a ConfigMap, which no manifest can give back.
fn filled_by(ctx: &Context, config: &Live) -> Fact<Option<String>> {
    if config.other_manager.is_none() {
        return Ok(None);
    }
    let body = ctx.body_of(config)?;
    let ours = fields::ours(&body).unwrap_or(&Value::Null);
    let has_keys = |entry: &&Value| {
        let theirs = fields::owned_by(entry);
        ["f:data", "f:binaryData"].iter().any(|map| {
            let mut keys = theirs[map].as_object().into_iter().flat_map(|it| it.keys());
            keys.any(|key| {
                let is_filled = key.strip_prefix("f:").is_some_and(|name| {
                    body[&map[2..]][name]
                        .as_str()
                        .is_some_and(|it| !it.is_empty())
                });
                is_filled && ours[map].get(key).is_none()
            })
        })
    };
    let entry = fields::entries(&body).find(has_keys);
    Ok(entry.map(|entry| entry.text("/manager").into()))
}

fn user(ctx: &Context, live: &Live, removal: Removal) -> Fact<Option<Verdict>> {
    let key = &live.key;
    let user = match removal {
        Removal::Replace => None,
        Removal::Prune(next) | Removal::Foreseen(next) if key.class().is_workload() => {
            volumes::holder(ctx, key, Some(next))?
        }
        Removal::Prune(next) => uses::holder(ctx, next, key, |_| true)?,
        Removal::Foreseen(next) => uses::holder(ctx, next, key, |user| match user.pod() {
            Some(_) => uses::workload_of(ctx, user)
                .is_none_or(|it| it.keep && !next.objects.contains_key(&it.key)),
            None => user.owner() != Some(ctx.name) || user.key.class().holds_data(),
        })?,
        _ if key.class().is_workload() => volumes::holder(ctx, key, None)?,
        Removal::Uninstall | Removal::Purge => return outliving_user(ctx, key, removal),
    };
    Ok(user.map(Verdict::Hold))
}

/// A user that the uninstall does not remove.
fn outliving_user(ctx: &Context, key: &ObjectKey, removal: Removal) -> Fact<Option<Verdict>> {
    let purges = matches!(removal, Removal::Purge);
    let outlives = |user: &Live| match uses::workload_of(ctx, user) {
        Some(workload) => workload.keep && !purges,
        // A CRD of ours that stays would hold its conversion Service for ever, with no pod behind it.
        None => {
            user.owner() != Some(ctx.name) || !purges && user.key.class() == Kind::PersistentVolume
        }
    };
    let Some(user) = uses::user_among(ctx, key, outlives)? else {
        return Ok(None);
    };
    // Volumes outlive an uninstall by design, so it would wait for ever.
    let for_good = key.class() == Kind::StorageClass || uses::workload_of(ctx, &user).is_some();
    Ok(Some(match (for_good, pods::describe(&user)) {
        (true, user) => Verdict::Keep(format!("it is in use by {user}")),
        (false, user) => Verdict::Hold(user),
    }))
}

/// Takes the next step toward deleting an object. One that stays is `Settled`.
pub fn remove(ctx: &Context, live: &Live, removal: Removal) -> Fact<Step> {
    Ok(carry_out(
        ctx,
        live,
        judge(ctx, live, removal)?,
        Cascade::Background,
    ))
}

pub fn carry_out(ctx: &Context, live: &Live, verdict: Verdict, cascade: Cascade) -> Step {
    match verdict {
        _ if live.deleting => Step::awaiting_deletion(live),
        Verdict::Go => ctx.attempt(Write::delete_with(live, cascade)),
        Verdict::After(writes) if writes.is_empty() => Step::blocked(Blocker::waiting(
            &live.key,
            "its controller has not seen that its claims are to stay",
        )),
        Verdict::After(writes) => ctx.attempt_all(writes),
        Verdict::Hold(_) | Verdict::Keep(_) => Step::none(),
    }
}
