//! Refuses a table of examples whose columns disagree, or whose numbers no model could fit.

use super::summary::{SMALLEST, TOO_SMALL};
use super::tasks::{Target, Tasks};
use crate::error::{Error, Result};

impl Tasks {
    pub(super) fn check_names(&self) -> Result<()> {
        let labelled = self
            .tasks
            .iter()
            .chain(&self.categories)
            .map(|column| &column.name);
        let mut names = Vec::from_iter(labelled.chain(&self.feature_names).map(String::as_str));
        names.extend(self.targets.iter().map(Target::name));
        names.sort_unstable();
        match names.windows(2).find(|pair| pair[0] == pair[1]) {
            Some(pair) => Err(Error::data(format!("two columns are named {:?}", pair[0]))),
            None => Ok(()),
        }
    }

    pub(crate) fn check(&self) -> Result<()> {
        let labelled = self
            .tasks
            .iter()
            .chain(&self.categories)
            .chain(&self.dates)
            .chain(&self.group)
            .map(|column| (column.name.as_str(), column.rows()));
        let mut lengths = labelled
            .chain(
                self.targets
                    .iter()
                    .map(|target| (target.name(), target.len())),
            )
            .chain(
                self.weights
                    .iter()
                    .map(|weights| ("weights", weights.len())),
            )
            .chain(
                self.exposure
                    .iter()
                    .chain(&self.trials)
                    .map(|(name, values)| (name.as_str(), values.len())),
            );
        if let Some((name, len)) = lengths.find(|&(_, len)| len != self.rows()) {
            return Err(Error::data(format!(
                "the column {name:?} has {len} rows, and the features have {}",
                self.rows()
            )));
        }
        if self.feature_names.len() != self.features.ncols() {
            return Err(Error::data(format!(
                "there are {} names for {} features",
                self.feature_names.len(),
                self.features.ncols()
            )));
        }
        self.check_names()?;
        self.check_sizes()
    }

    pub(super) fn check_sizes(&self) -> Result<()> {
        let wrong = |row: usize, name: &str, value: f64, rule: &str| {
            Err(Error::data(format!(
                "row {row} of {name:?} is {value:e}, and must be {rule}"
            )))
        };
        let mut sizes = vec![0.0f64; self.features.ncols()];
        for row in 0..self.rows() {
            let mut too_large = None;
            self.features.visit_row(row, |column, value| {
                sizes[column] = sizes[column].max(value.abs());
                too_large = too_large.or((value.abs() > 1e140).then_some((column, value)));
            });
            if let Some((column, value)) = too_large {
                return wrong(
                    row,
                    &self.feature_names[column],
                    value,
                    "a finite number, or blank",
                );
            }
        }
        let check_size = |name: &str, values: &mut dyn Iterator<Item = &f64>| {
            let largest = values.fold(0.0, |largest: f64, value| largest.max(value.abs()));
            match largest > 0.0 && largest < SMALLEST {
                true => Err(Error::data(format!(
                    "{name:?} is at most {largest:e}, and {TOO_SMALL}"
                ))),
                false => Ok(()),
            }
        };
        for (name, size) in self.feature_names.iter().zip(&sizes) {
            check_size(name, &mut [size].into_iter())?;
        }
        for target in &self.targets {
            let Target::Numbers(name, values) = target else {
                continue;
            };
            check_size(name, &mut values.iter())?;
            if let Some(row) = values.iter().position(|value| value.abs() > 1e140) {
                return wrong(row, name, values[row], "finite or blank");
            }
        }
        if let Some((name, values)) = &self.exposure
            && let Some(row) = values
                .iter()
                .position(|value| !(1e-100..1e100).contains(value))
        {
            return wrong(row, name, values[row], "a number above 0, as an exposure");
        }
        match (0..self.rows())
            .find(|&row| !(self.weight(row).is_finite() && self.weight(row) >= 0.0))
        {
            Some(row) => wrong(row, "weights", self.weight(row), "0 or more"),
            None => Ok(()),
        }
    }
}
