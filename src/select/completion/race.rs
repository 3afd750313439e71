//! One round of the race: each penalty's settings are searched one at a time, and a penalty that is
//! far behind the leader is not searched further.

use super::structure::slice_pairs;
use super::trial::{Judge, Trial};
use crate::data::Center;
use crate::error::{Error, Result};
use crate::model::Amount;
use crate::model::completion::{CompletionParams, Penalty, Recipe, admit};
use crate::model::tucker::rank_ladder;

/// Errors beyond these multiples of the leader's are not worth a path of lambdas, or a search.
/// Fitting the noise exactly about doubles the squared error, which is all that a path can win back.
const WORTH_A_WALK: f64 = 1.6;
const WORTH_A_SEARCH: f64 = 1.3;
/// A path gains about as much for any pair of slice modes, so their exact fits can be compared.
const WORTH_ANOTHER_SLICING: f64 = 1.1;

/// Alpha over the tensor's estimated norm. Only noisy fits can use those below 1.
const RADII: [f64; 6] = [0.25, 0.4, 0.65, 1.15, 1.35, 1.6];
const THETAS: [f64; 3] = [0.05, 0.1, 0.2];
const OUTLIER_WEIGHTS: [f64; 3] = [1.0, 1.4, 2.0];
const SHRINKAGES: [f64; 4] = [1.0, 3.0, 10.0, 30.0];

pub(super) struct Round<'a> {
    pub judge: Judge<'a>,
    pub given: &'a CompletionParams,
    /// The whole tensor's shape.
    pub shape: &'a [usize],
    /// The best trial of each penalty.
    pub entries: Vec<Trial>,
}

impl Round<'_> {
    fn leader(&self) -> f64 {
        self.entries
            .iter()
            .map(|trial| trial.criterion)
            .fold(f64::INFINITY, f64::min)
    }

    fn attempt(&self, recipe: &Recipe, walk: bool, hopeless: f64) -> Result<Trial> {
        self.judge
            .try_recipe(recipe, walk && self.given.lambda.is_none(), hopeless)
    }

    fn walk(&self, recipe: &Recipe) -> Result<Trial> {
        self.attempt(recipe, true, WORTH_A_WALK * self.leader())
    }

    /// The recipe with effects, under the shrinkage at which they alone predict best.
    pub fn with_effects(&self, recipe: &Recipe) -> Trial {
        let shrinkages = self
            .given
            .shrinkage
            .map_or(SHRINKAGES.to_vec(), |given| vec![given]);
        let offset = |shrinkage| {
            self.judge.offset(&recipe.with(|recipe| {
                (recipe.params.center, recipe.params.shrinkage) =
                    (Some(Center::Effects), Some(shrinkage))
            }))
        };
        shrinkages
            .into_iter()
            .map(offset)
            .min_by(|a, b| a.criterion.total_cmp(&b.criterion))
            .expect("there is a shrinkage")
    }

    /// Replaces `best` by any better variant. Where the exact fit won, variants are exact too.
    fn improve(&self, best: &mut Trial, variants: Vec<Recipe>) -> Result<()> {
        let base = best.recipe.clone();
        let exact = base.lambda.is_zero() && best.criterion.is_finite();
        for variant in variants.iter().filter(|&variant| *variant != base) {
            let small_ball = matches!(variant.alpha, Amount::Relative(radius) if radius < 1.0);
            if best.criterion > WORTH_A_SEARCH * self.leader() || self.judge.job.watch.stopped() {
                break;
            }
            if !(exact && small_ball) {
                let mut hopeless = WORTH_A_WALK * self.leader();
                if variant.params.slice_modes != base.params.slice_modes {
                    hopeless = hopeless.min(WORTH_ANOTHER_SLICING * best.first_criterion);
                }
                let trial = self.attempt(variant, !exact, hopeless)?;
                if trial.criterion < best.criterion {
                    *best = trial;
                }
            }
        }
        Ok(())
    }

    /// Ranks rise until two steps in a row gain nothing.
    fn climb_ranks(&self, recipe: &Recipe) -> Result<Trial> {
        let fold = &self.judge.folds[0];
        let used: Vec<usize> = (0..self.shape.len())
            .map(|mode| fold.kept.used_indices(mode, 1).len())
            .collect();
        let ladder = rank_ladder(&used, fold.count);
        let from = ladder
            .iter()
            .position(|ranks| Some(ranks) >= recipe.params.ranks.as_ref())
            .unwrap_or(0)
            .saturating_sub(1);
        let (mut best, mut misses) = (None::<Trial>, 0);
        for (step, ranks) in ladder.into_iter().enumerate().skip(from) {
            let trial = self.walk(&recipe.with(|recipe| recipe.params.ranks = Some(ranks)))?;
            let gain = best
                .as_ref()
                .map_or(1.0, |best| 1.0 - trial.criterion / best.criterion);
            // Far behind and gaining slowly, it will not catch up within the ladder.
            let hopeless =
                step >= 2 && trial.criterion * (1.0 - gain.max(0.0)).powi(5) > self.leader();
            // Once the fit is all but exact, more rank only chases the ridge's bias.
            let exact = trial.criterion < 1e-3 * trial.spread;
            misses = if gain > 0.0 { 0 } else { misses + 1 };
            if gain > 0.0 {
                best = Some(trial);
            }
            if misses == 2 || exact || hopeless || self.judge.job.watch.stopped() {
                break;
            }
        }
        Ok(best.expect("the ladder has a step"))
    }

    /// Enters a penalty. Only the `first` round searches the settings that do not depend on size.
    pub fn enter(&mut self, recipe: &Recipe, first: bool) -> Result<()> {
        match self.search(recipe, first) {
            Ok(trial) => self.entries.push(trial),
            // One candidate's failure need not end a race that has others.
            Err(Error::TooLarge { .. } | Error::Numerical(_))
                if self.given.penalty == Penalty::Auto && !self.entries.is_empty() => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }

    fn search(&self, recipe: &Recipe, first: bool) -> Result<Trial> {
        let (given, penalty) = (self.given, recipe.params.penalty);
        let climbs = penalty == Penalty::Tucker && given.ranks.is_none();
        let mut best = if climbs {
            self.climb_ranks(recipe)?
        } else {
            self.walk(recipe)?
        };
        let vary = |best: &Trial, values: &[f64], set: fn(&mut Recipe, f64)| {
            values
                .iter()
                .map(|&value| best.recipe.with(|recipe| set(recipe, value)))
                .collect::<Vec<_>>()
        };

        if first
            && matches!(penalty, Penalty::Tubal | Penalty::Gradient)
            && given.slice_modes.is_none()
        {
            let sliced = slice_pairs(self.shape).into_iter().map(|pair| {
                best.recipe
                    .with(|recipe| recipe.params.slice_modes = Some(pair))
            });
            let variants = sliced
                .filter(|recipe| admit(&self.judge.job.placer.cpu(), self.shape, recipe).is_ok())
                .collect();
            self.improve(&mut best, variants)?;
        }
        if first && given.penalty == Penalty::Auto && given.center.is_none() {
            let effects = self.with_effects(&best.recipe);
            let mut variants = Vec::new();
            if effects.criterion < WORTH_A_SEARCH * best.criterion {
                variants.push(effects.recipe);
            }
            // Differences do not see a constant.
            if penalty != Penalty::Gradient {
                variants.push(
                    best.recipe
                        .with(|recipe| recipe.params.center = Some(Center::None)),
                );
            }
            self.improve(&mut best, variants)?;
        }
        if penalty == Penalty::Envelope && given.alpha.is_none() {
            let variants = vary(&best, &RADII, |recipe, radius| {
                recipe.alpha = Amount::Relative(radius)
            });
            self.improve(&mut best, variants)?;
        }
        if penalty == Penalty::Truncated && given.theta.is_none() {
            let variants = vary(&best, &THETAS, |recipe, theta| {
                recipe.params.theta = Some(theta)
            });
            self.improve(&mut best, variants)?;
        }
        if given.robust && given.mu.is_none() {
            let variants = vary(&best, &OUTLIER_WEIGHTS, |recipe, weight| {
                recipe.mu = Amount::Relative(weight)
            });
            self.improve(&mut best, variants)?;
        }
        Ok(best)
    }
}
