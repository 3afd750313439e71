//! The data step of completion by ADMM.

use super::CellPull;

/// The arrays of the fused consensus step of ADMM.
pub(crate) struct Consensus<'a, A> {
    /// Each block's `Z` on entry, and `2 W - Z` on return.
    pub states: &'a mut [A],
    /// Each block's step size.
    pub steps: &'a [f64],
    /// The factor on each multiplier `Z - W`, when the steps are about to change.
    pub rescale: f64,
    pub estimate: &'a mut A,
    /// Cell means, NaN where nothing was observed.
    pub means: &'a A,
    /// Observations in each cell, where any cell has several.
    pub counts: Option<&'a A>,
    pub pull: CellPull,
}
