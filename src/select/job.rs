//! What every trial of one job shares.

use crate::backend::Placer;
use crate::solver::Watch;

pub(crate) struct Job {
    pub placer: Placer,
    pub watch: Watch,
    pub seed: u64,
    pub folds: Option<usize>,
    pub effort: Effort,
}

crate::data::choice! {
    /// How much `auto` may spend on choosing.
    #[derive(Default)]
    Effort as "effort" {
        /// About a quarter of the usual budget.
        Low = "low",
        /// A few fits, or a second or two if that is more.
        #[default]
        Normal = "normal",
        /// About four times the usual budget.
        High = "high",
    }
}

impl Effort {
    pub(crate) fn factor(self) -> f64 {
        match self {
            Self::Low => 0.25,
            Self::Normal => 1.0,
            Self::High => 4.0,
        }
    }
}
