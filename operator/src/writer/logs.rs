//! The last lines and the Events of what failed a revision.
//!
//! They are JSON under the key `logs` of a Secret of type `holdfast.dev/logs`. It has the labels of the
//! revision's own Secrets, and goes with them.

use std::time::Duration;

use futures::future::join_all;
use holdfast_crds::RevisionRef;
use holdfast_planner::{
    Evidence, FullObject, ListWatch,
    model::{
        labels,
        object::{Kind, ObjectKey, json::Json},
        observed::{Live, Summary, revision_secrets::stem},
        secret_values::SecretValues,
        text::{is_unsafe, one_line},
    },
};
use k8s_openapi::{ByteString, api::core::v1::Secret};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::time::timeout;

use crate::{
    client::{ApiError, Request, escape, found, read},
    cluster::Cluster,
};

/// A kubelet that does not answer must not hold up the rollback.
const PATIENCE: Duration = Duration::from_secs(3);
const KEY: &str = "logs";
const LINES: usize = 100;
/// With the planner's limit on pods, these keep the Secret under its 1 MiB.
const BYTES: usize = 8 << 10;
const LOGS_OF_A_POD: usize = 8;
const EVENTS: usize = 15;
/// Masking a shorter value would garble the log, and so give the value away.
const SHORTEST_SECRET: usize = 4;

#[derive(Serialize, Deserialize)]
pub struct Saved {
    pub object: String,
    pub node: String,
    pub events: Vec<String>,
    pub containers: Vec<Log>,
}

#[derive(Serialize, Deserialize)]
pub struct Log {
    pub container: String,
    /// Whether it is of the run before the last restart.
    pub previous: bool,
    /// Or why it could not be read.
    pub text: String,
}

fn name(uid: &str, at: &RevisionRef) -> String {
    stem(uid, at.number, &at.digest) + KEY
}

fn secrets(cluster: &Cluster) -> String {
    format!("/api/v1/namespaces/{}/secrets", escape(&cluster.namespace))
}

/// What was saved first stays.
pub(super) async fn save(
    cluster: &Cluster,
    owner: &Live,
    evidence: &Evidence,
    limit: impl FnOnce(Request) -> Request,
) -> Result<(), ApiError> {
    let saved = join_all(evidence.objects.iter().map(|live| gather(cluster, live))).await;
    let at = &evidence.revision;
    let secret = json!({
        "type": "holdfast.dev/logs",
        "immutable": true,
        "metadata": {
            "name": name(&owner.uid, at),
            "labels": {labels::REVISION_OF: owner.uid, labels::REVISION: at.number.to_string()},
            "ownerReferences": [owner.as_owner(false)],
        },
        "apiVersion": "v1",
        "kind": "Secret",
        "data": {KEY: ByteString(json!(saved).to_string().into())},
    });
    let request = limit(Request::post(secrets(cluster), &secret).accept(read::METADATA));
    match in_time(cluster.api.json(request)).await {
        Err(error) if error.code() != Some(409) => Err(error),
        _ => Ok(()),
    }
}

pub async fn load(
    cluster: &Cluster,
    uid: &str,
    at: &RevisionRef,
) -> anyhow::Result<Option<Vec<Saved>>> {
    let request = Request::get(format!("{}/{}", secrets(cluster), escape(&name(uid, at))));
    let Some(secret) = found(cluster.api.send::<Secret>(request).await)? else {
        return Ok(None);
    };
    let json = secret
        .body
        .data
        .unwrap_or_default()
        .remove(KEY)
        .unwrap_or_default();
    serde_json::from_slice(&json.0).map_err(|_| {
        anyhow::anyhow!(
            "the Secret with the logs of revision {} is damaged",
            at.number
        )
    })
}

async fn in_time<T>(request: impl Future<Output = Result<T, ApiError>>) -> Result<T, ApiError> {
    timeout(PATIENCE, request)
        .await
        .map_err(ApiError::no_answer)?
}

async fn gather(cluster: &Cluster, live: &Live) -> Saved {
    let (events, logs) = tokio::join!(in_time(events(cluster, live)), logs(cluster, live));
    let unread = |error| Log {
        container: String::new(),
        previous: false,
        text: format!("the pod cannot be read: {error}"),
    };
    let (containers, secret) =
        logs.unwrap_or_else(|error| (vec![unread(error)], SecretValues::default()));
    let events = events.unwrap_or_else(|error| vec![format!("the Events cannot be read: {error}")]);
    Saved {
        object: live.key.to_string(),
        node: live.pod().map(|it| it.node.clone()).unwrap_or_default(),
        events: events
            .iter()
            .map(|it| one_line(&secret.redact(it), 500))
            .collect(),
        containers,
    }
}

async fn events(cluster: &Cluster, live: &Live) -> Result<Vec<String>, ApiError> {
    let listing = read::list(&cluster.api, &cluster.discovery, &ListWatch::events(live)).await?;
    let mut events = Vec::from_iter(listing.objects.values());
    events.sort_by_key(|it| it.modified);
    let lines = events
        .iter()
        .skip(events.len().saturating_sub(EVENTS))
        .filter_map(|it| match &it.summary {
            Summary::Event(event) => Some(format!(
                "{} {} (x{}): {}",
                it.modified, event.reason, event.count, event.message
            )),
            _ => None,
        });
    Ok(lines.collect())
}

async fn get(cluster: &Cluster, key: &ObjectKey) -> Result<Option<FullObject>, ApiError> {
    in_time(read::get(
        &cluster.api,
        &cluster.discovery,
        &key.class().v1(),
        key,
    ))
    .await
}

async fn tail(
    cluster: &Cluster,
    path: &str,
    container: &str,
    previous: bool,
    secret: &SecretValues,
) -> Log {
    let request = Request::get(path)
        .accept("*/*")
        .query("container", container)
        .query("previous", &previous.to_string());
    let request = request
        .query("tailLines", &LINES.to_string())
        .query("limitBytes", "1048576");
    let text = match in_time(cluster.api.text(request)).await {
        Ok(text) => secret.redact(&text),
        Err(error) => format!("the log cannot be read: {error}"),
    };
    let start = text.ceil_char_boundary(text.len().saturating_sub(BYTES));
    Log {
        container: container.into(),
        previous,
        text: text[start..].replace(|c: char| is_unsafe(c) && !matches!(c, '\n' | '\t'), " "),
    }
}

/// Also returns the values of the Secrets that the pod uses, which the logs are rid of.
async fn logs(cluster: &Cluster, live: &Live) -> Result<(Vec<Log>, SecretValues), ApiError> {
    let Some(summary) = live.pod() else {
        return Ok(Default::default());
    };
    let used = summary.uses.iter().filter(|it| it.class() == Kind::Secret);
    let (pod, used) = tokio::join!(
        get(cluster, &live.key),
        join_all(Vec::from_iter(used.map(|key| get(cluster, key))))
    );
    let mut secret = SecretValues::default();
    for object in used {
        secret = object?
            .iter()
            .fold(secret, |all, it| all.and_those_of(&it.body));
    }
    let secret = secret.no_shorter_than(SHORTEST_SECRET);
    let pod = pod?.map(|it| it.body).unwrap_or_default();
    let mut statuses = Vec::from_iter(
        ["/status/initContainerStatuses", "/status/containerStatuses"]
            .iter()
            .flat_map(|it| pod.items(it)),
    );
    statuses.sort_by_key(|it| (it["ready"] == true, it.count("/restartCount") == 0));
    let runs = statuses.iter().flat_map(|it| {
        let has_run = [
            (true, it.at("/lastState/terminated").is_object()),
            (false, it.at("/state/waiting").is_null()),
        ];
        has_run
            .into_iter()
            .filter(|(_, has)| *has)
            .map(|(previous, _)| (it.text("/name"), previous))
    });
    let runs = Vec::from_iter(runs.take(LOGS_OF_A_POD));
    let path = cluster.discovery.path(&Kind::Pod.v1(), &live.key).await? + "/log";
    let logs = Vec::from_iter(
        runs.into_iter()
            .map(|(container, previous)| tail(cluster, &path, container, previous, &secret)),
    );
    Ok((join_all(logs).await, secret))
}
