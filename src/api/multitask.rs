//! The builder for multi-task models.

use std::sync::Arc;
use std::time::Instant;

use ndarray::Array2;

use super::control::{Control, control_setters};
use super::model::{Fit, Hierarchies, Penalised};
use super::{Model, Report};
use crate::backend::{Engine, Phase, Precision, Purpose};
use crate::data::Tasks;
use crate::error::{Error, Result};
use crate::model::Amount;
use crate::model::multitask::hierarchy::{Grouped, HierarchicalMethod};
use crate::model::multitask::kernel::LANDMARKS;
use crate::model::multitask::{
    FeatureMap, Fitter, Fitting, IndexedTable, MultiTaskParams, PenalisedMethod, Prepared, Weights,
};
use crate::select::multitask::{Selection, choose};
use crate::select::{Effort, Job};
use crate::solver::{Limits, Run};

/// Learns many related tasks together, by
///
/// `minimise 1/T sum_t 1/m_t sum_i loss(y, <w_t, x>) + lambda Omega(W)`
///
/// where task `t` has `m_t` rows, `T` counts the tasks with rows, and `Omega` is a [`Regularizer`](crate::Regularizer).
/// The models `Mixed` and `Clustered` have no penalty, and learn by likelihood how far the tasks differ.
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
            Fit::Hierarchical(_) => None,
        };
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
        let selection = job
            .placer
            .time(Phase::Validate, || choose(&job, table, &given(lambdas[0])))?;
        let recipe = &selection.choice.recipe;
        let last = FinalFit {
            indexed: IndexedTable::new(table, recipe)?,
            limits: self.control.limits(&job, recipe.method().stoppings().last),
            job: &job,
            selection: &selection,
            warnings: warnings.unwrap_or_default(),
            started,
        };
        match recipe.method().fitter() {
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
                Ok(job.placer.run(Purpose::Result, workload, walk)?.0)
            }
            Fitter::Hierarchical(method) => Ok(vec![last.hierarchical(method)?]),
        }
    }
}

/// The fit to all the rows, with the settings that were chosen.
struct FinalFit<'a> {
    job: &'a Job,
    indexed: IndexedTable<'a>,
    selection: &'a Selection,
    limits: Limits<'a>,
    warnings: Vec<String>,
    started: Instant,
}

impl FinalFit<'_> {
    fn model(
        &self,
        engine: &Engine,
        run: Run,
        params: MultiTaskParams,
        features: FeatureMap,
        fit: Fit,
    ) -> Model {
        let (choice, indexed) = (&self.selection.choice, &self.indexed);
        let mut report = Report {
            metric: choice.expected_error.map(|_| params.loss.metric()),
            ..Report::new(self.job, engine, run, params, self.started).with_evidence(choice)
        };
        report.warnings.extend_from_slice(&self.warnings);
        report.warnings.extend(indexed.table.identifier_warnings());
        let mut rows = vec![0; indexed.task_index.members.len()];
        for ((row, target), &task) in indexed.tasks.indexed_iter() {
            rows[task as usize] += usize::from(
                indexed.table.weight(row) > 0.0 && !indexed.targets[[row, target]].is_nan(),
            );
        }
        let exposure = indexed.table.exposure.as_ref();
        Model {
            features,
            task_index: indexed.task_index.clone(),
            fitted: rows.len(),
            rows,
            exposure: exposure.map(|(name, _)| name.clone()),
            fit,
            report,
        }
    }

    fn penalised(
        &self,
        method: &dyn PenalisedMethod,
        engine: &Engine,
        start: Option<&Array2<f64>>,
        lambdas: &[Option<f64>],
    ) -> Result<Vec<Model>> {
        let (indexed, recipe) = (&self.indexed, &self.selection.choice.recipe);
        let rows: Vec<usize> = (0..indexed.table.rows()).collect();
        let Prepared {
            features,
            design,
            warnings,
        } = indexed.prepare(engine, &rows, recipe, LANDMARKS)?;
        let start = start.filter(|start| start.dim() == (design.tasks(), design.width()));
        let mut path = Fitting {
            design: &design,
            recipe,
            start,
        }
        .open(method, engine, indexed)?;
        let fit = |(at, lambda): (usize, &Option<f64>)| {
            let recipe =
                recipe.with(|recipe| recipe.lambda = lambda.map_or(recipe.lambda, Amount::Given));
            let (run, finished) = path.conclude(&recipe, self.limits, &self.job.placer)?;
            let Weights { specific, shared } = &finished.weights;
            if !specific
                .iter()
                .chain(shared)
                .all(|weight| weight.is_finite())
            {
                return Err(Error::Numerical(
                    "the weights overflowed; check the features' scale".into(),
                ));
            }
            let bandwidth = features.kernel.as_ref().and_then(|kernel| kernel.bandwidth);
            let params = MultiTaskParams {
                bandwidth,
                ..path.params(&recipe)
            };
            let fit = Fit::Penalised(Box::new(Penalised {
                weights: finished.weights,
                atoms: finished.atoms,
                tucker: finished.tucker,
                errors: self
                    .selection
                    .errors
                    .clone()
                    .filter(|_| at == 0 && !params.loss.is_classifier()),
                adapted: Vec::new(),
            }));
            let mut model = self.model(engine, run, params, features.clone(), fit);
            (model.report.objective, model.report.duality_gap) =
                (finished.objective, finished.duality_gap);
            model.report.ranks = indexed.task_index.in_column_order(finished.ranks);
            model.report.warnings.extend_from_slice(&warnings);
            model.fill_empty_tasks(0);
            model.report.stamp(self.job, self.started);
            Ok(model)
        };
        lambdas.iter().enumerate().map(fit).collect()
    }

    /// Each target has a hierarchy of its own.
    fn hierarchical(&self, method: &dyn HierarchicalMethod) -> Result<Model> {
        let params = method.params(&self.selection.choice.recipe);
        let grouped = Grouped::new(&self.indexed, params.loss)?;
        let (groupings, rows) = (
            method.terms(&grouped, &params)?,
            (0..grouped.rows.len()).collect::<Vec<_>>(),
        );
        let (mut fits, mut run, mut engine) = (Vec::new(), Run::new(), self.job.placer.cpu());
        for target in 0..grouped.targets.ncols() {
            let sample = grouped.sample(target, &rows, &groupings)?;
            let fit = |engine: &Engine| {
                let mut path = method.open(engine, &sample, &params, self.job.seed)?;
                let run = self
                    .job
                    .placer
                    .time(Phase::Solve, || path.solve(&params, &self.limits))?;
                Ok((run, path.finish()?))
            };
            let ((target_run, fit), used) =
                self.job
                    .placer
                    .run(Purpose::Result, method.workload(&sample, &params), fit)?;
            run.join(target_run);
            fits.push(fit);
            engine = used;
        }
        let objective =
            fits.iter().map(|fit| fit.spreads.deviance).sum::<f64>() / fits.len() as f64;
        let is_shrunk = fits.iter().any(|fit| fit.span.is_some());
        let features = FeatureMap {
            encoder: grouped.encoder,
            kernel: None,
            intercept: true,
        };
        let fit = Hierarchies {
            categories: grouped.wide_categories,
            fits,
            adapted: None,
        };
        let mut model = self.model(
            &engine,
            run,
            params,
            features,
            Fit::Hierarchical(Box::new(fit)),
        );
        model.report.objective = objective;
        model.report.notes.extend(
            is_shrunk.then(|| {
                "the shared weights are shrunk, since the rows are few for so many".into()
            }),
        );
        Ok(model)
    }
}
