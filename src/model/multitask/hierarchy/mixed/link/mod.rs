//! A loss on the backend, as the quadratic that matches it at the current predictions.

mod softmax;

use crate::backend::{Backend, BlockProduct, Contraction, Entrywise, Matrices, Scaling, Slot};
use crate::data::Loss;
use crate::model::multitask::hierarchy::Sample;
use crate::model::multitask::hierarchy::family::MODERATION;

/// Keeps an exponential within f32.
const LARGEST_LOGARITHM: f64 = 60.0;

pub(super) struct Link<B: Backend> {
    /// It is `Logistic` for any choice between two classes.
    loss: Loss,
    pub rows: usize,
    pub contrasts: usize,
    /// A number or a sign for each row, or an indicator for each row and class.
    targets: B::Array,
    weights: B::Array,
    /// Rows by contrasts.
    pub predictions: B::Array,
    /// For a class that is fitted apart: the logarithm of the sum of the others' exponentials.
    pub rivals: Option<B::Array>,
    /// If set, each mean is averaged over this variance of its row's typical contrast, as a forecast is.
    pub variances: Option<B::Array>,
    /// Minus half the deviance's gradient, by contrasts.
    pub residuals: B::Array,
    /// Half its curvature: a square block of contrasts for each row.
    curvatures: B::Array,
    /// Under a softmax: rows by classes.
    probabilities: B::Array,
    /// Pairs each row with each line of its curvature, and with itself.
    lines: Contraction<B>,
    pub selves: Contraction<B>,
    /// Pearson's sum of squares, then the deviance, each in a slot.
    pub sums: B::Array,
}

impl<B: Backend> Link<B> {
    /// `part` is the class, if the sample's are fitted apart, and otherwise 0.
    pub fn new(backend: &B, sample: &Sample, part: usize) -> Self {
        let (rows, contrasts) = (sample.len(), sample.contrasts);
        let loss = match sample.loss {
            Loss::Multinomial if contrasts == 1 => Loss::Logistic,
            loss => loss,
        };
        let chosen = if sample.parts > 1 { part as f64 } else { 1.0 };
        let sign = |&target: &f64| if target == chosen { 1.0 } else { -1.0 };
        let indicators =
            |&target: &f64| (0..=contrasts).map(move |class| f64::from(class == target as usize));
        let lines =
            (0..(rows * contrasts) as u32).map(|line| [line, line / contrasts as u32, line]);
        let offsets = sample
            .offsets
            .slice(ndarray::s![.., part * contrasts..(part + 1) * contrasts]);
        Self {
            loss,
            rows,
            contrasts,
            targets: backend.upload_wide(match loss {
                Loss::Logistic => sample.targets.iter().map(sign).collect(),
                Loss::Multinomial => sample.targets.iter().flat_map(indicators).collect(),
                _ => sample.targets.clone(),
            }),
            weights: backend.upload_wide(sample.weights.clone()),
            predictions: backend.upload_wide(offsets.iter().copied().collect()),
            rivals: None,
            variances: None,
            residuals: backend.zeros(rows * contrasts),
            curvatures: backend.zeros(rows * contrasts * contrasts),
            probabilities: backend.zeros(1),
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
        self.times(backend, features, width, &self.identities(backend))
    }

    fn identities(&self, backend: &B) -> B::Array {
        let mut identities = backend.zeros(self.rows * self.contrasts.pow(2));
        backend.add_to_diagonals(&mut identities, [self.rows, self.contrasts], 1.0);
        identities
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
            Loss::Multinomial => self.classes(backend),
            _ => self.two_classes(backend),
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

    /// Sums the loss under these `weights` as the deviance, and leaves its slopes in `scores`.
    fn sum_loss(&mut self, backend: &B, scores: &mut B::Array, weights: Option<&B::Array>) {
        let slot = Slot {
            array: &mut self.sums,
            index: 1,
        };
        backend.entrywise(
            Entrywise::LossSlope(self.loss),
            scores,
            &[&self.targets, weights.unwrap_or(&self.weights)],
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
        multiply(backend, &mut self.residuals, &self.weights);
        errors
    }

    fn numbers(&mut self, backend: &B) {
        backend.copy(&self.weights, &mut self.curvatures);
        let mut errors = self.errors(backend, None);
        (0..2).for_each(|index| self.sum(backend, index, &mut errors, None));
    }

    fn counts(&mut self, backend: &B) {
        let mut means = exponentials(backend, &self.predictions, self.rows);
        if let Some(variances) = &self.variances {
            let mut factors = backend.filled(self.rows, 1.0);
            backend.combine(&mut factors, 1.0, &[(0.5, variances)]);
            multiply(backend, &mut means, &factors);
        }
        backend.copy(&means, &mut self.curvatures);
        multiply(backend, &mut self.curvatures, &self.weights);
        let mut errors = self.errors(backend, Some(&means));
        backend.entrywise(
            Entrywise::Divide { shift: 0.0 },
            &mut errors,
            &[&means],
            None,
        );
        self.sum(backend, 0, &mut errors, None);
        backend.entrywise(Entrywise::Log, &mut means, &[], None);
        self.sum_loss(backend, &mut means, None);
    }

    /// Divides `cols` values in each row by the factor with which its variance flattens a probability.
    fn moderate(&self, backend: &B, values: B::Array, cols: usize) -> B::Array {
        let Some(variances) = &self.variances else {
            return values;
        };
        let [mut widths, mut gains] = [(); 2].map(|()| backend.filled(self.rows, 1.0));
        backend.combine(&mut widths, 1.0, &[(MODERATION, variances)]);
        backend.entrywise(Entrywise::Root, &mut widths, &[], None);
        backend.entrywise(
            Entrywise::Divide { shift: 0.0 },
            &mut gains,
            &[&widths],
            None,
        );
        let mut out = backend.zeros(self.rows * cols);
        backend.scale(
            &Scaling::by_row(Matrices::one(self.rows, cols), 0),
            &gains,
            &values,
            &mut out,
        );
        out
    }

    /// The weights, times the slope of a moderated logit.
    fn moderated_weights(&self, backend: &B) -> B::Array {
        self.moderate(backend, backend.duplicate(&self.weights, self.rows), 1)
    }

    fn logits(&self, backend: &B) -> B::Array {
        let mut logits = backend.duplicate(&self.predictions, self.rows * self.contrasts);
        if let Some(rivals) = &self.rivals {
            backend.combine(&mut logits, 1.0, &[(-1.0, rivals)]);
        }
        self.moderate(backend, logits, self.contrasts)
    }

    fn two_classes(&mut self, backend: &B) {
        let (mut slopes, mut doubled) = (self.logits(backend), backend.zeros(self.rows));
        let weights = self.moderated_weights(backend);
        backend.copy(&slopes, &mut self.curvatures);
        backend.entrywise(
            Entrywise::LossCurvature(self.loss),
            &mut self.curvatures,
            &[&self.targets, &weights],
            None,
        );
        // The deviance is twice the logistic loss.
        backend.combine(&mut doubled, 0.0, &[(2.0, &self.weights)]);
        self.sum_loss(backend, &mut slopes, Some(&doubled));
        backend.combine(&mut self.residuals, 0.0, &[(-0.5, &slopes)]);
    }

    /// Sums the deviance of the rows of its own class alone, so that the classes' add up to the softmax's.
    pub fn sum_own_deviance(&mut self, backend: &B) {
        let mut doubled = backend.filled(self.rows, 1.0);
        backend.combine(&mut doubled, 1.0, &[(1.0, &self.targets)]);
        multiply(backend, &mut doubled, &self.weights);
        self.sum_loss(backend, &mut self.logits(backend), Some(&doubled));
    }

    /// For each row, the sum of the products of two blocks' entries.
    fn traces(&self, backend: &B, blocks: [&B::Array; 2], factor: f64) -> B::Array {
        let mut traces = backend.zeros(self.rows);
        let product = BlockProduct::new(1, self.contrasts.pow(2), 1).adding(factor);
        backend.contract(&self.selves, &product, blocks, &mut traces);
        traces
    }

    /// The mean of the diagonal of each row's block.
    pub fn typical_variances(&self, backend: &B, covariances: &B::Array) -> B::Array {
        let identities = self.identities(backend);
        let mut variances = self.traces(
            backend,
            [covariances, &identities],
            1.0 / self.contrasts as f64,
        );
        backend.entrywise(
            Entrywise::Larger,
            &mut variances,
            &[&backend.zeros(self.rows)],
            None,
        );
        variances
    }

    /// Multiplies each row's `[contrasts, cols]` by `tr(W V) / 2`, which also bounds its own curvature.
    pub fn weigh_by_determinant(
        &self,
        backend: &B,
        covariances: &B::Array,
        values: &B::Array,
        cols: usize,
    ) -> B::Array {
        let wide = Matrices::one(self.rows, self.contrasts * cols);
        let mut out = backend.zeros(wide.len());
        let traces = self.traces(backend, [covariances, &self.curvatures], 0.5);
        backend.scale(&Scaling::by_row(wide, 0), &traces, values, &mut out);
        out
    }

    /// The gradient of `-tr(W V) / 2` in each row's prediction, where `W` is its curvature and `V` its block of
    /// `covariances`. That is the gradient of minus half the log determinant in Laplace's likelihood.
    pub fn determinant_slopes(&self, backend: &B, mut covariances: B::Array) -> B::Array {
        if self.loss == Loss::Multinomial {
            return self.softmax_determinant_slopes(backend, &covariances);
        }
        // `W' / W` is 1 for a count, and `1 - 2 p` for a class.
        let mut slopes = backend.filled(self.rows, -0.5);
        if self.loss == Loss::Logistic {
            // Against the sign -1, the loss has the slope `p`.
            let [minus, ones] = [-1.0, 1.0].map(|value| backend.filled(self.rows, value));
            let mut chances = self.logits(backend);
            let op = Entrywise::LossSlope(self.loss);
            backend.entrywise(op, &mut chances, &[&minus, &ones], None);
            backend.combine(&mut slopes, 1.0, &[(1.0, &chances)]);
        }
        multiply(backend, &mut covariances, &self.curvatures);
        multiply(backend, &mut slopes, &covariances);
        slopes
    }
}

fn multiply<B: Backend>(backend: &B, values: &mut B::Array, factors: &B::Array) {
    backend.entrywise(Entrywise::Multiply, values, &[factors], None);
}

pub(super) fn exponentials<B: Backend>(backend: &B, logarithms: &B::Array, len: usize) -> B::Array {
    let least = backend.filled(len, -LARGEST_LOGARITHM);
    let mut values = backend.duplicate(logarithms, len);
    for _ in 0..2 {
        backend.entrywise(Entrywise::Larger, &mut values, &[&least], None);
        backend.combine(&mut values, -1.0, &[]);
    }
    backend.entrywise(Entrywise::Exp, &mut values, &[], None);
    values
}
