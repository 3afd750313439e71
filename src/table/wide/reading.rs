//! Reads a wide table: the values and the kind of each column, and what tells its rows apart.

use rayon::prelude::*;

use super::evident::Indexing;
use super::input::{Field, Wide};
use super::layout::Search;
use super::remembered::Remembered;
use super::times::Times;
use super::values::{Screening, Values};
use super::{deduce, kinds};
use crate::data::{ColumnSchema, Kind, Layout, Schema};
use crate::error::{Error, Result};
use crate::text::strings::{folded, quoted};

/// How much of a schema is left to the data.
#[derive(Clone, Copy, Default)]
pub(crate) struct Inference<'a> {
    /// Whether layouts and first guesses are tried, and gaps are deduced. Settings that name a method
    /// or a mode rule that out, since they were meant for the evident layout.
    pub validates: bool,
    /// The schema of an earlier fit.
    pub recorded: Option<&'a Schema>,
    /// What a saved model has kept of its table. It goes with the schema.
    pub remembered: Option<&'a Remembered>,
    /// The row and the column of each reading that counts as a gap.
    pub faults: &'a [[usize; 2]],
    /// Whether every column of numbers is real, unless its kind is given.
    pub is_real: bool,
    /// Whether no number counts as a code or as wild.
    pub as_given: bool,
    /// Whether observations are replaced by fitted values, which need not be whole and mend wild ones.
    pub refits: bool,
    /// Whether each row stands alone, whatever the table says.
    pub by_row: bool,
    /// Whether one transform is to apply to every variable, which rules out indicators.
    pub has_transform: bool,
}

pub(super) struct Reading {
    pub columns: Vec<Values>,
    /// Its `modes` are still to be named.
    pub schema: Schema,
    pub indexing: Indexing,
    /// The kinds that were given or recorded.
    pub given_kinds: Vec<Option<Kind>>,
    /// Whether each column's gaps are to be filled, as far as its kind allows.
    pub is_wanted: Vec<bool>,
    /// The columns of numbers that the result has.
    pub numeric: Vec<usize>,
    /// Whether the order of the rows may inform their fills.
    pub is_ordered: bool,
    pub is_recorded: bool,
    /// Whether it is read for a saved model.
    pub is_remembered: bool,
    pub warnings: Vec<String>,
}

/// The columns that the user has spoken of.
struct Named {
    index: Vec<usize>,
    time: Vec<usize>,
    wanted: Option<Vec<usize>>,
    kinds: Vec<Option<Kind>>,
    /// Whether the time or the index is `none`.
    is_independent: bool,
}

impl Wide<'_> {
    /// Finds a column by its exact name, or else without regard to case and spacing.
    pub(crate) fn find(&self, name: &str) -> Result<usize> {
        let names = || self.fields.iter().map(Field::name);
        let found = names().position(|other| other == name);
        found
            .or_else(|| names().position(|other| folded(other) == folded(name)))
            .ok_or_else(|| {
                let some: Vec<String> = names().take(40).map(quoted).collect();
                Error::data(format!(
                    "the table has no column {}; it has {}",
                    quoted(name),
                    some.join(", ")
                ))
            })
    }

    pub(crate) fn name(&self, field: usize) -> &str {
        self.fields[field].name()
    }

    fn find_all(&self, names: &[String]) -> Result<Vec<usize>> {
        names.iter().map(|name| self.find(name)).collect()
    }

    fn named(&self) -> Result<Named> {
        let is_none = |names: &[String]| matches!(names, [name] if folded(name) == "none" && self.find(name).is_err());
        let unless_none = |names| {
            if is_none(names) {
                Ok(Vec::new())
            } else {
                self.find_all(names)
            }
        };
        let mut named = Named {
            index: unless_none(&self.index)?,
            time: unless_none(&self.time)?,
            wanted: self
                .wanted
                .as_deref()
                .map(|names| self.find_all(names))
                .transpose()?,
            kinds: vec![None; self.fields.len()],
            is_independent: is_none(&self.index) || is_none(&self.time),
        };
        for (name, kind) in &self.kinds {
            named.kinds[self.find(name)?] = Some(*kind);
        }
        for (at, kind) in named.kinds.iter().enumerate() {
            match kind {
                Some(Kind::Key) if !named.index.contains(&at) => named.index.push(at),
                Some(Kind::Time) if self.time.is_empty() => named.time.push(at),
                _ => {}
            }
        }
        let all = Vec::from_iter(
            named
                .index
                .iter()
                .chain(&named.time)
                .chain(named.wanted.iter().flatten()),
        );
        if let Some(twice) = (0..all.len()).find(|&at| all[..at].contains(&all[at])) {
            let name = quoted(self.name(*all[twice]));
            return Err(Error::data(format!(
                "column {name} is named twice among index, time and value"
            )));
        }
        Ok(named)
    }

    /// Whether the schema is of these columns, and agrees with all that was `named`.
    fn suits(&self, schema: &Schema, named: &Named) -> bool {
        let agrees = |given: &[usize], names: &[String], recorded: &[String]| {
            names.is_empty()
                || (given.len() == recorded.len()
                    && given
                        .iter()
                        .all(|&at| recorded.iter().any(|name| name == self.name(at))))
        };
        let is_same = |((column, field), kind): ((&ColumnSchema, &Field), &Option<Kind>)| {
            column.name == field.name() && kind.is_none_or(|kind| kind == column.kind)
        };
        schema.columns.len() == self.fields.len()
            && schema
                .columns
                .iter()
                .zip(&self.fields)
                .zip(&named.kinds)
                .all(is_same)
            && agrees(&named.index, &self.index, &schema.index)
            && agrees(&named.time, &self.time, &schema.time)
            && !(named.is_independent && schema.is_ordered)
    }

    fn recorded_indexing(&self, schema: &Schema, columns: &[Values]) -> Result<Indexing> {
        let rows = (0..columns[0].numbers.len()).map(|row| row as f64);
        let order = (schema.layout == Layout::RowOrder && self.fields.len() > 1)
            .then(|| Times::of_numbers(Vec::new(), rows.collect()));
        let times = self.named_times(&self.find_all(&schema.time)?, columns)?;
        Ok(Indexing {
            layout: schema.layout,
            ..Indexing::new(self.find_all(&schema.index)?, times.or(order))
        })
    }

    fn kind_of(&self, at: usize, columns: &[Values], named: &Named, inference: Inference) -> Kind {
        let (field, wants) = (
            &self.fields[at],
            named.wanted.iter().flatten().any(|&other| other == at),
        );
        match kinds::of(columns, at, field.name(), wants) {
            _ if field.name().is_empty() => Kind::Identifier,
            Kind::Category => Kind::Category,
            _ if columns[at].labels.is_none()
                && !matches!(field, Field::Moments(..))
                && (inference.is_real || inference.refits) =>
            {
                Kind::Real
            }
            _ if !wants && Times::are_in(field) => Kind::Time,
            kind => kind,
        }
    }

    pub(super) fn read(&self, inference: Inference) -> Result<Reading> {
        let rows = self.fields.first().map_or(0, Field::len);
        if rows == 0 || self.fields.iter().any(|field| field.len() != rows) {
            return Err(Error::data(
                "a table needs one column or more, with equally many rows, and at least one",
            ));
        }
        let (named, all) = (self.named()?, 0..self.fields.len());
        let recorded = inference
            .recorded
            .filter(|schema| self.suits(schema, &named));
        let is_as_given = |at: usize| {
            named.kinds[at].map_or(inference.as_given, |kind| kind == Kind::Real)
                || recorded.is_some_and(|schema| schema.columns[at].as_given)
        };
        let read = |at: usize| {
            let screening = match inference.refits {
                _ if is_as_given(at) || named.index.contains(&at) || named.time.contains(&at) => {
                    Screening::Nothing
                }
                true => Screening::Codes,
                false => Screening::CodesAndWild,
            };
            let kind = recorded.map(|schema| schema.columns[at].kind);
            match inference.remembered {
                Some(model) => Values::like(&self.fields[at], kind, &model.columns[at]),
                None => Values::of(&self.fields[at], kind.or(named.kinds[at]), screening),
            }
        };
        let mut columns = Vec::from_par_iter(all.clone().into_par_iter().map(read))
            .into_iter()
            .collect::<Result<Vec<_>>>()?;
        for at in all.clone().filter(|_| inference.remembered.is_none()) {
            if let Field::Numbers(_, given) = &self.fields[at]
                && columns
                    .iter()
                    .any(|by| deduce::code_is_data(&columns[at], given, by))
            {
                columns[at] = Values::of(&self.fields[at], None, Screening::Nothing)?;
            }
        }
        for faults in inference.faults.chunk_by(|a, b| a[1] == b[1]) {
            columns[faults[0][1]].blank(faults.iter().map(|fault| fault[0]));
        }
        let validates = recorded.map_or(inference.validates, |schema| schema.is_validated);
        let is_independent = named.is_independent || inference.by_row;
        let is_ordered = recorded.map_or(validates && !is_independent, |schema| schema.is_ordered);
        let given_kinds: Vec<_> = match recorded {
            Some(schema) => schema
                .columns
                .iter()
                .map(|column| Some(column.kind))
                .collect(),
            None => named.kinds.clone(),
        };
        let kind = |at: usize| {
            given_kinds[at].unwrap_or_else(|| self.kind_of(at, &columns, &named, inference))
        };
        let mut kinds: Vec<Kind> = all.clone().into_par_iter().map(kind).collect();
        if validates && !inference.by_row {
            deduce::fill(&mut columns, is_ordered);
        }

        let is_wanted = Vec::from_iter(all.clone().map(|at| {
            named
                .wanted
                .as_ref()
                .is_none_or(|wanted| wanted.contains(&at))
        }));
        let given = Indexing::new(
            named.index.clone(),
            self.named_times(&named.time, &columns)?,
        );
        let is_free = |&at: &usize| {
            !given.uses(at)
                && named.kinds[at].is_none_or(|kind| kind == Kind::Category)
                && (named.wanted.is_none() || !is_wanted[at])
        };
        let free = Vec::from_iter(all.clone().filter(is_free));
        let evident = match is_independent {
            true => given.clone(),
            false => self.evident(&given, &free, &columns)?,
        };
        let as_labels = [&evident.index[..], evident.time_fields()].concat();
        let mut indexing = match recorded {
            Some(schema) => self.recorded_indexing(schema, &columns)?,
            None if self.fields.len() == 1 && evident.layout == Layout::Rows && !is_independent => {
                Indexing {
                    layout: Layout::RowOrder,
                    ..evident
                }
            }
            None if is_ordered => {
                let measures = all.clone().filter(|&at| kinds[at].is_measure()).collect();
                let search = Search {
                    table: self,
                    columns: &columns,
                    measures,
                    free: &free,
                };
                search.best(&given, evident)
            }
            None => evident,
        };
        indexing.index.iter().for_each(|&at| kinds[at] = Kind::Key);
        indexing
            .time_fields()
            .iter()
            .for_each(|&at| kinds[at] = Kind::Time);

        // Labels are modelled only in rows.
        let has_numbers = all
            .clone()
            .any(|at| kinds[at].is_measure() && columns[at].known_count() > 0);
        if validates && !has_numbers && indexing.layout == Layout::Tensor && self.every.is_none() {
            indexing.layout = Layout::Ragged;
        }
        let is_modelled = |at: usize| {
            inference
                .remembered
                .is_some_and(|model| model.columns[at].encoding.width() > 0)
        };
        // A column that only validation makes a key stays among the numbers, unless rows are added.
        let is_numeric = |&at: &usize| {
            is_wanted[at]
                && !as_labels.contains(&at)
                && !(self.every.is_some() && indexing.uses(at))
                && columns[at].labels.is_none()
                && !matches!(self.fields[at], Field::Moments(..))
                && (self.is_matrix || columns[at].known_count() > 0 || is_modelled(at))
        };
        let numeric = all.clone().filter(is_numeric).collect();
        let names = |fields: &[usize]| fields.iter().map(|&at| self.name(at).to_owned()).collect();
        let column = |at: usize| ColumnSchema {
            as_given: is_as_given(at),
            ..ColumnSchema::new(self.name(at), kinds[at])
        };
        let schema = recorded.cloned().unwrap_or_else(|| Schema {
            columns: all.clone().map(column).collect(),
            time: names(indexing.time_fields()),
            index: names(&indexing.index),
            layout: indexing.layout,
            modes: Vec::new(),
            is_validated: validates,
            is_ordered,
        });
        let mut reading = Reading {
            columns,
            schema,
            indexing,
            given_kinds,
            is_wanted,
            numeric,
            is_ordered,
            is_recorded: recorded.is_some(),
            is_remembered: inference.remembered.is_some(),
            warnings: Vec::new(),
        };
        reading.warnings = self.warnings(&reading, is_independent, is_modelled);
        Ok(reading)
    }

    fn warnings(
        &self,
        reading: &Reading,
        is_independent: bool,
        is_modelled: impl Fn(usize) -> bool,
    ) -> Vec<String> {
        let (indexing, columns) = (&reading.indexing, &reading.columns);
        let mut warnings = indexing.warnings.clone();
        let repeated =
            (indexing.layout == Layout::Tensor).then(|| indexing.repeated_rows(columns).count());
        if let Some(repeated @ 1..) = repeated {
            warnings.push(format!("{repeated} rows have the index and time of an earlier one, and count as further readings of it"));
        }
        let is_stamped = |&at: &usize| {
            reading.schema.columns[at].kind == Kind::Time && columns[at].is_complete()
        };
        // Validation has looked at them already.
        let is_unused = indexing.layout == Layout::Rows && !reading.is_ordered && !is_independent;
        if let Some(at) = (0..columns.len())
            .find(is_stamped)
            .filter(|_| is_unused && warnings.is_empty())
        {
            let name = quoted(self.name(at));
            warnings.push(format!(
                "column {name} has timestamps; if the rows are a series, name it as the time"
            ));
        }
        for (at, (field, column)) in self.fields.iter().zip(columns).enumerate() {
            let (name, kind) = (quoted(field.name()), reading.schema.columns[at].kind);
            warnings.extend_from_slice(&column.warnings);
            if let (Field::Text(labels), Kind::Key | Kind::Category) = (field, kind) {
                warnings.extend(labels.warning());
            }
            if column.known_count() == 0
                && kind.is_measure()
                && reading.is_wanted[at]
                && !self.is_matrix
                && !is_modelled(at)
            {
                warnings.push(format!("column {name} has no values, and stays blank"));
            }
        }
        warnings
    }

    /// The names of the tensor's modes, for the settings that take one: the index, then time or else
    /// `rows` if there is no index, then `columns`. Under such a setting the layout is the evident one.
    ///
    /// # Errors
    /// If a column is not there, or the times or labels cannot be read.
    pub fn modes(&self) -> Result<Vec<String>> {
        let Reading {
            indexing,
            schema,
            columns,
            ..
        } = self.read(Inference::default())?;
        let fields = indexing.index.iter().chain(indexing.time_fields().first());
        let mut modes = Vec::from_iter(fields.map(|&field| self.name(field)));
        modes.extend(modes.is_empty().then_some("rows"));
        let is_variable = |(column, values): &(&ColumnSchema, &Values)| {
            column.kind.is_measure() && values.known_count() > 0
        };
        let variables = schema
            .columns
            .iter()
            .zip(&columns)
            .filter(is_variable)
            .count();
        modes.extend((modes.len() == 1 || variables > 1).then_some("columns"));
        Ok(modes.into_iter().map(String::from).collect())
    }
}
