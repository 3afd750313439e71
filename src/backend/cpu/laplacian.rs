//! The Laplacian of a whole grid, in runs of cells that vectorise.

use rayon::prelude::*;

use super::pieces::GRAIN;
use super::simd::{CpuReal, vectorised};
use crate::backend::Laplacian;
use crate::backend::laplacian::{Bend, Line};

/// A mode with a shorter stride has its weights written out cell by cell, for at least this many cells.
const SHORTEST_RUN: usize = 128;
/// The cells that stay in the first-level cache through all the modes.
const PIECE: usize = 2048;

pub(crate) struct Stencil<T> {
    laplacian: Laplacian,
    /// For each line with a short stride, the weights before and after over a whole number of its periods.
    repeating: Vec<Option<[Vec<T>; 2]>>,
}

impl<T: CpuReal> Stencil<T> {
    pub(super) fn new(laplacian: &Laplacian) -> Self {
        let written_out = |line: &Line| {
            let cells = SHORTEST_RUN.next_multiple_of(line.fibres.size * line.fibres.stride);
            let differences = (0..cells).map(|cell| line.indices[line.index(cell)]);
            let (before, after) = differences
                .map(|at| (T::of(at.before), T::of(at.after)))
                .unzip();
            [before, after]
        };
        let repeating =
            |line: &Line| (line.fibres.stride < SHORTEST_RUN).then(|| written_out(line));
        Self {
            repeating: laplacian.lines.iter().map(repeating).collect(),
            laplacian: laplacian.clone(),
        }
    }

    pub(super) fn apply(&self, bend: Bend<Vec<T>>, out: &mut [T]) {
        let (source, shift) = (&bend.source[..out.len()], T::of(bend.shift));
        let pieces = out
            .par_chunks_mut(PIECE)
            .enumerate()
            .with_min_len(GRAIN / PIECE);
        pieces.for_each(|(number, out)| {
            let first = number * PIECE;
            vectorised(
                #[inline(always)]
                || {
                    let pairs = out.iter_mut().zip(&source[first..]);
                    pairs.for_each(|(out, &value)| *out = shift * value);
                    for (line, repeating) in self.laplacian.lines.iter().zip(&self.repeating) {
                        add_line(line, repeating.as_ref(), source, first, out);
                    }
                    if let Some([pulls, pulled]) = bend.pulls {
                        let terms = pulls[first..].iter().zip(&pulled[first..]);
                        out.iter_mut()
                            .zip(terms)
                            .for_each(|(out, (&a, &b))| *out += a * b);
                    }
                },
            );
        });
    }

    pub(super) fn diagonals(&self, shift: f64) -> [Vec<T>; 2] {
        let cells = (0..self.laplacian.len).into_par_iter().with_min_len(GRAIN);
        let both = |cell| self.laplacian.diagonals(cell, shift).map(T::of).into();
        let (volumes, diagonal) = cells.map::<_, (T, T)>(both).unzip();
        [volumes, diagonal]
    }
}

/// Adds one mode's second differences to the cells from `first` on.
#[inline(always)]
fn add_line<T: CpuReal>(
    line: &Line,
    repeating: Option<&[Vec<T>; 2]>,
    source: &[T],
    first: usize,
    out: &mut [T],
) {
    let (stride, end) = (line.fibres.stride, first + out.len());
    let period = repeating.map_or(stride, |weights| weights[0].len());
    for side in 0..2 {
        // Where the neighbour would lie outside the array, its weight is 0.
        let (mut cell, stop) = match side {
            0 => (first.max(stride), end),
            _ => (first, end.min(source.len() - stride)),
        };
        while cell < stop {
            let len = (period - cell % period).min(stop - cell);
            let neighbours = &source[if side == 0 {
                cell - stride
            } else {
                cell + stride
            }..];
            let differences = source[cell..].iter().zip(neighbours).map(|(&a, &b)| a - b);
            let terms = out[cell - first..][..len].iter_mut().zip(differences);
            if let Some(weights) = repeating {
                let terms = terms.zip(&weights[side][cell % period..]);
                terms.for_each(|((out, difference), &weight)| *out += weight * difference);
            } else {
                let at = line.indices[line.index(cell)];
                let weight = T::of(if side == 0 { at.before } else { at.after });
                terms.for_each(|(out, difference)| *out += weight * difference);
            }
            cell += len;
        }
    }
}
