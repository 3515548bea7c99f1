//! What a release of the add-on has, and what it gets wrong.
//!
//! Any two good releases may differ in ways that are dangerous to carry out: the second renames,
//! shrinks or drops the StatefulSet, drops the CRD or the CSIDriver, or ships a `pre-delete` hook.

use fastrand::Rng;

/// What the add-on of one run may have, beside an account with a role, config, a Deployment (the
/// controller) and a DaemonSet (the agent). To give every run all of it would only make each slower.
#[derive(Clone, Copy, Debug, Default)]
pub struct Parts {
    /// The agent is a CSI node plugin, and a user has a volume of its driver.
    pub csi: bool,
    pub crd: bool,
    /// A StatefulSet whose claims are deleted with it, or with their pods.
    pub database: bool,
    pub jobs: bool,
    /// The controller serves a webhook that fails closed on every update.
    pub webhook: bool,
    /// The agent's name and selector differ between releases.
    pub handovers: bool,
    /// Users' pods are evicted before a node's agent restarts.
    pub drains: bool,
    pub windows: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Workload {
    Agent,
    Controller,
    Database,
}

/// What makes a release one that must be refused or rolled back.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mistake {
    Crashes(Workload),
    NeverReady(Workload),
    JobFails,
    /// A webhook fails closed on every write, and the controller that serves it crashes.
    Lockout,
    /// A webhook fails closed on every write, and calls a port on which nothing answers.
    WrongPort,
    NoNodePlugin,
}

#[derive(Clone, Debug)]
pub struct Release {
    /// The names of the account, role, binding, ConfigMap, Secret and controller.
    pub(super) names: [char; 6],
    /// The agent's name, and a label that its selector has besides.
    pub(super) agent: (&'static str, Option<&'static str>),
    pub(super) right: u8,
    pub(super) setting: u8,
    pub(super) image: u8,
    pub(super) has_secret: bool,
    pub(super) is_csi: bool,
    pub(super) has_driver: bool,
    pub(super) has_crd: bool,
    /// The StatefulSet's name and replicas.
    pub(super) database: Option<(char, u8)>,
    pub(super) has_job: bool,
    pub(super) has_delete_hook: bool,
    pub(super) has_webhook: bool,
    /// With a number that tells this release from others that make it.
    pub(super) mistake: Option<(Mistake, u32)>,
}

impl Parts {
    pub fn random(rng: &mut Rng) -> Self {
        let [
            csi,
            crd,
            database,
            jobs,
            webhook,
            handovers,
            drains,
            windows,
        ] = std::array::from_fn(|_| rng.u8(..4) == 0);
        Self {
            csi,
            crd,
            database,
            jobs,
            webhook,
            handovers,
            drains,
            windows,
        }
    }

    /// These parts, and the one that `mistake` is made with.
    pub fn with(mut self, mistake: Mistake) -> Self {
        use {Mistake::*, Workload::*};
        self.csi |= mistake == NoNodePlugin;
        self.database |= matches!(mistake, Crashes(Database) | NeverReady(Database));
        self.jobs |= mistake == JobFails;
        self.webhook |= mistake == Crashes(Controller);
        self
    }
}

impl Mistake {
    pub const ALL: [Self; 10] = [
        Self::Crashes(Workload::Agent),
        Self::Crashes(Workload::Controller),
        Self::Crashes(Workload::Database),
        Self::NeverReady(Workload::Agent),
        Self::NeverReady(Workload::Controller),
        Self::NeverReady(Workload::Database),
        Self::JobFails,
        Self::Lockout,
        Self::WrongPort,
        Self::NoNodePlugin,
    ];

    /// Half of the time it is the crashing agent, which has the most ways to get past its canary.
    pub fn random(rng: &mut Rng, parts: Parts) -> Self {
        let mistake = Self::ALL[rng.usize(..Self::ALL.len())];
        // With no volume, to drop the agent would be no mistake.
        match rng.bool() && (parts.csi || mistake != Self::NoNodePlugin) {
            true => mistake,
            false => Self::Crashes(Workload::Agent),
        }
    }
}

impl Release {
    pub fn random(rng: &mut Rng, parts: Parts) -> Self {
        let mut mostly = |part: bool| part && rng.u8(..4) > 0;
        let [driver, crd, database, job, webhook] = [
            parts.csi,
            parts.crd,
            parts.database,
            parts.jobs,
            parts.webhook,
        ]
        .map(&mut mostly);
        let agents = [("agent", None), ("agent", Some("tier")), ("node", None)];
        Self {
            agent: agents[if parts.handovers { rng.usize(..3) } else { 0 }],
            names: std::array::from_fn(|_| rng.char('a'..='b')),
            right: rng.u8(..3),
            setting: rng.u8(..2),
            image: rng.u8(..2),
            has_secret: rng.bool(),
            is_csi: parts.csi,
            has_driver: driver,
            has_crd: crd,
            database: database.then(|| (['a', 'a', 'b'][rng.usize(..3)], rng.u8(1..=2))),
            has_job: job,
            has_delete_hook: parts.jobs && rng.bool(),
            has_webhook: webhook,
            mistake: None,
        }
    }

    /// This release with a mistake in it, and with the part that the mistake is in.
    pub fn with(mut self, mistake: Mistake, number: u32) -> Self {
        let needed = Parts::default().with(mistake);
        self.database = self.database.or(needed.database.then_some(('a', 1)));
        self.has_job |= needed.jobs;
        self.has_webhook |= matches!(mistake, Mistake::Lockout | Mistake::WrongPort);
        self.mistake = Some((mistake, number));
        self
    }

    /// This release with the workload names of the one before, so that it updates those in place.
    pub fn named_as(mut self, before: &Self) -> Self {
        self.names[5] = before.names[5];
        if let (Some((name, _)), Some((old, _))) = (&mut self.database, before.database) {
            *name = old;
        }
        self
    }

    pub(super) fn makes(&self, mistake: Mistake) -> bool {
        self.mistake.is_some_and(|(made, _)| made == mistake)
    }
}
