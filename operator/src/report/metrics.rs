//! Prometheus metrics. An Installation's series are made from its status at each scrape, so they go
//! when it does.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use holdfast_crds::InstallationStatus;
use holdfast_planner::model::observed::Stored;
use parking_lot::Mutex;
use prometheus_client::{
    encoding::text,
    metrics::{
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};

/// Their values are names that the apiserver has validated, or our own words, so none needs escaping.
type Labels = Vec<(&'static str, String)>;

pub struct Metrics {
    leader: Gauge,
    term: Gauge,
    reconciles: Histogram,
    fenced: Counter,
    watch_restarts: Counter,
    installations: Mutex<BTreeMap<String, Series>>,
}

#[derive(Default)]
struct Series {
    stored: Option<Arc<Stored>>,
    repairs: u64,
    rollbacks: u64,
}

impl Default for Metrics {
    fn default() -> Self {
        Self {
            leader: Gauge::default(),
            term: Gauge::default(),
            reconciles: Histogram::new(exponential_buckets(0.001, 4.0, 9)),
            fenced: Counter::default(),
            watch_restarts: Counter::default(),
            installations: Mutex::default(),
        }
    }
}

impl Metrics {
    pub fn leading(&self, term: Option<i64>) {
        self.leader.set(term.is_some().into());
        self.term.set(term.unwrap_or(0));
    }

    pub fn reconciled(&self, took: Duration) {
        self.reconciles.observe(took.as_secs_f64());
    }

    pub fn fenced(&self) {
        self.fenced.inc();
    }

    pub fn watch_restarted(&self) {
        self.watch_restarts.inc();
    }

    pub fn repaired(&self, installation: &str) {
        self.installations
            .lock()
            .entry(installation.into())
            .or_default()
            .repairs += 1;
    }

    pub fn observe(&self, installation: &str, stored: &Arc<Stored>) {
        let rolls_back =
            |stored: &Stored| stored.status.failure.as_ref().is_some_and(|f| f.rollback);
        let mut installations = self.installations.lock();
        let series = installations.entry(installation.into()).or_default();
        let before = series.stored.replace(stored.clone());
        series.rollbacks +=
            u64::from(rolls_back(stored) && before.is_some_and(|before| !rolls_back(&before)));
    }

    pub fn forget(&self, installation: &str) {
        self.installations.lock().remove(installation);
    }

    /// In the OpenMetrics text format.
    pub fn encode(&self) -> String {
        let mut registry = Registry::with_prefix("holdfast");
        registry.register("leader", "Whether this replica leads", self.leader.clone());
        registry.register(
            "term",
            "The term in which it leads, or 0",
            self.term.clone(),
        );
        registry.register(
            "reconcile_duration_seconds",
            "How long reconciles take",
            self.reconciles.clone(),
        );
        registry.register(
            "fenced_writes",
            "Writes that may have been in flight and were voided",
            self.fenced.clone(),
        );
        registry.register(
            "watch_restarts",
            "Watches that ended in an error",
            self.watch_restarts.clone(),
        );

        let installations = self.installations.lock();
        let labelled =
            |name: &String, more: Labels| [vec![("installation", name.clone())], more].concat();
        for (metric, help, read) in COUNTERS {
            let family = Family::<Labels, Counter>::default();
            for (name, series) in installations.iter() {
                family
                    .get_or_create(&labelled(name, Labels::new()))
                    .inc_by(read(series));
            }
            registry.register(metric, help, family);
        }
        for (metric, help, read) in GAUGES {
            let family = Family::<Labels, Gauge>::default();
            for (name, series) in installations.iter() {
                for (labels, value) in series.stored.iter().flat_map(|stored| read(&stored.status))
                {
                    family.get_or_create(&labelled(name, labels)).set(value);
                }
            }
            registry.register(metric, help, family);
        }
        let mut page = String::new();
        text::encode(&mut page, &registry).expect("a String takes what is written");
        page
    }
}

/// A name, its help, and how to read its value.
type Metric<From, Value> = (&'static str, &'static str, fn(&From) -> Value);
type Samples = Vec<(Labels, i64)>;

const COUNTERS: [Metric<Series, u64>; 2] = [
    ("repairs", "Objects and pods that were repaired", |series| {
        series.repairs
    }),
    ("rollbacks", "Revisions that were rolled back", |series| {
        series.rollbacks
    }),
];

const GAUGES: [Metric<InstallationStatus, Samples>; 5] = [
    (
        "installation_condition",
        "Whether a condition is true",
        conditions,
    ),
    (
        "installation_revision",
        "The number of the current and of the target revision",
        revisions,
    ),
    (
        "installation_held_objects",
        "Objects that are kept because they are in use",
        |status| vec![(Labels::new(), status.held.len() as i64)],
    ),
    (
        "rollout_nodes",
        "The nodes of a DaemonSet that is being rolled, by state",
        nodes,
    ),
    (
        "generated_secret_expiry_timestamp_seconds",
        "When a generated Secret's certificates expire",
        expiries,
    ),
];

fn conditions(status: &InstallationStatus) -> Samples {
    let is_word = |text: &str| text.chars().all(|c| c.is_ascii_alphanumeric());
    let plain = status
        .conditions
        .iter()
        .filter(|c| is_word(&c.type_) && is_word(&c.reason));
    plain
        .map(|c| {
            (
                vec![("type", c.type_.clone()), ("reason", c.reason.clone())],
                (c.status == "True").into(),
            )
        })
        .collect()
}

fn revisions(status: &InstallationStatus) -> Samples {
    let both = [("current", &status.current), ("target", &status.target)].into_iter();
    both.filter_map(|(which, at)| Some((vec![("revision", which.into())], at.as_ref()?.number)))
        .collect()
}

fn nodes(status: &InstallationStatus) -> Samples {
    let states = status.daemon_sets.iter().flat_map(|progress| {
        let counts = [
            ("updated", progress.updated),
            ("soaking", progress.soaking),
            ("waiting", progress.waiting),
            ("skipped", progress.skipped),
            ("failed", progress.failed),
        ];
        let name = format!("{}/{}", progress.namespace, progress.name);
        counts.map(|(state, count)| {
            (
                vec![("daemonset", name.clone()), ("state", state.into())],
                count.into(),
            )
        })
    });
    states.collect()
}

fn expiries(status: &InstallationStatus) -> Samples {
    (status.generated_secrets.iter())
        .filter_map(|secret| {
            let name = format!("{}/{}", secret.namespace, secret.name);
            Some((
                vec![("secret", name)],
                secret.expires.as_ref()?.0.as_second(),
            ))
        })
        .collect()
}
