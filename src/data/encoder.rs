//! From a table's columns to rows of numbers: indicators, then centring and scaling.

use std::ops::Range;

use ndarray::Array2;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::columns::{Column, GRAIN};
use super::summary::ROUNDING;
use super::tasks::Tasks;
use super::{Csr, SparseEncoding, zeroed};
use crate::error::Result;
use crate::text::labels::Factor;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Encoder {
    pub numeric: Vec<String>,
    /// Each category's name and labels.
    pub categories: Vec<(String, Vec<String>)>,
    /// The mean of each numeric column.
    pub means: Vec<f64>,
    pub centres: Vec<f64>,
    pub scales: Vec<f64>,
    /// The numeric columns that have no codes for a missing value, and the codes that others had.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub as_given: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub codes: Vec<(String, f64)>,
}

impl Encoder {
    /// Learns from `rows` alone. `indicated` are the columns that become indicators.
    pub fn fit(table: &Tasks, rows: &[usize], indicated: &[&Factor], raw: bool) -> Self {
        let count = rows.len().max(1) as f64;
        let (mut centres, mut scales, mut categories) = (Vec::new(), Vec::new(), Vec::new());
        for Column {
            low,
            high,
            mean,
            squares,
            two_valued,
        } in Column::all(&table.features, rows)
        {
            // Dividing by two standard deviations puts a continuous feature on the scale of an indicator.
            let scale = if high > low && high - low <= ROUNDING * mean.abs() {
                // The column is constant up to rounding, which dividing by its spread would magnify.
                mean.abs()
            } else if two_valued {
                high - low
            } else {
                2.0 * (squares / count).sqrt()
            };
            centres.push(mean);
            scales.push(if scale > 0.0 { scale } else { 1.0 });
        }
        let means = centres.clone();
        for column in indicated {
            let mut counts = vec![0.0; column.levels.len()];
            rows.iter()
                .for_each(|&row| counts[column.code(row) as usize] += 1.0);
            let present = || {
                column
                    .levels
                    .iter()
                    .zip(&counts)
                    .filter(|(_, count)| **count > 0.0)
            };
            categories.push((
                column.name.clone(),
                present().map(|(level, _)| level.clone()).collect(),
            ));
            centres.extend(present().map(|(_, occurrences)| occurrences / count));
        }
        scales.resize(centres.len(), 1.0);
        if raw {
            centres.fill(0.0);
            scales.fill(1.0);
        }
        Self {
            numeric: table.feature_names.clone(),
            categories,
            means,
            centres,
            scales,
            as_given: table.as_given.clone(),
            codes: table.codes.clone(),
        }
    }

    pub fn width(&self) -> usize {
        self.centres.len()
    }

    pub fn names(&self) -> Vec<String> {
        let indicators = self
            .categories
            .iter()
            .flat_map(|(name, levels)| levels.iter().map(move |level| format!("{name}={level}")));
        self.numeric.iter().cloned().chain(indicators).collect()
    }

    /// Each category's indicators.
    pub(super) fn indicators(&self) -> impl Iterator<Item = (&str, Range<usize>)> {
        self.categories
            .iter()
            .scan(self.numeric.len(), |next, (name, levels)| {
                *next += levels.len();
                Some((name.as_str(), *next - levels.len()..*next))
            })
    }

    /// The indicator of each category's first level.
    pub fn references(&self) -> Vec<usize> {
        self.indicators().map(|(_, range)| range.start).collect()
    }

    /// The features that a column becomes.
    pub fn features_of(&self, column: &str) -> Option<Range<usize>> {
        let numeric = self.numeric.iter().position(|name| name == column);
        numeric
            .map(|at| at..at + 1)
            .or_else(|| Some(self.indicators().find(|(name, _)| *name == column)?.1))
    }

    /// Whether the fields agree with one another. Those of a damaged file may not.
    pub fn is_consistent(&self) -> bool {
        self.means.len() == self.numeric.len()
            && self.names().len() == self.width()
            && self.scales.len() == self.width()
            && self.scales.iter().all(|&scale| scale > 0.0)
    }

    /// The encoded rows, with `spare` more columns of zeros. A label not seen in training counts as
    /// the average one, and is noted in `warnings`.
    pub fn encode(
        &self,
        table: &Tasks,
        rows: &[usize],
        spare: usize,
        warnings: &mut Vec<String>,
    ) -> Result<Array2<f64>> {
        let Some(features) = table.features.dense() else {
            return Ok(self
                .encode_sparsely(table, rows, spare, warnings)?
                .to_dense());
        };
        let sources = table.locate(self.numeric.iter())?;
        let width = self.width() + spare;
        let mut values = zeroed(rows.len() * width);
        let lines = values.par_chunks_mut(width.max(1)).zip(rows);
        lines
            .with_min_len(GRAIN.div_ceil(width.max(1)))
            .for_each(|(out, &row)| {
                let (row, moments) = (features.row(row), self.centres.iter().zip(&self.scales));
                for ((out, &source), (centre, scale)) in out.iter_mut().zip(&sources).zip(moments) {
                    *out = (row[source] - centre) / scale;
                }
            });
        let mut encoded =
            Array2::from_shape_vec((rows.len(), width), values).expect("the shape is the array's");
        let mut first = sources.len();
        for (name, levels) in &self.categories {
            let column = table.labelled(name)?;
            let (place_of, mut unseen) = (column.places_in(levels), Vec::new());
            for (mut out, &row) in encoded.rows_mut().into_iter().zip(rows) {
                match place_of(row) {
                    Some(place) => (0..levels.len()).for_each(|level| {
                        out[first + level] = f64::from(level == place) - self.centres[first + level]
                    }),
                    None => unseen.push(row),
                }
            }
            warnings.extend(unseen_warning(column, &unseen));
            first += levels.len();
        }
        Ok(encoded)
    }

    /// As [`Self::encode`], with no entry for a zero or for another label's indicator.
    pub fn encode_sparsely(
        &self,
        table: &Tasks,
        rows: &[usize],
        spare: usize,
        warnings: &mut Vec<String>,
    ) -> Result<SparseEncoding> {
        let mut feature_of = vec![None; table.features.ncols()];
        for (feature, source) in table.locate(self.numeric.iter())?.into_iter().enumerate() {
            feature_of[source] = Some(feature);
        }
        let mut categories = Vec::new();
        for ((name, levels), (_, indicators)) in self.categories.iter().zip(self.indicators()) {
            let column = table.labelled(name)?;
            let place_of = column.places_in(levels);
            let unseen =
                Vec::from_iter(rows.iter().copied().filter(|&row| place_of(row).is_none()));
            warnings.extend(unseen_warning(column, &unseen));
            categories.push((place_of, indicators));
        }
        let entries = Csr::from_bands([rows.len(), self.width() + spare], |band, out| {
            for &row in &rows[band] {
                table.features.visit_row(row, |source, value| {
                    feature_of[source]
                        .into_iter()
                        .for_each(|at| out.push(at, value / self.scales[at]));
                });
                for (place_of, indicators) in &categories {
                    match place_of(row) {
                        Some(place) => out.push(indicators.start + place, 1.0),
                        None => indicators
                            .clone()
                            .for_each(|at| out.push(at, self.centres[at])),
                    }
                }
                out.end_row();
            }
        });
        let shifts = self
            .centres
            .iter()
            .zip(&self.scales)
            .map(|(centre, scale)| -centre / scale);
        Ok(SparseEncoding {
            entries,
            common: shifts.chain(std::iter::repeat_n(0.0, spare)).collect(),
        })
    }
}

fn unseen_warning(column: &Factor, rows: &[usize]) -> Option<String> {
    Some(format!(
        "{} rows have a {} that was not seen in training, such as {:?}; they count as an average one",
        rows.len(),
        column.name,
        column.label(*rows.first()?)
    ))
}
