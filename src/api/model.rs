//! A fitted multi-task model, and what it has learned.

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, Axis};

use super::{Predictions, Report};
use crate::backend::{Engine, host};
use crate::data::{TaskIndex, Tasks};
use crate::error::Result;
use crate::model::multitask::{FeatureMap, MultiTaskParams, TaskMethod, Weights};
use crate::model::tucker::Tucker;

/// Rows that are encoded at a time, which bounds a prediction's memory.
const BAND: usize = 1 << 16;

/// A fitted multi-task model. It predicts on the CPU, in f64.
#[derive(Clone, Debug)]
pub struct Model {
    pub(crate) features: FeatureMap,
    pub(crate) task_index: TaskIndex,
    pub(crate) weights: Weights,
    /// The training rows of each task.
    pub(crate) rows: Vec<usize>,
    /// The tasks that were fitted together. Those after them were adapted.
    pub(crate) fitted: usize,
    pub(crate) atoms: Option<Array2<f64>>,
    pub(crate) tucker: Option<Tucker<f64>>,
    pub(crate) report: Report<MultiTaskParams>,
}

/// One task's linear model, in the original units.
#[derive(Clone, Debug, serde::Serialize)]
#[non_exhaustive]
pub struct TaskWeights {
    /// Its label in each task column, then its target's name if there are several.
    pub labels: Vec<String>,
    /// One for each of [`Model::features`]. Empty for a model with a non-linear kernel.
    pub weights: Vec<f64>,
    /// The constant term.
    pub intercept: f64,
    /// Its training rows. A tensor model has tasks with none.
    pub rows: usize,
}

/// A combination of features along which the tasks differ.
#[derive(Clone, Debug, serde::Serialize)]
#[non_exhaustive]
pub struct Direction {
    /// The singular value.
    pub strength: f64,
    /// A unit vector over the scaled [`Model::features`].
    pub loadings: Vec<f64>,
}

impl Model {
    /// The status, the settings used and the validation behind them.
    pub fn report(&self) -> &Report<MultiTaskParams> {
        &self.report
    }

    /// The names of the encoded features. An indicator is named `column=label`.
    pub fn features(&self) -> Vec<String> {
        self.features.encoder.names()
    }

    /// The numeric columns that a table must have.
    pub fn numeric_columns(&self) -> Vec<&str> {
        self.features
            .encoder
            .numeric
            .iter()
            .map(String::as_str)
            .collect()
    }

    /// The training mean of each numeric column, which can stand in for a blank.
    pub fn feature_means(&self) -> &[f64] {
        &self.features.encoder.means
    }

    /// The category columns that a table must have.
    pub fn category_columns(&self) -> Vec<&str> {
        self.features
            .encoder
            .categories
            .iter()
            .map(|(name, _)| name.as_str())
            .collect()
    }

    /// The task columns that a table must have.
    pub fn task_columns(&self) -> Vec<&str> {
        self.task_index
            .columns
            .iter()
            .map(|(name, _)| name.as_str())
            .collect()
    }

    /// The targets' names.
    pub fn targets(&self) -> Vec<&str> {
        self.task_index
            .targets
            .iter()
            .map(|(name, _)| name.as_str())
            .collect()
    }

    /// A classifier's labels for one of its targets: that of a negative score, then of a positive one.
    pub fn classes(&self, target: usize) -> Option<[&str; 2]> {
        Some(
            self.task_index
                .targets
                .get(target)?
                .1
                .as_ref()?
                .each_ref()
                .map(String::as_str),
        )
    }

    /// The atoms of a `dictionary` model, one to a row, over the scaled [`Model::features`].
    pub fn atoms(&self) -> Option<ArrayView2<'_, f64>> {
        Some(
            self.atoms
                .as_ref()?
                .slice_axis(Axis(1), (..self.features.encoder.width()).into()),
        )
    }

    /// Every task's weights, in the order of their labels.
    pub fn tasks(&self) -> Vec<TaskWeights> {
        let mut order: Vec<usize> = (0..self.rows.len()).collect();
        order.sort_by_key(|&task| &self.task_index.members[task]);
        let describe = |task: usize| {
            let (weights, intercept) =
                self.in_original_units((&self.weights.shared + &self.weights.own.row(task)).view());
            TaskWeights {
                labels: self.task_index.labels(&self.task_index.members[task]),
                weights,
                intercept,
                rows: self.rows[task],
            }
        };
        order.into_iter().map(describe).collect()
    }

    fn in_original_units(&self, scaled: ArrayView1<f64>) -> (Vec<f64>, f64) {
        let (encoder, linear) = (&self.features.encoder, self.features.kernel.is_none());
        let weights: Vec<f64> = scaled
            .iter()
            .zip(&encoder.scales)
            .filter(|_| linear)
            .map(|(weight, scale)| weight / scale)
            .collect();
        let shift: f64 = weights
            .iter()
            .zip(&encoder.centres)
            .map(|(weight, centre)| weight * centre)
            .sum();
        (
            weights,
            self.features
                .constant()
                .map_or(0.0, |constant| constant * scaled[scaled.len() - 1])
                - shift,
        )
    }

    /// The root mean square over tasks of each scaled feature's weight. A feature that
    /// `l21` dropped has 0. Empty for a model with a non-linear kernel.
    pub fn importances(&self) -> Vec<f64> {
        let squares = (&self.weights.own + &self.weights.shared)
            .pow2()
            .sum_axis(Axis(0))
            / self.rows.len() as f64;
        squares
            .iter()
            .take(self.features.encoder.width())
            .filter(|_| self.features.kernel.is_none())
            .map(|square| square.sqrt())
            .collect()
    }

    /// The learned features, strongest first: the right singular vectors of the penalised weights,
    /// without the intercept. Empty for a model with a non-linear kernel.
    ///
    /// # Errors
    /// If the decomposition breaks down.
    pub fn directions(&self) -> Result<Vec<Direction>> {
        let width = self.features.encoder.width();
        if self.features.kernel.is_some() || width == 0 {
            return Ok(Vec::new());
        }
        let own = self.weights.own.slice_axis(Axis(1), (..width).into());
        let (strengths, vectors) = host::right_vectors(own)?;
        let direction = |(&strength, vector): (&f64, ArrayView1<f64>)| {
            let largest = vector.iter().fold(0.0f64, |largest, &entry| {
                if entry.abs() > largest.abs() {
                    entry
                } else {
                    largest
                }
            });
            Direction {
                strength,
                loadings: vector
                    .iter()
                    .map(|entry| entry * largest.signum())
                    .collect(),
            }
        };
        Ok(strengths
            .iter()
            .zip(vectors.rows())
            .filter(|(strength, _)| **strength > 1e-6 * strengths[0])
            .map(direction)
            .collect())
    }

    pub(super) fn method(&self) -> &'static dyn TaskMethod {
        self.report
            .params
            .model
            .method()
            .expect("a model was fitted by a named method")
    }

    /// The weights of a task that is not known: the shared part, or where that is only an intercept,
    /// the mean of the tasks that have this target.
    pub(super) fn fallback(&self, target: usize) -> Array1<f64> {
        let (params, columns) = (&self.report.params, self.task_index.columns.len());
        let lone = self.task_index.targets.len() == 1;
        if lone && self.method().shares_all(params) {
            return self.weights.shared.clone();
        }
        let peers: Vec<usize> = (0..self.fitted)
            .filter(|&task| {
                self.rows[task] > 0 && self.task_index.members[task][columns] as usize == target
            })
            .collect();
        self.weights.own.select(Axis(0), &peers).sum_axis(Axis(0)) / peers.len().max(1) as f64
            + &self.weights.shared
    }

    /// Outside a tensor or a graph, nothing ties a task without rows to the others, so it gets the
    /// weights of a task that is not known.
    pub(super) fn fill_empty_tasks(mut self, first: usize) -> Self {
        let empty: Vec<usize> = (first..self.rows.len())
            .filter(|&task| self.rows[task] == 0)
            .collect();
        if empty.is_empty() || self.task_index.grid.is_some() || self.method().follows_edges() {
            return self;
        }
        let own: Vec<Array1<f64>> = (0..self.task_index.targets.len())
            .map(|target| self.fallback(target) - &self.weights.shared)
            .collect();
        for &task in &empty {
            self.weights.own.row_mut(task).assign(
                &own[self.task_index.members[task][self.task_index.columns.len()] as usize],
            );
        }
        let name = self
            .task_index
            .labels(&self.task_index.members[empty[0]])
            .join("/");
        self.report.warnings.push(format!(
            "{} tasks have no rows, such as {name:?}; they get the shared part of the model",
            empty.len()
        ));
        self
    }

    /// Predicts every target for each row. If the table has targets, they are scored.
    ///
    /// # Errors
    /// If a column that the model needs is absent, or a value is not finite.
    pub fn predict(&self, table: &Tasks) -> Result<Predictions> {
        table.check()?;
        let (tasks, mut warnings) = (self.task_index.locate(table)?, Vec::new());
        let fallbacks: Vec<Array1<f64>> = (0..tasks.ncols())
            .map(|target| self.fallback(target))
            .collect();
        let mut scores = Array2::zeros(tasks.dim());
        for (band, rows) in (0..table.rows())
            .collect::<Vec<_>>()
            .chunks(BAND)
            .enumerate()
        {
            let mut noted = Vec::new();
            for (&row, features) in rows.iter().zip(
                self.features
                    .apply(&Engine::Cpu64, table, rows, &mut noted)?
                    .rows(),
            ) {
                let shared = features.dot(&self.weights.shared);
                for (target, task) in tasks.row(row).iter().enumerate() {
                    scores[[row, target]] = task.map_or_else(
                        || features.dot(&fallbacks[target]),
                        |task| shared + features.dot(&self.weights.own.row(task as usize)),
                    );
                }
            }
            if band == 0 || warnings.is_empty() {
                warnings = noted;
            }
        }
        let mut unseen = (0..table.rows()).filter(|&row| tasks[[row, 0]].is_none());
        if let Some(row) = unseen.next() {
            let labels = self
                .task_columns()
                .into_iter()
                .map(|name| Ok(table.labelled(name)?.label(row)))
                .collect::<Result<Vec<_>>>()?;
            warnings.push(format!("{} rows belong to a task that was not seen in training, such as {:?}; they get the shared part of the model", 1 + unseen.count(), labels.join("/")));
        }
        Ok(Predictions::new(
            self.report.params.loss,
            scores,
            &self.task_index.read_targets(table)?,
            &tasks,
            warnings,
        ))
    }
}
