//! The range and moments of each feature, in two passes along the rows.

use ndarray::Array2;
use rayon::prelude::*;

/// Entries that are worth handing to another thread.
pub(super) const GRAIN: usize = 1 << 17;

#[derive(Clone, Copy)]
pub(super) struct Column {
    pub low: f64,
    pub high: f64,
    pub mean: f64,
    /// About the mean.
    pub squares: f64,
    /// Whether every value is `low` or `high`.
    pub two_valued: bool,
}

impl Column {
    pub fn all(features: &Array2<f64>, rows: &[usize]) -> Vec<Self> {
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
            |own, value| {
                (own.low, own.high) = (own.low.min(value), own.high.max(value));
                own.mean += value;
            },
            |own, other| {
                (own.low, own.high) = (own.low.min(other.low), own.high.max(other.high));
                own.mean += other.mean;
            },
        );
        for own in &mut columns {
            own.mean = (own.mean / rows.len().max(1) as f64)
                .min(own.high)
                .max(own.low);
        }
        pass(
            features,
            rows,
            columns,
            |own, value| {
                own.squares += (value - own.mean).powi(2);
                own.two_valued &= (value == own.low) | (value == own.high);
            },
            |own, other| {
                own.squares += other.squares;
                own.two_valued &= other.two_valued;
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
        let mut own = columns.clone();
        for &row in rows {
            own.iter_mut()
                .zip(features.row(row))
                .for_each(|(column, &value)| add(column, value));
        }
        own
    };
    let bands: Vec<_> = rows
        .par_chunks((GRAIN / columns.len().max(1)).max(256))
        .map(band)
        .collect();
    for band in bands {
        columns
            .iter_mut()
            .zip(&band)
            .for_each(|(own, other)| merge(own, other));
    }
    columns
}
