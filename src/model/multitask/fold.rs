//! One split of a table's rows, for cross-validation.

use ndarray::Array2;

/// The rows that count, as those to fit and those to score.
pub(crate) struct Fold {
    pub kept: Vec<usize>,
    pub held_out: Vec<usize>,
}

impl Fold {
    /// Each position in `held_out` and its row, with each target that the row has a value for.
    pub fn outputs(&self, targets: &Array2<f64>) -> impl Iterator<Item = [usize; 3]> {
        let of_row = |(at, &row)| (0..targets.ncols()).map(move |target| [at, row, target]);
        let all = self.held_out.iter().enumerate().flat_map(of_row);
        all.filter(|&[_, row, target]| !targets[[row, target]].is_nan())
    }
}
