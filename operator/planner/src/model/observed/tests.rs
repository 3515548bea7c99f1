//! Each field that a summary reads decides some case here, and each input is checked against
//! Kubernetes' own type, so a misspelt field fails a test.

use jiff::SignedDuration;
use k8s_openapi::{
    Resource,
    api::{apps::v1 as apps, batch::v1 as batch, core::v1 as core, networking::v1 as networking},
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use serde::de::DeserializeOwned;
use serde_json::json;

use super::*;
use crate::model::object::json::Json;

/// An input, and what must hold of its summary.
type Case<T> = (Value, fn(&T) -> bool);

fn read<K: Resource + DeserializeOwned>(object: &Value) -> Live {
    lenient::assert_fields_of::<K>(object);
    let (api_version, kind) = (K::API_VERSION.into(), K::KIND.into());
    Live::read(&KindRef { api_version, kind }, object)
}

#[track_caller]
fn check<K: Resource + DeserializeOwned, T: std::fmt::Debug>(
    part: fn(&Live) -> Option<&T>,
    cases: &[Case<T>],
) {
    for (object, holds) in cases {
        let live = read::<K>(object);
        let summary = part(&live).unwrap();
        assert!(holds(summary), "{object}\nis read as {summary:#?}");
    }
}

fn at(second: i64) -> Option<Timestamp> {
    Timestamp::from_second(1_900_000_000 + second).ok()
}

fn status_write(field: &str, second: i64) -> Value {
    let fields = json!({"f:status": {field: {}}});
    json!({"managedFields": [{"subresource": "status", "time": at(second), "fieldsV1": fields}]})
}

#[test]
fn metadata_says_whose_an_object_is_and_who_wrote_it_when() {
    let write = |manager, operation, subresource, second| {
        json!({"manager": manager, "operation": operation, "subresource": subresource,
            "time": at(second), "fieldsV1": {format!("f:{second}"): {}}})
    };
    let live = read::<core::ConfigMap>(&json!({"metadata": {
        "namespace": "n", "name": "it", "uid": "u", "resourceVersion": "7",
        "creationTimestamp": at(0), "deletionTimestamp": at(90), "deletionGracePeriodSeconds": 30,
        "labels": {labels::INSTALLATION: "ours", labels::RETRY: "label", "app": "a"},
        "annotations": {labels::RETRY: "1", labels::TERM: "9", "helm.sh/resource-policy": "keep"},
        "ownerReferences": [{"apiVersion": "v1", "kind": "Node", "name": "a", "uid": "o"}],
        "managedFields": [
            write("holdfast", "Update", "", 1),
            write("holdfast", "Apply", "status", 2),
            write("holdfast", "Apply", "", 3),
            write("kubectl", "Update", "scale", 5),
            write("helm", "Update", "", 4),
            write("kubelet", "Update", "status", 6),
        ],
    }}));
    let expected = Live {
        key: Kind::ConfigMap.key("n", "it"),
        api_version: "v1".into(),
        uid: "u".into(),
        version: "7".into(),
        created: at(0).unwrap(),
        deleting: true,
        deleted: at(60),
        applied: at(3),
        modified: at(6).unwrap(),
        keep: true,
        owners: vec![OwnerReference {
            api_version: "v1".into(),
            kind: "Node".into(),
            name: "a".into(),
            uid: "o".into(),
        }],
        marks: [(labels::INSTALLATION, "ours"), (labels::RETRY, "1")]
            .map(|(key, value)| (key.into(), value.into()))
            .into(),
        fields: Some(r#"{"f:3":{}}"#.into()),
        applied_as: Some("".into()),
        shares_fields: false,
        other_manager: Some("kubectl".into()),
        summary: Summary::None,
    };
    assert_eq!(live, expected);
}

#[test]
fn a_pod_is_placed_by_its_owners_and_its_spec() {
    let pinned = json!([{"matchFields": [{"operator": "In", "values": ["a"]}]}]);
    let mut unscheduled = json!({});
    unscheduled.set(&format!("/spec{}", references::NODE_TERMS), pinned);
    let owners = json!([
        {"kind": "DaemonSet", "name": "d", "uid": "1", "controller": true},
        {"kind": "DaemonSet", "name": "d", "uid": "2"},
    ]);
    let token = json!({"projected": {"sources": [{"serviceAccountToken": {}}]}});
    let cases: &[Case<Pod>] = &[
        (json!({}), |it| {
            it.creating && !it.has_token && it.pull == Pull::Pending
        }),
        (json!({"spec": {"nodeName": "a"}}), |it| it.node == "a"),
        (unscheduled, |it| it.node == "a"),
        (json!({"spec": {"volumes": [token]}}), |it| it.has_token),
        (json!({"metadata": {"ownerReferences": owners}}), |it| {
            it.is_of(&Kind::DaemonSet.key("", "d")) && it.set_aside_from == Some("2".into())
        }),
        (
            json!({"metadata": {"labels": {"pod-template-hash": "h"}}}),
            |it| it.template == "h",
        ),
        (json!({"status": {"phase": "Failed"}}), |it| {
            it.finished && it.pull == Pull::Untried
        }),
        (
            json!({"status": {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "r", "message": "m"}]}}),
            |it| it.unschedulable && it.trouble == Some("r: m".into()),
        ),
    ];
    check::<core::Pod, _>(Live::pod, cases);
}

#[test]
fn a_pod_is_judged_by_its_containers() {
    let with = |mut container: Value| {
        container["name"] = json!("c");
        let ready = json!({"type": "Ready", "status": "True", "lastTransitionTime": at(8)});
        json!({"status": {"startTime": at(0), "conditions": [ready], "containerStatuses": [container]}})
    };
    let waiting = |reason| json!({"waiting": {"reason": reason, "message": "m"}});
    let ended = |code| json!({"terminated": {"exitCode": code, "reason": "Error", "startedAt": at(1), "finishedAt": at(4)}});
    let init = |policy: Option<&str>, state| {
        json!({"spec": {"initContainers": [{"name": "i", "restartPolicy": policy}]},
            "status": {"initContainerStatuses": [{"name": "i", "started": true, "state": state}]}})
    };
    let running = json!({"running": {"startedAt": at(9)}});
    let cases: &[Case<Pod>] = &[
        (with(json!({"state": running})), |it| {
            it.up_since == at(9)
                && it.turned == at(8)
                && it.took == Some(SignedDuration::from_secs(9))
        }),
        (with(json!({"state": waiting("ContainerCreating")})), |it| {
            it.creating && it.up_since.is_none() && it.pull == Pull::Pending
        }),
        (
            with(json!({"state": waiting("ContainerCreating"), "imageID": "id"})),
            |it| it.pull == Pull::Pulled,
        ),
        (
            with(json!({"state": waiting("ErrImagePull"), "image": "i"})),
            |it| it.pull == Pull::Failed(vec!["image i does not pull (ErrImagePull: m)".into()]),
        ),
        (with(json!({"state": ended(3)})), |it| {
            it.relapsed && it.trouble == Some("container c exited with code 3".into())
        }),
        (
            with(json!({"state": running, "lastState": ended(3), "restartCount": 1})),
            |it| {
                let trouble = "container c has restarted once (last exit: Error, code 3)";
                it.trouble == Some(trouble.into())
                    && it.crashed == at(4)
                    && it.crashed_after.as_secs() == 3
            },
        ),
        (
            with(json!({"state": waiting("CrashLoopBackOff"), "restartCount": 1})),
            |it| !it.crash_looping,
        ),
        (
            with(json!({"state": waiting("CrashLoopBackOff"), "restartCount": 2})),
            |it| it.crash_looping,
        ),
        (init(None, ended(0)), |it| {
            it.init.is_none() && it.advanced == at(4)
        }),
        (init(None, running.clone()), |it| it.init.is_some()),
        (init(Some("Always"), running), |it| it.init.is_none()),
    ];
    check::<core::Pod, _>(Live::pod, cases);
}

#[test]
fn p3_a_pod_is_up_since_the_apiserver_heard_of_it_whatever_its_node_says() {
    for nodes_time in [at(15), at(3600)] {
        let live = read::<core::Pod>(&json!({
            "metadata": status_write("f:containerStatuses", 30),
            "status": {
                "conditions": [{"type": "Ready", "status": "True", "lastTransitionTime": nodes_time}],
                "containerStatuses": [{"state": {"running": {"startedAt": nodes_time}}}],
            },
        }));
        let pod = live.pod().unwrap();
        assert_eq!([pod.up_since, pod.advanced], [at(30); 2]);
    }
}

#[test]
fn an_odd_field_is_read_as_empty_and_hides_no_other() {
    for odd in [
        json!(null),
        json!(-1.5),
        json!("odd"),
        json!([[]]),
        json!({"a": {}}),
    ] {
        let pod = json!({
            "metadata": {"name": "it", "labels": odd, "creationTimestamp": odd, "managedFields": odd},
            "spec": {"nodeName": "a", "affinity": odd, "volumes": [odd, {"configMap": {"name": "c"}}]},
            "status": {"conditions": odd, "containerStatuses": [odd, {"started": odd, "restartCount": 2}]},
        });
        let live = Live::read(&Kind::Pod.v1(), &pod);
        let pod = live.pod().unwrap();
        assert_eq!((&*live.key.name, &*pod.node, pod.restarts), ("it", "a", 2));
        assert!(live.uses(&Kind::ConfigMap.key("", "c")));
        assert_eq!(Live::read(&Kind::Node.v1(), &odd).key.name, "");
    }
}

#[test]
fn a_node_is_up_down_or_leaving() {
    // The apiserver heard of the heartbeat a minute after the node's clock says it was sent.
    let ready = |status, message| {
        let ready = json!({"type": "Ready", "status": status, "message": message,
            "lastTransitionTime": at(0), "lastHeartbeatTime": at(10)});
        json!({"metadata": status_write("f:conditions", 70), "status": {"conditions": [ready]}})
    };
    let tainted =
        |key, effect| json!({"spec": {"taints": [{"key": key, "value": "v", "effect": effect}]}});
    let cases: &[Case<Node>] = &[
        (ready("True", ""), |it| {
            it.state == NodeState::Up && Some(it.since) == at(60)
        }),
        (ready("Unknown", ""), |it| {
            it.state == NodeState::Down && Some(it.since) == at(0)
        }),
        (ready("False", "NetworkPluginNotReady"), |it| {
            it.state == NodeState::NoNetwork
        }),
        (ready("False", "node is shutting down"), |it| it.leaving),
        (tainted("karpenter.sh/disrupted", "NoSchedule"), |it| {
            it.leaving
        }),
        (tainted("gpu", "NoSchedule"), |it| {
            !it.leaving && it.taints[0].value == "v"
        }),
        (tainted("gpu", "PreferNoSchedule"), |it| {
            it.taints.is_empty()
        }),
        (json!({"spec": {"unschedulable": true}}), |it| it.cordoned),
        (json!({"metadata": {"labels": {"zone": "a"}}}), |it| {
            it.labels["zone"] == "a"
        }),
        (
            json!({"status": {"allocatable": {"cpu": "500m", "memory": "1Ki"}}}),
            |it| (it.cpu, it.memory) == (0.5, 1024.0),
        ),
    ];
    check::<core::Node, _>(Live::node, cases);
}

#[test]
fn each_kind_of_workload_is_read_by_its_own_fields() {
    let spec = |spec| json!({"spec": spec});
    let condition = |name| json!({"status": {"conditions": [{"type": name, "status": "True", "reason": "r", "message": "m"}]}});
    let counts = json!({"desiredNumberScheduled": 2, "currentNumberScheduled": 2,
        "updatedNumberScheduled": 2, "numberAvailable": 2, "numberMisscheduled": 1});
    let daemon_sets: &[Case<Workload>] = &[
        (json!({"status": counts}), |it| {
            it.looks_healthy && (it.desired, it.misscheduled) == (2, 1)
        }),
        (
            json!({"metadata": {"generation": 2}, "status": {"observedGeneration": 1}}),
            |it| !it.observed,
        ),
        (
            json!({"metadata": {"generation": 2}, "status": {"observedGeneration": 2}}),
            |it| it.observed,
        ),
        (
            spec(json!({"updateStrategy": {"type": "OnDelete"}})),
            |it| it.manual,
        ),
        (spec(json!({"minReadySeconds": 5})), |it| {
            it.min_ready_seconds == 5
        }),
        (
            spec(json!({"selector": {"matchLabels": {"a": "b"}}})),
            |it| it.selector == "a=b",
        ),
        (
            spec(json!({"template": {"metadata": {"annotations": {labels::CONFIG: "c"}}}})),
            |it| it.config_mark == Some("c".into()),
        ),
    ];
    check::<apps::DaemonSet, _>(Live::workload, daemon_sets);

    let counts = json!({"replicas": 2, "updatedReplicas": 2, "availableReplicas": 2});
    let deployments: &[Case<Workload>] = &[
        (json!({"spec": {"replicas": 2}, "status": counts}), |it| {
            it.looks_healthy && it.total == 2
        }),
        (spec(json!({"strategy": {"type": "Recreate"}})), |it| {
            it.strategy == Strategy::Recreate
        }),
        (spec(json!({"paused": true})), |it| it.manual),
        (condition("ReplicaFailure"), |it| {
            it.complaint == Some("m".into())
        }),
    ];
    check::<apps::Deployment, _>(Live::workload, deployments);

    let deletes =
        |when: &str| spec(json!({"persistentVolumeClaimRetentionPolicy": {when: "Delete"}}));
    let stateful_sets: &[Case<Workload>] = &[
        (
            spec(json!({"updateStrategy": {"rollingUpdate": {"partition": 1}}})),
            |it| it.manual,
        ),
        (deletes("whenDeleted"), |it| {
            it.deletes_claims && !it.scales_claims
        }),
        (deletes("whenScaled"), |it| {
            it.scales_claims && !it.deletes_claims
        }),
        (
            json!({"status": {"currentRevision": "a", "updateRevision": "b"}}),
            |it| it.current_revision == "a" && it.update_revision == "b",
        ),
    ];
    check::<apps::StatefulSet, _>(Live::workload, stateful_sets);

    let jobs: &[Case<Workload>] = &[
        (json!({"metadata": {"name": "j"}}), |it| {
            it.job == JobState::Running && it.selector == "job-name=j"
        }),
        (spec(json!({"suspend": true})), |it| {
            it.job == JobState::Suspended
        }),
        (condition("Complete"), |it| it.job == JobState::Complete),
        (condition("Failed"), |it| {
            it.job == JobState::Failed("r: m".into())
        }),
    ];
    check::<batch::Job, _>(Live::workload, jobs);
}

#[test]
fn templates_and_events_are_read() {
    let meta = json!({"labels": {"controller-revision-hash": "h"},
        "annotations": {"deployment.kubernetes.io/revision": "2"},
        "ownerReferences": [{"uid": "o", "controller": true}]});
    let template = |revision| {
        let (owner_uid, hash) = ("o".into(), "h".into());
        Summary::Template(Template {
            owner_uid,
            revision,
            hash,
        })
    };
    let replica_set = read::<apps::ReplicaSet>(&json!({"metadata": meta}));
    assert_eq!(replica_set.summary, template(2));
    let revision = read::<apps::ControllerRevision>(&json!({"metadata": meta, "revision": 3}));
    assert_eq!(revision.summary, template(3));

    let event = json!({"type": "Warning", "reason": "r", "message": "m", "count": 4});
    let (reason, message) = ("r".into(), "m".into());
    let expected = Event {
        reason,
        message,
        is_warning: true,
        count: 4,
    };
    assert_eq!(
        read::<core::Event>(&event).summary,
        Summary::Event(expected)
    );
}

#[test]
fn crds_services_claims_and_ingresses_say_what_they_lack_and_use() {
    let accepted = json!({"type": "NamesAccepted", "status": "True"});
    let crds: &[Case<Crd>] = &[
        (json!({"status": {"storedVersions": ["v1"]}}), |it| {
            it.stored_versions == ["v1"]
        }),
        (json!({"status": {"conditions": [accepted]}}), |it| {
            it.complaint == Some("the apiserver does not serve it yet".into())
        }),
    ];
    check::<CustomResourceDefinition, _>(Live::crd, crds);

    for (ingress, complains) in [(json!([]), true), (json!([{"ip": "192.0.2.1"}]), false)] {
        let service = json!({"spec": {"type": "LoadBalancer"}, "status": {"loadBalancer": {"ingress": ingress}}});
        let summary = read::<core::Service>(&service).summary;
        assert!(
            matches!(summary, Summary::Link { complaint, .. } if complaint.is_some() == complains)
        );
    }

    let claim = read::<core::PersistentVolumeClaim>(&json!({"spec": {"storageClassName": "c"}}));
    assert!(claim.uses(&Kind::StorageClass.key("", "c")));
    let ingress = read::<networking::Ingress>(&json!({"spec": {"ingressClassName": "c"}}));
    assert!(ingress.uses(&Kind::IngressClass.key("", "c")));
}
