//! Turns a table with dates and blanks into one of finite numbers and labels, which every model can fit.
//!
//! A date becomes a number and some categories. A blank becomes its column's mean, and an indicator.
//! Any products come last.

use std::collections::{HashMap, HashSet};

use serde::{Deserialize, Serialize};

use super::calendar::Calendar;
use super::products::Products;
use super::{Encoder, Features, Tasks};
use crate::error::{Error, Result};

/// A numeric column that had blanks in training.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Blanks {
    name: String,
    mean: f64,
    /// A column has no indicator if it was all blank, or blank in the same rows as an earlier one.
    indicator: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Derivation {
    pub calendars: Vec<Calendar>,
    blanks: Vec<Blanks>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub products: Option<Products>,
}

impl Derivation {
    /// Also returns the derived table, unless it is the same.
    pub fn fit(table: &Tasks) -> Result<(Self, Option<Tasks>)> {
        let calendars = table
            .dates
            .iter()
            .map(Calendar::fit)
            .collect::<Result<_>>()?;
        let mut derivation = Self {
            calendars,
            ..Self::default()
        };
        let dated = derivation.with_calendars(table)?;
        let table = dated.as_ref().unwrap_or(table);
        let (mut sums, blanks, mut patterns) = (
            vec![0.0; table.features.ncols()],
            table.features.blanks(),
            HashSet::new(),
        );
        for row in 0..table.rows() {
            table.features.visit_row(row, |column, value| {
                sums[column] += if value.is_nan() { 0.0 } else { value }
            });
        }
        for ((name, sum), rows) in table.feature_names.iter().zip(sums).zip(&blanks) {
            let known = table.rows() - rows.len();
            derivation.blanks.extend((!rows.is_empty()).then(|| Blanks {
                name: name.clone(),
                mean: sum / known.max(1) as f64,
                indicator: (known > 0 && patterns.insert(rows)).then(|| format!("{name} (blank)")),
            }));
        }
        let filled =
            (!derivation.is_empty()).then(|| derivation.without_blanks(table, &HashMap::new()));
        filled.iter().try_for_each(Tasks::check_names)?;
        let Some(terms) = &table.terms else {
            return Ok((derivation, filled));
        };
        let table = filled.as_ref().unwrap_or(table);
        let is_date = |name: &str| table.dates.iter().any(|dates| dates.name == name);
        let products = Products::fit(table, terms, |name| {
            derivation.makes(name) && !is_date(name)
        })?;
        let multiplied = products.apply(table)?;
        derivation.products = Some(products);
        Ok((derivation, Some(multiplied)))
    }

    pub fn is_empty(&self) -> bool {
        self.calendars.is_empty() && self.blanks.is_empty() && self.products.is_none()
    }

    /// Whether it makes a column of this name, which a user's table then need not have.
    pub fn makes(&self, name: &str) -> bool {
        self.calendars.iter().any(|calendar| calendar.makes(name))
            || self
                .blanks
                .iter()
                .any(|blanks| blanks.indicator.as_deref() == Some(name))
    }

    /// The derived table of new rows, unless it is the same. The `encoder` has the mean of a column that
    /// had no blank in training.
    pub fn apply(
        &self,
        table: &Tasks,
        encoder: &Encoder,
        warnings: &mut Vec<String>,
    ) -> Result<Option<Tasks>> {
        let dated = self.with_calendars(table)?;
        let (table, blanks) = dated
            .as_ref()
            .map_or((table, table.features.blanks()), |dated| {
                (dated, dated.features.blanks())
            });
        if self.is_empty() && blanks.iter().all(Vec::is_empty) {
            return Ok(None);
        }
        let means = HashMap::from_iter(encoder.numeric.iter().zip(encoder.means.iter().copied()));
        for (name, rows) in table.feature_names.iter().zip(&blanks) {
            if !rows.is_empty()
                && means.contains_key(name)
                && self.blanks.iter().all(|blanks| blanks.name != *name)
            {
                let count = rows.len();
                warnings.push(format!("{name:?} is blank in {count} of the rows, and never was in training; it counts as its mean there"));
            }
        }
        let filled = self.without_blanks(table, &means);
        match &self.products {
            Some(products) => products.apply(&filled).map(Some),
            None => Ok(Some(filled)),
        }
    }

    fn with_calendars(&self, table: &Tasks) -> Result<Option<Tasks>> {
        if self.calendars.is_empty() {
            return Ok(None);
        }
        let read = |calendar: &Calendar| {
            let column = table
                .dates
                .iter()
                .chain(&table.categories)
                .find(|column| column.name == calendar.name);
            calendar.apply(column.ok_or_else(|| {
                Error::data(format!("the model needs the dates {:?}", calendar.name))
            })?)
        };
        let all = self
            .calendars
            .iter()
            .map(read)
            .collect::<Result<Vec<_>>>()?;
        let width = table.features.ncols();
        let shape = [table.rows(), width + all.len()];
        let mut dated = table.with_features(Features::from_rows(
            table.features.is_sparse(),
            shape,
            |row, put| {
                table.features.visit_row(row, &mut *put);
                (width..)
                    .zip(&all)
                    .for_each(|(column, dates)| put(column, dates.years[row]));
            },
        ));
        dated.dates.clear();
        for dates in all {
            dated
                .categories
                .retain(|column| column.name != dates.ordered.name);
            dated.feature_names.push(dates.ordered.name.clone());
            dated.categories.extend(dates.seasons);
            dated.groupings.extend(dates.grouping);
            dated.dates.push(dates.ordered);
        }
        Ok(Some(dated))
    }

    fn without_blanks(&self, table: &Tasks, means: &HashMap<&String, f64>) -> Tasks {
        let mean = |name| means.get(name).copied().unwrap_or(0.0);
        let mut fills = Vec::from_iter(table.feature_names.iter().map(mean));
        let (width, mut indicated) = (fills.len(), Vec::new());
        for blanks in &self.blanks {
            // The encoder reports a column that is absent.
            if let Some(column) = table
                .feature_names
                .iter()
                .position(|name| *name == blanks.name)
            {
                fills[column] = blanks.mean;
                indicated.extend(blanks.indicator.iter().map(|name| (column, name)));
            }
        }
        let shape = [table.rows(), width + indicated.len()];
        let mut filled = table.with_features(Features::from_rows(
            table.features.is_sparse(),
            shape,
            |row, put| {
                table.features.visit_row(row, |column, value| {
                    put(column, if value.is_nan() { fills[column] } else { value })
                });
                for (at, &(column, _)) in (width..).zip(&indicated) {
                    put(at, table.features.get(row, column).is_nan().into());
                }
            },
        ));
        filled
            .feature_names
            .extend(indicated.into_iter().map(|(_, name)| name.clone()));
        filled
    }
}
