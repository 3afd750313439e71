//! The builder for tensor completion.

use std::sync::Arc;
use std::time::Instant;

use ndarray::{ArrayD, ArrayView, ArrayView2, Dimension};

use super::completed::{Completed, Misfit};
use super::control::{Control, control_setters, setters};
use super::{Factored, Predicted, Report};
use crate::backend::{Engine, Precision};
use crate::data::{Floats, Indexer, Observations, Real, Standardiser, Summary, spell};
use crate::error::{Error, Result};
use crate::model::completion::{
    Completing, CompletionParams, CompletionPath, CompletionRecipe, Extent, Penalty, Units,
    admit_dense,
};
use crate::select::completion::{choose, for_whole_tensor};

/// Fills in a tensor from some of its entries, by
///
/// `minimise 1/2 sum over observations (y - c - W[cell])^2 + lambda Omega(W)`
///
/// where `Omega` is a [`Penalty`] and `c` a [`Center`](crate::Center). The result is `c + W`. With `lambda` 0 it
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
    pub(super) params: CompletionParams,
    control: Control,
    denoise: bool,
    start: Option<Arc<ArrayD<f64>>>,
}

/// A finished solve, before its result is brought back to the data's units.
struct Solved<R> {
    result: R,
    standardiser: Standardiser,
    recipe: CompletionRecipe,
    report: Report<CompletionParams>,
}

impl Completion {
    /// Every setting left to validation.
    pub fn new() -> Self {
        Self::default()
    }

    setters! {
        /// Returns fitted values in observed cells too. By default they come back as given.
        denoise(denoise: bool) => denoise = denoise;
    }

    control_setters!();

    /// Starts from an earlier result of the same shape. The penalty `tucker` does not use it.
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
        admit_dense(&Engine::Cpu32, seen.shape(), 2, 0.0)?;
        let Solved {
            result,
            standardiser,
            recipe,
            mut report,
        } = self.solve(seen, |path| path.finish())?;

        let mut values: Vec<T> = result.values.into_vec();
        let units = Units::new(&recipe, Extent::of(&standardiser));
        let (lambda, robust) = (units.lambda(), units.mu());
        let misfit = Misfit::of(
            seen,
            &standardiser,
            |cell| values[cell].wide(),
            lambda,
            robust,
        );
        report.objective = units.objective(misfit.squares, result.penalty + misfit.sparse_penalty);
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

    /// Fits the penalty `tucker` without forming the dense tensor, so that the index space may be far
    /// larger than memory.
    ///
    /// # Errors
    /// As for [`Completion::fit`], and if another penalty is named.
    pub fn fit_factored(&self, seen: &Observations) -> Result<Factored> {
        if self
            .params
            .penalty
            .method()
            .is_some_and(|method| method.is_dense())
        {
            let allowed = format!("{} or auto for a factored model", Penalty::FACTORED);
            return Err(Error::argument("penalty", self.params.penalty, allowed));
        }
        let started = Instant::now();
        let factors =
            |path: Box<dyn CompletionPath>| path.factors().expect("the method is not dense");
        let Solved {
            result: model,
            standardiser,
            recipe,
            mut report,
        } = self
            .clone()
            .penalty(Penalty::FACTORED)
            .solve(seen, factors)?;
        let units = Units::new(&recipe, Extent::of(&standardiser));
        let cells = seen.list(Some).cells;
        let fitted = model.values_at(&cells);
        let misfit = Misfit::of(
            seen,
            &standardiser,
            |cell| fitted[cells.partition_point(|&other| other < cell)],
            units.lambda(),
            None,
        );
        report.objective = units.objective(misfit.squares, model.penalty());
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
    /// `auto` turns to the penalty `tucker`.
    ///
    /// # Errors
    /// As for [`Completion::fit`], and if an index is outside the shape.
    pub fn predict(&self, seen: &Observations, indices: ArrayView2<usize>) -> Result<Predicted> {
        let cells = Indexer::new(seen.shape()).cells(indices)?;
        let dense = match self.params.penalty.method() {
            Some(method) => method.is_dense(),
            None => self.params.fits_densely(&Engine::Cpu64, seen.shape()),
        };
        if !dense {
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
        conclude: impl Fn(Box<dyn CompletionPath>) -> Result<R>,
    ) -> Result<Solved<R>> {
        let (started, job) = (Instant::now(), self.control.job(Precision::F32)?);
        let summary = Summary::of(seen)?;
        self.params.check(seen)?;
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

        let whole = summary.count == seen.cell_count() && !seen.has_repeats();
        let given = for_whole_tensor(&self.params, seen.shape())
            .filter(|_| whole && (self.params.robust || !self.denoise))
            .unwrap_or(self.params.clone());
        let choice = choose(&job, seen, summary.count, &given)?;

        let (recipe, method) = (&choice.recipe, choice.recipe.method());
        let standardiser = Standardiser::fit(seen, recipe.params.preparation());
        let start = self.start.as_ref().map(|start| {
            let indexer = Indexer::new(seen.shape());
            let residual = |(cell, &value)| {
                Some(standardiser.forward(&indexer, cell, value))
                    .filter(|value| value.is_finite())
                    .unwrap_or(0.0)
            };
            Floats::F64(start.iter().enumerate().map(residual).collect())
        });
        let input = Completing {
            seen,
            standardiser: &standardiser,
            recipe,
            start: start.as_ref(),
        };
        method.check_feasible(&input)?;
        let units = Units::new(recipe, input.extent());
        let limits = self
            .control
            .limits(&job, method.stopping(recipe, seen.cell_count()));
        let work = method.work(recipe, seen.shape(), summary.count);
        let ((run, result), engine) = job.placer.run(work, |engine| {
            let mut path = input.open(engine)?;
            Ok((path.solve(units.lambda(), &limits)?, conclude(path)?))
        })?;

        let mut report =
            Report::new(&job, &engine, run, units.resolve(), started).with_evidence(&choice);
        report.warnings.splice(
            0..0,
            summary.warnings(seen, given.scale_by.is_some() || given.transform.is_some()),
        );
        Ok(Solved {
            result,
            standardiser,
            recipe: choice.recipe,
            report,
        })
    }
}
