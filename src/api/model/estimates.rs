//! What `mixed` and `clustered` estimate beyond each task's weights, in the original units.

use ndarray::{Array1, Array2, ArrayView1, Axis, array};

use super::Model;
use crate::data::Loss;
use crate::model::multitask::hierarchy::{
    Hierarchy, Place, TargetModel, Term, WeightPosterior, contrasts,
};

const INTERCEPT: &str = "intercept";
/// A 95% interval extends this many standard errors to each side.
const Z_95: f64 = 1.959964;

/// A weight that all tasks have, before their own effects.
#[derive(Clone, Debug, serde::Serialize)]
#[non_exhaustive]
pub struct SharedWeight {
    /// `intercept`, or one of [`Model::features`].
    pub feature: String,
    /// The estimate.
    pub weight: f64,
    /// Its standard error.
    pub error: f64,
    /// The lower end of Wald's 95% interval.
    pub lower: f64,
    /// Its upper end.
    pub upper: f64,
    /// The target, if there are several.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target: Option<String>,
    /// Under the multinomial loss, the class. A feature's weights sum to 0 over the classes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub class: Option<String>,
}

/// How far weights differ between the labels of some columns.
#[derive(Clone, Debug, serde::Serialize)]
#[non_exhaustive]
pub struct Variance {
    /// The columns: one, or all the task columns for their combination.
    pub task: Vec<String>,
    /// `intercept`, and the features that vary.
    pub features: Vec<String>,
    /// Between those features' effects.
    pub covariance: Vec<Vec<f64>>,
    /// The same as correlations.
    pub correlation: Vec<Vec<f64>>,
    /// Its part in what the shared weights leave unexplained. The rest is other columns, and noise.
    pub share: f64,
    /// The target, if there are several.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target: Option<String>,
    /// Under the multinomial loss, the class.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub class: Option<String>,
}

/// One of the Gaussians of `clustered`.
#[derive(Clone, Debug, serde::Serialize)]
#[non_exhaustive]
pub struct Cluster {
    /// Its share of the tasks.
    pub share: f64,
    /// Its mean weight for each of [`Model::features`].
    pub weights: Vec<f64>,
    /// Its mean constant term.
    pub intercept: f64,
}

/// What a hierarchy has weights for: its target or a class, as a combination of its contrasts.
pub(super) type Output = (Option<String>, Array1<f64>);

/// The intercept and each weight in the original units, as functions of a hierarchy's weights.
pub(super) struct Readout<'a> {
    pub fit: &'a Hierarchy,
    rows: Array2<f64>,
    shared: Vec<WeightPosterior>,
    /// The covariance of each weight that is the same in every task.
    constant: Vec<Option<Array2<f64>>>,
}

impl Readout<'_> {
    fn posterior(&self, at: usize, places: ArrayView1<Place>) -> WeightPosterior {
        self.fit
            .posterior(&self.shared[at], self.rows.row(at), places)
    }

    /// For one task, the posterior covariance of each weight across the contrasts.
    pub fn covariances(&self, places: ArrayView1<Place>) -> Vec<Array2<f64>> {
        let covariance = |(at, constant): (usize, &Option<Array2<f64>>)| {
            constant
                .clone()
                .unwrap_or_else(|| self.posterior(at, places).covariance)
        };
        self.constant.iter().enumerate().map(covariance).collect()
    }

    fn outside(&self) -> Array1<Place> {
        Array1::from_elem(self.fit.terms.len(), Place::Outside)
    }
}

impl Model {
    /// Each hierarchy of a target, with its outputs.
    pub(super) fn parts<'a>(
        &self,
        target: usize,
        model: &'a TargetModel,
    ) -> Vec<(&'a Hierarchy, Vec<Output>)> {
        match &self.task_index.targets[target].1 {
            Some(labels) if model.parts.len() > 1 => {
                let alone = |label: &String| vec![(Some(label.clone()), array![1.0])];
                model.parts.iter().zip(labels.iter().map(alone)).collect()
            }
            Some(labels) if self.loss() == Loss::Multinomial => {
                let contrasts = contrasts(labels.len());
                let outputs = labels
                    .iter()
                    .zip(contrasts.rows())
                    .map(|(label, row)| (Some(label.clone()), row.to_owned()));
                vec![(model.first(), outputs.collect())]
            }
            _ => vec![(model.first(), vec![(None, array![1.0])])],
        }
    }

    /// The matrix that maps weights on the intercept and the scaled features to the original units.
    fn unscaling(&self) -> Array2<f64> {
        let encoder = &self.features.encoder;
        let mut matrix = Array2::eye(encoder.width() + 1);
        for ((centre, scale), at) in encoder.centres.iter().zip(&encoder.scales).zip(1..) {
            (matrix[[0, at]], matrix[[at, at]]) = (-centre / scale, scale.recip());
        }
        matrix
    }

    pub(super) fn readout<'a>(&self, fit: &'a Hierarchy) -> Readout<'a> {
        let rows = self.unscaling();
        let mut readout = Readout {
            fit,
            shared: fit.shared_posteriors(rows.view()),
            rows,
            constant: Vec::new(),
        };
        let varies = |at: &usize| {
            fit.terms
                .iter()
                .any(|term| term.grouping.features.contains(at))
        };
        let constant = |at: usize| {
            (!varies(&at)).then(|| readout.posterior(at, readout.outside().view()).covariance)
        };
        readout.constant = (0..readout.shared.len()).map(constant).collect();
        readout
    }

    /// Each hierarchy with its outputs, and its target's name if there are several.
    fn named_hierarchies(&self) -> impl Iterator<Item = (&Hierarchy, Vec<Output>, Option<String>)> {
        let (targets, fits) = (
            &self.task_index.targets,
            self.hierarchies().into_iter().flat_map(|fit| &fit.fits),
        );
        fits.enumerate().flat_map(move |(at, model)| {
            let named = move |(part, outputs)| {
                (
                    part,
                    outputs,
                    (targets.len() > 1).then(|| targets[at].0.clone()),
                )
            };
            self.parts(at, model).into_iter().map(named)
        })
    }

    fn names_with_intercept(&self) -> Vec<String> {
        [INTERCEPT.to_owned()]
            .into_iter()
            .chain(self.features())
            .collect()
    }

    /// The shared weights of `mixed` or `clustered`, the intercept first. A category's first level is
    /// the reference, and has none. Empty for a penalised model.
    pub fn shared(&self) -> Vec<SharedWeight> {
        let (names, references, mut all) = (
            self.names_with_intercept(),
            self.features.encoder.references(),
            Vec::new(),
        );
        for (fit, outputs, target) in self.named_hierarchies() {
            let readout = self.readout(fit);
            let listed = (0..names.len())
                .filter(|&feature| feature == 0 || !references.contains(&(feature - 1)));
            let outside = readout.outside();
            let posteriors: Vec<_> = listed
                .map(|feature| (feature, readout.posterior(feature, outside.view())))
                .collect();
            for (class, contrast) in outputs {
                all.extend(posteriors.iter().map(|(feature, posterior)| {
                    let weight = posterior.mean.dot(&contrast);
                    let error = contrast
                        .dot(&posterior.covariance.dot(&contrast))
                        .max(0.0)
                        .sqrt();
                    SharedWeight {
                        feature: names[*feature].clone(),
                        weight,
                        error,
                        lower: weight - Z_95 * error,
                        upper: weight + Z_95 * error,
                        target: target.clone(),
                        class: class.clone(),
                    }
                }));
            }
        }
        all
    }

    /// The covariances of `mixed` or `clustered`. Empty for a penalised model.
    pub fn variances(&self) -> Vec<Variance> {
        let (names, unscaling) = (self.names_with_intercept(), self.unscaling());
        let (columns, mut all): (Vec<_>, _) = (self.label_columns().collect(), Vec::new());
        for (fit, outputs, target) in self.named_hierarchies() {
            let total =
                fit.spreads.latent_noise + fit.terms.iter().map(|term| term.explained).sum::<f64>();
            for (class, contrast) in outputs {
                all.extend(fit.terms.iter().map(
                    |Term {
                         grouping,
                         prior,
                         explained,
                         ..
                     }| {
                        let (features, count) = (&grouping.features, contrast.len());
                        let map =
                            Array2::from_shape_fn((features.len(), prior.nrows()), |(row, col)| {
                                unscaling[[features[row], features[col / count]]]
                                    * contrast[col % count]
                            });
                        let covariance = map.dot(prior).dot(&map.t());
                        let deviations = covariance.diag().sqrt();
                        let correlation =
                            &covariance / &deviations / deviations.view().insert_axis(Axis(1));
                        let listed = |matrix: Array2<f64>| {
                            matrix.outer_iter().map(|row| row.to_vec()).collect()
                        };
                        Variance {
                            task: grouping
                                .columns
                                .iter()
                                .map(|&column| columns[column].0.clone())
                                .collect(),
                            features: features
                                .iter()
                                .map(|&feature| names[feature].clone())
                                .collect(),
                            covariance: listed(covariance),
                            correlation: listed(correlation.clamp(-1.0, 1.0)),
                            share: explained / total,
                            target: target.clone(),
                            class: class.clone(),
                        }
                    },
                ));
            }
        }
        all
    }

    /// Under `mixed` or `clustered`: the deviation of a target's noise in a row of weight 1, or for counts
    /// that deviation over the root of their mean. A classifier has none.
    pub fn noise(&self, target: usize) -> Option<f64> {
        let spreads = &self.hierarchies()?.fits.get(target)?.first().spreads;
        (!self.loss().is_classifier()).then(|| (spreads.dispersion * spreads.mean_weight).sqrt())
    }

    /// One target's clusters under `clustered`, the largest first. Otherwise empty.
    pub fn clusters(&self, target: usize) -> Vec<Cluster> {
        let fit = self
            .hierarchies()
            .and_then(|fit| Some(fit.fits.get(target)?.first()));
        let Some((fit, clusters)) = fit.and_then(|fit| Some((fit, fit.clusters.as_ref()?))) else {
            return Vec::new();
        };
        let unscaling = self.unscaling();
        let (shared, varying) = (
            unscaling.dot(&fit.shared.column(0)),
            unscaling.select(Axis(1), &fit.terms[0].grouping.features),
        );
        let cluster = |(&share, centre): (&f64, ArrayView1<f64>)| {
            let weights = (varying.dot(&centre) + &shared).to_vec();
            Cluster {
                share,
                intercept: weights[0],
                weights: weights[1..].to_vec(),
            }
        };
        clusters
            .shares
            .iter()
            .zip(clusters.centres.rows())
            .map(cluster)
            .collect()
    }
}
