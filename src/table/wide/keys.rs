//! The modes that a wide table's rows are indexed by, and what follows from their order in time.

use std::collections::BTreeMap;

use super::input::{AddedRow, Wide};
use super::layout::MOST_CELLS_PER_ROW;
use super::reading::Reading;
use super::remembered::Remembered;
use super::spelling::Spelling;
use crate::data::{Indexer, Layout, Role};
use crate::error::{Error, Result};
use crate::memory::admit_bytes;
use crate::table::every::Every;
use crate::table::grid::TimeMode;

/// Each series' time starts at 0 if the longest series spans less than this share of the grid. Such
/// series hardly overlap, like patients' stays in a hospital.
const APART: f64 = 0.25;

pub(super) struct Keys {
    pub modes: Vec<(String, Vec<String>)>,
    pub shape: Vec<usize>,
    /// Each row's flat index over those modes, in C order.
    pub of_rows: Vec<usize>,
    /// The mode along which gaps are measured, with each row's time and the usual step.
    pub along: Option<(usize, Vec<f64>, f64)>,
    /// Whether those times are seconds since 1970.
    pub are_moments: bool,
    /// The step of a mode of time, if that is even.
    pub even_step: Option<f64>,
}

impl Keys {
    pub fn new(rows: usize) -> Self {
        Self {
            modes: Vec::new(),
            shape: Vec::new(),
            of_rows: vec![0; rows],
            along: None,
            are_moments: false,
            even_step: None,
        }
    }

    pub fn push(
        &mut self,
        name: &str,
        size: usize,
        labels: Vec<String>,
        of_rows: &[usize],
    ) -> Result<()> {
        self.modes.push((name.into(), labels));
        self.shape.push(size);
        Indexer::checked(&self.shape)?;
        self.of_rows
            .iter_mut()
            .zip(of_rows)
            .for_each(|(key, index)| *key = *key * size + index);
        Ok(())
    }

    /// The rows of each series, in the order of time.
    pub fn series(&self) -> Vec<Vec<usize>> {
        let indexer = Indexer::new(&self.shape);
        let mut series = BTreeMap::<usize, Vec<usize>>::new();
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
    /// Adds the mode of time, and the rows that are absent if a step was given. Returns that mode's
    /// role and coordinates.
    pub(super) fn add_time(
        &self,
        reading: &mut Reading,
        keys: &mut Keys,
        added: &mut Vec<AddedRow>,
        model: Option<&Remembered>,
    ) -> Result<(Role, Option<Vec<f64>>)> {
        let times = reading
            .indexing
            .times
            .as_ref()
            .expect("the caller has checked");
        let every: Option<Every> = self.every.as_deref().map(str::parse).transpose()?;
        let step = every.or(model.and_then(|model| model.step(times.are_moments)));
        let grid = TimeMode::of(&times.values, times.are_moments, step)?;
        keys.even_step = grid.is_even.then_some(grid.step);
        let mut spans = BTreeMap::<usize, [usize; 2]>::new();
        for (&label, &step) in keys.of_rows.iter().zip(&grid.indices) {
            let span = spans.entry(label).or_insert([step; 2]);
            *span = [span[0].min(step), span[1].max(step)];
        }
        let longest = spans
            .values()
            .map(|[first, last]| last - first + 1)
            .max()
            .unwrap_or(1);
        let are_apart = grid.is_even
            && !model.is_some_and(Remembered::keeps_labels)
            && (longest as f64) < APART * grid.times.len() as f64;
        let origin = |label: &usize| if are_apart { spans[label][0] } else { 0 };
        let mut steps: Vec<usize> = keys
            .of_rows
            .iter()
            .zip(&grid.indices)
            .map(|(label, step)| step - origin(label))
            .collect();
        let mut size = if are_apart { longest } else { grid.times.len() };
        let has_own_clocks = every.is_none()
            && spans.len() > 1
            && spans.len() * size > MOST_CELLS_PER_ROW * steps.len();
        if has_own_clocks && !reading.is_recorded {
            reading.schema.layout = Layout::Ragged;
        }
        let is_ragged = reading.schema.layout == Layout::Ragged;
        if is_ragged {
            // Each reading takes the next place in its series.
            let mut order = Vec::from_iter(0..steps.len());
            order.sort_by_key(|&row| (keys.of_rows[row], grid.indices[row]));
            for rows in order.chunk_by(|&a, &b| keys.of_rows[a] == keys.of_rows[b]) {
                rows.iter()
                    .enumerate()
                    .for_each(|(place, &row)| steps[row] = place);
            }
            size = steps.iter().max().map_or(1, |last| last + 1);
        }
        let (are_apart, every) = (are_apart || is_ragged, every.filter(|_| !is_ragged));
        let name = times
            .fields
            .first()
            .map_or("rows", |&field| self.name(field));
        keys.push(name, size, Vec::new(), &steps)?;
        keys.are_moments = times.are_moments;
        // `Keys::series` then runs along the last mode, which is time.
        keys.along = None;
        let mut row_times = times.values.clone();

        if every.is_some() {
            let spelling = |(at, &field)| (field, Spelling::of(&self.fields, times, at));
            let spellings: Vec<_> = times.fields.iter().enumerate().map(spelling).collect();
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
                    let index = grid.indices[early] + step;
                    let elapsed = grid.step * (index as f64 - grid.indices[after] as f64);
                    let time = match every.is_some_and(Every::is_in_days) {
                        true => times.values[after] + elapsed,
                        false => grid.times[index],
                    };
                    let cells = spellings
                        .iter()
                        .map(|(field, spelling)| (*field, Some(spelling.spell(time, after))));
                    added.push(AddedRow {
                        after,
                        cells: cells
                            .chain(reading.indexing.index.iter().map(|&field| (field, None)))
                            .collect(),
                    });
                    keys.of_rows.push(keys.of_rows[early] + step);
                    row_times.push(time);
                }
            }
        }
        keys.along = Some((keys.shape.len() - 1, row_times, grid.step));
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
}

/// Clears each column's `is_wanted` in gaps longer than `limit`. A gap runs between observations, or to an end.
pub(super) fn leave_long_gaps(
    keys: &Keys,
    limit: Every,
    is_wanted: &mut [Vec<bool>],
) -> Result<()> {
    let Some((_, times, step)) = &keys.along else {
        let allowed = "named, for gaps to have a length";
        return Err(Error::argument("time", "left out", allowed));
    };
    let most_steps = match limit.span {
        None => limit.size,
        Some(_) if keys.are_moments => limit.size / step,
        Some(_) => {
            let allowed = "a number of steps, without timestamps";
            return Err(Error::argument("max-gap", "a duration", allowed));
        }
    };
    for rows in keys.series() {
        for is_wanted in &mut *is_wanted {
            let missing: Vec<bool> = rows.iter().map(|&row| is_wanted[row]).collect();
            let mut start = 0;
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
                        .for_each(|&row| is_wanted[row] = false);
                }
                start = end;
            }
        }
    }
    Ok(())
}
