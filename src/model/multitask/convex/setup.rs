//! Builds a convex model's splitting and blocks, with thresholds that suit the data's scales.

use ndarray::Array2;

use super::Fit;
use crate::backend::{Backend, ModeView};
use crate::data::Loss;
use crate::error::Result;
use crate::model::multitask::least_squares::LeastSquares;
use crate::model::multitask::scales::{Scales, operator_norms, shared_columns};
use crate::model::multitask::splitting::{Direct, Outputs, Predictions, Splitting, Terms};
use crate::model::multitask::{Design, Recipe, Regularizer};
use crate::penalty::{Graph, L21, Orthogonal, RankEnvelope, SpectralPenalty, TraceNorm};
use crate::solver::{Admm, Block, Coupling, Schedule};

/// A block's first threshold, over the singular value or norm that one gradient step would give it.
const THRESHOLD: f64 = 0.3;
const PREDICTION_THRESHOLD: f64 = 8.0;

impl<'a, B: Backend> Fit<'a, B> {
    pub fn new(
        backend: B,
        design: &'a Design,
        recipe: &Recipe,
        start: Option<&Array2<f64>>,
    ) -> Result<Self> {
        use Regularizer as R;
        let (model, tasks, width) = (recipe.params.model, design.tasks(), design.width());
        let (len, shape) = (tasks * width, [&design.shape[..], &[width]].concat());
        let mut least_squares = LeastSquares::new(
            &backend,
            design,
            design.row_space(&backend)?,
            shared_columns(design, model, recipe.params.beta),
        );
        let outputs = Outputs::new(&backend, design);
        let scales = Scales::measure(&backend, design, &outputs, &mut least_squares)?;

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
            _ if model.is_quadratic() => 5.0 * scales.largest_curvature * design.tasks_with_rows(),
            _ => largest,
        };
        let typical = (THRESHOLD * largest / scales.curvature).max(1e-6);

        let direct = match model {
            R::L21 => Some(Direct::L21(L21::new(&backend, tasks, width))),
            R::Graph => Some(Direct::Graph(Graph::new(
                &backend,
                tasks,
                width,
                &design.edges,
            ))),
            R::Orthogonal => Some(Direct::Orthogonal(Orthogonal::new(
                &backend,
                &design.groups,
                width,
            ))),
            _ => None,
        };
        let penalty_blocks = weights.len() + usize::from(direct.is_some());
        let first = start.map_or_else(
            || backend.zeros(len),
            |own| backend.upload_wide(own.iter().map(|weight| weight / design.spread).collect()),
        );
        let coupling = if model == R::Latent {
            Coupling::summing
        } else {
            Coupling::agreeing
        }(&backend, first, len, penalty_blocks);
        let predictions = (design.loss != Loss::Squared).then(|| {
            let [mut anchor, next] = [(); 2].map(|()| backend.zeros(design.targets.len()));
            outputs.predict(&backend, &coupling.estimate, &mut anchor);
            Predictions {
                outputs,
                loss: design.loss,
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
            design,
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
                    Box::new(RankEnvelope {
                        alpha: amounts.alpha,
                    }),
                    1.0 / amounts.alpha,
                ),
                _ => (Box::new(TraceNorm), 1.0),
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
                ..Block::direct(design.targets.len(), 1.0, PREDICTION_THRESHOLD)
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
}
