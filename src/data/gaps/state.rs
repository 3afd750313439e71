//! The states that cells pass through as their gaps are classified.

pub(super) const OBSERVED: u8 = 0;
pub(super) const NEVER: u8 = 1;
pub(super) const UNCLASSIFIED: u8 = 2;
/// A cell in pattern `k` has the state `FIRST_PATTERN + k`.
pub(super) const FIRST_PATTERN: u8 = 3;
/// The cells that one thread takes at a time.
pub(super) const PIECE: usize = 1 << 18;
