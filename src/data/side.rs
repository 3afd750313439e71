//! Features of the labels of one mode, as numbers that a model can follow.

use ndarray::{Array2, Axis, s};
use serde::{Deserialize, Serialize};

use super::{Derivation, Encoder, Tasks};
use crate::error::Result;

/// One table's features for some labels, which need not be a tensor's.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct SideFeatures {
    pub derivation: Derivation,
    pub encoder: Encoder,
    pub labels: Vec<String>,
    /// Labels by encoded features, which are centred.
    #[serde(skip)]
    pub rows: Array2<f64>,
}

/// Such features, with the row of each index of a mode that has one.
#[derive(Clone, Debug)]
pub(crate) struct PlacedSide {
    pub features: SideFeatures,
    pub rows: Vec<Option<usize>>,
    /// Whether they were asked for, and not only found among a table's columns.
    pub is_named: bool,
    pub warnings: Vec<String>,
}

impl SideFeatures {
    /// The `table` has a row for each label.
    pub fn fit(table: &Tasks, labels: Vec<String>, warnings: &mut Vec<String>) -> Result<Self> {
        table.check()?;
        let (screened, about_codes) = table.screened(None).unzip();
        warnings.extend(about_codes.into_iter().flatten());
        let table = screened.as_ref().unwrap_or(table);
        let (derivation, derived) = Derivation::fit(table)?;
        let (table, all) = (
            derived.as_ref().unwrap_or(table),
            Vec::from_iter(0..labels.len()),
        );
        let encoder = Encoder::fit(table, &all, &Vec::from_iter(&table.categories), false);
        let what = || {
            format!(
                "a table of {} side features for {} labels",
                encoder.width(),
                all.len()
            )
        };
        crate::memory::admit_bytes(what, 32.0 * (encoder.width() * all.len()) as f64)?;
        Ok(Self {
            rows: encoder.encode(table, &all, 0, warnings)?,
            derivation,
            encoder,
            labels,
        })
    }

    /// Encodes another table of the same columns as the first was.
    pub fn encode(&self, table: &Tasks, warnings: &mut Vec<String>) -> Result<Array2<f64>> {
        table.check()?;
        let (screened, about_codes) = table.screened(Some(&self.encoder)).unzip();
        warnings.extend(about_codes.into_iter().flatten());
        let table = screened.as_ref().unwrap_or(table);
        let derived = self.derivation.apply(table, &self.encoder, warnings)?;
        let table = derived.as_ref().unwrap_or(table);
        self.encoder
            .encode(table, &Vec::from_iter(0..table.rows()), 0, warnings)
    }

    /// The names of the columns that it needs.
    pub fn columns(&self) -> Vec<&str> {
        let (encoder, derivation) = (&self.encoder, &self.derivation);
        let dates = derivation.calendars.iter().map(|calendar| &calendar.name);
        let names = encoder
            .numeric
            .iter()
            .chain(encoder.categories.iter().map(|category| &category.0));
        names
            .filter(|name| !derivation.makes(name))
            .chain(dates)
            .map(String::as_str)
            .collect()
    }

    pub fn is_consistent(&self) -> bool {
        self.encoder.is_consistent()
            && self.derivation.products.is_none()
            && self.rows.dim() == (self.labels.len(), self.encoder.width())
    }

    /// The features of these `rows`. An index without one is like the average label.
    pub fn at(&self, rows: impl ExactSizeIterator<Item = Option<usize>>) -> Array2<f64> {
        let mut features = Array2::zeros((rows.len(), self.rows.len_of(Axis(1))));
        for (index, row) in rows.enumerate() {
            row.into_iter().for_each(|row| {
                features
                    .slice_mut(s![index, ..])
                    .assign(&self.rows.row(row))
            });
        }
        features
    }
}
