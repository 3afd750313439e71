//! The builder for tensor completion.

use std::sync::Arc;
use std::time::Instant;

use ndarray::{ArrayD, ArrayView, ArrayView2, Dimension};

use super::completed::{Completed, Misfit};
use super::control::{Control, control_setters, setters};
use super::{Factored, Predicted, Report};
use crate::backend::{Engine, Precision};
use crate::data::{
    Center, Floats, Indexer, Observations, Real, Standardiser, Summary, Transform, spell,
};
use crate::error::{Error, Result};
use crate::model::completion::{self, CompletionParams, Path, Penalty, Recipe, Units};
use crate::select::completion::{Choice, choose};

const TOLERANCE: f64 = 3e-3;
/// For tensors so small that iterations cost nothing, and for exact fits of low rank.
const TIGHT_TOLERANCE: f64 = 1e-4;
const SMALL_TENSOR: usize = 50_000;
/// This brings an exact `trace` fit within 1e-4 of its optimum on real clips, and the completed
/// values of `gradient` settle long before its multipliers do.
const LOOSE_TOLERANCE: f64 = 5e-3;
const MAX_ITERATIONS: usize = 1000;

/// Fills in a tensor from some of its entries, by
///
/// `minimise 1/2 sum over observations (y - c - W[cell])^2 + lambda Omega(W)`
///
/// where `Omega` is a [`Penalty`] and `c` a [`Center`]. The result is `c + W`. With `lambda` 0 it
/// minimises `Omega` and matches the observations.
///
/// Every setting left out, the penalty included, is chosen by validation on held-out observations.
/// Arithmetic is in f32 by default. Builder methods never fail: the fit checks them.
///
/// ```
/// use modefold::ndarray::Array3;
/// use modefold::{Center, Completion, Penalty};
///
/// let mut tensor = Array3::from_shape_fn((3, 3, 3), |(i, j, k)| ((i + 1) * (j + 1) * (k + 1)) as f32);
/// tensor[[0, 1, 2]] = f32::NAN;
/// let exact = Completion::new().penalty(Penalty::Trace).lambda(0.0).center(Center::None);
/// let filled = exact.fit(tensor.view())?;
/// assert!((filled.array()[[0, 1, 2]] - 6.0).abs() < 0.05);
/// # Ok::<(), modefold::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Completion {
    params: CompletionParams,
    control: Control,
    denoise: bool,
    start: Option<Arc<ArrayD<f64>>>,
}

/// A finished solve, before its result is brought back to the data's units.
struct Solved<R> {
    result: R,
    standardiser: Standardiser,
    units: Units,
    lambda: f64,
    report: Report<CompletionParams>,
}

impl Completion {
    /// Every setting left to validation.
    pub fn new() -> Self {
        Self::default()
    }

    setters! {
        /// Replaces all model settings, for example by those in an earlier fit's report.
        params(params: CompletionParams) => params = params;
        /// The penalty. The default is [`Penalty::Auto`].
        penalty(penalty: Penalty) => params.penalty = penalty;
        /// The penalty's weight. Zero asks for an exact fit.
        lambda(lambda: f64) => params.lambda = Some(lambda);
        /// The radius of [`Penalty::Envelope`], in the data's units.
        alpha(alpha: f64) => params.alpha = Some(alpha);
        /// The share of each mode that [`Penalty::Truncated`] spares.
        theta(theta: f64) => params.theta = Some(theta);
        /// The core's shape for [`Penalty::Tucker`].
        ranks(ranks: &[usize]) => params.ranks = Some(ranks.to_vec());
        /// Adds a sparse term for observations that are grossly wrong, and so denoises. With
        /// nothing missing, `Auto` then means `Trace`, which parts background from foreground.
        robust(robust: bool) => params.robust = robust;
        /// The weight of the sparse term, relative to lambda.
        mu(mu: f64) => params.mu = Some(mu);
        /// The offset. It is the mean for a named penalty, and validated under `Auto`.
        center(center: Center) => params.center = Some(center);
        /// The ridge on the effects of [`Center::Effects`].
        shrinkage(shrinkage: f64) => params.shrinkage = Some(shrinkage);
        /// Weights of the unfoldings, in place of `1 / N`.
        mode_weights(weights: &[f64]) => params.mode_weights = Some(weights.to_vec());
        /// The two modes of a slice, for [`Penalty::Tubal`] and [`Penalty::Gradient`].
        slice_modes(modes: [usize; 2]) => params.slice_modes = Some(modes);
        /// The modes that [`Penalty::Gradient`] takes differences along.
        ordered_modes(modes: &[usize]) => params.ordered_modes = Some(modes.to_vec());
        /// Standardises each slice of a mode, for slices in different units.
        scale_by(mode: usize) => params.scale_by = Some(mode);
        /// Fits on another scale.
        transform(transform: Transform) => params.transform = Some(transform);
        /// Clips the result after solving.
        bounds(bounds: [f64; 2]) => params.bounds = Some(bounds);
        /// Returns fitted values in observed cells too. By default they come back as given.
        denoise(denoise: bool) => denoise = denoise;
    }

    control_setters!();

    /// Starts from an earlier result of the same shape. [`Penalty::Tucker`] does not use it.
    pub fn warm_start<T: Real>(mut self, earlier: &Completed<T>) -> Self {
        self.start = Some(Arc::new(earlier.array().mapv(T::wide)));
        self
    }

    /// Fills in the NaN entries of an array.
    ///
    /// # Errors
    /// If a setting is out of range, nothing is observed, an observation is infinite, the job is too
    /// large for the machine, or a GPU that was asked for fails.
    pub fn fit<T: Real, D: Dimension>(&self, values: ArrayView<T, D>) -> Result<Completed<T>> {
        self.fit_observations(&Observations::from_array(values))
    }

    /// Fills in a masked array or a list of cells.
    ///
    /// # Errors
    /// As for [`Completion::fit`].
    pub fn fit_observations<T: Real>(&self, seen: &Observations) -> Result<Completed<T>> {
        let started = Instant::now();
        seen.check_shape()?;
        // Even a factored fit ends as a dense array here, so refuse before validating.
        completion::admit(
            &Engine::Cpu32,
            seen.shape(),
            &Recipe::new(&self.params, Penalty::Tucker),
        )?;
        let Solved {
            result,
            standardiser,
            units,
            lambda,
            mut report,
        } = self.solve(seen, |path| path.finish())?;

        let mut values: Vec<T> = result.estimate.into_vec();
        let robust = self.params.robust.then_some(units.mu);
        let misfit = Misfit::of(
            seen,
            &standardiser,
            |cell| values[cell].wide(),
            lambda,
            robust,
        );
        report.objective = units.objective(
            lambda,
            misfit.squares,
            result.penalty + misfit.sparse_penalty,
        );
        report.ranks = result.ranks;
        let given = (!self.denoise && robust.is_none()).then_some(seen);
        standardiser.restore_all(&mut values, self.params.range(), given);

        let array = |values| {
            ArrayD::from_shape_vec(seen.shape(), values).expect("the shape is the array's")
        };
        let outliers = robust.map(|_| {
            let mut outliers = vec![T::zero(); values.len()];
            misfit
                .outliers
                .iter()
                .for_each(|&(cell, outlier)| outliers[cell] = T::of(outlier));
            array(outliers)
        });
        report.seconds = started.elapsed().as_secs_f64();
        Ok(Completed {
            array: array(values),
            outliers,
            report,
        })
    }

    /// Fits [`Penalty::Tucker`] without forming the dense tensor, so that the index space may be far
    /// larger than memory.
    ///
    /// # Errors
    /// As for [`Completion::fit`], and if another penalty is named.
    pub fn fit_factored(&self, seen: &Observations) -> Result<Factored> {
        if !matches!(self.params.penalty, Penalty::Auto | Penalty::Tucker) {
            return Err(Error::argument(
                "penalty",
                self.params.penalty,
                "tucker or auto for a factored model",
            ));
        }
        let started = Instant::now();
        let solved = self
            .clone()
            .penalty(Penalty::Tucker)
            .solve(seen, |path| path.factors().expect("the penalty is Tucker"))?;
        let Solved {
            result: model,
            standardiser,
            units,
            lambda,
            mut report,
        } = solved;
        let cells = seen.list(Some).cells;
        let fitted = model.values_at(&cells);
        let misfit = Misfit::of(
            seen,
            &standardiser,
            |cell| fitted[cells.partition_point(|&other| other < cell)],
            lambda,
            None,
        );
        report.objective = units.objective(lambda, misfit.squares, model.penalty());
        report.ranks = model.core.shape().to_vec();
        report.seconds = started.elapsed().as_secs_f64();
        Ok(Factored {
            model,
            standardiser,
            labels: seen.labels.clone(),
            report,
        })
    }

    /// The fitted values at the rows of `indices`. Where the dense tensor would not fit in memory,
    /// `Auto` turns to [`Penalty::Tucker`].
    ///
    /// # Errors
    /// As for [`Completion::fit`], and if an index is outside the shape.
    pub fn predict(&self, seen: &Observations, indices: ArrayView2<usize>) -> Result<Predicted> {
        let cells = Indexer::new(seen.shape()).cells(indices)?;
        let too_large = || {
            completion::admit(
                &Engine::Cpu64,
                seen.shape(),
                &Recipe::new(&self.params, Penalty::Trace),
            )
            .is_err()
        };
        if self.params.penalty == Penalty::Tucker
            || (self.params.penalty == Penalty::Auto && too_large())
        {
            let factored = self.fit_factored(seen)?;
            return Ok(Predicted {
                values: factored.predict(indices)?,
                report: factored.report,
            });
        }
        let Completed { array, report, .. } =
            self.clone().denoise(true).fit_observations::<f64>(seen)?;
        let values = array.into_raw_vec_and_offset().0;
        Ok(Predicted {
            values: cells.iter().map(|&cell| values[cell]).collect(),
            report,
        })
    }

    /// Checks, chooses what was left out, solves, and has `conclude` take the result off the backend.
    fn solve<R>(
        &self,
        seen: &Observations,
        conclude: impl Fn(Box<dyn Path>) -> Result<R>,
    ) -> Result<Solved<R>> {
        let (started, job) = (Instant::now(), self.control.job(Precision::F32)?);
        let summary = Summary::of(seen)?;
        self.params.check(seen)?;
        Recipe::new(&self.params, Penalty::Auto)
            .preparation()
            .check(seen)?;
        if let Some(start) = self
            .start
            .as_ref()
            .filter(|start| start.shape() != seen.shape())
        {
            return Err(Error::argument(
                "warm start",
                format!("of shape {}", spell(start.shape())),
                format!("of the data's, {}", spell(seen.shape())),
            ));
        }

        let mut given = self.params.clone();
        let whole = summary.count == seen.cell_count() && !seen.has_repeats();
        if whole
            && given.penalty == Penalty::Auto
            && given.admits(Penalty::Trace).is_ok()
            && (given.robust || !self.denoise)
        {
            // There is nothing to predict, so validation has nothing to say.
            (given.penalty, given.lambda) = (Penalty::Trace, given.lambda.or(Some(0.0)));
            given.mu = given.mu.or(given
                .robust
                .then(|| Units::background_mu(&given, seen.shape())));
        }
        let Choice {
            recipe,
            candidates,
            expected_error,
        } = choose(&job, seen, summary.count, &given)?;

        let standardiser = Standardiser::fit(seen, recipe.preparation());
        let units = Units::new(&recipe, &standardiser);
        let lambda = units.lambda(recipe.lambda);
        let start = self.start.as_ref().map(|start| {
            let indexer = Indexer::new(seen.shape());
            let residual = |(cell, &value)| {
                Some(standardiser.forward(&indexer, cell, value))
                    .filter(|value| value.is_finite())
                    .unwrap_or(0.0)
            };
            Floats::F64(start.iter().enumerate().map(residual).collect())
        });
        let limits = self.control.limits(
            &job,
            default_tolerances(&recipe, seen.cell_count()),
            MAX_ITERATIONS,
        );
        let ((run, result), engine) =
            job.placer
                .run(recipe.work(seen.shape(), summary.count), |engine| {
                    let mut path =
                        completion::open(engine, seen, &standardiser, &recipe, start.as_ref())?;
                    Ok((path.solve(lambda, &limits)?, conclude(path)?))
                })?;

        let mut report = Report::new(&job, &engine, run, units.resolve(&recipe), started);
        report.warnings.splice(
            0..0,
            summary.warnings(seen, given.scale_by.is_some() || given.transform.is_some()),
        );
        (report.validation, report.expected_error) = (candidates, expected_error);
        Ok(Solved {
            result,
            standardiser,
            units,
            lambda,
            report,
        })
    }
}

/// The default tolerance, and the one for an estimate of low rank.
fn default_tolerances(recipe: &Recipe, cells: usize) -> [f64; 2] {
    let exact = recipe.lambda.is_zero() && !recipe.params.robust;
    match recipe.params.penalty {
        Penalty::Tucker => [TOLERANCE; 2],
        Penalty::Truncated => [TOLERANCE / 3.0; 2],
        _ if cells <= SMALL_TENSOR => [TIGHT_TOLERANCE; 2],
        Penalty::Gradient => [LOOSE_TOLERANCE; 2],
        Penalty::Trace if exact => [LOOSE_TOLERANCE, TIGHT_TOLERANCE],
        Penalty::Tubal if exact => [TOLERANCE, TIGHT_TOLERANCE],
        _ => [TOLERANCE; 2],
    }
}
