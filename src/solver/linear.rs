//! Preconditioned conjugate gradients for `H x = b`.
//!
//! Every scalar stays on the device, so the host waits only to ask whether to go on.

use super::{Limits, Run};
use crate::backend::{Backend, Entrywise, Slot};
use crate::error::{Error, Result};

/// The steps between two reads, which are reported as one iteration.
pub(crate) const STEPS_AN_ITERATION: usize = 10;
/// Keeps a system that is already solved from dividing 0 by 0.
const TINY: f64 = 1e-30;
/// The steps that a solve to a given size may take: at first, where it cannot ask when to stop, and ever.
const STEPS_ALLOWED: [usize; 2] = [8, 300];

/// `H`, and something near its inverse.
pub(crate) trait Operator<B: Backend> {
    fn multiply(&mut self, backend: &B, direction: &B::Array, out: &mut B::Array);
    /// Where this leaves 0, the solution stays 0.
    fn precondition(&mut self, backend: &B, residual: &B::Array, out: &mut B::Array);
}

pub(crate) struct LinearSystem<B: Backend> {
    len: usize,
    pub solution: B::Array,
    /// The caller leaves `b` here for [`Self::start`].
    pub residual: B::Array,
    direction: B::Array,
    spare: B::Array,
    /// The residual's preconditioned square, before and after a step, and a ratio.
    scalars: [B::Array; 3],
}

/// The steps for one of the solves in an outer iteration. Where a read would stall the device, it takes
/// them all, and the outer iteration's own read tells whether they were enough.
pub(crate) struct Allowance<B: Backend> {
    steps: usize,
    /// How far the last solve ended above its size.
    pub shortfall: B::Array,
}

impl<B: Backend> Allowance<B> {
    pub fn new(backend: &B) -> Self {
        Self {
            steps: STEPS_ALLOWED[usize::from(!B::READS_WAIT)],
            shortfall: backend.zeros(2),
        }
    }

    /// Given the shortfall, whether the solve should be made again, with the more steps that it now has.
    pub fn grows(&mut self, shortfall: f64) -> bool {
        let steps = self.steps;
        if shortfall > 0.0 {
            self.steps = (2 * steps).min(STEPS_ALLOWED[1]);
        }
        self.steps > steps
    }
}

impl<B: Backend> LinearSystem<B> {
    pub fn new(backend: &B, len: usize) -> Self {
        Self {
            len,
            solution: backend.zeros(len),
            residual: backend.zeros(len),
            direction: backend.zeros(len),
            spare: backend.zeros(len),
            scalars: [(); 3].map(|()| backend.zeros(2)),
        }
    }

    /// Starts from zero.
    pub fn start(&mut self, backend: &B, operator: &mut impl Operator<B>) {
        backend.fill(&mut self.solution, 0.0);
        self.precondition(backend, operator);
        self.scalars.swap(0, 1);
        std::mem::swap(&mut self.direction, &mut self.spare);
    }

    /// The residual's preconditioned square, which is about the energy of the error.
    pub fn read_size(&self, backend: &B) -> Result<f64> {
        Ok(backend.read_wide(&self.scalars[0])?[0])
    }

    /// A share of [`Self::read_size`], left on the device.
    pub fn share_of_size(&self, backend: &B, share: f64) -> B::Array {
        let mut out = backend.zeros(2);
        backend.combine(&mut out, 0.0, &[(share, &self.scalars[0])]);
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
            &[(1.0, &self.scalars[0]), (-1.0, enough)],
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
        let (mut run, first) = (Run::new(), backend.duplicate(&self.scalars[0], 2));
        loop {
            (0..STEPS_AN_ITERATION).for_each(|_| self.step(backend, operator));
            let [size, first] = backend.read_all([&self.scalars[0], &first])?;
            let residual = (size[0] / first[0].max(TINY)).sqrt();
            if !residual.is_finite() {
                return Err(Error::Numerical("conjugate gradients overflowed".into()));
            }
            if run.record(limits, residual, residual).is_break() {
                return Ok(run);
            }
        }
    }

    pub fn step(&mut self, backend: &B, operator: &mut impl Operator<B>) {
        operator.multiply(backend, &self.direction, &mut self.spare);
        let [size, curvature, length] = &mut self.scalars;
        inner_product(backend, &mut self.spare, &self.direction, curvature);
        divide(backend, size, curvature, length);
        backend.add_multiple(self.len, (1.0, length), &self.direction, &mut self.solution);
        backend.add_multiple(self.len, (-1.0, length), &self.spare, &mut self.residual);

        self.precondition(backend, operator);
        let [size, next_size, growth] = &mut self.scalars;
        divide(backend, next_size, size, growth);
        backend.add_multiple(self.len, (1.0, growth), &self.direction, &mut self.spare);
        std::mem::swap(&mut self.direction, &mut self.spare);
        std::mem::swap(size, next_size);
    }

    /// Leaves the preconditioned residual in the spare array, and its square in the second scalar.
    fn precondition(&mut self, backend: &B, operator: &mut impl Operator<B>) {
        operator.precondition(backend, &self.residual, &mut self.spare);
        inner_product(
            backend,
            &mut self.spare,
            &self.residual,
            &mut self.scalars[1],
        );
    }
}

/// Leaves it as the first entry of `array`, which has two.
pub(crate) fn inner_product<B: Backend>(
    backend: &B,
    own: &mut B::Array,
    other: &B::Array,
    array: &mut B::Array,
) {
    backend.entrywise(
        Entrywise::Dot,
        own,
        &[other],
        Some(Slot { array, index: 0 }),
    );
}

fn divide<B: Backend>(backend: &B, above: &B::Array, below: &B::Array, out: &mut B::Array) {
    backend.copy(above, out);
    backend.entrywise(Entrywise::Divide { shift: TINY }, out, &[below], None);
}
