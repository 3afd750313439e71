//! `patches`: each patch is a task, whose examples are its observed cells, and patches that look alike
//! share a covariance. A sweep groups similar patches, refits the nearest of each group from their own
//! observations under the others' spread, and averages the overlaps.
//!
//! Lambda multiplies the noise that the refits assume, which follows from the start's held-out error.

mod fit;
mod geometry;
mod grain;
mod outliers;
mod references;
mod start;

use self::geometry::{Geometry, USUAL_SWEEPS};
use crate::backend::patches::{NEIGHBOURS, REFITS};
use crate::backend::{Engine, on_engine};
use crate::data::Observations;
use crate::error::{Error, Result};
use crate::model::completion::extent::Sensitivity;
use crate::model::completion::structure::FEW_CHANNELS;
use crate::model::completion::{
    Completing, CompletionMethod, CompletionParams, CompletionPath, CompletionRecipe, Cost, Extent,
    Preprocessing, Structure, TensorSurvey, admit_dense,
};
use crate::model::{Amount, Climb, Ladder, Parameter};
use crate::solver::Stopping;

/// For one, two and three ordered modes. Of the last, the first suits motion and the second stillness.
const PATCHES: [&[&[usize]]; 3] = [&[&[16], &[32]], &[&[8, 8]], &[&[2, 6, 6], &[4, 5, 5]]];
const LONGEST_PATCH: usize = 64;
const FEWEST_TRIAL_SWEEPS: usize = 8;
const MOST_SWEEPS: usize = 200;
/// Few gaps are small ones, and settle in this many sweeps.
const SWEEPS_FOR_FEW_GAPS: f64 = 10.0;
const MOST_CHANNELS: usize = 128;

/// Chooses up to three ordered modes. The mode along which motion is followed comes first.
fn ordered_modes(given: &CompletionParams, data: &Structure) -> Vec<usize> {
    if let Some(modes) = &given.ordered_modes {
        return modes.clone();
    }
    let (shape, wanted) = (data.shape, given.patch.as_ref().map(Vec::len));
    let mut modes: Vec<usize> = (0..shape.len()).collect();
    let is_found = |mode: usize| shape[mode] > FEW_CHANNELS && data.ordered.contains(&mode);
    modes.sort_by_key(|&mode| std::cmp::Reverse((is_found(mode), shape[mode])));
    let found = modes.iter().filter(|&&mode| is_found(mode)).count();
    let long = shape.iter().filter(|&&size| size > FEW_CHANNELS).count();
    modes.truncate(
        wanted
            .unwrap_or(if found > 0 { found } else { long })
            .clamp(1, 3),
    );
    let Ok([longest, middle, shortest]) = <[usize; 3]>::try_from(&modes[..]) else {
        modes.sort_unstable();
        return modes;
    };
    // Frames come first in a clip with colours. Elsewhere they are the mode of the odd size.
    let is_clip = shape.len() == 4 && !modes.contains(&3);
    let odd = if shape[longest] * shape[shortest] > shape[middle].pow(2) {
        longest
    } else {
        shortest
    };
    modes.sort_unstable_by_key(|&mode| (is_clip || mode != odd, mode));
    modes
}

fn patches(recipe: &CompletionRecipe, _: &TensorSurvey) -> Option<Ladder<CompletionParams>> {
    let usual = PATCHES.get(recipe.params.ordered_modes.as_ref()?.len() - 1)?;
    Ladder::of(recipe, Climb::Every, *usual, |recipe, patch| {
        recipe.params.patch = Some(patch.to_vec())
    })
}

pub(super) struct PatchCompletion;

impl CompletionMethod for PatchCompletion {
    fn parameters(&self) -> &'static [Parameter<CompletionParams>] {
        const {
            &[
                Parameter::new("ordered-modes", &[]),
                Parameter::structural("patch", &[patches]),
                Parameter::new("sweeps", &[]),
            ]
        }
    }

    fn check_ranges(&self, given: &CompletionParams, _: &Observations) -> Result<()> {
        let is_sound = |patch: &&Vec<usize>| {
            (1..=3).contains(&patch.len())
                && patch.iter().all(|size| (1..=LONGEST_PATCH).contains(size))
        };
        if let Some(patch) = given.patch.as_ref().filter(|patch| !is_sound(patch)) {
            return Err(Error::argument(
                "patch",
                format!("{patch:?}"),
                format!("one to three sizes from 1 to {LONGEST_PATCH}"),
            ));
        }
        match given
            .sweeps
            .filter(|sweeps| !(1..=MOST_SWEEPS).contains(sweeps))
        {
            Some(sweeps) => Err(Error::argument(
                "sweeps",
                sweeps,
                format!("from 1 to {MOST_SWEEPS}"),
            )),
            None => Ok(()),
        }
    }

    fn is_open(&self, given: &CompletionParams, _: usize) -> bool {
        given.patch.is_none() || given.ordered_modes.is_none()
    }

    fn start(&self, recipe: &mut CompletionRecipe, data: &Structure) {
        let modes = ordered_modes(&recipe.params, data);
        recipe.lambda = Amount::or(recipe.params.lambda, 1.0);
        let params = &mut recipe.params;
        params
            .patch
            .get_or_insert_with(|| PATCHES[modes.len().min(3) - 1][0].to_vec());
        let sweeps = if data.has_few_gaps() {
            SWEEPS_FOR_FEW_GAPS
        } else {
            USUAL_SWEEPS
        };
        // The work of a sweep grows with the number of sweeps, so a fit's cost grows with its square.
        params
            .sweeps
            .get_or_insert((sweeps * data.effort.sqrt()) as usize);
        params.ordered_modes = Some(modes);
    }

    /// Less noise converges sooner, so it wins in a trial's few sweeps and loses in the final fit.
    fn least_lambda(&self) -> Option<f64> {
        Some(1.0)
    }

    /// It takes its offsets and scales from each neighbourhood.
    fn preprocessing(&self, _: &CompletionParams) -> &'static [Preprocessing] {
        &[]
    }

    /// It keeps the observations that it trusts, and held-out errors cannot show the outliers among those.
    fn outlier_weights(&self) -> &'static [f64] {
        &[]
    }

    /// Lambda has no unit.
    fn sensitivity(&self, _: &CompletionRecipe, _: &Extent) -> Sensitivity {
        Sensitivity::unitless(1.0)
    }

    fn resolve(&self, recipe: &CompletionRecipe, _: &Extent, params: &mut CompletionParams) {
        params.mu = outliers::mu(recipe);
    }

    fn cost(&self, recipe: &CompletionRecipe, shape: &[usize], observations: usize) -> Cost {
        let geometry = Geometry::of(&recipe.params, shape);
        let (cells, patch) = (
            shape.iter().product::<usize>() as f64,
            geometry.sweep(0).patch_cells() as f64,
        );
        let near_gaps = cells.min(3.0 * (cells - observations as f64).max(0.0));
        let order = (patch * observations as f64 / cells).min(NEIGHBOURS as f64);
        let groups = geometry.coverage() * near_gaps / (REFITS as f64 * patch);
        Cost {
            set_up: 2500.0 * cells,
            iteration: groups * (1500.0 * patch + 300.0 * order * order) + 100.0 * cells,
            dispatches: 2.0,
            iterations: geometry.sweeps as f64,
        }
    }

    fn admit(&self, engine: &Engine, recipe: &CompletionRecipe, shape: &[usize]) -> Result<()> {
        let (modes, patch) = geometry::settings(&recipe.params);
        if modes.len() != patch.len() {
            return Err(Error::argument(
                "ordered-modes",
                format!("{modes:?}"),
                "one to three, each with a size in patch",
            ));
        }
        admit_dense(engine, shape, 9, 0.0)?;
        let geometry = Geometry::of(&recipe.params, shape);
        if geometry.channels > MOST_CHANNELS || shape.iter().product::<usize>() > i32::MAX as usize
        {
            return Err(Error::data(format!(
                "the penalty patches takes under 2^31 cells, with up to {MOST_CHANNELS} channels in the modes that are not ordered, and there are {} channels",
                geometry.channels
            )));
        }
        Ok(())
    }

    /// The sweeps end before this, unless nothing moves.
    fn stopping(&self, _: &CompletionRecipe, _: usize) -> Stopping {
        Stopping::new(1e-6, MOST_SWEEPS + 1)
    }

    /// Trials skip the last third of the sweeps, which gains only a few percent.
    fn trial_stopping(&self, recipe: &CompletionRecipe, _: usize) -> Stopping {
        let sweeps = recipe.params.sweeps.expect("the recipe was started");
        Stopping::new(1e-6, (2 * sweeps / 3).max(FEWEST_TRIAL_SWEEPS))
    }

    fn resumes(&self) -> bool {
        false
    }

    fn conditions_on_observations(&self) -> bool {
        true
    }

    fn open(&self, engine: &Engine, input: &Completing) -> Result<Box<dyn CompletionPath>> {
        on_engine!(engine, |backend| Ok(Box::new(fit::Patches::new(
            backend, input
        )?)))
    }
}
