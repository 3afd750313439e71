//! The data step of every convex multi-task model, batched over the tasks:
//!
//! ```text
//! minimise  sum C (target - X (specific + shared))^2 + step / 2 |specific - centre|^2 + 1/2 sum ridge shared^2
//! ```
//!
//! In the rows `F` of [`RowSpace`], with curvatures `e` and projected targets `y`,
//! `specific = centre + F' (y - F (centre + shared)) / (e + step)`. Eliminating that leaves the Schur
//! complement `diag(ridge) + F' diag(step / (e + step)) F` for the shared part.

use std::ops::Range;
use std::sync::Arc;

use super::Design;
use super::row_space::RowSpace;
use crate::backend::{Backend, Entrywise, Inverse, Matrices, Product, Ragged, Scaling};
use crate::error::Result;

/// The ridges on the shared part: one for every feature but the last, and one for the last.
pub(super) type SharedRidges = [f64; 2];

pub(super) struct LeastSquares<B: Backend> {
    space: Arc<RowSpace<B>>,
    ragged: Ragged<B>,
    /// These three have an entry for each output of `ragged`.
    curvatures: B::Array,
    targets: B::Array,
    residuals: B::Array,
    /// Scratch of the weights' shape.
    work: B::Array,
    shape: Matrices,
    ones: B::Array,
    /// The shared weights, which are zero outside the shared columns.
    pub shared: B::Array,
    schur: Option<Schur<B>>,
}

struct Schur<B: Backend> {
    columns: Range<usize>,
    /// These three have an entry for each row of `F`.
    curvatures: B::Array,
    uses: B::Array,
    gains: B::Array,
    damped_rows: B::Array,
    rows: Matrices,
    /// The ridge on each shared column, and a 0/1 mask of the columns for each of the [`SharedRidges`].
    ridges: B::Array,
    masks: [B::Array; 2],
    identity: B::Array,
    gradient: B::Array,
    inverse: Inverse<B>,
    /// The step and ridges that `inverse` is for.
    factored: Option<(f64, SharedRidges)>,
}

impl<B: Backend> LeastSquares<B> {
    pub fn new(backend: &B, design: &Design, shared: Range<usize>) -> Result<Self> {
        let space = design.row_space(backend)?;
        let (tasks, width) = (design.tasks(), design.width());
        let curvatures: Vec<f64> = space
            .segments
            .iter()
            .flat_map(|segment| &space.curvatures[segment.row..][..segment.len])
            .copied()
            .collect();
        let mask = |last: bool| {
            backend.upload_wide(
                shared
                    .clone()
                    .map(|column| f64::from((column == width - 1) == last))
                    .collect(),
            )
        };
        let schur = (!shared.is_empty()).then(|| Schur {
            curvatures: backend.upload_wide(space.curvatures.clone()),
            uses: backend.upload_wide(space.uses.clone()),
            gains: backend.zeros(space.uses.len()),
            damped_rows: backend.zeros(space.uses.len() * width),
            rows: Matrices::one(space.uses.len(), width).columns(shared.clone()),
            ridges: backend.zeros(shared.len()),
            masks: [mask(false), mask(true)],
            identity: Inverse::ridge(backend, 1, shared.len(), 1.0).matrices,
            gradient: backend.zeros(shared.len()),
            inverse: Inverse::new(backend, 1, shared.len()),
            factored: None,
            columns: shared.clone(),
        });
        Ok(Self {
            ragged: Ragged::new(backend, &space.segments, width),
            targets: backend.zeros(curvatures.len()),
            residuals: backend.zeros(curvatures.len()),
            curvatures: backend.upload_wide(curvatures),
            work: backend.zeros(tasks * width),
            shape: Matrices::one(tasks, width),
            ones: backend.filled(tasks, 1.0),
            shared: backend.zeros(width),
            schur,
            space,
        })
    }

    /// Sets the targets, from `2 X' C target` for each task.
    pub fn set_targets(&mut self, backend: &B, moments: &B::Array) {
        backend.predict_outputs(&self.ragged, &self.space.rows, moments, &mut self.targets);
        backend.entrywise(
            Entrywise::Divide { shift: 0.0 },
            &mut self.targets,
            &[&self.curvatures],
            None,
        );
    }

    /// `specific + shared` for each task.
    pub fn total(&mut self, backend: &B, specific: &B::Array) -> &B::Array {
        let [_, tasks, width] = self.shape.shape;
        backend.copy(specific, &mut self.work);
        if self.schur.is_some() {
            backend.product(
                &Product::packed(Matrices::one(tasks, 1), Matrices::one(1, width)).keeping(1.0),
                &self.ones,
                &self.shared,
                &mut self.work,
            );
        }
        &self.work
    }

    fn damped_residuals(&mut self, backend: &B, step: f64, centre: &B::Array) {
        self.total(backend, centre);
        let rows = &self.space.rows;
        backend.predict_outputs(&self.ragged, rows, &self.work, &mut self.residuals);
        backend.combine(&mut self.residuals, -1.0, &[(1.0, &self.targets)]);
        backend.entrywise(
            Entrywise::Divide { shift: step },
            &mut self.residuals,
            &[&self.curvatures],
            None,
        );
    }

    /// Turns `centre` into the specific weights. The shared part moves by a Newton step from where it
    /// was, so that an inexact inverse is corrected by the next call.
    pub fn solve(&mut self, backend: &B, step: f64, ridges: SharedRidges, centre: &mut B::Array) {
        self.damped_residuals(backend, step, centre);
        if let Some(schur) = &mut self.schur {
            schur.factor(backend, &self.space.rows, step, ridges);
            backend.fill(&mut self.work, 0.0);
            backend.gather_outputs(
                &self.ragged,
                &self.space.rows,
                &self.residuals,
                &mut self.work,
            );
            let [_, tasks, width] = self.shape.shape;
            let shared = Matrices::one(1, width).columns(schur.columns.clone());
            let dense = Matrices::one(1, schur.columns.len());
            backend.product(
                &Product::new(shared, schur.inverse.shape(), dense),
                &self.shared,
                &schur.identity,
                &mut schur.gradient,
            );
            backend.entrywise(
                Entrywise::Multiply,
                &mut schur.gradient,
                &[&schur.ridges],
                None,
            );
            let summing = Product::new(
                Matrices::one(1, tasks),
                self.shape.columns(schur.columns.clone()),
                dense,
            );
            backend.product(
                &summing.times(step).keeping(-1.0),
                &self.ones,
                &self.work,
                &mut schur.gradient,
            );
            backend.product(
                &Product::new(dense, schur.inverse.shape(), shared).keeping(1.0),
                &schur.gradient,
                &schur.inverse.matrices,
                &mut self.shared,
            );
            self.damped_residuals(backend, step, centre);
        }
        backend.gather_outputs(&self.ragged, &self.space.rows, &self.residuals, centre);
    }
}

impl<B: Backend> Schur<B> {
    fn factor(&mut self, backend: &B, rows: &B::Array, step: f64, ridges: SharedRidges) {
        if self.factored.replace((step, ridges)) == Some((step, ridges)) {
            return;
        }
        let square = self.inverse.shape();
        backend.combine(
            &mut self.ridges,
            0.0,
            &[(ridges[0], &self.masks[0]), (ridges[1], &self.masks[1])],
        );
        backend.scale(
            &Scaling::new(square, 0, [0, 1, 0]),
            &self.ridges,
            &self.identity,
            &mut self.inverse.matrices,
        );
        backend.combine(&mut self.gains, 0.0, &[(step, &self.uses)]);
        backend.entrywise(
            Entrywise::Divide { shift: step },
            &mut self.gains,
            &[&self.curvatures],
            None,
        );
        backend.scale(
            &Scaling::new(self.rows, 0, [0, 1, 0]),
            &self.gains,
            rows,
            &mut self.damped_rows,
        );
        backend.product(
            &Product::new(self.rows.transposed(), self.rows, square)
                .symmetric()
                .keeping(1.0),
            &self.damped_rows,
            rows,
            &mut self.inverse.matrices,
        );
        self.inverse.invert(backend);
    }
}
