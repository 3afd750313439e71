//! A table's rows as a network's inputs.
//!
//! A number becomes a score and ramps, and a label an indicator.
//! In order, the inputs are the hats, a constant, the scores that are seldom 0, the indicators, and the
//! other scores.

use rand::seq::IndexedRandom;
use serde::{Deserialize, Serialize};

use crate::data::{Csr, Real, Tasks, generator};
use crate::error::Result;
use crate::model::network::{InputLayout, knots, push_hats, softly_clipped};
use crate::text::labels::Factor;

/// Quantiles and means come from a sample of this many rows.
pub(super) const SAMPLE_ROWS: usize = 20_000;
/// The most ramps of one number, and of all together.
const MOST_RAMPS: usize = 40;
const ALL_RAMPS: usize = 2048;
/// A number has ramps only if this share of its values are not 0.
const LEAST_NONZERO: f64 = 0.05;
/// A wider table gives only its numbers that are most often not 0.
const MOST_NUMBERS: usize = 8192;
/// A column's commonest labels are inputs. The others differ only by their intercepts.
pub(super) const MOST_LABELS: usize = 128;
/// A task needs this many rows to be an input, since the layers would learn fewer by heart.
const ROWS_OF_A_TASK: usize = 30;

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Number {
    name: String,
    median: f64,
    /// The root mean square distance from the median, among the values that differ from it.
    spread: f64,
    /// They rise. There are none, or three or more.
    knots: Vec<f64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Indicators {
    name: String,
    is_task: bool,
    labels: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Inputs {
    /// Those whose 0 is no input come last.
    numbers: Vec<Number>,
    indicators: Vec<Indicators>,
    /// The mean of each hat and each indicator, by which it is centred. Other inputs have 0.
    pub means: Vec<f64>,
}

impl Number {
    /// `None` if it is constant over the `rows`, which are zero but for these.
    fn fit(name: &str, nonzeros: &[f64], rows: usize, ramps: usize) -> Option<Self> {
        let (mut values, mut median) = (nonzeros.to_vec(), 0.0);
        if ramps > 0 || 2 * values.len() >= rows {
            values.resize(rows, 0.0);
            values.sort_by(f64::total_cmp);
            median = values[rows / 2];
        }
        let distances = Vec::from_iter(
            values
                .iter()
                .map(|value| value - median)
                .filter(|&far| far != 0.0),
        );
        let spread =
            (distances.iter().map(|far| far * far).sum::<f64>() / distances.len() as f64).sqrt();
        (spread > 1e-13 * median.abs()).then(|| Self {
            name: name.into(),
            median,
            spread,
            knots: if ramps > 1 {
                knots(&values, ramps)
            } else {
                Vec::new()
            },
        })
    }

    fn ignores_zero(&self) -> bool {
        self.median == 0.0 && self.knots.is_empty()
    }

    fn score(&self, value: f64) -> f64 {
        softly_clipped((value - self.median) / self.spread)
    }
}

impl Indicators {
    fn fit(column: &Factor, rows: &[usize], is_task: bool) -> Option<Self> {
        let (counts, least) = (
            column.counts(rows),
            if is_task { ROWS_OF_A_TASK } else { 2 },
        );
        let mut levels = Vec::from_iter(
            (0..counts.len()).filter(|&level| (least..rows.len()).contains(&counts[level])),
        );
        levels.sort_by_key(|&level| std::cmp::Reverse(counts[level]));
        let labels = Vec::from_iter(
            levels
                .iter()
                .take(MOST_LABELS)
                .map(|&level| column.levels[level].clone()),
        );
        (!labels.is_empty()).then(|| Self {
            name: column.name.clone(),
            is_task,
            labels,
        })
    }
}

impl Inputs {
    pub fn fit(table: &Tasks, rows: &[usize]) -> Result<Self> {
        let sample = Vec::from_iter(rows.sample(&mut generator(0, 0), SAMPLE_ROWS).copied());
        let nonzeros = table.features.nonzeros(&sample);
        let mut columns = Vec::from_iter(0..nonzeros.len());
        columns.sort_by_key(|&column| std::cmp::Reverse(nonzeros[column].len()));
        columns.truncate(MOST_NUMBERS);
        columns.sort_unstable();
        let may_curve = |&column: &usize| {
            let values = &nonzeros[column];
            values.len() as f64 >= LEAST_NONZERO * sample.len() as f64
                && values.iter().any(|&value| value != values[0])
        };
        let ramps =
            MOST_RAMPS.min(ALL_RAMPS / columns.iter().copied().filter(may_curve).count().max(1));
        let number = |column: &usize| {
            let ramps = if may_curve(column) { ramps } else { 0 };
            Number::fit(
                &table.feature_names[*column],
                &nonzeros[*column],
                sample.len(),
                ramps,
            )
        };
        let mut numbers = Vec::from_iter(columns.iter().filter_map(number));
        numbers.sort_by_key(Number::ignores_zero);
        let categories = table
            .categories
            .iter()
            .filter_map(|column| Indicators::fit(column, rows, false));
        let tasks = table
            .tasks
            .iter()
            .filter_map(|column| Indicators::fit(column, rows, true));
        let mut inputs = Self {
            numbers,
            indicators: categories.chain(tasks).collect(),
            means: Vec::new(),
        };

        let (encoded, mut sums) = (
            inputs.encode::<f64>(table, &sample, true)?,
            vec![0.0; inputs.count()],
        );
        for (&input, value) in encoded.columns.iter().zip(&encoded.values) {
            sums[input as usize] += value / sample.len() as f64;
        }
        let indicators = inputs.first_dropped()..inputs.first_dropped() + inputs.indicator_count();
        // A number's hats sum to their height in every row.
        let mut means = Vec::new();
        for number in &inputs.numbers {
            let hats = &sums[means.len()..][..number.knots.len()];
            means.extend(hats.iter().map(|sum| sum / hats.iter().sum::<f64>()));
        }
        means.resize(sums.len(), 0.0);
        means[indicators.clone()].copy_from_slice(&sums[indicators]);
        inputs.means = means;
        Ok(inputs)
    }

    /// The constant input, which follows the hats.
    pub fn constant(&self) -> usize {
        self.numbers.iter().map(|number| number.knots.len()).sum()
    }

    /// The first indicator. The inputs from there on are mostly 0, and may be dropped in training.
    pub fn first_dropped(&self) -> usize {
        self.constant()
            + 1
            + self
                .numbers
                .partition_point(|number| !number.ignores_zero())
    }

    fn indicator_count(&self) -> usize {
        self.indicators
            .iter()
            .map(|column| column.labels.len())
            .sum()
    }

    pub fn count(&self) -> usize {
        self.constant() + 1 + self.numbers.len() + self.indicator_count()
    }

    /// Each number's name, and the input of its score.
    pub fn scores(&self) -> impl Iterator<Item = (&str, usize)> {
        let first = self.first_dropped();
        let inputs = (self.constant() + 1..first).chain(first + self.indicator_count()..);
        self.numbers
            .iter()
            .map(|number| number.name.as_str())
            .zip(inputs)
    }

    pub fn has_tasks(&self) -> bool {
        self.indicators.iter().any(|column| column.is_task)
    }

    pub fn layout(&self) -> InputLayout {
        let mut sizes = Vec::from_iter(
            self.numbers
                .iter()
                .map(|number| number.knots.len())
                .filter(|&size| size > 0),
        );
        let (ramped, first) = (sizes.len(), self.first_dropped());
        sizes.extend((self.constant()..first).map(|_| 1));
        sizes.extend(self.indicators.iter().map(|column| column.labels.len()));
        sizes.extend((first + self.indicator_count()..self.count()).map(|_| 1));
        InputLayout {
            sizes,
            ramped,
            means: self.means.clone(),
            first_dropped: first,
        }
    }

    /// The `rows`, and then an empty one that pads a batch. Unless it `knows_tasks`, each is as a new one.
    pub fn encode<T: Real>(
        &self,
        table: &Tasks,
        rows: &[usize],
        knows_tasks: bool,
    ) -> Result<Csr<T>> {
        let mut number_of = vec![None; table.features.ncols()];
        for (number, column) in table
            .locate(self.numbers.iter().map(|number| &number.name))?
            .into_iter()
            .enumerate()
        {
            number_of[column] = Some(number);
        }
        let place =
            |column: &Indicators| Ok(table.labelled(&column.name)?.places_in(&column.labels));
        let places = self
            .indicators
            .iter()
            .map(place)
            .collect::<Result<Vec<_>>>()?;
        let (dense, constant) = (
            self.numbers
                .partition_point(|number| !number.ignores_zero()),
            self.constant(),
        );
        let mut encoded = Csr::from_bands([rows.len(), self.count()], |band, out| {
            let (mut values, mut sparse) = (vec![0.0; dense], Vec::new());
            for &row in &rows[band] {
                values.fill(0.0);
                table
                    .features
                    .visit_row(row, |column, value| match number_of[column] {
                        Some(number) if number < dense => values[number] = value,
                        Some(number) => sparse.push((number, value)),
                        None => {}
                    });
                let mut first = 0;
                for (Number { knots, .. }, &value) in self.numbers.iter().zip(&values) {
                    push_hats(knots, value, first, out);
                    first += knots.len();
                }
                out.push(constant, 1.0);
                for ((number, &value), input) in
                    self.numbers.iter().zip(&values).zip(constant + 1..)
                {
                    out.push(input, number.score(value));
                }
                first += 1 + dense;
                for (column, place_of) in self.indicators.iter().zip(&places) {
                    if let Some(place) = place_of(row).filter(|_| knows_tasks || !column.is_task) {
                        out.push(first + place, 1.0);
                    }
                    first += column.labels.len();
                }
                for (number, value) in sparse.drain(..) {
                    out.push(first + number - dense, self.numbers[number].score(value));
                }
                out.end_row();
            }
        });
        encoded.end_row();
        Ok(encoded)
    }

    /// Whether the fields agree with one another. Those of a damaged file may not.
    pub fn is_consistent(&self) -> bool {
        let is_sound = |number: &Number| {
            number.spread > 0.0
                && number.knots.len() != 1
                && number.knots.is_sorted_by(|a, b| a < b)
        };
        self.means.len() == self.count()
            && self.numbers.iter().all(is_sound)
            && self.numbers.is_sorted_by_key(Number::ignores_zero)
    }
}
