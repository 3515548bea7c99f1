//! Requests to the apiserver, on top of kube's connection.
//!
//! kube's own request methods retry writes, have no time-out, drop `Warning` headers and log replies
//! that they cannot parse, which may be Secrets. Here a request is sent once, within a time limit.

mod discovery;
pub mod proxy;
pub mod read;

use std::{collections::HashMap, sync::Arc, time::Duration};

use holdfast_crds::NamespacedName;
use http::{HeaderMap, Method, Response, header};
use jiff::{SignedDuration, Timestamp};
use kube::{client::Body, core::Status};
use parking_lot::Mutex;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::{
    sync::Semaphore,
    time::{Instant, sleep_until, timeout},
};

pub use discovery::Discovery;

/// Longer than the 30 s that an admission webhook may take, whose failure we want to read.
const TIMEOUT: Duration = Duration::from_secs(35);
/// Requests wait their turn in order, so no Installation is starved by the others.
const IN_FLIGHT: usize = 64;
const EVICTION: &str = "eviction";
const LONGEST_RETRY_AFTER: u64 = 300;
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

#[derive(Clone, Debug, thiserror::Error)]
pub enum ApiError {
    #[error("{}", .0.message)]
    Status(Box<Status>),
    /// The request may or may not have been carried out.
    #[error("no answer from the apiserver: {0}")]
    NoAnswer(String),
}

impl ApiError {
    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Status(status) => Some(status.code),
            Self::NoAnswer(_) => None,
        }
    }

    /// Whether the apiserver has turned the request down for what it is, and not for its load.
    pub fn is_refusal(&self) -> bool {
        self.code().is_some_and(|code| (400..429).contains(&code))
    }

    pub fn no_answer(error: impl std::error::Error + Send + Sync + 'static) -> Self {
        Self::NoAnswer(anyhow::Error::new(error).root_cause().to_string())
    }
}

/// Turns "not found" into `None`.
pub fn found<T>(result: Result<T, ApiError>) -> Result<Option<T>, ApiError> {
    match result {
        Err(error) if error.code() == Some(404) => Ok(None),
        other => other.map(Some),
    }
}

/// Text as one segment of a path, or one value of a query.
pub fn escape(text: &str) -> String {
    utf8_percent_encode(text, ESCAPED).to_string()
}

type Permit = dyn Fn() -> Result<(), ApiError> + Send + Sync;

#[derive(Clone)]
pub struct Request {
    method: Method,
    uri: String,
    accept: &'static str,
    body: Option<(&'static str, Vec<u8>)>,
    /// Asked just before it is sent.
    permit: Option<Arc<Permit>>,
}

impl Request {
    pub fn get(path: impl Into<String>) -> Self {
        Self {
            method: Method::GET,
            uri: path.into(),
            accept: "application/json",
            body: None,
            permit: None,
        }
    }

    fn with_body(method: Method, path: String, media: &'static str, body: &Value) -> Self {
        // An apply is read as YAML, which refuses or folds some characters that JSON leaves as they are.
        let mut body = body.to_string();
        if !body.is_ascii() {
            body = holdfast_planner::model::text::escaped(&body);
        }
        Self {
            method,
            body: Some((media, body.into())),
            ..Self::get(path)
        }
    }

    pub fn post(path: String, body: &Value) -> Self {
        Self::with_body(Method::POST, path, "application/json", body)
    }

    pub fn delete(path: String, options: &Value) -> Self {
        Self::with_body(Method::DELETE, path, "application/json", options)
    }

    pub fn merge(path: String, patch: &Value) -> Self {
        Self::with_body(Method::PATCH, path, "application/merge-patch+json", patch).query(
            "fieldManager",
            holdfast_planner::model::labels::PATCH_MANAGER,
        )
    }

    pub fn apply(path: String, body: &Value) -> Self {
        Self::with_body(Method::PATCH, path, "application/apply-patch+yaml", body)
            .query("fieldManager", holdfast_planner::model::labels::MANAGER)
            .query("force", "true")
            .query("fieldValidation", "Strict")
    }

    /// Adds a query parameter, unless its value is empty.
    pub fn query(mut self, name: &str, value: &str) -> Self {
        if !value.is_empty() {
            let separator = if self.uri.contains('?') { '&' } else { '?' };
            self.uri = format!("{}{separator}{name}={}", self.uri, escape(value));
        }
        self
    }

    /// The request is not sent if `permit` fails by the time that its turn comes.
    pub fn only_if(
        mut self,
        permit: impl Fn() -> Result<(), ApiError> + Send + Sync + 'static,
    ) -> Self {
        self.permit = Some(Arc::new(permit));
        self
    }

    /// The path without its namespace, name and query.
    fn resource(&self) -> String {
        let path = self.uri.split('?').next().unwrap_or_default();
        match *path.split('/').collect::<Vec<_>>() {
            ["", "api", _, "namespaces", _, "pods", _, EVICTION] => EVICTION.into(),
            ["", "apis", group, _, "namespaces", _, plural, ..]
            | ["", "apis", group, _, plural, ..] => format!("{plural}.{group}"),
            ["", "api", _, "namespaces", _, plural, ..] | ["", "api", _, plural, ..] => {
                plural.into()
            }
            _ => path.into(),
        }
    }

    pub fn accept(mut self, media: &'static str) -> Self {
        self.accept = media;
        self
    }
}

pub struct Reply<T> {
    pub body: T,
    pub warnings: Vec<String>,
}

/// What the apiserver's answers have told us about time.
struct Timing {
    /// After a 429, nothing more is asked of that resource before this. The others go on, as one
    /// resource can answer so for good while its storage cannot start.
    not_before: HashMap<String, Instant>,
    /// How far the apiserver's clock is ahead of ours.
    skew: SignedDuration,
}

#[derive(Clone)]
pub struct Api {
    client: kube::Client,
    clock: fn() -> Timestamp,
    user: Option<String>,
    timing: Arc<Mutex<Timing>>,
    turns: Arc<Semaphore>,
}

impl Api {
    pub fn connect(mut config: kube::Config) -> anyhow::Result<Self> {
        config.default_retry = false;
        config.connect_timeout = Some(Duration::from_secs(5));
        let agent = concat!("holdfast/", env!("CARGO_PKG_VERSION"));
        let agent = header::HeaderValue::from_static(agent);
        config.headers.push((header::USER_AGENT, agent));
        Ok(Self::over(proxy::connect(config)?, Timestamp::now))
    }

    pub fn over(client: kube::Client, clock: fn() -> Timestamp) -> Self {
        Self {
            client,
            clock,
            user: None,
            turns: Arc::new(Semaphore::new(IN_FLIGHT)),
            timing: Arc::new(Mutex::new(Timing {
                not_before: HashMap::new(),
                skew: SignedDuration::ZERO,
            })),
        }
    }

    pub fn client(&self) -> kube::Client {
        self.client.clone()
    }

    /// The same connection, acting as `account` if there is one, and else as ourselves.
    pub fn acting_as(&self, account: Option<&NamespacedName>) -> Self {
        let user = account.map(|a| format!("system:serviceaccount:{}:{}", a.namespace, a.name));
        Self {
            user,
            ..self.clone()
        }
    }

    /// The time on the apiserver's clock, which is the one that objects' timestamps come from.
    pub fn now(&self) -> Timestamp {
        (self.clock)() + self.timing.lock().skew
    }

    pub async fn json(&self, request: Request) -> Result<Value, ApiError> {
        Ok(self.send(request).await?.body)
    }

    pub async fn text(&self, request: Request) -> Result<String, ApiError> {
        let body = read(self.open(request).await?.into_body()).await?;
        Ok(String::from_utf8_lossy(&body).into_owned())
    }

    pub async fn send<T: DeserializeOwned>(&self, request: Request) -> Result<Reply<T>, ApiError> {
        self.await_retry_after(&request.resource()).await;
        let _turn = self.turns.acquire().await;
        let (head, body) = self.open(request).await?.into_parts();
        let body = serde_json::from_slice(&read(body).await?).map_err(|_| {
            ApiError::NoAnswer("its reply is not the JSON that was asked for".into())
        })?;
        let warnings = warnings(&head.headers);
        Ok(Reply { body, warnings })
    }

    /// Sends a request, and returns as soon as a successful reply begins.
    pub async fn open(&self, request: Request) -> Result<Response<Body>, ApiError> {
        let resource = request.resource();
        let mut head = http::Request::builder()
            .method(request.method)
            .uri(request.uri)
            .header(header::ACCEPT, request.accept);
        if let Some(user) = &self.user {
            head = head.header("Impersonate-User", user);
        }
        let permit = request.permit;
        let request = match request.body {
            Some((media, body)) => head.header(header::CONTENT_TYPE, media).body(body.into()),
            None => head.body(Body::from(Vec::new())),
        };
        let request = request.map_err(ApiError::no_answer)?;

        self.await_retry_after(&resource).await;
        permit.map_or(Ok(()), |permit| permit())?;
        let sent = (self.clock)();
        let response = timeout(TIMEOUT, self.client.send(request)).await;
        let response = response.map_err(timed_out)?.map_err(ApiError::no_answer)?;
        self.note_timing(resource, sent, &response);
        if response.status().is_success() {
            return Ok(response);
        }
        let code = response.status();
        let status = serde_json::from_slice::<Status>(&read(response.into_body()).await?).ok();
        let status = status.filter(|status| !status.message.is_empty());
        let status = status.unwrap_or_else(|| Status::failure(&code.to_string(), ""));
        Err(ApiError::Status(status.with_code(code.as_u16()).boxed()))
    }

    async fn await_retry_after(&self, resource: &str) {
        let not_before = self.timing.lock().not_before.get(resource).copied();
        if let Some(time) = not_before.filter(|time| *time > Instant::now()) {
            sleep_until(time).await;
        }
    }

    fn note_timing(&self, resource: String, sent: Timestamp, response: &Response<Body>) {
        let header = |name| response.headers().get(name)?.to_str().ok();
        let mut timing = self.timing.lock();
        // To an eviction, that is the answer of a PodDisruptionBudget.
        if response.status() == http::StatusCode::TOO_MANY_REQUESTS && resource != EVICTION {
            let seconds = header(header::RETRY_AFTER).and_then(|text| text.parse().ok());
            let wait = Duration::from_secs(seconds.unwrap_or(1).min(LONGEST_RETRY_AFTER));
            timing.not_before.insert(resource, Instant::now() + wait);
        }
        // The header is in whole seconds, so it only tells of a skew that is larger than that, and
        // only on a reply that came quickly.
        let date = header(header::DATE).and_then(|text| jiff::fmt::rfc2822::parse(text).ok());
        let now = (self.clock)();
        if let Some(date) = date.filter(|_| now.duration_since(sent).as_secs() == 0) {
            let skew = date.timestamp().duration_since(now);
            if (skew - timing.skew).abs() > SignedDuration::from_secs(3) {
                timing.skew = skew;
            }
        }
    }
}

async fn read(body: Body) -> Result<hyper::body::Bytes, ApiError> {
    let bytes = timeout(TIMEOUT, body.collect_bytes()).await;
    bytes.map_err(timed_out)?.map_err(ApiError::no_answer)
}

fn timed_out(_: tokio::time::error::Elapsed) -> ApiError {
    ApiError::NoAnswer(format!("timed out after {} s", TIMEOUT.as_secs()))
}

/// The texts of headers such as `Warning: 299 - "v1beta1 is deprecated"`.
fn warnings(headers: &HeaderMap) -> Vec<String> {
    let values = headers.get_all(header::WARNING).iter();
    values
        .filter_map(|value| value.as_bytes().strip_prefix(b"299 - "))
        .filter_map(|quoted| serde_json::from_slice(quoted).ok())
        .collect()
}
