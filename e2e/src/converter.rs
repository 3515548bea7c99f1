//! A conversion webhook on loopback, which the test starts when the add-on's pod would serve it.

use std::sync::Arc;

use anyhow::Result;
use base64::{Engine, prelude::BASE64_STANDARD};
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::{
    body::{Bytes, Incoming},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use rustls::{
    ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use serde_json::{Value, json};
use tokio::{net::TcpListener, task::JoinSet};
use tokio_rustls::TlsAcceptor;

use crate::{Port, pki::Authority};

/// It changes nothing of an object but its `apiVersion`.
pub struct Converter {
    port: Port,
    authority: Authority,
    server: JoinSet<()>,
}

impl Converter {
    /// One that refuses connections until it is started.
    pub fn down() -> Self {
        Self {
            port: Port::reserve(),
            authority: Authority::new(),
            server: JoinSet::new(),
        }
    }

    /// The `spec.conversion` of a CRD that calls it.
    pub fn conversion(&self) -> Value {
        let config = json!({
            "url": format!("https://{}", self.port),
            "caBundle": BASE64_STANDARD.encode(self.authority.certificate()),
        });
        json!({"strategy": "Webhook", "webhook": {"conversionReviewVersions": ["v1"], "clientConfig": config}})
    }

    pub async fn start(&mut self) {
        let acceptor = self.acceptor().expect("a certificate of our own making");
        let listener = TcpListener::bind(self.port.to_string())
            .await
            .expect("the port is reserved");
        self.server.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((socket, _)) = listener.accept().await {
                let handshake = acceptor.accept(socket);
                connections.spawn(async move {
                    let stream = TokioIo::new(handshake.await?);
                    anyhow::Ok(
                        http1::Builder::new()
                            .serve_connection(stream, service_fn(convert))
                            .await?,
                    )
                });
            }
        });
    }

    fn acceptor(&self) -> Result<TlsAcceptor> {
        let identity = self.authority.issue("converter", None, &["127.0.0.1"]);
        let certificate = CertificateDer::from_pem_slice(identity.certificate.as_bytes())?;
        let key = PrivateKeyDer::from_pem_slice(identity.key.as_bytes())?;
        #[allow(
            deprecated,
            reason = "kube uses ring too, and a second provider would double the build"
        )]
        let provider = rustls::crypto::ring::default_provider();
        let config = ServerConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(vec![certificate], key)?;
        Ok(Arc::new(config).into())
    }
}

async fn convert(request: Request<Incoming>) -> Result<Response<Full<Bytes>>> {
    let mut review: Value =
        serde_json::from_slice(&request.into_body().collect().await?.to_bytes())?;
    let mut request = review["request"].take();
    let mut objects = request["objects"].take();
    for object in objects.as_array_mut().into_iter().flatten() {
        object["apiVersion"] = request["desiredAPIVersion"].clone();
    }
    review["response"] = json!({"uid": request["uid"], "result": {"status": "Success"}, "convertedObjects": objects});
    let response = Response::builder().header("content-type", "application/json");
    Ok(response.body(review.to_string().into())?)
}
