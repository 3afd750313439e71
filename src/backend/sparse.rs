//! A sparse matrix with equally many entries in every row.

use super::Storage;

/// The rows that a CPU thread takes at a time. A GPU's band fills a binding.
const CPU_BAND: usize = 1 << 13;

pub(super) const NOTHING: u32 = u32::MAX;

pub(crate) struct Sparse<B: Storage> {
    /// The rows of every band but the last.
    pub band_rows: usize,
    pub bands: Vec<Band<B>>,
}

/// Some consecutive rows, as `[width, rows]`, so that neighbouring rows are neighbours in memory.
/// A shorter row is padded with weights of zero.
pub(crate) struct Band<B: Storage> {
    pub rows: usize,
    pub columns: B::Indices,
    /// Absent if the matrix picks one entry for each row, or [`NOTHING`].
    pub weights: Option<B::Array>,
}

impl<B: Storage> Sparse<B> {
    /// `row` writes the columns and weights of the row that it is given, over a padding.
    pub fn new(
        backend: &B,
        [order, width]: [usize; 2],
        mut row: impl FnMut(usize, &mut [(u32, f64)]),
    ) -> Self {
        let band_rows = Self::band_rows(backend, width);
        let mut entries = vec![(0, 0.0); width];
        let band = |first: usize| {
            let rows = band_rows.min(order - first);
            let (mut columns, mut weights) = (vec![0; rows * width], vec![0.0; rows * width]);
            for at in 0..rows {
                entries.fill((0, 0.0));
                row(first + at, &mut entries);
                for (place, &entry) in (at..).step_by(rows).zip(&entries) {
                    (columns[place], weights[place]) = entry;
                }
            }
            Band {
                rows,
                columns: backend.upload_indices(columns),
                weights: Some(backend.upload_wide(weights)),
            }
        };
        Self {
            band_rows,
            bands: (0..order).step_by(band_rows).map(band).collect(),
        }
    }

    /// The matrix that picks one entry for each of `len` rows, or leaves a zero.
    pub fn picking(backend: &B, len: usize, pick: impl Fn(usize) -> Option<usize>) -> Self {
        let band_rows = Self::band_rows(backend, 1);
        let band = |first: usize| {
            let rows = first..len.min(first + band_rows);
            let columns = rows
                .clone()
                .map(|row| pick(row).map_or(NOTHING, |at| at as u32));
            Band {
                rows: rows.len(),
                columns: backend.upload_indices(columns.collect()),
                weights: None,
            }
        };
        Self {
            band_rows,
            bands: (0..len).step_by(band_rows).map(band).collect(),
        }
    }

    fn band_rows(backend: &B, width: usize) -> usize {
        if B::READS_WAIT {
            (backend.slab_len() / width).max(1)
        } else {
            CPU_BAND
        }
    }
}
