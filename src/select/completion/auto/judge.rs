//! Scores recipes on held-out gaps, within a budget, and keeps their errors for the blend.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use crate::backend::{Engine, Purpose, Workload};
use crate::data::{Center, GapKind, Indexer, KINDS, Preparation, Standardiser};
use crate::error::{Error, Result};
use crate::model::Walk;
use crate::model::completion::{CompletionParams, CompletionRecipe};
use crate::select::Job;
use crate::select::completion::Target;
use crate::select::completion::expected::{Census, Tag};
use crate::select::completion::validator::{CellFold, CellValidator, Paths};
use crate::select::search::ALL_BUT_EXACT;
use crate::select::walk::{Reach, Trial, Validator, try_recipe};
use crate::solver::Stage;

/// Lambdas in a decade.
const DENSITY: f64 = 2.5;
/// About this many of a fold's kept observations show how closely a fit follows them.
const WITNESSES: usize = 4000;
/// On a tie the cheaper fit wins: the criterion rises by this share for each factor e in its cost,
/// from the second on.
const THRIFT: f64 = 0.003;
const NEXT_TO_NOTHING: f64 = 1e8;
/// A step along a path that gains less is the last.
const LEAST_GAIN: f64 = 0.002;
/// The cost of preparing an observation for a fit, and with effects.
const PREPARING: [f64; 2] = [500.0, 2000.0];

/// Counts multiplications, not seconds, so that a seed gives one answer on every machine.
pub(super) struct Budget {
    pub spent: Cell<f64>,
    limit: Cell<f64>,
    /// What a whole validation is likely to take.
    forecast: f64,
}

impl Budget {
    pub fn new(forecast: f64) -> Self {
        Self {
            spent: Cell::new(0.0),
            limit: Cell::new(f64::INFINITY),
            forecast,
        }
    }

    /// From here on, a trial runs only if it is likely to fit within this much more.
    pub fn allow(&self, more: f64) {
        self.limit.set(self.spent.get() + more);
    }

    fn spend(&self, cost: f64) {
        self.spent.set(self.spent.get() + cost);
    }
}

/// A trial, with its errors in the data's units.
#[derive(Clone)]
pub(super) struct Record {
    pub trial: Trial<CompletionParams>,
    /// One for each tag.
    pub errors: Vec<f64>,
    /// The root mean square of those in each kind of gap, in the columns' units.
    pub by_kind: [f64; KINDS],
    /// On the observations that the fit saw: a column and an error.
    pub residuals: Vec<(usize, f64)>,
}

impl Record {
    pub fn recipe(&self) -> &CompletionRecipe {
        &self.trial.recipe
    }

    pub fn params(&self) -> &CompletionParams {
        &self.trial.recipe.params
    }
}

/// Each fold's standardiser, and the criterion of their offsets alone.
type Prepared = Rc<(Vec<Standardiser>, f64)>;

pub(super) struct Judge<'a> {
    /// Each fold's held-out cells are followed by its witnesses.
    pub fits: CellValidator<'a>,
    held: Vec<usize>,
    pub tags: Vec<Tag>,
    weights: RefCell<Vec<f64>>,
    pub census: &'a Census,
    pub budget: &'a Budget,
    prepared: RefCell<Vec<(Preparation, Prepared)>>,
    records: RefCell<Vec<Rc<Record>>>,
    /// Whether a trial has been passed over for its cost.
    pub was_short: Cell<bool>,
}

impl<'a> Judge<'a> {
    pub fn new(
        job: &'a Job,
        target: Target<'a>,
        dealt: Vec<(CellFold, Vec<Tag>)>,
        census: &'a Census,
        budget: &'a Budget,
    ) -> Self {
        let (mut folds, tags): (Vec<CellFold>, Vec<Vec<Tag>>) = dealt.into_iter().unzip();
        for CellFold {
            kept,
            count,
            held_out,
        } in &mut folds
        {
            let (chance, mut turn) = (WITNESSES as f64 / *count as f64, 0.0_f64);
            kept.visit(0..kept.cell_count(), |cell, value| {
                // Turns by the golden angle keep in step with no mode.
                turn = (turn + 0.618_033_988_749_895).fract();
                if turn < chance {
                    held_out.cells.push(cell);
                    held_out.values.push(value);
                }
            });
        }
        Self {
            fits: CellValidator {
                job,
                folds,
                shape: target.seen.shape(),
                count: target.summary.count,
                density: DENSITY,
            },
            held: tags.iter().map(Vec::len).collect(),
            weights: census.steady_weights(&tags.concat(), &[]).into(),
            tags: tags.concat(),
            census,
            budget,
            prepared: RefCell::default(),
            records: RefCell::default(),
            was_short: Cell::new(false),
        }
    }

    /// The sound trials so far, the best first.
    pub fn records(&self) -> Vec<Rc<Record>> {
        let mut records = self.records.borrow().clone();
        records.sort_by(|a, b| a.trial.criterion.total_cmp(&b.trial.criterion));
        records
    }

    pub fn record_of(&self, recipe: &CompletionRecipe) -> Option<Rc<Record>> {
        self.records
            .borrow()
            .iter()
            .find(|record| record.recipe() == recipe)
            .cloned()
    }

    /// A trial that fails or is passed over has an infinite criterion.
    pub fn attempt(
        &self,
        recipe: &CompletionRecipe,
        reach: Reach,
    ) -> Result<Trial<CompletionParams>> {
        match (self.record_of(recipe), reach) {
            (Some(known), Reach::Stay) => return Ok(known.trial.clone()),
            _ if self.job().watch.poll(Stage::Validating) => return Ok(failed(recipe)),
            _ => {}
        }
        match try_recipe(self, recipe, reach) {
            // One candidate's failure need not end a race that has others.
            Err(Error::TooLarge { .. } | Error::Numerical(_))
                if !self.records.borrow().is_empty() =>
            {
                Ok(failed(recipe))
            }
            outcome => outcome,
        }
    }

    /// Tries a recipe at its own lambda.
    pub fn score(&self, recipe: &CompletionRecipe) -> Result<Option<Rc<Record>>> {
        self.attempt(recipe, Reach::Stay)?;
        Ok(self.record_of(recipe))
    }

    /// What a trial on all folds is likely to cost.
    pub fn price(&self, recipe: &CompletionRecipe) -> f64 {
        let (method, fold) = (recipe.method(), &self.fits.folds[0]);
        let cost = method.cost(recipe, fold.kept.shape(), fold.count);
        let most = method
            .trial_stopping(recipe, fold.kept.cell_count())
            .max_iterations as f64;
        self.fits.folds.len() as f64
            * (cost.set_up + cost.iterations.min(0.7 * most) * cost.iteration)
    }

    fn prepare(&self, recipe: &CompletionRecipe) -> Prepared {
        let preparation = recipe.params.preparation();
        if let Some((_, known)) = self
            .prepared
            .borrow()
            .iter()
            .find(|known| known.0 == preparation)
        {
            return known.clone();
        }
        let standardisers = self.fits.standardisers(recipe);
        let count: usize = self.fits.folds.iter().map(|fold| fold.count).sum();
        self.budget
            .spend(count as f64 * PREPARING[usize::from(preparation.center == Center::Effects)]);
        let zeros: Vec<Vec<f64>> = self
            .fits
            .folds
            .iter()
            .map(|fold| vec![0.0; fold.held_out.cells.len()])
            .collect();
        let spread = self.measure(recipe, &standardisers, &zeros).trial.criterion;
        let prepared = Rc::new((standardisers, spread));
        self.prepared
            .borrow_mut()
            .push((preparation, prepared.clone()));
        prepared
    }

    fn measure(
        &self,
        recipe: &CompletionRecipe,
        standardisers: &[Standardiser],
        predictions: &[Vec<f64>],
    ) -> Record {
        let ([low, high], frame) = (recipe.params.range(), &self.fits.folds[0].kept);
        let (indexer, mut errors, mut residuals) =
            (Indexer::new(frame.shape()), Vec::new(), Vec::new());
        let column = |cell| {
            self.census
                .column_mode
                .map_or(0, |mode| frame.axes[mode].place(indexer.index(cell, mode)))
        };
        for (((fold, standardiser), predictions), &held) in self
            .fits
            .folds
            .iter()
            .zip(standardisers)
            .zip(predictions)
            .zip(&self.held)
        {
            let cells = fold
                .held_out
                .cells
                .iter()
                .zip(&fold.held_out.values)
                .zip(predictions);
            let mut all = cells.map(|((&cell, truth), &own)| {
                (
                    cell,
                    standardiser.restore(&indexer, cell, own).clamp(low, high) - truth,
                )
            });
            errors.extend(all.by_ref().take(held).map(|(_, error)| error));
            residuals.extend(all.map(|(cell, error)| (column(cell), error)));
        }
        let scores = [0.0, self.census.expected(&self.tags, &errors)];
        let trial = self.fits.trial(recipe.clone(), scores, &standardisers[0]);
        self.scored(Record {
            trial,
            errors,
            by_kind: [0.0; KINDS],
            residuals,
        })
    }

    fn scored(&self, mut record: Record) -> Record {
        let (recipe, weights) = (&record.trial.recipe, self.weights.borrow());
        let criterion = |wanted: &dyn Fn(GapKind) -> bool| {
            self.census.criterion(
                &self.tags,
                &weights,
                &record.errors,
                recipe.params.robust,
                wanted,
            )
        };
        record.by_kind = std::array::from_fn(|at| criterion(&|kind| kind as usize == at));
        let cost = recipe
            .method()
            .cost(recipe, self.fits.shape, self.fits.count)
            .of_fit();
        // NaN gives way to infinity here.
        record.trial.criterion = (criterion(&|_| true)
            * (1.0 + THRIFT * (cost / NEXT_TO_NOTHING).ln_1p()))
        .min(f64::INFINITY);
        record
    }

    /// From here on, no gap has too much say, to judge by the best trial so far.
    pub fn steady(&self) {
        let Some(best) = self.records().into_iter().next() else {
            return;
        };
        self.weights
            .replace(self.census.steady_weights(&self.tags, &best.errors));
        let rescored = |record: Rc<Record>| Rc::new(self.scored((*record).clone()));
        self.records
            .replace(self.records.take().into_iter().map(rescored).collect());
    }

    /// Tries the recipes in turn, each from the fit before, for as long as they gain on `best`.
    pub fn follow(&self, recipes: &[CompletionRecipe], best: f64) -> Result<()> {
        self.job().watch.begin_candidate(self.progress());
        let follow = |engine: &Engine| {
            let (mut solve, mut best) = (self.open(engine, &recipes[0])?, best);
            for recipe in recipes {
                let trial = solve(recipe.clone())?;
                let before = std::mem::replace(&mut best, trial.criterion);
                // Past that, a path reaches fits that a cold start cannot.
                let is_exact = best <= 0.1 * ALL_BUT_EXACT * trial.spread;
                if best > (1.0 - LEAST_GAIN) * before || is_exact {
                    break;
                }
            }
            Ok(())
        };
        match self
            .job()
            .placer
            .run(Purpose::Trial, self.workload(&recipes[0]), follow)
        {
            Err(Error::TooLarge { .. } | Error::Numerical(_)) => Ok(()),
            outcome => outcome.map(drop),
        }
    }

    fn fit(
        &self,
        engine: &Engine,
        recipe: &CompletionRecipe,
        paths: &mut Paths,
    ) -> Result<Option<Record>> {
        let (method, fold) = (recipe.method(), &self.fits.folds[0]);
        let resumes = method.resumes() && !paths.is_empty();
        if self.budget.spent.get() + self.price(recipe) / if resumes { 2.0 } else { 1.0 }
            > self.budget.limit.get()
        {
            self.was_short.set(true);
            return Ok(None);
        }
        let prepared = self.prepare(recipe);
        let Some(folds) = self
            .fits
            .predict_folds(engine, recipe, &prepared.0, paths)?
        else {
            return Ok(None);
        };
        let cost = method.cost(recipe, fold.kept.shape(), fold.count);
        let set_up = if resumes { 0.0 } else { cost.set_up };
        self.budget.spend(
            folds
                .iter()
                .map(|fold| set_up + fold.iterations as f64 * cost.iteration)
                .sum(),
        );
        let predictions: Vec<Vec<f64>> = folds.into_iter().map(|fold| fold.values).collect();
        let mut record = self.measure(recipe, &prepared.0, &predictions);
        (record.trial.spread, record.trial.device) = (prepared.1, engine.kind());
        Ok(Some(record)
            .filter(|record| record.trial.criterion.is_finite() && !self.job().watch.stopped()))
    }
}

fn failed(recipe: &CompletionRecipe) -> Trial<CompletionParams> {
    Trial::new(
        recipe.clone(),
        recipe.params.clone(),
        [f64::INFINITY; 2],
        1.0,
    )
}

impl Validator for Judge<'_> {
    type Params = CompletionParams;

    fn job(&self) -> &Job {
        self.fits.job
    }

    fn progress(&self) -> f64 {
        1.0 - (-2.0 * self.budget.spent.get() / self.budget.forecast).exp()
    }

    fn workload(&self, recipe: &CompletionRecipe) -> Workload {
        self.fits.workload(recipe)
    }

    fn walk(&self, recipe: &CompletionRecipe) -> Option<Walk<CompletionParams>> {
        self.fits.walk(recipe)
    }

    fn open(
        &self,
        engine: &Engine,
        _: &CompletionRecipe,
    ) -> Result<impl FnMut(CompletionRecipe) -> Result<Trial<CompletionParams>>> {
        let mut paths = Paths::new();
        Ok(move |recipe: CompletionRecipe| {
            if let Some(known) = self.record_of(&recipe) {
                return Ok(known.trial.clone());
            }
            let Some(record) = self.fit(engine, &recipe, &mut paths)? else {
                return Ok(failed(&recipe));
            };
            let trial = record.trial.clone();
            self.records.borrow_mut().push(Rc::new(record));
            Ok(trial)
        })
    }
}
