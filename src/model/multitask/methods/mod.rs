//! Every multi-task method, and the way from a name to its method.

mod clustered;
mod dictionary;
mod envelope;
mod graph;
mod l21;
mod latent;
mod mean;
mod mean_trace;
mod mixed;
mod multilinear;
mod network;
mod orthogonal;
mod pooled;
mod ridge;
mod trace;
mod tucker;

use super::{Fitter, IndexedTable, MultiTaskParams, Regularizer, TaskMethod, TaskRecipe};
use crate::data::Tasks;
use crate::error::Result;

impl Regularizer {
    /// `None` leaves the choice to validation.
    pub(crate) fn method(self) -> Option<&'static dyn TaskMethod> {
        Some(match self {
            Self::Auto => return None,
            Self::Ridge => &ridge::RidgeTasks,
            Self::Pooled => &pooled::PooledTasks,
            Self::Mean => &mean::MeanTasks,
            Self::Graph => &graph::GraphTasks,
            Self::L21 => &l21::L21Tasks,
            Self::Trace => &trace::TraceTasks,
            Self::MeanTrace => &mean_trace::MeanTraceTasks,
            Self::Multilinear => &multilinear::MultilinearTasks,
            Self::Envelope => &envelope::EnvelopeTasks,
            Self::Latent => &latent::LatentTasks,
            Self::Tucker => &tucker::TuckerTasks,
            Self::Orthogonal => &orthogonal::OrthogonalTasks,
            Self::Dictionary => &dictionary::DictionaryTasks,
            Self::Mixed => &mixed::MixedTasks,
            Self::Clustered => &clustered::ClusteredTasks,
            Self::Network => &network::NetworkTasks,
        })
    }

    pub(crate) fn methods() -> impl Iterator<Item = (Self, &'static dyn TaskMethod)> {
        Self::ALL
            .iter()
            .filter_map(|&model| Some((model, model.method()?)))
    }
}

impl TaskRecipe {
    /// The given settings under a named model, with a first value for each that is left out.
    pub fn new(given: &MultiTaskParams, model: Regularizer) -> Self {
        let params = MultiTaskParams {
            model,
            ..given.clone()
        };
        let method = model.method().expect("a recipe names its model");
        method.recipe(params)
    }

    /// Whether another recipe of the same job gives the same indexed table and the same designs.
    pub fn encodes_like(&self, other: &Self) -> bool {
        let (ours, theirs) = (&self.params, &other.params);
        (ours.flat, ours.weighting, ours.degree) == (theirs.flat, theirs.weighting, theirs.degree)
            && self.method().is_tensor() == other.method().is_tensor()
            && self.amount(&super::kernel::BANDWIDTH) == other.amount(&super::kernel::BANDWIDTH)
    }

    pub fn method(&self) -> &'static dyn TaskMethod {
        self.params
            .model
            .method()
            .expect("a recipe names its model")
    }

    pub fn is_hierarchy(&self) -> bool {
        matches!(self.method().fitter(), Fitter::Hierarchical(_))
    }
}

impl<'a> IndexedTable<'a> {
    pub fn new(table: &'a Tasks, recipe: &TaskRecipe) -> Result<Self> {
        Self::of(table, &recipe.params, recipe.method().is_tensor())
    }
}
