//! A backend's memory: its arrays, their transfers, and the plans of packed matrices.
//!
//! The operands of the passes need no more than this, so they lie below the `Backend` that runs them.

use ndarray::{ArrayView2, ArrayViewMut2, Zip};
use rayon::prelude::*;

use super::Matrices;
use crate::data::{Floats, Real, Sealed, convert, zeroed};
use crate::error::Result;

pub(crate) trait Storage: Sized + Send + 'static {
    type Real: Real;
    type Array: Send + Sync + 'static;
    type Indices: Send + Sync + 'static;
    /// The state that an eigendecomposition keeps between calls.
    type Sweeps: Send;
    /// The division of a batch of systems among threads or workgroups.
    type SystemsPlan: Send;

    /// Whether a read stalls the device, so that a solver should make one an iteration.
    const READS_WAIT: bool;

    /// Up to `most` backends that share this one's arrays, and gain by working side by side.
    fn split(self, most: usize) -> Vec<Self>;
    /// The most elements that are contiguous on the device: a power of two.
    fn slab_len(&self) -> usize;
    fn zeros(&self, len: usize) -> Self::Array;
    fn upload(&self, values: Vec<Self::Real>) -> Self::Array;
    fn upload_indices(&self, indices: Vec<u32>) -> Self::Indices;
    /// Overwrites the start of a small array.
    fn write(&self, array: &mut Self::Array, values: &[f64]);
    /// Waits for all earlier passes and copies the arrays back, in one transfer.
    fn read(&self, arrays: &[&Self::Array]) -> Result<Vec<Vec<Self::Real>>>;
    /// Reads only these entries.
    fn read_at(&self, array: &Self::Array, places: &[usize]) -> Result<Vec<Self::Real>>;
    fn write_at(&self, array: &mut Self::Array, places: &[usize], values: &[Self::Real]);
    /// Reads an array that is needed no longer.
    fn download(&self, array: Self::Array) -> Result<Vec<Self::Real>>;

    fn plan_sweeps(&self, groups: &[Group]) -> Self::Sweeps;
    fn plan_systems(&self, list: &[System]) -> Self::SystemsPlan;

    fn send(&self, values: Floats) -> Self::Array {
        self.upload(values.into_vec())
    }

    fn fetch(&self, array: Self::Array) -> Result<Floats> {
        self.download(array).map(Floats::from_vec)
    }

    fn upload_wide(&self, values: Vec<f64>) -> Self::Array {
        self.upload(convert(values))
    }

    /// Converts a large matrix on all threads.
    fn upload_view(&self, matrix: ArrayView2<f64>) -> Self::Array {
        let mut values = zeroed(matrix.len());
        let out =
            ArrayViewMut2::from_shape(matrix.dim(), &mut values).expect("the shape is the array's");
        Zip::from(out)
            .and(matrix)
            .into_par_iter()
            .with_min_len(1 << 16)
            .for_each(|(out, &value)| *out = Sealed::of(value));
        self.upload(values)
    }

    fn read_wide(&self, array: &Self::Array) -> Result<Vec<f64>> {
        Ok(convert(self.read(&[array])?.remove(0)))
    }

    fn read_all<const N: usize>(&self, arrays: [&Self::Array; N]) -> Result<[Vec<f64>; N]> {
        let mut read = self.read(&arrays)?.into_iter();
        Ok(arrays.map(|_| convert(read.next().expect("each array was read"))))
    }
}

/// `count` matrices of order `n`, and their place in the workspace of an eigendecomposition.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Group {
    pub count: usize,
    pub n: usize,
    pub offset: usize,
    pub stride: usize,
    pub value_offset: usize,
}

impl Group {
    pub fn matrices(&self) -> Matrices {
        Matrices {
            offset: self.offset,
            shape: [self.count, self.n, self.n],
            strides: [self.stride, self.n, 1],
        }
    }

    pub fn value_range(&self) -> std::ops::Range<usize> {
        self.value_offset..self.value_offset + self.count * self.n
    }
}

/// Where one system lies. Its matrix is `[order, order]`, and it has `order` rows of any vector.
#[derive(Clone, Copy, Debug)]
pub(crate) struct System {
    pub order: usize,
    pub first_entry: usize,
    pub first_row: usize,
}
