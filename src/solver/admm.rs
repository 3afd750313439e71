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

use std::ops::ControlFlow;

use super::residuals::Residuals;
use super::schedule::{Pace, Schedule};
use super::{Block, Limits, Problem, Run, Update};
use crate::backend::{Backend, Effort, Entrywise, Group, Layout, Slot, Spectra, roots};
use crate::error::{Error, Result};
use crate::penalty::into_gains;

pub(crate) struct Admm<B: Backend> {
    pub blocks: Vec<Block>,
    schedule: Schedule,
    states: Vec<B::Array>,
    /// The prox of each block that is not spectral.
    shrunk: Vec<B::Array>,
    spectra: Spectra<B>,
    sums: B::Array,
    /// The rank of each spectral block's last prox, and its weighted penalty.
    pub ranks: Vec<usize>,
    penalties: Vec<f64>,
}

impl<B: Backend> Admm<B> {
    /// Starts from the problem's anchors, with zero multipliers.
    pub fn new(
        backend: &B,
        blocks: Vec<Block>,
        schedule: Schedule,
        problem: &impl Problem<B>,
    ) -> Self {
        let layouts: Vec<Layout> = blocks
            .iter()
            .filter_map(|block| Some(block.spectral.as_ref()?.0))
            .collect();
        let state = |(at, block): (usize, &Block)| {
            let mut state = backend.zeros(block.len);
            backend.copy(problem.anchor(at), &mut state);
            state
        };
        Self {
            states: blocks.iter().enumerate().map(state).collect(),
            shrunk: blocks[layouts.len()..]
                .iter()
                .map(|block| backend.zeros(block.len))
                .collect(),
            sums: backend.zeros(4 * blocks.len()),
            ranks: vec![0; layouts.len()],
            penalties: vec![0.0; layouts.len()],
            spectra: Spectra::new(backend, layouts),
            blocks,
            schedule,
        }
    }

    pub fn run(
        &mut self,
        backend: &B,
        problem: &mut impl Problem<B>,
        limits: &Limits,
    ) -> Result<Run> {
        let mut run = Run::new();
        let mut pace = Pace::new(self.schedule);
        // In a later run the dual residual may rise just because lambda has moved.
        if self.schedule == Schedule::Damped {
            self.schedule = Schedule::Adaptive;
        }
        let mut rescales = vec![1.0; self.blocks.len()];
        let mut values = self.measure(backend)?.0;
        loop {
            let steps = self.iterate(backend, problem, values, &rescales);
            // Where a read stalls the device, the next spectra come back with these residuals.
            let (next, sums) = if B::READS_WAIT {
                self.measure(backend)
                    .map(|(values, sums)| (Some(values), sums))?
            } else {
                (None, backend.read_wide(&self.sums)?)
            };
            let residuals = self.residuals(&steps, &sums)?;
            if self.judge(&mut run, limits, &residuals).is_break() {
                return Ok(run);
            }
            let factors = pace.rescales(&residuals);
            for (rescale, block) in rescales.iter_mut().zip(&self.blocks) {
                *rescale = factors[usize::from(block.apart)];
            }
            values = match next {
                Some(values) => values,
                None => self.measure(backend)?.0,
            };
        }
    }

    /// The singular values of the states, and the sums of the last iteration, in one read.
    fn measure(&mut self, backend: &B) -> Result<(Vec<f64>, Vec<f64>)> {
        let states: Vec<_> = self.states.iter().take(self.ranks.len()).collect();
        self.spectra.measure(backend, &states, Effort::Track);
        let [squares, sums] = backend.read_all([&self.spectra.eigen.values, &self.sums])?;
        Ok((roots(squares)?, sums))
    }

    /// Sends each spectral block's gains, and notes its rank and penalty.
    fn set_gains(&mut self, backend: &B, mut values: Vec<f64>) {
        for (at, group) in self.spectra.eigen.groups.iter().enumerate() {
            let Block {
                spectral: Some((_, penalty)),
                weight,
                threshold,
                ..
            } = &self.blocks[at]
            else {
                continue;
            };
            let (value, rank) = into_gains(&mut values[group.value_range()], group.n, |values| {
                penalty.shrink(values, *threshold)
            });
            (self.penalties[at], self.ranks[at]) = (weight * value, rank);
        }
        self.spectra.set_gains(backend, &values);
    }

    /// One iteration, after which thresholds change by `rescales`. Returns the steps that it used.
    fn iterate(
        &mut self,
        backend: &B,
        problem: &mut impl Problem<B>,
        values: Vec<f64>,
        rescales: &[f64],
    ) -> Vec<f64> {
        self.set_gains(backend, values);
        let relax = Entrywise::Relax {
            relax: self.schedule.relaxation(),
        };
        for (at, state) in self.states.iter_mut().enumerate() {
            let slot = Slot {
                array: &mut self.sums,
                index: 2 * at,
            };
            if let Some(&rank) = self.ranks.get(at) {
                backend.shrink(
                    &self.spectra.map(backend, at, rank),
                    relax,
                    state,
                    problem.anchor(at),
                    slot,
                );
            } else {
                let shrunk = &mut self.shrunk[at - self.ranks.len()];
                problem.prox(backend, at, self.blocks[at].threshold, state, shrunk);
                backend.entrywise(relax, state, &[problem.anchor(at), shrunk], Some(slot));
            }
        }
        let steps: Vec<f64> = self.blocks.iter().map(Block::step).collect();
        problem.update(
            backend,
            Update {
                states: &mut self.states,
                steps: &steps,
                rescales,
                sums: &mut self.sums,
            },
        );
        self.blocks
            .iter_mut()
            .zip(rescales)
            .for_each(|(block, rescale)| block.threshold *= rescale);
        steps
    }

    /// The residuals of the blocks that adapt together, and of those apart.
    fn residuals(&self, steps: &[f64], sums: &[f64]) -> Result<[Residuals; 2]> {
        if !sums.iter().all(|sum| sum.is_finite()) {
            return Err(Error::Numerical(
                "the iterates overflowed; check the settings' scale".into(),
            ));
        }
        let mut residuals = [Residuals::default(); 2];
        for ((block, &step), sums) in self.blocks.iter().zip(steps).zip(sums.chunks(4)) {
            residuals[usize::from(block.apart)].add(step, sums);
        }
        Ok(residuals)
    }

    fn judge(&self, run: &mut Run, limits: &Limits, residuals: &[Residuals; 2]) -> ControlFlow<()> {
        let worst =
            |measure: fn(&Residuals) -> f64| residuals.iter().map(measure).fold(0.0, f64::max);
        let dual = worst(if self.schedule.is_falling() {
            Residuals::change
        } else {
            Residuals::dual
        });
        let orders: usize = self.spectra.layouts.iter().map(Layout::order).sum();
        let low_rank = 2 * self.ranks.iter().sum::<usize>() < orders;
        let tolerance = if low_rank {
            limits.low_rank_tolerance
        } else {
            limits.tolerance
        };
        run.record(
            &Limits {
                tolerance,
                ..*limits
            },
            worst(Residuals::primal),
            dual,
        )
    }

    /// For a start from an earlier result: gives the spectral blocks the multipliers that the trace
    /// norm has at their anchors. `slope` is the penalty's slope in a singular value.
    pub fn assume_optimal(
        &mut self,
        backend: &B,
        problem: &impl Problem<B>,
        slope: f64,
    ) -> Result<()> {
        let mut values = self.measure(backend)?.0;
        for (group, block) in self.spectra.eigen.groups.iter().zip(&self.blocks) {
            into_gains(&mut values[group.value_range()], group.n, |values| {
                let noise = 1e-3 * values[0];
                values
                    .iter_mut()
                    .filter(|value| **value > noise)
                    .for_each(|value| *value += slope * block.threshold);
                0.0
            });
        }
        self.spectra.set_gains(backend, &values);
        for at in 0..self.ranks.len() {
            let order = self.spectra.layouts[at].order();
            self.spectra.map(backend, at, order).apply(
                backend,
                problem.anchor(at),
                &mut backend.zeros(0),
                &mut self.states[at],
            );
        }
        Ok(())
    }

    /// The prox of a block's state: its anchor, with the zeros and the rank of the optimum.
    pub fn settle(
        &mut self,
        backend: &B,
        problem: &mut impl Problem<B>,
        block: usize,
        out: &mut B::Array,
    ) -> Result<()> {
        if block >= self.ranks.len() {
            problem.prox(
                backend,
                block,
                self.blocks[block].threshold,
                &self.states[block],
                out,
            );
            return Ok(());
        }
        let values = self.measure(backend)?.0;
        self.set_gains(backend, values);
        let map = self.spectra.map(backend, block, self.ranks[block]);
        map.apply(
            backend,
            &self.states[block],
            &mut backend.zeros(map.thin_len()),
            out,
        );
        Ok(())
    }

    /// The subgradient of a block's penalty that its prox implies.
    pub fn subgradient(
        &mut self,
        backend: &B,
        problem: &mut impl Problem<B>,
        block: usize,
    ) -> Result<Vec<f64>> {
        let (mut slopes, gain) = (
            backend.zeros(self.blocks[block].len),
            1.0 / self.blocks[block].threshold,
        );
        self.settle(backend, problem, block, &mut slopes)?;
        backend.combine(&mut slopes, -gain, &[(gain, &self.states[block])]);
        backend.read_wide(&slopes)
    }

    /// The weighted penalty of the spectral blocks at `anchors`. One with no closed form is taken
    /// at its last prox, since an anchor may lie just outside its domain.
    pub fn penalty(&mut self, backend: &B, anchors: &[&B::Array]) -> Result<f64> {
        let values = self.spectra.singular_values(backend, anchors)?;
        let of_block = |(at, group): (usize, &Group)| {
            let Block {
                spectral: Some((_, penalty)),
                weight,
                ..
            } = &self.blocks[at]
            else {
                return 0.0;
            };
            let total: Option<f64> = values[group.value_range()]
                .chunks(group.n)
                .map(|values| penalty.value(values))
                .sum();
            total.map_or(self.penalties[at], |total| weight * total)
        };
        Ok(self
            .spectra
            .eigen
            .groups
            .iter()
            .enumerate()
            .map(of_block)
            .sum())
    }

    /// Frees the large arrays, after which only [`Self::penalty`] may be called.
    pub fn release(&mut self) {
        self.states.clear();
        self.shrunk.clear();
    }
}
