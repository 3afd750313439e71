//! A fitted multi-task model, and what it has learned.

mod effect;
mod estimates;
mod importance;
mod predict;
mod weights;

use ndarray::{Array1, Array2, ArrayView2, Axis};

pub use self::effect::{Curve, Effect};
pub use self::estimates::{Cluster, SharedWeight, Variance};
pub use self::weights::{Direction, TaskWeights};
use super::Report;
use crate::data::{Derivation, Encoder, Loss, TaskIndex};
use crate::model::multitask::hierarchy::{Labels, Reading, TargetModel};
use crate::model::multitask::network::Network;
use crate::model::multitask::{
    ErrorScale, FeatureMap, HeldOutErrors, MultiTaskParams, TaskMethod, Weights,
};
use crate::model::tucker::Tucker;

/// A fitted multi-task model. It predicts on the CPU, in f64.
#[derive(Clone, Debug)]
pub struct Model {
    pub(crate) features: FeatureMap,
    pub(crate) task_index: TaskIndex,
    /// The training rows of each task.
    pub(crate) rows: Vec<usize>,
    /// The tasks that were fitted together. Those after them were adapted.
    pub(crate) fitted: usize,
    pub(crate) exposure: Option<String>,
    pub(crate) trials: Option<String>,
    /// How dates and blanks become the features.
    pub(crate) derivation: Derivation,
    pub(crate) fit: Fit,
    /// Its weight in a blend is in the report's settings.
    pub(crate) network: Option<Box<Network>>,
    /// For each target, if the model was validated.
    pub(crate) scales: Option<Vec<ErrorScale>>,
    /// For each target: 1 if it was never negative, -1 if never positive, and else 0. An old file has none.
    pub(crate) signs: Vec<i8>,
    pub(crate) effects: Vec<Effect>,
    pub(crate) report: Report<MultiTaskParams>,
}

/// The linear part.
#[derive(Clone, Debug)]
pub(crate) enum Fit {
    Penalised(Box<Penalised>),
    Hierarchical(Box<Hierarchies>),
    NetworkAlone,
}

#[derive(Clone, Debug)]
pub(crate) struct Penalised {
    pub weights: Weights,
    pub atoms: Option<Array2<f64>>,
    pub tucker: Option<Tucker<f64>>,
    /// The held-out errors of each target, if the model was validated.
    pub errors: Option<Vec<HeldOutErrors>>,
    pub adapted: Vec<AdaptedTask>,
}

/// The rows of a task that was adapted, so that more can join them.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub(crate) struct AdaptedTask {
    pub task: usize,
    /// The task-specific weights before those rows were fitted.
    pub start: Vec<f64>,
    /// Each row's features, and its target, weight and offset.
    pub rows: Vec<(Vec<f64>, [f64; 3])>,
}

#[derive(Clone, Debug)]
pub(crate) struct Hierarchies {
    /// The categories of many levels, which group rows after the task columns.
    pub categories: Vec<Labels>,
    /// One for each target.
    pub fits: Vec<TargetModel>,
    pub adapted: Option<AdaptedRows>,
}

/// All the rows that were adapted to, so that more can join them.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub(crate) struct AdaptedRows {
    pub reading: Reading,
    /// For each target, each row's value.
    pub targets: Vec<Vec<Option<f64>>>,
    pub weights: Vec<f64>,
}

impl Model {
    /// The status, the settings used and the validation behind them.
    pub fn report(&self) -> &Report<MultiTaskParams> {
        &self.report
    }

    /// The names of the encoded features. An indicator is named `column=label`. A date counts in years, and
    /// its seasons and the indicators of blanks are named as in `date (month)=Jan` and `age (blank)`. Products
    /// are named as in `dose^2` and `dose:sex=male`.
    pub fn features(&self) -> Vec<String> {
        self.features.encoder.names()
    }

    /// What is known of the columns before any products are made.
    fn inputs(&self) -> &Encoder {
        let products = self.derivation.products.as_ref();
        products.map_or(&self.features.encoder, |products| &products.inputs)
    }

    /// The numeric columns that a table must have.
    pub fn numeric_columns(&self) -> Vec<&str> {
        self.inputs()
            .numeric
            .iter()
            .map(String::as_str)
            .filter(|name| !self.derivation.makes(name))
            .collect()
    }

    /// The columns of dates that a table must have.
    pub fn date_columns(&self) -> Vec<&str> {
        self.derivation
            .calendars
            .iter()
            .map(|calendar| calendar.name.as_str())
            .collect()
    }

    /// The training mean of each numeric column, which can stand in for a blank.
    pub fn feature_means(&self) -> &[f64] {
        &self.inputs().means[..self.numeric_columns().len()]
    }

    /// The category columns that a table must have.
    pub fn category_columns(&self) -> Vec<&str> {
        let mut seen = std::collections::HashSet::new();
        self.features
            .encoder
            .categories
            .iter()
            .chain(self.label_columns().skip(self.task_index.columns.len()))
            .chain(&self.inputs().categories)
            .map(|(name, _)| name.as_str())
            .filter(|name| seen.insert(*name))
            .filter(|name| !self.derivation.makes(name))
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
    /// A multinomial model has [`Model::labels`] instead.
    pub fn classes(&self, target: usize) -> Option<[&str; 2]> {
        self.labels(target)
            .filter(|_| self.loss() != Loss::Multinomial)?
            .try_into()
            .ok()
    }

    /// A classifier's labels for one of its targets, however many, in the order of
    /// [`Predictions::class_probabilities`](crate::Predictions::class_probabilities).
    pub fn labels(&self, target: usize) -> Option<Vec<&str>> {
        let labels = self.task_index.targets.get(target)?.1.as_ref()?;
        Some(labels.iter().map(String::as_str).collect())
    }

    /// The column of exposures that a table must have, if counts were fitted with one.
    pub fn exposure_column(&self) -> Option<&str> {
        self.exposure.as_deref()
    }

    /// The column of trials, if the targets counted successes. Only a table with such targets needs it.
    pub fn trials_column(&self) -> Option<&str> {
        self.trials.as_deref()
    }

    /// The atoms of a `dictionary` model, one to a row, over the scaled [`Model::features`].
    pub fn atoms(&self) -> Option<ArrayView2<'_, f64>> {
        let Fit::Penalised(fit) = &self.fit else {
            return None;
        };
        Some(
            fit.atoms
                .as_ref()?
                .slice_axis(Axis(1), (..self.features.encoder.width()).into()),
        )
    }

    pub(crate) fn method(&self) -> &'static dyn TaskMethod {
        self.report
            .params
            .model
            .method()
            .expect("a model was fitted by a named method")
    }

    /// Whether it has a weight for each feature, at least in a part.
    pub(crate) fn has_weights(&self) -> bool {
        self.features.kernel.is_none() && !matches!(self.fit, Fit::NetworkAlone)
    }

    pub(crate) fn loss(&self) -> Loss {
        self.report.params.loss
    }

    fn hierarchies(&self) -> Option<&Hierarchies> {
        let Fit::Hierarchical(fit) = &self.fit else {
            return None;
        };
        Some(fit)
    }

    /// The task columns, then the categories of many levels.
    pub(crate) fn label_columns(&self) -> impl Iterator<Item = &Labels> {
        self.task_index.columns.iter().chain(
            self.hierarchies()
                .into_iter()
                .flat_map(|fit| &fit.categories),
        )
    }

    /// The weights of a task that is not known: the shared part, or where that is only an intercept,
    /// the mean of the tasks that have this target.
    pub(crate) fn fallback(&self, weights: &Weights, target: usize) -> Array1<f64> {
        let (params, columns) = (&self.report.params, self.task_index.columns.len());
        let lone = self.task_index.targets.len() == 1;
        if lone && self.method().shares_all(params) {
            return weights.shared.clone();
        }
        let peers: Vec<usize> = (0..self.fitted)
            .filter(|&task| {
                self.rows[task] > 0 && self.task_index.members[task][columns] as usize == target
            })
            .collect();
        weights.specific.select(Axis(0), &peers).sum_axis(Axis(0)) / peers.len().max(1) as f64
            + &weights.shared
    }

    /// Outside a tensor or a graph, nothing ties a task without rows to the others, so it gets the
    /// weights of a task that is not known.
    pub(crate) fn fill_empty_tasks(&mut self, first: usize) {
        let Fit::Penalised(fit) = &self.fit else {
            return;
        };
        let empty: Vec<usize> = (first..self.rows.len())
            .filter(|&task| self.rows[task] == 0)
            .collect();
        if empty.is_empty() || self.task_index.grid.is_some() || self.method().follows_edges() {
            return;
        }
        let specific: Vec<Array1<f64>> = (0..self.task_index.targets.len())
            .map(|target| self.fallback(&fit.weights, target) - &fit.weights.shared)
            .collect();
        let Fit::Penalised(fit) = &mut self.fit else {
            return;
        };
        for &task in &empty {
            fit.weights.specific.row_mut(task).assign(
                &specific[self.task_index.members[task][self.task_index.columns.len()] as usize],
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
    }
}
