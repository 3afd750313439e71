//! Tensor completion.

mod adapting;
mod builder;
mod factoring;
mod filler;
mod imputations;
mod imputing;
mod learning;
mod repair;
mod table;

use std::time::Instant;

use ndarray::{ArrayD, ArrayView, ArrayView2, Dimension};

pub use self::builder::Completion;
pub(crate) use self::filler::LearnedPart;
use self::filler::{Filled, Filler};
use super::{Completed, DeviceArray, DeviceCompleted, Predicted, Report};
use crate::backend::{Engine, Phase, Precision};
use crate::data::{Indexer, Observations, Real, Screened, Summary, format_shape};
use crate::error::{Error, Result, require_probability};
use crate::model::completion::{CompletionParams, admit_dense};
use crate::select::Job;
use crate::select::completion::{self as select, Plan, Target};
use crate::select::intervals::{Calibration, Filling};
use crate::solver::{Stage, Status};

impl Completion {
    /// Fills in the NaN entries of an array.
    ///
    /// # Errors
    /// If a setting is out of range, nothing is observed, an observation is infinite, the job is too
    /// large for the machine, or a GPU that was asked for fails.
    pub fn fit<T: Real, D: Dimension>(&self, values: ArrayView<T, D>) -> Result<Completed<T>> {
        self.fit_observations(&Observations::from_array(values))
    }

    /// As [`Completion::fit`], from and to an array on a device. The fit runs there, whatever
    /// [`Completion::device`] says. Checking and scaling are the host's work, so the tensor passes through
    /// its memory each way.
    ///
    /// # Errors
    /// As for [`Completion::fit`].
    pub fn fit_on_device<T: Real>(&self, values: &DeviceArray<T>) -> Result<DeviceCompleted<T>> {
        let there = self.clone().device(&values.device());
        there.fit(values.to_array()?.view())?.send(&values.engine)
    }

    /// Fills in a masked array or a list of cells.
    ///
    /// # Errors
    /// As for [`Completion::fit`].
    pub fn fit_observations<T: Real>(&self, seen: &Observations) -> Result<Completed<T>> {
        let started = Instant::now();
        seen.check_shape()?;
        // Even a factored fit ends as a dense array here, so refuse before validating.
        admit_dense(&Engine::Cpu32, seen.shape(), 2, 0.0)?;
        let (job, summary, screened) = self.begin(seen)?;
        let seen = screened.seen.as_ref().unwrap_or(seen);
        let target = self.target(seen, &summary);
        let plan = self.plan(&job, target)?;
        let mut filled = self
            .filler(&job, &plan, Stage::Fitting)
            .fill::<T>(seen, &summary, None)?;
        let mut report = self.report(target, &plan, filled.report.clone());
        report.warnings.splice(0..0, screened.warnings);

        let bounds = self
            .calibrate(&job, target, &plan, &mut report, true)?
            .map(|calibration| {
                let mut wanted: Vec<bool> = (0..seen.cell_count())
                    .map(|cell| !seen.is_never(cell))
                    .collect();
                if !self.denoise && !self.params.robust {
                    seen.visit(0..wanted.len(), |cell, _| wanted[cell] = false);
                }
                let cells: Vec<usize> = (0..wanted.len()).filter(|&cell| wanted[cell]).collect();
                calibration
                    .bounds(&cells, &filled.at(&cells))
                    .map(|bounds| {
                        let mut all = filled.values.clone();
                        cells
                            .iter()
                            .zip(bounds)
                            .for_each(|(&cell, bound)| all[cell] = T::of(bound));
                        all
                    })
            });
        let array = |mut values: Vec<T>| {
            let never = values
                .iter_mut()
                .zip(seen.never.iter().flatten())
                .filter(|cell| *cell.1);
            never.for_each(|(value, _)| *value = T::nan());
            ArrayD::from_shape_vec(seen.shape(), values).expect("the shape is the array's")
        };
        let with_wild = |mut values: Vec<T>| {
            let wild = screened.wild.iter();
            wild.for_each(|&(cell, value)| values[cell] = T::of(value));
            array(values)
        };
        let outliers = filled.outliers.take().map(|listed| {
            let mut outliers = vec![T::zero(); seen.cell_count()];
            listed
                .into_iter()
                .for_each(|(cell, outlier)| outliers[cell] = T::of(outlier));
            array(outliers)
        });
        report.stamp(&job, started);
        Ok(Completed {
            array: with_wild(filled.values),
            outliers,
            coded: screened.coded,
            codes: screened.codes,
            bounds: bounds.map(|bounds| bounds.map(with_wild)),
            report,
        })
    }

    /// The fitted values at the rows of `indices`. Where few of the cells are observed, or the dense
    /// tensor would not fit in memory, `auto` keeps to methods that never form it.
    ///
    /// # Errors
    /// As for [`Completion::fit`], and if an index is outside the shape.
    pub fn predict(&self, seen: &Observations, indices: ArrayView2<usize>) -> Result<Predicted> {
        let (started, builder) = (Instant::now(), self.clone().denoise(true));
        let cells = Indexer::new(seen.shape()).cells(indices)?;
        let (job, summary, screened) = self.begin(seen)?;
        let seen = screened.seen.as_ref().unwrap_or(seen);
        let target = Target {
            wanted: Some(&cells),
            denoise: false,
            ..self.target(seen, &summary)
        };
        let plan = builder.plan(&job, target)?;
        let dense = plan
            .parts
            .iter()
            .any(|(_, recipe)| recipe.method().is_dense());
        let filled = builder.filler(&job, &plan, Stage::Fitting).fill::<f64>(
            seen,
            &summary,
            (!dense).then_some(&cells),
        )?;
        let mut report = builder.report(target, &plan, filled.report.clone());
        report.warnings.splice(0..0, screened.warnings);
        let filling = filled.at(&cells);
        let bounds = builder
            .calibrate(&job, target, &plan, &mut report, dense)?
            .map(|calibration| calibration.bounds(&cells, &filling));
        let array = |values: Vec<f64>| {
            let kept = |(value, &cell)| if seen.is_never(cell) { f64::NAN } else { value };
            values.into_iter().zip(&cells).map(kept).collect()
        };
        report.stamp(&job, started);
        Ok(Predicted {
            values: array(filling.values),
            bounds: bounds.map(|bounds| bounds.map(array)),
            report,
        })
    }

    /// Checks what can be checked without the model's settings, and takes out codes and wild values.
    fn begin<'a>(&self, seen: &Observations<'a>) -> Result<(Job, Summary, Screened<'a>)> {
        let job = Job {
            effort: self.effort,
            ..self.control.job(Precision::F32)?
        };
        require_probability("interval", self.interval)?;
        for (name, is_given) in [
            ("repair", self.repairs),
            ("imputations", self.imputations.is_some()),
        ] {
            if is_given {
                return Err(Error::argument(
                    name,
                    "given",
                    "left out, unless a table with a column for each variable is filled",
                ));
            }
        }
        let (summary, screened) = self.screen(seen, self.denoise || self.params.robust)?;
        if let Some(start) = self
            .start
            .as_ref()
            .filter(|start| start.shape() != seen.shape())
        {
            return Err(Error::argument(
                "warm start",
                format!("of shape {}", format_shape(start.shape())),
                format!("of the data's, {}", format_shape(seen.shape())),
            ));
        }
        Ok((job, summary, screened))
    }

    /// Takes out codes and wild values, and sums up the rest.
    fn screen<'a>(
        &self,
        seen: &Observations<'a>,
        keeps_wild: bool,
    ) -> Result<(Summary, Screened<'a>)> {
        let summary = Summary::of(seen)?;
        let screened = match self.is_real {
            true => Screened::default(),
            false => Screened::of(seen, &summary, keeps_wild),
        };
        let summary = screened.seen.as_ref().map_or(Ok(summary), Summary::of)?;
        Ok((summary, screened))
    }

    /// The default target, which is every missing cell.
    fn target<'a>(&self, seen: &'a Observations<'a>, summary: &'a Summary) -> Target<'a> {
        Target {
            seen,
            summary,
            wanted: None,
            denoise: self.denoise,
            by_slice: false,
            later: None,
        }
    }

    /// Checks the settings, and chooses what was left out.
    fn plan(&self, job: &Job, target: Target) -> Result<Plan> {
        if !self.learned.is_empty() {
            return Ok(Plan::given(&self.params));
        }
        let (Target { seen, summary, .. }, mut given) = (target, self.settled()?);
        let bounded = given.bounds.is_some() || given.at_least.or(given.at_most).is_some();
        given.schema = None;
        given.split_open_bounds();
        given.check(seen)?;
        let never = seen.never.iter().flatten().filter(|&&never| never).count();
        let is_whole = summary.count + never == seen.cell_count() && !seen.has_repeats();
        let plain = select::for_whole_tensor(&given, seen.shape()).filter(|_| {
            is_whole
                && !target.by_slice
                && target.later.is_none()
                && (given.robust || !self.denoise)
        });
        let choose = || select::plan(job, target, &plain.unwrap_or(given), bounded);
        job.placer.time(Phase::Validate, choose)
    }

    fn filler<'a>(&'a self, job: &'a Job, plan: &'a Plan, stage: Stage) -> Filler<'a> {
        Filler {
            completion: self,
            job,
            plan,
            stage,
            keeps_parts: false,
            given: &self.learned,
        }
    }

    /// The final fit's report, with the evidence for its settings and warnings about the data.
    fn report(
        &self,
        target: Target,
        plan: &Plan,
        fitted: Report<CompletionParams>,
    ) -> Report<CompletionParams> {
        let mut report = fitted.with_evidence(&plan.choice);
        report.expected_errors = plan.expected_errors.clone();
        // Mixed units need no warning if `auto` has tried scaling, or if CP's loadings absorb the scales.
        let params = &report.params;
        let scaled = params.scale_by.is_some()
            || params.transform.is_some()
            || params.natural_bounds
            || report.soundness.is_some()
            || (self.params.penalty.method().is_none() && target.seen.column_mode().is_some())
            || !plan.choice.baselines.is_empty();
        report_sides(target.seen, &mut report);
        // A saved model needs no observation of a column to fill it.
        if self.learned.is_empty() {
            report
                .warnings
                .splice(0..0, target.summary.warnings(target.seen, scaled));
        }
        report
    }

    /// Calibrates the interval, if one was asked for. It also measures the expected error, if `auto` has not.
    fn calibrate<'a>(
        &self,
        job: &Job,
        target: Target<'a>,
        plan: &Plan,
        report: &mut Report<CompletionParams>,
        dense: bool,
    ) -> Result<Option<Calibration<'a>>> {
        let Some(level) = self.interval else {
            return Ok(None);
        };
        let fill = |seen: &Observations, summary: &Summary, cells: &[usize]| -> Result<Filling> {
            let filled: Filled<f64> = self.filler(job, plan, Stage::Validating).fill(
                seen,
                summary,
                (!dense).then_some(cells),
            )?;
            Ok(filled.at(cells))
        };
        let calibration = match job.watch.was_interrupted() {
            true => None,
            false => job.placer.time(Phase::Validate, || {
                Calibration::of(job, target, &report.params, level, fill)
            })?,
        };
        match &calibration {
            Some(calibration) if report.expected_errors.is_none() => {
                (report.expected_error, report.expected_errors) = (
                    Some(calibration.expected_error),
                    Some(calibration.expected_errors.clone()),
                );
            }
            Some(_) => {}
            None => {
                report.status = Status::Interrupted;
                report
                    .warnings
                    .push("there is no interval, since the job was interrupted".into());
            }
        }
        Ok(calibration)
    }
}

/// Says which side features the fit followed, and warns if it could not follow those that were named.
fn report_sides(seen: &Observations, report: &mut Report<CompletionParams>) {
    let is_followed = report
        .params
        .parts()
        .iter()
        .any(|part| part.params.follows_sides());
    for (mode, axis) in seen.axes.iter().enumerate() {
        for side in &axis.sides {
            let (name, count) = (seen.mode_name(mode), side.features.rows.ncols());
            if is_followed {
                let source = if side.is_named {
                    ""
                } else {
                    ", from the columns that are constant within its labels"
                };
                report
                    .notes
                    .push(format!("side features of {name}: {count}{source}"));
                report.warnings.extend_from_slice(&side.warnings);
            } else if side.is_named {
                report.warnings.push(format!("the side features of {name} were not used: only the draws of cp follow them, and only where that validates"));
            }
        }
    }
}
