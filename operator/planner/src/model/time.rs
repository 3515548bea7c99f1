//! Arithmetic on times that a user's durations cannot overflow.

use jiff::{SignedDuration, Timestamp};

pub fn duration(duration: kube_core::Duration) -> SignedDuration {
    std::time::Duration::from(duration)
        .try_into()
        .unwrap_or(SignedDuration::ZERO)
}

pub fn later(time: Timestamp, by: SignedDuration) -> Timestamp {
    time.checked_add(by).unwrap_or(Timestamp::MAX)
}
