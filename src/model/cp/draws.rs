//! The mean of a CP model's posterior, by Gibbs sampling. Salakhutdinov and Mnih 2008; Xiong et al. 2010.
//!
//! A row holds its loadings and an additive effect, and each mode's rows share a Gaussian whose mean
//! and precision are drawn too. So a rank that is too large costs only time. The draws of the rows are
//! over-relaxed (Adler 1981), which shortens the burn-in and makes their errors cancel.

use ndarray::{Array1, Array2, Array3, Axis, s};
use rand::RngExt;
use rand::rngs::ChaCha8Rng;

use super::cells::Places;
use super::regression::{Prior, Regression, chi_squared};
use super::start::Starts;
use super::sweeper::{Step, Sweeper};
use super::{Cells, Cp, CpFit, Features, RowPriors};
use crate::backend::{Backend, Matrices, Scaling};
use crate::data::{Sealed, generator};
use crate::error::{Error, Result};
use crate::solver::{Limits, Run, Stage, Status};

/// The correlation of a row with its last draw, given all else, after so many plain sweeps.
const CORRELATION: f64 = -0.7;
const PLAIN_SWEEPS: usize = 3;
/// The least and most sweeps before the first draw. Between them, the draws restart whenever the sum
/// of squared residuals falls by the share `STILL_FALLING` more than chance explains.
const LEAST_BURN_IN: usize = 15;
const MOST_BURN_IN: usize = 300;
const STILL_FALLING: f64 = 0.04;
/// After so many draws the chain has settled, and a component that it missed gets as many sweeps to show itself.
const REVIVAL_SWEEPS: usize = 5;
/// The draws of a fit that is only scored.
const TRIAL_DRAWS: usize = 30;
/// Draws are thinned to this many entries between them, but to no fewer than so many draws.
const MOST_KEPT: usize = 1 << 23;
const FEWEST_KEPT: usize = 16;
const LEAST_NOISE: f64 = 1e-11;

pub(crate) struct Sampler<B: Backend> {
    sweeper: Sweeper<B>,
    starts: Starts,
    regressions: Vec<Regression>,
    places: Places,
    draws: usize,
    random: ChaCha8Rng,
}

/// What one sweep leaves for the next, beside the rows.
#[derive(Clone)]
struct Chain {
    moments: Vec<Array2<f64>>,
    /// Its variance.
    noise: f64,
    squares: f64,
}

/// How many of these `draws` are kept, if each has `len` entries.
pub(crate) fn kept_draws(draws: usize, len: f64) -> usize {
    draws.min(FEWEST_KEPT.max((MOST_KEPT as f64 / len) as usize))
}

impl<B: Backend> Sampler<B> {
    pub fn new(
        backend: &B,
        (cells, features): (Cells, &[Features]),
        [rank, draws]: [usize; 2],
        seed: u64,
        is_interrupted: &(dyn Fn() -> bool + Sync),
    ) -> Result<Self> {
        // Each of these two copies the cells, so the start's copies are freed first.
        let starts = Starts::new((&cells, true), rank, is_interrupted)?;
        let (mut sweeper, mut regressions) =
            (Sweeper::new(backend, &cells, [rank, rank + 1]), Vec::new());
        for (mode, features) in features.iter().enumerate() {
            regressions.push(Regression::new(backend, &cells, mode, features)?);
            sweeper.set_features(backend, mode, &regressions[mode].centred);
        }
        Ok(Self {
            starts,
            sweeper,
            regressions,
            places: cells.places,
            draws,
            random: generator(seed, 0),
        })
    }

    /// Draws each mode's prior, the rows and then the noise. Returns the priors.
    fn sweep(&mut self, backend: &B, chain: &mut Chain, correlation: f64) -> Result<Vec<Prior>> {
        let (mut priors, mut entries, noise) = (Vec::new(), Vec::new(), chain.noise);
        for (mode, (regression, moments)) in
            self.regressions.iter_mut().zip(&chain.moments).enumerate()
        {
            let prior = regression.draw(moments, &mut self.random);
            entries.extend(
                prior
                    .precision
                    .iter()
                    .chain(&prior.pull)
                    .map(|entry| noise * entry),
            );
            self.sweeper
                .link(backend, mode, &(prior.link.dot(&prior.precision) * noise));
            priors.push(prior);
        }
        let deviation = (noise * (1.0 + correlation) / (1.0 - correlation)).sqrt();
        let (step, count) = (
            Step::Sampled(deviation, self.random.random()),
            self.sweeper.count,
        );
        let swept = self
            .sweeper
            .sweep(backend, &entries, 1.0 - correlation, |_| step)?;
        if !swept.squares.is_finite() {
            return Err(Error::Numerical("the factors overflowed".into()));
        }
        // Two pseudo-residuals keep the drawn variance reasonable when there are few observations.
        let squares = swept.squares + LEAST_NOISE * count as f64;
        *chain = Chain {
            moments: swept.moments,
            noise: squares * (1.0 + 2.0 / count as f64) / chi_squared(&mut self.random, count + 2),
            squares,
        };
        Ok(priors)
    }

    /// Tries a spare component where one may be missing. It stays only if the squares fall below the `goal`.
    fn revive(&mut self, backend: &B, chain: &mut Chain, goal: f64) -> Result<()> {
        let stack = backend.read_wide(&self.sweeper.stack)?;
        let mut factors = Vec::from_iter(
            self.sweeper
                .factors(&stack)
                .iter()
                .map(|factor| factor.to_owned()),
        );
        let Some(spare) = self.starts.revive(&mut factors) else {
            return Ok(());
        };
        self.sweeper
            .restart(backend, factors.iter().flatten().copied().collect());
        let mut trial = chain.clone();
        for (moments, &rows) in trial.moments.iter_mut().zip(&self.sweeper.sizes) {
            moments.row_mut(spare).fill(0.0);
            moments.column_mut(spare).fill(0.0);
            moments[[spare, spare]] = rows as f64 * self.starts.deviation().powi(2);
        }
        for _ in 0..REVIVAL_SWEEPS {
            self.sweep(backend, &mut trial, 0.0)?;
        }
        match trial.squares < goal {
            true => *chain = trial,
            false => self.sweeper.restart(backend, stack),
        }
        Ok(())
    }

    /// Starts the chain, with the moments that its first priors are drawn from.
    fn start(&mut self, backend: &B) -> Chain {
        let (width, variance) = (self.sweeper.width, self.starts.deviation().powi(2));
        self.sweeper
            .restart(backend, self.starts.draw(width, &mut self.random));
        let moments = |regression: &Regression| {
            let (rows, features) = regression.centred.dim();
            Array2::from_shape_fn((width + 1 + features, width), |(i, j)| {
                if i == j { rows as f64 * variance } else { 0.0 }
            })
        };
        Chain {
            moments: self.regressions.iter().map(moments).collect(),
            noise: 0.1,
            squares: f64::INFINITY,
        }
    }

    pub fn fit(mut self, backend: &B, limits: &Limits) -> Result<(CpFit, Run)> {
        let (len, count) = (self.sweeper.len(), self.sweeper.count);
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
        let fall = 1.0 + STILL_FALLING + 3.0 * (2.0 * len as f64).sqrt() / count as f64;
        let may_revive = self.starts.is_sparse() && limits.stage == Stage::Fitting;

        let (mut run, mut chain) = (Run::new(), self.start(backend));
        let (mut noises, mut level, mut kept_priors) = (Vec::new(), f64::INFINITY, Vec::new());
        let squares = loop {
            let sweeps = run.history.len();
            if may_revive && noises.len() == REVIVAL_SWEEPS && sweeps <= latest {
                self.revive(backend, &mut chain, level / fall)?;
            }
            let correlation = if sweeps < PLAIN_SWEEPS {
                0.0
            } else {
                CORRELATION
            };
            let priors = self.sweep(backend, &mut chain, correlation)?;
            let Chain { squares, noise, .. } = chain;
            let is_falling = squares * fall < level;
            if sweeps <= latest && (sweeps <= LEAST_BURN_IN || is_falling) {
                level = squares;
                noises.clear();
            }
            // A slot is overwritten until its draw is due, so that an early end has the latest.
            let slot = Scaling::new(flat.at(noises.len() / spacing * len), 0, [0; 3]);
            backend.scale(&slot.reading(flat), &one, &self.sweeper.stack, &mut kept);
            kept_priors.truncate(noises.len() / spacing);
            kept_priors.push(priors);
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
        let (model, priors) = self.mean_of(&backend.download(kept)?[..draws * len], &kept_priors);
        let fit = CpFit {
            model,
            rank: self.sweeper.rank,
            draws,
            noise: noises.iter().sum::<f64>() / noises.len() as f64,
            squares,
            penalty: 0.0,
            soundness: None,
            priors,
        };
        Ok((fit, run))
    }

    /// One model with the components of every draw, and one more for each of its modes' effects. An
    /// index without observations has the mean of its prior.
    fn mean_of(&self, kept: &[B::Real], priors: &[Vec<Prior>]) -> (Cp<f64>, Vec<RowPriors>) {
        let Sweeper { rank, width, .. } = self.sweeper;
        let (draws, each) = (priors.len(), rank + self.regressions.len());
        let of_mode = |(mode, regression): (usize, &Regression)| {
            let (places, given) = (self.places.of_mode(mode), &regression.given);
            let unseen = Vec::from_iter((0..places.len()).filter(|&index| places[index].is_none()));
            let features = given.select(Axis(0), &unseen);
            let mut all = Array2::ones((places.len(), draws * each));
            let mut links = Array3::zeros((draws, 1 + regression.centred.ncols(), width));
            let mut precisions = Array3::zeros((draws, width, width));
            for (draw, (stack, priors)) in kept.chunks(self.sweeper.len()).zip(priors).enumerate() {
                let rows = self.sweeper.factors(stack)[mode].mapv(Sealed::wide);
                let link = regression
                    .uncentred(&priors[mode], rows.sum_axis(Axis(0)) / rows.nrows() as f64);
                let means = features.dot(&link.slice(s![..given.ncols(), ..]));
                let mut rows = self.places.spread(mode, rows.view(), &Array1::zeros(width));
                for (&index, mean) in unseen.iter().zip(means.rows()) {
                    rows.row_mut(index)
                        .assign(&mean.mapv(|mean| B::Real::of(mean).wide()));
                }
                all.slice_mut(s![.., draw * each..draw * each + rank])
                    .assign(&rows.slice(s![.., ..rank]));
                all.column_mut(draw * each + rank + mode)
                    .assign(&rows.column(rank));
                links.index_axis_mut(Axis(0), draw).assign(&link);
                precisions
                    .index_axis_mut(Axis(0), draw)
                    .assign(&priors[mode].precision);
            }
            let priors = RowPriors {
                links,
                precisions,
                pattern: regression.pattern.clone(),
                is_observed: places.iter().map(Option::is_some).collect(),
            };
            (all, priors)
        };
        let (factors, priors) = self.regressions.iter().enumerate().map(of_mode).unzip();
        let weights = Array1::from_elem(draws * each, 1.0 / draws as f64);
        (Cp { weights, factors }, priors)
    }
}
