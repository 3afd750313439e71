//! Adding tasks to a fitted model.

mod hierarchical;
mod penalised;

use std::time::Instant;

use super::model::Fit;
use super::{Model, MultiTask, Report};
use crate::backend::Precision;
use crate::data::Tasks;
use crate::error::{Error, Result};
use crate::model::multitask::{CONVEX, Fitter};
use crate::select::Job;
use crate::solver::Limits;

impl MultiTask {
    /// A copy of `model` with the table's new tasks, each fitted to its own few rows under what the
    /// model learned: its mean, its covariances, its features, its dictionary or its factors. The
    /// fewer rows a task has, the nearer it stays to those.
    ///
    /// The old data is not needed, and the predictions of the tasks that the model was trained on do
    /// not change. Their rows are left out, with a warning. The copy keeps the other rows, so that a
    /// later call can add to them. The model's settings are used; of this builder's, only the device,
    /// precision, limits and observer are. The report keeps the old model's objective and ranks.
    ///
    /// # Errors
    /// If a column that the model needs is absent, or the table has no new task.
    pub fn adapt(&self, model: &Model, table: &Tasks) -> Result<Model> {
        let (started, job) = (Instant::now(), self.control.job(Precision::F64)?);
        model.check(table)?;
        let mut adapting = Adapting {
            limits: self.control.limits(&job, CONVEX.last),
            job: &job,
            model,
            table,
            grown: model.clone(),
            warnings: Vec::new(),
        };
        let (run, engine) = job.placer.time(crate::backend::Phase::Solve, || {
            match (model.method().fitter(), &model.fit) {
                (Fitter::Penalised(method), Fit::Penalised(fit)) => adapting.penalised(method, fit),
                (Fitter::Hierarchical(method), Fit::Hierarchical(fit)) => {
                    adapting.hierarchical(method, fit)
                }
                _ => unreachable!("a model's fit is of its method's kind"),
            }
        })?;
        let Adapting {
            mut grown,
            warnings,
            ..
        } = adapting;
        grown.report = Report {
            objective: model.report.objective,
            ranks: model.report.ranks.clone(),
            ..Report::new(&job, &engine, run, model.report.params.clone(), started)
        };
        grown.report.warnings.extend(warnings);
        grown.fill_empty_tasks(model.rows.len());
        Ok(grown)
    }
}

struct Adapting<'a> {
    job: &'a Job,
    limits: Limits<'a>,
    model: &'a Model,
    table: &'a Tasks,
    grown: Model,
    warnings: Vec<String>,
}

/// One value to learn from.
struct Output {
    row: usize,
    target: usize,
    task: usize,
    value: f64,
    weight: f64,
}

impl Adapting<'_> {
    /// Returns the target values for which `is_new(row, target, task)` holds, and adds them to their
    /// tasks' row counts. Those tasks must already be in the model.
    fn outputs(&mut self, is_new: impl Fn(usize, usize, usize) -> bool) -> Result<Vec<Output>> {
        let (table, index) = (self.table, &self.grown.task_index);
        let (tasks, values) = (
            index.locate(table)?,
            index.read_targets(table, self.model.loss())?,
        );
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
