//! The observations of a CP model, sorted by their row in one factor.
//!
//! The factors are stacked in one array of `[rows, width]`, which has [`STACK_PADDING`] more entries.
//! A row holds `rank` loadings, and perhaps an additive effect after them.

use super::Storage;

/// Lets the CPU load whole vectors from the last row.
pub(crate) const STACK_PADDING: usize = 8;

/// The observations of a range of consecutive rows.
pub(crate) struct RowCells<B: Storage> {
    pub first_row: usize,
    pub rows: usize,
    pub count: usize,
    /// The number of other modes.
    pub others: usize,
    /// Where each row's observations begin, and where the last one's end.
    pub starts: B::Indices,
    /// `[others, count]`: each observation's row of the stack in the other modes.
    pub partners: B::Indices,
    pub values: B::Array,
    #[cfg(feature = "gpu")]
    pub pieces: Pieces<B>,
}

/// Short runs of one row's observations, each summed by a workgroup.
#[cfg(feature = "gpu")]
pub(crate) struct Pieces<B: Storage> {
    /// Where each begins, and where the last ends.
    pub starts: B::Indices,
    /// Each row's first piece, and their number.
    pub firsts: B::Indices,
    pub most_in_a_row: usize,
}

#[cfg(feature = "gpu")]
impl<B: Storage> Pieces<B> {
    const LEN: usize = 256;

    fn new(backend: &B, rows: &[u32]) -> Self {
        let (mut starts, mut firsts, mut most_in_a_row) = (Vec::new(), vec![0], 0);
        for ends in rows.windows(2) {
            let pieces = (ends[0]..ends[1]).step_by(Self::LEN);
            most_in_a_row = most_in_a_row.max(pieces.len());
            starts.extend(pieces);
            firsts.push(starts.len() as u32);
        }
        starts.extend(rows.last());
        Self {
            starts: backend.upload_indices(starts),
            firsts: backend.upload_indices(firsts),
            most_in_a_row,
        }
    }
}

impl<B: Storage> RowCells<B> {
    pub fn new(
        backend: &B,
        first_row: usize,
        starts: Vec<u32>,
        partners: Vec<u32>,
        values: Vec<B::Real>,
    ) -> Self {
        Self {
            first_row,
            rows: starts.len() - 1,
            count: values.len(),
            others: partners.len() / values.len(),
            #[cfg(feature = "gpu")]
            pieces: Pieces::new(backend, &starts),
            starts: backend.upload_indices(starts),
            partners: backend.upload_indices(partners),
            values: backend.upload(values),
        }
    }
}

/// Each row's sums over its observations. There `z` is the product of the partners' loadings, then a 1
/// for any effect, and `r` is the residual.
pub(crate) struct RowSums<'a, A: ?Sized> {
    /// The sums of `z z'`, as `[rows, width, width]`.
    pub curvatures: &'a mut A,
    /// The sums of `z r`, as `[rows, width]`.
    pub pulls: &'a mut A,
    /// The sums of `r^2`, as `[rows]`.
    pub squares: &'a mut A,
}
