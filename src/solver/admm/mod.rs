//! The one ADMM.
//!
//! A problem is a data step plus blocks. Block `n` has an *anchor* `X_n`, a linear map of the
//! estimate `W`, and a penalty on it. With `Z_n = X_n + multiplier / beta_n`, an iteration is
//!
//! ```text
//! B_n  = prox of (weight_n / beta_n) penalty_n, at 2 X_n - Z_n
//! Z_n += relax (B_n - X_n)
//! W    = argmin  loss(W) + sum beta_n / 2 |X_n(W) - Z_n|^2
//! ```
//!
//! Each block keeps one array, its *state*. Between iterations it holds `2 X_n - Z_n`, so that
//! Gram matrices are taken of it directly. `beta_n` is the *step*, and `weight_n / beta_n` the
//! *threshold*. The problem scales its own loss by `1 / lambda`, so thresholds and states carry over
//! unchanged along a path of lambdas.

mod solution;

use std::ops::ControlFlow;

use super::meter::Meter;
use super::residuals::Residuals;
use super::schedule::{Pace, Schedule};
use super::{Block, Blocks, Limits, Problem, Run, Term, Update};
use crate::backend::{Backend, Entrywise, Layout, Slot};
use crate::error::{Error, Result};
use crate::penalty::{SpectralPenalty, into_gains};

pub(crate) struct Admm<B: Backend> {
    blocks: Vec<Running<B>>,
    /// One for each block. They lie together for the pass that reflects them all.
    states: Vec<B::Array>,
    penalties: usize,
    schedule: Schedule,
    meter: Meter<B>,
}

/// A block, with the values that change between iterations.
struct Running<B: Backend> {
    term: Term,
    prox: Prox<B>,
    len: usize,
    weight: f64,
    threshold: f64,
    /// The factor on its threshold, which the next data step applies.
    rescale: f64,
    apart: bool,
}

enum Prox<B: Backend> {
    Spectral(Shrinkage),
    /// The problem computes the prox, and writes it here.
    Direct(B::Array),
}

struct Shrinkage {
    /// Its place among the meter's spectra.
    spectrum: usize,
    penalty: Box<dyn SpectralPenalty>,
    /// The rank of the last prox, and the penalty there.
    rank: usize,
    value: f64,
}

impl<B: Backend> Running<B> {
    fn shrinkage(&self) -> Option<&Shrinkage> {
        match &self.prox {
            Prox::Spectral(shrinkage) => Some(shrinkage),
            Prox::Direct(_) => None,
        }
    }
}

fn spectral_states<'a, B: Backend>(
    blocks: &[Running<B>],
    states: &'a [B::Array],
) -> Vec<&'a B::Array> {
    let all = blocks.iter().zip(states);
    all.filter_map(|(block, state)| block.shrinkage().and(Some(state)))
        .collect()
}

impl<B: Backend> Admm<B> {
    /// Starts from the problem's anchors, with zero multipliers.
    pub fn new(backend: &B, blocks: Blocks, schedule: Schedule, problem: &impl Problem<B>) -> Self {
        let (penalties, mut layouts) = (blocks.penalties.len(), Vec::new());
        let start = |(term, block): (Term, Block)| {
            let prox = match block.spectral {
                Some((layout, penalty)) => {
                    let spectrum = layouts.len();
                    layouts.push(layout);
                    Prox::Spectral(Shrinkage {
                        spectrum,
                        penalty,
                        rank: 0,
                        value: 0.0,
                    })
                }
                None => Prox::Direct(backend.zeros(block.len)),
            };
            let running = Running {
                term,
                prox,
                len: block.len,
                weight: block.weight,
                threshold: block.threshold,
                rescale: 1.0,
                apart: block.apart,
            };
            (running, backend.duplicate(problem.anchor(term), block.len))
        };
        let terms = (0..).map(Term::Penalty).zip(blocks.penalties);
        let terms = terms.chain(blocks.loss.map(|block| (Term::Loss, block)));
        let (blocks, states): (Vec<_>, _) = terms.map(start).unzip();
        Self {
            meter: Meter::new(backend, layouts, blocks.len()),
            blocks,
            states,
            penalties,
            schedule,
        }
    }

    /// The rank of each spectral block's last prox.
    pub fn ranks(&self) -> Vec<usize> {
        self.blocks
            .iter()
            .filter_map(|block| Some(block.shrinkage()?.rank))
            .collect()
    }

    pub fn run(
        &mut self,
        backend: &B,
        problem: &mut impl Problem<B>,
        limits: &Limits,
    ) -> Result<Run> {
        let (mut run, mut pace) = (Run::new(), Pace::new(self.schedule));
        loop {
            self.relax_towards_proxes(backend, problem)?;
            let steps = self.update_estimate(backend, problem);
            let residuals = self.residuals(backend, &steps)?;
            if self.record(&mut run, limits, &residuals).is_break() {
                break;
            }
            self.rescale_next(pace.rescales(&residuals));
        }
        self.schedule = self.schedule.resumed();
        self.meter.forget();
        Ok(run)
    }

    /// `Z_n += relax (B_n - X_n)`, with `B_n` the prox of the block's state.
    fn relax_towards_proxes(&mut self, backend: &B, problem: &mut impl Problem<B>) -> Result<()> {
        self.shrink_spectra(backend)?;
        let relax = Entrywise::Relax {
            relax: self.schedule.relaxation(),
        };
        let Meter { spectra, sums, .. } = &mut self.meter;
        for (block, state) in self.blocks.iter_mut().zip(&mut self.states) {
            let slot = Slot {
                array: sums,
                index: 2 * block.term.place(self.penalties),
            };
            match &mut block.prox {
                Prox::Spectral(shrinkage) => {
                    let map = spectra.map(backend, shrinkage.spectrum, shrinkage.rank);
                    backend.shrink(&map, relax, state, problem.anchor(block.term), slot);
                }
                Prox::Direct(shrunk) => {
                    problem.prox(backend, block.term, block.threshold, state, shrunk);
                    let inputs = [problem.anchor(block.term), shrunk];
                    backend.entrywise(relax, state, &inputs, Some(slot));
                }
            }
        }
        Ok(())
    }

    /// Sends the gains of each spectral block's prox, and notes its rank and penalty.
    fn shrink_spectra(&mut self, backend: &B) -> Result<()> {
        let states = spectral_states(&self.blocks, &self.states);
        let mut values = self.meter.singular_values(backend, &states)?;
        for block in &mut self.blocks {
            if let Prox::Spectral(shrinkage) = &mut block.prox {
                let group = self.meter.spectra.eigen.groups[shrinkage.spectrum];
                let shrink = |values: &mut [f64]| shrinkage.penalty.shrink(values, block.threshold);
                (shrinkage.value, shrinkage.rank) =
                    into_gains(&mut values[group.value_range()], group.n, shrink);
            }
        }
        self.meter.spectra.set_gains(backend, &values);
        Ok(())
    }

    /// The problem finds `W` and reflects the states. Returns the steps that it used.
    fn update_estimate(&mut self, backend: &B, problem: &mut impl Problem<B>) -> Vec<f64> {
        let take_step = |block: &mut Running<B>| {
            let (step, rescale) = (block.weight / block.threshold, block.rescale);
            (block.threshold, block.rescale) = (block.threshold * rescale, 1.0);
            (step, rescale)
        };
        let (steps, rescales): (Vec<f64>, Vec<f64>) = self.blocks.iter_mut().map(take_step).unzip();
        let update = Update {
            states: &mut self.states,
            steps: &steps,
            rescales: &rescales,
            sums: &mut self.meter.sums,
            penalties: self.penalties,
        };
        problem.update(backend, update);
        steps
    }

    /// The residuals of the blocks that adapt together, and of those apart.
    fn residuals(&mut self, backend: &B, steps: &[f64]) -> Result<[Residuals; 2]> {
        let states = spectral_states(&self.blocks, &self.states);
        let sums = self.meter.sums(backend, &states)?;
        if !sums.iter().all(|sum| sum.is_finite()) {
            return Err(Error::Numerical(
                "the iterates overflowed; check the settings' scale".into(),
            ));
        }
        let [mut together, mut apart] = [Residuals::default(); 2];
        for ((block, &step), sums) in self.blocks.iter().zip(steps).zip(sums.chunks(4)) {
            if block.apart {
                apart.add(step, sums);
            } else {
                together.add(step, sums);
            }
        }
        Ok([together, apart])
    }

    fn record(
        &self,
        run: &mut Run,
        limits: &Limits,
        residuals: &[Residuals; 2],
    ) -> ControlFlow<()> {
        let worst =
            |measure: fn(&Residuals) -> f64| residuals.iter().map(measure).fold(0.0, f64::max);
        let dual = worst(if self.schedule.is_falling() {
            Residuals::change
        } else {
            Residuals::dual
        });
        let orders: usize = self.meter.spectra.layouts.iter().map(Layout::order).sum();
        let mut limits = *limits;
        if 2 * self.ranks().iter().sum::<usize>() < orders {
            limits.stopping.tolerance = limits.stopping.low_rank_tolerance;
        }
        run.record(&limits, worst(Residuals::primal), dual)
    }

    fn rescale_next(&mut self, [together, apart]: [f64; 2]) {
        for block in &mut self.blocks {
            block.rescale = if block.apart { apart } else { together };
        }
    }
}
