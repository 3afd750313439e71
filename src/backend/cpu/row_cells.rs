//! The normal equations of a CP factor's rows, from a tile of observations at a time.

use std::ops::Range;

use super::Cpu;
use super::entrywise::halve;
use super::pieces::GRAIN;
use super::simd::{CpuReal, vectorised};
use crate::backend::{RowCells, RowSums};

const LANES: usize = 8;
/// The rows of the outer products that are summed in registers.
const BLOCK: usize = 4;
const TILE: usize = 128;
/// The most observations in one running sum.
const RUN: usize = 4096;

type Pack<T> = [T; LANES];

struct Pass<'a, T: CpuReal> {
    cells: &'a RowCells<Cpu<T>>,
    stack: &'a [T],
    rank: usize,
    width: usize,
    /// The vectors in an observation's `(z, r)`.
    packs: usize,
}

struct Scratch<T> {
    /// `[packs, TILE]`.
    tile: Vec<Pack<T>>,
    predictions: Vec<Pack<T>>,
    effects: Vec<T>,
    /// The lower triangle of the sum of `(z, r) (z, r)'`, with `packs` vectors to a row.
    sums: Vec<Pack<T>>,
}

pub(super) fn run<T: CpuReal>(
    cells: &RowCells<Cpu<T>>,
    [rank, width]: [usize; 2],
    stack: &[T],
    out: RowSums<[T]>,
) {
    let pass = Pass {
        cells,
        stack,
        rank,
        width,
        packs: (width + 1).div_ceil(LANES),
    };
    pass.share(0..cells.rows, out);
}

#[inline(always)]
fn load<T: CpuReal>(stack: &[T], at: usize) -> Pack<T> {
    *stack[at..].first_chunk().expect("the stack is padded")
}

#[inline(always)]
fn add_product<T: CpuReal>(sum: &mut Pack<T>, a: Pack<T>, b: Pack<T>) {
    *sum = std::array::from_fn(|lane| sum[lane] + a[lane] * b[lane]);
}

impl<T: CpuReal> Pass<'_, T> {
    fn scratch(&self) -> Scratch<T> {
        let zeros = |len: usize| vec![[T::of(0.0); LANES]; len];
        Scratch {
            tile: zeros(self.packs * TILE),
            predictions: zeros(TILE),
            effects: vec![T::of(0.0); TILE],
            sums: zeros(self.packs * (self.width + 1).next_multiple_of(BLOCK)),
        }
    }

    fn is_worth_sharing(&self, count: usize) -> bool {
        count * self.packs * self.packs > GRAIN / 2
    }

    fn share(&self, rows: Range<usize>, out: RowSums<[T]>) {
        let (starts, width) = (&self.cells.starts, self.width);
        if rows.len() > 1 && self.is_worth_sharing((starts[rows.end] - starts[rows.start]) as usize)
        {
            let half = rows.len() / 2;
            let curvatures = out.curvatures.split_at_mut(half * width * width);
            let (pulls, squares) = (
                out.pulls.split_at_mut(half * width),
                out.squares.split_at_mut(half),
            );
            let part = |rows, curvatures, pulls, squares| {
                let out = RowSums {
                    curvatures,
                    pulls,
                    squares,
                };
                self.share(rows, out);
            };
            let middle = rows.start + half;
            rayon::join(
                || part(rows.start..middle, curvatures.0, pulls.0, squares.0),
                || part(middle..rows.end, curvatures.1, pulls.1, squares.1),
            );
            return;
        }
        let (mut scratch, pitch) = (self.scratch(), self.packs * LANES);
        for (at, row) in rows.enumerate() {
            let observations = starts[row] as usize..starts[row + 1] as usize;
            self.sum(row, observations, &mut scratch);
            let sums = scratch.sums.as_flattened();
            let curvature = &mut out.curvatures[at * width * width..][..width * width];
            for i in 0..width {
                for (j, &sum) in sums[i * pitch..][..=i].iter().enumerate() {
                    (curvature[i * width + j], curvature[j * width + i]) = (sum, sum);
                }
            }
            out.pulls[at * width..][..width].copy_from_slice(&sums[width * pitch..][..width]);
            out.squares[at] = sums[width * pitch + width];
        }
    }

    /// Sums a long row in a tree.
    fn sum(&self, row: usize, range: Range<usize>, scratch: &mut Scratch<T>) {
        if range.len() > RUN {
            let (middle, mut other) = (range.start + range.len() / 2, self.scratch());
            let mut early = || self.sum(row, range.start..middle, scratch);
            let mut late = || self.sum(row, middle..range.end, &mut other);
            match self.is_worth_sharing(range.len()) {
                true => rayon::join(early, late),
                false => (early(), late()),
            };
            let sums = scratch.sums.as_flattened_mut().iter_mut();
            sums.zip(other.sums.as_flattened())
                .for_each(|(sum, &other)| *sum += other);
            return;
        }
        scratch.sums.fill([T::of(0.0); LANES]);
        vectorised(
            #[inline(always)]
            || {
                for start in range.clone().step_by(TILE) {
                    let tile = start..range.end.min(start + TILE);
                    self.gather(row, tile.clone(), scratch);
                    self.accumulate(tile.len(), scratch);
                }
            },
        );
    }

    /// Puts each observation's `(z, r)` in the tile.
    #[inline(always)]
    fn gather(&self, row: usize, range: Range<usize>, scratch: &mut Scratch<T>) {
        let Self {
            cells,
            stack,
            rank,
            width,
            ..
        } = *self;
        let (len, zero, row_start) = (range.len(), T::of(0.0), (cells.first_row + row) * width);
        let partners = |other: usize| &cells.partners[other * cells.count..][range.clone()];
        let (predictions, effects) = (&mut scratch.predictions[..len], &mut scratch.effects[..len]);
        predictions.fill([zero; LANES]);
        for (first, tile) in (0..).step_by(LANES).zip(scratch.tile.chunks_mut(TILE)) {
            let is_loading = |lane: usize| T::of(f64::from(u8::from(first + lane < rank)));
            let (mask, tile): (Pack<T>, _) = (std::array::from_fn(is_loading), &mut tile[..len]);
            if first >= rank {
                tile.fill(mask);
                continue;
            }
            let (loadings, rows) = (load(stack, row_start + first), &stack[first..]);
            let times = |z: Pack<T>, partner: u32| -> Pack<T> {
                let row = load(rows, partner as usize * width);
                std::array::from_fn(|lane| z[lane] * row[lane])
            };
            let outputs = tile.iter_mut().zip(&mut *predictions);
            let keep = |(out, prediction): (&mut Pack<T>, &mut Pack<T>), z: Pack<T>| {
                *out = z;
                add_product(prediction, z, loadings);
            };
            // The usual orders have loops of their own.
            match cells.others {
                1 => outputs
                    .zip(partners(0))
                    .for_each(|(out, &a)| keep(out, times(mask, a))),
                2 => {
                    for (out, (&a, &b)) in outputs.zip(partners(0).iter().zip(partners(1))) {
                        keep(out, times(times(mask, a), b));
                    }
                }
                others => {
                    for (out, at) in outputs.zip(range.clone()) {
                        let partner_rows =
                            (0..others).map(|other| cells.partners[other * cells.count + at]);
                        keep(out, partner_rows.fold(mask, times));
                    }
                }
            }
        }
        if width > rank {
            effects.fill(stack[row_start + rank]);
            for other in 0..cells.others {
                for (effect, &partner) in effects.iter_mut().zip(partners(other)) {
                    *effect += stack[partner as usize * width + rank];
                }
            }
            let tile = &mut scratch.tile[rank / LANES * TILE..][..len];
            tile.iter_mut().for_each(|z| z[rank % LANES] = T::of(1.0));
        }
        let tile = &mut scratch.tile[width / LANES * TILE..][..len];
        let terms = predictions.iter().zip(&*effects).zip(&cells.values[range]);
        for (z, ((&prediction, &effect), &value)) in tile.iter_mut().zip(terms) {
            z[width % LANES] = value - effect - halve(prediction);
        }
    }

    #[inline(always)]
    fn accumulate(&self, len: usize, scratch: &mut Scratch<T>) {
        let zeros = [T::of(0.0); LANES];
        if len % 2 == 1 {
            (0..self.packs).for_each(|pack| scratch.tile[pack * TILE + len] = zeros);
        }
        // Two observations at a time hide the latency of an addition.
        let pairs = |pack: usize| {
            let tile = &scratch.tile[pack * TILE..][..len.next_multiple_of(2)];
            tile.as_chunks::<2>().0
        };
        for top in (0..=self.width).step_by(BLOCK) {
            let block = top / BLOCK % (LANES / BLOCK);
            for pack in 0..=top / LANES {
                let mut sums = [[zeros; BLOCK]; 2];
                for (left, right) in pairs(top / LANES).iter().zip(pairs(pack)) {
                    for turn in 0..2 {
                        let left = &left[turn].as_chunks::<BLOCK>().0[block];
                        for (sum, &entry) in sums[turn].iter_mut().zip(left) {
                            add_product(sum, [entry; LANES], right[turn]);
                        }
                    }
                }
                for (row, (even, odd)) in (top..).zip(sums[0].iter().zip(&sums[1])) {
                    let total = &mut scratch.sums[row * self.packs + pack];
                    *total = std::array::from_fn(|lane| total[lane] + (even[lane] + odd[lane]));
                }
            }
        }
    }
}
