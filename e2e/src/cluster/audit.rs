//! The apiserver's audit log: what really happened, whatever the operator says.
//!
//! It has every request but the apiserver's own and the nodes' heartbeats.

use std::{
    fs::File,
    io::{Read, Seek, SeekFrom},
    sync::atomic::{AtomicU64, Ordering},
};

use jiff::Timestamp;
use serde::Deserialize;

use super::{Cluster, OPERATOR_NAMESPACE};
use crate::eventually;

const BARRIER: &str = "/version?audit-barrier=";

/// A place in the audit log.
#[derive(Clone, Copy, Debug)]
pub struct Mark(u64);

/// One request. A watch is listed once, when it opens. Texts that do not apply are empty.
#[derive(Clone, Debug)]
pub struct AuditEvent {
    pub user: String,
    /// The user it acted as, if it impersonated one.
    pub impersonated: Option<String>,
    /// As RBAC knows it: an apply is a `patch`, with the code 201 if it created the object.
    pub verb: String,
    pub group: String,
    /// The plural, such as `serviceaccounts`.
    pub resource: String,
    pub subresource: String,
    pub namespace: String,
    pub name: String,
    pub uri: String,
    pub code: u16,
    pub dry_run: bool,
    pub received: Timestamp,
    pub answered: Timestamp,
}

impl AuditEvent {
    /// Whether it asked for a change, other than as a dry run.
    pub fn is_write(&self) -> bool {
        !self.dry_run
            && matches!(
                &*self.verb,
                "create" | "update" | "patch" | "delete" | "deletecollection"
            )
    }

    pub fn succeeded(&self) -> bool {
        (200..300).contains(&self.code)
    }

    /// Whether it has changed an add-on's object, as against an installer's own records.
    pub fn changed_add_on(&self) -> bool {
        self.is_write()
            && self.succeeded()
            && self.namespace != OPERATOR_NAMESPACE
            && !["installations", "events"].contains(&&*self.resource)
            && !self.resource.ends_with("reviews")
    }

    /// Whether it got 401 or 403. A 401 has no user.
    pub fn refused(&self) -> bool {
        matches!(self.code, 401 | 403)
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Line {
    stage: String,
    #[serde(rename = "requestURI")]
    uri: String,
    verb: String,
    user: User,
    impersonated_user: Option<User>,
    #[serde(default)]
    object_ref: ObjectRef,
    response_status: Option<ResponseStatus>,
    request_received_timestamp: Timestamp,
    stage_timestamp: Timestamp,
}

#[derive(Deserialize)]
struct User {
    #[serde(default)]
    username: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ObjectRef {
    api_group: String,
    resource: String,
    subresource: String,
    namespace: String,
    name: String,
}

#[derive(Deserialize)]
struct ResponseStatus {
    #[serde(default)]
    code: u16,
}

impl Line {
    fn into_event(self) -> Option<AuditEvent> {
        let code = self.response_status.map_or(0, |status| status.code);
        // A long request is logged twice, but a failed authentication only as started.
        let logged_at_start = self.verb == "watch" || code == 401;
        let wanted = (self.stage == "ResponseStarted") == logged_at_start;
        (wanted && !self.uri.starts_with(BARRIER)).then(|| AuditEvent {
            user: self.user.username,
            impersonated: self.impersonated_user.map(|user| user.username),
            verb: self.verb,
            group: self.object_ref.api_group,
            resource: self.object_ref.resource,
            subresource: self.object_ref.subresource,
            namespace: self.object_ref.namespace,
            name: self.object_ref.name,
            dry_run: self.uri.contains("dryRun="),
            uri: self.uri,
            code,
            received: self.request_received_timestamp,
            answered: self.stage_timestamp,
        })
    }
}

impl Cluster {
    /// The present end of the audit log.
    pub async fn mark(&self) -> Mark {
        let length = self
            .open_audit_log()
            .metadata()
            .expect("the audit log")
            .len();
        Mark(length + self.read_audit_log(length).await.len() as u64)
    }

    /// Every request so far.
    pub async fn audit(&self) -> Vec<AuditEvent> {
        self.audit_since(Mark(0)).await
    }

    /// The requests answered since `mark`.
    pub async fn audit_since(&self, mark: Mark) -> Vec<AuditEvent> {
        let text = self.read_audit_log(mark.0).await;
        let parse = |line| {
            serde_json::from_str::<Line>(line)
                .unwrap_or_else(|error| panic!("audit log: {error} in {line}"))
        };
        text.lines()
            .filter_map(|line| parse(line).into_event())
            .collect()
    }

    /// The log from `offset`, to the end of a line. A request may be logged just after it is
    /// answered, so this sends one more and reads until that shows.
    async fn read_audit_log(&self, offset: u64) -> String {
        static BARRIERS: AtomicU64 = AtomicU64::new(0);
        let barrier = format!("{BARRIER}{}.", BARRIERS.fetch_add(1, Ordering::Relaxed));
        let request = http::Request::get(&barrier)
            .body(Vec::new())
            .expect("a request");
        self.client()
            .request_text(request)
            .await
            .expect("the apiserver is up");
        eventually("the audit log to catch up", async || {
            let (mut file, mut bytes) = (self.open_audit_log(), Vec::new());
            file.seek(SeekFrom::Start(offset))
                .and_then(|_| file.read_to_end(&mut bytes))
                .expect("the audit log");
            let mut text = String::from_utf8(bytes).map_err(|error| error.to_string())?;
            text.truncate(text.rfind('\n').map_or(0, |end| end + 1));
            if text.contains(&barrier) {
                Ok(text)
            } else {
                Err(format!("no {barrier}"))
            }
        })
        .await
    }

    fn open_audit_log(&self) -> File {
        File::open(self.dir().join("audit.jsonl")).expect("the audit log")
    }
}
