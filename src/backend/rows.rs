//! Constraints on the rows of a matrix.

/// The norm that bounds each row in [`super::Backend::project_rows`].
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Ball {
    L1(f64),
    UnitL2,
}
