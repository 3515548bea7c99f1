//! How soon, and in how much memory, the operator refuses input that is just past a limit.

use std::time::Instant;

use holdfast_e2e::{Cluster, installation};
use serde_json::json;

use super::{
    figures::{Samples, row},
    scale::config_map,
};

/// Manifests, and the words that must be in their refusal.
fn cases() -> [(String, &'static str); 6] {
    let with = |value: String| {
        format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: it}}\n{value}\n")
    };
    let list = |item: &str, count| format!("[{}]", vec![item; count].join(","));
    [
        (
            (0..5001)
                .map(|n| config_map(&format!("n{n}"), "1"))
                .collect(),
            "5,000 objects",
        ),
        (config_map("it", &"x".repeat(32 << 20)), "32 MiB"),
        (
            with(format!("a: {}", list("1", 1_000_000))),
            "1,000,000 values",
        ),
        (
            with(format!("a: {}", list("{a: 1}", 250_000))),
            "250,000 maps",
        ),
        (
            with(format!("a: &a {}\nb: {}", list("1", 1000), list("*a", 100))),
            "100,000 values",
        ),
        (
            with(format!("a: {}{}", "[".repeat(100), "]".repeat(100))),
            "100 levels",
        ),
    ]
}

/// Each is gzipped into a ConfigMap, as `holdfast pack` would refuse it first.
pub async fn one_past_each(cluster: &Cluster) {
    let (mut seconds, mut mib) = (Samples::default(), Samples::default());
    for (number, (manifests, words)) in cases().into_iter().enumerate() {
        let name = format!("past-{number}");
        let file = cluster.write_file(&format!("{name}.yaml"), manifests);
        cluster.command("gzip").args([&file]).success().await;
        let from = format!("--from-file={}.gz", file.display());
        cluster
            .kubectl(&["create", "configmap", &name, &from])
            .await;
        let mut wanted = installation(&name, "");
        wanted["spec"]["sources"] = json!([{"configMap": {"namespace": "default", "name": name}}]);

        let operator = cluster.start_operator().await;
        let began = Instant::now();
        cluster.apply(&wanted).await;
        let message = cluster
            .installation(&name)
            .wait_reason("Stalled", "InvalidSource")
            .await;
        seconds.push(began.elapsed().as_secs_f64());
        mib.push(operator.peak_mib());
        assert!(message.contains(words), "{message}");
        cluster.kubectl(&["delete", "installation", &name]).await;
        super::retire(operator).await;
    }
    let measured = format!("refused in {seconds} s and {mib:.0} MiB");
    let met = seconds.most() <= 2.0 && mib.most() <= 256.0;
    row(
        "One past each of the six limits",
        measured,
        "2 s and 256 MiB",
        met,
    );
}
