//! One adaptation in progress, and the target values that it learns from.

use std::collections::BTreeSet;

use crate::api::Model;
use crate::data::Tasks;
use crate::error::{Error, Result};
use crate::select::Job;
use crate::solver::Limits;

pub(super) struct Adapting<'a> {
    pub job: &'a Job,
    pub limits: Limits<'a>,
    pub model: &'a Model,
    pub table: &'a Tasks,
    pub grown: Model,
    pub warnings: Vec<String>,
}

/// One value to learn from.
pub(super) struct Output {
    pub row: usize,
    pub target: usize,
    pub task: usize,
    pub value: f64,
    pub weight: f64,
}

impl Adapting<'_> {
    /// Adds the table's new labels to the model, and a task for each new combination of them.
    pub fn enrol_tasks(&mut self) -> Result<()> {
        let (table, index, mut places) = (self.table, &mut self.grown.task_index, Vec::new());
        for (name, levels) in &mut index.columns {
            let column = table.labelled(name)?;
            column.extend(levels);
            places.push(column.places_in(levels));
        }
        let mut members = BTreeSet::new();
        for ((row, target), _) in index
            .locate(table)?
            .indexed_iter()
            .filter(|(_, task)| task.is_none())
        {
            let codes = places
                .iter()
                .filter_map(|place_of| place_of(row))
                .chain([target]);
            members.insert(Vec::from_iter(codes.map(|code| code as u32)));
        }
        index.members.extend(members);
        self.grown.rows.resize(index.members.len(), 0);
        Ok(())
    }

    /// Returns the target values for which `is_new(row, target, task)` holds, and adds them to their
    /// tasks' row counts. Those tasks must already be in the model.
    pub fn outputs(&mut self, is_new: impl Fn(usize, usize, usize) -> bool) -> Result<Vec<Output>> {
        let (table, index) = (self.table, &self.grown.task_index);
        let tasks = index.locate(table)?;
        let values = index.read_targets(table, self.model.loss())?;
        let output = |((row, target), task): ((usize, usize), &Option<u32>)| Output {
            row,
            target,
            task: task.expect("every task was enrolled") as usize,
            value: values[[row, target]],
            weight: table.weight(row),
        };
        let counted = tasks
            .indexed_iter()
            .map(output)
            .filter(|output| output.weight > 0.0 && !output.value.is_nan());
        let (new, old): (Vec<_>, Vec<_>) =
            counted.partition(|output| is_new(output.row, output.target, output.task));
        if new.is_empty() {
            return Err(Error::data(
                "the table has no row with a target for a task that is new to the model",
            ));
        }
        let rows = &self.model.rows;
        let is_repeated = |output: &&Output| rows.get(output.task).is_some_and(|&rows| rows > 0);
        let repeated = new.iter().filter(is_repeated).count();
        self.warnings.extend((repeated > 0).then(|| {
            format!("{repeated} rows were added to those of tasks that were adapted before")
        }));
        new.iter()
            .for_each(|output| self.grown.rows[output.task] += 1);
        self.warnings.extend((!old.is_empty()).then(|| {
            format!(
                "{} rows of tasks that the model already has were left out",
                old.len()
            )
        }));
        Ok(new)
    }
}
