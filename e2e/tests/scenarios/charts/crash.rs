//! The operator is killed at its Nth write of an install, an upgrade and an uninstall with hooks (P4).
//!
//! A read changes nothing, so a kill there leaves the cluster as one at the next write does. A soak
//! takes every N, and a short run every seventh.

use holdfast_e2e::{Match, OPERATOR_NAMESPACE, Operator, soaking};

use super::*;

async fn start(cluster: &Cluster) -> Operator {
    with_the_chart(cluster.operator()).proxied().start().await
}

#[tokio::test]
async fn p4_each_hook_runs_once_wherever_the_operator_is_killed() {
    let cluster = Cluster::builder().nodes(1).start().await;
    let (sample, mut operator) = (cluster.installation("sample"), start(&cluster).await);
    let moments = (1..)
        .step_by(if soaking() { 1 } else { 7 })
        .flat_map(|nth| [(nth, false), (nth, true)]);
    for (nth, is_delivered) in
        moments.filter(|(nth, is_delivered)| soaking() || *is_delivered == (nth % 2 == 0))
    {
        let mut kills = 0;
        for tag in [Some("v1"), Some("v2"), None] {
            let writes = Match::any()
                .except_path("/leases")
                .when(|it| it.is_write() && !it.uri.to_string().contains("dryRun"));
            let (mut hold, mark) = (operator.proxy().hold(writes.nth(nth)), cluster.mark().await);
            match tag {
                Some(tag) => ask_for(&sample, bundled_chart(json!({"tag": tag}))).await,
                None => cluster.delete("Installation", "sample").await,
            }
            let end = async || match tag {
                Some(_) => drop(sample.ready().await),
                None => cluster.wait_gone("Installation", "sample").await,
            };
            let is_held = tokio::select! {
                _ = hold.arrived() => true,
                () = end() => false,
            };
            operator.kill();
            if is_held && is_delivered {
                hold.release().await;
            }
            kills += usize::from(is_held);
            cluster
                .delete("Lease", &format!("{OPERATOR_NAMESPACE}/holdfast"))
                .await;
            operator = start(&cluster).await;
            end().await;
            assert_eq!(
                hooks_run(&cluster, mark, "sample").await,
                ALL_HOOKS,
                "killed at write {nth} of {tag:?}"
            );
        }
        if kills == 0 {
            return println!("no part makes {nth} writes");
        }
    }
}
