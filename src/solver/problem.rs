//! What a model hands to the ADMM driver: its blocks, and its data step.

use crate::backend::{Backend, Entrywise, Layout, Slot};
use crate::penalty::SpectralPenalty;

pub(crate) struct Block {
    /// The penalty on singular values, and how the anchor is seen as matrices. Other blocks come
    /// after these, and get their prox from [`Problem::prox`].
    pub spectral: Option<(Layout, Box<dyn SpectralPenalty>)>,
    pub len: usize,
    pub weight: f64,
    pub threshold: f64,
    /// Whether its step adapts apart from the other blocks', because it is in other units.
    pub apart: bool,
}

impl Block {
    pub fn spectral(
        layout: Layout,
        penalty: Box<dyn SpectralPenalty>,
        weight: f64,
        threshold: f64,
    ) -> Self {
        Self {
            spectral: Some((layout, penalty)),
            ..Self::direct(layout.len(), weight, threshold)
        }
    }

    pub fn direct(len: usize, weight: f64, threshold: f64) -> Self {
        Self {
            spectral: None,
            len,
            weight,
            threshold,
            apart: false,
        }
    }

    pub(super) fn step(&self) -> f64 {
        self.weight / self.threshold
    }
}

pub(crate) trait Problem<B: Backend> {
    fn anchor(&self, block: usize) -> &B::Array;

    /// The prox of a block that is not spectral.
    fn prox(
        &mut self,
        _backend: &B,
        _block: usize,
        _threshold: f64,
        _point: &B::Array,
        _out: &mut B::Array,
    ) {
        unreachable!("every block of this problem is spectral");
    }

    /// The data step: finds `W` from the states, which hold `Z`, and reflects each of them.
    fn update(&mut self, backend: &B, update: Update<B>);
}

pub(crate) struct Update<'a, B: Backend> {
    pub states: &'a mut [B::Array],
    pub steps: &'a [f64],
    /// The factor on each block's multiplier, where its step is about to change.
    pub rescales: &'a [f64],
    pub(super) sums: &'a mut B::Array,
}

impl<B: Backend> Update<'_, B> {
    pub fn reflect(&mut self, backend: &B, block: usize, anchor: &B::Array, previous: &B::Array) {
        let op = Entrywise::Reflect {
            rescale: self.rescales[block],
            step: self.steps[block],
        };
        let slot = Slot {
            array: self.sums,
            index: 2 * block + 1,
        };
        backend.entrywise(op, &mut self.states[block], &[anchor, previous], Some(slot));
    }

    /// For a pass that reflects all blocks at once: their states, and a place for their sums.
    pub fn fused(&mut self) -> (&mut [B::Array], Slot<'_, B>) {
        (
            self.states,
            Slot {
                array: self.sums,
                index: 1,
            },
        )
    }
}
