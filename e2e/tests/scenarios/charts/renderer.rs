//! Helm as a child of the operator.

use holdfast_e2e::{condition, skip_by_choice, soaking};

use super::*;

const LOOKUP: &str = r#"
apiVersion: v1
kind: ConfigMap
metadata: {name: found}
data: {uid: {{ (lookup "v1" "Namespace" "" "default").metadata.uid | quote }}}
"#;

async fn assert_looks_up(cluster: &Cluster) {
    let installation = cluster.installation("lookup");
    ask_for(&installation, one_template(&installation, LOOKUP).await).await;
    installation.ready().await;
    assert_eq!(
        cluster.get("ConfigMap", "lookup/found").await["data"]["uid"],
        cluster.get("Namespace", "default").await["metadata"]["uid"]
    );
}

#[tokio::test]
async fn helm_runs_in_the_operators_own_pod() {
    let Some(cluster) = Cluster::builder().start_real().await else {
        return;
    };
    let image = cluster.load_operator_image("test", &[]).await;
    cluster.deploy_operator(&image).await;
    assert_looks_up(&cluster).await;
}

#[tokio::test]
async fn renders_that_hang_are_stopped_and_hold_up_no_other() {
    if !soaking() {
        return skip_by_choice("it fills two cores for a minute, and is for a soak").unwrap_or(());
    }
    let cluster = Cluster::builder().start().await;
    let _operator = cluster.start_operator().await;
    let endless = "{{ $n := until 10000 }}{{ range $n }}{{ range $n }}{{ range $n }}{{ end }}{{ end }}{{ end }}";
    let hanging = ["first", "second"].map(|it| cluster.installation(it));
    for it in &hanging {
        ask_for(it, one_template(it, endless).await).await;
    }
    assert_looks_up(&cluster).await;
    for it in &hanging {
        let meanwhile = cluster.get("Installation", &it.name).await;
        assert_ne!(condition(&meanwhile, "Stalled")["status"], "True");
    }
    for it in &hanging {
        it.says("Stalled", &["render was stopped", "60 s"]).await;
    }
}
