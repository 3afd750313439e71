//! The first round: the simple fills, a probe of every other method, and a search of the best few.

mod offsets;
mod settings;

use std::collections::VecDeque;
use std::rc::Rc;

use self::offsets::with_offset_of;
use super::judge::{Judge, Record};
use super::scales::Scales;
use super::{SMALL_JOB, is_simple};
use crate::data::{Center, KINDS};
use crate::error::Result;
use crate::model::Family;
use crate::model::completion::{CompletionParams, CompletionRecipe, Penalty, TensorSurvey};
use crate::select::completion::look::FirstLook;
use crate::select::completion::sample::Sample;
use crate::select::search::{ALL_BUT_EXACT, WORTH_A_SEARCH};
use crate::select::walk::Validator;

/// The methods that are searched. Each may spend this share of what the one before it may.
const SEARCHED: usize = 3;
const NEXT_SHARE: f64 = 0.7;
/// A fit is at the noise if it is this much of the way from its offset's error to none, and yet
/// follows its own observations little better than others.
const EXPLAINED: f64 = 0.7;
const AS_CLOSE: f64 = 0.85;
/// A search can win back this much more from an exact fit, and from the first of several forms.
const FROM_EXACT: f64 = 1.1;
const FROM_FIRST_SHAPE: f64 = 1.25;
/// Shares and multiples of an error: that of the simple fills, and that of a local leader.
const WELL_AHEAD: f64 = 0.87;
const NOT_LOW_RANK: f64 = 2.0;
/// A kind of gap with a smaller share keeps no method in the race.
const MINOR_KIND: f64 = 0.05;

pub(super) struct Race<'a> {
    judge: &'a Judge<'a>,
    given: &'a CompletionParams,
    look: &'a FirstLook<'a>,
    scales: &'a Scales,
    survey: TensorSurvey,
    effort: f64,
    /// Whether the folds are of one box of a larger tensor.
    is_boxed: bool,
}

impl<'a> Race<'a> {
    pub fn new(
        judge: &'a Judge,
        given: &'a CompletionParams,
        look: &'a FirstLook,
        scales: &'a Scales,
        sample: &Sample,
        first: bool,
    ) -> Self {
        Self {
            judge,
            given,
            look,
            scales,
            survey: judge.fits.survey(first, &look.periods),
            effort: judge.job().effort.factor(),
            is_boxed: sample.is_boxed,
        }
    }

    /// Returns whether the leader is at the noise, and the methods that were too dear to try.
    pub fn run(&self, starters: &[CompletionRecipe]) -> Result<(bool, Vec<Penalty>)> {
        let (offset, others): (Vec<_>, Vec<_>) = starters
            .iter()
            .partition(|recipe| recipe.params.penalty == Penalty::OFFSET_ALONE);
        if let Some(offset) = offset.first() {
            self.try_offsets(offset)?;
            self.judge.steady();
        }
        let scale = self
            .best(|_| true)
            .map(|record| record.params().transforms.clone());
        let (mut probed, mut too_dear) = (Vec::new(), Vec::new());
        let mut others = VecDeque::from(others);
        while let Some(starter) = self.next_of(&mut others) {
            let recipe = starter.with(|recipe| {
                recipe.params.transforms =
                    scale.clone().unwrap_or(starter.params.transforms.clone())
            });
            // Interpolation may be far from its best, and would not be searched from behind such a method.
            if recipe.method().is_local() {
                let mut simple = probed.extract_if(.., |penalty| Penalty::SIMPLE.contains(penalty));
                simple.try_for_each(|penalty| self.search(penalty, 0.5))?;
            }
            self.judge.was_short.set(false);
            match self.probe(&recipe, probed.is_empty())? {
                Some(penalty) if self.is_at_noise() => {
                    return self.search(penalty, 1.0).map(|()| (true, Vec::new()));
                }
                Some(penalty) => probed.push(penalty),
                None if self.judge.was_short.get() => too_dear.push(recipe.params.penalty),
                None => {}
            }
        }

        let (mut share, mut searched) = (1.0, 0);
        while searched < SEARCHED + usize::from(self.effort > 1.0) * SEARCHED {
            let standings = probed
                .iter()
                .enumerate()
                .map(|(at, &penalty)| (at, self.promise(penalty)));
            let Some((at, _)) = standings
                .filter(|own| own.1 < 1.0)
                .min_by(|a, b| a.1.total_cmp(&b.1))
            else {
                break;
            };
            let penalty = probed.remove(at);
            self.search(penalty, share)?;
            if !Penalty::SIMPLE.contains(&penalty) {
                (share, searched) = (share * NEXT_SHARE, searched + 1);
            }
        }
        Ok((false, too_dear))
    }

    /// In their turns, but a local method that is far ahead meets the plain one next, which is cheap and
    /// may show that the dear ones are not worth a probe.
    fn next_of<'r>(
        &self,
        starters: &mut VecDeque<&'r CompletionRecipe>,
    ) -> Option<&'r CompletionRecipe> {
        let leaders = self.best(|_| true).zip(self.best(is_simple));
        let is_far_ahead = leaders.is_some_and(|(leader, simple)| {
            leader.recipe().method().is_local()
                && NOT_LOW_RANK * leader.trial.criterion < simple.trial.criterion
        });
        let plain = starters
            .iter()
            .position(|own| is_far_ahead && own.params.penalty == Penalty::PLAIN);
        starters.remove(plain.unwrap_or(0))
    }

    fn best(&self, suits: impl Fn(&CompletionParams) -> bool) -> Option<Rc<Record>> {
        self.judge
            .records()
            .into_iter()
            .find(|record| suits(record.params()))
    }

    fn best_of(&self, penalty: Penalty) -> Option<Rc<Record>> {
        self.best(|params| params.penalty == penalty)
    }

    /// Such a method has what the others seek, and on a table or series they seldom add to it. A
    /// local one sees no low rank, so the data must have shown that it has none.
    fn is_led_by_covariance(&self) -> bool {
        self.best(|_| true).is_some_and(|leader| {
            let method = leader.recipe().method();
            let is_far_behind =
                |plain: Rc<Record>| plain.trial.criterion > NOT_LOW_RANK * leader.trial.criterion;
            method.learns_covariance()
                && (!method.is_local() || self.best_of(Penalty::PLAIN).is_some_and(is_far_behind))
        })
    }

    /// Of the simple fills, as no method is on data that is mostly noise.
    fn is_well_ahead(&self, record: &Record) -> bool {
        self.best(is_simple)
            .is_some_and(|simple| record.trial.criterion < WELL_AHEAD * simple.trial.criterion)
    }

    /// One trial, or for a method whose size is a setting, as many as it takes to find that.
    fn probe(&self, recipe: &CompletionRecipe, must: bool) -> Result<Option<Penalty>> {
        let (judge, method, penalty) = (self.judge, recipe.method(), recipe.params.penalty);
        let whole = method
            .cost(recipe, judge.fits.shape, judge.fits.count)
            .of_fit();
        // No probe may cost far more than a fit of the method that leads.
        let leading = self
            .best(|params| !is_simple(params))
            .map_or(whole, |leader| self.cost_of_fit(&leader));
        let (least, fits) = match self.is_led_by_covariance() && !method.learns_covariance() {
            true if self.effort < 1.0 => (0.0, 0.0),
            true => (SMALL_JOB / 8.0, 0.5),
            false => (SMALL_JOB / 2.0, 3.0),
        };
        let allowance = self.effort * least.max(fits * leading);
        judge
            .budget
            .allow(if must || method.is_local() || is_simple(&recipe.params) {
                f64::INFINITY
            } else {
                allowance.max(judge.price(recipe).min(least / 2.0))
            });
        let recipe = match self.best(|params| params.center == Some(Center::Effects)) {
            Some(effects) if self.given.center == Some(Center::Effects) => {
                with_offset_of(recipe, effects.params())
            }
            _ => recipe.clone(),
        };
        if judge.score(&recipe)?.is_none() {
            return Ok(None);
        }
        if let Some(profile) = self
            .best(|params| params.period.is_some())
            .filter(|_| is_simple(&recipe.params))
        {
            judge.score(&with_offset_of(&recipe, profile.params()))?;
        }
        if method.depends_on_size() {
            judge.budget.allow(allowance);
            self.tune(penalty, |search| self.climb_own(search, Some(true)))?;
        }
        Ok(Some(penalty))
    }

    /// A local method needs no more than its sample, so it counts by that.
    fn cost_of_fit(&self, record: &Record) -> f64 {
        let (recipe, fits) = (record.recipe(), &self.judge.fits);
        if recipe.method().is_local() {
            return self.judge.price(recipe);
        }
        recipe
            .method()
            .cost(recipe, fits.shape, fits.count)
            .of_fit()
    }

    /// The record's error over the least, in the kind of gap that suits it best.
    fn lag(&self, record: &Record) -> f64 {
        let (records, shares) = (self.judge.records(), self.judge.census.shares());
        let least = |kind: usize| {
            records
                .iter()
                .map(|other| other.by_kind[kind])
                .fold(f64::INFINITY, f64::min)
        };
        let lags = (0..KINDS)
            .filter(|&kind| shares[kind] >= MINOR_KIND)
            .map(|kind| record.by_kind[kind] / least(kind));
        lags.fold(
            record.trial.criterion / records[0].trial.criterion,
            f64::min,
        )
    }

    /// A method's lag, over what a search could win back.
    fn promise(&self, penalty: Penalty) -> f64 {
        self.best_of(penalty).map_or(f64::INFINITY, |best| {
            let (recipe, mut reach) = (best.recipe(), WORTH_A_SEARCH);
            if recipe.lambda.is_zero() && self.given.lambda.is_none() {
                reach *= FROM_EXACT;
            }
            if self.may_reshape(recipe) {
                reach *= FROM_FIRST_SHAPE;
            }
            match self.best(|_| true).filter(|_| self.is_led_by_covariance()) {
                Some(leader) => best.trial.criterion / leader.trial.criterion / reach,
                None => self.lag(&best) / reach,
            }
        })
    }

    /// Whether the method has other forms, which its probe did not try.
    fn may_reshape(&self, recipe: &CompletionRecipe) -> bool {
        let method = recipe.method();
        let mut ladders = self
            .given
            .open(method.parameters())
            .filter(|own| own.structural)
            .flat_map(|own| own.ladders)
            .filter_map(|ladder_of| ladder_of(recipe, &self.survey));
        !method.depends_on_size()
            && !is_simple(&recipe.params)
            && ladders.any(|ladder| ladder.rungs.len() > 1)
    }

    /// Whether no other method could do much better.
    fn is_at_noise(&self) -> bool {
        let Some(leader) = self.best(|_| true) else {
            return false;
        };
        let (criterion, spread, units) = (
            leader.trial.criterion,
            leader.trial.spread,
            &self.judge.census.units,
        );
        let scaled = leader
            .residuals
            .iter()
            .filter(|own| units[own.0] > 0.0)
            .map(|(column, error)| (error / units[*column]).powi(2));
        let residual = (scaled.sum::<f64>() / leader.residuals.len() as f64).sqrt();
        let is_settled = !self.judge.was_short.get() && !is_simple(leader.params());
        criterion <= ALL_BUT_EXACT * spread
            || (is_settled
                && criterion < (1.0 - EXPLAINED) * spread
                && residual > AS_CLOSE * criterion)
    }
}
