//! When and how ADMM's thresholds, the inverses of its steps, change.

use super::residuals::Residuals;

const RELAXATION: f64 = 1.7;
/// Iterations between changes of step. The gap grows with the count, so that the step settles.
const ADAPTATION_GAP: usize = 10;
/// An oscillation cuts the thresholds by this factor, this many times, this many iterations apart.
const CUT: f64 = 0.5;
const MOST_CUTS: usize = 2;
const SETTLING: usize = 6;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Schedule {
    /// Over-relaxed, with steps that balance the residuals.
    Adaptive,
    /// As `Adaptive`, and thresholds are cut when the dual residual turns upwards. On a tensor of
    /// nearly low rank that means the iterates circle the optimum, with both residuals in balance.
    Damped,
    /// Thresholds fall by this factor each iteration, which settles a problem that is not convex.
    Falling(f64),
}

impl Schedule {
    pub(super) fn is_falling(self) -> bool {
        matches!(self, Self::Falling(_))
    }

    /// The schedule for a later run, in which the dual residual may rise just because lambda has moved.
    pub(super) fn resumed(self) -> Self {
        if self == Self::Damped {
            Self::Adaptive
        } else {
            self
        }
    }

    pub(super) fn relaxation(self) -> f64 {
        if self.is_falling() { 1.0 } else { RELAXATION }
    }
}

/// A schedule's state during one run.
pub(super) struct Pace {
    schedule: Schedule,
    duals: Vec<f64>,
    next_adaptation: usize,
    /// The iterations at which thresholds were cut.
    cuts: Vec<usize>,
}

impl Pace {
    pub fn new(schedule: Schedule) -> Self {
        Self {
            schedule,
            duals: Vec::new(),
            next_adaptation: ADAPTATION_GAP,
            cuts: Vec::new(),
        }
    }

    /// After an iteration: the factor on the thresholds of each group of blocks.
    pub fn rescales(&mut self, residuals: &[Residuals; 2]) -> [f64; 2] {
        if let Schedule::Falling(factor) = self.schedule {
            return [factor; 2];
        }
        self.duals.push(residuals[0].dual());
        let number = self.duals.len();
        if self.schedule == Schedule::Damped && self.oscillates() {
            self.cuts.push(number);
            self.next_adaptation = number + 2 * ADAPTATION_GAP;
            [CUT; 2]
        } else if number == self.next_adaptation {
            self.next_adaptation += ADAPTATION_GAP + number / 10;
            residuals.map(|group| group.rebalance())
        } else {
            [1.0; 2]
        }
    }

    fn oscillates(&self) -> bool {
        self.cuts.len() < MOST_CUTS
            && self.duals.len() >= self.cuts.last().unwrap_or(&0) + SETTLING
            && matches!(self.duals[..], [.., a, b, c] if a < b && b < c)
    }
}
