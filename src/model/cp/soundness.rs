//! Whether the components of a CP model can be read as real.

use ndarray::{Array2, Axis};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::cells::Cells;
use super::model::Cp;
use crate::backend::host;

/// The product of two components' cosines below which they mostly cancel.
const DEGENERATE: f64 = -0.8;
/// The share of the greatest weight under which a component is nothing.
const VANISHED: f64 = 1e-5;
/// The least core consistency, and the least agreement, of a model that can be trusted.
const CONSISTENT: f64 = 70.0;
const AGREED: f64 = 0.9;
/// The largest core that is found, and the most multiplications that it may take.
const LARGEST_CORE: f64 = 1e5;
const MOST_WORK: f64 = 2e10;

/// The evidence that a least-squares CP model has the right number of components.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Soundness {
    /// In percent: 100 if letting the components interact would explain nothing more, and low or
    /// negative if there are too many (Bro and Kiers 2003). A matrix, or a very large model, has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub core_consistency: Option<f64>,
    /// From 0 to 1: how closely another start found the best one's components.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agreement: Option<f64>,
    /// Pairs of components, counted from 1, that grow together and mostly cancel.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub degenerate: Vec<[usize; 2]>,
    /// The components, counted from 1, that have next to no weight.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub vanished: Vec<usize>,
}

/// For each pair of components, the product of their cosines over the modes.
fn congruences(a: &Cp<f64>, b: &Cp<f64>) -> Array2<f64> {
    let cosines = a.factors.iter().zip(&b.factors).map(|(a, b)| a.t().dot(b));
    cosines
        .reduce(|all, cosines| all * cosines)
        .expect("a tensor has modes")
}

/// The mean congruence of the components, when the closest are paired first.
pub(super) fn likeness(a: &Cp<f64>, b: &Cp<f64>) -> f64 {
    let congruences = congruences(a, b);
    let mut pairs: Vec<_> = congruences.indexed_iter().collect();
    pairs.sort_by(|a, b| b.1.total_cmp(a.1));
    let (mut taken, mut sum) = (vec![[false; 2]; a.weights.len()], 0.0);
    for ((i, j), congruence) in pairs {
        if !taken[i][0] && !taken[j][1] {
            (taken[i][0], taken[j][1], sum) = (true, true, sum + congruence);
        }
    }
    (sum / taken.len() as f64).clamp(0.0, 1.0)
}

/// Adds the residuals of these cells, which share their indices before `mode`, times the outer product
/// of their rows of each later one of the `inverses`.
fn project(
    inverses: &[Array2<f64>],
    mode: usize,
    (indices, residuals): (&[u32], &[f64]),
    out: &mut [f64],
) {
    let (order, rank) = (inverses.len(), inverses[0].ncols());
    let (mut inner, mut start) = (vec![0.0; out.len() / rank], 0);
    while start < residuals.len() {
        let index = indices[start * order + mode];
        let end = (start..residuals.len()).find(|at| indices[at * order + mode] != index);
        let end = end.unwrap_or(residuals.len());
        let row = inverses[mode]
            .row(index as usize)
            .to_slice()
            .expect("it is in C order");
        if mode + 1 == order {
            let sum: f64 = residuals[start..end].iter().sum();
            out.iter_mut()
                .zip(row)
                .for_each(|(out, entry)| *out += entry * sum);
        } else {
            inner.fill(0.0);
            project(
                inverses,
                mode + 1,
                (&indices[start * order..end * order], &residuals[start..end]),
                &mut inner,
            );
            for (out, entry) in out.chunks_exact_mut(inner.len()).zip(row) {
                out.iter_mut()
                    .zip(&inner)
                    .for_each(|(out, term)| *out += entry * term);
            }
        }
        start = end;
    }
}

/// The best Tucker core for these factors is the identity core plus the core of the residuals. The
/// observed residuals are scaled up to stand for the missing ones too.
fn core_consistency(model: &Cp<f64>, cells: &Cells) -> Option<f64> {
    let (order, rank, count) = (cells.sizes.len(), model.weights.len(), cells.values.len());
    let core = |modes: usize| (rank as f64).powi(modes as i32);
    let (mut size, mut work) = (1.0, 0.0);
    for (mode, &len) in cells.sizes.iter().enumerate() {
        size *= len as f64;
        work += size.min(count as f64) * core(order - mode);
    }
    let is_matrix = cells.sizes.iter().filter(|&&size| size > 1).count() < 3;
    if is_matrix || core(order) > LARGEST_CORE || work > MOST_WORK {
        return None;
    }
    let inverse = |factor: &Array2<f64>| {
        let even = factor * &model.weights.powf(1.0 / order as f64);
        let (values, vectors) = host::eigenvectors(even.t().dot(&even));
        let gains = values.iter().map(|&value| {
            if value > 1e-12 * values[0] {
                value.recip()
            } else {
                0.0
            }
        });
        let scaled = &vectors * &ndarray::Array1::from_iter(gains).insert_axis(Axis(1));
        even.dot(&vectors.t().dot(&scaled))
            .as_standard_layout()
            .into_owned()
    };
    let inverses: Vec<Array2<f64>> = model.factors.iter().map(inverse).collect();
    let piece = count.div_ceil(32).max(4096);
    let part = |(indices, values): (&[u32], &[f64])| {
        let (mut terms, mut out) = (Vec::new(), vec![0.0; core(order) as usize]);
        let residual = |(row, value): (&[u32], &f64)| {
            model.terms_at(row.iter().map(|&index| index as usize), &mut terms);
            value - terms.iter().sum::<f64>()
        };
        let residuals: Vec<f64> = indices.chunks(order).zip(values).map(residual).collect();
        project(&inverses, 0, (indices, &residuals), &mut out);
        out
    };
    let pieces = (
        cells.indices.par_chunks(piece * order),
        cells.values.par_chunks(piece),
    );
    let parts: Vec<Vec<f64>> = pieces.into_par_iter().map(part).collect();
    let entry = |at: usize| parts.iter().map(|part| part[at]).sum::<f64>() * size / count as f64;
    let squares: f64 = (0..parts[0].len()).map(|at| entry(at).powi(2)).sum();
    Some(100.0 * (1.0 - squares / rank as f64)).filter(|percent| percent.is_finite())
}

impl Soundness {
    pub(super) fn of(model: &Cp<f64>, cells: &Cells, agreement: Option<f64>) -> Self {
        let (weights, congruences) = (&model.weights, congruences(model, model));
        let has_vanished = |at: &usize| weights[*at] <= VANISHED * weights[0];
        let cancel = |&((i, j), &congruence): &((usize, usize), &f64)| {
            i < j && congruence < DEGENERATE && !has_vanished(&j)
        };
        Self {
            core_consistency: core_consistency(model, cells),
            agreement,
            degenerate: congruences
                .indexed_iter()
                .filter(cancel)
                .map(|((i, j), _)| [i + 1, j + 1])
                .collect(),
            vanished: (0..weights.len())
                .filter(has_vanished)
                .map(|at| at + 1)
                .collect(),
        }
    }

    /// Why the components are not to be trusted, each as the end of a sentence about the model.
    pub(crate) fn flaws(&self) -> Vec<String> {
        let degenerate = self.degenerate.first().map(|[first, second]| {
            format!("has degenerate components, {first} and {second}, which mostly cancel")
        });
        let vanished = self
            .vanished
            .first()
            .map(|first| format!("leaves nothing for component {first}"));
        let consistency = self
            .core_consistency
            .filter(|&percent| percent < CONSISTENT)
            .map(|percent| match percent < 0.0 {
                true => "has a negative core consistency".into(),
                false => format!("has a core consistency of only {percent:.0}%"),
            });
        let agreement = self.agreement.filter(|&score| score < AGREED);
        let agreement = agreement
            .map(|score| format!("differs from start to start, with an agreement of {score:.2}"));
        [degenerate, vanished, consistency, agreement]
            .into_iter()
            .flatten()
            .collect()
    }
}
