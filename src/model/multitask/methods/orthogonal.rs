//! `orthogonal`: `lambda |[W; V]|_tr + rho |W V'|^2 + gamma (|W|^2 + |V|^2)`, where `W` and `V` are
//! the weights of two groups of tasks, one task to a row. Romera-Paredes, Argyriou, Berthouze and
//! Pontil 2012.
//!
//! The overlap is not convex, but with `V` fixed its prox is `W (I + 2 t V' V)^-1`. Each call takes
//! one such step for each group, from the last call's result, so a fixed point is a stationary point.

use ndarray::{Array2, Axis};

use crate::backend::{Backend, Engine, Inverse, Matrices, Product, Scaling, on_engine};
use crate::data::Tasks;
use crate::error::{Error, Result, require_non_negative};
use crate::model::multitask::adapt::{Adapted, Learned, NewTasks};
use crate::model::multitask::convex::{self, ConvexModel, DirectPenalty, Form, Sizes, Terms};
use crate::model::multitask::{
    Fitter, IndexedTable, MultiTaskParams, PenalisedMethod, TaskMethod, TaskPath, TaskProblem,
    TaskRecipe, TaskSurvey,
};
use crate::model::{Climb, Ladder, Parameter, Scale, Scaled};

/// At their natural sizes, these terms have about the curvature of the trace norm.
const RHO: Scaled<MultiTaskParams> = Scaled {
    name: "rho",
    given: |params| params.rho,
    neutral: 1.0,
};
const GAMMA: Scaled<MultiTaskParams> = Scaled {
    name: "gamma",
    given: |params| params.gamma,
    neutral: 0.0,
};
const RHOS: [f64; 5] = [0.0, 0.003, 0.03, 0.3, 3.0];
const GAMMAS: [f64; 2] = [0.0, 0.3];

fn rhos(recipe: &TaskRecipe, _: &TaskSurvey) -> Option<Ladder<MultiTaskParams>> {
    Ladder::of_multiples(
        recipe,
        Climb::Outwards {
            first: 0,
            patience: 2,
        },
        &RHO,
        RHOS,
    )
}

fn gammas(recipe: &TaskRecipe, _: &TaskSurvey) -> Option<Ladder<MultiTaskParams>> {
    Ladder::of_multiples(
        recipe,
        Climb::Outwards {
            first: 0,
            patience: 1,
        },
        &GAMMA,
        GAMMAS,
    )
}

fn rho_scale(sizes: &Sizes, lambda: f64) -> Scale {
    Scale {
        unit: sizes.spread.powi(-2),
        natural: lambda / sizes.typical.powi(3),
    }
}

fn gamma_scale(sizes: &Sizes, lambda: f64) -> Scale {
    Scale {
        unit: 1.0,
        natural: lambda / (2.0 * sizes.typical),
    }
}

pub(super) struct OrthogonalTasks;

impl TaskMethod for OrthogonalTasks {
    fn parameters(&self) -> &'static [Parameter<MultiTaskParams>] {
        const {
            &[
                Parameter::scaled(&RHO, &[rhos]),
                Parameter::scaled(&GAMMA, &[gammas]),
            ]
        }
    }

    fn check_ranges(&self, given: &MultiTaskParams) -> Result<()> {
        require_non_negative("gamma", given.gamma)?;
        require_non_negative("rho", given.rho)
    }

    fn check_table(&self, table: &Tasks) -> Result<()> {
        if table.group.is_none() {
            return Err(Error::argument(
                "group",
                "absent",
                "given for the orthogonal model",
            ));
        }
        Ok(())
    }

    fn fitter(&self) -> Fitter<'_> {
        Fitter::Penalised(self)
    }
}

impl PenalisedMethod for OrthogonalTasks {
    fn open<'a>(
        &self,
        engine: &Engine,
        table: &IndexedTable,
        input: TaskProblem<'a, '_>,
    ) -> Result<Box<dyn TaskPath + 'a>> {
        let groups = groups(table)?;
        on_engine!(engine, |backend| {
            let penalty = Overlap::new(&backend, groups, input.design.width());
            convex::open_with(backend, input, Box::new(Self), Some(Box::new(penalty)))
        })
    }

    fn adapt(&self, learned: &Learned, new: &NewTasks) -> Result<Adapted> {
        let ridge = learned.tasks * learned.params.gamma.unwrap_or(0.0);
        new.along(&learned.directions(learned.lambda(), ridge)?)
    }
}

impl ConvexModel for OrthogonalTasks {
    fn form(&self, _: &[usize]) -> Form {
        Form {
            unfoldings: vec![1.0],
            settles: true,
            ..Form::default()
        }
    }

    fn terms(&self, recipe: &TaskRecipe, sizes: &Sizes, lambda: f64) -> Terms {
        let gamma = recipe
            .amount(&GAMMA)
            .in_solver_units(gamma_scale(sizes, lambda));
        let rho = recipe
            .amount(&RHO)
            .in_solver_units(rho_scale(sizes, lambda));
        Terms {
            specific_ridge: 2.0 * gamma,
            direct: rho / lambda,
            ..sizes.terms(lambda)
        }
    }

    fn resolve(
        &self,
        recipe: &TaskRecipe,
        sizes: &Sizes,
        lambda: f64,
        params: &mut MultiTaskParams,
    ) {
        params.gamma = Some(
            recipe
                .amount(&GAMMA)
                .in_data_units(gamma_scale(sizes, lambda)),
        );
        params.rho = Some(recipe.amount(&RHO).in_data_units(rho_scale(sizes, lambda)));
    }
}

/// Whether each task is in the second group.
fn groups(indexed: &IndexedTable) -> Result<Vec<bool>> {
    let Some(column) = indexed
        .table
        .group
        .as_ref()
        .filter(|column| column.levels.len() == 2)
    else {
        return Err(Error::data("the group column must have exactly two values"));
    };
    let mut groups = vec![None; indexed.task_index.members.len()];
    for ((row, _), &task) in indexed.tasks.indexed_iter() {
        if *groups[task as usize].get_or_insert(column.code(row)) != column.code(row) {
            let name = indexed
                .task_index
                .labels(&indexed.task_index.members[task as usize])
                .join("/");
            return Err(Error::data(format!(
                "the column {:?} changes within the task {name:?}, at row {row}",
                column.name
            )));
        }
    }
    Ok(groups.into_iter().map(|group| group == Some(1)).collect())
}

struct Overlap<B: Backend> {
    groups: Vec<bool>,
    weights: Matrices,
    /// For each group, 1 for its tasks and 0 for the others.
    members: [B::Array; 2],
    /// Each group's last result, zero in the other's rows.
    parts: [B::Array; 2],
    identity: B::Array,
    inverse: Inverse<B>,
}

impl<B: Backend> Overlap<B> {
    fn new(backend: &B, groups: Vec<bool>, features: usize) -> Self {
        Self {
            weights: Matrices::one(groups.len(), features),
            members: [false, true].map(|second| {
                backend.upload_wide(
                    groups
                        .iter()
                        .map(|&group| f64::from(group == second))
                        .collect(),
                )
            }),
            parts: [(); 2].map(|()| backend.zeros(groups.len() * features)),
            identity: Inverse::ridge(backend, 1, features, 1.0).matrices,
            inverse: Inverse::new(backend, 1, features),
            groups,
        }
    }
}

impl<B: Backend> DirectPenalty<B> for Overlap<B> {
    fn value(&self, specific: &Array2<f64>) -> f64 {
        let gram = |group: bool| {
            let tasks: Vec<usize> = (0..specific.nrows())
                .filter(|&task| self.groups[task] == group)
                .collect();
            let part = specific.select(Axis(0), &tasks);
            part.t().dot(&part)
        };
        (gram(false) * gram(true)).sum()
    }

    fn is_convex(&self) -> bool {
        false
    }

    fn prox(&mut self, backend: &B, threshold: f64, point: &B::Array, out: &mut B::Array) {
        let square = self.inverse.shape();
        for group in 0..2 {
            let other = &self.parts[1 - group];
            backend.copy(&self.identity, &mut self.inverse.matrices);
            backend.product(
                &Product::gram(self.weights.transposed(), square)
                    .times(2.0 * threshold)
                    .keeping(1.0),
                other,
                other,
                &mut self.inverse.matrices,
            );
            self.inverse.invert(backend);
            backend.product(
                &Product::packed(self.weights, square),
                point,
                &self.inverse.matrices,
                out,
            );
            backend.scale(
                &Scaling::new(self.weights, 0, [0, 1, 0]),
                &self.members[group],
                out,
                &mut self.parts[group],
            );
        }
        backend.combine(out, 0.0, &[(1.0, &self.parts[0]), (1.0, &self.parts[1])]);
    }
}
