//! The model against the real apiserver: the same requests must have the same effects.

mod garbage;
mod requests;
mod webhook;
mod writes;

use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::json;

use super::{add_on::Parts, network, world::World};
use crate::client::Api;

#[tokio::test]
async fn the_model_applies_deletes_and_refuses_as_the_apiserver_does() {
    let cluster = holdfast_e2e::Cluster::builder().nodes(0).start().await;
    // Without these, admission would refuse the pod, or the controller manager delete it.
    cluster
        .apply(&json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "node"}}))
        .await;
    cluster
        .wait_for("ServiceAccount", "default/default", "to exist", |_| true)
        .await;

    let world = Arc::new(Mutex::new(World::new(0, Parts::default())));
    let model = network::connect(world.clone(), 0);
    let [real, model] = [cluster.client(), model].map(|client| Api::over(client, Timestamp::now));
    writes::have_the_same_effects(&real, &model).await;
    garbage::delete_in_the_foreground(&real, || {}).await;
    garbage::delete_in_the_foreground(&model, || world.lock().store.collect_garbage()).await;
    webhook::refuses_what_it_covers(&real).await;
    webhook::refuses_what_it_covers(&model).await;
}
