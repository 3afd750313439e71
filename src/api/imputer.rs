//! A fitted distribution of a table's rows, which fills each new row on its own.

use std::ops::Range;

use ndarray::{Array2, Array3, ArrayView2, Axis, s};
use rand::RngExt;

use super::{Device, Report};
use crate::backend::{Engine, Placer, Precision, Purpose, Workload};
use crate::data::{GapKind, Indexer, Standardiser, generator};
use crate::error::{Error, Result, require_probability};
use crate::model::completion::{CompletionParams, Gaussians, PartWeights};
use crate::table::{Imputed, Wide};

/// Fills in rows one by one, as [`Completion::fit_imputer`](crate::Completion::fit_imputer) has
/// learned to. A row's fill depends on no other row. NaN is missing, and so is a code such as -9999.
/// Other entries come back as given.
///
/// ```
/// use modefold::ndarray::{Array2, array};
/// use modefold::{Completion, Device};
///
/// let rows = Array2::from_shape_fn((200, 2), |(row, column)| (row * (column + 1)) as f64);
/// let imputer = Completion::new().fit_imputer(rows.view())?;
/// let filled = imputer.fill(&Device::auto(), array![[50.0, f64::NAN]].view())?;
/// assert!((filled[[0, 1]] - 100.0).abs() < 2.0);
/// # Ok::<(), modefold::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Imputer {
    /// One for each part of the report's settings. One without a distribution fills in its offset.
    pub(crate) parts: Vec<(Standardiser, Option<Gaussians>)>,
    /// The sorted held-out values of `|error| / deviation`.
    pub(crate) scores: Vec<f64>,
    /// How each column becomes the parts' variables.
    pub(crate) columns: Vec<Imputed>,
    pub(crate) report: Report<CompletionParams>,
}

/// The fills, and their deviations in the heaviest part's units.
pub(super) struct Spread {
    pub fills: Array2<f64>,
    pub deviations: Array2<f64>,
}

impl Imputer {
    /// The number of columns.
    pub fn width(&self) -> usize {
        self.columns.len()
    }

    fn variable_count(&self) -> usize {
        self.parts[0].0.shape[1]
    }

    /// A table of the fitted columns as the rows that the other methods take. A label becomes its index
    /// in [`Imputer::labels`]. A new label, or a word among numbers, becomes `f64::MIN`, which tells nothing.
    ///
    /// # Errors
    /// If the table has another number of columns.
    pub fn numbered(&self, table: &Wide) -> Result<Array2<f64>> {
        table.numbered(&self.columns)
    }

    /// The labels of a column of text. There are none if it is an identifier.
    pub fn labels(&self, column: usize) -> Option<&[String]> {
        self.columns.get(column)?.labels.as_deref()
    }

    /// The rows, in which `fill` replaces each gap. It gets the column, the row and the column's variables.
    fn with_fills(
        &self,
        rows: ArrayView2<f64>,
        fill: impl Fn(&Imputed, usize, Range<usize>) -> f64,
    ) -> Array2<f64> {
        Array2::from_shape_fn(rows.dim(), |(row, at)| {
            let Imputed {
                encoding, first, ..
            } = &self.columns[at];
            match self.columns[at].is_gap(rows[[row, at]]) {
                true => fill(&self.columns[at], row, *first..first + encoding.width()),
                false => rows[[row, at]],
            }
        })
    }

    fn decoded(&self, rows: ArrayView2<f64>, variables: ArrayView2<f64>) -> Array2<f64> {
        self.with_fills(rows, |column, row, span| {
            column
                .encoding
                .decode(&variables.slice(s![row, span]).to_vec())
        })
    }

    /// How it was fitted.
    pub fn report(&self) -> &Report<CompletionParams> {
        &self.report
    }

    /// The mean of each missing entry given its row, or the nearest value that its column can have.
    ///
    /// # Errors
    /// If the rows have another width or an infinite entry, or a GPU that was asked for fails.
    pub fn fill(&self, device: &Device, rows: ArrayView2<f64>) -> Result<Array2<f64>> {
        let fill = |engine: &Engine, variables: ArrayView2<f64>| {
            Ok(self.spread(engine, variables, false)?.fills)
        };
        Ok(self.decoded(rows, self.run(device, rows, fill)?.view()))
    }

    /// Lower and upper bounds that hold a missing entry with the chance `level`. A label's are its fill.
    ///
    /// # Errors
    /// As for [`Imputer::fill`], and unless the level is between 0 and 1.
    pub fn interval(
        &self,
        device: &Device,
        rows: ArrayView2<f64>,
        level: f64,
    ) -> Result<[Array2<f64>; 2]> {
        require_probability("level", Some(level))?;
        let rank = ((self.scores.len() + 1) as f64 * level).ceil() as usize;
        let reach = self.scores.get(rank - 1).or(self.scores.last());
        let reach = *reach.ok_or_else(|| {
            Error::data("there were too few observations to calibrate an interval")
        })?;
        let Spread { fills, deviations } = self.run(device, rows, |engine, variables| {
            self.spread(engine, variables, true)
        })?;
        let centres = self.forward(self.leader(), fills.view());
        let [lower, upper] =
            [(-reach, f64::min as fn(f64, f64) -> f64), (reach, f64::max)].map(|(reach, outer)| {
                let mut bounds = self.restore(self.leader(), &centres + reach * &deviations);
                bounds.zip_mut_with(&fills, |bound, &fill| *bound = outer(*bound, fill));
                bounds
            });
        Ok([0, 1].map(|side| {
            self.with_fills(rows, |column, row, span| {
                let [fills, lower, upper] = [&fills, &lower, &upper]
                    .map(|layer| layer.slice(s![row, span.clone()]).to_vec());
                match column.labels {
                    Some(_) => column.encoding.decode(&fills),
                    None => column
                        .encoding
                        .decode_interval(&fills, [&lower, &upper], level)[side],
                }
            })
        }))
    }

    /// `[count, rows, columns]`: random completions, for multiple imputation. They vary as a missing
    /// entry may under the fitted model, whose own uncertainty they leave out.
    ///
    /// # Errors
    /// As for [`Imputer::fill`].
    pub fn draws(
        &self,
        device: &Device,
        rows: ArrayView2<f64>,
        count: usize,
        seed: u64,
    ) -> Result<Array3<f64>> {
        crate::memory::admit_bytes(
            || format!("{count} imputations"),
            8.0 * count as f64 * rows.len() as f64,
        )?;
        let parts = self.report.params.parts();
        let weight = |at: usize| {
            if self.parts[at].1.is_some() {
                parts[at].weight.max(1e-9)
            } else {
                0.0
            }
        };
        let total: f64 = (0..parts.len()).map(weight).sum();
        self.run(device, rows, |engine, variables| {
            let (mut random, mut draws) = (
                generator(seed, 6),
                Array3::zeros((count, rows.nrows(), rows.ncols())),
            );
            for mut draw in draws.outer_iter_mut().filter(|draw| !draw.is_empty()) {
                let mut left = total * random.random::<f64>();
                let passes = |&at: &usize| {
                    left -= weight(at);
                    left < 0.0
                };
                let at = (0..parts.len()).find(passes).unwrap_or(0);
                let drawn = match &self.parts[at].1 {
                    Some(gaussians) => gaussians
                        .draw(engine, self.forward(at, variables).t(), &mut random)?
                        .reversed_axes(),
                    None => Array2::from_shape_simple_fn(variables.dim(), || {
                        random.sample(rand_distr::StandardNormal)
                    }),
                };
                draw.assign(&self.decoded(rows, self.restore(at, drawn).view()));
            }
            Ok(draws)
        })
    }

    /// Checks the rows, and gives their variables to the `job`.
    fn run<R>(
        &self,
        device: &Device,
        rows: ArrayView2<f64>,
        job: impl Fn(&Engine, ArrayView2<f64>) -> Result<R>,
    ) -> Result<R> {
        if rows.ncols() != self.width() {
            return Err(Error::data(format!(
                "the rows have {} columns, and the fitted ones {}",
                rows.ncols(),
                self.width()
            )));
        }
        if let Some(((row, column), value)) =
            rows.indexed_iter().find(|(_, value)| value.is_infinite())
        {
            return Err(Error::data(format!(
                "the entry at [{row}, {column}] is {value}, and must be finite or NaN"
            )));
        }
        let mut variables = Array2::zeros((rows.nrows(), self.variable_count()));
        for ((row, at), &value) in rows.indexed_iter() {
            let column = &self.columns[at];
            for place in 0..column.encoding.width() {
                variables[[row, column.first + place]] =
                    column.encoding.variable(place, column.trusted(value));
            }
        }
        // `auto` stays on the CPU, or the size of a batch would decide a row's precision.
        Ok(Placer::new(&device.0, None, Precision::F64)?
            .run(Purpose::Result, Workload::default(), |engine| {
                job(engine, variables.view())
            })?
            .0)
    }

    /// The heaviest part that has a distribution, if any has.
    pub(super) fn leader(&self) -> usize {
        self.parts
            .iter()
            .position(|part| part.1.is_some())
            .unwrap_or(0)
    }

    /// Converts rows to a part's standardised units. A value outside its transform's domain is moved into it.
    pub(super) fn forward(&self, part: usize, rows: ArrayView2<f64>) -> Array2<f64> {
        let (standardiser, indexer) = (
            &self.parts[part].0,
            Indexer::new(&[1, self.variable_count()]),
        );
        let forward = |((_, column), &value): ((usize, usize), &f64)| {
            standardiser.forward_within_domain(&indexer, column, value)
        };
        Array2::from_shape_vec(rows.dim(), rows.indexed_iter().map(forward).collect())
            .expect("the shape is the array's")
    }

    fn restore(&self, part: usize, mut rows: Array2<f64>) -> Array2<f64> {
        let (indexer, [low, high]) = (
            Indexer::new(&[1, self.variable_count()]),
            self.report.params.range(),
        );
        for (column, mut values) in rows.axis_iter_mut(Axis(1)).enumerate() {
            values.mapv_inplace(|value| {
                self.parts[part]
                    .0
                    .restore(&indexer, column, value)
                    .clamp(low, high)
            });
        }
        rows
    }

    pub(super) fn spread(
        &self,
        engine: &Engine,
        rows: ArrayView2<f64>,
        with_deviations: bool,
    ) -> Result<Spread> {
        let (mut fills, mut deviations) = (Array2::zeros(rows.dim()), Array2::ones(rows.dim()));
        let mut totals = vec![0.0; self.variable_count()];
        for (at, part) in self
            .report
            .params
            .parts()
            .iter()
            .enumerate()
            .filter(|_| !rows.is_empty())
        {
            let mut means = Array2::zeros(rows.dim());
            if let Some(gaussians) = &self.parts[at].1 {
                let is_leader = with_deviations && at == self.leader();
                let [conditional, spread] =
                    gaussians.fill(engine, self.forward(at, rows).t(), is_leader)?;
                means = conditional.reversed_axes();
                if is_leader {
                    deviations = spread.reversed_axes();
                }
            }
            let (weights, means) = (
                PartWeights::new(part, &[1, self.variable_count()]),
                self.restore(at, means),
            );
            for (column, total) in totals.iter_mut().enumerate() {
                let weight = weights.at(column, GapKind::Scattered);
                *total += weight;
                let share = if *total > 0.0 { weight / *total } else { 1.0 };
                fills
                    .column_mut(column)
                    .zip_mut_with(&means.column(column), |mean: &mut f64, value| {
                        *mean += share * (value - *mean)
                    });
            }
        }
        fills.zip_mut_with(&rows, |fill, &given| {
            *fill = if given.is_nan() { *fill } else { given }
        });
        Ok(Spread { fills, deviations })
    }
}
