//! The tensor that a wide table is read as, and the cell of each of its entries.
//!
//! The modes are those of the index, then time, then the columns. Independent rows are one mode.

use std::collections::BTreeMap;

use rayon::prelude::*;

use super::clock::{Grid, Length, Times};
use super::reading::{Labelled, Reading};
use super::spelling::Spelling;
use super::{AddedRow, Field, Wide};
use crate::backend::admit_bytes;
use crate::data::{Indexer, Listed, Observations, Role, Variable, is_sparse};
use crate::error::{Error, Result};
use crate::table::labels::coordinates;
use crate::table::text::quoted;

/// Text informs independent rows by an indicator for each of its commonest labels, up to so many in
/// all. A label needs this many rows.
const MOST_INDICATORS: usize = 200;
const FEWEST_ROWS: usize = 3;
/// Where the labels' times hardly overlap, as patients' stays do, each label's begin at 0. That is
/// where the longest takes under this share of the whole.
const APART: f64 = 0.25;

/// Its rows are the table's, and then those that were added.
pub(crate) struct Arranged {
    pub seen: Observations<'static>,
    /// The table's columns that are filled. They are the first along the last mode.
    pub filled: Vec<usize>,
    /// Each row's first cell.
    pub firsts: Vec<usize>,
    /// `[rows, filled]`: as given, and whether it is to be filled.
    pub given: Vec<f64>,
    pub is_wanted: Vec<bool>,
    pub added: Vec<AddedRow>,
    /// For each row, a number that those of one series share.
    pub series: Vec<usize>,
    /// Each row's time, and whether those are seconds since 1970.
    pub times: Option<(Vec<f64>, bool)>,
    pub warnings: Vec<String>,
}

/// The modes that rows are indexed by.
struct Keys {
    modes: Vec<(String, Vec<String>)>,
    shape: Vec<usize>,
    /// Each row's number in C order over them.
    of_rows: Vec<usize>,
    /// The mode along which a gap has a length, with each row's time and the usual step.
    along: Option<(usize, Vec<f64>, f64)>,
}

impl Keys {
    fn push(&mut self, mode: (String, Vec<String>), size: usize, of_rows: &[usize]) -> Result<()> {
        self.modes.push(mode);
        self.shape.push(size);
        Indexer::checked(&self.shape)?;
        self.of_rows
            .iter_mut()
            .zip(of_rows)
            .for_each(|(key, index)| *key = *key * size + index);
        Ok(())
    }

    /// The rows of each series, in the order of time.
    fn series(&self) -> Vec<Vec<usize>> {
        let (indexer, mut series) = (
            Indexer::new(&self.shape),
            BTreeMap::<usize, Vec<usize>>::new(),
        );
        let mode = self
            .along
            .as_ref()
            .map_or(self.shape.len() - 1, |along| along.0);
        for (row, &key) in self.of_rows.iter().enumerate() {
            series
                .entry(key - indexer.index(key, mode) * indexer.strides[mode])
                .or_default()
                .push(row);
        }
        let mut series: Vec<_> = series.into_values().collect();
        series
            .iter_mut()
            .for_each(|rows| rows.sort_by_key(|&row| self.of_rows[row]));
        series
    }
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
        for Labelled {
            field,
            labels,
            of_rows,
        } in &reading.index
        {
            keys.push(
                (self.name(*field).into(), labels.clone()),
                labels.len(),
                of_rows,
            )?;
            // Without a column of time, the last index of numbers or dates is time.
            if let Some(times) =
                coordinates(labels).and_then(|_| Times::of(&self.fields[..=*field], *field).ok())
            {
                let step = Grid::of(&times, None)?.step;
                (keys.along, are_moments) = (
                    Some((keys.shape.len() - 1, times.values, step)),
                    times.are_moments,
                );
            }
        }
        let mut time_axis = None;
        are_moments = reading
            .times
            .as_ref()
            .map_or(are_moments, |times| times.are_moments);
        match &reading.times {
            Some(times) => time_axis = Some(self.add_time(&reading, times, &mut keys, &mut added)?),
            None if self.every.is_some() => {
                return Err(Error::argument(
                    "time",
                    "left out",
                    "named, for a step to apply",
                ));
            }
            None if reading.index.is_empty() => keys.push(
                ("rows".into(), Vec::new()),
                rows,
                &(0..rows).collect::<Vec<_>>(),
            )?,
            None => {}
        }

        let indicators = self.indicators(&mut reading);
        let numbers = reading.filled.iter().chain(&reading.helpers);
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
                .map(move |own| own.1.get(row).copied().unwrap_or(f64::NAN))
        };
        let given: Vec<f64> = (0..firsts.len()).flat_map(given).collect();
        let mut is_wanted: Vec<bool> = given.iter().map(|value| value.is_nan()).collect();
        if let Some(limit) = &self.max_gap {
            leave_long_gaps(
                &keys,
                Length::parse("max-gap", limit)?,
                are_moments,
                &mut is_wanted,
            )?;
        }

        let mut seen = observations(&keys, &firsts, &columns, filled)?;
        if let Some((role, coordinates)) = time_axis {
            let axis = &mut seen.axes[keys.shape.len() - 1];
            (axis.role, axis.coordinates) = (role, coordinates);
        } else if reading.index.is_empty() && self.fields.len() > 1 {
            // A lone column has nothing but its order to go by.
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

    /// Adds the mode of time, and the rows that are absent if a step was given. Returns that mode's
    /// role and coordinates.
    fn add_time(
        &self,
        reading: &Reading,
        times: &Times,
        keys: &mut Keys,
        added: &mut Vec<AddedRow>,
    ) -> Result<(Role, Option<Vec<f64>>)> {
        let every = self
            .every
            .as_deref()
            .map(|text| Length::parse("every", text))
            .transpose()?;
        let grid = Grid::of(times, every)?;
        let mut spans = BTreeMap::<usize, [usize; 2]>::new();
        for (&label, &step) in keys.of_rows.iter().zip(&grid.of_rows) {
            let span = spans.entry(label).or_insert([step; 2]);
            *span = [span[0].min(step), span[1].max(step)];
        }
        let longest = spans
            .values()
            .map(|[first, last]| last - first + 1)
            .max()
            .unwrap_or(1);
        let are_apart = grid.is_even && (longest as f64) < APART * grid.times.len() as f64;
        let origin = |label: &usize| if are_apart { spans[label][0] } else { 0 };
        let steps: Vec<usize> = keys
            .of_rows
            .iter()
            .zip(&grid.of_rows)
            .map(|(label, step)| step - origin(label))
            .collect();
        let size = if are_apart { longest } else { grid.times.len() };
        keys.push(
            (self.name(times.fields[0]).into(), Vec::new()),
            size,
            &steps,
        )?;
        keys.along = Some((keys.shape.len() - 1, times.values.clone(), grid.step));

        if every.is_some() {
            let spelling = |&field: &usize| {
                (
                    field,
                    Spelling::of(
                        &self.fields[field],
                        times.are_moments,
                        times.fields.len() > 1,
                    ),
                )
            };
            let (spellings, mut later): (Vec<_>, _) =
                (times.fields.iter().map(spelling).collect(), Vec::new());
            let absent = spans
                .values()
                .map(|[first, last]| (last - first) as f64)
                .sum::<f64>();
            admit_bytes(
                || "a row for each step".into(),
                absent * (200.0 + 40.0 * self.fields.len() as f64),
            )?;
            for pair in keys.series().iter().flat_map(|rows| rows.windows(2)) {
                let (early, late, after) = (pair[0], pair[1], pair[0].min(pair[1]));
                let mut steps: Vec<usize> = (1..keys.of_rows[late] - keys.of_rows[early]).collect();
                // The table may run backwards.
                if after == late {
                    steps.reverse();
                }
                for step in steps {
                    let time = match every.is_some_and(Length::is_in_days) {
                        true => {
                            times.values[after]
                                + grid.step
                                    * ((grid.of_rows[early] + step) as f64
                                        - grid.of_rows[after] as f64)
                        }
                        false => grid.times[grid.of_rows[early] + step],
                    };
                    let cells = spellings
                        .iter()
                        .map(|(field, own)| (*field, Some(own.spell(time, after))));
                    added.push(AddedRow {
                        after,
                        cells: cells
                            .chain(reading.index.iter().map(|own| (own.field, None)))
                            .collect(),
                    });
                    later.push((keys.of_rows[early] + step, time));
                }
            }
            keys.of_rows.extend(later.iter().map(|own| own.0));
            keys.along
                .iter_mut()
                .for_each(|along| along.1.extend(later.iter().map(|own| own.1)));
        }
        let periods = if times.are_moments && !are_apart {
            grid.calendar_periods()
        } else {
            Vec::new()
        };
        let rises = grid.times.is_sorted_by(|a, b| a < b);
        Ok((
            Role::Time { periods },
            Some(grid.times).filter(|_| rises && !are_apart),
        ))
    }

    /// For independent rows, a column of 0 and 1 for each common label of the columns of text.
    fn indicators(&self, reading: &mut Reading) -> Vec<(String, Vec<f64>)> {
        let (mut indicators, are_rows) = (
            Vec::new(),
            reading.index.is_empty() && reading.times.is_none(),
        );
        let texts = reading
            .texts
            .iter()
            .filter_map(|&field| match &self.fields[field] {
                Field::Text(column) => Some(column),
                _ => None,
            });
        let mut texts: Vec<_> = texts.collect();
        texts.sort_by_key(|column| column.spellings.texts.len());
        for column in texts {
            let (spellings, firsts) = (&column.spellings, column.spellings.firsts());
            let mut counts = vec![0; firsts.len()];
            spellings
                .rows
                .iter()
                .for_each(|&at| counts[firsts[at as usize]] += 1);
            let blank = spellings.texts.iter().position(String::is_empty);
            // Such as `12 kg`, which its owner would take for a number.
            let words = spellings
                .texts
                .iter()
                .filter(|text| text.starts_with(char::is_alphabetic));
            let has_units = 2 * words.count() + 1 < spellings.texts.len();
            if let Some(blank) = blank.filter(|_| are_rows || has_units) {
                let name = quoted(&column.name);
                reading.warnings.push(format!(
                    "column {name} is text, so its {} blanks stay blank",
                    counts[blank]
                ));
            }
            let is_common =
                |&at: &usize| are_rows && counts[at] >= FEWEST_ROWS && Some(at) != blank;
            let mut common: Vec<usize> = (0..counts.len()).filter(is_common).collect();
            common.sort_by_key(|&at| (std::cmp::Reverse(counts[at]), &spellings.texts[at]));
            // One of two labels says all.
            let labels = (0..counts.len())
                .filter(|&at| counts[at] > 0 && Some(at) != blank)
                .count();
            common.truncate(
                if labels <= 2 {
                    labels.saturating_sub(1)
                } else {
                    labels
                }
                .min(MOST_INDICATORS - indicators.len()),
            );
            reading
                .warnings
                .extend(column.doubt().filter(|_| !common.is_empty()));
            for label in common {
                let value = |&at: &u32| match at as usize {
                    at if Some(at) == blank => f64::NAN,
                    at => f64::from(firsts[at] == label),
                };
                let name = format!("{} = {}", column.name, spellings.texts[label]);
                indicators.push((name, spellings.rows.iter().map(value).collect()));
            }
        }
        indicators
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
    // One column is no mode, unless it is a single series.
    let has_columns = columns.len() > 1 || shape.len() == 1;
    if has_columns {
        shape.push(columns.len());
        modes.push((
            "columns".into(),
            columns.iter().map(|own| own.0.into()).collect(),
        ));
    }
    let entries = |row: usize| {
        columns
            .iter()
            .enumerate()
            .map(move |(at, own)| (firsts[row] + at, own.1[row]))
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
        let variable = |(at, own): (usize, &(&str, _))| Variable {
            name: own.0.into(),
            is_helper: at >= filled,
        };
        let axis = &mut seen.axes[shape.len() - 1];
        (axis.role, axis.coordinates) = (
            Role::Columns(columns.iter().enumerate().map(variable).collect()),
            None,
        );
    }
    Ok(seen)
}

/// A gap lasts from the step after one observation to the step before the next, or to its series' end.
fn leave_long_gaps(
    keys: &Keys,
    limit: Length,
    are_moments: bool,
    is_wanted: &mut [bool],
) -> Result<()> {
    let Some((_, times, step)) = &keys.along else {
        return Err(Error::argument(
            "time",
            "left out",
            "named, for gaps to have a length",
        ));
    };
    let most_steps = match limit {
        Length::Plain(steps) => steps,
        Length::Span(_) if are_moments => limit.size() / step,
        Length::Span(_) => {
            return Err(Error::argument(
                "max-gap",
                "a duration",
                "a number of steps, without timestamps",
            ));
        }
    };
    let width = is_wanted.len() / times.len();
    for rows in keys.series() {
        for column in 0..width {
            let (missing, mut start): (Vec<bool>, _) = (
                rows.iter()
                    .map(|row| is_wanted[row * width + column])
                    .collect(),
                0,
            );
            for run in missing.chunk_by(|a, b| a == b) {
                let (first, end) = (start, start + run.len());
                let before = first
                    .checked_sub(1)
                    .map_or(times[rows[0]] - step, |at| times[rows[at]]);
                let after = rows
                    .get(end)
                    .map_or(times[rows[end - 1]] + step, |&row| times[row]);
                // Months differ a little in length.
                if run[0] && ((after - before) / step - 1.0).round() > most_steps * 1.02 {
                    rows[first..end]
                        .iter()
                        .for_each(|row| is_wanted[row * width + column] = false);
                }
                start = end;
            }
        }
    }
    Ok(())
}

impl Arranged {
    /// The cell of each entry of `[rows, filled]`.
    pub fn cells(&self) -> impl Iterator<Item = usize> {
        self.firsts
            .iter()
            .flat_map(|&first| first..first + self.filled.len())
    }

    /// Whether the tensor is too empty to hold. If not, marks the cells that no row asks for.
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
