//! The operator's memory through ten revisions that are each near the limit on size.

use anyhow::Result;
use holdfast_e2e::{Cluster, inline};
use serde_json::json;
use sha2::{Digest, Sha256};

use super::{cgroup::MemoryCap, figures::row, scale::config_map};

/// The limit in `manifests/`.
const LIMIT_MIB: u64 = 512;

/// 30 MiB that differ in every object, and compress only to half.
fn manifests(revision: usize) -> String {
    let value = |object| {
        String::from_iter(
            (0..8192)
                .map(|line| hex::encode(Sha256::digest(format!("{revision} {object} {line}")))),
        )
    };
    (0..60)
        .map(|object| config_map(&format!("n{object}"), &value(object)))
        .collect()
}

pub async fn ten(cluster: &Cluster) -> Result<()> {
    let operator = cluster
        .operator()
        .bundle_dir(&cluster.dir().join("bundles"))
        .start()
        .await;
    let _cap = MemoryCap::put_on(&operator, LIMIT_MIB << 20)?;
    let mut resident = Vec::new();
    for revision in 1..=10 {
        cluster.write_file(
            &format!("bundles/r{revision}/all.yaml"),
            manifests(revision),
        );
        let spec = json!({"sources": [{"bundle": {"name": format!("r{revision}")}}]});
        cluster.apply(&inline("large", "", spec)).await;
        cluster.wait_ready("large").await;
        cluster.installation("large").stays_untouched(3).await;
        operator.assert_running();
        resident.push(operator.resident_mib());
    }
    let (third, last, peak) = (resident[2], resident[9], operator.peak_mib());
    let measured = format!(
        "at most {peak:.0} MiB; {third:.0} MiB after the third, and {last:.0} MiB after the tenth"
    );
    row(
        &format!("Ten revisions of 30 MiB, under a cap of {LIMIT_MIB} MiB"),
        measured,
        "never killed, and no growth",
        last <= 1.1 * third,
    );
    Ok(())
}
