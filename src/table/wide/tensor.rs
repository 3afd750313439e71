//! The tensor that a wide table is read as, and the cell of each of its entries.
//!
//! The modes are those of the index, then time, then the columns. Independent rows are one mode.

use rayon::prelude::*;

use super::input::{AddedRow, Wide};
use super::keys::{Keys, leave_long_gaps};
use super::times::Times;
use crate::data::{Indexer, Listed, Observations, Role, Variable, is_sparse};
use crate::error::{Error, Result};
use crate::table::every::Every;
use crate::table::grid::TimeMode;
use crate::text::labels::coordinates;
use crate::text::strings::quoted;

/// A wide table as a tensor. Its rows are the table's, followed by the added ones.
pub(crate) struct Arranged {
    pub seen: Observations<'static>,
    /// The table's columns that are filled. They are the first along the last mode.
    pub filled: Vec<usize>,
    /// Each row's first cell.
    pub firsts: Vec<usize>,
    /// For each entry of `[rows, filled]`, its given value and whether it is to be filled.
    pub given: Vec<f64>,
    pub is_wanted: Vec<bool>,
    pub added: Vec<AddedRow>,
    /// For each row, the number of its series.
    pub series: Vec<usize>,
    /// Each row's time, and whether those are seconds since 1970.
    pub times: Option<(Vec<f64>, bool)>,
    pub warnings: Vec<String>,
}

impl Wide<'_> {
    pub(crate) fn arrange(&self) -> Result<Arranged> {
        let mut reading = self.read()?;
        let (rows, mut added, mut are_moments) = (reading.rows, Vec::new(), false);
        let mut keys = Keys {
            modes: Vec::new(),
            shape: Vec::new(),
            of_rows: vec![0; rows],
            along: None,
        };
        for column in &reading.index {
            let (field, labels) = (column.field, &column.labels);
            keys.push(
                self.name(field),
                labels.clone(),
                labels.len(),
                &column.of_rows,
            )?;
            // Without a column of time, the last index of numbers or dates is time.
            if coordinates(labels).is_some()
                && let Ok(times) = Times::of(&self.fields[..=field], field)
            {
                are_moments = times.are_moments;
                let step = TimeMode::of(&times.values, are_moments, None)?.step;
                keys.along = Some((keys.shape.len() - 1, times.values, step));
            }
        }
        let mut time_axis = None;
        match &reading.times {
            Some(times) => {
                are_moments = times.are_moments;
                time_axis = Some(self.add_time(&reading, times, &mut keys, &mut added)?);
            }
            None if self.every.is_some() => {
                let allowed = "named, for a step to apply";
                return Err(Error::argument("time", "left out", allowed));
            }
            None if reading.index.is_empty() => {
                keys.push("rows", Vec::new(), rows, &Vec::from_iter(0..rows))?;
            }
            None => {}
        }

        let indicators = self.indicators(&mut reading);
        let numbers = reading.filled.iter().chain(&reading.auxiliary);
        let mut columns: Vec<(&str, &[f64])> = numbers
            .map(|&field| (self.name(field), self.column(field)))
            .collect();
        columns.extend(
            indicators
                .iter()
                .map(|(name, values)| (name.as_str(), &values[..])),
        );
        let (width, filled) = (columns.len(), reading.filled.len());
        Indexer::checked(&[&keys.shape[..], &[width]].concat())?;
        let firsts: Vec<usize> = keys.of_rows.iter().map(|key| key * width).collect();
        let given = |row: usize| {
            columns[..filled]
                .iter()
                .map(move |(_, values)| values.get(row).copied().unwrap_or(f64::NAN))
        };
        let given: Vec<f64> = (0..firsts.len()).flat_map(given).collect();
        let mut is_wanted: Vec<bool> = given.iter().map(|value| value.is_nan()).collect();
        if let Some(limit) = &self.max_gap {
            let limit = Every::parse("max-gap", limit)?;
            leave_long_gaps(&keys, limit, are_moments, &mut is_wanted)?;
        }

        let mut seen = observations(&keys, &firsts, &columns, filled)?;
        if let Some((role, coordinates)) = time_axis {
            let axis = &mut seen.axes[keys.shape.len() - 1];
            (axis.role, axis.coordinates) = (role, coordinates);
        } else if reading.index.is_empty() && self.fields.len() > 1 {
            // A single column keeps its row order, since nothing else can predict it.
            seen.axes[0].role = Role::Rows;
        }
        let mut series = vec![0; firsts.len()];
        for (number, rows) in keys.along.iter().flat_map(|_| keys.series()).enumerate() {
            rows.into_iter().for_each(|row| series[row] = number);
        }
        let times = keys.along.map(|along| (along.1, are_moments));
        Ok(Arranged {
            seen,
            filled: reading.filled,
            firsts,
            given,
            is_wanted,
            added,
            series,
            times,
            warnings: reading.warnings,
        })
    }
}

/// The first `filled` columns are to be filled.
fn observations(
    keys: &Keys,
    firsts: &[usize],
    columns: &[(&str, &[f64])],
    filled: usize,
) -> Result<Observations<'static>> {
    let (mut shape, mut modes) = (keys.shape.clone(), keys.modes.clone());
    // A single column gets no mode, unless the tensor would then have only one.
    let has_columns = columns.len() > 1 || shape.len() == 1;
    if has_columns {
        shape.push(columns.len());
        modes.push((
            "columns".into(),
            columns.iter().map(|&(name, _)| name.into()).collect(),
        ));
    }
    let entries = |row: usize| {
        columns
            .iter()
            .enumerate()
            .map(move |(at, (_, values))| (firsts[row] + at, values[row]))
    };
    let mut pairs: Vec<_> = (0..columns[0].1.len())
        .flat_map(entries)
        .filter(|pair| !pair.1.is_nan())
        .collect();
    if let Some((cell, value)) = pairs.iter().find(|pair| pair.1.is_infinite()) {
        return Err(Error::data(format!(
            "column {} has {value}, and must be finite",
            quoted(columns[cell % columns.len()].0)
        )));
    }
    pairs.par_sort_by_key(|pair| pair.0);
    let mut seen =
        Observations::from_listed(&shape, pairs.into_iter().collect::<Listed>()).with_labels(modes);
    if has_columns {
        let variable = |(at, column): (usize, &(&str, _))| Variable {
            name: column.0.into(),
            is_auxiliary: at >= filled,
        };
        let axis = &mut seen.axes[shape.len() - 1];
        (axis.role, axis.coordinates) = (
            Role::Columns(columns.iter().enumerate().map(variable).collect()),
            None,
        );
    }
    Ok(seen)
}

impl Arranged {
    /// The cell of each entry of `[rows, filled]`.
    pub fn cells(&self) -> impl Iterator<Item = usize> {
        self.firsts
            .iter()
            .flat_map(|&first| first..first + self.filled.len())
    }

    /// Returns true if the tensor is sparse. Otherwise it marks the cells that are to stay empty.
    pub fn mark_unwanted(&mut self) -> bool {
        let (cells, mut observations) = (self.seen.cell_count(), 0);
        self.seen.visit(0..cells, |_, _| observations += 1);
        if is_sparse(cells, observations) {
            return true;
        }
        let mut never = vec![true; cells];
        self.seen.visit(0..cells, |cell, _| never[cell] = false);
        self.cells()
            .zip(&self.is_wanted)
            .for_each(|(cell, &is_wanted)| never[cell] &= !is_wanted);
        self.seen.never = never.contains(&true).then_some(never);
        false
    }
}
