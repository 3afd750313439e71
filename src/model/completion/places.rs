//! Where a tensor's cells lie in the arrays that a fit keeps.

use crate::data::Indexer;

/// The flat index of each cell once the tensor's modes are permuted into `order`.
pub(super) fn permuted_places(original: &Indexer, order: &[usize], cells: &[usize]) -> Vec<usize> {
    let place = |&cell: &usize| {
        let step = |place, &mode: &usize| place * original.shape[mode] + original.index(cell, mode);
        order.iter().fold(0, step)
    };
    cells.iter().map(place).collect()
}
