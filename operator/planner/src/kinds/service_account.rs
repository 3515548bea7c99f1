//! Restarts the pods whose ServiceAccount was replaced under them (P5).
//!
//! A token is bound to its account's UID. The kubelet keeps the dead one, a container that restarts
//! gets it again, and the pod object shows nothing.

use crate::{
    Age, Fact, ListWatch, Write,
    context::{Context, Step, Update},
    model::{object::Kind, observed::Live},
};

pub fn heal(ctx: &Context) -> Fact<Step> {
    let accounts = ctx
        .ours()
        .filter(|live| live.key.class() == Kind::ServiceAccount);
    Step::all(accounts.map(|account| {
        let recorded = ctx.status.ledger.uids.get(&account.key.to_string());
        if recorded == Some(&account.uid) {
            return Ok(Step::none());
        }
        let pods = ctx.facts.list(
            &ListWatch::within(Kind::Pod, &account.key.namespace, ""),
            Age::Fresh,
        )?;
        let dead = pods
            .values()
            .filter(|pod| holds_dead_token(pod, account, recorded.is_some()));
        let deletes = Vec::from_iter(dead.map(|pod| Write::delete(pod).repairing(true)));
        Ok(match deletes.is_empty() {
            true => Update::Uid(account.key.clone(), account.uid.clone()).into(),
            false => ctx.attempt_all(deletes),
        })
    }))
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
