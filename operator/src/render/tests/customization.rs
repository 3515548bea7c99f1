//! `images`, `mirrors`, `exclude` and `ignore`.

use super::*;

fn pod(container: &str) -> String {
    object("v1", "Pod", &format!("spec: {{containers: [{container}]}}"))
}

fn image(spec: &str, image: &str) -> String {
    let pod = rendered(spec, &[&pod(&format!("{{image: '{image}'}}"))], "Pod");
    pod.text("/spec/containers/0/image").into()
}

#[test]
fn images_change_as_in_kustomize() {
    for (entry, before, after) in [
        ("name: 'h:5000/a', newTag: v2", "h:5000/a", "h:5000/a:v2"),
        ("name: a, newTag: v2", "a:v1@sha256:1", "a:v2"),
        ("name: a, digest: 'sha256:2'", "a:v1", "a@sha256:2"),
        (
            "name: a, newTag: v2, digest: 'sha256:2'",
            "a",
            "a:v2@sha256:2",
        ),
        ("name: a, newName: h/b", "a:v1@sha256:1", "h/b:v1@sha256:1"),
        ("name: a, newTag: v2", "ab:v1", "ab:v1"),
        ("name: a, newTag: v2", "h/a:v1", "h/a:v1"),
    ] {
        assert_eq!(image(&format!("images: [{{{entry}}}]"), before), after);
    }
}

#[test]
fn the_longest_mirror_that_matches_whole_steps_wins() {
    let spec = "mirrors: [{from: docker.io, to: m.io/hub}, {from: k.io, to: m.io/k/},
                          {from: k.io/sig, to: m.io/sig}]";
    for (before, after) in [
        ("busybox:1", "m.io/hub/library/busybox:1"),
        ("docker.io/busybox", "m.io/hub/library/busybox"),
        ("calico/node@sha256:1", "m.io/hub/calico/node@sha256:1"),
        ("k.io/sig/a:1", "m.io/sig/a:1"),
        ("k.io/signal:1", "m.io/k/signal:1"),
        ("k.io:5000/a", "k.io:5000/a"),
        ("k.io.example.com/a", "k.io.example.com/a"),
        ("localhost/a", "localhost/a"),
    ] {
        assert_eq!(image(spec, before), after);
    }
}

#[test]
fn an_image_that_mirrors_cannot_reach_is_reported() {
    let spec = "mirrors: [{from: docker.io, to: m.io/hub}, {from: k.io, to: m.io/k}]";
    let warnings = |manifest: String| try_render(spec, &[&manifest]).unwrap().warnings.join("\n");
    assert!(warnings(pod("args: [--reloader=k.io/a:1]")).contains("/spec/containers/0/args/0"));
    assert!(warnings(pod("env: [{name: A_IMAGE, value: busybox}]")).contains("/env/0/value"));
    let helper = object("v1", "ConfigMap", "data: {pod: 'image: busybox'}");
    assert!(warnings(helper).contains("/data/pod"));
    assert_eq!(
        warnings(pod(
            "{image: k.io/a, args: [a/b, 'https://k.io/a', m.io/k/a]}"
        )),
        ""
    );
}

#[test]
fn every_entry_that_matches_nothing_is_reported() {
    let spec = "
exclude: [kind: Job]
patches: [{target: {name: we}, patch: '[]'}]
images: [{name: gone, newTag: v2}]
ignore: [{target: {labelSelector: app=db}, paths: [/a]}, {target: {name: web}, paths: [/spec/replica]}]";
    assert_eq!(
        try_render(spec, &[DEPLOYMENT]).unwrap().warnings,
        [
            "exclude[0] (kind: Job) matches no object",
            "patches[0] (name: we) matches no object",
            "images[0] (gone) matches no image",
            "ignore[0] (labelSelector: app=db) matches no object",
            "ignore[1]: /spec/replica matches no field of its objects",
        ]
    );
}

#[test]
fn exclude_may_leave_out_anything_but_everything() {
    let spec = "exclude: [{group: apps, name: 'w.*', namespace: home}]";
    let left = try_render(spec, &[DEPLOYMENT, &pod("")]).unwrap().revision;
    assert_eq!(
        Vec::from_iter(left.manifests().map(|m| &m.key.kind)),
        ["Pod"]
    );
    assert!(refusal(spec, &[DEPLOYMENT]).contains("no object is left"));
}

#[test]
fn ignore_records_fields_but_not_those_of_identity() {
    let spec = |path| format!("ignore: [{{target: {{kind: Deployment}}, paths: [{path}]}}]");
    let ignored = try_render(&spec("/spec/replicas"), &[DEPLOYMENT, &pod("")]);
    let key = ObjectKey::new("apps/v1", "Deployment", "home", "web");
    let expected = [(key, ["/spec/replicas".to_owned()].into())];
    assert_eq!(ignored.unwrap().revision.ignored, expected.into());
    for path in ["/kind", "/metadata", "/metadata/name", "/metadata/labels"] {
        assert!(refusal(&spec(path), &[DEPLOYMENT]).contains("cannot be ignored"));
    }
}
