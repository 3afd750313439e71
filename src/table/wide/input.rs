//! A wide table as its user describes it, and the rows that may be added to it.

use crate::data::Kind;
use crate::table::Column;
use crate::text::labels::spell_number;

/// A table with a column for each variable: the input of
/// [`Completion::fit_table`](crate::Completion::fit_table). Columns are added from left to right.
///
/// What is not named here is inferred, as a [`Schema`](crate::Schema): each column's [`Kind`], the
/// columns of [`time`](Self::time), and the [`index`](Self::index) that tells series apart.
///
/// ```
/// use modefold::Completion;
/// use modefold::table::{Column, Wide};
///
/// let days = (1..=28).map(|day| format!("2024-02-{day:02}"));
/// let level = (1..=28).map(|day| if day == 10 { f64::NAN } else { f64::from(day) });
/// let table = Wide::new().text(Column::new("day", days)).numbers("level", level);
/// let filled = Completion::new().fit_table(&table)?;
/// assert!((filled.values()[[9, 0]] - 10.0).abs() < 0.1);
/// # Ok::<(), modefold::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Wide<'a> {
    pub(super) fields: Vec<Field<'a>>,
    pub(super) time: Vec<String>,
    pub(super) kinds: Vec<(String, Kind)>,
    pub(super) index: Vec<String>,
    pub(super) wanted: Option<Vec<String>>,
    pub(super) every: Option<String>,
    pub(super) max_gap: Option<String>,
    /// Whether a named penalty leaves the columns unscaled, as it does a matrix's.
    pub(crate) is_matrix: bool,
}

#[derive(Clone, Debug)]
pub(super) enum Field<'a> {
    Numbers(String, Vec<f64>),
    Moments(String, Vec<f64>),
    Text(Column<'a>),
}

impl Field<'_> {
    pub fn name(&self) -> &str {
        match self {
            Self::Numbers(name, _) | Self::Moments(name, _) => name,
            Self::Text(column) => &column.name,
        }
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Numbers(_, values) | Self::Moments(_, values) => values.len(),
            Self::Text(column) => column.spellings.rows.len(),
        }
    }

    pub fn named(mut self, name: &str) -> Self {
        let (Self::Numbers(own, _) | Self::Moments(own, _) | Self::Text(Column { name: own, .. })) =
            &mut self;
        *own = name.into();
        self
    }

    /// Calls `work` with the field as a column of labels.
    pub fn with_labels<R>(&self, work: impl FnOnce(&Column) -> R) -> R {
        match self {
            Self::Text(column) => work(column),
            Self::Numbers(name, values) | Self::Moments(name, values) => {
                work(&Column::new(name, values.iter().copied().map(spell_number)))
            }
        }
    }
}

impl<'a> Wide<'a> {
    /// Makes an empty table. Builder methods never fail: the fit checks them.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a column to be filled, in which NaN is missing.
    pub fn numbers(mut self, name: &str, values: impl IntoIterator<Item = f64>) -> Self {
        self.fields
            .push(Field::Numbers(name.into(), values.into_iter().collect()));
        self
    }

    /// Adds a column of labels or timestamps, in which a blank is missing.
    pub fn text(mut self, column: Column<'a>) -> Self {
        self.fields.push(Field::Text(column));
        self
    }

    /// Adds a column of timestamps, as seconds since the start of 1970.
    pub fn moments(mut self, name: &str, seconds: impl IntoIterator<Item = f64>) -> Self {
        self.fields
            .push(Field::Moments(name.into(), seconds.into_iter().collect()));
        self
    }

    /// Names the column of time, which may hold timestamps or numbers. `none` makes the rows independent.
    pub fn time(self, name: &str) -> Self {
        self.time_across([name])
    }

    /// Names several columns that make one time, such as year, month and day.
    pub fn time_across(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.time = names.into_iter().map(Into::into).collect();
        self
    }

    /// Gives a column's kind. In a [`Kind::Real`] column, no number counts as a code or as wild.
    pub fn kind(mut self, name: &str, kind: Kind) -> Self {
        self.kinds.push((name.into(), kind));
        self
    }

    /// Names the columns whose labels are modes. `none` makes the rows independent.
    pub fn index(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.index = names.into_iter().map(Into::into).collect();
        self
    }

    /// Fills only these columns. The others still inform them.
    pub fn only(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.wanted = Some(names.into_iter().map(Into::into).collect());
        self
    }

    /// Sets the step of time, such as `15min` or `1mo`, and adds a row for each time that is absent.
    /// Where time is in numbers, so is the step.
    pub fn every(mut self, step: &str) -> Self {
        self.every = Some(step.into());
        self
    }

    /// Leaves missing each run that is longer than a number of steps, or than a duration such as `6h`.
    pub fn max_gap(mut self, length: &str) -> Self {
        self.max_gap = Some(length.into());
        self
    }
}

/// A row for a time that the table lacked. Columns are counted as they were added.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct AddedRow {
    /// The table row that it follows and shares an index with. Rows added after it are in order.
    pub after: usize,
    /// The time and index columns, each with its text. `None` means the text of row `after`.
    pub cells: Vec<(usize, Option<String>)>,
}
