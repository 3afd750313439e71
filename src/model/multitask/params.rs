//! The settings of a multi-task model.

use serde::{Deserialize, Serialize};

use crate::data::{Loss, Tasks, choice};
use crate::error::{Error, Result, require, require_non_negative, require_positive};

choice! {
    /// How tasks share: the penalty `Omega` on their weights `w_t`, whose mean is `wbar`.
    #[derive(Default)]
    Regularizer as "model" {
        /// The one with the least cross-validated error.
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
        /// [`Penalty::Trace`](crate::Penalty::Trace) on the tensor of tasks by features.
        Multilinear = "multilinear",
        /// [`Penalty::Envelope`](crate::Penalty::Envelope) on that tensor.
        Envelope = "envelope",
        /// [`Penalty::Latent`](crate::Penalty::Latent) on that tensor.
        Latent = "latent",
        /// [`Penalty::Tucker`](crate::Penalty::Tucker) on that tensor.
        Tucker = "tucker",
        /// `lambda |[W, V]|_tr + rho |W' V|^2 + gamma (|W|^2 + |V|^2)`, for two groups of tasks that
        /// use unrelated features. Not convex.
        Orthogonal = "orthogonal",
        /// `w_t = D g_t` with `|g_t|_1 <= alpha` and atoms of norm at most 1. Not convex.
        Dictionary = "dictionary",
    }
}

choice! {
    /// The kernel on the scaled inputs.
    Kernel as "kernel" {
        /// `<x, x'>`, which is the model without a kernel.
        Linear = "linear",
        /// `(1 + <x, x'>)^degree`.
        Polynomial = "polynomial",
        /// `exp(-|x - x'|^2 / (2 bandwidth^2))`.
        Gaussian = "gaussian",
    }
}

impl Regularizer {
    pub(crate) fn is_tensor(self) -> bool {
        matches!(
            self,
            Self::Multilinear | Self::Envelope | Self::Latent | Self::Tucker
        )
    }

    pub(crate) fn is_quadratic(self) -> bool {
        matches!(self, Self::Ridge | Self::Pooled | Self::Mean | Self::Graph)
    }

    /// Whether the shared part spans all features, rather than the intercept alone.
    pub(crate) fn shares_all(self, raw: bool) -> bool {
        matches!(self, Self::Pooled | Self::Mean | Self::MeanTrace) || (self.is_tensor() && !raw)
    }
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
    /// One task for each label of the first task column, with the others as indicators.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub flat: bool,
    /// No intercepts, scaling or shared weights beyond the objective's own.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub raw: bool,
}

impl MultiTaskParams {
    /// Whether the model can honour every setting given.
    pub(crate) fn admits(&self, model: Regularizer) -> Result<()> {
        use Regularizer::*;
        let uses: [(&str, bool, &[Regularizer]); 7] = [
            ("beta", self.beta.is_some(), &[Mean]),
            (
                "gamma",
                self.gamma.is_some(),
                &[Graph, MeanTrace, Orthogonal],
            ),
            ("alpha", self.alpha.is_some(), &[Envelope, Dictionary]),
            ("rho", self.rho.is_some(), &[Orthogonal]),
            ("ranks", self.ranks.is_some(), &[Tucker]),
            ("atoms", self.atoms.is_some(), &[Dictionary]),
            (
                "kernel",
                self.kernel.is_some(),
                &[Ridge, Pooled, Mean, Graph],
            ),
        ];
        if let Some((name, _, users)) = uses
            .iter()
            .find(|(_, given, users)| *given && model != Auto && !users.contains(&model))
        {
            let users: Vec<String> = users.iter().map(Regularizer::to_string).collect();
            return Err(Error::argument(
                "model",
                model,
                format!("{} to use {name}", users.join(" or ")),
            ));
        }
        match (model, self.lambda) {
            (Tucker | Dictionary, _) if self.loss == Loss::Hinge => Err(Error::argument(
                "loss",
                self.loss,
                format!("squared or logistic for {model}"),
            )),
            (Dictionary, Some(lambda)) => Err(Error::argument(
                "lambda",
                lambda,
                "left out for dictionary, which alpha regularises",
            )),
            _ => Ok(()),
        }
    }

    pub(crate) fn check(&self, table: &Tasks) -> Result<()> {
        self.admits(self.model)?;
        require_non_negative("lambda", self.lambda)?;
        require("beta", self.beta, "from 0 to 1", |beta| {
            (0.0..=1.0).contains(&beta)
        })?;
        require_non_negative("gamma", self.gamma)?;
        require_non_negative("rho", self.rho)?;
        require_positive("alpha", self.alpha)?;
        require(
            "atoms",
            self.atoms.map(|atoms| atoms as f64),
            "from 1 to 512",
            |atoms| (1.0..=512.0).contains(&atoms),
        )?;
        require(
            "bandwidth",
            self.bandwidth,
            "above 0, with the gaussian kernel",
            |width| width > 0.0 && self.kernel == Some(Kernel::Gaussian),
        )?;
        require(
            "degree",
            self.degree.map(f64::from),
            "from 1 to 10, with the polynomial kernel",
            |degree| (1.0..=10.0).contains(&degree) && self.kernel == Some(Kernel::Polynomial),
        )?;
        match self.model {
            Regularizer::Graph if table.edges.is_empty() => Err(Error::argument(
                "graph",
                "empty",
                "given for the graph model",
            )),
            Regularizer::Orthogonal if table.group.is_none() => Err(Error::argument(
                "group",
                "absent",
                "given for the orthogonal model",
            )),
            _ => Ok(()),
        }
    }
}
