//! Eigendecompositions with a matrix in each vector lane: Householder's reduction to a tridiagonal
//! matrix, then implicit QL steps.
//!
//! One small matrix is bound by the latency of each rotation's square root and division. An idle lane
//! rotates by the identity, so a result does not depend on the matrices beside it.

use std::ops::Range;

use pulp::{Simd, WithSimd};

use super::job::Job;
use super::pack::Pack;
use crate::backend::cpu::simd::{CpuReal, lane_count};

/// The number of basis rows that are rotated together, to hide latency.
const UNROLL: usize = 4;
/// This many rotations are buffered, and then applied to each row while it is in cache.
const SAVED_ROTATIONS: usize = 2048;
/// QL takes under two steps for a usual eigenvalue.
const MOST_STEPS_EACH: usize = 30;

/// The matrices must be finite and of one order, with entries of about 1. The eigenvalues ascend.
pub(super) fn decompose<T: CpuReal>(jobs: &mut [Job<T>]) {
    pulp::Arch::new().dispatch(Jobs(jobs));
}

struct Jobs<'a, 'b, T>(&'a mut [Job<'b, T>]);

impl<T: CpuReal> WithSimd for Jobs<'_, '_, T> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        for jobs in self.0.chunks_mut(lane_count::<T, S>()) {
            let mut batch = Batch::load(simd, jobs);
            batch.reduce();
            batch.reflect_basis();
            let converged = batch.iterate();
            for (lane, job) in jobs.iter_mut().enumerate() {
                batch.store(lane, job);
                if !converged {
                    job.values.fill(T::nan());
                }
            }
        }
    }
}

struct Batch<T: CpuReal, S: Simd> {
    zero: Pack<T, S>,
    n: usize,
    /// The lower triangle. Once reduced, row `i` holds the `v` of its reflection `I - v v'`.
    lower: Vec<Pack<T, S>>,
    /// The tridiagonal matrix. `beside[i]` joins `i` and `i + 1`.
    diagonal: Vec<Pack<T, S>>,
    beside: Vec<Pack<T, S>>,
    /// An eigenvector in each column, as `[bands of rows, n, UNROLL]`.
    basis: Vec<[Pack<T, S>; UNROLL]>,
    /// The cosines and sines not yet applied to the basis, and the pairs that each QL step rotated.
    rotations: Vec<[Pack<T, S>; 2]>,
    steps: Vec<Range<usize>>,
}

impl<T: CpuReal, S: Simd> Batch<T, S> {
    #[inline(always)]
    fn load(simd: S, jobs: &[Job<T>]) -> Self {
        let (n, zero) = (jobs[0].values.len(), Pack::zero(simd));
        let mut lower = vec![zero; n * n];
        for (row, out) in lower.chunks_mut(n).enumerate() {
            for (lane, job) in jobs.iter().enumerate() {
                let entries = out[..=row].iter_mut().zip(&job.matrix[row * n..]);
                entries.for_each(|(out, &entry)| out.set(lane, entry));
            }
        }
        Self {
            zero,
            n,
            lower,
            diagonal: vec![zero; n],
            beside: vec![zero; n],
            basis: vec![[zero; UNROLL]; n.div_ceil(UNROLL) * n],
            rotations: Vec::with_capacity(SAVED_ROTATIONS + n),
            steps: Vec::new(),
        }
    }

    #[inline(always)]
    fn reduce(&mut self) {
        let (n, zero) = (self.n, self.zero);
        let mut image = vec![zero; n];
        for last in (1..n).rev() {
            let (rows, last_row) = self.lower.split_at_mut(last * n);
            self.diagonal[last] = last_row[last];
            let (v, image) = (&mut last_row[..last], &mut image[..last]);
            let square = dot(v, v);
            let norm = square * square.inverse_root();
            let norm = norm.or(zero - norm, v[last - 1]);
            let gain = (square + norm * v[last - 1]).inverse_root();
            self.beside[last - 1] = zero - norm;
            v[last - 1] = v[last - 1] + norm;
            for entry in v.iter_mut() {
                *entry = *entry * gain;
            }
            for (at, row) in rows.chunks(n).enumerate() {
                let weight = v[at];
                image[at] = dot(&row[..=at], v);
                for (out, &entry) in image[..at].iter_mut().zip(row) {
                    *out = weight.times_plus(entry, *out);
                }
            }
            let half = zero.all(0.5) * dot(image, v);
            for (out, &entry) in image.iter_mut().zip(&*v) {
                *out = *out - half * entry;
            }
            for (at, row) in rows.chunks_mut(n).enumerate() {
                let (minus_v, minus_image) = (zero - v[at], zero - image[at]);
                for ((out, &v), &image) in row[..=at].iter_mut().zip(&*v).zip(&*image) {
                    *out = minus_v.times_plus(image, minus_image.times_plus(v, *out));
                }
            }
        }
        self.diagonal[0] = self.lower[0];
    }

    /// Makes the basis the product of the reflections.
    #[inline(always)]
    fn reflect_basis(&mut self) {
        let (n, zero) = (self.n, self.zero);
        for (band, top) in self.basis.chunks_mut(n).zip((0..).step_by(UNROLL)) {
            (top..n.min(top + UNROLL)).for_each(|row| band[row][row - top] = zero.all(1.0));
            for last in (1..n).rev() {
                let (v, mut sums) = (&self.lower[last * n..][..last], [zero; UNROLL]);
                for (column, &entry) in band.iter().zip(v) {
                    for at in 0..UNROLL {
                        sums[at] = column[at].times_plus(entry, sums[at]);
                    }
                }
                for (column, &entry) in band.iter_mut().zip(v) {
                    let entry = zero - entry;
                    for at in 0..UNROLL {
                        column[at] = sums[at].times_plus(entry, column[at]);
                    }
                }
            }
        }
    }

    /// Returns whether every lane converged.
    #[inline(always)]
    fn iterate(&mut self) -> bool {
        let mut blocks = vec![0..0; lane_count::<T, S>()];
        for _ in 0..MOST_STEPS_EACH * self.n {
            for (lane, block) in blocks.iter_mut().enumerate() {
                *block = self.unreduced(lane, block.start);
            }
            let busy = blocks.iter().filter(|block| !block.is_empty()).cloned();
            let pairs = busy.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end));
            if pairs.is_none() || self.rotations.len() > SAVED_ROTATIONS {
                self.turn_basis();
            }
            match pairs {
                Some(pairs) => self.step(&blocks, pairs),
                None => return true,
            }
        }
        false
    }

    /// The first run of entries of `beside`, from `start` on, that are more than rounding.
    fn unreduced(&self, lane: usize, start: usize) -> Range<usize> {
        let matters = |&at: &usize| {
            let size = self.diagonal[at].get(lane).abs() + self.diagonal[at + 1].get(lane).abs();
            self.beside[at].get(lane).abs() > T::of(0.5) * T::epsilon() * (size + T::of(1e-3))
        };
        let last = self.n - 1;
        let start = (start..last).find(matters).unwrap_or(last);
        start..(start..last).find(|at| !matters(at)).unwrap_or(last)
    }

    /// The eigenvalue of the 2 x 2 block at `at` that is nearer its first entry.
    fn wilkinson_shift(&self, lane: usize, at: usize) -> T {
        let (first, off) = (self.diagonal[at].get(lane), self.beside[at].get(lane));
        let ratio = (self.diagonal[at + 1].get(lane) - first) / (off + off);
        first - off / (ratio + (ratio * ratio + T::one()).sqrt().copysign(ratio))
    }

    /// One QL step on each lane's block, which chases a bulge from its end to its start.
    #[inline(always)]
    fn step(&mut self, blocks: &[Range<usize>], pairs: Range<usize>) {
        let (zero, one) = (self.zero, self.zero.all(1.0));
        let (mut cosine, mut sine, mut correction) = (one, one, zero);
        let mut pivot = zero.each(|lane| match blocks[lane].clone() {
            block if block.is_empty() => T::zero(),
            block => self.diagonal[block.end].get(lane) - self.wilkinson_shift(lane, block.start),
        });
        let before = zero.each(|lane| T::of(blocks[lane].start as f64 - 1.0));
        let end = zero.each(|lane| T::of(blocks[lane].end as f64));
        for at in pairs.clone().rev() {
            let here = zero.all(at as f64);
            let within = (here - before) * (end - here);
            let (bulge, off) = (sine * self.beside[at], cosine * self.beside[at]);
            let square = bulge * bulge + pivot * pivot;
            let gain = square.inverse_root();
            let (c, s) = ((pivot * gain).or(one, gain), bulge * gain);
            let below = self.diagonal[at + 1] - correction;
            let mixed = (self.diagonal[at] - below) * s + (c + c) * off;
            self.beside[at + 1] = (square * gain).or(self.beside[at + 1], within);
            self.diagonal[at + 1] = (below + s * mixed).or(self.diagonal[at + 1], within);
            (correction, pivot) = (
                (s * mixed).or(correction, within),
                (c * mixed - off).or(pivot, within),
            );
            (cosine, sine) = (c.or(cosine, within), s.or(sine, within));
            self.rotations.push([c.or(one, within), s.or(zero, within)]);
        }
        for (lane, block) in blocks
            .iter()
            .enumerate()
            .filter(|(_, block)| !block.is_empty())
        {
            let first = self.diagonal[block.start] - correction;
            self.diagonal[block.start].set(lane, first.get(lane));
            self.beside[block.start].set(lane, pivot.get(lane));
            self.beside[block.end].set(lane, T::zero());
        }
        self.steps.push(pairs);
    }

    #[inline(always)]
    fn turn_basis(&mut self) {
        for band in self.basis.chunks_mut(self.n) {
            let mut rotations = &self.rotations[..];
            for pairs in &self.steps {
                let step_rotations;
                (step_rotations, rotations) = rotations.split_at(pairs.len());
                let columns = &mut band[pairs.start..=pairs.end];
                let mut right = columns[step_rotations.len()];
                for (at, &[c, s]) in (0..step_rotations.len()).rev().zip(step_rotations) {
                    let minus_s = self.zero - s;
                    for row in 0..UNROLL {
                        let left = columns[at][row];
                        columns[at + 1][row] = s.times_plus(left, c * right[row]);
                        right[row] = minus_s.times_plus(right[row], c * left);
                    }
                }
                columns[0] = right;
            }
        }
        self.rotations.clear();
        self.steps.clear();
    }

    fn store(&self, lane: usize, job: &mut Job<T>) {
        let (n, value) = (self.n, |at: usize| self.diagonal[at].get(lane));
        let mut order: Vec<usize> = (0..n).collect();
        order.sort_by(|&a, &b| value(a).wide().total_cmp(&value(b).wide()));
        for ((column, out), vector) in order
            .into_iter()
            .zip(&mut *job.values)
            .zip(job.basis.chunks_mut(n))
        {
            *out = value(column);
            for (entries, band) in vector.chunks_mut(UNROLL).zip(self.basis.chunks(n)) {
                let rows = entries.iter_mut().zip(&band[column]);
                rows.for_each(|(out, entry)| *out = entry.get(lane));
            }
        }
    }
}

/// `right` may be longer than `left`.
#[inline(always)]
fn dot<T: CpuReal, S: Simd>(left: &[Pack<T, S>], right: &[Pack<T, S>]) -> Pack<T, S> {
    let mut sums = [left[0].all(0.0); 2];
    let (left, right) = (left.as_chunks::<2>(), right[..left.len()].as_chunks::<2>());
    for (a, b) in left.0.iter().zip(right.0) {
        sums = [
            a[0].times_plus(b[0], sums[0]),
            a[1].times_plus(b[1], sums[1]),
        ];
    }
    for (&a, &b) in left.1.iter().zip(right.1) {
        sums[0] = sums[0] + a * b;
    }
    sums[0] + sums[1]
}
