//! A spectral prox followed by its relaxation.

use super::arena::Scratch;
use super::{Array, Gpu};
use crate::backend::{Backend, Entrywise, Slot, SpectralMap};

pub(super) fn run(
    gpu: &Gpu,
    map: &SpectralMap<Gpu>,
    relax: Entrywise,
    state: &mut Array,
    anchor: &Array,
    sums: Slot<Gpu>,
) {
    gpu.with_scratch(Scratch::Tensor, state.len, |shrunk| {
        gpu.with_scratch(Scratch::Thin, map.thin_len(), |thin| {
            map.apply(gpu, state, thin, shrunk)
        });
        gpu.entrywise(relax, state, &[anchor, shrunk], Some(sums));
    });
}
