//! Cholesky with a system in each vector lane.
//!
//! A smaller system is padded with the identity, which adds exact zeros. So a result does not depend
//! on the systems beside it.

use bytemuck::Zeroable;
use pulp::{Simd, WithSimd};

use super::work::Work;
use crate::backend::cpu::simd::{CpuReal, lane_count, scalars};
use crate::backend::{Inversion, System};

/// The number of independent sums that are interleaved, to hide latency.
const UNROLL: usize = 4;

/// `systems` are in rising order.
pub(super) fn solve<T: CpuReal>(systems: &[(usize, System)], work: &mut Work<T>) {
    pulp::Arch::new().dispatch(Batch { systems, work });
}

struct Batch<'a, 'b, T> {
    systems: &'a [(usize, System)],
    work: &'a mut Work<'b, T>,
}

impl<T: CpuReal> WithSimd for Batch<'_, '_, T> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let (work, largest) = (
            self.work,
            self.systems.last().map_or(0, |(_, system)| system.order),
        );
        let zeros = |len: usize| vec![T::Pack::<S>::zeroed(); len];
        let square = (largest + UNROLL) * largest;
        let mut group = Group::<T, S> {
            simd,
            n: 0,
            lower: zeros(square),
            root: zeros(if work.inverses.is_empty() { 0 } else { square }),
            gains: zeros(largest),
            side: zeros(largest),
        };
        for systems in self.systems.chunks(Group::<T, S>::LANES) {
            group.load(systems, work.matrices);
            let is_lost = group.factor();
            for (lane, &(number, system)) in systems.iter().enumerate() {
                if let Some(out) = work.log_determinants.get_mut(number) {
                    *out = match is_lost >> lane & 1 {
                        0 => group.log_determinant(lane, system.order),
                        _ => T::nan(),
                    };
                }
            }
            for column in 0..work.columns {
                group.substitute(systems, work.sides, work.noise, [column, work.columns]);
            }
            if !work.inverses.is_empty() {
                group.invert(work.inversion);
                group.store(systems, work.inverses, work.inversion);
            }
        }
    }
}

/// Matrices have a stride of `n`, and rows of padding for the last interleaved sums.
struct Group<T: CpuReal, S: Simd> {
    simd: S,
    n: usize,
    /// The lower triangle of the matrix, then of its factor `L`, and at last of its inverse.
    lower: Vec<T::Pack<S>>,
    /// The inverse of `L`, transposed.
    root: Vec<T::Pack<S>>,
    /// One over the diagonal of `L`.
    gains: Vec<T::Pack<S>>,
    side: Vec<T::Pack<S>>,
}

impl<T: CpuReal, S: Simd> Group<T, S> {
    const LANES: usize = lane_count::<T, S>();

    #[inline(always)]
    fn times(&self, a: T::Pack<S>, b: T::Pack<S>) -> T::Pack<S> {
        T::times(self.simd, a, b)
    }

    #[inline(always)]
    fn minus(&self, a: T::Pack<S>, b: T::Pack<S>) -> T::Pack<S> {
        T::minus(self.simd, a, b)
    }

    /// The inner products of `with` and the rows that begin at `rows`.
    #[inline(always)]
    fn sums(&self, rows: &[T::Pack<S>], with: &[T::Pack<S>]) -> [T::Pack<S>; UNROLL] {
        let (n, len) = (self.n, with.len());
        let rows = [
            &rows[..len],
            &rows[n..][..len],
            &rows[2 * n..][..len],
            &rows[3 * n..][..len],
        ];
        let mut sums = [Zeroable::zeroed(); UNROLL];
        for k in 0..len {
            for at in 0..UNROLL {
                sums[at] = T::fused(self.simd, rows[at][k], with[k], sums[at]);
            }
        }
        sums
    }

    #[inline(always)]
    fn load(&mut self, systems: &[(usize, System)], matrices: &[T]) {
        let n = systems.last().map_or(0, |(_, system)| system.order);
        self.n = n;
        let least = if systems.len() < Self::LANES {
            0
        } else {
            systems[0].1.order
        };
        for row in least..n {
            self.lower[row * n..][..row].fill(Zeroable::zeroed());
            self.lower[row * n + row] = T::spread(self.simd, T::of(1.0));
        }
        let lower = scalars::<T, _>(&mut self.lower);
        for (lane, (_, system)) in systems.iter().enumerate() {
            for row in 0..system.order {
                let entries = &matrices[system.first_entry + row * system.order..][..=row];
                let packs = lower[row * n * Self::LANES..].chunks_exact_mut(Self::LANES);
                for (pack, &entry) in packs.zip(entries) {
                    pack[lane % Self::LANES] = entry;
                }
            }
        }
    }

    /// Returns a bit for each lane that had a pivot lost in rounding.
    #[inline(always)]
    fn factor(&mut self) -> u64 {
        let (n, mut is_lost) = (self.n, 0);
        for col in 0..n {
            for first in (col..n).step_by(UNROLL) {
                let sums = self.sums(&self.lower[first * n..], &self.lower[col * n..][..col]);
                if first == col {
                    let mut diagonal = [self.lower[col * n + col]];
                    let mut pivot = [self.minus(diagonal[0], sums[0])];
                    let lanes = scalars::<T, _>(&mut pivot).iter_mut();
                    for (lane, (pivot, entry)) in
                        lanes.zip(scalars::<T, _>(&mut diagonal)).enumerate()
                    {
                        let least = T::epsilon() * entry.abs() + T::min_positive_value();
                        let is_sound = *pivot > least;
                        is_lost |= u64::from(!is_sound) << lane;
                        *pivot = T::of(1.0) / if is_sound { *pivot } else { least }.sqrt();
                    }
                    self.gains[col] = pivot[0];
                }
                for (row, sum) in (first..n).zip(sums) {
                    let rest = self.minus(self.lower[row * n + col], sum);
                    self.lower[row * n + col] = self.times(rest, self.gains[col]);
                }
            }
        }
        is_lost
    }

    #[inline(always)]
    fn log_determinant(&mut self, lane: usize, order: usize) -> T {
        let gains = scalars::<T, _>(&mut self.gains[..order]).chunks_exact(Self::LANES);
        // The gains are multiplied until they near the range of f64, which saves most logarithms.
        let (mut sum, mut product) = (0.0, 1.0);
        for gains in gains {
            product *= gains[lane].wide();
            if !(1e-100..1e100).contains(&product) {
                (sum, product) = (sum + product.ln(), 1.0);
            }
        }
        T::of(-2.0 * (sum + product.ln()))
    }

    #[inline(always)]
    fn substitute(
        &mut self,
        systems: &[(usize, System)],
        sides: &mut [T],
        noise: &[T],
        [column, columns]: [usize; 2],
    ) {
        let (n, simd) = (self.n, self.simd);
        let place = |system: &System, row: usize| (system.first_row + row) * columns + column;
        self.side[..n].fill(Zeroable::zeroed());
        for (lane, (_, system)) in systems.iter().enumerate() {
            let side = scalars::<T, _>(&mut self.side);
            (0..system.order)
                .for_each(|row| side[row * Self::LANES + lane] = sides[place(system, row)]);
        }
        for row in 0..n {
            let mut sum = Zeroable::zeroed();
            for (&entry, &known) in self.lower[row * n..][..row].iter().zip(&self.side) {
                sum = T::fused(simd, entry, known, sum);
            }
            self.side[row] = self.times(self.minus(self.side[row], sum), self.gains[row]);
        }
        for (lane, (_, system)) in systems.iter().enumerate() {
            let side = scalars::<T, _>(&mut self.side);
            let system_shakes = noise.iter().skip(system.first_row).take(system.order);
            system_shakes
                .enumerate()
                .for_each(|(row, &shake)| side[row * Self::LANES + lane] += shake);
        }
        for row in (0..n).rev() {
            self.side[row] = self.times(self.side[row], self.gains[row]);
            let negated = self.minus(Zeroable::zeroed(), self.side[row]);
            for (&entry, rest) in self.lower[row * n..][..row].iter().zip(&mut self.side) {
                *rest = T::fused(simd, entry, negated, *rest);
            }
        }
        for (lane, (_, system)) in systems.iter().enumerate() {
            let side = scalars::<T, _>(&mut self.side);
            (0..system.order)
                .for_each(|row| sides[place(system, row)] = side[row * Self::LANES + lane]);
        }
    }

    #[inline(always)]
    fn invert(&mut self, inversion: Inversion) {
        let n = self.n;
        self.root[..n * n].fill(Zeroable::zeroed());
        for row in 0..n {
            let negated = self.minus(Zeroable::zeroed(), self.gains[row]);
            for first in (0..row).step_by(UNROLL) {
                let with = &self.lower[row * n..][first..row];
                let sums = self.sums(&self.root[first * n + first..], with);
                for (col, sum) in (first..row).zip(sums) {
                    self.root[col * n + row] = self.times(sum, negated);
                }
            }
            self.root[row * n + row] = self.gains[row];
        }
        for row in (0..n).filter(|_| inversion == Inversion::Whole) {
            for first in (0..=row).step_by(UNROLL) {
                let sums = self.sums(&self.root[first * n + row..], &self.root[row * n..][row..n]);
                for (col, sum) in (first..=row).zip(sums) {
                    self.lower[row * n + col] = sum;
                }
            }
        }
    }

    #[inline(always)]
    fn store(&mut self, systems: &[(usize, System)], inverses: &mut [T], inversion: Inversion) {
        let (lower, root) = (
            scalars::<T, _>(&mut self.lower),
            scalars::<T, _>(&mut self.root),
        );
        for (
            lane,
            &(
                _,
                System {
                    order, first_entry, ..
                },
            ),
        ) in systems.iter().enumerate()
        {
            let out = &mut inverses[first_entry..][..order * order];
            let place = |row: usize, col: usize| (row * self.n + col) * Self::LANES + lane;
            for row in 0..order {
                for col in 0..=row {
                    [out[col * order + row], out[row * order + col]] = match inversion {
                        Inversion::Whole => [lower[place(row, col)]; 2],
                        Inversion::Root => [T::of(0.0), root[place(col, row)]],
                    };
                }
            }
        }
    }
}
