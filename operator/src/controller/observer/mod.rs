//! Answers a plan's questions: from watches, from earlier answers, and else by asking the cluster.

mod prometheus;
mod query;
mod view;

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};

use futures::{StreamExt, stream};
use holdfast_crds::RevisionRef;
use holdfast_planner::{
    Blocker, Facts, ListWatch, Write,
    model::{
        digest::Digest,
        object::Kind,
        observed::Live,
        revision::{Render, Revision},
    },
};
use tokio::{sync::Notify, time::timeout};

use crate::{cache::Subscriber, client::ApiError, cluster::Cluster, writer::Memory};
use query::{Answer, Query, fetch};
use view::{Asked, View};

const AT_ONCE: usize = 16;
/// After this many failures in a row, the error is reported.
const FAILURES_TO_REPORT: u32 = 6;
/// Longer than a watch takes to give up on its first list.
const WATCH_WAIT: Duration = Duration::from_secs(45);

pub struct Observer {
    cluster: Arc<Cluster>,
    installation: String,
    subscriber: Subscriber,
    /// Is notified when anything changes that a plan has looked at.
    pub changed: Arc<Notify>,
    answers: HashMap<Query, Result<Answer, Blocker>>,
    subscribed: BTreeSet<ListWatch>,
    /// What the last finished plan asked.
    last: Asked,
    failures: u32,
}

impl Observer {
    pub fn new(cluster: Arc<Cluster>, installation: &str, changed: Arc<Notify>) -> Self {
        let notify = changed.clone();
        Self {
            cluster,
            installation: installation.into(),
            subscriber: Subscriber::new(installation, move |_| notify.notify_one()),
            changed,
            answers: HashMap::new(),
            subscribed: BTreeSet::new(),
            last: Asked::default(),
            failures: 0,
        }
    }

    /// Runs `decide` until it has all the facts that it asks for.
    pub async fn answer<T>(
        &mut self,
        installation: &Live,
        memory: &Memory,
        decide: impl Fn(&dyn Facts) -> Option<T>,
    ) -> Result<T, ApiError> {
        self.answers.retain(|query, _| !query.must_be_fresh());
        let mut waited = false;
        loop {
            let view = View {
                observer: self,
                memory,
                asked: RefCell::default(),
            };
            let decided = decide(&view);
            let mut asked = view.asked.into_inner();
            self.subscribed.extend(asked.watches.iter().cloned());
            let missing = std::mem::take(&mut asked.missing);
            if let Some(decided) = decided {
                // A wake-up that was taken here may have been for something that `decide` has not seen.
                if waited {
                    self.changed.notify_one();
                }
                self.last = asked;
                return Ok(decided);
            }
            if missing.is_empty() {
                waited = true;
                let silent = |_| ApiError::NoAnswer("a watch has not begun".into());
                timeout(WATCH_WAIT, self.changed.notified())
                    .await
                    .map_err(silent)?;
            }
            self.fetch_all(installation, missing).await?;
        }
    }

    /// An error ends the reconcile. One that lasts becomes the answer, so that it is reported, and
    /// so that what does not depend on it goes on.
    async fn fetch_all(
        &mut self,
        installation: &Live,
        missing: BTreeMap<Query, Option<Write>>,
    ) -> Result<(), ApiError> {
        let cluster = &self.cluster;
        let fetches = missing.into_iter().map(|(query, write)| async move {
            let subject = write
                .as_ref()
                .map_or(query.subject(), |write| write.key.to_string());
            (
                fetch(cluster, installation, &query, write).await,
                query,
                subject,
            )
        });
        let mut fetches = stream::iter(fetches.collect::<Vec<_>>()).buffer_unordered(AT_ONCE);
        let mut lasts = false;
        while let Some((result, query, what)) = fetches.next().await {
            let answer = match result {
                Ok(answer) => answer,
                Err(error) if error.code().is_some() && self.failures >= FAILURES_TO_REPORT => {
                    lasts = true;
                    let message = error.to_string();
                    Err(Blocker::ApiUnavailable { what, message })
                }
                Err(error) => {
                    self.failures += u32::from(error.code().is_some());
                    return Err(error);
                }
            };
            self.answers.insert(query, answer);
        }
        if !lasts {
            self.failures = 0;
        }
        Ok(())
    }

    /// The revision has just been stored, so it need not be read back.
    pub fn know(&mut self, at: RevisionRef, revision: Arc<Revision>) {
        let query = Query::Revision(at);
        self.last.queries.insert(query.clone());
        self.answers.insert(query, Ok(Answer::Revision(revision)));
    }

    /// A stored revision with this digest, whose objects a fresh rendering can share.
    pub fn stored(&self, digest: Digest) -> Option<&Arc<Revision>> {
        let same = self
            .answers
            .iter()
            .filter_map(|(query, answer)| match answer {
                Ok(Answer::Revision(revision)) if revision.digest == digest => {
                    Some((query, revision))
                }
                _ => None,
            });
        Some(same.min_by_key(|(query, _)| *query)?.1)
    }

    /// What charts gave for each stored revision that is in memory.
    pub fn renders(&self) -> BTreeMap<RevisionRef, Vec<Render>> {
        let revisions = self.answers.iter().filter_map(|it| match it {
            (Query::Revision(at), Ok(Answer::Revision(revision))) => {
                Some((at.clone(), revision.renders.clone()))
            }
            _ => None,
        });
        revisions.collect()
    }

    /// These objects have been written, so what was read of them is old. A CRD may have come too.
    pub fn forget(&mut self, written: &[Write]) {
        let written: BTreeSet<_> = written.iter().map(|write| &write.key).collect();
        let crds = written
            .iter()
            .any(|key| key.class() == Kind::CustomResourceDefinition);
        self.answers.retain(|query, _| match query {
            Query::Object(_, key, _) => !written.contains(key),
            Query::Api(_) => !crds,
            _ => true,
        });
    }

    /// Forgets all that can have changed with no watch to say so.
    pub fn retry(&mut self) {
        self.answers
            .retain(|_, answer| matches!(answer, Ok(Answer::Revision(_))));
    }

    pub fn compact_revisions(&mut self) {
        for answer in self.answers.values_mut() {
            if let Ok(Answer::Revision(revision)) = answer {
                revision.compact();
            }
        }
    }

    /// Lets go of the watches and answers that the last plan did without.
    /// Returns the other Installations that it looked at.
    pub fn release_unused(&mut self, is_rolling_out: bool) -> BTreeSet<String> {
        let mut last = std::mem::take(&mut self.last);
        // A rollout needs these on and off, and listing them again is costly.
        let of_nodes = [Kind::Node, Kind::CSINode].map(ListWatch::all);
        last.watches.extend(
            of_nodes
                .into_iter()
                .filter(|it| is_rolling_out && self.subscribed.contains(it)),
        );
        for list_watch in self.subscribed.difference(&last.watches) {
            self.cluster.cache.unsubscribe(list_watch, &self.subscriber);
        }
        self.subscribed = last.watches;
        self.answers
            .retain(|query, _| last.queries.contains(query) && !query.must_be_fresh());
        self.answers.shrink_to_fit();
        last.peers
    }
}

impl Drop for Observer {
    fn drop(&mut self) {
        self.last = Asked::default();
        self.release_unused(false);
    }
}
