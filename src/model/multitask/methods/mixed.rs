//! `mixed`: weights that vary by each task column, with a covariance for each that is learned.

use crate::backend::Engine;
use crate::data::Loss;
use crate::error::{Error, Result, require_non_negative};
use crate::model::multitask::hierarchy::{
    Effects, Grouped, Grouping, HierarchicalMethod, Hierarchy, HierarchyPath, Sample, mixed,
};
use crate::model::multitask::method::{BY_LIKELIHOOD, Stoppings};
use crate::model::multitask::{
    Fitter, Likelihood, MultiTaskParams, TaskMethod, TaskRecipe, TaskSurvey,
};
use crate::model::{Climb, Ladder, Parameter, Scaled, Walk};
use crate::solver::{Limits, Run};

pub(super) const NU: Scaled<MultiTaskParams> = Scaled {
    name: "nu",
    given: |params| params.nu,
    neutral: 30.0,
};

/// A path of `nu` from `first`, at `density` steps a decade, until the held-out density falls.
pub(super) fn nu_walk(first: f64, density: f64, decades: [f64; 2]) -> Walk<MultiTaskParams> {
    Walk {
        vary: |recipe, nu| recipe.set_multiple(&NU, nu),
        first,
        density,
        decades,
        setback: 0.0,
        patience: 1,
        is_level: |_| false,
    }
}

/// With one slope, a diagonal covariance is spherical.
fn targets(recipe: &TaskRecipe, survey: &TaskSurvey) -> Option<Ladder<MultiTaskParams>> {
    let ladder = Ladder::of(recipe, Climb::Every, [false, true], |recipe, diagonal| {
        recipe.params.diagonal = Some(diagonal)
    });
    ladder.filter(|_| recipe.params.varying.is_none() && survey.shape[1] > 2)
}

pub(super) struct MixedTasks;

impl TaskMethod for MixedTasks {
    fn parameters(&self) -> &'static [Parameter<MultiTaskParams>] {
        const {
            &[
                Parameter::new("varying", &[]),
                Parameter::new("combined", &[]),
                Parameter::new("overdispersed", &[]),
                Parameter::new("likelihood", &[]),
                Parameter::new("diagonal", &[targets]),
                Parameter::scaled(&NU, &[]),
            ]
        }
    }

    fn check_ranges(&self, given: &MultiTaskParams) -> Result<()> {
        if given.overdispersed == Some(true) && given.loss != Loss::Poisson {
            return Err(Error::argument(
                "loss",
                given.loss,
                "poisson to be overdispersed",
            ));
        }
        if given.likelihood == Some(Likelihood::Reml) && given.loss != Loss::Squared {
            return Err(Error::argument(
                "likelihood",
                Likelihood::Reml,
                format!("ml under the {} loss", given.loss),
            ));
        }
        require_non_negative("nu", given.nu)
    }

    fn start(&self, TaskRecipe { params, .. }: &mut TaskRecipe) {
        params.diagonal = params
            .diagonal
            .or(params.varying.is_none().then_some(false));
    }

    fn is_settled(&self, given: &MultiTaskParams) -> bool {
        given.varying.is_some()
    }

    fn walk(&self, given: &MultiTaskParams) -> Option<Walk<MultiTaskParams>> {
        (given.nu.is_none() && given.varying.is_none()).then(|| nu_walk(1e3, -1.5, [1.3, 3.4]))
    }

    fn stoppings(&self) -> Stoppings {
        BY_LIKELIHOOD
    }

    fn fitter(&self) -> Fitter<'_> {
        Fitter::Hierarchical(self)
    }
}

impl HierarchicalMethod for MixedTasks {
    fn terms(&self, grouped: &Grouped, params: &MultiTaskParams) -> Result<Vec<Grouping>> {
        grouped.groupings(
            params.varying.as_deref(),
            params.combined.unwrap_or(params.varying.is_none()),
        )
    }

    fn params(&self, recipe: &TaskRecipe) -> MultiTaskParams {
        let nu = recipe.params.nu.or(recipe
            .params
            .varying
            .is_none()
            .then(|| recipe.multiple(&NU)));
        MultiTaskParams {
            nu,
            ..recipe.params.clone()
        }
    }

    fn work(&self, sample: &Sample, _: &MultiTaskParams) -> f64 {
        mixed::work(sample)
    }

    /// Several terms may be crossed, and take conjugate gradients.
    fn dispatches(&self, sample: &Sample, _: &MultiTaskParams) -> f64 {
        sample.parts as f64 * if sample.terms.len() > 1 { 300.0 } else { 50.0 }
    }

    fn iterations(&self, sample: &Sample) -> f64 {
        if sample.has_slopes() { 40.0 } else { 8.0 }
    }

    fn open<'a>(
        &self,
        engine: &Engine,
        sample: &'a Sample,
        params: &MultiTaskParams,
        _: u64,
    ) -> Result<Box<dyn HierarchyPath + 'a>> {
        mixed::open(engine, sample, params)
    }

    fn adapt(
        &self,
        engine: &Engine,
        learned: &Hierarchy,
        sample: &Sample,
        limits: &Limits,
    ) -> Result<(Vec<Vec<Effects>>, Run)> {
        mixed::adapt(engine, learned, sample, limits)
    }
}
