//! A conversion webhook on loopback, which the test starts when the add-on's pod would serve it.

use anyhow::Result;
use base64::{Engine, prelude::BASE64_STANDARD};
use http::{Request, Response};
use hyper::body::Bytes;
use serde_json::{Value, json};

use crate::HttpsServer;

/// It changes nothing of an object but its `apiVersion`.
pub struct Converter(HttpsServer);

impl Converter {
    /// One that refuses connections until it is started.
    pub fn down() -> Self {
        Self(HttpsServer::for_host("127.0.0.1"))
    }

    /// The `spec.conversion` of a CRD that calls it.
    pub fn conversion(&self) -> Value {
        let config = json!({
            "url": format!("https://{}", self.0.port),
            "caBundle": BASE64_STANDARD.encode(self.0.authority()),
        });
        json!({"strategy": "Webhook", "webhook": {"conversionReviewVersions": ["v1"], "clientConfig": config}})
    }

    pub async fn start(&mut self) {
        self.0.start(convert).await;
    }
}

fn convert(request: Request<Bytes>) -> Result<Response<Bytes>> {
    let mut review: Value = serde_json::from_slice(request.body())?;
    let mut request = review["request"].take();
    let mut objects = request["objects"].take();
    for object in objects.as_array_mut().into_iter().flatten() {
        object["apiVersion"] = request["desiredAPIVersion"].clone();
    }
    review["response"] = json!({"uid": request["uid"], "result": {"status": "Success"}, "convertedObjects": objects});
    let response = Response::builder().header("content-type", "application/json");
    Ok(response.body(review.to_string().into())?)
}
