//! One matrix to decompose, with the places for its results.

pub(super) struct Job<'a, T> {
    pub matrix: &'a mut [T],
    pub basis: &'a mut [T],
    pub values: &'a mut [T],
}
