//! Who leads, and in which term.
//!
//! `kube-leader-election` nominates, renews and steps down. Its writes are unconditional, so it can
//! nominate two replicas at once, and it trusts wall clocks. So a nominee only leads once it has raised
//! the term on the Lease by compare-and-swap, and a Lease expires by this replica's monotonic clock.

mod replica;
mod term;

use std::{
    sync::{
        Arc,
        atomic::{AtomicI64, Ordering},
    },
    time::Duration,
};

use futures::StreamExt;
use holdfast_planner::model::labels::{self, LEASE};
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use kube::{ResourceExt, runtime::watcher};
use kube_leader_election::{LeaseLock, LeaseLockParams, LeaseLockResult};
use serde_json::json;
use tokio::{
    sync::watch,
    time::{Instant, sleep, sleep_until, timeout},
};
use tokio_util::task::AbortOnDropHandle;

use crate::{
    client::{Request, escape, found},
    cluster::Cluster,
    report::Health,
};

pub use replica::Replica;
pub use term::{Deposed, Term};

const RETRY: Duration = Duration::from_millis(500);

pub struct Election {
    cluster: Arc<Cluster>,
    health: Arc<Health>,
    lock: LeaseLock,
    path: String,
    identity: String,
    duration: Duration,
    /// The highest term that this replica has seen anywhere.
    highest: Arc<AtomicI64>,
    /// The Lease as a watch last showed it, which is only ever a reason to look.
    hints: watch::Receiver<Option<Lease>>,
    /// Whether a replica of a newer pod template stands ready to lead.
    outdated: watch::Receiver<bool>,
    /// The resourceVersion that the Lease last had, and when it is free if it keeps that one.
    sighting: Option<(String, Instant)>,
    /// How many terms in a row have ended on finding a later one in an Installation.
    overtaken: u32,
    _watches: [AbortOnDropHandle<()>; 2],
}

impl Election {
    pub fn new(
        cluster: Arc<Cluster>,
        health: Arc<Health>,
        duration: Duration,
    ) -> anyhow::Result<Self> {
        let namespace = cluster.namespace.clone();
        // A container that restarts has its pod's name, and must not take itself for the leader.
        let identity = format!("{}_{:08x}", Replica::of(&cluster).name(), getrandom::u32()?);
        let params = LeaseLockParams {
            lease_name: LEASE.into(),
            holder_id: identity.clone(),
            lease_ttl: duration,
        };
        let (hint, hints) = watch::channel(None);
        let (give_way, outdated) = watch::channel(false);
        let leases = kube::Api::namespaced(cluster.api.client(), &namespace);
        let watches = [
            tokio::spawn(watch_lease(leases, hint, duration)),
            tokio::spawn(replica::watch_for_successor(cluster.clone(), give_way)),
        ];
        Ok(Self {
            lock: LeaseLock::new(cluster.api.client(), &namespace, params),
            path: format!(
                "/apis/coordination.k8s.io/v1/namespaces/{}/leases/{LEASE}",
                escape(&namespace)
            ),
            cluster,
            health,
            identity,
            duration,
            highest: Arc::default(),
            hints,
            outdated,
            sighting: None,
            overtaken: 0,
            _watches: watches.map(AbortOnDropHandle::new),
        })
    }

    /// Returns when this replica leads.
    pub async fn campaign(&mut self) -> Term {
        // Two operators with a Lease each would take the Installations from each other for ever.
        if self.overtaken > 2 {
            tracing::warn!(
                "another operator keeps taking over; is one running with another --namespace?"
            );
            sleep(RETRY * (1 << self.overtaken.min(7))).await;
        }
        let mut last_error = None;
        loop {
            self.health.beat();
            self.hints.mark_unchanged();
            let look_again = match timeout(self.duration, self.try_to_lead())
                .await
                .unwrap_or_else(|e| Err(e.into()))
            {
                Ok(Ok(term)) => return term,
                Ok(Err(free)) => free.min(Instant::now() + self.duration / 3),
                Err(error) => {
                    let error = Some(error.to_string());
                    if error != last_error {
                        tracing::info!(error, "cannot take part in the election");
                    }
                    last_error = error;
                    Instant::now() + RETRY
                }
            };
            tokio::select! {
                () = sleep_until(look_again) => {}
                Ok(()) = self.hints.changed() => {}
            }
        }
    }

    /// The term, or else when to try again.
    async fn try_to_lead(&mut self) -> anyhow::Result<Result<Term, Instant>> {
        let api = self.cluster.api.clone();
        let lease = found(api.send::<Lease>(Request::get(self.path.clone())).await)?
            .map(|reply| reply.body);
        self.health.set_ready();
        if let Some(lease) = lease.filter(|lease| holder(lease) != self.identity) {
            self.highest.fetch_max(term_of(&lease), Ordering::Relaxed);
            let mut free = self.free_at(&lease);
            if *self.outdated.borrow() {
                free += self.duration;
            }
            if Instant::now() < free {
                return Ok(Err(free));
            }
            // Leaves the Lease as the crate can take it, whatever its clock says and whatever is missing.
            let vacant = json!({
                "metadata": {"resourceVersion": lease.resource_version()},
                "spec": {
                    "holderIdentity": "",
                    "renewTime": "1970-01-01T00:00:01.000000Z",
                    "leaseDurationSeconds": 1,
                    "leaseTransitions": lease.spec.and_then(|spec| spec.lease_transitions).unwrap_or(0),
                },
            });
            api.json(Request::merge(self.path.clone(), &vacant)).await?;
        }

        let began = Instant::now();
        let lease = match self.lock.try_acquire_or_renew().await? {
            LeaseLockResult::Acquired(lease) if holder(&lease) == self.identity => lease,
            _ => return Ok(Err(began + RETRY)),
        };
        let last = self.highest.load(Ordering::Relaxed).max(term_of(&lease));
        let number = last.saturating_add(1).max(api.now().as_millisecond());
        let annotations =
            json!({labels::TERM: number.to_string(), labels::TERM_HOLDER: self.identity});
        let raise = json!({"metadata": {"resourceVersion": lease.resource_version(), "annotations": annotations}});
        api.json(Request::merge(self.path.clone(), &raise)).await?;
        self.highest.fetch_max(number, Ordering::Relaxed);
        self.outdated.mark_unchanged();
        Ok(Ok(Term::new(
            number,
            &self.identity,
            self.deadline(began),
            self.highest.clone(),
        )))
    }

    /// When a Lease is free if it does not change. At first sight there is only the wall clock to go by.
    fn free_at(&mut self, lease: &Lease) -> Instant {
        let version = lease.resource_version().unwrap_or_default();
        if let Some((_, free)) = self.sighting.as_ref().filter(|(seen, _)| *seen == version) {
            return *free;
        }
        let LeaseSpec {
            lease_duration_seconds,
            renew_time,
            ..
        } = lease.spec.clone().unwrap_or_default();
        let length = Duration::from_secs(lease_duration_seconds.unwrap_or(0).unsigned_abs().into());
        let age = renew_time.map(|renewed| self.cluster.api.now().duration_since(renewed.0));
        let left = match (&self.sighting, age) {
            _ if holder(lease).is_empty() => Duration::ZERO,
            (None, Some(age)) => length.saturating_sub(age.try_into().unwrap_or_default()),
            _ => length,
        };
        self.sighting.insert((version, Instant::now() + left)).1
    }

    /// A leader stops a fifth of the Lease's length before anyone may take it.
    fn deadline(&self, renewal_began: Instant) -> Instant {
        renewal_began + self.duration * 4 / 5
    }

    /// Renews the Lease, and returns when the term has ended.
    pub async fn hold(&mut self, term: &Term) {
        let mut next = Instant::now() + self.duration / 5;
        let why = loop {
            self.health.beat();
            tokio::select! {
                biased;
                () = term.ended() => break "it was overtaken, or could not renew the Lease in time",
                () = sleep_until(next) => {}
                Ok(()) = self.hints.changed() => {
                    let hint = self.hints.borrow().clone();
                    // Not by a renewal, which would take the Lease if our clock called it expired.
                    if hint.is_some_and(|lease| self.confirms(&lease, term)) || !self.is_lost(term).await {
                        continue;
                    }
                    break "the Lease has another holder or term";
                }
                Ok(()) = self.outdated.changed() => {
                    if !*self.outdated.borrow() {
                        continue;
                    }
                    self.step_down(term).await;
                    break "a replica of a newer pod template is ready";
                }
            }
            let began = Instant::now();
            match timeout(self.duration * 2 / 5, self.lock.try_acquire_or_renew()).await {
                Ok(Ok(LeaseLockResult::Acquired(lease))) if self.confirms(&lease, term) => {
                    term.extend(self.deadline(began));
                    next = began + self.duration / 5;
                }
                Ok(Ok(_)) => break "the Lease has another holder or term",
                Ok(Err(kube_leader_election::Error::TraverseLease { .. })) => {
                    break "the Lease has been emptied";
                }
                Ok(Err(error)) => next = Instant::now() + retry_after(&error),
                Err(_) => next = Instant::now(),
            }
        };
        term.end();
        tracing::info!(term = term.number(), "no longer leading: {why}");
        // A Lease that was seen before this term is not one seen for the first time.
        self.sighting = Some((String::new(), Instant::now()));
        let overtaken = self.highest.load(Ordering::Relaxed) > term.number();
        self.overtaken = if overtaken { self.overtaken + 1 } else { 0 };
    }

    /// The watch may be behind, so what it shows is checked.
    async fn is_lost(&self, term: &Term) -> bool {
        let lease = self
            .cluster
            .api
            .send::<Lease>(Request::get(self.path.clone()));
        match timeout(self.duration / 5, lease).await.map(found) {
            Ok(Ok(lease)) => !lease.is_some_and(|lease| self.confirms(&lease.body, term)),
            _ => false,
        }
    }

    fn confirms(&self, lease: &Lease, term: &Term) -> bool {
        holder(lease) == self.identity
            && term_of(lease) == term.number()
            && lease.annotations().get(labels::TERM_HOLDER) == Some(&self.identity)
    }

    /// Stops writing, and then frees the Lease so that the next leader need not wait for it.
    pub async fn step_down(&self, term: &Term) {
        term.end();
        if let Ok(Err(error)) = timeout(Duration::from_secs(3), self.lock.step_down()).await {
            tracing::info!(%error, "the Lease is left to expire");
        }
    }
}

fn holder(lease: &Lease) -> &str {
    lease
        .spec
        .as_ref()
        .and_then(|spec| spec.holder_identity.as_deref())
        .unwrap_or_default()
}

fn term_of(lease: &Lease) -> i64 {
    lease
        .annotations()
        .get(labels::TERM)
        .and_then(|term| term.parse().ok())
        .unwrap_or(0)
}

fn retry_after(error: &kube_leader_election::Error) -> Duration {
    use kube_leader_election::Error::{ApiError, RenewLease};
    let asked = match error {
        ApiError { response: status } | RenewLease(kube::Error::Api(status)) => {
            status.details.as_ref()
        }
        _ => None,
    };
    RETRY.max(Duration::from_secs(
        asked
            .map_or(0, |details| details.retry_after_seconds)
            .into(),
    ))
}

/// A Lease that has a holder changes every few seconds, so a watch that is quiet is begun again.
async fn watch_lease(
    leases: kube::Api<Lease>,
    hint: watch::Sender<Option<Lease>>,
    quiet: Duration,
) {
    loop {
        let mut changes = watcher::watch_object(leases.clone(), LEASE).boxed();
        while let Ok(Some(Ok(lease))) = timeout(quiet, changes.next()).await {
            hint.send_replace(lease);
        }
        sleep(2 * RETRY).await;
    }
}
