//! The operator itself, from its watches to its writes, against a model of the apiserver and nodes.
//!
//! Time is simulated and all chance comes from one seed, so a run can be replayed.
//! `HOLDFAST_SEEDS=7..8` runs seed 7 alone, and a failure prints all that happened in it.

mod add_on;
mod clock;
mod events;
mod fidelity;
mod judge;
mod model;
mod network;
mod people;
mod planner;
mod story;
mod world;

use std::{
    collections::BTreeMap,
    io::{self, Write},
    ops::Range,
    thread,
};

use judge::Coverage;

const DEFAULT_SEEDS: Range<u64> = 0..50;
/// For P1, P2, P3, P6 and P9, the least percentage of steps at which no excuse may be in force.
const FLOORS: [f64; 5] = [99.0, 98.0, 85.0, 97.0, 35.0];

struct Outcome {
    breach: Option<String>,
    coverage: Coverage,
}

/// Also returns all that happened.
fn run(seed: u64) -> (Outcome, Vec<String>) {
    let world = clock::simulate(story::tell(seed));
    let mut world = world.lock();
    let outcome = Outcome {
        breach: world.breach.take(),
        coverage: world.judge.coverage,
    };
    (outcome, std::mem::take(&mut world.trace))
}

fn seeds() -> Range<u64> {
    holdfast_e2e::seeds(DEFAULT_SEEDS, 0..100_000)
}

fn run_on_all_cores() -> BTreeMap<u64, Outcome> {
    let cores = thread::available_parallelism().unwrap().get();
    let share = |core| {
        let own = seeds().skip(core).step_by(cores);
        Vec::from_iter(own.map(|seed| (seed, run(seed).0)))
    };
    thread::scope(|scope| {
        let workers = Vec::from_iter((0..cores).map(|core| scope.spawn(move || share(core))));
        (workers.into_iter().flat_map(|it| it.join().unwrap())).collect()
    })
}

#[test]
fn p1_to_p9_hold_whatever_is_late_lost_or_killed() {
    let outcomes = run_on_all_cores();
    let coverage =
        (outcomes.values().map(|it| it.coverage)).fold(Coverage::default(), Coverage::plus);
    // The test harness would hide `eprintln!` when the test passes.
    writeln!(io::stderr(), "{coverage}").unwrap();

    let failures = outcomes
        .iter()
        .filter_map(|(seed, it)| Some((seed, it.breach.as_ref()?)));
    let failures = Vec::from_iter(failures);
    if let Some((seed, _)) = failures.first() {
        println!("{}\n", run(**seed).1.join("\n"));
        (failures.iter()).for_each(|(seed, breach)| println!("seed {seed}: {breach}"));
        panic!(
            "{} of the seeds {:?} break a promise",
            failures.len(),
            seeds()
        );
    }
    // A few seeds may well be all faults.
    if outcomes.len() >= DEFAULT_SEEDS.count() {
        for ((promise, share), floor) in coverage.percentages().zip(FLOORS) {
            assert!(
                share >= floor,
                "{promise} is judged at under {floor}% of the steps"
            );
        }
    }
}

#[test]
fn a_seed_replays_exactly() {
    // Only a run with many faults shows in which order its tasks were woken.
    let faulty = (0..).filter(|seed| events::Script::of(*seed).fault_rate > 0.1);
    let traces = || Vec::from_iter(faulty.clone().take(3).map(|seed| run(seed).1));
    let first = traces();
    assert_eq!(first, traces());
    assert_ne!(first[0], first[1]);
}
