//! `Endpoints`: the Services behind the add-on's webhooks and APIServices have a ready backend.

use std::collections::BTreeMap;

use holdfast_crds::BuiltInCheck::Endpoints;
use kube_core::Selector;
use serde_json::Value;

use super::{failing_at, is_on, name_of, not_passed};
use crate::{
    Blocker, Fact, ListWatch, all,
    context::{Context, Step},
    health::start_limit,
    model::{
        blocker::CheckState,
        object::{Kind, Manifest, ObjectKey, json::Json, references},
        observed::Summary,
        revision::Revision,
        time::{duration, later},
    },
};

/// A Service that the apiserver calls.
struct Call<'a> {
    caller: &'a Manifest,
    port: u64,
    /// Whether requests fail while it is down.
    is_required: bool,
}

fn calls(revision: &Revision) -> BTreeMap<ObjectKey, Call<'_>> {
    let mut calls = BTreeMap::<_, Call>::new();
    for caller in revision
        .manifests()
        .filter(|it| it.key.class().is_webhook_or_api_service())
    {
        for config in references::client_configs(caller.key.class(), caller.body()) {
            let (service, webhook) = (
                &caller.body().at(&config)["service"],
                caller.body().at(config.trim_end_matches("/clientConfig")),
            );
            if service.is_null()
                || caller.key.class().is_webhook() && webhook.items("/rules").is_empty()
            {
                continue;
            }
            let key = Kind::Service.key(service.text("/namespace"), service.text("/name"));
            let call = Call {
                caller,
                port: service["port"].as_u64().unwrap_or(443),
                is_required: webhook["failurePolicy"] != "Ignore",
            };
            if calls.get(&key).is_none_or(|it| !it.is_required) {
                calls.insert(key, call);
            }
        }
    }
    calls
}

/// The revision's workloads that are behind a Service, and should have pods.
fn backends<'a>(revision: &'a Revision, service: &ObjectKey) -> Vec<&'a Manifest> {
    let service = revision.objects.get(service);
    let has_pods =
        |it: &Manifest| it.key.class() != Kind::Job && *it.body().at("/spec/replicas") != 0;
    revision
        .workloads()
        .filter(|it| service.is_some_and(|service| references::serves(it, service)) && has_pods(it))
        .collect()
}

/// Whether an upgrade answers for the Service: it had pods of the add-on's before, or the call is new.
fn is_owed(ctx: &Context, service: &ObjectKey, call: &Call) -> bool {
    let Some(current) = ctx.current() else {
        return false;
    };
    let had_pods = |it: &&Manifest| {
        ctx.status
            .ledger
            .workloads
            .get(&it.key.to_string())
            .is_none_or(|it| it.ready > 0)
    };
    match calls(&current).contains_key(service) {
        true => backends(&current, service).iter().any(had_pods),
        false => call.is_required,
    }
}

/// What is wrong beyond the health of the add-on's own workloads.
fn fault(ctx: &Context, goal: &Revision, key: &ObjectKey, call: &Call) -> Fact<Option<String>> {
    let service = match goal.objects.get(key) {
        Some(manifest) => manifest.body().clone(),
        None => match ctx.facts.watch(&ListWatch::single(key))?.get(key) {
            Some(live) => Value::clone(&*ctx.body_of(live)?),
            None => return Ok(Some("does not exist".into())),
        },
    };
    let selector = Selector::from_iter(service.strings("/spec/selector"));
    // Someone else keeps its endpoints.
    if selector.selects_all() {
        return Ok(None);
    }
    let Some(port) = service
        .items("/spec/ports")
        .iter()
        .find(|it| it["port"] == call.port)
    else {
        return Ok(Some(format!("has no port {}", call.port)));
    };
    let own = backends(goal, key);
    if !own.is_empty() {
        let mut ports = own
            .iter()
            .filter_map(|it| it.pod_spec())
            .flat_map(references::containers)
            .flat_map(|it| it.items("/ports"));
        let unknown = port["targetPort"]
            .as_str()
            .filter(|name| ports.all(|it| it["name"] != *name));
        return Ok(
            unknown.map(|name| format!("has the targetPort {name}, which none of its pods has"))
        );
    }
    let pods = ctx.facts.watch(&ListWatch::within(
        Kind::Pod,
        &key.namespace,
        &selector.to_string(),
    ))?;
    let is_served = pods
        .values()
        .any(|it| !it.deleting && it.pod().is_some_and(|it| it.up_since.is_some()));
    Ok((!is_served).then(|| "has no ready pod".into()))
}

fn describe(key: &ObjectKey, call: &Call, fault: &str) -> String {
    format!("{} calls {key}, which {fault}", call.caller.key)
}

pub fn check(ctx: &Context, goal: &Revision) -> Fact<Step> {
    let (name, is_upgrade) = (name_of(Endpoints), ctx.allows().verifies);
    let counts = |(key, call): &(ObjectKey, Call)| {
        is_on(ctx, Endpoints)
            && if is_upgrade {
                is_owed(ctx, key, call)
            } else {
                call.is_required
            }
    };
    Step::all(calls(goal).into_iter().filter(counts).map(|(key, call)| {
        let Some(what) = fault(ctx, goal, &key, &call)?.map(|it| describe(&key, &call, &it)) else {
            return Ok(Step::none());
        };
        // What the release has yet to write may bring the backend.
        let is_written = goal
            .workloads()
            .filter(|it| it.key.class() != Kind::DaemonSet)
            .all(|it| ctx.live_at(goal, it).is_some());
        Ok(
            match ctx.progressed().filter(|_| is_upgrade && is_written) {
                Some(at) => failing_at(ctx, later(at, start_limit::least(ctx)), &name, what),
                None => not_passed(&name, CheckState::Pending, what),
            },
        )
    }))
}

/// No node is begun while a Service is down that was served before, unless it takes node agents to serve it.
pub fn holding_nodes(ctx: &Context, goal: &Revision) -> Fact<Option<Step>> {
    let before = ctx
        .current()
        .map(|it| Vec::from_iter(calls(&it).into_keys()))
        .unwrap_or_default();
    let counts = |(key, call): &(ObjectKey, Call)| {
        is_on(ctx, Endpoints) && before.contains(key) && is_owed(ctx, key, call)
    };
    let faults = all(calls(goal).into_iter().filter(counts).map(|(key, call)| {
        let is_down = |it: &&Manifest| {
            it.key.class().has_replicas()
                && ctx
                    .live(&it.key)
                    .is_none_or(|it| it.workload().is_some_and(|it| it.available == 0))
        };
        let own = backends(goal, &key);
        let fault = match !own.is_empty() && own.iter().all(is_down) {
            true => Some("has no ready pod".into()),
            false => fault(ctx, goal, &key, &call)?,
        };
        Ok(fault.map(|it| describe(&key, &call, &it)))
    }))?;
    Ok(faults
        .into_iter()
        .flatten()
        .next()
        .map(|what| not_passed(&name_of(Endpoints), CheckState::Pending, what)))
}

/// An aggregated API may be down while its pods are Ready. That is only a note at first, as it takes a moment to
/// come up and flaps with each restart.
pub fn overdue_apis(ctx: &Context, goal: &Revision) -> Step {
    let lives = goal
        .objects
        .keys()
        .filter(|it| it.class() == Kind::APIService)
        .filter_map(|it| ctx.live(it));
    let steps = lives.filter_map(|live| {
        let Summary::Link {
            complaint: Some(why),
            turned: Some(since),
            ..
        } = &live.summary
        else {
            return None;
        };
        let due = later(*since, duration(ctx.spec.upgrade.timeout));
        Some(match ctx.now < due {
            true => Step::wake_at(due),
            false => Step::blocked(Blocker::failed(&live.key, why)),
        })
    });
    steps.collect()
}
