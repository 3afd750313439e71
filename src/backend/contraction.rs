//! Sums of products of small blocks that are picked by index: the algebra of grouped rows, and of
//! block-sparse matrices.

use super::Storage;

/// Which blocks of two arrays are multiplied, and into which sum.
pub(crate) struct Contraction<B: Storage> {
    /// Where each sum's terms begin, and where the last one's end.
    pub starts: B::Indices,
    /// The left and the right block of each term.
    pub terms: B::Indices,
    pub sums: usize,
    /// The most terms in a sum.
    #[cfg(feature = "gpu")]
    pub longest: usize,
}

impl<B: Storage> Contraction<B> {
    /// Each term is its sum, its left block and its right block. A sum keeps its terms in order.
    pub fn new(backend: &B, sums: usize, terms: impl Iterator<Item = [u32; 3]> + Clone) -> Self {
        let mut starts = vec![0_u32; sums + 1];
        terms
            .clone()
            .for_each(|[sum, ..]| starts[sum as usize + 1] += 1);
        #[cfg(feature = "gpu")]
        let longest = starts.iter().copied().max().unwrap_or(0) as usize;
        (0..sums).for_each(|sum| starts[sum + 1] += starts[sum]);
        let (mut next, mut blocks) = (starts.clone(), vec![[0; 2]; starts[sums].max(1) as usize]);
        for [sum, left, right] in terms {
            blocks[next[sum as usize] as usize] = [left, right];
            next[sum as usize] += 1;
        }
        Self {
            starts: backend.upload_indices(starts),
            terms: backend.upload_indices(blocks.into_flattened()),
            sums,
            #[cfg(feature = "gpu")]
            longest,
        }
    }
}

/// `out[sum] = keep * out[sum] + factor * sum of a[left] b[right]`. Blocks are packed, in C order.
#[derive(Clone, Copy)]
pub(crate) struct BlockProduct {
    pub rows: usize,
    pub depth: usize,
    pub cols: usize,
    /// The row and column strides within a block of `a`.
    pub a_strides: [usize; 2],
    pub b_strides: [usize; 2],
    /// Where the blocks of `b`, and of `out`, begin.
    pub b_offset: usize,
    pub out_offset: usize,
    pub factor: f64,
    pub keep: f64,
}

impl BlockProduct {
    pub fn new(rows: usize, depth: usize, cols: usize) -> Self {
        Self {
            rows,
            depth,
            cols,
            a_strides: [depth, 1],
            b_strides: [cols, 1],
            b_offset: 0,
            out_offset: 0,
            factor: 1.0,
            keep: 0.0,
        }
    }

    pub fn transposing_left(self) -> Self {
        Self {
            a_strides: [1, self.rows],
            ..self
        }
    }

    pub fn transposing_right(self) -> Self {
        Self {
            b_strides: [1, self.depth],
            ..self
        }
    }

    pub fn between(self, b_offset: usize, out_offset: usize) -> Self {
        Self {
            b_offset,
            out_offset,
            ..self
        }
    }

    /// Adds this multiple to `out`.
    pub fn adding(self, factor: f64) -> Self {
        Self {
            factor,
            keep: 1.0,
            ..self
        }
    }
}
