//! The questions that no watch answers, and the requests that do.

use std::sync::Arc;

use holdfast_crds::{KindRef, RevisionRef};
use holdfast_planner::{
    Action, Age, Blocker, FullObject, ListWatch, PrometheusQuery, Right, Write,
    model::{
        digest::Digest,
        object::{Kind, ObjectKey, json::Json},
        observed::{Cause, Live, Objects, Refusal, is_conversion_failure},
        revision::Revision,
    },
};
use serde_json::json;

use crate::{
    client::{Api, ApiError, Request, read},
    cluster::Cluster,
    leadership::Replica,
    writer::{self, Store},
};

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Query {
    Api(String),
    List(ListWatch, Age),
    Object(KindRef, ObjectKey, Age),
    NamespacedKinds,
    Any(KindRef),
    DryRun(Digest),
    Allowed(Right),
    Prometheus(PrometheusQuery, Age),
    Revision(RevisionRef),
    Revisions,
    Replica,
}

#[derive(Clone)]
pub enum Answer {
    Objects(Objects),
    Object(Option<FullObject>),
    Yes(bool),
    Samples(Result<Vec<f64>, String>),
    DryRun(Result<Vec<String>, Refusal>),
    Revision(Arc<Revision>),
    Revisions(Vec<Arc<Revision>>),
    Kinds(Vec<KindRef>),
}

impl Query {
    pub fn subject(&self) -> String {
        match self {
            Self::Api(version) => version.clone(),
            Self::List(ListWatch { kind, .. }, _) | Self::Any(kind) => kind.kind.clone(),
            Self::Object(_, key, _) => key.to_string(),
            Self::Revision(at) => format!("revision {}", at.number),
            Self::DryRun(_) | Self::Allowed(_) => "the preflight".into(),
            Self::Prometheus(..) => "a check".into(),
            Self::Revisions => "the stored revisions".into(),
            Self::NamespacedKinds => "the kinds of the cluster".into(),
            Self::Replica => "the operator's own pod".into(),
        }
    }

    /// Whether its answer is good for one plan only.
    pub fn must_be_fresh(&self) -> bool {
        matches!(
            self,
            Self::List(_, Age::Fresh) | Self::Object(.., Age::Fresh) | Self::Replica
        )
    }
}

/// The apiserver's no is an answer, and is reported. Its silence or trouble ends the reconcile.
pub async fn fetch(
    cluster: &Cluster,
    installation: &Live,
    query: &Query,
    write: Option<Write>,
) -> Result<Result<Answer, Blocker>, ApiError> {
    let (api, discovery) = (&cluster.api, &cluster.discovery);
    let account = installation
        .installation()
        .and_then(|stored| stored.spec.as_ref().ok()?.service_account.as_ref());
    let any = |api_version: &str| KindRef {
        api_version: api_version.into(),
        kind: "the kinds".into(),
    };
    let (kind, result) = match (query, write) {
        (Query::Api(version), _) => (
            any(version),
            discovery.refresh(version).await.map(|()| Answer::Yes(true)),
        ),
        (Query::List(list_watch, age), _) => {
            let listing = match age {
                Age::Cached(_) => read::list_cached(api, discovery, list_watch).await,
                _ => read::list(api, discovery, list_watch).await,
            };
            (
                list_watch.kind.clone(),
                listing.map(|listing| Answer::Objects(Arc::new(listing.objects))),
            )
        }
        (Query::Object(kind, key, _), _) => {
            let full = read::get(api, discovery, kind, key).await;
            full.iter()
                .flatten()
                .for_each(|full| cluster.cache.learn(&full.live));
            (kind.clone(), full.map(Answer::Object))
        }
        (Query::Any(kind), _) => (
            kind.clone(),
            has_objects(cluster, kind).await.map(Answer::Yes),
        ),
        (Query::DryRun(_), Some(write)) => {
            return dry_run(cluster, &api.acting_as(account), &write)
                .await
                .map(|v| Ok(Answer::DryRun(v)));
        }
        (Query::DryRun(_), None) => unreachable!("a dry run is asked for with its write"),
        (Query::Prometheus(query, _), _) => {
            return Ok(Ok(Answer::Samples(super::prometheus::ask(query).await)));
        }
        (Query::Allowed(right), _) => (
            any("authorization.k8s.io/v1"),
            is_allowed(&api.acting_as(account), right)
                .await
                .map(Answer::Yes),
        ),
        (Query::Revision(at), _) => match Store::of(cluster).load(&installation.uid, at).await {
            Ok(loaded) => return Ok(loaded.map(|revision| Answer::Revision(Arc::new(revision)))),
            Err(error) => (Kind::Secret.v1(), Err(error)),
        },
        (Query::Revisions, _) => (
            Kind::Secret.v1(),
            (Store::of(cluster).load_all(&installation.uid).await).map(Answer::Revisions),
        ),
        (Query::NamespacedKinds, _) => (
            any("the cluster"),
            discovery.namespaced_kinds().await.map(Answer::Kinds),
        ),
        (Query::Replica, _) => (
            Kind::Pod.v1(),
            Replica::of(cluster)
                .state()
                .await
                .map(|s| Answer::Yes(s.current)),
        ),
    };
    match result {
        Ok(answer) => Ok(Ok(answer)),
        Err(error) => {
            match error.code() {
                Some(500) if is_conversion_failure(&error.to_string()) => Ok(Err(
                    Blocker::unreadable("read", &kind, 503, error.to_string()),
                )),
                // Only an API with a group can be an aggregated one, and be down by itself.
                Some(code @ 503) if matches!(query, Query::Api(version) if version.contains('.')) => {
                    Ok(Err(Blocker::unreadable(
                        "read",
                        &kind,
                        code,
                        error.to_string(),
                    )))
                }
                Some(code @ (400 | 403 | 404 | 405)) => Ok(Err(Blocker::unreadable(
                    "read",
                    &kind,
                    code,
                    error.to_string(),
                ))),
                _ => Err(error),
            }
        }
    }
}

async fn has_objects(cluster: &Cluster, kind: &KindRef) -> Result<bool, ApiError> {
    let request = read::select(
        &cluster.discovery,
        &ListWatch::labelled(kind.clone(), ""),
        read::METADATA_LIST,
    )
    .await?;
    Ok(!cluster
        .api
        .json(request.query("limit", "1"))
        .await?
        .items("/items")
        .is_empty())
}

async fn is_allowed(api: &Api, right: &Right) -> Result<bool, ApiError> {
    let Right {
        verb,
        group,
        resource,
        namespace,
        name,
    } = right;
    let attributes = json!({"verb": verb, "group": group, "resource": resource, "namespace": namespace, "name": name});
    let path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";
    let review = api
        .json(Request::post(
            path.into(),
            &json!({"spec": {"resourceAttributes": attributes}}),
        ))
        .await?;
    Ok(review.at("/status/allowed") == true)
}

async fn dry_run(
    cluster: &Cluster,
    api: &Api,
    write: &Write,
) -> Result<Result<Vec<String>, Refusal>, ApiError> {
    let mut body = match &write.action {
        Action::CreateHelper(manifest) => manifest.body().clone(),
        Action::Merge(patch, _) => patch.clone(),
        Action::Evict(_) => writer::eviction(write),
        _ => write
            .desired()
            .map(|desired| desired.body())
            .unwrap_or_default(),
    };
    let request = async {
        let (discovery, kind) = (&cluster.discovery, &write.kind);
        let request = match write.action {
            // As a controller creates its pods.
            Action::CreateHelper(_) => Request::post(
                discovery.collection(kind, &write.key.namespace).await?,
                &body,
            ),
            Action::Evict(_) => {
                Request::post(discovery.path(kind, &write.key).await? + "/eviction", &body)
            }
            Action::Merge(..) => Request::merge(discovery.path(kind, &write.key).await?, &body)
                .query("fieldValidation", "Strict"),
            _ => {
                if write.precondition().is_none() {
                    body.set("/metadata/resourceVersion", writer::CREATE_ONLY);
                }
                Request::apply(discovery.path(kind, &write.key).await?, &body)
            }
        };
        api.send::<serde::de::IgnoredAny>(request.accept(read::METADATA).query("dryRun", "All"))
            .await
    };
    match request.await {
        Ok(reply) => Ok(Ok(writer::redacted(
            &reply.warnings,
            &write.secret_values(&body),
        ))),
        Err(error) => match writer::refusal(&error, &write.secret_values(&body)) {
            // An apiserver in trouble has not said that the check cannot be made.
            refusal
                if refusal.cause == Cause::Later
                    && error.code().is_none_or(|c| c == 401 || c >= 429) =>
            {
                Err(error)
            }
            refusal => Ok(Err(refusal)),
        },
    }
}
