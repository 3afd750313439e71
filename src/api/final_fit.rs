//! The fit of a multi-task model to all the rows, with the settings that were chosen.

use std::time::Instant;

use ndarray::Array2;

use super::model::{Fit, Hierarchies, Penalised};
use super::{Model, Report};
use crate::backend::{Engine, Phase, Purpose};
use crate::data::{Derivation, Encoder, TrialTotals};
use crate::error::{Error, Result};
use crate::model::Amount;
use crate::model::multitask::hierarchy::{Grouped, HierarchicalMethod, LogLikelihood};
use crate::model::multitask::kernel::LANDMARKS;
use crate::model::multitask::{
    FeatureMap, Fitting, IndexedTable, MultiTaskParams, PenalisedMethod, Prepared, TaskPart,
    Weights,
};
use crate::select::Job;
use crate::select::multitask::Selection;
use crate::solver::{Limits, Run};

pub(super) struct FinalFit<'a> {
    pub job: &'a Job,
    pub indexed: IndexedTable<'a>,
    pub derivation: Derivation,
    pub trials: Option<TrialTotals>,
    pub selection: &'a Selection,
    pub limits: Limits<'a>,
    pub warnings: Vec<String>,
    pub started: Instant,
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
        let network = self.selection.network.as_ref();
        let params = match network.filter(|_| !matches!(fit, Fit::NetworkAlone)) {
            Some(network) => params.blended_with(TaskPart {
                weight: network.weight,
                params: network.params.clone(),
            }),
            None => params,
        };
        let sign = |values: ndarray::ArrayView1<f64>| {
            let has = |sign: f64| i8::from(values.iter().any(|value| sign * value > 0.0));
            has(1.0) - has(-1.0)
        };
        let signs = indexed.targets.columns().into_iter().map(sign).collect();
        let mut report = Report {
            latest_error: self.selection.latest_error.clone(),
            metric: choice.expected_error.map(|_| params.loss.metric()),
            ..Report::new(self.job, engine, run, params, self.started).with_evidence(choice)
        };
        report.warnings.extend_from_slice(&self.warnings);
        report.warnings.extend(indexed.table.identifier_warnings());
        let mut rows = vec![0; indexed.task_index.members.len()];
        for ((row, target), &task) in indexed.tasks.indexed_iter() {
            let counts = |row: usize| {
                indexed.table.weight(row) > 0.0 && !indexed.targets[[row, target]].is_nan()
            };
            // A row of trials has become two: its failures, and then its successes.
            let is_repeat = self.trials.is_some() && row % 2 == 1 && counts(row - 1);
            rows[task as usize] += usize::from(counts(row) && !is_repeat);
        }
        let exposure = indexed.table.exposure.as_ref();
        Model {
            features,
            task_index: indexed.task_index.clone(),
            fitted: rows.len(),
            rows,
            exposure: exposure.map(|(name, _)| name.clone()),
            trials: self.trials.as_ref().map(|trials| trials.name.clone()),
            fit,
            network: network.map(|network| Box::new(network.trained.network.clone())),
            derivation: self.derivation.clone(),
            scales: self.selection.scales.clone(),
            signs,
            effects: Vec::new(),
            report,
        }
    }

    pub fn penalised(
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
            model.scales.take_if(|_| at > 0);
            model.fill_empty_tasks(0);
            model.report.stamp(self.job, self.started);
            Ok(model)
        };
        lambdas.iter().enumerate().map(fit).collect()
    }

    /// Validation has trained it already. The encoder only names the table's columns, and has their means.
    pub fn network(&self) -> Result<Model> {
        let (table, network) = (
            self.indexed.table,
            self.selection.network.as_ref().expect("it was chosen"),
        );
        let rows = Vec::from_iter((0..table.rows()).filter(|&row| self.indexed.counts(row)));
        let encoder = Encoder::fit(table, &rows, &Vec::from_iter(&table.categories), false);
        let features = FeatureMap {
            encoder,
            kernel: None,
            intercept: true,
        };
        let mut model = self.model(
            &network.engine,
            network.trained.run.clone(),
            network.params.clone(),
            features,
            Fit::NetworkAlone,
        );
        model.report.objective = network.trained.deviance;
        for (name, values) in table
            .targets
            .iter()
            .map(|target| target.name())
            .zip(self.indexed.targets.columns())
        {
            if rows.iter().all(|&row| values[row].is_nan()) {
                return Err(Error::data(format!(
                    "the target {name:?} has no row with a value and a weight above 0"
                )));
            }
        }
        Ok(model)
    }

    /// Each target has a hierarchy of its own.
    pub fn hierarchical(&self, method: &dyn HierarchicalMethod) -> Result<Model> {
        let params = method.params(&self.selection.choice.recipe);
        let grouped = Grouped::new(&self.indexed, &params)?;
        let (groupings, rows) = (
            method.terms(&grouped, &params)?,
            (0..grouped.rows.len()).collect::<Vec<_>>(),
        );
        let (mut fits, mut run, mut engine) = (Vec::new(), Run::new(), self.job.placer.cpu());
        let (mut likelihoods, mut notes) = (Vec::new(), Vec::new());
        for target in 0..grouped.targets.ncols() {
            let sample = grouped.sample(target, &rows, &groupings)?;
            let fit = |engine: &Engine| {
                let mut path = method.open(engine, &sample, &params, self.job.seed)?;
                self.job
                    .placer
                    .time(Phase::Solve, || path.conclude(&params, &self.limits))
            };
            let (found, used) =
                self.job
                    .placer
                    .run(Purpose::Result, method.workload(&sample, &params), fit)?;
            run.join(found.run);
            fits.push(found.model);
            likelihoods.push(found.likelihood);
            notes.extend(found.notes);
            engine = used;
        }
        let parts = fits.iter().flat_map(|fit| &fit.parts);
        let objective = parts.map(|part| part.spreads.deviance).sum::<f64>() / fits.len() as f64;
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
        for note in notes {
            if !model.report.notes.contains(&note) {
                model.report.notes.push(note);
            }
        }
        // A blend's predictions are not those of its linear part, so that part's likelihood would mislead.
        if let Some(all) =
            Option::<Vec<_>>::from_iter(likelihoods).filter(|_| model.network.is_none())
        {
            self.report_likelihood(&all, &mut model.report);
        }
        Ok(model)
    }

    fn report_likelihood(&self, targets: &[LogLikelihood], report: &mut Report<MultiTaskParams>) {
        let parameters = targets
            .iter()
            .map(|target| target.parameters)
            .sum::<usize>();
        let (constant, rows) = match &self.trials {
            Some(trials) => (trials.log_orders, trials.rows),
            None => (0.0, targets.iter().map(|target| target.rows).sum()),
        };
        let value = constant + targets.iter().map(|target| target.value).sum::<f64>();
        let criterion = |price: f64| Some(price * parameters as f64 - 2.0 * value);
        (report.log_likelihood, report.parameters) = (Some(value), Some(parameters));
        (report.aic, report.bic) = (criterion(2.0), criterion((rows as f64).ln()));
    }
}
