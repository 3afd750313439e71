//! The variables that a table's columns are modelled as.

use rayon::prelude::*;

use super::groups::Groups;
use super::guess::Guessed;
use super::input::Wide;
use super::reading::{Inference, Reading};
use super::sources::Source;
use super::values::Values;
use super::{cumulative, kinds};
use crate::data::{Encoding, Kind, Layout, SimpleFill, Variable};
use crate::text::labels::spell_number;

/// A table gets at most this many indicators. Beside first guesses, which bring in the means of any
/// groups more cheaply, it gets half as many, and a column the second number.
const MOST_INDICATORS: usize = 200;
pub(super) const MOST_LABELS: usize = 32;
/// A label needs this many rows to get an indicator.
const FEWEST_ROWS: usize = 3;
/// Whole numbers keep to those seen if under this share were seen once, which is the chance of a new one (Good 1953).
const NOVEL: f64 = 0.02;
/// A wider table's first guesses get no variables of their own, which would double its width.
const MOST_COPIES: usize = 100;

/// A column, as the tensor has it.
pub(super) struct Modelled {
    pub encoding: Encoding,
    /// The index of its first variable.
    pub first: usize,
    /// Whether a simple fill gives its labels, and its variables only inform the others.
    pub is_voted: bool,
}

#[derive(Default)]
pub(super) struct Variables {
    pub columns: Vec<Modelled>,
    pub variables: Vec<Variable>,
    /// For each variable: its column, its value in each row, and any first guesses.
    pub fields: Vec<usize>,
    pub values: Vec<Vec<f64>>,
    pub guesses: Vec<Option<Vec<f64>>>,
}

impl Variables {
    fn push(
        &mut self,
        variable: Variable,
        field: usize,
        values: Vec<f64>,
        guesses: Option<Vec<f64>>,
    ) {
        self.variables.push(variable);
        self.fields.push(field);
        self.values.push(values);
        self.guesses.push(guesses);
    }
}

impl Reading {
    /// Whether the tensor is of rows by columns, in which the order of the rows means nothing.
    pub fn is_in_rows(&self) -> bool {
        match self.schema.layout {
            Layout::Ragged => self.schema.is_validated,
            layout => layout == Layout::Rows,
        }
    }

    /// Finds the angles and totals along the `series`, and the codes for classes.
    pub fn refine_kinds(&mut self, series: &Groups) {
        let (columns, in_rows) = (&self.columns, self.is_in_rows());
        let is_open = self.schema.is_validated && !self.is_recorded;
        self.schema
            .columns
            .par_iter_mut()
            .enumerate()
            .filter(|_| is_open)
            .for_each(|(at, schema)| {
                let column = &columns[at];
                match schema.kind {
                    Kind::Ordinal => {
                        schema.unordered = in_rows
                            && (kinds::has_hollow_middle(column)
                                || kinds::is_unordered(columns, at))
                    }
                    _ if self.given_kinds[at].is_some() || schema.as_given => {}
                    Kind::Real | Kind::Integer if kinds::is_angle(column, series) => {
                        schema.kind = Kind::Angle
                    }
                    Kind::Real | Kind::Integer
                        if !column.is_complete() && cumulative::is_total(column, series) =>
                    {
                        schema.kind = Kind::Cumulative
                    }
                    _ => {}
                }
            });
    }

    /// `indicators` are how many the table may still get.
    fn encoding(&self, at: usize, indicators: &mut usize, most_labels: usize) -> Encoding {
        let (column, schema) = (&self.columns[at], &self.schema.columns[at]);
        let one_of = || Encoding::OneOf(column.distinct.iter().map(|value| value.0).collect());
        let seen_once = column.distinct.iter().filter(|value| value.1 == 1).count();
        match schema.kind {
            Kind::Category | Kind::Key | Kind::Ordinal
                if schema.unordered || schema.kind != Kind::Ordinal =>
            {
                let mut common = column.distinct.clone();
                common.sort_by_key(|value| std::cmp::Reverse(value.1));
                common.retain(|value| value.1 >= FEWEST_ROWS || column.distinct.len() == 2);
                match indicators
                    .checked_sub(common.len())
                    .filter(|_| (2..=most_labels).contains(&common.len()))
                {
                    Some(left) => {
                        *indicators = left;
                        Encoding::Indicators(common.into_iter().map(|value| value.0).collect())
                    }
                    None if schema.kind == Kind::Ordinal => one_of(),
                    None => Encoding::Omitted(
                        Some(column.mode())
                            .filter(|mode| schema.kind == Kind::Category && !mode.is_nan()),
                    ),
                }
            }
            Kind::Time
                if self.is_in_rows() && column.labels.is_none() && self.indexing.uses(at) =>
            {
                Encoding::Real
            }
            Kind::Ordinal => one_of(),
            Kind::Integer if (seen_once as f64) < NOVEL * column.known_count() as f64 => one_of(),
            Kind::Integer => Encoding::Whole,
            Kind::Angle => Encoding::Angle {
                is_whole: column.is_whole(),
            },
            Kind::Real | Kind::Cumulative => Encoding::Real,
            _ => Encoding::Omitted(None),
        }
    }

    /// Columns with fewer labels get their indicators first.
    pub fn encodings(&self, inference: Inference, keeps_empty: bool) -> Vec<Encoding> {
        let (mut indicators, most_labels) = match self.schema.is_validated && !inference.by_row {
            _ if !self.is_in_rows() || inference.has_transform => (0, 0),
            true => (MOST_INDICATORS / 2, MOST_LABELS),
            false => (MOST_INDICATORS, MOST_INDICATORS),
        };
        let mut order = Vec::from_iter(0..self.columns.len());
        order.sort_by_key(|&at| self.columns[at].distinct.len());
        let mut encodings = vec![Encoding::Omitted(None); order.len()];
        for at in order
            .into_iter()
            .filter(|&at| keeps_empty || self.columns[at].known_count() > 0)
        {
            encodings[at] = self.encoding(at, &mut indicators, most_labels);
        }
        encodings
    }

    /// Chooses each column's first guess, unless it was recorded. `guessable` has the columns that may have one,
    /// and `others_complete` the other variables that have no gap.
    fn first_guesses(
        &mut self,
        guessable: &[Option<&[f64]>],
        sources: &[Source],
        others_complete: &[&[f64]],
    ) -> Vec<Option<Vec<f64>>> {
        let guessed: Vec<_> = guessable
            .par_iter()
            .map(|values| values.map(Guessed::new))
            .collect();
        let choose = |(at, column): (usize, &Option<Guessed>)| {
            let others = guessed.iter().enumerate().filter(|other| other.0 != at);
            let numbers = others.filter_map(|other| other.1.as_ref()?.complete());
            let complete = numbers
                .chain(others_complete.iter().copied())
                .take(MOST_INDICATORS / 2)
                .collect();
            let chosen = column
                .as_ref()?
                .choose(sources.iter().filter(|source| !source.uses(at)), complete);
            (!chosen.is_empty()).then_some(chosen)
        };
        if !self.is_recorded {
            let chosen: Vec<_> = guessed.par_iter().enumerate().map(choose).collect();
            let helps = |at: usize| {
                chosen[at].is_some() && self.is_wanted[at] && !self.columns[at].is_complete()
            };
            if (0..chosen.len()).any(helps) {
                for (column, chosen) in self.schema.columns.iter_mut().zip(chosen) {
                    column.first_guess = chosen.unwrap_or_default();
                }
            }
        }
        let combine = |(at, column): (usize, &Option<Guessed>)| {
            let (column, fills) = (column.as_ref()?, &self.schema.columns[at].first_guess);
            let term = |fill: &SimpleFill| {
                Some(column.term(&Source::new(self, &fill.within, fill.along)?, fill))
            };
            Some(column.combined(&Vec::from_iter(fills.iter().take(8).filter_map(term))))
        };
        let combined: Vec<_> = guessed.par_iter().enumerate().map(combine).collect();
        let predictor = |at: usize| {
            Some((
                at,
                guessed[at].as_ref()?.as_predictor(combined[at].as_ref()?),
            ))
        };
        let predictors =
            Vec::from_iter((0..guessable.len()).filter_map(predictor).take(MOST_LABELS));
        let finish = |(at, guess): (usize, Option<Vec<f64>>)| {
            let guess = guess.filter(|_| !self.schema.columns[at].first_guess.is_empty())?;
            let others = predictors.iter().filter(|other| other.0 != at);
            Some(guessed[at].as_ref()?.finish(
                guess,
                others.map(|other| &other.1[..]).collect(),
                at,
            ))
        };
        combined.into_par_iter().enumerate().map(finish).collect()
    }
}

pub(super) fn label(column: &Values, value: f64) -> String {
    match &column.labels {
        Some(labels) => labels[value as usize].clone(),
        None => spell_number(value),
    }
}

impl Wide<'_> {
    /// The numbers that are filled come first, then the other numbers, the guesses and the indicators.
    pub(super) fn variables(
        &self,
        reading: &mut Reading,
        inference: Inference,
        series: &Groups,
        sources: &[Source],
    ) -> Variables {
        let encodings = match inference.remembered {
            Some(model) => model
                .columns
                .iter()
                .map(|column| column.encoding.clone())
                .collect(),
            None => reading.encodings(inference, self.is_matrix || inference.by_row),
        };
        let encode = |(at, encoding): (usize, &Encoding)| -> Vec<Vec<f64>> {
            let numbers = &reading.columns[at].numbers;
            let variable = |variable| {
                numbers
                    .iter()
                    .map(|&value| encoding.variable(variable, value))
                    .collect()
            };
            match reading.schema.columns[at].kind {
                Kind::Cumulative if encoding.width() > 0 => {
                    vec![cumulative::rates(numbers, series)]
                }
                _ => (0..encoding.width()).map(variable).collect(),
            }
        };
        let mut values: Vec<_> = encodings.par_iter().enumerate().map(encode).collect();
        let is_label = |at: usize| matches!(encodings[at], Encoding::Indicators(_));
        let mut guesses = vec![None; values.len()];
        if reading.is_in_rows() && reading.schema.is_validated && !inference.by_row {
            let guessable_values = |at: usize| {
                let column = &reading.columns[at];
                let is_open = reading.schema.columns[at].kind.is_measure()
                    && !is_label(at)
                    && !column.is_determined
                    && column.distinct.len() > 1;
                matches!(&values[at][..], [only] if is_open && only.iter().any(|value| !value.is_nan())).then(|| &values[at][0][..])
            };
            let guessable = Vec::from_iter((0..values.len()).map(guessable_values));
            let others = (0..values.len())
                .filter(|&at| guessable[at].is_none())
                .flat_map(|at| &values[at]);
            let complete = others.filter(|values| !values.iter().any(|value| value.is_nan()));
            guesses = reading.first_guesses(
                &guessable,
                sources,
                &Vec::from_iter(complete.map(Vec::as_slice)),
            );
        }

        let mut found = Variables::default();
        for (at, encoding) in encodings.iter().enumerate() {
            // The guesses of other columns would give away the group of a held-out row.
            let mut fills = reading
                .schema
                .columns
                .iter()
                .flat_map(|column| &column.first_guess);
            let is_voted = matches!(encoding, Encoding::Omitted(Some(_)))
                || fills.any(|fill| fill.within.contains(&at));
            found.columns.push(Modelled {
                encoding: encoding.clone(),
                first: 0,
                is_voted,
            });
        }
        let is_auxiliary = Vec::from_iter((0..values.len()).map(|at| {
            let kind = reading.schema.columns[at].kind;
            !reading.is_wanted[at]
                || matches!(kind, Kind::Key | Kind::Time)
                || (found.columns[at].is_voted && !reading.columns[at].is_complete())
                || (is_label(at) && reading.columns[at].is_complete() && !inference.by_row)
        }));
        let mut order = Vec::from_iter(0..values.len());
        order.sort_by_key(|&at| (is_label(at), is_auxiliary[at]));
        let (numbers, labels) = order.split_at(order.partition_point(|&at| !is_label(at)));
        let mut add = |found: &mut Variables, at: usize| {
            found.columns[at].first = found.variables.len();
            let name = self.name(at);
            for (place, values) in std::mem::take(&mut values[at]).into_iter().enumerate() {
                let variable = Variable {
                    name: match &encodings[at] {
                        Encoding::Indicators(all) => {
                            format!("{name} = {}", label(&reading.columns[at], all[place + 1]))
                        }
                        Encoding::Angle { .. } => format!("{name} ({})", ["sine", "cosine"][place]),
                        _ if reading.schema.columns[at].kind == Kind::Cumulative => {
                            format!("{name} (increment)")
                        }
                        _ => name.into(),
                    },
                    is_auxiliary: is_auxiliary[at],
                    follows: place > 0,
                    category: is_label(at).then(|| name.into()),
                    guess_of: None,
                };
                found.push(variable, at, values, guesses[at].clone());
            }
        };
        numbers.iter().for_each(|&at| add(&mut found, at));
        // As a variable, a guess lets the model lean on it less where the rest of the row knows better.
        for &at in numbers.iter().filter(|_| numbers.len() <= MOST_COPIES) {
            if let Some(guess) = &guesses[at] {
                let variable = Variable {
                    name: format!("{} (first guess)", self.name(at)),
                    is_auxiliary: true,
                    guess_of: Some(found.columns[at].first),
                    ..Variable::default()
                };
                found.push(variable, at, guess.clone(), None);
            }
        }
        labels.iter().for_each(|&at| add(&mut found, at));
        found
    }
}
