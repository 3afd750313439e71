//! The blocks of the equations between two terms: one for each pair of levels that shares a row.

use std::collections::HashMap;

use super::super::factor::{Factor, placed};
use crate::backend::{Backend, BlockProduct, Contraction};
use crate::model::multitask::hierarchy::Sample;

pub(super) struct Coupling<B: Backend> {
    /// The indices of the two among the sparse terms, and the number of effects in a level of each.
    pub ends: [usize; 2],
    pub sizes: [usize; 2],
    /// The two levels of each pair.
    pub pairs: Vec<[u32; 2]>,
    /// Each row, with its pair.
    pub rows: Vec<[u32; 2]>,
    /// `[pairs, sizes[0], sizes[1]]`.
    pub blocks: B::Array,
    by_pair: Contraction<B>,
    /// For each end, sums each pair's block times the other end's level into this end's level.
    towards: [Contraction<B>; 2],
}

impl<B: Backend> Coupling<B> {
    /// `None` if the terms share no row.
    pub fn new(backend: &B, sample: &Sample, terms: &[usize], ends: [usize; 2]) -> Option<Self> {
        let levels = ends.map(|end| &sample.terms[terms[end]].1);
        let both = placed(&levels[0].of_rows)
            .filter_map(|(row, level)| Some((row, [level, levels[1].of_rows[row as usize]?])));
        let (mut known, mut pairs) = (HashMap::new(), Vec::new());
        let number = |(row, pair): (u32, [u32; 2])| {
            let number = known.entry(pair).or_insert_with(|| {
                pairs.push(pair);
                pairs.len() as u32 - 1
            });
            [row, *number]
        };
        let rows: Vec<[u32; 2]> = both.map(number).collect();
        let sizes = ends.map(|end| sample.size(terms[end]));
        (!rows.is_empty()).then(|| Self {
            blocks: backend.zeros(pairs.len() * sizes[0] * sizes[1]),
            by_pair: Contraction::new(
                backend,
                pairs.len(),
                rows.iter().map(|&[row, pair]| [pair, row, row]),
            ),
            towards: [0, 1].map(|end| {
                let terms = pairs
                    .iter()
                    .zip(0..)
                    .map(|(levels, pair)| [levels[end], pair, levels[1 - end]]);
                Contraction::new(backend, levels[end].count, terms)
            }),
            ends,
            sizes,
            pairs,
            rows,
        })
    }

    /// `weighted` are the second end's features, times the rows' curvatures.
    pub fn assemble(&mut self, backend: &B, first: &Factor<B>, weighted: &B::Array) {
        let product =
            BlockProduct::new(first.width, 1, self.sizes[0] / first.width * self.sizes[1]);
        backend.contract(
            &self.by_pair,
            &product,
            [&first.rows, weighted],
            &mut self.blocks,
        );
    }

    /// Adds `factor` times a matrix of this pattern, or its transpose, applied to the other end's `cols` columns.
    pub fn multiply_towards(
        &self,
        backend: &B,
        (end, factor, cols): (usize, f64, usize),
        blocks: &B::Array,
        (source, from): (&B::Array, usize),
        (out, to): (&mut B::Array, usize),
    ) {
        let product = BlockProduct::new(self.sizes[end], self.sizes[1 - end], cols)
            .between(from * cols, to * cols);
        let product = if end == 1 {
            product.transposing_left()
        } else {
            product
        };
        backend.contract(
            &self.towards[end],
            &product.adding(factor),
            [blocks, source],
            out,
        );
    }
}
