//! The releases of the sample add-on, and objects to add to them.

use holdfast_e2e::{Sample, inline, json::with};
use serde_json::{Value, json};

use super::objects::{WEBHOOK, claim, crd, job, object, workload};

pub const WIDGETS: &str = "widgets.example.com";

/// The first release. Its controller keeps to `node-1`, so that the other nodes can fail.
pub fn v1() -> Sample {
    edit_controller_pod(Sample::version("v1"), |pod| {
        pod["nodeSelector"] = json!({"kubernetes.io/hostname": "node-1"})
    })
}

/// A release that changes only the DaemonSet's image.
pub fn node_release(tag: &str) -> Sample {
    v1().node_version(tag)
}

pub fn edit_controller_pod(release: Sample, edit: impl FnOnce(&mut Value)) -> Sample {
    release.edit("Deployment", "sample-controller", |it| {
        edit(&mut it["spec"]["template"]["spec"])
    })
}

pub fn controller_version(release: Sample, tag: &str) -> Sample {
    edit_controller_pod(release, |pod| {
        pod["containers"][0]["image"] = json!(Sample::image(tag))
    })
}

/// Gives the DaemonSet this `updateStrategy.rollingUpdate`.
pub fn rolling(release: Sample, settings: Value) -> Sample {
    release.edit("DaemonSet", "sample-node", |it| {
        it["spec"]["updateStrategy"] = json!({"type": "RollingUpdate", "rollingUpdate": settings})
    })
}

/// The Installation `sample` of a release, for a scenario that edits it or passes it to a command.
pub fn sample_installation(release: &Sample) -> Value {
    inline("sample", release, json!({}))
}

/// An object in the add-on's namespace, with these fields besides.
pub fn sample_object(api_version: &str, kind: &str, name: &str, fields: Value) -> Value {
    in_sample(object(api_version, kind, name, fields))
}

/// A workload whose pods have the label `app.kubernetes.io/name`.
pub fn sample_workload(kind: &str, name: &str, tag: &str) -> Value {
    let labels = json!({"app.kubernetes.io/name": name});
    in_sample(workload(kind, name, labels, &Sample::image(tag)))
}

/// The Job `migrate`, which has one try.
pub fn migration(tag: &str) -> Value {
    let job = in_sample(job("migrate", &Sample::image(tag)));
    with(job, "/spec/backoffLimit", json!(0))
}

/// The PersistentVolumeClaim `data`.
pub fn data_claim(class: &str) -> Value {
    with(
        in_sample(claim("data", "1Gi")),
        "/spec/storageClassName",
        json!(class),
    )
}

/// The CRD of the kind Widget. It serves these versions, and stores the last.
pub fn widgets(versions: &[&str]) -> Value {
    let versions = versions
        .iter()
        .map(|name| (*name, json!({"type": "object"})));
    crd("Widget", &Vec::from_iter(versions))
}

pub fn widget(version: &str) -> Value {
    sample_object(
        &format!("example.com/{version}"),
        "Widget",
        "widget",
        json!({}),
    )
}

pub fn service(name: &str) -> Value {
    sample_object(
        "v1",
        "Service",
        name,
        json!({"spec": {"ports": [{"port": 443}]}}),
    )
}

/// A webhook behind the Service `hook`. It has no rules, so it is never called.
pub fn webhook(name: &str) -> Value {
    let hook = json!({
        "name": "hook.example.com",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": {"service": {"namespace": Sample::NAMESPACE, "name": "hook"}},
    });
    object(
        "admissionregistration.k8s.io/v1",
        WEBHOOK,
        name,
        json!({"webhooks": [hook]}),
    )
}

fn in_sample(object: Value) -> Value {
    with(object, "/metadata/namespace", json!(Sample::NAMESPACE))
}
