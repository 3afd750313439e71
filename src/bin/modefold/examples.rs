//! Converts a table to the library's examples, for `fit`, `predict` and `adapt`.

use std::collections::HashSet;

use anyhow::{Result, bail};
use modefold::internal::trusted;
use modefold::{Loss, Model, Tasks};
use ndarray::{Array2, aview1};

use crate::files::table::Table;

/// A column, and the name that the model knows it by.
pub type Named = (usize, String);

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub enum Missing {
    /// Take the blank as information
    #[default]
    Learn,
    /// Leave the row out
    Drop,
    /// Put in the column's mean
    Mean,
}

/// The role of each column in the model.
#[derive(Default)]
pub struct Columns {
    pub tasks: Vec<Named>,
    pub numeric: Vec<Named>,
    pub categories: Vec<Named>,
    pub dates: Vec<Named>,
    pub targets: Vec<Named>,
    pub weight: Option<usize>,
    pub exposure: Option<Named>,
    pub trials: Option<Named>,
    /// The features, if some are products.
    pub terms: Option<Vec<String>>,
    pub group: Option<Named>,
    pub folds: Option<Vec<usize>>,
    /// The columns in which no number is a code for a missing value, or wild.
    pub real: Vec<Named>,
    /// Why a column is left out, or is not read as it may seem to be.
    pub warnings: Vec<String>,
}

/// The numeric features of a table, in which NaN is a blank.
pub struct Features {
    columns: Vec<Vec<f64>>,
    /// The rows that `--missing drop` did not remove.
    pub rows: Vec<usize>,
}

/// A cell, or the empty text if it stands for a missing value.
pub fn known(table: &Table, row: usize, column: usize) -> &str {
    if table.is_missing(row, column) {
        ""
    } else {
        table.cell(row, column)
    }
}

impl Columns {
    /// The columns that a model needs, found by name, and those of its targets that are there.
    pub fn of_model(table: &Table, model: &Model) -> Result<Self> {
        let find = |names: Vec<&str>| {
            names
                .into_iter()
                .map(|name| Ok((table.column(name)?, name.to_owned())))
                .collect::<Result<Vec<_>>>()
        };
        let present = |name: &str| {
            table
                .find(name)
                .map(|column| Some((column?, name.to_owned())))
                .transpose()
        };
        let trials = model.trials_column().and_then(present).transpose()?;
        // Successes mean nothing without their trials.
        let is_readable = trials.is_some() || model.trials_column().is_none();
        let targets = model
            .targets()
            .into_iter()
            .filter(|_| is_readable)
            .filter_map(present);
        Ok(Self {
            tasks: find(model.task_columns())?,
            numeric: find(model.numeric_columns())?,
            categories: find(model.category_columns())?,
            dates: find(model.date_columns())?,
            exposure: find(model.exposure_column().into_iter().collect())?.pop(),
            trials,
            targets: targets.collect::<Result<_>>()?,
            ..Self::default()
        })
    }

    /// Fails if a regression target is text, and suggests a classification loss.
    pub fn check_targets(&self, table: &Table, loss: Loss) -> Result<()> {
        for &(column, ref name) in self.targets.iter().filter(|_| !loss.is_classifier()) {
            if !table.is_numeric(column)
                && table.with_stray_words(column).is_none()
                && table.about_amounts(column).is_none()
            {
                let present = (0..table.rows()).filter(|&row| !table.is_missing(row, column));
                let classes = present
                    .map(|row| table.cell(row, column))
                    .collect::<HashSet<_>>()
                    .len();
                let suited = if classes > 2 {
                    Loss::Multinomial
                } else {
                    Loss::Logistic
                };
                let cause = table
                    .numbers(column)
                    .err()
                    .map_or(String::new(), |error| format!("{error}. "));
                bail!(
                    "{cause}The target {name:?} is text with {classes} classes; pass --loss {suited}"
                );
            }
        }
        Ok(())
    }

    /// Reads the features. Under `mean`, a blank or a stray word is replaced from `means`, or else by the mean of its column.
    pub fn features(
        &self,
        table: &Table,
        missing: Missing,
        means: Option<&[f64]>,
    ) -> Result<Features> {
        let mut columns = Vec::new();
        for (at, &(column, _)) in self.numeric.iter().enumerate() {
            let mut values = table.measurements(column)?.0;
            if missing == Missing::Mean {
                let is_real = self.real.iter().any(|real| real.0 == column);
                let mean = means.map_or_else(
                    || {
                        let usable = if is_real {
                            values.clone()
                        } else {
                            trusted(&values)
                        };
                        let known = || usable.iter().filter(|value| !value.is_nan());
                        known().sum::<f64>() / known().count().max(1) as f64
                    },
                    |means| means[at],
                );
                values
                    .iter_mut()
                    .filter(|value| value.is_nan())
                    .for_each(|value| *value = mean);
            }
            columns.push(values);
        }
        let has_blank = |row: usize| {
            self.numeric
                .iter()
                .chain(&self.dates)
                .any(|column| table.is_missing(row, column.0))
                || self
                    .categories
                    .iter()
                    .any(|column| table.cell(row, column.0).is_empty())
        };
        Ok(Features {
            columns,
            rows: (0..table.rows())
                .filter(|&row| missing != Missing::Drop || !has_blank(row))
                .collect(),
        })
    }

    /// Warnings about task labels, categories and numbers that may be mistyped.
    pub fn label_warnings(&self, table: &Table) -> Result<Vec<String>> {
        let mut warnings = self.warnings.clone();
        for (column, _) in self.tasks.iter().chain(&self.categories) {
            warnings.extend(table.label_column(*column, None)?.warning());
        }
        for (column, _) in self.numeric.iter().chain(&self.targets) {
            warnings.extend(
                table
                    .with_stray_words(*column)
                    .and_then(|text| text.word_warning()),
            );
        }
        Ok(warnings)
    }

    pub fn examples(
        &self,
        table: &Table,
        features: &Features,
        rows: &[usize],
        loss: Loss,
    ) -> Result<Tasks> {
        let numbers = Array2::from_shape_fn((rows.len(), self.numeric.len()), |(at, column)| {
            features.columns[column][rows[at]]
        });
        let mut examples =
            Tasks::new(numbers.view()).feature_names(self.numeric.iter().map(|(_, name)| name));
        let cells = |column: usize| rows.iter().map(move |&row| table.cell(row, column));
        let picked = |column: usize| {
            table
                .measurements(column)
                .map(|(values, _)| rows.iter().map(|&row| values[row]).collect::<Vec<f64>>())
        };
        let checked = |column: usize, rule: &str, holds: fn(f64) -> bool| {
            let values = picked(column)?;
            match values.iter().position(|&value| !holds(value)) {
                Some(at) => bail!("{}: {rule}", table.place(rows[at], column)),
                None => Ok(values),
            }
        };
        for (_, name) in &self.real {
            examples = examples.real(name);
        }
        for (column, name) in &self.tasks {
            drop(table.labels(*column)?);
            examples = examples.task(name, cells(*column));
        }
        for (column, name) in &self.categories {
            examples = examples.category(name, cells(*column));
        }
        for (column, name) in &self.dates {
            examples = examples.date(name, rows.iter().map(|&row| known(table, row, *column)));
        }
        for &(column, ref name) in &self.targets {
            // Classes stay as typed, unless they are numbers of which one has two spellings.
            let respelled = || {
                let typed: HashSet<&str> = rows
                    .iter()
                    .filter(|&&row| !table.is_missing(row, column))
                    .map(|&row| table.cell(row, column))
                    .collect();
                typed.len() > 2 && table.is_numeric(column)
            };
            examples = match !loss.is_classifier() || self.trials.is_some() || respelled() {
                true if loss == Loss::Poisson => {
                    let counts = checked(column, "a count must be 0 or more", |count| {
                        count >= 0.0 || count.is_nan()
                    })?;
                    examples.target(name, aview1(&counts))
                }
                true => examples.target(name, aview1(&picked(column)?)),
                false => examples.classes(name, rows.iter().map(|&row| known(table, row, column))),
            };
        }
        if let Some(column) = self.weight {
            let weights = checked(column, "a weight must be a number, 0 or more", |weight| {
                weight >= 0.0
            })?;
            examples = examples.weights(aview1(&weights));
        }
        if let Some((column, name)) = &self.exposure {
            let exposures = checked(
                *column,
                "an exposure must be a number above 0",
                |exposure| exposure > 0.0,
            )?;
            examples = examples.exposure(name, aview1(&exposures));
        }
        if let Some((column, name)) = &self.trials {
            let trials = picked(*column)?;
            for (target, _) in &self.targets {
                for ((&row, &trials), successes) in rows.iter().zip(&trials).zip(picked(*target)?) {
                    let is_count = |count: f64| count >= 0.0 && count.fract() == 0.0;
                    if !(successes.is_nan()
                        || (is_count(successes) && is_count(trials - successes)))
                    {
                        let (place, trials) = (table.place(row, *target), table.cell(row, *column));
                        bail!(
                            "{place}: successes must be a whole number from 0 to the row's {name:?}, which is {trials:?}"
                        );
                    }
                }
            }
            examples = examples.trials(name, aview1(&trials));
        }
        if let Some(terms) = &self.terms {
            examples = examples.terms(terms);
        }
        if let Some((column, name)) = &self.group {
            examples = examples.group(name, cells(*column));
        }
        if let Some(folds) = &self.folds {
            examples = examples.folds(&rows.iter().map(|&row| folds[row]).collect::<Vec<_>>());
        }
        Ok(examples)
    }
}

impl Features {
    pub fn warning(&self, table: &Table) -> Option<String> {
        let dropped = table.rows() - self.rows.len();
        (dropped > 0).then(|| format!("{dropped} rows with a blank feature were left out"))
    }
}
