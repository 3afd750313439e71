//! What a saved model keeps of its table, to read another of the same columns alike. It has no row.

use serde::{Deserialize, Serialize};

use super::imputed::Imputed;
use super::input::Wide;
use super::tensor::Arranged;
use super::variables::MOST_LABELS;
use crate::data::{Kind, Role, Schema};
use crate::error::{Error, Result};
use crate::table::Column;
use crate::table::every::{Every, YEAR};
use crate::text::strings::quoted;

const MONTH: f64 = YEAR / 12.0;

/// An even grid of times.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Clock {
    /// The time of index 0, and the step.
    origin: f64,
    step: f64,
    /// A count of steps after which all of the calendar's periods recur.
    cycle: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Remembered {
    pub columns: Vec<Imputed>,
    /// The labels of each mode of the index, if the model is of those series and no others.
    labels: Vec<Vec<String>>,
    clock: Option<Clock>,
    wanted: Option<Vec<String>>,
    every: Option<String>,
    max_gap: Option<String>,
}

impl Arranged {
    /// The `table` as independent rows. A column that groups them under many labels, as patients' names do, becomes an
    /// identifier, or a model would hold each group's means.
    pub fn without_groups<'a>(&self, table: &Wide<'a>) -> Wide<'a> {
        let (columns, mut rows) = (&self.schema().columns, table.independent());
        let groups = |at: usize| {
            columns
                .iter()
                .flat_map(|column| &column.first_guess)
                .any(|fill| fill.within.contains(&at))
        };
        for (at, column) in columns.iter().enumerate() {
            let is_group =
                column.kind == Kind::Key || (column.kind == Kind::Category && groups(at));
            if is_group && self.reading.columns[at].distinct.len() > MOST_LABELS {
                rows = rows.kind(&column.name, Kind::Identifier);
            }
        }
        rows
    }

    pub fn remembered(&self, table: &Wide, keeps_labels: bool) -> Remembered {
        let time = self.schema().index.len();
        let clock = |step: f64| {
            let (axis, origin) = (
                &self.seen.axes[time],
                self.seen.axes[time].coordinates.as_ref(),
            );
            let Role::Time { periods } = &axis.role else {
                return None;
            };
            let cycle = periods
                .iter()
                .try_fold(1, |cycle: usize, &period| cycle.checked_mul(period))?;
            // Months differ in length, so their step is the mean one.
            let in_months = |times: &Vec<f64>| {
                (times[times.len() - 1] - times[0]) / (times.len() - 1) as f64 / MONTH
            };
            let months = origin
                .map(in_months)
                .filter(|months| self.are_moments && (months / months.round() - 1.0).abs() < 0.01);
            Some(Clock {
                origin: origin.map_or(0.0, |times| times[0]),
                step: months.map_or(step, |months| months.round() * MONTH),
                cycle,
            })
        };
        Remembered {
            columns: self
                .imputed()
                .into_iter()
                .map(Imputed::without_rare_labels)
                .collect(),
            labels: self
                .seen
                .labels
                .iter()
                .take(if keeps_labels { time } else { 0 })
                .map(|mode| mode.1.clone())
                .collect(),
            clock: self.step.and_then(clock),
            wanted: table.wanted.clone(),
            every: table.every.clone(),
            max_gap: table.max_gap.clone(),
        }
    }
}

impl Remembered {
    /// The `table` with the schema's columns in their order, and the place that each has in it.
    pub fn align<'a>(&self, table: &Wide<'a>, schema: &Schema) -> Result<(Wide<'a>, Vec<usize>)> {
        if schema.columns.len() != self.columns.len()
            || !self.columns.iter().all(Imputed::is_consistent)
        {
            return Err(Error::Format(
                "the model file is damaged: its columns disagree".into(),
            ));
        }
        let mut places = Vec::new();
        for column in &schema.columns {
            // Names may repeat.
            let same = (0..table.fields.len())
                .find(|at| table.name(*at) == column.name && !places.contains(at));
            places.push(same.map_or_else(|| table.find(&column.name), Ok)?);
        }
        let field = |(&at, column): (&usize, &crate::ColumnSchema)| {
            table.fields[at].clone().named(&column.name)
        };
        let aligned = Wide {
            fields: places.iter().zip(&schema.columns).map(field).collect(),
            wanted: self.wanted.clone(),
            every: self.every.clone(),
            max_gap: self.max_gap.clone(),
            ..Wide::new()
        };
        Ok((aligned, places))
    }

    /// Whether the model is of its own series alone, which then share one clock.
    pub(super) fn keeps_labels(&self) -> bool {
        !self.labels.is_empty()
    }

    /// The step, which a few new rows may not show.
    pub(super) fn step(&self, are_moments: bool) -> Option<Every> {
        self.clock.map(|clock| Every {
            size: clock.step,
            span: are_moments.then(|| {
                jiff::Span::new()
                    .try_seconds(clock.step as i64)
                    .unwrap_or_default()
            }),
        })
    }

    /// A place on the fitted grid that has the same phases as this `time`.
    pub(super) fn place(&self, time: f64) -> Option<usize> {
        self.clock.map(
            |Clock {
                 origin,
                 step,
                 cycle,
             }| ((time - origin) / step).round().rem_euclid(cycle as f64) as usize,
        )
    }

    /// The fitted labels of a `mode` of the index, if they were kept, and each row's index among them.
    pub(super) fn labelled(
        &self,
        mode: usize,
        name: &str,
        (labels, of_rows): (Vec<String>, Vec<usize>),
    ) -> Result<(Vec<String>, Vec<usize>)> {
        let Some(known) = self.labels.get(mode) else {
            return Ok((labels, of_rows));
        };
        let spellings = Column::new(name, &labels).spellings;
        let places = spellings.places_in(known);
        let place = |&label: &usize| {
            places[spellings.rows[label] as usize].ok_or_else(|| {
                Error::data(format!(
                    "the model is of other series, and has no {} {}; fit it again with that one",
                    quoted(name),
                    quoted(&labels[label])
                ))
            })
        };
        Ok((
            known.clone(),
            of_rows.iter().map(place).collect::<Result<_>>()?,
        ))
    }
}

impl Wide<'_> {
    /// The same columns, with no time or index.
    pub(crate) fn independent(&self) -> Self {
        let mut rows = Self {
            time: Vec::new(),
            index: Vec::new(),
            every: None,
            max_gap: None,
            ..self.clone()
        };
        rows.kinds
            .retain(|kind| !matches!(kind.1, Kind::Key | Kind::Time));
        rows
    }
}
