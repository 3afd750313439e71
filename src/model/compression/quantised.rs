//! A Tucker model in integers, and the array that it decodes to.
//!
//! After a HOSVD the factors are orthonormal, so rounding the core to multiples of one step leaves an
//! error that the step alone sets. A factor's column is rounded as finely as its share of the core
//! warrants.

use ndarray::{Array2, ArrayD, Axis};

use crate::backend::cpu::Cpu;
use crate::error::Result;
use crate::model::tucker::Tucker;

/// Rounds towards zero a little more than to nearest, which saves more bits than it costs.
const ROUNDING: f64 = 0.38;
/// A column's step times its core slice's norm, over the core's step. At 1 an entry of either adds
/// the same error, which is the optimum at high rates.
const FACTOR_COARSENESS: f64 = 1.0;
/// Columns' steps are powers of two, in quarters.
const EXPONENT_STEPS: f64 = 4.0;

pub(crate) struct Quantised {
    pub step: f64,
    pub core: ArrayD<i64>,
    /// Each factor, transposed, with the exponent of each of its rows' steps.
    pub factors: Vec<(Array2<i64>, Vec<i64>)>,
}

fn step_of(exponent: i64) -> f64 {
    (-(exponent as f64) / EXPONENT_STEPS).exp2()
}

impl Quantised {
    /// Drops the slices of the core that round to zero.
    pub fn new(model: &Tucker<f64>, step: f64) -> Self {
        let mut core = model
            .core
            .mapv(|entry| ((entry.abs() / step + ROUNDING).floor().copysign(entry)) as i64);
        let mut factors = Vec::new();
        for (mode, factor) in model.factors.iter().enumerate() {
            let norms: Vec<f64> = core
                .axis_iter(Axis(mode))
                .map(|slice| {
                    slice
                        .fold(0.0, |sum, &entry| sum + (entry as f64).powi(2))
                        .sqrt()
                })
                .collect();
            let rank = norms
                .iter()
                .rposition(|&norm| norm > 0.0)
                .map_or(1, |last| last + 1);
            core.slice_axis_inplace(Axis(mode), (..rank).into());
            // However weak a column is, its entries keep a few levels.
            let least = 2.0 * (factor.nrows() as f64).sqrt();
            let exponents: Vec<i64> = norms[..rank]
                .iter()
                .map(|norm| {
                    (EXPONENT_STEPS * (norm / FACTOR_COARSENESS).max(least).log2()).round() as i64
                })
                .collect();
            let entries = Array2::from_shape_fn((rank, factor.nrows()), |(vector, index)| {
                (factor[[index, vector]] / step_of(exponents[vector])).round() as i64
            });
            factors.push((entries, exponents));
        }
        Self {
            step,
            core: core.as_standard_layout().into_owned(),
            factors,
        }
    }

    /// Exactly `value` in every cell.
    pub fn constant(shape: &[usize], value: f64) -> Self {
        let ones = |&size: &usize| (Array2::ones((1, size)), vec![0]);
        Self {
            step: value,
            core: ArrayD::ones(vec![1; shape.len()]),
            factors: shape.iter().map(ones).collect(),
        }
    }

    /// Always on the CPU in f64, so that the array that was verified is the array that is read back.
    pub fn expand(&self) -> Result<Vec<f64>> {
        self.model().expand(&Cpu::<f64>::new())
    }

    pub(super) fn model(&self) -> Tucker<f64> {
        let factor = |(entries, exponents): &(Array2<i64>, Vec<i64>)| {
            Array2::from_shape_fn((entries.ncols(), entries.nrows()), |(index, vector)| {
                entries[[vector, index]] as f64 * step_of(exponents[vector])
            })
        };
        Tucker {
            core: self.core.mapv(|entry| entry as f64 * self.step),
            factors: self.factors.iter().map(factor).collect(),
        }
    }
}
