//! What an imputer keeps of a column, to read that column of new rows alike.

use ndarray::Array2;
use serde::{Deserialize, Serialize};

use super::input::{Field, Wide};
use super::tensor::Arranged;
use crate::data::{Encoding, Screen};
use crate::error::{Error, Result};
use crate::text::strings::quoted;

/// It stands for a cell that is no gap and tells nothing, such as a label that is new.
const UNKNOWN: f64 = f64::MIN;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Imputed {
    pub encoding: Encoding,
    /// The index of its first variable.
    pub first: usize,
    /// Without one, every number is data.
    pub screen: Option<Screen>,
    /// The labels, if the column's numbers are their indices.
    pub labels: Option<Vec<String>>,
}

impl Imputed {
    /// A column that is the variable `first`.
    pub fn real(first: usize) -> Self {
        Self {
            encoding: Encoding::Real,
            first,
            screen: None,
            labels: None,
        }
    }

    /// With a blank for each label that is too rare to have an indicator.
    pub fn without_rare_labels(mut self) -> Self {
        if let (Encoding::Indicators(common), Some(labels)) = (&self.encoding, &mut self.labels) {
            let rare = labels
                .iter_mut()
                .enumerate()
                .filter(|label| !common.contains(&(label.0 as f64)));
            rare.for_each(|(_, label)| label.clear());
        }
        self
    }

    /// Whether each fill is one of the labels. That of a damaged file may not be.
    pub fn is_consistent(&self) -> bool {
        let fills = match &self.encoding {
            Encoding::Omitted(fill) => fill.as_slice(),
            Encoding::Indicators(values) => values,
            _ => return self.labels.is_none(),
        };
        self.labels
            .as_ref()
            .is_none_or(|labels| fills.iter().all(|&fill| (fill as usize) < labels.len()))
    }

    pub fn is_gap(&self, value: f64) -> bool {
        value.is_nan()
            || self
                .screen
                .as_ref()
                .is_some_and(|screen| screen.is_code(value))
    }

    /// The value, or NaN if it tells nothing.
    pub fn trusted(&self, value: f64) -> f64 {
        let is_wild = self
            .screen
            .as_ref()
            .is_some_and(|screen| screen.is_wild(value));
        if value == UNKNOWN || is_wild || self.is_gap(value) {
            f64::NAN
        } else {
            value
        }
    }
}

impl Arranged {
    pub fn imputed(&self) -> Vec<Imputed> {
        let columns = self.reading.columns.iter().zip(&self.variables.columns);
        let imputed = columns.map(|(values, modelled)| {
            // Names and the like are no part of the model, and so stay out of its file.
            let is_used = modelled.encoding != Encoding::Omitted(None);
            Imputed {
                encoding: modelled.encoding.clone(),
                first: modelled.first,
                screen: values
                    .screen
                    .clone()
                    .filter(|_| is_used && values.known_count() > 0),
                labels: (values.labels.as_ref())
                    .map(|labels| if is_used { labels.clone() } else { Vec::new() }),
            }
        });
        imputed.collect()
    }

    /// The variables, as `[rows, variables]`.
    pub fn matrix(&self) -> Array2<f64> {
        Array2::from_shape_fn(self.shape(), |(row, at)| self.variables.values[at][row])
    }
}

impl Wide<'_> {
    /// The table as numbers, in which a label is its index among those of the fitted `columns`.
    pub(crate) fn numbered(&self, columns: &[Imputed]) -> Result<Array2<f64>> {
        let rows = self.fields.first().map_or(0, Field::len);
        if self.fields.len() != columns.len() || self.fields.iter().any(|field| field.len() != rows)
        {
            return Err(Error::data(format!(
                "the table must have the {} fitted columns, with equally many rows",
                columns.len()
            )));
        }
        let mut numbers = Array2::zeros((rows, columns.len()));
        for ((field, column), mut numbers) in
            self.fields.iter().zip(columns).zip(numbers.columns_mut())
        {
            let values = match (field, &column.labels) {
                (Field::Numbers(_, values) | Field::Moments(_, values), None) => values.clone(),
                (Field::Moments(..), Some(_)) => {
                    return Err(Error::data(format!(
                        "column {} has times, and the fitted one had labels",
                        quoted(field.name())
                    )));
                }
                (_, labels) => field.with_labels(|given| {
                    let (texts, places) = (
                        &given.spellings.texts,
                        labels
                            .as_ref()
                            .map(|labels| given.spellings.places_in(labels)),
                    );
                    let number = |&at: &u32| match &places {
                        _ if texts[at as usize].is_empty() => f64::NAN,
                        Some(places) => places[at as usize].map_or(UNKNOWN, |place| place as f64),
                        None => given.mark.parse(&texts[at as usize]).unwrap_or(UNKNOWN),
                    };
                    given.spellings.rows.iter().map(number).collect()
                }),
            };
            numbers.assign(&ndarray::aview1(&values));
        }
        Ok(numbers)
    }
}
