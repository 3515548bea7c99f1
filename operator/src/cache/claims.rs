//! Which Installation may create which object.
//!
//! Two Installations that want the same objects could each create some, and both be stuck. There is
//! one leader, so a table in its memory settles it before either writes.

use std::{collections::HashMap, sync::Arc, time::Duration};

use holdfast_planner::model::object::ObjectKey;
use parking_lot::Mutex;
use tokio::time::Instant;

/// How long a new leader waits for the Installations to claim what they had.
const CLAIM_WAIT: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Claims(Mutex<Table>);

#[derive(Default)]
struct Table {
    by_object: HashMap<ObjectKey, Arc<str>>,
    by_installation: HashMap<String, Vec<ObjectKey>>,
    /// Installations that had claims under the last leader, and until when they are waited for.
    expected: HashMap<String, Instant>,
}

impl Claims {
    pub fn holder(&self, key: &ObjectKey) -> Option<Arc<str>> {
        self.0.lock().by_object.get(key).cloned()
    }

    pub fn expect(&self, installation: &str) {
        let until = Instant::now() + CLAIM_WAIT;
        self.0.lock().expected.insert(installation.into(), until);
    }

    /// For a new revision, which gets all of its objects, or else nothing changes.
    pub fn claim_all(&self, installation: &str, keys: &[ObjectKey]) -> bool {
        let table = &mut *self.0.lock();
        table.expected.remove(installation);
        let is_taken = |key| (table.by_object.get(key)).is_some_and(|name| **name != *installation);
        let is_early = !keys.is_empty() && table.expected.values().any(|at| Instant::now() < *at);
        if is_early || keys.iter().any(is_taken) {
            return false;
        }
        table.replace(installation, keys);
        true
    }

    /// For a revision that is recorded already, which gets those that are free.
    pub fn keep(&self, installation: &str, keys: &[ObjectKey]) {
        self.0.lock().replace(installation, keys);
    }
}

impl Table {
    fn replace(&mut self, installation: &str, keys: &[ObjectKey]) {
        self.expected.remove(installation);
        for key in self
            .by_installation
            .remove(installation)
            .unwrap_or_default()
        {
            self.by_object.remove(&key);
        }
        let free = keys.iter().filter(|key| !self.by_object.contains_key(key));
        let free: Vec<_> = free.cloned().collect();
        if !free.is_empty() {
            let name: Arc<str> = installation.into();
            let claims = free.iter().map(|key| (key.clone(), name.clone()));
            self.by_object.extend(claims);
            self.by_installation.insert(installation.into(), free);
        }
    }
}
