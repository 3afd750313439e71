//! `clustered`: tasks from a mixture of Gaussians. Bakker and Heskes 2003.

use super::mixed::{NU, nu_walk};
use crate::backend::Engine;
use crate::data::{Loss, Tasks};
use crate::error::{Error, Result, require};
use crate::model::multitask::hierarchy::{
    Effects, Grouped, Grouping, HierarchicalMethod, Hierarchy, HierarchyPath, MANY_LEVELS, Sample,
    clustered,
};
use crate::model::multitask::method::{BY_LIKELIHOOD, Stoppings};
use crate::model::multitask::{Fitter, MultiTaskParams, TaskMethod, TaskRecipe, TaskSurvey};
use crate::model::{Climb, Ladder, Parameter, Walk};
use crate::solver::{Limits, Run, Stopping};

const COUNTS: [usize; 14] = [1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 16, 24, 32, 64];
const MOST_CLUSTERS: f64 = 64.0;
/// A candidate number of clusters must leave this many tasks for each.
const FEWEST_MEMBERS: usize = 3;
/// The share of the held-out density that a cluster must gain.
const WORTH_A_CLUSTER: f64 = 0.004;
/// Shrinkage starts weak, since it makes the clusters alike, and EM then misses their subspaces.
const FIRST_NU: f64 = 3.0;

fn counts(recipe: &TaskRecipe, survey: &TaskSurvey) -> Option<Ladder<MultiTaskParams>> {
    let counts = COUNTS
        .into_iter()
        .filter(|&count| count == 1 || count * FEWEST_MEMBERS <= survey.shape[0]);
    Ladder::of(
        recipe,
        Climb::Outwards {
            first: 0,
            patience: 1,
        },
        counts,
        |recipe, count| recipe.params.clusters = Some(count),
    )
}

fn count(params: &MultiTaskParams) -> usize {
    params.clusters.unwrap_or(1)
}

pub(super) struct ClusteredTasks;

impl TaskMethod for ClusteredTasks {
    fn parameters(&self) -> &'static [Parameter<MultiTaskParams>] {
        const {
            &[
                Parameter::new("clusters", &[counts]),
                Parameter::scaled(&NU, &[]),
            ]
        }
    }

    fn check_ranges(&self, given: &MultiTaskParams) -> Result<()> {
        require(
            "clusters",
            given.clusters.map(|count| count as f64),
            "from 1 to 64",
            |count| (1.0..=MOST_CLUSTERS).contains(&count),
        )
    }

    fn admits(&self, given: &MultiTaskParams) -> Result<()> {
        match given.loss {
            Loss::Squared => Ok(()),
            loss => Err(Error::argument("loss", loss, "squared for clustered")),
        }
    }

    fn check_table(&self, table: &Tasks) -> Result<()> {
        if table.tasks.is_empty() {
            return Err(Error::data("the model clustered needs a task column"));
        }
        match table
            .categories
            .iter()
            .find(|column| column.levels.len() > MANY_LEVELS)
        {
            Some(column) => Err(Error::data(format!(
                "the category {:?} has over {MANY_LEVELS} levels, which clustered does not take; mixed does",
                column.name
            ))),
            None => Ok(()),
        }
    }

    fn start(&self, recipe: &mut TaskRecipe) {
        recipe.params.clusters = Some(count(&recipe.params));
        recipe.set_multiple(&NU, FIRST_NU);
    }

    fn walk(&self, given: &MultiTaskParams) -> Option<Walk<MultiTaskParams>> {
        given
            .nu
            .is_none()
            .then(|| nu_walk(FIRST_NU, 1.0, [1.0, 3.0]))
    }

    fn stoppings(&self) -> Stoppings {
        Stoppings {
            last: Stopping::new(1e-3, 1000),
            ..BY_LIKELIHOOD
        }
    }

    fn fitter(&self) -> Fitter<'_> {
        Fitter::Hierarchical(self)
    }
}

impl HierarchicalMethod for ClusteredTasks {
    fn terms(&self, grouped: &Grouped, _: &MultiTaskParams) -> Result<Vec<Grouping>> {
        let columns = (0..grouped.task_index.columns.len()).collect();
        Ok(vec![Grouping {
            columns,
            features: grouped.features(),
        }])
    }

    fn params(&self, recipe: &TaskRecipe) -> MultiTaskParams {
        MultiTaskParams {
            nu: recipe.params.nu.or(Some(recipe.multiple(&NU))),
            ..recipe.params.clone()
        }
    }

    fn work(&self, sample: &Sample, params: &MultiTaskParams) -> f64 {
        clustered::work(sample, count(params))
    }

    fn dispatches(&self, _: &Sample, params: &MultiTaskParams) -> f64 {
        30.0 * count(params) as f64
    }

    fn iterations(&self, _: &Sample) -> f64 {
        300.0
    }

    fn handicap(&self, params: &MultiTaskParams) -> f64 {
        WORTH_A_CLUSTER * count(params) as f64
    }

    fn open<'a>(
        &self,
        engine: &Engine,
        sample: &'a Sample,
        params: &MultiTaskParams,
        seed: u64,
    ) -> Result<Box<dyn HierarchyPath + 'a>> {
        clustered::open(engine, sample, count(params), seed)
    }

    fn adapt(
        &self,
        engine: &Engine,
        learned: &Hierarchy,
        sample: &Sample,
        _: &Limits,
    ) -> Result<(Vec<Vec<Effects>>, Run)> {
        Ok((
            vec![vec![clustered::adapt(engine, learned, sample)?]],
            Run::new(),
        ))
    }
}
