//! The scalings, transforms, offsets and bounds that `auto` may choose, where none were given.

use super::evaluation::Evaluator;
use super::profile::{DataProfile, Likeness};
use crate::data::{Center, Element, Transform, is_sparse};
use crate::error::Result;
use crate::model::completion::{
    CompletionParams, CompletionRecipe, Penalty, Preprocessing, shrinkages,
};
use crate::select::constants::{MOST_MODES, TUNING_GAIN};
use crate::select::search::Search;

pub(super) struct Preprocessor {
    /// The modes to scale by. Every method starts with the first.
    scalings: Vec<Option<usize>>,
    transforms: Vec<Vec<Option<Transform>>>,
    natural_bounds: bool,
    /// The mode whose slices are bounded apart, unless another is scaled by.
    bounds_by: Option<usize>,
    caps_ranks: bool,
}

impl Preprocessor {
    pub fn new(given: &CompletionParams, profile: &DataProfile, bounded: bool) -> Self {
        // An amount in the data's units would mean something else on another scale.
        let (columns, is_free) = (&profile.columns, !given.has_amounts());
        let scalings = match columns.likeness {
            _ if given.scale_by.is_some() || !is_free => vec![given.scale_by],
            Likeness::Alike => vec![None],
            Likeness::Different => vec![None, columns.mode],
            Likeness::SeparateUnits => vec![columns.mode],
        };
        let by_column = columns.mode.is_some() && scalings == [columns.mode];
        let mut transforms = vec![given.transforms.clone()];
        if is_free && given.transform.is_none() && given.transforms.is_empty() {
            let usable = profile
                .transforms
                .iter()
                .filter(|set| set.len() == 1 || by_column);
            transforms.extend(usable.cloned());
        }
        // An integer type's range says nothing of the data in it.
        let mut type_ranges = Element::ALL
            .iter()
            .filter_map(|element| element.integer_range());
        let is_type_range = type_ranges.any(|range| given.bounds == Some(range));
        Self {
            scalings,
            transforms,
            natural_bounds: given.natural_bounds || !bounded || is_type_range,
            bounds_by: given.bounds_by.or(columns.mode),
            caps_ranks: given.ranks.is_none(),
        }
    }

    pub fn start(&self, recipe: &mut CompletionRecipe) {
        recipe.params.natural_bounds = self.natural_bounds;
        recipe.params.cap_ranks |= self.caps_ranks && recipe.params.ranks.is_some();
        self.scale(&mut recipe.params, self.scalings[0]);
    }

    fn scale(&self, params: &mut CompletionParams, mode: Option<usize>) {
        params.scale_by = mode;
        params.bounds_by = self
            .bounds_by
            .filter(|_| self.natural_bounds && mode.is_none());
    }

    /// The recipe under each scaling.
    pub fn scalings(&self, recipe: &CompletionRecipe) -> Vec<CompletionRecipe> {
        let scaled = |&mode| recipe.with(|recipe| self.scale(&mut recipe.params, mode));
        self.scalings.iter().map(scaled).collect()
    }

    /// The recipe under each set of transforms.
    pub fn transforms(&self, recipe: &CompletionRecipe) -> Vec<CompletionRecipe> {
        let transformed =
            |set: &Vec<_>| recipe.with(|recipe| recipe.params.transforms = set.clone());
        self.transforms.iter().map(transformed).collect()
    }
}

/// The offsets that fill best alone, with no method above them.
#[derive(Default)]
pub(super) struct Offsets {
    /// The best of all.
    best: Option<CompletionParams>,
    /// The best effects and the best periodic profile, with their criteria, unless an offset was given.
    choices: Vec<(CompletionParams, f64)>,
}

impl Offsets {
    /// Scores offsets with the `starter`'s other settings. They stay in the standings only if the
    /// starter is itself an offset alone.
    pub fn search(
        evaluator: &mut Evaluator,
        given: &CompletionParams,
        preprocessor: Option<&Preprocessor>,
        starter: &CompletionRecipe,
    ) -> Result<Self> {
        let plain = starter.with(|recipe| recipe.params.penalty = Penalty::OFFSET_ALONE);
        let is_free = preprocessor.is_some() && given.center.is_none() && given.period.is_none();
        let mut offsets = Vec::new();
        if is_free || given.center == Some(Center::Effects) {
            let mut search = Search::new(&plain, |rung: &CompletionRecipe| evaluator.score(rung));
            search.climb(shrinkages(&plain))?;
            offsets.push(search.best()?.recipe);
        }
        if is_free {
            let with_period = |recipe: &CompletionRecipe, period| {
                recipe.with(|recipe| recipe.params.period = period)
            };
            for period in periods_to_try(&evaluator.standings.study.profile) {
                evaluator.score(&with_period(&plain, Some(period)))?;
            }
            if let Some(best) = evaluator.standings.best(|params| params.period.is_some()) {
                let both = with_period(&offsets[0], best.recipe().params.period);
                offsets.extend([best.recipe().clone(), both]);
            }
        }
        if let Some(preprocessor) = preprocessor {
            let mut variants = Vec::new();
            if given.center != Some(Center::Effects) {
                variants = preprocessor.scalings(&plain);
                offsets.extend(offsets.is_empty().then(|| plain.clone()));
            }
            variants.extend(
                offsets
                    .iter()
                    .flat_map(|offset| preprocessor.transforms(offset)),
            );
            evaluator.score_all(&variants)?;
        }

        let standings = &mut evaluator.standings;
        standings.reweigh();
        let has_effects = |params: &CompletionParams| params.center == Some(Center::Effects);
        let effects = standings.best(|params| has_effects(params) && params.period.is_none());
        let choices = effects
            .into_iter()
            .chain(standings.best(|params| params.period.is_some()));
        let choices = choices.map(|record| (record.recipe().params.clone(), record.criterion()));
        let found = Self {
            best: standings
                .records
                .first()
                .map(|best| best.recipe().params.clone()),
            choices: choices.filter(|_| is_free).collect(),
        };
        if starter.params.penalty != Penalty::OFFSET_ALONE {
            standings.records.clear();
        }
        Ok(found)
    }

    /// The starter under the best offset's transforms, and under its shrinkage if effects were asked for.
    pub fn start(&self, starter: &CompletionRecipe) -> CompletionRecipe {
        let helpful = starter.method().preprocessing(&starter.params);
        starter.with(|CompletionRecipe { params, .. }| {
            let Some(best) = &self.best else { return };
            let is_effects =
                params.penalty == Penalty::OFFSET_ALONE && params.center == Some(Center::Effects);
            if is_effects || helpful.contains(&Preprocessing::Transform) {
                params.transforms = best.transforms.clone();
            }
            if params.center == Some(Center::Effects) {
                params.shrinkage = best.shrinkage;
            }
        })
    }

    /// The recipe above each offset that alone comes near its `criterion`, and perhaps above none.
    pub fn beneath(
        &self,
        recipe: &CompletionRecipe,
        criterion: f64,
        tries_uncentred: bool,
    ) -> Vec<CompletionRecipe> {
        let uncentred = CompletionParams {
            center: Some(Center::None),
            ..CompletionParams::default()
        };
        let may_be_uncentred =
            tries_uncentred && !self.choices.is_empty() && recipe.params.scale_by.is_none();
        let near = self
            .choices
            .iter()
            .filter(|choice| choice.1 < (1.0 + TUNING_GAIN) * criterion);
        let offsets = near
            .map(|choice| &choice.0)
            .chain(may_be_uncentred.then_some(&uncentred));
        let above = |offset: &CompletionParams| {
            recipe.with(|CompletionRecipe { params, .. }| {
                (params.center, params.shrinkage) = (offset.center, offset.shrinkage);
                params.period = offset.period;
            })
        };
        offsets.map(above).collect()
    }
}

/// The periods that the data shows, and a period of 1 along the longest modes, which gives each fibre's mean.
fn periods_to_try(profile: &DataProfile) -> Vec<[usize; 2]> {
    let shape = profile.structure.shape;
    if is_sparse(shape.iter().product(), profile.structure.count) {
        return Vec::new();
    }
    let modes = (0..shape.len()).filter(|&mode| shape.len() > 2 && shape[mode] > 2);
    let mut modes: Vec<usize> = modes.collect();
    modes.sort_by_key(|&mode| std::cmp::Reverse(shape[mode]));
    let fibres = modes.into_iter().take(MOST_MODES).map(|mode| [mode, 1]);
    profile.periods.iter().copied().chain(fibres).collect()
}
