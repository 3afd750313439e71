//! The spline with an equation for every cell. All its work is on the backend.

use crate::backend::{Backend, Bend, Entrywise, Laplacian, LinearSystem};
use crate::data::convert;
use crate::error::Result;
use crate::model::completion::{CompletionPath, Estimate};
use crate::solver::{Limits, Operator, Run, inner_product};

pub(super) struct WholeGrid<B: Backend> {
    backend: B,
    /// The interpolation, plus the corrections of every solve so far.
    estimate: B::Array,
    bending: Bending<B>,
    system: LinearSystem<B>,
}

struct Bending<B: Backend> {
    stencil: B::Stencil,
    tension: f64,
    /// Absent if they are all 1.
    volumes: Option<B::Array>,
    /// The data term's weights, divided by the volumes. An exact fit has none.
    pulls: Option<B::Array>,
    /// 0 for a cell that is known.
    inverse_diagonal: B::Array,
    spare: B::Array,
}

impl<B: Backend> Bending<B> {
    /// Leaves `(L + tension) values` in the spare array.
    fn bend(&mut self, backend: &B, values: &B::Array) {
        let bend = Bend {
            shift: self.tension,
            source: values,
            pulls: None,
        };
        backend.apply_stencil(&self.stencil, bend, &mut self.spare);
    }

    /// `V L source`, plus the pulls times `pulled`.
    fn weigh(&self, backend: &B, source: &B::Array, pulled: Option<&B::Array>, out: &mut B::Array) {
        let pulls = self.pulls.as_ref().zip(pulled).map(<[_; 2]>::from);
        backend.apply_stencil(
            &self.stencil,
            Bend {
                shift: 0.0,
                source,
                pulls,
            },
            out,
        );
        if let Some(volumes) = &self.volumes {
            backend.entrywise(Entrywise::Multiply, out, &[volumes], None);
        }
    }
}

impl<B: Backend> Operator<B> for Bending<B> {
    fn multiply(&mut self, backend: &B, direction: &B::Array, out: &mut B::Array) {
        self.bend(backend, direction);
        self.weigh(backend, &self.spare, Some(direction), out);
    }

    fn precondition(&mut self, _: &B, _: &B::Array, _: &mut B::Array) -> Option<&B::Array> {
        Some(&self.inverse_diagonal)
    }
}

impl<B: Backend> WholeGrid<B> {
    /// `means` are NaN in the gaps, and `counts` are given if a cell has several observations.
    pub fn new(
        backend: B,
        laplacian: &Laplacian,
        [tension, lambda]: [f64; 2],
        means: Vec<B::Real>,
        counts: Option<Vec<B::Real>>,
    ) -> Result<Self> {
        let (len, means, stencil) = (
            means.len(),
            backend.upload(means),
            backend.plan_stencil(laplacian),
        );
        let (mut observed, mut unknown) = (backend.zeros(len), backend.filled(len, 1.0));
        backend.entrywise(Entrywise::Observed, &mut observed, &[&means], None);
        let estimate = backend.interpolate(laplacian, means)?;

        let [volumes, mut diagonal] = backend.stencil_diagonals(&stencil, tension);
        let pulls = if lambda > 0.0 {
            let mut pulls = counts.map_or(observed, |counts| backend.upload(counts));
            backend.entrywise(
                Entrywise::Divide { shift: 0.0 },
                &mut pulls,
                &[&volumes],
                None,
            );
            backend.combine(&mut pulls, 1.0 / lambda, &[]);
            backend.combine(&mut diagonal, 1.0, &[(1.0, &pulls)]);
            Some(pulls)
        } else {
            backend.combine(&mut unknown, 1.0, &[(-1.0, &observed)]);
            None
        };
        backend.entrywise(Entrywise::Multiply, &mut diagonal, &[&volumes], None);
        backend.entrywise(
            Entrywise::Quotient { cutoff: 0.0 },
            &mut unknown,
            &[&diagonal, &diagonal],
            None,
        );
        let mut bending = Bending {
            stencil,
            tension,
            volumes: (!laplacian.is_even()).then_some(volumes),
            pulls,
            inverse_diagonal: unknown,
            spare: diagonal,
        };

        // The start matches the observations, so the right-hand side is only the penalty's gradient.
        let mut system = LinearSystem::new(&backend, len);
        bending.bend(&backend, &estimate);
        bending.weigh(&backend, &bending.spare, None, &mut system.residual);
        system.start(&backend, &mut bending);
        Ok(Self {
            backend,
            estimate,
            bending,
            system,
        })
    }
}

impl<B: Backend> CompletionPath for WholeGrid<B> {
    fn solve(&mut self, _: f64, limits: &Limits) -> Result<Run> {
        let run = self.system.run(&self.backend, limits, &mut self.bending)?;
        self.backend
            .combine(&mut self.estimate, 1.0, &[(-1.0, &self.system.solution)]);
        self.backend.fill(&mut self.system.solution, 0.0);
        Ok(run)
    }

    fn values_at(&mut self, cells: &[usize]) -> Result<Vec<f64>> {
        self.backend.read_at(&self.estimate, cells).map(convert)
    }

    fn finish(self: Box<Self>) -> Result<Estimate> {
        let Self {
            backend,
            estimate,
            mut bending,
            mut system,
        } = *self;
        let mut energy = backend.zeros(2);
        bending.bend(&backend, &estimate);
        bending.weigh(&backend, &estimate, None, &mut system.spare);
        inner_product(&backend, &mut system.spare, &bending.spare, &mut energy);
        Ok(Estimate {
            penalty: backend.read_wide(&energy)?[0] / 2.0,
            values: backend.fetch(estimate)?,
            ranks: Vec::new(),
        })
    }
}
