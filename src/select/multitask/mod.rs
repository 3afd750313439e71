//! Chooses a multi-task model and its settings by cross-validation.

mod folds;
mod trial;

use std::collections::BTreeMap;

use self::folds::deal;
use self::trial::{Judge, Trial};
use super::{Candidate, Job};
use crate::data::Tasks;
use crate::error::{Error, Result};
use crate::model::Amount;
use crate::model::multitask::{IndexedTable, Kernel, MultiTaskParams, Recipe, Regularizer};
use crate::model::tucker::rank_ladder;

/// Ladders of the settings beside lambda, most in multiples of their natural size.
const BETAS: [f64; 9] = [0.9, 0.6, 0.3, 0.1, 0.03, 0.01, 3e-3, 1e-3, 1e-4];
const GRAPH_GAMMAS: [f64; 6] = [0.1, 1.0, 10.0, 100.0, 1e3, 1e4];
const TRACE_GAMMAS: [f64; 5] = [0.0, 1.0, 4.0, 16.0, 64.0];
const ORTHOGONAL_GAMMAS: [f64; 2] = [0.0, 0.3];
const RHOS: [f64; 5] = [0.0, 0.003, 0.03, 0.3, 3.0];
const RADII: [f64; 4] = [2.0, 1.0, 0.5, 0.25];
const BANDWIDTHS: [f64; 5] = [0.25, 0.5, 1.0, 2.0, 4.0];
const ATOMS: [usize; 10] = [2, 3, 4, 6, 8, 10, 12, 16, 24, 32];

#[derive(Default)]
pub(crate) struct Evidence {
    pub candidates: Vec<Candidate<MultiTaskParams>>,
    pub baselines: BTreeMap<String, f64>,
    pub expected_error: Option<f64>,
}

fn is_open(given: &MultiTaskParams) -> bool {
    use Regularizer as R;
    let own = match given.model {
        R::Auto => true,
        R::Mean => given.beta.is_none(),
        R::Graph | R::MeanTrace => given.gamma.is_none(),
        R::Envelope => given.alpha.is_none(),
        R::Tucker => given.ranks.is_none(),
        R::Orthogonal => given.rho.is_none() || given.gamma.is_none(),
        R::Dictionary => given.atoms.is_none() || given.alpha.is_none(),
        R::Ridge | R::Pooled | R::L21 | R::Trace | R::Multilinear | R::Latent => false,
    };
    let kernel = match given.kernel {
        Some(Kernel::Gaussian) => given.bandwidth.is_none(),
        Some(Kernel::Polynomial) => given.degree.is_none(),
        _ => false,
    };
    own || kernel || (given.lambda.is_none() && given.model != R::Dictionary)
}

fn starters(table: &Tasks, given: &MultiTaskParams) -> Result<Vec<Recipe>> {
    use Regularizer as R;
    if given.model != R::Auto {
        return Ok(vec![Recipe::new(given, given.model)]);
    }
    let several = table.tasks.len() + usize::from(table.targets.len() > 1) > 1 && !given.flat;
    let usual = [
        (R::Mean, true),
        (R::L21, true),
        (R::MeanTrace, true),
        (R::Latent, several),
        (R::Graph, !table.edges.is_empty()),
        (R::Orthogonal, table.group.is_some()),
    ];
    let mut models: Vec<R> = usual
        .into_iter()
        .filter(|&(model, suits)| suits && given.admits(model).is_ok())
        .map(|(model, _)| model)
        .collect();
    if models.is_empty() {
        // A indexed was given that only a rarer model uses.
        models.extend(
            [R::Tucker, R::Envelope, R::Dictionary]
                .into_iter()
                .find(|&model| given.admits(model).is_ok()),
        );
    }
    let mut recipes: Vec<Recipe> = models
        .into_iter()
        .map(|model| Recipe::new(given, model))
        .collect();
    if table.tasks.len() > 1 && !given.flat {
        let flat = recipes
            .iter()
            .filter(|recipe| matches!(recipe.params.model, R::Mean | R::L21 | R::MeanTrace));
        recipes.extend(
            flat.map(|recipe| recipe.with(|recipe| recipe.params.flat = true))
                .collect::<Vec<_>>(),
        );
    }
    if recipes.is_empty() {
        Err(Error::argument(
            "model",
            R::Auto,
            "named, since no one model uses all the settings given",
        ))
    } else {
        Ok(recipes)
    }
}

/// Tries the rungs from `first` outwards, each way for as long as they gain within `patience` steps.
fn climb(
    rungs: &[Recipe],
    first: usize,
    patience: usize,
    attempt: impl Fn(&Recipe) -> Result<Trial>,
) -> Result<Trial> {
    let mut best = attempt(&rungs[first])?;
    for way in [
        rungs[first + 1..].iter().collect::<Vec<_>>(),
        rungs[..first].iter().rev().collect(),
    ] {
        let mut misses = 0;
        for rung in way {
            let trial = attempt(rung)?;
            misses = if trial.error < best.error {
                0
            } else {
                misses + 1
            };
            if trial.error < best.error {
                best = trial;
            } else if misses >= patience {
                break;
            }
        }
    }
    Ok(best)
}

/// Searches the settings that do not change the encoding.
fn search(judge: &Judge, recipe: &Recipe, given: &MultiTaskParams) -> Result<Trial> {
    use Regularizer as R;
    let ladder = |recipe: &Recipe, values: &[f64], set: fn(&mut Recipe, f64)| {
        values
            .iter()
            .map(|&value| recipe.with(|recipe| set(recipe, value)))
            .collect::<Vec<_>>()
    };
    let (set_gamma, attempt): (fn(&mut Recipe, f64), _) = (
        |recipe, gamma| recipe.gamma = Amount::Relative(gamma),
        |recipe: &Recipe| judge.try_recipe(recipe),
    );
    match recipe.params.model {
        R::Mean if given.beta.is_none() => climb(
            &ladder(recipe, &BETAS, |recipe, beta| {
                recipe.params.beta = Some(beta)
            }),
            3,
            2,
            attempt,
        ),
        R::Graph if given.gamma.is_none() => {
            climb(&ladder(recipe, &GRAPH_GAMMAS, set_gamma), 1, 1, attempt)
        }
        R::MeanTrace if given.gamma.is_none() => {
            climb(&ladder(recipe, &TRACE_GAMMAS, set_gamma), 0, 1, attempt)
        }
        R::Envelope if given.alpha.is_none() => climb(
            &ladder(recipe, &RADII, |recipe, radius| {
                recipe.alpha = Amount::Relative(radius)
            }),
            0,
            2,
            attempt,
        ),
        R::Orthogonal => {
            let rhos = if given.rho.is_none() {
                ladder(recipe, &RHOS, |recipe, rho| {
                    recipe.rho = Amount::Relative(rho)
                })
            } else {
                vec![recipe.clone()]
            };
            let best = climb(&rhos, 0, 2, attempt)?;
            let known = |recipe: &Recipe| {
                if *recipe == best.recipe {
                    Ok(best.clone())
                } else {
                    attempt(recipe)
                }
            };
            if given.gamma.is_none() {
                climb(
                    &ladder(&best.recipe, &ORTHOGONAL_GAMMAS, set_gamma),
                    0,
                    1,
                    known,
                )
            } else {
                Ok(best)
            }
        }
        R::Tucker if given.ranks.is_none() => {
            let ranked = |ranks| {
                recipe.with(|recipe| {
                    recipe.params.ranks = Some(judge.indexed.task_index.in_column_order(ranks))
                })
            };
            // The ridge keeps a large rank from overfitting, so the error changes slowly with it.
            let doubling = |shape: &[usize]| {
                let mut ladder = rank_ladder(shape, 2 * judge.indexed.targets.len());
                ladder.retain(|ranks| {
                    ranks
                        .iter()
                        .zip(shape)
                        .all(|(rank, size)| rank.is_power_of_two() || rank == size)
                });
                ladder
            };
            let climb_within = |shape: &[usize]| {
                let rungs: Vec<Recipe> = doubling(shape).into_iter().map(ranked).collect();
                climb(&rungs, rungs.len() / 2, 2, attempt)
            };
            let mut shape = judge.shape();
            let even = climb_within(&shape)?;
            // Even ranks soon give the shortest task mode its full rank, at which its labels share
            // nothing. So a second ladder holds it at 1.
            let [_, .., shortest @ (2..), _] = &mut shape[..] else {
                return Ok(even);
            };
            *shortest = 1;
            Ok(std::cmp::min_by(even, climb_within(&shape)?, |a, b| {
                a.error.total_cmp(&b.error)
            }))
        }
        R::Dictionary if given.atoms.is_none() => climb(
            &ATOMS.map(|atoms| recipe.with(|recipe| recipe.params.atoms = Some(atoms))),
            0,
            2,
            attempt,
        ),
        _ => attempt(recipe),
    }
}

pub(crate) fn choose(
    job: &Job,
    table: &Tasks,
    given: &MultiTaskParams,
) -> Result<(Recipe, Evidence)> {
    let mut recipes = starters(table, given)?;
    if !is_open(given) {
        return Ok((recipes.remove(0), Evidence::default()));
    }
    let fold_of = deal(job, &IndexedTable::new(table, &recipes[0])?)?;
    let judge_for =
        |recipe: &Recipe| Judge::new(job, IndexedTable::new(table, recipe)?, &fold_of, recipe);
    // Recipes that encode the table alike share their folds.
    let encoding = |recipe: &Recipe| {
        let own = matches!(
            recipe.params.model,
            Regularizer::Graph | Regularizer::Orthogonal
        )
        .then_some(recipe.params.model);
        (
            recipe.params.flat,
            recipe.params.model.is_tensor(),
            own,
            recipe.bandwidth,
            recipe.params.degree,
        )
    };
    let first = judge_for(&recipes[0])?;
    if first.is_empty() {
        return Ok((recipes.remove(0), Evidence::default()));
    }
    let held = std::cell::RefCell::new((encoding(&recipes[0]), first));
    let judged = |recipe: &Recipe, given: &MultiTaskParams| {
        if held.borrow().0 != encoding(recipe) {
            held.replace((encoding(recipe), judge_for(recipe)?));
        }
        search(&held.borrow().1, recipe, given)
    };

    let mut trials: Vec<Trial> = Vec::new();
    for recipe in &recipes {
        let kernels: Vec<Recipe> = match given.kernel {
            Some(Kernel::Gaussian) if given.bandwidth.is_none() => BANDWIDTHS
                .map(|width| recipe.with(|recipe| recipe.bandwidth = Amount::Relative(width)))
                .into(),
            Some(Kernel::Polynomial) if given.degree.is_none() => [1, 2, 3, 4]
                .map(|degree| recipe.with(|recipe| recipe.params.degree = Some(degree)))
                .into(),
            _ => vec![recipe.clone()],
        };
        if trials.is_empty() || !job.watch.stopped() {
            trials.push(climb(&kernels, kernels.len() / 2, 1, |recipe| {
                judged(recipe, given)
            })?);
        }
    }
    trials.sort_by(|a, b| a.error.total_cmp(&b.error));
    let winner = &trials[0];

    let mut baselines = BTreeMap::new();
    for model in [Regularizer::Ridge, Regularizer::Pooled]
        .into_iter()
        .filter(|_| !job.watch.stopped())
    {
        let MultiTaskParams {
            loss,
            kernel,
            bandwidth,
            degree,
            flat,
            raw,
            ..
        } = winner.recipe.params;
        let plain = MultiTaskParams {
            model,
            loss,
            kernel,
            bandwidth,
            degree,
            flat,
            raw,
            ..Default::default()
        };
        let error = if model == given.model && given.lambda.is_none() {
            winner.error
        } else {
            judged(
                &Recipe {
                    bandwidth: winner.recipe.bandwidth,
                    ..Recipe::new(&plain, model)
                },
                &plain,
            )?
            .error
        };
        baselines.insert(model.to_string(), error);
    }
    let candidates = trials
        .iter()
        .map(|trial| Candidate {
            params: trial.params.clone(),
            error: trial.error,
            round: 1,
        })
        .collect();
    Ok((
        winner.recipe.clone(),
        Evidence {
            candidates,
            baselines,
            expected_error: Some(winner.error),
        },
    ))
}
