//! `tucker`: the tensor of tasks by features is a core times a factor for each mode, under
//! `1/2 (|core|^2 + sum |factor|^2)`. Not convex. Romera-Paredes, Aung, Bianchi-Berthouze and Pontil 2013.

use ndarray::Array2;

use crate::backend::cpu::Cpu;
use crate::backend::{Backend, Engine, on_engine};
use crate::data::{Indexer, convert};
use crate::error::Result;
use crate::model::multitask::adapt::{Adapted, Learned, NewTasks, unfolding};
use crate::model::multitask::least_squares::LeastSquares;
use crate::model::multitask::method::{ALTERNATING, Stoppings, require_bounded_curvature};
use crate::model::multitask::params::falling_lambda;
use crate::model::multitask::scales::Scales;
use crate::model::multitask::{
    Design, Fitter, IndexedTable, MultiTaskParams, PenalisedMethod, Solution, TaskMethod, TaskPath,
    TaskProblem, TaskRecipe, TaskSurvey, Weights,
};
use crate::model::tucker::{Als, Examples, Tucker, check_ranks, hooi, rank_ladder};
use crate::model::{Climb, Ladder, Parameter, Scale, Walk};
use crate::solver::{Limits, Run};

/// Equal ranks within `shape`. The ridge keeps a large rank from overfitting, so the error changes
/// slowly with it, and the ranks double.
fn doubling(
    recipe: &TaskRecipe,
    survey: &TaskSurvey,
    shape: &[usize],
) -> Option<Ladder<MultiTaskParams>> {
    let mut ladder = rank_ladder(shape, 2 * survey.outputs);
    ladder.retain(|ranks| {
        ranks
            .iter()
            .zip(shape)
            .all(|(rank, size)| rank.is_power_of_two() || rank == size)
    });
    let climb = Climb::Outwards {
        first: ladder.len() / 2,
        patience: 2,
    };
    Ladder::of(recipe, climb, ladder, |recipe, ranks| {
        recipe.params.ranks = Some(survey.places.iter().map(|&at| ranks[at]).collect());
    })
}

fn even_ranks(recipe: &TaskRecipe, survey: &TaskSurvey) -> Option<Ladder<MultiTaskParams>> {
    doubling(recipe, survey, &survey.shape)
}

/// Even ranks soon give the shortest task mode its full rank, at which its labels share nothing. So
/// a second ladder holds it at 1.
fn shortest_held(recipe: &TaskRecipe, survey: &TaskSurvey) -> Option<Ladder<MultiTaskParams>> {
    let mut shape = survey.shape.clone();
    let [_, .., shortest @ (2..), _] = &mut shape[..] else {
        return None;
    };
    *shortest = 1;
    doubling(recipe, survey, &shape)
}

pub(super) struct TuckerTasks;

impl TaskMethod for TuckerTasks {
    fn parameters(&self) -> &'static [Parameter<MultiTaskParams>] {
        const { &[Parameter::new("ranks", &[even_ranks, shortest_held])] }
    }

    fn admits(&self, given: &MultiTaskParams) -> Result<()> {
        require_bounded_curvature(given, "tucker")
    }

    /// The path has few steps, since none is warm-started.
    fn walk(&self, given: &MultiTaskParams) -> Option<Walk<MultiTaskParams>> {
        let walk = Walk {
            first: 0.03,
            density: -2.5,
            patience: 1,
            ..falling_lambda(0.0, 6.0)
        };
        given.lambda.is_none().then_some(walk)
    }

    fn stoppings(&self) -> Stoppings {
        ALTERNATING
    }

    fn is_tensor(&self) -> bool {
        true
    }

    fn fitter(&self) -> Fitter<'_> {
        Fitter::Penalised(self)
    }
}

impl PenalisedMethod for TuckerTasks {
    fn dispatches(&self) -> f64 {
        550.0
    }

    fn open<'a>(
        &self,
        engine: &Engine,
        table: &IndexedTable,
        input: TaskProblem<'a, '_>,
    ) -> Result<Box<dyn TaskPath + 'a>> {
        let ranks = ranks(table, &input)?;
        on_engine!(engine, |backend| Ok(Box::new(FactoredPath::new(
            backend, &input, ranks
        )?)))
    }

    fn adapt(&self, learned: &Learned, new: &NewTasks) -> Result<Adapted> {
        let Some((model, mode)) = learned.tucker.zip(learned.slice_mode) else {
            return new.along(&learned.directions(learned.lambda(), 0.0)?);
        };
        // A new label is a new row of its factor, under the same ridge as the others.
        let mut rest = model.clone();
        rest.factors[mode] = Array2::eye(rest.core.shape()[mode]);
        let directions = unfolding(rest.expand(&Cpu::<f64>::new())?, &rest.shape(), mode);
        new.along(&(directions / (learned.lambda() * learned.tasks / 2.0).sqrt()))
    }
}

/// The recipe's ranks, checked in the order of the columns, and put in that of the design's modes.
fn ranks(table: &IndexedTable, input: &TaskProblem) -> Result<Vec<usize>> {
    let (index, shape) = (&table.task_index, input.design.tensor_shape());
    let ranks = input
        .recipe
        .params
        .ranks
        .clone()
        .unwrap_or(vec![1; shape.len()]);
    let name = |mode: usize| match index.columns.get(mode) {
        Some((name, _)) => format!("mode {mode} ({name})"),
        None if mode + 1 < shape.len() => format!("mode {mode} (the targets)"),
        None => format!("mode {mode} (the features)"),
    };
    check_ranks(&ranks, &index.in_column_order(shape.clone()), name)?;
    Ok(index.in_mode_order(&ranks))
}

struct FactoredPath<'a, B: Backend> {
    backend: B,
    design: &'a Design,
    als: Als<B>,
    first_factors: Vec<Array2<f64>>,
    /// The approximate lambda above which even the strongest component is zero.
    lambda_max: f64,
}

impl<'a, B: Backend> FactoredPath<'a, B> {
    fn new(backend: B, input: &TaskProblem<'a, '_>, ranks: Vec<usize>) -> Result<Self> {
        let (design, shape) = (input.design, input.design.tensor_shape());
        let mut solver = LeastSquares::new(&backend, design, input.shared_columns())?;
        let mut scales = Scales::measure(&backend, design, &mut solver)?;

        // The start is the HOSVD of the loss's gradient, with all parts of one size.
        backend.combine(&mut scales.descent, 1.0 / scales.curvature, &[]);
        let parts = hooi::decompose(
            &backend,
            (&scales.descent, &shape),
            &hooi::Size::Ranks(ranks),
            false,
        )?;
        let start = Tucker::read(&backend, &parts.core, &parts.factors)?;
        let strongest = start
            .core
            .iter()
            .fold(1e-6, |strongest: f64, entry| strongest.max(entry.abs()));
        let part = strongest.powf(1.0 / (shape.len() + 1) as f64);
        let factors: Vec<_> = start.factors.iter().map(|factor| factor * part).collect();

        let indexer = Indexer::new(&design.shape);
        let counted = || {
            let segments = design.segments.iter();
            segments
                .flat_map(|segment| {
                    (segment.row..segment.row + segment.len).map(|row| (segment.task, row as u32))
                })
                .zip(&design.weights)
                .filter(|(_, weight)| **weight > 0.0)
                .map(|(output, _)| output)
        };
        let (targets, weights) = design
            .targets
            .iter()
            .zip(&design.weights)
            .filter(|(_, weight)| **weight > 0.0)
            .unzip();
        let outputs = design.outputs_on(&backend)?;
        let examples = Examples {
            indices: (0..design.shape.len())
                .map(|mode| {
                    counted()
                        .map(|(task, _)| indexer.index(task, mode) as u32)
                        .collect()
                })
                .collect(),
            features: Some((&outputs.rows, counted().map(|(_, row)| row).collect())),
            targets,
            weights,
        };
        let als = Als::new(
            &backend,
            &examples,
            &factors,
            design.loss,
            design.constant.is_some(),
        );
        Ok(Self {
            backend,
            design,
            als,
            first_factors: factors,
            lambda_max: scales.curvature * (strongest / part).powi(2),
        })
    }

    /// The factor on each part of the model that brings it to the target's units.
    fn part_unit(&self) -> f64 {
        self.design
            .spread
            .powf(1.0 / (self.design.shape.len() + 2) as f64)
    }

    fn lambda_scale(&self) -> Scale {
        Scale {
            unit: (self.design.spread / self.part_unit()).powi(2),
            natural: self.lambda_max,
        }
    }

    fn solver_weights(&self) -> Result<(Weights, Tucker<f64>)> {
        let model = self.als.model(&self.backend)?;
        let shared = self
            .als
            .shared(&self.backend)?
            .unwrap_or(vec![0.0; self.design.width()]);
        Ok((
            self.design
                .weights_from(convert(model.expand(&Cpu::<f64>::new())?), shared),
            model,
        ))
    }
}

impl<B: Backend> TaskPath for FactoredPath<'_, B> {
    fn solve(&mut self, recipe: &TaskRecipe, limits: &Limits) -> Result<Run> {
        // A component that a stronger lambda has zeroed would never come back.
        self.als.restart(&self.backend, &self.first_factors);
        self.als.run(
            &self.backend,
            recipe.lambda.in_solver_units(self.lambda_scale()),
            limits,
        )
    }

    fn params(&self, recipe: &TaskRecipe) -> MultiTaskParams {
        MultiTaskParams {
            lambda: Some(recipe.lambda.in_data_units(self.lambda_scale())),
            ..recipe.params.clone()
        }
    }

    fn weights(&mut self) -> Result<Weights> {
        Ok(self.design.restore(self.solver_weights()?.0))
    }

    fn finish(&mut self, recipe: &TaskRecipe) -> Result<Solution> {
        let ((weights, mut model), lambda) = (
            self.solver_weights()?,
            recipe.lambda.in_solver_units(self.lambda_scale()),
        );
        let objective = (self.design.mean_loss(&weights) + lambda * model.penalty())
            * self.design.spread.powi(2);
        model.core *= self.part_unit();
        model
            .factors
            .iter_mut()
            .for_each(|factor| *factor *= self.part_unit());
        Ok(Solution {
            weights: self.design.restore(weights),
            objective,
            duality_gap: None,
            ranks: model.core.shape().to_vec(),
            atoms: None,
            tucker: Some(model),
        })
    }
}
