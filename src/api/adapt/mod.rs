//! Adding tasks to a fitted model.

mod adapting;
mod hierarchical;
mod penalised;

use std::time::Instant;

use self::adapting::Adapting;
use super::model::Fit;
use super::{Model, MultiTask, Report};
use crate::backend::Precision;
use crate::data::Tasks;
use crate::error::Result;
use crate::model::multitask::{CONVEX, Fitter};
use crate::solver::Run;

impl MultiTask {
    /// A copy of `model` with the table's new tasks, each fitted to its own few rows under what the
    /// model learned: its mean, its covariances, its features, its dictionary, its factors or its layers. The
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
        let (screened, warnings) = model.prepared(table)?;
        let table = screened.as_ref().unwrap_or(table);
        let outcomes = table.by_outcome()?;
        let table = outcomes.as_ref().map_or(table, |(table, _)| table);
        let mut adapting = Adapting {
            limits: self.control.limits(&job, CONVEX.last),
            job: &job,
            model,
            table,
            grown: model.clone(),
            warnings,
        };
        let (run, engine) = job.placer.time(crate::backend::Phase::Solve, || {
            match (model.method().fitter(), &model.fit) {
                (Fitter::Penalised(method), Fit::Penalised(fit)) => adapting.penalised(method, fit),
                (Fitter::Hierarchical(method), Fit::Hierarchical(fit)) => {
                    adapting.hierarchical(method, fit)
                }
                (Fitter::Network, Fit::NetworkAlone) => {
                    adapting.enrol_tasks()?;
                    adapting.outputs(|_, _, task| task >= model.fitted)?;
                    Ok((Run::new(), job.placer.cpu()))
                }
                _ => unreachable!("a model's fit is of its method's kind"),
            }
        })?;
        let Adapting {
            mut grown,
            warnings,
            ..
        } = adapting;
        if let Some(network) = &mut grown.network {
            network.adapt(table, &grown.task_index)?;
        }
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
