//! The CP model of least squares, by alternating over-relaxed steps from the best of a few starts:
//!
//! `minimise n/2 log(sum of squared residuals) + lambda/2 sum |factor|^2`
//!
//! So the ridge is lambda times the mean squared residual, and fades where the fit is close.

use ndarray::{Array1, Array2};
use rand::RngExt;

use super::soundness::{self, Soundness};
use super::start::Starts;
use super::sweeper::{Step, Sweeper};
use super::{Cells, Cp, CpFit};
use crate::backend::Backend;
use crate::data::generator;
use crate::error::{Error, Result};
use crate::solver::{Limits, Run, Stage, Stopping};

/// Starts are compared on a sample with `SAMPLED` observations per index, component and mode, and
/// `SAMPLED_IN_ALL` times [`Cells::threshold`] in all, if that is under `WORTH_SAMPLING` of the data.
const SAMPLED: usize = 5;
const SAMPLED_IN_ALL: f64 = 3.0;
const WORTH_SAMPLING: f64 = 0.6;
/// The most starts on the sample, and in all. They end once two reach the same best fit.
const MOST_SAMPLE_STARTS: usize = 4;
const MOST_STARTS: usize = 6;
const ALIKE: f64 = 0.97;
const START: Stopping = Stopping::new(1.5e-2, 80);
/// The noise variance that the first sweep's ridge assumes, and a floor on the noise variance.
const FIRST_NOISE: f64 = 0.01;
const LEAST_NOISE: f64 = 1e-7;
/// The best over-relaxation is about 1 plus the rate of convergence. This share of the rate is used.
const RELAXATION: f64 = 0.9;
const FASTEST_RATE: f64 = 0.05;

pub(crate) struct LeastSquares<B: Backend> {
    cells: Cells,
    whole: Sweeper<B>,
    /// Whether each mode is constrained.
    nonnegative: Vec<bool>,
    seed: u64,
}

/// Where one descent ended.
struct Descent {
    run: Run,
    stack: Vec<f64>,
    model: Cp<f64>,
    objective: f64,
    /// The mean squared residual.
    noise: f64,
    /// The sum of the squares of the factors' entries.
    squares: f64,
}

impl<B: Backend> LeastSquares<B> {
    pub fn new(backend: &B, cells: Cells, rank: usize, nonnegative: Vec<bool>, seed: u64) -> Self {
        Self {
            whole: Sweeper::new(backend, &cells, [rank; 2]),
            cells,
            nonnegative,
            seed,
        }
    }

    fn start(&self, number: usize, starts: Option<&Starts>) -> Vec<f64> {
        let (mut random, rank) = (generator(self.seed, 1 + number as u64), self.whole.rank);
        let Some(starts) = starts else {
            // Uniform loadings, whose tensor has a mean of 1.
            let most = 2.0 * (rank as f64).powf(-1.0 / self.cells.sizes.len() as f64);
            return (0..self.whole.len())
                .map(|_| random.random_range(0.0..most))
                .collect();
        };
        let modes = self.cells.sizes.iter().zip(&self.nonnegative);
        let are_constrained = modes.flat_map(|(size, &is)| std::iter::repeat_n(is, size * rank));
        let loadings = starts
            .draw(rank, &mut random)
            .into_iter()
            .zip(are_constrained);
        loadings
            .map(|(loading, is)| if is { loading.abs() } else { loading })
            .collect()
    }

    pub fn fit(mut self, backend: &B, lambda: f64, limits: &Limits) -> Result<(CpFit, Run)> {
        let (rank, order, nonnegative) = (
            self.whole.rank,
            self.cells.sizes.len(),
            &self.nonnegative[..],
        );
        let starts = nonnegative.contains(&false).then(|| {
            Starts::new((&self.cells, false), rank, &|| {
                limits.watch.poll(Stage::Validating)
            })
        });
        let (starts, least) = (
            starts.transpose()?,
            SAMPLED_IN_ALL * self.cells.threshold(rank),
        );
        let sample = self
            .cells
            .thinned(least, SAMPLED * rank * order, WORTH_SAMPLING, self.seed);
        let mut sample = sample.map(|cells| Sweeper::new(backend, &cells, [rank; 2]));
        let brief = Limits {
            stopping: START,
            stage: Stage::Validating,
            ..*limits
        };
        let descend = |sweeper: &mut Sweeper<B>, start, limits: &Limits| {
            descend(backend, sweeper, start, (lambda, nonnegative), limits)
        };
        let (mut ends, mut agreement) = (Vec::<Descent>::new(), None);
        for number in 0..MOST_STARTS {
            if number == MOST_SAMPLE_STARTS && sample.take().is_some() {
                // The sample may be too small, so its best fit competes with starts on all the data.
                let best = ends.swap_remove(0);
                ends = vec![descend(&mut self.whole, (best.stack, best.noise), &brief)?];
            }
            let start = (self.start(number, starts.as_ref()), FIRST_NOISE);
            ends.push(descend(
                sample.as_mut().unwrap_or(&mut self.whole),
                start,
                &brief,
            )?);
            ends.sort_by(|a, b| a.objective.total_cmp(&b.objective));
            let likeness = |other: &Descent| soundness::likeness(&ends[0].model, &other.model);
            agreement = ends[1..].iter().map(likeness).reduce(f64::max);
            if agreement.is_some_and(|best| best >= ALIKE) || limits.watch.stopped() {
                break;
            }
        }
        let best = ends.swap_remove(0);
        let mut end = descend(&mut self.whole, (best.stack, best.noise), limits)?;

        let soundness = Soundness::of(&end.model, &self.cells, agreement);
        for (mode, factor) in end.model.factors.iter_mut().enumerate() {
            *factor = self
                .cells
                .places
                .spread(mode, factor.view(), &Array1::zeros(rank));
        }
        // Generalised cross-validation gives the error of a new observation.
        let count = self.whole.count as f64;
        let share = ((self.whole.len() - rank * (order - 1)) as f64 / count).min(0.9);
        let fit = CpFit {
            model: end.model,
            rank,
            draws: 0,
            noise: end.noise / (1.0 - share).powi(2),
            squares: end.noise * count,
            penalty: end.noise * end.squares / 2.0,
            soundness: Some(soundness),
            priors: Vec::new(),
        };
        Ok((fit, end.run))
    }
}

fn descend<B: Backend>(
    backend: &B,
    sweeper: &mut Sweeper<B>,
    (start, mut noise): (Vec<f64>, f64),
    (lambda, nonnegative): (f64, &[bool]),
    limits: &Limits,
) -> Result<Descent> {
    let (rank, order, count) = (sweeper.rank, sweeper.sizes.len(), sweeper.count as f64);
    let step = |mode: usize| match nonnegative[mode] {
        true => Step::Nonnegative,
        false => Step::Free,
    };
    sweeper.restart(backend, start);
    let (mut run, mut objective, mut fall, mut excess) =
        (Run::new(), f64::INFINITY, f64::INFINITY, 0.0);
    let squares = loop {
        let ridge =
            Array2::from_shape_fn(
                (rank + 1, rank),
                |(i, j)| if i == j { lambda * noise } else { 0.0 },
            );
        let priors = ridge.into_raw_vec_and_offset().0.repeat(order);
        let swept = sweeper.sweep(backend, &priors, 1.0 + excess, step)?;
        noise = swept.squares / count;

        // A component costs least where its columns have equal norms.
        let norms: Vec<Array1<f64>> = swept
            .moments
            .iter()
            .map(|gram| gram.diag().sqrt())
            .collect();
        let even = norms.iter().fold(Array1::<f64>::ones(rank), |even, norms| {
            even * norms.powf(1.0 / order as f64)
        });
        let gains = norms.iter().flat_map(|norms| norms.iter().zip(&even));
        let gains: Vec<f64> = gains
            .map(|(&norm, even)| if norm > 0.0 { even / norm } else { 0.0 })
            .collect();
        sweeper.rescale(backend, &gains);

        let squares = order as f64 * even.dot(&even);
        let before = std::mem::replace(
            &mut objective,
            (noise + LEAST_NOISE).ln() + lambda * squares / count,
        );
        if !objective.is_finite() {
            return Err(Error::Numerical("the factors overflowed".into()));
        }
        let earlier = std::mem::replace(&mut fall, before - objective);
        excess = match fall > 0.0 {
            true if earlier.is_normal() => RELAXATION * (fall / earlier.abs()).sqrt().min(1.0),
            _ => excess / 2.0,
        };
        // The fall that the next sweep is likely to bring.
        let rate = if earlier.is_normal() {
            (fall / earlier).abs().clamp(FASTEST_RATE, 1.0)
        } else {
            1.0
        };
        let change = (rate * fall.abs()).sqrt().min(1.0);
        if run.record(limits, change, change).is_break() {
            break squares;
        }
    };
    let stack = backend.read_wide(&sweeper.stack)?;
    let factors = sweeper
        .factors(&stack)
        .iter()
        .map(|factor| factor.to_owned())
        .collect();
    Ok(Descent {
        run,
        model: Cp::canonical(factors, nonnegative)?,
        stack,
        objective,
        noise,
        squares,
    })
}
