//! Alternating least squares for a Tucker model, from its examples alone:
//!
//! `minimise sum weight loss(y, prediction + <shared, x>) + lambda / 2 (|core|^2 + sum |factor|^2)`
//!
//! Each part in turn takes a Newton step, with the loss's curvature at its bound. That is the exact
//! minimiser for the squared loss, and a descent step for the logistic. The rows of an indexed
//! factor separate; the core and the feature factor go by conjugate gradients.

use ndarray::Array2;

use super::Tucker;
use super::balance::{balance, grams};
use super::chunks::{Chunk, ChunkScratch, Examples};
use crate::backend::{Backend, Dense, Entrywise, Inverse, Matrices, Product, Scaling, Slot};
use crate::data::{Loss, convert};
use crate::error::Result;
use crate::model::rows::RowSolver;
use crate::solver::{Limits, Run, descend};

pub(crate) struct Als<B: Backend> {
    core: Dense<B>,
    factors: Vec<B::Array>,
    /// The examples, sorted for each indexed mode.
    chunks: Vec<Vec<Chunk<B>>>,
    solvers: Vec<RowSolver<B>>,
    scratch: ChunkScratch<B>,
    loss: Loss,
    total_weight: f64,
    /// A free weight vector for all examples, and the inverse of its curvature.
    shared: Option<(B::Array, Inverse<B>)>,
    /// Each chunk's loss.
    sums: B::Array,
}

impl<B: Backend> Als<B> {
    /// The core starts at zero.
    pub fn new(
        backend: &B,
        examples: &Examples<B>,
        factors: &[Array2<f64>],
        loss: Loss,
        shared: bool,
    ) -> Self {
        let (sizes, ranks): (Vec<usize>, Vec<usize>) =
            factors.iter().map(|factor| factor.dim()).unzip();
        let scratch = ChunkScratch::new(backend, examples, &sizes, &ranks);
        let chunks: Vec<_> = (0..examples.indices.len())
            .map(|mode| scratch.chunks(backend, examples, mode))
            .collect();
        let shared = shared.then(|| {
            let width = sizes[sizes.len() - 1];
            let mut inverse = Inverse::new(backend, 1, width);
            let mut weighted = backend.zeros(scratch.len * width);
            let tall = scratch.tall(width);
            for (chunk, features) in chunks[0]
                .iter()
                .filter_map(|chunk| Some((chunk, chunk.features.as_ref()?)))
            {
                backend.scale(
                    &Scaling::new(tall, 0, [0, 1, 0]),
                    &chunk.weights,
                    features,
                    &mut weighted,
                );
                let product = Product::packed(tall.transposed(), tall)
                    .times(loss.curvature())
                    .keeping(1.0);
                backend.product(&product, &weighted, features, &mut inverse.matrices);
            }
            inverse.invert(backend);
            (backend.zeros(width), inverse)
        });
        let copies = (examples.targets.len() / examples.weights.len()) as f64;
        let solver = |mode: usize| RowSolver::new(backend, sizes[mode], ranks[mode]);
        Self {
            solvers: (0..chunks.len()).map(solver).collect(),
            core: Dense {
                array: backend.zeros(ranks.iter().product()),
                shape: ranks,
            },
            factors: factors
                .iter()
                .map(|factor| backend.upload_wide(factor.iter().copied().collect()))
                .collect(),
            total_weight: copies * examples.weights.iter().sum::<f64>(),
            sums: backend.zeros(2 * chunks[0].len()),
            chunks,
            scratch,
            loss,
            shared,
        }
    }

    /// Goes back to these factors and a core of zeros.
    pub fn restart(&mut self, backend: &B, factors: &[Array2<f64>]) {
        for (array, factor) in self.factors.iter_mut().zip(factors) {
            backend.write(array, &factor.iter().copied().collect::<Vec<_>>());
        }
        backend.fill(&mut self.core.array, 0.0);
    }

    pub fn run(&mut self, backend: &B, lambda: f64, limits: &Limits) -> Result<Run> {
        let (mut run, mut objective) = (Run::new(), f64::INFINITY);
        loop {
            self.update_shared(backend);
            self.update_core(backend, lambda)?;
            for mode in 0..self.chunks.len() {
                self.update_rows(backend, mode, lambda);
            }
            if self.factors.len() > self.chunks.len() {
                self.update_feature_factor(backend, lambda)?;
            }
            let sizes = &self.scratch.sizes;
            let grams = grams(backend, &self.factors, sizes, &self.core.shape);
            let wanted: Vec<_> = grams.iter().chain([&self.core.array, &self.sums]).collect();
            let mut read: Vec<Vec<f64>> = backend.read(&wanted)?.into_iter().map(convert).collect();
            // The last pass measured the loss just before its own step, which is close enough to stop by.
            let loss: f64 = read.pop().iter().flatten().sum();
            let penalty = balance(backend, (&mut self.core, &mut self.factors), sizes, read);
            let previous = std::mem::replace(&mut objective, loss + lambda * penalty);
            if run
                .record_fall(limits, previous, objective, 1e-7 * self.total_weight)?
                .is_break()
            {
                return Ok(run);
            }
        }
    }

    /// Leaves each example's weighted loss slope in the scratch's predictions.
    fn slopes(
        &mut self,
        backend: &B,
        sorted_by: usize,
        at: usize,
        mode: usize,
        unfolding: &B::Array,
    ) {
        let (chunk, scratch) = (&self.chunks[sorted_by][at], &mut self.scratch);
        scratch.prepare(backend, chunk, &self.factors, mode, unfolding);
        scratch.predict(backend, chunk, mode, &self.factors[mode]);
        if let (Some((shared, inverse)), Some(features)) = (&self.shared, &chunk.features) {
            let width = inverse.shape().shape[1];
            backend.product(
                &Product::packed(scratch.tall(width), Matrices::one(width, 1)).keeping(1.0),
                features,
                shared,
                &mut scratch.predictions,
            );
        }
        let slot = Slot {
            array: &mut self.sums,
            index: at,
        };
        backend.entrywise(
            Entrywise::LossSlope(self.loss),
            &mut scratch.predictions,
            &[&chunk.targets, &chunk.weights],
            Some(slot),
        );
    }

    fn update_shared(&mut self, backend: &B) {
        let Some(width) = self
            .shared
            .as_ref()
            .map(|(_, inverse)| inverse.shape().shape[1])
        else {
            return;
        };
        let (unfolding, mut gradient) = (self.core.unfolding(backend, 0), backend.zeros(width));
        for at in 0..self.chunks[0].len() {
            self.slopes(backend, 0, at, 0, &unfolding);
            let (scratch, Some(features)) = (&self.scratch, &self.chunks[0][at].features) else {
                continue;
            };
            backend.product(
                &Product::packed(scratch.tall(1).transposed(), scratch.tall(width)).keeping(1.0),
                &scratch.predictions,
                features,
                &mut gradient,
            );
        }
        if let Some((shared, inverse)) = &mut self.shared {
            let step = Product::packed(Matrices::one(1, width), inverse.shape())
                .times(-1.0)
                .keeping(1.0);
            backend.product(&step, &gradient, &inverse.matrices, shared);
        }
    }

    fn update_rows(&mut self, backend: &B, mode: usize, lambda: f64) {
        let (size, rank) = (self.scratch.sizes[mode], self.scratch.ranks[mode]);
        let unfolding = self.core.unfolding(backend, mode);
        let mut curvatures = backend.zeros(size * rank * rank);
        let mut gradient = backend.zeros(size * rank);
        backend.add_to_diagonals(&mut curvatures, [size, rank], lambda);
        backend.combine(&mut gradient, 0.0, &[(lambda, &self.factors[mode])]);
        for at in 0..self.chunks[mode].len() {
            self.slopes(backend, mode, at, mode, &unfolding);
            let (chunk, scratch) = (&self.chunks[mode][at], &mut self.scratch);
            backend.gather_outputs(
                &chunk.runs,
                &scratch.partners,
                &scratch.predictions,
                &mut gradient,
            );
            scratch.weigh_partners(backend, mode, self.loss.curvature(), Some(&chunk.weights));
            backend.gather(
                &chunk.runs,
                &scratch.partners,
                &scratch.spare,
                rank,
                &mut curvatures,
            );
        }
        self.solvers[mode].step(backend, &mut curvatures, &mut gradient, None);
        backend.combine(&mut self.factors[mode], 1.0, &[(-1.0, &gradient)]);
    }

    fn update_core(&mut self, backend: &B, lambda: f64) -> Result<()> {
        let len = self.core.shape.iter().product();
        let (unfolding, mut gradient) = (self.core.unfolding(backend, 0), backend.zeros(len));
        backend.combine(&mut gradient, 0.0, &[(lambda, &unfolding)]);
        for at in 0..self.chunks[0].len() {
            self.slopes(backend, 0, at, 0, &unfolding);
            self.scratch.pull_core(
                backend,
                &self.chunks[0][at],
                &self.factors[0],
                &mut gradient,
            );
        }

        // Under uniform sampling the curvature is the Kronecker product of the factors' Gram matrices.
        let (curvature, modes) = (self.loss.curvature(), self.factors.len());
        let floor = (lambda / (curvature * self.total_weight)).powf(1.0 / modes as f64);
        let inverse_gram = |mode: usize| {
            let (size, rank) = (self.scratch.sizes[mode], self.scratch.ranks[mode]);
            let mut inverse = Inverse::ridge(backend, 1, rank, floor);
            let mean = if mode < self.chunks.len() {
                1.0 / size as f64
            } else {
                1.0
            };
            let product = Product::gram(Matrices::one(size, rank).transposed(), inverse.shape())
                .times(mean)
                .keeping(1.0);
            backend.product(
                &product,
                &self.factors[mode],
                &self.factors[mode],
                &mut inverse.matrices,
            );
            inverse.invert(backend);
            inverse
        };
        let inverses: Vec<Inverse<B>> = (0..modes).map(inverse_gram).collect();
        let precondition = |gradient: &B::Array, out: &mut B::Array| {
            let mut tensor = Dense::<B> {
                array: backend.zeros(len),
                shape: self.core.shape.clone(),
            };
            backend.copy(gradient, &mut tensor.array);
            let along = |tensor: Dense<B>, (mode, inverse): (usize, &Inverse<B>)| {
                tensor.multiply(backend, mode, inverse.shape(), &inverse.matrices)
            };
            *out = inverses.iter().enumerate().fold(tensor, along).array;
        };
        let multiply = |direction: &B::Array, out: &mut B::Array| {
            backend.fill(out, 0.0);
            for chunk in &self.chunks[0] {
                self.scratch
                    .prepare(backend, chunk, &self.factors, 0, direction);
                self.scratch.predict(backend, chunk, 0, &self.factors[0]);
                backend.entrywise(
                    Entrywise::Multiply,
                    &mut self.scratch.predictions,
                    &[&chunk.weights],
                    None,
                );
                self.scratch
                    .pull_core(backend, chunk, &self.factors[0], out);
            }
            backend.combine(out, curvature, &[(lambda, direction)]);
        };
        descend(
            backend,
            (&mut self.core.array, len),
            gradient,
            (multiply, precondition),
        )
    }

    fn update_feature_factor(&mut self, backend: &B, lambda: f64) -> Result<()> {
        let last = self.factors.len() - 1;
        let len = self.scratch.sizes[last] * self.scratch.ranks[last];
        let (unfolding, mut gradient) = (self.core.unfolding(backend, last), backend.zeros(len));
        backend.combine(&mut gradient, 0.0, &[(lambda, &self.factors[last])]);
        for at in 0..self.chunks[0].len() {
            self.slopes(backend, 0, at, last, &unfolding);
            if let Some(features) = &self.chunks[0][at].features {
                self.scratch.pull_features(backend, features, &mut gradient);
            }
        }
        let (indexed, factor) = self.factors.split_at_mut(last);
        let multiply = |direction: &B::Array, out: &mut B::Array| {
            backend.fill(out, 0.0);
            for (chunk, features) in self.chunks[0]
                .iter()
                .filter_map(|chunk| Some((chunk, chunk.features.as_ref()?)))
            {
                self.scratch
                    .prepare(backend, chunk, indexed, last, &unfolding);
                self.scratch.predict(backend, chunk, last, direction);
                backend.entrywise(
                    Entrywise::Multiply,
                    &mut self.scratch.predictions,
                    &[&chunk.weights],
                    None,
                );
                self.scratch.pull_features(backend, features, out);
            }
            backend.combine(out, self.loss.curvature(), &[(lambda, direction)]);
        };
        let unchanged = |gradient: &B::Array, out: &mut B::Array| backend.copy(gradient, out);
        descend(
            backend,
            (&mut factor[0], len),
            gradient,
            (multiply, unchanged),
        )
    }

    pub fn model(&self, backend: &B) -> Result<Tucker<f64>> {
        Tucker::read(backend, &self.core, &self.factors)
    }

    pub fn shared(&self, backend: &B) -> Result<Option<Vec<f64>>> {
        self.shared
            .as_ref()
            .map(|(shared, _)| backend.read_wide(shared))
            .transpose()
    }
}
