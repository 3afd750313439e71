//! The spectral start of a Tucker or CP model from sparse observations.
//!
//! With `A` a mode's unfolding of the observations, clipped to one deviation, a factor starts as
//! the leading eigenvectors of `A A'` without its diagonal, which holds only squared noise. Random
//! and unclipped starts fail on large, sparse shapes.

use ndarray::{Array2, ArrayView1, Axis};
use rand_distr::{Distribution, StandardNormal};

use crate::backend::cpu::Cpu;
use crate::backend::{Backend, host};
use crate::data::{Indexer, Listed, generator};
use crate::error::Result;

const POWER_STEPS: usize = 30;
/// Further vectors speed the iteration, and make room for the negative eigenvalues.
const EXTRA_VECTORS: usize = 10;

/// A column of the unfolding, a row and a value.
type Entry = (usize, u32, f32);

fn off_diagonal_gram(columns: &[&[Entry]], size: usize) -> Array2<f64> {
    let mut half = Array2::zeros((size, size));
    for column in columns {
        for (at, &(_, row, value)) in column.iter().enumerate() {
            let mut sums = half.row_mut(row as usize);
            for &(_, other, entry) in &column[..at] {
                sums[other as usize] += f64::from(value) * f64::from(entry);
            }
        }
    }
    &half + &half.t()
}

/// Multiplies by that matrix without forming it. It takes a few `vectors` at a time, whose sums stay in registers.
fn times_off_diagonal_gram(columns: &[&[Entry]], vectors: &Array2<f64>) -> Array2<f64> {
    const LANES: usize = 8;
    let mut products = Array2::zeros(vectors.dim());
    let blocks = vectors.axis_chunks_iter(Axis(1), LANES);
    for (block, mut product) in blocks.zip(products.axis_chunks_iter_mut(Axis(1), LANES)) {
        let padded = |row: ArrayView1<f64>| {
            std::array::from_fn(|lane| row.get(lane).map_or(0.0, |&entry| entry as f32))
        };
        let rows: Vec<[f32; LANES]> = block.outer_iter().map(padded).collect();
        let mut out = vec![[0.0; LANES]; rows.len()];
        for column in columns {
            let sum = column.iter().fold([0.0; LANES], |sum, &(_, index, value)| {
                let row = rows[index as usize];
                std::array::from_fn(|lane| sum[lane] + value * row[lane])
            });
            for &(_, index, value) in *column {
                let (row, out) = (rows[index as usize], &mut out[index as usize]);
                *out =
                    std::array::from_fn(|lane| out[lane] + value * (sum[lane] - value * row[lane]));
            }
        }
        product
            .indexed_iter_mut()
            .for_each(|((row, lane), entry)| *entry = f64::from(out[row][lane]));
    }
    products
}

/// A factor whose entries have unit mean square.
pub(crate) fn factor(
    indexer: &Indexer,
    seen: &Listed,
    mode: usize,
    rank: usize,
    is_interrupted: &dyn Fn() -> bool,
) -> Result<Array2<f64>> {
    let size = indexer.shape[mode];
    let entry = |(&cell, value): (&usize, &f64)| {
        let index = indexer.index(cell, mode);
        (
            cell - index * indexer.strides[mode],
            index as u32,
            value.clamp(-1.0, 1.0) as f32,
        )
    };
    let mut entries: Vec<Entry> = seen.cells.iter().zip(&seen.values).map(entry).collect();
    entries.sort_by_key(|entry| entry.0);
    // A column with one entry adds only to the diagonal.
    let columns: Vec<_> = entries
        .chunk_by(|a, b| a.0 == b.0)
        .filter(|column| column.len() > 1)
        .collect();

    let width = size.min(rank + EXTRA_VECTORS);
    let steps = if width < size && !columns.is_empty() {
        POWER_STEPS
    } else {
        0
    };
    // Where columns are short, it is less work to form the matrix once than to pass over them each step.
    let pairs: usize = columns.iter().map(|column| column.len().pow(2)).sum();
    let is_formed =
        size.saturating_pow(2) <= 2 * entries.len() && pairs <= steps * width * entries.len();
    let formed = is_formed.then(|| off_diagonal_gram(&columns, size));
    let multiply = |vectors: &Array2<f64>| match &formed {
        Some(gram) => gram.dot(vectors),
        None => times_off_diagonal_gram(&columns, vectors),
    };
    let cpu = Cpu::<f64>::new();
    let orthonormal = |vectors: Array2<f64>| -> Result<Array2<f64>> {
        let svd = cpu.svd(vectors.t().iter().copied().collect(), [1, width, size])?;
        Ok(Array2::from_shape_vec((width, size), svd.right)
            .expect("the shape is the array's")
            .reversed_axes())
    };

    let mut random = generator(0, mode as u64);
    let mut vectors = orthonormal(Array2::from_shape_simple_fn((size, width), || {
        StandardNormal.sample(&mut random)
    }))?;
    for _ in 0..steps {
        if is_interrupted() {
            break;
        }
        vectors = orthonormal(multiply(&vectors))?;
    }
    let (_, leading) = host::eigenvectors(vectors.t().dot(&multiply(&vectors)));
    Ok(vectors.dot(&leading.slice_axis(Axis(0), (..rank).into()).t()) * (size as f64).sqrt())
}
