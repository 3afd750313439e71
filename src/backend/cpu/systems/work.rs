//! The part of a batch that one thread solves.

use crate::backend::Inversion;

/// One band's arrays. An output that is not wanted is empty.
pub(super) struct Work<'a, T> {
    pub matrices: &'a [T],
    pub sides: &'a mut [T],
    pub columns: usize,
    pub noise: &'a [T],
    pub inverses: &'a mut [T],
    pub inversion: Inversion,
    pub log_determinants: &'a mut [T],
}
