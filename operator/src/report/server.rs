//! Serves `/healthz`, `/readyz` and `/metrics`.

use std::{
    convert::Infallible,
    io,
    net::{Ipv4Addr, SocketAddr},
    sync::Arc,
    time::{Duration, Instant},
};

use http::{Response, StatusCode, header::CONTENT_TYPE};
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use socket2::{Domain, Socket, Type};
use tokio::net::TcpListener;

use super::{Health, Metrics};

const TEXT: &str = "text/plain; charset=utf-8";
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// `[::]` takes IPv4 too, whatever the host's default, and on a kernel with no IPv6 it takes only that.
pub fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = match Socket::new(Domain::for_address(address), Type::STREAM, None) {
        Err(_) if address.is_ipv6() && address.ip().is_unspecified() => {
            return listen((Ipv4Addr::UNSPECIFIED, address.port()).into());
        }
        socket => socket?,
    };
    if address.is_ipv6() {
        socket.set_only_v6(false)?;
    }
    socket.set_reuse_address(true)?;
    socket.set_nonblocking(true)?;
    socket.bind(&address.into())?;
    socket.listen(128)?;
    TcpListener::from_std(socket.into())
}

pub async fn serve(listener: TcpListener, health: Arc<Health>, metrics: Arc<Metrics>) {
    loop {
        let Ok((socket, _)) = listener.accept().await else {
            // Most likely out of file descriptors, which trying again at once would not change.
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        let (health, metrics) = (health.clone(), metrics.clone());
        let service = service_fn(move |request: http::Request<_>| {
            std::future::ready(Ok::<_, Infallible>(respond(
                request.uri().path(),
                &health,
                &metrics,
            )))
        });
        tokio::spawn(
            http1::Builder::new()
                .timer(TokioTimer::new())
                .serve_connection(TokioIo::new(socket), service),
        );
    }
}

fn respond(path: &str, health: &Health, metrics: &Metrics) -> Response<String> {
    let probe = |check: Result<(), String>| match check {
        Ok(()) => (StatusCode::OK, TEXT, "ok\n".into()),
        Err(why) => (StatusCode::SERVICE_UNAVAILABLE, TEXT, why + "\n"),
    };
    let (status, media, body) = match path {
        "/healthz" => probe(health.check(Instant::now())),
        "/readyz" => probe(
            health
                .is_ready()
                .then_some(())
                .ok_or("the Lease has not been read yet".into()),
        ),
        "/metrics" => (StatusCode::OK, OPEN_METRICS, metrics.encode()),
        _ => (
            StatusCode::NOT_FOUND,
            TEXT,
            "try /healthz, /readyz or /metrics\n".into(),
        ),
    };
    let response = Response::builder()
        .status(status)
        .header(CONTENT_TYPE, media);
    response.body(body).expect("the header is valid")
}
