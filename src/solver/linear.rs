//! Preconditioned conjugate gradients for `H x = b`.
//!
//! Every scalar stays on the device, so the host waits only to ask whether to go on.

use super::{Limits, Run};
use crate::backend::{Backend, Entrywise, Matrices, Scaling, Slot};
use crate::error::{Error, Result};

/// The steps between two reads, which are reported as one iteration.
pub(crate) const STEPS_AN_ITERATION: usize = 10;
/// Keeps a system that is already solved from dividing 0 by 0.
const TINY: f64 = 1e-30;
/// Long vectors are cut into rows of this length, for the CPU's threads to share.
const ROW: usize = 1 << 15;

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
        add_multiple(
            backend,
            self.len,
            (1.0, length),
            &self.direction,
            &mut self.solution,
        );
        add_multiple(
            backend,
            self.len,
            (-1.0, length),
            &self.spare,
            &mut self.residual,
        );

        self.precondition(backend, operator);
        let [size, next_size, growth] = &mut self.scalars;
        divide(backend, next_size, size, growth);
        add_multiple(
            backend,
            self.len,
            (1.0, growth),
            &self.direction,
            &mut self.spare,
        );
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

fn inner_product<B: Backend>(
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

/// `out += factor * scalar[0] * source`.
fn add_multiple<B: Backend>(
    backend: &B,
    len: usize,
    (factor, scalar): (f64, &B::Array),
    source: &B::Array,
    out: &mut B::Array,
) {
    for (offset, rows, cols) in [(0, len / ROW, ROW), (len - len % ROW, 1, len % ROW)] {
        if rows * cols > 0 {
            let data = Matrices {
                offset,
                ..Matrices::one(rows, cols)
            };
            let scaling = Scaling {
                factor,
                keep: 1.0,
                ..Scaling::new(data, 0, [0; 3])
            };
            backend.scale(&scaling, scalar, source, out);
        }
    }
}
