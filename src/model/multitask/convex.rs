//! The models that ADMM solves, and the quadratic ones that need only its data step.

use ndarray::{Array2, Axis};

use super::least_squares::LeastSquares;
use super::scales::{FREE_RIDGE, RIGID, Scales, column_norms, operator_norms, shared_columns};
use super::splitting::{Direct, Outputs, Predictions, Splitting, Terms};
use super::{Finished, MultiTaskParams, Path, Recipe, Regularizer, Sample, Weights, gap};
use crate::backend::{Backend, ModeView};
use crate::data::Loss;
use crate::error::Result;
use crate::penalty::{Envelope, Graph, L21, Orthogonal, SpectralPenalty, Trace};
use crate::solver::{Admm, Block, Coupling, Limits, Run, Schedule};

/// A block's first threshold, over the singular value or norm that one gradient step would give it.
const THRESHOLD: f64 = 0.3;
const PREDICTION_THRESHOLD: f64 = 8.0;
/// Stands for a lambda of 0, over its natural size, where the data step needs some pull.
const LEAST_LAMBDA: f64 = 1e-12;

/// A recipe's amounts, in the solver's units.
#[derive(Clone, Copy)]
struct Amounts {
    lambda: f64,
    gamma: f64,
    alpha: f64,
    rho: f64,
}

pub(super) struct Fit<'a, B: Backend> {
    backend: B,
    sample: &'a Sample,
    model: Regularizer,
    splitting: Splitting<B>,
    /// Absent where one data step is the answer.
    admm: Option<Admm<B>>,
    scales: Scales,
    /// The lambda from which the own weights about vanish, before `envelope`'s factor of alpha.
    top: f64,
    /// The size of a typical singular value of the own weights.
    typical: f64,
    fresh: bool,
}

impl<'a, B: Backend> Fit<'a, B> {
    pub fn new(
        backend: B,
        sample: &'a Sample,
        recipe: &Recipe,
        start: Option<&Array2<f64>>,
    ) -> Result<Self> {
        use Regularizer as R;
        let (model, tasks, width) = (recipe.params.model, sample.tasks(), sample.width());
        let (len, shape) = (tasks * width, [&sample.shape[..], &[width]].concat());
        let mut least_squares = LeastSquares::new(
            &backend,
            sample,
            sample.row_space(&backend)?,
            shared_columns(sample, model, recipe.params.beta),
        );
        let outputs = Outputs::new(&backend, sample);
        let scales = Scales::measure(&backend, sample, &outputs, &mut least_squares)?;

        // The weight of each unfolding that is penalised.
        let weights: Vec<f64> = match model {
            R::Trace | R::MeanTrace | R::Orthogonal => vec![1.0],
            R::Multilinear | R::Envelope => vec![1.0 / shape.len() as f64; shape.len()],
            R::Latent => shape
                .iter()
                .map(|&size| 1.0 / (size as f64).sqrt())
                .collect(),
            _ => Vec::new(),
        };
        let norms = operator_norms(&scales.pull, &shape, weights.len())?;
        let largest = if model == R::L21 {
            scales.largest_feature_norm()
        } else {
            norms.iter().copied().fold(0.0, f64::max)
        };
        let top = match model {
            R::Latent => norms
                .iter()
                .zip(&weights)
                .map(|(norm, weight)| norm / weight)
                .fold(0.0, f64::max),
            _ if model.is_quadratic() => 5.0 * scales.largest_curvature * sample.tasks_with_rows(),
            _ => largest,
        };
        let typical = (THRESHOLD * largest / scales.curvature).max(1e-6);

        let direct = match model {
            R::L21 => Some(Direct::L21(L21::new(&backend, tasks, width))),
            R::Graph => Some(Direct::Graph(Graph::new(
                &backend,
                tasks,
                width,
                &sample.edges,
            ))),
            R::Orthogonal => Some(Direct::Orthogonal(Orthogonal::new(
                &backend,
                &sample.groups,
                width,
            ))),
            _ => None,
        };
        let penalty_blocks = weights.len() + usize::from(direct.is_some());
        let first = start.map_or_else(
            || backend.zeros(len),
            |own| backend.upload_wide(own.iter().map(|weight| weight / sample.spread).collect()),
        );
        let coupling = if model == R::Latent {
            Coupling::summing
        } else {
            Coupling::agreeing
        }(&backend, first, len, penalty_blocks);
        let predictions = (sample.loss != Loss::Squared).then(|| {
            let [mut anchor, next] = [(); 2].map(|()| backend.zeros(sample.targets.len()));
            outputs.predict(&backend, &coupling.estimate, &mut anchor);
            Predictions {
                outputs,
                loss: sample.loss,
                anchor,
                next,
                moments: backend.zeros(len),
            }
        });
        let splitting = Splitting {
            least_squares,
            coupling,
            penalty_blocks,
            direct,
            predictions,
            terms: Terms::default(),
        };
        let mut fit = Self {
            backend,
            sample,
            model,
            splitting,
            admm: None,
            scales,
            top: top.max(1e-12),
            typical,
            fresh: true,
        };

        let amounts = fit.amounts(recipe);
        let spectral = |(mode, &weight): (usize, &f64)| {
            let (penalty, slope): (Box<dyn SpectralPenalty>, f64) = match model {
                R::Envelope => (
                    Box::new(Envelope {
                        alpha: amounts.alpha,
                    }),
                    1.0 / amounts.alpha,
                ),
                _ => (Box::new(Trace), 1.0),
            };
            Block::spectral(
                ModeView::of(&shape, mode).short_layout(),
                penalty,
                weight,
                typical / slope,
            )
        };
        let mut blocks: Vec<Block> = weights.iter().enumerate().map(spectral).collect();
        if fit.splitting.direct.is_some() {
            let balanced = (amounts.lambda
                / (fit.scales.curvature * (amounts.gamma * fit.mean_degree()).max(1e-9)))
            .sqrt();
            blocks.push(Block::direct(
                len,
                1.0,
                if model == R::Graph { balanced } else { typical },
            ));
        }
        if fit.splitting.predictions.is_some() {
            blocks.push(Block {
                apart: true,
                ..Block::direct(sample.targets.len(), 1.0, PREDICTION_THRESHOLD)
            });
        }
        fit.admm = (!blocks.is_empty())
            .then(|| Admm::new(&fit.backend, blocks, Schedule::Adaptive, &fit.splitting));
        if let (Some(admm), Some(_), R::Trace | R::MeanTrace | R::Multilinear) =
            (&mut fit.admm, start, model)
        {
            admm.assume_optimal(&fit.backend, &fit.splitting, 1.0)?;
        }
        Ok(fit)
    }

    fn mean_degree(&self) -> f64 {
        (2.0 * self.sample.edges.iter().map(|edge| edge.2).sum::<f64>()
            / self.sample.tasks() as f64)
            .max(1e-12)
    }

    /// For lambda, gamma, alpha and rho: one solver's unit in the data's units.
    fn units(&self) -> Amounts {
        let spread = self.sample.spread;
        let lambda = if self.model.is_quadratic() {
            1.0
        } else if self.model == Regularizer::Envelope {
            spread * spread
        } else {
            spread
        };
        Amounts {
            lambda,
            gamma: if self.model == Regularizer::MeanTrace {
                1.0 / spread
            } else {
                1.0
            },
            alpha: spread,
            rho: spread.powi(-2),
        }
    }

    fn amounts(&self, recipe: &Recipe) -> Amounts {
        let (units, tasks) = (self.units(), self.sample.tasks_with_rows());
        let alpha = recipe.alpha.resolve(units.alpha, self.scales.norm);
        let top = if self.model == Regularizer::Envelope {
            self.top * alpha
        } else {
            self.top
        };
        let lambda = recipe
            .lambda
            .resolve(units.lambda, top)
            .max(LEAST_LAMBDA * top);
        // At its natural size, each further term curves about as much as the main penalty.
        let gamma = match self.model {
            Regularizer::Graph => 1.0 / (tasks * self.mean_degree()),
            Regularizer::MeanTrace => tasks / (2.0 * self.typical),
            _ => lambda / (2.0 * self.typical),
        };
        Amounts {
            lambda,
            alpha,
            gamma: recipe.gamma.resolve(units.gamma, gamma),
            rho: recipe.rho.resolve(units.rho, lambda / self.typical.powi(3)),
        }
    }

    fn terms(&self, recipe: &Recipe) -> Terms {
        let Amounts {
            lambda, gamma, rho, ..
        } = self.amounts(recipe);
        let (ridge, rigid) = (
            2.0 * lambda / self.sample.tasks_with_rows(),
            RIGID * self.scales.largest_curvature,
        );
        let (free, beta) = (
            if self.sample.constant.is_some() {
                FREE_RIDGE
            } else {
                0.0
            },
            recipe.params.beta.unwrap_or(0.0),
        );
        let (own_ridge, shared_ridge, direct) = match self.model {
            Regularizer::Ridge => (ridge, free, 1.0),
            Regularizer::Graph => (ridge, free, gamma),
            Regularizer::Mean if beta == 1.0 => (ridge, free, 1.0),
            Regularizer::Mean | Regularizer::Pooled => (
                (ridge / beta).min(rigid.max(RIGID * ridge)),
                2.0 * lambda / (1.0 - beta),
                1.0,
            ),
            Regularizer::MeanTrace => (ridge * gamma, free, 1.0),
            Regularizer::Orthogonal => (2.0 * gamma, free, rho / lambda),
            _ => (0.0, free, 1.0),
        };
        Terms {
            lambda,
            direct,
            own_ridge,
            shared_ridges: [
                shared_ridge,
                if self.sample.constant.is_some() {
                    free
                } else {
                    shared_ridge
                },
            ],
        }
    }

    /// In the solver's units. A lone penalty's prox has the exact zeros and rank, so it is preferred.
    fn solver_weights(&mut self) -> Result<Weights> {
        let backend = &self.backend;
        let mut own = backend.duplicate(
            &self.splitting.coupling.estimate,
            self.sample.tasks() * self.sample.width(),
        );
        if let (
            Some(admm),
            Regularizer::L21
            | Regularizer::Trace
            | Regularizer::MeanTrace
            | Regularizer::Orthogonal,
        ) = (&mut self.admm, self.model)
        {
            admm.settle(backend, &mut self.splitting, 0, &mut own)?;
        }
        if self.model == Regularizer::Pooled {
            backend.fill(&mut own, 0.0);
        }
        let [own, shared] = backend.read_all([&own, &self.splitting.least_squares.shared])?;
        Ok(self.sample.weights_from(own, shared))
    }

    /// Everything in the objective but the loss, in the solver's units.
    fn penalty(&mut self, weights: &Weights) -> Result<f64> {
        let (
            Terms {
                lambda,
                direct,
                own_ridge,
                shared_ridges,
            },
            own,
        ) = (self.splitting.terms, &weights.own);
        let sent = self.backend.upload_wide(own.iter().copied().collect());
        let spectral = match &mut self.admm {
            Some(admm) if !admm.ranks.is_empty() => {
                let anchor = |block: usize| {
                    if self.model == Regularizer::Latent {
                        self.splitting.coupling.anchor(block)
                    } else {
                        &sent
                    }
                };
                admm.penalty(
                    &self.backend,
                    &(0..admm.ranks.len()).map(anchor).collect::<Vec<_>>(),
                )?
            }
            _ => 0.0,
        };
        let other: f64 = match self.model {
            Regularizer::L21 => column_norms(own).iter().sum(),
            Regularizer::Graph => self
                .sample
                .edges
                .iter()
                .map(|&(source, target, weight)| {
                    weight * (&own.row(source) - &own.row(target)).pow2().sum()
                })
                .sum(),
            Regularizer::Orthogonal => {
                let gram = |group: bool| {
                    let part = own.select(
                        Axis(0),
                        &(0..own.nrows())
                            .filter(|&task| self.sample.groups[task] == group)
                            .collect::<Vec<_>>(),
                    );
                    part.t().dot(&part)
                };
                (gram(false) * gram(true)).sum()
            }
            _ => 0.0,
        };
        let last = weights.shared[weights.shared.len() - 1].powi(2);
        let shared = shared_ridges[0] * (weights.shared.dot(&weights.shared) - last)
            + shared_ridges[1] * last;
        Ok(lambda * (spectral + direct * other) + (own_ridge * own.pow2().sum() + shared) / 2.0)
    }
}

impl<B: Backend> Path for Fit<'_, B> {
    fn solve(&mut self, recipe: &Recipe, limits: &Limits) -> Result<Run> {
        let terms = self.terms(recipe);
        let (backend, splitting) = (&self.backend, &mut self.splitting);
        splitting.terms = terms;
        let Some(admm) = &mut self.admm else {
            // The second pass refines the first.
            for _ in 0..2 {
                backend.fill(&mut splitting.coupling.estimate, 0.0);
                splitting.least_squares.solve(
                    backend,
                    terms.own_ridge,
                    terms.shared_ridges,
                    &mut splitting.coupling.estimate,
                );
            }
            return Ok(Run::new());
        };
        if std::mem::take(&mut self.fresh) && self.model == Regularizer::Orthogonal {
            // The convex problem, without the overlap, is the start.
            splitting.terms.direct = 0.0;
            admm.run(backend, splitting, limits)?;
            splitting.terms = terms;
        }
        admm.run(backend, splitting, limits)
    }

    fn params(&self, recipe: &Recipe) -> MultiTaskParams {
        use Regularizer as R;
        let (model, amounts, units) = (self.model, self.amounts(recipe), self.units());
        MultiTaskParams {
            lambda: Some(recipe.lambda.given_or(amounts.lambda * units.lambda)),
            gamma: matches!(model, R::Graph | R::MeanTrace | R::Orthogonal)
                .then(|| recipe.gamma.given_or(amounts.gamma * units.gamma)),
            alpha: (model == R::Envelope)
                .then(|| recipe.alpha.given_or(amounts.alpha * units.alpha)),
            rho: (model == R::Orthogonal).then(|| recipe.rho.given_or(amounts.rho * units.rho)),
            ..recipe.params.clone()
        }
    }

    fn weights(&mut self) -> Result<Weights> {
        Ok(self.sample.restore(self.solver_weights()?))
    }

    fn finish(&mut self, recipe: &Recipe) -> Result<Finished> {
        use Regularizer as R;
        let (weights, sample, model) = (self.solver_weights()?, self.sample, self.model);
        let ranks = self
            .admm
            .as_ref()
            .map_or(Vec::new(), |admm| admm.ranks.clone());
        let slopes = match &mut self.admm {
            Some(admm) if sample.loss == Loss::Hinge && matches!(model, R::L21 | R::Trace) => {
                Some(admm.subgradient(&self.backend, &mut self.splitting, 1)?)
            }
            _ => None,
        };
        let objective = sample.mean_loss(&weights) + self.penalty(&weights)?;
        let (amounts, square) = (self.amounts(recipe), sample.spread * sample.spread);
        let bound = matches!(model, R::L21 | R::Trace)
            .then(|| gap::lower_bound(sample, model, amounts.lambda, &weights, slopes))
            .transpose()?;
        let duality_gap = bound.map(|bound| (objective - bound).max(0.0) * square);
        Ok(Finished {
            weights: sample.restore(weights),
            objective: objective * square,
            duality_gap,
            ranks,
            atoms: None,
            tucker: None,
        })
    }
}
