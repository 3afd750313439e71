//! A multilevel preconditioner, with which long gaps take no more solver steps than short ones.
//!
//! Level `k` has a hat function of half-width `2^k` at every `2^k`th time, for each series that is
//! missing over all its support. Hats at one time are solved together, and the levels are summed.
//! Bramble, Pasciak and Xu 1990.

use ndarray::{Array2, Axis};

use super::dynamics::Dynamics;
use crate::backend::{
    Backend, Entrywise, Hats, Inversion, Matrices, Minors, Outputs, Product, Sparse, host,
};

const MOST_LEVELS: usize = 11;
/// Up to this many series form one system at each time. More are split into systems of `SPLIT_ORDER`.
const MOST_UNSPLIT: usize = 40;
const SPLIT_ORDER: usize = 16;
const ABSENT: u32 = u32::MAX;
/// The entries of the levels' responses that are held at once, unless one level has more.
const MOST_RESPONSES: usize = 1 << 20;

/// The hats of one level, by time and then by series. Those of level 0 are the unknown cells.
pub(super) struct Level {
    series: usize,
    /// The number of each hat, or `ABSENT`, as `[times, series]`.
    numbers: Vec<u32>,
    /// The time and series of each hat.
    pub list: Vec<(usize, usize)>,
}

impl Level {
    pub fn new([times, series]: [usize; 2], is_there: impl Fn(usize, usize) -> bool) -> Self {
        let (mut numbers, mut list) = (vec![ABSENT; times * series], Vec::new());
        for (time, numbers) in numbers.chunks_mut(series).enumerate() {
            for (column, number) in numbers
                .iter_mut()
                .enumerate()
                .filter(|(column, _)| is_there(time, *column))
            {
                *number = list.len() as u32;
                list.push((time, column));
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
            time > 0
                && (2 * time - 1..=2 * time + 1).all(|finer| self.number(finer, series).is_some())
        };
        Self::new(
            [self.numbers.len() / self.series / 2, self.series],
            is_covered,
        )
    }

    /// The orders of its systems.
    fn orders(&self) -> impl Iterator<Item = usize> {
        let most = if self.series > MOST_UNSPLIT {
            SPLIT_ORDER
        } else {
            MOST_UNSPLIT
        };
        let times = self.list.chunk_by(|a, b| a.0 == b.0);
        times.flat_map(move |all| all.chunks(most)).map(<[_]>::len)
    }

    /// The numbers of its hats, by series and then by time.
    fn in_line(&self) -> Vec<u32> {
        let mut numbers: Vec<u32> = (0..self.list.len() as u32).collect();
        numbers.sort_by_key(|&number| self.list[number as usize].1);
        numbers
    }
}

fn link<B: Backend>(backend: &B, levels: &[Level]) -> Hats<B> {
    let (mut starts, mut parents) = (vec![0], Vec::new());
    for (depth, level) in levels.iter().enumerate() {
        let next = parents.len() + level.list.len();
        let parent = |time, series| Some(next + levels.get(depth + 1)?.number(time, series)?);
        let both = |&(time, series): &(usize, usize)| {
            [parent(time / 2, series), parent(time.div_ceil(2), series)]
        };
        parents.extend(level.list.iter().map(both));
        starts.push(next);
    }
    Hats::new(backend, starts, parents, levels[0].in_line())
}

/// Its vectors have an entry for each hat of each level.
pub(super) struct Multilevel<B: Backend> {
    hats: Hats<B>,
    /// The principal submatrices of the levels' energy matrices, and their inverses.
    minors: Minors<B>,
    inverses: B::Array,
    /// For each level, a square root of the products of a hat with itself at each pair of lags.
    overlaps: B::Array,
    /// Gives the cells their weights from those of the times.
    from_times: Sparse<B>,
    /// The cells' weights, summed under each hat.
    weights: B::Array,
    residual: B::Array,
    correction: B::Array,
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
    pub fn new(backend: &B, cells: Level, lags: &[usize]) -> Self {
        // A cell mostly affects the innovations at its own time and the next.
        let (series, last) = (cells.series, cells.numbers.len() / cells.series - 1);
        let from_times = Sparse::new(backend, [cells.list.len(), 2], |row, out| {
            let time = cells.list[row].0;
            out.copy_from_slice(&[time, last.min(time + 1)].map(|time| (time as u32, 0.5)));
        });
        let coarser = |level: &Level| Some(level.coarser()).filter(|next| !next.list.is_empty());
        let levels: Vec<Level> = std::iter::successors(Some(cells), coarser)
            .take(MOST_LEVELS)
            .collect();
        let members = levels.iter().enumerate().flat_map(|(depth, level)| {
            level
                .list
                .iter()
                .map(move |hat| (depth * series + hat.1) as u32)
        });
        let orders = levels.iter().flat_map(Level::orders).collect();
        let (minors, hats) = (
            Minors::new(backend, series, orders, members.collect()),
            link(backend, &levels),
        );
        let overlaps = (0..levels.len()).flat_map(|depth| overlaps(lags, 1 << depth));
        Self {
            inverses: backend.zeros(minors.systems.entries),
            overlaps: backend.upload_wide(overlaps.collect()),
            weights: backend.zeros(hats.len()),
            residual: backend.zeros(hats.len()),
            correction: backend.zeros(hats.len()),
            hats,
            minors,
            from_times,
        }
    }

    /// Rebuilds the inverses from the dynamics. Energies are Gram matrices, which avoids cancellation.
    pub fn follow(&mut self, backend: &B, dynamics: &Dynamics<B>) {
        let (p, lags) = (dynamics.matrix.shape[1], 1 + dynamics.lags.len());
        let (levels, filters) = (self.hats.starts.len() - 1, dynamics.filters(backend));
        let at_once = (MOST_RESPONSES / (lags * p * p)).clamp(1, levels);
        let [mut responses, mut energies] =
            [at_once * lags, levels].map(|count| backend.zeros(count * p * p));
        for first in (0..levels).step_by(at_once) {
            let count = at_once.min(levels - first);
            let overlaps = Matrices::one(count * lags, lags).at(first * lags * lags);
            let mixing = Product::packed(overlaps, Matrices::one(lags, p * p));
            backend.product(&mixing, &self.overlaps, &filters, &mut responses);
            let squaring = Product::gram(
                Matrices::batch(count, lags * p, p).transposed(),
                Matrices::batch(count, p, p).at(first * p * p),
            );
            backend.product(&squaring, &responses, &responses, &mut energies);
        }
        let mut minors = backend.zeros(self.minors.systems.entries);
        backend.take_minors(&self.minors, &energies, &mut minors);
        let outputs = Outputs::inverses(&mut self.inverses, Inversion::Whole);
        backend.solve(&self.minors.systems, &minors, outputs);
    }

    /// Sets the hats' weights from the weights of the times.
    pub fn weigh(&mut self, backend: &B, weights: &B::Array) {
        backend.sparse_product(&self.from_times, 0.0, weights, &mut self.residual);
        backend.restrict(&self.hats, &self.residual, &mut self.weights);
    }

    /// Leaves each hat's correction, times its weight.
    fn solve(&mut self, backend: &B, residual: &B::Array) {
        backend.restrict(&self.hats, residual, &mut self.residual);
        backend.multiply_systems(
            &self.minors.systems,
            &self.inverses,
            &self.residual,
            &mut self.correction,
        );
    }

    pub fn apply(&mut self, backend: &B, residual: &B::Array, out: &mut B::Array) {
        self.solve(backend, residual);
        backend.prolong(&self.hats, &mut self.correction, &self.weights, out);
    }

    /// Writes each cell's correction when the cells at all other times are held fixed.
    pub fn relax(&mut self, backend: &B, residual: &B::Array, out: &mut B::Array) {
        self.solve(backend, residual);
        backend.copy(&self.correction, out);
        backend.entrywise(
            Entrywise::Divide { shift: 0.0 },
            out,
            &[&self.weights],
            None,
        );
    }

    /// Each cell's variance, given all those at other times.
    pub fn least_variances(&self, backend: &B) -> B::Array {
        let diagonals: Vec<usize> = self
            .minors
            .systems
            .diagonals()
            .take(self.hats.cells())
            .collect();
        let mut variances = backend.zeros(diagonals.len());
        let picking = Sparse::picking(backend, diagonals.len(), |at| Some(diagonals[at]));
        backend.sparse_product(&picking, 0.0, &self.inverses, &mut variances);
        backend.entrywise(
            Entrywise::Divide { shift: 0.0 },
            &mut variances,
            &[&self.weights],
            None,
        );
        variances
    }
}
