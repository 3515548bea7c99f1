//! What the CRD refuses at `kubectl apply`, and what it fills in.

use holdfast_e2e::{Cluster, installation};
use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn the_api_refuses_bad_values_and_a_new_installation_is_not_healthy() {
    let cluster = Cluster::builder().nodes(0).start().await;
    cluster.install_crd().await;
    let new = cluster.apply(&installation("addon", "")).await;
    assert_eq!(new["spec"]["adopt"], "Never");
    assert_eq!(new["spec"]["upgrade"]["replace"], "Safe");
    let stored = cluster.get("Installation", "addon").await;
    assert_eq!(stored["status"]["observedGeneration"], -1);

    let two_kinds = json!({"inline": "a", "bundle": {"name": "b"}});
    let short_key = json!({"name": "keys", "random": [{"key": "k", "bytes": 1}]});
    for (spec, complaint) in [
        (json!({"namespace": "other"}), "namespace is immutable"),
        (json!({"sources": []}), "spec.sources"),
        (json!({"sources": [{}]}), "exactly one of"),
        (json!({"sources": [two_kinds]}), "exactly one of"),
        (json!({"sources": [{"bundle": {"name": "a/b"}}]}), "bundle"),
        (
            json!({"sources": [{"inline": "", "digest": "1"}]}),
            "digest",
        ),
        (json!({"sources": [{"oci": {"image": "a b"}}]}), "oci.image"),
        (json!({"images": [{"name": "a"}]}), "needs newName"),
        (
            json!({"images": [{"name": "a", "newTag": "a:b"}]}),
            "newTag",
        ),
        (json!({"mirrors": [{"from": "a b", "to": "c"}]}), "from"),
        (json!({"patches": [{"patch": ""}]}), "patches[0].patch"),
        (json!({"exclude": [{}]}), "exclude[0]"),
        (
            json!({"ignore": [{"target": {"kind": "A"}, "paths": ["a.b"]}]}),
            "paths[0]",
        ),
        (
            json!({"generatedSecrets": [{"name": "keys"}]}),
            "random or tls",
        ),
        (json!({"generatedSecrets": [short_key]}), "bytes"),
        (
            json!({"dependsOn": [{"name": "addon"}]}),
            "depend on itself",
        ),
        (json!({"serviceAccount": {"name": "a"}}), "namespace"),
        (json!({"adopt": "Always"}), "spec.adopt"),
        (json!({"upgrade": {"timeout": "soon"}}), "timeout"),
        (json!({"suspended": true}), "suspended"),
    ] {
        let refusal = cluster.try_apply(&inline("addon", "", spec.clone())).await;
        let refusal = refusal.expect_err(&format!("{spec} is refused"));
        assert_says(&refusal.to_string(), &[complaint]);
    }
    let long = cluster.try_apply(&installation(&"a".repeat(64), "")).await;
    assert_says(&long.unwrap_err().to_string(), &["at most 63"]);
}
