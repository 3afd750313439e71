//! Models in which the tasks' weights are drawn from a distribution that is learned by likelihood.
//!
//! A row's weights are `shared + sum over terms k of u_k[its level]`. Each row counts once, and
//! every estimate has a variance.
//!
//! A row has the intercept first, then the encoded features. Under a softmax each feature has a
//! weight for every contrast between the classes, and those of one feature are neighbours. Many classes
//! each have a hierarchy of their own instead.

mod adapt;
pub(super) mod clustered;
mod covariance;
mod factor;
mod family;
mod fitted;
mod grouped;
pub(super) mod mixed;
mod sample;
mod target_model;
mod terms;
mod weight_posterior;

pub(crate) use self::family::{Forecast, contrasts};
use self::fitted::shaped;
pub(crate) use self::fitted::{Clusters, Effects, Grouping, Hierarchy, Spreads, Term};
pub(crate) use self::grouped::{Grouped, Labels, MANY_LEVELS, Reading};
pub(crate) use self::sample::{Sample, parts_and_contrasts};
pub(crate) use self::target_model::TargetModel;
pub(crate) use self::weight_posterior::{Place, WeightPosterior};
use super::{MultiTaskParams, TaskRecipe};
use crate::backend::{Engine, Workload};
use crate::error::Result;
use crate::solver::{Limits, Run};

/// How a method fits a [`Hierarchy`].
pub(crate) trait HierarchicalMethod: Sync {
    /// Which columns group the rows, and which features vary by each.
    fn terms(&self, grouped: &Grouped, params: &MultiTaskParams) -> Result<Vec<Grouping>>;

    /// The recipe's settings, with relative amounts resolved to numbers.
    fn params(&self, recipe: &TaskRecipe) -> MultiTaskParams;

    /// The approximate iterations of a search for its settings, in units of the first recipe's work.
    fn iterations(&self, sample: &Sample) -> f64;

    /// The share of held-out density that these settings must gain to be worth their complexity.
    fn handicap(&self, _params: &MultiTaskParams) -> f64 {
        0.0
    }

    /// The approximate multiplications of one iteration.
    fn work(&self, sample: &Sample, params: &MultiTaskParams) -> f64;

    /// The work of a fit with this many iterations. Setting it up and scoring it cost about two more.
    fn cost(&self, sample: &Sample, params: &MultiTaskParams, iterations: f64) -> f64 {
        (iterations + 2.0) * self.work(sample, params)
    }

    /// The dispatches of an iteration on a GPU.
    fn dispatches(&self, sample: &Sample, params: &MultiTaskParams) -> f64;

    fn workload(&self, sample: &Sample, params: &MultiTaskParams) -> Workload {
        let (work, dispatches) = (self.work(sample, params), self.dispatches(sample, params));
        let sizes: usize = (0..sample.terms.len())
            .map(|term| sample.size(term) + 4)
            .sum();
        Workload::iterating(self.iterations(sample), work, dispatches)
            .transferring((sample.parts * sample.len() * sizes) as f64)
    }

    fn open<'a>(
        &self,
        engine: &Engine,
        sample: &'a Sample,
        params: &MultiTaskParams,
        seed: u64,
    ) -> Result<Box<dyn HierarchyPath + 'a>>;

    /// For each part, the effects of each of the sample's terms, under the priors of `learned` and with no shared weights.
    fn adapt(
        &self,
        engine: &Engine,
        learned: &Hierarchy,
        sample: &Sample,
        limits: &Limits,
    ) -> Result<(Vec<Vec<Effects>>, Run)>;
}

/// A fit that stays on its backend while `nu` changes.
pub(crate) trait HierarchyPath: Send {
    /// Continues from the last solution.
    fn solve(&mut self, params: &MultiTaskParams, limits: &Limits) -> Result<Run>;
    fn finish(&mut self) -> Result<TargetModel>;

    /// Solves for the last time, with whatever a trial can do without.
    fn conclude(&mut self, params: &MultiTaskParams, limits: &Limits) -> Result<Conclusion> {
        Ok(Conclusion {
            run: self.solve(params, limits)?,
            model: self.finish()?,
            likelihood: None,
            notes: Vec::new(),
        })
    }
}

pub(crate) struct Conclusion {
    pub run: Run,
    pub model: TargetModel,
    pub likelihood: Option<LogLikelihood>,
    pub notes: Vec<String>,
}

#[derive(Clone, Copy)]
pub(crate) struct LogLikelihood {
    pub value: f64,
    pub parameters: usize,
    pub rows: usize,
}
