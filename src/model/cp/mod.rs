//! CP models: sums of outer products, `W = sum_r weight_r a_r o b_r o c_r ...`.

mod cells;
mod draws;
mod fold_in;
mod least_squares;
mod model;
mod pattern;
mod priors;
mod regression;
mod soundness;
mod start;
mod sweeper;
mod top;

pub(crate) use self::cells::Cells;
pub(crate) use self::draws::{Sampler, kept_draws};
pub(crate) use self::fold_in::project;
pub(crate) use self::least_squares::LeastSquares;
pub use self::model::Cp;
pub(crate) use self::priors::{Pattern, RowPriors};
pub(crate) use self::regression::Features;
pub use self::soundness::Soundness;
pub(crate) use self::top::Ranking;

/// A CP model of observations that were scaled to unit size.
#[derive(Clone, Debug)]
pub(crate) struct CpFit {
    pub model: Cp<f64>,
    pub rank: usize,
    /// The number of posterior draws, or 0 for least squares. The components form this many equal
    /// groups, and each group is one draw of the tensor divided by `draws`.
    pub draws: usize,
    /// The variance of a new observation, beyond that between the draws.
    pub noise: f64,
    /// The sum of the squared residuals, under the last draw if there are any.
    pub squares: f64,
    pub penalty: f64,
    pub soundness: Option<Soundness>,
    /// One for each mode. Least squares has none until labels are added.
    pub priors: Vec<RowPriors>,
}

impl CpFit {
    /// The predictive standard deviation of a new observation of each cell.
    pub fn deviations_at(&self, cells: &[usize]) -> Vec<f64> {
        let draws = self.draws.max(1);
        let between = self.model.at_cells(cells, |terms| {
            let mean: f64 = terms.iter().sum();
            let distance = |draw: &[f64]| (draws as f64 * draw.iter().sum::<f64>() - mean).powi(2);
            let squares: f64 = terms.chunks(terms.len() / draws).map(distance).sum();
            squares / (draws - 1).max(1) as f64
        });
        let variances = between.into_iter().zip(self.prior_variances(cells));
        variances
            .map(|(between, unseen)| (self.noise + between + unseen).sqrt())
            .collect()
    }
}
