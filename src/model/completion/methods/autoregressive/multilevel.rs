//! A preconditioner for the gaps, with which a week's outage takes no more steps than an hour's.
//!
//! Level `k` has a hat of half-width `2^k` at every `2^k`th time, for each series that is missing all
//! under it. The hats at one time are solved for together, and the levels' corrections are added.
//! Bramble, Pasciak and Xu 1990.

use ndarray::{Array2, Axis};

use super::dynamics::Dynamics;
use crate::backend::{
    Backend, Entrywise, Inversion, Matrices, Minors, Outputs, Product, Sparse, host,
};

const MOST_LEVELS: usize = 11;
/// Up to this many series are one system at each time. More are cut into systems of the second order.
const ORDERS: [usize; 2] = [40, 16];
const ABSENT: u32 = u32::MAX;

/// The hats of one level, by time and then by series. Those of level 0 are the unknown cells.
pub(super) struct Hats {
    series: usize,
    /// `[times, series]`.
    numbers: Vec<u32>,
    /// The time and series of each.
    pub list: Vec<(usize, usize)>,
}

impl Hats {
    pub fn new([times, series]: [usize; 2], is_there: impl Fn(usize, usize) -> bool) -> Self {
        let (mut numbers, mut list) = (vec![ABSENT; times * series], Vec::new());
        for (time, numbers) in numbers.chunks_mut(series).enumerate() {
            for (own, number) in numbers
                .iter_mut()
                .enumerate()
                .filter(|(own, _)| is_there(time, *own))
            {
                *number = list.len() as u32;
                list.push((time, own));
            }
        }
        Self {
            series,
            numbers,
            list,
        }
    }

    pub fn number(&self, time: usize, series: usize) -> Option<usize> {
        let number = *self.numbers.get(time * self.series + series)?;
        (number != ABSENT).then_some(number as usize)
    }

    fn coarser(&self) -> Self {
        let is_covered = |time: usize, series| {
            time > 0 && (2 * time - 1..=2 * time + 1).all(|own| self.number(own, series).is_some())
        };
        Self::new(
            [self.numbers.len() / self.series / 2, self.series],
            is_covered,
        )
    }

    /// A matrix with a row for each of `rows`, which takes these hats at some times, with weights.
    fn stencil<B: Backend, const N: usize>(
        &self,
        backend: &B,
        rows: &Self,
        terms: impl Fn(usize) -> [(usize, f64); N],
    ) -> Sparse<B> {
        Sparse::new(backend, [rows.list.len(), N], |row, out| {
            let (time, series) = rows.list[row];
            for (out, (time, weight)) in out.iter_mut().zip(terms(time)) {
                *out = self
                    .number(time, series)
                    .map_or(*out, |at| (at as u32, weight));
            }
        })
    }

    fn minors<B: Backend>(&self, backend: &B) -> Minors<B> {
        let most = ORDERS[usize::from(self.series > ORDERS[0])];
        let orders = self
            .list
            .chunk_by(|a, b| a.0 == b.0)
            .flat_map(|all| all.chunks(most))
            .map(<[_]>::len);
        Minors::new(
            backend,
            self.series,
            orders.collect(),
            self.list.iter().map(|own| own.1 as u32).collect(),
        )
    }
}

struct Level<B: Backend> {
    minors: Minors<B>,
    inverses: B::Array,
    /// A square root of the products of a hat with itself at each pair of lags.
    overlaps: B::Array,
    /// From the level before, and back to it. Level 0 takes its weights from the times.
    restrict: Sparse<B>,
    prolong: Option<Sparse<B>>,
    /// The times' weights, summed under each hat.
    weights: B::Array,
    residual: B::Array,
    correction: B::Array,
}

pub(super) struct Multilevel<B: Backend> {
    levels: Vec<Level<B>>,
    minors: B::Array,
}

/// The hat has a sum of 1 here, since the weights are summed under it.
fn overlaps(lags: &[usize], half_width: usize) -> Vec<f64> {
    let lags: Vec<usize> = [0].into_iter().chain(lags.iter().copied()).collect();
    let hat =
        |at: usize| half_width.saturating_sub(at.abs_diff(half_width)) as f64 / half_width as f64;
    let overlap = |apart: usize| {
        (0..2 * half_width)
            .map(|at| hat(at) * hat(at + apart))
            .sum::<f64>()
            / half_width as f64
    };
    let products = Array2::from_shape_fn((lags.len(), lags.len()), |(a, b)| {
        overlap(lags[a].abs_diff(lags[b]))
    });
    let (values, basis) = host::eigenvectors(products);
    let roots = ndarray::aview1(&values).mapv(|value| value.max(0.0).sqrt());
    (basis * roots.insert_axis(Axis(1))).into_iter().collect()
}

impl<B: Backend> Multilevel<B> {
    pub fn new(backend: &B, cells: Hats, lags: &[usize]) -> Self {
        let level = |hats: &Hats, depth: usize, restrict, prolong| {
            let (minors, len) = (hats.minors(backend), hats.list.len());
            Level {
                inverses: backend.zeros(minors.systems.entries),
                minors,
                overlaps: backend.upload_wide(overlaps(lags, 1 << depth)),
                restrict,
                prolong,
                weights: backend.zeros(len),
                residual: backend.zeros(len),
                correction: backend.zeros(len),
            }
        };
        // A cell bears mostly on its own time's noise and the next.
        let last = cells.numbers.len() / cells.series - 1;
        let from_times = Sparse::new(backend, [cells.list.len(), 2], |row, out| {
            let time = cells.list[row].0;
            out.copy_from_slice(&[time, last.min(time + 1)].map(|time| (time as u32, 0.5)));
        });
        let (mut levels, mut finer) = (vec![level(&cells, 0, from_times, None)], cells);
        for depth in 1..MOST_LEVELS {
            let hats = finer.coarser();
            if hats.list.is_empty() {
                break;
            }
            let restrict = finer.stencil(backend, &hats, |time| {
                [(2 * time - 1, 0.5), (2 * time, 1.0), (2 * time + 1, 0.5)]
            });
            let prolong = hats.stencil(backend, &finer, |time| {
                [(time / 2, 0.5), (time.div_ceil(2), 0.5)]
            });
            levels.push(level(&hats, depth, restrict, Some(prolong)));
            finer = hats;
        }
        let entries = levels
            .iter()
            .map(|level| level.minors.systems.entries)
            .max();
        Self {
            minors: backend.zeros(entries.unwrap_or(0)),
            levels,
        }
    }

    /// A hat's energy is formed as a Gram matrix, since its terms cancel too far to be summed.
    pub fn follow(&mut self, backend: &B, dynamics: &Dynamics<B>) {
        let (p, lags, filters) = (
            dynamics.matrix.shape[1],
            1 + dynamics.lags.len(),
            dynamics.filters(backend),
        );
        let (mut responses, mut energy) = (backend.zeros(lags * p * p), backend.zeros(p * p));
        let mixing = Product::packed(Matrices::one(lags, lags), Matrices::one(lags, p * p));
        let squaring = Product::gram(Matrices::one(lags * p, p).transposed(), Matrices::one(p, p));
        for level in &mut self.levels {
            backend.product(&mixing, &level.overlaps, &filters, &mut responses);
            backend.product(&squaring, &responses, &responses, &mut energy);
            backend.take_minors(&level.minors, &energy, &mut self.minors);
            backend.solve(
                &level.minors.systems,
                &self.minors,
                Outputs::inverses(&mut level.inverses, Inversion::Whole),
            );
        }
    }

    pub fn weigh(&mut self, backend: &B, weights: &B::Array) {
        let mut finer = weights;
        for level in &mut self.levels {
            level.restrict.apply(backend, finer, &mut level.weights);
            finer = &level.weights;
        }
    }

    /// What each cell would gain if all at other times stayed.
    pub fn relax(&self, backend: &B, residual: &B::Array, out: &mut B::Array) {
        self.levels[0].solve(backend, residual, out);
    }

    /// Each cell's variance, given all those at other times.
    pub fn least_variances(&self, backend: &B) -> B::Array {
        let (cells, diagonals) = (
            &self.levels[0],
            self.levels[0]
                .minors
                .systems
                .diagonals()
                .collect::<Vec<_>>(),
        );
        let mut variances = backend.zeros(diagonals.len());
        Sparse::picking(backend, diagonals.len(), |at| Some(diagonals[at])).apply(
            backend,
            &cells.inverses,
            &mut variances,
        );
        backend.entrywise(
            Entrywise::Divide { shift: 0.0 },
            &mut variances,
            &[&cells.weights],
            None,
        );
        variances
    }

    pub fn apply(&mut self, backend: &B, residual: &B::Array, out: &mut B::Array) {
        let (cells, coarse) = self.levels.split_first_mut().expect("level 0 is there");
        cells.solve(backend, residual, out);
        let mut finer = residual;
        for level in coarse.iter_mut() {
            level.restrict.apply(backend, finer, &mut level.residual);
            backend.multiply_systems(
                &level.minors.systems,
                &level.inverses,
                &level.residual,
                &mut level.correction,
            );
            backend.entrywise(
                Entrywise::Divide { shift: 0.0 },
                &mut level.correction,
                &[&level.weights],
                None,
            );
            finer = &level.residual;
        }
        let mut coarser: Option<(&Sparse<B>, &B::Array)> = None;
        let add =
            |coarser: Option<(&Sparse<B>, &B::Array)>, spare: &mut B::Array, sum: &mut B::Array| {
                if let Some((prolong, correction)) = coarser {
                    prolong.apply(backend, correction, spare);
                    backend.combine(sum, 1.0, &[(1.0, spare)]);
                }
            };
        for level in coarse.iter_mut().rev() {
            add(coarser, &mut level.residual, &mut level.correction);
            coarser = level
                .prolong
                .as_ref()
                .map(|prolong| (prolong, &level.correction));
        }
        add(coarser, &mut cells.residual, out);
    }
}

impl<B: Backend> Level<B> {
    fn solve(&self, backend: &B, residual: &B::Array, out: &mut B::Array) {
        backend.multiply_systems(&self.minors.systems, &self.inverses, residual, out);
        backend.entrywise(
            Entrywise::Divide { shift: 0.0 },
            out,
            &[&self.weights],
            None,
        );
    }
}
