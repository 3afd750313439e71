//! Adding tasks to a penalised model.

use std::collections::{BTreeMap, BTreeSet};

use ndarray::{Array1, Array2, Axis, aview1};

use super::adapting::Adapting;
use crate::api::Model;
use crate::api::model::{AdaptedTask, Fit, Penalised};
use crate::backend::{Engine, Purpose, Workload};
use crate::data::Tasks;
use crate::error::Result;
use crate::model::multitask::adapt::{Example, Learned, NewTasks};
use crate::model::multitask::{PenalisedMethod, Weights};
use crate::solver::Run;

impl Adapting<'_> {
    pub(super) fn penalised(
        &mut self,
        method: &dyn PenalisedMethod,
        old: &Penalised,
    ) -> Result<(Run, Engine)> {
        let (model, mut fit) = (self.model, old.clone());
        let slice_mode = self.grown.enrol(&mut fit.weights, self.table)?;
        let (places, width) = (self.grown.places(model, slice_mode), model.features.width());
        let mut earlier: BTreeMap<usize, AdaptedTask> = fit
            .adapted
            .drain(..)
            .map(|adapted| (adapted.task, adapted))
            .collect();
        let is_trained = |task: usize| {
            task < model.fitted && model.rows[task] > 0 && !earlier.contains_key(&task)
        };
        let outputs = self.outputs(|_, _, task| !is_trained(task))?;

        let all: Vec<usize> = (0..self.table.rows()).collect();
        let features =
            model
                .features
                .apply(&self.job.placer.cpu(), self.table, &all, &mut self.warnings)?;
        let mut tasks = BTreeMap::new();
        for output in outputs {
            let (task, row) = (output.task, output.row);
            let fresh = || AdaptedTask {
                task,
                start: fit.weights.specific.row(task).to_vec(),
                rows: Vec::new(),
            };
            let adapted = tasks
                .entry(task)
                .or_insert_with(|| earlier.remove(&task).unwrap_or_else(fresh));
            adapted.rows.push((
                features.row(row).to_vec(),
                [output.value, output.weight, self.table.offset(row)],
            ));
        }
        let mut units: Vec<usize> = tasks.keys().map(|&task| places[task].0).collect();
        units.dedup();

        let trained = model.rows[..model.fitted].iter().filter(|&&rows| rows > 0);
        let typical = trained.clone().sum::<usize>() as f64 / trained.count().max(1) as f64;
        let weights = || {
            tasks
                .values()
                .flat_map(|adapted| &adapted.rows)
                .map(|(_, [_, weight, _])| weight)
        };
        let task_weight = typical.max(1.0) * weights().sum::<f64>() / weights().count() as f64;
        let (mut examples, mut rows) = (Vec::new(), Array2::zeros((0, width)));
        for (&task, adapted) in &tasks {
            let start = aview1(&adapted.start);
            fit.weights.specific.row_mut(task).assign(&start);
            let before = &fit.weights.shared + &start;
            for (features, [target, weight, offset]) in &adapted.rows {
                examples.push(Example {
                    unit: units.partition_point(|&unit| unit < places[task].0),
                    part: places[task].1,
                    row: rows.nrows(),
                    target: *target,
                    offset: offset + before.dot(&aview1(features)),
                    weight: weight / task_weight,
                });
                rows.push_row(aview1(features)).expect("the widths agree");
            }
        }
        let parts = slice_mode.map_or(1, |mode| model.fitted / model.task_index.shape()[mode]);
        let solve = |engine: &Engine| {
            let new = NewTasks {
                features: rows.view(),
                examples: &examples,
                units: units.len(),
                parts,
                loss: model.loss(),
                engine,
                limits: &self.limits,
            };
            method.adapt(&model.learned(old, slice_mode), &new)
        };
        let ((found, run), engine) = self.job.placer.run(
            Purpose::Result,
            Workload::direct(
                (examples.len() * width * width) as f64,
                (examples.len() * width) as f64,
            ),
            solve,
        )?;
        for (mut specific, &(unit, part)) in
            fit.weights.specific.rows_mut().into_iter().zip(&places)
        {
            if let Ok(unit) = units.binary_search(&unit) {
                specific += &found
                    .row(unit)
                    .slice_axis(Axis(0), (part * width..(part + 1) * width).into());
            }
        }
        // A slice's tasks are fitted jointly, so their rows are not kept: later calls start from these weights.
        earlier.extend(tasks.into_iter().filter(|_| slice_mode.is_none()));
        fit.adapted = earlier.into_values().collect();
        self.grown.fit = Fit::Penalised(Box::new(fit));
        Ok((run, engine))
    }
}

impl Model {
    /// Adds the table's new labels and tasks. If, in a tensor model, every row has a new label in the
    /// same one column, each such label brings a whole slice of tasks, and that mode is returned.
    fn enrol(&mut self, weights: &mut Weights, table: &Tasks) -> Result<Option<usize>> {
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
                true => self.fallback(weights, member[member.len() - 1] as usize) - &weights.shared,
                false => Array1::zeros(self.features.width()),
            };
            weights
                .specific
                .push_row(start.view())
                .expect("the widths agree");
            self.task_index.members.push(member);
            self.rows.push(0);
        }
        Ok(slice.map(|slice| slice.0))
    }

    /// Each task's unit, and its position in that unit. A unit is one task, or a new slice fitted jointly.
    fn places(&self, before: &Model, slice_mode: Option<usize>) -> Vec<(usize, usize)> {
        let old = before.rows.len();
        let parts = slice_mode.map_or(1, |mode| self.fitted / self.task_index.shape()[mode]);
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

    fn learned<'a>(&'a self, fit: &'a Penalised, slice_mode: Option<usize>) -> Learned<'a> {
        let with_rows = self.rows[..self.fitted].iter().filter(|&&rows| rows > 0);
        Learned {
            params: &self.report.params,
            specific: fit
                .weights
                .specific
                .slice_axis(Axis(0), (..self.fitted).into()),
            shape: self.task_index.shape(),
            tasks: with_rows.count() as f64,
            slice_mode,
            atoms: fit.atoms.as_ref(),
            tucker: fit.tucker.as_ref(),
        }
    }
}
