//! Fits an imputer, and calibrates its intervals.

use std::time::Instant;

use ndarray::{ArrayView2, Zip, s};
use rand::RngExt;

use super::builder::Completion;
use super::filler::Filler;
use crate::api::imputer::{Imputer, Spread};
use crate::backend::Phase;
use crate::data::{Center, Layout, Observations, Summary, generator};
use crate::error::{Error, Result};
use crate::select::Job;
use crate::select::completion::{Plan, Target};
use crate::solver::Stage;
use crate::table::{Inference, Wide};

/// Each fold hides this share of the entries of up to `MOST_ROWS` rows, until there are `ENOUGH` errors.
const HIDDEN: f64 = 0.1;
const MOST_ROWS: usize = 5000;
const MOST_FOLDS: usize = 8;
const ENOUGH: usize = 2000;

impl Completion {
    /// Learns to fill rows like these, each on its own. NaN is missing, and nothing need be. `auto`
    /// keeps to the methods that can do so, and a column's bounds go by its number.
    ///
    /// # Errors
    /// As for [`Completion::fit`], and if a setting would tie a row to its place or to other rows.
    pub fn fit_imputer(&self, rows: ArrayView2<f64>) -> Result<Imputer> {
        let add = |table: Wide<'static>, at: usize| {
            table.numbers(&at.to_string(), rows.column(at).iter().copied())
        };
        self.learn_rows(&(0..rows.ncols()).fold(Wide::new(), add), true)
    }

    /// As [`Completion::fit_imputer`], for a table whose columns have [kinds](crate::Kind), text among
    /// them. Its rows count as independent. [`Imputer::numbered`] prepares new ones.
    ///
    /// # Errors
    /// As for [`Completion::fit_imputer`], and if the table names a time or an index.
    pub fn fit_table_imputer(&self, table: &Wide) -> Result<Imputer> {
        self.learn_rows(table, false)
    }

    fn learn_rows(&self, table: &Wide, is_array: bool) -> Result<Imputer> {
        let (started, plain) = (
            Instant::now(),
            Self {
                interval: None,
                denoise: false,
                start: None,
                ..self.clone()
            },
        );
        let inference = plain.inference(table)?;
        let arranged = table.arrange(Inference {
            by_row: true,
            is_real: is_array || inference.is_real,
            recorded: inference
                .recorded
                .filter(|schema| schema.layout == Layout::Rows),
            ..inference
        })?;
        if arranged.schema().layout != Layout::Rows {
            return Err(Error::data(
                "an imputer fills each row on its own, so its table has no time or index",
            ));
        }
        let (mut builder, _) = plain.for_table(table, &arranged)?;
        builder.params.center.get_or_insert(Center::Mean);
        builder.params.scale_by.get_or_insert(1);
        for params in builder.params.parts().iter().map(|part| &part.params) {
            let is_placed = params.center == Some(Center::Effects)
                || params.period.is_some()
                || params.scale_by != Some(1);
            if is_placed
                || params.robust
                || params
                    .penalty
                    .method()
                    .is_some_and(|method| !method.fills_slices_alone())
            {
                return Err(Error::data(
                    "an imputer fills each row on its own: it takes the penalty auto, gaussian or none, scaled by column, and no effects, period or robust fit",
                ));
            }
        }
        let seen = &arranged.seen;
        let (job, summary, _) = builder.begin(seen)?;
        let target = Target {
            by_slice: true,
            ..builder.target(seen, &summary)
        };
        let plan = builder.plan(&job, target)?;
        let mut imputer = builder.imputer(&job, &plan, seen, Stage::Fitting)?;
        imputer.report = builder.report(target, &plan, imputer.report);
        imputer.scores = job.placer.time(Phase::Validate, || {
            builder.held_out_scores(&job, &plan, arranged.matrix().view(), seen)
        })?;
        imputer.columns = arranged.imputed();
        imputer
            .report
            .warnings
            .splice(0..0, arranged.warnings().iter().cloned());
        imputer.report.params.schema = Some(Box::new(arranged.schema().clone()));
        imputer.report.stamp(&job, started);
        Ok(imputer)
    }

    fn imputer(
        &self,
        job: &Job,
        plan: &Plan,
        seen: &Observations,
        stage: Stage,
    ) -> Result<Imputer> {
        let filler = Filler {
            keeps_parts: true,
            ..self.filler(job, plan, stage)
        };
        let filled = filler.fill::<f32>(seen, &Summary::of(seen)?, None)?;
        Ok(Imputer {
            parts: filled.learned,
            scores: Vec::new(),
            columns: Vec::new(),
            report: filled.report,
        })
    }

    /// The sorted held-out values of `|error| / deviation`, for split conformal intervals.
    fn held_out_scores(
        &self,
        job: &Job,
        plan: &Plan,
        rows: ArrayView2<f64>,
        like: &Observations,
    ) -> Result<Vec<f64>> {
        let rows = rows.slice(s![..;rows.nrows().div_ceil(MOST_ROWS), ..]);
        let (mut random, mut scores) = (generator(job.seed, 7), Vec::new());
        let mut draws = rows.mapv(|_| (random.random::<f64>() / HIDDEN) as usize);
        // Intervals are of numbers, so indicators are never hidden.
        for (variable, mut draws) in like.variables().iter().zip(draws.columns_mut()) {
            if variable.category.is_some() {
                draws.fill(MOST_FOLDS);
            }
        }
        for fold in 0..MOST_FOLDS {
            let kept = Zip::from(rows)
                .and(&draws)
                .map_collect(|&value, &draw| if draw == fold { f64::NAN } else { value });
            if scores.len() >= ENOUGH
                || job.watch.was_interrupted()
                || kept.iter().all(|value| value.is_nan())
            {
                break;
            }
            let mut seen = Observations::from_array(kept.view());
            seen.axes = like.axes.clone();
            let imputer = self.imputer(job, plan, &seen, Stage::Validating)?;
            let Spread { fills, deviations } =
                imputer.spread(&job.placer.cpu(), kept.view(), true)?;
            let errors = imputer.forward(imputer.leader(), rows)
                - imputer.forward(imputer.leader(), fills.view());
            Zip::from(&errors)
                .and(&deviations)
                .and(&draws)
                .for_each(|error, deviation, &draw| {
                    scores.extend(
                        Some((error / deviation).abs())
                            .filter(|score| draw == fold && score.is_finite()),
                    );
                });
        }
        scores.sort_by(f64::total_cmp);
        Ok(scores
            .iter()
            .copied()
            .step_by(scores.len() / (2 * ENOUGH) + 1)
            .collect())
    }
}
