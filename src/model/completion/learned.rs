//! What the methods that learn a covariance share: the tensor as standardised variables, and their path.

use super::moment::{Moment, restored, standardised};
use super::{Completing, CompletionPath, Estimate, Learned};
use crate::data::{Floats, Indexer, Moments};
use crate::error::Result;
use crate::solver::{Limits, Run};

/// Where each cell lies in a matrix of `[variables, samples]`.
pub(super) struct Arrangement {
    indexer: Indexer,
    pub variables: usize,
    pub samples: usize,
    first: usize,
    /// For each mode, the step in the matrix from one index to the next.
    steps: Vec<usize>,
}

impl Arrangement {
    /// `along` has the modes that count samples, each with its step. The others count variables.
    pub fn new(shape: &[usize], along: &[(usize, usize)], first: usize, samples: usize) -> Self {
        let (mut steps, mut variables) = (vec![0; shape.len()], 1);
        for mode in (0..shape.len()).rev() {
            steps[mode] = match along.iter().find(|(other, _)| *other == mode) {
                Some(&(_, step)) => step,
                None => {
                    variables *= shape[mode];
                    variables / shape[mode] * samples
                }
            };
        }
        Self {
            indexer: Indexer::new(shape),
            variables,
            samples,
            first,
            steps,
        }
    }

    fn place(&self, cell: usize) -> usize {
        let steps = self.indexer.indices(cell).zip(&self.steps);
        steps.fold(self.first, |place, (index, step)| place + index * step)
    }

    /// Calls `visit` with the place of every cell, in order.
    fn each_place(&self, mut visit: impl FnMut(usize)) {
        let (&len, &step) =
            (self.indexer.shape.last().zip(self.steps.last())).expect("there are modes");
        for cell in (0..self.indexer.shape.iter().product()).step_by(len) {
            let first = self.place(cell);
            (0..len).for_each(|index| visit(first + index * step));
        }
    }
}

/// A model of standardised variables. Its arrays are `[variables, samples]`.
pub(super) trait Learner: Send {
    /// Returns the run, and the negative log-likelihood per observation.
    fn learn(&mut self, limits: &Limits) -> Result<(Run, f64)>;
    fn means(&mut self) -> Result<Vec<f64>>;
    /// Reads the means at these places only.
    fn means_at(&mut self, places: &[usize]) -> Result<Vec<f64>>;
    /// There are none if the model has no variances.
    fn variances(&mut self) -> Result<Vec<f64>> {
        Ok(Vec::new())
    }
    /// Puts its parameters in `learned`.
    fn store(&mut self, learned: &mut Learned) -> Result<()>;
    /// A random departure from the means, if the model has a posterior. Each `key` gives another.
    fn departure(&mut self, _key: u64) -> Result<Option<Vec<f64>>> {
        Ok(None)
    }
}

struct LearnedPath {
    arrangement: Arrangement,
    moments: Vec<Moment>,
    learner: Box<dyn Learner>,
    objective: f64,
}

/// `learner` is given the variables, with NaN where nothing was observed.
pub(super) fn open(
    input: &Completing,
    arrangement: Arrangement,
    learner: impl FnOnce(Vec<f64>) -> Result<Box<dyn Learner>>,
) -> Result<Box<dyn CompletionPath>> {
    let mut cells = input.standardiser.dense::<f64>(input.seen).0.into_iter();
    let mut values = vec![f64::NAN; arrangement.variables * arrangement.samples];
    arrangement.each_place(|place| values[place] = cells.next().unwrap_or(f64::NAN));
    drop(cells);
    let measure = |values: &[f64]| {
        let moments = Moments::from_iter(values.iter().copied().filter(|value| !value.is_nan()));
        // Fewer than two observations cannot show that a variable is constant.
        [
            moments.mean(),
            if moments.count() < 2.0 {
                1.0
            } else {
                moments.deviation()
            },
        ]
    };
    let moments = match input.learned {
        Some(learned) => learned.moments(arrangement.variables)?,
        None => values.chunks(arrangement.samples).map(measure).collect(),
    };
    for (values, &moment) in values.chunks_mut(arrangement.samples).zip(&moments) {
        values
            .iter_mut()
            .for_each(|value| *value = standardised(*value, moment));
    }
    Ok(Box::new(LearnedPath {
        moments,
        learner: learner(values)?,
        arrangement,
        objective: 0.0,
    }))
}

impl LearnedPath {
    fn rescale(&self, values: &mut [f64], rule: impl Fn(f64, Moment) -> f64) {
        for (values, &moment) in values
            .chunks_mut(self.arrangement.samples)
            .zip(&self.moments)
        {
            values
                .iter_mut()
                .for_each(|value| *value = rule(*value, moment));
        }
    }

    fn by_cell(&self, values: &[f64]) -> Vec<f64> {
        let mut cells = Vec::with_capacity(values.len());
        self.arrangement
            .each_place(|place| cells.push(values[place]));
        cells
    }
}

impl CompletionPath for LearnedPath {
    fn solve(&mut self, _: f64, limits: &Limits) -> Result<Run> {
        let (run, objective) = self.learner.learn(limits)?;
        self.objective = objective;
        Ok(run)
    }

    fn values_at(&mut self, cells: &[usize]) -> Result<Vec<f64>> {
        let places: Vec<usize> = cells
            .iter()
            .map(|&cell| self.arrangement.place(cell))
            .collect();
        let restore = |(value, place): (f64, &usize)| {
            restored(value, self.moments[place / self.arrangement.samples])
        };
        Ok(self
            .learner
            .means_at(&places)?
            .into_iter()
            .zip(&places)
            .map(restore)
            .collect())
    }

    fn deviations(&mut self) -> Result<Vec<f64>> {
        let mut variances = self.learner.variances()?;
        if variances.is_empty() {
            return Ok(variances);
        }
        self.rescale(&mut variances, |variance, [_, deviation]| {
            variance.max(0.0).sqrt() * deviation
        });
        Ok(self.by_cell(&variances))
    }

    fn learned(&mut self) -> Result<Option<Learned>> {
        let mut learned = Learned::of_moments(&self.moments);
        self.learner.store(&mut learned)?;
        Ok(Some(learned))
    }

    fn departure(&mut self, key: u64) -> Result<Option<Vec<f64>>> {
        Ok(self.learner.departure(key)?.map(|mut values| {
            self.rescale(&mut values, |value, [_, deviation]| value * deviation);
            self.by_cell(&values)
        }))
    }

    fn finish(mut self: Box<Self>) -> Result<Estimate> {
        let mut means = self.learner.means()?;
        self.rescale(&mut means, restored);
        Ok(Estimate {
            values: Floats::F64(self.by_cell(&means)),
            penalty: self.objective,
            ranks: Vec::new(),
        })
    }
}
