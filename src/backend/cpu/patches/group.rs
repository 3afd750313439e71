//! Refits the nearest patches of one group, with a patch's system in each vector lane.
//!
//! With `X` the group's spread at a patch's observed cells, less its own column `r`, the patch's
//! code is `X' (X X' + ridge)^-1 r`. Where that has more rows than columns it is `(X' X + ridge)^-1 X' r`.

use bytemuck::{Zeroable, cast_slice};
use pulp::Simd;

use crate::backend::cpu::simd::{CpuReal, lane_count, scalars};
use crate::backend::patches::{
    LEAST_RIDGE, MOST_PATCH_CELLS, NEIGHBOURS, PatchSweep, REFITS, WEIGHT_POWER,
};

/// The number of independent sums that are interleaved, to hide latency.
const UNROLL: usize = 4;
/// The rows of a matrix, with padding for the last interleaved sums.
const ORDER: usize = NEIGHBOURS + UNROLL;

type Row<T> = [T; NEIGHBOURS];

pub(super) struct Group<'a, T: CpuReal, S: Simd> {
    simd: S,
    sweep: &'a PatchSweep,
    lines: Vec<usize>,
    /// For each cell of a patch, the neighbours less their mean, times the roots of their weights.
    /// Rows of zeros follow.
    spread: Vec<T::Pack<S>>,
    /// For each refit, its observed cells or its few gaps, and the number of its observations.
    cells: Vec<u16>,
    counts: [usize; REFITS],
    /// The lower triangle of `X' X` over all cells, once it is needed.
    whole: Vec<T::Pack<S>>,
    /// Room for one refit's matrix, or for a few rows.
    scratch: Vec<T::Pack<S>>,
    lower: Vec<T::Pack<S>>,
    side: Vec<T::Pack<S>>,
    /// Each refit's code, less the 1 that stands for the patch as it is.
    codes: Vec<T::Pack<S>>,
}

/// Such a patch uses `X' X`, found by subtracting its gaps' terms from the sum over all cells.
fn has_few_gaps(seen: usize, len: usize) -> bool {
    seen > NEIGHBOURS && 2 * seen > len
}

impl<'a, T: CpuReal, S: Simd> Group<'a, T, S> {
    const LANES: usize = lane_count::<T, S>();
    /// The vectors in a row of neighbours.
    const PACKS: usize = NEIGHBOURS / Self::LANES;

    pub fn new(simd: S, sweep: &'a PatchSweep) -> Self {
        let zeros = |len: usize| vec![T::Pack::<S>::zeroed(); len];
        Self {
            simd,
            sweep,
            lines: sweep.lines(),
            spread: zeros((sweep.patch_cells() + UNROLL) * Self::PACKS),
            cells: vec![0; REFITS * sweep.patch_cells()],
            counts: [0; REFITS],
            whole: Vec::new(),
            scratch: zeros(NEIGHBOURS * Self::PACKS),
            lower: zeros(ORDER * ORDER),
            side: zeros(ORDER),
            codes: zeros(NEIGHBOURS * REFITS / Self::LANES),
        }
    }

    /// Writes the steps of the refits, as `[patch cells, REFITS]`, and returns their weight.
    #[inline(always)]
    pub fn refit(
        &mut self,
        corners: &[usize; NEIGHBOURS],
        roots: &Row<T>,
        estimate: &[T],
        observed: &[u32],
        steps: &mut [T],
    ) -> T {
        let (sweep, len) = (self.sweep, self.sweep.patch_cells());
        let total: f64 = roots.iter().map(|root| root.wide().powi(2)).sum();
        let variance = self.gather(corners, roots, total, estimate) / (len as f64 * total);
        let noise = sweep.noise + sweep.noise_share * variance;
        let ridge = T::of(total * (noise + LEAST_RIDGE * variance * len as f64));
        self.list_cells(corners, observed);
        self.whole.clear();
        for first in (0..REFITS).step_by(Self::LANES) {
            let counts = self.counts[first..][..Self::LANES].iter();
            match counts.copied().max().unwrap_or(0) {
                order @ ..=NEIGHBOURS => self.code_by_cells(first, order, ridge),
                _ => self.code_by_neighbours(first, ridge),
            }
        }
        self.expand(steps);
        T::of((sweep.noise / (sweep.noise + variance)).powf(WEIGHT_POWER))
    }

    /// Returns the sum of the spread's squares.
    #[inline(always)]
    fn gather(
        &mut self,
        corners: &[usize; NEIGHBOURS],
        roots: &Row<T>,
        total: f64,
        estimate: &[T],
    ) -> f64 {
        let (simd, channels) = (self.simd, self.sweep.channels);
        let width = self.sweep.patch[2] * channels;
        let rows: &mut [Row<T>] = scalars::<T, _>(&mut self.spread).as_chunks_mut().0;
        for (&line, rows) in self.lines.iter().zip(rows.chunks_exact_mut(width)) {
            for first in (0..NEIGHBOURS).step_by(UNROLL) {
                let from =
                    |more: usize| &estimate[(corners[first + more] + line) * channels..][..width];
                let lines = [from(0), from(1), from(2), from(3)];
                for at in 0..width {
                    rows[at][first..first + UNROLL].copy_from_slice(&[
                        lines[0][at],
                        lines[1][at],
                        lines[2][at],
                        lines[3][at],
                    ]);
                }
            }
        }
        let (one, mut squares) = (T::spread(simd, T::of(1.0)), T::Pack::<S>::zeroed());
        let (root_packs, share_packs) = self.scratch.split_at_mut(Self::PACKS);
        scalars::<T, _>(root_packs).copy_from_slice(roots);
        scalars::<T, _>(share_packs)
            .iter_mut()
            .zip(roots)
            .for_each(|(share, root)| *share = T::of(-root.wide().powi(2) / total));
        for row in self
            .spread
            .chunks_exact_mut(Self::PACKS)
            .take(self.sweep.patch_cells())
        {
            let mut sum = Zeroable::zeroed();
            for (&pack, &share) in row.iter().zip(&*share_packs) {
                sum = T::fused(simd, pack, share, sum);
            }
            let (shift, mut row_squares) =
                (T::spread(simd, T::total(simd, sum)), Zeroable::zeroed());
            for (pack, &root) in row.iter_mut().zip(&*root_packs) {
                *pack = T::fused(
                    simd,
                    T::fused(simd, *pack, one, shift),
                    root,
                    Zeroable::zeroed(),
                );
                row_squares = T::fused(simd, *pack, *pack, row_squares);
            }
            squares = T::fused(simd, row_squares, one, squares);
        }
        T::total(simd, squares).wide()
    }

    /// A patch with nothing missing counts as one with nothing observed, which costs nothing.
    #[inline(always)]
    fn list_cells(&mut self, corners: &[usize; NEIGHBOURS], observed: &[u32]) {
        let (len, channels) = (self.sweep.patch_cells(), self.sweep.channels);
        let width = self.sweep.patch[2] * channels;
        for ((cells, count), corner) in self
            .cells
            .chunks_exact_mut(len)
            .zip(&mut self.counts)
            .zip(corners)
        {
            let mut flags = [0_u64; MOST_PATCH_CELLS / 64 + 1];
            for (line, first) in self.lines.iter().zip((0..).step_by(width)) {
                for done in (0..width).step_by(32) {
                    let (from, to) = ((corner + line) * channels + done, first + done);
                    let pair =
                        u64::from(observed[from / 32]) | u64::from(observed[from / 32 + 1]) << 32;
                    let bits =
                        u128::from(pair >> (from % 32) & ((1 << (width - done).min(32)) - 1))
                            << (to % 64);
                    flags[to / 64] |= bits as u64;
                    flags[to / 64 + 1] |= (bits >> 64) as u64;
                }
            }
            let seen = flags.iter().map(|word| word.count_ones() as usize).sum();
            *count = if seen < len { seen } else { 0 };
            let (lists_gaps, mut out) = (has_few_gaps(seen, len), cells.iter_mut());
            for (word, first) in flags.into_iter().zip((0..len as u16).step_by(64)) {
                let mut word = if lists_gaps { !word } else { word };
                while word != 0
                    && let Some(cell) = out.next()
                {
                    *cell = first + word.trailing_zeros() as u16;
                    word &= word - 1;
                }
            }
        }
    }

    #[inline(always)]
    fn row(spread: &[T::Pack<S>], cell: usize) -> &[T::Pack<S>] {
        &spread[cell * Self::PACKS..][..Self::PACKS]
    }

    #[inline(always)]
    fn clear_systems(&mut self, order: usize) {
        for row in 0..order {
            self.lower[row * ORDER..][..=row].fill(Zeroable::zeroed());
        }
        self.side.fill(Zeroable::zeroed());
    }

    /// Computes `X' (X X' + ridge)^-1 r` for the refits from `first` on, which have at most `order` observations.
    #[inline(always)]
    fn code_by_cells(&mut self, first: usize, order: usize, ridge: T) {
        let (simd, len) = (self.simd, self.sweep.patch_cells());
        self.clear_systems(order);
        for lane in 0..Self::LANES {
            let (refit, lower) = (first + lane, scalars::<T, _>(&mut self.lower));
            let cells = &self.cells[refit * len..][..self.counts[refit]];
            let row =
                |at: usize| Self::row(&self.spread, cells.get(at).map_or(len, |&cell| cell.into()));
            for top in (0..cells.len()).step_by(UNROLL) {
                let rows = [row(top), row(top + 1), row(top + 2), row(top + 3)];
                for column in (0..cells.len().min(top + UNROLL)).step_by(2) {
                    let others = [row(column), row(column + 1)];
                    let mut sums = [T::Pack::<S>::zeroed(); 2 * UNROLL];
                    for pack in 0..Self::PACKS {
                        for at in 0..2 * UNROLL {
                            sums[at] =
                                T::fused(simd, rows[at / 2][pack], others[at % 2][pack], sums[at]);
                        }
                    }
                    let out = &mut lower[(top * ORDER + column) * Self::LANES + lane..]
                        [..(3 * ORDER + 1) * Self::LANES + 1];
                    for at in 0..2 * UNROLL {
                        out[(at / 2 * ORDER + at % 2) * Self::LANES] = T::total(simd, sums[at]);
                    }
                }
            }
            for at in 0..cells.len() {
                scalars::<T, _>(&mut self.side)[at * Self::LANES + lane] =
                    cast_slice::<_, T>(row(at))[refit];
            }
        }
        for row in 0..order {
            let negated = T::fused(
                simd,
                self.side[row],
                T::spread(simd, T::of(-1.0)),
                Zeroable::zeroed(),
            );
            for (entry, &other) in self.lower[row * ORDER..][..=row].iter_mut().zip(&self.side) {
                *entry = T::fused(simd, negated, other, *entry);
            }
        }
        self.solve(order, ridge);
        for lane in 0..Self::LANES {
            let (refit, code) = (first + lane, &mut self.scratch[..Self::PACKS]);
            code.fill(Zeroable::zeroed());
            for (at, &cell) in self.cells[refit * len..][..self.counts[refit]]
                .iter()
                .enumerate()
            {
                let gain = T::spread(
                    simd,
                    cast_slice::<_, T>(&self.side)[at * Self::LANES + lane],
                );
                for (sum, &pack) in code.iter_mut().zip(Self::row(&self.spread, cell.into())) {
                    *sum = T::fused(simd, gain, pack, *sum);
                }
            }
            let codes = scalars::<T, _>(&mut self.codes)[refit..]
                .iter_mut()
                .step_by(REFITS);
            codes
                .zip(cast_slice::<_, T>(code))
                .for_each(|(out, &entry)| *out = entry);
        }
    }

    /// Computes `(X' X + ridge)^-1 X' r` for the refits from `first` on.
    #[inline(always)]
    fn code_by_neighbours(&mut self, first: usize, ridge: T) {
        let (simd, len) = (self.simd, self.sweep.patch_cells());
        if self.whole.is_empty() {
            let all: Vec<u16> = (0..len as u16).collect();
            self.whole.resize(self.scratch.len(), Zeroable::zeroed());
            Self::add_products(simd, &self.spread, &all, 1.0, &mut self.whole);
        }
        self.clear_systems(NEIGHBOURS);
        for lane in (0..Self::LANES).filter(|lane| self.counts[first + lane] > 0) {
            let (refit, count) = (first + lane, self.counts[first + lane]);
            let cells = &self.cells[refit * len..][..len];
            if has_few_gaps(count, len) {
                self.scratch.copy_from_slice(&self.whole);
                Self::add_products(
                    simd,
                    &self.spread,
                    &cells[..len - count],
                    -1.0,
                    &mut self.scratch,
                );
            } else {
                self.scratch.fill(Zeroable::zeroed());
                Self::add_products(simd, &self.spread, &cells[..count], 1.0, &mut self.scratch);
            }
            let gram: &mut [Row<T>] = scalars::<T, _>(&mut self.scratch).as_chunks_mut().0;
            for at in 0..NEIGHBOURS {
                let entry = std::mem::replace(&mut gram[at.max(refit)][at.min(refit)], T::of(0.0));
                scalars::<T, _>(&mut self.side)[at * Self::LANES + lane] = entry;
            }
            for (row, gram_row) in gram.iter().enumerate() {
                let out = scalars::<T, _>(&mut self.lower[row * ORDER..][..=row]);
                out.chunks_exact_mut(Self::LANES)
                    .zip(gram_row)
                    .for_each(|(out, &entry)| out[lane] = entry);
            }
        }
        self.solve(NEIGHBOURS, ridge);
        let codes = self.codes[first / Self::LANES..]
            .iter_mut()
            .step_by(REFITS / Self::LANES);
        codes
            .zip(&self.side)
            .for_each(|(out, &solution)| *out = solution);
    }

    /// Adds `sign` times the outer product of each of the cells' rows to a lower triangle.
    #[inline(always)]
    fn add_products(
        simd: S,
        spread: &[T::Pack<S>],
        cells: &[u16],
        sign: f64,
        out: &mut [T::Pack<S>],
    ) {
        for top in (0..NEIGHBOURS).step_by(2 * UNROLL) {
            for pack in 0..(top + 2 * UNROLL).div_ceil(Self::LANES) {
                let mut sums = [T::Pack::<S>::zeroed(); 2 * UNROLL];
                for &cell in cells {
                    let row = Self::row(spread, cell.into());
                    let gains = &cast_slice::<_, T>(row)[top..top + 2 * UNROLL];
                    for at in 0..2 * UNROLL {
                        sums[at] = T::fused(simd, T::spread(simd, gains[at]), row[pack], sums[at]);
                    }
                }
                for at in 0..2 * UNROLL {
                    let out = &mut out[(top + at) * Self::PACKS + pack];
                    *out = T::fused(simd, T::spread(simd, T::of(sign)), sums[at], *out);
                }
            }
        }
    }

    /// Replaces `side` by the solution, through `L D L'`. The diagonal then holds `-1 / D`.
    #[inline(always)]
    fn solve(&mut self, order: usize, ridge: T) {
        let (simd, zero, lower) = (self.simd, T::Pack::<S>::zeroed(), &mut self.lower);
        // The side is one more row, which the factoring carries through the forward substitution.
        lower[order * ORDER..][..order].copy_from_slice(&self.side[..order]);
        for column in 0..order {
            let scaled = &mut self.side[..column];
            for (at, scaled) in scaled.iter_mut().enumerate() {
                *scaled = T::fused(
                    simd,
                    lower[column * ORDER + at],
                    lower[at * ORDER + at],
                    zero,
                );
            }
            for top in (column..=order).step_by(UNROLL) {
                let block = &mut lower[top * ORDER..][..UNROLL * ORDER];
                let mut sums: [_; UNROLL] = std::array::from_fn(|at| block[at * ORDER + column]);
                for (inner, &scaled) in scaled.iter().enumerate().take(ORDER) {
                    for at in 0..UNROLL {
                        sums[at] = T::fused(simd, block[at * ORDER + inner], scaled, sums[at]);
                    }
                }
                for at in 0..UNROLL.min(order + 1 - top) {
                    block[at * ORDER + column] = sums[at];
                }
            }
            for pivot in scalars::<T, _>(&mut lower[column * ORDER + column..][..1]) {
                *pivot = T::of(-1.0)
                    / (if *pivot > T::of(0.0) {
                        *pivot + ridge
                    } else {
                        ridge
                    });
            }
        }
        let minus = T::spread(simd, T::of(-1.0));
        self.side[..order].copy_from_slice(&lower[order * ORDER..][..order]);
        for row in (0..order).rev() {
            let negated = T::fused(simd, self.side[row], lower[row * ORDER + row], zero);
            self.side[row] = T::fused(simd, negated, minus, zero);
            for (side, &entry) in self.side[..row].iter_mut().zip(&lower[row * ORDER..]) {
                *side = T::fused(simd, entry, negated, *side);
            }
        }
    }

    #[inline(always)]
    fn expand(&mut self, steps: &mut [T]) {
        for refit in 0..REFITS {
            scalars::<T, _>(&mut self.codes)[refit * REFITS + refit] = T::of(-1.0);
        }
        let (simd, packs) = (self.simd, REFITS / Self::LANES);
        let rows: &[Row<T>] = cast_slice::<_, T>(&self.spread).as_chunks().0;
        let codes = &self.codes[..NEIGHBOURS * packs];
        for (rows, steps) in rows
            .as_chunks::<UNROLL>()
            .0
            .iter()
            .zip(steps.chunks_mut(UNROLL * REFITS))
        {
            for first in (0..packs).step_by(2) {
                let (pair, mut sums) = (
                    [first, (first + 1).min(packs - 1)],
                    [[T::Pack::<S>::zeroed(); 2]; UNROLL],
                );
                for inner in 0..NEIGHBOURS {
                    for at in 0..UNROLL {
                        let gain = T::spread(simd, rows[at][inner]);
                        for side in 0..packs.min(2) {
                            sums[at][side] = T::fused(
                                simd,
                                gain,
                                codes[inner * packs + pair[side]],
                                sums[at][side],
                            );
                        }
                    }
                }
                for (sums, steps) in sums.iter().zip(steps.chunks_exact_mut(REFITS)) {
                    let sums: &[T] = cast_slice(&sums[..packs.min(2)]);
                    steps[first * Self::LANES..][..sums.len()].copy_from_slice(sums);
                }
            }
        }
    }
}
