//! An observation that a fold hides.

use crate::data::GapKind;

#[derive(Clone, Copy)]
pub(super) struct HeldOut {
    /// In the sample that the fold was made from.
    pub cell: usize,
    pub value: f64,
    /// In the whole tensor.
    pub column: usize,
    pub kind: GapKind,
    /// The number of the gap that hides it. Errors within a gap are correlated, so tests count gaps.
    pub gap: usize,
    /// How many real cells it stands for, over the usual for its kind. Deep cells are rarer in copies.
    pub weight: f64,
}
