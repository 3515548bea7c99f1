//! A release that drops `replicas`.

use crate::world::prelude::*;

fn autoscaler(target: &str) -> Value {
    let spec = json!({"scaleTargetRef": {"kind": "Deployment", "name": target}});
    object(
        "autoscaling/v1",
        "HorizontalPodAutoscaler",
        "scaler",
        json!({"spec": spec}),
    )
}

#[test]
fn the_count_stays_only_where_something_scales_the_workload() {
    let dropped = v1().set(CONTROLLER, "/spec/replicas", Value::Null);
    let by_argument = dropped.clone().set_pod(
        AGENT,
        "/containers/0/args",
        json!(["--target=deployment/controller"]),
    );
    for (release, theirs, stays) in [
        (dropped.clone().with(autoscaler("controller")), None, true),
        (dropped.clone(), Some(autoscaler("controller")), true),
        (by_argument, None, true),
        (dropped.clone(), Some(autoscaler("other")), false),
    ] {
        let mut world = World::running(1, &v1().set(CONTROLLER, "/spec/replicas", 3));
        theirs.into_iter().for_each(|it| world.add(it));
        world.upgrade(&release);
        assert_eq!(*world.get(CONTROLLER, "/spec/replicas") == 3, stays);
        assert_eq!(world.message().contains("from 3 replicas to one"), !stays);
    }
}
