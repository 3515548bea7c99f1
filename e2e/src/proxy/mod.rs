//! A proxy between a client and the apiserver that delays, drops and fails requests on demand.
//!
//! It speaks plain HTTP on loopback to the client, and forwards as one user. Of the rules that
//! match a request, the oldest acts.

mod request;
mod server;

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use kube::Client;
use serde_json::{Value, json};
use tokio::{
    net::TcpListener,
    sync::{oneshot, watch},
    task::JoinSet,
};

pub use request::{Answer, Match, Request, strip_preconditions};

use crate::{eventually, pki, wait::in_time};

/// A failure that the proxy can stage.
#[derive(Clone, Copy, Debug)]
pub enum Fault {
    /// 429, with `Retry-After` in whole seconds.
    TooManyRequests { retry_after: Duration },
    /// 500.
    InternalError,
    /// 503.
    Unavailable,
    /// The apiserver gets the request, and the connection closes instead of its reply.
    DropReply,
}

enum Action {
    Fail(Fault),
    Hold(oneshot::Sender<Held>),
    Call(Box<dyn FnOnce() + Send>),
}

struct Entry {
    matcher: Match,
    action: Action,
    hits: Arc<AtomicUsize>,
}

/// Requests to the watches that are open, as counts of how often each was made.
#[derive(Clone, Copy, Default)]
struct WatchOrders {
    cuts: u64,
    silences: u64,
    /// A part of the path of those that were silenced last.
    silenced: &'static str,
}

struct Shared {
    upstream: Client,
    rules: Mutex<Vec<Entry>>,
    requests: Mutex<Vec<Request>>,
    watches: watch::Sender<WatchOrders>,
    cut: watch::Sender<bool>,
}

pub struct Proxy {
    url: String,
    shared: Arc<Shared>,
    _server: JoinSet<()>,
}

impl Proxy {
    pub(crate) async fn start(upstream: Client) -> Self {
        let shared = Arc::new(Shared {
            upstream,
            rules: Mutex::default(),
            requests: Mutex::default(),
            watches: watch::Sender::default(),
            cut: watch::Sender::default(),
        });
        let listener = TcpListener::bind("127.0.0.1:0")
            .await
            .expect("a loopback port");
        let url = format!("http://{}", listener.local_addr().expect("it is bound"));
        let mut server = JoinSet::new();
        server.spawn(server::serve(listener, shared.clone()));
        Self {
            url,
            shared,
            _server: server,
        }
    }

    /// The text of a kubeconfig that leads here.
    pub fn kubeconfig(&self) -> String {
        pki::kubeconfig(json!({"server": self.url}), json!({}))
    }

    /// A client that comes through here, and retries nothing.
    pub async fn client(&self) -> Client {
        pki::client(&self.kubeconfig()).await
    }

    /// Keeps the next matching request from the apiserver until it is released.
    pub fn hold(&self, matcher: Match) -> Hold {
        let (sender, arrival) = oneshot::channel();
        self.add(matcher, Action::Hold(sender));
        Hold {
            arrival,
            held: None,
            shared: self.shared.clone(),
        }
    }

    /// Fails matching requests until the rule is lifted, or its [`Match::times`] are used up.
    pub fn fail(&self, matcher: Match, fault: Fault) -> Rule {
        self.add(matcher, Action::Fail(fault))
    }

    /// Calls `hook` once, just before the next matching request is forwarded. See [`Match::nth`].
    pub fn before(&self, matcher: Match, hook: impl FnOnce() + Send + 'static) -> Rule {
        self.add(matcher, Action::Call(Box::new(hook)))
    }

    /// Breaks the watches that are open. New ones work.
    pub fn cut_watches(&self) {
        self.shared.watches.send_modify(|orders| orders.cuts += 1);
    }

    /// The watches that are open stay open, and deliver nothing more. New ones work.
    pub fn silence_watches(&self) {
        self.silence_watches_of("");
    }

    /// The same, for those that have this in their path.
    pub fn silence_watches_of(&self, path: &'static str) {
        self.shared.watches.send_modify(|orders| {
            orders.silences += 1;
            orders.silenced = path;
        });
    }

    /// Closes every connection, and each new one, until [`Proxy::restore`].
    pub fn cut(&self) {
        self.shared.cut.send_replace(true);
    }

    pub fn restore(&self) {
        self.shared.cut.send_replace(false);
    }

    /// The matching requests so far, in order of arrival, whatever became of them.
    pub fn requests(&self, matcher: &Match) -> Vec<Request> {
        let requests = self.shared.requests.lock().unwrap();
        requests
            .iter()
            .filter(|request| matcher.accepts(request))
            .cloned()
            .collect()
    }

    pub fn count(&self, matcher: &Match) -> usize {
        self.requests(matcher).len()
    }

    fn add(&self, matcher: Match, action: Action) -> Rule {
        let hits = Arc::<AtomicUsize>::default();
        self.shared.rules.lock().unwrap().push(Entry {
            matcher,
            action,
            hits: hits.clone(),
        });
        Rule {
            hits,
            shared: self.shared.clone(),
        }
    }
}

/// A rule in force. Dropping this leaves it so.
pub struct Rule {
    hits: Arc<AtomicUsize>,
    shared: Arc<Shared>,
}

impl Rule {
    /// How many requests it has acted on.
    pub fn hits(&self) -> usize {
        self.hits.load(Ordering::Relaxed)
    }

    pub async fn wait_hits(&self, count: usize) {
        eventually(
            &format!("{count} requests to meet a proxy rule"),
            async || match self.hits() {
                hits if hits >= count => Ok(()),
                hits => Err(hits.to_string()),
            },
        )
        .await;
    }

    pub fn lift(&self) {
        self.shared
            .rules
            .lock()
            .unwrap()
            .retain(|entry| !Arc::ptr_eq(&entry.hits, &self.hits));
    }
}

struct Held {
    request: Request,
    client: oneshot::Sender<Answer>,
}

/// A request that is, or will be, held. Dropping this loses the request and closes its connection.
#[must_use]
pub struct Hold {
    arrival: oneshot::Receiver<Held>,
    held: Option<Held>,
    shared: Arc<Shared>,
}

impl Hold {
    /// Waits until the request has come.
    pub async fn arrived(&mut self) -> &Request {
        let held = self.take().await;
        &self.held.insert(held).request
    }

    /// Delivers it, even if its sender has gone, and returns the apiserver's whole answer.
    /// So a watch cannot be released.
    pub async fn release(mut self) -> Answer {
        let held = self.take().await;
        self.deliver(held).await
    }

    /// [`Hold::release`], after an edit of its JSON body.
    pub async fn release_edited(mut self, edit: impl FnOnce(&mut Value)) -> Answer {
        let mut held = self.take().await;
        let mut body = held.request.json();
        edit(&mut body);
        held.request.body = body.to_string().into();
        self.deliver(held).await
    }

    async fn take(&mut self) -> Held {
        match self.held.take() {
            Some(held) => held,
            None => in_time("a request to hold", &mut self.arrival)
                .await
                .expect("the rule stays until it acts"),
        }
    }

    async fn deliver(&self, held: Held) -> Answer {
        let answer = in_time(
            "the answer to a held request",
            server::exchange(&self.shared, &held.request),
        )
        .await;
        let answer =
            answer.unwrap_or_else(|error| panic!("cannot deliver {:?}: {error}", held.request));
        let _ = held.client.send(answer.clone());
        answer
    }
}
