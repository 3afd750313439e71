//! The exact spline through a few gaps. Only they and their neighbours have equations, so its iterations
//! cost as much as the gaps do, and the rest of the tensor stays on the host.

use crate::backend::{Backend, Entrywise, Laplacian, LinearSystem, Sparse};
use crate::data::{Floats, Sealed};
use crate::error::Result;
use crate::model::completion::{CompletionPath, Estimate};
use crate::solver::{Limits, Operator, Run};

/// Marks a cell that is in no equation.
const APART: u32 = u32::MAX;
/// The share of the cells up to which a table of their neighbours beats a pass over the whole grid. On a
/// GPU the table would otherwise be a larger upload than the tensor.
const FEW_ON_A_CPU: f64 = 1.0 / 4.0;
const FEW_ON_A_GPU: f64 = 1.0 / 16.0;

/// The missing cells and their neighbours.
pub(super) struct Rows {
    of_cell: Vec<u32>,
    cells: Vec<u32>,
}

impl Rows {
    /// `means` are NaN in the gaps. The first cell has a row in any case, so that no array is empty.
    pub fn if_few<B: Backend>(laplacian: &Laplacian, means: &[B::Real]) -> Option<Self> {
        let share = if B::READS_WAIT {
            FEW_ON_A_GPU
        } else {
            FEW_ON_A_CPU
        };
        let most = (share * means.len() as f64) as usize;
        let (mut is_listed, mut cells) = (vec![false; means.len()], Vec::new());
        let gaps = (0..means.len()).filter(|&cell| means[cell].wide().is_nan());
        let around = |cell| laplacian.neighbours(cell).map(|near| near.0).chain([cell]);
        for cell in gaps.flat_map(around).chain([0]) {
            if !std::mem::replace(&mut is_listed[cell], true) {
                cells.push(cell as u32);
            }
            if cells.len() > most {
                return None;
            }
        }
        cells.sort_unstable();
        let mut of_cell = vec![APART; means.len()];
        for (&cell, row) in cells.iter().zip(0..) {
            of_cell[cell as usize] = row;
        }
        Some(Self { of_cell, cells })
    }

    fn of(&self, cell: usize) -> Option<usize> {
        Some(self.of_cell[cell])
            .filter(|&row| row != APART)
            .map(|row| row as usize)
    }
}

pub(super) struct FewGaps<B: Backend> {
    backend: B,
    laplacian: Laplacian,
    start: Vec<B::Real>,
    rows: Rows,
    bending: Bending<B>,
    system: LinearSystem<B>,
}

struct Bending<B: Backend> {
    /// `L`, between the rows.
    matrix: Sparse<B>,
    tension: f64,
    /// Absent if they are all 1.
    volumes: Option<B::Array>,
    /// 0 for a cell that is known.
    inverse_diagonal: B::Array,
    spare: B::Array,
}

impl<B: Backend> Bending<B> {
    /// `V L` times the spare array.
    fn weigh(&self, backend: &B, out: &mut B::Array) {
        backend.sparse_product(&self.matrix, 0.0, &self.spare, out);
        if let Some(volumes) = &self.volumes {
            backend.entrywise(Entrywise::Multiply, out, &[volumes], None);
        }
    }
}

impl<B: Backend> Operator<B> for Bending<B> {
    fn multiply(&mut self, backend: &B, direction: &B::Array, out: &mut B::Array) {
        backend.sparse_product(&self.matrix, self.tension, direction, &mut self.spare);
        self.weigh(backend, out);
    }

    fn precondition(&mut self, _: &B, _: &B::Array, _: &mut B::Array) -> Option<&B::Array> {
        Some(&self.inverse_diagonal)
    }
}

/// `L values` at one cell.
fn bend_at<T: Sealed>(laplacian: &Laplacian, values: &[T], cell: usize) -> f64 {
    let term = |(near, weight): (usize, f64)| weight * (values[cell].wide() - values[near].wide());
    laplacian.neighbours(cell).map(term).sum()
}

impl<B: Backend> FewGaps<B> {
    pub fn new(
        backend: B,
        laplacian: Laplacian,
        tension: f64,
        rows: Rows,
        mut start: Vec<B::Real>,
    ) -> Self {
        let cells = || rows.cells.iter().map(|&cell| cell as usize);
        let diagonals = |cell: usize| {
            let [volume, diagonal] = laplacian.diagonals(cell, tension);
            let is_unknown = start[cell].wide().is_nan() && diagonal > 0.0;
            (
                volume,
                if is_unknown {
                    1.0 / (volume * diagonal)
                } else {
                    0.0
                },
            )
        };
        let (volumes, inverse_diagonal) = cells().map(diagonals).unzip();
        laplacian.interpolate(&mut start);
        let bent =
            cells().map(|cell| bend_at(&laplacian, &start, cell) + tension * start[cell].wide());
        let matrix = Sparse::new(
            &backend,
            [rows.cells.len(), laplacian.width()],
            |row, out| {
                let (mut centre, neighbours) =
                    (0.0, laplacian.neighbours(rows.cells[row] as usize));
                for (out, (near, weight)) in out[1..].iter_mut().zip(neighbours) {
                    centre += weight;
                    *out = rows.of(near).map_or(*out, |other| (other as u32, -weight));
                }
                out[0] = (row as u32, centre);
            },
        );
        let mut bending = Bending {
            matrix,
            tension,
            volumes: (!laplacian.is_even()).then(|| backend.upload_wide(volumes)),
            inverse_diagonal: backend.upload_wide(inverse_diagonal),
            spare: backend.upload_wide(bent.collect()),
        };
        // The start matches the observations, so the right-hand side is only the penalty's gradient.
        let mut system = LinearSystem::new(&backend, rows.cells.len());
        bending.weigh(&backend, &mut system.residual);
        system.start(&backend, &mut bending);
        Self {
            backend,
            laplacian,
            start,
            rows,
            bending,
            system,
        }
    }
}

impl<B: Backend> CompletionPath for FewGaps<B> {
    fn solve(&mut self, _: f64, limits: &Limits) -> Result<Run> {
        self.system.run(&self.backend, limits, &mut self.bending)
    }

    fn values_at(&mut self, cells: &[usize]) -> Result<Vec<f64>> {
        let rows: Vec<usize> = cells
            .iter()
            .filter_map(|&cell| self.rows.of(cell))
            .collect();
        let mut corrections = self
            .backend
            .read_at(&self.system.solution, &rows)?
            .into_iter();
        let value = |&cell: &usize| {
            let correction = self.rows.of(cell).and_then(|_| corrections.next());
            self.start[cell].wide() - correction.map_or(0.0, Sealed::wide)
        };
        Ok(cells.iter().map(value).collect())
    }

    fn finish(self: Box<Self>) -> Result<Estimate> {
        let (corrections, mut values) = (self.backend.download(self.system.solution)?, self.start);
        for (&cell, correction) in self.rows.cells.iter().zip(corrections) {
            values[cell as usize] += -correction;
        }
        let is_even = self.laplacian.is_even();
        let energy = |cell: usize| {
            let bend = bend_at(&self.laplacian, &values, cell);
            let volume = if is_even {
                1.0
            } else {
                self.laplacian.diagonals(cell, 0.0)[0]
            };
            volume * bend * (bend + self.bending.tension * values[cell].wide()) / 2.0
        };
        Ok(Estimate {
            penalty: (0..values.len()).map(energy).sum(),
            values: Floats::from_vec(values),
            ranks: Vec::new(),
        })
    }
}
