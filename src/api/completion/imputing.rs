//! Fits an imputer, and calibrates its intervals.

use std::time::Instant;

use ndarray::{ArrayView2, Zip, s};
use rand::RngExt;

use super::builder::Completion;
use super::filler::Filler;
use crate::api::imputer::{Imputer, Spread};
use crate::backend::Phase;
use crate::data::{Center, Observations, Role, Summary, Variable, generator};
use crate::error::{Error, Result};
use crate::select::Job;
use crate::select::completion::{Plan, Target};
use crate::solver::Stage;

/// Each fold hides this share of the entries of up to `MOST_ROWS` rows, until there are `ENOUGH` errors.
const HIDDEN: f64 = 0.1;
const MOST_ROWS: usize = 5000;
const MOST_FOLDS: usize = 8;
const ENOUGH: usize = 2000;

fn as_rows(values: ArrayView2<'_, f64>) -> Observations<'_> {
    let variable = |at: usize| Variable {
        name: at.to_string(),
        is_auxiliary: false,
    };
    let mut seen = Observations::from_array(values);
    seen.axes[0].role = Role::Rows;
    seen.axes[1].role = Role::Columns((0..values.ncols()).map(variable).collect());
    seen
}

impl Completion {
    /// Learns to fill rows like these, each on its own. NaN is missing, and nothing need be. `auto`
    /// keeps to the methods that can do so, and a column's bounds go by its number.
    ///
    /// # Errors
    /// As for [`Completion::fit`], and if a setting would tie a row to its place or to other rows.
    pub fn fit_imputer(&self, rows: ArrayView2<f64>) -> Result<Imputer> {
        let (started, mut builder) = (
            Instant::now(),
            Self {
                interval: None,
                denoise: false,
                start: None,
                ..self.clone()
            },
        );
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
        let seen = as_rows(rows.view());
        let (job, summary) = builder.begin(&seen)?;
        let target = Target {
            by_slice: true,
            ..builder.target(&seen, &summary)
        };
        let plan = builder.plan(&job, target)?;
        let mut imputer = builder.imputer(&job, &plan, &seen, Stage::Fitting)?;
        imputer.report = builder.report(target, &plan, imputer.report);
        imputer.scores = job.placer.time(Phase::Validate, || {
            builder.held_out_scores(&job, &plan, rows)
        })?;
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
            report: filled.report,
        })
    }

    /// The sorted held-out values of `|error| / deviation`, for split conformal intervals.
    fn held_out_scores(&self, job: &Job, plan: &Plan, rows: ArrayView2<f64>) -> Result<Vec<f64>> {
        let rows = rows.slice(s![..;rows.nrows().div_ceil(MOST_ROWS), ..]);
        let (mut random, mut scores) = (generator(job.seed, 7), Vec::new());
        let draws = rows.mapv(|_| (random.random::<f64>() / HIDDEN) as usize);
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
            let imputer = self.imputer(job, plan, &as_rows(kept.view()), Stage::Validating)?;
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
