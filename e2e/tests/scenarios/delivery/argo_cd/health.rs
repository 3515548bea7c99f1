//! Each answer of our Lua health check, from Argo CD's own interpreter.

use serde_json::{Value, json};

use crate::support::*;

async fn health(status: Value) -> String {
    let installation = json!({
        "apiVersion": "holdfast.dev/v1", "kind": "Installation",
        "metadata": {"name": "sample", "generation": 2}, "status": status,
    });
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, installation.to_string()).unwrap();
    let argocd = offline("argocd").await;
    argocd
        .args(["admin", "settings", "resource-overrides", "health"])
        .args(["--argocd-cm-path=manifests/argocd/health.yaml"])
        .args([file.path()])
        .success()
        .await
}

#[tokio::test]
async fn the_health_check_tells_every_state_apart() {
    for (generation, holds, reason, expected) in [
        (2, "Ready", "Installed", "Healthy\nMESSAGE: why"),
        (1, "Ready", "Installed", "Progressing"),
        (1, "Stalled", "RolledBack", "Progressing"),
        (2, "Reconciling", "RollingBack", "Progressing"),
        (2, "Stalled", "Halted", "Degraded\nMESSAGE: Halted: why"),
        (2, "", "Suspended", "Suspended"),
        (2, "Reconciling", "AwaitingPromotion", "Suspended"),
    ] {
        let conditions = ["Ready", "Reconciling", "Stalled"].map(|name| {
            let status = if name == holds { "True" } else { "False" };
            json!({"type": name, "status": status, "reason": reason, "message": "why"})
        });
        let said =
            health(json!({"observedGeneration": generation, "conditions": conditions})).await;
        assert!(
            said.contains(&format!("STATUS: {expected}")),
            "{reason}: {said}"
        );
    }
    let new = health(json!({"observedGeneration": -1})).await;
    assert!(new.contains("STATUS: Progressing"), "{new}");
}
