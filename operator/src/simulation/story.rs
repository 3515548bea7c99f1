//! One run: things happen to an add-on, the faults stop, and it must come to rest.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

use super::{
    clock, network,
    promises::{self, installation},
    release::Release,
    world::{Shared, World},
};
use crate::{client::Api, cluster::Cluster, controller, leadership::Term, source};

const OPERATORS: usize = 3;
/// Longer than the longest back-off.
const PATIENCE: Duration = Duration::from_mins(10);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Event {
    Upgrade,
    Revert,
    BadRelease,
    BreakSource,
    /// A new leader begins, and the old one does not know.
    Takeover,
    Crash,
    /// An upgrade, one write of which is held up while a new leader begins and the user reverts.
    Ambush,
    Node,
    Edit,
    Delete,
    /// Someone else's pod comes to name what one of the add-on's does, or goes.
    Foreigner,
    Uninstall,
}

/// What the user last asked for.
enum Wish {
    Good(Release),
    Bad,
    Nothing,
}

struct Story {
    world: Shared,
    operators: Vec<AbortOnDropHandle<()>>,
    term: i64,
    wish: Wish,
    good: Vec<Release>,
    /// Which of those was last seen Ready. No rollback may go further back.
    proven: usize,
}

pub async fn tell(seed: u64) -> Shared {
    let world = Arc::new(Mutex::new(World::new(seed)));
    let events = choose_events(&mut world.lock());
    let story = Story {
        world: world.clone(),
        operators: Vec::new(),
        term: 0,
        wish: Wish::Nothing,
        good: Vec::new(),
        proven: 0,
    };
    tokio::select! {
        biased;
        () = run_kubernetes(&world) => {}
        end = story.unfold(events) => end.unwrap_or_else(|breach| world.lock().breach(breach)),
    }
    world
}

/// Each run leaves out some sorts of event, so that the others meet more often.
fn choose_events(world: &mut World) -> Vec<Event> {
    use Event::*;
    let rng = &mut world.rng;
    world.fault_rate = [0.0, 0.02, 0.05, 0.15][rng.usize(..4)];
    let mut sorts = vec![
        Revert,
        BadRelease,
        BreakSource,
        Takeover,
        Ambush,
        Crash,
        Node,
        Edit,
        Delete,
        Foreigner,
    ];
    sorts.retain(|_| rng.bool());
    sorts.push(Upgrade);
    let mut events = vec![Upgrade, Takeover];
    events.extend((0..rng.usize(2..12)).map(|_| sorts[rng.usize(..sorts.len())]));
    if rng.u8(..6) == 0 {
        events.extend([Uninstall, [Takeover, Crash][rng.usize(..2)]]);
    }
    events
}

/// Ends when a promise is broken.
async fn run_kubernetes(world: &Shared) {
    while world.lock().judge.breach.is_none() {
        sleep(Duration::from_millis(500)).await;
        let changed = world.lock().store.changed.clone().notified_owned();
        let idle = world.lock().run_kubernetes();
        if idle {
            changed.await;
        }
    }
}

impl Story {
    async fn unfold(mut self, events: Vec<Event>) -> Result<(), String> {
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

    async fn happen(&mut self, event: Event) {
        self.begin(event);
        if event == Event::Ambush {
            let deadline = clock::now() + network::LATEST;
            while self.world.lock().ambush.is_some() && clock::now() < deadline {
                sleep(Duration::from_millis(200)).await;
            }
            self.world.lock().ambush = None;
            self.begin(Event::Revert);
            self.begin(Event::Takeover);
        }
    }

    fn begin(&mut self, event: Event) {
        let shared = self.world.clone();
        let world = &mut *shared.lock();
        world.tell(format_args!("{event:?}"));
        let stored = world.store.get(&installation()).unwrap_or_default();
        if matches!(self.wish, Wish::Good(_))
            && super::kubernetes::is_ready(&stored)
            && stored["status"]["observedGeneration"] == stored["metadata"]["generation"]
        {
            self.proven = self.good.len() - 1;
        }
        match event {
            Event::Upgrade | Event::Revert | Event::Ambush => {
                world.ambush = (event == Event::Ambush).then(|| world.rng.usize(..16));
                let earlier = world
                    .rng
                    .choice(&self.good)
                    .filter(|_| event == Event::Revert);
                let release = (earlier.cloned()).unwrap_or_else(|| Release::random(&mut world.rng));
                world.tell(format_args!("  to {release:?}"));
                world.set_source(&release.source());
                self.good.push(release.clone());
                self.wish = Wish::Good(release);
            }
            // Before the first install has ended, there is nothing to go back to.
            Event::BadRelease | Event::BreakSource if stored["status"]["current"].is_null() => {}
            Event::BadRelease => {
                let mut release = Release::random(&mut world.rng);
                release.crash = Some(world.rng.u32(..));
                world.tell(format_args!("  to {release:?}"));
                world.set_source(&release.source());
                self.wish = Wish::Bad;
            }
            Event::BreakSource => {
                let source = ["", "{"][world.rng.usize(..2)];
                world.set_source(source);
                self.wish = Wish::Bad;
            }
            Event::Takeover => self.elect(),
            Event::Crash => {
                self.operators.pop();
                self.elect();
            }
            Event::Node => world.toggle_node(),
            Event::Edit | Event::Delete => world.user_meddles(event == Event::Delete),
            Event::Foreigner => world.toggle_foreigner(),
            Event::Uninstall => {
                world.store.delete(&stored);
                self.wish = Wish::Nothing;
            }
        }
    }

    /// The election is not modelled: a leader goes on until the fence tells it of a later one.
    fn elect(&mut self) {
        self.term += 1;
        let api = Api::over(network::connect(self.world.clone(), self.term), clock::now);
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
        let operator = controller::run(Arc::new(context), Term::endless(self.term));
        self.operators
            .push(AbortOnDropHandle::new(tokio::spawn(operator)));
    }

    async fn come_to_rest(&self) -> Result<(), String> {
        {
            let mut world = self.world.lock();
            world.tell("The faults stop");
            world.stop_faults();
        }
        // At rest, it is as the user wishes, and no request but a watch has come for a while (P7).
        let deadline = clock::now() + PATIENCE;
        loop {
            let requests = self.world.lock().requests;
            sleep(network::LATEST).await;
            let mut world = self.world.lock();
            let verdict = self
                .verdict(&world)
                .and_then(|()| match world.requests == requests {
                    true => Ok(()),
                    false => Err("the operator is not quiet".into()),
                });
            if verdict.is_ok() || clock::now() > deadline {
                return verdict.map_err(|why| format!("P4, P5: in the end, {why}"));
            }
            if matches!(self.wish, Wish::Good(_)) {
                world.retry_if_a_node_is_to_blame();
            }
        }
    }

    fn verdict(&self, world: &World) -> Result<(), String> {
        let (store, stored) = (&world.store, world.store.get(&installation()));
        let is_ready = stored.as_deref().is_ok_and(super::kubernetes::is_ready);
        let mut fallbacks = self.good[self.proven..].iter();
        match &self.wish {
            Wish::Good(_) if !is_ready => Err("it is not Ready".into()),
            Wish::Good(release) => promises::runs(store, release),
            Wish::Bad if is_ready => Err("a bad release is called Ready".into()),
            Wish::Bad => (fallbacks.find_map(|release| promises::runs(store, release).ok()))
                .ok_or("the last good release does not run".into()),
            Wish::Nothing if stored.is_ok() => Err("the Installation is not gone".into()),
            Wish::Nothing => {
                let mut left = promises::installed(store).into_iter();
                match left.find(|key| !world.judge.came_too_late(key)) {
                    Some(key) => Err(format!("{key} is left over")),
                    None => Ok(()),
                }
            }
        }
    }
}
