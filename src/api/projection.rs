//! The scores of new slices on fitted loadings.

use ndarray::Array2;

use super::Device;
use crate::backend::{Engine, Placer, Precision, Purpose, Workload, on_engine};
use crate::data::{Observations, Summary, convert, format_shape};
use crate::error::{Error, Result};
use crate::model::Factors;
use crate::model::cp::{Cp, project};
use crate::model::tucker::Tucker;

impl Factors {
    /// The least-squares scores of new slices of mode 0, such as new samples, with the other modes' loadings held.
    /// They have a row for each slice, on the scale of the first of [`Factors::loadings`], and are non-negative if
    /// that is. A slice may have gaps, and one with no observation gets zeros.
    ///
    /// ```
    /// use modefold::ndarray::{Array3, s};
    /// use modefold::{Completion, Device, Observations};
    ///
    /// let tensor = Array3::from_shape_fn((4, 5, 6), |(i, j, k)| ((i + 1) * (j + 1) * (k + 1)) as f64);
    /// let fitted = Completion::new().rank(1).factors(true).fit(tensor.slice(s![..3, .., ..]))?;
    /// let factors = fitted.report().factors.as_ref().unwrap();
    /// let scores = factors.project(&Device::cpu(), &Observations::from_array(tensor.slice(s![3.., .., ..])))?;
    /// assert!((scores[[0, 0]] / factors.loadings()[0][[0, 0]] - 4.0).abs() < 1e-3);
    /// # Ok::<(), modefold::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the other modes differ in size, nothing is observed, a value is infinite, or the fit gave each slice an
    /// offset or a scale of its own.
    pub fn project(&self, device: &Device, slices: &Observations) -> Result<Array2<f64>> {
        let (fitted, shape) = (&self.scaling.shape[1..], slices.shape());
        if shape.get(1..) != Some(fitted) {
            return Err(Error::data(format!(
                "the new slices must have the shape n x {}, and have {}",
                format_shape(fitted),
                format_shape(shape)
            )));
        }
        if self.scaling.differs_along(0) {
            return Err(Error::data(
                "a new slice has no effect, period or scale of its own; fit the factors without those",
            ));
        }
        let (count, rank) = (Summary::of(slices)?.count, self.loadings[0].ncols());
        let mut scaling = self.scaling.clone();
        scaling.grow(0, shape[0])?;
        let mut factors = self.loadings.clone();
        factors[0] = Array2::eye(rank) / scaling.spread;
        let len = fitted.iter().product::<usize>();
        let solve = |engine: &Engine| {
            let numbers = (4 * rank * len + 10 * count) as f64;
            engine.admit(
                || format!("a projection of {}", format_shape(shape)),
                numbers,
                numbers,
            )?;
            on_engine!(engine, |backend| {
                let factors = factors.clone();
                let basis = match self.core.clone() {
                    Some(core) => Tucker { core, factors }.expand(&backend),
                    None => Cp {
                        weights: self.weights[0].clone(),
                        factors,
                    }
                    .expand(&backend),
                };
                let basis = Array2::from_shape_vec((rank, len), convert(basis?))
                    .expect("the shape is the array's");
                project(&backend, (slices, &scaling), basis.t(), self.is_nonnegative)
            })
        };
        let workload = Workload::direct(
            (8 * count * rank * rank) as f64,
            (3 * count + rank * len) as f64,
        );
        Ok(Placer::new(&device.0, None, Precision::F64)?
            .run(Purpose::Result, workload, solve)?
            .0)
    }
}
