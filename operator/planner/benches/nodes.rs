//! Times every plan of a rollout to 500 and to 5,000 nodes, in the world of the tables.
//!
//! The world tells its story on standard output, so the rows go to standard error.

#![expect(clippy::disallowed_types, reason = "a benchmark reads the clock")]

#[path = "../tests/tables/world/mod.rs"]
#[allow(dead_code, unused_imports, reason = "the tables use the rest")]
mod world;

use std::{cell::RefCell, time::Instant};

use world::prelude::*;

/// The times of the plans in milliseconds, in rising order.
fn plans(nodes: usize) -> Vec<f64> {
    let release = v1().set(
        AGENT,
        "/spec/template/spec/nodeSelector",
        json!({"pool": "all"}),
    );
    let mut world = World::new(0);
    for number in 0..nodes {
        world.add_labelled_node(&format!("n{number}"), json!({"pool": "all"}));
    }
    world.upgrade(&release);
    world.release_with(
        &release.tagged(AGENT, "v2"),
        json!({"nodes": {"batch": "10%"}}),
    );
    let times = RefCell::new(Vec::new());
    world.run_until(|world| {
        // The first one has the facts gathered.
        drop(world.plan());
        let began = Instant::now();
        drop(world.plan());
        times
            .borrow_mut()
            .push(began.elapsed().as_secs_f64() * 1000.0);
        world.status().count("/current/number") == 2
    });
    assert_eq!(world.reached("agent:v2").len(), nodes);
    let mut times = times.into_inner();
    times.sort_by(f64::total_cmp);
    times
}

fn main() {
    let [small, large] = [500, 5000].map(plans);
    for (which, share) in [("median", 0.5), ("slowest", 1.0)] {
        let [small, large] =
            [&small, &large].map(|it| it[((it.len() - 1) as f64 * share) as usize]);
        let ratio = large / small;
        let outcome = if large <= 50.0 && ratio <= 10.0 {
            "met"
        } else {
            "**missed**"
        };
        eprintln!(
            "| The planner alone at 5,000 nodes: its {which} pass | {large:.1} ms, which is {ratio:.1} times the {small:.1} ms at 500 | at most 50 ms, and 10 times | {outcome} |"
        );
    }
}
