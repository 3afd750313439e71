//! Observations sorted into the fibres of one mode.

use crate::data::{Indexer, Listed};

#[derive(Clone, Copy)]
pub(super) struct Entry {
    /// The first cell of its fibre.
    fibre: usize,
    pub index: usize,
    pub value: f64,
}

pub(super) struct SortedFibres {
    /// The mode's size.
    pub size: usize,
    entries: Vec<Entry>,
}

impl SortedFibres {
    /// Of a cell's repeated observations, it keeps the first.
    pub fn new(shape: &[usize], seen: &Listed, mode: usize) -> Self {
        let indexer = Indexer::new(shape);
        let entry = |(&cell, &value): (&usize, &f64)| {
            let index = indexer.index(cell, mode);
            let fibre = cell - index * indexer.strides[mode];
            Entry {
                fibre,
                index,
                value,
            }
        };
        let mut entries: Vec<Entry> = seen.cells.iter().zip(&seen.values).map(entry).collect();
        entries.sort_by_key(|entry| entry.fibre);
        entries.dedup_by_key(|entry| (entry.fibre, entry.index));
        Self {
            size: shape[mode],
            entries,
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &[Entry]> {
        self.entries.chunk_by(|a, b| a.fibre == b.fibre)
    }
}
