//! Converts a table to the library's examples, for `fit`, `predict` and `adapt`.

use std::collections::HashSet;

use anyhow::{Result, bail};
use modefold::internal::trusted;
use modefold::{Loss, Model, Tasks};
use ndarray::{Array2, aview1};

use crate::files::table::Table;

/// A column, and the name that the model knows it by.
pub type Named = (usize, String);

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Missing {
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
    pub targets: Vec<Named>,
    pub weight: Option<usize>,
    pub exposure: Option<Named>,
    pub group: Option<Named>,
    pub folds: Option<Vec<usize>>,
    /// The columns in which no number is a code for a missing value, or wild.
    pub real: Vec<Named>,
    /// The names of the columns that are left out, since their labels seldom repeat.
    pub identifiers: Vec<String>,
}

/// The numeric features of a table, with blanks replaced by column means.
pub struct Features {
    columns: Vec<Vec<f64>>,
    /// The rows that `--missing drop` did not remove.
    pub rows: Vec<usize>,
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
        let targets = model.targets().into_iter().filter_map(|name| {
            table
                .find(name)
                .map(|column| Some((column?, name.to_owned())))
                .transpose()
        });
        Ok(Self {
            tasks: find(model.task_columns())?,
            numeric: find(model.numeric_columns())?,
            categories: find(model.category_columns())?,
            exposure: find(model.exposure_column().into_iter().collect())?.pop(),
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

    /// Reads the features. A blank or a stray word is replaced from `means`, or else by the mean of its column.
    pub fn features(
        &self,
        table: &Table,
        missing: Option<Missing>,
        means: Option<&[f64]>,
    ) -> Result<Features> {
        let (mut columns, mut is_kept) = (Vec::new(), vec![true; table.rows()]);
        let mut blank = |row: usize, column: usize| match missing {
            None => bail!(
                "{}: a feature is blank; fill it in, or pass --missing drop or --missing mean",
                table.place(row, column)
            ),
            Some(policy) => {
                is_kept[row] &= policy == Missing::Mean;
                Ok(())
            }
        };
        for (at, &(column, _)) in self.numeric.iter().enumerate() {
            let mut values = table.measurements(column)?.0;
            let is_real = self.real.iter().any(|real| real.0 == column);
            let usable = if is_real || means.is_some() {
                values.clone()
            } else {
                trusted(&values)
            };
            let known = || usable.iter().filter(|value| !value.is_nan());
            let mean = means.map_or_else(
                || known().sum::<f64>() / known().count().max(1) as f64,
                |means| means[at],
            );
            for (row, value) in values
                .iter_mut()
                .enumerate()
                .filter(|(_, value)| value.is_nan())
            {
                if table.is_missing(row, column) {
                    blank(row, column)?;
                }
                *value = mean;
            }
            columns.push(values);
        }
        // Under `mean`, a blank category is a label of its own.
        for &(column, _) in &self.categories {
            (0..table.rows())
                .filter(|&row| table.cell(row, column).is_empty())
                .try_for_each(|row| blank(row, column))?;
        }
        Ok(Features {
            columns,
            rows: (0..table.rows()).filter(|&row| is_kept[row]).collect(),
        })
    }

    /// Warnings about task labels, categories and numbers that may be mistyped.
    pub fn label_warnings(&self, table: &Table) -> Result<Vec<String>> {
        let mut warnings = Vec::from_iter(self.identifiers.iter().map(|name| {
            format!("the column {name:?} looks like an identifier, so it is left out; --categorical keeps it")
        }));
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
            examples = match !loss.is_classifier() || respelled() {
                true if loss == Loss::Poisson => {
                    let counts = checked(column, "a count must be 0 or more", |count| {
                        count >= 0.0 || count.is_nan()
                    })?;
                    examples.target(name, aview1(&counts))
                }
                true => examples.target(name, aview1(&picked(column)?)),
                false => examples.classes(
                    name,
                    rows.iter().map(|&row| {
                        if table.is_missing(row, column) {
                            ""
                        } else {
                            table.cell(row, column)
                        }
                    }),
                ),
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
