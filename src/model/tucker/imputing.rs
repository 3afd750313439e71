//! The objective of [`Als`](super::Als), for a tensor that is mostly observed.
//!
//! A sweep fills the gaps with the model, and fits each part in turn to the filled tensor, which is EM. So all its
//! large work is three dense mode products, whatever the size of the core.

use super::Tucker;
use super::balance::{balance, grams};
use crate::backend::{Backend, CellPull, Dense, Entrywise, Inverse, Matrices, Product, Slot};
use crate::data::convert;
use crate::error::Result;
use crate::solver::{Limits, Run, descend};

/// The steps of subspace iteration that start a factor.
const START_STEPS: usize = 2;
/// A block of gaps that starts at 0 can take a component for itself, and keep it. So models of these ranks, which
/// have none to spare, fill the gaps first, with so many sweeps each under this slight ridge.
const FIRST_RANKS: [usize; 3] = [1, 2, 4];
const FIRST_SWEEPS: usize = 4;
const FIRST_LAMBDA: f64 = 1.0;

pub(crate) struct Imputing<B: Backend> {
    /// A gap is NaN.
    values: B::Array,
    sizes: Vec<usize>,
    count: usize,
    /// The modes, from the one that its factor shrinks most.
    order: Vec<usize>,
    core: Dense<B>,
    factors: Vec<B::Array>,
    /// That of the current model.
    penalty: f64,
}

/// A factor of unit mean square that spans about the leading directions of a mode.
fn start<B: Backend>(backend: &B, tensor: &Dense<B>, mode: usize, rank: usize) -> Result<B::Array> {
    let size = tensor.shape[mode];
    let whole = Matrices::one(size, tensor.shape.iter().product::<usize>() / size);
    let (wide, long) = (
        Matrices::one(rank, size),
        Matrices::one(rank, whole.shape[2]),
    );
    let (unfolding, mut rows, mut images) = (
        tensor.unfolding(backend, mode),
        backend.zeros(wide.len()),
        backend.zeros(long.len()),
    );
    backend.draw_normals([0, mode as u32], 1.0, &mut rows);
    for _ in 0..START_STEPS {
        backend.product(
            &Product::packed(wide, whole),
            &rows,
            &unfolding,
            &mut images,
        );
        let product = Product::packed(long, whole.transposed()).times(1.0 / whole.len() as f64);
        backend.product(&product, &images, &unfolding, &mut rows);
        rows = backend.svd(rows, [1, rank, size])?.right;
    }
    backend.combine(&mut rows, (size as f64).sqrt(), &[]);
    Ok(backend.permute(rows, &[rank, size], &[1, 0]))
}

/// Multiplies a core along each of some modes by a square matrix.
fn along<'a, B: Backend>(
    backend: &B,
    core: &B::Array,
    shape: &[usize],
    matrices: impl Iterator<Item = (usize, &'a B::Array)>,
) -> Dense<B> {
    let copy = Dense {
        array: backend.duplicate(core, shape.iter().product()),
        shape: shape.to_vec(),
    };
    matrices.fold(copy, |core, (mode, matrix)| {
        core.multiply(
            backend,
            mode,
            Matrices::one(shape[mode], shape[mode]),
            matrix,
        )
    })
}

impl<B: Backend> Imputing<B> {
    /// `count` of the `values` are not NaN.
    pub fn new(
        backend: &B,
        (values, count): (Vec<B::Real>, usize),
        sizes: &[usize],
        ranks: &[usize],
    ) -> Result<Self> {
        let mut filled = Dense::<B> {
            array: backend.zeros(values.len()),
            shape: sizes.to_vec(),
        };
        let mut values = backend.upload(values);
        backend.entrywise(
            Entrywise::FitCells(CellPull::IMPOSING),
            &mut filled.array,
            &[&values],
            None,
        );
        let is_lower = |cap: &usize| ranks.iter().any(|rank| rank > cap);
        for cap in FIRST_RANKS.into_iter().filter(is_lower) {
            let lower = Vec::from_iter(ranks.iter().map(|&rank| rank.min(cap)));
            let mut first = Self::starting(backend, (values, count), filled, &lower)?;
            for _ in 0..FIRST_SWEEPS {
                first.sweep(backend, FIRST_LAMBDA)?;
            }
            (filled, values) = (first.filled(backend, &mut backend.zeros(2)), first.values);
        }
        Self::starting(backend, (values, count), filled, ranks)
    }

    /// The model that is about nearest to the `filled` tensor.
    fn starting(
        backend: &B,
        (values, count): (B::Array, usize),
        filled: Dense<B>,
        ranks: &[usize],
    ) -> Result<Self> {
        let sizes = filled.shape.clone();
        let mut order = Vec::from_iter(0..sizes.len());
        order.sort_by(|&a, &b| (ranks[a] * sizes[b]).cmp(&(ranks[b] * sizes[a])));
        let factors = (0..sizes.len()).map(|mode| start(backend, &filled, mode, ranks[mode]));
        let mut model = Self {
            factors: factors.collect::<Result<_>>()?,
            core: Dense {
                array: backend.zeros(ranks.iter().product()),
                shape: ranks.to_vec(),
            },
            sizes,
            values,
            count,
            order,
            penalty: 0.0,
        };
        let projected = model.order.iter().fold(filled, |tensor, &mode| {
            model.project(backend, &tensor, mode)
        });
        model.update_core(backend, &projected, FIRST_LAMBDA)?;
        Ok(model)
    }

    fn factor(&self, mode: usize) -> Matrices {
        Matrices::one(self.sizes[mode], self.core.shape[mode])
    }

    fn project(&self, backend: &B, tensor: &Dense<B>, mode: usize) -> Dense<B> {
        tensor.multiply(
            backend,
            mode,
            self.factor(mode).transposed(),
            &self.factors[mode],
        )
    }

    /// The observations, with the model in their gaps. It leaves the sum of squared residuals in `sums`.
    fn filled(&self, backend: &B, sums: &mut B::Array) -> Dense<B> {
        let expand = |tensor: Option<Dense<B>>, &mode: &usize| {
            let tensor = tensor.as_ref().unwrap_or(&self.core);
            Some(tensor.multiply(backend, mode, self.factor(mode), &self.factors[mode]))
        };
        let mut tensor = self
            .order
            .iter()
            .rev()
            .fold(None, expand)
            .expect("a tensor has a mode");
        let miss = Entrywise::Miss {
            grain: 0.0,
            range: [f32::MIN, f32::MAX].map(f64::from),
        };
        backend.entrywise(
            miss,
            &mut tensor.array,
            &[&self.values],
            Some(Slot {
                array: sums,
                index: 0,
            }),
        );
        backend.entrywise(
            Entrywise::FitCells(CellPull::IMPOSING),
            &mut tensor.array,
            &[&self.values],
            None,
        );
        tensor
    }

    /// `projected` is the filled tensor, times the transpose of every other factor.
    fn update_factor(&mut self, backend: &B, mode: usize, projected: &Dense<B>, lambda: f64) {
        let (ranks, factor) = (&self.core.shape, self.factor(mode));
        let grams = grams(backend, &self.factors, &self.sizes, ranks);
        let others = grams.iter().enumerate().filter(|other| other.0 != mode);
        let weighted = along(backend, &self.core.array, ranks, others).unfolding(backend, mode);
        let core = self.core.unfolding(backend, mode);
        let wide = Matrices::one(ranks[mode], ranks.iter().product::<usize>() / ranks[mode]);
        let (mut curvature, mut pulls) = (
            Inverse::ridge(backend, 1, ranks[mode], lambda),
            backend.zeros(factor.len()),
        );
        backend.product(
            &Product::packed(wide, wide.transposed()).keeping(1.0),
            &core,
            &weighted,
            &mut curvature.matrices,
        );
        let product = Product::packed(
            Matrices::one(self.sizes[mode], wide.shape[2]),
            wide.transposed(),
        );
        backend.product(
            &product,
            &projected.unfolding(backend, mode),
            &core,
            &mut pulls,
        );
        // As a step, it leaves alone any direction that the inverse loses in rounding.
        let step = Product::packed(factor, curvature.shape()).keeping(1.0);
        backend.product(
            &step.times(-1.0),
            &self.factors[mode],
            &curvature.matrices,
            &mut pulls,
        );
        curvature.invert(backend);
        backend.product(&step, &pulls, &curvature.matrices, &mut self.factors[mode]);
    }

    /// The curvature is the Kronecker product of the factors' Gram matrices, plus the ridge.
    fn update_core(&mut self, backend: &B, projected: &Dense<B>, lambda: f64) -> Result<()> {
        let (
            Dense {
                array: core,
                shape: ranks,
            },
            len,
        ) = (&mut self.core, projected.shape.iter().product());
        let grams = grams(backend, &self.factors, &self.sizes, ranks);
        let inverse = |(gram, &rank): (&B::Array, &usize)| {
            let mut inverse =
                Inverse::ridge(backend, 1, rank, lambda.powf(1.0 / ranks.len() as f64));
            backend.combine(&mut inverse.matrices, 1.0, &[(1.0, gram)]);
            inverse.invert(backend);
            inverse.matrices
        };
        let inverses = Vec::from_iter(grams.iter().zip(ranks.iter()).map(inverse));
        let multiply = |direction: &B::Array, out: &mut B::Array| {
            *out = along(backend, direction, ranks, grams.iter().enumerate()).array;
            backend.combine(out, 1.0, &[(lambda, direction)]);
        };
        let precondition = |gradient: &B::Array, out: &mut B::Array| {
            *out = along(backend, gradient, ranks, inverses.iter().enumerate()).array
        };
        let mut gradient = backend.zeros(len);
        multiply(core, &mut gradient);
        backend.combine(&mut gradient, 1.0, &[(-1.0, &projected.array)]);
        descend(backend, (core, len), gradient, (multiply, precondition))
    }

    /// Returns the objective from before it.
    fn sweep(&mut self, backend: &B, lambda: f64) -> Result<f64> {
        let mut sums = backend.zeros(2);
        // It is projected along each mode once that is updated.
        let mut tensor = self.filled(backend, &mut sums);
        for (at, mode) in self.order.clone().into_iter().enumerate() {
            let project = |partial: Option<Dense<B>>, &other: &usize| {
                Some(self.project(backend, partial.as_ref().unwrap_or(&tensor), other))
            };
            let partial = self.order[at + 1..].iter().fold(None, project);
            self.update_factor(backend, mode, partial.as_ref().unwrap_or(&tensor), lambda);
            tensor = self.project(backend, &tensor, mode);
        }
        self.update_core(backend, &tensor, lambda)?;
        let grams = grams(backend, &self.factors, &self.sizes, &self.core.shape);
        let wanted = Vec::from_iter(grams.iter().chain([&self.core.array, &sums]));
        let mut read: Vec<Vec<f64>> = backend.read(&wanted)?.into_iter().map(convert).collect();
        let objective = read.pop().map_or(0.0, |sums| sums[0] / 2.0) + lambda * self.penalty;
        self.penalty = balance(
            backend,
            (&mut self.core, &mut self.factors),
            &self.sizes,
            read,
        );
        Ok(objective)
    }

    pub fn run(&mut self, backend: &B, lambda: f64, limits: &Limits) -> Result<Run> {
        let (mut run, mut objective, floor) = (Run::new(), f64::INFINITY, 5e-8 * self.count as f64);
        loop {
            let previous = std::mem::replace(&mut objective, self.sweep(backend, lambda)?);
            if run
                .record_fall(limits, previous, objective, floor)?
                .is_break()
            {
                return Ok(run);
            }
        }
    }

    pub fn model(&self, backend: &B) -> Result<Tucker<f64>> {
        Tucker::read(backend, &self.core, &self.factors)
    }
}
