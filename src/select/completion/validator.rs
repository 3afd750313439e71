//! Fits a completion to each fold, and scores it on the observations that were held out.

use rayon::prelude::*;

use crate::backend::{Engine, Purpose, Workload};
use crate::data::{Indexer, Listed, Observations, Standardiser};
use crate::error::Result;
use crate::model::Walk;
use crate::model::completion::{
    Completing, CompletionParams, CompletionPath, CompletionRecipe, Extent, TensorSurvey, Units,
};
use crate::select::Job;
use crate::select::walk::{Trial, Validator};
use crate::solver::{Limits, Stage};

pub(super) struct CellFold {
    pub kept: Observations<'static>,
    /// The observations kept.
    pub count: usize,
    /// What a fit is scored on.
    pub held_out: Listed,
}

impl CellFold {
    /// Of the tensor that `frame` has the shape and axes of.
    pub fn new(frame: &Observations, kept: Listed, held_out: Listed) -> Self {
        Self {
            count: kept.cells.len(),
            kept: frame.replaced(kept),
            held_out,
        }
    }
}

/// Each fold's fit so far.
pub(super) type Paths = Vec<Option<Box<dyn CompletionPath>>>;

/// A fold's held-out cells in the solver's units, and the iterations that they took.
pub(super) struct Prediction {
    pub values: Vec<f64>,
    pub iterations: usize,
}

pub(super) struct CellValidator<'a> {
    pub job: &'a Job,
    pub folds: Vec<CellFold>,
    /// The whole tensor's shape and observations, of which the folds may have a crop.
    pub shape: &'a [usize],
    pub count: usize,
    /// Lambdas in a decade.
    pub density: f64,
}

impl Validator for CellValidator<'_> {
    type Params = CompletionParams;

    fn job(&self) -> &Job {
        self.job
    }

    fn workload(&self, recipe: &CompletionRecipe) -> Workload {
        let fold = &self.folds[0];
        recipe
            .workload(fold.kept.shape(), fold.count, Purpose::Trial)
            .times(self.folds.len() as f64)
    }

    fn walk(&self, recipe: &CompletionRecipe) -> Option<Walk<CompletionParams>> {
        recipe
            .method()
            .walk(self.density)
            .filter(|_| recipe.params.lambda.is_none())
    }

    fn open(
        &self,
        engine: &Engine,
        recipe: &CompletionRecipe,
    ) -> Result<impl FnMut(CompletionRecipe) -> Result<Trial<CompletionParams>>> {
        let standardisers = self.standardisers(recipe);
        let mut paths = Paths::new();
        Ok(move |recipe| self.attempt(engine, recipe, &standardisers, &mut paths))
    }
}

impl CellValidator<'_> {
    /// Fits and scores every fold, from where its path left off.
    pub fn attempt(
        &self,
        engine: &Engine,
        recipe: CompletionRecipe,
        standardisers: &[Standardiser],
        paths: &mut Paths,
    ) -> Result<Trial<CompletionParams>> {
        let errors = match self.predict_folds(engine, &recipe, standardisers, paths)? {
            Some(folds) => {
                let values: Vec<_> = folds.into_iter().map(|fold| fold.values).collect();
                self.score(&recipe, standardisers, &values)
            }
            None => [f64::INFINITY; 2],
        };
        Ok(self.trial(recipe, errors, &standardisers[0]).on(engine))
    }

    pub fn survey(&self, first_round: bool, periods: &[[usize; 2]]) -> TensorSurvey {
        let fold = &self.folds[0];
        let used = |mode| fold.kept.used_indices(mode, 1).len();
        TensorSurvey {
            shape: self.shape.to_vec(),
            count: fold.count,
            used: (0..self.shape.len()).map(used).collect(),
            first_round,
            periods: periods.to_vec(),
            cpu: self.job.placer.cpu(),
        }
    }

    /// The trial of the recipe's offset alone.
    pub fn offset(&self, recipe: CompletionRecipe) -> Trial<CompletionParams> {
        let standardisers = self.standardisers(&recipe);
        let zeros = |fold: &CellFold| vec![0.0; fold.held_out.cells.len()];
        let zeros: Vec<_> = self.folds.iter().map(zeros).collect();
        let errors = self.score(&recipe, &standardisers, &zeros);
        self.trial(recipe, errors, &standardisers[0])
    }

    pub fn standardisers(&self, recipe: &CompletionRecipe) -> Vec<Standardiser> {
        let fit = |fold: &CellFold| Standardiser::fit(&fold.kept, &recipe.params.preparation());
        self.folds.par_iter().map(fit).collect()
    }

    pub fn trial(
        &self,
        recipe: CompletionRecipe,
        errors: [f64; 2],
        first: &Standardiser,
    ) -> Trial<CompletionParams> {
        let whole = Extent {
            shape: self.shape,
            count: self.count,
            spread: first.spread,
        };
        let params = Units::new(&recipe, whole).resolve();
        Trial::new(recipe, params, errors, first.spread)
    }

    /// `None` if the recipe cannot be met on some fold.
    pub fn predict_folds(
        &self,
        engine: &Engine,
        recipe: &CompletionRecipe,
        standardisers: &[Standardiser],
        paths: &mut Paths,
    ) -> Result<Option<Vec<Prediction>>> {
        paths.resize_with(self.folds.len(), || None);
        let folds = self.folds.par_iter().zip(standardisers).zip(paths);
        let predictions = folds.map(|((fold, standardiser), path)| {
            self.predict(engine, recipe, fold, standardiser, path)
        });
        Ok(predictions
            .collect::<Result<Vec<_>>>()?
            .into_iter()
            .collect())
    }

    fn predict(
        &self,
        engine: &Engine,
        recipe: &CompletionRecipe,
        fold: &CellFold,
        standardiser: &Standardiser,
        path: &mut Option<Box<dyn CompletionPath>>,
    ) -> Result<Option<Prediction>> {
        let (method, seen) = (recipe.method(), &fold.kept);
        let input = Completing {
            seen,
            standardiser,
            recipe,
            start: None,
            seed: self.job.seed,
            is_interrupted: &|| self.job.watch.poll(Stage::Validating),
        };
        if method.check_feasible(&input).is_err() {
            return Ok(None);
        }
        let resumed = path.take().filter(|_| method.resumes());
        let path = path.insert(resumed.map_or_else(|| input.open(engine), Ok)?);
        let limits = Limits {
            stopping: method.trial_stopping(recipe, seen.cell_count()),
            stage: Stage::Validating,
            watch: &self.job.watch,
        };
        let run = path.solve(Units::new(recipe, input.extent()).lambda(), &limits)?;
        Ok(Some(Prediction {
            values: path.values_at(&fold.held_out.cells)?,
            iterations: run.history.len(),
        }))
    }

    /// The criterion, and the RMSE in the data's units. The criterion is on the fitting scale, and
    /// absolute if the fit is robust, since held-out values are then corrupt too.
    fn score(
        &self,
        recipe: &CompletionRecipe,
        standardisers: &[Standardiser],
        predictions: &[Vec<f64>],
    ) -> [f64; 2] {
        let indexer = Indexer::new(self.folds[0].kept.shape());
        let (robust, [low, high]) = (recipe.params.robust, recipe.params.range());
        let (mut count, mut criterion, mut squares) = (0.0, 0.0, 0.0);
        for ((fold, standardiser), predictions) in
            self.folds.iter().zip(standardisers).zip(predictions)
        {
            for ((&cell, &truth), &prediction) in fold
                .held_out
                .cells
                .iter()
                .zip(&fold.held_out.values)
                .zip(predictions)
            {
                let value = standardiser
                    .restore(&indexer, cell, prediction)
                    .clamp(low, high);
                let fitted =
                    |value: f64| standardiser.forward(&indexer, cell, value) * standardiser.spread;
                let error = fitted(value) - fitted(truth);
                count += 1.0;
                criterion += if robust { error.abs() } else { error * error };
                squares += (value - truth).powi(2);
            }
        }
        let mean: f64 = criterion / count;
        [
            if robust { mean } else { mean.sqrt() },
            f64::sqrt(squares / count),
        ]
    }
}
