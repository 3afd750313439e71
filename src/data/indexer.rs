//! Converts between a cell's number in C order and its index along each mode.

use ndarray::ArrayView2;
use rayon::prelude::*;

use super::format_shape;
use crate::error::{Error, Result};

#[derive(Clone, Debug)]
pub(crate) struct Indexer {
    pub shape: Vec<usize>,
    pub strides: Vec<usize>,
}

impl Indexer {
    pub fn new(shape: &[usize]) -> Self {
        let strides = (0..shape.len())
            .map(|mode| shape[mode + 1..].iter().product())
            .collect();
        Self {
            shape: shape.to_vec(),
            strides,
        }
    }

    /// As [`Self::new`], but fails if the cells are too many to number, as a sparse tensor's may be.
    pub fn checked(shape: &[usize]) -> Result<Self> {
        let cells = shape
            .iter()
            .try_fold(1usize, |cells, &size| cells.checked_mul(size.max(1)));
        if cells.is_none() || shape.iter().any(|&size| size > u32::MAX as usize) {
            return Err(Error::data(format!(
                "the shape {} is past the limits of 2^64 cells and 2^32 indices a mode",
                format_shape(shape)
            )));
        }
        Ok(Self::new(shape))
    }

    #[inline]
    pub fn index(&self, cell: usize, mode: usize) -> usize {
        cell / self.strides[mode] % self.shape[mode]
    }

    /// The cell's slice of `mode`. Without a mode, the whole tensor is slice 0.
    #[inline]
    pub fn slice(&self, cell: usize, mode: Option<usize>) -> usize {
        mode.map_or(0, |mode| self.index(cell, mode))
    }

    pub fn indices(&self, cell: usize) -> impl Iterator<Item = usize> {
        (0..self.shape.len()).map(move |mode| self.index(cell, mode))
    }

    /// For each index of each mode, how many of the `cells` have it.
    pub fn count_by_slice(&self, cells: impl IntoIterator<Item = usize>) -> Vec<Vec<usize>> {
        let mut counts: Vec<Vec<usize>> = self.shape.iter().map(|&size| vec![0; size]).collect();
        for cell in cells {
            for (index, counts) in self.indices(cell).zip(&mut counts) {
                counts[index] += 1;
            }
        }
        counts
    }

    /// The cell of each row of indices.
    pub fn cells(&self, indices: ArrayView2<usize>) -> Result<Vec<usize>> {
        let cell = |(row, index): (usize, ndarray::ArrayView1<usize>)| {
            if index.len() != self.shape.len()
                || index.iter().zip(&self.shape).any(|(at, size)| at >= size)
            {
                return Err(Error::data(format!(
                    "row {row} has the index {index}, which is outside the shape {}",
                    format_shape(&self.shape)
                )));
            }
            Ok(index
                .iter()
                .zip(&self.strides)
                .map(|(at, stride)| at * stride)
                .sum())
        };
        indices.rows().into_iter().enumerate().map(cell).collect()
    }
}

/// The fibres along one mode, each known by its first cell.
#[derive(Clone, Copy)]
pub(crate) struct Fibres {
    pub size: usize,
    pub stride: usize,
    cells: usize,
}

impl Fibres {
    pub fn of(shape: &[usize], mode: usize) -> Self {
        Self {
            size: shape[mode],
            stride: shape[mode + 1..].iter().product(),
            cells: shape.iter().product(),
        }
    }

    pub fn firsts(self) -> impl Iterator<Item = usize> {
        (0..self.cells)
            .step_by(self.size * self.stride)
            .flat_map(move |start| start..start + self.stride)
    }

    /// Visits the first cell of each in parallel, in pieces that depend on the shape alone.
    pub fn fold<A: Send>(
        self,
        start: impl Fn() -> A + Sync,
        visit: impl Fn(&mut A, usize) + Sync,
    ) -> Vec<A> {
        let (count, span) = (self.cells / self.size, self.size * self.stride);
        let pieces = (self.cells >> 17).clamp(1, 64).min(count);
        let piece = |piece: usize| {
            let mut total = start();
            for fibre in count * piece / pieces..count * (piece + 1) / pieces {
                visit(&mut total, fibre / self.stride * span + fibre % self.stride);
            }
            total
        };
        (0..pieces).into_par_iter().map(piece).collect()
    }

    pub fn cells(self, first: usize) -> impl DoubleEndedIterator<Item = usize> {
        (0..self.size).map(move |index| first + index * self.stride)
    }
}
