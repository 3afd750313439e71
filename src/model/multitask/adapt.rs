//! New tasks from a few rows, under what a model has learned.
//!
//! By the variational form of the trace norm, a fitted penalty acts on a new task as a quadratic
//! one, `|a|^2` with `own = L' a`, where `L' L` comes from the old tasks' weights. So adapting is a
//! ridge fit on the features `L x`, and needs no inverse. A dictionary's new task is a Lasso on its
//! atoms.

use ndarray::{Array1, Array2, ArrayView2, Axis};

use super::scales::column_norms;
use super::{Design, MultiTaskParams, Path, Recipe, Regularizer, convex, dictionary};
use crate::backend::{Engine, Matrices, Segment, host, on_engine};
use crate::data::{Floats, Loss};
use crate::error::Result;
use crate::solver::{Limits, Run};

/// What is known of a new unit's weights. A unit is one task, or all tasks of one new label.
pub(crate) enum Prior {
    /// The penalty is this times `|own|^2`.
    Ridge(f64),
    /// `L`, with a row for each direction.
    Directions(Array2<f64>),
    Atoms(Array2<f64>),
}

/// One row of one new task.
pub(crate) struct Example {
    pub unit: usize,
    /// Which of the unit's tasks.
    pub part: usize,
    pub row: usize,
    pub target: f64,
    /// The prediction before adapting.
    pub offset: f64,
    /// Its share of its task's mean loss.
    pub weight: f64,
}

impl Prior {
    /// From the old units' own weights, one to a row. `tasks` is the old objective's `T`, and `share`
    /// the weight of this unfolding in the penalty.
    pub fn learned(
        params: &MultiTaskParams,
        own: Array2<f64>,
        tasks: f64,
        share: f64,
    ) -> Result<Self> {
        let (lambda, gamma) = (
            params.lambda.unwrap_or(0.0).max(1e-12),
            params.gamma.unwrap_or(0.0),
        );
        let ridge = match params.model {
            Regularizer::MeanTrace => lambda * gamma,
            Regularizer::Orthogonal => tasks * gamma,
            _ => 0.0,
        };
        let slope = if params.model == Regularizer::Envelope {
            lambda / params.alpha.unwrap_or(1.0)
        } else {
            lambda
        } * share;
        let spread = |strength: f64| (strength / (slope * tasks / 2.0 + ridge * strength)).sqrt();
        Ok(match params.model {
            Regularizer::Ridge | Regularizer::Graph => Self::Ridge(lambda),
            Regularizer::Mean | Regularizer::Pooled => {
                Self::Ridge(lambda / params.beta.unwrap_or(0.0))
            }
            Regularizer::L21 => Self::Directions(Array2::from_diag(
                &column_norms(&own)
                    .into_iter()
                    .map(spread)
                    .collect::<Array1<f64>>(),
            )),
            _ => {
                let (strengths, vectors) = host::right_vectors(own.view())?;
                let gains: Array1<f64> = strengths.into_iter().map(spread).collect();
                Self::Directions(gains.insert_axis(Axis(1)) * vectors)
            }
        })
    }
}

/// The own weights of each unit, `parts` tasks side by side. `examples` are sorted by unit.
pub(crate) fn fit(
    engine: &Engine,
    prior: &Prior,
    params: &MultiTaskParams,
    features: ArrayView2<f64>,
    examples: &[Example],
    [units, parts]: [usize; 2],
    limits: &Limits,
) -> Result<(Array2<f64>, Run)> {
    let width = features.ncols();
    let picked = features.select(
        Axis(0),
        &examples
            .iter()
            .map(|example| example.row)
            .collect::<Vec<_>>(),
    );
    let rows = match prior {
        Prior::Ridge(penalty) => picked / penalty.sqrt(),
        Prior::Atoms(_) => picked,
        Prior::Directions(directions) => {
            let mut spread = Array2::zeros((examples.len(), parts * width));
            for ((mut out, row), example) in spread
                .rows_mut()
                .into_iter()
                .zip(picked.rows())
                .zip(examples)
            {
                out.slice_axis_mut(
                    Axis(0),
                    (example.part * width..(example.part + 1) * width).into(),
                )
                .assign(&row);
            }
            let operand = |matrix: ArrayView2<f64>| {
                (
                    Matrices::one(matrix.nrows(), matrix.ncols()),
                    Floats::F64(matrix.iter().copied().collect()),
                )
            };
            let mapped = host::matmul(engine, [operand(spread.view()), operand(directions.t())])?;
            Array2::from_shape_vec((examples.len(), directions.nrows()), mapped.into_vec())
                .expect("the shape is the array's")
        }
    };
    if rows.iter().all(|&entry| entry == 0.0) {
        return Ok((Array2::zeros((units, parts * width)), Run::new()));
    }

    let mut row = 0;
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
    let squared = params.loss == Loss::Squared;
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
    let mut design = Design::new(rows, segments, outputs, vec![units], params.loss, None);
    // A unit's loss is the sum of its tasks' mean losses, not their mean.
    design.weights = examples
        .iter()
        .map(|example| example.weight / design.tasks_with_rows())
        .collect();
    design.offsets = (!squared).then(|| examples.iter().map(|example| example.offset).collect());

    let (own, run) = on_engine!(engine, |backend| {
        let mut recipe = Recipe::new(params, params.model);
        let mut path: Box<dyn Path> = if let Prior::Atoms(atoms) = prior {
            Box::new(dictionary::Fit::new(
                backend,
                &design,
                &recipe,
                Some(atoms),
            )?)
        } else {
            recipe = Recipe::new(
                &MultiTaskParams {
                    loss: params.loss,
                    lambda: Some(1.0),
                    ..Default::default()
                },
                Regularizer::Ridge,
            );
            Box::new(convex::Fit::new(backend, &design, &recipe, None)?)
        };
        let run = path.solve(&recipe, limits)?;
        (path.weights()?.own, run)
    });
    Ok(match prior {
        Prior::Ridge(penalty) => (own / penalty.sqrt(), run),
        Prior::Directions(directions) => (own.dot(directions), run),
        Prior::Atoms(_) => (own, run),
    })
}
