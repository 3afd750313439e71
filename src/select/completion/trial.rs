//! Scores one recipe on held-out observations, along a path of lambdas.

use rayon::prelude::*;

use super::split::Fold;
use crate::backend::Engine;
use crate::data::{Indexer, Standardiser};
use crate::error::{Error, Result};
use crate::model::Amount;
use crate::model::completion::{self, Path, Penalty, Recipe, Units};
use crate::select::Job;
use crate::solver::{Limits, Stage};

/// A larger lambda must gain this share to be preferred, and may lose this much before the walk ends.
const MARGIN: f64 = 0.002;
const SETBACK: f64 = 0.01;
const MOST_LAMBDAS: usize = 30;

#[derive(Clone)]
pub(super) struct Trial {
    pub recipe: Recipe,
    /// What chooses: the error on the fitting scale, and absolute if the fit is robust, since
    /// held-out values are then corrupt too.
    pub criterion: f64,
    /// The criterion at the least lambda that was tried.
    pub first_criterion: f64,
    /// In the data's units.
    pub rmse: f64,
    pub spread: f64,
}

pub(super) struct Judge<'a> {
    pub job: &'a Job,
    pub folds: Vec<Fold>,
    /// Lambdas in a decade.
    pub density: f64,
}

struct Contestant<'a> {
    fold: &'a Fold,
    standardiser: Standardiser,
    path: Option<Box<dyn Path>>,
}

impl Judge<'_> {
    pub fn shape(&self) -> &[usize] {
        self.folds[0].kept.shape()
    }

    fn contestants(&self, recipe: &Recipe) -> Vec<Contestant<'_>> {
        self.folds
            .par_iter()
            .map(|fold| Contestant {
                fold,
                standardiser: Standardiser::fit(&fold.kept, recipe.preparation()),
                path: None,
            })
            .collect()
    }

    /// The error of the offset alone.
    pub fn offset(&self, recipe: &Recipe) -> Trial {
        let contestants = self.contestants(recipe);
        let zeros: Vec<Vec<f64>> = self
            .folds
            .iter()
            .map(|fold| vec![0.0; fold.held_out.cells.len()])
            .collect();
        self.score(recipe, &contestants, &zeros)
    }

    /// The recipe at its best lambda if `walk`, else at its own. The walk is skipped if the exact
    /// fit's criterion is above `hopeless`.
    pub fn try_recipe(&self, recipe: &Recipe, walk: bool, hopeless: f64) -> Result<Trial> {
        let attempt = |engine: &Engine| {
            let mut contestants = self.contestants(recipe);
            if walk {
                self.walk(engine, recipe, &mut contestants, hopeless)
            } else {
                self.solve(engine, recipe, &mut contestants)
            }
        };
        Ok(self
            .job
            .placer
            .run(recipe.work(self.shape(), self.folds[0].count), attempt)?
            .0)
    }

    /// Upwards from the exact fit. Lambda is in multiples of what removes noise as large as the
    /// data, and the noise is no larger than the exact fit's error, so that error sets the start.
    fn walk(
        &self,
        engine: &Engine,
        recipe: &Recipe,
        contestants: &mut [Contestant],
        hopeless: f64,
    ) -> Result<Trial> {
        let mut at = |multiple: f64| {
            self.solve(
                engine,
                &recipe.with(|recipe| recipe.lambda = Amount::Relative(multiple)),
                contestants,
            )
        };
        let (mut best, mut multiple, density) = match recipe.params.penalty {
            Penalty::Tucker => (at(0.003)?, 0.03, self.density / 2.5),
            penalty => {
                let exact = at(0.0)?;
                if exact.criterion.is_finite() && exact.criterion > hopeless {
                    return Ok(exact);
                }
                let noise = (exact.criterion / exact.spread).min(1.0);
                (
                    exact,
                    0.04 * noise,
                    if penalty == Penalty::Truncated {
                        2.0
                    } else {
                        self.density
                    },
                )
            }
        };
        let first_criterion = best.criterion;
        let mut previous = first_criterion;
        for _ in 0..MOST_LAMBDAS {
            if multiple == 0.0 || self.job.watch.stopped() {
                break;
            }
            let trial = at(multiple)?;
            let (criterion, margin) = (
                trial.criterion,
                if best.recipe.lambda.is_zero() {
                    MARGIN
                } else {
                    0.0
                },
            );
            if criterion < best.criterion * (1.0 - margin) {
                best = trial;
            }
            // Past a multiple of 1, an error that stands still means that nothing is left of W.
            if criterion > best.criterion * (1.0 + SETBACK)
                || (multiple > 1.0 && (criterion - previous).abs() < 1e-5 * criterion)
            {
                break;
            }
            (previous, multiple) = (criterion, multiple * 10f64.powf(1.0 / density));
        }
        Ok(Trial {
            first_criterion,
            ..best
        })
    }

    fn solve(
        &self,
        engine: &Engine,
        recipe: &Recipe,
        contestants: &mut [Contestant],
    ) -> Result<Trial> {
        let penalty = recipe.params.penalty;
        let small = self.folds[0].kept.cell_count() <= 100_000;
        let (tolerance, max_iterations) = match penalty {
            Penalty::Tucker => (2e-2, 15),
            Penalty::Truncated => (2e-3, 100),
            _ if small => (3e-3, 150),
            _ => (1e-2, 40),
        };
        let limits = Limits {
            tolerance,
            low_rank_tolerance: tolerance,
            max_iterations,
            stage: Stage::Validating,
            watch: &self.job.watch,
        };
        let predict = |own: &mut Contestant| {
            // A falling threshold cannot be resumed.
            let resumed = own.path.take().filter(|_| penalty != Penalty::Truncated);
            let path = own.path.insert(resumed.map_or_else(
                || completion::open(engine, &own.fold.kept, &own.standardiser, recipe, None),
                Ok,
            )?);
            path.solve(
                Units::new(recipe, &own.standardiser).lambda(recipe.lambda),
                &limits,
            )?;
            path.values_at(&own.fold.held_out.cells)
        };
        match contestants
            .par_iter_mut()
            .map(predict)
            .collect::<Result<Vec<_>>>()
        {
            Ok(predictions) => Ok(self.score(recipe, contestants, &predictions)),
            Err(Error::InvalidArgument { name: "alpha", .. }) => Ok(Trial {
                criterion: f64::INFINITY,
                first_criterion: f64::INFINITY,
                rmse: f64::INFINITY,
                ..self.offset(recipe)
            }),
            Err(error) => Err(error),
        }
    }

    fn score(
        &self,
        recipe: &Recipe,
        contestants: &[Contestant],
        predictions: &[Vec<f64>],
    ) -> Trial {
        let (indexer, robust, [low, high]) = (
            Indexer::new(self.shape()),
            recipe.params.robust,
            recipe.params.range(),
        );
        let (mut count, mut criterion, mut squares) = (0.0, 0.0, 0.0);
        for (
            Contestant {
                fold, standardiser, ..
            },
            predictions,
        ) in contestants.iter().zip(predictions)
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
        let criterion = if robust {
            criterion / count
        } else {
            f64::sqrt(criterion / count)
        };
        let criterion = if criterion.is_nan() {
            f64::INFINITY
        } else {
            criterion
        };
        Trial {
            recipe: recipe.clone(),
            criterion,
            first_criterion: criterion,
            rmse: f64::sqrt(squares / count),
            spread: contestants[0].standardiser.spread,
        }
    }
}
