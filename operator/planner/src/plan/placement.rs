//! Which nodes can run a pod, and which would lose their agent to a release (P3).
//!
//! A DaemonSet's controller removes the pods of nodes that it no longer selects or tolerates, all at
//! once and whatever its update strategy. So that is refused beforehand.

use holdfast_crds::Replace;
use serde_json::Value;

use super::{Context, Fact, ListWatch};
use crate::model::{
    object::{Kind, Manifest, json::Json, quantity, references::NODE_TERMS},
    observed::{Live, Node, Taint},
    revision::Revision,
};

/// The pod specs of a DaemonSet before and after, if the two differ in where they run. A new
/// DaemonSet is compared with the one that it takes the place of.
fn moved<'a>(
    base: &'a Revision,
    next: &Revision,
    agent: &'a Manifest,
) -> Option<(&'a Value, &'a Value)> {
    let is_renamed = |old: &&Manifest| {
        old.key.class() == Kind::DaemonSet && !next.objects.contains_key(&old.key)
    };
    let before = base
        .objects
        .get(&agent.key)
        .or_else(|| base.manifests().find(is_renamed))?;
    let (before, after) = (before.pod_spec()?, agent.pod_spec()?);
    let differs = |field: &&str| before.at(field) != after.at(field);
    let is_moved = ["/nodeSelector", NODE_TERMS, "/tolerations"]
        .iter()
        .any(differs);
    (agent.key.class() == Kind::DaemonSet && is_moved).then_some((before, after))
}

pub fn deserted(
    ctx: &Context,
    base: &Revision,
    next: &Revision,
    agent: &Manifest,
) -> Fact<Option<String>> {
    let is_allowed =
        ctx.spec.upgrade.replace == Replace::Always || !base.objects.contains_key(&agent.key);
    let Some((before, after)) = moved(base, next, agent).filter(|_| !is_allowed) else {
        return Ok(None);
    };
    let nodes = ctx.facts.watch(&ListWatch::all(Kind::Node))?;
    let has_a_node = |spec| nodes.values().any(|node| selects(spec, node));
    Ok((has_a_node(before) && !has_a_node(after)).then(|| {
        "its new nodeSelector or node affinity matches no node, so every agent would stop at once; \
         set upgrade.replace: Always to allow it"
            .into()
    }))
}

/// Says which nodes would lose their agent, though the new manifest still selects them.
pub fn uncovered(
    ctx: &Context,
    base: &Revision,
    next: &Revision,
    agent: &Manifest,
) -> Fact<Option<String>> {
    let Some((before, after)) = moved(base, next, agent) else {
        return Ok(None);
    };
    let nodes = ctx.facts.watch(&ListWatch::all(Kind::Node))?;
    let mut lost = nodes.values().filter_map(|live| {
        let node = live.node().filter(|node| !node.leaving)?;
        let had_one = selects(before, live) && untolerated(before, node).is_none();
        let taint = untolerated(after, node).filter(|_| had_one && selects(after, live))?;
        Some((&live.key.name, taint))
    });
    Ok(lost.next().map(|(node, Taint { key, effect, .. })| {
        let more = match lost.count() {
            0 => String::new(),
            count => format!(" and {count} more"),
        };
        format!(
            "node {node}{more} would have no agent, as the release has no toleration for the taint \
             {key}:{effect}; add one, or leave such nodes out with a nodeSelector or node affinity"
        )
    }))
}

/// A taint of the node that keeps pods of this spec off it.
pub fn untolerated<'a>(spec: &Value, node: &'a Node) -> Option<&'a Taint> {
    node.taints.iter().find(|taint| {
        !spec.items("/tolerations").iter().any(|toleration| {
            let allows = |field, value: &str| ["", value].contains(&toleration.text(field));
            allows("/effect", &taint.effect)
                && allows("/key", &taint.key)
                && (toleration.text("/operator") == "Exists"
                    || toleration.text("/value") == taint.value)
        })
    })
}

/// Whether a node could run such a pod if it had no other.
pub fn could_take(live: &Live, spec: &Value) -> bool {
    let asks = |resource| quantity::of_pod(spec, "requests", resource);
    let has_room = |node: &Node| asks("cpu") <= node.cpu && asks("memory") <= node.memory;
    selects(spec, live)
        && live
            .node()
            .is_some_and(|node| has_room(node) && untolerated(spec, node).is_none())
}

/// What cannot be told from names and labels counts as a match, as only a definite no refuses.
fn selects(spec: &Value, live: &Live) -> bool {
    let Some(Node { labels, .. }) = live.node() else {
        return false;
    };
    let holds = |requirement: &Value, value: Option<&String>| {
        let listed = value.is_some_and(|v| requirement.items("/values").iter().any(|it| it == v));
        match requirement.text("/operator") {
            "In" => listed,
            "NotIn" => !listed,
            "DoesNotExist" => value.is_none(),
            _ => value.is_some(),
        }
    };
    let fits = |term: &Value| {
        (term.items("/matchExpressions").iter()).all(|it| holds(it, labels.get(it.text("/key"))))
            && (term.items("/matchFields").iter()).all(|it| holds(it, Some(&live.key.name)))
    };
    let terms = spec.items(NODE_TERMS);
    (spec.strings("/nodeSelector").iter()).all(|(key, value)| labels.get(key) == Some(value))
        && (terms.is_empty() || terms.iter().any(fits))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_node_must_fit_the_selector_and_one_of_the_terms() {
        let node = Live::read(
            &Kind::Node.v1(),
            &json!({"metadata": {"labels": {"os": "linux"}}}),
        );
        let term =
            |os| json!({"matchExpressions": [{"key": "os", "operator": "In", "values": [os]}]});
        let mut spec = json!({"nodeSelector": {"os": "linux"}});
        assert!(selects(&spec, &node));
        spec.set(NODE_TERMS, json!([term("windows")]));
        assert!(!selects(&spec, &node));
        spec.set(NODE_TERMS, json!([term("windows"), term("linux")]));
        assert!(selects(&spec, &node));
        spec.set("/nodeSelector/os", "linxu");
        assert!(!selects(&spec, &node));
    }
}
