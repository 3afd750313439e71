//! One round of the race. Each method's search is cut short where it is far behind the leader.

use super::validator::CellValidator;
use crate::data::Center;
use crate::error::{Error, Result};
use crate::model::completion::{CompletionParams, CompletionRecipe, MU, TensorSurvey};
use crate::model::{Climb, Family, Ladder};
use crate::select::search::{Search, WORTH_A_SEARCH};
use crate::select::walk::{Trial, try_recipe};

const OUTLIER_WEIGHTS: [f64; 3] = [1.0, 1.4, 2.0];
const SHRINKAGES: [f64; 4] = [1.0, 3.0, 10.0, 30.0];

pub(super) struct Round<'a> {
    validator: CellValidator<'a>,
    survey: TensorSurvey,
    given: &'a CompletionParams,
}

impl<'a> Round<'a> {
    /// Only the `first` round searches the settings that do not depend on size.
    pub fn new(validator: CellValidator<'a>, given: &'a CompletionParams, first: bool) -> Self {
        Self {
            survey: validator.survey(first),
            validator,
            given,
        }
    }

    /// The best trial of each recipe's method, the leader first.
    pub fn run(&self, recipes: &[CompletionRecipe]) -> Result<Vec<Trial<CompletionParams>>> {
        let (mut trials, mut leader) = (Vec::new(), f64::INFINITY);
        for recipe in recipes {
            match self.search(recipe, leader) {
                Ok(trial) => {
                    leader = leader.min(trial.criterion);
                    trials.push(trial);
                }
                // One candidate's failure need not end a race that has others.
                Err(Error::TooLarge { .. } | Error::Numerical(_)) if !trials.is_empty() => {}
                Err(error) => return Err(error),
            }
            if self.validator.job.watch.stopped() {
                break;
            }
        }
        trials.sort_by(|a, b| a.criterion.total_cmp(&b.criterion));
        Ok(trials)
    }

    fn search(&self, recipe: &CompletionRecipe, leader: f64) -> Result<Trial<CompletionParams>> {
        let (given, first) = (self.given, self.survey.first_round);
        let start = match given.center {
            Some(Center::Effects) if first => self.with_effects(recipe).recipe,
            _ => recipe.clone(),
        };
        let attempt = |recipe: &CompletionRecipe, reach| try_recipe(&self.validator, recipe, reach);
        let mut search = Search::new(&start, leader, &self.validator.job.watch, &attempt);
        let open = || given.open(recipe.method().parameters());

        for parameter in open().filter(|parameter| parameter.structural) {
            search.tune(parameter, &self.survey)?;
        }
        if first && given.penalty.method().is_none() && given.center.is_none() {
            let ladder = self.offsets(&search.best()?);
            search.climb(Some(ladder))?;
        }
        for parameter in open().filter(|parameter| !parameter.structural) {
            search.tune(parameter, &self.survey)?;
        }
        if given.robust && given.mu.is_none() {
            let ladder =
                Ladder::of_multiples(&search.best()?.recipe, Climb::Every, &MU, OUTLIER_WEIGHTS);
            search.climb(ladder)?;
        }
        search.best()
    }

    /// Effects, if they alone come near the best trial, and no offset at all.
    fn offsets(&self, best: &Trial<CompletionParams>) -> Ladder<CompletionParams> {
        let effects = Some(self.with_effects(&best.recipe))
            .filter(|effects| effects.criterion < WORTH_A_SEARCH * best.criterion)
            .map(|effects| effects.recipe);
        let uncentred = Some(
            best.recipe
                .with(|recipe| recipe.params.center = Some(Center::None)),
        )
        .filter(|recipe| recipe.method().sees_constants());
        Ladder {
            rungs: effects.into_iter().chain(uncentred).collect(),
            climb: Climb::Every,
        }
    }

    /// The recipe with effects, under the shrinkage at which they alone predict best.
    fn with_effects(&self, recipe: &CompletionRecipe) -> Trial<CompletionParams> {
        let shrinkages = self
            .given
            .shrinkage
            .map_or(SHRINKAGES.to_vec(), |given| vec![given]);
        let offset = |shrinkage| {
            self.validator.offset(recipe.with(|recipe| {
                recipe.params.center = Some(Center::Effects);
                recipe.params.shrinkage = Some(shrinkage);
            }))
        };
        let trials = shrinkages.into_iter().map(offset);
        trials
            .min_by(|a, b| a.criterion.total_cmp(&b.criterion))
            .expect("there is a shrinkage")
    }
}
