//! A table's rows on the backend, in chunks of equal length, and what a model of them provides.

use super::form::Form;
use crate::backend::{Backend, CellPull, Entrywise, Matrices, Minors, Sparse};
use crate::data::{Sealed, convert};
use crate::error::Result;
use crate::model::completion::places::read_in_parts;

/// The most entries in any one array of a chunk. On the CPU, a chunk should stay in cache.
const CPU_CHUNK_LEN: usize = 1 << 18;
const GPU_CHUNK_LEN: usize = 1 << 22;
/// With fewer rows the CPU would take other kernels, and a row's rounding would depend on its batch.
const FEWEST_ROWS: usize = 16;

/// Arrays are `[variables, rows]`.
pub(super) struct Chunk<B: Backend> {
    /// 0 where nothing was observed.
    pub values: B::Array,
    /// 1 where something was observed.
    pub mask: B::Array,
    /// 1 for a row that has any observation.
    pub present: B::Array,
    /// Only a full covariance needs them.
    pub holes: Option<Holes<B>>,
}

/// The missing entries of each row, as a system.
pub(super) struct Holes<B: Backend> {
    pub minors: Minors<B>,
    /// These map a whole array to the systems' rows, and back.
    pub gather: Sparse<B>,
    pub scatter: Sparse<B>,
    /// For each entry of a whole array, its row of the systems.
    rows: Vec<Option<u32>>,
}

impl<B: Backend> Holes<B> {
    fn new(
        backend: &B,
        [variables, len]: [usize; 2],
        is_missing: impl Fn(usize, usize) -> bool,
    ) -> Self {
        let (mut orders, mut members, mut places) = (Vec::new(), Vec::new(), Vec::new());
        let mut rows = vec![None; variables * len];
        for row in 0..len {
            let before = members.len();
            for variable in (0..variables).filter(|&variable| is_missing(variable, row)) {
                rows[variable * len + row] = Some(members.len() as u32);
                members.push(variable as u32);
                places.push(variable * len + row);
            }
            orders.push(members.len() - before);
        }
        Self {
            minors: Minors::new(backend, variables, orders, members),
            gather: Sparse::picking(backend, places.len(), |at| Some(places[at])),
            scatter: Sparse::picking(backend, rows.len(), |at| Some(rows[at]? as usize)),
            rows,
        }
    }

    /// Maps the systems' matrices to a whole array of their diagonals.
    pub fn diagonals(&self, backend: &B) -> Sparse<B> {
        let diagonals: Vec<usize> = self.minors.systems.diagonals().collect();
        Sparse::picking(backend, self.rows.len(), |at| {
            Some(diagonals[self.rows[at]? as usize])
        })
    }
}

pub(super) struct Chunks<B: Backend> {
    pub all: Vec<Chunk<B>>,
    pub variables: usize,
    /// The rows of each chunk, padding included, and of the table.
    pub len: usize,
    rows: usize,
    /// For each variable, the number of its observations and the sum of their squares.
    pub counts: Vec<f64>,
    pub squares: Vec<f64>,
}

/// `[variables, rows]`.
#[derive(Default)]
pub(crate) struct Inferred<A = Vec<f64>> {
    pub means: A,
    /// They are empty unless they were asked for.
    pub variances: A,
}

pub(super) trait RowModel<B: Backend>: Send {
    /// Takes one step of EM. Returns the negative log-likelihood per observation before the step.
    fn sweep(&mut self, backend: &B, chunks: &Chunks<B>, lambda: f64) -> Result<f64>;
    /// One chunk's means, and if `in_full` its variances.
    fn infer(&mut self, backend: &B, chunk: &Chunk<B>, in_full: bool) -> Inferred<B::Array>;
    fn read(&self, backend: &B) -> Result<Form>;
}

impl<B: Backend> Chunks<B> {
    /// `values` are `[variables, rows]`, with NaN. `rank` is that of a covariance that is not full.
    pub fn new(backend: &B, values: &[f64], variables: usize, rank: Option<usize>) -> Self {
        let rows = values.len() / variables;
        let (mut missing, mut counts, mut squares) = (vec![0_usize; rows], Vec::new(), Vec::new());
        for values in values.chunks(rows) {
            let pairs = missing.iter_mut().zip(values);
            pairs.for_each(|(missing, value)| *missing += usize::from(value.is_nan()));
            let observed = || values.iter().filter(|value| !value.is_nan());
            counts.push(observed().count() as f64);
            squares.push(observed().map(|value| value * value).sum());
        }
        let entries: usize = missing
            .iter()
            .map(|&gaps| rank.unwrap_or(gaps).pow(2))
            .sum();
        let chunk_len = if B::READS_WAIT {
            GPU_CHUNK_LEN
        } else {
            CPU_CHUNK_LEN
        };
        let most = chunk_len.min(backend.slab_len() / 2);
        let len = rows
            .div_ceil(entries.max(values.len()).div_ceil(most))
            .max(FEWEST_ROWS);

        let chunk = |first: usize| {
            let value = |variable: usize, row: usize| {
                (first + row < rows).then(|| values[variable * rows + first + row])
            };
            let entry = |variable, row| Sealed::of(value(variable, row).unwrap_or(f64::NAN));
            let line = |variable| (0..len).map(move |row| entry(variable, row));
            let gappy = backend.upload((0..variables).flat_map(line).collect());
            let [mut values, mut mask] = [(); 2].map(|()| backend.zeros(variables * len));
            backend.entrywise(
                Entrywise::FitCells(CellPull::IMPOSING),
                &mut values,
                &[&gappy],
                None,
            );
            backend.entrywise(Entrywise::Observed, &mut mask, &[&gappy], None);
            let has_any = |row: usize| {
                missing
                    .get(first + row)
                    .is_some_and(|&gaps| gaps < variables)
            };
            let is_missing = |variable, row| value(variable, row).is_some_and(f64::is_nan);
            Chunk {
                values,
                mask,
                present: backend.upload_wide((0..len).map(has_any).map(f64::from).collect()),
                holes: rank
                    .is_none()
                    .then(|| Holes::new(backend, [variables, len], is_missing)),
            }
        };
        Self {
            all: (0..rows).step_by(len).map(chunk).collect(),
            variables,
            len,
            rows,
            counts,
            squares,
        }
    }

    pub fn matrix(&self) -> Matrices {
        Matrices::one(self.variables, self.len)
    }

    pub fn observations(&self) -> f64 {
        self.counts.iter().sum()
    }

    pub fn means_at(
        &self,
        backend: &B,
        model: &mut dyn RowModel<B>,
        places: &[usize],
    ) -> Result<Vec<f64>> {
        let locate = |place: usize| {
            let (variable, row) = (place / self.rows, place % self.rows);
            (row / self.len, variable * self.len + row % self.len)
        };
        read_in_parts(places, locate, |chunk, within| {
            let means = model.infer(backend, &self.all[chunk], false).means;
            backend.read_at(&means, within).map(convert)
        })
    }

    pub fn infer(
        &self,
        backend: &B,
        model: &mut dyn RowModel<B>,
        in_full: bool,
    ) -> Result<Inferred> {
        let mut whole = <Inferred>::default();
        for (chunk, first) in self.all.iter().zip((0..).step_by(self.len)) {
            let (inferred, len) = (
                model.infer(backend, chunk, in_full),
                self.len.min(self.rows - first),
            );
            let [means, variances] = backend.read_all([&inferred.means, &inferred.variances])?;
            for (whole, part) in [(&mut whole.means, means), (&mut whole.variances, variances)] {
                whole.resize(part.len() / self.len * self.rows, 0.0);
                for (whole, part) in whole.chunks_mut(self.rows).zip(part.chunks(self.len)) {
                    whole[first..][..len].copy_from_slice(&part[..len]);
                }
            }
        }
        Ok(whole)
    }
}
