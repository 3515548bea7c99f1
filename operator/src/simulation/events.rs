//! What is to happen in a run, as its seed decides.

use fastrand::Rng;

use super::add_on::{Mistake, Parts};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Event {
    Upgrade,
    Revert,
    BadRelease(Mistake),
    BreakSource,
    /// A new leader begins, and the old one does not know.
    Takeover,
    Crash,
    /// An upgrade, one write of which is held up while a new leader begins and the user reverts.
    Ambush,
    Node,
    Join,
    /// A person deletes an agent's pod.
    Restart,
    /// An upgrade in which the canary goes down in its soak, for longer than the start limit.
    Outage,
    Edit,
    Delete,
    /// Someone else's pod comes to name what one of the add-on's does, or goes.
    Foreigner,
    Uninstall,
}

pub struct Script {
    pub parts: Parts,
    pub fault_rate: f64,
    pub events: Vec<Event>,
}

impl Script {
    /// Each run leaves out some sorts of event, so that the others meet more often. About half of the
    /// seeds end on a mistake, each in turn, which no later release then cuts short.
    pub fn of(seed: u64) -> Self {
        use Event::*;
        let rng = &mut Rng::with_seed(!seed);
        let last = Mistake::ALL.get(seed as usize % 19).copied();
        let parts = last.into_iter().fold(Parts::random(rng), Parts::with);
        let mut sorts = vec![
            Revert,
            BadRelease(Mistake::random(rng, parts)),
            BreakSource,
            Takeover,
            Ambush,
            Crash,
            Node,
            Join,
            Restart,
            Edit,
            Delete,
            Foreigner,
        ];
        sorts.retain(|_| rng.bool());
        sorts.push(Upgrade);
        let mut events = vec![Upgrade, Takeover];
        events.extend((0..rng.usize(2..10)).map(|_| sorts[rng.usize(..sorts.len())]));
        if let Some(mistake) = last {
            sorts.retain(|it| {
                matches!(
                    it,
                    Takeover | Crash | Node | Join | Restart | Edit | Delete | Foreigner
                )
            });
            events.push(BadRelease(mistake));
            events.extend(rng.choice(sorts));
        } else {
            match rng.u8(..6) {
                0 | 1 => events.extend([Uninstall, [Takeover, Crash][rng.usize(..2)]]),
                2 => events.push(Outage),
                _ => {}
            }
        }
        Self {
            parts,
            fault_rate: [0.0, 0.02, 0.05, 0.15][rng.usize(..4)],
            events,
        }
    }
}
