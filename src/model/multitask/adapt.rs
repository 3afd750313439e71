//! New tasks from a few rows, under what a model has learned.
//!
//! By the variational form of the trace norm, a fitted penalty acts on a new task as a quadratic
//! one, `|a|^2` with `specific = L' a`, where `L' L` comes from the old tasks' weights. So adapting is a
//! ridge fit on the features `L x`, and needs no inverse.

use ndarray::{Array1, Array2, ArrayView2, Axis};

use super::convex::{self, quadratic::NearMean};
use super::{Design, MultiTaskParams, Regularizer, TaskPath, TaskProblem, TaskRecipe, Weighting};
use crate::backend::{Engine, Matrices, ModeView, Segment, host};
use crate::data::{Floats, Loss};
use crate::error::Result;
use crate::model::Amount;
use crate::model::tucker::Tucker;
use crate::solver::{Limits, Run};

/// The parts of a fitted model that adapting reuses. A *unit* is one task, or all tasks of one new label.
pub(crate) struct Learned<'a> {
    pub params: &'a MultiTaskParams,
    /// The specific weights of the tasks that were fitted together, and the shape of those tasks.
    pub specific: ArrayView2<'a, f64>,
    pub shape: Vec<usize>,
    /// The number of tasks, `T`, in the objective that was fitted.
    pub tasks: f64,
    /// The mode of which each new unit is a whole slice, if they are not single tasks.
    pub slice_mode: Option<usize>,
    pub atoms: Option<&'a Array2<f64>>,
    pub tucker: Option<&'a Tucker<f64>>,
}

/// The rows of the new units, and how to fit them.
pub(crate) struct NewTasks<'a> {
    pub features: ArrayView2<'a, f64>,
    /// They are sorted by unit.
    pub examples: &'a [Example],
    pub units: usize,
    /// The number of tasks in each unit.
    pub parts: usize,
    pub loss: Loss,
    pub engine: &'a Engine,
    pub limits: &'a Limits<'a>,
}

/// One row of one new task.
pub(crate) struct Example {
    pub unit: usize,
    /// The index of its task within the unit.
    pub part: usize,
    pub row: usize,
    pub target: f64,
    /// The prediction before adapting.
    pub offset: f64,
    /// Weights are scaled so that those of a typical old task sum to 1.
    pub weight: f64,
}

/// The specific weights of each unit, with its tasks side by side.
pub(crate) type Adapted = (Array2<f64>, Run);

/// The matrix whose rows are the slices of a mode of a tensor in C order.
pub(super) fn unfolding(values: Vec<f64>, shape: &[usize], mode: usize) -> Array2<f64> {
    let view = ModeView::of(shape, mode);
    Array2::from_shape_fn((view.size, view.before * view.after), |(index, column)| {
        values[(column / view.after * view.size + index) * view.after + column % view.after]
    })
}

impl Learned<'_> {
    pub(super) fn lambda(&self) -> f64 {
        self.params.lambda.unwrap_or(0.0).max(1e-12)
    }

    /// The length in `L` of a direction in which the old weights have this `strength`, under a
    /// penalty of this `slope` in it, beside `ridge |specific|^2` on a new unit.
    pub(super) fn length(&self, strength: f64, slope: f64, ridge: f64) -> f64 {
        (strength / (slope * self.tasks / 2.0 + ridge * strength)).sqrt()
    }

    /// `L` for a penalty on the singular values of the old units' weights.
    pub(super) fn directions(&self, slope: f64, ridge: f64) -> Result<Array2<f64>> {
        let shape = [&self.shape[..], &[self.specific.ncols()]].concat();
        let slices = self
            .slice_mode
            .map(|mode| unfolding(self.specific.iter().copied().collect(), &shape, mode));
        let (strengths, vectors) = host::right_vectors(
            slices
                .as_ref()
                .map_or(self.specific.view(), |slices| slices.view()),
        )?;
        let length = |strength| self.length(strength, slope, ridge);
        let lengths: Array1<f64> = strengths.into_iter().map(length).collect();
        Ok(lengths.insert_axis(Axis(1)) * vectors)
    }
}

impl NewTasks<'_> {
    /// The features of each example.
    pub(super) fn rows(&self) -> Array2<f64> {
        let rows: Vec<usize> = self.examples.iter().map(|example| example.row).collect();
        self.features.select(Axis(0), &rows)
    }

    /// Fits under the penalty `ridge |specific|^2`.
    pub(super) fn under_ridge(&self, ridge: f64) -> Result<Adapted> {
        let (specific, run) = self.under_unit_ridge(self.rows() / ridge.sqrt())?;
        Ok((specific / ridge.sqrt(), run))
    }

    /// Fits under the penalty `|a|^2` with `specific = L' a`, where `L` has a row for each direction.
    pub(super) fn along(&self, directions: &Array2<f64>) -> Result<Adapted> {
        let (count, width) = (self.examples.len(), self.features.ncols());
        let mut spread = Array2::zeros((count, self.parts * width));
        for (mut out, example) in spread.rows_mut().into_iter().zip(self.examples) {
            let part = example.part * width..(example.part + 1) * width;
            out.slice_axis_mut(Axis(0), part.into())
                .assign(&self.features.row(example.row));
        }
        let operand = |matrix: ArrayView2<f64>| {
            let values = Floats::F64(matrix.iter().copied().collect());
            (Matrices::one(matrix.nrows(), matrix.ncols()), values)
        };
        let mapped = host::matmul(
            self.engine,
            [operand(spread.view()), operand(directions.t())],
        )?;
        let rows = Array2::from_shape_vec((count, directions.nrows()), mapped.into_vec());
        let (codes, run) = self.under_unit_ridge(rows.expect("the shape is the array's"))?;
        Ok((codes.dot(directions), run))
    }

    fn under_unit_ridge(&self, rows: Array2<f64>) -> Result<Adapted> {
        let params = MultiTaskParams {
            model: Regularizer::APART,
            loss: self.loss,
            lambda: Some(1.0),
            ..Default::default()
        };
        self.fit(rows, &TaskRecipe::of(params, Amount::Given(1.0)), |input| {
            convex::open(self.engine, input, Box::new(NearMean::APART))
        })
    }

    /// Fits weights on `rows`, which has one for each example, by the path that `open` gives.
    pub(super) fn fit(
        &self,
        rows: Array2<f64>,
        recipe: &TaskRecipe,
        open: impl for<'d> FnOnce(TaskProblem<'d, '_>) -> Result<Box<dyn TaskPath + 'd>>,
    ) -> Result<Adapted> {
        if rows.iter().all(|&entry| entry == 0.0) {
            return Ok((Array2::zeros((self.units, rows.ncols())), Run::new()));
        }
        let design = self.design(rows);
        let mut path = open(TaskProblem {
            design: &design,
            recipe,
            start: None,
            shares_all: false,
        })?;
        let run = path.solve(recipe, self.limits)?;
        Ok((path.weights()?.specific, run))
    }

    fn design(&self, rows: Array2<f64>) -> Design {
        let (examples, mut row) = (self.examples, 0);
        let segment = |run: &[Example]| {
            row += run.len();
            Segment {
                task: run[0].unit,
                row: row - run.len(),
                len: run.len(),
            }
        };
        let segments = examples
            .chunk_by(|a, b| a.unit == b.unit)
            .map(segment)
            .collect();
        let squared = self.loss == Loss::Squared;
        let outputs = examples
            .iter()
            .map(|example| {
                (
                    if squared {
                        example.target - example.offset
                    } else {
                        example.target
                    },
                    example.weight,
                )
            })
            .collect();
        let mut design = Design::new(
            rows,
            segments,
            outputs,
            vec![self.units],
            (self.loss, Weighting::Tasks),
            None,
        );
        // A unit's loss is the sum of its tasks' mean losses, not their mean.
        design.weights = examples
            .iter()
            .map(|example| example.weight / design.tasks_with_rows())
            .collect();
        design.offsets =
            (!squared).then(|| examples.iter().map(|example| example.offset).collect());
        design
    }
}
