//! The builder for multi-task models.

use std::sync::Arc;
use std::time::Instant;

use ndarray::Array2;

use super::control::{Control, control_setters};
use super::{Model, Report};
use crate::backend::{Engine, Precision};
use crate::data::Tasks;
use crate::error::{Error, Result};
use crate::model::Amount;
use crate::model::multitask::{Fitting, IndexedTable, MultiTaskParams, Prepared, Weights};
use crate::select::multitask::choose;

/// A kernel on more distinct rows than this is approximated.
const LANDMARKS: usize = 3072;

/// Learns many related tasks together, by
///
/// `minimise 1/T sum_t 1/m_t sum_i loss(y, <w_t, x>) + lambda Omega(W)`
///
/// where task `t` has `m_t` rows, `T` counts the tasks with rows, and `Omega` is a [`Regularizer`](crate::Regularizer).
///
/// Every setting left out, the regularizer included, is cross-validated. Unless the fit is
/// [`raw`](Self::raw), features are centred and scaled, and each task has an intercept. Arithmetic
/// is in f64 on the CPU. Builder methods never fail: the fit checks them.
///
/// ```
/// use modefold::ndarray::{Array1, Array2};
/// use modefold::{MultiTask, Regularizer, Tasks};
///
/// let x = Array2::from_shape_fn((60, 1), |(row, _)| (row / 3) as f64);
/// let y = Array1::from_shape_fn(60, |row| 2.0 * x[[row, 0]] + (row % 3) as f64);
/// let shop = (0..60).map(|row| ["north", "east", "south"][row % 3]);
/// let table = Tasks::new(x.view()).task("shop", shop).target("sales", y.view());
///
/// let model = MultiTask::new().regularizer(Regularizer::Mean).fit(&table)?;
/// assert!((model.predict(&table)?.scores()[[59, 0]] - 40.0).abs() < 0.1);
/// # Ok::<(), modefold::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct MultiTask {
    pub(super) params: MultiTaskParams,
    pub(super) control: Control,
    start: Option<Arc<Array2<f64>>>,
}

impl MultiTask {
    /// Every setting left to cross-validation.
    pub fn new() -> Self {
        Self::default()
    }

    control_setters!();

    /// Starts a convex model from an earlier one. If the shapes differ, the fit starts cold.
    pub fn warm_start(mut self, earlier: &Model) -> Self {
        self.start = Some(Arc::new(earlier.weights.own.clone()));
        self
    }

    /// Fits a model to the table's targets.
    ///
    /// # Errors
    /// If a setting is out of range, a value is not finite, there is no target, the job is too large
    /// for the machine, or a GPU that was asked for fails.
    pub fn fit(&self, table: &Tasks) -> Result<Model> {
        Ok(self.fit_each(table, &[self.params.lambda])?.remove(0))
    }

    /// One model for each lambda, each started from the last, so descending lambdas are quickest.
    /// Other settings that are left out are validated at the first.
    ///
    /// # Errors
    /// As for [`MultiTask::fit`], and if there is no lambda.
    pub fn fit_path(&self, table: &Tasks, lambdas: &[f64]) -> Result<Vec<Model>> {
        if lambdas.is_empty() {
            return Err(Error::argument("path", "empty", "one lambda or more"));
        }
        self.fit_each(
            table,
            &lambdas.iter().copied().map(Some).collect::<Vec<_>>(),
        )
    }

    fn fit_each(&self, table: &Tasks, lambdas: &[Option<f64>]) -> Result<Vec<Model>> {
        let (started, job) = (Instant::now(), self.control.job(Precision::F64)?);
        let given = |lambda| MultiTaskParams {
            lambda,
            ..self.params.clone()
        };
        table.check()?;
        lambdas
            .iter()
            .try_for_each(|&lambda| given(lambda).check(table))?;
        if table.targets.is_empty() || table.rows() == 0 {
            return Err(Error::data("a fit needs a target and at least one row"));
        }
        let choice = choose(&job, table, &given(lambdas[0]))?;
        let recipe = &choice.recipe;
        let (indexed, rows) = (
            IndexedTable::new(table, recipe)?,
            (0..table.rows()).collect::<Vec<_>>(),
        );
        let limits = self.control.limits(&job, recipe.method().stoppings().last);

        let walk = |engine: &Engine| {
            let Prepared {
                features,
                design,
                warnings,
            } = indexed.prepare(engine, &rows, recipe, LANDMARKS)?;
            let start = self
                .start
                .as_deref()
                .filter(|start| start.dim() == (design.tasks(), design.width()));
            let mut path = Fitting {
                design: &design,
                recipe,
                start,
            }
            .open(engine, &indexed)?;
            let fit = |lambda: &Option<f64>| {
                let recipe = recipe
                    .with(|recipe| recipe.lambda = lambda.map_or(recipe.lambda, Amount::Given));
                let (run, finished) = path.conclude(&recipe, limits)?;
                let Weights { own, shared } = &finished.weights;
                if !own.iter().chain(shared).all(|weight| weight.is_finite()) {
                    return Err(Error::Numerical(
                        "the weights overflowed; check the features' scale".into(),
                    ));
                }
                let bandwidth = features.kernel.as_ref().and_then(|kernel| kernel.bandwidth);
                let params = MultiTaskParams {
                    bandwidth,
                    ..path.params(&recipe)
                };
                let mut report = Report {
                    objective: finished.objective,
                    duality_gap: finished.duality_gap,
                    ranks: indexed.task_index.in_column_order(finished.ranks),
                    ..Report::new(&job, engine, run, params, started).with_evidence(&choice)
                };
                report.warnings.extend_from_slice(&warnings);
                Ok(Model {
                    features: features.clone(),
                    task_index: indexed.task_index.clone(),
                    weights: finished.weights,
                    fitted: design.tasks(),
                    rows: design.counts.clone(),
                    atoms: finished.atoms,
                    tucker: finished.tucker,
                    report,
                }
                .fill_empty_tasks(0))
            };
            lambdas.iter().map(fit).collect()
        };
        Ok(job.placer.run(indexed.work(), walk)?.0)
    }
}
