//! The only code that changes an add-on's objects. It cannot be built without a [`Term`] (P1).
//!
//! Each write is announced in the status first, carries the UID and resourceVersion that it was
//! planned from, and is sent once.

mod fence;
mod generate;
pub mod logs;
mod memory;
mod store;

use std::sync::Arc;

use futures::{StreamExt, stream};
use holdfast_crds::{InstallationStatus, RevisionRecord, RevisionRef};
use holdfast_planner::{
    Action, Evidence, ListWatch, Write,
    model::{
        labels,
        object::json::Json,
        observed::{Cause, Live, Refusal, Stored},
        revision::Revision,
        secret_values::SecretValues,
    },
};
use serde_json::{Value, json};

use crate::{
    client::{ApiError, Reply, Request, read},
    cluster::Cluster,
    leadership::{Deposed, Term},
};

pub use memory::Memory;
pub use store::Store;

/// No object has this resourceVersion, so an apply that states it can only create.
pub const CREATE_ONLY: &str = "1";
/// The most writes that are announced together, which keeps the status small.
const BATCH: usize = 64;
pub const AT_ONCE: usize = 16;

#[derive(Debug, thiserror::Error)]
pub enum WriteError {
    #[error(transparent)]
    Deposed(#[from] Deposed),
    /// The Installation is no longer the one that the plan was made from.
    #[error("the Installation has changed")]
    Changed,
    #[error(transparent)]
    Api(#[from] ApiError),
}

/// Writes for one Installation, from one reading of it.
pub struct Writer<'a> {
    term: &'a Term,
    cluster: &'a Cluster,
    memory: &'a mut Memory,
    installation: Arc<Live>,
    stored: Arc<Stored>,
}

/// What a write that got through has left.
struct Written {
    live: Option<Arc<Live>>,
    warnings: Vec<String>,
}

struct Failure {
    refusal: Refusal,
    /// Whether it is certain that the write has not been made, and will not be.
    definite: bool,
    code: Option<u16>,
}

impl<'a> Writer<'a> {
    pub fn new(
        term: &'a Term,
        cluster: &'a Cluster,
        memory: &'a mut Memory,
        installation: Arc<Live>,
    ) -> Result<Self, WriteError> {
        let stored = installation
            .installation()
            .cloned()
            .ok_or(WriteError::Changed)?;
        Ok(Self {
            term,
            cluster,
            memory,
            installation,
            stored,
        })
    }

    /// The Installation as our last write has left it.
    pub fn installation(&self) -> (Arc<Live>, Arc<Stored>) {
        (self.installation.clone(), self.stored.clone())
    }

    /// With `again`, what is left of the revision's Secrets makes way first.
    pub async fn record(
        &self,
        at: &RevisionRef,
        revision: Arc<Revision>,
        again: bool,
    ) -> Result<(), WriteError> {
        self.term.check()?;
        let (store, owner) = (Store::of(self.cluster), &self.installation);
        if again {
            tracing::warn!(
                revision = at.number,
                "its Secrets have been deleted, and are stored again"
            );
            store.discard(&owner.uid, at).await?;
        }
        for secret in store.save(owner, at, revision).await? {
            self.cluster.cache.learn(&Arc::new(secret));
        }
        Ok(())
    }

    /// Logs that cannot be saved are no reason to put off a rollback.
    pub async fn save_logs(&self, evidence: &Evidence) {
        let saved = logs::save(self.cluster, &self.installation, evidence, |it| {
            self.term.limit(it)
        })
        .await;
        if let Err(error) = saved {
            tracing::warn!(revision = evidence.revision.number, %error, "its logs cannot be saved");
        }
    }

    /// Stores the status and makes the writes. `stored` is called between the two.
    pub async fn commit(
        &mut self,
        status: &InstallationStatus,
        writes: &[Write],
        stored: impl FnOnce(&Live),
    ) -> Result<(), WriteError> {
        let before = self.stored.clone();
        let mut batches = writes.chunks(BATCH);
        let first = batches.next().unwrap_or_default();
        self.announce(status, first).await?;
        self.memory.results = Default::default();
        stored(&self.installation);

        self.write_all(first).await?;
        for batch in batches {
            // Otherwise the unanswered would pile up in the status. They are voided first.
            if self
                .open_intents()
                .any(|intent| !self.memory.unfenced.contains_key(&fence::key_of(intent)))
            {
                break;
            }
            self.announce(status, batch).await?;
            self.write_all(batch).await?;
        }

        let unlisted =
            |old: &RevisionRecord| !status.revisions.iter().any(|r| r.number == old.number);
        if before.status.revisions.iter().any(unlisted) {
            self.term.check()?;
            Store::of(self.cluster)
                .collect(&self.installation.uid, &status.revisions)
                .await?;
        }
        Ok(())
    }

    async fn write_all(&mut self, batch: &[Write]) -> Result<(), WriteError> {
        let this = &*self;
        let sends: Vec<_> = batch.iter().map(|write| this.write(write)).collect();
        let results: Vec<_> = stream::iter(sends).buffered(AT_ONCE).collect().await;
        for (write, result) in batch.iter().zip(results) {
            let (undid, result) = result?;
            self.note(write, undid, result).await?;
        }
        Ok(())
    }

    /// Also returns the manager whose change it undoes.
    async fn write(
        &self,
        write: &Write,
    ) -> Result<(Option<String>, Result<Written, Failure>), Deposed> {
        let seen = self.cluster.cache.peek(
            &ListWatch::labelled(write.kind.clone(), labels::INSTALLATION),
            &write.key,
        );
        self.term
            .yield_to(write.precondition().map_or(0, |seen| seen.term))?;
        let undid = match write.action {
            Action::Create(_) => Some("something that deletes it".into()),
            // It may be another Installation's patch, or be of an object that carries no label.
            Action::Merge(..) => seen
                .and_then(|seen| seen.other_manager.clone())
                .or(Some("another writer".into())),
            _ => seen.and_then(|seen| seen.other_manager.clone()),
        };
        let undid = undid.filter(|_| write.repair);
        let body = match self.body(write) {
            Ok(body) => body,
            Err(error) => {
                let refusal = Refusal {
                    cause: Cause::Invalid,
                    message: error.to_string(),
                };
                return Ok((
                    None,
                    Err(Failure {
                        refusal,
                        definite: true,
                        code: None,
                    }),
                ));
            }
        };
        let result = self.send(write, &body).await.map_err(|error| {
            let (refusal, code) = (refusal(&error, &write.secret_values(&body)), error.code());
            let definite =
                refusal.cause != Cause::Later || code.is_some_and(|code| code < 500 && code != 408);
            Failure {
                refusal,
                definite,
                code,
            }
        });
        Ok((undid, result))
    }

    fn body(&self, write: &Write) -> anyhow::Result<Value> {
        let mut body = match &write.action {
            Action::Create(desired) | Action::Apply(desired, _) => desired.body(),
            Action::CreateHelper(manifest) => manifest.body().clone(),
            Action::Generate(secret) => generate::secret(
                &self.installation.key.name,
                &write.key,
                secret,
                self.cluster.api.now(),
            )?,
            Action::Merge(patch, _) | Action::MergeStatus(patch, _) => patch.clone(),
            Action::Delete(cascade, _) => json!({"propagationPolicy": format!("{cascade:?}")}),
            Action::Evict(_) => return Ok(eviction(write)),
        };
        let place = if matches!(write.action, Action::Delete(..)) {
            "/preconditions"
        } else {
            "/metadata"
        };
        let seen = write.precondition();
        body.set(
            &format!("{place}/resourceVersion"),
            seen.map_or(CREATE_ONLY, |seen| &seen.version),
        );
        if let Some(seen) = seen {
            body.set(&format!("{place}/uid"), seen.uid.as_str());
        }
        Ok(body)
    }

    async fn send(&self, write: &Write, body: &Value) -> Result<Written, ApiError> {
        let path = self.cluster.discovery.path(&write.kind, &write.key).await?;
        let request = match write.action {
            Action::Merge(..) => Request::merge(path, body),
            Action::MergeStatus(..) => Request::merge(path + "/status", body),
            Action::Delete(..) => Request::delete(path, body),
            Action::Evict(_) => Request::post(path + "/eviction", body),
            _ => Request::apply(path, body),
        };
        let account = self
            .stored
            .spec
            .as_ref()
            .ok()
            .and_then(|spec| spec.service_account.as_ref());
        let api = self.cluster.api.acting_as(account);
        let Reply {
            body: reply,
            warnings,
        } = api.send::<Value>(self.term.limit(request)).await?;
        let live = match &write.action {
            Action::Delete(_, seen) | Action::Evict(seen) => {
                self.cluster.cache.learn_of_deletion(&write.key, &seen.uid);
                None
            }
            _ => Some(Arc::new(Live::read(&write.kind, &reply))),
        };
        live.iter().for_each(|live| self.cluster.cache.learn(live));
        Ok(Written {
            live,
            warnings: redacted(&warnings, &write.secret_values(body)),
        })
    }

    async fn note(
        &mut self,
        write: &Write,
        undid: Option<String>,
        result: Result<Written, Failure>,
    ) -> Result<(), WriteError> {
        let (object, verb) = (&write.key, write.verb());
        if result.as_ref().err().is_none_or(|failure| failure.definite) {
            self.memory.answered.push(write.intent());
        }
        let failure = match result {
            Ok(Written { live, warnings }) => {
                tracing::info!(%object, verb, repair = write.repair, "wrote");
                if let Some((desired, live)) = write.desired().zip(live) {
                    self.memory
                        .results
                        .fingerprints
                        .insert(desired.fingerprint(&live));
                    // A DaemonSet that is being rolled may have an earlier revision's template.
                    self.memory.results.warnings.extend(
                        warnings
                            .iter()
                            .filter(|_| !desired.rolling)
                            .map(|w| format!("{object}: {w}")),
                    );
                }
                if write.repair {
                    self.cluster.metrics.repaired(&self.installation.key.name);
                }
                self.memory
                    .note_success(write, undid, self.cluster.api.now());
                return Ok(());
            }
            Err(failure) => failure,
        };
        self.term.check()?;
        let overtaken = failure.refusal.cause == Cause::Conflict || failure.code == Some(404);
        if let Some(seen) = write.precondition().filter(|_| overtaken) {
            let now = read::get(
                &self.cluster.api,
                &self.cluster.discovery,
                &write.kind,
                object,
            )
            .await?;
            match now.as_ref().map(|full| &full.live) {
                Some(live) => self.cluster.cache.learn(live),
                None => self.cluster.cache.learn_of_deletion(object, &seen.uid),
            }
            if now.is_none_or(|full| full.live.version != seen.version) {
                tracing::debug!(%object, verb, "the object has changed since the plan");
                return Ok(());
            }
        }
        tracing::info!(%object, verb, "not written: {}", failure.refusal.message);
        self.memory.note_refusal(write, failure.refusal);
        Ok(())
    }
}

pub fn eviction(write: &Write) -> Value {
    let seen = write
        .precondition()
        .map(|it| json!({"uid": it.uid, "resourceVersion": it.version}));
    json!({
    "apiVersion": "policy/v1", "kind": "Eviction",
    "metadata": {"namespace": write.key.namespace, "name": write.key.name},
    "deleteOptions": {"preconditions": seen},
    })
}

pub fn refusal(error: &ApiError, secret: &SecretValues) -> Refusal {
    match error {
        ApiError::Status(status) => Refusal::read(status, secret),
        ApiError::NoAnswer(_) => Refusal::later(error.to_string()),
    }
}

pub fn redacted(warnings: &[String], secret: &SecretValues) -> Vec<String> {
    warnings.iter().map(|it| secret.redact(it)).collect()
}
