//! A convex model on a backend, with thresholds that suit the data's scales.

use super::splitting::{SplitLoss, TaskSplitting};
use super::{ConvexModel, DirectPenalty, Form, Sizes, Terms, gap};
use crate::backend::{Backend, Engine, ModeView, on_engine};
use crate::data::Loss;
use crate::error::Result;
use crate::model::multitask::least_squares::LeastSquares;
use crate::model::multitask::scales::{FREE_RIDGE, Scales};
use crate::model::multitask::{
    Design, HeldOutRows, MultiTaskParams, Solution, TaskPath, TaskProblem, TaskRecipe, Weights,
};
use crate::solver::{Admm, Block, Blocks, Coupling, Limits, Problem, Run, Schedule, Term};

/// A block's first threshold, over the singular value or norm that one gradient step would give it.
const THRESHOLD: f64 = 0.3;
const PREDICTION_THRESHOLD: f64 = 8.0;
/// The floor on lambda over its natural size, since the data step needs a positive step.
const LEAST_LAMBDA: f64 = 1e-12;

/// Opens a model without a [`DirectPenalty`].
pub(in crate::model::multitask) fn open<'a>(
    engine: &Engine,
    input: TaskProblem<'a, '_>,
    model: Box<dyn ConvexModel>,
) -> Result<Box<dyn TaskPath + 'a>> {
    on_engine!(engine, |backend| open_with(backend, input, model, None))
}

pub(in crate::model::multitask) fn open_with<'a, B: Backend>(
    backend: B,
    input: TaskProblem<'a, '_>,
    model: Box<dyn ConvexModel>,
    direct: Option<Box<dyn DirectPenalty<B>>>,
) -> Result<Box<dyn TaskPath + 'a>> {
    let (design, shape) = (input.design, input.design.tensor_shape());
    let (form, len) = (model.form(&shape), design.tasks() * design.width());
    let mut least_squares = LeastSquares::new(&backend, design, input.shared_columns())?;
    let outputs = design.outputs_on(&backend)?;
    let scales = Scales::measure(&backend, design, &mut least_squares)?;
    let mut sizes = Sizes {
        spread: design.spread,
        tasks: design.tasks_with_rows(),
        free_ridge: design.constant.map(|_| FREE_RIDGE),
        curvature: scales.curvature,
        largest_curvature: scales.largest_curvature,
        norm: scales.norm,
        dual_norms: form.dual_norms(&backend, &scales.descent, &shape)?,
        typical: 0.0,
        shape,
    };
    sizes.typical = (THRESHOLD * sizes.largest_dual_norm() / sizes.curvature).max(1e-6);

    let first = input.start.map_or_else(
        || backend.zeros(len),
        |specific| {
            backend.upload_wide(
                specific
                    .iter()
                    .map(|weight| weight / design.spread)
                    .collect(),
            )
        },
    );
    let coupling = match form.sums {
        true => Coupling::summing(&backend, first, len, form.unfoldings.len()),
        false => Coupling::agreeing(&backend, first, len),
    };
    let predictions = (design.loss != Loss::Squared).then(|| {
        let [mut anchor, next] = [(); 2].map(|()| backend.zeros(design.targets.len()));
        outputs.predict(&backend, &coupling.estimate, &mut anchor);
        SplitLoss {
            outputs,
            loss: design.loss,
            anchor,
            next,
            moments: backend.zeros(len),
        }
    });
    let mut path = ConvexPath {
        needs_convex_start: direct.as_ref().is_some_and(|direct| !direct.is_convex()),
        splitting: TaskSplitting {
            least_squares,
            coupling,
            direct,
            predictions,
            terms: Terms::default(),
        },
        admm: None,
        backend,
        design,
        model,
        form,
        sizes,
    };
    let blocks = path.blocks(input.recipe);
    if !blocks.penalties.is_empty() || blocks.loss.is_some() {
        let admm = path.admm.insert(Admm::new(
            &path.backend,
            blocks,
            Schedule::Adaptive,
            &path.splitting,
        ));
        if input.start.is_some() && path.form.warms {
            admm.assume_optimal(&path.backend, &path.splitting, 1.0)?;
        }
    }
    Ok(Box::new(path))
}

struct ConvexPath<'a, B: Backend> {
    backend: B,
    design: &'a Design,
    model: Box<dyn ConvexModel>,
    form: Form,
    sizes: Sizes,
    splitting: TaskSplitting<B>,
    /// It is `None` where one data step solves the problem.
    admm: Option<Admm<B>>,
    needs_convex_start: bool,
}

impl<B: Backend> ConvexPath<'_, B> {
    fn lambda(&self, recipe: &TaskRecipe) -> f64 {
        let scale = self.model.lambda_scale(recipe, &self.sizes);
        recipe
            .lambda
            .in_solver_units(scale)
            .max(LEAST_LAMBDA * scale.natural)
    }

    fn blocks(&self, recipe: &TaskRecipe) -> Blocks {
        let Self {
            design,
            model,
            sizes,
            splitting,
            ..
        } = self;
        let spectral = |(mode, &weight): (usize, &f64)| {
            let (penalty, slope) = model.spectral(recipe, sizes);
            let layout = ModeView::of(&sizes.shape, mode).short_layout();
            Block::spectral(layout, penalty, weight, sizes.typical / slope)
        };
        let direct = splitting.direct.as_ref().map(|_| {
            let threshold = model.direct_threshold(recipe, sizes, self.lambda(recipe));
            Block::direct(design.tasks() * design.width(), 1.0, threshold)
        });
        let loss = splitting.predictions.as_ref().map(|_| Block {
            apart: true,
            ..Block::direct(
                design.targets.len(),
                1.0,
                match design.loss {
                    Loss::Poisson => design.mean_count().recip(),
                    _ => PREDICTION_THRESHOLD,
                },
            )
        });
        let penalties = self.form.unfoldings.iter().enumerate().map(spectral);
        Blocks {
            penalties: penalties.chain(direct).collect(),
            loss,
        }
    }

    /// The result is in the solver's units.
    fn specific_weights(&mut self) -> Result<B::Array> {
        let (backend, len) = (&self.backend, self.design.tasks() * self.design.width());
        match &mut self.admm {
            _ if self.form.shared_only => Ok(backend.zeros(len)),
            Some(admm) if self.form.settles => {
                admm.settle(backend, &mut self.splitting, Term::Penalty(0))
            }
            _ => Ok(backend.duplicate(&self.splitting.coupling.estimate, len)),
        }
    }

    fn read_weights(&self, specific: &B::Array) -> Result<Weights> {
        let [specific, shared] = self
            .backend
            .read_all([specific, &self.splitting.least_squares.shared])?;
        Ok(self.design.weights_from(specific, shared))
    }

    /// Everything in the objective but the loss, in the solver's units. `uploaded` is `specific` on the backend.
    fn penalty(
        &mut self,
        Weights { specific, shared }: &Weights,
        uploaded: &B::Array,
    ) -> Result<f64> {
        let (splitting, terms) = (&self.splitting, self.splitting.terms);
        let point = |term| {
            if self.form.sums {
                splitting.anchor(term)
            } else {
                uploaded
            }
        };
        let spectral = match &mut self.admm {
            Some(admm) => admm.penalty(&self.backend, point)?,
            None => 0.0,
        };
        let direct = splitting
            .direct
            .as_ref()
            .map_or(0.0, |direct| direct.value(specific));
        let ([on_features, on_last], last) =
            (terms.shared_ridges, shared[shared.len() - 1].powi(2));
        let ridges = terms.specific_ridge * specific.pow2().sum()
            + (on_features * (shared.dot(shared) - last) + on_last * last);
        Ok(terms.lambda * (spectral + terms.direct * direct) + ridges / 2.0)
    }

    fn lower_bound(&mut self, recipe: &TaskRecipe, weights: &Weights) -> Result<f64> {
        // The hinge has no slope at its kink, where many predictions end.
        let slopes = match &mut self.admm {
            Some(admm) if self.design.loss == Loss::Hinge => {
                Some(admm.subgradient(&self.backend, &mut self.splitting, Term::Loss)?)
            }
            _ => None,
        };
        gap::lower_bound(
            self.design,
            &self.form,
            self.lambda(recipe),
            weights,
            slopes,
        )
    }
}

impl<B: Backend> TaskPath for ConvexPath<'_, B> {
    fn solve(&mut self, recipe: &TaskRecipe, limits: &Limits) -> Result<Run> {
        let terms = self.model.terms(recipe, &self.sizes, self.lambda(recipe));
        let (backend, splitting) = (&self.backend, &mut self.splitting);
        splitting.terms = terms;
        let Some(admm) = &mut self.admm else {
            // The second pass refines the first.
            for _ in 0..2 {
                let specific = &mut splitting.coupling.estimate;
                backend.fill(specific, 0.0);
                splitting.least_squares.solve(
                    backend,
                    terms.specific_ridge,
                    terms.shared_ridges,
                    specific,
                );
            }
            return Ok(Run::new());
        };
        if std::mem::take(&mut self.needs_convex_start) {
            splitting.terms.direct = 0.0;
            admm.run(backend, splitting, limits)?;
            splitting.terms = terms;
        }
        admm.run(backend, splitting, limits)
    }

    fn params(&self, recipe: &TaskRecipe) -> MultiTaskParams {
        let mut params = recipe.params.clone();
        params.lambda = Some(
            recipe
                .lambda
                .in_data_units(self.model.lambda_scale(recipe, &self.sizes)),
        );
        self.model
            .resolve(recipe, &self.sizes, self.lambda(recipe), &mut params);
        params
    }

    fn weights(&mut self) -> Result<Weights> {
        let specific = self.specific_weights()?;
        Ok(self.design.restore(self.read_weights(&specific)?))
    }

    fn predict(&mut self, held_out: &HeldOutRows) -> Result<Vec<f64>> {
        let specific = self.specific_weights()?;
        let whole = self.splitting.least_squares.total(&self.backend, &specific);
        held_out.predict_on(&self.backend, self.design, whole)
    }

    fn finish(&mut self, recipe: &TaskRecipe) -> Result<Solution> {
        let specific = self.specific_weights()?;
        let weights = self.read_weights(&specific)?;
        let square = self.design.spread * self.design.spread;
        let ranks = self.admm.as_ref().map_or(Vec::new(), Admm::ranks);
        let bound = self
            .form
            .has_gap
            .then(|| self.lower_bound(recipe, &weights))
            .transpose()?;
        let objective = self.design.mean_loss(&weights) + self.penalty(&weights, &specific)?;
        Ok(Solution {
            weights: self.design.restore(weights),
            objective: objective * square,
            duality_gap: bound.map(|bound| (objective - bound.max(0.0)).max(0.0) * square),
            ranks,
            atoms: None,
            tucker: None,
        })
    }
}
