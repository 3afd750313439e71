//! The parameters of a learned distribution of rows, on the host.

use ndarray::{Array1, Array2, Array3};

use crate::error::Result;
use crate::model::completion::Learned;

/// The distribution of the standardised variables.
#[derive(Clone, Debug)]
pub(super) enum Form {
    Mixtures {
        /// `[starts, clusters]`. The others have a component for each of those.
        weights: Array2<f64>,
        means: Array2<f64>,
        covariances: Array3<f64>,
    },
    Factors {
        loadings: Array2<f64>,
        noise: Array1<f64>,
    },
}

impl Form {
    pub fn of(learned: &Learned, variables: usize) -> Result<Self> {
        let form = match learned.get("loadings") {
            Ok(loadings) => Self::Factors {
                loadings: loadings.to_owned(),
                noise: learned.get("noise")?.to_owned(),
            },
            Err(_) => Self::Mixtures {
                weights: learned.get("weights")?.to_owned(),
                means: learned.get("means")?.to_owned(),
                covariances: learned.get("covariances")?.to_owned(),
            },
        };
        let agrees = match &form {
            Self::Mixtures {
                weights,
                means,
                covariances,
            } => {
                !weights.is_empty()
                    && means.dim() == (weights.len(), variables)
                    && covariances.dim() == (weights.len(), variables, variables)
            }
            Self::Factors { loadings, noise } => {
                loadings.ncols() > 0 && [loadings.nrows(), noise.len()] == [variables; 2]
            }
        };
        agrees.then_some(form).ok_or_else(Learned::mismatch)
    }

    pub fn store(self, learned: &mut Learned) {
        match self {
            Self::Mixtures {
                weights,
                means,
                covariances,
            } => {
                learned.put("weights", weights);
                learned.put("means", means);
                learned.put("covariances", covariances);
            }
            Self::Factors { loadings, noise } => {
                learned.put("loadings", loadings);
                learned.put("noise", noise);
            }
        }
    }

    /// `None` for full covariances.
    pub fn rank(&self) -> Option<usize> {
        match self {
            Self::Mixtures { .. } => None,
            Self::Factors { loadings, .. } => Some(loadings.ncols()),
        }
    }
}
