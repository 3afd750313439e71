//! Chooses what a completion's settings leave open, and measures how wrong its fills will be.
//!
//! `auto` races every method on held-out gaps that copy the real ones, and blends the best. `named`
//! searches the settings of one method. `interval` calibrates bounds for either.

mod auto;
mod expected;
mod holdout;
mod interval;
mod look;
mod named;
mod neighbours;
mod sample;
mod validator;

pub use self::expected::ExpectedErrors;
pub(crate) use self::interval::{Calibration, Filling};
use super::{Choice, Job};
use crate::data::{Observations, Summary};
use crate::error::{Error, Result};
use crate::model::completion::{
    CompletionParams, CompletionRecipe, Extent, Look, MU, Part, Penalty, Units,
};

/// A tensor to fill in.
#[derive(Clone, Copy)]
pub(crate) struct Target<'a> {
    pub seen: &'a Observations<'a>,
    pub summary: &'a Summary,
    /// The cells asked for. By default they are the missing ones.
    pub wanted: Option<&'a [usize]>,
    /// Whether the observed cells take fitted values too.
    pub denoise: bool,
    /// Whether the result must fill each new slice of mode 0 from its own observations.
    pub by_slice: bool,
}

/// What to fit, and the evidence for it.
pub(crate) struct Plan {
    /// The heaviest part's recipe, with the evidence for the whole.
    pub choice: Choice<CompletionParams>,
    /// Each part's weights and recipe, the heaviest first.
    pub parts: Vec<(Part, CompletionRecipe)>,
    /// The best that can be fitted in a moment, for a job that is interrupted.
    pub quick: Option<CompletionRecipe>,
    pub expected_errors: Option<ExpectedErrors>,
    pub notes: Vec<String>,
}

impl Plan {
    fn of(choice: Choice<CompletionParams>) -> Self {
        Self {
            parts: vec![(
                Part::alone(choice.recipe.params.clone()),
                choice.recipe.clone(),
            )],
            choice,
            quick: None,
            expected_errors: None,
            notes: Vec::new(),
        }
    }
}

/// `bounded` is whether the user spoke of bounds, if only to open them.
pub(crate) fn plan(
    job: &Job,
    target: Target,
    given: &CompletionParams,
    bounded: bool,
) -> Result<Plan> {
    if given.penalty.method().is_none() {
        return auto::plan(job, target, given, bounded);
    }
    let parts = given.parts();
    let choose = |part: &Part| named::choose(job, target.seen, target.summary.count, &part.params);
    let mut choices = parts.iter().map(choose).collect::<Result<Vec<_>>>()?;
    let recipes = choices.iter().map(|choice| choice.recipe.clone());
    Ok(Plan {
        parts: parts.into_iter().zip(recipes).collect(),
        ..Plan::of(choices.swap_remove(0))
    })
}

/// The first recipe of each method that may run, in the order of their turns; and why each of
/// the others that suit the data may not.
fn starters(
    job: &Job,
    given: &CompletionParams,
    look: &Look,
) -> Result<(Vec<CompletionRecipe>, Vec<Refusal>)> {
    let named = given.penalty.method().map(|_| 0);
    let mut entrants: Vec<(u32, Penalty)> = given
        .contenders()
        .filter_map(|(penalty, method)| Some((named.or(method.turn(given, look))?, penalty)))
        .collect();
    entrants.sort_by_key(|entrant| entrant.0);
    let (mut starters, mut refusals) = (Vec::new(), Vec::new());
    for (_, penalty) in entrants {
        let mut recipe = CompletionRecipe::new(given, penalty);
        recipe.method().start(&mut recipe, look);
        match recipe
            .method()
            .admit(&job.placer.cpu(), &recipe, look.shape)
        {
            Ok(()) => starters.push(recipe),
            Err(error) => refusals.push((penalty, error)),
        }
    }
    if starters.is_empty() {
        let allowed = "named, since no one penalty uses all the settings given";
        return Err(refusals.pop().map_or(
            Error::argument("penalty", given.penalty, allowed),
            |refusal| refusal.1,
        ));
    }
    Ok((starters, refusals))
}

/// Where there is nothing to predict, validation has nothing to say. So the plain penalty matches
/// the data, or in a robust fit parts its background from its foreground.
pub(crate) fn for_whole_tensor(
    given: &CompletionParams,
    shape: &[usize],
) -> Option<CompletionParams> {
    if given.penalty.method().is_some() || given.admits(Penalty::PLAIN).is_err() {
        return None;
    }
    let mut recipe = CompletionRecipe::new(given, Penalty::PLAIN);
    recipe.set_multiple(&MU, 1.0);
    let extent = Extent {
        shape,
        count: shape.iter().product(),
        spread: 1.0,
    };
    let CompletionParams {
        penalty,
        lambda,
        mu,
        ..
    } = Units::new(&recipe, extent).resolve();
    Some(CompletionParams {
        penalty,
        lambda,
        mu,
        ..given.clone()
    })
}

type Refusal = (Penalty, Error);
