//! The variances of a mixed model, and the extrapolation that speeds their iteration.

use ndarray::Array2;

use super::super::covariance::{Bounds, Prior};

/// The extrapolation's length, in plain steps, has a bound that starts here and grows to the most.
const FIRST_REACH: f64 = 4.0;
const MOST_REACH: f64 = 64.0;
/// An extrapolation is undone if it leaves the change this many times larger.
const SETBACK: f64 = 5.0;
/// Steps can cycle. So the bound is quartered after this many with no new least change, down to a half, which
/// averages two plain steps.
const PATIENCE: usize = 15;

#[derive(Clone)]
pub(super) struct Variances {
    /// The prior of each term, then that of one shared weight if those are shrunk.
    pub priors: Vec<Prior>,
    pub dispersion: f64,
}

impl Variances {
    /// Extrapolation works on square roots, in which a vanishing variance is an ordinary fixed point.
    fn roots(&self) -> Vec<Array2<f64>> {
        let noise = Array2::from_elem((1, 1), self.dispersion.sqrt());
        self.priors
            .iter()
            .map(|prior| prior.root.clone())
            .chain([noise])
            .collect()
    }
}

/// Varadhan and Roland's SQUAREM: two plain steps, an extrapolation along them, and a stabilising step.
pub(super) struct Squarem {
    iterates: Vec<Variances>,
    /// The iterate before the last extrapolation, and its change.
    before: Option<(Variances, f64)>,
    reach: f64,
    most_reach: f64,
    /// The least change so far, and the steps since.
    least: (f64, usize),
}

impl Squarem {
    pub fn new() -> Self {
        Self {
            iterates: Vec::new(),
            before: None,
            reach: FIRST_REACH,
            most_reach: MOST_REACH,
            least: (f64::INFINITY, 0),
        }
    }

    /// Returns the next iterate, after a plain step from `current` to `next`.
    pub fn after(
        &mut self,
        current: &Variances,
        next: Variances,
        change: f64,
        bounds: Bounds,
        least_noise: f64,
    ) -> Variances {
        if change < self.least.0 {
            (self.least, self.most_reach) = ((change, 0), MOST_REACH.min(1.1 * self.most_reach));
        } else if self.least.1 == PATIENCE {
            (self.least.1, self.most_reach) = (0, (self.most_reach / 4.0).max(0.5));
        } else {
            self.least.1 += 1;
        }
        if let Some((before, earlier)) = self.before.take() {
            let failed = change > SETBACK * earlier;
            self.reach = (self.reach * if failed { 0.25 } else { 2.0 })
                .max(1.5)
                .min(self.most_reach);
            return if failed { before } else { next };
        }
        self.iterates.push(current.clone());
        if self.iterates.len() < 2 {
            return next;
        }
        let [first, second, third] = [&self.iterates[0], current, &next].map(Variances::roots);
        self.iterates.clear();
        let paths = first.iter().zip(&second).zip(&third);
        let paths: Vec<_> = paths
            .map(|((first, second), third)| (first, second - first, third - second * 2.0 + first))
            .collect();
        let (speed, bend) = paths.iter().fold((0.0, 0.0), |sums, (_, speed, bend)| {
            (sums.0 + speed.pow2().sum(), sums.1 + bend.pow2().sum())
        });
        let length = (speed / bend).sqrt().max(1.0).min(self.reach);
        let mut squares: Vec<Array2<f64>> = paths
            .into_iter()
            .map(|(first, speed, bend)| first + speed * (2.0 * length) + bend * (length * length))
            .map(|root| root.dot(&root))
            .collect();
        let dispersion = squares.pop().expect("the noise is last")[[0, 0]].max(least_noise);
        self.before = Some((next, change));
        Variances {
            priors: squares
                .iter()
                .map(|square| Prior::new(square, bounds))
                .collect(),
            dispersion,
        }
    }
}
