//! The status as a fence between leaders (P1).
//!
//! A leader announces each batch of writes in the status, by compare-and-swap. So its successor knows
//! every write that can still be in flight, and voids it by changing the object's resourceVersion.
//! Once the successor's term is in the status, the old leader can announce no more.

use std::sync::Arc;

use futures::{StreamExt, stream};
use holdfast_crds::{InstallationStatus, Intent};
use holdfast_planner::{
    Refused, Write,
    model::{
        labels,
        object::{
            ObjectKey,
            json::{self, Json},
        },
        observed::Live,
    },
    target_of,
};
use serde_json::{Value, json};

use super::{WriteError, Writer};
use crate::client::{ApiError, Request, read};

/// A tombstone keeps its kind watched, so that the object is seen if it does arrive.
const TOMBSTONES: usize = 128;

pub fn key_of(intent: &Intent) -> ObjectKey {
    target_of(intent).1
}

impl Writer<'_> {
    /// The announced writes whose fate is unknown, whether they were ours or an earlier leader's.
    pub(super) fn open_intents(&self) -> impl Iterator<Item = &Intent> {
        self.stored
            .status
            .batch
            .iter()
            .filter(|intent| !self.memory.answered.contains(intent))
    }

    /// Voids what may be in flight, and then puts our term in the status.
    pub async fn take_over(&mut self) -> Result<(), WriteError> {
        let stored = self.stored.clone();
        self.term
            .yield_to_leader(stored.status.term, &stored.status.leader)?;
        let inherited = stored.status.term != 0 && stored.status.term != self.term.number();
        if inherited {
            self.memory.answered.clear();
        }

        // The earlier leader may have had its answer, and closed the intent, before our term was in.
        if self.memory.has_unfenced() {
            let keys: Vec<_> = self.open_intents().map(key_of).collect();
            self.memory.unfenced.retain(|key, _| keys.contains(key));
        }

        let is_due = |intent: &&Intent| {
            self.memory
                .unfenced
                .get(&key_of(intent))
                .is_none_or(|r| r.due)
        };
        let open: Vec<_> = self
            .open_intents()
            .filter(|i| i.resource_version.is_some())
            .filter(is_due)
            .cloned()
            .collect();
        let voids: Vec<_> = open.iter().map(|intent| self.void(intent)).collect();
        let results: Vec<_> = stream::iter(voids).buffered(super::AT_ONCE).collect().await;
        for (intent, result) in open.into_iter().zip(results) {
            let key = key_of(&intent);
            match result {
                Ok(()) => {
                    self.memory.unfenced.remove(&key);
                    self.memory.answered.push(intent);
                }
                Err(WriteError::Api(error)) => {
                    tracing::info!(object = %key, %error, "cannot void a write that may be in flight");
                    let refusal = super::refusal(&error, &Default::default());
                    self.memory.unfenced.insert(
                        key,
                        Refused {
                            refusal,
                            times: 1,
                            due: false,
                        },
                    );
                }
                Err(other) => return Err(other),
            }
        }

        let creates = self
            .open_intents()
            .any(|intent| intent.resource_version.is_none());
        if inherited || creates {
            self.announce(&stored.status, &[]).await?;
        }
        Ok(())
    }

    /// This is done with the operator's own rights, so that no account's lack of them opens the fence.
    async fn void(&self, intent: &Intent) -> Result<(), WriteError> {
        let (cluster, (kind, key)) = (self.cluster, target_of(intent));
        let Some(full) = read::get(&cluster.api, &cluster.discovery, &kind, &key).await? else {
            return Ok(());
        };
        let live = full.live;
        self.term.yield_to(live.term())?;
        cluster.cache.learn(&live);
        if Some(&live.version) != intent.resource_version.as_ref() {
            return Ok(());
        }
        let stamp =
            json!({labels::TERM: self.term.number().to_string(), labels::VOIDED: live.version});
        let patch = json!({"metadata": {"resourceVersion": live.version, "labels": stamp}});
        let request = Request::merge(cluster.discovery.path(&kind, &key).await?, &patch);
        match cluster.api.json(self.term.limit(request)).await {
            Ok(stamped) if stamped.text("/metadata/resourceVersion") == live.version => {
                Err(ApiError::NoAnswer("admission has removed the stamp".into()).into())
            }
            Ok(stamped) => {
                tracing::info!(object = %key, "voided a write that may be in flight");
                cluster.metrics.fenced();
                cluster.cache.learn(&Arc::new(Live::read(&kind, &stamped)));
                Ok(())
            }
            Err(error) if matches!(error.code(), Some(404 | 409)) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    /// Stores `status`, with our term and the writes that are about to be made.
    pub(super) async fn announce(
        &mut self,
        status: &InstallationStatus,
        writes: &[Write],
    ) -> Result<(), WriteError> {
        let mut next = status.clone();
        (next.term, next.leader) = (self.term.number(), self.term.holder().into());
        next.operator_version = env!("CARGO_PKG_VERSION").into();
        let (creates, open): (Vec<_>, Vec<_>) = self
            .open_intents()
            .cloned()
            .partition(|i| i.resource_version.is_none());
        next.batch = open
            .into_iter()
            .chain(writes.iter().map(Write::intent))
            .collect();
        next.tombstones = self.stored.status.tombstones.clone();
        next.tombstones.retain(|known| !creates.contains(known));
        next.tombstones.extend(creates);
        next.tombstones
            .drain(..next.tombstones.len().saturating_sub(TOMBSTONES));

        // Writes need the compare-and-swap even if it changes nothing.
        if next != self.stored.status || !writes.is_empty() {
            // A field that only a newer operator knows is in neither, and stays.
            let patch = json::merge_patch(&json!(self.stored.status), &json!(next));
            self.patch_installation("/status", json!({"status": patch}))
                .await?;
        }
        self.memory.answered.clear();
        Ok(())
    }

    pub async fn set_finalizer(&mut self, wanted: bool) -> Result<(), WriteError> {
        let mut finalizers = self.stored.finalizers.clone();
        if finalizers.iter().any(|name| name == labels::FINALIZER) == wanted {
            return Ok(());
        }
        finalizers.retain(|name| name != labels::FINALIZER);
        finalizers.extend(wanted.then(|| labels::FINALIZER.into()));
        self.patch_installation("", json!({"metadata": {"finalizers": finalizers}}))
            .await
    }

    async fn patch_installation(
        &mut self,
        subresource: &str,
        mut patch: Value,
    ) -> Result<(), WriteError> {
        let (cluster, seen) = (self.cluster, self.installation.clone());
        let kind = seen.kind_ref();
        patch.set("/metadata/resourceVersion", seen.version.as_str());
        let path = cluster.discovery.path(&kind, &seen.key).await? + subresource;
        let result = cluster
            .api
            .json(self.term.limit(Request::merge(path, &patch)))
            .await;
        self.term.check()?;
        match result {
            Ok(reply) => {
                self.installation = Arc::new(Live::read(&kind, &reply));
                self.stored = self
                    .installation
                    .installation()
                    .cloned()
                    .ok_or(WriteError::Changed)?;
                cluster.cache.learn(&self.installation);
                Ok(())
            }
            Err(error) if error.code() == Some(409) => {
                let now = read::get(&cluster.api, &cluster.discovery, &kind, &seen.key).await?;
                now.iter().for_each(|full| cluster.cache.learn(&full.live));
                Err(WriteError::Changed)
            }
            Err(error) => Err(error.into()),
        }
    }
}
