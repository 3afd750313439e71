//! One axis of time for all subjects, on which each follows the last after a padding.
//!
//! The padding has as many fixed steps as the longest lag, so that no lag reads another subject. Then
//! come as many unknown steps, which the model backcasts. The first few of those have a diffuse prior,
//! so that a series may begin at any level.

use super::settings::Size;
use crate::model::completion::CompletionParams;
use crate::model::completion::learned::Arrangement;

#[derive(Clone, Copy)]
pub(super) struct Timeline {
    reach: usize,
    noisy: usize,
    steps: usize,
    subjects: usize,
}

/// Some series on a timeline. Arrays are `[series, len]`.
pub(super) struct Start {
    /// The gaps are interpolated.
    pub values: Vec<f64>,
    pub is_unknown: Vec<bool>,
    /// For each time, the weight of its innovation, and 1 if the model is trained on it.
    pub weights: Vec<f64>,
    pub is_training: Vec<f64>,
}

impl Timeline {
    pub fn of(size: &Size) -> Self {
        Self {
            reach: size.reach(),
            noisy: size.shared_lags(),
            steps: size.steps,
            subjects: size.subjects,
        }
    }

    fn padding(&self) -> usize {
        2 * self.reach
    }

    fn stretch(&self) -> usize {
        self.padding() + self.steps
    }

    pub fn is_padding(&self, time: usize) -> bool {
        time % self.stretch() < self.padding()
    }

    pub fn len(&self) -> usize {
        self.subjects * self.stretch()
    }

    pub fn arrange(&self, params: &CompletionParams, shape: &[usize]) -> Arrangement {
        let modes = [(params.time_mode, 1), (params.subject_mode, self.stretch())];
        let along: Vec<_> = modes
            .into_iter()
            .filter_map(|(mode, step)| Some((mode?, step)))
            .collect();
        Arrangement::new(shape, &along, self.padding(), self.len())
    }

    /// Builds the first estimate from values that are NaN in the gaps.
    pub fn start(&self, values: &[f64]) -> Start {
        let steps = values
            .windows(2)
            .map(|pair| (pair[1] - pair[0]).powi(2))
            .filter(|step| !step.is_nan());
        let (count, sum) = steps.fold((1.0, 2.0), |(count, sum), step| (count + 1.0, sum + step));
        // The innovation variance is about half that of a difference. This weight scales it up to 1.
        let diffuse = (sum / count / 2.0).clamp(1e-4, 1.0);
        let by_step = |rule: &dyn Fn(usize) -> f64| {
            (0..self.len())
                .map(|time| rule(time % self.stretch()))
                .collect()
        };
        let mut start = Start {
            values: values.to_vec(),
            is_unknown: values.iter().map(|value| value.is_nan()).collect(),
            weights: by_step(&|step| match step {
                _ if step < self.reach => 0.0,
                _ if step < self.reach + self.noisy => diffuse,
                _ => 1.0,
            }),
            is_training: by_step(&|step| {
                f64::from(step >= self.padding() + self.reach.min(self.steps / 2))
            }),
        };
        for stretch in start.values.chunks_mut(self.stretch()) {
            let (padding, series) = stretch.split_at_mut(self.padding());
            interpolate(series);
            let first = &series[..self.reach.min(series.len())];
            padding.fill(first.iter().sum::<f64>() / first.len() as f64);
        }
        start
            .is_unknown
            .chunks_mut(self.stretch())
            .for_each(|stretch| stretch[..self.reach].fill(false));
        start
    }
}

/// Interpolates linearly across the gaps, and extends the ends as constants.
fn interpolate(values: &mut [f64]) {
    let mut last: Option<usize> = None;
    for at in 0..values.len() {
        let value = values[at];
        if !value.is_nan() {
            let (first, from) = last.map_or((0, value), |last| (last, values[last]));
            for (step, between) in values[first..at].iter_mut().enumerate() {
                *between = from + (value - from) * step as f64 / (at - first) as f64;
            }
            last = Some(at);
        }
    }
    let (first, value) = last.map_or((0, 0.0), |last| (last, values[last]));
    values[first..].fill(value);
}
