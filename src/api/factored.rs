//! Results that are not a dense tensor.

use ndarray::{Array1, ArrayView1, ArrayView2};

use super::Report;
use crate::data::{Indexer, Standardiser};
use crate::error::Result;
use crate::model::completion::CompletionParams;
use crate::model::tucker::Tucker;

/// A completion held as a Tucker model, which gives any cell on request.
#[derive(Clone, Debug)]
pub struct Factored {
    pub(crate) model: Tucker<f64>,
    pub(crate) standardiser: Standardiser,
    pub(crate) labels: Vec<(String, Vec<String>)>,
    pub(crate) value_name: Option<String>,
    pub(crate) report: Report<CompletionParams>,
}

/// Converts the values of some cells from the solver's units to the data's, and clips them to the bounds.
pub(super) fn restored(
    standardiser: &Standardiser,
    params: &CompletionParams,
    indexer: &Indexer,
    cells: &[usize],
    values: Vec<f64>,
) -> Array1<f64> {
    let [low, high] = params.range();
    let restore = |(value, &cell)| standardiser.restore(indexer, cell, value).clamp(low, high);
    values.into_iter().zip(cells).map(restore).collect()
}

impl Factored {
    /// The values at the rows of `indices`.
    ///
    /// # Errors
    /// If an index is outside the shape.
    pub fn predict(&self, indices: ArrayView2<usize>) -> Result<Array1<f64>> {
        let (standardiser, params) = (&self.standardiser, &self.report.params);
        let indexer = Indexer::new(&standardiser.shape);
        let cells = indexer.cells(indices)?;
        let values = self.model.values_at(&cells);
        Ok(restored(standardiser, params, &indexer, &cells, values))
    }

    /// The core and factors. They model the data after its offset, scaled to unit spread.
    pub fn tucker(&self) -> &Tucker<f64> {
        &self.model
    }

    /// Each mode's name and labels, if the observations had them.
    pub fn labels(&self) -> &[(String, Vec<String>)] {
        &self.labels
    }

    /// The name of the values, if the observations had one.
    pub fn value_name(&self) -> Option<&str> {
        self.value_name.as_deref()
    }

    /// The status, the settings used and the validation behind them.
    pub fn report(&self) -> &Report<CompletionParams> {
        &self.report
    }
}

/// The completed values of some cells.
#[derive(Clone, Debug)]
pub struct Predicted {
    pub(super) values: Array1<f64>,
    pub(super) bounds: Option<[Array1<f64>; 2]>,
    pub(super) report: Report<CompletionParams>,
}

impl Predicted {
    /// One value for each cell asked for.
    pub fn values(&self) -> ArrayView1<'_, f64> {
        self.values.view()
    }

    /// If an interval was asked for, the lower bound of a new observation of each cell.
    pub fn lower(&self) -> Option<ArrayView1<'_, f64>> {
        self.bounds.as_ref().map(|[lower, _]| lower.view())
    }

    /// As [`Predicted::lower`], for the upper bound.
    pub fn upper(&self) -> Option<ArrayView1<'_, f64>> {
        self.bounds.as_ref().map(|[_, upper]| upper.view())
    }

    /// The status, the settings used and the validation behind them.
    pub fn report(&self) -> &Report<CompletionParams> {
        &self.report
    }
}
