//! Preconditioned conjugate gradients for `H x = b`.
//!
//! Every scalar stays on the device, so the host waits only to ask whether to go on.

use super::{Limits, Run};
use crate::backend::{Backend, Entrywise, LinearSystem, Slot};
use crate::error::{Error, Result};

/// The steps between two reads, which are reported as one iteration.
pub(crate) const STEPS_AN_ITERATION: usize = 10;
/// Keeps a system that is already solved from dividing 0 by 0.
const TINY: f64 = 1e-30;
/// The first allowance of steps where a read would stall the device, and the limit on any allowance.
const FIRST_ALLOWANCE: usize = 8;
const MOST_ALLOWANCE: usize = 300;
/// A descent is one step of an outer loop, so it ends once the residual is 3% of the first.
const DESCENT_FLOOR: f64 = 0.03 * 0.03;
const MOST_DESCENT_STEPS: usize = 12;

/// The matrix `H` and its preconditioner.
pub(crate) trait Operator<B: Backend> {
    fn multiply(&mut self, backend: &B, direction: &B::Array, out: &mut B::Array);
    /// Writes the preconditioned residual. A diagonal preconditioner returns its entries instead, which saves a
    /// pass. Where one of them is 0, the solution stays 0.
    fn precondition(
        &mut self,
        backend: &B,
        residual: &B::Array,
        out: &mut B::Array,
    ) -> Option<&B::Array>;
}

/// An operator made of two functions, which write `H p` and the preconditioned residual.
impl<B: Backend, M, P> Operator<B> for (M, P)
where
    M: FnMut(&B::Array, &mut B::Array),
    P: FnMut(&B::Array, &mut B::Array),
{
    fn multiply(&mut self, _: &B, direction: &B::Array, out: &mut B::Array) {
        self.0(direction, out);
    }

    fn precondition(
        &mut self,
        _: &B,
        residual: &B::Array,
        out: &mut B::Array,
    ) -> Option<&B::Array> {
        self.1(residual, out);
        None
    }
}

/// The steps for one of the solves in an outer iteration. Where a read would stall the device, it takes
/// them all, and the outer iteration's own read tells whether they were enough.
pub(crate) struct Allowance<B: Backend> {
    steps: usize,
    /// How far the last solve's squared residual ended above its target.
    pub shortfall: B::Array,
}

impl<B: Backend> Allowance<B> {
    pub fn new(backend: &B) -> Self {
        Self {
            steps: if B::READS_WAIT {
                FIRST_ALLOWANCE
            } else {
                MOST_ALLOWANCE
            },
            shortfall: backend.zeros(2),
        }
    }

    /// Doubles the steps, up to the limit, if the solve fell short. Returns whether to solve again.
    pub fn grows(&mut self, shortfall: f64) -> bool {
        let steps = self.steps;
        if shortfall > 0.0 {
            self.steps = (2 * steps).min(MOST_ALLOWANCE);
        }
        self.steps > steps
    }
}

impl<B: Backend> LinearSystem<B> {
    /// Starts from zero.
    pub fn start(&mut self, backend: &B, operator: &mut impl Operator<B>) {
        backend.fill(&mut self.solution, 0.0);
        self.turn(backend, operator, true);
    }

    /// The residual's preconditioned square, which is about the energy of the error.
    pub fn read_size(&self, backend: &B) -> Result<f64> {
        Ok(backend.read_wide(&self.sizes)?[0])
    }

    /// A share of [`Self::read_size`], left on the device.
    pub fn share_of_size(&self, backend: &B, share: f64) -> B::Array {
        let mut out = backend.zeros(2);
        backend.combine(&mut out, 0.0, &[(share, &self.sizes)]);
        out
    }

    /// Steps until the size is at most `enough`.
    pub fn reach(
        &mut self,
        backend: &B,
        operator: &mut impl Operator<B>,
        enough: &B::Array,
        allowance: &mut Allowance<B>,
    ) -> Result<()> {
        for _ in 0..allowance.steps {
            if !B::READS_WAIT && self.read_size(backend)? <= backend.read_wide(enough)?[0] {
                break;
            }
            self.step(backend, operator);
        }
        backend.combine(
            &mut allowance.shortfall,
            0.0,
            &[(1.0, &self.sizes), (-1.0, enough)],
        );
        Ok(())
    }

    /// The reported residual is relative to the first.
    pub fn run(
        &mut self,
        backend: &B,
        limits: &Limits,
        operator: &mut impl Operator<B>,
    ) -> Result<Run> {
        let mut run = Run::new();
        loop {
            (0..STEPS_AN_ITERATION).for_each(|_| self.step(backend, operator));
            let sizes = backend.read_wide(&self.sizes)?;
            let residual = (sizes[0] / sizes[1].max(TINY)).sqrt();
            if !residual.is_finite() {
                return Err(Error::Numerical("conjugate gradients overflowed".into()));
            }
            if run.record(limits, residual, residual).is_break() {
                return Ok(run);
            }
        }
    }

    pub fn step(&mut self, backend: &B, operator: &mut impl Operator<B>) {
        self.advance(backend, operator, 0.0);
        self.turn(backend, operator, false);
    }

    /// Moves along the direction, unless the size is down to the share `floor` of the first.
    fn advance(&mut self, backend: &B, operator: &mut impl Operator<B>, floor: f64) {
        operator.multiply(backend, &self.direction, &mut self.spare);
        backend.advance_solution(self, floor);
    }

    fn turn(&mut self, backend: &B, operator: &mut impl Operator<B>, restarts: bool) {
        let diagonal = operator.precondition(backend, &self.residual, &mut self.spare);
        backend.turn_direction(self, diagonal, restarts);
    }
}

/// Moves `point` by about `-H^-1 gradient`, in a few steps. Where a read would stall the device, every
/// step is taken, and those past the end have a length of 0.
pub(crate) fn descend<B: Backend>(
    backend: &B,
    (point, len): (&mut B::Array, usize),
    gradient: B::Array,
    mut operator: impl Operator<B>,
) -> Result<()> {
    let mut system = LinearSystem::new(backend, len);
    system.residual = gradient;
    for step in 0..MOST_DESCENT_STEPS {
        system.turn(backend, &mut operator, step == 0);
        if !B::READS_WAIT {
            let sizes = backend.read_wide(&system.sizes)?;
            if sizes[0] <= DESCENT_FLOOR * sizes[1] {
                break;
            }
        }
        system.advance(backend, &mut operator, DESCENT_FLOOR);
    }
    backend.combine(point, 1.0, &[(-1.0, &system.solution)]);
    Ok(())
}

/// Writes the inner product to the first entry of `array`, which has two entries.
pub(crate) fn inner_product<B: Backend>(
    backend: &B,
    left: &mut B::Array,
    right: &B::Array,
    array: &mut B::Array,
) {
    backend.entrywise(
        Entrywise::Dot,
        left,
        &[right],
        Some(Slot { array, index: 0 }),
    );
}
