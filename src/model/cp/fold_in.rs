//! New rows of one factor, from their own observations, with the other factors held.

use ndarray::{Array1, Array2, ArrayView2, Axis, concatenate, s};
use rand::RngExt;

use super::sweeper::{Step, Sweeper};
use super::{Cells, CpFit, pattern};
use crate::backend::Backend;
use crate::data::{Indexer, Observations, Standardiser, convert, generator};
use crate::error::{Error, Result};

/// A step that keeps to non-negative rows is not exact, so it is repeated: so many times between two looks at
/// the change, and at most for so many looks.
const STEPS_A_LOOK: usize = 4;
const MOST_LOOKS: usize = 100;
const TOLERANCE: f64 = 1e-6;

/// Steps one mode until it settles, and returns its rows.
fn settle<B: Backend>(
    backend: &B,
    sweeper: &mut Sweeper<B>,
    mode: usize,
    prior: &[f64],
    step: Step,
) -> Result<Array2<f64>> {
    let mut rows = Array2::zeros((sweeper.sizes[mode], sweeper.width));
    for _ in 0..MOST_LOOKS {
        (0..STEPS_A_LOOK).for_each(|_| sweeper.step_mode(backend, mode, prior, step));
        let next = sweeper.factors(&backend.read_wide(&sweeper.stack)?)[mode].to_owned();
        let change = (&next - &rows).pow2().sum();
        rows = next;
        if change <= TOLERANCE.powi(2) * rows.pow2().sum() {
            break;
        }
    }
    Ok(rows)
}

/// For each slice of mode 0, the least-squares combination of the `basis`, which has a row for each of its cells.
/// The result is in the solver's units.
pub(crate) fn project<B: Backend>(
    backend: &B,
    (seen, standardiser): (&Observations, &Standardiser),
    basis: ArrayView2<f64>,
    is_nonnegative: bool,
) -> Result<Array2<f64>> {
    let ((len, rank), indexer) = (basis.dim(), Indexer::new(seen.shape()));
    let (mut indices, mut values) = (Vec::new(), Vec::new());
    seen.visit(0..seen.cell_count(), |cell, value| {
        indices.extend([cell / len, cell % len].map(|index| index as u32));
        values.push(standardiser.forward_within_domain(&indexer, cell, value));
    });
    let cells = Cells::listed(&[seen.shape()[0], len], indices, values);
    let sizes = (basis.pow2().sum_axis(Axis(0)) / len as f64)
        .mapv(|square| if square > 0.0 { square.sqrt() } else { 1.0 });
    let partners = basis.select(Axis(0), &cells.places.used(1)) / &sizes;
    let mut sweeper = Sweeper::new(backend, &cells, [rank; 2]);
    let start = std::iter::repeat_n(&0.0, cells.sizes[0] * rank);
    sweeper.restart(backend, start.chain(&partners).copied().collect());
    let step = if is_nonnegative {
        Step::Nonnegative
    } else {
        Step::Free
    };
    let scores = settle(
        backend,
        &mut sweeper,
        0,
        &vec![0.0; (rank + 1) * rank],
        step,
    )? / sizes;
    Ok(cells.places.spread(0, scores.view(), &Array1::zeros(rank)))
}

impl CpFit {
    /// For each draw, new rows for the indices of a `mode` that these cells have: a draw of their posterior, given
    /// their `side` features. The `values` are in the solver's units.
    pub fn fold_in<B: Backend>(
        &self,
        backend: &B,
        (mode, is_nonnegative): (usize, bool),
        (indices, values): (ArrayView2<usize>, &[f64]),
        side: &Array2<f64>,
    ) -> Result<Vec<Array2<f64>>> {
        let (shape, [draws, width]) = (self.model.shape(), self.layout());
        let cells = Cells::listed(
            &shape,
            indices.iter().map(|&index| index as u32).collect(),
            values.to_vec(),
        );
        let used = Vec::from_iter((0..shape.len()).map(|mode| cells.places.used(mode)));
        let mut features = concatenate![Axis(1), Array2::ones((used[mode].len(), 1)), side.view()];
        if let Some(known) = &self.priors[mode].pattern {
            let departures =
                pattern::features(&cells, mode, &known.directions) - features.dot(&known.expected);
            features = concatenate![Axis(1), features, departures];
        }
        let mut sweeper = Sweeper::new(backend, &cells, [self.rank, width]);
        sweeper.set_features(backend, mode, &features);
        let (mut random, mut key, mut stacks) = (generator(0, mode as u64), [0; 2], Vec::new());
        for draw in 0..draws {
            let priors = &self.priors[mode];
            let mut rows = Vec::from_iter(
                used.iter()
                    .enumerate()
                    .map(|(mode, used)| self.rows(mode, draw, used)),
            );
            rows[usize::from(mode == 0)] *= &self.gains(draw);
            rows[mode].fill(0.0);
            sweeper.restart(backend, rows.iter().flatten().copied().collect());
            let precision = &priors.precisions.index_axis(Axis(0), draw) * self.noise;
            sweeper.link(
                backend,
                mode,
                &priors.links.slice(s![draw, .., ..]).dot(&precision),
            );
            let prior =
                Vec::from_iter(precision.into_iter().chain(std::iter::repeat_n(0.0, width)));
            if self.draws == 0 {
                let step = if is_nonnegative {
                    Step::Nonnegative
                } else {
                    Step::Free
                };
                settle(backend, &mut sweeper, mode, &prior, step)?;
            } else {
                // Neighbouring draws take opposite noise, which nearly cancels in their mean.
                let sign = if draw % 2 == 0 { 1.0 } else { -1.0 };
                key = if draw % 2 == 0 { random.random() } else { key };
                sweeper.step_mode(
                    backend,
                    mode,
                    &prior,
                    Step::Sampled(sign * self.noise.sqrt(), key),
                );
            }
            stacks.push(sweeper.copy_factor(backend, mode));
        }
        let shaped =
            |rows| match Array2::<f64>::from_shape_vec((used[mode].len(), width), convert(rows)) {
                Ok(rows) if rows.iter().all(|entry| entry.is_finite()) => Ok(rows),
                _ => Err(Error::Numerical("the factors overflowed".into())),
            };
        backend
            .read(&Vec::from_iter(&stacks))?
            .into_iter()
            .map(shaped)
            .collect()
    }

    /// Takes what [`Self::fold_in`] found for these `indices`.
    pub fn take_rows(&mut self, mode: usize, indices: &[usize], draws: &[Array2<f64>]) {
        for (draw, rows) in draws.iter().enumerate() {
            self.set_rows(mode, draw, indices, rows.view());
        }
        indices
            .iter()
            .for_each(|&index| self.priors[mode].is_observed[index] = true);
    }
}
