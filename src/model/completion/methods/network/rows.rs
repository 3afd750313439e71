//! Independent rows. A number is a score and ramps, a variable of two values an indicator, and each column has
//! an indicator of being hidden.

use std::ops::Range;

use ndarray::{Array1, Array2, ArrayView2, ArrayViewMut2, Ix1, Ix2, s};
use rand::RngExt;
use rand::rngs::ChaCha8Rng;

use super::masking::{Column, Listing, Masking};
use crate::backend::scramble;
use crate::data::Csr;
use crate::error::Result;
use crate::model::completion::Learned;
use crate::model::network::{InputLayout, knots, push_hats, softly_clipped};

/// Every variable is an input of all the others, so each gets few ramps.
const ROWS_FOR_A_RAMP: usize = 350;
const FEWEST_RAMPS: usize = 3;
const MOST_RAMPS: usize = 10;
/// An example hides one of a row's given columns, and this share of the others.
const HIDDEN: f32 = 0.2;
/// Each member is blind to one entry in so many, in up to `SCORED_ROWS` rows, and is scored on those.
const BLIND_TO_ONE_IN: usize = 12;
const SCORED_ROWS: usize = 2000;
/// Knots come from this many rows.
const SAMPLE_ROWS: usize = 20_000;

struct Encoding {
    knots: Vec<f64>,
    /// These two make an indicator 0 or 1 again.
    origin: f64,
    gain: f64,
}

impl Encoding {
    fn score(&self, value: f64) -> f64 {
        (value - self.origin) * self.gain
    }
}

pub(super) struct Rows {
    /// `[rows, variables]`.
    values: Array2<f64>,
    /// The labels come last.
    columns: Vec<Column>,
    encodings: Vec<Encoding>,
}

impl Rows {
    /// The `values` are `[variables, rows]`.
    pub fn new(values: ArrayView2<f64>, mut columns: Vec<Column>) -> Self {
        let encoding = |values: ndarray::ArrayView1<f64>| {
            let some = values.iter().step_by(values.len().div_ceil(SAMPLE_ROWS));
            let mut sorted = Vec::from_iter(some.copied().filter(|value| !value.is_nan()));
            sorted.sort_by(f64::total_cmp);
            let knots = if sorted.is_empty() {
                Vec::new()
            } else {
                knots(
                    &sorted,
                    (sorted.len() / ROWS_FOR_A_RAMP).clamp(FEWEST_RAMPS, MOST_RAMPS),
                )
            };
            sorted.dedup();
            match sorted[..] {
                [low, high] => Encoding {
                    knots,
                    origin: low,
                    gain: (high - low).recip(),
                },
                _ => Encoding {
                    knots,
                    origin: 0.0,
                    gain: 1.0,
                },
            }
        };
        let encodings = Vec::from_iter(values.rows().into_iter().map(encoding));
        // Under an offset that varies, an indicator is a number like any other.
        let are_indicators = |column: &Column| {
            column.is_label
                && encodings[column.variables.clone()]
                    .iter()
                    .all(|it| it.knots.is_empty())
        };
        let numbers = columns
            .iter()
            .rposition(|column| !are_indicators(column))
            .map_or(0, |last| last + 1);
        columns[..numbers]
            .iter_mut()
            .for_each(|column| column.is_label = false);
        Self {
            values: values.t().as_standard_layout().into_owned(),
            columns,
            encodings,
        }
    }

    /// New rows, under the encodings of an earlier fit.
    pub fn given(values: ArrayView2<f64>, learned: &Learned) -> Result<Self> {
        let (stored, mut knots) = (
            learned.get::<Ix2>("encodings")?,
            learned.get::<Ix1>("knots")?.into_iter().copied(),
        );
        if stored.dim() != (values.nrows(), 5) {
            return Err(Learned::mismatch());
        }
        let (mut columns, mut encodings) = (Vec::<Column>::new(), Vec::new());
        for (at, row) in stored.rows().into_iter().enumerate() {
            match columns.last_mut().filter(|_| row[3] == 0.0) {
                Some(column) => column.variables.end += 1,
                None => columns.push(Column {
                    variables: at..at + 1,
                    is_target: true,
                    is_label: row[4] > 0.0,
                }),
            }
            let knots = Vec::from_iter(knots.by_ref().take(row[0] as usize));
            if knots.len() == 1 || !knots.is_sorted_by(|a, b| a < b) {
                return Err(Learned::mismatch());
            }
            encodings.push(Encoding {
                knots,
                origin: row[1],
                gain: row[2],
            });
        }
        Ok(Self {
            values: values.t().as_standard_layout().into_owned(),
            columns,
            encodings,
        })
    }

    /// The columns of a `row` that are given, but for those that a `member` is blind to; and then those.
    fn split(&self, row: usize, member: Option<usize>, [shown, blind]: &mut [Vec<usize>; 2]) {
        let member =
            member.filter(|_| row.is_multiple_of(self.values.nrows().div_ceil(SCORED_ROWS)));
        let is_blind = |at: usize| {
            member.is_some_and(|member| {
                (scramble((row * self.columns.len() + at) as u32) as usize + member)
                    .is_multiple_of(BLIND_TO_ONE_IN)
            })
        };
        let values = self.row(row);
        shown.clear();
        blind.clear();
        for (at, column) in self
            .columns
            .iter()
            .enumerate()
            .filter(|column| !values[column.1.variables.start].is_nan())
        {
            if column.is_target && is_blind(at) {
                &mut *blind
            } else {
                &mut *shown
            }
            .push(at);
        }
    }

    fn row(&self, row: usize) -> &[f64] {
        self.values.row(row).to_slice().expect("it is in C order")
    }

    /// Appends a row's inputs in their order, from its `shown` columns, which rise.
    fn push_inputs(&self, row: usize, shown: &[usize], inputs: &mut Csr<f32>) {
        let (values, constant) = (
            self.row(row),
            inputs.width - 1 - self.encodings.len() - self.columns.len(),
        );
        let variables = || {
            shown
                .iter()
                .flat_map(|&column| self.columns[column].variables.clone())
                .filter(|&at| !values[at].is_nan())
        };
        let (mut passed, mut hats) = (0, 0);
        for at in variables() {
            hats += self.encodings[passed..at]
                .iter()
                .map(|encoding| encoding.knots.len())
                .sum::<usize>();
            passed = at;
            push_hats(&self.encodings[at].knots, values[at], hats, inputs);
        }
        inputs.push(constant, 1.0);
        for at in variables() {
            inputs.push(
                constant + 1 + at,
                softly_clipped(self.encodings[at].score(values[at])),
            );
        }
        let mut shown = shown.iter().peekable();
        for column in (0..self.columns.len()).filter(|column| shown.next_if_eq(&column).is_none()) {
            inputs.push(constant + 1 + values.len() + column, 1.0);
        }
        inputs.end_row();
    }

    /// Appends a row whose `scored` columns are its targets.
    fn push_example(&self, row: usize, shown: &[usize], scored: &[usize], out: &mut Listing) {
        let (first, values) = (out.values.len(), self.row(row));
        self.push_inputs(row, shown, &mut out.inputs);
        for list in [&mut out.values, &mut out.weights] {
            list.resize(first + values.len(), 0.0);
        }
        for column in scored.iter().map(|&at| &self.columns[at]) {
            for at in column.variables.clone().filter(|&at| !values[at].is_nan()) {
                out.values[first + at] = if column.is_label {
                    self.encodings[at].score(values[at])
                } else {
                    values[at]
                } as f32;
                out.weights[first + at] = if column.is_label {
                    f32::from(at == column.variables.start)
                } else {
                    1.0
                };
            }
        }
    }
}

impl Masking for Rows {
    fn shape(&self) -> [usize; 2] {
        [self.values.ncols(), self.values.nrows()]
    }

    fn layout(&self) -> (InputLayout, usize) {
        let mut sizes = Vec::from_iter(
            self.encodings
                .iter()
                .map(|encoding| encoding.knots.len())
                .filter(|&size| size > 0),
        );
        // Knots are quantiles, so their hats are about equally common.
        let mut means =
            Vec::from_iter(sizes.iter().flat_map(|&size| vec![1.0 / size as f64; size]));
        let (ramped, constant, others) = (
            sizes.len(),
            means.len(),
            1 + self.encodings.len() + self.columns.len(),
        );
        sizes.resize(ramped + others, 1);
        means.resize(constant + others, 0.0);
        (
            InputLayout {
                sizes,
                ramped,
                first_dropped: means.len(),
                means,
            },
            constant,
        )
    }

    fn label_starts(&self) -> Vec<usize> {
        let labels = self.columns.iter().filter(|column| column.is_label);
        labels
            .map(|column| column.variables.start)
            .chain([self.encodings.len()])
            .collect()
    }

    fn decode(&self, mut outputs: ArrayViewMut2<f64>) {
        for Column { variables, .. } in self.columns.iter().filter(|column| column.is_label) {
            for mut scores in outputs.slice_mut(s![.., variables.clone()]).rows_mut() {
                let top = scores.fold(0.0, |top: f64, &score| top.max(score));
                let total = scores.fold((-top).exp(), |total, score| total + (score - top).exp());
                for (score, encoding) in scores.iter_mut().zip(&self.encodings[variables.clone()]) {
                    *score = encoding.origin + (*score - top).exp() / total / encoding.gain;
                }
            }
        }
    }

    fn draw(&self, member: usize, count: usize, random: &mut ChaCha8Rng, out: &mut Listing) {
        let mut columns = Default::default();
        for _ in 0..count {
            let row = random.random_range(0..self.values.nrows());
            self.split(row, Some(member), &mut columns);
            let [shown, hidden] = &mut columns;
            let is_target = |at: &usize| self.columns[*at].is_target;
            // One column at least is hidden, or the example would teach nothing.
            let surely = shown.iter().copied().filter(is_target).nth(
                random.random_range(0..shown.iter().filter(|at| is_target(at)).count().max(1)),
            );
            hidden.clear();
            hidden.extend(shown.extract_if(.., |at| {
                Some(*at) == surely || (is_target(at) && random.random::<f32>() < HIDDEN)
            }));
            self.push_example(row, shown, hidden, out);
        }
    }

    fn hold_out(&self, member: usize, out: &mut Listing) {
        let mut columns = Default::default();
        for row in 0..self.values.nrows() {
            self.split(row, Some(member), &mut columns);
            if !columns[1].is_empty() {
                self.push_example(row, &columns[0], &columns[1], out);
            }
        }
    }

    fn list(&self, samples: Range<usize>, out: &mut Listing) {
        let mut columns = Default::default();
        for row in samples {
            self.split(row, None, &mut columns);
            self.push_inputs(row, &columns[0], &mut out.inputs);
            out.values.extend(
                self.row(row)
                    .iter()
                    .map(|&value| if value.is_nan() { 0.0 } else { value as f32 }),
            );
            out.weights
                .extend(self.row(row).iter().map(|value| f32::from(value.is_nan())));
        }
    }

    fn store(&self, learned: &mut Learned) {
        let row = |(at, encoding): (usize, &Encoding)| {
            let begun = self
                .columns
                .iter()
                .find(|column| column.variables.start == at);
            [
                encoding.knots.len() as f64,
                encoding.origin,
                encoding.gain,
                begun.is_some().into(),
                begun.is_some_and(|column| column.is_label).into(),
            ]
        };
        learned.put(
            "encodings",
            Array2::from(Vec::from_iter(self.encodings.iter().enumerate().map(row))),
        );
        learned.put(
            "knots",
            Array1::from_iter(
                self.encodings
                    .iter()
                    .flat_map(|encoding| encoding.knots.iter().copied()),
            ),
        );
    }
}
