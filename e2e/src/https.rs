//! An HTTPS server on loopback, with a certificate authority of its own.

use std::sync::Arc;

use anyhow::Result;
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
use tokio::{net::TcpListener, task::JoinSet};
use tokio_rustls::TlsAcceptor;

use crate::{Port, pki::Authority};

/// It refuses connections until it is started.
pub struct HttpsServer {
    pub port: Port,
    host: String,
    authority: Authority,
    server: JoinSet<()>,
}

impl HttpsServer {
    pub fn for_host(host: &str) -> Self {
        Self {
            port: Port::reserve(),
            host: host.into(),
            authority: Authority::new(),
            server: JoinSet::new(),
        }
    }

    /// In PEM.
    pub fn authority(&self) -> String {
        self.authority.certificate()
    }

    pub async fn start(
        &mut self,
        respond: impl Fn(Request<Bytes>) -> Result<Response<Bytes>> + Clone + Send + Sync + 'static,
    ) {
        let acceptor = self.acceptor().expect("a certificate of our own making");
        let listener = TcpListener::bind(self.port.to_string())
            .await
            .expect("the port is reserved");
        let service = service_fn(move |request: Request<Incoming>| {
            let (respond, (head, body)) = (respond.clone(), request.into_parts());
            async move {
                let request = Request::from_parts(head, body.collect().await?.to_bytes());
                respond(request).map(|response| response.map(Full::new))
            }
        });
        self.server.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((socket, _)) = listener.accept().await {
                let (handshake, service) = (acceptor.accept(socket), service.clone());
                connections.spawn(async move {
                    let stream = TokioIo::new(handshake.await?);
                    anyhow::Ok(
                        http1::Builder::new()
                            .serve_connection(stream, service)
                            .await?,
                    )
                });
            }
        });
    }

    fn acceptor(&self) -> Result<TlsAcceptor> {
        let identity = self.authority.issue("server", None, &[&self.host]);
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
