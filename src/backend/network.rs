//! The operands of the passes that train an ensemble of networks. Arrays have the members outermost,
//! unless their shapes say otherwise.

use super::{Batch, Dropout, Storage};
use crate::data::Loss;

/// The shares of a new gradient in Adam's running mean, and in its running mean square.
pub(crate) const ADAM_SHARES: [f64; 2] = [0.1, 0.01];
/// Added to each gradient, so that the moments of an unused weight do not sink into slow subnormal numbers.
pub(super) const LEAST_GRADIENT: f64 = 1e-15;
/// Added to the root mean square of a gradient, before dividing by it.
pub(super) const ADAM_EPSILON: f64 = 1e-7;
/// A logarithm of a mean count is held under this, so that its square stays finite in f32.
pub(crate) const LARGEST_LOG: f64 = 36.0;

/// Consecutive inputs that encode one feature. They map the first layer's weights `W` to its table `S`:
/// `S_j = P_j - sum_i means_i P_i` within a group, where `P` is `W` or its running sum.
pub(crate) struct InputGroups<B: Storage> {
    /// Group `g` has the inputs `starts[g]..starts[g + 1]`.
    pub starts: B::Indices,
    pub means: B::Array,
    #[cfg_attr(not(feature = "gpu"), expect(dead_code))]
    pub count: usize,
    /// The number of leading groups that take running sums.
    pub summed: usize,
    pub inputs: usize,
}

/// A hidden layer of `[members, rows, width]`. Its last unit is held at 1, and gives the next layer its bias.
#[derive(Clone, Copy)]
pub(crate) struct Activation {
    pub shape: [usize; 3],
    pub dropout: Dropout,
}

/// What a batch of scores, `[members, len, targets, classes]`, is judged against.
pub(crate) struct Scoring<'a, B: Storage> {
    pub loss: Loss,
    pub batch: &'a Batch<'a, B>,
    pub targets: usize,
    /// It is 1 unless the loss is multinomial.
    pub classes: usize,
    /// `[rows, targets, classes]`, where a class counts as 0 or 1.
    pub values: &'a B::Array,
    /// `[rows, targets]`.
    pub weights: &'a B::Array,
    /// `[rows, members, targets, classes]`, added to the scores.
    pub offsets: &'a B::Array,
}

/// What a batch of scores, `[members, len, variables]`, is judged against when they restore a table's columns.
///
/// A number has Huber's loss. A label's indicators have a softmax, in which the label that lacks one scores 0.
pub(crate) struct ColumnScoring<'a, B: Storage> {
    pub batch: &'a Batch<'a, B>,
    /// The numbers come first. Label `l` has the variables `starts[l]..starts[l + 1]`.
    pub starts: &'a B::Indices,
    #[cfg_attr(not(feature = "gpu"), expect(dead_code))]
    pub columns: usize,
    pub variables: usize,
    /// The error beyond which a number's loss grows linearly.
    pub limit: f64,
    /// `[rows, variables]`. A label weighs as its first indicator does.
    pub values: &'a B::Array,
    pub weights: &'a B::Array,
}

/// One step of AdamW, after which the average of the weights moves the share `follow` towards them.
#[derive(Clone, Copy)]
pub(crate) struct AdamStep {
    /// The learning rate, with the correction for the moments' start at zero.
    pub rate: f64,
    /// The share of each weight that its decay leaves.
    pub keep: f64,
    pub follow: f64,
}

pub(crate) struct AdamState<A> {
    pub weights: A,
    pub means: A,
    pub squares: A,
    pub average: A,
}

/// Returns one target's deviance at these `scores`, and gives `each` class's index, and the slope and
/// curvature of half that deviance.
///
/// Except under the squared loss, the curvature is the mean of its expected and its observed form, so
/// that a Newton step is never longer than about 2. `shaders/network_loss.wgsl` has the same.
#[inline(always)]
pub(crate) fn deviance(
    loss: Loss,
    scores: &[f64],
    values: &[f64],
    mut each: impl FnMut(usize, f64, f64),
) -> f64 {
    let (score, value) = (scores[0], values[0]);
    let mut class = |at: usize, chance: f64| {
        let slope = chance - values[at];
        each(at, slope, (chance * (1.0 - chance) + slope * slope) / 2.0);
    };
    match loss {
        Loss::Logistic => {
            let small = (-score.abs()).exp();
            class(0, if score > 0.0 { 1.0 } else { small } / (1.0 + small));
            2.0 * (score.max(0.0) - value * score + small.ln_1p())
        }
        Loss::Multinomial => {
            let top = scores.iter().copied().fold(score, f64::max);
            let log_total = top
                + scores
                    .iter()
                    .map(|score| (score - top).exp())
                    .sum::<f64>()
                    .ln();
            (0..scores.len()).for_each(|at| class(at, (scores[at] - log_total).exp()));
            2.0 * (log_total
                - scores
                    .iter()
                    .zip(values)
                    .map(|(score, value)| score * value)
                    .sum::<f64>())
        }
        Loss::Poisson => {
            let score = score.min(LARGEST_LOG);
            let mean = score.exp();
            each(0, mean - value, (mean + value) / 2.0);
            2.0 * (mean - value + value * (value.max(1e-30).ln() - score))
        }
        Loss::Squared | Loss::Hinge => {
            each(0, score - value, 1.0);
            (score - value).powi(2)
        }
    }
}
