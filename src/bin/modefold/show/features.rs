//! Ranks a model's features, by weight or by spread between tasks.

use modefold::Model;

use crate::summary::number;

/// Returns the `count` non-zero values of largest magnitude, with their names.
pub fn strongest(names: &[String], values: &[f64], count: usize) -> Vec<(String, f64)> {
    let mut pairs: Vec<(String, f64)> = names
        .iter()
        .cloned()
        .zip(values.iter().copied())
        .filter(|pair| pair.1 != 0.0)
        .collect();
    pairs.sort_by(|a, b| b.1.abs().total_cmp(&a.1.abs()));
    pairs.truncate(count);
    pairs
}

pub fn list(names: &[String], values: &[f64], count: usize) -> String {
    let pairs = strongest(names, values, count).into_iter();
    pairs
        .map(|(name, value)| format!("{name} {}", number(value)))
        .collect::<Vec<_>>()
        .join(", ")
}

/// Returns the spread between tasks of each scaled feature's weight.
pub fn spreads(model: &Model) -> Vec<f64> {
    let directions = model.directions().unwrap_or_default();
    let spread = |at: usize| {
        directions
            .iter()
            .map(|direction| (direction.strength * direction.loadings[at]).powi(2))
            .sum::<f64>()
    };
    let spreads: Vec<f64> = (0..model.features().len()).map(spread).collect();
    let least = 1e-12 * spreads.iter().sum::<f64>();
    spreads
        .into_iter()
        .map(|square| if square > least { square.sqrt() } else { 0.0 })
        .collect()
}
