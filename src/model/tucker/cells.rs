//! Tucker completion, which never forms the dense tensor unless it is asked for.

use ndarray::Array2;
use rayon::prelude::*;

use super::{Als, Examples, Tucker, start};
use crate::backend::{Backend, Engine, on_engine};
use crate::data::{Floats, Indexer, Loss, Observations, Standardiser, spell};
use crate::error::Result;
use crate::model::completion::{Finished, Path};
use crate::solver::{Limits, Run};

pub(crate) fn open_cells(
    engine: &Engine,
    seen: &Observations,
    standardiser: &Standardiser,
    ranks: &[usize],
) -> Result<Box<dyn Path>> {
    let (shape, indexer) = (seen.shape(), Indexer::new(seen.shape()));
    let rows: f64 = shape
        .iter()
        .zip(ranks)
        .map(|(&size, &rank)| size as f64 * (rank as f64 + 10.0).powi(2))
        .sum();
    let numbers = 8.0 * ranks.iter().map(|&rank| rank as f64).product::<f64>()
        + rows
        + (standardiser.count * (shape.len() + 2).pow(2)) as f64;
    engine.admit(
        || {
            format!(
                "a Tucker model of {} with ranks {}",
                spell(shape),
                spell(ranks)
            )
        },
        numbers,
        numbers,
    )?;

    let mut listed = seen.list(Some);
    listed
        .values
        .iter_mut()
        .zip(&listed.cells)
        .for_each(|(value, &cell)| *value = standardiser.forward(&indexer, cell, *value));
    // Indices without observations get rows of zeros, so the fit leaves them out.
    let used: Vec<Vec<usize>> = (0..shape.len())
        .map(|mode| seen.used_indices(mode, ranks[mode]))
        .collect();
    let compact = Indexer::new(&used.iter().map(Vec::len).collect::<Vec<_>>());
    if compact.shape != shape {
        listed.cells.par_iter_mut().for_each(|cell| {
            let place = |((index, used), stride): ((usize, &Vec<usize>), &usize)| {
                stride * used.partition_point(|&other| other < index)
            };
            *cell = indexer
                .indices(*cell)
                .zip(&used)
                .zip(&compact.strides)
                .map(place)
                .sum();
        });
    }
    let factors = (0..shape.len())
        .into_par_iter()
        .map(|mode| start::factor(&compact, &listed, mode, ranks[mode]))
        .collect::<Result<Vec<_>>>()?;
    let indices = (0..shape.len())
        .map(|mode| {
            listed
                .cells
                .iter()
                .map(|&cell| compact.index(cell, mode) as u32)
                .collect()
        })
        .collect();
    drop(listed.cells);
    let examples = Examples {
        indices,
        targets: listed.values,
        weights: vec![0.5],
        features: Vec::new(),
    };
    Ok(on_engine!(engine, |backend| Box::new(Fit {
        als: Als::new(&backend, &examples, &factors, Loss::Squared, false),
        backend,
        used,
        shape: indexer.shape
    })))
}

struct Fit<B: Backend> {
    backend: B,
    als: Als<B>,
    used: Vec<Vec<usize>>,
    shape: Vec<usize>,
}

impl<B: Backend> Fit<B> {
    fn model(&self) -> Result<Tucker<f64>> {
        let mut model = self.als.model(&self.backend)?;
        for ((factor, used), &size) in model.factors.iter_mut().zip(&self.used).zip(&self.shape) {
            let compact = std::mem::replace(factor, Array2::zeros((size, factor.ncols())));
            used.iter()
                .zip(compact.rows())
                .for_each(|(&index, row)| factor.row_mut(index).assign(&row));
        }
        Ok(model)
    }
}

impl<B: Backend> Path for Fit<B> {
    fn solve(&mut self, lambda: f64, limits: &Limits) -> Result<Run> {
        self.als.run(&self.backend, lambda, limits)
    }

    fn values_at(&self, cells: &[usize]) -> Result<Vec<f64>> {
        Ok(self.model()?.values_at(cells))
    }

    fn factors(&self) -> Option<Result<Tucker<f64>>> {
        Some(self.model())
    }

    fn finish(self: Box<Self>) -> Result<Finished> {
        let model = self.model()?;
        Ok(Finished {
            estimate: Floats::from_vec(model.expand(&self.backend)?),
            penalty: model.penalty(),
            ranks: model.core.shape().to_vec(),
        })
    }
}
