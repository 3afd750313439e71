//! A fitted distribution of a table's rows, which fills each new row on its own.

use std::ops::Range;

use ndarray::{Array2, Array3, ArrayView2, s};

use super::completion::LearnedPart;
use super::{Device, Report};
use crate::backend::{Engine, Placer, Precision, Purpose, Workload};
use crate::data::{Encoding, GapKind, Indexer, Standardiser, Variable, generator};
use crate::error::{Error, Result, require_probability};
use crate::model::completion::imputation::{Calibration, Drawn, RowMethod};
use crate::model::completion::{Asked, CompletionParams, CompletionRecipe, PartWeights, Penalty};
use crate::solver::Watch;
use crate::table::{Imputed, Wide};

/// A model of more rows than this is about as sure as one of so many, which cost less to refit.
const MOST_RESAMPLED_ROWS: usize = 50_000;

/// Converts rows of variables to one part's units, and back.
pub(super) struct RowScale<'a>(pub &'a Standardiser);

impl RowScale<'_> {
    fn mapped(
        &self,
        mut rows: Array2<f64>,
        rule: fn(&Standardiser, &Indexer, usize, f64) -> f64,
    ) -> Array2<f64> {
        let indexer = Indexer::new(&[1, rows.ncols()]);
        rows.indexed_iter_mut()
            .for_each(|((_, at), value)| *value = rule(self.0, &indexer, at, *value));
        rows
    }

    /// A value outside its transform's domain is moved into it.
    pub fn forward(&self, rows: ArrayView2<f64>) -> Array2<f64> {
        self.mapped(
            rows.as_standard_layout().into_owned(),
            Standardiser::forward_within_domain,
        )
    }

    pub fn restore(&self, rows: Array2<f64>) -> Array2<f64> {
        self.mapped(rows, Standardiser::restore)
    }

    /// How the variables of these `columns` are drawn. A number of two values is a label.
    pub fn drawn(&self, columns: &[Imputed]) -> Vec<Drawn> {
        let indexer = Indexer::new(&[1, self.0.shape[1]]);
        let of_column = |column: &Imputed| {
            let variables = column.first..column.first + column.encoding.width();
            let ends = match &column.encoding {
                Encoding::Indicators(_) if !variables.is_empty() => [0.0, 1.0],
                Encoding::OneOf(values) if values.len() == 2 => [values[0], values[1]],
                _ => return Vec::from_iter(variables.map(Drawn::Number)),
            };
            let levels = variables
                .clone()
                .map(|at| ends.map(|end| self.0.forward_within_domain(&indexer, at, end)));
            vec![Drawn::Label(variables, levels.collect())]
        };
        columns.iter().flat_map(of_column).collect()
    }
}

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
    /// One for each part of the report's settings. One that has learned nothing fills in its offset.
    pub(crate) parts: Vec<LearnedPart>,
    /// The sorted held-out values of `|error| / deviation`.
    pub(crate) scores: Vec<f64>,
    /// Of the leading part's draws.
    pub(crate) calibration: Calibration,
    /// The share of each variable that was observed.
    pub(crate) observed: Vec<f64>,
    /// How each column becomes the parts' variables.
    pub(crate) columns: Vec<Imputed>,
    pub(crate) report: Report<CompletionParams>,
}

/// The fills, and their deviations in the leading part's units.
struct Spread {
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
        let centres = RowScale(&self.parts[self.leader()].0).forward(fills.view());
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

    /// `[count, rows, columns]`: random completions, for multiple imputation. Each is drawn under a refit of the
    /// model to rows that it has drawn itself, and so takes in the model's own uncertainty.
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
        let (standardiser, learned) = &self.parts[self.leader()];
        let (scale, watch) = (RowScale(standardiser), Watch::default());
        self.run(device, rows, |engine, variables| {
            let (method, variables) = (
                self.leading_method(engine, &[], &watch),
                scale.forward(variables),
            );
            let (mut random, mut draws) = (
                generator(seed, 6),
                Array3::zeros((count, rows.nrows(), rows.ncols())),
            );
            for (member, mut draw) in draws
                .outer_iter_mut()
                .filter(|draw| !draw.is_empty())
                .enumerate()
            {
                let resampled = |learned| {
                    method.resampled(
                        learned,
                        standardiser.shape[0].clamp(2, MOST_RESAMPLED_ROWS),
                        &self.observed,
                        &mut random,
                    )
                };
                let refit = learned.as_ref().map(resampled).transpose()?.flatten();
                let model = (refit.as_ref().or(learned.as_ref()), Some(member));
                let drawn =
                    method.draw(model, &self.calibration, variables.clone(), &mut random)?;
                draw.assign(&self.decoded(rows, self.restore(self.leader(), drawn).view()));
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

    /// The heaviest part that is a distribution, or else the heaviest that has learned anything.
    pub(super) fn leader(&self) -> usize {
        let parts = self.report.params.parts();
        let standing = |&at: &usize| {
            (
                parts[at].params.penalty != Penalty::OF_ROWS,
                self.parts[at].1.is_none(),
            )
        };
        (0..parts.len()).min_by_key(standing).unwrap_or(0)
    }

    pub(super) fn leading_method<'a>(
        &self,
        engine: &'a Engine,
        variables: &'a [Variable],
        watch: &'a Watch,
    ) -> RowMethod<'a> {
        RowMethod {
            recipe: CompletionRecipe::given(&self.report.params.parts()[self.leader()].params),
            drawn: RowScale(&self.parts[self.leader()].0).drawn(&self.columns),
            engine,
            variables,
            watch,
        }
    }

    fn restore(&self, part: usize, rows: Array2<f64>) -> Array2<f64> {
        let [low, high] = self.report.params.range();
        RowScale(&self.parts[part].0).restore(rows).clamp(low, high)
    }

    fn spread(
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
            if let ((scaling, Some(learned)), Some(method)) =
                (&self.parts[at], part.params.penalty.method())
            {
                let is_leader = with_deviations && at == self.leader();
                let asked = Asked {
                    deviations: is_leader,
                    member: None,
                };
                let [conditional, spread] = method.fill_slices(
                    engine,
                    learned,
                    RowScale(scaling).forward(rows).t(),
                    asked,
                )?;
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
