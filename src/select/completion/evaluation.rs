//! Fits a recipe to each fold, within an allowance, and records its held-out errors.
//!
//! Costs count multiplications and not seconds, so that a seed gives one answer on every machine.

use std::sync::Arc;

use rayon::prelude::*;

use super::folds::Fold;
use super::portfolio::is_baseline;
use super::standings::{Record, Standings};
use super::study::Study;
use crate::backend::{DeviceKind, Engine, Purpose, Workload};
use crate::data::{Indexer, Preparation, Standardiser};
use crate::error::{Error, Result};
use crate::model::completion::{
    Completing, CompletionParams, CompletionPath, CompletionRecipe, Extent, TensorSurvey, Units,
};
use crate::select::choice::Trial;
use crate::select::constants::{BASE_BUDGET, LEAST_GAIN, TRIALS_PER_ROUND};
use crate::solver::{Limits, Stage};

/// Each fold's latest fit, from which a recipe that differs only in lambda can start.
struct Paths {
    recipe: CompletionRecipe,
    device: DeviceKind,
    fits: Vec<Option<Box<dyn CompletionPath>>>,
}

pub(super) struct Evaluator<'a> {
    pub standings: Standings<'a>,
    folds: Vec<Fold>,
    /// Each fold's standardiser, for each preparation so far.
    prepared: Vec<(Preparation, Arc<[Standardiser]>)>,
    latest: Option<Paths>,
    pub spent: f64,
    /// The share of a round's budget that may be spent, and what had been when it was granted.
    share: f64,
    spent_before: f64,
    /// Whether a trial has been refused for its cost since then.
    pub has_refused: bool,
    fixed_budget: Option<f64>,
}

impl<'a> Evaluator<'a> {
    pub fn new(study: &'a Study<'a>, folds: Vec<Fold>, is_robust: bool) -> Self {
        let cells = folds.iter().flat_map(|fold| fold.held_out.iter().copied());
        Self {
            standings: Standings::new(study, cells.collect(), is_robust),
            folds,
            prepared: Vec::new(),
            latest: None,
            spent: 0.0,
            share: f64::INFINITY,
            spent_before: 0.0,
            has_refused: false,
            fixed_budget: None,
        }
    }

    pub fn into_standings(mut self) -> Standings<'a> {
        self.standings.reweigh();
        self.standings
    }

    /// From here on, trials run only while they fit in this share of a round's budget.
    pub fn allow(&mut self, share: f64) {
        (self.share, self.spent_before, self.has_refused) = (share, self.spent, false);
    }

    /// Until it is fixed, it follows the cost of the best method so far, and so grows with its rank.
    pub fn round_budget(&self) -> f64 {
        self.fixed_budget.unwrap_or_else(|| {
            let leader = self.standings.best(|params| !is_baseline(params.penalty));
            let trial = leader.map_or(0.0, |leader| self.price(leader.recipe()));
            self.standings.study.effort * BASE_BUDGET.max(TRIALS_PER_ROUND * trial)
        })
    }

    /// Otherwise each costlier setting that tuning adopts would pay for the next, without end.
    pub fn fix_budget(&mut self) {
        self.fixed_budget = Some(self.round_budget());
    }

    /// What a trial on all folds is likely to cost. Most end a little before their limit of iterations.
    pub fn price(&self, recipe: &CompletionRecipe) -> f64 {
        let (method, fold) = (recipe.method(), &self.folds[0]);
        let cost = method.cost(recipe, fold.kept.shape(), fold.count);
        let limit = method.trial_stopping(recipe, fold.kept.cell_count());
        let iterations = cost.iterations.min(0.7 * limit.max_iterations as f64);
        self.folds.len() as f64 * (cost.set_up + iterations * cost.iteration)
    }

    pub fn workload(&self, recipe: &CompletionRecipe) -> Workload {
        let fold = &self.folds[0];
        let workload = recipe.workload(fold.kept.shape(), fold.count, Purpose::Trial);
        workload.times(self.folds.len() as f64)
    }

    pub fn survey(&self, first_round: bool) -> TensorSurvey {
        let (study, fold) = (self.standings.study, &self.folds[0]);
        let shape = study.target.seen.shape();
        let used = |mode| fold.kept.used_indices(mode, 1).len();
        TensorSurvey {
            shape: shape.to_vec(),
            count: fold.count,
            used: (0..shape.len()).map(used).collect(),
            first_round,
            has_sides: study.target.seen.has_sides(),
            periods: study.profile.periods.clone(),
            cpu: study.job.placer.cpu(),
        }
    }

    pub fn score(&mut self, recipe: &CompletionRecipe) -> Result<Trial<CompletionParams>> {
        if self.standings.record_of(recipe).is_none() {
            self.follow(std::slice::from_ref(recipe), f64::INFINITY)?;
        }
        let record = self.standings.record_of(recipe);
        Ok(record.map_or_else(|| Trial::not_run(recipe), |record| record.trial.clone()))
    }

    pub fn score_all<'r>(
        &mut self,
        recipes: impl IntoIterator<Item = &'r CompletionRecipe>,
    ) -> Result<()> {
        let mut recipes = recipes.into_iter();
        recipes.try_for_each(|recipe| self.score(recipe).map(drop))
    }

    /// Tries recipes that differ in lambda alone, while they gain on `best`.
    pub fn follow(&mut self, recipes: &[CompletionRecipe], best: f64) -> Result<()> {
        let job = self.standings.study.job;
        let Some(workload) = recipes.first().map(|first| self.workload(first)) else {
            return Ok(());
        };
        // The placer may run this again on another device.
        let evaluator = std::cell::RefCell::new(&mut *self);
        let follow = |engine: &Engine| {
            let (mut evaluator, mut best) = (evaluator.borrow_mut(), best);
            for recipe in recipes {
                evaluator.run(engine, recipe)?;
                match evaluator.standings.record_of(recipe) {
                    Some(record) if record.criterion() < (1.0 - LEAST_GAIN) * best => {
                        // Further along, a path reaches exact fits that a cold start cannot.
                        if record.criterion() < 0.1 * record.floor() {
                            break;
                        }
                        best = record.criterion();
                    }
                    _ => break,
                }
            }
            Ok(())
        };
        match job.placer.run(Purpose::Trial, workload, follow) {
            // One trial's failure need not end a race. If all fail, the final fit reports the cause.
            Err(Error::TooLarge { .. } | Error::Numerical(_)) => Ok(()),
            outcome => outcome.map(drop),
        }
    }

    fn standardisers(&mut self, recipe: &CompletionRecipe) -> Arc<[Standardiser]> {
        let preparation = recipe.params.preparation();
        if let Some((_, known)) = self.prepared.iter().find(|known| known.0 == preparation) {
            return known.clone();
        }
        let fit = |fold: &Fold| Standardiser::fit(&fold.kept, &preparation);
        let fitted: Arc<[_]> = self.folds.par_iter().map(fit).collect::<Vec<_>>().into();
        self.spent += preparation.cost(self.folds.iter().map(|fold| fold.count).sum());
        self.prepared.push((preparation, fitted.clone()));
        fitted
    }

    /// Adds the recipe's record, unless it has one, costs too much, cannot be met or is interrupted.
    fn run(&mut self, engine: &Engine, recipe: &CompletionRecipe) -> Result<()> {
        let (watch, method) = (&self.standings.study.job.watch, recipe.method());
        if self.standings.record_of(recipe).is_some()
            || !self.standings.study.target.carries_over(&recipe.params)
        {
            return Ok(());
        }
        let is_warm = self.latest.as_ref().is_some_and(|paths| {
            let moved = paths.recipe.with(|moved| moved.lambda = recipe.lambda);
            moved == *recipe && paths.device == engine.kind()
        });
        let price = self.price(recipe) / if is_warm { 2.0 } else { 1.0 };
        if self.spent - self.spent_before + price > self.share * self.round_budget() {
            self.has_refused = true;
            return Ok(());
        }
        watch.begin_candidate(1.0 - (-self.spent / self.round_budget()).exp());
        if watch.poll(Stage::Validating) {
            return Ok(());
        }
        let resumed = self.latest.take().filter(|_| is_warm);
        let mut paths = resumed.map_or_else(Vec::new, |paths| paths.fits);
        let standardisers = self.standardisers(recipe);
        paths.resize_with(self.folds.len(), || None);
        let folds = self.folds.par_iter().zip(&*standardisers).zip(&mut paths);
        let study = self.standings.study;
        let fits = folds.map(|((fold, standardiser), path)| {
            predict(study, engine, recipe, fold, standardiser, path)
        });
        let Some(fits) = fits.collect::<Result<Option<Vec<_>>>>()? else {
            return Ok(());
        };
        let (iterations, predictions): (Vec<usize>, Vec<_>) = fits.into_iter().unzip();
        let cost = method.cost(recipe, self.folds[0].kept.shape(), self.folds[0].count);
        let set_ups = if is_warm { 0 } else { self.folds.len() };
        self.spent += set_ups as f64 * cost.set_up;
        self.spent += iterations.iter().sum::<usize>() as f64 * cost.iteration;

        let mut record = self.record(recipe, &standardisers, &predictions);
        record.trial.device = engine.kind();
        if recipe.params.counts_components()
            && let Some(model) = paths[0].as_ref().and_then(|path| path.decomposition())
        {
            record.soundness = model?.cp().and_then(|fit| fit.soundness.clone());
        }
        if !watch.stopped() {
            self.standings.add(record);
        }
        // A factored model is slow to regrow a component, so it resumes only from its best fit.
        let best = self.standings.best_of(recipe.params.penalty);
        let is_start = !method.depends_on_size() || best.map(Record::recipe) == Some(recipe);
        self.latest = (method.resumes() && is_start).then(|| Paths {
            recipe: recipe.clone(),
            device: engine.kind(),
            fits: paths,
        });
        Ok(())
    }

    /// `predictions` are in the solver's units: of each fold's held-out cells, then its training cells.
    fn record(
        &self,
        recipe: &CompletionRecipe,
        standardisers: &[Standardiser],
        predictions: &[Vec<f64>],
    ) -> Record {
        let Study { target, counts, .. } = self.standings.study;
        let ([low, high], indexer) = (
            recipe.params.range(),
            Indexer::new(self.folds[0].kept.shape()),
        );
        let (mut errors, mut offset_errors, mut residuals) = (Vec::new(), Vec::new(), Vec::new());
        for (at, fold) in self.folds.iter().enumerate() {
            let fill = |cell, fitted| {
                standardisers[at]
                    .restore(&indexer, cell, fitted)
                    .clamp(low, high)
            };
            let (held_out, training) = predictions[at].split_at(fold.held_out.len());
            for (seen, &fitted) in fold.held_out.iter().zip(held_out) {
                errors.push(fill(seen.cell, fitted) - seen.value);
                offset_errors.push(fill(seen.cell, 0.0) - seen.value);
            }
            for (seen, &fitted) in fold.training.iter().zip(training) {
                residuals.push(counts.scaled(seen, fill(seen.cell, fitted) - seen.value));
            }
        }
        let whole = Extent {
            shape: target.seen.shape(),
            count: target.summary.count,
            spread: standardisers[0].spread,
        };
        let squares: f64 = residuals.iter().map(|residual| residual * residual).sum();
        Record {
            trial: Trial {
                params: Units::new(recipe, whole).resolve(),
                ..Trial::not_run(recipe)
            },
            errors,
            losses: Default::default(),
            offset_error: self.standings.error_of(&offset_errors),
            training_error: (squares / residuals.len() as f64).sqrt(),
            fit_cost: recipe
                .method()
                .cost(recipe, whole.shape, whole.count)
                .of_fit(),
            soundness: None,
        }
    }
}

/// One fold's iterations and predictions. `None` if no estimate can meet the recipe there.
fn predict(
    study: &Study,
    engine: &Engine,
    recipe: &CompletionRecipe,
    fold: &Fold,
    standardiser: &Standardiser,
    path: &mut Option<Box<dyn CompletionPath>>,
) -> Result<Option<(usize, Vec<f64>)>> {
    let (job, method) = (study.job, recipe.method());
    let input = Completing {
        seen: &fold.kept,
        standardiser,
        recipe,
        start: None,
        learned: None,
        seed: job.seed,
        is_interrupted: &|| job.watch.poll(Stage::Validating),
    };
    if method.check_feasible(&input).is_err() {
        return Ok(None);
    }
    let resumed = path.take();
    let path = path.insert(resumed.map_or_else(|| input.open(engine), Ok)?);
    let limits = Limits {
        stopping: method.trial_stopping(recipe, fold.kept.cell_count()),
        stage: Stage::Validating,
        watch: &job.watch,
    };
    let run = path.solve(Units::new(recipe, input.extent()).lambda(), &limits)?;
    let scored = fold.held_out.iter().chain(&fold.training);
    let cells: Vec<usize> = scored.map(|seen| seen.cell).collect();
    Ok(Some((run.history.len(), path.values_at(&cells)?)))
}
