//! A design's outputs on the backend, with the maps between them and the weights.

use std::sync::Arc;

use super::Design;
use crate::backend::{Backend, Entrywise, Ragged};
use crate::error::Result;

pub(super) struct Outputs<B: Backend> {
    pub rows: B::Array,
    pub ragged: Ragged<B>,
    pub targets: B::Array,
    pub weights: B::Array,
    offsets: Option<B::Array>,
}

impl Design {
    pub(super) fn outputs_on<B: Backend>(&self, backend: &B) -> Result<Arc<Outputs<B>>> {
        self.resident.get(|| Ok(Outputs::new(backend, self)))
    }
}

impl<B: Backend> Outputs<B> {
    fn new(backend: &B, design: &Design) -> Self {
        Self {
            rows: backend.upload_view(design.rows.view()),
            ragged: Ragged::new(backend, &design.segments, design.width()),
            targets: backend.upload_wide(design.targets.clone()),
            weights: backend.upload_wide(design.weights.clone()),
            offsets: design
                .offsets
                .clone()
                .map(|offsets| backend.upload_wide(offsets)),
        }
    }

    pub fn predict(&self, backend: &B, weights: &B::Array, out: &mut B::Array) {
        backend.predict_outputs(&self.ragged, &self.rows, weights, out);
        self.offsets
            .iter()
            .for_each(|offsets| backend.combine(out, 1.0, &[(1.0, offsets)]));
    }

    /// `moments = 2 X' C (goals - offsets)`, with `scratch` of the outputs' length.
    pub fn moments(
        &self,
        backend: &B,
        goals: &B::Array,
        scratch: &mut B::Array,
        moments: &mut B::Array,
    ) {
        let terms: Vec<_> = [(2.0, goals)]
            .into_iter()
            .chain(self.offsets.iter().map(|offsets| (-2.0, offsets)))
            .collect();
        backend.combine(scratch, 0.0, &terms);
        backend.entrywise(Entrywise::Multiply, scratch, &[&self.weights], None);
        backend.fill(moments, 0.0);
        backend.gather_outputs(&self.ragged, &self.rows, scratch, moments);
    }
}
