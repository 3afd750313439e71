//! Scores one recipe on held-out data, at the best point of its path of lambdas.

use super::{Candidate, Job};
use crate::backend::{DeviceKind, Engine, Purpose, Workload};
use crate::error::Result;
use crate::model::{Recipe, Step, Walk};

/// A penalised fit must gain this share over the exact one to be preferred.
const MARGIN: f64 = 0.002;
/// An error of this multiple of the best ends a path before its least length.
const LOST: f64 = 1.1;

pub(super) type Tried<P> = Result<Trial<P>>;

/// A family's folds and its score.
pub(super) trait Validator {
    type Params: Clone;

    fn job(&self) -> &Job;
    /// The share of validation that is done, if that is known.
    fn progress(&self) -> f64 {
        0.0
    }
    /// Of a trial on all folds.
    fn workload(&self, recipe: &Recipe<Self::Params>) -> Workload;
    /// `None` if the recipe leaves nothing to walk along.
    fn walk(&self, recipe: &Recipe<Self::Params>) -> Option<Walk<Self::Params>>;
    /// A function that fits every fold and scores them, each time from where it left off.
    fn open(
        &self,
        engine: &Engine,
        recipe: &Recipe<Self::Params>,
    ) -> Result<impl FnMut(Recipe<Self::Params>) -> Tried<Self::Params>>;
}

#[derive(Clone)]
pub(super) struct Trial<P> {
    pub recipe: Recipe<P>,
    /// The recipe in the data's units.
    pub params: P,
    /// What chooses. It is infinite for a fit that failed.
    pub criterion: f64,
    /// The criterion at the start of the walk.
    pub first_criterion: f64,
    /// The size of the data on the criterion's scale.
    pub spread: f64,
    /// What is reported.
    pub error: f64,
    pub device: DeviceKind,
}

impl<P: Clone> Trial<P> {
    pub fn new(recipe: Recipe<P>, params: P, [criterion, error]: [f64; 2], spread: f64) -> Self {
        let criterion = if criterion.is_nan() {
            f64::INFINITY
        } else {
            criterion
        };
        Self {
            recipe,
            params,
            criterion,
            first_criterion: criterion,
            spread,
            error,
            device: DeviceKind::Cpu,
        }
    }

    /// The trial, as one that this engine ran.
    pub fn on(self, engine: &Engine) -> Self {
        Self {
            device: engine.kind(),
            ..self
        }
    }

    pub fn candidate(&self, round: usize) -> Candidate<P> {
        Candidate {
            params: self.params.clone(),
            error: self.error,
            round,
            device: Some(self.device),
            soundness: None,
        }
    }
}

/// How much of its path a recipe is worth.
#[derive(Clone, Copy)]
pub(super) enum Reach {
    /// Only its own lambda.
    Stay,
    /// All of it, unless its exact fit's criterion is above this.
    Within(f64),
}

pub(super) fn try_recipe<V: Validator>(
    validator: &V,
    recipe: &Recipe<V::Params>,
    reach: Reach,
) -> Result<Trial<V::Params>> {
    let job = validator.job();
    job.watch.begin_candidate(validator.progress());
    let attempt = |engine: &Engine| {
        let mut solve = validator.open(engine, recipe)?;
        let (Some(walk), Reach::Within(hopeless)) = (validator.walk(recipe), reach) else {
            return solve(recipe.clone());
        };
        let at = |multiple| solve(recipe.with(|recipe| (walk.vary)(recipe, multiple)));
        follow(&walk, hopeless, at, || job.watch.stopped())
    };
    Ok(job
        .placer
        .run(Purpose::Trial, validator.workload(recipe), attempt)?
        .0)
}

fn follow<P: Clone>(
    walk: &Walk<P>,
    hopeless: f64,
    mut at: impl FnMut(f64) -> Result<Trial<P>>,
    stopped: impl Fn() -> bool,
) -> Result<Trial<P>> {
    let (mut best, mut first) = (at(walk.probe.unwrap_or(walk.first))?, walk.first);
    if walk.probe == Some(0.0) {
        first *= (best.criterion / best.spread).min(1.0);
        if first == 0.0 || (best.criterion.is_finite() && best.criterion > hopeless) {
            return Ok(best);
        }
    }
    let (first_criterion, [least, most]) = (best.criterion, walk.decades);
    let (mut previous, mut misses) = (first_criterion, 0);
    let distances =
        (u32::from(walk.probe.is_none())..).map(|step| f64::from(step) / walk.density.abs());
    for decades in distances.take_while(|&decades| decades <= most && !stopped()) {
        let multiple = first * 10f64.powf(decades.copysign(walk.density));
        let trial = at(multiple)?;
        let criterion = trial.criterion;
        let margin = if best.recipe.lambda.is_zero() {
            MARGIN
        } else {
            0.0
        };
        if criterion < best.criterion * (1.0 - margin) {
            best = trial;
        }
        let change = (criterion - previous).abs() / criterion;
        let missed = criterion > best.criterion * (1.0 + walk.setback)
            || (walk.is_level)(Step {
                multiple,
                decades,
                change,
            });
        (previous, misses) = (criterion, if missed { misses + 1 } else { 0 });
        if misses >= walk.patience && (decades >= least || criterion > LOST * best.criterion) {
            break;
        }
    }
    Ok(Trial {
        first_criterion,
        ..best
    })
}
