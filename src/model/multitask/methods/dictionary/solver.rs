//! Alternating minimisation over the codes and the atoms.
//!
//! A sweep takes a few accelerated projected gradient steps on all codes at once, then on the atoms.

use std::sync::Arc;

use ndarray::{Array1, Array2, Axis};

use crate::backend::{
    Backend, Ball, Engine, Entrywise, Matrices, Product, Scaling, Slot, largest_eigenvalue,
    on_engine,
};
use crate::data::Floats;
use crate::error::Result;
use crate::model::multitask::least_squares::LeastSquares;
use crate::model::multitask::outputs::Outputs;
use crate::model::multitask::scales::Scales;
use crate::model::multitask::{
    Design, HeldOutRows, MultiTaskParams, Solution, TaskPath, TaskProblem, TaskRecipe, Weights,
};
use crate::model::tucker::hooi;
use crate::model::{Scale, Scaled};
use crate::solver::{Limits, Run, accelerate};

/// Its natural size is the typical norm of a task's weights.
pub(super) const ALPHA: Scaled<MultiTaskParams> = Scaled {
    name: "alpha",
    given: |params| params.alpha,
    neutral: 1.0,
};
const CODE_STEPS: usize = 12;
const ATOM_STEPS: usize = 6;

/// With `frozen` atoms, only the codes are fitted.
pub(super) fn open<'a>(
    engine: &Engine,
    input: TaskProblem<'a, '_>,
    frozen: Option<&Array2<f64>>,
) -> Result<Box<dyn TaskPath + 'a>> {
    on_engine!(engine, |backend| Ok(Box::new(CodedPath::new(
        backend, &input, frozen
    )?)))
}

struct CodedPath<'a, B: Backend> {
    backend: B,
    design: &'a Design,
    loss: Smooth<B>,
    codes: (Matrices, B::Array),
    atoms: (Matrices, B::Array),
    frozen: bool,
    /// Each task's largest curvature, and its reciprocal.
    curvatures: B::Array,
    reciprocals: B::Array,
    alpha_scale: Scale,
}

/// The mean loss as a function of the specific weights, with a shared intercept beside them.
struct Smooth<B: Backend> {
    outputs: Arc<Outputs<B>>,
    specific: B::Array,
    gradient: B::Array,
    slopes: B::Array,
    ones: B::Array,
    /// The shared part of every prediction.
    intercept: B::Array,
    sums: B::Array,
}

impl<B: Backend> Smooth<B> {
    /// Sets the slopes, the gradient and the total loss from `codes` and `atoms`.
    fn evaluate(
        &mut self,
        backend: &B,
        design: &Design,
        codes: (Matrices, &B::Array),
        atoms: (Matrices, &B::Array),
    ) {
        let outputs = &self.outputs;
        backend.product(
            &Product::packed(codes.0, atoms.0),
            codes.1,
            atoms.1,
            &mut self.specific,
        );
        outputs.predict(backend, &self.specific, &mut self.slopes);
        if design.constant.is_some() {
            let spread =
                Product::packed(Matrices::one(1, 1), Matrices::one(1, design.targets.len()))
                    .keeping(1.0);
            backend.product(&spread, &self.intercept, &self.ones, &mut self.slopes);
        }
        let slot = Slot {
            array: &mut self.sums,
            index: 0,
        };
        backend.entrywise(
            Entrywise::LossSlope(design.loss),
            &mut self.slopes,
            &[&outputs.targets, &outputs.weights],
            Some(slot),
        );
        backend.fill(&mut self.gradient, 0.0);
        backend.gather_outputs(
            &outputs.ragged,
            &outputs.rows,
            &self.slopes,
            &mut self.gradient,
        );
    }
}

/// Atoms start as the tasks' rough weights, projected on their leading subspace: first the strongest,
/// then each time the one that those before explain least.
fn first_atoms(descent: &Array2<f64>, count: usize) -> Result<Array2<f64>> {
    let rank = count.min(descent.ncols()).min(descent.nrows());
    let values = Floats::F64(descent.iter().copied().collect());
    let size = hooi::Size::Ranks(vec![rank; 2]);
    let leading = hooi::hosvd(&Engine::Cpu64, values, descent.shape(), &size)?
        .factors
        .remove(1);
    let rough = descent.dot(&leading).dot(&leading.t());
    let norms = rough.map_axis(Axis(1), |row| row.dot(&row).sqrt());
    let mut atoms = Array2::zeros((count, descent.ncols()));
    let mut unexplained = Array1::<f64>::ones(descent.nrows());
    for mut atom in atoms.rows_mut() {
        let merit = |task: usize| norms[task].sqrt() * unexplained[task];
        let pick = (0..norms.len())
            .max_by(|&a, &b| merit(a).total_cmp(&merit(b)))
            .unwrap_or(0);
        atom.assign(&(&rough.row(pick) / norms[pick].max(1e-300)));
        let cosines = rough.dot(&atom) / norms.mapv(|norm| norm.max(1e-300));
        unexplained.zip_mut_with(&cosines, |left, cosine| {
            *left = left.min(1.0 - cosine * cosine)
        });
    }
    Ok(atoms)
}

impl<'a, B: Backend> CodedPath<'a, B> {
    fn new(backend: B, input: &TaskProblem<'a, '_>, frozen: Option<&Array2<f64>>) -> Result<Self> {
        let TaskProblem { design, recipe, .. } = *input;
        let (tasks, width, space) = (design.tasks(), design.width(), design.row_space(&backend)?);
        let outputs = design.outputs_on(&backend)?;
        let mut solver = LeastSquares::new(&backend, design, input.shared_columns())?;
        let scales = Scales::measure(&backend, design, &mut solver)?;
        let atoms = match frozen {
            Some(atoms) => atoms.clone(),
            None => {
                let descent = design.weights_from(backend.read_wide(&scales.descent)?, Vec::new());
                first_atoms(&descent.specific, recipe.params.atoms.unwrap_or(1))?
            }
        };

        let mut curvatures = vec![0.0; tasks];
        for segment in space.segments.iter().filter(|segment| segment.len > 0) {
            curvatures[segment.task] =
                space.curvatures[segment.row] * design.loss.curvature() / 2.0;
        }
        let reciprocals = curvatures
            .iter()
            .map(|&curvature| {
                if curvature > 0.0 {
                    1.0 / curvature
                } else {
                    0.0
                }
            })
            .collect();
        let (zeros, len) = (|len: usize| backend.zeros(len), design.targets.len());
        Ok(Self {
            loss: Smooth {
                outputs,
                specific: zeros(tasks * width),
                gradient: zeros(tasks * width),
                slopes: zeros(len),
                ones: backend.filled(len, 1.0),
                intercept: zeros(1),
                sums: zeros(2),
            },
            codes: (
                Matrices::one(tasks, atoms.nrows()),
                zeros(tasks * atoms.nrows()),
            ),
            atoms: (
                Matrices::one(atoms.nrows(), width),
                backend.upload_wide(atoms.iter().copied().collect()),
            ),
            frozen: frozen.is_some(),
            curvatures: backend.upload_wide(curvatures),
            reciprocals: backend.upload_wide(reciprocals),
            alpha_scale: Scale {
                unit: design.spread,
                natural: 2.0 * scales.norm / design.tasks_with_rows().sqrt(),
            },
            backend,
            design,
        })
    }

    /// The `len` entries of `source` over the largest eigenvalue of `a' b`, which is symmetric and as
    /// small as the dictionary.
    fn over_curvature(
        &self,
        (source, len): (&B::Array, usize),
        shape: Matrices,
        [a, b]: [&B::Array; 2],
    ) -> B::Array {
        let (backend, count) = (&self.backend, shape.shape[2]);
        let mut gram = backend.zeros(count * count);
        let mut step = backend.filled(1, 1.0);
        let mut out = backend.zeros(len);
        backend.product(
            &Product::packed(shape.transposed(), shape).symmetric(),
            a,
            b,
            &mut gram,
        );
        let largest = largest_eigenvalue(backend, &gram, count);
        backend.entrywise(
            Entrywise::Quotient { cutoff: 0.0 },
            &mut step,
            &[&largest, &largest],
            None,
        );
        backend.add_multiple(len, (1.0, &step), source, &mut out);
        out
    }

    fn step_codes(&mut self, alpha: f64) {
        let reciprocals = (&self.reciprocals, self.design.tasks());
        let steps = self.over_curvature(reciprocals, self.atoms.0.transposed(), [&self.atoms.1; 2]);
        let Self {
            backend,
            design,
            loss,
            codes: (shape, codes),
            atoms,
            ..
        } = self;
        let mut slope = backend.zeros(shape.len());
        accelerate(backend, codes, shape.len(), CODE_STEPS, |codes| {
            loss.evaluate(backend, design, (*shape, codes), (atoms.0, &atoms.1));
            backend.product(
                &Product::packed(
                    Matrices::one(design.tasks(), design.width()),
                    atoms.0.transposed(),
                ),
                &loss.gradient,
                &atoms.1,
                &mut slope,
            );
            backend.scale(
                &Scaling {
                    factor: -1.0,
                    keep: 1.0,
                    ..Scaling::new(*shape, 0, [0, 1, 0])
                },
                &steps,
                &slope,
                codes,
            );
            backend.project_rows(Ball::L1(alpha), shape.shape[2], codes);
        });
    }

    fn step_atoms(&mut self) {
        let mut weighted = self.backend.zeros(self.codes.0.len());
        self.backend.scale(
            &Scaling::new(self.codes.0, 0, [0, 1, 0]),
            &self.curvatures,
            &self.codes.1,
            &mut weighted,
        );
        let (shape, codes) = &self.codes;
        let stepped = self.over_curvature((codes, shape.len()), *shape, [&weighted, codes]);
        let Self {
            backend,
            design,
            loss,
            codes,
            atoms: (shape, atoms),
            ..
        } = self;
        accelerate(backend, atoms, shape.len(), ATOM_STEPS, |atoms| {
            loss.evaluate(backend, design, (codes.0, &codes.1), (*shape, atoms));
            let descent = Product::packed(
                codes.0.transposed(),
                Matrices::one(design.tasks(), design.width()),
            )
            .times(-1.0)
            .keeping(1.0);
            backend.product(&descent, &stepped, &loss.gradient, atoms);
            backend.project_rows(Ball::UnitL2, design.width(), atoms);
        });
    }

    fn solver_weights(&self) -> Result<Weights> {
        let [specific, intercept] = self
            .backend
            .read_all([&self.loss.specific, &self.loss.intercept])?;
        let mut shared = vec![0.0; self.design.width()];
        shared[self.design.width() - 1] = intercept[0] / self.design.constant.unwrap_or(1.0);
        Ok(self.design.weights_from(specific, shared))
    }
}

impl<B: Backend> TaskPath for CodedPath<'_, B> {
    fn solve(&mut self, recipe: &TaskRecipe, limits: &Limits) -> Result<Run> {
        let (mut run, mut objective) = (Run::new(), f64::INFINITY);
        loop {
            self.step_codes(recipe.amount(&ALPHA).in_solver_units(self.alpha_scale));
            if !self.frozen {
                self.step_atoms();
            }
            let Self {
                backend,
                design,
                loss,
                codes,
                atoms,
                ..
            } = self;
            loss.evaluate(backend, design, (codes.0, &codes.1), (atoms.0, &atoms.1));
            if design.constant.is_some() {
                let row = Matrices::one(1, design.targets.len());
                backend.product(
                    &Product::packed(row, row.transposed())
                        .times(-1.0 / design.loss.curvature())
                        .keeping(1.0),
                    &loss.slopes,
                    &loss.ones,
                    &mut loss.intercept,
                );
            }
            let previous = std::mem::replace(&mut objective, backend.read_wide(&loss.sums)?[0]);
            if run
                .record_fall(limits, previous, objective, 1e-6)?
                .is_break()
            {
                return Ok(run);
            }
        }
    }

    fn params(&self, recipe: &TaskRecipe) -> MultiTaskParams {
        MultiTaskParams {
            alpha: Some(recipe.amount(&ALPHA).in_data_units(self.alpha_scale)),
            ..recipe.params.clone()
        }
    }

    fn weights(&mut self) -> Result<Weights> {
        Ok(self.design.restore(self.solver_weights()?))
    }

    fn predict(&mut self, held_out: &HeldOutRows) -> Result<Vec<f64>> {
        let (backend, tasks, width) = (&self.backend, self.design.tasks(), self.design.width());
        let mut whole = backend.duplicate(&self.loss.specific, tasks * width);
        let last = Matrices::one(tasks, width).columns(width - 1..width);
        let sharing = Scaling::new(last, 0, [0; 3]).reading(Matrices::one(tasks, 1).broadcast());
        let share = 1.0 / self.design.constant.unwrap_or(1.0);
        backend.scale(
            &sharing.adding(share),
            &self.loss.intercept,
            &self.loss.ones,
            &mut whole,
        );
        held_out.predict_on(backend, self.design, &whole)
    }

    fn finish(&mut self, _: &TaskRecipe) -> Result<Solution> {
        let (weights, spread) = (self.solver_weights()?, self.design.spread);
        let atoms = Array2::from_shape_vec(
            (self.atoms.0.shape[1], self.design.width()),
            self.backend.read_wide(&self.atoms.1)?,
        );
        Ok(Solution {
            objective: self.design.mean_loss(&weights) * spread * spread,
            weights: self.design.restore(weights),
            duality_gap: None,
            ranks: Vec::new(),
            atoms: Some(atoms.expect("the shape is the array's")),
            tucker: None,
        })
    }
}
