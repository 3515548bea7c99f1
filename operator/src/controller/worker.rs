//! Reconciles one Installation: takes it over, plans, and carries the plan out.

mod schedule;

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use holdfast_crds::EventMark;
use holdfast_planner::{
    Blocker, ListWatch, Plan, Reason, Wanted, World, Write,
    model::{object::Kind, observed::Live},
};
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::{sync::Notify, time::Instant};

use super::{
    Context,
    input::{Basis, Loader},
};
use crate::{
    controller::Observer,
    leadership::Term,
    report::events,
    writer::{Memory, WriteError, Writer},
};
use schedule::BackOff;

/// The pods of a large rollout change without a break, and planning for each would take a whole core.
const LONGEST_PAUSE: Duration = Duration::from_millis(100);

pub struct Worker {
    context: Arc<Context>,
    term: Term,
    name: String,
    uid: String,
    peers: Arc<Mutex<BTreeSet<String>>>,
    observer: Observer,
    memory: Memory,
    loader: Loader,
    retry: BackOff,
    /// The newest Event that has been seen to.
    event: Option<EventMark>,
    /// Why the last revision could not be stored, until the next retry.
    unstored: Option<Wanted>,
}

/// When to reconcile next if no watch event comes first.
#[derive(Default)]
struct Requeue {
    wake: Option<Timestamp>,
    retry: bool,
    /// How long to wait first, so that one plan takes in several watch events.
    pause: Option<Duration>,
}

impl Worker {
    pub fn new(
        context: Arc<Context>,
        term: Term,
        name: &str,
        uid: &str,
        wake: Arc<Notify>,
        peers: Arc<Mutex<BTreeSet<String>>>,
    ) -> Self {
        Self {
            observer: Observer::new(context.cluster.clone(), name, wake),
            context,
            term,
            name: name.into(),
            uid: uid.into(),
            peers,
            memory: Memory::default(),
            loader: Loader::new(),
            event: None,
            unstored: None,
            retry: BackOff::default(),
        }
    }

    /// Plans and writes until a plan has no more writes.
    async fn reconcile(&mut self) -> Result<Requeue, WriteError> {
        loop {
            self.context.health.working(&self.name);
            let key = Kind::Installation.key("", &self.name);
            let installation = self
                .context
                .cluster
                .cache
                .peek(&ListWatch::all(Kind::Installation), &key);
            let Some(installation) = installation.filter(|live| live.uid == self.uid) else {
                return Ok(Requeue::default());
            };
            let installation = self.take_over(installation).await?;
            let began = Instant::now();
            let (cluster, mut plan) = (
                self.context.cluster.clone(),
                self.plan(&installation).await?,
            );
            let mut _counting = None;
            if plan.writes.iter().any(Write::takes_a_node) {
                _counting = Some(cluster.drains.lock().await);
                plan = self.plan(&installation).await?;
            }
            let requeue = Requeue {
                wake: plan.wake,
                retry: plan.retry,
                pause: (plan.can_wait).then(|| LONGEST_PAUSE.min(4 * began.elapsed())),
            };
            let done = plan.writes.is_empty();
            let is_at_rest = installation
                .installation()
                .is_some_and(|it| it.status.rollout.is_none());
            let rolls = plan.status.rollout.is_some();
            self.carry_out(installation, plan).await?;
            if done {
                let peers = self.observer.release_unused(rolls);
                if is_at_rest {
                    self.observer.compact_revisions();
                    self.share_the_stored_revision();
                }
                // One of them may have changed between the plan and now, with nobody to tell us.
                if std::mem::replace(&mut *self.peers.lock(), peers.clone()) != peers {
                    self.observer.changed.notify_one();
                }
                return Ok(requeue);
            }
        }
    }

    /// A rendering that is already stored shares the stored objects, which halves the memory.
    fn share_the_stored_revision(&mut self) {
        if let Ok(wanted) = &mut self.loader.input.wanted
            && let Some(stored) = self.observer.stored(wanted.digest)
        {
            *wanted = stored.clone();
        }
    }

    async fn take_over(&mut self, installation: Arc<Live>) -> Result<Arc<Live>, WriteError> {
        let cluster = &self.context.cluster;
        let mut writer = Writer::new(&self.term, cluster, &mut self.memory, installation)?;
        writer.take_over().await?;
        let (installation, stored) = writer.installation();
        cluster.metrics.observe(&self.name, &stored);
        // The last leader has decided on this Event, or we have and the reply was lost.
        if self.event != stored.status.ledger.event {
            self.event.clone_from(&stored.status.ledger.event);
            events::make_up(&cluster.api, &installation);
        }
        Ok(installation)
    }

    async fn plan(&mut self, installation: &Live) -> Result<Plan, WriteError> {
        let stored = installation.installation().ok_or(WriteError::Changed)?;
        let basis = |facts: &dyn holdfast_planner::Facts| Basis::of(installation, stored, facts);
        let now = self
            .observer
            .answer(installation, &self.memory, basis)
            .await?;
        if !installation.deleting
            && self
                .loader
                .refresh(&self.context, installation, now, &self.observer)
                .await
        {
            self.retry = BackOff::default();
            self.memory.retry();
            self.unstored = None;
            self.observer.retry();
        }
        self.share_the_stored_revision();

        let (input, results, api) = (
            &self.loader.input,
            &self.memory.results,
            &self.context.cluster.api,
        );
        let wanted = self.unstored.as_ref().unwrap_or(&input.wanted);
        let decide = |facts: &dyn holdfast_planner::Facts| {
            basis(facts)?;
            holdfast_planner::plan(&World {
                installation,
                stored,
                wanted,
                notes: &input.notes,
                operator_namespace: &self.context.cluster.namespace,
                results,
                facts,
                now: api.now(),
            })
        };
        Ok(self
            .observer
            .answer(installation, &self.memory, decide)
            .await?)
    }

    async fn carry_out(&mut self, installation: Arc<Live>, plan: Plan) -> Result<(), WriteError> {
        let cluster = &self.context.cluster;
        if plan.record.is_empty() {
            cluster.claims.keep(&self.name, &plan.claim);
        } else if !cluster.claims.claim_all(&self.name, &plan.claim) {
            return Err(WriteError::Changed);
        }
        let leaving = installation.deleting && !plan.finalizer;
        let mut writer = Writer::new(&self.term, cluster, &mut self.memory, installation)?;
        if plan.finalizer {
            writer.set_finalizer(true).await?;
        }
        // What cannot be stored holds up the upgrade until the next retry, and no repair.
        let lost = plan.restore.into_iter().filter(|_| self.unstored.is_none());
        let lost = Vec::from_iter(lost.map(|it| (it, true)));
        for ((at, revision), again) in lost
            .into_iter()
            .chain(plan.record.into_iter().map(|it| (it, false)))
        {
            if let Err(error) = writer.record(&at, revision.clone(), again).await {
                if let WriteError::Api(refusal) = &error
                    && refusal.is_refusal()
                {
                    let finding = format!("revision {} cannot be stored: {refusal}", at.number);
                    self.unstored = Some(Err(Blocker::Preflight(vec![finding])));
                }
                return Err(error);
            }
            self.observer.know(at, revision);
        }
        if let Some(evidence) = &plan.evidence {
            writer.save_logs(evidence).await;
        }
        if !leaving && !plan.can_wait {
            let report = |now: &Live| report(&self.context, &mut self.event, now);
            let committed = writer.commit(&plan.status, &plan.writes, report).await;
            self.observer.forget(&plan.writes);
            committed?;
            for notice in &plan.notices {
                events::warn(
                    &cluster.api,
                    &writer.installation().0,
                    Reason::ChangeReverted,
                    notice,
                );
            }
        }
        if !plan.finalizer && plan.writes.is_empty() {
            writer.set_finalizer(false).await?;
        }
        Ok(())
    }
}

fn report(context: &Context, event: &mut Option<EventMark>, installation: &Live) {
    let Some(stored) = installation.installation() else {
        return;
    };
    context
        .cluster
        .metrics
        .observe(&installation.key.name, stored);
    if stored.status.ledger.event != *event {
        event.clone_from(&stored.status.ledger.event);
        if let Some(ready) = stored.condition("Ready") {
            tracing::info!(reason = ready.reason, "{}", ready.message);
        }
        events::send(&context.cluster.api, installation);
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.context.cluster.claims.keep(&self.name, &[]);
        self.context.cluster.metrics.forget(&self.name);
        self.context.health.idle(&self.name);
    }
}
