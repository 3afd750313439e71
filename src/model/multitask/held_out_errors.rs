//! The sizes of one target's held-out errors, from which a penalised model's intervals come.

/// The number of intervals between the quantiles that are kept.
const STEPS: usize = 200;

#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub(crate) struct HeldOutErrors {
    pub mean_square: f64,
    /// Evenly spaced quantiles of the absolute errors, from the least to the greatest.
    pub quantiles: Vec<f64>,
}

impl HeldOutErrors {
    /// `None` if there are no residuals, or one is not finite.
    pub fn of(residuals: impl Iterator<Item = f64>) -> Option<Self> {
        let mut sizes: Vec<f64> = residuals.map(f64::abs).collect();
        let mean_square = sizes.iter().map(|size| size * size).sum::<f64>() / sizes.len() as f64;
        sizes.sort_by(f64::total_cmp);
        let at = |step: usize| sizes[(step * sizes.len() / STEPS).min(sizes.len() - 1)];
        mean_square.is_finite().then(|| Self {
            mean_square,
            quantiles: (0..=STEPS).map(at).collect(),
        })
    }
}
