//! A mixed model's log likelihood and its count of parameters, as lme4 defines them (Bates et al. 2015).

use std::f64::consts::TAU;

use ndarray::{Array1, s};
use statrs::function::gamma::ln_gamma;

use super::super::{LogLikelihood, Sample};
use super::fit::MixedFit;
use crate::backend::Backend;
use crate::data::Loss;
use crate::error::Result;

/// A feature with less than this outside the span of the earlier ones is collinear with them.
const COLLINEAR: f64 = 1e-7;

/// The log likelihood of a model with no deviance, in the target's units.
fn saturated(sample: &Sample, dispersion: f64) -> f64 {
    let of_row = |(&value, &weight): (&f64, &f64)| match sample.loss {
        Loss::Squared => -(TAU * dispersion * sample.spread.powi(2) / weight).ln() / 2.0,
        Loss::Poisson if value > 0.0 => {
            weight * (value * value.ln() - value - ln_gamma(value + 1.0))
        }
        _ => 0.0,
    };
    sample.targets.iter().zip(&sample.weights).map(of_row).sum()
}

impl<B: Backend> MixedFit<'_, B> {
    /// The log determinant of the map from weights on the original features to those on the basis. REML
    /// integrates over the former, without any that is collinear with earlier ones.
    fn log_jacobian(&self) -> f64 {
        let (mut kept, mut sum) = (Vec::<Array1<f64>>::new(), 0.0);
        for &feature in &self.sample.shared {
            let mut column = self.basis.rows.column(feature).to_owned();
            for earlier in &kept {
                column -= &(earlier * column.dot(earlier));
            }
            let length = column.dot(&column).sqrt();
            if length > COLLINEAR && kept.len() < column.len() {
                sum += (length * self.sample.scales[feature] / self.sample.spread).ln();
                kept.push(column / length);
            }
        }
        sum
    }

    /// Also returns whether it is exact. The effects must be at their mode, and the shared weights free.
    pub(super) fn log_likelihood(&mut self) -> Result<(LogLikelihood, bool)> {
        // The penalty is on the modes, which the scatters hold when there is no skew.
        let skew = self.parts[0].skew.take();
        let scatters = self.scatters();
        self.parts[0].skew = skew;
        let (sample, equations, dispersion) =
            (self.sample, &self.parts[0], self.variances.dispersion);
        let dense = self.read_with(equations, &[])?;
        let (sparse, is_exact) = match &equations.sparse {
            Some(sparse) => sparse.tier.log_determinant(&self.backend)?,
            None => (0.0, true),
        };
        let pivots = dense.loadings.diag().slice_move(s![..equations.integrated]);
        let mut deviance = dense.sums[2] / dispersion + sparse - 2.0 * pivots.ln().sum();
        let mut parameters = self.basis.rows.nrows() * sample.contrasts;
        if equations.integrated > self.first_shared() {
            deviance += 2.0 * self.log_jacobian() - parameters as f64 * (TAU * dispersion).ln();
        }
        for (prior, scatter) in self.variances.priors.iter().zip(scatters?.0) {
            let size = prior.root.nrows();
            deviance += (&prior.precision * &scatter.means).sum()
                + scatter.levels * (prior.log_determinant - size as f64 * dispersion.ln());
            parameters += size * (size + 1) / 2;
        }
        let found = LogLikelihood {
            value: saturated(sample, dispersion) - deviance / 2.0,
            parameters: parameters + usize::from(sample.loss == Loss::Squared),
            rows: sample.len(),
        };
        Ok((found, is_exact))
    }
}
