//! The observations of a CP model on the host, without the indices that have none.

use ndarray::{Array1, Array2, ArrayView2};
use rand::RngExt;

use crate::data::{Indexer, Observations, Standardiser, generator};

/// Suits effects that hold about a tenth of the variance. Only a start depends on it.
const ROWS_OF_AN_EFFECTS_PRIOR: f64 = 10.0;

pub(crate) struct Cells {
    /// `[count, order]`, in C order of the cells.
    pub(super) indices: Vec<u32>,
    pub(super) values: Vec<f64>,
    pub(super) sizes: Vec<usize>,
    pub(super) places: Places,
}

/// For each mode, the place of each of the tensor's indices among those in use.
#[derive(Clone)]
pub(super) struct Places(Vec<Vec<Option<u32>>>);

impl Places {
    /// Expands `rows` to every index of the mode. An index without observations gets the row `unused`.
    pub fn spread(&self, mode: usize, rows: ArrayView2<f64>, unused: &Array1<f64>) -> Array2<f64> {
        let mut all = Array2::zeros((self.0[mode].len(), rows.ncols()));
        for (mut row, place) in all.outer_iter_mut().zip(&self.0[mode]) {
            row.assign(&place.map_or(unused.view(), |place| rows.row(place as usize)));
        }
        all
    }

    /// The indices of a mode that are in use.
    pub fn used(&self, mode: usize) -> Vec<usize> {
        let places = self.0[mode].iter().enumerate();
        places
            .filter_map(|(index, place)| place.map(|_| index))
            .collect()
    }

    pub fn of_mode(&self, mode: usize) -> &[Option<u32>] {
        &self.0[mode]
    }
}

impl Cells {
    pub fn of(seen: &Observations, standardiser: &Standardiser) -> Self {
        let (indexer, order) = (Indexer::new(seen.shape()), seen.shape().len());
        let pieces = seen.fold(
            <(Vec<u32>, Vec<f64>)>::default,
            |(indices, values), cell, value| {
                let mut rest = cell;
                for stride in &indexer.strides[..order - 1] {
                    indices.push((rest / stride) as u32);
                    rest %= stride;
                }
                indices.push(rest as u32);
                values.push(standardiser.forward(&indexer, cell, value));
            },
        );
        let count = standardiser.count;
        let (mut indices, mut values) =
            (Vec::with_capacity(count * order), Vec::with_capacity(count));
        for piece in pieces {
            indices.extend(piece.0);
            values.extend(piece.1);
        }

        Self::listed(seen.shape(), indices, values)
    }

    /// `indices` has those of each value in turn.
    pub(super) fn listed(shape: &[usize], mut indices: Vec<u32>, values: Vec<f64>) -> Self {
        let order = shape.len();
        let mut places: Vec<Vec<Option<u32>>> =
            shape.iter().map(|&size| vec![None; size]).collect();
        let mut sizes = vec![0; order];
        for (mode, (places, size)) in places.iter_mut().zip(&mut sizes).enumerate() {
            let column = indices[mode..].iter().step_by(order);
            column.for_each(|&index| places[index as usize] = Some(0));
            for place in places.iter_mut().flatten() {
                *place = *size as u32;
                *size += 1;
            }
            if *size < places.len() {
                let column = indices[mode..].iter_mut().step_by(order);
                column.for_each(|index| *index = places[*index as usize].unwrap_or(0));
            }
        }
        Self {
            indices,
            values,
            sizes,
            places: Places(places),
        }
    }

    pub(super) fn rows(&self) -> std::slice::ChunksExact<'_, u32> {
        self.indices.chunks_exact(self.sizes.len())
    }

    /// The observations at each index of a mode.
    pub(super) fn counts(&self, mode: usize) -> Vec<u32> {
        let mut counts = vec![0; self.sizes[mode]];
        self.rows().for_each(|row| counts[row[mode] as usize] += 1);
        counts
    }

    /// The values, less the shrunken mean of each of their indices in turn.
    pub(super) fn without_effects(&self) -> Vec<f64> {
        let mut values = self.values.clone();
        for (mode, &size) in self.sizes.iter().enumerate() {
            let (mut sums, counts) = (vec![0.0; size], self.counts(mode));
            let indices = || self.rows().map(|row| row[mode] as usize);
            indices()
                .zip(&values)
                .for_each(|(index, value)| sums[index] += value);
            for (index, value) in indices().zip(&mut values) {
                *value -= sums[index] / (f64::from(counts[index]) + ROWS_OF_AN_EFFECTS_PRIOR);
            }
        }
        values
    }

    /// About the fewest observations in which a model of this rank can be found.
    pub(super) fn threshold(&self, rank: usize) -> f64 {
        rank as f64
            * self
                .sizes
                .iter()
                .map(|&size| size as f64)
                .product::<f64>()
                .sqrt()
    }

    /// Samples about `least` observations or more, so that every index keeps about `enough`. Returns
    /// `None` if the sample would exceed this `share` of all the observations.
    pub(super) fn thinned(&self, least: f64, enough: usize, share: f64, seed: u64) -> Option<Self> {
        let least_chance = (least / self.values.len() as f64) as f32;
        let chances = |mode| {
            self.counts(mode)
                .iter()
                .map(|&count| enough as f32 / count as f32)
                .collect()
        };
        let chances: Vec<Vec<f32>> = (0..self.sizes.len()).map(chances).collect();
        let (mut random, mut indices, mut values) = (generator(seed, 0), Vec::new(), Vec::new());
        for (row, &value) in self.rows().zip(&self.values) {
            let row_chances = row
                .iter()
                .zip(&chances)
                .map(|(&index, of_mode)| of_mode[index as usize]);
            if random.random::<f32>() < row_chances.fold(least_chance, f32::max) {
                indices.extend(row);
                values.push(value);
            }
            if values.len() as f64 > share * self.values.len() as f64 {
                return None;
            }
        }
        Some(Self {
            indices,
            values,
            sizes: self.sizes.clone(),
            places: Places(Vec::new()),
        })
    }
}
