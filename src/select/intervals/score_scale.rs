//! The scale on which errors are scored: without skew, and in each column's deviations.

use crate::data::{Indexer, Moments, Observations, Standardiser, Transform};
use crate::model::completion::CompletionParams;
use crate::select::completion::DataProfile;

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
        self.least
            .max(1e-6 * self.mean)
            .max(f64::MIN_POSITIVE.sqrt())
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
    pub fn new(seen: &Observations, profile: &DataProfile, params: &CompletionParams) -> Self {
        let (indexer, mode) = (Indexer::new(seen.shape()), profile.columns.unit_mode());
        let mut moments = profile.columns.moments.clone();
        if mode.is_none() {
            moments = vec![Moments::total(moments)];
        }
        let mut least: Vec<f64> = moments.iter().map(Moments::mean).collect();
        seen.visit(0..seen.cell_count(), |cell, value| {
            let column = mode.map_or(0, |mode| indexer.index(cell, mode));
            least[column] = least[column].min(value);
        });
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
                least: least[at],
                mean: moments[at].mean(),
                unit: 1.0,
            };
            let unit =
                column.forward(column.mean + moments[at].deviation()) - column.forward(column.mean);
            column.unit = if unit.is_normal() { unit } else { 1.0 };
            column
        };
        Self {
            indexer,
            ordered_modes: profile.structure.ordered.clone(),
            column_mode: mode,
            columns: (0..moments.len()).map(column).collect(),
            standardiser: Standardiser::fit(seen, &params.preparation()),
            range: params.range(),
        }
    }

    #[inline]
    pub fn column(&self, cell: usize) -> &ColumnScale {
        &self.columns[self
            .column_mode
            .map_or(0, |mode| self.indexer.index(cell, mode))]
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
        let [low, high] = self.standardiser.range(&self.indexer, cell);
        let moved = self.column(cell).inverse(self.forward(cell, value) + step);
        let moved = moved
            .max(low)
            .min(high)
            .max(self.range[0])
            .min(self.range[1]);
        if step < 0.0 {
            moved.min(value)
        } else {
            moved.max(value)
        }
    }
}
