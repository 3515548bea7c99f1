//! The garbage collector.

use holdfast_e2e::eventually;
use holdfast_planner::model::object::json::Json;
use serde_json::{Value, json};

use super::requests::get;
use crate::{
    client::{Api, Request},
    simulation::model::objects::is_deleting,
};

/// An owner that is deleted in the foreground stays until the collector has deleted its dependent,
/// and that is gone. `collect` gives the collector a turn, where it does not run by itself.
pub async fn delete_in_the_foreground(api: &Api, collect: impl Fn()) {
    let path = |name: &str| format!("/api/v1/namespaces/default/configmaps/{name}");
    let write = async |request| api.json(request).await.unwrap();
    let create = async |metadata: Value| {
        let object = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata});
        write(Request::apply(path(metadata.text("/name")), &object)).await
    };
    let owner = create(json!({"namespace": "default", "name": "owner"})).await;
    let reference = json!({
        "apiVersion": "v1", "kind": "ConfigMap", "name": "owner",
        "uid": owner.at("/metadata/uid"), "blockOwnerDeletion": true,
    });
    create(json!({
        "namespace": "default", "name": "dependent",
        "ownerReferences": [reference], "finalizers": ["example.com/wait"],
    }))
    .await;
    let wait_until = async |name: &str, holds: fn(&Value) -> bool| {
        let check = async || {
            collect();
            let object = get(api, &path(name)).await;
            holds(&object).then_some(()).ok_or(object.to_string())
        };
        eventually(&format!("the collector to act on the {name}"), check).await
    };

    let foreground = json!({"propagationPolicy": "Foreground"});
    write(Request::delete(path("owner"), &foreground)).await;
    wait_until("dependent", is_deleting).await;
    collect();
    let owner = get(api, &path("owner")).await;
    assert!(is_deleting(&owner));
    assert_eq!(owner.items("/metadata/finalizers"), ["foregroundDeletion"]);

    let release = json!({"metadata": {"finalizers": null}});
    write(Request::merge(path("dependent"), &release)).await;
    wait_until("owner", Value::is_null).await;
}
