//! Passes are cut into pieces for the threads, and the sums of the pieces are added in order.

/// Entries that are worth handing to another thread.
pub(super) const GRAIN: usize = 1 << 15;

pub(super) fn add_pairs(pairs: impl IntoIterator<Item = [f64; 2]>) -> [f64; 2] {
    pairs.into_iter().fold([0.0; 2], |total, pair| {
        [total[0] + pair[0], total[1] + pair[1]]
    })
}
