//! The builder for multi-task models.

use std::sync::Arc;
use std::time::Instant;

use ndarray::Array2;

use super::Model;
use super::control::{Control, control_setters};
use super::final_fit::FinalFit;
use super::model::Fit;
use crate::backend::{Engine, Precision, Purpose};
use crate::data::{Derivation, Tasks};
use crate::error::{Error, Result};
use crate::model::multitask::kernel::LANDMARKS;
use crate::model::multitask::{Fitter, IndexedTable, MultiTaskParams, network};
use crate::select::multitask::{choose, wants_sparse};
use crate::select::{Effort, Job};

/// Learns many related tasks together, by
///
/// `minimise 1/T sum_t 1/m_t sum_i loss(y, <w_t, x>) + lambda Omega(W)`
///
/// where task `t` has `m_t` rows, `T` counts the tasks with rows, and `Omega` is a [`Regularizer`](crate::Regularizer).
/// The models `Mixed` and `Clustered` have no penalty, and learn by likelihood how far the tasks differ.
/// `Network` learns curves and interactions, and the default blends it in where that gains.
///
/// Every setting left out, the regularizer included, is cross-validated. Unless the fit is
/// [`raw`](Self::raw), features are centred and scaled, and each task has an intercept. Arithmetic
/// is in f64 on the CPU, and a network's in f32. Builder methods never fail: the fit checks them.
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
    effort: Effort,
    start: Option<Arc<Array2<f64>>>,
}

impl MultiTask {
    /// Every setting left to cross-validation.
    pub fn new() -> Self {
        Self::default()
    }

    control_setters!();

    /// How much may be spent on choosing a model, where none is named.
    pub fn effort(self, effort: Effort) -> Self {
        Self { effort, ..self }
    }

    /// Starts a convex model from an earlier one. If the shapes differ, the fit starts cold.
    pub fn warm_start(mut self, earlier: &Model) -> Self {
        self.start = match &earlier.fit {
            Fit::Penalised(fit) => Some(Arc::new(fit.weights.specific.clone())),
            Fit::Hierarchical(_) | Fit::NetworkAlone => None,
        };
        self
    }

    /// Fits a model to the table's targets.
    ///
    /// # Errors
    /// If a setting is out of range, a value is infinite, there is no target, the job is too large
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
        let started = Instant::now();
        let job = Job {
            effort: self.effort,
            ..self.control.job(Precision::F64)?
        };
        let given = |lambda| MultiTaskParams {
            lambda,
            ..self.params.clone()
        };
        table.check()?;
        // The bare objective takes the numbers as they are.
        let (screened, warnings) = table.screened(None).filter(|_| !self.params.raw).unzip();
        let table = screened.as_ref().unwrap_or(table);
        lambdas
            .iter()
            .try_for_each(|&lambda| given(lambda).check(table))?;
        if table.targets.is_empty() || table.rows() == 0 {
            return Err(Error::data("a fit needs a target and at least one row"));
        }
        let (outcomes, trials) = table.by_outcome()?.unzip();
        let table = outcomes.as_ref().unwrap_or(table);
        if table.rows() == 0 {
            return Err(Error::data("there is no row with a target and its trials"));
        }
        let (source, (derivation, derived)) = (table, Derivation::fit(table)?);
        let table = derived.as_ref().unwrap_or(table);
        let stored = table.stored(wants_sparse(&job, table, &given(lambdas[0])))?;
        let table = stored.as_ref().unwrap_or(table);
        let selection = choose(
            &job,
            table,
            &given(lambdas[0]),
            self.control.limits(&job, network::STOPPING),
        )?;
        let recipe = &selection.choice.recipe;
        let last = FinalFit {
            indexed: IndexedTable::new(table, recipe)?,
            limits: self.control.limits(&job, recipe.method().stoppings().last),
            job: &job,
            derivation,
            trials,
            selection: &selection,
            warnings: warnings.unwrap_or_default(),
            started,
        };
        let mut models = match recipe.method().fitter() {
            Fitter::Penalised(method) => {
                let walk = |engine: &Engine| {
                    last.penalised(method, engine, self.start.as_deref(), lambdas)
                };
                let fits = last
                    .indexed
                    .cost(method, recipe)
                    .workload
                    .times(lambdas.len() as f64);
                let workload = fits.and(last.indexed.kernel_workload(recipe, LANDMARKS));
                job.placer.run(Purpose::Result, workload, walk)?.0
            }
            Fitter::Hierarchical(method) => vec![last.hierarchical(method)?],
            Fitter::Network => vec![last.network()?],
        };
        for model in models.iter_mut().filter(|model| model.network.is_some()) {
            model.effects = model.measure_effects(source, table)?;
            model.report.stamp(&job, started);
        }
        Ok(models)
    }
}
