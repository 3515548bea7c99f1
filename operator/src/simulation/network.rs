//! The way between an operator and the model, on which requests are late, lost or answered late.

use std::{convert::Infallible, io, sync::Arc, time::Duration};

use futures::stream;
use holdfast_planner::model::object::json::Json;
use http::{Request, Response};
use http_body_util::{BodyExt, Full, StreamBody, combinators::UnsyncBoxBody};
use hyper::body::{Bytes, Frame};
use tokio::time::{Instant, sleep, timeout_at};

use super::{
    judge::{Arrival, LATEST},
    model::{rules::refusal, server::Call},
    world::{Shared, World},
};

type Body = UnsyncBoxBody<Bytes, Infallible>;

const WATCH_SPAN: Duration = Duration::from_secs(40);
/// What a failure is taken to cost an operator, which backs off before it tries again.
const BACK_OFF: Duration = Duration::from_secs(5);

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

impl World {
    fn delay(&mut self) -> Duration {
        let longest = LATEST / [1, 4, 20][self.rng.usize(..3)];
        longest.mul_f64(self.rng.f64())
    }

    fn fate_of(&mut self, term: i64, call: &Call) -> Fate {
        if let Some(left) = self.ambush.filter(|_| call.changes_add_on()) {
            self.ambush = left.checked_sub(1);
            if left == 0 {
                let delay = LATEST.mul_f64(self.rng.f64());
                return self.befall(term, Fate::Late(delay));
            }
        }
        let fate = self.random_fate();
        self.befall(term, fate)
    }

    /// A watch's events are only ever prompt, late or lost.
    fn fate_of_events(&mut self, term: i64) -> Fate {
        match self.random_fate() {
            fate @ (Fate::Lost | Fate::Late(_)) => self.befall(term, fate),
            _ => Fate::Prompt,
        }
    }

    /// Tells the judge how much time the leader loses.
    fn befall(&mut self, term: i64, fate: Fate) -> Fate {
        match fate {
            _ if term < self.term => {}
            Fate::Prompt => {}
            Fate::Late(delay) | Fate::AnsweredLate(delay) => self.judge.allow(delay),
            _ => self.judge.allow(BACK_OFF),
        }
        fate
    }

    fn random_fate(&mut self) -> Fate {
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
    let (fate, latency, (heard, announced)) = {
        let mut world = world.lock();
        let latency = Duration::from_millis(world.rng.u64(1..20));
        (world.fate_of(term, &call), latency, world.send(term, &call))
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
    let (call, model) = (Arc::new(call), world.clone());
    let sent = call.clone();
    let delivery = tokio::spawn(async move {
        sleep(delay).await;
        let given_up = delay > latency && waiting.upgrade().is_none();
        let arrival = Arrival {
            term,
            delay,
            given_up,
            heard,
            announced,
        };
        let response = deliver(&model, sent, &arrival);
        (response, model.lock().store.version())
    });
    match fate {
        Fate::CutAndLate(_) | Fate::ReplyLost => return broken(),
        Fate::AnsweredLate(delay) => sleep(delay).await,
        _ => {}
    }
    let (response, version) = delivery.await.map_err(io::Error::other)?;
    sleep(latency).await;
    if call.watches_from().is_none() {
        world.lock().hear(term, &call, version);
    }
    Ok(response)
}

fn deliver(world: &Shared, call: Arc<Call>, arrival: &Arrival) -> Response<Body> {
    if let Some(from) = call.watches_from() {
        return Response::new(watch(world.clone(), arrival.term, call, from));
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

fn watch(world: Shared, term: i64, call: Arc<Call>, from: usize) -> Body {
    let ends = Instant::now() + WATCH_SPAN;
    let lines = stream::unfold(
        (world, call, from),
        move |(world, call, mut from)| async move {
            loop {
                let (events, version, changed) = {
                    let store = &world.lock().store;
                    let events = call.events(store, std::mem::replace(&mut from, store.log.len()));
                    (
                        events,
                        store.version(),
                        store.changed.clone().notified_owned(),
                    )
                };
                if events.is_empty() {
                    timeout_at(ends, changed).await.ok()?;
                    continue;
                }
                let fate = world.lock().fate_of_events(term);
                match fate {
                    Fate::Lost => return None,
                    Fate::Late(delay) => sleep(delay).await,
                    _ => sleep(Duration::from_millis(5)).await,
                }
                world.lock().hear(term, &call, version);
                return Some((Ok(Frame::data(events.into())), (world, call, from)));
            }
        },
    );
    StreamBody::new(lines).boxed_unsync()
}
