//! A restore of etcd takes every resourceVersion back, under a leader that keeps its Lease.

use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn p5_the_operator_sees_the_cluster_as_a_restore_has_left_it() {
    let site = Site::start_with(|it| it.lease_duration(LONG_LEASE)).await;
    site.roll_out(&config_maps("v1", &["a"])).await;
    site.save_etcd().await;
    // More than the restored cluster will write in the rest of the test.
    for count in 0..1500 {
        site.apply(&config_map(
            "default/busy",
            json!({"count": count.to_string()}),
        ))
        .await;
    }
    site.roll_out(&config_maps("v2", &["a", "b"])).await;
    let term = site.status().await["term"].take();

    site.restore_etcd().await;
    assert!(!site.exists("ConfigMap", "default/b").await);
    site.delete("ConfigMap", "default/a").await;
    wait_version(&site, "a", "v1").await;
    site.roll_out(&config_maps("v3", &["a", "c"])).await;
    wait_version(&site, "c", "v3").await;
    assert!(!site.exists("ConfigMap", "default/b").await);
    assert_eq!(site.status().await["term"], term);
}
