//! The operator itself, from its watches to its writes, against a model of the apiserver and nodes.
//!
//! Time is simulated and all chance comes from one seed, so a run can be replayed.
//! `HOLDFAST_SEEDS=7..8` runs seed 7 alone, and a failure prints all that happened in it.

mod clock;
mod fidelity;
mod kubelet;
mod kubernetes;
mod network;
mod people;
mod planner;
mod promises;
mod release;
mod rules;
mod server;
mod store;
mod story;
mod world;

use std::{ops::Range, thread};

struct Outcome {
    trace: Vec<String>,
    breach: Option<String>,
}

fn run(seed: u64) -> Outcome {
    let world = clock::simulate(story::tell(seed));
    let mut world = world.lock();
    Outcome {
        trace: std::mem::take(&mut world.trace),
        breach: world.judge.breach.take(),
    }
}

fn seeds() -> Range<u64> {
    let Ok(range) = std::env::var("HOLDFAST_SEEDS") else {
        return 0..if holdfast_e2e::soaking() { 100_000 } else { 50 };
    };
    let (first, end) = range
        .split_once("..")
        .expect("HOLDFAST_SEEDS is FIRST..END");
    first.parse().unwrap()..end.parse().unwrap()
}

#[test]
fn p1_to_p7_hold_whatever_is_late_lost_or_killed() {
    let cores = thread::available_parallelism().unwrap().get();
    let share = |core| {
        let own = seeds().skip(core).step_by(cores);
        Vec::from_iter(own.filter_map(|seed| Some((seed, run(seed).breach?))))
    };
    let mut failures: Vec<_> = thread::scope(|scope| {
        let workers = Vec::from_iter((0..cores).map(|core| scope.spawn(move || share(core))));
        workers
            .into_iter()
            .flat_map(|w| w.join().unwrap())
            .collect()
    });
    failures.sort();
    if let Some((seed, _)) = failures.first() {
        println!("{}\n", run(*seed).trace.join("\n"));
        failures
            .iter()
            .for_each(|(seed, breach)| println!("seed {seed}: {breach}"));
        panic!(
            "{} of the seeds {:?} break a promise",
            failures.len(),
            seeds()
        );
    }
}

#[test]
fn a_seed_replays_exactly() {
    // Only a run with many faults shows in which order its tasks were woken.
    let traces = || [0, 1, 2, 3, 10, 16].map(|seed| run(seed).trace);
    let first = traces();
    assert_eq!(first, traces());
    assert_ne!(first[1], first[2]);
}
