//! One run: things happen to an add-on, the faults stop, and it must come to rest.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

use super::{
    add_on::Release,
    clock,
    events::{Event, Script},
    judge::{LATEST, START_LIMIT, Verdict, at_rest},
    model::objects::{LAST_NODE, installation, is_ready},
    network,
    world::{Shared, World},
};
use crate::{client::Api, cluster::Cluster, controller, leadership::Term, source};

const OPERATORS: usize = 3;
/// Longer than `upgrade.timeout` and a rollback.
const PATIENCE: Duration = Duration::from_mins(15);
const GLANCE: Duration = Duration::from_secs(5);

/// What the user last asked for.
enum Wish {
    Good(Release),
    Bad,
    Nothing,
}

struct Story {
    world: Shared,
    operators: Vec<AbortOnDropHandle<()>>,
    wish: Wish,
    good: Vec<Release>,
    /// Which of those was last seen Ready. No rollback may go further back.
    proven: usize,
}

pub async fn tell(seed: u64) -> Shared {
    let script = Script::of(seed);
    let world = Arc::new(Mutex::new(World::new(seed, script.parts)));
    world.lock().fault_rate = script.fault_rate;
    let story = Story {
        world: world.clone(),
        operators: Vec::new(),
        wish: Wish::Nothing,
        good: Vec::new(),
        proven: 0,
    };
    tokio::select! {
        biased;
        () = run_kubernetes(&world) => {}
        end = story.unfold(script.events) => world.lock().note(end),
    }
    world
}

/// Ends when a promise is broken.
async fn run_kubernetes(world: &Shared) {
    while world.lock().breach.is_none() {
        sleep(Duration::from_millis(500)).await;
        let changed = world.lock().store.changed.clone().notified_owned();
        let idle = world.lock().run_kubernetes();
        if idle {
            changed.await;
        }
    }
}

fn is_installed(world: &World) -> bool {
    let stored = world.store.get(&installation());
    stored.is_ok_and(|it| !it["status"]["current"].is_null())
}

/// Grows with each request but a watch. A refused release is checked again and again by design, so
/// while there is one only changes count.
fn activity(world: &World) -> usize {
    let stored = world.store.get(&installation()).unwrap_or_default();
    match stored["status"]["conditions"][0]["reason"] == "PreflightFailed" {
        true => world.store.version(),
        false => world.requests,
    }
}

impl Story {
    async fn unfold(mut self, events: Vec<Event>) -> Verdict {
        for event in events {
            self.happen(event).await;
            let pause = {
                let rng = &mut self.world.lock().rng;
                let longest = [300, 3_000, 20_000, 60_000][rng.usize(..4)];
                Duration::from_millis(rng.u64(..longest))
            };
            sleep(pause).await;
        }
        self.come_to_rest().await
    }

    async fn wait_until(&self, holds: fn(&World) -> bool) {
        let deadline = clock::now() + LATEST;
        while !holds(&self.world.lock()) && clock::now() < deadline {
            sleep(Duration::from_millis(200)).await;
        }
    }

    async fn happen(&mut self, event: Event) {
        if let Event::BadRelease(_) | Event::Outage = event {
            self.wait_until(is_installed).await;
        }
        self.begin(event);
        if event == Event::Ambush {
            self.wait_until(|world| world.ambush.is_none()).await;
            self.world.lock().ambush = None;
            self.begin(Event::Revert);
            self.begin(Event::Takeover);
        } else if event == Event::Outage {
            self.wait_until(|world| world.canary().is_some()).await;
            sleep(Duration::from_secs(3)).await;
            let canary = self.world.lock().canary();
            if let Some(node) = canary.filter(|node| node != LAST_NODE) {
                self.world.lock().set_node(&node, false);
                sleep(START_LIMIT).await;
            }
        }
    }

    fn begin(&mut self, event: Event) {
        let shared = self.world.clone();
        let world = &mut *shared.lock();
        world.tell(format_args!("{event:?}"));
        world.create_custom_object();
        let stored = world.store.get(&installation()).unwrap_or_default();
        if matches!(self.wish, Wish::Good(_))
            && is_ready(&stored)
            && stored["status"]["observedGeneration"] == stored["metadata"]["generation"]
        {
            self.proven = self.good.len() - 1;
        }
        match event {
            Event::Upgrade | Event::Revert | Event::Ambush | Event::Outage => {
                world.ambush = (event == Event::Ambush).then(|| world.rng.usize(..16));
                let earlier = world
                    .rng
                    .choice(&self.good)
                    .filter(|_| event == Event::Revert);
                let release = (earlier.cloned())
                    .unwrap_or_else(|| Release::random(&mut world.rng, world.parts));
                world.tell(format_args!("  to {release:?}"));
                world.set_source(&release.source());
                self.good.push(release.clone());
                self.wish = Wish::Good(release);
            }
            // Before the first install has ended, there is nothing to go back to.
            Event::BadRelease(_) | Event::BreakSource if !is_installed(world) => {}
            Event::BadRelease(mistake) => {
                let release = Release::random(&mut world.rng, world.parts);
                let mut release = release.with(mistake, world.rng.u32(..));
                // A mistake does the most harm where it takes the place of a pod that serves.
                if let Some(before) = self.good.last().filter(|_| world.rng.u8(..4) > 0) {
                    release = release.named_as(before);
                }
                world.tell(format_args!("  to {release:?}"));
                world.set_source(&release.source());
                self.wish = Wish::Bad;
            }
            Event::BreakSource => {
                let source = ["", "{"][world.rng.usize(..2)];
                world.set_source(source);
                self.wish = Wish::Bad;
            }
            Event::Takeover => self.elect(world),
            Event::Crash => {
                self.operators.pop();
                self.elect(world);
            }
            Event::Node => world.toggle_node(),
            Event::Join => world.add_node(),
            Event::Restart => world.delete_an_agent(),
            Event::Edit | Event::Delete => world.user_meddles(event == Event::Delete),
            Event::Foreigner => world.toggle_foreigner(),
            Event::Uninstall => {
                world.by_others(|store| store.delete(&stored));
                self.wish = Wish::Nothing;
            }
        }
    }

    /// The election is not modelled: a leader goes on until the fence tells it of a later one.
    fn elect(&mut self, world: &mut World) {
        world.term += 1;
        let api = Api::over(network::connect(self.world.clone(), world.term), clock::now);
        let context = controller::Context {
            cluster: Cluster::new(api, "holdfast", None),
            health: Arc::default(),
            settings: source::Settings {
                bundle_dir: "/".into(),
            },
        };
        if self.operators.len() == OPERATORS {
            self.operators.remove(0).abort();
        }
        let operator = controller::run(Arc::new(context), Term::endless(world.term));
        self.operators
            .push(AbortOnDropHandle::new(tokio::spawn(operator)));
    }

    async fn come_to_rest(&self) -> Verdict {
        {
            let mut world = self.world.lock();
            world.tell("The faults stop");
            world.stop_faults();
        }
        let promise = match self.wish {
            Wish::Bad => "P9",
            _ => "P4, P5",
        };
        // At rest, it is as the user wishes, and the operator has been quiet for a while (P7).
        let (deadline, mut last) = (clock::now() + PATIENCE, (0, clock::now()));
        loop {
            sleep(GLANCE).await;
            let mut world = self.world.lock();
            world.judge.after_time()?;
            world.agree_to_delete_hooks();
            if activity(&world) != last.0 {
                last = (activity(&world), clock::now());
            }
            let is_quiet = clock::now() >= last.1 + LATEST;
            if !is_quiet && clock::now() <= deadline {
                continue;
            }
            let breach = match self.is_as_wished(&world) {
                Ok(()) if is_quiet => return Ok(()),
                Ok(()) => "P7: in the end, the operator is not quiet".into(),
                Err(why) => format!("{promise}: in the end, {why}"),
            };
            match self.wish {
                _ if clock::now() > deadline => return Err(breach),
                Wish::Good(_) => world.retry_if_a_node_is_to_blame(),
                // Until now the volume has held the uninstall.
                Wish::Nothing => world.delete_volumes(),
                Wish::Bad => {}
            }
        }
    }

    fn is_as_wished(&self, world: &World) -> Result<(), String> {
        let (store, stored) = (&world.store, world.store.get(&installation()));
        let is_ready = stored.as_deref().is_ok_and(is_ready);
        at_rest::has_every_node_back(store)?;
        match &self.wish {
            Wish::Good(_) if !is_ready => Err("it is not Ready".into()),
            Wish::Good(release) => at_rest::runs(store, release),
            Wish::Bad if is_ready => Err("a bad release is called Ready".into()),
            Wish::Bad => {
                let fallbacks = self.good[self.proven..].iter();
                let verdicts = fallbacks.map(|release| at_rest::runs(store, release));
                (verdicts
                    .reduce(|a, b| a.or_else(|a| b.map_err(|b| format!("{a}, or {b}"))))
                    .expect("a good release came first"))
                .map_err(|why| format!("no good release runs: {why}"))
            }
            Wish::Nothing if stored.is_ok() => Err("the Installation is not gone".into()),
            Wish::Nothing => {
                let mut left = at_rest::installed(store).into_iter();
                match left.find(|key| !world.judge.came_too_late(key)) {
                    Some(key) => Err(format!("{key} is left over")),
                    None => Ok(()),
                }
            }
        }
    }
}
