//! How deep in their gaps cells lie, and weights that make held-out cells as deep as the real ones.
//!
//! A copy of a gap hides only what was observed, which is mostly the rims of other gaps. Its cells are then easier than
//! the real ones. Their weights are tilted exponentially until their mean depths agree (Hainmueller 2012).

use ndarray::{Array1, Array2};

use crate::backend::host;
use crate::data::Indexer;

/// The most modes that depth is measured along, and the most steps along each.
const MOST_MODES: usize = 3;
const FARTHEST: usize = 512;
/// No cell counts for more than so many, lest a few errors decide.
const HEAVIEST: f64 = 30.0;
const RIDGE: f64 = 0.01;
const NEWTON_STEPS: usize = 12;

/// The logarithms of a cell's distances to an observation: along each mode, along any, and the square of that.
pub(super) type Depth = [f64; MOST_MODES + 2];

pub(super) fn depth(
    indexer: &Indexer,
    modes: &[usize],
    cell: usize,
    is_observed: impl Fn(usize) -> bool,
) -> Depth {
    let mut depth = Depth::default();
    for (depth, &mode) in depth.iter_mut().zip(modes.iter().take(MOST_MODES)) {
        let (index, size, stride) = (
            indexer.index(cell, mode),
            indexer.shape[mode],
            indexer.strides[mode],
        );
        let is_near = |&steps: &usize| {
            (steps <= index && is_observed(cell - steps * stride))
                || (index + steps < size && is_observed(cell + steps * stride))
        };
        *depth = ((1..size.min(FARTHEST))
            .find(is_near)
            .unwrap_or(size.min(FARTHEST)) as f64)
            .ln();
    }
    let least = depth
        .iter()
        .take(modes.len().min(MOST_MODES))
        .copied()
        .reduce(f64::min)
        .unwrap_or(0.0);
    [depth[MOST_MODES], depth[MOST_MODES + 1]] = [least, least * least];
    depth
}

/// Weights of mean 1, under which the mean of the `depths` is near the `real` one.
pub(super) fn matching_weights(depths: Vec<Depth>, real: Depth) -> Array1<f64> {
    let depths = Array2::from(depths) - ndarray::aview1(&real);
    let (mut tilt, mut weights) = (
        Array1::<f64>::zeros(real.len()),
        Array1::<f64>::ones(depths.nrows()),
    );
    for _ in 0..NEWTON_STEPS {
        let shares = &weights / weights.sum();
        let excess = shares.dot(&depths);
        let centred = &depths - &excess;
        let covariance = (&centred.t() * &shares).dot(&centred) + RIDGE * Array2::eye(real.len());
        let (values, basis) = host::eigenvectors(covariance);
        let step = (basis.dot(&(excess + RIDGE * &tilt)) / Array1::from(values)).dot(&basis);
        // A step moves no coefficient by more than 1, since the weights are exponential in it.
        tilt -= &(&step / step.abs().fold(1.0, |most: f64, &size| most.max(size)));
        let scores = depths.dot(&tilt);
        weights = (&scores - scores.fold(f64::MIN, |most, &score| most.max(score))).exp();
    }
    let weights = (&weights / weights.mean().unwrap_or(1.0)).mapv(|weight| weight.min(HEAVIEST));
    &weights / weights.mean().unwrap_or(1.0)
}
