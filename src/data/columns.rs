//! The range and moments of each feature, in two passes along the rows.

use ndarray::Array2;
use rayon::prelude::*;

use super::Features;

/// The fewest entries that are worth handing to another thread.
pub(super) const GRAIN: usize = 1 << 17;

#[derive(Clone, Copy)]
pub(super) struct Column {
    pub low: f64,
    pub high: f64,
    pub mean: f64,
    /// The sum of squared deviations from the mean.
    pub squares: f64,
    /// Whether every value is `low` or `high`.
    pub two_valued: bool,
}

impl Column {
    pub fn all(features: &Features, rows: &[usize]) -> Vec<Self> {
        match features.dense() {
            Some(matrix) => Self::of_dense(matrix, rows),
            None => features
                .nonzeros(rows)
                .iter()
                .map(|values| Self::with_zeros(values, rows.len()))
                .collect(),
        }
    }

    /// The column of `count` rows that are zero but for these.
    fn with_zeros(nonzeros: &[f64], count: usize) -> Self {
        let zeros = count - nonzeros.len();
        let values = || nonzeros.iter().copied().chain((zeros > 0).then_some(0.0));
        let (low, high) = (
            values().fold(f64::INFINITY, f64::min),
            values().fold(f64::NEG_INFINITY, f64::max),
        );
        let mean = nonzeros.iter().sum::<f64>() / count.max(1) as f64;
        let squares: f64 = nonzeros.iter().map(|value| (value - mean).powi(2)).sum();
        Self {
            low,
            high,
            mean,
            squares: squares + zeros as f64 * mean * mean,
            two_valued: values().all(|value| value == low || value == high),
        }
    }

    fn of_dense(features: &Array2<f64>, rows: &[usize]) -> Vec<Self> {
        let blank = Self {
            low: f64::INFINITY,
            high: f64::NEG_INFINITY,
            mean: 0.0,
            squares: 0.0,
            two_valued: true,
        };
        let mut columns = pass(
            features,
            rows,
            vec![blank; features.ncols()],
            |column, value| {
                (column.low, column.high) = (column.low.min(value), column.high.max(value));
                column.mean += value;
            },
            |column, other| {
                (column.low, column.high) =
                    (column.low.min(other.low), column.high.max(other.high));
                column.mean += other.mean;
            },
        );
        for column in &mut columns {
            column.mean = (column.mean / rows.len().max(1) as f64)
                .min(column.high)
                .max(column.low);
        }
        pass(
            features,
            rows,
            columns,
            |column, value| {
                column.squares += (value - column.mean).powi(2);
                column.two_valued &= (value == column.low) | (value == column.high);
            },
            |column, other| {
                column.squares += other.squares;
                column.two_valued &= other.two_valued;
            },
        )
    }
}

/// Each band of rows is added to a copy of `columns`, and the copies are merged in order.
fn pass(
    features: &Array2<f64>,
    rows: &[usize],
    mut columns: Vec<Column>,
    add: impl Fn(&mut Column, f64) + Sync,
    merge: impl Fn(&mut Column, &Column),
) -> Vec<Column> {
    let band = |rows: &[usize]| {
        let mut partial = columns.clone();
        for &row in rows {
            partial
                .iter_mut()
                .zip(features.row(row))
                .for_each(|(column, &value)| add(column, value));
        }
        partial
    };
    let bands: Vec<_> = rows
        .par_chunks((GRAIN / columns.len().max(1)).max(256))
        .map(band)
        .collect();
    for band in bands {
        columns
            .iter_mut()
            .zip(&band)
            .for_each(|(column, other)| merge(column, other));
    }
    columns
}
