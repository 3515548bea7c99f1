//! A node port can be held by one Service at a time. One that moves, as when its Service is renamed, is
//! given up a stage before it is taken.

use std::collections::BTreeMap;

use holdfast_crds::Needed;

use crate::{
    context::Context,
    model::{
        desired::Desired,
        object::{Kind, Manifest, json::Json},
        revision::Revision,
    },
};

/// What only a Service with node ports may state.
const EXTERNAL: [&str; 7] = [
    "allocateLoadBalancerNodePorts",
    "externalTrafficPolicy",
    "healthCheckNodePort",
    "loadBalancerClass",
    "loadBalancerIP",
    "loadBalancerSourceRanges",
    "type",
];

pub struct Move {
    pub port: u64,
    /// Where the Service that takes the port states it.
    pub pointer: String,
    /// The Service that gives it up, as it was.
    pub from: Desired,
    pub is_dropped: bool,
}

/// By pointer, the node ports that a manifest asks for.
fn stated(service: &Manifest) -> BTreeMap<String, u64> {
    if service.key.class() != Kind::Service {
        return BTreeMap::new();
    }
    let ports = (0..service.body().items("/spec/ports").len())
        .map(|it| format!("/spec/ports/{it}/nodePort"));
    (ports.chain(["/spec/healthCheckNodePort".into()]))
        .filter_map(|at| {
            Some((
                at.clone(),
                service.body().at(&at).as_u64().filter(|it| *it > 0)?,
            ))
        })
        .collect()
}

/// The ports that a Service of `next` takes from the add-on's other Services.
pub fn moving_to(ctx: &Context, next: &Revision, service: &Manifest) -> Vec<Move> {
    let mut moves = holders(ctx, service);
    // A port that is no longer stated stays allocated, and two Services that swap would wait for each other.
    moves.retain(|it| {
        next.objects.get(&it.from.manifest.key).is_none_or(|new| {
            let (ports, body) = (stated(new), new.body());
            let states_all = body
                .items("/spec/ports")
                .iter()
                .all(|it| it.count("/nodePort") > 0);
            let is_internal = !["NodePort", "LoadBalancer"].contains(&body.text("/spec/type"));
            (is_internal || states_all)
                && ports.values().all(|port| *port != it.port)
                && holders(ctx, new).is_empty()
        })
    });
    for it in &mut moves {
        it.is_dropped = !next.objects.contains_key(&it.from.manifest.key);
    }
    moves
}

fn holders(ctx: &Context, service: &Manifest) -> Vec<Move> {
    let holder = |port: u64| {
        ctx.needed(Needed::Rights).find_map(|(_, old)| {
            let mut others = old.manifests().filter(|it| it.key != service.key);
            let holder = others.find(|it| {
                stated(it).values().any(|it| *it == port) && ctx.live_at(old, it).is_some()
            })?;
            Some(ctx.desired(old, holder))
        })
    };
    let moves = stated(service).into_iter().filter_map(|(pointer, port)| {
        Some(Move {
            from: holder(port)?,
            port,
            pointer,
            is_dropped: false,
        })
    });
    moves.collect()
}

/// A dropped Service as it stays until the prune, for those who use it within the cluster.
pub fn given_up(service: Desired) -> Desired {
    let ports = stated(&service.manifest).into_keys();
    service.edited(|body| {
        for at in ports.chain(EXTERNAL.map(|field| format!("/spec/{field}"))) {
            body.unset(&at);
        }
    })
}
