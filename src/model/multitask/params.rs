//! The names of the multi-task methods, the settings that they take, and what tuning knows of those.

use serde::{Deserialize, Serialize};

use super::{Kernel, Likelihood, Weighting};
use crate::data::{Loss, choice};
use crate::model::{Family, Recipe, Walk};

choice! {
    /// How tasks share: the penalty `Omega` on their weights `w_t`, whose mean is `wbar`.
    #[derive(Default)]
    Regularizer as "model" {
        /// The linear one with the least cross-validated error, blended with `Network` where that gains.
        #[default]
        Auto = "auto",
        /// `1/T sum |w_t|^2`: independent tasks.
        Ridge = "ridge",
        /// `|w|^2`, with one `w` for all tasks.
        Pooled = "pooled",
        /// `Ridge` plus `(1 - beta) / beta 1/T sum |w_t - wbar|^2`: tasks near their mean.
        Mean = "mean",
        /// `Ridge` plus `gamma sum A_st |w_s - w_t|^2` over the edges of a graph.
        Graph = "graph",
        /// The sum over features of the norm across tasks: the same few features.
        L21 = "l21",
        /// The trace norm: the same few directions.
        Trace = "trace",
        /// `|W - wbar|_tr + gamma / T sum |w_t - wbar|^2`.
        MeanTrace = "mean-trace",
        /// The [`Penalty`](crate::Penalty) `trace` on the tensor of tasks by features.
        Multilinear = "multilinear",
        /// The [`Penalty`](crate::Penalty) `envelope` on that tensor.
        Envelope = "envelope",
        /// The [`Penalty`](crate::Penalty) `latent` on that tensor.
        Latent = "latent",
        /// The [`Penalty`](crate::Penalty) `tucker` on that tensor.
        Tucker = "tucker",
        /// `lambda |[W, V]|_tr + rho |W' V|^2 + gamma (|W|^2 + |V|^2)`, for two groups of tasks that
        /// use unrelated features. Not convex.
        Orthogonal = "orthogonal",
        /// `w_t = D g_t` with `|g_t|_1 <= alpha` and atoms of norm at most 1. Not convex.
        Dictionary = "dictionary",
        /// No penalty: shared weights, plus an effect for the label in each task column, drawn from a
        /// Gaussian whose covariance is learned by likelihood.
        Mixed = "mixed",
        /// No penalty: tasks come from a mixture of Gaussians.
        Clustered = "clustered",
        /// No penalty: hidden layers that all tasks share, which learn curves and interactions.
        Network = "network",
    }
}

impl Regularizer {
    /// The baseline under which tasks share nothing.
    pub(crate) const APART: Self = Self::Ridge;
    /// The baseline under which they share everything.
    pub(crate) const AS_ONE: Self = Self::Pooled;
}

/// The settings that define a multi-task model. One that is `None` is cross-validated where the
/// model needs it. As JSON, the keys are the command's flags.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case", deny_unknown_fields)]
#[non_exhaustive]
pub struct MultiTaskParams {
    /// How tasks share.
    pub model: Regularizer,
    /// The loss.
    pub loss: Loss,
    /// The penalty's weight.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lambda: Option<f64>,
    /// For `Mean`: 1 is `Ridge`, and 0 is `Pooled`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub beta: Option<f64>,
    /// The second weight of `Graph`, `MeanTrace` and `Orthogonal`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gamma: Option<f64>,
    /// The radius of `Envelope`, or of the codes of `Dictionary`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub alpha: Option<f64>,
    /// The weight on the overlap of the groups of `Orthogonal`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rho: Option<f64>,
    /// For `Tucker`: a rank for each task column, for the targets if several, and for the features.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ranks: Option<Vec<usize>>,
    /// The size of `Dictionary`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub atoms: Option<usize>,
    /// The kernel of `Ridge`, `Pooled`, `Mean` and `Graph`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kernel: Option<Kernel>,
    /// The Gaussian kernel's width, on the scaled features.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bandwidth: Option<f64>,
    /// The polynomial kernel's degree.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub degree: Option<u32>,
    /// What counts equally in a penalised model. Left out, it is `Tasks` for a model that was named
    /// or given a lambda, and otherwise `Rows`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub weighting: Option<Weighting>,
    /// For `Mixed`: the columns whose weights vary by task, as the intercept always does. Left out, all may.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub varying: Option<Vec<String>>,
    /// For `Mixed`: whether the combination of all task columns has effects too. Left out, it has if
    /// `varying` is left out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub combined: Option<bool>,
    /// For `Mixed`: whether counts may vary by more than their mean. Left out, they may if `varying` is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub overdispersed: Option<bool>,
    /// For `Mixed`: what the variances maximise. Left out, it is `Reml` for a regression, and otherwise `Ml`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub likelihood: Option<Likelihood>,
    /// For `Mixed` and `Clustered`: a covariance is drawn to a spherical one as if by this many more
    /// tasks. It is 0 if only `varying` is given.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nu: Option<f64>,
    /// For `Mixed`: whether `nu` draws a covariance to a diagonal one instead, so that each feature keeps
    /// a variance of its own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub diagonal: Option<bool>,
    /// The Gaussians of `Clustered`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub clusters: Option<usize>,
    /// The units in each hidden layer of `Network`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub width: Option<usize>,
    /// The networks that `Network` averages.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub members: Option<usize>,
    /// One task for each label of the first task column, with the others as indicators.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub flat: bool,
    /// No intercepts, scaling or shared weights beyond the objective's own.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub raw: bool,
    /// The parts of a blend: a linear model, and then a network. The other settings are the linear one's,
    /// and if they are changed it is fitted alone.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub blend: Vec<TaskPart>,
}

/// One model in a multi-task blend.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct TaskPart {
    /// Its share of a prediction, or of a probability.
    pub weight: f64,
    /// Its settings.
    pub params: MultiTaskParams,
}

impl MultiTaskParams {
    /// The settings without their blend; and its network, if they are still its linear part's.
    pub(crate) fn unblended(&self) -> (Self, Option<&TaskPart>) {
        let alone = Self {
            blend: Vec::new(),
            ..self.clone()
        };
        let network = self.blend.get(1).filter(|_| self.blend[0].params == alone);
        (alone, network)
    }

    pub(crate) fn blended_with(self, network: TaskPart) -> Self {
        // Weights are short decimals, and so is the rest of 1.
        let linear = TaskPart {
            weight: (100.0 - 100.0 * network.weight) / 100.0,
            params: self.clone(),
        };
        Self {
            blend: vec![linear, network],
            ..self
        }
    }

    pub(crate) fn is_overdispersed(&self) -> bool {
        self.overdispersed.unwrap_or(self.varying.is_none())
    }
}

/// A relative lambda is a share of the least one at which the specific weights are about zero.
pub(crate) type TaskRecipe = Recipe<MultiTaskParams>;

/// The sizes of the data, from which a method chooses its candidate settings.
pub(crate) struct TaskSurvey {
    /// The tasks' shape, then the features.
    pub shape: Vec<usize>,
    /// For each of those modes in the order of the table's columns, its place in `shape`.
    pub places: Vec<usize>,
    /// Rows times targets.
    pub outputs: usize,
}

impl Family for MultiTaskParams {
    type Survey = TaskSurvey;
}

/// A path on which lambda falls by five steps a decade, for a number of decades between these two.
pub(super) fn falling_lambda(least_decades: f64, most_decades: f64) -> Walk<MultiTaskParams> {
    Walk {
        vary: Recipe::set_lambda_multiple,
        first: 1.0,
        density: -5.0,
        decades: [least_decades, most_decades],
        setback: 0.003,
        patience: 3,
        is_level: |step| step.decades > 4.0 && step.change < 2e-5,
    }
}
