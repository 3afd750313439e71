//! Fills in a wide table.

use ndarray::{Array2, ArrayView2};

use super::builder::Completion;
use crate::api::Report;
use crate::data::Indexer;
use crate::error::Result;
use crate::model::completion::CompletionParams;
use crate::table::{AddedRow, Arranged, Wide};

/// A completed table. Its arrays have a column for each one that was filled, and the table's rows
/// followed by those that were [added](Self::added).
#[derive(Clone, Debug)]
pub struct FilledTable {
    columns: Vec<usize>,
    values: Array2<f64>,
    bounds: Option<[Array2<f64>; 2]>,
    outliers: Option<Array2<f64>>,
    added: Vec<AddedRow>,
    /// Each row's time, and whether those are seconds since 1970.
    times: Option<(Vec<f64>, bool)>,
    /// For each row, a number that those of one series share.
    series: Vec<usize>,
    report: Report<CompletionParams>,
}

impl FilledTable {
    /// Which of the table's columns were filled, counted as they were added.
    pub fn columns(&self) -> &[usize] {
        &self.columns
    }

    /// NaN is a gap that was left.
    pub fn values(&self) -> ArrayView2<'_, f64> {
        self.values.view()
    }

    /// As [`Completed::lower`](crate::Completed::lower).
    pub fn lower(&self) -> Option<ArrayView2<'_, f64>> {
        self.bounds.as_ref().map(|[lower, _]| lower.view())
    }

    /// As [`Completed::upper`](crate::Completed::upper).
    pub fn upper(&self) -> Option<ArrayView2<'_, f64>> {
        self.bounds.as_ref().map(|[_, upper]| upper.view())
    }

    /// As [`Completed::outliers`](crate::Completed::outliers).
    pub fn outliers(&self) -> Option<ArrayView2<'_, f64>> {
        self.outliers.as_ref().map(|outliers| outliers.view())
    }

    /// The rows for the times that were absent, if a step was given.
    pub fn added(&self) -> &[AddedRow] {
        &self.added
    }

    /// Each row's time, if the table has a column of time, or else an index of numbers or dates.
    /// Timestamps are seconds since 1970.
    pub fn times(&self) -> Option<&[f64]> {
        self.times.as_ref().map(|times| &times.0[..])
    }

    /// Whether those times are timestamps.
    pub fn has_timestamps(&self) -> bool {
        self.times.as_ref().is_some_and(|times| times.1)
    }

    /// For each row, a number that it shares with the others of its series.
    pub fn series(&self) -> &[usize] {
        &self.series
    }

    /// The status, the settings used and the validation behind them.
    pub fn report(&self) -> &Report<CompletionParams> {
        &self.report
    }
}

impl Completion {
    /// Fills in the numbers of a table. Its modes, for the settings that take one, are those of its
    /// index, then time or its rows, then its columns. Each column is standardised, but for a least-squares `cp`.
    ///
    /// # Errors
    /// As for [`Completion::fit`], and if the table's times or labels cannot be read.
    pub fn fit_table(&self, table: &Wide) -> Result<FilledTable> {
        let mut arranged = table.arrange()?;
        let builder = self.for_table(table, &arranged)?;
        let (is_sparse, cells): (_, Vec<usize>) =
            (arranged.mark_unwanted(), arranged.cells().collect());
        let (seen, shape) = (
            &arranged.seen,
            (arranged.firsts.len(), arranged.filled.len()),
        );

        let (layers, mut report) = if is_sparse {
            let (indexer, mut places) = (Indexer::new(seen.shape()), Vec::new());
            let is_asked = |&at: &usize| arranged.is_wanted[at] || builder.denoise;
            places.extend((0..cells.len()).filter(is_asked));
            let index = |(at, mode): (usize, usize)| indexer.index(cells[places[at]], mode);
            let predicted = builder.predict(
                seen,
                Array2::from_shape_fn((places.len(), seen.shape().len()), index).view(),
            )?;
            let spread = |values: ndarray::ArrayView1<f64>| {
                let mut all = arranged.given.clone();
                places
                    .iter()
                    .zip(values)
                    .for_each(|(&at, &value)| all[at] = value);
                all
            };
            let layers = [
                Some(predicted.values()),
                predicted.lower(),
                predicted.upper(),
                None,
            ];
            (
                layers.map(|layer| layer.map(spread)),
                predicted.report().clone(),
            )
        } else {
            let done = builder.fit_observations::<f64>(seen)?;
            let pick = |tensor: ndarray::ArrayViewD<f64>| {
                let tensor = tensor.to_slice().expect("it is in C order");
                cells.iter().map(|&cell| tensor[cell]).collect::<Vec<f64>>()
            };
            let layers = [
                Some(done.array()),
                done.lower(),
                done.upper(),
                done.outliers(),
            ];
            (layers.map(|layer| layer.map(pick)), done.report)
        };

        let refits = builder.denoise || builder.params.robust;
        let array = |values: Vec<f64>| {
            Array2::from_shape_vec(shape, values).expect("the shape is the array's")
        };
        // Rows that share a cell each keep their own reading.
        let with_given = |mut values: Vec<f64>| {
            for ((value, &given), &is_wanted) in values
                .iter_mut()
                .zip(&arranged.given)
                .zip(&arranged.is_wanted)
            {
                if !is_wanted && (given.is_nan() || !refits) {
                    *value = given;
                }
            }
            array(values)
        };
        let [values, lower, upper, outliers] = layers;
        report
            .warnings
            .splice(0..0, arranged.warnings.iter().cloned());

        Ok(FilledTable {
            values: with_given(values.unwrap_or_default()),
            bounds: lower
                .zip(upper)
                .map(|(lower, upper)| [lower, upper].map(with_given)),
            outliers: outliers.map(array),
            series: arranged.series,
            columns: arranged.filled,
            added: arranged.added,
            times: arranged.times,
            report,
        })
    }

    /// A copy of this builder that scales by column, and keys column bounds by the table's exact names.
    fn for_table(&self, table: &Wide, arranged: &Arranged) -> Result<Self> {
        let (mut builder, mode) = (
            self.clone().params(self.settled()?),
            arranged.seen.column_mode(),
        );
        let params = &mut builder.params;
        for (name, ends) in std::mem::take(&mut params.column_bounds) {
            let field = table.find(&name)?;
            if mode.is_none() && arranged.filled == [field] {
                params.bounds = Some([
                    ends[0].unwrap_or(f64::NEG_INFINITY),
                    ends[1].unwrap_or(f64::INFINITY),
                ]);
            } else {
                params.column_bounds.insert(table.name(field).into(), ends);
            }
        }
        // Scaling would centre the columns, and components are uncentred unless that is asked for.
        let is_scaled = params.penalty.method().is_some() && !params.counts_components();
        if is_scaled && params.blend.is_empty() && !table.is_matrix {
            params.scale_by = params.scale_by.or(mode);
        }
        Ok(builder)
    }
}
