//! What a release leaves out while the rest of it still needs it, as after a forgotten file or a
//! mistyped label (P2, P3). No pod would fail for it, so no rollback would follow.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube_core::{Selector, SelectorExt};
use serde::Deserialize;
use serde_json::Value;

use crate::{
    Fact, all,
    context::Context,
    daemonset::{coverage, handover},
    kinds::rbac,
    model::{
        object::{Kind, Manifest, ObjectKey, json::Json, references},
        revision::Revision,
    },
};

pub struct Omission {
    pub what: String,
    /// Whether it is sure to break something. Otherwise it may well be meant.
    pub is_definite: bool,
}

pub fn of(ctx: &Context, base: &Revision, next: &Revision) -> Vec<Omission> {
    let services = next
        .manifests()
        .filter_map(|it| service_without_pods(base, next, it));
    let accounts = next
        .workloads()
        .filter_map(|it| account_without_rights(base, next, it));
    let daemon_sets = coverage::dropped(ctx, base, next).map(|old| Omission {
        what: format!(
            "{} is dropped, and would stop on every node at once",
            old.key
        ),
        is_definite: is_cni(old) && !next.workloads().any(is_cni),
    });
    services.chain(accounts).chain(daemon_sets).collect()
}

/// A handover gives every old pod the new labels before there is a canary, and so takes it out of others' selectors.
pub fn others_selectors(ctx: &Context, base: &Revision, next: &Revision) -> Fact<Vec<Omission>> {
    let mut omissions = Vec::new();
    for new in next.daemon_sets() {
        let relabels = |old: &&Manifest| {
            handover::selected_labels(new, old) != handover::selected_labels(new, new)
        };
        let Some(old) = handover::counterpart(base, next, new).filter(relabels) else {
            continue;
        };
        let selecting = [
            (Kind::Service, "/spec/selector"),
            (Kind::NetworkPolicy, "/spec/podSelector"),
            (Kind::PodDisruptionBudget, "/spec/selector"),
        ];
        let lists = all(selecting.map(|(kind, _)| ctx.list_served(kind, &new.key.namespace)))?;
        for ((kind, at), objects) in selecting.into_iter().zip(lists) {
            let others = objects
                .values()
                .filter(|it| it.owner() != Some(ctx.name) && !next.objects.contains_key(&it.key));
            for (key, body) in all(others.map(|it| Ok((&it.key, ctx.body_of(it)?))))? {
                let selector = match kind {
                    Kind::Service => Some(Selector::from_iter(body.strings(at))),
                    _ => LabelSelector::deserialize(body.at(at))
                        .ok()
                        .and_then(|it| it.try_into().ok()),
                };
                let selects = |it: &Manifest| {
                    selector.as_ref().is_some_and(|selector| {
                        selector.matches(&it.body().strings("/spec/template/metadata/labels"))
                    })
                };
                if selects(old) && !selects(new) {
                    let what = format!(
                        "{key} selects the pods of {}, and would lose them all to the new labels",
                        old.key
                    );
                    omissions.push(Omission {
                        what,
                        is_definite: true,
                    });
                }
            }
        }
    }
    Ok(omissions)
}

fn is_cni(workload: &Manifest) -> bool {
    let mut volumes = workload
        .pod_spec()
        .unwrap_or(&Value::Null)
        .items("/volumes")
        .iter();
    volumes.any(|it| {
        it.text("/hostPath/path")
            .split('/')
            .any(|folder| folder == "cni")
    })
}

fn service_without_pods(base: &Revision, next: &Revision, service: &Manifest) -> Option<Omission> {
    let key = &service.key;
    let before = base
        .objects
        .get(key)
        .filter(|_| key.class() == Kind::Service)?;
    let served = base.workloads().find(|it| references::serves(it, before))?;
    if service.body().strings("/spec/selector").is_empty()
        || next.workloads().any(|it| references::serves(it, service))
    {
        return None;
    }
    let is_called = references::webhook_services(next.manifests()).contains(&service);
    // The controller of a custom resource may make the pods from now on.
    let may_get_pods = next
        .objects
        .keys()
        .any(|key| key.is_custom() && !base.objects.contains_key(key));
    // A label that no template has may be one that pods get as they run, such as a leader's.
    let is_mismatched = |workload: &Manifest| {
        let labels = |it: &Manifest| it.body().strings("/spec/template/metadata/labels");
        let (old, new) = (labels(served), labels(workload));
        let mut selector = service.body().strings("/spec/selector").into_iter();
        selector.any(|(key, value)| {
            new.get(&key)
                .map_or(old.contains_key(&key), |it| *it != value)
        })
    };
    Some(Omission {
        what: format!(
            "{key} selects the pods of {} now, and would match no pod template of the release",
            served.key
        ),
        is_definite: !may_get_pods
            && next
                .objects
                .get(&served.key)
                .map_or(is_called, is_mismatched),
    })
}

fn account_without_rights(
    base: &Revision,
    next: &Revision,
    workload: &Manifest,
) -> Option<Omission> {
    let (key, spec) = (&workload.key, workload.pod_spec()?);
    let before = base
        .objects
        .get(key)
        .filter(|_| key.class() != Kind::Job)?
        .pod_spec()?;
    let account = Kind::ServiceAccount.key(&key.namespace, references::account(spec));
    let is_dropped = |key: &_| base.objects.contains_key(key) && !next.objects.contains_key(key);
    // An account that is dropped too is held, and its roles with it.
    let loses_all = references::account(before) == account.name
        && !is_dropped(&account)
        && rbac::roles_of(base, &account).next().is_some()
        && rbac::roles_of(next, &account).all(|role| is_dropped(&role));
    // A right to `use` is for admission, as with a PodSecurityPolicy, and the pod never exercises it.
    let is_exercised = |role: ObjectKey| {
        let rules = base.objects.get(&role).map(|it| it.body().items("/rules"));
        rules.is_none_or(|rules| rules.iter().any(|rule| rule.items("/verbs") != ["use"]))
    };
    // Manifests that were written for another namespace bind an account of the same name there.
    let subjects = next
        .manifests()
        .filter(|it| it.key.class().is_binding())
        .flat_map(|it| it.body().items("/subjects"));
    let mut namesakes =
        subjects.filter(|it| it["kind"] == "ServiceAccount" && it.text("/name") == account.name);
    let is_misplaced =
        namesakes.any(|it| !["", &account.namespace].contains(&it.text("/namespace")));
    loses_all.then(|| Omission {
        what: format!("{key} runs as {account}, which would lose all of its roles"),
        is_definite: (before == spec || is_misplaced)
            && spec["automountServiceAccountToken"] != false
            && rbac::roles_of(base, &account).any(is_exercised),
    })
}
