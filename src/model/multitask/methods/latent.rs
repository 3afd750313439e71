//! `latent`: on the tensor of tasks by features, the least `sum_n |Wn_(n)|_tr / sqrt(I_n)` over
//! `W = W0 + W1 + ...`. Wimalawarne, Sugiyama and Tomioka 2014.

use crate::backend::Engine;
use crate::error::Result;
use crate::model::Scale;
use crate::model::multitask::adapt::{Adapted, Learned, NewTasks};
use crate::model::multitask::convex::{self, ConvexModel, Form, Sizes};
use crate::model::multitask::{
    Fitter, IndexedTable, PenalisedMethod, SearchSize, TaskMethod, TaskPath, TaskProblem,
    TaskRecipe,
};

fn weight(size: usize) -> f64 {
    1.0 / (size as f64).sqrt()
}

pub(super) struct LatentTasks;

impl TaskMethod for LatentTasks {
    fn is_tensor(&self) -> bool {
        true
    }

    fn fitter(&self) -> Fitter<'_> {
        Fitter::Penalised(self)
    }
}

impl PenalisedMethod for LatentTasks {
    fn ignores_rotation(&self) -> bool {
        true
    }

    fn search_size(&self) -> SearchSize {
        SearchSize {
            trials: 15.0,
            iterations: 40.0,
            unfoldings: 3.0,
        }
    }

    fn open<'a>(
        &self,
        engine: &Engine,
        _: &IndexedTable,
        input: TaskProblem<'a, '_>,
    ) -> Result<Box<dyn TaskPath + 'a>> {
        convex::open(engine, input, Box::new(Self))
    }

    fn adapt(&self, learned: &Learned, new: &NewTasks) -> Result<Adapted> {
        let share = learned
            .slice_mode
            .map_or(1.0, |mode| weight(learned.shape[mode]));
        new.along(&learned.directions(learned.lambda() * share, 0.0)?)
    }
}

impl ConvexModel for LatentTasks {
    fn form(&self, shape: &[usize]) -> Form {
        Form {
            unfoldings: shape.iter().copied().map(weight).collect(),
            sums: true,
            ..Form::default()
        }
    }

    /// Lambda's natural size is the least that holds every part at zero.
    fn lambda_scale(&self, _: &TaskRecipe, sizes: &Sizes) -> Scale {
        let parts = sizes.dual_norms.iter().zip(&sizes.shape);
        sizes.scale_of_norm(
            parts
                .map(|(norm, &size)| norm / weight(size))
                .fold(0.0, f64::max),
        )
    }
}
