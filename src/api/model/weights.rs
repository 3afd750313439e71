//! Each task's weights, and the features and directions in which the tasks differ.

use ndarray::{Array1, Array2, ArrayView1, Axis, s};

use super::{Fit, Hierarchies, Model};
use crate::backend::host;
use crate::error::Result;
use crate::model::multitask::hierarchy::Place;

/// One task's linear model, in the original units. Of a blend, it is the linear part.
#[derive(Clone, Debug, serde::Serialize)]
#[non_exhaustive]
pub struct TaskWeights {
    /// Its label in each task column, then its target's name if there are several, then under the
    /// multinomial loss its class.
    pub labels: Vec<String>,
    /// One for each of [`Model::features`]. Empty for a network, or a non-linear kernel.
    pub weights: Vec<f64>,
    /// The constant term.
    pub intercept: f64,
    /// Its training rows. A tensor model has tasks with none.
    pub rows: usize,
    /// Under `mixed` and `clustered`: the standard error of the intercept, then of each weight.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub errors: Option<Vec<f64>>,
    /// Under `clustered`: its likeliest place in [`Model::clusters`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster: Option<usize>,
    /// Under `clustered`: the chance that it belongs to each.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memberships: Option<Vec<f64>>,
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
    /// The tasks in the order of their labels, each with its target.
    fn listed(&self) -> Vec<(usize, usize)> {
        let (members, mut order) = (
            &self.task_index.members,
            (0..self.rows.len()).collect::<Vec<_>>(),
        );
        order.sort_by_key(|&task| &members[task]);
        order
            .into_iter()
            .map(|task| (task, members[task][self.task_index.columns.len()] as usize))
            .collect()
    }

    /// For each target, each task's place in its terms.
    fn task_places(&self, fit: &Hierarchies) -> Vec<Array2<Place>> {
        let column = |column: usize| {
            self.task_index
                .members
                .iter()
                .map(|member| Some(member[column]))
                .collect()
        };
        let codes: Vec<Vec<Option<u32>>> = (0..self.task_index.columns.len()).map(column).collect();
        fit.fits
            .iter()
            .map(|model| model.first().places(&codes, self.rows.len()))
            .collect()
    }

    /// For each of [`Model::tasks`]: its departure from the shared weights, and its whole weights, on the
    /// scaled features with any intercept last.
    fn scaled_weights(&self) -> [Array2<f64>; 2] {
        let listed = self.listed();
        let fit = match &self.fit {
            Fit::Hierarchical(fit) => fit,
            Fit::NetworkAlone => return self.network_intercepts(&listed),
            Fit::Penalised(fit) => {
                let tasks: Vec<usize> = listed.iter().map(|&(task, _)| task).collect();
                let specific = fit.weights.specific.select(Axis(0), &tasks);
                let whole = &specific + &fit.weights.shared;
                return [specific, whole];
            }
        };
        let (places, width) = (self.task_places(fit), self.features.width());
        let parts = Vec::from_iter(
            fit.fits
                .iter()
                .enumerate()
                .map(|(at, model)| self.parts(at, model)),
        );
        let mut both = [(); 2].map(|()| Array2::zeros((0, width)));
        for (task, target) in listed {
            for (part, outputs) in &parts[target] {
                let specific = part.departure(places[target].row(task));
                for (all, weights) in both
                    .iter_mut()
                    .zip([specific.clone(), specific + &part.shared])
                {
                    for (_, contrast) in outputs {
                        let weights = weights.dot(contrast);
                        let intercept = weights[0] / self.features.constant().unwrap_or(1.0);
                        let row: Array1<f64> =
                            weights.iter().skip(1).copied().chain([intercept]).collect();
                        all.push_row(row.view()).expect("the widths agree");
                    }
                }
            }
        }
        both
    }

    /// As [`Self::scaled_weights`] for a network, whose tasks have only intercepts.
    fn network_intercepts(&self, listed: &[(usize, usize)]) -> [Array2<f64>; 2] {
        let (index, mut intercepts) = (&self.task_index, Vec::new());
        let counts = index.forecast_counts(self.loss());
        for (network, &(task, target)) in self.network.iter().cycle().zip(listed) {
            let labels = &index.members[task][..index.columns.len()];
            intercepts.extend(
                (0..counts[target]).map(|class| network.intercept(labels, [target, class])),
            );
        }
        let column =
            Array1::from(intercepts).insert_axis(Axis(1)) / self.features.constant().unwrap_or(1.0);
        [column.clone(), column]
    }

    /// Every task's weights, in the order of their labels.
    pub fn tasks(&self) -> Vec<TaskWeights> {
        let ([_, whole], index) = (self.scaled_weights(), &self.task_index);
        let (listed, counts) = (self.listed(), index.forecast_counts(self.loss()));
        let outputs = listed.iter().flat_map(|&(task, target)| {
            (0..counts[target]).map(move |class| (task, target, class))
        });
        let plain = |((task, target, class), scaled): ((usize, usize, usize), _)| {
            let (weights, intercept) = self.in_original_units(scaled);
            let classes = index.targets[target]
                .1
                .as_ref()
                .filter(|_| counts[target] > 1);
            let mut labels = index.labels(&index.members[task]);
            labels.extend(classes.map(|classes| classes[class].clone()));
            TaskWeights {
                labels,
                weights,
                intercept,
                rows: self.rows[task],
                errors: None,
                cluster: None,
                memberships: None,
            }
        };
        let mut tasks = Vec::from_iter(outputs.zip(whole.rows()).map(plain));
        if let Some(fit) = self.hierarchies() {
            self.add_posteriors(fit, &listed, &mut tasks);
        }
        tasks
    }

    /// Gives the `tasks` their errors and clusters.
    fn add_posteriors(
        &self,
        fit: &Hierarchies,
        listed: &[(usize, usize)],
        tasks: &mut [TaskWeights],
    ) {
        let readouts = |(target, model)| {
            let parts = self.parts(target, model).into_iter();
            Vec::from_iter(parts.map(|(part, outputs)| (self.readout(part), outputs)))
        };
        let readouts = Vec::from_iter(fit.fits.iter().enumerate().map(readouts));
        let (places, mut tasks) = (self.task_places(fit), tasks.iter_mut());
        for &(task, target) in listed {
            for (readout, outputs) in &readouts[target] {
                let places = places[target].row(task);
                let (covariances, memberships) =
                    (readout.covariances(places), readout.fit.memberships(places));
                for ((_, contrast), task) in outputs.iter().zip(&mut tasks) {
                    let error = |covariance: &Array2<f64>| {
                        contrast.dot(&covariance.dot(contrast)).max(0.0).sqrt()
                    };
                    task.errors = Some(covariances.iter().map(error).collect());
                    task.cluster = memberships.as_ref().and_then(|chances| {
                        (0..chances.len()).max_by(|&a, &b| chances[a].total_cmp(&chances[b]))
                    });
                    task.memberships.clone_from(&memberships);
                }
            }
        }
    }

    fn in_original_units(&self, scaled: ArrayView1<f64>) -> (Vec<f64>, f64) {
        let (encoder, linear) = (&self.features.encoder, self.has_weights());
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
        let constant = self
            .features
            .constant()
            .map_or(0.0, |constant| constant * scaled[scaled.len() - 1]);
        (weights, constant - shift)
    }

    /// The root mean square over tasks of each scaled feature's weight. A feature that
    /// `l21` dropped has 0. Empty for a network, or a non-linear kernel.
    pub fn importances(&self) -> Vec<f64> {
        let [_, whole] = self.scaled_weights();
        let squares = whole.pow2().sum_axis(Axis(0)) / whole.nrows() as f64;
        let linear = squares
            .iter()
            .take(self.features.encoder.width())
            .filter(|_| self.has_weights());
        linear.map(|square| square.sqrt()).collect()
    }

    /// The learned features, strongest first: the right singular vectors of the tasks' own weights,
    /// without the intercept. Empty for a network, or a non-linear kernel.
    ///
    /// # Errors
    /// If the decomposition breaks down.
    pub fn directions(&self) -> Result<Vec<Direction>> {
        let width = self.features.encoder.width();
        if !self.has_weights() || width == 0 {
            return Ok(Vec::new());
        }
        let (strengths, vectors) =
            host::right_vectors(self.scaled_weights()[0].slice(s![.., ..width]))?;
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
        let strong = strengths
            .iter()
            .zip(vectors.rows())
            .filter(|(strength, _)| **strength > 1e-6 * strengths[0]);
        Ok(strong.map(direction).collect())
    }

    /// A row for each of [`Model::tasks`], such that tasks that predict alike are near one another. Its
    /// columns are the principal components of their scaled weights, strongest first.
    ///
    /// # Errors
    /// If the decomposition breaks down.
    pub fn positions(&self) -> Result<Array2<f64>> {
        let [_, mut whole] = self.scaled_weights();
        whole -= &(whole.sum_axis(Axis(0)) / whole.nrows() as f64);
        if let Some(constant) = self.features.constant() {
            // A scaled feature has a deviation of 1/2, so the intercept is doubled to be comparable.
            let last = whole.ncols() - 1;
            whole
                .column_mut(last)
                .mapv_inplace(|weight| 2.0 * constant * weight);
        }
        Ok(whole.dot(&host::right_vectors(whole.view())?.1.t()))
    }
}
