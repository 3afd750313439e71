//! Finds a table's faulty readings, by predicting each without it.

use std::collections::HashSet;

use super::builder::Completion;
use super::filler::Filler;
use crate::api::Fault;
use crate::backend::Phase;
use crate::data::{Observations, Summary};
use crate::error::Result;
use crate::model::completion::{CompletionParams, Penalty};
use crate::select::Job;
use crate::select::completion::{Plan, unvalidated};
use crate::select::faults::{Column, long_runs, spikes};
use crate::solver::Stage;
use crate::table::{Arranged, Wide};

/// Each prediction hides one entry in so many. It is prime, so that it does not fall in step with a period.
const FOLDS: usize = 7;
/// Each pass hides from the next whatever has this share of a spike's error, unless a worse reading in its
/// row, or within so many steps, may be the cause.
const SUSPECT: f64 = 0.3;
const PASSES: usize = 3;
const BLAMED_STEPS: usize = 2;

/// The table's columns of measurements. Each list has an entry for each of those, and then for each row.
struct Readings<'a> {
    builder: Completion,
    job: Job,
    plan: Plan,
    seen: &'a Observations<'a>,
    cells: Vec<Vec<usize>>,
    values: Vec<Vec<f64>>,
    /// Each row's place in its series.
    steps: Vec<usize>,
}

impl Readings<'_> {
    /// Fits the readings that are not `hidden`, and predicts each without it.
    fn predict(&self, hidden: &[Vec<bool>]) -> Result<Vec<Column>> {
        let without = |is_out: &dyn Fn(usize, usize) -> bool| {
            let entries = (0..self.cells.len())
                .flat_map(|at| (0..self.steps.len()).map(move |row| (at, row)));
            let out = HashSet::<usize>::from_iter(
                entries
                    .filter(|&(at, row)| hidden[at][row] || is_out(at, row))
                    .map(|(at, row)| self.cells[at][row]),
            );
            self.seen.without(|cell, _| out.contains(&cell))
        };
        let (filler, kept) = (
            self.builder
                .filler(&self.job, &self.plan, Stage::Validating),
            without(&|_, _| false),
        );
        let whole = Filler {
            keeps_parts: true,
            ..filler
        }
        .fill::<f64>(&kept, &Summary::of(&kept)?, None)?;
        let mut columns = Vec::from_iter(self.cells.iter().zip(&self.values).map(
            |(cells, values)| Column {
                values: values.clone(),
                fills: whole.at(cells).values,
            },
        ));
        for fold in (0..FOLDS).filter(|_| !self.job.watch.stopped()) {
            let is_out = |at: usize, row: usize| (self.steps[row] + 3 * at) % FOLDS == fold;
            let kept = without(&is_out);
            let Ok(summary) = Summary::of(&kept) else {
                continue;
            };
            let filled = Filler {
                given: &whole.learned,
                ..filler
            }
            .fill::<f64>(&kept, &summary, None)?;
            for (at, column) in columns.iter_mut().enumerate() {
                (0..self.steps.len())
                    .filter(|&row| is_out(at, row))
                    .for_each(|row| column.fills[row] = filled.values[self.cells[at][row]]);
            }
        }
        Ok(columns)
    }
}

/// Whether each score is over `least`, with none worse in its row or nearby in its column, but for those `explained`.
fn worst(
    scores: &[Vec<f64>],
    explained: &[Vec<bool>],
    series: &[Vec<usize>],
    least: f64,
) -> Vec<Vec<bool>> {
    let mut is_worst = Vec::from_iter(
        scores
            .iter()
            .map(|scores| Vec::from_iter(scores.iter().map(|&score| score > least))),
    );
    for (at, is_worst) in is_worst.iter_mut().enumerate() {
        let is_worse = |row: usize, (other, near): (usize, usize)| {
            !explained[at][row] && !explained[other][near] && scores[other][near] > scores[at][row]
        };
        for (row, is_worst) in is_worst.iter_mut().enumerate().filter(|entry| *entry.1) {
            *is_worst = !(0..scores.len()).any(|other| is_worse(row, (other, row)));
        }
        for (rows, place) in series
            .iter()
            .flat_map(|rows| (0..rows.len()).map(move |place| (rows, place)))
        {
            let mut nearby = rows[place.saturating_sub(BLAMED_STEPS)..]
                .iter()
                .take(2 * BLAMED_STEPS + 1);
            is_worst[rows[place]] &= !nearby.any(|&near| is_worse(rows[place], (at, near)));
        }
    }
    is_worst
}

impl Completion {
    /// The row and the column of each faulty reading, column by column.
    pub(super) fn faults(
        &self,
        table: &Wide,
        arranged: &Arranged,
    ) -> Result<Vec<([usize; 2], Fault)>> {
        let (time_mode, (rows, width), matrix) =
            (arranged.time_mode(), arranged.shape(), arranged.matrix());
        let series = if time_mode.is_some() {
            arranged.rows_in_series()
        } else {
            &[]
        };
        let penalty = if series.iter().any(|rows| rows.len() > 1) {
            Penalty::OF_SERIES
        } else {
            Penalty::OF_ROWS
        };
        let params = CompletionParams {
            penalty,
            time_mode: time_mode.filter(|_| penalty == Penalty::OF_SERIES),
            ..Default::default()
        };
        let builder = Self {
            interval: None,
            start: None,
            ..self.clone()
        }
        .params(params)
        .for_table(table, arranged)?
        .0;
        let (job, summary, _) = builder.begin(&arranged.seen)?;
        let plan = unvalidated(
            &job,
            builder.target(&arranged.seen, &summary),
            &builder.params,
        )?;
        let (measured, all_cells) = (
            Vec::from_iter(arranged.measurements()),
            Vec::from_iter(arranged.cells()),
        );
        let mut steps = Vec::from_iter(0..rows);
        series
            .iter()
            .flat_map(|rows| rows.iter().enumerate())
            .for_each(|(step, &row)| steps[row] = step);
        let readings = Readings {
            cells: measured
                .iter()
                .map(|column| {
                    all_cells[column.1..]
                        .iter()
                        .copied()
                        .step_by(width)
                        .collect()
                })
                .collect(),
            values: measured
                .iter()
                .map(|column| matrix.column(column.1).to_vec())
                .collect(),
            seen: &arranged.seen,
            builder,
            job,
            plan,
            steps,
        };
        let runs = Vec::from_iter(
            readings
                .values
                .iter()
                .map(|values| long_runs(values, series)),
        );
        let (mut suspects, mut found) = (vec![vec![false; rows]; measured.len()], Vec::new());
        let predict = |hidden: &[Vec<bool>]| {
            readings
                .job
                .placer
                .time(Phase::Validate, || readings.predict(hidden))
        };
        for (suspects, runs) in suspects.iter_mut().zip(&runs) {
            runs.iter()
                .flat_map(|run| &run.rows)
                .for_each(|&row| suspects[row] = true);
        }
        let mut columns = predict(&suspects)?;
        let mut faults = vec![vec![None; rows]; measured.len()];
        for ((faults, runs), column) in faults.iter_mut().zip(&runs).zip(&columns) {
            runs.iter()
                .filter(|run| run.is_stuck(&column.fills))
                .flat_map(|run| &run.rows)
                .for_each(|&row| faults[row] = Some(Fault::Stuck));
        }
        // A reading in a long run is no spike, whether or not the run is a fault.
        let in_runs = suspects.clone();
        let scores = |columns: &mut [Column], suspects: &[Vec<bool>]| {
            for (column, in_runs) in columns.iter_mut().zip(&in_runs) {
                column
                    .values
                    .iter_mut()
                    .zip(in_runs)
                    .filter(|entry| *entry.1)
                    .for_each(|(value, _)| *value = f64::NAN);
            }
            spikes(columns, suspects, series)
        };
        for _ in 1..PASSES {
            let more = worst(&scores(&mut columns, &suspects), &suspects, series, SUSPECT);
            let pairs = suspects
                .iter_mut()
                .flatten()
                .zip(more.iter().flatten().zip(in_runs.iter().flatten()));
            pairs.for_each(|(suspect, (more, in_run))| *suspect = more | in_run);
            columns = predict(&suspects)?;
        }
        let are_spikes = worst(&scores(&mut columns, &suspects), &suspects, series, 1.0);
        for (at, &(field, _, given)) in measured.iter().enumerate() {
            for row in 0..rows - arranged.added.len() {
                let is_wild = readings.values[at][row].is_nan() && !given[row].is_nan();
                let fault =
                    faults[at][row].or((are_spikes[at][row] || is_wild).then_some(Fault::Spike));
                found.extend(
                    fault
                        .filter(|_| !given[row].is_nan())
                        .map(|fault| ([row, field], fault)),
                );
            }
        }
        Ok(found)
    }
}
