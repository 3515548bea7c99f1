//! The one guard that sees every delete of an add-on's object, going forward or back (P2, P6).
//!
//! It asks what else would go with the object, and who still needs it. `holdfast plan` asks it too.

mod dependents;
mod purge;
pub mod volumes;

use holdfast_crds::Needed;

use super::{Blocker, Cascade, Fact, Pass, Write, all, history::Mode, in_use, pass::Outcome, pods};
use crate::{
    labels,
    object::{Kind, ObjectKey, json::Json},
    observed::{Live, fields},
    revision::Revision,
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

pub fn judge(pass: &Pass, live: &Live, removal: Removal) -> Fact<Verdict> {
    if live.deleting {
        return Ok(Verdict::Go);
    }
    if let Some(why) = kept_as(pass, live, removal)? {
        return Ok(Verdict::Keep(why));
    }
    if let Some(verdict) = user(pass, live, removal)? {
        return Ok(verdict);
    }
    match removal {
        Removal::Purge => Ok(Verdict::Go),
        _ => dependents::release(pass, live),
    }
}

/// Why an object stays whoever uses it. It costs no request at rest.
pub fn kept_as(pass: &Pass, live: &Live, removal: Removal) -> Fact<Option<String>> {
    let kind = live.key.class();
    match removal {
        Removal::Purge => return purge::shared(pass, live),
        _ if kind.holds_data() => return Ok(Some("it holds data".into())),
        Removal::Replace if kind == Kind::Secret => {
            if let Some(manager) = filled_by(pass, live)? {
                return Ok(Some(format!("{manager} has put keys in it")));
            }
        }
        _ => {}
    }
    if live.keep && !is_in_the_way(pass, live, removal) {
        return Ok(Some("it has helm.sh/resource-policy: keep".into()));
    }
    dependents::kept_as(pass, live)
}

/// Whether an annotation that keeps it would stop a Job from running, or a rollback (P9).
fn is_in_the_way(pass: &Pass, live: &Live, removal: Removal) -> bool {
    let kind = live.key.class();
    if matches!(removal, Removal::Replace) {
        return kind == Kind::Job || pass.mode() == Mode::Back;
    }
    let mut records = (pass.needed(Needed::Schemas))
        .filter(|(_, revision)| revision.objects.contains_key(&live.key))
        .peekable();
    let current = pass
        .status
        .current
        .as_ref()
        .map_or(i64::MAX, |it| it.number);
    let never_ran = records.peek().is_some() && records.all(|(record, _)| record.number > current);
    never_ran && (kind.is_admission() || kind.pod_spec().is_some())
}

/// Another manager that has written keys of a Secret.
fn filled_by(pass: &Pass, secret: &Live) -> Fact<Option<String>> {
    if secret.other_manager.is_none() {
        return Ok(None);
    }
    let body = pass.body_of(secret)?;
    let has_keys = |entry: &&serde_json::Value| {
        let keys = entry.at("/fieldsV1/f:data").as_object();
        entry.text("/manager") != labels::MANAGER
            && keys.is_some_and(|keys| keys.keys().any(|key| key != "."))
    };
    let entry = fields::entries(&body).find(has_keys);
    Ok(entry.map(|entry| entry.text("/manager").into()))
}

fn user(pass: &Pass, live: &Live, removal: Removal) -> Fact<Option<Verdict>> {
    let key = &live.key;
    let user = match removal {
        Removal::Replace => None,
        Removal::Prune(next) | Removal::Foreseen(next) if key.class().is_workload() => {
            volumes::holder(pass, key, Some(next))?
        }
        Removal::Prune(next) => in_use::holder(pass, next, key, |_| true)?,
        Removal::Foreseen(next) => in_use::holder(pass, next, key, |user| match user.pod() {
            Some(_) => workload_of(pass, user)
                .is_none_or(|it| it.keep && !next.objects.contains_key(&it.key)),
            None => user.owner() != Some(pass.name) || user.key.class().holds_data(),
        })?,
        _ if key.class().is_workload() => volumes::holder(pass, key, None)?,
        Removal::Uninstall | Removal::Purge => return outliving_user(pass, key, removal),
    };
    Ok(user.map(Verdict::Hold))
}

/// A user that the uninstall does not remove.
fn outliving_user(pass: &Pass, key: &ObjectKey, removal: Removal) -> Fact<Option<Verdict>> {
    let purges = matches!(removal, Removal::Purge);
    let outlives = |user: &Live| match workload_of(pass, user) {
        Some(workload) => workload.keep && !purges,
        // A CRD of ours that stays would hold its conversion Service for ever, with no pod behind it.
        None => {
            user.owner() != Some(pass.name) || !purges && user.key.class() == Kind::PersistentVolume
        }
    };
    let Some(user) = in_use::user_among(pass, key, outlives)? else {
        return Ok(None);
    };
    // Volumes outlive an uninstall by design, so it would wait for ever.
    let for_good = key.class() == Kind::StorageClass || workload_of(pass, &user).is_some();
    Ok(Some(match (for_good, pods::describe(&user)) {
        (true, user) => Verdict::Keep(format!("it is in use by {user}")),
        (false, user) => Verdict::Hold(user),
    }))
}

/// The add-on's workload that made a pod.
fn workload_of<'a>(pass: &'a Pass, pod: &Live) -> Option<&'a Live> {
    let summary = pod.pod()?;
    let made_it =
        |ours: &&Live| ours.key.namespace == pod.key.namespace && summary.is_of(&ours.key);
    pass.ours().map(|ours| &**ours).find(made_it)
}

/// Whether the guard leaves a dropped workload running, so that nothing must wait for it to stop.
pub fn leaves_running(pass: &Pass, goal: &Revision, workload: &ObjectKey) -> Fact<bool> {
    let Some(live) = pass
        .live(workload)
        .filter(|_| !goal.objects.contains_key(workload))
    else {
        return Ok(false);
    };
    Ok(kept_as(pass, &live, Removal::Prune(goal))?.is_some()
        || volumes::holder(pass, workload, Some(goal))?.is_some())
}

/// Takes the next step toward deleting an object. One that stays is `Settled`.
pub fn remove(pass: &mut Pass, live: &Live, removal: Removal) -> Fact<Outcome> {
    let verdict = judge(pass, live, removal)?;
    Ok(carry_out(pass, live, verdict, Cascade::Background))
}

pub fn carry_out(pass: &mut Pass, live: &Live, verdict: Verdict, cascade: Cascade) -> Outcome {
    match verdict {
        _ if live.deleting => pass.await_deletion(live),
        Verdict::Go => pass.attempt(Write::delete_with(live, cascade)),
        Verdict::After(writes) if writes.is_empty() => pass.block(Blocker::waiting(
            &live.key,
            "its controller has not seen that its claims are to stay",
        )),
        Verdict::After(writes) => pass.attempt_all(writes),
        Verdict::Hold(_) | Verdict::Keep(_) => Outcome::Settled,
    }
}

/// Removes, ahead of the rest, the objects that `goal` drops and `which` picks.
pub fn prune(
    pass: &mut Pass,
    goal: &Revision,
    which: impl Fn(&Pass, &ObjectKey) -> bool,
) -> Fact<Outcome> {
    let dropped = pass.strays(|key| goal.objects.contains_key(key) || !which(pass, key));
    let outcomes = all(dropped
        .iter()
        .map(|live| remove(pass, live, Removal::Prune(goal))))?;
    Ok(outcomes.into_iter().fold(Outcome::Settled, Outcome::max))
}
