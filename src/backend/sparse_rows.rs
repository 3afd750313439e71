//! A sparse matrix in compressed rows, and the operands of its products with a dense table.

use super::Storage;
use crate::data::Csr;

pub(crate) struct SparseRows<B: Storage> {
    /// Its rows and columns.
    pub shape: [usize; 2],
    pub entries: usize,
    pub starts: B::Indices,
    /// They rise within each row.
    pub columns: B::Indices,
    pub values: B::Array,
}

impl<B: Storage> SparseRows<B> {
    pub fn new(backend: &B, matrix: Csr<B::Real>) -> Self {
        Self {
            shape: [matrix.rows(), matrix.width],
            entries: matrix.values.len(),
            starts: backend
                .upload_indices(matrix.starts.iter().map(|&start| start as u32).collect()),
            columns: backend.upload_indices(matrix.columns),
            values: backend.upload(matrix.values),
        }
    }
}

/// `len` rows for each member of an ensemble. Those of member `m` are listed from `order[m * stride + first]` on.
pub(crate) struct Batch<'a, B: Storage> {
    pub order: &'a B::Indices,
    pub stride: usize,
    pub first: usize,
    pub members: usize,
    pub len: usize,
}

/// Drops a share of some values at random, and scales the others up to keep their mean. Member `m` drops
/// value `i` if `scramble(scramble(key + m) + i)` is under the threshold, on any backend.
#[derive(Clone, Copy, Default)]
pub(crate) struct Dropout {
    pub share: f64,
    pub key: u32,
}

impl Dropout {
    pub(super) fn threshold(self) -> u32 {
        (self.share * f64::from(u32::MAX)) as u32
    }

    pub(super) fn gain(self) -> f64 {
        1.0 / (1.0 - self.share)
    }
}

/// Some rows of a sparse matrix, as the left factor of a product that has `width` columns.
pub(crate) struct RowProduct<'a, B: Storage> {
    pub matrix: &'a SparseRows<B>,
    /// Without one, a single member takes every row.
    pub batch: Option<&'a Batch<'a, B>>,
    pub width: usize,
    /// It applies to the columns from `first_dropped` on. An entry's number is its place in the dense batch.
    pub dropout: Dropout,
    pub first_dropped: usize,
}

impl<B: Storage> RowProduct<'_, B> {
    /// The members, and the rows of each.
    pub(super) fn extents(&self) -> [usize; 2] {
        self.batch.map_or([1, self.matrix.shape[0]], |batch| {
            [batch.members, batch.len]
        })
    }
}
