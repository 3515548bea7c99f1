//! Restarts the pods whose ServiceAccount was replaced under them (P5).
//!
//! A token is bound to its account's UID. The kubelet keeps the dead one, a container that restarts
//! gets it again, and the pod object shows nothing.

use super::{Age, Context, Fact, ListWatch, Write, facts::all};
use crate::model::{object::Kind, observed::Live};

pub fn heal(ctx: &mut Context) -> Fact<()> {
    let recorded = |ctx: &Context, account: &Live| {
        ctx.status
            .ledger
            .uids
            .get(&account.key.to_string())
            .cloned()
    };
    let accounts = ctx
        .ours()
        .filter(|live| live.key.class() == Kind::ServiceAccount);
    let new: Vec<_> = accounts
        .filter(|a| recorded(ctx, a).as_ref() != Some(&a.uid))
        .cloned()
        .collect();
    let pods = all(new.iter().map(|account| {
        ctx.facts.list(
            &ListWatch::within(Kind::Pod, &account.key.namespace, ""),
            Age::Fresh,
        )
    }))?;

    for (account, pods) in new.iter().zip(pods) {
        let replaced = recorded(ctx, account).is_some();
        let dead: Vec<_> = pods
            .values()
            .filter(|pod| holds_dead_token(pod, account, replaced))
            .collect();
        if dead.is_empty() {
            ctx.status
                .ledger
                .uids
                .insert(account.key.to_string(), account.uid.clone());
        }
        for pod in dead {
            ctx.attempt(Write::delete(pod).repairing(true));
        }
    }
    Ok(())
}

/// Times are in whole seconds. A pod of the account's own second is only suspect if the account is
/// known to have been replaced, or adopting a fresh install would restart it.
fn holds_dead_token(live: &Live, account: &Live, replaced: bool) -> bool {
    let before = |time| time < account.created || replaced && time == account.created;
    live.pod().is_some_and(|pod| {
        // Nothing would bring back a pod that has no controller.
        pod.controller.is_some()
            && pod.has_token
            && !live.deleting
            && live.uses(&account.key)
            && before(live.created)
            && pod.started.is_some_and(before)
    })
}
