//! The methods that a choice is among, in the order of their probes.

use super::target::Target;
use crate::error::{Error, Result};
use crate::model::completion::{CompletionParams, CompletionRecipe, Penalty, Structure};
use crate::select::Job;

/// Each row whose condition holds adds its methods. Earlier ones get more of the budget.
fn usual_methods(data: &Structure) -> Vec<Penalty> {
    use Penalty::*;
    let is_ordered = !data.ordered.is_empty();
    let (is_matrix, is_tensor) = (data.long_modes() >= 2, data.long_modes() >= 3);
    let is_unordered = is_matrix && (!is_ordered || data.is_like_ratings());
    let has_sides = data.axes.iter().any(|axis| !axis.sides.is_empty());
    let rows: &[(bool, &[Penalty])] = &[
        (true, &[None]),
        (is_ordered, &[Smooth]),
        (has_sides || data.is_like_ratings(), &[Cp]),
        (data.is_picture(), &[Patches]),
        (data.has_time_axis(), &[Autoregressive]),
        (is_matrix && data.is_table(), &[Gaussian]),
        (is_unordered, &[Tucker]),
        (is_unordered && !data.is_table(), &[Cp]),
        (is_matrix && data.is_tall(), &[Gaussian]),
        (data.is_series(), &[Autoregressive]),
        (is_matrix && is_ordered, &[Gradient]),
        (is_matrix, &[Trace]),
        (data.is_picture(), &[Tucker]),
        (is_matrix, &[Truncated]),
        (is_tensor, &[Tubal, Cp]),
        (is_matrix, &[Tucker]),
        (is_matrix && data.effort > 1.0, &[Envelope]),
        (is_tensor && data.effort > 1.0, &[Latent]),
    ];
    let mut methods = Vec::new();
    for &penalty in rows.iter().filter(|row| row.0).flat_map(|row| row.1) {
        if !methods.contains(&penalty) {
            methods.push(penalty);
        }
    }
    methods
}

/// Whether the method can do what was asked, beyond taking the settings.
pub(super) fn serves(
    job: &Job,
    target: Target,
    given: &CompletionParams,
    penalty: Penalty,
) -> bool {
    let method = penalty.method().expect("a portfolio names its penalties");
    let honours_lambda = match (given.lambda, penalty) {
        (None, _) => true,
        // Their lambdas are ridges, in other units.
        (Some(_), Penalty::Gaussian | Penalty::Autoregressive | Penalty::Cp | Penalty::Network) => {
            false
        }
        // Neither can match the observations, but `tucker` may be all that fits in memory.
        (Some(0.0), Penalty::None) => false,
        (Some(0.0), Penalty::Tucker) => !given.fits_densely(&job.placer.cpu(), target.seen.shape()),
        (Some(_), _) => true,
    };
    honours_lambda
        && (!target.by_slice || method.fills_slices_alone())
        && (target.later.is_none() || method.fills_later_times(target.seen.shape().len()))
        && !(target.denoise && method.conditions_on_observations())
}

/// The simple fills that every other must beat: an offset alone, and interpolation.
pub(super) fn is_baseline(penalty: Penalty) -> bool {
    matches!(penalty, Penalty::None | Penalty::Smooth)
}

/// Whether `auto` tries it after the race, and outside the budget.
pub(super) fn is_after_the_race(penalty: Penalty) -> bool {
    penalty == Penalty::Network
}

pub(super) struct Portfolio {
    /// Each method's first recipe. There is at least one.
    pub starters: Vec<CompletionRecipe>,
    /// Why others were left out.
    pub notes: Vec<String>,
}

impl Portfolio {
    /// If the tensor `is_sparse`, methods that hold all its cells run only where no other can.
    pub fn of(
        job: &Job,
        target: Target,
        given: &CompletionParams,
        structure: &Structure,
        is_sparse: bool,
    ) -> Result<Self> {
        let contenders: Vec<Penalty> = given.contenders().map(|(penalty, _)| penalty).collect();
        let mut methods = usual_methods(&Structure {
            ordered: (given.ordered_modes.as_ref().unwrap_or(&structure.ordered)).clone(),
            ..structure.clone()
        });
        let serves = |&penalty: &Penalty| serves(job, target, given, penalty);
        methods.retain(|penalty| contenders.contains(penalty) && serves(penalty));
        // A method was named, or a setting calls for one that is not usual on such data.
        if methods.is_empty() {
            methods = contenders;
        }
        if methods.iter().any(serves) {
            methods.retain(serves);
        }

        let (mut starters, mut refusals) = (Vec::new(), Vec::new());
        for penalty in methods {
            let mut recipe = CompletionRecipe::new(given, penalty);
            let method = recipe.method();
            method.start(&mut recipe, structure);
            match method.admit(&job.placer.cpu(), &recipe, structure.shape) {
                Ok(()) => starters.push(recipe),
                Err(error) => refusals.push((penalty, error)),
            }
        }
        if starters.is_empty() {
            let allowed = "named, since no one penalty uses all the settings given";
            let unmet = Error::argument("penalty", given.penalty, allowed);
            return Err(refusals.pop().map_or(unmet, |(_, error)| error));
        }
        let note = |(penalty, cause)| format!("{penalty} was passed over: {cause}");
        let mut notes: Vec<String> = refusals.into_iter().map(note).collect();
        let is_factored = |recipe: &CompletionRecipe| {
            !recipe.method().is_dense() && !is_baseline(recipe.params.penalty)
        };
        if is_sparse && given.penalty.method().is_none() && starters.iter().any(is_factored) {
            starters.retain(|recipe| !recipe.method().is_dense());
            let note = "the dense methods were passed over, since so few of the cells are observed";
            notes = vec![note.into()];
        }
        Ok(Self { starters, notes })
    }

    pub fn has_dense_method(&self) -> bool {
        self.starters
            .iter()
            .any(|recipe| recipe.method().is_dense())
    }
}
