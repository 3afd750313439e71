//! The spectral start of a Tucker or CP model from sparse observations.
//!
//! With `A` a mode's unfolding of the observations, clipped to one deviation, a factor starts as
//! the leading eigenvectors of `A A'` without its diagonal, which holds only squared noise. Random
//! and unclipped starts fail on large, sparse shapes.

use ndarray::{Array2, Axis};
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
    let multiply = |vectors: &Array2<f64>| {
        if let Some(gram) = &formed {
            return gram.dot(vectors);
        }
        let vectors = vectors.as_standard_layout();
        let rows = vectors.as_slice().expect("the layout is standard");
        let mut out = vec![0.0; size * width];
        let mut sum = vec![0.0; width];
        for column in &columns {
            sum.fill(0.0);
            for &(_, index, value) in *column {
                sum.iter_mut()
                    .zip(&rows[index as usize * width..])
                    .for_each(|(sum, entry)| *sum += f64::from(value) * entry);
            }
            for &(_, index, value) in *column {
                let (start, value) = (index as usize * width, f64::from(value));
                out[start..]
                    .iter_mut()
                    .zip(sum.iter().zip(&rows[start..]))
                    .for_each(|(out, (sum, entry))| *out += value * (sum - value * entry));
            }
        }
        Array2::from_shape_vec((size, width), out).expect("the shape is the array's")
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
