//! The named choices, other than the model, that a multi-task fit takes.

use crate::data::choice;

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

choice! {
    /// What counts equally in a penalised model's loss.
    Weighting as "weighting" {
        /// Each task's mean loss.
        Tasks = "tasks",
        /// Each row.
        Rows = "rows",
    }
}

choice! {
    /// What the variances of a mixed model maximise.
    Likelihood as "likelihood" {
        /// The restricted likelihood of a regression, which integrates over the shared weights.
        Reml = "reml",
        /// The likelihood itself, which can compare models whose features differ.
        Ml = "ml",
    }
}
