//! `/healthz` and `/readyz`. A stuck reconcile cannot be staged from outside, and has a unit test.

use holdfast_e2e::{Cluster, Operator, Sample, eventually};

async fn answers(operator: &Operator, path: &str, code: u16) -> Result<(), String> {
    let answer = operator.http(path).await?;
    (answer.0 == code).then_some(()).ok_or(answer.1)
}

#[tokio::test]
async fn the_operator_is_alive_while_the_apiserver_is_away_and_ready_once_it_has_reached_it() {
    let cluster = Cluster::start().await;
    let sample = cluster.installation("sample");
    let mut builder = cluster.operator();
    builder.proxy().await.cut();
    let operator = builder.spawn().await;
    eventually("it to be alive", async || {
        answers(&operator, "/healthz", 200).await
    })
    .await;
    answers(&operator, "/readyz", 503).await.unwrap();

    operator.proxy().restore();
    operator.wait_ready().await;
    sample.release(&Sample::version("v1")).await;
    cluster.wait_ready("sample").await;

    operator.proxy().cut();
    eventually("it to outlive its term", async || {
        let log = operator.log();
        answers(&operator, "/healthz", 200).await.unwrap();
        log.contains("no longer leading").then_some(()).ok_or(log)
    })
    .await;

    operator.proxy().restore();
    sample.release(&Sample::version("v2")).await;
    cluster.wait_ready("sample").await;
}
