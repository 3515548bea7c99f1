//! At how many steps each promise was judged in full, with no excuse in force for any object.
//!
//! A step is one change by an operator, or one turn of the controllers and kubelets that changes
//! something.

use std::fmt;

const PROMISES: [&str; 5] = ["P1", "P2", "P3", "P6", "P9"];

/// The promises for which some object has an excuse at one step.
pub struct Excused {
    pub p1: bool,
    pub p2: bool,
    pub p3: bool,
    pub p6: bool,
    pub p9: bool,
}

#[derive(Clone, Copy, Default)]
pub struct Coverage {
    steps: usize,
    in_full: [usize; 5],
}

impl Coverage {
    pub(super) fn count(&mut self, Excused { p1, p2, p3, p6, p9 }: Excused) {
        let in_full = [p1, p2, p3, p6, p9].map(|excused| usize::from(!excused));
        *self = self.plus(Self { steps: 1, in_full });
    }

    pub fn plus(self, other: Self) -> Self {
        Self {
            steps: self.steps + other.steps,
            in_full: std::array::from_fn(|it| self.in_full[it] + other.in_full[it]),
        }
    }

    pub fn percentages(&self) -> impl Iterator<Item = (&'static str, f64)> {
        let percent = |count| 100.0 * count as f64 / self.steps as f64;
        PROMISES.into_iter().zip(self.in_full.map(percent))
    }
}

impl fmt::Display for Coverage {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Of {} steps, judged in full:", self.steps)?;
        (self.percentages()).try_for_each(|(promise, share)| write!(f, " {promise} {share:.1}%"))
    }
}
