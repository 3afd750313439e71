//! Adding tasks to a fitted model.

use std::collections::BTreeSet;
use std::time::Instant;

use ndarray::{Array1, Axis};

use super::{Model, MultiTask, Report};
use crate::backend::{Engine, Precision};
use crate::data::Tasks;
use crate::error::{Error, Result};
use crate::model::multitask::CONVEX;
use crate::model::multitask::adapt::{Example, Learned, NewTasks};

impl MultiTask {
    /// A copy of `model` with the table's new tasks, each fitted to its own few rows under what the
    /// model learned: its mean, its features, its dictionary or its factors.
    ///
    /// The old data is not needed, and the predictions of old tasks do not change. Rows of tasks that
    /// the model was trained on are left out, with a warning. The model's settings are used; of this
    /// builder's, only the device, precision, limits and observer are. The report keeps the old
    /// model's objective and ranks.
    ///
    /// # Errors
    /// If a column that the model needs is absent, or the table has no new task.
    pub fn adapt(&self, model: &Model, table: &Tasks) -> Result<Model> {
        let (started, job, params) = (
            Instant::now(),
            self.control.job(Precision::F64)?,
            &model.report.params,
        );
        table.check()?;
        let (mut grown, targets) = (model.clone(), model.task_index.read_targets(table)?);
        let slice_mode = grown.enrol(table)?;
        let tasks = grown
            .task_index
            .locate(table)?
            .mapv(|task| task.expect("every task was enrolled") as usize);
        let places = grown.places(model, slice_mode);

        let (mut outputs, mut passed_over, mut totals) =
            (Vec::new(), 0, vec![0.0; grown.rows.len()]);
        for ((row, target), &task) in tasks.indexed_iter().filter(|&((row, target), _)| {
            table.weight(row) > 0.0 && !targets[[row, target]].is_nan()
        }) {
            match model.rows.get(task) {
                Some(1..) => passed_over += 1,
                _ => outputs.push((row, target, task)),
            }
        }
        if outputs.is_empty() {
            return Err(Error::data(
                "the table has no row with a target for a task that is new to the model",
            ));
        }
        for &(row, _, task) in &outputs {
            totals[task] += table.weight(row);
            grown.rows[task] += 1;
        }

        let mut units: Vec<usize> = outputs.iter().map(|output| places[output.2].0).collect();
        units.sort_unstable();
        units.dedup();

        let (width, mut warnings) = (model.features.width(), Vec::new());
        let features = model.features.apply(
            &job.placer.cpu(),
            table,
            &(0..table.rows()).collect::<Vec<_>>(),
            &mut warnings,
        )?;
        let example = |&(row, target, task): &(usize, usize, usize)| Example {
            unit: units.partition_point(|&unit| unit < places[task].0),
            part: places[task].1,
            target: targets[[row, target]],
            offset: features
                .row(row)
                .dot(&(&grown.weights.shared + &grown.weights.own.row(task))),
            weight: table.weight(row) / totals[task],
            row,
        };
        let mut examples: Vec<Example> = outputs.iter().map(example).collect();
        examples.sort_by_key(|example| example.unit);
        let parts = slice_mode.map_or(1, |mode| model.fitted / model.task_index.shape()[mode]);
        let limits = self.control.limits(&job, CONVEX.last);
        let fit = |engine: &Engine| {
            let new = NewTasks {
                features: features.view(),
                examples: &examples,
                units: units.len(),
                parts,
                loss: params.loss,
                engine,
                limits: &limits,
            };
            model.method().adapt(&model.learned(slice_mode), &new)
        };
        let ((found, run), engine) = job
            .placer
            .run((examples.len() * width * width) as f64, fit)?;

        for (mut own, &(unit, part)) in grown.weights.own.rows_mut().into_iter().zip(&places) {
            if let Ok(unit) = units.binary_search(&unit) {
                own += &found
                    .row(unit)
                    .slice_axis(Axis(0), (part * width..(part + 1) * width).into());
            }
        }
        warnings.extend((passed_over > 0).then(|| {
            format!("{passed_over} rows of tasks that the model already has were left out")
        }));
        grown.report = Report {
            objective: model.report.objective,
            ranks: model.report.ranks.clone(),
            ..Report::new(&job, &engine, run, params.clone(), started)
        };
        grown.report.warnings.extend(warnings);
        Ok(grown.fill_empty_tasks(model.rows.len()))
    }
}

impl Model {
    /// Adds the table's new labels and tasks. If, in a tensor model, every row has a new label in the
    /// same one column, each such label brings a whole slice of tasks, and that mode is returned.
    fn enrol(&mut self, table: &Tasks) -> Result<Option<usize>> {
        let (mut codes, mut grown_columns) = (Vec::new(), Vec::new());
        for (at, (name, levels)) in self.task_index.columns.iter_mut().enumerate() {
            let (column, known) = (table.labelled(name)?, levels.len());
            column.extend(levels);
            let place_of = column.places_in(levels);
            let code = |row| place_of(row).expect("every label is known now") as u32;
            codes.push((0..table.rows()).map(code).collect::<Vec<u32>>());
            if levels.len() > known {
                grown_columns.push((at, known..levels.len()));
            }
        }
        let combination = |row: usize| codes.iter().map(move |codes| codes[row]);
        let slice = match (&grown_columns[..], &self.task_index.grid) {
            ([(column, new)], Some((modes, shape))) => {
                let within = |row: usize| {
                    modes.iter().zip(shape).all(|(&other, &size)| {
                        other == *column
                            || codes
                                .get(other)
                                .is_none_or(|codes| (codes[row] as usize) < size)
                    })
                };
                let only_new = (0..table.rows())
                    .all(|row| new.contains(&(codes[*column][row] as usize)) && within(row));
                modes
                    .iter()
                    .position(|mode| mode == column)
                    .filter(|_| only_new)
                    .map(|mode| (mode, *column, new.clone()))
            }
            _ => None,
        };
        let members: Vec<Vec<u32>> = match &slice {
            Some((_, column, new)) => {
                let relabelled = |label: usize| {
                    self.task_index.members[..self.fitted]
                        .iter()
                        .filter(|member| member[*column] == 0)
                        .map(move |member| {
                            [&member[..*column], &[label as u32], &member[column + 1..]].concat()
                        })
                };
                new.clone().flat_map(relabelled).collect()
            }
            None => {
                let all = (0..table.rows()).flat_map(|row| {
                    (0..self.task_index.targets.len() as u32)
                        .map(move |target| combination(row).chain([target]).collect())
                });
                let mut members: BTreeSet<Vec<u32>> = all.collect();
                self.task_index
                    .members
                    .iter()
                    .for_each(|known| _ = members.remove(known));
                members.into_iter().collect()
            }
        };
        for member in members {
            // Penalties are centred on zero, but a graph's new task has no edges to go by.
            let start = match self.method().follows_edges() {
                true => self.fallback(member[member.len() - 1] as usize) - &self.weights.shared,
                false => Array1::zeros(self.features.width()),
            };
            self.weights
                .own
                .push_row(start.view())
                .expect("the widths agree");
            self.task_index.members.push(member);
            self.rows.push(0);
        }
        Ok(slice.map(|slice| slice.0))
    }

    /// Each task's unit, and its place among that unit's tasks.
    fn places(&self, before: &Model, slice_mode: Option<usize>) -> Vec<(usize, usize)> {
        let (old, parts) = (
            before.rows.len(),
            slice_mode.map_or(1, |mode| self.fitted / self.task_index.shape()[mode]),
        );
        (0..self.rows.len())
            .map(|task| {
                if task < old {
                    (task, 0)
                } else {
                    (old + (task - old) / parts, (task - old) % parts)
                }
            })
            .collect()
    }

    fn learned(&self, slice_mode: Option<usize>) -> Learned<'_> {
        let with_rows = self.rows[..self.fitted].iter().filter(|&&rows| rows > 0);
        Learned {
            params: &self.report.params,
            own: self.weights.own.slice_axis(Axis(0), (..self.fitted).into()),
            shape: self.task_index.shape(),
            tasks: with_rows.count() as f64,
            slice_mode,
            atoms: self.atoms.as_ref(),
            tucker: self.tucker.as_ref(),
        }
    }
}
