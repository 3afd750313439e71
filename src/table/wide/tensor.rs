//! The tensor that a wide table is read as, and the cell of each of its entries.
//!
//! The modes are those of the index, then time, then the variables. Independent rows are one mode,
//! and so are the readings of series on their own clocks.

use rayon::prelude::*;

use super::deduce;
use super::groups::Groups;
use super::input::{AddedRow, Wide};
use super::keys::{Keys, leave_long_gaps};
use super::reading::{Inference, Reading};
use super::remembered::Remembered;
use super::sources::{self, Source};
use super::times::Times;
use super::values::Values;
use super::variables::{Variables, label};
use crate::data::{Indexer, Kind, Layout, Listed, Observations, Role, Schema, is_sparse};
use crate::error::{Error, Result};
use crate::table::Column;
use crate::table::every::Every;
use crate::table::grid::TimeMode;
use crate::text::labels::coordinates;

/// A wide table as a tensor. Its rows are the table's, followed by the added ones.
pub(crate) struct Arranged {
    pub seen: Observations<'static>,
    /// Each row's first cell, which its other variables follow.
    firsts: Vec<usize>,
    pub added: Vec<AddedRow>,
    /// For each column and row, whether it is a gap to be filled.
    pub(super) is_wanted: Vec<Vec<bool>>,
    pub(super) reading: Reading,
    pub(super) variables: Variables,
    /// The rows of each series in order, if they have one.
    pub(super) series: Groups,
    pub(super) sources: Vec<Source>,
    /// Whether the places in the series are seconds since 1970.
    pub(super) are_moments: bool,
    /// The step of time, if that is even.
    pub(super) step: Option<f64>,
}

impl Wide<'_> {
    /// The modes of the index. Without a column of time, the last index of numbers or dates is time.
    fn index_keys(&self, reading: &Reading, model: Option<&Remembered>) -> Result<Keys> {
        let mut keys = Keys::new(reading.columns[0].numbers.len());
        for &field in &reading.indexing.index {
            let (labels, of_rows) = match (self.labelled(field, &reading.columns[field])?, model) {
                (own, Some(model)) => model.labelled(keys.shape.len(), self.name(field), own)?,
                (own, None) => own,
            };
            let times = coordinates(&labels).and_then(|_| Times::of(&self.fields, field).ok());
            keys.push(self.name(field), labels.len(), labels, &of_rows)?;
            if let Some(times) = times.filter(Times::is_complete) {
                let step = TimeMode::of(&times.values, times.are_moments, None)?.step;
                keys.are_moments = times.are_moments;
                keys.along = Some((keys.shape.len() - 1, times.values, step));
            }
        }
        Ok(keys)
    }

    pub(crate) fn arrange(&self, inference: Inference) -> Result<Arranged> {
        let mut reading = self.read(inference)?;
        let (mut keys, mut added) = (self.index_keys(&reading, inference.remembered)?, Vec::new());
        let mut time_axis = None;
        if reading.indexing.times.is_some() {
            time_axis =
                Some(self.add_time(&mut reading, &mut keys, &mut added, inference.remembered)?);
        } else if self.every.is_some() {
            let allowed = "named, for a step to apply";
            return Err(Error::argument("time", "left out", allowed));
        }
        let (rows, series) = (keys.of_rows.len(), reading.series(&keys));
        if !added.is_empty() {
            reading.add_rows(&added, &series);
        }
        reading.refine_kinds(&series);

        let mut is_wanted = reading.gaps_to_fill();
        if let Some(limit) = &self.max_gap {
            leave_long_gaps(&keys, Every::parse("max-gap", limit)?, &mut is_wanted)?;
        }
        let sources = reading.sources(&is_wanted);
        let mut variables = self.variables(&mut reading, inference, &series, &sources);
        if variables.variables.is_empty() {
            return Err(Error::data(
                "the table has no column of numbers, or of labels that repeat, with a value to learn from",
            ));
        }

        let (are_moments, step) = (
            keys.are_moments,
            keys.even_step.filter(|_| !reading.is_in_rows()),
        );
        if reading.is_in_rows() || keys.shape.is_empty() {
            // The rows go in the order of their keys, so that their order in the file changes nothing.
            let mut order = Vec::from_iter(0..rows);
            order.sort_by_key(|&row| keys.of_rows[row]);
            let mut places = vec![0; rows];
            order
                .into_iter()
                .enumerate()
                .for_each(|(place, row)| places[row] = place);
            keys = Keys::new(rows);
            keys.push("rows", rows, Vec::new(), &places)?;
            // A single column keeps its row order, since nothing else can predict it.
            time_axis = (reading.schema.layout != Layout::RowOrder).then_some((Role::Rows, None));
        }
        let width = variables.variables.len();
        Indexer::checked(&[&keys.shape[..], &[width]].concat())?;
        let firsts: Vec<usize> = keys.of_rows.iter().map(|key| key * width).collect();
        let mut seen = observations(&keys, &firsts, &mut variables);
        if let Some((role, coordinates)) = time_axis {
            let axis = &mut seen.axes[keys.shape.len() - 1];
            let first = inference
                .remembered
                .zip(coordinates.as_ref())
                .and_then(|(model, times)| model.place(times[0]));
            first
                .into_iter()
                .for_each(|first| axis.begin_at(first, keys.shape[keys.shape.len() - 1]));
            (axis.role, axis.coordinates) = (role, coordinates);
        }
        if let Some(times) = self
            .times_in_header(&variables.fields)
            .filter(|_| reading.schema.layout == Layout::Header)
        {
            (seen.axes[1].role, seen.axes[1].coordinates) = (
                Role::Time {
                    periods: Vec::new(),
                },
                Some(times),
            );
        }
        reading.schema.modes = seen.labels.iter().map(|mode| mode.0.clone()).collect();
        Ok(Arranged {
            seen,
            firsts,
            added,
            is_wanted,
            reading,
            variables,
            series,
            sources,
            are_moments,
            step,
        })
    }

    /// A key's labels in a meaningful order, and each row's index among them.
    fn labelled(&self, field: usize, column: &Values) -> Result<(Vec<String>, Vec<usize>)> {
        let in_order = |labels: &Column| {
            labels.check_filled()?;
            let levels = labels.levels()?;
            let of_rows = labels
                .spellings
                .rows
                .iter()
                .map(|&at| levels.of_texts[at as usize] as usize);
            let of_rows = of_rows.collect();
            Ok((levels.labels, of_rows))
        };
        if !column.is_gap.contains(&true) || !column.is_complete() {
            return self.fields[field].with_labels(in_order);
        }
        let deduced = column.known().map(|value| label(column, value));
        in_order(&Column::new(self.name(field), deduced))
    }
}

impl Reading {
    /// The series along the time of the `keys`. Without one, the rows are a series only if the schema needs that.
    fn series(&self, keys: &Keys) -> Groups {
        let has_total = self
            .schema
            .columns
            .iter()
            .any(|column| column.kind == Kind::Cumulative);
        match &keys.along {
            Some((_, times, _)) => Groups {
                members: keys.series(),
                places: times.clone(),
            },
            None if has_total || self.schema.layout == Layout::RowOrder => Groups::new(
                &[],
                &Vec::from_iter((0..keys.of_rows.len()).map(|row| row as f64)),
            ),
            None => Groups::default(),
        }
    }

    /// For each column and row, whether it is a gap to be filled.
    fn gaps_to_fill(&self) -> Vec<Vec<bool>> {
        let of_column = |(at, column): (usize, &Values)| {
            let is_wanted = self.is_wanted[at] && self.schema.columns[at].kind != Kind::Identifier;
            column
                .is_gap
                .iter()
                .map(|&is_gap| is_gap && is_wanted)
                .collect()
        };
        self.columns.iter().enumerate().map(of_column).collect()
    }

    /// The sources of simple fills, if a first guess or a vote may need them.
    fn sources(&self, is_wanted: &[Vec<bool>]) -> Vec<Source> {
        let has_guesses = self.is_in_rows() && self.schema.is_validated;
        let needs_them = |at: usize| {
            (has_guesses || self.schema.columns[at].kind == Kind::Category)
                && is_wanted[at].contains(&true)
        };
        match (0..self.columns.len()).any(needs_them) {
            true => sources::all(self, self.columns.len()),
            false => Vec::new(),
        }
    }

    /// The added rows have their series' keys and their own times, and gaps in all else.
    fn add_rows(&mut self, added: &[AddedRow], series: &Groups) {
        for (at, column) in self.columns.iter_mut().enumerate() {
            let is_given = self.indexing.uses(at);
            added
                .iter()
                .for_each(|row| column.push(is_given.then_some(row.after)));
            column.count();
        }
        self.indexing
            .times
            .iter_mut()
            .for_each(|times| times.values = series.places.clone());
        if self.schema.is_validated {
            deduce::within_groups(&mut self.columns, &self.indexing.index);
        }
    }
}

/// It takes the variables' descriptions and first guesses.
fn observations(keys: &Keys, firsts: &[usize], variables: &mut Variables) -> Observations<'static> {
    let (mut shape, mut modes) = (keys.shape.clone(), keys.modes.clone());
    let (columns, width) = (&variables.values, variables.values.len());
    // A single column gets no mode, unless the tensor would then have only one.
    let has_columns = width > 1 || shape.len() == 1;
    if has_columns {
        shape.push(width);
        let names = variables
            .variables
            .iter()
            .map(|variable| variable.name.clone());
        modes.push(("columns".into(), names.collect()));
    }
    let entries = |row: usize| (0..width).map(move |at| (firsts[row] + at, columns[at][row]));
    let mut pairs = Vec::from_iter(
        (0..firsts.len())
            .flat_map(entries)
            .filter(|pair| !pair.1.is_nan()),
    );
    pairs.par_sort_by_key(|pair| pair.0);
    let mut seen =
        Observations::from_listed(&shape, pairs.into_iter().collect::<Listed>()).with_labels(modes);
    if variables.guesses.iter().any(Option::is_some) {
        let mut all = vec![f64::NAN; seen.cell_count()];
        for (at, guesses) in std::mem::take(&mut variables.guesses)
            .into_iter()
            .enumerate()
        {
            firsts
                .iter()
                .zip(guesses.into_iter().flatten())
                .for_each(|(first, guess)| all[first + at] = guess);
        }
        seen.first_guesses = Some(all.into());
    }
    if has_columns {
        let axis = &mut seen.axes[shape.len() - 1];
        (axis.role, axis.coordinates) = (Role::Columns(variables.variables.clone().into()), None);
    }
    seen
}

impl Arranged {
    pub fn schema(&self) -> &Schema {
        &self.reading.schema
    }

    pub fn warnings(&self) -> &[String] {
        &self.reading.warnings
    }

    /// The numbers of rows and of variables.
    pub fn shape(&self) -> (usize, usize) {
        (self.firsts.len(), self.variables.values.len())
    }

    /// The cell of each row and variable.
    pub fn cells(&self) -> impl Iterator<Item = usize> {
        self.firsts
            .iter()
            .flat_map(|&first| first..first + self.shape().1)
    }

    /// For each row and variable, whether a fill needs its value.
    pub fn wanted_entries(&self) -> Vec<bool> {
        let (rows, width) = self.shape();
        let mut wanted = vec![false; rows * width];
        for (at, variable) in self
            .variables
            .variables
            .iter()
            .enumerate()
            .filter(|variable| !variable.1.is_auxiliary)
        {
            let field = self.variables.fields[at];
            let (is_wanted, values) = (&self.is_wanted[field], &self.variables.values[at]);
            (0..rows)
                .for_each(|row| wanted[row * width + at] = is_wanted[row] && values[row].is_nan());
            // The increment that ends a gap is unknown too.
            if self.reading.schema.columns[field].kind == Kind::Cumulative
                && variable.guess_of.is_none()
            {
                self.series.neighbours().for_each(|[before, row]| {
                    wanted[row * width + at] |= is_wanted[before] && values[row].is_nan()
                });
            }
        }
        wanted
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
            .zip(self.wanted_entries())
            .for_each(|(cell, is_wanted)| never[cell] &= !is_wanted);
        self.seen.never = never.contains(&true).then_some(never);
        false
    }

    /// Whether the tensor has the column's numbers as they are, and so can take its bounds.
    pub fn is_plain(&self, field: usize) -> bool {
        let named = self
            .variables
            .variables
            .get(self.variables.columns[field].first);
        self.variables.columns[field].encoding.width() == 1
            && named
                .is_some_and(|variable| variable.name == self.reading.schema.columns[field].name)
    }

    /// Whether every variable is a column's numbers, or a guess of them.
    pub fn is_all_plain(&self) -> bool {
        self.variables
            .fields
            .iter()
            .all(|&field| self.is_plain(field))
    }

    /// The mode of time, if the table is of series.
    pub fn time_mode(&self) -> Option<usize> {
        let schema = self.schema();
        let is_timed = schema.layout == Layout::RowOrder || !schema.time.is_empty();
        (is_timed && !self.reading.is_in_rows()).then_some(schema.index.len())
    }

    /// The rows of each series, in the order of time.
    pub fn rows_in_series(&self) -> &[Vec<usize>] {
        &self.series.members
    }

    /// The columns of measurements that are to be filled, each with its variable and the numbers that it was given.
    pub fn measurements(&self) -> impl Iterator<Item = (usize, usize, &[f64])> {
        let is_measured = |&at: &usize| {
            matches!(self.schema().columns[at].kind, Kind::Real | Kind::Integer)
                && self.reading.is_wanted[at]
                && self.is_plain(at)
        };
        (0..self.reading.columns.len())
            .filter(is_measured)
            .map(|at| {
                (
                    at,
                    self.variables.columns[at].first,
                    &self.reading.columns[at].given[..],
                )
            })
    }

    pub fn is_text(&self, field: usize) -> bool {
        self.reading.columns[field].labels.is_some()
    }

    /// For each row, the number of its series.
    pub fn series(&self) -> Vec<usize> {
        let mut numbers = vec![0; self.firsts.len()];
        for (number, rows) in self.series.members.iter().enumerate() {
            rows.iter().for_each(|&row| numbers[row] = number);
        }
        numbers
    }

    /// Each row's time, and whether those are seconds since 1970.
    pub fn times(&self) -> Option<(Vec<f64>, bool)> {
        let are_named = !self.schema().time.is_empty() || !self.schema().index.is_empty();
        (are_named && !self.series.places.is_empty())
            .then(|| (self.series.places.clone(), self.are_moments))
    }
}
