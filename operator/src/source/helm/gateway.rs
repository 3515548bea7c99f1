//! The apiserver as Helm sees it: on loopback, for one render, and for reading only.
//!
//! So Helm has the rights of `spec.serviceAccount` with no credentials, and cannot write.

use std::{
    convert::Infallible,
    net::Ipv4Addr,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use holdfast_planner::model::object::json::Json;
use http::{Method, Response, header::CONTENT_TYPE};
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use kube::client::Body;
use serde_json::{Value, json};
use tokio::{net::TcpListener, task::JoinSet};
use tokio_util::task::AbortOnDropHandle;

use crate::client::{Api, ApiError, Request, found};

const JSON: &str = "application/json";
const AGGREGATED: &str =
    "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,application/json";

pub struct Gateway {
    pub url: String,
    state: Arc<State>,
    _server: AbortOnDropHandle<()>,
}

struct State {
    api: Api,
    /// Other programs may share the loopback, and do not know this.
    prefix: String,
    /// Their kinds are shown as served.
    crds: Vec<Value>,
    saw_secret: AtomicBool,
    saw_outage: AtomicBool,
}

impl Gateway {
    pub async fn open(api: &Api, crds: &[Value]) -> anyhow::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let prefix = format!("/{:x}{:x}", getrandom::u64()?, getrandom::u64()?);
        let url = format!("http://{}{prefix}", listener.local_addr()?);
        let state = Arc::new(State {
            api: api.clone(),
            prefix,
            crds: crds.iter().map(|it| it["spec"].clone()).collect(),
            saw_secret: false.into(),
            saw_outage: false.into(),
        });
        let shared = state.clone();
        let service = service_fn(move |request: http::Request<_>| {
            let (state, head) = (shared.clone(), request.into_parts().0);
            async move { Ok::<_, Infallible>(state.respond(head).await) }
        });
        let server = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((socket, _)) = listener.accept().await {
                connections.spawn(
                    http1::Builder::new().serve_connection(TokioIo::new(socket), service.clone()),
                );
            }
        });
        Ok(Self {
            url,
            state,
            _server: AbortOnDropHandle::new(server),
        })
    }

    pub fn has_shown_a_secret(&self) -> bool {
        self.state.saw_secret.load(Ordering::Relaxed)
    }

    /// Whether the apiserver has failed to answer, so that the render may lack what it has looked up.
    pub fn has_met_an_outage(&self) -> bool {
        self.state.saw_outage.load(Ordering::Relaxed)
    }
}

fn reply(code: u16, body: &Value) -> Response<Body> {
    let response = Response::builder().status(code).header(CONTENT_TYPE, JSON);
    response
        .body(body.to_string().into_bytes().into())
        .expect("the status is the apiserver's")
}

fn refusal(code: u16, reason: &str, message: &str) -> Response<Body> {
    reply(
        code,
        &json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code, "reason": reason, "message": message}),
    )
}

impl State {
    async fn respond(&self, head: http::request::Parts) -> Response<Body> {
        let Some(path) = head
            .uri
            .path()
            .strip_prefix(&self.prefix)
            .filter(|_| head.method == Method::GET)
        else {
            return refusal(403, "Forbidden", "a chart may only read");
        };
        self.forward(path, head.uri.query())
            .await
            .unwrap_or_else(|error| {
                // An aggregated API that is down answers 503, and Helm goes on without it.
                let is_outage = error.code().is_none_or(|code| code >= 429 && code != 503);
                self.saw_outage.fetch_or(is_outage, Ordering::Relaxed);
                match &error {
                    ApiError::Status(status) => {
                        refusal(status.code, &status.reason, &status.message)
                    }
                    ApiError::NoAnswer(_) => refusal(502, "", &error.to_string()),
                }
            })
    }

    async fn forward(&self, path: &str, query: Option<&str>) -> Result<Response<Body>, ApiError> {
        let request = Request::get(format!("{path}?{}", query.unwrap_or_default()));
        let resources = self.future_resources(path);
        if path == "/apis" && !self.crds.is_empty() {
            return Ok(reply(
                200,
                &self.with_future_groups(self.api.json(request).await?),
            ));
        } else if !resources.is_empty() {
            let served = found(self.api.json(request).await)?.unwrap_or_default();
            let (version, resources) = (
                path.trim_start_matches("/apis/"),
                [served.items("/resources"), &resources].concat(),
            );
            return Ok(reply(
                200,
                &json!({"apiVersion": "v1", "kind": "APIResourceList", "groupVersion": version, "resources": resources}),
            ));
        }
        let is_root = ["/api", "/apis"].contains(&path) && self.crds.is_empty();
        let response = self
            .api
            .open(request.accept(if is_root { AGGREGATED } else { JSON }))
            .await?;
        self.saw_secret
            .fetch_or(path.split('/').any(|it| it == "secrets"), Ordering::Relaxed);
        Ok(response)
    }

    /// Each version that a CRD will serve, with that CRD's spec.
    fn future_versions(&self) -> impl Iterator<Item = (String, &str, &Value)> {
        self.crds.iter().flat_map(|spec| {
            let served = spec
                .items("/versions")
                .iter()
                .filter(|it| it["served"] == true)
                .map(|it| it.text("/name"));
            served.map(move |name| (format!("{}/{name}", spec.text("/group")), name, spec))
        })
    }

    fn future_resources(&self, path: &str) -> Vec<Value> {
        let asked = self
            .future_versions()
            .filter(|(version, ..)| path.strip_prefix("/apis/") == Some(version));
        let resources = asked.map(|(.., spec)| {
            json!({"name": spec["names"]["plural"], "kind": spec["names"]["kind"], "namespaced": spec["scope"] == "Namespaced", "verbs": ["get", "list"]})
        });
        resources.collect()
    }

    fn with_future_groups(&self, mut list: Value) -> Value {
        let mut groups = list.items("/groups").to_vec();
        for (group_version, version, spec) in self.future_versions() {
            let version = json!({"groupVersion": group_version, "version": version});
            match groups.iter_mut().find(|it| it["name"] == spec["group"]) {
                Some(group) if group.items("/versions").contains(&version) => {}
                Some(group) => group.set("/versions", [group.items("/versions"), &[version]].concat()),
                None => groups.push(json!({"name": spec["group"], "versions": [version], "preferredVersion": version})),
            }
        }
        list.set("/groups", groups);
        list
    }
}
