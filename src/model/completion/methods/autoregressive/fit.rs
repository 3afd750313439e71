//! Sweeps each group of series until the fills settle, and reads or stores the result.

use ndarray::{Array1, Ix1};
use rand::rngs::ChaCha8Rng;

use super::group::{Group, MEAN};
use super::settings::Size;
use super::timeline::Timeline;
use crate::backend::{Backend, Slot};
use crate::data::{Sealed, convert, generator};
use crate::error::{Error, Result};
use crate::model::completion::Learned;
use crate::model::completion::learned::Learner;
use crate::model::completion::places::read_in_parts;
use crate::solver::{Limits, Run};

const LEAST_TOLERANCE: f64 = 1e-3;

pub(super) struct Smoother<B: Backend> {
    backend: B,
    groups: Vec<Group<B>>,
    series: usize,
    gaps: f64,
    lambda: f64,
    random: ChaCha8Rng,
    is_given: bool,
}

impl<B: Backend> Smoother<B> {
    pub fn new(backend: B, values: Vec<f64>, size: &Size, timeline: Timeline, lambda: f64) -> Self {
        let mut random = generator(0, 5);
        let group = |values| Group::new(&backend, values, size, timeline, &mut random);
        let (groups, gaps): (_, Vec<f64>) = values
            .chunks(size.group() * timeline.len())
            .map(group)
            .unzip();
        Self {
            backend,
            groups,
            series: size.series,
            gaps: gaps.iter().sum(),
            lambda,
            random,
            is_given: false,
        }
    }

    /// Takes an earlier fit's model, if there is one, and will not change it.
    pub fn given(mut self, learned: Option<&Learned>) -> Result<Self> {
        let Some(learned) = learned else {
            return Ok(self);
        };
        for (at, Group { gaps, .. }) in self.groups.iter_mut().enumerate() {
            for (name, array, len) in gaps.dynamics.parameters() {
                let values = learned.get::<Ix1>(&format!("{name}_{at}"))?;
                if values.len() != len {
                    return Err(Learned::mismatch());
                }
                *array = self.backend.upload_wide(values.to_vec());
            }
            gaps.multilevel.follow(&self.backend, &gaps.dynamics);
        }
        Ok(Self {
            is_given: true,
            ..self
        })
    }
}

impl<B: Backend> Learner for Smoother<B> {
    /// The residual is the change in the fills, in deviations.
    fn learn(&mut self, limits: &Limits) -> Result<(Run, f64)> {
        let tolerance = limits.stopping.tolerance.max(LEAST_TOLERANCE);
        let (backend, mut run) = (&self.backend, Run::new());
        let mut sums = backend.zeros(2 * self.groups.len());
        loop {
            for (index, group) in self.groups.iter_mut().enumerate() {
                if !self.is_given {
                    group.learn(
                        backend,
                        self.lambda,
                        if run.history.is_empty() { 1 } else { 2 },
                        None,
                    );
                }
                group.sweep(
                    backend,
                    Slot {
                        array: &mut sums,
                        index,
                    },
                );
            }
            let determinants = self
                .groups
                .iter()
                .map(|group| &group.gaps.dynamics.log_determinant);
            let read =
                backend.read(&[&sums].into_iter().chain(determinants).collect::<Vec<_>>())?;
            let squares: f64 = read[0]
                .iter()
                .skip(1)
                .step_by(2)
                .map(|sum| sum.wide())
                .sum();
            let entropy: f64 = read[1..].iter().map(|log| log[0].wide() / 2.0).sum();
            let change = (squares / self.gaps.max(1.0)).sqrt();
            if !change.is_finite() {
                return Err(Error::Numerical(
                    "the autoregression overflowed; raise lambda".into(),
                ));
            }
            if run.record(limits, change, change).is_break() {
                for group in &mut self.groups {
                    group.solve_mean(backend, tolerance)?;
                }
                return Ok((run, entropy / self.series as f64));
            }
        }
    }

    fn means(&mut self) -> Result<Vec<f64>> {
        let means = self
            .groups
            .iter()
            .map(|group| self.backend.read_wide(&group.parts[MEAN]));
        Ok(means.collect::<Result<Vec<_>>>()?.concat())
    }

    fn means_at(&mut self, places: &[usize]) -> Result<Vec<f64>> {
        let len = self.groups[0].gaps.dynamics.matrix.len();
        read_in_parts(
            places,
            |place| (place / len, place % len),
            |group, within| {
                self.backend
                    .read_at(&self.groups[group].parts[MEAN], within)
                    .map(convert)
            },
        )
    }

    fn variances(&mut self) -> Result<Vec<f64>> {
        let variances = self
            .groups
            .iter_mut()
            .map(|group| group.variances(&self.backend, &mut self.random));
        Ok(variances.collect::<Result<Vec<_>>>()?.concat())
    }

    fn store(&mut self, learned: &mut Learned) -> Result<()> {
        for (at, group) in self.groups.iter_mut().enumerate() {
            for (name, array, _) in group.gaps.dynamics.parameters() {
                learned.put(
                    &format!("{name}_{at}"),
                    Array1::from(self.backend.read_wide(array)?),
                );
            }
        }
        Ok(())
    }

    fn departure(&mut self, key: u64) -> Result<Option<Vec<f64>>> {
        let mut random = generator(key, 5);
        let each = self
            .groups
            .iter_mut()
            .map(|group| group.departure(&self.backend, self.lambda, &mut random));
        Ok(Some(each.collect::<Result<Vec<_>>>()?.concat()))
    }
}
