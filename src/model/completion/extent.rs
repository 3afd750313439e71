//! The size of a data set, and how strongly a penalty acts on it.

use crate::data::Standardiser;
use crate::model::Scale;

/// The size of a data set, on which the natural sizes of settings depend.
#[derive(Clone, Copy)]
pub(crate) struct Extent<'a> {
    pub shape: &'a [usize],
    /// The number of observations, and the root mean square of their residuals.
    pub count: usize,
    pub spread: f64,
}

impl<'a> Extent<'a> {
    pub fn of(standardiser: &'a Standardiser) -> Self {
        Self {
            shape: &standardiser.shape,
            count: standardiser.count,
            spread: standardiser.spread,
        }
    }

    pub fn cells(&self) -> f64 {
        self.shape.iter().map(|&size| size as f64).product()
    }

    /// The slope of `weight` times a matrix's trace norm, in each entry of pure noise.
    pub fn noise_slope(&self, weight: f64, [rows, cols]: [f64; 2]) -> f64 {
        weight / (self.count as f64 / self.cells() * rows.max(cols)).sqrt()
    }
}

/// How strongly a penalty acts on one data set.
#[derive(Clone, Copy)]
pub(crate) struct Sensitivity {
    /// Its natural lambda is the one that just removes noise as large as the data.
    pub lambda: Scale,
    /// The penalty's slope in each entry of pure noise.
    pub slope: f64,
}

impl Sensitivity {
    /// For a lambda that has no unit, with this natural size.
    pub fn unitless(natural: f64) -> Self {
        let lambda = Scale { unit: 1.0, natural };
        Self { lambda, slope: 1.0 }
    }

    /// For a penalty that grows in proportion to the estimate.
    pub fn of_norm(extent: &Extent, slope: f64) -> Self {
        Self {
            lambda: Scale {
                unit: extent.spread,
                natural: 1.0 / slope,
            },
            slope,
        }
    }
}
