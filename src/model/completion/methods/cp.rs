//! `cp`: `W` is a sum of `rank` outer products, fitted to the observations alone.
//!
//! It is one least-squares fit where its loadings are to be read, and otherwise the mean of draws from
//! its posterior. `model/cp` has both.

use std::sync::Arc;

use crate::backend::{Backend, Engine, on_engine};
use crate::data::{Axis, Center, Floats, Observations, format_shape};
use crate::error::{Error, Result};
use crate::model::completion::extent::Sensitivity;
use crate::model::completion::method::USUAL;
use crate::model::completion::{
    Completing, CompletionMethod, CompletionParams, CompletionPath, CompletionRecipe, Cost,
    Estimate, Extent, Penalty, Preprocessing, Structure, TensorSurvey,
};
use crate::model::cp::{Cells, CpFit, Features, LeastSquares, Sampler, kept_draws};
use crate::model::{Amount, Climb, Decomposition, Ladder, Parameter};
use crate::solver::{Limits, Run, Stopping};

const MOST_RANK: usize = 120;
/// The default number of draws is `DRAW_BUDGET` over the cost of a sweep, within the next two limits.
/// Costly draws come from models that fit closely, so they differ little and few are needed.
const DRAW_BUDGET: f64 = 1e10;
const FEWEST_USUAL_DRAWS: usize = 50;
const MOST_USUAL_DRAWS: usize = 200;
const MOST_DRAWS: usize = 500;
/// Least squares needs the exact rank, so it tries a fine grid. Sampling needs only a large enough rank.
const COUNTED_RANKS: [usize; 20] = [
    1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 14, 16, 18, 20, 24, 28, 32, 40,
];
const AMPLE_RANKS: [usize; 5] = [2, 5, 10, 20, 40];
/// Where more of the cells are observed, they are seldom a choice that tells anything.
const MOST_SHARE_FOR_A_PATTERN: f64 = 0.25;

fn is_least_squares(params: &CompletionParams) -> bool {
    params.nonnegative == Some(true)
        || params
            .draws
            .map_or(params.lambda.is_some(), |draws| draws == 0)
}

impl CompletionParams {
    /// Whether the fit's components are to be read, so that their number matters beyond the error.
    pub(crate) fn counts_components(&self) -> bool {
        self.penalty == Penalty::COMPONENTS && is_least_squares(self)
    }

    /// Whether the fit follows any side features that the data has.
    pub(crate) fn follows_sides(&self) -> bool {
        self.penalty == Penalty::COMPONENTS && !is_least_squares(self) && self.side != Some(false)
    }

    /// Whether a least-squares `cp` keeps this mode's loadings from being negative.
    pub(crate) fn constrains(&self, mode: usize) -> bool {
        let only = self.nonnegative_modes.as_ref();
        self.nonnegative == Some(true) && only.is_none_or(|only| only.contains(&mode))
    }
}

fn sweep_cost(recipe: &CompletionRecipe, shape: &[usize], observations: usize) -> f64 {
    let (order, width) = (shape.len() as f64, rank(recipe) as f64 + 2.0);
    let rows: f64 = shape
        .iter()
        .map(|&size| size.min(observations) as f64)
        .sum();
    observations as f64 * order * (20.0 + 10.0 * order + 0.6 * width * width)
        + rows * width * (400.0 + 30.0 * width)
        + 4e5 * order
}

/// The number of posterior draws, or 0 for a least-squares fit.
fn draws(recipe: &CompletionRecipe, shape: &[usize], observations: usize) -> usize {
    let affordable = (DRAW_BUDGET / sweep_cost(recipe, shape, observations)) as usize;
    match is_least_squares(&recipe.params) {
        true => 0,
        false => recipe
            .params
            .draws
            .unwrap_or(affordable.clamp(FEWEST_USUAL_DRAWS, MOST_USUAL_DRAWS)),
    }
}

fn rank(recipe: &CompletionRecipe) -> usize {
    recipe.params.rank.expect("the recipe was started")
}

fn ranks_of(params: &CompletionParams) -> &'static [usize] {
    if is_least_squares(params) {
        &COUNTED_RANKS
    } else {
        &AMPLE_RANKS
    }
}

/// No tensor needs more components than it has fibres along its longest mode.
fn fullest_rank(shape: &[usize]) -> usize {
    shape.iter().product::<usize>() / shape.iter().copied().fold(1, usize::max)
}

/// Tries ranks upwards from one step below the recipe's, while loadings are fewer than observations.
fn rising_ranks(
    recipe: &CompletionRecipe,
    survey: &TensorSurvey,
) -> Option<Ladder<CompletionParams>> {
    let all = ranks_of(&recipe.params);
    let most = all[0].max(survey.count / survey.used.iter().sum::<usize>());
    let allowed = all.iter().filter(|&&rank| rank <= most);
    let mut ranks: Vec<usize> = allowed
        .map(|&rank| rank.min(fullest_rank(&survey.shape)))
        .collect();
    ranks.dedup();
    let first = ranks
        .partition_point(|&other| other < rank(recipe))
        .saturating_sub(1);
    // Once a rank is large enough for the draws, a larger one only costs more.
    let patience = if is_least_squares(&recipe.params) {
        2
    } else {
        1
    };
    Ladder::of(
        recipe,
        Climb::Upwards { first, patience },
        ranks,
        |recipe, rank| recipe.params.rank = Some(rank),
    )
}

/// Side features are followed until a trial without them gains.
fn without_sides(
    recipe: &CompletionRecipe,
    survey: &TensorSurvey,
) -> Option<Ladder<CompletionParams>> {
    let ladder = Ladder::of(recipe, Climb::Every, [Some(false)], |recipe, side| {
        recipe.params.side = side
    });
    ladder.filter(|_| survey.has_sides && !is_least_squares(&recipe.params))
}

fn with_pattern(
    recipe: &CompletionRecipe,
    survey: &TensorSurvey,
) -> Option<Ladder<CompletionParams>> {
    let cells: f64 = survey.used.iter().map(|&size| size as f64).product();
    let ladder = Ladder::of(recipe, Climb::Every, [Some(true)], |recipe, pattern| {
        recipe.params.pattern = pattern
    });
    ladder.filter(|_| {
        (survey.count as f64) < MOST_SHARE_FOR_A_PATTERN * cells
            && !is_least_squares(&recipe.params)
    })
}

pub(super) struct CpCompletion;

impl CompletionMethod for CpCompletion {
    fn parameters(&self) -> &'static [Parameter<CompletionParams>] {
        const {
            &[
                Parameter::structural("rank", &[rising_ranks]),
                Parameter::new("nonnegative", &[]),
                Parameter::new("nonnegative-modes", &[]),
                Parameter::new("draws", &[]),
                Parameter::new("pattern", &[with_pattern]),
                Parameter::new("side", &[without_sides]),
            ]
        }
    }

    /// A rank that is given leaves nothing that is worth a validation of its own.
    fn is_open(&self, given: &CompletionParams, _: usize) -> bool {
        given.rank.is_none()
    }

    fn check_ranges(&self, given: &CompletionParams, seen: &Observations) -> Result<()> {
        let (order, mut modes) = (seen.shape().len(), given.nonnegative_modes.iter().flatten());
        if let Some(mode) = modes.find(|&&mode| mode >= order) {
            let allowed = format!("modes below {order}");
            return Err(Error::argument("nonnegative", mode, allowed));
        }
        if let Some(draws) = given.draws.filter(|&draws| draws > MOST_DRAWS) {
            return Err(Error::argument(
                "draws",
                draws,
                format!("from 0 to {MOST_DRAWS}"),
            ));
        }
        if let Some(lambda) = given.lambda.filter(|_| !is_least_squares(given)) {
            return Err(Error::argument(
                "lambda",
                lambda,
                "left out unless draws is 0",
            ));
        }
        if given.pattern == Some(true) && is_least_squares(given) {
            return Err(Error::argument(
                "pattern",
                true,
                "left out of a least-squares fit",
            ));
        }
        match given.scale_by.filter(|_| given.nonnegative == Some(true)) {
            Some(mode) => Err(Error::argument(
                "scale-by",
                mode,
                "left out of a non-negative fit, since it centres each slice",
            )),
            None => Ok(()),
        }
    }

    fn usual_center(&self, given: &CompletionParams) -> Center {
        if is_least_squares(given) {
            Center::None
        } else {
            Center::Mean
        }
    }

    fn start(&self, recipe: &mut CompletionRecipe, data: &Structure) {
        let params = &mut recipe.params;
        params.rank = params
            .rank
            .or(Some(ranks_of(params)[0].min(fullest_rank(data.shape))));
        recipe.lambda = Amount::Given(params.lambda.unwrap_or(1.0));
    }

    fn least_lambda(&self) -> Option<f64> {
        None
    }

    /// The sampler's model has additive effects, which absorb any offset.
    fn preprocessing(&self, params: &CompletionParams) -> &'static [Preprocessing] {
        use Preprocessing::*;
        match is_least_squares(params) {
            true => &[Transform, Offset, Scaling],
            false => &[Transform, Scaling],
        }
    }

    /// Lambda is a multiple of the noise, and so has no unit.
    fn sensitivity(&self, _: &CompletionRecipe, _: &Extent) -> Sensitivity {
        Sensitivity::unitless(1.0)
    }

    fn resolve(&self, recipe: &CompletionRecipe, extent: &Extent, params: &mut CompletionParams) {
        params.draws = Some(draws(recipe, extent.shape, extent.count));
        params.lambda = params.lambda.filter(|_| is_least_squares(&recipe.params));
    }

    fn cost(&self, recipe: &CompletionRecipe, shape: &[usize], observations: usize) -> Cost {
        Cost {
            set_up: if recipe.params.pattern == Some(true) {
                1200.0
            } else {
                400.0
            } * (shape.len() * observations) as f64,
            // A sweep's small systems run slower than the large product that costs are counted in.
            iteration: 1.6 * sweep_cost(recipe, shape, observations),
            dispatches: 20.0 * shape.len() as f64,
            iterations: 20.0 + draws(recipe, shape, observations).max(FEWEST_USUAL_DRAWS) as f64,
        }
    }

    /// Its memory follows the observations, so that is checked on opening.
    fn admit(&self, _: &Engine, recipe: &CompletionRecipe, _: &[usize]) -> Result<()> {
        match rank(recipe) {
            rank if rank > MOST_RANK => Err(Error::argument(
                "rank",
                rank,
                format!("from 1 to {MOST_RANK} for cp"),
            )),
            _ => Ok(()),
        }
    }

    fn stopping(&self, _: &CompletionRecipe, _: usize) -> Stopping {
        USUAL
    }

    fn trial_stopping(&self, _: &CompletionRecipe, _: usize) -> Stopping {
        Stopping::new(5e-3, 80)
    }

    fn is_dense(&self) -> bool {
        false
    }

    fn can_be_robust(&self) -> bool {
        false
    }

    fn resumes(&self) -> bool {
        false
    }

    fn depends_on_size(&self) -> bool {
        true
    }

    fn open(&self, engine: &Engine, input: &Completing) -> Result<Box<dyn CompletionPath>> {
        let (shape, params) = (input.seen.shape(), &input.recipe.params);
        let (rank, draws, order) = (
            rank(input.recipe),
            draws(input.recipe, shape, input.standardiser.count),
            shape.len(),
        );
        let loadings = shape.iter().map(|&size| size as f64).sum::<f64>() * (rank + order) as f64;
        let numbers = (input.standardiser.count * (order + 1).pow(2)) as f64
            + loadings * (16 + 3 * kept_draws(draws, loadings)) as f64;
        let what = || format!("a CP model of {} with rank {rank}", format_shape(shape));
        engine.admit(what, numbers, numbers)?;
        let cells = Cells::of(input.seen, input.standardiser);
        let nonnegative = Vec::from_iter((0..order).map(|mode| params.constrains(mode)));
        let features = |(axis, &size): (&Axis, &usize)| Features {
            sides: if params.follows_sides() {
                axis.side_features(size)
            } else {
                Vec::new()
            },
            has_pattern: params.pattern == Some(true),
        };
        let features = Vec::from_iter(input.seen.axes.iter().zip(shape).map(features));
        Ok(on_engine!(engine, |backend| Box::new(CpPath {
            solver: Some(match draws {
                0 => Solver::LeastSquares(Box::new(LeastSquares::new(
                    &backend,
                    cells,
                    rank,
                    nonnegative,
                    input.seed
                ))),
                _ => Solver::Sampler(Box::new(Sampler::new(
                    &backend,
                    (cells, &features),
                    [rank, draws],
                    input.seed,
                    input.is_interrupted
                )?)),
            }),
            backend,
            fitted: None,
        })))
    }
}

enum Solver<B: Backend> {
    LeastSquares(Box<LeastSquares<B>>),
    Sampler(Box<Sampler<B>>),
}

/// It is solved once, and then holds only the model.
struct CpPath<B: Backend> {
    backend: B,
    solver: Option<Solver<B>>,
    fitted: Option<Arc<Decomposition>>,
}

impl<B: Backend> CpPath<B> {
    fn fit(&self) -> &CpFit {
        let fitted = self.fitted.as_deref();
        fitted.and_then(Decomposition::cp).expect("it was solved")
    }
}

impl<B: Backend> CompletionPath for CpPath<B> {
    fn solve(&mut self, lambda: f64, limits: &Limits) -> Result<Run> {
        let (mut fit, run) = match self.solver.take().expect("it does not resume") {
            Solver::LeastSquares(solver) => solver.fit(&self.backend, lambda, limits),
            Solver::Sampler(sampler) => sampler.fit(&self.backend, limits),
        }?;
        // At lambda 0 a report's objective is the penalty alone, but this fit is not exact.
        if lambda == 0.0 {
            fit.penalty = fit.squares / 2.0;
        }
        self.fitted = Some(Arc::new(Decomposition::Cp(fit)));
        Ok(run)
    }

    fn values_at(&mut self, cells: &[usize]) -> Result<Vec<f64>> {
        Ok(self.fit().model.values_at(cells))
    }

    fn decomposition(&self) -> Option<Result<Arc<Decomposition>>> {
        self.fitted.clone().map(Ok)
    }

    fn finish(self: Box<Self>) -> Result<Estimate> {
        let fit = self.fit();
        Ok(Estimate {
            values: Floats::from_vec(fit.model.expand(&self.backend)?),
            penalty: fit.penalty,
            ranks: vec![fit.rank],
        })
    }
}
