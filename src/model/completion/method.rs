//! What the file of a completion method provides.

use std::sync::Arc;

use ndarray::{Array2, ArrayView2};
use rand::rngs::ChaCha8Rng;

use super::cost::{self, Cost};
use super::extent::{Extent, Sensitivity};
use super::{CompletionParams, Learned, Structure};
use crate::backend::Engine;
use crate::data::{Center, Floats, Observations, Standardiser, format_shape};
use crate::error::Result;
use crate::model::{Decomposition, Family, Parameter, Recipe};
use crate::solver::{Limits, Run, Stopping};

pub(super) const USUAL: Stopping = Stopping::new(3e-3, 1000);
/// For tensors so small that iterations cost nothing, and for exact fits of low rank.
pub(super) const TIGHT_TOLERANCE: f64 = 1e-4;
const SMALL_TENSOR: usize = 50_000;
pub(super) const SMALL_TRIAL: usize = 100_000;

pub(crate) type CompletionRecipe = Recipe<CompletionParams>;

pub(crate) trait CompletionMethod: Sync {
    /// The settings that it takes, beyond those of every method.
    fn parameters(&self) -> &'static [Parameter<CompletionParams>] {
        &[]
    }

    /// Refuses a value of one of those. It is asked whichever method was named.
    fn check_ranges(&self, _given: &CompletionParams, _seen: &Observations) -> Result<()> {
        Ok(())
    }

    /// Whether validation must find one of those, for a tensor of this many modes.
    fn is_open(&self, given: &CompletionParams, _order: usize) -> bool {
        given.open(self.parameters()).next().is_some()
    }

    /// The offset, if none is given.
    fn usual_center(&self, _given: &CompletionParams) -> Center {
        Center::Mean
    }

    /// Gives its settings that were left out their first values.
    fn start(&self, _recipe: &mut CompletionRecipe, _data: &Structure) {}

    /// The least multiple of its usual lambda that validation may try. `None` if lambda is not sought.
    fn least_lambda(&self) -> Option<f64> {
        Some(0.0)
    }

    /// The preprocessing that can change its fills, and so is worth a trial.
    fn preprocessing(&self, _params: &CompletionParams) -> &'static [Preprocessing] {
        use Preprocessing::*;
        &[Transform, Offset, Uncentred, Scaling]
    }

    /// The values to try for a robust fit's mu, as multiples of its natural size.
    fn outlier_weights(&self) -> &'static [f64] {
        &[1.0, 1.4, 2.0]
    }

    /// How lambda and mu are measured.
    fn sensitivity(&self, recipe: &CompletionRecipe, extent: &Extent) -> Sensitivity;

    /// Writes its scaled settings into `params`, in the data's units.
    fn resolve(
        &self,
        _recipe: &CompletionRecipe,
        _extent: &Extent,
        _params: &mut CompletionParams,
    ) {
    }

    /// What a fit takes, for the budget of `auto` and for placing it. The default is for ADMM on the unfoldings.
    fn cost(&self, _recipe: &CompletionRecipe, shape: &[usize], _observations: usize) -> Cost {
        cost::of_unfoldings(shape)
    }

    /// Refuses, from its shape alone, a fit that the engine cannot hold.
    fn admit(&self, engine: &Engine, recipe: &CompletionRecipe, shape: &[usize]) -> Result<()>;

    /// When the final fit of this many cells ends, by default.
    fn stopping(&self, _recipe: &CompletionRecipe, cells: usize) -> Stopping {
        tight_if_small(cells, USUAL)
    }

    /// When a fit to one fold of this many cells ends.
    fn trial_stopping(&self, _recipe: &CompletionRecipe, cells: usize) -> Stopping {
        if cells <= SMALL_TRIAL {
            Stopping::new(3e-3, 150)
        } else {
            Stopping::new(1e-2, 40)
        }
    }

    /// Whether it holds the whole tensor while it iterates.
    fn is_dense(&self) -> bool {
        true
    }

    fn can_be_robust(&self) -> bool {
        true
    }

    /// Whether a solve can continue from the one before.
    fn resumes(&self) -> bool {
        true
    }

    /// Whether the settings that win on a crop may lose on the whole tensor.
    fn depends_on_size(&self) -> bool {
        false
    }

    /// Whether its fills are conditional means under a learned covariance. It then cannot denoise the
    /// observations, its lambda is a ridge, and it gives its whole objective as its penalty.
    fn conditions_on_observations(&self) -> bool {
        false
    }

    /// Whether a slice of mode 0 can be filled from its own observations, once the method is fitted.
    fn fills_slices_alone(&self) -> bool {
        false
    }

    /// For such a method: the means of `values`, which are `[variables, slices]`, and their deviations.
    fn fill_slices(
        &self,
        _engine: &Engine,
        _learned: &Learned,
        values: ArrayView2<f64>,
        _asked: Asked,
    ) -> Result<[Array2<f64>; 2]> {
        Ok([Array2::zeros(values.dim()), Array2::ones(values.dim())])
    }

    /// New slices in this shape of `[variables, slices]`, if it has learned their distribution.
    fn simulate(
        &self,
        _learned: &Learned,
        _shape: [usize; 2],
        _random: &mut ChaCha8Rng,
    ) -> Result<Option<Array2<f64>>> {
        Ok(None)
    }

    /// Whether a fit to a tensor of this `order` can fill later times, with nothing but what it has learned.
    fn fills_later_times(&self, _order: usize) -> bool {
        false
    }

    /// Refuses settings that no estimate can meet on these observations.
    fn check_feasible(&self, _input: &Completing) -> Result<()> {
        Ok(())
    }

    /// Sets the fit up on a backend, after [`Self::admit`].
    fn open(&self, engine: &Engine, input: &Completing) -> Result<Box<dyn CompletionPath>>;
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Preprocessing {
    /// A root or a logarithm.
    Transform,
    /// Effects or a periodic profile, in place of the mean.
    Offset,
    /// No offset at all. It matters only to a penalty that a constant changes.
    Uncentred,
    /// Standardising each slice of a mode.
    Scaling,
}

/// What is wanted of [`CompletionMethod::fill_slices`].
#[derive(Clone, Copy, Default)]
pub(crate) struct Asked {
    pub deviations: bool,
    /// One member of an ensemble, counted cyclically, in place of their mean.
    pub member: Option<usize>,
}

/// What a ladder may know of one round of validation.
pub(crate) struct TensorSurvey {
    /// Of the whole tensor.
    pub shape: Vec<usize>,
    /// A fold's observations, and the indices of each mode that have any.
    pub count: usize,
    pub used: Vec<usize>,
    pub first_round: bool,
    pub has_sides: bool,
    /// Pairs of a mode and a lag at which values recur.
    pub periods: Vec<[usize; 2]>,
    /// What the final fit must be able to run on.
    pub cpu: Engine,
}

impl Family for CompletionParams {
    type Survey = TensorSurvey;
}

/// One completion to be made.
pub(crate) struct Completing<'a> {
    pub seen: &'a Observations<'a>,
    pub standardiser: &'a Standardiser,
    pub recipe: &'a CompletionRecipe,
    /// An earlier estimate, in the solver's units.
    pub start: Option<&'a Floats>,
    /// An earlier fit's parameters, which are used as they are.
    pub learned: Option<&'a Learned>,
    /// Of random starts and draws.
    pub seed: u64,
    /// Whether to cut a long set-up short.
    pub is_interrupted: &'a (dyn Fn() -> bool + Sync),
}

impl Completing<'_> {
    pub fn extent(&self) -> Extent<'_> {
        Extent::of(self.standardiser)
    }
}

/// A fit that stays on its backend between lambdas. Everything is in the solver's units.
pub(crate) trait CompletionPath: Send {
    /// Continues from the last solution.
    fn solve(&mut self, lambda: f64, limits: &Limits) -> Result<Run>;
    /// Only these leave the backend, or the factors that give them.
    fn values_at(&mut self, cells: &[usize]) -> Result<Vec<f64>>;
    /// The model, if it is a factored one.
    fn decomposition(&self) -> Option<Result<Arc<Decomposition>>> {
        None
    }
    /// The parameters, if the method can fill other observations with them.
    fn learned(&mut self) -> Result<Option<Learned>> {
        Ok(None)
    }
    /// Each cell's random departure from its fill, if the method has a posterior. Each `key` gives another.
    fn departure(&mut self, _key: u64) -> Result<Option<Vec<f64>>> {
        Ok(None)
    }
    /// Of each missing cell under the model, if the method has its own.
    fn deviations(&mut self) -> Result<Vec<f64>> {
        Ok(Vec::new())
    }
    fn finish(self: Box<Self>) -> Result<Estimate>;
}

pub(crate) struct Estimate {
    pub values: Floats,
    pub penalty: f64,
    pub ranks: Vec<usize>,
}

impl CompletionRecipe {
    pub fn is_exact(&self) -> bool {
        self.lambda.is_zero() && !self.params.robust
    }
}

pub(super) fn tight_if_small(cells: usize, otherwise: Stopping) -> Stopping {
    if cells <= SMALL_TENSOR {
        Stopping::new(TIGHT_TOLERANCE, otherwise.max_iterations)
    } else {
        otherwise
    }
}

/// Refuses this many `arrays` of the shape and `others` more numbers, if the engine cannot hold them.
pub(crate) fn admit_dense(
    engine: &Engine,
    shape: &[usize],
    arrays: usize,
    others: f64,
) -> Result<()> {
    let cells: f64 = shape.iter().map(|&size| size as f64).product();
    let what = || {
        format!(
            "a dense tensor of {} ({cells:.3e} cells)",
            format_shape(shape)
        )
    };
    // The result may be of doubles, and a blend holds it while its later parts run.
    let others = others + 8.0 * cells / engine.bytes(1.0);
    engine.admit(what, cells * arrays as f64 + others, 2.0 * cells + others)
}
