//! A completion that is held as factors, and those factors in a form to be read.

use ndarray::{Array1, Array2, ArrayD, ArrayView1, ArrayView2, ArrayViewD, Axis};

use super::cp::CpFit;
use super::tucker::Tucker;
use crate::backend::host;
use crate::data::Standardiser;
use crate::error::Result;

/// A factored model, in the solver's units.
#[derive(Clone, Debug)]
pub(crate) enum Decomposition {
    Tucker(Tucker<f64>),
    Cp(CpFit),
}

impl Decomposition {
    pub fn ranks(&self) -> Vec<usize> {
        match self {
            Self::Tucker(model) => model.core.shape().to_vec(),
            Self::Cp(fit) => vec![fit.rank],
        }
    }

    pub fn penalty(&self) -> f64 {
        match self {
            Self::Tucker(model) => model.penalty(),
            Self::Cp(fit) => fit.penalty,
        }
    }

    pub fn cp(&self) -> Option<&CpFit> {
        match self {
            Self::Tucker(_) => None,
            Self::Cp(fit) => Some(fit),
        }
    }

    /// Returns `None` for a mean of draws, which has no unique factors. `is_nonnegative` is of mode 0.
    pub fn factors(
        &self,
        labels: &[(String, Vec<String>)],
        (standardiser, is_nonnegative): (&Standardiser, bool),
    ) -> Result<Option<Factors>> {
        let (spread, mut scaling) = (standardiser.spread, standardiser.clone());
        // A file does not keep this, and factors must equal those that are read back.
        scaling.contrast = 0.0;
        let (loadings, weights, core) = match self {
            Self::Cp(fit) if fit.draws > 0 => return Ok(None),
            Self::Cp(CpFit { model, .. }) => {
                let weights = vec![&model.weights * spread; model.factors.len()];
                (model.factors.clone(), weights, None)
            }
            Self::Tucker(model) => {
                let (model, weights) = principal_axes(&model.core * spread, &model.factors)?;
                (model.factors, weights, Some(model.core))
            }
        };
        let mode = |(mode, loadings): (usize, &Array2<f64>)| {
            let (name, mut labels) = labels.get(mode).cloned().unwrap_or_default();
            if labels.len() != loadings.nrows() {
                labels = (0..loadings.nrows())
                    .map(|index| index.to_string())
                    .collect();
            }
            (
                if name.is_empty() {
                    format!("mode{mode}")
                } else {
                    name
                },
                labels,
            )
        };
        Ok(Some(Factors {
            modes: loadings.iter().enumerate().map(mode).collect(),
            loadings,
            weights,
            core,
            scaling,
            is_nonnegative,
        }))
    }
}

/// Multiplies the tensor along a mode by a square matrix.
fn along(tensor: &mut ArrayD<f64>, mode: usize, matrix: ArrayView2<f64>) {
    for mut fibre in tensor.lanes_mut(Axis(mode)) {
        let turned = matrix.dot(&fibre);
        fibre.assign(&turned);
    }
}

/// The higher-order SVD of a Tucker model, and each mode's singular values.
fn principal_axes(
    mut core: ArrayD<f64>,
    factors: &[Array2<f64>],
) -> Result<(Tucker<f64>, Vec<Array1<f64>>)> {
    let (mut bases, mut weights) = (Vec::new(), Vec::new());
    for (mode, factor) in factors.iter().enumerate() {
        let basis = host::thin_svd(factor.view())?.0;
        along(&mut core, mode, basis.t().dot(factor).view());
        bases.push(basis);
    }
    for (mode, basis) in bases.iter_mut().enumerate() {
        let slices: Vec<_> = core.axis_iter(Axis(mode)).collect();
        let gram =
            Array2::from_shape_fn([slices.len(); 2], |(i, j)| (&slices[i] * &slices[j]).sum());
        let (squares, axes) = host::eigenvectors(gram);
        let signs = basis.dot(&axes.t()).sum_axis(Axis(0)).mapv(f64::signum);
        let axes = axes * signs.insert_axis(Axis(1));
        *basis = basis.dot(&axes.t());
        along(&mut core, mode, axes.view());
        weights.push(
            squares
                .iter()
                .map(|square| square.max(0.0).sqrt())
                .collect(),
        );
    }
    Ok((
        Tucker {
            core,
            factors: bases,
        },
        weights,
    ))
}

/// The components of a CP or Tucker completion. They model the data less its offset, in its own units
/// unless it was scaled or transformed.
#[derive(Clone, Debug, PartialEq)]
pub struct Factors {
    pub(crate) modes: Vec<(String, Vec<String>)>,
    pub(crate) loadings: Vec<Array2<f64>>,
    pub(crate) weights: Vec<Array1<f64>>,
    pub(crate) core: Option<ArrayD<f64>>,
    /// How the data was prepared, and whether mode 0 was constrained.
    pub(crate) scaling: Standardiser,
    pub(crate) is_nonnegative: bool,
}

impl Factors {
    /// Each mode's name and labels. Without any, they are `mode0` and so on, and the indices.
    pub fn modes(&self) -> &[(String, Vec<String>)] {
        &self.modes
    }

    /// For each mode, a column of norm 1 for each component, the strongest first. A Tucker model's are
    /// orthogonal.
    pub fn loadings(&self) -> Vec<ArrayView2<'_, f64>> {
        self.loadings.iter().map(|matrix| matrix.view()).collect()
    }

    /// For each mode, the norm of each column's part of the tensor. A CP model's are the same in all.
    pub fn weights(&self) -> Vec<ArrayView1<'_, f64>> {
        self.weights.iter().map(|norms| norms.view()).collect()
    }

    /// A Tucker model's core, which its loadings multiply without the weights.
    pub fn core(&self) -> Option<ArrayViewD<'_, f64>> {
        self.core.as_ref().map(|core| core.view())
    }
}
