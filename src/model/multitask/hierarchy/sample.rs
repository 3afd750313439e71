//! One target on some rows: the numbers that a hierarchy's solver needs.

use ndarray::{Array2, Axis};

use super::terms::Levels;
use super::{Effects, Grouped, Grouping, Hierarchy, TargetModel, Term};
use crate::data::Loss;
use crate::error::{Error, Result};
use crate::model::multitask::Likelihood;

/// A joint fit learns how the classes go together, as the points of a rating scale do, but its work is the cube of
/// classes times features. So it takes this many classes, and past three of them this many shared weights.
const MOST_JOINT_CLASSES: usize = 7;
const MOST_JOINT_WEIGHTS: usize = 200;
/// Counts of more rows than this are lost in the rounding of f64.
const MOST_COUNTED: f64 = 1e15;

pub(crate) struct Sample {
    pub rows: Array2<f64>,
    /// What each feature was divided by.
    pub scales: Vec<f64>,
    /// The features that have shared weights.
    pub shared: Vec<usize>,
    pub terms: Vec<(Grouping, Levels)>,
    pub loss: Loss,
    pub likelihood: Option<Likelihood>,
    /// The classes that are fitted apart, or else 1; and the contrasts of each.
    pub parts: usize,
    pub contrasts: usize,
    /// They are divided by `spread`. A class is its index, or for two classes -1 or 1.
    pub targets: Vec<f64>,
    /// Under the squared loss they are precisions, divided by `mean_weight`. Otherwise they count rows.
    pub weights: Vec<f64>,
    pub mean_weight: f64,
    /// The fixed part of each row's prediction, by parts and contrasts, over `spread`.
    pub offsets: Array2<f64>,
    /// The part of the offsets that belongs to the intercept.
    pub centre: f64,
    pub spread: f64,
}

/// As in [`Sample`], for a target with so many `classes`. Only a joint fit has a likelihood.
pub(crate) fn parts_and_contrasts(
    classes: Option<usize>,
    features: usize,
    likelihood: Option<Likelihood>,
) -> [usize; 2] {
    let count = classes.unwrap_or(2).max(2);
    let is_small = count <= MOST_JOINT_CLASSES && (count - 1) * features <= MOST_JOINT_WEIGHTS;
    match count <= 3 || is_small || likelihood.is_some() {
        true => [1, count - 1],
        false => [count, 1],
    }
}

impl Grouped<'_> {
    /// `rows` are indices into the reading, not into the table.
    pub fn sample(&self, target: usize, rows: &[usize], groupings: &[Grouping]) -> Result<Sample> {
        let value = |row: usize| self.targets[[self.rows[row], target]];
        let rows: Vec<usize> = rows
            .iter()
            .copied()
            .filter(|&row| !value(row).is_nan())
            .collect();
        let (name, classes) = &self.task_index.targets[target];
        if rows.is_empty() {
            return Err(Error::data(format!(
                "the target {name:?} has too few rows with a value"
            )));
        }
        let mut weights: Vec<f64> = rows
            .iter()
            .map(|&row| self.table.weight(self.rows[row]))
            .collect();
        let mut total = weights.iter().sum::<f64>();
        let mut mean_weight = 1.0;
        if self.loss == Loss::Squared {
            (mean_weight, total) = (total / rows.len() as f64, rows.len() as f64);
            weights.iter_mut().for_each(|weight| *weight /= mean_weight);
        } else if total > MOST_COUNTED {
            return Err(Error::data(format!(
                "a mixed model's weights count rows, and their sum of {total:e} is past the limit of {MOST_COUNTED:e}"
            )));
        }
        let mean = |of: &dyn Fn(usize) -> f64| {
            rows.iter()
                .zip(&weights)
                .map(|(&row, weight)| weight * of(row))
                .sum::<f64>()
                / total
        };
        let (centre, spread) = match (self.loss, mean(&value)) {
            (Loss::Squared, centre) => {
                let spread = mean(&|row| (value(row) - centre).powi(2)).sqrt();
                (
                    centre,
                    if spread > 1e-12 * centre.abs() {
                        spread
                    } else {
                        1.0
                    },
                )
            }
            (Loss::Poisson, count) => {
                let exposure = mean(&|row| self.reading.offsets[row].exp());
                (
                    (count.max(0.5 / total.max(rows.len() as f64)) / exposure).ln(),
                    1.0,
                )
            }
            _ => (0.0, 1.0),
        };
        // A regression's centre comes off its targets, so that f32 keeps their digits.
        let (taken, added) = if self.loss == Loss::Squared {
            (centre, 0.0)
        } else {
            (0.0, centre)
        };
        let [parts, contrasts] = parts_and_contrasts(
            classes.as_ref().map(Vec::len),
            self.encoder.width(),
            self.likelihood,
        );
        let term = |grouping: &Grouping| {
            let levels = Levels::of(
                &self.reading,
                &grouping.columns,
                rows.iter().copied(),
                |_| true,
            );
            (grouping.clone(), levels)
        };
        Ok(Sample {
            rows: self.reading.rows.select(Axis(0), &rows),
            scales: [&[1.0], &self.encoder.scales[..]].concat(),
            shared: self.features(),
            terms: groupings.iter().map(term).collect(),
            loss: self.loss,
            likelihood: self.likelihood,
            parts,
            contrasts,
            targets: rows
                .iter()
                .map(|&row| (value(row) - taken) / spread)
                .collect(),
            offsets: Array2::from_shape_fn((rows.len(), parts * contrasts), |(at, _)| {
                added + self.reading.offsets[rows[at]]
            }),
            weights,
            mean_weight,
            centre,
            spread,
        })
    }
}

impl Sample {
    pub fn len(&self) -> usize {
        self.targets.len()
    }

    /// The rows that it stands for.
    pub(super) fn count(&self) -> f64 {
        match self.loss {
            Loss::Squared => self.len() as f64,
            _ => self.weights.iter().sum(),
        }
    }

    /// The number of effects in one level of a term.
    pub(super) fn size(&self, term: usize) -> usize {
        self.terms[term].0.features.len() * self.contrasts
    }

    /// Whether any feature but the intercept varies.
    pub fn has_slopes(&self) -> bool {
        self.terms.iter().any(|term| term.0.features.len() > 1)
    }

    /// A term without loadings or parents, in the solver's units.
    pub(super) fn term(
        &self,
        at: usize,
        prior: Array2<f64>,
        effects: Effects,
        factor_cols: usize,
    ) -> Term {
        let ((grouping, levels), contrasts) = (&self.terms[at], self.contrasts);
        let rows = self.rows.select(Axis(1), &grouping.features);
        let weights = ndarray::aview1(&self.weights);
        let products = (&rows.t() * &weights).dot(&rows) / (weights.sum() * contrasts as f64);
        // The variance of a difference of two classes' logits is twice that of one.
        let pairing = if self.parts > 1 { 2.0 } else { 1.0 };
        let alike = prior
            .indexed_iter()
            .filter(|((row, col), _)| row % contrasts == col % contrasts);
        Term {
            explained: alike
                .map(|((row, col), entry)| {
                    pairing * entry * products[[row / contrasts, col / contrasts]]
                })
                .sum(),
            loadings: ndarray::Array3::zeros((levels.count, prior.nrows(), factor_cols)),
            grouping: grouping.clone(),
            levels: levels.codes.clone(),
            parents: Vec::new(),
            prior,
            effects,
        }
    }

    /// Converts a fit from the solver's units to the target's.
    pub(super) fn restore(&self, model: TargetModel) -> Result<TargetModel> {
        let parts = model.parts.into_iter().map(|part| self.restore_part(part));
        Ok(TargetModel {
            parts: parts.collect::<Result<_>>()?,
        })
    }

    fn restore_part(&self, mut fit: Hierarchy) -> Result<Hierarchy> {
        let (spread, square) = (self.spread, self.spread * self.spread);
        fit.shared *= spread;
        fit.shared[[0, 0]] += self.centre;
        fit.loadings *= spread;
        for term in &mut fit.terms {
            term.prior *= square;
            term.explained *= square;
            term.effects.rescale(spread);
            term.loadings *= spread;
            term.parents
                .iter_mut()
                .for_each(|parent| parent.1 *= square);
        }
        if let Some(clusters) = &mut fit.clusters {
            clusters.centres *= spread;
            clusters.covariances *= square;
        }
        let spreads = &mut fit.spreads;
        let variances = [
            &mut spreads.dispersion,
            &mut spreads.latent_noise,
            &mut spreads.deviance,
        ];
        variances
            .into_iter()
            .chain(&mut spreads.shared_prior)
            .for_each(|variance| *variance *= square);
        let effects = fit.terms.iter().flat_map(|term| &term.effects.means);
        match fit
            .shared
            .iter()
            .chain(&fit.loadings)
            .chain(effects)
            .all(|value| value.is_finite())
        {
            true => Ok(fit),
            false => Err(Error::Numerical(
                "the weights overflowed; check the features' scale".into(),
            )),
        }
    }
}

impl Effects {
    pub(super) fn rescale(&mut self, factor: f64) {
        self.means *= factor;
        self.covariances *= factor * factor;
    }
}
