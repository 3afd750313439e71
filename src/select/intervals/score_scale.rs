//! The scale on which errors are scored: without skew, and in each column's deviations.

use crate::data::{Indexer, Standardiser, Transform};
use crate::model::completion::CompletionParams;
use crate::select::completion::{DataProfile, Target};

/// One column's transform, softened so that it is defined for any fill.
pub(super) struct ColumnScale {
    transform: Option<Transform>,
    pub least: f64,
    pub mean: f64,
    unit: f64,
}

impl ColumnScale {
    /// Below this, the logarithm gives way to a straight line.
    fn knee(&self) -> f64 {
        let tiny = f64::max(1e-6 * self.mean, f64::MIN_POSITIVE.sqrt());
        self.least.max(tiny)
    }

    fn forward(&self, value: f64) -> f64 {
        let transformed = match self.transform {
            None => value - self.mean,
            Some(Transform::Sqrt) => value.abs().sqrt().copysign(value),
            Some(Transform::Log) => (value / self.knee()).asinh(),
            Some(Transform::Log1p) => value.asinh(),
        };
        transformed / self.unit
    }

    fn inverse(&self, score: f64) -> f64 {
        let value = score * self.unit;
        match self.transform {
            None => value + self.mean,
            Some(Transform::Sqrt) => value * value.abs(),
            Some(Transform::Log) => value.sinh() * self.knee(),
            Some(Transform::Log1p) => value.sinh(),
        }
    }
}

pub(super) struct ScoreScale {
    pub indexer: Indexer,
    pub ordered_modes: Vec<usize>,
    column_mode: Option<usize>,
    columns: Vec<ColumnScale>,
    /// These two hold the bounds of the fills.
    standardiser: Standardiser,
    range: [f64; 2],
}

impl ScoreScale {
    pub fn new(target: Target, profile: &DataProfile, params: &CompletionParams) -> Self {
        let (seen, mode) = (target.seen, profile.columns.unit_mode());
        let moments = target.summary.by_slice(mode);
        // The fit's transforms serve if they are by these columns. Otherwise the mildest that suit the data do.
        let transforms = match params.transforms.len() {
            1 => Some(&params.transforms),
            2.. if params.scale_by == mode => Some(&params.transforms),
            _ => profile.transforms.first(),
        };
        let column = |at: usize| {
            let found = transforms.and_then(|set| *set.get(if set.len() == 1 { 0 } else { at })?);
            let mut column = ColumnScale {
                transform: params.transform.or(found),
                least: moments[at].least(),
                mean: moments[at].mean(),
                unit: 1.0,
            };
            let unit =
                column.forward(column.mean + moments[at].deviation()) - column.forward(column.mean);
            column.unit = if unit.is_normal() { unit } else { 1.0 };
            column
        };
        Self {
            indexer: Indexer::new(seen.shape()),
            ordered_modes: profile.structure.ordered.clone(),
            column_mode: mode,
            columns: (0..moments.len()).map(column).collect(),
            standardiser: Standardiser::fit(seen, &params.preparation()),
            range: params.range(),
        }
    }

    #[inline]
    pub fn column(&self, cell: usize) -> &ColumnScale {
        &self.columns[self.indexer.slice(cell, self.column_mode)]
    }

    #[inline]
    pub fn forward(&self, cell: usize, value: f64) -> f64 {
        self.column(cell).forward(value)
    }

    /// The signed step from one value of a cell to another.
    pub fn distance(&self, cell: usize, from: f64, to: f64) -> f64 {
        self.forward(cell, to) - self.forward(cell, from)
    }

    /// A value moved by `step` on this scale, as far as the bounds allow.
    pub fn moved(&self, cell: usize, value: f64, step: f64) -> f64 {
        let moved = self.column(cell).inverse(self.forward(cell, value) + step);
        let [low, high] = self.standardiser.range(&self.indexer, cell);
        let [least, most] = self.range;
        let moved = moved.max(low).min(high).max(least).min(most);
        match step < 0.0 {
            true => moved.min(value),
            false => moved.max(value),
        }
    }
}
