//! A CP completion, which gives any cell on request.

use std::sync::Arc;

use ndarray::{Array1, ArrayView2};
use statrs::distribution::{ContinuousCDF, Normal};

use super::Report;
use super::factored::restored;
use crate::data::{Indexer, SideFeatures, Standardiser};
use crate::error::{Result, require_probability};
use crate::model::Decomposition;
use crate::model::completion::CompletionParams;
use crate::model::cp::CpFit;

/// A completion held as a CP model, or as draws of one. [`Completion::fit_cp`](crate::Completion::fit_cp)
/// makes it.
#[derive(Clone, Debug)]
pub struct CpModel {
    pub(crate) fitted: Arc<Decomposition>,
    pub(crate) standardiser: Standardiser,
    pub(crate) labels: Vec<(String, Vec<String>)>,
    pub(crate) value_name: Option<String>,
    /// For each mode, the tables of side features that it follows.
    pub(crate) sides: Vec<Vec<SideFeatures>>,
    pub(crate) adapted: Adapted,
    pub(crate) report: Report<CompletionParams>,
}

/// The observations that a model was adapted to, so that more can join them.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub(crate) struct Adapted {
    /// Each one's indices, and its value.
    pub cells: Vec<(Vec<usize>, f64)>,
    /// Each mode and index that was fitted to them.
    pub labels: std::collections::BTreeSet<[usize; 2]>,
}

impl CpModel {
    pub(crate) fn fit(&self) -> &CpFit {
        self.fitted.cp().expect("it was made from one")
    }

    pub(crate) fn fit_mut(&mut self) -> &mut CpFit {
        match Arc::make_mut(&mut self.fitted) {
            Decomposition::Cp(fit) => fit,
            Decomposition::Tucker(_) => unreachable!("it was made from one"),
        }
    }

    /// The values at the rows of `indices`.
    ///
    /// # Errors
    /// If an index is outside the shape.
    pub fn predict(&self, indices: ArrayView2<usize>) -> Result<Array1<f64>> {
        let (standardiser, params) = (&self.standardiser, &self.report.params);
        let indexer = Indexer::new(self.shape());
        let cells = indexer.cells(indices)?;
        let values = self.fit().model.values_at(&cells);
        Ok(restored(standardiser, params, &indexer, &cells, values))
    }

    /// The lower and upper bounds that hold a new observation of each cell with the chance `level`. They
    /// are normal, from the model's own noise, the spread of its draws, and the prior of a label with no observation.
    ///
    /// # Errors
    /// If an index is outside the shape, or the level is not between 0 and 1.
    pub fn predict_interval(
        &self,
        indices: ArrayView2<usize>,
        level: f64,
    ) -> Result<[Array1<f64>; 2]> {
        require_probability("interval", Some(level))?;
        let (standardiser, params) = (&self.standardiser, &self.report.params);
        let indexer = Indexer::new(self.shape());
        let cells = indexer.cells(indices)?;
        let (values, mut deviations) = (
            self.fit().model.values_at(&cells),
            self.fit().deviations_at(&cells),
        );
        for (mode, priors) in self.fit().priors.iter().enumerate() {
            let more = standardiser.variance_of_a_new_index(mode).sqrt();
            let rows = deviations.iter_mut().zip(indices.column(mode));
            let unseen = rows.filter(|row| !priors.is_observed[*row.1]);
            unseen.for_each(|(deviation, _)| *deviation = deviation.hypot(more));
        }
        let reach = Normal::standard().inverse_cdf((1.0 + level) / 2.0);
        Ok([-reach, reach].map(|reach| {
            let bounds = values
                .iter()
                .zip(&deviations)
                .map(|(value, deviation)| value + reach * deviation);
            restored(standardiser, params, &indexer, &cells, bounds.collect())
        }))
    }

    /// The tensor's shape.
    pub fn shape(&self) -> &[usize] {
        &self.standardiser.shape
    }

    /// Each mode's name and labels, if the observations had them.
    pub fn labels(&self) -> &[(String, Vec<String>)] {
        &self.labels
    }

    /// The name of the values, if the observations had one.
    pub fn value_name(&self) -> Option<&str> {
        self.value_name.as_deref()
    }

    /// The status, the settings used and the validation behind them, and any [factors](Report::factors).
    pub fn report(&self) -> &Report<CompletionParams> {
        &self.report
    }
}
