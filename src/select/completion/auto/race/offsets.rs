//! The offsets: alone as simple fills, and beneath the other methods.

use super::Race;
use crate::data::{Center, is_sparse};
use crate::error::Result;
use crate::model::Ladder;
use crate::model::completion::{CompletionParams, CompletionRecipe, Penalty, shrinkages};
use crate::select::search::{Search, WORTH_A_WALK};
use crate::select::walk::Validator;

/// The modes along which a fibre's mean is tried.
const MOST_PROFILES: usize = 4;

impl Race<'_> {
    /// Each column's mean, effects and profiles, on each scale.
    pub(super) fn try_offsets(&self, recipe: &CompletionRecipe) -> Result<()> {
        let (judge, free) = (
            self.judge,
            self.given.center.is_none() && self.given.period.is_none(),
        );
        judge.budget.allow(f64::INFINITY);
        judge.score(recipe)?;
        self.scales
            .scalings(recipe)
            .try_for_each(|scaled| judge.score(&scaled).map(drop))?;
        let mut effects = recipe.clone();
        if free || self.given.center == Some(Center::Effects) {
            let alone = |recipe: &CompletionRecipe, reach| judge.attempt(recipe, reach);
            Search::new(recipe, f64::INFINITY, &judge.job().watch, &alone)
                .frugal()
                .climb(self.shrinkages(recipe))?;
            let best = self.best(|params| params.center == Some(Center::Effects));
            effects = best.map_or(effects, |best| best.recipe().clone());
        }
        let shape = self.look.modes.shape;
        let mut fibres: Vec<[usize; 2]> = (0..shape.len())
            .filter(|&mode| shape.len() > 2 && shape[mode] > 2)
            .map(|mode| [mode, 1])
            .collect();
        fibres.sort_by_key(|fibre| std::cmp::Reverse(shape[fibre[0]]));
        fibres.truncate(MOST_PROFILES);
        let is_dense = !is_sparse(shape.iter().product(), judge.fits.count);
        for &period in self
            .look
            .periods
            .iter()
            .chain(&fibres)
            .filter(|_| free && is_dense)
        {
            judge.score(&recipe.with(|recipe| recipe.params.period = Some(period)))?;
        }
        let profile = self
            .best(|params| params.period.is_some())
            .map(|best| best.recipe().clone());
        let both = profile
            .iter()
            .map(|profile| effects.with(|recipe| recipe.params.period = profile.params.period));
        for offset in [effects.clone()]
            .into_iter()
            .chain(profile.clone())
            .chain(both)
        {
            judge.score(&offset)?;
            self.scales
                .transforms(&offset)
                .try_for_each(|transformed| judge.score(&transformed).map(drop))?;
        }
        Ok(())
    }

    fn shrinkages(&self, recipe: &CompletionRecipe) -> Option<Ladder<CompletionParams>> {
        shrinkages(
            &recipe.with(|recipe| recipe.params.shrinkage = self.given.shrinkage),
            1,
        )
    }

    /// The best effects and profile, if they alone come near the recipe; and no offset at all.
    pub(super) fn offsets(&self, recipe: &CompletionRecipe) -> Vec<CompletionRecipe> {
        if recipe.method().is_posterior_mean(&recipe.params) {
            return Vec::new();
        }
        // Some settings, such as a robust fit's, keep the offsets from running alone.
        let may_have_effects = self.given.center.is_none_or(|own| own == Center::Effects);
        if may_have_effects && self.best_of(Penalty::OFFSET_ALONE).is_none() {
            let rungs = self
                .shrinkages(recipe)
                .into_iter()
                .flat_map(|ladder| ladder.rungs);
            return rungs.step_by(2).collect();
        }
        if self.given.center.is_some() || self.given.period.is_some() {
            return Vec::new();
        }
        let criterion = self
            .judge
            .record_of(recipe)
            .map_or(0.0, |record| record.trial.criterion);
        let alone = |profiled: bool| {
            let suits = |params: &CompletionParams| {
                params.penalty == Penalty::OFFSET_ALONE
                    && params.period.is_some() == profiled
                    && (profiled || params.center == Some(Center::Effects))
            };
            self.best(suits)
                .filter(|offset| offset.trial.criterion < WORTH_A_WALK * criterion)
        };
        let offsets = [false, true]
            .into_iter()
            .filter_map(alone)
            .map(|offset| with_offset_of(recipe, offset.params()));
        let uncentred = recipe.with(|recipe| {
            (recipe.params.center, recipe.params.period) = (Some(Center::None), None)
        });
        offsets
            .chain(
                Some(uncentred)
                    .filter(|own| own.method().sees_constants() && own.params.scale_by.is_none()),
            )
            .collect()
    }
}

pub(super) fn with_offset_of(
    recipe: &CompletionRecipe,
    offset: &CompletionParams,
) -> CompletionRecipe {
    recipe.with(|recipe| {
        let params = &mut recipe.params;
        (params.center, params.shrinkage, params.period) =
            (offset.center, offset.shrinkage, offset.period);
    })
}
