//! When to open a failed watch again, and when its failure is worth telling.

use std::time::Duration;

use tokio::time::Instant;

/// An apiserver that is starting refuses everyone for a moment, until it has read the roles.
pub const GRACE: Duration = Duration::from_secs(5);
const FIRST_DELAY: Duration = Duration::from_millis(100);
const LONGEST_DELAY: Duration = Duration::from_secs(20);
/// While there is no connection, a try costs the apiserver nothing. During the grace that follows, a
/// longer gap could hide another restart.
const LONGEST_DELAY_STARTING: Duration = Duration::from_secs(1);

/// The failures since a watch last worked.
#[derive(Default)]
pub struct BackOff {
    refused_since: Option<Instant>,
    /// Whether the apiserver is away, or has only just come back.
    starting: bool,
    delay: Duration,
}

impl BackOff {
    /// Returns whether nothing but refusals has come for longer than the grace.
    pub fn refused(&mut self, now: Instant) -> bool {
        let lasting = now - *self.refused_since.get_or_insert(now) >= GRACE;
        self.starting &= !lasting;
        lasting
    }

    /// The watch has opened or expired.
    pub fn served(&mut self) {
        (self.refused_since, self.starting) = (None, false);
    }

    /// An apiserver that refuses after this may be a new one, which has a grace of its own.
    pub fn unanswered(&mut self) {
        (self.refused_since, self.starting) = (None, true);
    }

    pub fn next_delay(&mut self) -> Duration {
        let longest = match self.starting {
            true => LONGEST_DELAY_STARTING,
            false => LONGEST_DELAY,
        };
        self.delay = (self.delay * 2).clamp(FIRST_DELAY, longest);
        self.delay
    }

    /// A try has lasted, so the next one need not wait long.
    pub fn reset_delay(&mut self) {
        self.delay = Duration::ZERO;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_start_of_an_apiserver_has_its_own_grace() {
        let (mut back_off, start) = (BackOff::default(), Instant::now());
        assert!(!back_off.refused(start));
        back_off.unanswered();
        assert!(!back_off.refused(start + GRACE));
        assert!(back_off.refused(start + 2 * GRACE));
    }

    #[test]
    fn tries_stay_close_together_until_a_starting_apiserver_has_had_its_grace() {
        let (mut back_off, start) = (BackOff::default(), Instant::now());
        back_off.unanswered();
        let mut delay_at = |now| {
            back_off.refused(now);
            (0..10).map(|_| back_off.next_delay()).max()
        };
        assert_eq!(delay_at(start), Some(LONGEST_DELAY_STARTING));
        assert_eq!(delay_at(start + GRACE), Some(LONGEST_DELAY));
    }
}
