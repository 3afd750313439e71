//! The variances of a mixed model, and the extrapolation that speeds their iteration.

use ndarray::Array2;

use super::super::covariance::{Bounds, Prior};

/// The extrapolation's first reach, in plain steps, and its greatest.
const REACH: [f64; 2] = [4.0, 64.0];
/// A leap is taken back if it leaves the change this many times larger.
const SETBACK: f64 = 5.0;

#[derive(Clone)]
pub(super) struct Variances {
    /// Of each term, then of one shared weight if those are shrunk.
    pub priors: Vec<Prior>,
    pub dispersion: f64,
}

impl Variances {
    /// Roots, in which a variance that vanishes has an ordinary fixed point.
    fn roots(&self) -> Vec<Array2<f64>> {
        let noise = Array2::from_elem((1, 1), self.dispersion.sqrt());
        self.priors
            .iter()
            .map(|prior| prior.root.clone())
            .chain([noise])
            .collect()
    }
}

/// Varadhan and Roland's squared extrapolation: two plain steps, a leap along them, and a step to settle.
pub(super) struct Leaps {
    trail: Vec<Variances>,
    /// Where the last leap began, and the change there.
    before: Option<(Variances, f64)>,
    reach: f64,
}

impl Leaps {
    pub fn new() -> Self {
        Self {
            trail: Vec::new(),
            before: None,
            reach: REACH[0],
        }
    }

    /// Where to go, now that a plain step has led from `current` to `next`.
    pub fn after(
        &mut self,
        current: &Variances,
        next: Variances,
        change: f64,
        bounds: Bounds,
        least_noise: f64,
    ) -> Variances {
        if let Some((before, earlier)) = self.before.take() {
            let failed = change > SETBACK * earlier;
            self.reach = (self.reach * if failed { 0.25 } else { 2.0 }).clamp(1.5, REACH[1]);
            return if failed { before } else { next };
        }
        self.trail.push(current.clone());
        if self.trail.len() < 2 {
            return next;
        }
        let [first, second, third] = [&self.trail[0], current, &next].map(Variances::roots);
        self.trail.clear();
        let paths = first.iter().zip(&second).zip(&third);
        let paths: Vec<_> = paths
            .map(|((first, second), third)| (first, second - first, third - second * 2.0 + first))
            .collect();
        let (speed, bend) = paths.iter().fold((0.0, 0.0), |sums, (_, speed, bend)| {
            (sums.0 + speed.pow2().sum(), sums.1 + bend.pow2().sum())
        });
        let length = (speed / bend).sqrt().min(self.reach).max(1.0);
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
