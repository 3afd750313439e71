//! Stochastic EM with one draw. A sweep fits the model, solves for the gaps, and reweights the times.
//!
//! The gaps are held as their mean and a draw's departure from it. Adding the moments of the two equals
//! averaging an antithetic pair of draws, which cancels most of the sampling error. Every sweep uses the
//! same noise, so the sweeps converge. Only its variance matters, so the noise is random signs.

use rand::RngExt;
use rand::rngs::ChaCha8Rng;

use super::dynamics::Dynamics;
use super::multilevel::{Level, Multilevel};
use super::settings::Size;
use super::timeline::Timeline;
use crate::backend::{Backend, Entrywise, LinearSystem, Matrices, Product, Scaling, Slot, Sparse};
use crate::data::Sealed;
use crate::error::Result;
use crate::solver::Operator;

/// The conjugate-gradient steps in a sweep, for the mean and again for the draw.
pub(super) const STEPS_A_SWEEP: usize = 4;
/// The final solve for the mean takes at most this many rounds of those steps.
const MOST_ROUNDS: usize = 40;
/// The draws that a variance is taken from, and the steps of each.
const DRAWS: usize = 8;
const STEPS_A_DRAW: usize = 8;
/// Student's degrees of freedom.
const FREEDOM: f64 = 4.0;
/// Volatility clusters in time, so this share of a time's noise level is estimated from its neighbours,
/// by the filter `[1, 2, 1] / 4` at each of these spacings in turn.
const NEIGHBOUR_SHARE: f64 = 0.7;
const SPACINGS: [usize; 2] = [1, 2];

pub(super) const MEAN: usize = 0;
const DEPARTURE: usize = 1;

fn signs<B: Backend>(backend: &B, random: &mut ChaCha8Rng, len: usize) -> B::Array {
    let word = |_| {
        let bits: u64 = random.random();
        (0..64).map(move |bit| Sealed::of((bits >> bit & 1) as f64 * 2.0 - 1.0))
    };
    backend.upload((0..len.div_ceil(64)).flat_map(word).take(len).collect())
}

/// The precision of the unknown cells, given the rest.
pub(super) struct Gaps<B: Backend> {
    pub dynamics: Dynamics<B>,
    pub multilevel: Multilevel<B>,
    /// These map the series to their unknown cells, and back.
    gather: Sparse<B>,
    scatter: Sparse<B>,
    /// The weight of each time.
    weights: B::Array,
    /// Scratch for the series. The second ends in the zeros that [`Dynamics::pull_back`] needs.
    wholes: [B::Array; 2],
}

impl<B: Backend> Gaps<B> {
    /// Given innovations in the second scratch array, writes the gradient of their energy in the unknown
    /// cells. With `noise`, the gradient vanishes at a posterior draw and not at the mean.
    fn slope(&mut self, backend: &B, noise: Option<&B::Array>, out: &mut B::Array) {
        let ([pulls, errors], matrix) = (&mut self.wholes, self.dynamics.matrix);
        let (square, weighing) = (
            Matrices::one(matrix.shape[1], matrix.shape[1]),
            Scaling::by_column(matrix, 0),
        );
        backend.product(
            &Product::packed(square, matrix),
            &self.dynamics.precision,
            errors,
            pulls,
        );
        backend.scale(&weighing, &self.weights, pulls, errors);
        if let Some(noise) = noise {
            let mut roots = backend.duplicate(&self.weights, matrix.shape[2]);
            backend.entrywise(Entrywise::Root, &mut roots, &[], None);
            backend.product(
                &Product::packed(square.transposed(), matrix),
                &self.dynamics.whitener,
                noise,
                pulls,
            );
            backend.scale(&weighing.adding(1.0), &roots, pulls, errors);
        }
        self.dynamics.pull_back(backend, errors, pulls);
        backend.sparse_product(&self.gather, 0.0, pulls, out);
    }
}

impl<B: Backend> Operator<B> for Gaps<B> {
    fn multiply(&mut self, backend: &B, direction: &B::Array, out: &mut B::Array) {
        let [series, errors] = &mut self.wholes;
        backend.sparse_product(&self.scatter, 0.0, direction, series);
        self.dynamics.innovations(backend, series, errors);
        self.slope(backend, None, out);
    }

    fn precondition(
        &mut self,
        backend: &B,
        residual: &B::Array,
        out: &mut B::Array,
    ) -> Option<&B::Array> {
        self.multilevel.apply(backend, residual, out);
        None
    }
}

/// A group of series that share one model.
pub(super) struct Group<B: Backend> {
    /// The `MEAN` and the `DEPARTURE`.
    pub parts: [B::Array; 2],
    noise: B::Array,
    pub gaps: Gaps<B>,
    system: LinearSystem<B>,
    unknowns: usize,
    /// 1 for an unknown cell that is a gap in the data, and 0 for one in the padding.
    is_gap: B::Array,
    /// Each time's initial weight, 1 for each time that the model is trained on, and their number.
    first_weights: B::Array,
    is_training: B::Array,
    training_count: f64,
}

impl<B: Backend> Group<B> {
    /// Returns the group and the number of its gaps.
    pub fn new(
        backend: &B,
        values: &[f64],
        size: &Size,
        timeline: Timeline,
        random: &mut ChaCha8Rng,
    ) -> (Self, f64) {
        let (len, start) = (timeline.len(), timeline.start(values));
        let matrix = Matrices::one(values.len() / len, len);
        let cells = Level::new([len, matrix.shape[1]], |time, series| {
            start.is_unknown[series * len + time]
        });
        let (unknowns, series) = (cells.list.len(), backend.upload_wide(start.values));
        let is_gap: Vec<f64> = cells
            .list
            .iter()
            .map(|&(time, _)| f64::from(!timeline.is_padding(time)))
            .collect();
        let count = is_gap.iter().sum();
        let mut dynamics = Dynamics::new(backend, matrix, size, |len| signs(backend, random, len));
        (0..2).for_each(|_| dynamics.follow_components(backend, &series));
        let mut gaps = Gaps {
            gather: Sparse::picking(backend, unknowns, |at| {
                Some(cells.list[at].1 * len + cells.list[at].0)
            }),
            scatter: Sparse::picking(backend, values.len(), |at| {
                start.is_unknown[at].then(|| cells.number(at % len, at / len))?
            }),
            multilevel: Multilevel::new(backend, cells, &size.lags),
            dynamics,
            weights: backend.upload_wide(start.weights.clone()),
            wholes: [0, size.reach()].map(|more| backend.zeros(values.len() + more)),
        };
        gaps.multilevel.weigh(backend, &gaps.weights);
        let group = Self {
            parts: [series, backend.zeros(values.len())],
            noise: signs(backend, random, values.len()),
            gaps,
            system: LinearSystem::new(backend, unknowns),
            unknowns,
            is_gap: backend.upload_wide(is_gap),
            first_weights: backend.upload_wide(start.weights),
            training_count: start.is_training.iter().sum(),
            is_training: backend.upload_wide(start.is_training),
        };
        (group, count)
    }

    /// Starts conjugate gradients for the correction to subtract from a part.
    fn begin_solve(&mut self, backend: &B, part: usize) {
        let gaps = &mut self.gaps;
        gaps.dynamics
            .innovations(backend, &self.parts[part], &mut gaps.wholes[1]);
        gaps.slope(
            backend,
            (part == DEPARTURE).then_some(&self.noise),
            &mut self.system.residual,
        );
        self.system.start(backend, gaps);
    }

    fn take_steps(&mut self, backend: &B, count: usize) {
        (0..count).for_each(|_| self.system.step(backend, &mut self.gaps));
    }

    fn apply_solution(&mut self, backend: &B, part: usize) {
        let gaps = &mut self.gaps;
        backend.sparse_product(
            &gaps.scatter,
            0.0,
            &self.system.solution,
            &mut gaps.wholes[0],
        );
        backend.combine(&mut self.parts[part], 1.0, &[(-1.0, &self.gaps.wholes[0])]);
    }

    /// Updates the Student's t weights, `(freedom + series) / (freedom + e' C^-1 e)`.
    fn weigh(&mut self, backend: &B) {
        let Gaps {
            dynamics,
            multilevel,
            weights,
            wholes: [pulls, errors],
            ..
        } = &mut self.gaps;
        let (matrix, [_, p, len]) = (dynamics.matrix, dynamics.matrix.shape);
        // `excess` is `e' C^-1 e` less its expected value. It is set to 0 outside the training times.
        let (mut excess, ones) = (backend.filled(len, -(p as f64)), backend.filled(p, 1.0));
        for part in &self.parts {
            dynamics.innovations(backend, part, errors);
            backend.product(
                &Product::packed(Matrices::one(p, p), matrix),
                &dynamics.precision,
                errors,
                pulls,
            );
            backend.entrywise(Entrywise::Multiply, pulls, &[errors], None);
            backend.product(
                &Product::packed(Matrices::one(1, p), matrix).keeping(1.0),
                &ones,
                pulls,
                &mut excess,
            );
        }
        backend.entrywise(Entrywise::Multiply, &mut excess, &[&self.is_training], None);

        let (mut around, mut next, line) = (
            backend.duplicate(&excess, len),
            backend.zeros(len),
            Matrices::one(1, len),
        );
        for apart in SPACINGS.into_iter().filter(|&apart| apart < len) {
            backend.combine(&mut next, 0.0, &[(0.5, &around)]);
            let (early, late) = (line.columns(0..len - apart), line.columns(apart..len));
            for (to, from) in [(early, late), (late, early)] {
                backend.scale(
                    &Scaling::new(to, 0, [0; 3]).reading(from).adding(0.25),
                    &ones,
                    &around,
                    &mut next,
                );
            }
            std::mem::swap(&mut around, &mut next);
        }
        backend.combine(
            &mut excess,
            1.0 - NEIGHBOUR_SHARE,
            &[(NEIGHBOUR_SHARE, &around)],
        );
        let usual = FREEDOM + p as f64;
        backend.combine(weights, 0.0, &[(usual, &self.first_weights)]);
        backend.entrywise(
            Entrywise::Divide { shift: usual },
            weights,
            &[&excess],
            None,
        );
        multilevel.weigh(backend, weights);
    }

    /// Fits the model to the times, each of which counts as often as `counts` says.
    pub fn learn(&mut self, backend: &B, lambda: f64, parts: usize, counts: Option<&B::Array>) {
        let gaps = &mut self.gaps;
        let mut gains = backend.zeros(gaps.dynamics.matrix.shape[2]);
        backend.combine(
            &mut gains,
            0.0,
            &[(1.0 / self.training_count, &self.is_training)],
        );
        for factor in counts.into_iter().chain([&gaps.weights]) {
            backend.entrywise(Entrywise::Multiply, &mut gains, &[factor], None);
        }
        backend.entrywise(Entrywise::Root, &mut gains, &[], None);
        gaps.dynamics.learn(
            backend,
            &self.parts[..parts],
            &gains,
            lambda,
            &mut gaps.wholes,
        );
        gaps.multilevel.follow(backend, &gaps.dynamics);
    }

    /// A posterior draw less the mean, under a model that is refitted to a Bayesian bootstrap of the times.
    pub fn departure(
        &mut self,
        backend: &B,
        lambda: f64,
        random: &mut ChaCha8Rng,
    ) -> Result<Vec<f64>> {
        let (matrix, mut noise) = (
            self.gaps.dynamics.matrix,
            backend.zeros(self.gaps.dynamics.matrix.len()),
        );
        let counts = Vec::from_iter((0..matrix.shape[2]).map(|_| random.sample(rand_distr::Exp1)));
        self.learn(backend, lambda, 2, Some(&backend.upload_wide(counts)));
        backend.draw_normals(random.random(), 1.0, &mut noise);
        let gaps = &mut self.gaps;
        gaps.dynamics
            .innovations(backend, &self.parts[MEAN], &mut gaps.wholes[1]);
        gaps.slope(backend, Some(&noise), &mut self.system.residual);
        self.system.start(backend, gaps);
        self.take_steps(backend, 2 * STEPS_A_DRAW);
        let (gaps, mut departure) = (&self.gaps, noise);
        backend.sparse_product(&gaps.scatter, 0.0, &self.system.solution, &mut departure);
        backend.combine(&mut departure, -1.0, &[]);
        backend.read_wide(&departure)
    }

    /// Solves for the gaps and reweights the times. The second of the slot's sums is that of the squared changes.
    pub fn sweep(&mut self, backend: &B, change: Slot<B>) {
        for part in [DEPARTURE, MEAN] {
            self.begin_solve(backend, part);
            self.take_steps(backend, STEPS_A_SWEEP);
            self.apply_solution(backend, part);
        }
        self.weigh(backend);
        backend.entrywise(
            Entrywise::Multiply,
            &mut self.system.solution,
            &[&self.is_gap],
            None,
        );
        backend.entrywise(
            Entrywise::Dot,
            &mut self.system.solution,
            &[&self.is_gap],
            Some(change),
        );
    }

    /// Solves until the solver's error is under `tolerance` times the fills' posterior deviation.
    pub fn solve_mean(&mut self, backend: &B, tolerance: f64) -> Result<()> {
        self.begin_solve(backend, MEAN);
        for _ in 0..MOST_ROUNDS {
            self.take_steps(backend, STEPS_A_SWEEP);
            // A posterior draw has an expected energy of 1 for each unknown.
            if self.system.read_size(backend)? < tolerance.powi(2) * self.unknowns as f64 {
                break;
            }
        }
        self.apply_solution(backend, MEAN);
        Ok(())
    }

    /// A cell's variance given those at other times is known, so only the rest is taken from draws.
    pub fn variances(&mut self, backend: &B, random: &mut ChaCha8Rng) -> Result<Vec<f64>> {
        let (mut variances, mut remainder) = (
            self.gaps.multilevel.least_variances(backend),
            backend.zeros(self.unknowns),
        );
        for _ in 0..DRAWS {
            let noise = signs(backend, random, self.gaps.dynamics.matrix.len());
            backend.fill(&mut self.gaps.wholes[1], 0.0);
            self.gaps
                .slope(backend, Some(&noise), &mut self.system.residual);
            self.gaps
                .multilevel
                .relax(backend, &self.system.residual, &mut remainder);
            self.system.start(backend, &mut self.gaps);
            self.take_steps(backend, STEPS_A_DRAW);
            backend.combine(&mut remainder, -1.0, &[(1.0, &self.system.solution)]);
            backend.entrywise(Entrywise::Power(2), &mut remainder, &[], None);
            backend.combine(&mut variances, 1.0, &[(1.0 / DRAWS as f64, &remainder)]);
        }
        let gaps = &mut self.gaps;
        backend.sparse_product(&gaps.scatter, 0.0, &variances, &mut gaps.wholes[0]);
        backend.read_wide(&self.gaps.wholes[0])
    }
}
