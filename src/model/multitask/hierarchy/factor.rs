//! The rows of one term on the backend, with the maps between them and its levels.

use ndarray::Axis;

use super::Sample;
use crate::backend::{Backend, BlockProduct, Contraction, Matrices, Product, Systems};

pub(super) struct Factor<B: Backend> {
    pub levels: usize,
    /// The numbers of its features, and of the effects of one level.
    pub width: usize,
    pub size: usize,
    /// Rows by its features.
    pub rows: B::Array,
    pub systems: Systems<B>,
    pub ones: B::Array,
    /// Pairs each level with itself.
    pub selves: Contraction<B>,
    by_level: Contraction<B>,
    by_row: Contraction<B>,
}

/// The pairs `(row, level)` of the rows that have a level.
pub(super) fn placed(of_rows: &[Option<u32>]) -> impl Iterator<Item = (u32, u32)> + Clone {
    (0..)
        .zip(of_rows)
        .filter_map(|(row, level)| Some((row, (*level)?)))
}

impl<B: Backend> Factor<B> {
    pub fn new(backend: &B, sample: &Sample, term: usize) -> Self {
        let ((grouping, levels), size) = (&sample.terms[term], sample.size(term));
        let rows = sample.rows.select(Axis(1), &grouping.features);
        let placed = placed(&levels.of_rows);
        Self {
            levels: levels.count,
            width: grouping.features.len(),
            size,
            rows: backend.upload_wide(rows.iter().copied().collect()),
            systems: Systems::uniform(backend, levels.count, size),
            ones: backend.filled(levels.count, 1.0),
            selves: Contraction::new(
                backend,
                levels.count,
                (0..levels.count as u32).map(|level| [level; 3]),
            ),
            by_level: Contraction::new(
                backend,
                levels.count,
                placed.clone().map(|(row, level)| [level, row, row]),
            ),
            by_row: Contraction::new(
                backend,
                sample.len(),
                placed.map(|(row, level)| [row, row, level]),
            ),
        }
    }

    /// A square block for each level.
    pub fn blocks(&self) -> Matrices {
        Matrices::batch(self.levels, self.size, self.size)
    }

    /// Writes `[levels, width, cols]` at `offset`: the sums of each row's features times its `values`.
    pub fn gather(
        &self,
        backend: &B,
        values: &B::Array,
        cols: usize,
        (out, offset): (&mut B::Array, usize),
    ) {
        let product = BlockProduct::new(self.width, 1, cols).between(0, offset);
        backend.contract(&self.by_level, &product, [&self.rows, values], out);
    }

    /// The adjoint of [`Self::gather`], added to `out`.
    pub fn spread(
        &self,
        backend: &B,
        (effects, offset): (&B::Array, usize),
        cols: usize,
        out: &mut B::Array,
    ) {
        let product = BlockProduct::new(1, self.width, cols).between(offset, 0);
        backend.contract(
            &self.by_row,
            &product.adding(1.0),
            [&self.rows, effects],
            out,
        );
    }

    /// For each level, the sum of its rows' `a b`.
    pub fn inner_products(&self, backend: &B, operands: [&B::Array; 2], out: &mut B::Array) {
        backend.contract(&self.by_level, &BlockProduct::new(1, 1, 1), operands, out);
    }

    /// Adds the same `len` numbers to each level's.
    pub fn add_to_each(&self, backend: &B, common: &B::Array, len: usize, out: &mut B::Array) {
        let product = Product::packed(Matrices::one(self.levels, 1), Matrices::one(1, len));
        backend.product(&product.keeping(1.0), &self.ones, common, out);
    }
}
