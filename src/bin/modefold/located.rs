//! Finds a table's rows among the cells of a saved completion.

use std::collections::HashMap;

use anyhow::{Context, Result, bail};
use jiff::civil::Time;
use modefold::internal::may_be_moment;
use modefold::table::{Cells, Every};
use ndarray::{Array2, aview1, s};

use crate::common::Common;
use crate::files::cells::Queries;
use crate::files::table::Table;
use crate::saved::{Saved, SavedCells};
use crate::sides::{self, Sides};
use crate::usage::Usage;

#[derive(clap::Args)]
pub struct Locating {
    /// For a model saved with --time, the column of timestamps [default: the only one]
    #[arg(long, value_name = "COL", help_heading = "Tables")]
    time: Option<String>,
    /// For a saved completion, the column of values [default: the one that it was fitted to]
    #[arg(long, value_name = "COL", help_heading = "Tables")]
    value: Option<String>,
    #[command(flatten)]
    pub sides: Sides,
}

#[derive(Default)]
pub struct Warnings {
    about_labels: Vec<String>,
    pub about_columns: Vec<String>,
}

impl Warnings {
    pub fn all(self) -> Vec<String> {
        [self.about_labels, self.about_columns].concat()
    }
}

/// The index of each row's label in a mode. The model gains those that it lacks.
pub fn enrol(
    model: &mut SavedCells,
    table: &Table,
    mode: usize,
    warnings: &mut Warnings,
) -> Result<Vec<usize>> {
    let labels = table.label_column(table.column(&model.labels()[mode].0)?, None)?;
    if let SavedCells::Cp(model) = model {
        let cells_of = |name: &str| Some(sides::cells(table, table.find(name).ok()??));
        warnings
            .about_columns
            .extend(model.add_side_among(mode, &labels, cells_of)?);
    }
    let enrolled = model.enrol(mode, &labels)?;
    warnings.about_labels.extend(enrolled.warning);
    Ok(enrolled.indices)
}

impl Locating {
    /// Refuses these flags for any model but one of cells.
    pub fn check(&self, saved: &Saved) -> Result<()> {
        let flags = [
            ("--time", self.time.is_some()),
            ("--value", self.value.is_some()),
            ("--side", !self.sides.is_empty()),
        ];
        match flags
            .iter()
            .find(|flag| flag.1 && !matches!(saved, Saved::Cells(_)))
        {
            Some((flag, _)) => bail!(Usage(format!(
                "{flag} needs a model of cells, from complete --at --save"
            ))),
            None => Ok(()),
        }
    }

    /// Gives the model the tables of `--side`. The warnings start with theirs.
    pub fn add_sides(&self, common: &Common, model: &mut SavedCells) -> Result<Warnings> {
        let mut warnings = Warnings::default();
        if !self.sides.is_empty() {
            let names = Vec::from_iter(model.labels().iter().map(|mode| mode.0.clone()));
            let names = Vec::from_iter(names.iter().map(String::as_str));
            self.sides
                .read(common, &names, model.cp("--side")?, |model, mode, side| {
                    warnings.about_columns.extend(model.add_side(mode, side)?);
                    Ok(model)
                })?;
        }
        Ok(warnings)
    }

    /// Each row's cell, and any values.
    pub fn cells(
        &self,
        model: &mut SavedCells,
        table: &Table,
        warnings: &mut Warnings,
    ) -> Result<Queries> {
        let (shape, mut plain) = (model.shape(), model.labels().len());
        if plain != shape.len() {
            return crate::complete::numbered_queries(table, &shape);
        }
        let mut indices = Array2::zeros((table.rows(), plain));
        if let [others @ .., (day, days), (slot, slots)] = model.labels()
            && [day, slot] == ["day", "slot"]
            && (self.time.is_some() || table.find(day)?.is_none() || table.find(slot)?.is_none())
            && let Some(folded) =
                fold_timestamps(self.time.as_deref(), table, others, [days, slots])?
        {
            plain = others.len();
            indices.slice_mut(s![.., plain..]).assign(&folded);
        }
        for mode in 0..plain {
            indices
                .column_mut(mode)
                .assign(&aview1(&enrol(model, table, mode, warnings)?));
        }
        let column = match (&self.value, model.value_name()) {
            (Some(name), _) => Some(table.column(name)?),
            (None, name) => name.map_or(Ok(None), |name| table.find(name))?,
        };
        let (values, about_words) = column
            .map(|column| table.measurements(column))
            .transpose()?
            .unzip();
        warnings.about_columns.extend(about_words.flatten());
        Ok(Queries { indices, values })
    }
}

/// Returns each row's day and slot indices, or `None` if the model was not fitted with `--time`.
fn fold_timestamps(
    time: Option<&str>,
    table: &Table,
    others: &[(String, Vec<String>)],
    known: [&[String]; 2],
) -> Result<Option<Array2<usize>>> {
    let Ok(starts) = known[1]
        .iter()
        .map(|start| start.parse())
        .collect::<Result<Vec<Time>, _>>()
    else {
        return Ok(None);
    };
    let every: Every = match starts[..] {
        [first, second, ..] => format!("{}s", second.duration_since(first).as_secs()).parse()?,
        _ => "1d".parse()?,
    };
    let index = others
        .iter()
        .map(|(name, _)| table.label_column(table.column(name)?, None));
    let index = index.collect::<Result<Vec<_>>>()?;
    let fold = |column: usize| -> Result<_> {
        Ok((
            column,
            Cells::in_time(&index, &table.label_column(column, None)?, every)?,
        ))
    };
    let (column, cells) = match time {
        Some(name) => fold(table.column(name)?)?,
        None => {
            let is_mode = |column| {
                others
                    .iter()
                    .any(|(name, _)| table.column(name).ok() == Some(column))
            };
            let free = table.columns().filter(|&column| !is_mode(column));
            // `2024-01` or `20240131` is likelier a label, so such a column must be named.
            let stamped = free.filter(|&column| may_be_moment(table.cell(0, column)));
            let mut timed: Vec<_> = stamped.flat_map(fold).collect();
            let only = timed.pop().filter(|_| timed.is_empty());
            only.context("the model needs one column of timestamps; name it with --time")?
        }
    };
    let places = [0, 1].map(|part| {
        let known: HashMap<&String, usize> = known[part].iter().zip(0..).collect();
        let place = |label| {
            known
                .get(label)
                .copied()
                .or((part == 1 && starts.len() == 1).then_some(0))
        };
        cells.modes()[others.len() + part]
            .1
            .iter()
            .map(place)
            .collect::<Vec<_>>()
    });
    let mut folded = cells.indices().slice(s![.., others.len()..]).to_owned();
    for ((row, part), index) in folded.indexed_iter_mut() {
        *index = places[part][*index].with_context(|| {
            let [first, last] = [known[part].iter().min(), known[part].iter().max()]
                .map(|end| end.map_or("", String::as_str));
            format!(
                "{}: the model knows only {first} to {last}",
                table.place(row, column)
            )
        })?;
    }
    Ok(Some(folded))
}
