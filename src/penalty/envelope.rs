//! The convex envelope of the rank on the Frobenius ball of radius `alpha`, from Romera-Paredes
//! and Pontil 2013, with an exact prox.
//!
//! The penalty's conjugate is `max over r of (alpha * norm of the r largest - r)`. For the prox `x`
//! of `t` times the penalty at `s`, let `e = s - x` and let `E_r` be the norm of its first `r`
//! entries. Unless a plain soft threshold is the answer,
//!
//! `e_i = max(s_i / (1 + w), min(s_i, tau))`:
//!
//! a scaled head, a soft-thresholded middle and a zero tail. Three nested conditions fix `tau`, `w`
//! and a real rank `p = k + phi`:
//!
//! 1. `sum clamp((s_i / tau - 1) / w, 0, 1) = p`;
//! 2. `w ((1 - phi) E_k + phi E_(k+1)) = alpha`, which has no solution if `p` is too large;
//! 3. `alpha (E_(k+1) - E_k) - t`, which falls with `p` and jumps at integers, changes sign.
//!
//! The code holds `w` as `shrink = 1 / (1 + w)`.

use super::{SpectralPenalty, TraceNorm, root};

/// Stands for an infinite `w`.
const LEAST_SHRINK: f64 = 1e-15;

pub(crate) struct RankEnvelope {
    pub alpha: f64,
}

impl SpectralPenalty for RankEnvelope {
    fn shrink(&self, values: &mut [f64], threshold: f64) -> f64 {
        let alpha = self.alpha;
        if values
            .iter()
            .map(|value| (value - threshold / alpha).max(0.0))
            .sum::<f64>()
            <= alpha
        {
            return TraceNorm.shrink(values, threshold / alpha) / alpha;
        }
        let Removal { shrink, tau, .. } = Spectrum::new(values, alpha).solve(threshold);
        let (mut inner, mut square, mut conjugate) = (0.0, 0.0, 0.0f64);
        for (at, value) in values.iter_mut().enumerate() {
            let removed = (*value * shrink).max(value.min(tau));
            *value -= removed;
            inner += *value * removed;
            square += removed * removed;
            conjugate = conjugate.max(alpha * square.sqrt() / threshold - (at + 1) as f64);
        }
        inner / threshold - conjugate
    }

    fn value(&self, _: &[f64]) -> Option<f64> {
        None
    }
}

/// The non-zero singular values, with prefix sums that make each condition cheap to evaluate.
struct Spectrum<'a> {
    values: &'a [f64],
    sums: Vec<f64>,
    squares: Vec<f64>,
    alpha: f64,
}

/// A vector `e`, whose head ends at `head` and whose middle at `middle`.
#[derive(Clone, Copy, Default)]
struct Removal {
    shrink: f64,
    tau: f64,
    head: usize,
    middle: usize,
}

impl<'a> Spectrum<'a> {
    fn new(values: &'a [f64], alpha: f64) -> Self {
        let values = &values[..values.partition_point(|&value| value > 0.0)];
        let (mut sums, mut squares) = (vec![0.0], vec![0.0]);
        for (at, value) in values.iter().enumerate() {
            sums.push(sums[at] + value);
            squares.push(squares[at] + value * value);
        }
        Self {
            values,
            sums,
            squares,
            alpha,
        }
    }

    /// Condition 1. Its sum is piecewise linear in `1 / tau`, so find the piece, then solve.
    fn removal(&self, shrink: f64, rank: f64) -> Removal {
        let (values, w) = (self.values, (1.0 - shrink) / shrink);
        let rank_at = |tau: f64| {
            let middle = values.partition_point(|&value| value > tau);
            let head = values[..middle].partition_point(|&value| value * shrink >= tau);
            head as f64 + ((self.sums[middle] - self.sums[head]) / tau - (middle - head) as f64) / w
        };
        let middle = values
            .partition_point(|&value| rank_at(value) < rank)
            .max(1);
        let head = values[..middle].partition_point(|&value| rank_at(value * shrink) <= rank);
        let tau = if head == middle {
            values[head - 1] * shrink
        } else {
            (self.sums[middle] - self.sums[head])
                / ((rank - head as f64) * w + (middle - head) as f64)
        };
        Removal {
            shrink,
            tau,
            head,
            middle,
        }
    }

    /// `E_count`.
    fn norm(&self, removal: Removal, count: usize) -> f64 {
        let (
            Removal {
                shrink,
                tau,
                head,
                middle,
            },
            count,
        ) = (removal, count.min(self.values.len()));
        let of_head = shrink * shrink * self.squares[count.min(head)];
        let of_middle = tau * tau * (count.clamp(head, middle) - head) as f64;
        (of_head + of_middle + (self.squares[count.max(middle)] - self.squares[middle])).sqrt()
    }

    /// Condition 2. Where it has no solution, nothing is removed.
    fn at_rank(&self, k: usize, phi: f64) -> Removal {
        let rank = k as f64 + phi;
        let excess = |shrink: f64| {
            let removal = self.removal(shrink, rank);
            (1.0 - shrink) / shrink
                * ((1.0 - phi) * self.norm(removal, k) + phi * self.norm(removal, k + 1))
                - self.alpha
        };
        let most = excess(LEAST_SHRINK);
        if most <= 0.0 {
            return Removal {
                middle: self.values.len(),
                ..Removal::default()
            };
        }
        self.removal(
            root::between((1.0, -self.alpha), (LEAST_SHRINK, most), excess),
            rank,
        )
    }

    /// Condition 3: bisect over the integers, then solve between two of them.
    fn solve(&self, threshold: f64) -> Removal {
        let gain = |removal: Removal, k: usize| {
            self.alpha * (self.norm(removal, k + 1) - self.norm(removal, k)) - threshold
        };
        let (mut below, mut k) = (0, self.values.len());
        while k - below > 1 {
            let halfway = (below + k) / 2;
            if gain(self.at_rank(halfway, 0.0), halfway) > 0.0 {
                below = halfway;
            } else {
                k = halfway;
            }
        }
        let at_integer = self.at_rank(k, 0.0);
        let before_jump = gain(at_integer, below);
        if below == 0 || before_jump >= 0.0 {
            return at_integer;
        }
        let gain_at = |phi: f64| gain(self.at_rank(below, phi), below);
        self.at_rank(
            below,
            root::between((0.0, gain_at(0.0)), (1.0, before_jump), gain_at),
        )
    }
}
