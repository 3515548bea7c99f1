//! The proxy's HTTP server: it records a request, finds its rule and acts on it.
//!
//! An error from a handler or a body makes hyper close the connection, which is how faults are staged.

use std::{
    sync::{Arc, atomic::Ordering},
    time::Instant,
};

use anyhow::{Error, Result, anyhow, bail};
use futures::{StreamExt, stream};
use http::{Response, header};
use http_body_util::{BodyExt, BodyStream, Full, StreamBody, combinators::UnsyncBoxBody};
use hyper::{
    body::{Bytes, Incoming},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use serde_json::json;
use tokio::{
    net::TcpListener,
    sync::{oneshot, watch},
    task::JoinSet,
};

use super::{Action, Answer, Fault, Held, Request, Shared, WatchOrders};

type Body = UnsyncBoxBody<Bytes, Error>;

pub(super) async fn serve(listener: TcpListener, shared: Arc<Shared>) {
    let mut connections = JoinSet::new();
    while let Ok((socket, _)) = listener.accept().await {
        let _ = socket.set_nodelay(true);
        let shared = shared.clone();
        connections.spawn(async move {
            let mut cut = shared.cut.subscribe();
            if *cut.borrow_and_update() {
                return;
            }
            let service = service_fn(|request| handle(shared.clone(), request));
            tokio::select! {
                biased;
                _ = cut.changed() => {}
                _ = http1::Builder::new().serve_connection(TokioIo::new(socket), service) => {}
            }
        });
        while connections.try_join_next().is_some() {}
    }
}

async fn handle(shared: Arc<Shared>, request: http::Request<Incoming>) -> Result<Response<Body>> {
    let (head, body) = request.into_parts();
    let request = Request {
        method: head.method,
        uri: head.uri,
        headers: head.headers,
        body: body.collect().await?.to_bytes(),
        arrived: Instant::now(),
    };
    shared.requests.lock().unwrap().push(request.clone());

    match take_action(&shared, &request) {
        None => {}
        Some(Action::Call(hook)) => hook(),
        Some(Action::Fail(fault)) => return fail(&shared, request, fault).await,
        Some(Action::Hold(test)) => {
            let (client, answer) = oneshot::channel();
            // If the test has dropped its `Hold` already, it no longer wants a request.
            if test
                .send(Held {
                    request: request.clone(),
                    client,
                })
                .is_ok()
            {
                let Answer {
                    code,
                    headers,
                    body,
                } = answer.await?;
                let mut response = Response::builder().status(code).body(whole(body))?;
                *response.headers_mut() = headers;
                return Ok(response);
            }
        }
    }

    let orders = shared.watches.subscribe();
    let at_opening = *orders.borrow();
    let response = forward(&shared, &request).await?;
    Ok(response.map(|body| {
        let body = body.map_err(Error::from).boxed_unsync();
        if request.is_watch() {
            obeying(body, request.uri.clone(), orders, at_opening)
        } else {
            body
        }
    }))
}

fn take_action(shared: &Shared, request: &Request) -> Option<Action> {
    let mut rules = shared.rules.lock().unwrap();
    let index = rules.iter_mut().position(|entry| {
        let matcher = &mut entry.matcher;
        if !matcher.accepts(request) {
            return false;
        }
        let due = matcher.to_skip == 0;
        matcher.to_skip = matcher.to_skip.saturating_sub(1);
        due
    })?;
    let entry = &mut rules[index];
    let hits = entry.hits.fetch_add(1, Ordering::Relaxed) + 1;
    match entry.action {
        Action::Fail(fault) if hits < entry.matcher.times => Some(Action::Fail(fault)),
        _ => Some(rules.remove(index).action),
    }
}

async fn fail(shared: &Shared, request: Request, fault: Fault) -> Result<Response<Body>> {
    let mut response = Response::builder().header(header::CONTENT_TYPE, "application/json");
    let mut status = json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "message": "staged by the fault proxy"});
    let (code, reason) = match fault {
        Fault::DropReply => {
            forward(shared, &request).await?;
            bail!("the reply is dropped");
        }
        Fault::TooManyRequests { retry_after } => {
            response = response.header(header::RETRY_AFTER, retry_after.as_secs());
            status["details"] = json!({"retryAfterSeconds": retry_after.as_secs()});
            (429, "TooManyRequests")
        }
        Fault::InternalError => (500, "InternalError"),
        Fault::Unavailable => (503, "ServiceUnavailable"),
    };
    status["code"] = json!(code);
    status["reason"] = json!(reason);
    Ok(response
        .status(code)
        .body(whole(status.to_string().into()))?)
}

async fn forward(shared: &Shared, request: &Request) -> Result<Response<kube::client::Body>> {
    let mut outgoing = http::Request::new(request.body.clone().into());
    *outgoing.method_mut() = request.method.clone();
    *outgoing.uri_mut() = request.uri.clone();
    *outgoing.headers_mut() = request.headers.clone();
    for name in [
        header::HOST,
        header::CONTENT_LENGTH,
        header::TRANSFER_ENCODING,
    ] {
        outgoing.headers_mut().remove(name);
    }
    // In a task of its own: what has reached the proxy reaches the apiserver, even if the client dies now.
    let upstream = shared.upstream.clone();
    let mut response = tokio::spawn(async move { upstream.send(outgoing).await }).await??;
    response.headers_mut().remove(header::TRANSFER_ENCODING);
    Ok(response)
}

pub(super) async fn exchange(shared: &Shared, request: &Request) -> Result<Answer> {
    let (head, body) = forward(shared, request).await?.into_parts();
    Ok(Answer {
        code: head.status.as_u16(),
        headers: head.headers,
        body: body.collect_bytes().await?,
    })
}

fn whole(bytes: Bytes) -> Body {
    Full::new(bytes).map_err(Error::from).boxed_unsync()
}

/// A watch's body, which breaks or falls silent when the test orders so.
fn obeying(
    body: Body,
    uri: http::Uri,
    orders: watch::Receiver<WatchOrders>,
    at_opening: WatchOrders,
) -> Body {
    let frames = stream::unfold(
        (BodyStream::new(body), uri, orders),
        move |(mut frames, uri, mut orders)| async move {
            loop {
                let now = *orders.borrow_and_update();
                if now.cuts != at_opening.cuts {
                    return Some((Err(anyhow!("the watch is cut")), (frames, uri, orders)));
                }
                let silent =
                    now.silences != at_opening.silences && uri.path().contains(now.silenced);
                tokio::select! {
                    biased;
                    changed = orders.changed() => changed.ok()?,
                    frame = frames.next(), if !silent => return Some((frame?, (frames, uri, orders))),
                }
            }
        },
    );
    StreamBody::new(frames).boxed_unsync()
}
