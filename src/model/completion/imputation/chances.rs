//! The chances of a column's labels, from the conditional means of its indicators.
//!
//! Under a Gaussian those means are linear in the rest of the row, while the log odds are what is linear. Taken as
//! chances they weaken a regression by up to a fifth. So a multinomial regression of the given labels maps them.

use ndarray::{Array1, Array2, ArrayView2, Axis};
use serde::{Deserialize, Serialize};

use crate::backend::host;

/// With more indicators, a label's odds follow only its own and their sum.
const MOST_PREDICTORS: usize = 8;
const SWEEPS: usize = 25;
/// It keeps the slopes finite where the labels are certain. A usual slope is 1.
const RIDGE: f64 = 0.02;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Chances {
    /// For each indicator: how often it is on, and the coefficients of its log odds against none.
    shares: Vec<f64>,
    coefficients: Vec<Vec<f64>>,
}

impl Chances {
    /// A constant, and the relative departures of the `means` from the shares.
    fn predictors(&self, label: usize, means: &[f64]) -> Vec<f64> {
        let departure = |at: usize| means[at] / self.shares[at] - 1.0;
        match means.len() > MOST_PREDICTORS {
            true => vec![
                1.0,
                departure(label),
                (means.iter().sum::<f64>() - self.shares.iter().sum::<f64>())
                    / (1.0 - self.shares.iter().sum::<f64>()),
            ],
            false => [1.0]
                .into_iter()
                .chain((0..means.len()).map(departure))
                .collect(),
        }
    }

    /// `means` and `indicators` have a row for each given label. The fit is by Newton's method, a label at a time.
    pub fn fit(means: ArrayView2<f64>, indicators: ArrayView2<f64>) -> Self {
        let (rows, labels) = means.dim();
        let shares =
            (indicators.sum_axis(Axis(0)) + 0.5) / (rows as f64 + 0.5 * (labels + 1) as f64);
        let mut chances = Self {
            shares: shares.to_vec(),
            coefficients: Vec::new(),
        };
        let design = |label: usize| {
            let all = Vec::from_iter(
                means
                    .rows()
                    .into_iter()
                    .flat_map(|means| chances.predictors(label, &means.to_vec())),
            );
            Array2::from_shape_vec((rows, all.len() / rows), all).expect("the shape is the array's")
        };
        let designs = Vec::from_iter((0..labels).map(design));
        let starts = (&shares / (1.0 - shares.sum())).ln();
        let mut odds = starts
            .exp()
            .broadcast((rows, labels))
            .expect("there is a share for each label")
            .to_owned();
        let (mut coefficients, mut totals) = (
            Array2::<f64>::zeros((labels, designs[0].ncols())),
            odds.sum_axis(Axis(1)) + 1.0,
        );
        for label in (0..labels).cycle().take(SWEEPS * labels) {
            let (design, chance, mut own) = (
                &designs[label],
                &odds.column(label) / &totals,
                coefficients.row_mut(label),
            );
            let curvature = (&design.t() * &(&chance * (1.0 - &chance))).dot(design)
                + RIDGE * Array2::eye(own.len());
            let slope = design.t().dot(&(&indicators.column(label) - chance)) - RIDGE * &own;
            let (values, basis) = host::eigenvectors(curvature);
            let step = (basis.dot(&slope) / Array1::from(values)).dot(&basis);
            // Far from the optimum a whole step may overshoot.
            own += &(&step / step.abs().fold(1.0, |most: f64, &size| most.max(size)));
            odds.column_mut(label)
                .assign(&(design.dot(&own) + starts[label]).clamp(-30.0, 30.0).exp());
            totals = odds.sum_axis(Axis(1)) + 1.0;
        }
        coefficients.column_mut(0).scaled_add(1.0, &starts);
        chances.coefficients = coefficients
            .rows()
            .into_iter()
            .map(|row| row.to_vec())
            .collect();
        chances
    }

    /// Each indicator's odds against none, unless there are other `means` than it was fitted to.
    pub fn odds(&self, means: &[f64]) -> Option<Vec<f64>> {
        let odds = |(label, coefficients): (usize, &Vec<f64>)| {
            let terms = self.predictors(label, means).into_iter().zip(coefficients);
            terms
                .map(|(predictor, coefficient)| predictor * coefficient)
                .sum::<f64>()
                .clamp(-30.0, 30.0)
                .exp()
        };
        ([self.shares.len(), self.coefficients.len()] == [means.len(); 2])
            .then(|| self.coefficients.iter().enumerate().map(odds).collect())
    }
}
