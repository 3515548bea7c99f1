//! A person's connection to the cluster, and one sentence for each way in which it can be of no use.

use std::{sync::Arc, time::Duration};

use anyhow::{Result, anyhow};
use holdfast_crds::{InstallationStatus, RevisionRef};
use holdfast_planner::{
    Blocker, Fact, ListWatch, SourceNotes, Unknown, Wanted, World, WriteResults,
    model::{
        labels::LEASE,
        object::{Kind, json::Json},
        observed::{Live, Stored},
    },
};
use jiff::{SignedDuration, Timestamp};
use regex::Regex;
use serde_json::Value;
use tokio::time::sleep;

use super::{Connection, output};
use crate::{
    client::{Api, ApiError, Request, escape},
    cluster::Cluster,
    controller::Observer,
    writer::Memory,
};

pub const INSTALLATIONS: &str = "/apis/holdfast.dev/v1/installations";
/// The Lease is vacant for a moment whenever the lead changes hands.
const HANDOVER: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub struct Operator {
    /// The namespace that holds the operator's Lease and revisions
    #[arg(
        long,
        value_name = "NS",
        env = "HOLDFAST_NAMESPACE",
        default_value = "holdfast-system"
    )]
    operator_namespace: String,
}

pub struct Session {
    pub cluster: Arc<Cluster>,
    server: String,
    namespace: String,
}

/// An Installation, as the apiserver gave it.
#[derive(Clone)]
pub struct Installation {
    pub live: Arc<Live>,
    pub stored: Arc<Stored>,
}

impl Installation {
    pub fn read(object: &Value) -> Self {
        Self {
            live: Arc::new(Live::read(&Kind::Installation.v1(), object)),
            stored: Arc::new(Stored::read(object)),
        }
    }

    pub fn name(&self) -> &str {
        &self.live.key.name
    }

    pub fn is_suspended(&self) -> bool {
        self.stored.spec.as_ref().is_ok_and(|spec| spec.suspend)
    }
}

pub fn stored_revision(
    name: &str,
    status: &InstallationStatus,
    number: i64,
) -> Result<RevisionRef> {
    let record = status.revisions.iter().find(|it| it.number == number);
    let record = record.ok_or_else(|| {
        anyhow!("{name} has no stored revision {number}; `holdfast history {name}` lists them")
    })?;
    Ok(RevisionRef {
        number,
        digest: record.digest.clone(),
    })
}

pub fn path(name: &str) -> String {
    format!("{INSTALLATIONS}/{}", escape(name))
}

impl Session {
    pub async fn open(connection: &Connection, operator: &Operator) -> Result<Self> {
        let config = connection.config().await?;
        let server = config.cluster_url.to_string();
        let namespace = operator.operator_namespace.clone();
        Ok(Self {
            cluster: Cluster::new(Api::connect(config)?, &namespace, None),
            server: server.trim_end_matches('/').into(),
            namespace,
        })
    }

    /// The reply to a request about Installations, or `None` if the one that it names is not there.
    pub async fn send(&self, request: Request) -> Result<Option<Value>> {
        match self.cluster.api.json(request).await {
            Ok(reply) => Ok(Some(reply)),
            Err(ApiError::Status(status)) if status.code == 404 => {
                match status.details.is_some_and(|it| !it.name.is_empty()) {
                    true => Ok(None),
                    false => Err(anyhow!(
                        "the cluster at {} has no Installation CRD; install Holdfast with \
                         `kubectl apply -k manifests/`, or choose another cluster with --context",
                        self.server
                    )),
                }
            }
            Err(error) => Err(self.explain(error)),
        }
    }

    pub async fn get(&self, name: &str) -> Result<Installation> {
        self.named(name, Request::get(path(name))).await
    }

    pub async fn patch(&self, name: &str, patch: Value) -> Result<Installation> {
        self.named(name, Request::merge(path(name), &patch)).await
    }

    async fn named(&self, name: &str, request: Request) -> Result<Installation> {
        let object = self.send(request).await?;
        let missing = || anyhow!("there is no Installation {name}; `holdfast status` lists them");
        Ok(Installation::read(&object.ok_or_else(missing)?))
    }

    pub async fn list(&self) -> Result<Vec<Installation>> {
        let list = self.send(Request::get(INSTALLATIONS)).await?;
        let list = list.unwrap_or_default();
        Ok(list
            .items("/items")
            .iter()
            .map(Installation::read)
            .collect())
    }

    /// Puts one of `plan`'s questions, with the facts gathered as the operator gathers them.
    pub async fn ask<T>(
        &self,
        installation: &Installation,
        wanted: &Wanted,
        notes: &SourceNotes,
        question: fn(&World) -> Fact<T>,
    ) -> Result<Result<T, Blocker>> {
        let mut observer = Observer::new(self.cluster.clone(), installation.name(), Arc::default());
        let (memory, results) = (Memory::default(), WriteResults::default());
        let answer = observer.answer(&installation.live, &memory, |facts| {
            let world = World {
                installation: &installation.live,
                stored: &installation.stored,
                wanted,
                notes,
                operator_namespace: &self.namespace,
                results: &results,
                facts,
                now: self.cluster.api.now(),
            };
            // Whose an object is depends on which other Installations exist.
            let peers = facts.watch(&ListWatch::all(Kind::Installation));
            match peers.and_then(|_| question(&world)) {
                Ok(answer) => Some(Ok(answer)),
                Err(Unknown::Failed(blocker)) => Some(Err(*blocker)),
                Err(Unknown::Pending) => None,
            }
        });
        answer.await.map_err(|error| self.explain(error))
    }

    /// Fails if no operator leads. Someone who may not read the Lease is not told.
    pub async fn check_operator(&self) -> Result<()> {
        if self.has_leader().await? {
            return Ok(());
        }
        sleep(HANDOVER).await;
        let namespace = &self.namespace;
        anyhow::ensure!(
            self.has_leader().await?,
            "no operator is running in the namespace {namespace}, so nothing is rolled out and \
             no status is kept current; see why with `kubectl -n {namespace} get pods`, or name \
             its namespace with --operator-namespace"
        );
        Ok(())
    }

    /// For commands whose work is done all the same.
    pub async fn warn_if_stopped(&self) {
        if let Err(error) = self.check_operator().await {
            output::complain("warning", error);
        }
    }

    async fn has_leader(&self) -> Result<bool> {
        let (api, namespace) = (&self.cluster.api, escape(&self.namespace));
        let path = format!("/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases/{LEASE}");
        let lease = match api.json(Request::get(path)).await {
            Ok(lease) => lease,
            Err(error) if error.code() == Some(404) => return Ok(false),
            Err(error) if error.code() == Some(403) => return Ok(true),
            Err(error) => return Err(self.explain(error)),
        };
        // The apiserver's clock is only known to within three seconds.
        let lasts = SignedDuration::from_secs(lease.count("/spec/leaseDurationSeconds") as i64 + 3);
        let renewed = lease.text("/spec/renewTime").parse::<Timestamp>();
        Ok(!lease.text("/spec/holderIdentity").is_empty()
            && renewed.is_ok_and(|renewed| api.now().duration_since(renewed) < lasts))
    }

    pub fn explain(&self, error: ApiError) -> anyhow::Error {
        let server = &self.server;
        match error {
            ApiError::NoAnswer(cause) => anyhow!(
                "cannot reach the cluster at {server} ({cause}); check that it is up, or choose \
                 another with --context or --kubeconfig"
            ),
            _ if error.code() == Some(401) => anyhow!(
                "the cluster at {server} does not accept your credentials; log in again, or \
                 choose another user with --context"
            ),
            _ => in_plain_words(error),
        }
    }
}

pub fn in_plain_words(error: impl ToString) -> anyhow::Error {
    let text = error.to_string();
    Denial::within(&text).map_or_else(|| anyhow!(text), Into::into)
}

/// A permission that a user lacks.
#[derive(Debug, thiserror::Error)]
#[error(
    "the user {user} may not {action}; ask an administrator for a role that allows it, or choose \
     another user with --context"
)]
pub struct Denial {
    pub user: String,
    action: String,
}

impl Denial {
    /// The apiserver says which permission it is only in its message.
    pub fn within(message: &str) -> Option<Self> {
        let pattern = r#"User "([^"]*)" cannot (\w+) resource "([^"]*)" in API group "([^"]*)"(?: in the namespace "([^"]*)")?"#;
        let found = Regex::new(pattern).ok()?.captures(message)?;
        let resource = [&found[3], &found[4]].join(".");
        let mut action = format!("{} {}", &found[2], resource.trim_end_matches('.'));
        if let Some(namespace) = found.get(5) {
            action += &format!(" in the namespace {}", namespace.as_str());
        }
        let user = found[1].into();
        Some(Self { user, action })
    }
}
