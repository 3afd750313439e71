//! Series in time, which are hidden under shifted copies of their own gaps.
//!
//! A time's inputs are the calendar and, for each variable, the line across its gap, how near an observation
//! is, and its mean over the days around. The outputs correct that line.

use std::f64::consts::TAU;
use std::ops::Range;

use ndarray::{Array1, Array2, Ix1, s};
use rand::RngExt;
use rand::rngs::ChaCha8Rng;
use rand::seq::SliceRandom;

use super::masking::{Column, Listing, Masking};
use crate::data::{Axis, Role};
use crate::error::Result;
use crate::model::completion::Learned;
use crate::model::network::InputLayout;

/// Beside the copies, an epoch hides this share of the entries alone, and the next in runs of any length.
const HIDDEN: f64 = 0.05;
const IN_RUNS: f64 = 0.02;
/// An epoch draws from a window of at most so many times, which bounds its work on the host.
const WINDOW: usize = 1 << 15;
/// A mean reaches so many of the shortest period to each side, or else so many steps.
const PERIODS_AROUND: usize = 5;
const STEPS_AROUND: usize = 30;
/// The series must span this share of a period for that to be an input, since a network cannot carry a season on.
const SPANNED: f64 = 0.9;
/// A period is compared with so many frequencies on each side. Noise has this many times their power once in 1,000.
const FREQUENCIES_AROUND: usize = 6;
const STANDS_OUT: f64 = 9.0;
/// Sensors have spikes, which must not shake the layers.
const ERROR_LIMIT: f64 = 2.0;
const INPUTS_OF_A_VARIABLE: usize = 6;

/// What the observations around one entry say of it.
#[derive(Clone, Copy, Default)]
struct Around {
    line: f32,
    /// `1 / sqrt(1 + the steps to an observation)`.
    nearness: f32,
    mean: f32,
}

impl Around {
    /// The fill that the network corrects. It fades to the variable's mean deep in a gap.
    fn start(self) -> f32 {
        self.line * self.nearness.sqrt()
    }
}

/// Appends the surroundings of each of the `values`, in which NaN is not given.
fn surround(values: &[f32], reach: usize, out: &mut Vec<Around>) {
    let (first, mut last) = (out.len(), None);
    let near = |steps: usize| (1.0 + steps as f32).sqrt().recip();
    for at in (0..values.len()).filter(|&at| !values[at].is_nan()) {
        let (from, origin) = last.map_or((0, values[at]), |last: usize| (last + 1, values[last]));
        out.extend((from..at).map(|gap| Around {
            line: origin + (values[at] - origin) * (gap + 1 - from) as f32 / (at + 1 - from) as f32,
            nearness: near(last.map_or(at - gap, |last| (gap - last).min(at - gap))),
            mean: 0.0,
        }));
        out.push(Around {
            line: values[at],
            nearness: 1.0,
            mean: 0.0,
        });
        last = Some(at);
    }
    let beyond = |gap: usize| {
        last.map_or(Around::default(), |last| Around {
            line: values[last],
            nearness: near(gap - last),
            mean: 0.0,
        })
    };
    out.extend((out.len() - first..values.len()).map(beyond));
    let term = |at: Option<usize>| {
        at.and_then(|at| values.get(at))
            .filter(|value| !value.is_nan())
            .map_or([0.0; 2], |&value| [f64::from(value), 1.0])
    };
    let [mut sum, mut count] = [0.0; 2];
    for lead in 0..values.len() + reach {
        let [entering, leaving] = [Some(lead), lead.checked_sub(2 * reach + 1)].map(term);
        [sum, count] = [
            sum + entering[0] - leaving[0],
            count + entering[1] - leaving[1],
        ];
        if let Some(at) = lead.checked_sub(reach) {
            out[first + at].mean = (sum / (count + 1.0)) as f32;
        }
    }
}

/// Whether some variable has more power at this `period` than at the frequencies around it, or too few cycles to tell.
/// The network would use a period that is not there to tell the times apart, and learn them by heart.
fn may_recur(values: &Array2<f64>, (time, steps): (&Axis, usize), period: usize) -> bool {
    let (len, subjects) = (steps.min(WINDOW), values.ncols() / steps);
    if len < 2 * FREQUENCIES_AROUND * period {
        return true;
    }
    let waves = Array2::from_shape_fn((len, 2 * (2 * FREQUENCIES_AROUND + 1)), |(step, wave)| {
        let frequency =
            1.0 / period as f64 + ((wave / 2) as f64 - FREQUENCIES_AROUND as f64) / len as f64;
        (TAU * (frequency * time.place(step) as f64 + 0.25 * (wave % 2) as f64)).sin()
    });
    let powers = (0..subjects).map(|subject| {
        values
            .slice(s![.., subject * steps..subject * steps + len])
            .mapv(|value| if value.is_nan() { 0.0 } else { value })
            .dot(&waves)
            .pow2()
    });
    let powers = powers.reduce(|sum, more| sum + more).unwrap_or_default();
    powers.rows().into_iter().any(|powers| {
        let own = powers[2 * FREQUENCIES_AROUND] + powers[2 * FREQUENCIES_AROUND + 1];
        own > STANDS_OUT * (powers.sum() - own) / (2 * FREQUENCIES_AROUND) as f64
    })
}

pub(super) struct Series {
    /// `[variables, subjects * steps]`.
    values: Array2<f32>,
    columns: Vec<Column>,
    steps: usize,
    periods: Vec<usize>,
    /// `[steps, inputs]`: sines and cosines.
    calendar: Array2<f32>,
}

impl Series {
    pub fn new(
        values: Array2<f64>,
        columns: Vec<Column>,
        (time, steps): (&Axis, usize),
        learned: Option<&Learned>,
    ) -> Result<Self> {
        let span = (time.place(steps - 1) - time.place(0) + 1) as f64;
        let periods = match (learned, &time.role) {
            (Some(learned), _) => learned
                .get::<Ix1>("periods")?
                .iter()
                .map(|&period| period as usize)
                .collect(),
            (_, Role::Time { periods }) => {
                Vec::from_iter(periods.iter().copied().filter(|&period| {
                    span >= SPANNED * period as f64 && may_recur(&values, (time, steps), period)
                }))
            }
            _ => Vec::new(),
        };
        let longest = periods.last().map(|&period| [4, period]);
        let harmonics = periods
            .iter()
            .flat_map(|&period| [[1, period], [2, period]])
            .chain(longest);
        let harmonics =
            Vec::from_iter(harmonics.filter(|[harmonic, period]| 2 * harmonic < *period));
        let calendar = Array2::from_shape_fn((steps, 2 * harmonics.len()), |(step, input)| {
            let [harmonic, period] = harmonics[input / 2];
            let turns = harmonic as f64 * (time.place(step) % period) as f64 / period as f64;
            (TAU * (turns + 0.25 * (input % 2) as f64)).sin() as f32
        });
        Ok(Self {
            values: values.mapv(|value| value as f32),
            columns,
            steps,
            periods,
            calendar,
        })
    }

    fn reach(&self) -> usize {
        self.periods
            .first()
            .map_or(STEPS_AROUND, |period| period.saturating_mul(PERIODS_AROUND))
            .min(WINDOW)
    }

    /// The surroundings of the `shown` values, which begin at the sample `first`, in the same layout.
    fn surroundings(&self, shown: &Array2<f32>, first: usize) -> Array2<Around> {
        let mut all = Vec::with_capacity(shown.len());
        for values in shown.rows() {
            let values = values.to_slice().expect("it is in C order");
            let (head, rest) = values.split_at(values.len().min(self.steps - first % self.steps));
            [head]
                .into_iter()
                .chain(rest.chunks(self.steps))
                .for_each(|subject| surround(subject, self.reach().min(subject.len()), &mut all));
        }
        Array2::from_shape_vec(shown.dim(), all).expect("the shape is the array's")
    }

    /// Appends the inputs of a `sample`, which is at this place in `around`.
    fn push_inputs(&self, around: &Array2<Around>, at: usize, sample: usize, out: &mut Listing) {
        let (step, last) = (sample % self.steps, around.ncols() - 1);
        let [before, after] = [
            at.saturating_sub(usize::from(step > 0)),
            last.min(at + usize::from(step + 1 < self.steps)),
        ];
        let first = 1 + self.calendar.ncols();
        out.inputs
            .columns
            .extend(0..(first + INPUTS_OF_A_VARIABLE * around.nrows()) as u32);
        out.inputs.values.push(1.0);
        out.inputs.values.extend(self.calendar.row(step));
        for around in around.rows() {
            let (here, sure) = (around[at], |at: usize| {
                around[at].line * around[at].nearness
            });
            out.inputs.values.extend_from_slice(&[
                sure(at),
                sure(before),
                sure(after),
                here.start(),
                here.nearness - 0.7,
                here.mean,
            ]);
        }
        out.inputs.end_row();
    }

    /// The `window`'s values, less those under a shifted copy of the gaps and some others.
    fn masked(&self, window: Range<usize>, random: &mut ChaCha8Rng) -> Array2<f32> {
        let (samples, len) = (self.values.ncols(), window.len());
        let (mut shown, shift) = (
            self.values
                .slice(s![.., window])
                .as_standard_layout()
                .into_owned(),
            random.random_range(0..samples),
        );
        for Column { variables, .. } in self.columns.iter().filter(|column| column.is_target) {
            let model = self
                .values
                .row(variables.start)
                .to_slice()
                .expect("it is in C order");
            let mut is_hidden = Vec::from_iter(
                model[shift..]
                    .iter()
                    .chain(model)
                    .take(len)
                    .map(|value| value.is_nan()),
            );
            (0..(HIDDEN * len as f64).ceil() as usize)
                .for_each(|_| is_hidden[random.random_range(0..len)] = true);
            let mut left = IN_RUNS * len as f64;
            while left >= 1.0 {
                let (length, first) = (
                    (HIDDEN * self.steps as f64).max(1.0).powf(random.random()),
                    random.random_range(0..len),
                );
                is_hidden[first..len.min(first + length as usize)].fill(true);
                left -= length;
            }
            for mut values in shown.slice_mut(s![variables.clone(), ..]).rows_mut() {
                values
                    .iter_mut()
                    .zip(&is_hidden)
                    .filter(|entry| *entry.1)
                    .for_each(|(value, _)| *value = f32::NAN);
            }
        }
        shown
    }
}

impl Masking for Series {
    fn shape(&self) -> [usize; 2] {
        self.values.dim().into()
    }

    fn layout(&self) -> (InputLayout, usize) {
        let inputs = 1 + self.calendar.ncols() + INPUTS_OF_A_VARIABLE * self.values.nrows();
        (
            InputLayout {
                sizes: vec![1; inputs],
                ramped: 0,
                means: vec![0.0; inputs],
                first_dropped: inputs,
            },
            0,
        )
    }

    fn error_limit(&self) -> f64 {
        ERROR_LIMIT
    }

    fn draw(&self, _: usize, count: usize, random: &mut ChaCha8Rng, out: &mut Listing) {
        let ([variables, samples], len) = (self.shape(), self.values.ncols().min(WINDOW));
        // The ends of the series get their share of windows.
        let first = random
            .random_range(0..samples)
            .saturating_sub(len / 2)
            .min(samples - len);
        let shown = self.masked(first..first + len, random);
        let is_hidden = |variable: usize, at: usize| {
            shown[[variable, at]].is_nan() && !self.values[[variable, first + at]].is_nan()
        };
        let mut times = Vec::from_iter(
            (0..len).filter(|&at| (0..variables).any(|variable| is_hidden(variable, at))),
        );
        times.shuffle(random);
        times.truncate(count);
        times.sort_unstable();
        let around = self.surroundings(&shown, first);
        for at in times {
            self.push_inputs(&around, at, first + at, out);
            for variable in 0..variables {
                let correction =
                    self.values[[variable, first + at]] - around[[variable, at]].start();
                let is_hidden = is_hidden(variable, at);
                out.values.push(if is_hidden { correction } else { 0.0 });
                out.weights.push(is_hidden.into());
            }
        }
    }

    fn list(&self, samples: Range<usize>, out: &mut Listing) {
        // A gap that reaches further than this has faded to the mean.
        let (first, end) = (
            samples.start.saturating_sub(WINDOW),
            self.values.ncols().min(samples.end + WINDOW),
        );
        let shown = self
            .values
            .slice(s![.., first..end])
            .as_standard_layout()
            .into_owned();
        let around = self.surroundings(&shown, first);
        for sample in samples {
            self.push_inputs(&around, sample - first, sample, out);
            out.values.extend(
                around
                    .column(sample - first)
                    .iter()
                    .map(|around| around.start()),
            );
            out.weights.extend(
                self.values
                    .column(sample)
                    .iter()
                    .map(|value| f32::from(value.is_nan())),
            );
        }
    }

    fn store(&self, learned: &mut Learned) {
        learned.put(
            "periods",
            Array1::from_iter(self.periods.iter().map(|&period| period as f64)),
        );
    }
}
