//! A fitted hierarchy: its shared weights, its terms and their posteriors.

use ndarray::{Array2, Array3};
use serde::{Deserialize, Serialize};

/// The fitted posterior for one target, in that target's units and on the encoded features.
#[derive(Clone, Debug)]
pub(crate) struct Hierarchy {
    /// Features by contrasts.
    pub shared: Array2<f64>,
    /// The covariance factor `L`, with `Cov(shared) = L L'`. Each [`Term::loadings`] holds further rows of
    /// the same factor, which gives the covariance between effects and shared weights.
    pub loadings: Array2<f64>,
    /// Orthonormal rows that span the training rows, where shared weights outside them have a prior.
    pub span: Option<Array2<f64>>,
    pub terms: Vec<Term>,
    pub clusters: Option<Clusters>,
    pub spreads: Spreads,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Spreads {
    /// The noise's variance, or for counts its multiple of the mean.
    pub dispersion: f64,
    /// The noise's variance on the scale of the weights.
    pub latent_noise: f64,
    /// The prior variance of each shared weight, if they are shrunk.
    pub shared_prior: Option<f64>,
    /// The number of leading columns of `loadings` that belong to random effects, not free shared weights.
    pub random_sources: usize,
    /// The mean deviance of the training rows.
    pub deviance: f64,
    /// A regression's dispersion is that of a row of this weight. It is 1 under other losses.
    #[serde(default = "unit_weight")]
    pub mean_weight: f64,
}

fn unit_weight() -> f64 {
    1.0
}

/// Some label columns, and the features that vary by their combinations.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Grouping {
    pub columns: Vec<usize>,
    pub features: Vec<usize>,
}

#[derive(Clone, Debug)]
pub(crate) struct Term {
    pub grouping: Grouping,
    /// Each level's code in each column, one level after another. Those that were adapted come last.
    pub levels: Vec<u32>,
    /// The covariance from which a level's effects are drawn.
    pub prior: Array2<f64>,
    /// The variance that it gives a prediction, as a mean over the training rows.
    pub explained: f64,
    pub effects: Effects,
    /// Each trained level's rows of the covariance factor: levels by effects by columns.
    pub loadings: Array3<f64>,
    /// For each term that this one is nested in, each trained level's covariance with its parent.
    pub parents: Vec<(usize, Array3<f64>)>,
}

/// The posterior of each level of a term. Its covariances omit the part `loadings loadings'`.
#[derive(Clone, Debug)]
pub(crate) struct Effects {
    pub means: Array2<f64>,
    pub covariances: Array3<f64>,
    /// Levels by clusters, of which most models have none.
    pub memberships: Array2<f64>,
}

/// The Gaussians from which the only term is drawn.
#[derive(Clone, Debug)]
pub(crate) struct Clusters {
    pub shares: Vec<f64>,
    /// Each cluster's mean, less the shared weights.
    pub centres: Array2<f64>,
    pub covariances: Array3<f64>,
}

impl Hierarchy {
    pub fn contrasts(&self) -> usize {
        self.shared.ncols()
    }

    /// Whether the parts agree, as those from a file may not. `labels` are the sizes of the columns.
    pub fn is_consistent(&self, [width, contrasts]: [usize; 2], labels: &[usize]) -> bool {
        let factor_cols = self.loadings.ncols();
        let size = |term: &Term| term.grouping.features.len() * contrasts;
        let count = self
            .clusters
            .as_ref()
            .map_or(0, |clusters| clusters.shares.len());
        let is_sound = |term: &Term| {
            let (Grouping { columns, features }, size) = (&term.grouping, size(term));
            let (levels, trained) = (term.effects.means.nrows(), term.trained());
            let known = |(&code, &column): (&u32, &usize)| {
                labels.get(column).is_some_and(|&len| (code as usize) < len)
            };
            let fits = |(parent, blocks): &(usize, Array3<f64>)| {
                let parent = self.terms.get(*parent);
                parent.is_some_and(|parent| blocks.dim() == (trained, size, parent.prior.nrows()))
            };
            !columns.is_empty()
                && features.first() == Some(&0)
                && features.iter().all(|&feature| feature < width)
                && (1..=levels).contains(&trained)
                && term.levels.len() == levels * columns.len()
                && term.levels.iter().zip(columns.iter().cycle()).all(known)
                && term.prior.dim() == (size, size)
                && term.effects.means.ncols() == size
                && term.effects.covariances.dim() == (levels, size, size)
                && term.effects.memberships.dim() == (levels, count)
                && term.loadings.dim() == (trained, size, factor_cols)
                && term.parents.iter().all(fits)
        };
        let mixes = |clusters: &Clusters| {
            matches!(&self.terms[..], [term] if count > 0
                && clusters.centres.dim() == (count, size(term))
                && clusters.covariances.dim() == (count, size(term), size(term)))
        };
        self.shared.dim() == (width, contrasts)
            && self.loadings.nrows() == width * contrasts
            && self.spreads.random_sources <= factor_cols
            && self.spreads.dispersion.min(self.spreads.mean_weight) > 0.0
            && self.span.iter().all(|span| span.ncols() == width)
            && self.terms.iter().all(is_sound)
            && self.clusters.iter().all(mixes)
    }
}

impl Term {
    pub fn trained(&self) -> usize {
        self.loadings.dim().0
    }
}

pub(super) fn shaped<T, D: ndarray::ShapeBuilder>(
    shape: D,
    values: Vec<T>,
) -> ndarray::Array<T, D::Dim> {
    ndarray::Array::from_shape_vec(shape, values).expect("the shape is the array's")
}
