//! The autoregression: `e[t] = x[t] - sum a_l * x[t - l] - sum B_l V x[t - l]`, with `e ~ N(0, C / w[t])`.
//!
//! Each series has its own coefficients `a` (taps) at every lag, with a weak ridge. The first few lags
//! add loadings `B` on the signals `V x`: the leading principal components, or all the series.
//! Arrays of series are `[series, times]`.

use super::settings::Size;
use crate::backend::{
    Backend, Direction, Entrywise, Inversion, Matrices, Outputs, Product, Scaling, Systems, Taps,
};
use crate::data::epsilon;

/// The ridge on the taps, as a fraction of the ridge on the loadings.
const TAP_RIDGE: f64 = 0.02;
/// The noise's correlations are shrunk by `BASE_SHRINKAGE + SHRINKAGE_SLOPE * series / times`.
const BASE_SHRINKAGE: f64 = 1e-3;
const SHRINKAGE_SLOPE: f64 = 0.5;
/// The least share of its unweighted variance that a series' noise keeps. The weights would take all from
/// one that moves in rare steps, and each step would then throw the fills of the others.
const LEAST_VARIANCE: f64 = 0.03;
/// The most entries of the lagged copies that are held at once.
const CPU_STACK_LEN: usize = 1 << 19;
const GPU_STACK_LEN: usize = 1 << 23;

/// The principal directions `V`, which each sweep updates by one step of subspace iteration.
struct Components<B: Backend> {
    directions: B::Array,
    signals: B::Array,
    system: Systems<B>,
}

pub(super) struct Dynamics<B: Backend> {
    pub matrix: Matrices,
    pub lags: Vec<usize>,
    shared_lags: usize,
    rank: usize,
    components: Option<Components<B>>,
    taps: Taps<B>,
    /// `[series, shared lags, rank]`, and the same with the longest of those lags first.
    loadings: B::Array,
    reversed_loadings: B::Array,
    /// The scalar 1. Scaling by it is a strided copy.
    one: B::Array,
    /// `R`, with `R' R` the inverse of `C`; that inverse; and the log determinant of `C`.
    pub whitener: B::Array,
    pub precision: B::Array,
    pub log_determinant: B::Array,
    /// Multiplies `C`, entry by entry.
    taper: B::Array,
    /// The linear systems for the loadings, for each series' taps, and for `C`.
    systems: [Systems<B>; 3],
}

/// Weighted products of the lagged `shared` signals, each series' own `past`, and its value `now`.
struct Moments<A> {
    shared: A,
    past_shared: A,
    now_shared: A,
    past: A,
    past_now: A,
}

impl<B: Backend> Dynamics<B> {
    /// `directions(len)` returns `len` random numbers.
    pub fn new(
        backend: &B,
        matrix: Matrices,
        size: &Size,
        directions: impl FnOnce(usize) -> B::Array,
    ) -> Self {
        let ([_, p, len], shared_lags) = (matrix.shape, size.shared_lags());
        let rank = size.rank.min(p);
        let shrinkage =
            (BASE_SHRINKAGE + SHRINKAGE_SLOPE * p as f64 / size.times() as f64).min(0.7);
        let mut taper = backend.filled(p * p, 1.0 - shrinkage);
        backend.add_to_diagonals(&mut taper, [1, p], shrinkage);
        Self {
            matrix,
            lags: size.lags.clone(),
            shared_lags,
            rank,
            components: (rank < p).then(|| Components {
                directions: directions(rank * p),
                signals: backend.zeros(rank * len),
                system: Systems::uniform(backend, 1, rank),
            }),
            taps: Taps::new(backend, &size.lags, [p, len]),
            loadings: backend.zeros(p * shared_lags * rank),
            reversed_loadings: backend.zeros(p * shared_lags * rank),
            one: backend.filled(1, 1.0),
            whitener: backend.zeros(p * p),
            precision: backend.zeros(p * p),
            log_determinant: backend.zeros(1),
            taper,
            systems: [[1, shared_lags * rank], [p, size.lags.len()], [1, p]]
                .map(|[count, order]| Systems::uniform(backend, count, order)),
        }
    }

    /// The arrays that make up the model, each with its name and its length.
    pub fn parameters(&mut self) -> Vec<(&'static str, &mut B::Array, usize)> {
        let (p, rank) = (self.series(), self.rank);
        let mut all = vec![
            ("taps", &mut self.taps.values, self.lags.len() * p),
            ("loadings", &mut self.loadings, p * self.shared_lags * rank),
            (
                "reversed_loadings",
                &mut self.reversed_loadings,
                p * self.shared_lags * rank,
            ),
            ("whitener", &mut self.whitener, p * p),
            ("precision", &mut self.precision, p * p),
        ];
        all.extend(
            self.components
                .as_mut()
                .map(|pca| ("directions", &mut pca.directions, rank * p)),
        );
        all
    }

    fn series(&self) -> usize {
        self.matrix.shape[1]
    }

    fn square(&self) -> Matrices {
        Matrices::one(self.series(), self.series())
    }

    fn directions(&self) -> Matrices {
        Matrices::one(self.rank, self.series())
    }

    fn signals(&self) -> Matrices {
        Matrices::one(self.rank, self.matrix.shape[2])
    }

    fn loadings_at(&self, at: usize) -> Matrices {
        Matrices::one(self.series(), self.shared_lags * self.rank)
            .columns(at * self.rank..(at + 1) * self.rank)
    }

    /// The columns of the times that have all their lags, shifted back by `lag`.
    fn lagged(&self, whole: Matrices, lag: usize) -> Matrices {
        whole.columns(self.lags[self.lags.len() - 1] - lag..whole.shape[2] - lag)
    }

    fn project(&mut self, backend: &B, series: &B::Array) {
        let projecting = Product::packed(self.directions(), self.matrix);
        if let Some(pca) = &mut self.components {
            backend.product(&projecting, &pca.directions, series, &mut pca.signals);
        }
    }

    /// The loadings at each shared lag, and a matrix that moves on in time from one such lag to the next. One
    /// product sums over them, since any lags out of 1, 2 and 3 are evenly spaced.
    fn by_shared_lag(&self, first: Matrices) -> [Matrices; 2] {
        let count = self.shared_lags;
        let spacing = self.lags[1.min(count - 1)] - self.lags[0];
        [
            self.loadings_at(0).repeated(count, self.rank),
            first.repeated(count, spacing),
        ]
    }

    /// `V x` as [`Self::project`] left it, or the series themselves at full rank.
    fn signals_of<'a>(&'a self, series: &'a B::Array) -> &'a B::Array {
        self.components.as_ref().map_or(series, |pca| &pca.signals)
    }

    pub fn innovations(&mut self, backend: &B, series: &B::Array, out: &mut B::Array) {
        self.project(backend, series);
        let signals = self.signals_of(series);
        backend.filter(&self.taps, Direction::Forward, series, out);
        let earliest = self.lagged(self.signals(), self.lags[self.shared_lags - 1]);
        let [loadings, past] = self.by_shared_lag(earliest);
        let loading = Product::new(loadings, past, self.lagged(self.matrix, 0));
        backend.product(
            &loading.times(-1.0).keeping(1.0),
            &self.reversed_loadings,
            signals,
            out,
        );
    }

    /// The adjoint of [`Self::innovations`]. The `errors` must be 0 before the longest lag, and as many zeros
    /// must follow the last series: a shifted series then runs on into zeros.
    pub fn pull_back(&mut self, backend: &B, errors: &B::Array, out: &mut B::Array) {
        backend.filter(&self.taps, Direction::Adjoint, errors, out);
        let [loadings, later] = self.by_shared_lag(self.matrix.at(self.lags[0]));
        let loading = Product::new(loadings.transposed(), later, self.signals()).times(-1.0);
        let expanding = Product::packed(self.directions().transposed(), self.signals());
        let Some(pca) = &mut self.components else {
            return backend.product(&loading.keeping(1.0), &self.loadings, errors, out);
        };
        backend.product(&loading, &self.loadings, errors, &mut pca.signals);
        backend.product(&expanding.keeping(1.0), &pca.directions, &pca.signals, out);
    }

    /// `[1 + lags, series, series]`: the whitened innovation's matrix on the series now, and at each lag.
    pub fn filters(&self, backend: &B) -> B::Array {
        let (p, square) = (self.series(), self.square());
        let (mut filters, mut loaded) = (
            backend.zeros((1 + self.lags.len()) * p * p),
            backend.zeros(p * self.rank),
        );
        backend.scale(
            &Scaling::new(square, 0, [0; 3]),
            &self.one,
            &self.whitener,
            &mut filters,
        );
        for at in 0..self.lags.len() {
            let filter = square.at((1 + at) * p * p);
            let tapping = Scaling::by_column(filter, at * p)
                .reading(square)
                .adding(-1.0);
            backend.scale(&tapping, &self.taps.values, &self.whitener, &mut filters);
            let subtracting = |a, b| Product::new(a, b, filter).times(-1.0).keeping(1.0);
            match &self.components {
                _ if at >= self.shared_lags => {}
                None => backend.product(
                    &subtracting(square, self.loadings_at(at)),
                    &self.whitener,
                    &self.loadings,
                    &mut filters,
                ),
                Some(pca) => {
                    backend.product(
                        &Product::packed(square, self.loadings_at(at)),
                        &self.whitener,
                        &self.loadings,
                        &mut loaded,
                    );
                    let expanding = subtracting(Matrices::one(p, self.rank), self.directions());
                    backend.product(&expanding, &loaded, &pca.directions, &mut filters);
                }
            }
        }
        filters
    }

    /// One step towards the principal directions, which a Cholesky factor makes orthonormal.
    pub fn follow_components(&mut self, backend: &B, series: &B::Array) {
        let (directions, k) = (self.directions(), self.rank);
        let spreading = Product::packed(self.signals(), self.matrix.transposed())
            .times(1.0 / self.matrix.shape[2] as f64);
        self.project(backend, series);
        let Some(pca) = &mut self.components else {
            return;
        };
        // Keeping a little of the old directions preserves full rank where the series are collinear.
        backend.product(
            &spreading.keeping(1e-2),
            &pca.signals,
            series,
            &mut pca.directions,
        );
        let [mut gram, mut root, mut next] =
            [k * k, k * k, directions.len()].map(|len| backend.zeros(len));
        let mut diagonal_jitter = backend.filled(k * k, 1.0);
        backend.add_to_diagonals(&mut diagonal_jitter, [1, k], 100.0 * epsilon::<B::Real>());
        // The second pass corrects the rounding error of the first.
        for _ in 0..2 {
            backend.product(
                &Product::gram(directions, Matrices::one(k, k)),
                &pca.directions,
                &pca.directions,
                &mut gram,
            );
            backend.entrywise(Entrywise::Multiply, &mut gram, &[&diagonal_jitter], None);
            backend.solve(
                &pca.system,
                &gram,
                Outputs::inverses(&mut root, Inversion::Root),
            );
            backend.product(
                &Product::packed(Matrices::one(k, k), directions),
                &root,
                &pca.directions,
                &mut next,
            );
            std::mem::swap(&mut next, &mut pca.directions);
        }
    }

    /// `gains` are the roots of the times' weights, which sum to about 1.
    fn moments(&mut self, backend: &B, parts: &[B::Array], gains: &B::Array) -> Moments<B::Array> {
        let (p, lags, width) = (self.series(), self.lags.len(), self.shared_lags * self.rank);
        let mut sums = Moments {
            shared: backend.zeros(width * width),
            past_shared: backend.zeros(p * lags * width),
            now_shared: backend.zeros(p * width),
            past: backend.zeros(p * lags * lags),
            past_now: backend.zeros(p * lags),
        };
        for series in parts {
            self.project(backend, series);
            self.add_moments(backend, series, gains, &mut sums);
        }
        sums
    }

    fn add_moments(
        &self,
        backend: &B,
        series: &B::Array,
        gains: &B::Array,
        sums: &mut Moments<B::Array>,
    ) {
        let signals = self.signals_of(series);
        let ([_, p, len], lags, width) = (
            self.matrix.shape,
            self.lags.len(),
            self.shared_lags * self.rank,
        );
        let reach = self.lags[lags - 1];
        let stack_len = if B::READS_WAIT {
            GPU_STACK_LEN
        } else {
            CPU_STACK_LEN
        };
        let most = (stack_len / (p * lags).max(width)).max(256);
        let longest = (len - reach).div_ceil((len - reach).div_ceil(most));
        let [mut shared, mut past, mut now] =
            [width, p * lags, p].map(|rows| backend.zeros(rows * longest));
        for first in (reach..len).step_by(longest) {
            let span = longest.min(len - first);
            let weighing = |to: Matrices, whole: Matrices, lag: usize| {
                Scaling::by_column(to, first)
                    .reading(whole.columns(first - lag..first - lag + span))
            };
            backend.scale(
                &weighing(Matrices::one(p, span), self.matrix, 0),
                gains,
                series,
                &mut now,
            );
            for (at, &lag) in self.lags.iter().enumerate() {
                let to = Matrices::one(p, lags * span).columns(at * span..(at + 1) * span);
                backend.scale(&weighing(to, self.matrix, lag), gains, series, &mut past);
                if at < self.shared_lags {
                    let to = Matrices::one(self.rank, span).at(at * self.rank * span);
                    backend.scale(
                        &weighing(to, self.signals(), lag),
                        gains,
                        signals,
                        &mut shared,
                    );
                }
            }
            let adding = |a: Matrices, b: Matrices| Product::packed(a, b.transposed()).keeping(1.0);
            let (of_shared, of_past) = (Matrices::one(width, span), Matrices::batch(p, lags, span));
            backend.product(
                &adding(of_shared, of_shared).symmetric(),
                &shared,
                &shared,
                &mut sums.shared,
            );
            backend.product(
                &adding(Matrices::one(p * lags, span), of_shared),
                &past,
                &shared,
                &mut sums.past_shared,
            );
            backend.product(
                &adding(Matrices::one(p, span), of_shared),
                &now,
                &shared,
                &mut sums.now_shared,
            );
            backend.product(&adding(of_past, of_past), &past, &past, &mut sums.past);
            backend.product(
                &adding(of_past, Matrices::batch(p, 1, span)),
                &past,
                &now,
                &mut sums.past_now,
            );
        }
    }

    /// A ridge regression for each series. The signals are common to all, so they are eliminated once.
    fn regress(&mut self, backend: &B, mut sums: Moments<B::Array>, lambda: f64) {
        let (p, lags, width) = (self.series(), self.lags.len(), self.shared_lags * self.rank);
        let (square, least) = (Matrices::one(width, width), 200.0 * epsilon::<B::Real>());
        let [mut root, mut past, mut now] =
            [width, p * lags, p].map(|rows| backend.zeros(rows * width));
        backend.add_to_diagonals(&mut sums.shared, [1, width], lambda.max(least * p as f64));
        backend.solve(
            &self.systems[0],
            &sums.shared,
            Outputs::inverses(&mut root, Inversion::Root),
        );
        let whitening = |rows| Product::packed(Matrices::one(rows, width), square.transposed());
        backend.product(&whitening(p * lags), &sums.past_shared, &root, &mut past);
        backend.product(&whitening(p), &sums.now_shared, &root, &mut now);

        let (of_past, of_now) = (
            Matrices::batch(p, lags, width),
            Matrices::batch(p, 1, width),
        );
        let subtracting = |a, b| Product::packed(a, b).times(-1.0).keeping(1.0);
        backend.product(
            &subtracting(of_past, of_past.transposed()),
            &past,
            &past,
            &mut sums.past,
        );
        backend.product(
            &subtracting(of_past, of_now.transposed()),
            &past,
            &now,
            &mut sums.past_now,
        );
        backend.add_to_diagonals(&mut sums.past, [p, lags], (TAP_RIDGE * lambda).max(least));
        backend.solve(
            &self.systems[1],
            &sums.past,
            Outputs::solutions(&mut sums.past_now, 1),
        );

        backend.product(
            &subtracting(Matrices::batch(p, 1, lags), of_past),
            &sums.past_now,
            &past,
            &mut now,
        );
        backend.product(
            &Product::packed(Matrices::one(p, width), square),
            &now,
            &root,
            &mut self.loadings,
        );
        for at in 0..self.shared_lags {
            let mirrored = self.loadings_at(self.shared_lags - 1 - at);
            let copying = Scaling::new(mirrored, 0, [0; 3]).reading(self.loadings_at(at));
            backend.scale(
                &copying,
                &self.one,
                &self.loadings,
                &mut self.reversed_loadings,
            );
        }
        self.taps.values = backend.permute(sums.past_now, &[p, lags], &[1, 0]);
    }

    /// Lifts each variance to [`LEAST_VARIANCE`] of the mean square of its `errors`, which it overwrites.
    fn raise_variances(&self, backend: &B, errors: &mut B::Array, covariance: &mut B::Array) {
        let ([_, p, len], mut variances) = (self.matrix.shape, backend.zeros(self.series()));
        backend.entrywise(Entrywise::Power(2), errors, &[], None);
        let summing = Product::packed(self.matrix, Matrices::one(len, 1));
        let mut squares = backend.zeros(p);
        backend.product(
            &summing,
            errors,
            &backend.filled(len, LEAST_VARIANCE / len as f64),
            &mut squares,
        );
        let diagonal = self.square().diagonals();
        backend.restride(diagonal, covariance, Matrices::one(1, p), &mut variances);
        backend.entrywise(Entrywise::Larger, &mut squares, &[&variances], None);
        backend.restride(Matrices::one(1, p), &squares, diagonal, covariance);
    }

    /// The M step, from the sum of the moments of the `parts`: the series' mean, and a draw's departure from
    /// it. `gains` are as for [`Self::moments`].
    pub fn learn(
        &mut self,
        backend: &B,
        parts: &[B::Array],
        gains: &B::Array,
        lambda: f64,
        [errors, weighted]: &mut [B::Array; 2],
    ) {
        self.follow_components(backend, &parts[0]);
        let sums = self.moments(backend, parts, gains);
        self.regress(backend, sums, lambda);

        let (p, square) = (self.series(), self.square());
        let mut covariance = backend.zeros(p * p);
        // The mean comes last, and leaves its innovations for the floor.
        for series in parts.iter().rev() {
            self.innovations(backend, series, errors);
            backend.scale(&Scaling::by_column(self.matrix, 0), gains, errors, weighted);
            backend.product(
                &Product::gram(self.matrix, square).keeping(1.0),
                weighted,
                weighted,
                &mut covariance,
            );
        }
        backend.entrywise(Entrywise::Multiply, &mut covariance, &[&self.taper], None);
        self.raise_variances(backend, errors, &mut covariance);
        // A constant series has no noise, so this keeps the covariance invertible.
        backend.add_to_diagonals(&mut covariance, [1, p], 1e-7);
        let outputs = Outputs::inverses(&mut self.whitener, Inversion::Root);
        backend.solve(
            &self.systems[2],
            &covariance,
            outputs.with_log_determinants(&mut self.log_determinant),
        );
        backend.product(
            &Product::gram(square.transposed(), square),
            &self.whitener,
            &self.whitener,
            &mut self.precision,
        );
    }
}
