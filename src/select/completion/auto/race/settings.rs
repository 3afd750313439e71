//! The search of one method's settings, and its second look on a larger sample.

use super::Race;
use crate::error::Result;
use crate::model::completion::{CompletionParams, CompletionRecipe, Penalty, outlier_weights};
use crate::model::{Amount, Family};
use crate::select::completion::auto::finalists::Finalist;
use crate::select::completion::auto::judge::Record;
use crate::select::completion::auto::{SMALL_JOB, is_simple};
use crate::select::search::{ALL_BUT_EXACT, Search, WORTH_A_WALK};
use crate::select::walk::{Reach, Validator};

/// The first method may spend this many of its own trials.
const TRIALS: f64 = 14.0;
/// After its first walk, a search goes on within this multiple of the leader's error. It ends with
/// another walk if the other settings took its error under this share.
const WORTH_GOING_ON: f64 = 1.15;
const WORTH_A_SECOND_WALK: f64 = 0.99;
/// The steps from a lambda that is known to be fair.
const LAMBDA_RATIO: f64 = 2.5;
const LAMBDA_STEPS: i32 = 7;
/// A share of the lambda that removes noise as large as the error.
const FIRST_COLD_LAMBDA: f64 = 0.25;
/// A relative change in the error that is as good as none.
const LEVEL: f64 = 0.001;
const REWEIGHTINGS: usize = 3;

impl Race<'_> {
    /// Runs `steps` of a search from the method's best trial.
    pub(super) fn tune(
        &self,
        penalty: Penalty,
        steps: impl FnOnce(&mut Search<CompletionParams>) -> Result<()>,
    ) -> Result<()> {
        let Some(best) = self.best_of(penalty) else {
            return Ok(());
        };
        let attempt = |recipe: &CompletionRecipe, reach| self.judge.attempt(recipe, reach);
        let rival = self
            .best(|params| params.penalty != penalty)
            .map_or(f64::INFINITY, |rival| rival.trial.criterion);
        let leader = if self.lag(&best) < WORTH_A_WALK || self.promise(penalty) < 1.0 {
            rival.max(best.trial.criterion)
        } else {
            rival
        };
        let mut search =
            Search::new(best.recipe(), leader, &self.judge.job().watch, &attempt).frugal();
        search.best()?;
        steps(&mut search)
    }

    /// The ladders of the method's own settings: all, or those that are `structural` or are not.
    pub(super) fn climb_own(
        &self,
        search: &mut Search<CompletionParams>,
        structural: Option<bool>,
    ) -> Result<()> {
        let open = self.given.open(search.best()?.recipe.method().parameters());
        open.filter(|own| structural.is_none_or(|wanted| own.structural == wanted))
            .try_for_each(|own| search.tune(own, &self.survey))
    }

    /// Takes each setting in turn, the likeliest gains first, for as long as the budget lasts.
    pub(super) fn search(&self, penalty: Penalty, share: f64) -> Result<()> {
        let Some(first) = self.best_of(penalty) else {
            return Ok(());
        };
        let (judge, method) = (self.judge, first.recipe().method());
        // Such a leader has many settings, and leaves little for other methods to spend.
        let is_alone = method.learns_covariance() && self.lag(&first) <= 1.0;
        let least = if is_alone { SMALL_JOB } else { SMALL_JOB / 4.0 };
        judge
            .budget
            .allow(share * self.effort * least.max(TRIALS * judge.price(first.recipe())));
        let best = || self.best_of(penalty).unwrap_or(first.clone());
        let each = |rungs: Vec<CompletionRecipe>| {
            rungs
                .iter()
                .try_for_each(|rung| judge.score(rung).map(drop))
        };
        let climb = |structural| self.tune(penalty, |search| self.climb_own(search, structural));

        // A simple fill overshoots noise, so there lambda goes before all else.
        let shaped_first = !method.depends_on_size() && !is_simple(first.params());
        if shaped_first {
            climb(Some(true))?;
        }
        let is_left_to_rerun =
            self.is_boxed && walks_warm(best().recipe()) && self.lag(&best()) <= 1.0;
        // Its usual lambda is as good as any, but on noisy data.
        if method.is_local() && self.is_well_ahead(&best()) {
            return Ok(());
        }
        if !is_left_to_rerun {
            self.walk(&best())?;
        }
        let walked = best();
        let most_lag = if is_simple(first.params()) {
            WORTH_A_WALK
        } else {
            WORTH_GOING_ON
        };
        let is_exact = walked.trial.criterion <= ALL_BUT_EXACT * walked.trial.spread;
        // A local method takes its offsets and scales from each neighbourhood.
        if is_exact || method.is_local() || self.lag(&walked) > most_lag {
            return Ok(());
        }
        each(self.scales.transforms(best().recipe()).collect())?;
        each(self.offsets(best().recipe()))?;
        for _ in 0..REWEIGHTINGS {
            each(
                self.scales
                    .reweighted(&best(), &judge.tags)
                    .into_iter()
                    .collect(),
            )?;
        }
        climb(shaped_first.then_some(false))?;
        // The scales that came close may lead now, and in any case they blend well.
        let was_close = |rung: &CompletionRecipe| {
            let earlier =
                self.best(|own| own.penalty == penalty && own.transforms == rung.params.transforms);
            earlier.is_some_and(|earlier| {
                earlier.trial.criterion < WORTH_GOING_ON * best().trial.criterion
            })
        };
        each(
            self.scales
                .transforms(best().recipe())
                .filter(was_close)
                .collect(),
        )?;
        each(self.scales.scalings(best().recipe()).collect())?;
        if self.given.robust && self.given.mu.is_none() {
            each(outlier_weights(best().recipe()).map_or(Vec::new(), |ladder| ladder.rungs))?;
        }
        if !is_left_to_rerun
            && best().trial.criterion < WORTH_A_SECOND_WALK * walked.trial.criterion
        {
            self.walk(&best())
        } else {
            Ok(())
        }
    }

    /// Seeks lambda: upwards from an exact fit, and otherwise each way from where it is.
    fn walk(&self, from: &Record) -> Result<()> {
        let (recipe, judge) = (from.recipe(), self.judge);
        let (Some(_), Amount::Relative(multiple)) = (judge.walk(recipe), recipe.lambda) else {
            return Ok(());
        };
        if multiple == 0.0 && !recipe.method().resumes() {
            // Each step is a whole fit, so the path starts where a gain would show.
            let first = FIRST_COLD_LAMBDA * (from.trial.criterion / from.trial.spread).min(1.0);
            let steps = (0..LAMBDA_STEPS).map(|step| at(recipe, first, step));
            return judge.follow(&steps.collect::<Vec<_>>(), from.trial.criterion);
        }
        if multiple == 0.0 {
            return judge
                .attempt(recipe, Reach::Within(f64::INFINITY))
                .map(drop);
        }
        for way in [1, -1] {
            let step = |steps| at(recipe, multiple, way * steps);
            if self
                .best_of(recipe.params.penalty)
                .is_some_and(|best| best.recipe() == recipe)
            {
                judge.follow(
                    &(1..=LAMBDA_STEPS).map(step).collect::<Vec<_>>(),
                    from.trial.criterion,
                )?;
            }
            // A ridge that does nothing one way does as little the other.
            let change = judge
                .record_of(&step(1))
                .map(|own| own.trial.criterion / from.trial.criterion - 1.0);
            if recipe.method().learns_covariance()
                && change.is_some_and(|change| change.abs() < LEVEL)
            {
                break;
            }
        }
        Ok(())
    }

    /// Runs the finalists on another sample: the first `needed`, and the rest if they are cheap beside
    /// those. If the sample `is_larger`, the leader's settings that depend on size are tried again.
    pub fn rerun(&self, finalists: &[Finalist], needed: usize, is_larger: bool) -> Result<()> {
        let (budget, leader, (needed, rivals)) =
            (self.judge.budget, &finalists[0], finalists.split_at(needed));
        let before = budget.spent.get();
        budget.allow(f64::INFINITY);
        for Finalist { recipe, .. } in needed {
            let walked = self.best_of(recipe.params.penalty);
            match recipe.lambda {
                // A method's forms want much the same lambda, so one walk serves them all.
                Amount::Relative(_)
                    if walks_warm(recipe)
                        && let Some(walked) = walked =>
                {
                    let lambda = walked.recipe().lambda;
                    self.judge.score(&recipe.with(|own| own.lambda = lambda))?;
                }
                Amount::Relative(0.0) if is_larger && walks_warm(recipe) => {
                    drop(self.judge.attempt(recipe, Reach::Within(f64::INFINITY))?)
                }
                // A sample of the hardest part asks for too much penalty, and warm steps are cheap.
                Amount::Relative(multiple) if is_larger && walks_warm(recipe) => {
                    let step = |steps| at(recipe, multiple, steps);
                    self.judge.follow(&[-2, -1, 0].map(step), f64::INFINITY)?;
                }
                _ => drop(self.judge.score(recipe)?),
            }
        }
        self.judge.steady();
        budget.allow(self.effort * (budget.spent.get() - before) / 2.0);
        rivals
            .iter()
            .try_for_each(|own| self.judge.score(&own.recipe).map(drop))?;
        if is_larger && leader.recipe.method().depends_on_size() {
            budget.allow(self.effort * leader.cost);
            self.tune(leader.recipe.params.penalty, |search| {
                self.climb_own(search, None)
            })?;
        }
        Ok(())
    }
}

/// The recipe, so many steps from this multiple of lambda.
fn at(recipe: &CompletionRecipe, multiple: f64, steps: i32) -> CompletionRecipe {
    recipe.with(|recipe| recipe.set_lambda_multiple(multiple * LAMBDA_RATIO.powi(steps)))
}

/// Whether a step along its path of lambdas costs only a few iterations.
fn walks_warm(recipe: &CompletionRecipe) -> bool {
    recipe.method().is_dense() && recipe.method().resumes()
}
