//! The builder for multi-task models.

use std::sync::Arc;
use std::time::Instant;

use ndarray::Array2;

use super::control::{Control, control_setters, setters};
use super::{Model, Report};
use crate::backend::{Engine, Precision};
use crate::data::{Loss, Tasks};
use crate::error::{Error, Result};
use crate::model::Amount;
use crate::model::multitask::{
    self, IndexedTable, Kernel, MultiTaskParams, Prepared, Regularizer, Weights,
};
use crate::select::Job;
use crate::select::multitask::choose;
use crate::solver::Limits;

const TOLERANCE: f64 = 1e-4;
/// For models that alternate, whose tolerance is on the root of the objective's fall.
const ALTERNATING_TOLERANCE: f64 = 3e-3;
const MAX_ITERATIONS: usize = 3000;
/// A kernel on more distinct rows than this is approximated.
const LANDMARKS: usize = 3072;

/// Learns many related tasks together, by
///
/// `minimise 1/T sum_t 1/m_t sum_i loss(y, <w_t, x>) + lambda Omega(W)`
///
/// where task `t` has `m_t` rows, `T` counts the tasks with rows, and `Omega` is a [`Regularizer`].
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
    params: MultiTaskParams,
    pub(super) control: Control,
    start: Option<Arc<Array2<f64>>>,
}

impl MultiTask {
    /// Every setting left to cross-validation.
    pub fn new() -> Self {
        Self::default()
    }

    setters! {
        /// Replaces all model settings, for example by those in an earlier fit's report.
        params(params: MultiTaskParams) => params = params;
        /// How tasks share. The default is [`Regularizer::Auto`].
        regularizer(regularizer: Regularizer) => params.model = regularizer;
        /// The loss. The default is [`Loss::Squared`].
        loss(loss: Loss) => params.loss = loss;
        /// The penalty's weight.
        lambda(lambda: f64) => params.lambda = Some(lambda);
        /// For [`Regularizer::Mean`]: 1 fits the tasks apart, and 0 as one.
        beta(beta: f64) => params.beta = Some(beta);
        /// The second weight of `Graph`, `MeanTrace` and `Orthogonal`.
        gamma(gamma: f64) => params.gamma = Some(gamma);
        /// The radius of `Envelope`, or of the codes of `Dictionary`.
        alpha(alpha: f64) => params.alpha = Some(alpha);
        /// The weight on the overlap of the groups of [`Regularizer::Orthogonal`].
        rho(rho: f64) => params.rho = Some(rho);
        /// For [`Regularizer::Tucker`]: a rank for each task column, for the targets if there are
        /// several, and for the features.
        ranks(ranks: &[usize]) => params.ranks = Some(ranks.to_vec());
        /// The size of [`Regularizer::Dictionary`].
        atoms(atoms: usize) => params.atoms = Some(atoms);
        /// A kernel on the inputs, for `Ridge`, `Pooled`, `Mean` and `Graph`.
        kernel(kernel: Kernel) => params.kernel = Some(kernel);
        /// The Gaussian kernel's width.
        bandwidth(bandwidth: f64) => params.bandwidth = Some(bandwidth);
        /// The polynomial kernel's degree.
        degree(degree: u32) => params.degree = Some(degree);
        /// One task for each label of the first task column, with the others as indicators.
        flat(flat: bool) => params.flat = flat;
        /// The bare objective: no intercepts, scaling or further shared weights.
        raw(raw: bool) => params.raw = raw;
    }

    control_setters!();

    /// Starts a convex model from an earlier one. If the shapes differ, the fit starts cold.
    pub fn warm_start(mut self, earlier: &Model) -> Self {
        self.start = Some(Arc::new(earlier.weights.own.clone()));
        self
    }

    pub(super) fn limits<'a>(&self, job: &'a Job, model: Regularizer) -> Limits<'a> {
        let alternates = matches!(model, Regularizer::Tucker | Regularizer::Dictionary);
        self.control.limits(
            job,
            [if alternates {
                ALTERNATING_TOLERANCE
            } else {
                TOLERANCE
            }; 2],
            MAX_ITERATIONS,
        )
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
        let (recipe, evidence) = choose(&job, table, &given(lambdas[0]))?;
        let (indexed, rows) = (
            IndexedTable::new(table, &recipe)?,
            (0..table.rows()).collect::<Vec<_>>(),
        );
        let limits = self.limits(&job, recipe.params.model);

        let walk = |engine: &Engine| {
            let Prepared {
                features,
                design,
                warnings,
            } = indexed.prepare(engine, &rows, &recipe, LANDMARKS)?;
            let start = self
                .start
                .as_deref()
                .filter(|start| start.dim() == (design.tasks(), design.width()));
            let mut path = multitask::open(engine, &design, &recipe, start)?;
            let fit = |lambda: &Option<f64>| {
                let recipe = recipe
                    .with(|recipe| recipe.lambda = lambda.map_or(recipe.lambda, Amount::Given));
                let (run, finished) = (path.solve(&recipe, &limits)?, path.finish(&recipe)?);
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
                    validation: evidence.candidates.clone(),
                    baselines: evidence.baselines.clone(),
                    expected_error: evidence.expected_error,
                    ..Report::new(&job, engine, run, params, started)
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
