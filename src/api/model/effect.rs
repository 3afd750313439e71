//! A feature's importance and curve, as a model stores and reports them.

use serde::{Deserialize, Serialize};

/// What one feature does to a model's predictions.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Effect {
    /// The column's name.
    pub feature: String,
    /// The share of the predictions' variance that depends on it, interactions included (its total Sobol
    /// index). Features that are alike can add up to more than 1.
    pub importance: f64,
    /// The strongest features have one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub curve: Option<Curve>,
}

/// The mean prediction when a feature is set to each of some values (its partial dependence).
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Curve {
    /// Quantiles of a number or a date, or a category's commonest labels.
    pub values: Vec<String>,
    /// Those as numbers, with a date in years. Empty for a category.
    pub positions: Vec<f64>,
    /// The first few targets or classes, each with its mean or probability at each value.
    pub means: Vec<(String, Vec<f64>)>,
}
