//! `tubal`: the sum of the slices' trace norms, after a DCT along every other mode.
//! Lu, Peng and Wei 2019.
//!
//! The transform is orthogonal, so the data step stays entrywise. The slice modes are the last two.

use super::cosine::Cosine;
use super::{Cells, Plan, Splitting};
use crate::backend::{Backend, Layout};
use crate::penalty::TraceNorm;
use crate::solver::{Block, Problem, Update};

/// The first threshold, over the root of a slice's longer side.
const THRESHOLD: f64 = 0.5;

pub(super) fn slices(shape: &[usize]) -> Layout {
    let (across, slice) = shape.split_at(shape.len() - 2);
    Layout::slices(across.iter().product(), slice[0], slice[1])
}

pub(super) struct Tubal<B: Backend> {
    cells: Cells<B>,
    cosine: Cosine<B>,
    estimate: B::Array,
    anchor: B::Array,
    next: B::Array,
}

impl<B: Backend> Problem<B> for Tubal<B> {
    fn anchor(&self, _: usize) -> &B::Array {
        &self.anchor
    }

    fn update(&mut self, backend: &B, mut update: Update<B>) {
        backend.copy(&update.states[0], &mut self.estimate);
        self.cosine.backward(backend, &mut self.estimate);
        self.cells
            .prox(backend, update.steps[0], &mut self.estimate);
        backend.copy(&self.estimate, &mut self.next);
        self.cosine.forward(backend, &mut self.next);
        update.reflect(backend, 0, &self.next, &self.anchor);
        std::mem::swap(&mut self.anchor, &mut self.next);
    }
}

impl<B: Backend> Splitting<B> for Tubal<B> {
    fn new(backend: &B, plan: &Plan, cells: Cells<B>, estimate: B::Array) -> (Self, Vec<Block>) {
        let mut cosine = Cosine::new(backend, &plan.shape, 0..plan.shape.len() - 2);
        let mut anchor = backend.zeros(plan.len());
        backend.copy(&estimate, &mut anchor);
        cosine.forward(backend, &mut anchor);
        let layout = slices(&plan.shape);
        let block = Block::spectral(
            layout,
            Box::new(TraceNorm),
            1.0,
            THRESHOLD * (layout.breadth() as f64).sqrt(),
        );
        (
            Self {
                cells,
                cosine,
                estimate,
                anchor,
                next: backend.zeros(plan.len()),
            },
            vec![block],
        )
    }

    fn cells(&mut self) -> &mut Cells<B> {
        &mut self.cells
    }

    fn estimate(&self) -> &B::Array {
        &self.estimate
    }

    fn into_estimate(self) -> B::Array {
        self.estimate
    }
}
