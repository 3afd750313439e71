//! What the penalties on a tensor's unfoldings share: a block for each.

use super::admm_path::{self, Arrangement, Plan, Splitting};
use super::cells::ObservedCells;
use super::{
    Completing, CompletionMethod, CompletionParams, CompletionPath, Extent, admit_dense, guess,
};
use crate::backend::{Backend, Engine, Layout, ModeView, inverse_order, on_engine};
use crate::error::Result;
use crate::model::Parameter;
use crate::penalty::SpectralPenalty;
use crate::solver::{Block, Blocks, Problem, Schedule, Term, Update};

/// The first threshold of the longest mode, over the tensor's norm.
const THRESHOLD: f64 = 1.0 / 35.0;
/// A shorter mode has larger singular values, and converges best with a larger threshold: this
/// power of the ratio of sizes. It cuts the iterations on video by a third.
const SHORT_MODE_POWER: f64 = 0.75;

pub(super) const MODE_WEIGHTS: Parameter<CompletionParams> = Parameter::new("mode-weights", &[]);

/// The weight of each mode's unfolding: as given, or else equal.
pub(super) fn mode_weights(params: &CompletionParams, order: usize) -> Vec<f64> {
    params
        .mode_weights
        .clone()
        .unwrap_or(vec![1.0 / order as f64; order])
}

/// The slope of each weighted trace norm, in an entry of pure noise.
pub(super) fn noise_slopes(extent: &Extent, weights: Vec<f64>) -> impl Iterator<Item = f64> {
    let slope = |(weight, &size): (f64, &usize)| {
        extent.noise_slope(weight, [size as f64, extent.cells() / size as f64])
    };
    weights.into_iter().zip(extent.shape).map(slope)
}

/// Checks the memory for [`Unfoldings::open_agreeing`].
pub(super) fn admit_agreeing(engine: &Engine, shape: &[usize]) -> Result<()> {
    admit_dense(engine, shape, shape.len() + 3, 0.0)
}

/// The unfoldings that are penalised, in the order of the fit's modes.
pub(super) struct Unfoldings {
    modes: Arrangement,
    pub penalised: Vec<Unfolding>,
}

pub(super) struct Unfolding {
    position: usize,
    layout: Layout,
    weight: f64,
    /// The mode's size.
    pub size: usize,
    /// A good first threshold for the trace norm.
    pub threshold: f64,
}

/// How the iterations on a penalty begin and go on.
pub(super) enum Course {
    /// Convex, and near zero the trace norm times `slope`. It starts from a spectral guess.
    Convex { slope: f64 },
    /// It starts from the zero-filled observations, and follows this schedule.
    Plain(Schedule),
}

impl Unfoldings {
    /// `weights` are those of the original modes.
    pub fn new(shape: &[usize], weights: &[f64]) -> Self {
        let modes = Arrangement::new(shape, &[]);
        let layout = |position: usize| ModeView::of(&modes.shape, position).short_layout();
        let longest = (0..shape.len())
            .map(|at| layout(at).order())
            .max()
            .unwrap_or(1) as f64;
        let unfolding = |(position, &mode): (usize, &usize)| Unfolding {
            position,
            layout: layout(position),
            weight: weights[mode],
            size: shape[mode],
            threshold: THRESHOLD
                * (modes.len() as f64).sqrt()
                * (longest / layout(position).order() as f64).powf(SHORT_MODE_POWER),
        };
        let all = modes.order.iter().enumerate().map(unfolding);
        Self {
            penalised: all.filter(|unfolding| unfolding.weight > 0.0).collect(),
            modes,
        }
    }

    /// For a penalty that is the same on every mode. A matrix's two unfoldings have the same
    /// singular values, so one block serves both.
    pub fn alike(shape: &[usize], weights: &[f64]) -> Self {
        match (shape, weights) {
            ([rows, cols], [first, second]) if rows <= cols => {
                Self::new(shape, &[first + second, 0.0])
            }
            (_, [first, second]) => Self::new(shape, &[0.0, first + second]),
            _ => Self::new(shape, weights),
        }
    }

    /// `block` gives each unfolding its penalty and its first threshold.
    pub fn plan(&self, block: impl Fn(&Unfolding) -> (Box<dyn SpectralPenalty>, f64)) -> Plan {
        let spectral = |unfolding: &Unfolding| {
            let (penalty, threshold) = block(unfolding);
            Block::spectral(unfolding.layout, penalty, unfolding.weight, threshold)
        };
        let block_of = |position: usize| {
            let block = self
                .penalised
                .iter()
                .position(|unfolding| unfolding.position == position);
            block.or((self.modes.order.len() == 2).then_some(0))
        };
        Plan {
            modes: self.modes.clone(),
            blocks: Blocks {
                penalties: self.penalised.iter().map(spectral).collect(),
                loss: None,
            },
            schedule: Schedule::Adaptive,
            slope: None,
            mode_blocks: Some(
                inverse_order(&self.modes.order)
                    .into_iter()
                    .map(block_of)
                    .collect(),
            ),
        }
    }

    /// Opens a fit in which every unfolding is of the estimate itself.
    pub fn open_agreeing(
        &self,
        engine: &Engine,
        method: &dyn CompletionMethod,
        input: &Completing,
        mut plan: Plan,
        course: Course,
    ) -> Result<Box<dyn CompletionPath>> {
        let share = input.standardiser.count as f64 / self.modes.len() as f64;
        let guessed =
            matches!(course, Course::Convex { .. }) && input.start.is_none() && share < 1.0;
        (plan.schedule, plan.slope) = match course {
            Course::Convex { .. } if guessed => (Schedule::Damped, None),
            Course::Convex { slope } => (Schedule::Adaptive, Some(slope)),
            Course::Plain(schedule) => (schedule, None),
        };
        let layouts = self
            .penalised
            .iter()
            .map(|unfolding| unfolding.layout)
            .collect();
        on_engine!(engine, |backend| {
            admm_path::open(
                backend,
                method,
                input,
                plan,
                |backend, cells, mut estimate| {
                    if guessed {
                        guess::fill(backend, layouts, &cells, share, &mut estimate)?;
                    }
                    Ok(Agreeing { cells, estimate })
                },
            )
        })
    }
}

struct Agreeing<B: Backend> {
    cells: ObservedCells<B>,
    estimate: B::Array,
}

impl<B: Backend> Problem<B> for Agreeing<B> {
    fn anchor(&self, _: Term) -> &B::Array {
        &self.estimate
    }

    fn update(&mut self, backend: &B, update: Update<B>) {
        let cells = &self.cells;
        let pull = cells.pull(update.penalties().map(|(step, _)| step).sum());
        update.agree(
            backend,
            &mut self.estimate,
            (&cells.means, cells.counts.as_ref()),
            pull,
        );
    }
}

impl<B: Backend> Splitting<B> for Agreeing<B> {
    fn cells(&mut self) -> &mut ObservedCells<B> {
        &mut self.cells
    }

    fn estimate(&self) -> &B::Array {
        &self.estimate
    }

    fn into_estimate(self) -> B::Array {
        self.estimate
    }
}
