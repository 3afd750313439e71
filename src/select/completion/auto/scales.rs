//! The scalings, transforms and bounds that `auto` may choose, where none were given.

use super::judge::Record;
use crate::data::{Center, Element, Transform, quantile};
use crate::model::completion::{CompletionParams, CompletionRecipe};
use crate::select::completion::expected::Tag;
use crate::select::completion::look::{FirstLook, Likeness};

/// No column weighs more than this many times the typical one, or less than as many times.
const WEIGHT_RANGE: f64 = 10.0;
/// A column's noise is judged from at least this many errors, and for at most this many columns.
const FEWEST_ERRORS: f64 = 15.0;
const MOST_WEIGHTS: usize = 256;

pub(super) struct Scales {
    /// The first of each is where every method starts.
    scalings: Vec<Option<usize>>,
    transforms: Vec<Vec<Option<Transform>>>,
    natural_bounds: bool,
    column_mode: Option<usize>,
    /// The columns' units, if they may be weighted.
    units: Vec<f64>,
}

impl Scales {
    pub fn new(given: &CompletionParams, look: &FirstLook, bounded: bool) -> Self {
        let (columns, free) = (&look.columns, !given.has_amounts());
        let scalings = match columns.likeness {
            _ if given.scale_by.is_some() || !free => vec![given.scale_by],
            Likeness::Alike => vec![None],
            Likeness::Different => vec![None, columns.mode],
            Likeness::OwnUnits => vec![columns.mode],
        };
        let by_column = columns.mode.is_some() && scalings == [columns.mode];
        let mut transforms = vec![given.transforms.clone()];
        if free && given.transform.is_none() && given.transforms.is_empty() {
            transforms.extend(
                look.transforms
                    .iter()
                    .filter(|way| way.len() == 1 || by_column)
                    .cloned(),
            );
        }
        // An integer type's range says nothing of the data in it.
        let is_type_range = Element::ALL
            .iter()
            .any(|element| given.bounds.is_some() && element.integer_range() == given.bounds);
        let weighable = free
            && by_column
            && given.slice_weights.is_empty()
            && columns.moments.len() <= MOST_WEIGHTS;
        Self {
            scalings,
            transforms,
            natural_bounds: given.natural_bounds || !bounded || is_type_range,
            column_mode: columns.mode,
            units: if weighable {
                columns.units()
            } else {
                Vec::new()
            },
        }
    }

    pub fn start(&self, recipe: &mut CompletionRecipe) {
        if recipe.params.center == Some(Center::Effects) {
            recipe.params.shrinkage = Some(recipe.params.preparation().shrinkage);
        }
        recipe.params.natural_bounds = self.natural_bounds;
        self.scale(&mut recipe.params, self.scalings[0]);
    }

    fn scale(&self, params: &mut CompletionParams, mode: Option<usize>) {
        params.scale_by = mode;
        params.bounds_by = self
            .column_mode
            .filter(|_| self.natural_bounds && mode.is_none());
    }

    /// The recipe under each scaling.
    pub fn scalings(&self, recipe: &CompletionRecipe) -> impl Iterator<Item = CompletionRecipe> {
        self.scalings
            .iter()
            .filter(|_| !recipe.method().learns_covariance())
            .map(|&mode| recipe.with(|recipe| self.scale(&mut recipe.params, mode)))
    }

    /// The recipe on each scale.
    pub fn transforms(&self, recipe: &CompletionRecipe) -> impl Iterator<Item = CompletionRecipe> {
        self.transforms
            .iter()
            .map(|way| recipe.with(|recipe| recipe.params.transforms = way.clone()))
    }

    /// The record's recipe, with each column weighted by the inverse of its noise. A fit follows its
    /// own observations more closely than the noise and others less, by about one factor, so the
    /// noise is taken as the geometric mean of the two errors.
    pub fn reweighted(&self, record: &Record, tags: &[Tag]) -> Option<CompletionRecipe> {
        let recipe = record.recipe();
        if self.units.is_empty() || recipe.lambda.is_zero() || recipe.method().learns_covariance() {
            return None;
        }
        let mean_sizes = |errors: &mut dyn Iterator<Item = (usize, f64)>| {
            let mut sums = vec![[0.0; 2]; self.units.len()];
            errors.for_each(|(column, error)| {
                sums[column] = [sums[column][0] + 1.0, sums[column][1] + error.abs()]
            });
            sums.into_iter()
                .map(|[count, sum]| (count >= FEWEST_ERRORS).then_some(sum / count))
                .collect::<Vec<_>>()
        };
        let own = mean_sizes(&mut record.residuals.iter().copied());
        let held = mean_sizes(
            &mut tags
                .iter()
                .map(|tag| tag.column)
                .zip(record.errors.iter().copied()),
        );
        let noise = |column: usize| {
            Some((own[column]? * held[column].or(own[column])?).sqrt() / self.units[column])
                .filter(|noise| noise.is_normal())
        };
        let typical = quantile((0..own.len()).filter_map(noise).collect(), 0.5);
        let weight = |column| {
            noise(column).map_or(1.0, |own| {
                (typical / own).clamp(1.0 / WEIGHT_RANGE, WEIGHT_RANGE)
            })
        };
        let weights = (0..own.len()).map(|column| (100.0 * weight(column)).round() / 100.0);
        typical
            .is_finite()
            .then(|| recipe.with(|recipe| recipe.params.slice_weights = weights.collect()))
    }
}
