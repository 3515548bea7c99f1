//! Pods that only try something out.

use serde_json::{Value, json};

use crate::{
    Fact, Write,
    context::Context,
    model::{
        object::{Kind, Manifest, json::Json},
        observed::Refusal,
    },
};

/// The spec of a pod that has these images and pull policies, and runs none of their code, as its command
/// does not exist. It meets the restricted Pod Security level.
pub fn running_nothing<'a>(images: impl IntoIterator<Item = (&'a str, &'a Value)>) -> Value {
    let containers = images.into_iter().enumerate().map(|(index, (image, policy))| {
        json!({
            "name": format!("image-{index}"),
            "image": image,
            "imagePullPolicy": policy,
            "command": ["/holdfast-pull-check"],
            "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
        })
    });
    json!({
        "containers": Value::from_iter(containers),
        "restartPolicy": "Never",
        "automountServiceAccountToken": false,
        "terminationGracePeriodSeconds": 0,
        "securityContext": {"runAsNonRoot": true, "runAsUser": 65534, "seccompProfile": {"type": "RuntimeDefault"}},
    })
}

/// What the apiserver has against a pod like those of this workload. The dry run of the workload says
/// nothing of Pod Security, a LimitRange or a quota, which only judge pods.
pub fn dry_run(ctx: &Context, workload: &Manifest) -> Fact<Option<Refusal>> {
    let (key, body) = (&workload.key, workload.body());
    let mut pod = body.at("/spec/template").clone();
    let maker = if key.class() == Kind::Deployment {
        "ReplicaSet"
    } else {
        &key.kind
    };
    // A policy may well refuse a pod that has no controller.
    let owner = json!({
        "apiVersion": body["apiVersion"], "kind": maker, "name": key.name,
        "uid": "00000000-0000-0000-0000-000000000000", "controller": true,
    });
    let stem = key.name[..key.name.floor_char_boundary(50)].trim_end_matches(['-', '.']);
    pod.set("/apiVersion", "v1");
    pod.set("/kind", "Pod");
    pod.set("/metadata/name", format!("{stem}-dry-run"));
    pod.set("/metadata/namespace", key.namespace.as_str());
    pod.set("/metadata/ownerReferences", json!([owner]));
    for claim in body.items("/spec/volumeClaimTemplates") {
        let name = claim.at("/metadata/name");
        let others = pod
            .items("/spec/volumes")
            .iter()
            .filter(|it| it["name"] != *name)
            .cloned();
        let volumes = Value::from_iter(
            others.chain([json!({"name": name, "persistentVolumeClaim": {"claimName": name}})]),
        );
        pod.set("/spec/volumes", volumes);
    }
    Ok(ctx.facts.dry_run(&Write::helper(Manifest::new(pod)))?.err())
}
