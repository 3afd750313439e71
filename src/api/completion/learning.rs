//! Fits a table by the methods whose parameters can fill other rows.

use std::time::Instant;

use super::builder::Completion;
use super::filler::{Filler, LearnedPart};
use crate::api::{Report, TableModel};
use crate::data::{Center, Layout};
use crate::error::{Error, Result};
use crate::model::completion::{CompletionParams, Penalty};
use crate::select::Job;
use crate::select::completion::{Target, unvalidated};
use crate::solver::Stage;
use crate::table::{Arranged, Inference, Wide};

pub(super) struct Learnt {
    pub job: Job,
    pub parts: Vec<LearnedPart>,
    pub report: Report<CompletionParams>,
}

impl Completion {
    /// Learns to fill other tables of the same columns, such as tomorrow's. Series keep their time and index, and in
    /// any other table each row stands alone. `auto` keeps to the methods that can be saved.
    ///
    /// # Errors
    /// As for [`Completion::fit_table`], and if a setting would tie the model to these rows or times.
    pub fn fit_table_model(&self, table: &Wide) -> Result<TableModel> {
        let (started, plain) = (Instant::now(), self.for_learning());
        let inference = plain.inference(table)?;
        let mut arranged = table.arrange(inference)?;
        let rows = arranged.without_groups(table);
        let faults = if self.repairs {
            plain.faults(table, &arranged)?
        } else {
            Vec::new()
        };
        let faults = Vec::from_iter(faults.iter().map(|fault| fault.0));
        let table = if arranged.time_mode().is_some() {
            table
        } else {
            &rows
        };
        if arranged.time_mode().is_none() {
            arranged = plain.in_rows(table, false, &faults)?;
        } else if !faults.is_empty() {
            arranged = table.arrange(Inference {
                faults: &faults,
                ..inference
            })?;
        }
        let Learnt {
            job,
            parts,
            mut report,
        } = plain.learn(table, &arranged)?;
        // A model is of its own series, unless every part treats them alike.
        let column_mode = arranged.seen.column_mode();
        let pools = |(part, (_, learned)): (crate::Part, &LearnedPart)| {
            let CompletionParams {
                subject_mode,
                period,
                scale_by,
                bounds_by,
                ..
            } = part.params;
            (learned.is_none() || subject_mode == Some(0))
                && period.is_none()
                && scale_by
                    .or(bounds_by)
                    .is_none_or(|mode| Some(mode) == column_mode)
        };
        let is_pooled = arranged.schema().index.len() == 1
            && report.params.parts().into_iter().zip(&parts).all(pools);
        plain.record(
            table,
            &arranged,
            arranged.schema().clone(),
            &mut report.params,
        )?;
        report.stamp(&job, started);
        Ok(TableModel {
            remembered: arranged.remembered(table, !is_pooled),
            parts: parts.into(),
            report,
        })
    }

    /// A copy without the settings that concern one table's fills.
    pub(super) fn for_learning(&self) -> Self {
        Self {
            interval: None,
            denoise: false,
            start: None,
            repairs: false,
            imputations: None,
            ..self.clone()
        }
    }

    /// The table as rows that each stand alone.
    pub(super) fn in_rows(
        &self,
        table: &Wide,
        is_array: bool,
        faults: &[[usize; 2]],
    ) -> Result<Arranged> {
        let inference = self.inference(table)?;
        let arranged = table.arrange(Inference {
            by_row: true,
            faults,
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
        Ok(arranged)
    }

    pub(super) fn learn(&self, table: &Wide, arranged: &Arranged) -> Result<Learnt> {
        let ((mut builder, _), seen, later) = (
            self.for_table(table, arranged)?,
            &arranged.seen,
            arranged.time_mode(),
        );
        builder.params.center.get_or_insert(Center::Mean);
        builder.params.scale_by = builder.params.scale_by.or(seen.column_mode());
        let (job, summary, _) = builder.begin(seen)?;
        let target = Target {
            by_slice: later.is_none(),
            later,
            ..builder.target(seen, &summary)
        };
        let stands_alone = |params: &CompletionParams| {
            params.center != Some(Center::Effects)
                && params.period.is_none()
                && params.time_mode.is_none()
                && params.scale_by == Some(1)
                && params
                    .penalty
                    .method()
                    .is_none_or(|method| method.fills_slices_alone())
        };
        for params in builder.params.parts().iter().map(|part| &part.params) {
            if later.is_none() && (params.robust || !stands_alone(params)) {
                return Err(Error::data(
                    "an imputer fills each row on its own: it takes the penalty auto, gaussian, network or none, scaled by column, and no effects, period or robust fit",
                ));
            } else if params.robust || !target.carries_over(params) {
                return Err(Error::data(
                    "a saved model of series takes the penalty auto, autoregressive, network, smooth or none, or for one series gaussian; and no effects, robust fit or period but the calendar's",
                ));
            }
        }
        let mut plan = builder.plan(&job, target)?;
        let has_distribution = plan
            .parts
            .iter()
            .any(|part| part.1.params.penalty == Penalty::OF_ROWS);
        // Draws need a distribution, even where it has no share in the fills.
        if later.is_none()
            && !has_distribution
            && builder.params.penalty.method().is_none()
            && builder.params.admits(Penalty::OF_ROWS).is_ok()
        {
            let natural_bounds = plan.choice.recipe.params.natural_bounds;
            let mut params = CompletionParams {
                penalty: Penalty::OF_ROWS,
                natural_bounds,
                schema: None,
                ..builder.params.clone()
            };
            params.split_open_bounds();
            let spare = unvalidated(&job, target, &params)?.parts;
            plan.parts.extend(spare.into_iter().map(|(part, recipe)| {
                (
                    crate::Part {
                        weight: 0.0,
                        ..part
                    },
                    recipe,
                )
            }));
        }
        let filled = Filler {
            keeps_parts: true,
            ..builder.filler(&job, &plan, Stage::Fitting)
        }
        .fill::<f32>(seen, &summary, None)?;
        let mut report = builder.report(target, &plan, filled.report);
        report
            .warnings
            .splice(0..0, arranged.warnings().iter().cloned());
        Ok(Learnt {
            job,
            parts: filled.learned,
            report,
        })
    }
}
