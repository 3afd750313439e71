//! `tucker`: `W` is a core times a factor for each mode, under `1/2 (|core|^2 + sum |factor|^2)`.
//! Romera-Paredes, Aung, Bianchi-Berthouze and Pontil 2013.
//!
//! It is not convex, and never forms the dense tensor unless that is asked for.

use std::sync::Arc;

use ndarray::Array2;
use rayon::prelude::*;

use crate::backend::{Backend, Engine, on_engine};
use crate::data::{Floats, Indexer, Loss, Observations, format_shape};
use crate::error::Result;
use crate::model::completion::extent::Sensitivity;
use crate::model::completion::method::USUAL;
use crate::model::completion::{
    Completing, CompletionMethod, CompletionParams, CompletionPath, CompletionRecipe, Cost,
    Estimate, Extent, Structure, TensorSurvey,
};
use crate::model::tucker::{Als, Examples, Tucker, check_ranks, rank_ladder, start};
use crate::model::{Amount, Climb, Decomposition, Ladder, Parameter, Scale};
use crate::solver::{Limits, Run, Stopping};

fn ranks(recipe: &CompletionRecipe) -> &[usize] {
    recipe
        .params
        .ranks
        .as_deref()
        .expect("the recipe was started")
}

/// Ranks that `auto` chose also serve a smaller tensor, such as the last chunk of a long one.
fn capped(params: &CompletionParams, shape: &[usize]) -> Option<Vec<usize>> {
    let mut ranks = params.ranks.clone()?;
    if params.cap_ranks {
        let pairs = ranks.iter_mut().zip(shape);
        pairs.for_each(|(rank, &size)| *rank = size.min(*rank));
    }
    Some(ranks)
}

/// Tries ranks upwards from one step below the recipe's, which an earlier round may have raised.
fn rising_ranks(
    recipe: &CompletionRecipe,
    survey: &TensorSurvey,
) -> Option<Ladder<CompletionParams>> {
    let ladder = rank_ladder(&survey.used, survey.count);
    let reached = ladder.iter().position(|rung| &rung[..] >= ranks(recipe));
    let first = reached.unwrap_or(0).saturating_sub(1);
    Ladder::of(recipe, Climb::Upwards { first }, ladder, |recipe, ranks| {
        recipe.params.ranks = Some(ranks)
    })
}

pub(super) struct TuckerCompletion;

impl CompletionMethod for TuckerCompletion {
    fn parameters(&self) -> &'static [Parameter<CompletionParams>] {
        const { &[Parameter::structural("ranks", &[rising_ranks])] }
    }

    fn check_ranges(&self, given: &CompletionParams, seen: &Observations) -> Result<()> {
        let check =
            |ranks: &Vec<usize>| check_ranks(ranks, seen.shape(), |mode| seen.mode_name(mode));
        capped(given, seen.shape()).iter().try_for_each(check)
    }

    fn start(&self, recipe: &mut CompletionRecipe, data: &Structure) {
        recipe.lambda = Amount::or(recipe.params.lambda, 1.0);
        let ranks = capped(&recipe.params, data.shape);
        recipe.params.ranks = ranks.or(Some(vec![1; data.shape.len()]));
    }

    /// The core and each factor carry an equal power of the data's unit.
    fn sensitivity(&self, _: &CompletionRecipe, extent: &Extent) -> Sensitivity {
        let unit = extent
            .spread
            .powf(2.0 - 2.0 / (extent.shape.len() + 1) as f64);
        Sensitivity {
            lambda: Scale { unit, natural: 1.0 },
            slope: 1.0,
        }
    }

    fn cost(&self, recipe: &CompletionRecipe, shape: &[usize], observations: usize) -> Cost {
        let (order, count) = (shape.len() as f64, observations as f64);
        let core: f64 = ranks(recipe).iter().map(|&rank| rank as f64).product();
        let sizes = shape.iter().map(|&size| size.min(observations) as f64);
        let rows = |(size, &rank): (f64, &usize)| size * (8000.0 + 1000.0 * (rank as f64).powi(2));
        let rows: f64 = sizes.zip(ranks(recipe)).map(rows).sum();
        Cost {
            set_up: 4000.0 * order * count + 8.0 * rows,
            iteration: count * (order + 6.0) * (3.0 * core + 70.0 * order) + rows + 2e6,
            dispatches: 120.0 * order,
            iterations: 15.0,
        }
    }

    /// Its memory follows the observations, so it is checked on opening.
    fn admit(&self, _: &Engine, _: &CompletionRecipe, _: &[usize]) -> Result<()> {
        Ok(())
    }

    fn stopping(&self, _: &CompletionRecipe, _: usize) -> Stopping {
        USUAL
    }

    fn trial_stopping(&self, _: &CompletionRecipe, _: usize) -> Stopping {
        Stopping::new(2e-2, 15)
    }

    fn is_dense(&self) -> bool {
        false
    }

    fn can_be_robust(&self) -> bool {
        false
    }

    fn depends_on_size(&self) -> bool {
        true
    }

    fn open(&self, engine: &Engine, input: &Completing) -> Result<Box<dyn CompletionPath>> {
        open(engine, input)
    }
}

fn open(engine: &Engine, input: &Completing) -> Result<Box<dyn CompletionPath>> {
    let (seen, standardiser, ranks) = (input.seen, input.standardiser, ranks(input.recipe));
    let (shape, indexer) = (seen.shape(), Indexer::new(seen.shape()));
    let rows: f64 = shape
        .iter()
        .zip(ranks)
        .map(|(&size, &rank)| size as f64 * (rank as f64 + 10.0).powi(2))
        .sum();
    let numbers = 8.0 * ranks.iter().map(|&rank| rank as f64).product::<f64>()
        + rows
        + (standardiser.count * (shape.len() + 2).pow(2)) as f64;
    engine.admit(
        || {
            format!(
                "a Tucker model of {} with ranks {}",
                format_shape(shape),
                format_shape(ranks)
            )
        },
        numbers,
        numbers,
    )?;

    let mut listed = seen.list(Some);
    listed
        .values
        .iter_mut()
        .zip(&listed.cells)
        .for_each(|(value, &cell)| *value = standardiser.forward(&indexer, cell, *value));
    // Indices without observations get rows of zeros, so the fit leaves them out.
    let used: Vec<Vec<usize>> = (0..shape.len())
        .map(|mode| seen.used_indices(mode, ranks[mode]))
        .collect();
    let compact = Indexer::new(&used.iter().map(Vec::len).collect::<Vec<_>>());
    if compact.shape != shape {
        listed.cells.par_iter_mut().for_each(|cell| {
            let place = |((index, used), stride): ((usize, &Vec<usize>), &usize)| {
                stride * used.partition_point(|&other| other < index)
            };
            *cell = indexer
                .indices(*cell)
                .zip(&used)
                .zip(&compact.strides)
                .map(place)
                .sum();
        });
    }
    let factors = (0..shape.len())
        .into_par_iter()
        .map(|mode| start::factor(&compact, &listed, mode, ranks[mode], input.is_interrupted))
        .collect::<Result<Vec<_>>>()?;
    let indices = (0..shape.len())
        .map(|mode| {
            listed
                .cells
                .iter()
                .map(|&cell| compact.index(cell, mode) as u32)
                .collect()
        })
        .collect();
    drop(listed.cells);
    on_engine!(engine, |backend| {
        let examples = Examples {
            indices,
            targets: listed.values,
            weights: vec![0.5],
            features: None,
        };
        Ok(Box::new(CellsPath {
            als: Als::new(&backend, &examples, &factors, Loss::Squared, false),
            backend,
            used,
            shape: indexer.shape,
        }))
    })
}

struct CellsPath<B: Backend> {
    backend: B,
    als: Als<B>,
    used: Vec<Vec<usize>>,
    shape: Vec<usize>,
}

impl<B: Backend> CellsPath<B> {
    fn model(&self) -> Result<Tucker<f64>> {
        let mut model = self.als.model(&self.backend)?;
        for ((factor, used), &size) in model.factors.iter_mut().zip(&self.used).zip(&self.shape) {
            let compact = std::mem::replace(factor, Array2::zeros((size, factor.ncols())));
            used.iter()
                .zip(compact.rows())
                .for_each(|(&index, row)| factor.row_mut(index).assign(&row));
        }
        Ok(model)
    }
}

impl<B: Backend> CompletionPath for CellsPath<B> {
    fn solve(&mut self, lambda: f64, limits: &Limits) -> Result<Run> {
        self.als.run(&self.backend, lambda, limits)
    }

    fn values_at(&mut self, cells: &[usize]) -> Result<Vec<f64>> {
        Ok(self.model()?.values_at(cells))
    }

    fn decomposition(&self) -> Option<Result<Arc<Decomposition>>> {
        Some(self.model().map(Decomposition::Tucker).map(Arc::new))
    }

    fn finish(self: Box<Self>) -> Result<Estimate> {
        let model = self.model()?;
        Ok(Estimate {
            values: Floats::from_vec(model.expand(&self.backend)?),
            penalty: model.penalty(),
            ranks: model.core.shape().to_vec(),
        })
    }
}
