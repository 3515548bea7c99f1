//! Reads which pods a workload has, on which nodes, and from which template.

use std::{
    collections::{HashMap, HashSet},
    ops::Range,
    sync::Arc,
};

use jiff::Timestamp;

use super::{WorkloadPod, pods, stale_config};
use crate::{
    Age, Fact, ListWatch,
    context::Context,
    model::{
        labels,
        object::{Kind, ObjectKey},
        observed::{Live, Node, NodeState, Objects, Summary, Workload},
    },
};

#[derive(Clone, Copy)]
pub enum Read {
    Watched,
    /// For a step that rests on a soak or a limit. That nothing has happened is also what a watch
    /// that is behind would say.
    Afresh,
}

/// The pods and nodes that a workload is judged by.
pub struct WorkloadPods {
    pub pods: Objects,
    pub nodes: Objects,
    /// The hash of the present template, or of the canaries' while the proven one stands. `None` if no pod can have it yet.
    pub hash: Option<String>,
    /// The object that holds the present template.
    pub template: Option<Arc<Live>>,
    wrong_config: Vec<(ObjectKey, Range<Timestamp>)>,
}

impl WorkloadPods {
    /// `None` until the workload's controller has seen its present spec.
    pub fn read(ctx: &Context, live: &Live, workload: &Workload, read: Read) -> Fact<Option<Self>> {
        let selected = pods::selected_by(&live.key, &workload.selector);
        let pods = match read {
            Read::Watched => ctx.facts.watch(&selected),
            Read::Afresh => ctx.facts.list(&selected, Age::Fresh),
        };
        Self::from_pods(ctx, live, workload, pods)
    }

    /// Until the controller has seen the present spec, no pod counts as made from it.
    pub fn read_unobserved(ctx: &Context, live: &Live, workload: &Workload) -> Fact<Self> {
        let pods = ctx
            .facts
            .watch(&pods::selected_by(&live.key, &workload.selector))?;
        Ok(
            Self::from_pods(ctx, live, workload, Ok(pods.clone()))?.unwrap_or(Self {
                pods,
                nodes: Objects::default(),
                hash: None,
                template: None,
                wrong_config: Vec::new(),
            }),
        )
    }

    fn from_pods(
        ctx: &Context,
        live: &Live,
        workload: &Workload,
        pods: Fact<Objects>,
    ) -> Fact<Option<Self>> {
        if !workload.observed {
            return pods.map(|_| None);
        }
        let template = present_template(ctx, live, workload);
        let (pods, template) = (pods?, template?);
        let unhealthy =
            |live: &Arc<Live>| live.deleting || live.pod().is_some_and(|p| p.up_since.is_none());
        let needs_nodes = live.key.class() == Kind::DaemonSet || pods.values().any(unhealthy);
        let hash = match template.as_ref().map(|template| &template.summary) {
            Some(Summary::Template(template)) => Some(template.hash.clone()),
            _ => Some(workload.update_revision.clone()).filter(|hash| !hash.is_empty()),
        };
        let hash = live.mark(labels::CANARY).map(Into::into).or(hash);
        let nodes = match needs_nodes {
            true => ctx.facts.watch(&ListWatch::all(Kind::Node))?,
            false => Objects::default(),
        };
        Ok(Some(Self {
            pods,
            nodes,
            hash,
            template,
            wrong_config: stale_config::was_wrong(ctx),
        }))
    }

    pub fn node(&self, name: &str) -> Option<&Arc<Live>> {
        self.nodes.get(&Kind::Node.key("", name))
    }

    pub fn get<'a>(&'a self, live: &'a Arc<Live>) -> Option<WorkloadPod<'a>> {
        self.on(self.node(&live.pod()?.node).and_then(|it| it.node()), live)
    }

    fn on<'a>(&'a self, node: Option<&'a Node>, live: &'a Arc<Live>) -> Option<WorkloadPod<'a>> {
        // The nodes were not read if every pod is well, and then none of them is down.
        static UP: Node = Node {
            labels: std::collections::BTreeMap::new(),
            state: NodeState::Up,
            since: Timestamp::MIN,
            cordoned: false,
            leaving: false,
            taints: Vec::new(),
            cpu: 0.0,
            memory: 0.0,
            devices: Vec::new(),
        };
        let pod = live.pod().filter(|pod| !pod.finished)?;
        let has_template = self.hash.as_ref() == Some(&pod.template);
        let stale_config = has_template
            && self.wrong_config.iter().any(|(config, during)| {
                pod.uses.contains(config)
                    && live.created < during.end
                    && pod.advanced >= Some(during.start)
            });
        Some(WorkloadPod {
            live,
            summary: pod,
            updated: has_template && !stale_config,
            stale_config,
            node: node.or(self.nodes.is_empty().then_some(&UP)),
        })
    }

    /// The nodes on which an old pod runs on beside its successor.
    pub fn surging(&self) -> HashSet<&str> {
        let pods = self.pods.values().filter_map(|it| it.pod());
        pods.filter(|it| it.set_aside_from.is_some())
            .map(|it| it.node.as_str())
            .collect()
    }

    pub fn made_by(&self, workload: &Live) -> Vec<WorkloadPod<'_>> {
        let nodes = self
            .nodes
            .values()
            .filter_map(|it| Some((it.key.name.as_str(), it.node()?)));
        let nodes = HashMap::<_, _>::from_iter(nodes);
        let placed = self.pods.values().filter_map(|live| {
            let node = nodes.get(live.pod()?.node.as_str());
            self.on(node.copied(), live)
        });
        let mut own = Vec::from_iter(placed);
        own.retain(|pod| pod.summary.is_of(&workload.key));
        for pod in &mut own {
            // A pod of the workload that this one replaced is old, whatever its template.
            let owner = pod.summary.controller.as_ref();
            pod.updated &= owner.is_some_and(|o| o.kind == "ReplicaSet" || o.uid == workload.uid);
        }
        own
    }
}

/// The newest ReplicaSet or ControllerRevision. It is listed after the workload was seen, since a
/// watch of it could be behind and call the old template the present one.
fn present_template(ctx: &Context, live: &Live, workload: &Workload) -> Fact<Option<Arc<Live>>> {
    let kind = match live.key.class() {
        Kind::DaemonSet => Kind::ControllerRevision,
        // Under Recreate the new ReplicaSet is only made once the old pods are gone.
        Kind::Deployment if workload.updated > 0 => Kind::ReplicaSet,
        _ => return Ok(None),
    };
    let list = ListWatch::within(kind, &live.key.namespace, &workload.selector);
    let templates = ctx.facts.list(
        &list,
        Age::While(format!("{}/{}", live.uid, workload.generation)),
    )?;
    let own = templates.values().filter_map(|each| match &each.summary {
        Summary::Template(template) if template.owner_uid == live.uid => {
            Some((template.revision, each))
        }
        _ => None,
    });
    Ok(own
        .max_by_key(|(revision, _)| *revision)
        .map(|(_, each)| each.clone()))
}
