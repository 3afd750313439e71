//! Where a tensor's cells lie in the arrays that a fit keeps.

use std::collections::BTreeMap;

use crate::data::Indexer;
use crate::error::Result;

/// The flat index of each cell once the tensor's modes are permuted into `order`.
pub(super) fn permuted_places(original: &Indexer, order: &[usize], cells: &[usize]) -> Vec<usize> {
    let place = |&cell: &usize| {
        let step = |place, &mode: &usize| place * original.shape[mode] + original.index(cell, mode);
        order.iter().fold(0, step)
    };
    cells.iter().map(place).collect()
}

/// Reads entries of an array that is held in parts. `locate` maps a place to its part and offset.
pub(super) fn read_in_parts(
    places: &[usize],
    locate: impl Fn(usize) -> (usize, usize),
    mut read: impl FnMut(usize, &[usize]) -> Result<Vec<f64>>,
) -> Result<Vec<f64>> {
    let mut parts = BTreeMap::<usize, (Vec<usize>, Vec<usize>)>::new();
    for (number, &place) in places.iter().enumerate() {
        let (part, within) = locate(place);
        parts.entry(part).or_default().extend([(number, within)]);
    }
    let mut values = vec![0.0; places.len()];
    for (part, (numbers, within)) in parts {
        let read = numbers.into_iter().zip(read(part, &within)?);
        read.for_each(|(number, value)| values[number] = value);
    }
    Ok(values)
}
