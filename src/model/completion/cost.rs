//! What a completion costs, for the budget of `auto` and for placing a fit.

use crate::backend::spectral_dispatches;

/// In multiplications of a large matrix product. Slower work, such as a pass over memory or an
/// eigendecomposition, counts as the product that would take as long.
#[derive(Clone, Copy, Default)]
pub(crate) struct Cost {
    pub set_up: f64,
    pub iteration: f64,
    /// On a GPU, in an iteration.
    pub dispatches: f64,
    /// Of a usual fit.
    pub iterations: f64,
}

impl Cost {
    pub fn of_fit(&self) -> f64 {
        self.set_up + self.iterations * self.iteration
    }
}

/// The cost of a spectral prox on a matrix with these sides, with its passes over memory.
pub(super) fn prox_cost([rows, cols]: [f64; 2]) -> f64 {
    let side = rows.min(cols);
    rows * cols * (0.6 * side + 20.0) + side * side * (3.0 * side + 700.0) + 2e4
}

pub(super) fn of_unfoldings(shape: &[usize]) -> Cost {
    let cells: f64 = shape.iter().map(|&size| size as f64).product();
    let prox = |&size: &usize| prox_cost([size as f64, cells / size as f64]);
    let unfolded = if shape.len() == 2 { &shape[..1] } else { shape };
    let iteration = unfolded.iter().map(prox).sum();
    let largest = unfolded
        .iter()
        .map(|&size| f64::min(size as f64, cells / size as f64))
        .fold(0.0, f64::max);
    Cost {
        set_up: iteration + 100.0 * cells,
        iteration,
        // The unfoldings share the dispatches of their decompositions.
        dispatches: spectral_dispatches(largest) + 8.0 * unfolded.len() as f64,
        iterations: 60.0,
    }
}
