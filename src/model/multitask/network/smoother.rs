//! One column's effect on a residual, by ridge regression at the ridge of the greatest marginal likelihood.
//!
//! A row weighs at most two neighbouring coefficients, so the normal equations are tridiagonal.

/// The ridge falls by this factor at a time, to the least. The likelihood is flat within such a step.
const RIDGE_RATIO: f64 = 4.0;
const LEAST_RIDGE: f64 = 1e-6;
/// The search ends once the log-likelihood is this far under its best.
const HOPELESS: f64 = 10.0;

/// Where a row lies: a coefficient, and the share of the way to the next.
pub(super) type Place = Option<(usize, f64)>;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Prior {
    /// The steps from one coefficient to the next are independent Gaussians.
    RandomWalk,
    Independent,
}

pub(super) struct Smoother<'a> {
    places: &'a [Place],
    weights: &'a [f64],
    prior: Prior,
    /// The Gram matrix's diagonal, each with the entry on its right.
    gram: Vec<[f64; 2]>,
    pub coefficients: Vec<f64>,
}

/// A fit that is not yet taken.
pub(super) struct Proposal {
    /// The log of its marginal likelihood, over that of no effect.
    pub evidence: f64,
    coefficients: Vec<f64>,
}

pub(super) fn value_at(coefficients: &[f64], place: Place) -> f64 {
    match place {
        None => 0.0,
        Some((at, 0.0)) => coefficients[at],
        Some((at, share)) => (1.0 - share) * coefficients[at] + share * coefficients[at + 1],
    }
}

impl<'a> Smoother<'a> {
    /// It has `count` coefficients, at 0. A row whose weight is 0 is left out.
    pub fn new(places: &'a [Place], weights: &'a [f64], prior: Prior, count: usize) -> Self {
        let mut gram = vec![[0.0; 2]; count + 1];
        for (place, weight) in places.iter().zip(weights) {
            let Some((at, share)) = *place else { continue };
            gram[at][0] += weight * (1.0 - share).powi(2);
            gram[at][1] += weight * (1.0 - share) * share;
            gram[at + 1][0] += weight * share * share;
        }
        gram.pop();
        Self {
            places,
            weights,
            prior,
            gram,
            coefficients: vec![0.0; count],
        }
    }

    /// The best fit to the `residuals`, with this column's present effect put back in them.
    pub fn propose(&self, residuals: &[f64]) -> Proposal {
        let (count, is_walk) = (self.gram.len(), self.prior == Prior::RandomWalk);
        let (mut right, [mut rows, mut total, mut sum, mut square]) =
            (vec![0.0; count + 1], [0.0; 4]);
        for ((&place, &weight), residual) in self.places.iter().zip(self.weights).zip(residuals) {
            let partial = residual + value_at(&self.coefficients, place);
            rows += f64::from(weight > 0.0);
            total += weight;
            sum += weight * partial;
            square += weight * partial * partial;
            if let Some((at, share)) = place {
                right[at] += weight * partial * (1.0 - share);
                right[at + 1] += weight * partial * share;
            }
        }
        // A walk's level is free, so it is judged against a constant.
        let (plain, free, steps) = match is_walk {
            true => (square - sum * sum / total, total.ln(), count as f64 - 1.0),
            false => (square, 0.0, count as f64),
        };
        let mut ridge = RIDGE_RATIO * total * if is_walk { steps } else { 1.0 };
        let mut best = Proposal {
            evidence: f64::NEG_INFINITY,
            coefficients: vec![0.0; count],
        };
        while ridge > LEAST_RIDGE && plain > 0.0 {
            let (coefficients, log_determinant) = self.solve(ridge, &right);
            let explained: f64 = coefficients.iter().zip(&right).map(|(a, b)| a * b).sum();
            let left = ((square - explained) / plain).max(f64::EPSILON);
            let evidence = -0.5 * (rows * left.ln() + log_determinant - steps * ridge.ln() - free);
            if evidence > best.evidence {
                best = Proposal {
                    evidence,
                    coefficients,
                };
            } else if evidence < best.evidence - HOPELESS {
                break;
            }
            ridge /= RIDGE_RATIO;
        }
        best
    }

    pub fn accept(&mut self, proposal: Proposal, residuals: &mut [f64]) {
        for (&place, residual) in self.places.iter().zip(residuals) {
            *residual +=
                value_at(&self.coefficients, place) - value_at(&proposal.coefficients, place);
        }
        self.coefficients = proposal.coefficients;
    }

    /// Solves the normal equations by an LDL' factorisation, and gives their log-determinant.
    fn solve(&self, ridge: f64, right: &[f64]) -> (Vec<f64>, f64) {
        let (last, mut log_determinant) = (self.gram.len() - 1, 0.0);
        let (mut solution, mut multipliers) = (right[..=last].to_vec(), vec![0.0; last + 1]);
        let (mut eliminated, mut carried) = (0.0, 0.0);
        for (at, [diagonal, beside]) in self.gram.iter().enumerate() {
            let (ridges, beside) = match self.prior {
                Prior::RandomWalk => (f64::from(at > 0) + f64::from(at < last), beside - ridge),
                Prior::Independent => (1.0, 0.0),
            };
            let (pivot, reduced) = (diagonal + ridges * ridge - eliminated, right[at] - carried);
            (solution[at], multipliers[at]) = (reduced / pivot, beside / pivot);
            (eliminated, carried) = (multipliers[at] * beside, multipliers[at] * reduced);
            log_determinant += pivot.ln();
        }
        for at in (0..last).rev() {
            solution[at] -= multipliers[at] * solution[at + 1];
        }
        (solution, log_determinant)
    }
}
