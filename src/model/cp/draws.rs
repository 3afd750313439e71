//! The mean of a CP model's posterior, by Gibbs sampling. Salakhutdinov and Mnih 2008; Xiong et al. 2010.
//!
//! A row holds its loadings and an additive effect, and each mode's rows share a Gaussian whose mean
//! and precision are drawn too. So a rank that is too large costs only time. The draws of the rows are
//! over-relaxed (Adler 1981), which shortens the burn-in and makes their errors cancel.

use ndarray::{Array1, Array2, Axis, s};
use rand::RngExt;
use rand::rngs::ChaCha8Rng;
use rand_distr::{ChiSquared, StandardNormal};

use super::cells::Places;
use super::start::Starts;
use super::sweeper::{Step, Sweeper};
use super::{Cells, Cp, CpFit};
use crate::backend::cpu::Cpu;
use crate::backend::{Backend, Inversion, Matrices, Outputs, Scaling, Systems};
use crate::data::{Sealed, generator};
use crate::error::{Error, Result};
use crate::solver::{Limits, Run, Stage, Status};

/// The diagonal of the prior scatter matrix of a mode's rows.
const PRIOR_SCATTER: f64 = 0.03;
/// The correlation of a row with its last draw, given all else, after so many plain sweeps.
const CORRELATION: f64 = -0.7;
const PLAIN_SWEEPS: usize = 3;
/// The least and most sweeps before the first draw. Between them, the draws restart whenever the sum
/// of squared residuals falls by the share `STILL_FALLING` more than chance explains.
const LEAST_BURN_IN: usize = 15;
const MOST_BURN_IN: usize = 300;
const STILL_FALLING: f64 = 0.04;
/// The draws of a fit that is only scored.
const TRIAL_DRAWS: usize = 30;
/// Draws are thinned to this many entries between them, but to no fewer than so many draws.
const MOST_KEPT: usize = 1 << 23;
const FEWEST_KEPT: usize = 16;
const LEAST_NOISE: f64 = 1e-11;

pub(crate) struct Sampler<B: Backend> {
    sweeper: Sweeper<B>,
    starts: Starts,
    places: Places,
    draws: usize,
    random: ChaCha8Rng,
}

/// How many of these `draws` are kept, if each has `len` entries.
pub(crate) fn kept_draws(draws: usize, len: f64) -> usize {
    draws.min(FEWEST_KEPT.max((MOST_KEPT as f64 / len) as usize))
}

impl<B: Backend> Sampler<B> {
    pub fn new(
        backend: &B,
        cells: Cells,
        [rank, draws]: [usize; 2],
        seed: u64,
        is_interrupted: &(dyn Fn() -> bool + Sync),
    ) -> Result<Self> {
        Ok(Self {
            starts: Starts::new(&cells, rank, is_interrupted)?,
            sweeper: Sweeper::new(backend, &cells, [rank, rank + 1]),
            places: cells.places,
            draws,
            random: generator(seed, 0),
        })
    }

    fn chi_squared(&mut self, degrees: usize) -> f64 {
        let law = ChiSquared::new(degrees as f64).expect("the degrees are positive");
        self.random.sample(law)
    }

    /// Draws a mode's precision `P` (Wishart, by Bartlett's factor), and then `P` times its mean.
    fn draw_prior(&mut self, moments: &Array2<f64>, rows: usize) -> Vec<f64> {
        let (width, count, cpu) = (self.sweeper.width, rows as f64, Cpu::<f64>::new());
        let mean = &moments.row(width) / count;
        let scatter = Array2::from_shape_fn((width, width), |(i, j)| {
            moments[[i, j]] - count * mean[i] * mean[j] + if i == j { PRIOR_SCATTER } else { 0.0 }
        });
        let mut root = vec![0.0; width * width];
        cpu.solve(
            &Systems::uniform(&cpu, 1, width),
            &scatter.into_raw_vec_and_offset().0,
            Outputs::inverses(&mut root, Inversion::Root),
        );
        let bartlett = Array2::from_shape_fn((width, width), |(i, j)| match j.cmp(&i) {
            std::cmp::Ordering::Less => self.random.sample(StandardNormal),
            std::cmp::Ordering::Equal => self.chi_squared(rows + width + 1 - i).sqrt(),
            std::cmp::Ordering::Greater => 0.0,
        });
        let root = Array2::from_shape_vec((width, width), root).expect("the shape is the array's");
        let half = root.t().dot(&bartlett);
        let precision = half.dot(&half.t());
        let normals =
            Array1::from_shape_simple_fn(width, || self.random.sample::<f64, _>(StandardNormal));
        let pull = precision.dot(&mean) + half.dot(&normals) / count.sqrt();
        precision.iter().copied().chain(pull).collect()
    }

    /// Starts the chain, and gives the moments that its first priors are drawn from.
    fn start(&mut self, backend: &B) -> Vec<Array2<f64>> {
        let (width, variance) = (self.sweeper.width, self.starts.deviation().powi(2));
        self.sweeper
            .restart(backend, self.starts.draw(width, &mut self.random));
        let moments = |&rows: &usize| {
            Array2::from_shape_fn((width + 1, width), |(i, j)| {
                if i == j { rows as f64 * variance } else { 0.0 }
            })
        };
        self.sweeper.sizes.iter().map(moments).collect()
    }

    pub fn fit(mut self, backend: &B, limits: &Limits) -> Result<(CpFit, Run)> {
        let (len, count, sizes) = (
            self.sweeper.len(),
            self.sweeper.count,
            self.sweeper.sizes.clone(),
        );
        let draws = match limits.stage {
            Stage::Fitting => self.draws,
            _ => self.draws.min(TRIAL_DRAWS),
        };
        let slots = kept_draws(draws, len as f64);
        let (spacing, mut kept) = (draws / slots, backend.zeros(slots * len));
        let (one, flat) = (backend.filled(1, 1.0), Matrices::one(1, len));
        let mut limits = *limits;
        limits.stopping.tolerance = 0.0;
        let latest = MOST_BURN_IN.min(limits.stopping.max_iterations.saturating_sub(draws));
        let chance = 3.0 * (2.0 * len as f64).sqrt() / count as f64;

        let (mut run, mut moments, mut noise) = (Run::new(), self.start(backend), 0.1);
        let (mut noises, mut level) = (Vec::new(), f64::INFINITY);
        let squares = loop {
            let sweeps = run.history.len();
            let priors = moments
                .iter()
                .zip(&sizes)
                .flat_map(|(moments, &rows)| self.draw_prior(moments, rows));
            let priors: Vec<f64> = priors.map(|entry| noise * entry).collect();
            let correlation = if sweeps < PLAIN_SWEEPS {
                0.0
            } else {
                CORRELATION
            };
            let deviation = (noise * (1.0 + correlation) / (1.0 - correlation)).sqrt();
            let step = Step::Sampled(deviation, self.random.random());
            let swept = self
                .sweeper
                .sweep(backend, &priors, 1.0 - correlation, |_| step)?;
            if !swept.squares.is_finite() {
                return Err(Error::Numerical("the factors overflowed".into()));
            }
            // Two pseudo-residuals keep the drawn variance reasonable when there are few observations.
            let squares = swept.squares + LEAST_NOISE * count as f64;
            noise = squares * (1.0 + 2.0 / count as f64) / self.chi_squared(count + 2);
            moments = swept.moments;

            let is_falling = squares * (1.0 + STILL_FALLING + chance) < level;
            if sweeps <= latest && (sweeps <= LEAST_BURN_IN || is_falling) {
                level = squares;
                noises.clear();
            }
            // A slot is overwritten until its draw is due, so that an early end has the latest.
            let slot = Scaling::new(flat.at(noises.len() / spacing * len), 0, [0; 3]);
            backend.scale(&slot.reading(flat), &one, &self.sweeper.stack, &mut kept);
            noises.push(noise);
            // The error of the mean, in deviations of the posterior.
            let error = (noises.len() as f64).sqrt().recip();
            let is_over = run.record(&limits, error, error).is_break();
            if noises.len() == slots * spacing && sweeps >= LEAST_BURN_IN.min(latest) {
                run.status = Status::Converged;
                break squares;
            } else if is_over {
                break squares;
            }
        };
        let draws = noises.len().div_ceil(spacing);
        let fit = CpFit {
            model: self.mean_of(&backend.download(kept)?[..draws * len]),
            rank: self.sweeper.rank,
            draws,
            noise: noises.iter().sum::<f64>() / noises.len() as f64,
            squares,
            penalty: 0.0,
            soundness: None,
        };
        Ok((fit, run))
    }

    /// One model with the components of every draw, and one more for each of its modes' effects. An
    /// index without observations has the mean of its mode's rows.
    fn mean_of(&self, kept: &[B::Real]) -> Cp<f64> {
        let (rank, order, len) = (
            self.sweeper.rank,
            self.sweeper.sizes.len(),
            self.sweeper.len(),
        );
        let (draws, each) = (kept.len() / len, rank + order);
        let factor = |mode: usize| {
            let places = self.places.of_mode(mode);
            let mut all = Array2::ones((places.len(), draws * each));
            for (draw, stack) in kept.chunks(len).enumerate() {
                let rows = self.sweeper.factors(stack)[mode].mapv(Sealed::wide);
                let mean = rows.sum_axis(Axis(0)) / rows.nrows() as f64;
                let rows = self.places.spread(mode, rows.view(), &mean);
                all.slice_mut(s![.., draw * each..draw * each + rank])
                    .assign(&rows.slice(s![.., ..rank]));
                all.column_mut(draw * each + rank + mode)
                    .assign(&rows.column(rank));
            }
            all
        };
        Cp {
            weights: Array1::from_elem(draws * each, 1.0 / draws as f64),
            factors: (0..order).map(factor).collect(),
        }
    }
}
