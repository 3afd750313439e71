//! `ridge`, `pooled` and `mean` on sparse features, by Newton's method with conjugate gradients.
//!
//! The objective is that of `convex/quadratic.rs`. Nothing is factored, so the cost follows the entries.

use ndarray::{Array1, Array2, Array3, Axis, s};

use super::scales::FREE_RIDGE;
use super::sparse_map::SparseMap;
use super::{Design, MultiTaskParams, Solution, TaskPath, TaskRecipe, Weights};
use crate::backend::{Backend, Engine, Entrywise, Slot, on_engine};
use crate::data::{Loss, SparseEncoding};
use crate::error::{Error, Result};
use crate::model::Scale;
use crate::solver::{Limits, Operator, Run, descend};

/// A step that still does not descend after so many halvings is lost in rounding.
const MOST_HALVINGS: usize = 12;

pub(super) fn open<'a>(
    engine: &Engine,
    design: &'a Design,
    beta: f64,
) -> Result<Box<dyn TaskPath + 'a>> {
    let (features, tasks, width) = (
        design.sparse.as_ref().expect("the caller has checked"),
        design.tasks(),
        design.width(),
    );
    let weights = if beta == 0.0 {
        design.targets.len() / features.entries.rows()
    } else {
        tasks
    } as f64
        * width as f64;
    let numbers = 16.0 * weights
        + (2 * tasks * width + 4 * features.entries.values.len() + 10 * design.targets.len())
            as f64;
    engine.admit(
        || format!("a model of {tasks} tasks and {width} features"),
        numbers,
        numbers,
    )?;
    if weights.max(features.entries.values.len() as f64) > f64::from(u32::MAX) {
        return Err(Error::data(
            "a sparse model takes at most 4 billion weights, and as many entries",
        ));
    }
    Ok(on_engine!(engine, |backend| Box::new(SparsePath::new(
        backend, design, features, beta
    ))))
}

/// The objective's second derivative at some weights.
struct Hessian<B: Backend> {
    map: SparseMap<B>,
    /// By predictions: the loss's weighted curvature, and scratch.
    curvatures: B::Array,
    by_row: B::Array,
    /// By weights: the ridge, the preconditioner, and scratch.
    ridges: B::Array,
    inverse_diagonal: B::Array,
    by_weight: B::Array,
}

impl<B: Backend> Operator<B> for &mut Hessian<B> {
    fn multiply(&mut self, backend: &B, direction: &B::Array, out: &mut B::Array) {
        self.map.apply(backend, direction, &mut self.by_row);
        backend.entrywise(
            Entrywise::Multiply,
            &mut self.by_row,
            &[&self.curvatures],
            None,
        );
        self.map.apply_adjoint(backend, &self.by_row, out);
        backend.copy(direction, &mut self.by_weight);
        backend.entrywise(
            Entrywise::Multiply,
            &mut self.by_weight,
            &[&self.ridges],
            None,
        );
        backend.combine(out, 1.0, &[(1.0, &self.by_weight)]);
    }

    fn precondition(&mut self, _: &B, _: &B::Array, _: &mut B::Array) -> Option<&B::Array> {
        Some(&self.inverse_diagonal)
    }
}

struct SparsePath<'a, B: Backend> {
    backend: B,
    design: &'a Design,
    beta: f64,
    /// The diagonal of the loss's Hessian at its typical curvature, for the specific weights.
    diagonal: Array3<f64>,
    hessian: Hessian<B>,
    /// By predictions: the targets, their weights and their offsets.
    outputs: [B::Array; 3],
    point: B::Array,
    /// The loss's weighted slope at the point, and the sums that make its objective.
    slopes: B::Array,
    sums: B::Array,
    objective: f64,
}

impl<'a, B: Backend> SparsePath<'a, B> {
    fn new(backend: B, design: &'a Design, features: &SparseEncoding, beta: f64) -> Self {
        let (rows, width) = (features.entries.rows(), design.width());
        let targets = design.targets.len() / rows;
        let groups = if beta == 0.0 {
            1
        } else {
            design.tasks() / targets
        };
        // A design lists its outputs task by task.
        let (mut group_of, mut outputs) = (
            vec![0; rows],
            [(); 3].map(|()| Array2::zeros((rows, targets))),
        );
        let places = design.segments.iter().flat_map(|segment| {
            (segment.row..segment.row + segment.len).map(|row| (row, segment.task))
        });
        for (at, (row, task)) in places.enumerate() {
            group_of[row] = task / targets % groups;
            let given = [
                design.targets[at],
                design.weights[at],
                design.offsets.as_ref().map_or(0.0, |offsets| offsets[at]),
            ];
            outputs
                .iter_mut()
                .zip(given)
                .for_each(|(all, value)| all[[row, task % targets]] = value);
        }
        let (mut diagonal, mut totals) = (
            Array3::zeros((groups, width, targets)),
            Array3::<f64>::zeros((groups, 1, targets)),
        );
        for (row, &group) in group_of.iter().enumerate() {
            let weights = outputs[1].row(row);
            totals.slice_mut(s![group, 0, ..]).scaled_add(1.0, &weights);
            for (column, value) in features.entries.row(row) {
                let square = value * (value + 2.0 * features.common[column]);
                (0..targets).for_each(|target| {
                    diagonal[[group, column, target]] += square * weights[target]
                });
            }
        }
        diagonal += &(&totals * &features.common.pow2().insert_axis(Axis(1)));
        diagonal *= match design.loss {
            Loss::Squared => 2.0,
            Loss::Poisson => 2.0 * design.mean_count(),
            _ => 0.1,
        };
        let (by_row, by_weight) = (
            || backend.zeros(rows * targets),
            || backend.zeros(diagonal.len() + width),
        );
        Self {
            hessian: Hessian {
                map: SparseMap::new(&backend, features, &group_of, [groups, targets]),
                curvatures: by_row(),
                by_row: by_row(),
                ridges: by_weight(),
                inverse_diagonal: by_weight(),
                by_weight: by_weight(),
            },
            outputs: outputs.map(|array| backend.upload_view(array.view())),
            point: by_weight(),
            slopes: by_row(),
            sums: backend.zeros(4),
            objective: 0.0,
            backend,
            design,
            beta,
            diagonal,
        }
    }

    /// Lambda's natural size is the trace of the loss's Hessian, which shrinks every direction by half or more.
    fn scale(&self) -> Scale {
        Scale {
            unit: 1.0,
            natural: self.diagonal.sum().max(1e-12),
        }
    }

    fn set_ridges(&mut self, lambda: f64) {
        let (design, beta) = (self.design, self.beta);
        // An infinite ridge holds a weight at zero.
        let (specific, shared) = (
            2.0 * lambda / (beta * design.tasks_with_rows()),
            2.0 * lambda / (1.0 - beta),
        );
        let mut shared = Array1::from_elem(design.width(), shared);
        if design.constant.is_some() {
            shared[design.width() - 1] = FREE_RIDGE;
        }
        let summed = self.diagonal.sum_axis(Axis(2)).sum_axis(Axis(0));
        let pairs = self
            .diagonal
            .iter()
            .map(|&curvature| (curvature, specific))
            .chain(summed.into_iter().zip(shared));
        let (ridges, inverses): (Vec<f64>, Vec<f64>) = pairs
            .map(|(curvature, ridge)| {
                (
                    if ridge.is_finite() { ridge } else { 0.0 },
                    (curvature.max(0.0) + ridge).recip(),
                )
            })
            .unzip();
        self.hessian.ridges = self.backend.upload_wide(ridges);
        self.hessian.inverse_diagonal = self.backend.upload_wide(inverses);
    }

    /// The objective at the point. It leaves the predictions in `curvatures`, and the penalty's gradient in `by_weight`.
    fn evaluate(&mut self) -> Result<f64> {
        let (backend, hessian, [targets, weights, offsets]) =
            (&self.backend, &mut self.hessian, &self.outputs);
        hessian
            .map
            .apply(backend, &self.point, &mut hessian.curvatures);
        backend.combine(&mut hessian.curvatures, 1.0, &[(1.0, offsets)]);
        backend.copy(&hessian.curvatures, &mut self.slopes);
        backend.entrywise(
            Entrywise::LossSlope(self.design.loss),
            &mut self.slopes,
            &[targets, weights],
            Some(Slot {
                array: &mut self.sums,
                index: 0,
            }),
        );
        backend.copy(&self.point, &mut hessian.by_weight);
        backend.entrywise(
            Entrywise::Multiply,
            &mut hessian.by_weight,
            &[&hessian.ridges],
            None,
        );
        backend.entrywise(
            Entrywise::Dot,
            &mut hessian.by_weight,
            &[&self.point],
            Some(Slot {
                array: &mut self.sums,
                index: 1,
            }),
        );
        let sums = backend.read_wide(&self.sums)?;
        Ok(sums[0] + sums[2] / 2.0)
    }

    /// Takes a Newton step, halved until it descends, and returns the objective.
    fn step(&mut self) -> Result<f64> {
        let (backend, hessian, len) = (
            &self.backend,
            &mut self.hessian,
            self.diagonal.len() + self.design.width(),
        );
        let (mut gradient, previous) = (backend.zeros(len), backend.duplicate(&self.point, len));
        hessian
            .map
            .apply_adjoint(backend, &self.slopes, &mut gradient);
        backend.combine(&mut gradient, 1.0, &[(1.0, &hessian.by_weight)]);
        backend.entrywise(
            Entrywise::LossCurvature(self.design.loss),
            &mut hessian.curvatures,
            &[&self.outputs[0], &self.outputs[1]],
            None,
        );
        descend(backend, (&mut self.point, len), gradient, hessian)?;
        for _ in 0..MOST_HALVINGS {
            let objective = self.evaluate()?;
            if objective <= self.objective {
                return Ok(objective);
            }
            self.backend
                .combine(&mut self.point, 0.5, &[(0.5, &previous)]);
        }
        self.point = previous;
        Ok(self.objective)
    }
}

impl<B: Backend> TaskPath for SparsePath<'_, B> {
    fn solve(&mut self, recipe: &TaskRecipe, limits: &Limits) -> Result<Run> {
        let (scale, mut run) = (self.scale(), Run::new());
        self.set_ridges(
            recipe
                .lambda
                .in_solver_units(scale)
                .max(1e-12 * scale.natural),
        );
        self.objective = self.evaluate()?;
        loop {
            let (previous, objective) = (self.objective, self.step()?);
            self.objective = objective;
            if run
                .record_fall(limits, previous, objective, 1e-12)?
                .is_break()
            {
                return Ok(run);
            }
        }
    }

    fn params(&self, recipe: &TaskRecipe) -> MultiTaskParams {
        MultiTaskParams {
            lambda: Some(recipe.lambda.in_data_units(self.scale())),
            ..recipe.params.clone()
        }
    }

    fn weights(&mut self) -> Result<Weights> {
        let (mut all, (groups, width, targets)) =
            (self.backend.read_wide(&self.point)?, self.diagonal.dim());
        let shared = all.split_off(self.diagonal.len()).into();
        let weight = |(task, feature): (usize, usize)| {
            all[(task / targets % groups * width + feature) * targets + task % targets]
        };
        let specific = Array2::from_shape_fn((self.design.tasks(), width), weight);
        Ok(self.design.restore(Weights { specific, shared }))
    }

    fn finish(&mut self, _: &TaskRecipe) -> Result<Solution> {
        Ok(Solution {
            weights: self.weights()?,
            objective: self.objective * self.design.spread.powi(2),
            duality_gap: None,
            ranks: Vec::new(),
            atoms: None,
            tucker: None,
        })
    }
}
