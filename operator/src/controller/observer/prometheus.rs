//! Puts an instant query to a Prometheus server.

use std::time::Duration;

use holdfast_planner::{PrometheusQuery, model::text::one_line};
use serde::{Deserialize, de::IgnoredAny};

use crate::source::web;

/// The Installation's repairs wait for the answer.
const TIMEOUT: Duration = Duration::from_secs(3);
const LONGEST_REPLY: usize = 1 << 20;

#[derive(Deserialize)]
#[serde(tag = "status", rename_all = "lowercase")]
enum Reply {
    Success { data: Data },
    Error { error: String },
}

/// A time and a number.
type Point = (IgnoredAny, String);

#[derive(Deserialize)]
#[serde(tag = "resultType", content = "result", rename_all = "lowercase")]
enum Data {
    Vector(Vec<Sample>),
    Scalar(Point),
    Matrix(IgnoredAny),
    String(IgnoredAny),
}

#[derive(Deserialize)]
struct Sample {
    value: Point,
}

/// An error leaves the address out, as it may hold a password.
pub async fn ask(query: &PrometheusQuery) -> Result<Vec<f64>, String> {
    let unanswered = |error| format!("Prometheus does not answer: {}", web::cause(error));
    let url = format!("{}/api/v1/query", query.address.trim_end_matches('/'));
    let request = web::client(None)
        .map_err(unanswered)?
        .post(url)
        .form(&[("query", &query.query)]);
    let response = request.timeout(TIMEOUT).send().await.map_err(unanswered)?;
    let status = response.status();
    let body = web::body(response, LONGEST_REPLY)
        .await
        .map_err(unanswered)?;
    let body = body.ok_or("the result is larger than 1 MiB; aggregate it, as with max()")?;
    let points = match serde_json::from_slice(&body) {
        Ok(Reply::Success {
            data: Data::Vector(samples),
        }) => samples.into_iter().map(|it| it.value).collect(),
        Ok(Reply::Success {
            data: Data::Scalar(point),
        }) => vec![point],
        Ok(Reply::Success { .. }) => {
            return Err("the query gives neither an instant vector nor a scalar".into());
        }
        Ok(Reply::Error { error }) => {
            return Err(format!(
                "Prometheus refuses the query: {}",
                one_line(&error, 300)
            ));
        }
        Err(_) => {
            return Err(format!(
                "the server has answered {status}, and not with the result of a query"
            ));
        }
    };
    Ok(points
        .iter()
        .map(|(_, value)| value.parse().unwrap_or(f64::NAN))
        .collect())
}
