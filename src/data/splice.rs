//! Rows of a table with one feature taken from another row, which show what that feature does.

use super::{Features, Tasks};
use crate::text::labels::Factor;

/// A `row` whose feature `column` is that of the `donor`. Numbers count first, then categories, then dates.
#[derive(Clone, Copy)]
pub(crate) struct Splice {
    pub row: usize,
    pub column: usize,
    pub donor: usize,
}

impl Tasks {
    /// A table with a row for each of the `splices`, and no targets.
    pub(crate) fn spliced(&self, splices: &[Splice]) -> Self {
        let width = self.features.ncols();
        let features = Features::from_rows(
            self.features.is_sparse(),
            [splices.len(), width],
            |at, put| {
                let Splice { row, column, donor } = splices[at];
                self.features.visit_row(row, |other, value| {
                    if other < column {
                        put(other, value)
                    }
                });
                if column < width {
                    put(column, self.features.get(donor, column));
                    self.features.visit_row(row, |other, value| {
                        if other > column {
                            put(other, value)
                        }
                    });
                }
            },
        );
        let pick = |(factor, column): (&Factor, usize)| {
            factor.select(splices.iter().map(|splice| {
                if splice.column == column {
                    splice.donor
                } else {
                    splice.row
                }
            }))
        };
        let rows = || splices.iter().map(|splice| splice.row);
        Self {
            categories: self.categories.iter().zip(width..).map(pick).collect(),
            dates: self
                .dates
                .iter()
                .zip(width + self.categories.len()..)
                .map(pick)
                .collect(),
            tasks: self
                .tasks
                .iter()
                .map(|column| column.select(rows()))
                .collect(),
            exposure: (self.exposure.as_ref())
                .map(|(name, values)| (name.clone(), rows().map(|row| values[row]).collect())),
            ..Self::of(features, self.feature_names.clone())
        }
    }
}
