//! Installations that wait for others.

use holdfast_e2e::Sample;
use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn a_dependency_gates_installs_and_upgrades_but_not_repairs_and_a_cycle_is_named() {
    let site = Site::start().await;
    let network = site.installation("network");
    let waiting = async || site.wait_reason("Reconciling", "DependencyNotReady").await;
    let mark = site.mark().await;
    store_in_config_map(&site, &Sample::version("v1")).await;
    apply_example(&site, "depends-on").await;
    assert_says(&waiting().await, &["network", "does not exist"]);
    site.assert_untouched(mark).await;

    network.release(&setting("network", "1")).await;
    site.wait_ready("sample").await;

    network.release("kind: [").await;
    network.wait_reason("Stalled", "InvalidSource").await;
    store_in_config_map(&site, &Sample::version("v2")).await;
    assert_says(&waiting().await, &["network", "is not Ready"]);
    site.delete("ClusterRole", "sample-node").await;
    site.wait_for("ClusterRole", "sample-node", "to be back", |_| true)
        .await;
    assert_runs(&site, &Sample::image("v1")).await;

    let back = json!({"dependsOn": [{"name": "sample"}]});
    network.release_with(&setting("network", "2"), back).await;
    let message = site.wait_reason("Stalled", "DependencyCycle").await;
    assert_says(&message, &["sample -> network -> sample"]);

    network.release(&setting("network", "2")).await;
    site.wait_ready("sample").await;
    assert_runs(&site, &Sample::image("v2")).await;
}
