//! `gaussian`: each slice of mode 0 is a draw from `N(mu, D)`, or from a mixture of those, learned by
//! EM. A fill is the mean given the slice's own observations, so slices may come in any order.
//! Dempster, Laird and Rubin 1977; Ghahramani and Jordan 1994.
//!
//! Lambda is the number of pseudo-observations: slices whose variables are independent.

mod factors;
mod form;
mod mixture;
mod model;
mod rows;

use ndarray::{Array2, ArrayView2};
use rand::rngs::ChaCha8Rng;

use self::factors::FactorModel;
use self::form::Form;
use self::mixture::Mixtures;
use self::model::Gaussians;
use self::rows::{Chunks, RowModel};
use crate::backend::{Backend, Engine, on_engine};
use crate::data::Observations;
use crate::error::{Error, Result};
use crate::model::completion::extent::Sensitivity;
use crate::model::completion::learned::{self, Arrangement, Learner};
use crate::model::completion::structure::MOST_VARIABLES;
use crate::model::completion::{
    Asked, Completing, CompletionMethod, CompletionParams, CompletionPath, CompletionRecipe, Cost,
    Extent, Learned, Preprocessing, Structure, TensorSurvey, Units, admit_dense,
};
use crate::model::{Amount, Climb, Ladder, Parameter};
use crate::solver::{Limits, Run, Stopping};

const USUAL_LAMBDA: f64 = 2.0;
/// With more variables missing from the usual slice, `D` is low rank plus diagonal.
const MOST_MISSING_IN_FULL: f64 = 64.0;
const RANKS: [usize; 6] = [1, 2, 4, 8, 16, 32];
const FIRST_RANK: usize = 3;
const CLUSTERS: [usize; 5] = [1, 2, 4, 8, 16];
const MOST_CLUSTERS: usize = 256;
const SLICES_FOR_A_CLUSTER: usize = 10;
/// Mixtures from several starts are averaged, while they have at most this many slices between them.
const MOST_STARTS: usize = 4;
const SLICES_IN_STARTS: usize = 8000;

/// The sizes of one fit.
#[derive(Clone, Copy)]
struct Size {
    slices: usize,
    variables: usize,
    /// `None` for a full covariance, which clusters always have.
    rank: Option<usize>,
    clusters: usize,
    starts: usize,
}

impl Size {
    fn of(recipe: &CompletionRecipe, shape: &[usize]) -> Self {
        let (variables, clusters) = (
            shape[1..].iter().product(),
            recipe.params.clusters.unwrap_or(1),
        );
        Self {
            slices: shape[0],
            variables,
            rank: recipe
                .params
                .rank
                .filter(|&rank| rank < variables && clusters == 1),
            clusters,
            starts: (SLICES_IN_STARTS / shape[0])
                .clamp(1, if clusters > 1 { MOST_STARTS } else { 1 }),
        }
    }

    fn usually_missing(&self, observations: usize) -> f64 {
        (self.variables as f64 - observations as f64 / self.slices as f64).max(0.0)
    }
}

fn ranks(recipe: &CompletionRecipe, survey: &TensorSurvey) -> Option<Ladder<CompletionParams>> {
    let size = Size::of(recipe, &survey.shape);
    size.rank?;
    let climb = Climb::Outwards {
        first: FIRST_RANK,
        patience: 1,
    };
    let within = 1.0..=size.slices.min(size.variables) as f64 / 2.0;
    Ladder::extending(
        recipe,
        climb,
        RANKS.map(|rank| rank as f64),
        within,
        |recipe, rank| recipe.params.rank = Some(rank as usize),
    )
}

fn clusters(recipe: &CompletionRecipe, survey: &TensorSurvey) -> Option<Ladder<CompletionParams>> {
    let size = Size::of(recipe, &survey.shape);
    let has_room = 1.0..=(size.slices / SLICES_FOR_A_CLUSTER).min(MOST_CLUSTERS) as f64;
    let counts = CLUSTERS.map(|count| count as f64).into_iter();
    Ladder::extending(
        recipe,
        Climb::Upwards {
            first: 0,
            patience: 2,
        },
        counts.filter(|count| size.rank.is_none() && has_room.contains(count)),
        has_room.clone(),
        |recipe, count| recipe.params.clusters = Some(count as usize),
    )
}

pub(super) struct GaussianCompletion;

impl CompletionMethod for GaussianCompletion {
    fn parameters(&self) -> &'static [Parameter<CompletionParams>] {
        const {
            &[
                Parameter::structural("rank", &[ranks]),
                Parameter::structural("clusters", &[clusters]),
            ]
        }
    }

    fn check_ranges(&self, given: &CompletionParams, _: &Observations) -> Result<()> {
        match given
            .clusters
            .filter(|count| !(1..=MOST_CLUSTERS).contains(count))
        {
            Some(count) => Err(Error::argument(
                "clusters",
                count,
                format!("from 1 to {MOST_CLUSTERS}"),
            )),
            None => Ok(()),
        }
    }

    fn start(&self, recipe: &mut CompletionRecipe, data: &Structure) {
        let size = Size::of(recipe, data.shape);
        let is_full = size.variables <= MOST_VARIABLES
            && size.usually_missing(data.count) <= MOST_MISSING_IN_FULL;
        if size.clusters > 1 {
            recipe.params.rank = Some(size.variables);
        }
        recipe.lambda = Amount::or(recipe.params.lambda, 1.0);
        recipe.params.rank.get_or_insert(if is_full {
            size.variables
        } else {
            RANKS[FIRST_RANK]
        });
        recipe.params.clusters.get_or_insert(1);
    }

    /// It standardises its variables itself.
    fn preprocessing(&self, _: &CompletionParams) -> &'static [Preprocessing] {
        &[Preprocessing::Transform, Preprocessing::Offset]
    }

    /// Lambda is a ridge on standardised variables, so it has no unit.
    fn sensitivity(&self, _: &CompletionRecipe, _: &Extent) -> Sensitivity {
        Sensitivity::unitless(USUAL_LAMBDA)
    }

    fn cost(&self, recipe: &CompletionRecipe, shape: &[usize], observations: usize) -> Cost {
        let size = Size::of(recipe, shape);
        let (slices, p) = (size.slices as f64, size.variables as f64);
        let system = |order: f64| order * order * (order + 40.0) + 150.0;
        let iteration = match size.rank.map(|rank| rank as f64) {
            Some(k) => slices * (p * k * (k + 2.0) + system(k) + 1000.0) + p * system(k),
            None => {
                let slice = p * (p + 40.0) + system(size.usually_missing(observations) + 1.0);
                (size.clusters * size.starts) as f64 * (slices * slice + 3.0 * system(p) + 2e5)
            }
        };
        Cost {
            set_up: 200.0 * slices * p + iteration,
            iteration,
            dispatches: 40.0 * (size.clusters * size.starts) as f64,
            iterations: 14.0,
        }
    }

    fn admit(&self, engine: &Engine, recipe: &CompletionRecipe, shape: &[usize]) -> Result<()> {
        let size = Size::of(recipe, shape);
        let parameters = match size.rank {
            Some(rank) => 3.0 * size.variables as f64 * (rank as f64).powi(2),
            None => (4 * size.clusters * size.starts + 24) as f64 * (size.variables as f64).powi(2),
        };
        admit_dense(engine, shape, 12, parameters)
    }

    fn stopping(&self, _: &CompletionRecipe, _: usize) -> Stopping {
        Stopping::new(1e-2, 500)
    }

    fn trial_stopping(&self, _: &CompletionRecipe, _: usize) -> Stopping {
        Stopping::new(1.5e-2, 30)
    }

    fn can_be_robust(&self) -> bool {
        false
    }

    fn resumes(&self) -> bool {
        false
    }

    fn conditions_on_observations(&self) -> bool {
        true
    }

    fn fills_slices_alone(&self) -> bool {
        true
    }

    fn fill_slices(
        &self,
        engine: &Engine,
        learned: &Learned,
        values: ArrayView2<f64>,
        asked: Asked,
    ) -> Result<[Array2<f64>; 2]> {
        Gaussians::of(learned, values.nrows())?.fill(engine, values, asked.deviations)
    }

    fn simulate(
        &self,
        learned: &Learned,
        [variables, slices]: [usize; 2],
        random: &mut ChaCha8Rng,
    ) -> Result<Option<Array2<f64>>> {
        Gaussians::of(learned, variables)?
            .draw(slices, random)
            .map(Some)
    }

    /// With a third mode, the times are among a slice's variables.
    fn fills_later_times(&self, order: usize) -> bool {
        order == 2
    }

    fn open(&self, engine: &Engine, input: &Completing) -> Result<Box<dyn CompletionPath>> {
        let (shape, lambda) = (
            input.seen.shape(),
            Units::of(self, input.recipe, input.extent()).lambda(),
        );
        let size = Size::of(input.recipe, shape);
        let arrangement = Arrangement::new(shape, &[(0, 1)], 0, size.slices);
        let form = input
            .learned
            .map(|learned| Form::of(learned, size.variables))
            .transpose()?;
        learned::open(input, arrangement, |values| {
            Ok(on_engine!(engine, |backend| Box::new(Em::new(
                backend,
                &values,
                size,
                lambda,
                form.as_ref()
            ))))
        })
    }
}

struct Em<B: Backend> {
    backend: B,
    chunks: Chunks<B>,
    model: Box<dyn RowModel<B>>,
    lambda: f64,
    /// Clusters begin near a saddle, where the likelihood hardly moves.
    fewest_sweeps: usize,
    is_given: bool,
}

impl<B: Backend> Em<B> {
    fn new(backend: B, values: &[f64], size: Size, lambda: f64, given: Option<&Form>) -> Self {
        let chunks = Chunks::new(
            &backend,
            values,
            size.variables,
            given.map_or(size.rank, Form::rank),
        );
        let model: Box<dyn RowModel<B>> = match (given, size.rank) {
            (Some(form), _) => form.on(&backend, &chunks),
            (_, Some(rank)) => Box::new(FactorModel::first(&backend, &chunks, rank)),
            (_, None) => Box::new(Mixtures::first(
                &backend,
                &chunks,
                [size.starts, size.clusters],
            )),
        };
        let fewest_sweeps = if size.clusters > 1 || size.rank.is_some() {
            8
        } else {
            2
        };
        Self {
            backend,
            chunks,
            model,
            lambda,
            fewest_sweeps,
            is_given: given.is_some(),
        }
    }
}

impl<B: Backend> Learner for Em<B> {
    /// The residual is the root of the change in the objective.
    fn learn(&mut self, limits: &Limits) -> Result<(Run, f64)> {
        let (mut run, mut previous) = (Run::new(), f64::INFINITY);
        if self.is_given {
            return Ok((run, 0.0));
        }
        loop {
            let objective = self.model.sweep(&self.backend, &self.chunks, self.lambda)?;
            if !objective.is_finite() {
                return Err(Error::Numerical(
                    "the covariance is singular; raise lambda".into(),
                ));
            }
            let is_early = run.history.len() + 1 < self.fewest_sweeps;
            let least = if is_early {
                limits.stopping.tolerance
            } else {
                0.0
            };
            let change = (objective - previous).abs().sqrt().min(1.0).max(least);
            previous = objective;
            if run.record(limits, change, change).is_break() {
                return Ok((run, objective));
            }
        }
    }

    fn means(&mut self) -> Result<Vec<f64>> {
        Ok(self
            .chunks
            .infer(&self.backend, &mut *self.model, false)?
            .means)
    }

    fn means_at(&mut self, places: &[usize]) -> Result<Vec<f64>> {
        self.chunks
            .means_at(&self.backend, &mut *self.model, places)
    }

    fn variances(&mut self) -> Result<Vec<f64>> {
        Ok(self
            .chunks
            .infer(&self.backend, &mut *self.model, true)?
            .variances)
    }

    fn store(&mut self, learned: &mut Learned) -> Result<()> {
        self.model
            .read(&self.backend)
            .map(|form| form.store(learned))
    }
}
