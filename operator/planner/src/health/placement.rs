//! Which nodes can run a pod.

use std::collections::BTreeMap;

use kube_core::{Expression, Selector, SelectorExt};
use serde_json::Value;

use crate::model::{
    object::{json::Json, quantity, references},
    observed::{Live, Node, Taint},
};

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

/// Whether a pod spec picks its nodes, and leaves it to the scheduler to keep it off cordoned ones.
pub fn is_confined(spec: &Value) -> bool {
    let passes_a_cordon = spec.items("/tolerations").iter().any(|it| {
        ["", "node.kubernetes.io/unschedulable"].contains(&it.text("/key"))
            && ["", "NoSchedule"].contains(&it.text("/effect"))
    });
    let picks =
        !spec.strings("/nodeSelector").is_empty() || !spec.items(references::NODE_TERMS).is_empty();
    picks && !passes_a_cordon && spec.text("/nodeName").is_empty()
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

/// Whether the node selector and the node affinity allow this node.
pub fn selects(spec: &Value, live: &Live) -> bool {
    selector_of(spec)(live)
}

/// The same, for asking of many nodes.
pub fn selector_of(spec: &Value) -> impl Fn(&Live) -> bool {
    let wanted = Selector::from_iter(spec.strings("/nodeSelector"));
    let terms = Vec::from_iter(spec.items(references::NODE_TERMS).iter().map(|term| {
        let expressions = term.items("/matchExpressions");
        (
            expressions,
            selector(expressions),
            selector(term.items("/matchFields")),
        )
    }));
    move |live| {
        let Some(Node { labels, .. }) = live.node() else {
            return false;
        };
        let fields = || BTreeMap::from([("metadata.name".into(), live.key.name.clone())]);
        wanted.matches(labels)
            && (terms.is_empty()
                || terms.iter().any(|(expressions, by_labels, by_name)| {
                    by_labels.matches(labels)
                        && expressions.iter().all(|it| is_in_range(it, labels))
                        && by_name.matches(&fields())
                }))
    }
}

/// Whether a node that is staying is to have a pod of a DaemonSet with this pod spec.
pub fn is_for(spec: &Value) -> impl Fn(&Live) -> bool {
    let is_selected = selector_of(spec);
    move |live| {
        is_selected(live)
            && live
                .node()
                .is_some_and(|it| !it.leaving && untolerated(spec, it).is_none())
    }
}

/// `Gt` and `Lt`, which label selectors do not have.
fn is_in_range(requirement: &Value, labels: &BTreeMap<String, String>) -> bool {
    let value = labels
        .get(requirement.text("/key"))
        .and_then(|it| it.parse::<i64>().ok());
    let compared = value.zip(requirement.text("/values/0").parse().ok());
    match requirement.text("/operator") {
        "Gt" => compared.is_some_and(|(value, bound)| value > bound),
        "Lt" => compared.is_some_and(|(value, bound)| value < bound),
        _ => true,
    }
}

fn selector(requirements: &[Value]) -> Selector {
    let expression = |requirement: &Value| {
        let key = requirement.text("/key").into();
        let values = requirement
            .items("/values")
            .iter()
            .map(|it| it.text("").into());
        match requirement.text("/operator") {
            "In" => Expression::In(key, values.collect()),
            "NotIn" => Expression::NotIn(key, values.collect()),
            "DoesNotExist" => Expression::DoesNotExist(key),
            _ => Expression::Exists(key),
        }
    };
    requirements.iter().map(expression).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::object::Kind;

    #[test]
    fn a_node_must_fit_the_selector_and_one_of_the_terms() {
        let node = Live::read(
            &Kind::Node.v1(),
            &json!({"metadata": {"labels": {"os": "linux", "cores": "8"}}}),
        );
        let term =
            |os| json!({"matchExpressions": [{"key": "os", "operator": "In", "values": [os]}]});
        let mut spec = json!({"nodeSelector": {"os": "linux"}});
        assert!(selects(&spec, &node));
        spec.set(references::NODE_TERMS, json!([term("windows")]));
        assert!(!selects(&spec, &node));
        spec.set(
            references::NODE_TERMS,
            json!([term("windows"), term("linux")]),
        );
        assert!(selects(&spec, &node));
        for (operator, bound, holds) in [("Gt", "8", false), ("Lt", "10", true)] {
            let cores = json!({"key": "cores", "operator": operator, "values": [bound]});
            spec.set(
                references::NODE_TERMS,
                json!([{"matchExpressions": [cores]}]),
            );
            assert_eq!(selects(&spec, &node), holds, "{operator}");
        }
        spec.set("/nodeSelector/os", "linxu");
        assert!(!selects(&spec, &node));
    }
}
