//! A table's random completions, under the settings that its fill was chosen with.

use ndarray::{Array2, Axis, Zip};
use rand::RngExt;
use statrs::distribution::{ContinuousCDF, Normal};

use super::builder::Completion;
use crate::api::imputer::RowScale;
use crate::api::{FilledTable, Report};
use crate::backend::{Engine, Purpose};
use crate::data::{Center, Indexer, Moments, Observations, Standardiser, generator};
use crate::error::{Error, Result};
use crate::model::completion::imputation::RowMethod;
use crate::model::completion::{Completing, CompletionParams, Penalty, Units};
use crate::select::completion::unvalidated;
use crate::solver::{Limits, Stage};
use crate::table::{Arranged, Fitted, Inference, Wide};

const MOST_IMPUTATIONS: usize = 1000;
/// A series' draws are as wide as its interval at this level, unless another was asked for.
const USUAL_LEVEL: f64 = 0.9;

/// The best settings of this `penalty` that a report knows, or else none but the penalty.
fn best_of(report: &Report<CompletionParams>, penalty: Penalty) -> CompletionParams {
    let parts = report.params.parts().into_iter().map(|part| part.params);
    let mut known = parts.chain(
        report
            .validation
            .iter()
            .map(|candidate| candidate.params.clone()),
    );
    let found = known.find(|params| params.penalty == penalty && params.blend.is_empty());
    found.unwrap_or(CompletionParams {
        penalty,
        natural_bounds: true,
        ..Default::default()
    })
}

impl Completion {
    /// The fill, with `count` imputations.
    pub(super) fn impute(
        &self,
        table: &Wide,
        (arranged, inference): (&mut Arranged, Inference),
        count: usize,
    ) -> Result<FilledTable> {
        if !(1..=MOST_IMPUTATIONS).contains(&count) {
            return Err(Error::argument(
                "imputations",
                count,
                format!("from 1 to {MOST_IMPUTATIONS}"),
            ));
        }
        let (rows, width) = arranged.shape();
        crate::memory::admit_bytes(
            || format!("{count} imputations"),
            48.0 * (count * rows) as f64 * width as f64,
        )?;
        let is_series = arranged
            .time_mode()
            .is_some_and(|mode| arranged.seen.shape()[mode] > 1);
        let level = self.interval.or(is_series.then_some(USUAL_LEVEL));
        let (mut filled, layers) = Self {
            interval: level,
            ..self.clone()
        }
        .fill_arranged(table, arranged)?;
        filled.has_bounds &= self.interval.is_some();
        let (mut apart, is_in_rows) = (
            None,
            arranged.seen.shape() == [rows, width]
                && arranged.schema().layout != crate::Layout::Header,
        );
        if !is_series && !is_in_rows {
            let rows = table.independent();
            apart = Some((
                rows.arrange(Inference {
                    by_row: true,
                    recorded: None,
                    ..inference
                })?,
                rows,
            ));
        }
        let (arranged, table) = apart
            .as_ref()
            .map_or((&*arranged, table), |(arranged, table)| (arranged, table));
        let mut report = filled.report.clone();
        if apart.is_some() {
            (report.params, report.validation) = Default::default();
        }
        let draws = match (layers, level) {
            ([Some(values), Some(lower), Some(upper)], Some(level)) if is_series => {
                let reach = 2.0 * Normal::standard().inverse_cdf((1.0 + level) / 2.0);
                self.draw_series(
                    (table, arranged),
                    &report,
                    [values, (upper - lower) / reach],
                    count,
                )?
            }
            _ if is_series => Vec::new(),
            _ => self.draw_rows((table, arranged), &report, count)?,
        };
        if draws.len() < count {
            filled.report.status = crate::Status::Interrupted;
            filled.report.warnings.push(format!(
                "interrupted: there are {} of the {count} imputations",
                draws.len()
            ));
        }
        let bounds = self.for_table(table, arranged)?.1;
        let unpredictable = filled
            .report
            .expected_errors
            .as_ref()
            .filter(|_| apart.is_none())
            .map_or(&[][..], |errors| &errors.unpredictable);
        let imputation = |(seed, draw): (u64, Array2<f64>)| {
            let fitted = Fitted {
                layers: [draw.view(); 3],
                level: None,
                refits: false,
                bounds: bounds.clone(),
                wrong: Default::default(),
                unpredictable,
                seed: Some(seed),
            };
            let fills = arranged.fills(table, &fitted);
            let report = Report {
                warnings: fills.warnings.clone(),
                ..filled.report.clone()
            };
            FilledTable::new(fills, arranged, report)
        };
        let mut random = generator(self.control.seed, 8);
        filled.imputations = std::iter::repeat_with(|| random.random())
            .zip(draws)
            .map(imputation)
            .collect();
        Ok(filled)
    }

    /// A copy that fits the table's variables under these settings alone.
    fn named(
        &self,
        (table, arranged): (&Wide, &Arranged),
        params: CompletionParams,
    ) -> Result<Self> {
        let params = CompletionParams {
            column_bounds: self.params.column_bounds.clone(),
            ..params
        };
        let plain = Self {
            interval: None,
            start: None,
            factors: false,
            ..self.clone()
        };
        let mut builder = plain.params(params).for_table(table, arranged)?.0;
        builder.params.scale_by = builder.params.scale_by.or(arranged.seen.column_mode());
        Ok(builder)
    }

    /// Each draw is from a refit to a bootstrap sample of the rows. The settings are not chosen again, since copies
    /// of a row on both sides of a fold would favour the most complex.
    fn draw_rows(
        &self,
        input: (&Wide, &Arranged),
        report: &Report<CompletionParams>,
        count: usize,
    ) -> Result<Vec<Array2<f64>>> {
        let (arranged, matrix) = (input.1, input.1.matrix());
        let penalty = Some(self.params.penalty)
            .filter(|penalty| *penalty == Penalty::CURVED)
            .unwrap_or(Penalty::OF_ROWS);
        let params = CompletionParams {
            center: Some(Center::Mean),
            shrinkage: None,
            period: None,
            scale_by: Some(1),
            bounds_by: None,
            ..best_of(report, penalty)
        };
        // A first guess stays among the variables, and so informs the draws.
        let (builder, mut seen) = (
            self.named(input, params)?,
            Observations::from_array(matrix.view()),
        );
        seen.axes[1] = arranged.seen.axes[1].clone();
        let (job, summary, _) = builder.begin(&seen)?;
        let recipe = unvalidated(&job, builder.target(&seen, &summary), &builder.params)?
            .choice
            .recipe;
        let standardiser = Standardiser::fit(&seen, &recipe.params.preparation());
        let (scale, columns) = (RowScale(&standardiser), arranged.imputed());
        let rows = scale.forward(matrix.view());
        let workload = recipe
            .workload(seen.shape(), summary.count, Purpose::Trial)
            .times(count as f64);
        let draws = |engine: &Engine| {
            let method = RowMethod {
                engine,
                recipe: recipe.clone(),
                variables: seen.variables(),
                drawn: scale.drawn(&columns),
                watch: &job.watch,
            };
            let (calibration, _) = method.calibrate(rows.view(), job.seed)?;
            let draw = |number: usize| {
                let mut random = generator(job.seed, (1 << 16) + number as u64);
                let sample =
                    Vec::from_iter((0..rows.nrows()).map(|_| random.random_range(0..rows.nrows())));
                let learned =
                    method.learn(rows.select(Axis(0), &sample).view(), random.random())?;
                Ok(scale.restore(method.draw(
                    (learned.as_ref(), None),
                    &calibration,
                    rows.clone(),
                    &mut random,
                )?))
            };
            (0..count)
                .take_while(|_| !job.watch.stopped())
                .map(draw)
                .collect()
        };
        Ok(job.placer.run(Purpose::Result, workload, draws)?.0)
    }

    /// Each draw is the fill plus a departure of the validated deviation. Departures come from refits of an
    /// autoregression, and so move together in time and across the columns, as the errors do.
    fn draw_series(
        &self,
        input: (&Wide, &Arranged),
        report: &Report<CompletionParams>,
        [fills, deviations]: [Array2<f64>; 2],
        count: usize,
    ) -> Result<Vec<Array2<f64>>> {
        let (arranged, seen) = (input.1, &input.1.seen);
        let builder = self.named(
            input,
            CompletionParams {
                time_mode: arranged.time_mode(),
                ..best_of(report, Penalty::OF_SERIES)
            },
        )?;
        let (job, summary, _) = builder.begin(seen)?;
        let recipe = unvalidated(&job, builder.target(seen, &summary), &builder.params)?
            .choice
            .recipe;
        let (standardiser, cells) = (
            Standardiser::fit(seen, &recipe.params.preparation()),
            Vec::from_iter(arranged.cells()),
        );
        let input = Completing {
            seen,
            standardiser: &standardiser,
            recipe: &recipe,
            start: None,
            learned: None,
            seed: job.seed,
            is_interrupted: &|| false,
        };
        let (indexer, is_gap) = (Indexer::new(seen.shape()), arranged.matrix().is_nan());
        let cells = Array2::from_shape_vec(fills.dim(), cells).expect("the shape is the array's");
        let departures = |engine: &Engine| {
            let (mut path, stopping) = (
                input.open(engine)?,
                recipe.method().stopping(&recipe, seen.cell_count()),
            );
            path.solve(
                Units::new(&recipe, input.extent()).lambda(),
                &Limits {
                    stopping,
                    stage: Stage::Validating,
                    watch: &job.watch,
                },
            )?;
            let (spreads, mut random, mut all) =
                (path.deviations()?, generator(job.seed, 9), Vec::new());
            while all.len() < count
                && !job.watch.poll(Stage::Validating)
                && let Some(departure) = path.departure(random.random())?
            {
                all.push(cells.mapv(|cell| {
                    if spreads[cell] > 0.0 {
                        departure[cell] / spreads[cell]
                    } else {
                        0.0
                    }
                }));
            }
            Ok(all)
        };
        let workload = recipe
            .workload(seen.shape(), summary.count, Purpose::Result)
            .times(1.0 + count as f64 / 2.0);
        let mut draws = job.placer.run(Purpose::Result, workload, departures)?.0;
        // The spreads come from a few draws, whose noise inflates the ratios.
        let size = |at: usize| {
            let entries = draws
                .iter()
                .flat_map(|draw| draw.column(at).into_iter().zip(is_gap.column(at)));
            Moments::from_iter(entries.filter(|entry| *entry.1).map(|entry| *entry.0))
                .root_mean_square()
                .max(1.0)
        };
        let deviations = deviations / ndarray::Array1::from_iter((0..fills.ncols()).map(size));
        for draw in &mut draws {
            Zip::from(draw)
                .and(&fills)
                .and(&deviations)
                .and(&cells)
                .for_each(|draw, fill, deviation, &cell| {
                    let [low, high] = standardiser.range(&indexer, cell);
                    *draw = num_traits::clamp(fill + *draw * deviation, low, high);
                });
        }
        Ok(draws)
    }
}
