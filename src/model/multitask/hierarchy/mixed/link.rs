//! A loss on the backend, as the quadratic that matches it at the current predictions.
//!
//! A mean is averaged over the posterior of its row's random effects. To first order that is the slope of
//! the determinant in Laplace's likelihood, so the shared weights are that likelihood's too.

use ndarray::Array2;

use crate::backend::{
    Backend, BlockProduct, Contraction, Entrywise, Matrices, Product, Scaling, Slot,
};
use crate::data::Loss;
use crate::model::multitask::hierarchy::Sample;
use crate::model::multitask::hierarchy::family::{MODERATION, contrasts};

/// Keeps an exponential within f32.
const LARGEST_LOGARITHM: f64 = 60.0;

pub(super) struct Link<B: Backend> {
    loss: Loss,
    pub rows: usize,
    pub contrasts: usize,
    /// A number for each row, or an indicator for each row and class.
    targets: B::Array,
    weights: B::Array,
    /// Rows by contrasts.
    pub predictions: B::Array,
    /// The variance of each row's typical contrast.
    pub variances: B::Array,
    /// Minus half the deviance's gradient, by contrasts.
    pub residuals: B::Array,
    /// Half its curvature: a square block of contrasts for each row.
    curvatures: B::Array,
    /// Pairs each row with each line of its curvature, and with itself.
    lines: Contraction<B>,
    pub selves: Contraction<B>,
    /// Pearson's sum of squares, then the deviance, each in a slot.
    pub sums: B::Array,
}

impl<B: Backend> Link<B> {
    pub fn new(backend: &B, sample: &Sample) -> Self {
        let (rows, contrasts) = (sample.len(), sample.contrasts);
        let indicators = |&target: &f64| {
            (0..=contrasts).map(move |class| f64::from(class == target.max(0.0) as usize))
        };
        let lines =
            (0..(rows * contrasts) as u32).map(|line| [line, line / contrasts as u32, line]);
        let is_class = sample.loss.is_classifier();
        Self {
            loss: sample.loss,
            rows,
            contrasts,
            targets: backend.upload_wide(match is_class {
                true => sample.targets.iter().flat_map(indicators).collect(),
                false => sample.targets.clone(),
            }),
            weights: backend.upload_wide(sample.weights.clone()),
            predictions: backend.upload_wide(sample.offsets.iter().copied().collect()),
            variances: backend.zeros(rows),
            residuals: backend.zeros(rows * contrasts),
            curvatures: backend.zeros(rows * contrasts * contrasts),
            lines: Contraction::new(backend, rows * contrasts, lines),
            selves: Contraction::new(backend, rows, (0..rows as u32).map(|row| [row; 3])),
            sums: backend.zeros(4),
        }
    }

    pub fn is_quadratic(&self) -> bool {
        self.loss == Loss::Squared
    }

    /// `[rows, contrasts, width, contrasts]`: each row's features times its curvature.
    pub fn weigh(&self, backend: &B, features: &B::Array, width: usize) -> B::Array {
        self.times(backend, features, width, &self.curvatures)
    }

    /// As [`Self::weigh`], with the identity for every curvature.
    pub fn lift(&self, backend: &B, features: &B::Array, width: usize) -> B::Array {
        let mut identities = backend.zeros(self.rows * self.contrasts.pow(2));
        backend.add_to_diagonals(&mut identities, [self.rows, self.contrasts], 1.0);
        self.times(backend, features, width, &identities)
    }

    fn times(&self, backend: &B, features: &B::Array, width: usize, blocks: &B::Array) -> B::Array {
        let mut out = backend.zeros(self.rows * width * self.contrasts.pow(2));
        let product = BlockProduct::new(width, 1, self.contrasts);
        backend.contract(&self.lines, &product, [features, blocks], &mut out);
        out
    }

    pub fn refresh(&mut self, backend: &B) {
        match self.loss {
            Loss::Squared => self.numbers(backend),
            Loss::Poisson => self.counts(backend),
            _ => self.classes(backend),
        }
    }

    fn sum(&mut self, backend: &B, index: usize, values: &mut B::Array, other: Option<&B::Array>) {
        let slot = Slot {
            array: &mut self.sums,
            index,
        };
        backend.entrywise(
            Entrywise::Dot,
            values,
            &[other.unwrap_or(&self.residuals)],
            Some(slot),
        );
    }

    /// Returns the targets less their means.
    fn errors(&mut self, backend: &B, means: Option<&B::Array>) -> B::Array {
        let mut errors = backend.zeros(self.rows);
        backend.combine(
            &mut errors,
            0.0,
            &[
                (1.0, &self.targets),
                (-1.0, means.unwrap_or(&self.predictions)),
            ],
        );
        backend.copy(&errors, &mut self.residuals);
        backend.entrywise(
            Entrywise::Multiply,
            &mut self.residuals,
            &[&self.weights],
            None,
        );
        errors
    }

    fn numbers(&mut self, backend: &B) {
        backend.copy(&self.weights, &mut self.curvatures);
        let mut errors = self.errors(backend, None);
        (0..2).for_each(|index| self.sum(backend, index, &mut errors, None));
    }

    fn counts(&mut self, backend: &B) {
        let mut means = backend.duplicate(&self.predictions, self.rows);
        let mut scratch = backend.filled(self.rows, 1.0);
        exponentiate(backend, &mut means, self.rows);
        backend.combine(&mut scratch, 1.0, &[(0.5, &self.variances)]);
        backend.entrywise(Entrywise::Multiply, &mut means, &[&scratch], None);
        backend.copy(&means, &mut self.curvatures);
        backend.entrywise(
            Entrywise::Multiply,
            &mut self.curvatures,
            &[&self.weights],
            None,
        );
        let mut errors = self.errors(backend, Some(&means));
        backend.entrywise(
            Entrywise::Divide { shift: 0.0 },
            &mut errors,
            &[&means],
            None,
        );
        self.sum(backend, 0, &mut errors, None);
        backend.entrywise(Entrywise::Log, &mut means, &[], None);
        let slot = Slot {
            array: &mut self.sums,
            index: 1,
        };
        backend.entrywise(
            Entrywise::LossSlope(Loss::Poisson),
            &mut means,
            &[&self.targets, &self.weights],
            Some(slot),
        );
    }

    fn classes(&mut self, backend: &B) {
        let (rows, count, classes) = (self.rows, self.contrasts, self.contrasts + 1);
        let basis = contrasts(classes);
        let squares = Array2::from_shape_fn((classes, count * count), |(class, pair)| {
            basis[[class, pair / count]] * basis[[class, pair % count]]
        });
        let [basis, squares] =
            [basis, squares].map(|matrix| backend.upload_wide(matrix.into_iter().collect()));
        let (by_class, by_contrast) = (Matrices::one(rows, classes), Matrices::one(rows, count));
        let to_contrasts = Product::packed(by_class, Matrices::one(classes, count));

        let (mut moderation, mut widths) = (backend.filled(rows, 1.0), backend.filled(rows, 1.0));
        backend.combine(&mut widths, 1.0, &[(MODERATION, &self.variances)]);
        backend.entrywise(Entrywise::Root, &mut widths, &[], None);
        backend.entrywise(
            Entrywise::Divide { shift: 0.0 },
            &mut moderation,
            &[&widths],
            None,
        );
        let [mut scratch, mut probabilities] = [(); 2].map(|()| backend.zeros(rows * classes));
        let mut means = backend.zeros(rows * count);
        backend.scale(
            &Scaling::by_row(by_contrast, 0),
            &moderation,
            &self.predictions,
            &mut means,
        );
        backend.product(
            &Product::packed(by_contrast, Matrices::one(classes, count).transposed()),
            &means,
            &basis,
            &mut scratch,
        );
        exponentiate(backend, &mut scratch, rows * classes);
        backend.product(
            &Product::packed(by_class, Matrices::one(classes, 1)),
            &scratch,
            &backend.filled(classes, 1.0),
            &mut widths,
        );
        let mut shares = backend.filled(rows, 1.0);
        backend.entrywise(
            Entrywise::Divide { shift: 0.0 },
            &mut shares,
            &[&widths],
            None,
        );
        backend.scale(
            &Scaling::by_row(by_class, 0),
            &shares,
            &scratch,
            &mut probabilities,
        );

        let blocks = Matrices::one(rows, count * count);
        let mut spreads = backend.zeros(rows * count * count);
        backend.product(&to_contrasts, &probabilities, &basis, &mut means);
        backend.product(
            &Product::packed(by_class, Matrices::one(classes, count * count)),
            &probabilities,
            &squares,
            &mut spreads,
        );
        backend.contract(
            &self.selves,
            &BlockProduct::new(count, 1, count).adding(-1.0),
            [&means, &means],
            &mut spreads,
        );
        backend.entrywise(Entrywise::Multiply, &mut moderation, &[&self.weights], None);
        backend.scale(
            &Scaling::by_row(blocks, 0),
            &moderation,
            &spreads,
            &mut self.curvatures,
        );
        backend.product(
            &to_contrasts.keeping(-1.0),
            &self.targets,
            &basis,
            &mut means,
        );
        backend.scale(
            &Scaling::by_row(by_contrast, 0),
            &self.weights,
            &means,
            &mut self.residuals,
        );

        backend.entrywise(
            Entrywise::Larger,
            &mut probabilities,
            &[&backend.filled(rows * classes, 1e-30)],
            None,
        );
        backend.entrywise(Entrywise::Log, &mut probabilities, &[], None);
        let scaling = Scaling {
            factor: -2.0,
            ..Scaling::by_row(by_class, 0)
        };
        backend.scale(&scaling, &self.weights, &self.targets, &mut scratch);
        self.sum(backend, 1, &mut probabilities, Some(&scratch));
    }
}

fn exponentiate<B: Backend>(backend: &B, values: &mut B::Array, len: usize) {
    let least = backend.filled(len, -LARGEST_LOGARITHM);
    for _ in 0..2 {
        backend.entrywise(Entrywise::Larger, values, &[&least], None);
        backend.combine(values, -1.0, &[]);
    }
    backend.entrywise(Entrywise::Exp, values, &[], None);
}
