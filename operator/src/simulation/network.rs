//! The way between an operator and the model, on which requests are late, lost or answered late.

use std::{convert::Infallible, io, sync::Arc, time::Duration};

use futures::stream;
use holdfast_planner::model::object::json::Json;
use http::{Request, Response};
use http_body_util::{BodyExt, Full, StreamBody, combinators::UnsyncBoxBody};
use hyper::body::{Bytes, Frame};
use tokio::time::{Instant, sleep, timeout_at};

use super::{
    rules::refusal,
    server::Call,
    world::{Shared, World},
};

type Body = UnsyncBoxBody<Bytes, Infallible>;

/// No request is later than this. It is well beyond the operator's time-out.
pub const LATEST: Duration = Duration::from_secs(60);
const WATCH_SPAN: Duration = Duration::from_secs(40);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fate {
    Prompt,
    Lost,
    Refused(u16),
    Late(Duration),
    /// The sender is told at once that the connection broke, and yet the request arrives.
    CutAndLate(Duration),
    AnsweredLate(Duration),
    ReplyLost,
}

/// How a request has come to the model.
#[derive(Clone, Copy, Default)]
pub struct Arrival {
    pub term: i64,
    pub delay: Duration,
    /// Whether it is so late that its sender has given it up.
    pub given_up: bool,
}

impl World {
    fn delay(&mut self) -> Duration {
        let longest = LATEST / [1, 4, 20][self.rng.usize(..3)];
        longest.mul_f64(self.rng.f64())
    }

    fn fate_of(&mut self, call: &Call) -> Fate {
        if let Some(left) = self.ambush.filter(|_| call.changes_add_on()) {
            self.ambush = left.checked_sub(1);
            if left == 0 {
                return Fate::Late(LATEST.mul_f64(self.rng.f64()));
            }
        }
        self.fate()
    }

    fn fate(&mut self) -> Fate {
        if self.rng.f64() >= self.fault_rate {
            return Fate::Prompt;
        }
        match self.rng.u8(..9) {
            0 => Fate::Lost,
            1 => Fate::Refused([429, 500, 503][self.rng.usize(..3)]),
            2..=4 => Fate::Late(self.delay()),
            5 | 6 => Fate::CutAndLate(self.delay()),
            7 => Fate::AnsweredLate(self.delay()),
            _ => Fate::ReplyLost,
        }
    }
}

/// The connection of the leader of one term.
pub fn connect(world: Shared, term: i64) -> kube::Client {
    let service = tower::service_fn(move |request: Request<kube::client::Body>| {
        let world = world.clone();
        async move {
            let (head, body) = request.into_parts();
            let body = body.collect_bytes().await.map_err(io::Error::other)?;
            exchange(world, term, Call::parse(&head, &body)).await
        }
    });
    kube::Client::new(service, "default")
}

async fn exchange(world: Shared, term: i64, call: Call) -> io::Result<Response<Body>> {
    let (fate, latency) = {
        let mut world = world.lock();
        (
            world.fate_of(&call),
            Duration::from_millis(world.rng.u64(1..20)),
        )
    };
    let broken = || Err(io::ErrorKind::ConnectionReset.into());
    let delay = match fate {
        Fate::Lost => return broken(),
        Fate::Refused(code) => return Ok(reply(code, refusal(code, "try again").to_string())),
        Fate::Late(delay) | Fate::CutAndLate(delay) => delay,
        _ => latency,
    };
    // What has been sent arrives, whatever becomes of its sender.
    let sender = Arc::new(());
    let waiting = Arc::downgrade(&sender);
    let delivery = tokio::spawn(async move {
        sleep(delay).await;
        let given_up = delay > latency && waiting.upgrade().is_none();
        deliver(
            world,
            call,
            Arrival {
                term,
                delay,
                given_up,
            },
        )
    });
    match fate {
        Fate::CutAndLate(_) | Fate::ReplyLost => return broken(),
        Fate::AnsweredLate(delay) => sleep(delay).await,
        _ => {}
    }
    let response = delivery.await.map_err(io::Error::other)?;
    sleep(latency).await;
    Ok(response)
}

fn deliver(world: Shared, call: Call, arrival: Arrival) -> Response<Body> {
    if let Some(from) = call.watches_from() {
        return Response::new(watch(world, call, from));
    }
    match world.lock().serve(&call, arrival) {
        Ok(object) => reply(200, object.to_string()),
        Err(status) => reply(status.count("/code") as u16, status.to_string()),
    }
}

fn reply(code: u16, body: String) -> Response<Body> {
    let body = Full::new(body.into()).boxed_unsync();
    Response::builder().status(code).body(body).unwrap()
}

fn watch(world: Shared, call: Call, from: usize) -> Body {
    let ends = Instant::now() + WATCH_SPAN;
    let lines = stream::unfold(
        (world, call, from),
        move |(world, call, mut from)| async move {
            loop {
                let (events, changed) = {
                    let store = &world.lock().store;
                    let events = call.events(store, std::mem::replace(&mut from, store.log.len()));
                    (events, store.changed.clone().notified_owned())
                };
                if events.is_empty() {
                    timeout_at(ends, changed).await.ok()?;
                    continue;
                }
                let fate = world.lock().fate();
                match fate {
                    Fate::Lost => return None,
                    Fate::Late(delay) => sleep(delay).await,
                    _ => sleep(Duration::from_millis(5)).await,
                }
                return Some((Ok(Frame::data(events.into())), (world, call, from)));
            }
        },
    );
    StreamBody::new(lines).boxed_unsync()
}
