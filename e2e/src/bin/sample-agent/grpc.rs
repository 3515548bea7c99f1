//! Unary gRPC calls on a Unix socket, which is all that a kubelet makes of a node plugin.

use std::{convert::Infallible, os::unix::net::UnixListener, sync::Arc};

use anyhow::Result;
use http::{HeaderMap, Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::{
    body::{Bytes, Incoming},
    server::conn::http2,
    service::service_fn,
};
use hyper_util::rt::{TokioExecutor, TokioIo};

/// A message comes after a byte of flags and four of length.
const PREFIX: usize = 5;
const INTERNAL_ERROR: u16 = 13;

/// Takes a method's name and a request, and returns the reply.
pub type Handler = dyn Fn(&str, &[u8]) -> Result<Vec<u8>> + Send + Sync;

#[tokio::main(flavor = "current_thread")]
pub async fn serve(listener: UnixListener, handler: Arc<Handler>) -> Result<()> {
    listener.set_nonblocking(true)?;
    let listener = tokio::net::UnixListener::from_std(listener)?;
    loop {
        let (stream, handler) = (listener.accept().await?.0, handler.clone());
        let service = service_fn(move |request| answer(request, handler.clone()));
        tokio::spawn(
            http2::Builder::new(TokioExecutor::new())
                .serve_connection(TokioIo::new(stream), service),
        );
    }
}

async fn answer(
    request: Request<Incoming>,
    handler: Arc<Handler>,
) -> hyper::Result<Response<impl hyper::body::Body<Data = Bytes, Error = Infallible>>> {
    let method = request
        .uri()
        .path()
        .rsplit('/')
        .next()
        .unwrap_or_default()
        .to_owned();
    let body = request.into_body().collect().await?.to_bytes();
    let (status, reply) = match handler(&method, body.get(PREFIX..).unwrap_or_default()) {
        Ok(reply) => (
            0,
            [&[0][..], &(reply.len() as u32).to_be_bytes(), &reply].concat(),
        ),
        Err(error) => {
            eprintln!("{method}: {error:#}");
            (INTERNAL_ERROR, Vec::new())
        }
    };
    let mut trailers = HeaderMap::new();
    trailers.insert("grpc-status", status.into());
    let body = Full::new(Bytes::from(reply)).with_trailers(async { Some(Ok(trailers)) });
    Ok(Response::builder()
        .header("content-type", "application/grpc")
        .body(body)
        .expect("the header is valid"))
}
