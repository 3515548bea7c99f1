//! Requests that the real apiserver and the model are both sent.

use holdfast_planner::model::observed::{Cause, Refusal};
use serde_json::Value;

use crate::client::{Api, ApiError, Request, found};

/// Null if there is no such object.
pub async fn get(api: &Api, path: &str) -> Value {
    let object = found(api.json(Request::get(path)).await);
    object.unwrap().unwrap_or_default()
}

/// Why a write is refused, as the operator reads it.
pub async fn refusal(api: &Api, request: Request) -> Option<Cause> {
    api.json(request).await.err().map(|error| match error {
        ApiError::Status(status) => Refusal::read(&status, &Default::default()).cause,
        other => panic!("{other}"),
    })
}
