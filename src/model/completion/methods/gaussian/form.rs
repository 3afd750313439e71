//! The parameters of a learned distribution of rows, on the host.

use ndarray::{Array1, Array2, Array3};

/// The distribution of the standardised variables.
#[derive(Clone, Debug)]
pub(crate) enum Form {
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
