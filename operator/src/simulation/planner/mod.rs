//! Properties of the plan, for any releases, any pod states and any order of events. The seed is
//! fixed; `PROPTEST_RNG_SEED` and `PROPTEST_CASES` choose others.

mod facts;

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Duration,
};

use holdfast_crds::RevisionRef;
use holdfast_planner::{
    Action, Write, WriteResults,
    model::{
        digest::Digest,
        labels,
        object::{Kind, Manifest, json::Json},
        observed::{Live, Refusal},
        revision::Revision,
    },
};
use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::{Value, json};

use super::{
    add_on::{Mistake, Parts, Release, Workload},
    clock,
    judge::{Arrival, at_rest},
    model::{objects::installation, rules::Verb},
    world::World,
};

#[derive(Clone, Debug)]
enum Event {
    /// The operator plans, and is killed after this many of the writes.
    Operator(usize),
    Kubernetes,
    Node,
    Foreigner,
    Release(Release),
}

fn release(crashes: impl Strategy<Value = bool>) -> impl Strategy<Value = Release> {
    (any::<u32>(), crashes).prop_map(|(seed, crashes)| {
        let rng = &mut fastrand::Rng::with_seed(seed.into());
        let release = Release::random(rng, Parts::default());
        match crashes {
            true => release.with(Mistake::Crashes(Workload::Agent), seed),
            false => release,
        }
    })
}

fn events() -> impl Strategy<Value = Vec<Event>> {
    let event = prop_oneof![
        16 => (0..8usize).prop_map(Event::Operator),
        20 => Just(Event::Kubernetes),
        1 => Just(Event::Node),
        1 => Just(Event::Foreigner),
        1 => release(any::<bool>()).prop_map(Event::Release),
    ];
    prop::collection::vec(event, 0..150)
}

struct Run {
    world: World,
    wanted: Release,
    revisions: BTreeMap<RevisionRef, Arc<Revision>>,
    refusals: HashMap<Digest, Refusal>,
    results: WriteResults,
}

impl Run {
    async fn installed(seed: u64, first: &Release) -> Self {
        let mut run = Self {
            world: World::new(seed, Parts::default()),
            wanted: first.clone(),
            revisions: BTreeMap::new(),
            refusals: HashMap::new(),
            results: WriteResults::default(),
        };
        assert_eq!(run.settle().await, "Installed");
        run
    }

    /// Returns whether there was anything to write.
    fn operate(&mut self, limit: usize) -> bool {
        let store = &mut self.world.store;
        let live = Live::read(&Kind::Installation.v1(), &store.objects[&installation()]);
        let manifests = self.wanted.objects().into_iter().map(Manifest::new);
        let plan = holdfast_planner::plan(&holdfast_planner::World {
            installation: &live,
            stored: live.installation().unwrap(),
            wanted: &Ok(Arc::new(Revision::new(manifests, BTreeMap::new()))),
            notes: &Default::default(),
            operator_namespace: "holdfast",
            results: &std::mem::take(&mut self.results),
            facts: &facts::Model {
                store,
                revisions: &self.revisions,
                refusals: &self.refusals,
            },
            now: clock::now(),
        });
        let plan = plan.expect("the model has every fact");
        self.revisions.extend(plan.record);
        store.edit(&installation(), |it| it.set("/status", json!(plan.status)));
        for write in plan.writes.iter().take(limit) {
            let written = self.write(write);
            let survives = limit >= plan.writes.len();
            let fingerprint = write
                .desired()
                .zip(written)
                .map(|(desired, live)| desired.fingerprint(&live));
            self.results
                .fingerprints
                .extend(fingerprint.filter(|_| survives));
        }
        !plan.writes.is_empty()
    }

    fn write(&mut self, write: &Write) -> Option<Live> {
        let manager = labels::MANAGER.into();
        let (verb, body) = match &write.action {
            Action::Create(desired) | Action::Apply(desired, _) => {
                (Verb::Apply { manager }, desired.body())
            }
            Action::Merge(patch, _) => (Verb::Merge { manager }, patch.clone()),
            Action::CreateHelper(manifest) => (Verb::Create, manifest.body().clone()),
            Action::Delete(cascade, _) => (
                Verb::Delete,
                json!({"propagationPolicy": format!("{cascade:?}")}),
            ),
            other => panic!("these releases need no {other:?}"),
        };
        let seen = self.world.store.log.len();
        let answer = self.world.store.write(&verb, &write.key, &body, false);
        self.world.judge_operator(&Arrival::default(), seen);
        assert_eq!(self.world.breach, None);
        if let Err(status) = &answer {
            let refusal = Refusal::read(
                &serde_json::from_value(status.clone()).unwrap(),
                &write.secret_values(&body),
            );
            self.refusals.insert(write.identity(), refusal);
        }
        Some(Live::read(&write.kind, &*answer.ok()?))
    }

    async fn happen(&mut self, event: &Event) {
        // Here the operator acts only when the events let it, so it is held to no deadline.
        self.world.judge.allow(Duration::from_secs(1));
        tokio::time::advance(Duration::from_secs(1)).await;
        match event {
            Event::Operator(limit) => drop(self.operate(*limit)),
            Event::Kubernetes => drop(self.world.run_kubernetes()),
            Event::Node => self.world.toggle_node(),
            Event::Foreigner => self.world.toggle_foreigner(),
            Event::Release(release) => self.wanted = release.clone(),
        }
        assert_eq!(self.world.breach, None);
    }

    /// The faults stop, and all take turns until nothing more happens. Returns Ready's reason.
    async fn settle(&mut self) -> String {
        self.world.stop_faults();
        let status =
            |run: &Self| -> Value { run.world.store.objects[&installation()]["status"].clone() };
        for _ in 0..300 {
            let (wrote, status) = (self.operate(usize::MAX), status(self));
            let reason = status.text("/conditions/0/reason");
            if !wrote && ["Installed", "RolledBack"].contains(&reason) && status["held"].is_null() {
                return reason.into();
            }
            self.happen(&Event::Kubernetes).await;
        }
        panic!("P4: no end is reached: {:#}", status(self));
    }
}

fn config() -> ProptestConfig {
    let mut config = ProptestConfig {
        failure_persistence: None,
        ..ProptestConfig::default()
    };
    if std::env::var_os("PROPTEST_CASES").is_none() {
        config.cases = 40;
    }
    if config.rng_seed == RngSeed::Random {
        config.rng_seed = RngSeed::Fixed(508);
    }
    config
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn p2_no_step_removes_what_a_pod_uses_and_the_steps_reach_the_target(
        seed: u64,
        first in release(Just(false)),
        second in release(any::<bool>()),
        events in events(),
        last in release(Just(false)),
    ) {
        clock::simulate(async {
            let mut run = Run::installed(seed, &first).await;
            run.wanted = second;
            for event in &events {
                run.happen(event).await;
            }
            run.wanted = last.clone();
            assert_eq!(run.settle().await, "Installed");
            assert_eq!(at_rest::runs(&run.world.store, &last), Ok(()));
        });
    }

    #[test]
    fn p3_a_crashing_release_reaches_one_node_and_is_rolled_back(
        seed: u64,
        first in release(Just(false)),
        bad in release(Just(true)),
        mut events in events(),
    ) {
        events.retain(|event| !matches!(event, Event::Release(_) | Event::Node));
        clock::simulate(async {
            let mut run = Run::installed(seed, &first).await;
            run.wanted = bad;
            for event in &events {
                run.happen(event).await;
            }
            assert_eq!(run.settle().await, "RolledBack");
            assert_eq!(at_rest::runs(&run.world.store, &first), Ok(()));
        });
    }
}
