//! Tucker models: a small core times a factor for each mode.

mod als;
mod balance;
mod chunks;
pub(crate) mod hooi;
mod imputing;
pub(crate) mod start;

use ndarray::{Array2, ArrayD, ArrayView2, ArrayViewD};
use rayon::prelude::*;

pub(crate) use als::Als;
pub(crate) use chunks::Examples;
pub(crate) use imputing::Imputing;

use crate::backend::{Backend, Dense, Matrices};
use crate::data::{Indexer, Real, convert};
use crate::error::{Error, Result};

/// A core, and one factor for each of its modes. The tensor is the core multiplied along mode `n`
/// by factor `n`.
#[derive(Clone, Debug, PartialEq)]
pub struct Tucker<T> {
    pub(crate) core: ArrayD<T>,
    pub(crate) factors: Vec<Array2<T>>,
}

impl<T: Real> Tucker<T> {
    /// The core, whose shape is the ranks.
    pub fn core(&self) -> ArrayViewD<'_, T> {
        self.core.view()
    }

    /// Each factor, of its mode's size by its rank.
    pub fn factors(&self) -> Vec<ArrayView2<'_, T>> {
        self.factors.iter().map(|factor| factor.view()).collect()
    }

    pub(crate) fn shape(&self) -> Vec<usize> {
        self.factors.iter().map(|factor| factor.nrows()).collect()
    }

    /// The whole tensor, in C order.
    pub(crate) fn expand<B: Backend>(&self, backend: &B) -> Result<Vec<B::Real>> {
        backend.download(self.expand_on(backend))
    }

    pub(crate) fn expand_on<B: Backend>(&self, backend: &B) -> B::Array {
        let send = |values: Vec<T>| backend.upload(convert(values));
        let mut tensor = Dense::<B> {
            array: send(self.core.iter().copied().collect()),
            shape: self.core.shape().to_vec(),
        };
        for (mode, factor) in self.factors.iter().enumerate().rev() {
            tensor = tensor.multiply(
                backend,
                mode,
                Matrices::one(factor.nrows(), factor.ncols()),
                &send(factor.iter().copied().collect()),
            );
        }
        tensor.array
    }

    /// The entries at some cells, each by contracting the core one mode at a time.
    pub(crate) fn values_at(&self, cells: &[usize]) -> Vec<f64> {
        let indexer = Indexer::new(&self.shape());
        let core: Vec<f64> = self.core.iter().map(|entry| entry.wide()).collect();
        let value = |partial: &mut Vec<f64>, &cell: &usize| {
            partial.clone_from(&core);
            for (factor, index) in self.factors.iter().zip(indexer.indices(cell)) {
                let (row, rest) = (factor.row(index), partial.len() / factor.ncols());
                let (first, others) = partial.split_at_mut(rest);
                first.iter_mut().for_each(|entry| *entry *= row[0].wide());
                for (slab, weight) in others.chunks(rest).zip(row.iter().skip(1)) {
                    first
                        .iter_mut()
                        .zip(slab)
                        .for_each(|(entry, other)| *entry += weight.wide() * other);
                }
                partial.truncate(rest);
            }
            partial[0]
        };
        cells.par_iter().map_init(Vec::new, value).collect()
    }

    /// `1/2 (|core|^2 + sum |factor|^2)`.
    pub(crate) fn penalty(&self) -> f64 {
        self.core
            .iter()
            .chain(self.factors.iter().flatten())
            .map(|entry| entry.wide().powi(2) / 2.0)
            .sum()
    }
}

impl Tucker<f64> {
    pub(crate) fn read<B: Backend>(
        backend: &B,
        core: &Dense<B>,
        factors: &[B::Array],
    ) -> Result<Self> {
        const SHAPED: &str = "the shape is the array's";
        let wanted: Vec<_> = [&core.array].into_iter().chain(factors).collect();
        let mut read = backend.read(&wanted)?.into_iter().map(convert);
        let factor = |(entries, &rank): (Vec<f64>, &usize)| {
            Array2::from_shape_vec((entries.len() / rank, rank), entries).expect(SHAPED)
        };
        Ok(Self {
            core: ArrayD::from_shape_vec(core.shape.clone(), read.next().unwrap_or_default())
                .expect(SHAPED),
            factors: read.zip(&core.shape).map(factor).collect(),
        })
    }
}

pub(crate) fn check_ranks(
    ranks: &[usize],
    shape: &[usize],
    name: impl Fn(usize) -> String,
) -> Result<()> {
    let wrong = |allowed: String| Err(Error::argument("ranks", format!("{ranks:?}"), allowed));
    if ranks.len() != shape.len() {
        return wrong(format!("{} numbers, one for each mode", shape.len()));
    }
    match (0..shape.len()).find(|&mode| !(1..=shape[mode]).contains(&ranks[mode])) {
        Some(mode) => wrong(format!("from 1 to {} for {}", shape[mode], name(mode))),
        None => Ok(()),
    }
}

/// Equal ranks, as far as the modes allow, in rising steps: the candidates for validation. They
/// stop before the model has as many numbers as there are observations.
pub(crate) fn rank_ladder(shape: &[usize], observations: usize) -> Vec<Vec<usize>> {
    const LARGEST_CORE: usize = 2000;
    let mut ladder: Vec<Vec<usize>> = Vec::new();
    for rank in [1, 2, 3, 4, 5, 6, 8, 10, 12, 16, 24, 32] {
        let ranks: Vec<usize> = shape.iter().map(|&size| size.min(rank)).collect();
        let core = ranks
            .iter()
            .fold(1usize, |core, &rank| core.saturating_mul(rank));
        let numbers = core.saturating_add(
            ranks
                .iter()
                .zip(shape)
                .map(|(rank, size)| rank * size)
                .sum(),
        );
        if rank == 1
            || (core <= LARGEST_CORE && numbers < observations && ladder.last() != Some(&ranks))
        {
            ladder.push(ranks);
        }
    }
    ladder
}
