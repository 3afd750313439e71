//! The penalties on singular values that methods and `ops` share, one to a file: each gives its
//! formula, its prox and its value. A prox runs on the host, in f64, on a few numbers.

mod envelope;
mod root;
mod trace;
mod truncated;

pub(crate) use envelope::RankEnvelope;
pub(crate) use trace::TraceNorm;
pub(crate) use truncated::TruncatedNorm;

pub(crate) trait SpectralPenalty: Send {
    /// Replaces descending singular values by the prox of `threshold` times the penalty, and returns
    /// the penalty there.
    fn shrink(&self, values: &mut [f64], threshold: f64) -> f64;

    /// The penalty at descending singular values, if it has a closed form.
    fn value(&self, values: &[f64]) -> Option<f64>;
}

/// Turns the singular values of a batch, `n` to a matrix, into the gains that `shrink` gives them.
/// Returns the sum of what `shrink` returns, and the most values that survive in any matrix.
pub(crate) fn into_gains(
    values: &mut [f64],
    n: usize,
    shrink: impl Fn(&mut [f64]) -> f64,
) -> (f64, usize) {
    let (mut total, mut rank, mut shrunk) = (0.0, 0, vec![0.0; n]);
    for values in values.chunks_mut(n) {
        shrunk.copy_from_slice(values);
        total += shrink(&mut shrunk);
        rank = rank.max(
            shrunk
                .iter()
                .rposition(|&value| value > 0.0)
                .map_or(0, |last| last + 1),
        );
        values
            .iter_mut()
            .zip(&shrunk)
            .for_each(|(value, &kept)| *value = if kept > 0.0 { kept / *value } else { 0.0 });
    }
    (total, rank)
}
