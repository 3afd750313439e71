//! `tucker`: `W` is a core times a factor for each mode, under `1/2 (|core|^2 + sum |factor|^2)`.
//! Romera-Paredes, Aung, Bianchi-Berthouze and Pontil 2013.
//!
//! It is not convex, and forms the dense tensor only if that is asked for or mostly observed.

use std::sync::Arc;

use ndarray::Array2;
use rayon::prelude::*;

use crate::backend::{Backend, Engine, on_engine};
use crate::data::{Floats, Indexer, Loss, Observations, Real, convert, format_shape};
use crate::error::Result;
use crate::model::completion::extent::Sensitivity;
use crate::model::completion::method::USUAL;
use crate::model::completion::{
    Completing, CompletionMethod, CompletionParams, CompletionPath, CompletionRecipe, Cost,
    Estimate, Extent, Structure, TensorSurvey,
};
use crate::model::tucker::{Als, Examples, Imputing, Tucker, check_ranks, rank_ladder, start};
use crate::model::{Amount, Climb, Decomposition, Ladder, Parameter, Scale};
use crate::solver::{Limits, Run, Stopping};

/// Imputing the gaps converges at about the share that is missing. So it needs this share of the cells observed, and
/// this share of each index's. On fewer cells than these, exact steps cost little.
const MOSTLY_OBSERVED: f64 = 0.5;
const LEAST_OF_AN_INDEX: f64 = 0.2;
/// A fibre with no observation converges far slower still, so at most this share of a mode's may be such.
const MOST_EMPTY_FIBRES: f64 = 0.1;
const FEWEST_CELLS_TO_IMPUTE: f64 = 50_000.0;

fn is_mostly_observed(shape: &[usize], observations: usize) -> bool {
    let cells: f64 = shape.iter().map(|&size| size as f64).product();
    cells >= FEWEST_CELLS_TO_IMPUTE
        && (MOSTLY_OBSERVED * cells..=cells).contains(&(observations as f64))
}

/// Whether no index of any mode is mostly gaps, and few fibres are wholly.
fn is_evenly_observed<T: Real>(values: &[T], shape: &[usize]) -> bool {
    let is_even = |(&size, &stride): (&usize, &usize)| {
        let (mut counts, mut empty, mut is_seen) = (vec![0; size], 0, vec![false; stride]);
        for slab in values.chunks(size * stride) {
            is_seen.fill(false);
            for (count, run) in counts.iter_mut().zip(slab.chunks(stride)) {
                for (value, is_seen) in run.iter().zip(&mut is_seen) {
                    *count += usize::from(!value.is_nan());
                    *is_seen |= !value.is_nan();
                }
            }
            empty += is_seen.iter().filter(|&&is_seen| !is_seen).count();
        }
        let share = |count: usize| (count * size) as f64 / values.len() as f64;
        counts
            .into_iter()
            .all(|count| share(count) >= LEAST_OF_AN_INDEX)
            && (size == 1 || share(empty) <= MOST_EMPTY_FIBRES)
    };
    shape.iter().zip(&Indexer::new(shape).strides).all(is_even)
}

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
    Ladder::of(
        recipe,
        Climb::Upwards { first, patience: 2 },
        ladder,
        |recipe, ranks| recipe.params.ranks = Some(ranks),
    )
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

    /// That of exact steps. Imputing costs less, but only the gaps' places show whether it can run.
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

    if is_mostly_observed(shape, standardiser.count) && !seen.has_repeats() {
        let path = on_engine!(engine, |backend| TuckerPath::imputing(backend, input))?;
        if let Some(path) = path {
            return Ok(path);
        }
    }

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
        let solver = Solver::Cells {
            als: Box::new(Als::new(
                &backend,
                &examples,
                &factors,
                Loss::Squared,
                false,
            )),
            used,
            shape: indexer.shape,
        };
        Ok(Box::new(TuckerPath { backend, solver }))
    })
}

enum Solver<B: Backend> {
    Dense(Imputing<B>),
    /// It has rows only for the indices that are `used`.
    Cells {
        als: Box<Als<B>>,
        used: Vec<Vec<usize>>,
        shape: Vec<usize>,
    },
}

struct TuckerPath<B: Backend> {
    backend: B,
    solver: Solver<B>,
}

impl<B: Backend> TuckerPath<B> {
    /// `None` unless the tensor [is evenly observed](is_evenly_observed).
    fn imputing(backend: B, input: &Completing) -> Result<Option<Box<dyn CompletionPath>>> {
        let (shape, (values, _)) = (
            input.seen.shape(),
            input.standardiser.dense::<B::Real>(input.seen),
        );
        if !is_evenly_observed(&values, shape) {
            return Ok(None);
        }
        let solver = Solver::Dense(Imputing::new(
            &backend,
            (values, input.standardiser.count),
            shape,
            ranks(input.recipe),
        )?);
        Ok(Some(Box::new(Self { backend, solver })))
    }

    fn model(&self) -> Result<Tucker<f64>> {
        let (mut model, used, shape) = match &self.solver {
            Solver::Dense(solver) => return solver.model(&self.backend),
            Solver::Cells { als, used, shape } => (als.model(&self.backend)?, used, shape),
        };
        for ((factor, used), &size) in model.factors.iter_mut().zip(used).zip(shape) {
            let compact = std::mem::replace(factor, Array2::zeros((size, factor.ncols())));
            used.iter()
                .zip(compact.rows())
                .for_each(|(&index, row)| factor.row_mut(index).assign(&row));
        }
        Ok(model)
    }
}

impl<B: Backend> CompletionPath for TuckerPath<B> {
    fn solve(&mut self, lambda: f64, limits: &Limits) -> Result<Run> {
        match &mut self.solver {
            Solver::Dense(solver) => solver.run(&self.backend, lambda, limits),
            Solver::Cells { als, .. } => als.run(&self.backend, lambda, limits),
        }
    }

    fn values_at(&mut self, cells: &[usize]) -> Result<Vec<f64>> {
        let model = self.model()?;
        let (len, core) = (
            model
                .shape()
                .iter()
                .map(|&size| size as f64)
                .product::<f64>(),
            model.core.len(),
        );
        // Each cell takes a pass over the core, and the whole tensor about 20 products a cell.
        if matches!(self.solver, Solver::Dense(_)) && (cells.len() * core) as f64 > 20.0 * len {
            return self
                .backend
                .read_at(&model.expand_on(&self.backend), cells)
                .map(convert);
        }
        Ok(model.values_at(cells))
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
