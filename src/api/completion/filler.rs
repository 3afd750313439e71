//! Fits each part of a plan, and blends them.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::builder::Completion;
use crate::api::Report;
use crate::api::completed::Misfit;
use crate::backend::{Phase, Purpose};
use crate::data::{
    Floats, GapKind, GapMap, Indexer, Moments, Observations, Real, Standardiser, Summary,
};
use crate::error::Result;
use crate::io::container::damaged;
use crate::model::Decomposition;
use crate::model::completion::{
    Completing, CompletionParams, CompletionPath, CompletionRecipe, Estimate, Learned, Part,
    PartWeights, Units,
};
use crate::select::Job;
use crate::select::completion::Plan;
use crate::select::intervals::Filling;
use crate::solver::{Limits, Stage, Status, Stopping};

/// How long an interrupted job may go on, to fit the best that it has found.
const GRACE_PERIOD: Duration = Duration::from_millis(1000);
/// An interrupted fit is dropped for an alternative if it ran under this share of its usual iterations.
const LEAST_PROGRESS: f64 = 0.5;
/// A fit has diverged if its residual grew this many times, or a fill is this many ranges from the mean.
const DIVERGED: f64 = 10.0;
/// Tolerances suit data whose deviation is at least this share of its size.
const USUAL_CONTRAST: f64 = 0.2;
/// The fits that calibrate an interval use no tighter tolerance and no more iterations than this.
const CALIBRATING: Stopping = Stopping::new(1e-3, 200);

#[derive(Clone, Copy)]
pub(super) struct Filler<'a> {
    pub completion: &'a Completion,
    pub job: &'a Job,
    pub plan: &'a Plan,
    pub stage: Stage,
    /// Whether what each part learns is wanted.
    pub keeps_parts: bool,
    /// What the plan's parts have learned already, and are to fill by.
    pub given: &'a [LearnedPart],
}

/// A part's scaling, and its parameters if its method has any.
pub(crate) type LearnedPart = (Standardiser, Option<Learned>);

/// The result of a fit or a blend, in the data's units.
pub(super) struct Filled<T> {
    /// The values of the cells that were asked for, or else of every cell.
    pub values: Vec<T>,
    is_whole: bool,
    /// For a blend whose intervals are wanted, the weighted variance of its parts.
    variances: Vec<f32>,
    /// For intervals, each cell's deviation under the heaviest part that has any.
    deviations: Vec<f32>,
    /// They are empty unless they were wanted.
    pub learned: Vec<LearnedPart>,
    /// For a robust fit, the cells that had something taken out, with how much.
    pub outliers: Option<Vec<(usize, f64)>>,
    pub factored: Option<(Arc<Decomposition>, Standardiser)>,
    pub report: Report<CompletionParams>,
}

impl<T: Real> Filled<T> {
    /// Whether the solver's residual grew, or a fill lies far outside its column's observations.
    fn has_diverged(
        &self,
        seen: &Observations,
        summary: &Summary,
        cells: Option<&[usize]>,
    ) -> bool {
        let residuals = || self.report.history.iter().map(|step| step.primal);
        let grew = residuals().next().zip(residuals().next_back());
        let grew = grew.is_some_and(|(first, last)| last > DIVERGED * first.max(1.0));
        let (indexer, mode) = (Indexer::new(seen.shape()), seen.column_mode());
        let reach = |slice: &Moments| {
            (
                slice.mean(),
                DIVERGED * (slice.greatest() - slice.least()) * f64::from(slice.deviation() > 0.0),
            )
        };
        let slices = Vec::from_iter(summary.by_slice(mode).iter().map(reach));
        let is_far = |(at, value): (usize, &T)| {
            let (mean, reach) = slices[indexer.slice(cells.map_or(at, |cells| cells[at]), mode)];
            reach > 0.0 && (value.wide() - mean).abs() > reach
        };
        grew || self.values.iter().enumerate().any(is_far)
    }

    /// Unless every cell was filled, these must be the cells that were asked for.
    pub fn at(&self, cells: &[usize]) -> Filling {
        let places = || {
            cells
                .iter()
                .enumerate()
                .map(|(at, &cell)| if self.is_whole { cell } else { at })
        };
        Filling {
            values: places().map(|at| self.values[at].wide()).collect(),
            disagreement: places()
                .filter_map(|at| Some(self.variances.get(at)?.sqrt()))
                .collect(),
            deviations: places()
                .filter_map(|at| self.deviations.get(at).copied())
                .collect(),
            whole: self
                .is_whole
                .then(|| self.values.iter().map(|value| value.wide()).collect()),
        }
    }
}

/// A solve's result, in the solver's units.
enum Solved {
    Whole(Estimate),
    /// The data's terms of the objective, and the values at the cells asked for.
    Listed(Misfit, Vec<f64>),
}

impl Filler<'_> {
    /// Fills the `cells`, which only methods that are not dense can do, or else the whole tensor.
    pub fn fill<T: Real>(
        &self,
        seen: &Observations,
        summary: &Summary,
        cells: Option<&[usize]>,
    ) -> Result<Filled<T>> {
        let (watch, parts, is_final) = (
            &self.job.watch,
            &self.plan.parts,
            self.stage == Stage::Fitting,
        );
        let quick = self
            .plan
            .quick
            .as_ref()
            .filter(|_| is_final && !watch.was_interrupted());
        if is_final && watch.was_interrupted() {
            watch.grant_grace_period(GRACE_PERIOD);
        }
        let stopped_too_early = |filled: &Filled<T>, recipe: &CompletionRecipe| {
            let usual = recipe
                .method()
                .cost(recipe, seen.shape(), summary.count)
                .iterations;
            filled.report.status == Status::Interrupted
                && (filled.report.iterations as f64) < LEAST_PROGRESS * usual
        };
        let mut blend = self.part::<T>(seen, summary, &parts[0].1, cells)?;
        if let Some(quick) = quick.filter(|_| stopped_too_early(&blend, &parts[0].1)) {
            watch.grant_grace_period(GRACE_PERIOD);
            return self.part(seen, summary, quick, cells);
        }

        // A fit that was asked for by name is the user's to judge.
        let may_drop = (parts.len() > 1 || self.plan.quick.is_some()) && self.given.is_empty();
        let (mut rest, mut heaviest, mut dropped) = (parts[1..].iter(), &parts[0].0, Vec::new());
        while may_drop && blend.has_diverged(seen, summary, cells) {
            let (part, recipe) = match (rest.next(), &self.plan.quick) {
                (Some((part, recipe)), _) => (part, recipe),
                (None, Some(quick)) if quick.params.penalty != blend.report.params.penalty => {
                    (heaviest, quick)
                }
                (None, _) => break,
            };
            dropped.push(blend.report.params.penalty);
            (blend, heaviest) = (self.part(seen, summary, recipe, cells)?, part);
        }

        let gaps = parts
            .iter()
            .any(|(part, _)| !part.except.is_empty())
            .then(|| GapMap::of(seen, summary))
            .transpose()?;
        let mut weights = vec![PartWeights::new(heaviest, seen.shape())];
        let mut fitted = vec![Part {
            params: blend.report.params.clone(),
            ..heaviest.clone()
        }];
        for (part, recipe) in rest.take_while(|_| !watch.stopped()) {
            let next = self.part::<T>(seen, summary, recipe, cells)?;
            if stopped_too_early(&next, recipe) {
                break;
            } else if may_drop && next.has_diverged(seen, summary, cells) {
                dropped.push(recipe.params.penalty);
                continue;
            }
            let at = weights.len();
            weights.push(PartWeights::new(part, seen.shape()));
            if self.completion.interval.is_some() {
                blend.variances.resize(blend.values.len(), 0.0);
            }
            // A running mean leaves alone what the parts agree on, such as the observations.
            for (place, (mean, value)) in blend.values.iter_mut().zip(&next.values).enumerate() {
                let cell = cells.map_or(place, |cells| cells[place]);
                let kind = gaps
                    .as_ref()
                    .map_or(GapKind::Scattered, |gaps| gaps.kind(cell));
                let so_far: f64 = weights.iter().map(|weights| weights.at(cell, kind)).sum();
                let (share, distance) = (
                    weights[at].at(cell, kind) / so_far.max(f64::MIN_POSITIVE),
                    value.wide() - mean.wide(),
                );
                *mean = T::of(mean.wide() + share * distance);
                if let Some(variance) = blend.variances.get_mut(place) {
                    *variance = ((1.0 - share)
                        * (f64::from(*variance) + share * distance * distance))
                        as f32;
                }
            }
            fitted.push(Part {
                params: next.report.params.clone(),
                ..part.clone()
            });
            if blend.deviations.is_empty() {
                blend.deviations = next.deviations;
            }
            blend.learned.extend(next.learned);
            blend.report.absorb(next.report);
        }
        let note = |penalty| format!("a fit of {penalty} was dropped, since it diverged");
        blend.report.warnings.extend(dropped.iter().map(note));
        if fitted.len() + dropped.len() < parts.len() {
            blend.report.status = Status::Interrupted;
            blend.report.warnings.push(format!(
                "interrupted: the result has {} of the blend's {} parts",
                fitted.len(),
                parts.len()
            ));
        }
        blend.report.params = CompletionParams::blending(fitted);
        Ok(blend)
    }

    fn limits(&self, usual: Stopping, contrast: f64) -> Limits<'_> {
        let mut limits = Limits {
            stage: self.stage,
            ..self.completion.control.limits(self.job, usual)
        };
        if self.stage != Stage::Fitting {
            let stopping = &mut limits.stopping;
            stopping.tolerance = stopping.tolerance.max(CALIBRATING.tolerance);
            stopping.low_rank_tolerance = stopping.low_rank_tolerance.max(CALIBRATING.tolerance);
            stopping.max_iterations = stopping.max_iterations.min(CALIBRATING.max_iterations);
        }
        // Residuals are relative to the data's size, which may be nearly all an offset that was left in.
        if contrast > 0.0 {
            limits
                .stopping
                .tighten((contrast / USUAL_CONTRAST).min(1.0));
        }
        limits
    }

    fn part<T: Real>(
        &self,
        seen: &Observations,
        summary: &Summary,
        recipe: &CompletionRecipe,
        cells: Option<&[usize]>,
    ) -> Result<Filled<T>> {
        let (started, method, indexer) =
            (Instant::now(), recipe.method(), Indexer::new(seen.shape()));
        let given = self
            .plan
            .parts
            .iter()
            .zip(self.given)
            .find(|pair| std::ptr::eq(&pair.0.1, recipe))
            .map(|pair| pair.1);
        let standardiser = match given {
            Some((scaling, _)) => scaling
                .carried_to(seen)
                .ok_or_else(|| damaged("its scales do not suit the table"))?,
            None => Standardiser::fit(seen, &recipe.params.preparation()),
        };
        // Calibration starts cold, since a warm start was fitted to the observations that it holds out.
        let start = self
            .completion
            .start
            .as_ref()
            .filter(|_| self.stage == Stage::Fitting)
            .map(|start| {
                let residual = |(cell, &value)| {
                    Some(standardiser.forward(&indexer, cell, value))
                        .filter(|value| value.is_finite())
                        .unwrap_or(0.0)
                };
                Floats::F64(start.iter().enumerate().map(residual).collect())
            });
        let input = Completing {
            seen,
            standardiser: &standardiser,
            recipe,
            start: start.as_ref(),
            learned: given.and_then(|part| part.1.as_ref()),
            seed: self.job.seed,
            // Observers count the iterations of the stage `Fitting`, and a poll is not one.
            is_interrupted: &|| self.job.watch.poll(Stage::Validating),
        };
        method.check_feasible(&input)?;
        let (units, limits) = (
            Units::new(recipe, input.extent()),
            self.limits(
                method.stopping(recipe, seen.cell_count()),
                standardiser.contrast,
            ),
        );
        let conclude = |mut path: Box<dyn CompletionPath>, model: Option<&Decomposition>| {
            let Some(cells) = cells else {
                return path.finish().map(Solved::Whole);
            };
            // CP reuses its sum of squares, since evaluating every draw would take longer than the fit.
            let misfit = if let Some(fit) = model.and_then(Decomposition::cp) {
                Misfit {
                    squares: fit.squares / 2.0,
                    ..Misfit::default()
                }
            } else {
                let observed = seen.list(Some).cells;
                let fitted = path.values_at(&observed)?;
                let fitted = |cell| fitted[observed.partition_point(|&other| other < cell)];
                Misfit::of(seen, &standardiser, fitted, units.lambda(), None)
            };
            Ok(Solved::Listed(misfit, path.values_at(cells)?))
        };
        let purpose = if self.stage == Stage::Fitting {
            Purpose::Result
        } else {
            Purpose::Trial
        };
        let ((mut run, deviations, learned, solved, model), engine) = self.job.placer.run(
            purpose,
            recipe.workload(seen.shape(), summary.count, purpose),
            |engine| {
                let mut path = input.open(engine)?;
                let solve = || path.solve(units.lambda(), &limits);
                let run = self.job.placer.time(Phase::Solve, solve)?;
                let deviations = self
                    .completion
                    .interval
                    .map(|_| path.deviations())
                    .transpose()?;
                let learned = if self.keeps_parts {
                    path.learned()?
                } else {
                    None
                };
                let model = path.decomposition().transpose()?;
                let solved = conclude(path, model.as_deref())?;
                Ok((run, deviations.unwrap_or_default(), learned, solved, model))
            },
        )?;
        if self.job.watch.was_interrupted() {
            run.status = Status::Interrupted;
        }

        let mut report = Report::new(self.job, &engine, run, units.resolve(), started);
        let (lambda, mu, [low, high]) = (units.lambda(), units.mu(), recipe.params.range());
        let mut spreads = Vec::new();
        let (values, misfit, penalty) = match solved {
            Solved::Whole(Estimate {
                values,
                penalty,
                ranks,
            }) => {
                let mut values: Vec<T> = values.into_vec();
                // In such a method lambda is a ridge, and does not scale the outliers' threshold.
                let weight = if method.conditions_on_observations() {
                    0.0
                } else {
                    lambda
                };
                let misfit =
                    Misfit::of(seen, &standardiser, |cell| values[cell].wide(), weight, mu);
                let spread = |(cell, deviation): (usize, f64)| {
                    let [low, high] = [-deviation, deviation].map(|step| {
                        standardiser.restore(&indexer, cell, values[cell].wide() + step)
                    });
                    ((high - low) / 2.0) as f32
                };
                spreads.extend(deviations.into_iter().enumerate().map(spread));
                let given = (!self.completion.denoise && mu.is_none()).then_some(seen);
                standardiser.restore_all(&mut values, [low, high], given);
                report.ranks = ranks;
                (values, misfit, penalty)
            }
            Solved::Listed(misfit, wanted) => {
                let restore = |(residual, &cell)| {
                    T::of(
                        standardiser
                            .restore(&indexer, cell, residual)
                            .clamp(low, high),
                    )
                };
                report.ranks = model.as_deref().map_or(Vec::new(), Decomposition::ranks);
                (
                    wanted
                        .into_iter()
                        .zip(cells.unwrap_or_default())
                        .map(restore)
                        .collect(),
                    misfit,
                    model.as_deref().map_or(0.0, Decomposition::penalty),
                )
            }
        };
        report.objective = units.objective(misfit.squares, penalty + misfit.sparse_penalty);
        if let Some(model) = model
            .as_deref()
            .filter(|_| self.stage == Stage::Fitting && self.plan.parts.len() == 1)
        {
            report.describe(model, seen, (&standardiser, recipe.params.constrains(0)))?;
        }
        Ok(Filled {
            values,
            is_whole: cells.is_none(),
            variances: Vec::new(),
            deviations: spreads,
            learned: self
                .keeps_parts
                .then(|| (standardiser.clone(), learned))
                .into_iter()
                .collect(),
            outliers: mu.map(|_| misfit.outliers),
            factored: model
                .filter(|_| self.plan.parts.len() == 1)
                .map(|model| (model, standardiser)),
            report,
        })
    }
}
