//! From the completed variables to values that each column can have.

use std::cell::LazyCell;
use std::collections::{BTreeMap, HashMap};

use ndarray::{Array2, ArrayView2};

use super::input::{Field, Wide};
use super::spelling::Spelling;
use super::tensor::Arranged;
use super::variables::label;
use super::{cumulative, sources};
use crate::data::{Encoding, GapMap, Kind, Schema, generator};
use crate::table::column::FEW_VALUES;
use crate::text::strings::{listed, quoted};

/// A column with too many labels for indicators stays blank if more than this share of its fills would be wrong.
const HOPELESS: f64 = 0.8;
/// Validation holds out about this many of a long column's labels.
const USUAL_HELD_OUT: usize = 100;

/// The fill of a gap in a column of labels or times.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct FilledLabel {
    /// The row, which may be an added one.
    pub row: usize,
    /// The column, counted as it was added.
    pub column: usize,
    /// The label, as the table spells it.
    pub text: String,
    /// A row of the table that has this label. A time has none.
    pub like: Option<usize>,
}

/// A table's result. The arrays have a column for each of `columns`.
#[derive(Clone, Debug)]
pub(crate) struct Fills {
    pub columns: Vec<usize>,
    pub given: Array2<f64>,
    pub is_gap: Array2<bool>,
    /// The values, and their lower and upper bounds.
    pub layers: [Array2<f64>; 3],
    pub labels: Vec<FilledLabel>,
    /// The gaps of all columns that were filled, and those that were left.
    pub counts: [usize; 2],
    /// For each category, the share of its fills to expect wrong.
    pub wrong: BTreeMap<String, f64>,
    pub schema: Schema,
    pub warnings: Vec<String>,
}

/// What a fit found, with a row for each row and a column for each variable.
pub(crate) struct Fitted<'a> {
    /// The values, and their lower and upper bounds.
    pub layers: [ArrayView2<'a, f64>; 3],
    pub level: Option<f64>,
    /// Whether observations take fitted values too.
    pub refits: bool,
    /// For each column, the bounds that were given.
    pub bounds: Vec<[f64; 2]>,
    pub wrong: BTreeMap<String, f64>,
    /// The variables that a series which lacks them gains nothing in.
    pub unpredictable: &'a [usize],
    /// If the layers are a random completion, the seed of the labels that go with it.
    pub seed: Option<u64>,
}

impl Arranged {
    /// The column's three layers in the `rows` that the model fills.
    fn decoded(&self, at: usize, fitted: &Fitted, rows: &[usize]) -> [Vec<f64>; 3] {
        let (column, modelled) = (&self.reading.columns[at], &self.variables.columns[at]);
        let (encoding, first) = (&modelled.encoding, modelled.first);
        let mut layers = [(); 3].map(|()| column.numbers.clone());
        if encoding.width() == 0 {
            return layers;
        }
        if self.reading.schema.columns[at].kind == Kind::Cumulative {
            let rates = fitted.layers.map(|layer| layer.column(first).to_vec());
            let mut totals = cumulative::totals(
                column,
                &self.series,
                rates.each_ref().map(|rates| &rates[..]),
            );
            if column.is_whole() {
                totals
                    .iter_mut()
                    .flatten()
                    .for_each(|total| *total = total.round());
            }
            return totals;
        }
        for &row in rows {
            let [fills, low, high] = fitted.layers.map(|layer| {
                layer
                    .row(row)
                    .slice(ndarray::s![first..first + encoding.width()])
                    .to_vec()
            });
            layers[0][row] = encoding.decode(&fills);
            [layers[1][row], layers[2][row]] = match fitted.level {
                Some(level) => encoding.decode_interval(&fills, [&low, &high], level),
                None => [layers[0][row]; 2],
            };
        }
        layers
    }

    /// Replaces the model's labels by a simple fill's, if there is no model of them or it is wrong more often.
    fn vote(
        &self,
        at: usize,
        (rows, seed): (&[usize], Option<u64>),
        layers: &mut [Vec<f64>; 3],
        fills: &mut Fills,
    ) {
        let (column, modelled) = (&self.reading.columns[at], &self.variables.columns[at]);
        let schema = &mut fills.schema.columns[at];
        let is_voted = modelled.is_voted || schema.voted;
        let by_model = fills.wrong.get(&schema.name).filter(|_| !is_voted);
        if rows.is_empty() || (by_model.is_none() && !is_voted) {
            return;
        }
        let (mut votes, wrong) = sources::votes(&self.reading, &self.sources, at);
        if let Some(seed) = seed {
            votes = sources::drawn_like(&column.numbers, &votes, &mut generator(seed, at as u64));
        }
        // The vote must lead by a standard error of the model's share, which rests on few cells.
        let held_out = (column.known_count() / 4).clamp(1, USUAL_HELD_OUT) as f64;
        let leads = |by_model: &f64| wrong < by_model - (by_model / held_out).sqrt();
        let is_hopeless = modelled.encoding.width() == 0
            && seed.is_none()
            && wrong > HOPELESS
            && column.distinct.len() > FEW_VALUES;
        if by_model.is_none_or(leads) && !is_hopeless {
            schema.voted |= by_model.is_some();
            fills.wrong.insert(schema.name.clone(), wrong);
            for &row in rows {
                // A saved model knows a label, where a new table has none.
                layers[0][row] = if votes[row].is_nan() {
                    match modelled.encoding {
                        Encoding::Omitted(Some(label)) => label,
                        _ => f64::NAN,
                    }
                } else {
                    votes[row]
                };
                layers[1][row] = votes[row].min(layers[1][row]);
                layers[2][row] = votes[row].max(layers[2][row]);
            }
        }
    }

    /// The rows of the series that have no value of the column.
    fn lacking_rows(&self, at: usize) -> impl Iterator<Item = usize> {
        let lacks = move |rows: &&Vec<usize>| {
            rows.iter()
                .all(|&row| self.reading.columns[at].numbers[row].is_nan())
        };
        self.series.members.iter().filter(lacks).flatten().copied()
    }

    fn column_layers(&self, at: usize, fitted: &Fitted, fills: &mut Fills) -> [Vec<f64>; 3] {
        let (column, modelled, is_wanted) = (
            &self.reading.columns[at],
            &self.variables.columns[at],
            &self.is_wanted[at],
        );
        let kind = self.reading.schema.columns[at].kind;
        let is_refitted = |row: usize| {
            fitted.refits
                && kind.is_measure()
                && self.reading.is_wanted[at]
                && !column.is_gap[row]
                && !column.numbers[row].is_nan()
        };
        let is_open =
            |&row: &usize| (is_wanted[row] && column.numbers[row].is_nan()) || is_refitted(row);
        let is_filled = kind.is_measure() || kind == Kind::Category;
        let rows = Vec::from_iter((0..is_wanted.len()).filter(|row| is_filled && is_open(row)));
        let mut layers = self.decoded(at, fitted, &rows);
        self.vote(at, (&rows, fitted.seed), &mut layers, fills);

        let schema = &mut fills.schema.columns[at];
        let variables = modelled.first..modelled.first + modelled.encoding.width();
        schema.blank_if_lacking |=
            !schema.as_given && fitted.unpredictable.iter().any(|at| variables.contains(at));
        if schema.blank_if_lacking && GapMap::series_mode(&self.seen).is_some() {
            self.lacking_rows(at)
                .for_each(|row| layers.iter_mut().for_each(|layer| layer[row] = f64::NAN));
        }
        let [mut low, mut high] = fitted.bounds[at];
        if matches!(modelled.encoding, Encoding::Whole | Encoding::OneOf(_))
            && column.is_whole()
            && low.ceil() <= high.floor()
        {
            (low, high) = (low.ceil(), high.floor());
        }
        for layer in &mut layers {
            for (row, value) in layer.iter_mut().enumerate() {
                *value = match is_wanted[row] || is_refitted(row) {
                    true if kind.is_measure() => num_traits::clamp(*value, low, high),
                    true => *value,
                    false => column.given[row],
                };
            }
        }
        layers
    }

    /// Why some of a column's gaps were left, unless the user asked for that or has been told.
    fn reason_for_leaving(&self, at: usize, schema: &Schema) -> Option<&'static str> {
        let column = &schema.columns[at];
        Some(match column.kind {
            _ if column.name.is_empty() || self.reading.columns[at].known_count() == 0 => {
                return None;
            }
            Kind::Identifier => "identifiers cannot be guessed",
            Kind::Key | Kind::Time => "times and keys are not guessed",
            Kind::Category => "nothing predicts the labels",
            Kind::Cumulative => "a series has no total to start from",
            _ if column.blank_if_lacking => {
                "a series has no value to go by, and nothing predicts those better than the mean"
            }
            _ => return None,
        })
    }

    /// The fills of a column of labels or times, from its completed `values`.
    fn labels(&self, table: &Wide, at: usize, values: &[f64]) -> Vec<FilledLabel> {
        let column = &self.reading.columns[at];
        let gaps = (0..values.len()).filter(|&row| column.is_gap[row]);
        let filled = |row, text, like| FilledLabel {
            row,
            column: at,
            text,
            like,
        };
        let times = self.reading.indexing.times.as_ref();
        if let Some(times) =
            times.filter(|times| times.fields.first() == Some(&at) && times.units.is_empty())
        {
            let spelling = LazyCell::new(|| Spelling::of(&table.fields, times, 0));
            let near = |row: usize| (0..row).rfind(|&row| !column.is_gap[row]).unwrap_or(row);
            return gaps
                .map(|row| filled(row, spelling.spell(times.values[row], near(row)), None))
                .collect();
        }
        let known = (0..values.len()).rev().filter(|&row| !column.is_gap[row]);
        let examples = LazyCell::new(|| {
            HashMap::<_, _>::from_iter(known.map(|row| (values[row].to_bits(), row)))
        });
        let like = |row: usize| examples.get(&values[row].to_bits()).copied();
        let has_label =
            |&row: &usize| !values[row].is_nan() && !matches!(table.fields[at], Field::Moments(..));
        gaps.filter(has_label)
            .map(|row| filled(row, label(column, values[row]), like(row)))
            .collect()
    }

    pub fn fills(&self, table: &Wide, fitted: &Fitted) -> Fills {
        let (reading, rows) = (&self.reading, self.shape().0);
        let shape = (rows, reading.numeric.len());
        let mut reasons = BTreeMap::<_, (usize, Vec<String>)>::new();
        let mut fills = Fills {
            columns: reading.numeric.clone(),
            given: Array2::from_shape_fn(shape, |(row, at)| {
                reading.columns[reading.numeric[at]].given[row]
            }),
            is_gap: Array2::from_shape_fn(shape, |(row, at)| {
                reading.columns[reading.numeric[at]].is_gap[row]
            }),
            layers: [(); 3].map(|()| Array2::zeros(shape)),
            labels: Vec::new(),
            counts: [0; 2],
            wrong: fitted.wrong.clone(),
            schema: reading.schema.clone(),
            warnings: reading.warnings.clone(),
        };
        for (at, column) in reading
            .columns
            .iter()
            .enumerate()
            .filter(|column| reading.is_wanted[column.0])
        {
            let (layers, kind) = (
                self.column_layers(at, fitted, &mut fills),
                reading.schema.columns[at].kind,
            );
            let gaps = (0..rows).filter(|&row| column.is_gap[row]);
            let mut left = Vec::from_iter(gaps.clone());
            if let Ok(place) = reading.numeric.binary_search(&at) {
                for (all, layer) in fills.layers.iter_mut().zip(&layers) {
                    all.column_mut(place).assign(&ndarray::aview1(layer));
                }
                left.retain(|&row| layers[0][row].is_nan());
            } else {
                let labels = self.labels(table, at, &layers[0]);
                left.retain(|row| labels.binary_search_by_key(row, |label| label.row).is_err());
                fills.labels.extend(labels);
            }
            fills.counts[0] += gaps.clone().count() - left.len();
            fills.counts[1] += left.len();
            let in_file = gaps.filter(|&row| row < rows - self.added.len()).count();
            if kind == Kind::Category
                && !reading.is_remembered
                && left.is_empty()
                && 2 * in_file > rows - self.added.len()
            {
                let name = quoted(table.name(at));
                fills.warnings.push(format!("column {name} is mostly blank, and was filled; if a blank means none, give it the kind identifier"));
            }
            let in_table = |row: &&usize| {
                **row < rows - self.added.len()
                    && (self.is_wanted[at][**row] || kind == Kind::Identifier)
            };
            if let count @ 1.. = left.iter().filter(in_table).count()
                && let Some(reason) = self.reason_for_leaving(at, &fills.schema)
            {
                let (total, names) = reasons.entry(reason).or_default();
                *total += count;
                names.push(quoted(table.name(at)));
            }
        }
        for (reason, (count, names)) in reasons {
            let names = listed(&names);
            fills.warnings.push(format!(
                "{count} gaps in {names} stay blank, since {reason}"
            ));
        }
        fills
    }

    /// For each column of the result, what a robust fit took out of its variable.
    pub fn by_column(&self, outliers: ArrayView2<f64>) -> Array2<f64> {
        let numeric = &self.reading.numeric;
        Array2::from_shape_fn((outliers.nrows(), numeric.len()), |(row, at)| {
            match self.is_plain(numeric[at]) {
                true => outliers[[row, self.variables.columns[numeric[at]].first]],
                false => 0.0,
            }
        })
    }
}
