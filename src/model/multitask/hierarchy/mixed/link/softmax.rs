//! The multinomial loss, in contrasts between its classes.

use ndarray::Array2;

use super::{Link, exponentials, multiply};
use crate::backend::{Backend, BlockProduct, Entrywise, Matrices, Product, Scaling};
use crate::model::multitask::hierarchy::family::contrasts;

impl<B: Backend> Link<B> {
    /// Classes by contrasts, and classes by the products of two contrasts.
    fn bases(&self, backend: &B) -> [B::Array; 2] {
        let (count, basis) = (self.contrasts, contrasts(self.contrasts + 1));
        let squares = Array2::from_shape_fn((count + 1, count * count), |(class, pair)| {
            basis[[class, pair / count]] * basis[[class, pair % count]]
        });
        [basis, squares].map(|matrix| backend.upload_wide(matrix.into_iter().collect()))
    }

    /// The product of `values`, which are rows by classes, and a matrix of classes by `cols`.
    fn over_classes(
        &self,
        backend: &B,
        values: &B::Array,
        matrix: &B::Array,
        cols: usize,
    ) -> B::Array {
        let (classes, mut out) = (self.contrasts + 1, backend.zeros(self.rows * cols));
        let product = Product::packed(
            Matrices::one(self.rows, classes),
            Matrices::one(classes, cols),
        );
        backend.product(&product, values, matrix, &mut out);
        out
    }

    pub(super) fn classes(&mut self, backend: &B) {
        let (rows, count, classes) = (self.rows, self.contrasts, self.contrasts + 1);
        let [basis, squares] = self.bases(backend);
        let (by_class, by_contrast) = (Matrices::one(rows, classes), Matrices::one(rows, count));

        let [mut scratch, mut probabilities] = [(); 2].map(|()| backend.zeros(rows * classes));
        backend.product(
            &Product::packed(by_contrast, Matrices::one(classes, count).transposed()),
            &self.logits(backend),
            &basis,
            &mut scratch,
        );
        scratch = exponentials(backend, &scratch, rows * classes);
        let totals = self.over_classes(backend, &scratch, &backend.filled(classes, 1.0), 1);
        let mut shares = backend.filled(rows, 1.0);
        backend.entrywise(
            Entrywise::Divide { shift: 0.0 },
            &mut shares,
            &[&totals],
            None,
        );
        backend.scale(
            &Scaling::by_row(by_class, 0),
            &shares,
            &scratch,
            &mut probabilities,
        );
        self.probabilities = backend.duplicate(&probabilities, rows * classes);

        let means = self.over_classes(backend, &probabilities, &basis, count);
        let mut spreads = self.over_classes(backend, &probabilities, &squares, count * count);
        backend.contract(
            &self.selves,
            &BlockProduct::new(count, 1, count).adding(-1.0),
            [&means, &means],
            &mut spreads,
        );
        backend.scale(
            &Scaling::by_row(Matrices::one(rows, count * count), 0),
            &self.moderated_weights(backend),
            &spreads,
            &mut self.curvatures,
        );
        let mut errors = self.over_classes(backend, &self.targets, &basis, count);
        backend.combine(&mut errors, 1.0, &[(-1.0, &means)]);
        backend.scale(
            &Scaling::by_row(by_contrast, 0),
            &self.weights,
            &errors,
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

    /// With `b` a class's contrasts and `m` their mean, the gradient of `tr(W V)` is the mean over classes of
    /// `(b - m) t`, where `t = b' V b - b' (V + V') m`.
    pub(super) fn softmax_determinant_slopes(
        &self,
        backend: &B,
        covariances: &B::Array,
    ) -> B::Array {
        let (rows, count, classes) = (self.rows, self.contrasts, self.contrasts + 1);
        let [basis, squares] = self.bases(backend);
        let means = self.over_classes(backend, &self.probabilities, &basis, count);
        let [mut turned, mut slopes] = [(); 2].map(|()| backend.zeros(rows * count));
        let plain = BlockProduct::new(count, count, 1).adding(1.0);
        for product in [plain, plain.transposing_left()] {
            backend.contract(&self.selves, &product, [covariances, &means], &mut turned);
        }
        let mut forms = backend.zeros(rows * classes);
        for (cols, factor, values, matrix) in [
            (count * count, 1.0, covariances, &squares),
            (count, -1.0, &turned, &basis),
        ] {
            let product = Product::packed(
                Matrices::one(rows, cols),
                Matrices::one(classes, cols).transposed(),
            );
            backend.product(
                &product.times(factor).keeping(1.0),
                values,
                matrix,
                &mut forms,
            );
        }
        multiply(backend, &mut forms, &self.probabilities);
        let totals = self.over_classes(backend, &forms, &backend.filled(classes, 1.0), 1);
        let mut gradients = self.over_classes(backend, &forms, &basis, count);
        let by_row = Scaling::by_row(Matrices::one(rows, count), 0);
        backend.scale(&by_row.adding(-1.0), &totals, &means, &mut gradients);
        backend.scale(&by_row.adding(-0.5), &self.weights, &gradients, &mut slopes);
        slopes
    }
}
