//! What else would go with a delete, and who still needs the object.

use holdfast_e2e::eventually;
use serde_json::{Value, json};

use crate::support::*;

#[tokio::test]
async fn p6_no_delete_takes_data_with_it() {
    let site = Site::with_nodes(1).await;
    cases!(site;
        a_stateful_sets_claims_outlive_a_rename_its_rollback_and_an_uninstall,
        a_stateful_set_that_a_release_scales_down_keeps_its_claims,
        a_dropped_custom_resource_that_owns_a_claim_is_kept,
        purge_leaves_a_namespace_and_a_crd_that_hold_what_is_anothers,
                purge_leaves_a_namespace_with_a_users_claim_and_takes_one_with_its_own,
        purge_removes_only_the_add_ons_own_finalizers_and_only_after_the_time_out,
        what_is_adopted_from_a_controller_outlives_its_owner,

    );
}

#[tokio::test]
async fn p2_nothing_goes_that_a_volume_or_a_pod_uses() {
    let site = Site::with_nodes(1).await;
    cases!(site;
        a_release_that_omits_a_part_of_a_driver_with_volumes_is_refused,
        a_migrated_volume_holds_its_driver,
        classes_that_others_use_are_held,
    );
}

const CLAIM: &str = "PersistentVolumeClaim";

/// A StatefulSet whose claims go with it, or with their pods. They need no volume here.
fn store(case: &Case, name: &str, tag: &str, policy: &str) -> Value {
    let mut set = case.workload("StatefulSet", name, tag);
    set["spec"]["volumeClaimTemplates"] =
        json!([{"metadata": {"name": "data"}, "spec": claim("", "1Gi")["spec"]}]);
    set["spec"]["volumeClaimTemplates"][0]["spec"]["storageClassName"] = json!(case.name);
    with(
        set,
        "/spec/persistentVolumeClaimRetentionPolicy",
        json!({policy: "Delete"}),
    )
}

async fn provide_volumes(case: &Case<'_>, count: usize) {
    case.add_nodes(1).await;
    for number in 0..count {
        let volume = volume(
            &format!("{}-{number}", case.name),
            "hostPath",
            json!({"path": "/none"}),
        );
        case.apply(&with(volume, "/spec/storageClassName", json!(case.name)))
            .await;
    }
}

async fn a_stateful_sets_claims_outlive_a_rename_its_rollback_and_an_uninstall(case: Case<'_>) {
    provide_volumes(&case, 2).await;
    case.roll_out(&[store(&case, "old", "v1", "whenDeleted"), case.app("v1")])
        .await;
    let key = case.key("data-old-0");
    let uid = case.uid(CLAIM, &key).await;

    case.release(&[
        store(&case, "new", "v1", "whenDeleted"),
        case.crashing_app(),
    ])
    .await;
    case.reason("RolledBack").await;
    case.wait_pods("old", &["v1"]).await;
    assert_eq!(case.uid(CLAIM, &key).await, uid);

    case.uninstall("Delete").await;
    case.assert_stays(CLAIM, &key).await;
}

async fn a_stateful_set_that_a_release_scales_down_keeps_its_claims(case: Case<'_>) {
    provide_volumes(&case, 2).await;
    let sized = |replicas: u8| {
        [with(
            store(&case, "db", "v1", "whenScaled"),
            "/spec/replicas",
            json!(replicas),
        )]
    };
    case.roll_out(&sized(2)).await;
    case.roll_out(&sized(1)).await;
    case.wait_pods("db", &["v1"]).await;
    case.wait_for(
        "StatefulSet",
        &case.key("db"),
        "to have its policy back",
        |it| it["spec"]["persistentVolumeClaimRetentionPolicy"]["whenScaled"] == "Delete",
    )
    .await;
    case.assert_stays(CLAIM, &case.key("data-db-1")).await;
}

fn owned_by(object: Value, owner: &Value) -> Value {
    let reference = json!({
        "apiVersion": owner["apiVersion"], "kind": owner["kind"],
        "name": owner["metadata"]["name"], "uid": owner["metadata"]["uid"],
    });
    with(object, "/metadata/ownerReferences", json!([reference]))
}

async fn a_dropped_custom_resource_that_owns_a_claim_is_kept(case: Case<'_>) {
    let crd = case.crd(&[("v1", json!({}))]);
    let [owner, idle] = ["owner", "idle"].map(|name| case.resource("v1", name, json!({})));
    case.roll_out(&[crd.clone(), owner, idle]).await;
    let owner = case.get(&case.kind(), &case.key("owner")).await;
    let between = case.own(object("v1", "ConfigMap", "between", json!({})));
    let between = case.apply(&owned_by(between, &owner)).await;
    case.apply(&owned_by(case.own(claim("data", "1Gi")), &between))
        .await;

    let next = [crd];
    assert_says(
        &case.plan(&next).await.stdout,
        &["1 to prune", "owns PersistentVolumeClaim"],
    );
    case.roll_out(&next).await;
    case.wait_gone(&case.kind(), &case.key("idle")).await;
    case.uninstall("Delete").await;
    assert!(case.exists(&case.kind(), &case.key("owner")).await);
    assert!(case.exists(CLAIM, &case.key("data")).await);
}

async fn purge_leaves_a_namespace_and_a_crd_that_hold_what_is_anothers(case: Case<'_>) {
    case.roll_out(&[case.crd(&[("v1", json!({}))]), claim("own", "1Gi")])
        .await;
    let other = case.neighbour("other");
    let key = json!({"name": "key", "random": [{"key": "aes", "bytes": 32}]});
    let spec = json!({"namespace": case.name, "generatedSecrets": [key]});
    other
        .release_with(&[case.resource("v1", "theirs", json!({}))], spec)
        .await;
    other.reason("Installed").await;

    case.uninstall("Purge").await;
    assert!(!case.exists(CLAIM, &case.key("own")).await);
    case.assert_stays("Namespace", &case.name).await;
    assert!(case.exists("Secret", &case.key("key")).await);
    assert!(
        case.exists("CustomResourceDefinition", &case.crd_name())
            .await
    );
    let events = json!(case.list("Event", "").await).to_string();
    assert_says(&events, &[&format!("Namespace {} is kept", case.name)]);
}

async fn purge_leaves_a_namespace_with_a_users_claim_and_takes_one_with_its_own(case: Case<'_>) {
    let shared = case.neighbour("shared");
    shared.roll_out(&[claim("own", "1Gi")]).await;
    shared.apply(&shared.own(claim("users", "1Gi"))).await;
    shared.uninstall("Purge").await;
    shared.assert_stays("Namespace", &shared.name).await;

    provide_volumes(&case, 1).await;
    case.roll_out(&[store(&case, "db", "v1", "whenScaled")])
        .await;
    case.uninstall("Purge").await;
    assert!(!case.exists("Namespace", &case.name).await);
}

async fn purge_removes_only_the_add_ons_own_finalizers_and_only_after_the_time_out(case: Case<'_>) {
    case.add_nodes(1).await;
    case.roll_out(&[case.crd(&[("v1", json!({}))]), case.app("v1")])
        .await;
    let (crd, key) = (case.crd_name(), case.key("made"));
    let own = format!("{}/cleanup", crd.split_once('.').unwrap().1);
    let made = with(
        case.resource("v1", "made", json!({})),
        "/metadata/finalizers",
        json!([own, "backup.test/hold"]),
    );
    case.apply(&case.own(made)).await;
    case.patch(
        "CustomResourceDefinition",
        &crd,
        json!({"metadata": {"finalizers": [own]}}),
    )
    .await;
    case.set_spec(json!({"deletionPolicy": "Purge", "upgrade": {"timeout": "3s"}}))
        .await;
    let mark = case.mark().await;
    case.delete("Installation", &case.name).await;

    case.wait_for(&case.kind(), &key, "to have one finalizer", |it| {
        it["metadata"]["finalizers"] == json!(["backup.test/hold"])
    })
    .await;
    case.wait_for("Installation", &case.name, "to name it", |it| {
        it["status"]
            .to_string()
            .contains("backup.test/hold is not the add-on's")
    })
    .await;
    assert!(case.exists("Deployment", &case.key("app")).await);
    let audit = case.audit_since(mark).await;
    let first = |verb: &str, name: &str| {
        audit
            .iter()
            .find(|it| it.verb == verb && it.name == name)
            .unwrap()
            .received
    };
    assert!(
        first("patch", "made")
            .duration_since(first("delete", &crd))
            .as_secs()
            >= 3
    );
    eventually("a Warning", async || {
        let events = case.list("Event", "").await;
        holds(
            events
                .iter()
                .any(|it| it["type"] == "Warning" && text(&it["message"]).contains(&own)),
            "none",
        )
    })
    .await;

    case.patch(
        &case.kind(),
        &key,
        json!({"metadata": {"finalizers": null}}),
    )
    .await;
    case.wait_gone("Installation", &case.name).await;
}

async fn what_is_adopted_from_a_controller_outlives_its_owner(case: Case<'_>) {
    case.apply(&object("v1", "Namespace", &case.name, json!({})))
        .await;
    case.apply(&config_map(&case.key("owner"), json!({}))).await;
    let uid = case.get("ConfigMap", &case.key("owner")).await["metadata"]["uid"].take();
    let owners = json!([{"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": uid, "controller": true}]);
    let owned = |it| case.own(with(it, "/metadata/ownerReferences", owners.clone()));
    let settings = config_map(&case.key("settings"), json!({"mode": "a"}));
    let key = object("v1", "Secret", "key", json!({"data": {"aes": "a2V5"}}));
    for it in [
        settings.clone(),
        key,
        config_map(&case.key("left"), json!({})),
    ] {
        case.apply(&owned(it)).await;
    }
    let generated = json!([{"name": "key", "random": [{"key": "aes"}]}]);
    case.release_with(
        &[settings],
        json!({"namespace": case.name, "adopt": "Unowned", "generatedSecrets": generated}),
    )
    .await;
    case.reason("Installed").await;

    // The controller is still running.
    let is_released = |it: &Value| it["metadata"]["ownerReferences"].is_null();
    let secret = case.key("key");
    assert!(is_released(&case.get("Secret", &secret).await));
    assert!(is_released(
        &case.get("ConfigMap", &case.key("settings")).await
    ));
    let stalled = eventually("a stall", async || {
        case.patch(
            "Secret",
            &secret,
            json!({"metadata": {"ownerReferences": owners}}),
        )
        .await;
        let status = case.status().await.to_string();
        holds(status.contains("FieldConflict"), &status).map(|()| status)
    });
    assert_says(&stalled.await, &["stop the controller that installed it"]);
    case.wait_for("Secret", &secret, "to be released", is_released)
        .await;

    case.patch(
        "ConfigMap",
        &case.key("settings"),
        json!({"metadata": {"ownerReferences": owners}}),
    )
    .await;
    case.wait_for(
        "ConfigMap",
        &case.key("settings"),
        "to be released",
        is_released,
    )
    .await;

    case.delete("ConfigMap", &case.key("owner")).await;
    case.wait_gone("ConfigMap", &case.key("left")).await;
    assert!(is_released(
        &case.get("ConfigMap", &case.key("settings")).await
    ));
    assert_eq!(case.get("Secret", &secret).await["data"]["aes"], "a2V5");
}

fn driver(name: &str) -> Value {
    object("storage.k8s.io/v1", "CSIDriver", name, json!({"spec": {}}))
}

async fn a_release_that_omits_a_part_of_a_driver_with_volumes_is_refused(case: Case<'_>) {
    case.add_nodes(1).await;
    let registry =
        json!([{"name": "registry", "hostPath": {"path": "/var/lib/kubelet/plugins_registry"}}]);
    let plugin = with_pod(case.daemon_set("v1"), "/volumes", registry);
    let controller = |name| {
        with_pod(
            case.workload("Deployment", name, "v1"),
            "/containers/0/name",
            json!("csi-provisioner"),
        )
    };
    let driver = driver(&case.name);
    case.roll_out(&[driver.clone(), plugin.clone(), controller("first")])
        .await;
    case.apply(&volume(
        &case.name,
        "csi",
        json!({"driver": case.name, "volumeHandle": "1"}),
    ))
    .await;

    let no_plugin = [driver.clone(), controller("first")];
    assert_says(&case.plan(&no_plugin).await.stdout, &["refused: DaemonSet"]);
    case.assert_refused(&no_plugin, &["DaemonSet", "PersistentVolume"])
        .await;
    case.assert_refused(
        &[driver.clone(), plugin.clone()],
        &["Deployment", "PersistentVolume"],
    )
    .await;
    case.roll_out(&[driver.clone(), plugin, controller("second")])
        .await;

    case.delete("PersistentVolume", &case.name).await;
    case.roll_out(&[driver]).await;
    case.wait_pods("daemon", &[]).await;
}

async fn a_migrated_volume_holds_its_driver(case: Case<'_>) {
    case.roll_out(&[driver(&case.name)]).await;
    let in_tree = volume(&case.name, "hostPath", json!({"path": "/none"}));
    case.apply(&with(
        in_tree,
        "/metadata/annotations/pv.kubernetes.io~1migrated-to",
        json!(case.name),
    ))
    .await;
    case.delete("Installation", &case.name).await;
    assert_says(
        &case.reason("InUse").await,
        &["CSIDriver", "PersistentVolume"],
    );
    assert!(case.exists("CSIDriver", &case.name).await);
}

async fn classes_that_others_use_are_held(case: Case<'_>) {
    let (name, anchor) = (&case.name, object("v1", "ConfigMap", "anchor", json!({})));
    let classes = [
        object(
            "scheduling.k8s.io/v1",
            "PriorityClass",
            name,
            json!({"value": 7}),
        ),
        object(
            "node.k8s.io/v1",
            "RuntimeClass",
            name,
            json!({"handler": "any"}),
        ),
        object(
            "storage.k8s.io/v1",
            "StorageClass",
            name,
            json!({"provisioner": "none.invalid"}),
        ),
    ];
    case.roll_out(&[&classes[..], std::slice::from_ref(&anchor)].concat())
        .await;
    let pod = json!({"priorityClassName": name, "runtimeClassName": name, "containers": [{"name": "a", "image": "a"}]});
    let elsewhere = |object| with(object, "/metadata/namespace", json!("default"));
    case.apply(&elsewhere(object("v1", "Pod", name, json!({"spec": pod}))))
        .await;
    case.apply(&elsewhere(with(
        claim(name, "1Gi"),
        "/spec/storageClassName",
        json!(name),
    )))
    .await;

    case.roll_out(&[anchor]).await;
    case.says(
        "Holding",
        &["PriorityClass", "RuntimeClass", "StorageClass"],
    )
    .await;
    for kind in ["Pod", CLAIM] {
        case.delete(kind, &format!("default/{name}")).await;
    }
    for class in classes {
        case.wait_gone(class["kind"].as_str().unwrap(), name).await;
    }
}
