//! Side features: columns that describe the labels of one mode, such as each film's genres and year.

use std::sync::Arc;

use ndarray::Array2;

use super::Column;
use crate::data::{Encoder, Observations, PlacedSide, SideFeatures, Tasks};
use crate::error::{Error, Result};
use crate::text::labels::Spellings;
use crate::text::number::{DecimalMark, has_leading_zero};
use crate::text::strings::{folded, quoted};

/// A category has an indicator for this many of its commonest labels. The rest count as blank.
const MOST_LEVELS: usize = 100;
/// Their weights are drawn jointly in every sweep, at a cost that is the cube of their number.
const MOST_FEATURES: usize = 500;

/// Columns that describe some labels. `cp` learns how a label's loadings follow them, so that it can predict
/// for a label with few observations or none. Numbers, text, dates and blanks are read as [`Tasks`] reads them.
///
/// ```
/// use modefold::table::{Column, Side};
///
/// let films = Column::new("film", ["Up", "Heat", "Cars"]);
/// let side = Side::new(&films, [("genre", ["comedy", "crime", "comedy"]), ("year", ["2009", "1995", ""])])?;
/// assert_eq!(side.columns(), ["genre", "year"]);
/// # Ok::<(), modefold::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Side {
    labels: Vec<String>,
    /// Each has a row for each label.
    columns: Vec<Column<'static>>,
    is_named: bool,
}

/// Each label's cell, or else the first row that disagrees with an earlier one of its label.
fn by_label(
    labels: &Column,
    firsts: &[usize],
    cells: impl IntoIterator<Item = impl AsRef<str>>,
) -> Result<Vec<Option<String>>, usize> {
    let mut found = vec![None::<String>; firsts.len()];
    for (row, (&label, cell)) in labels.spellings.rows.iter().zip(cells).enumerate() {
        let cell = cell.as_ref();
        let first = found[firsts[label as usize]].get_or_insert_with(|| cell.into());
        if first != cell
            && labels
                .mark
                .parse(first)
                .is_none_or(|number| labels.mark.parse(cell) != Some(number))
        {
            return Err(row);
        }
    }
    Ok(found)
}

impl Side {
    /// Each of the `columns` has a name, and a cell for each row of `labels`. The empty text is a blank.
    ///
    /// # Errors
    /// If a label is blank, or has two rows that disagree.
    pub fn new<N: AsRef<str>, C: IntoIterator<Item: AsRef<str>>>(
        labels: &Column,
        columns: impl IntoIterator<Item = (N, C)>,
    ) -> Result<Self> {
        labels.check_filled()?;
        let firsts = labels.spellings.firsts();
        let read = |(name, cells): (N, C)| match by_label(labels, &firsts, cells) {
            Ok(cells) => Ok((name.as_ref().to_owned(), cells)),
            Err(row) => Err(Error::data(format!(
                "{}: the label is listed twice, with another {}",
                labels.place_of_row(row),
                quoted(name.as_ref())
            ))),
        };
        let columns = columns.into_iter().map(read).collect::<Result<_>>()?;
        Ok(Self::of(labels, columns, true))
    }

    /// Those of a table's `columns` that are constant within each of its `labels`, if any are. A column may end
    /// early. Where labels seldom repeat, any column would pass, so none does.
    pub fn among<N: AsRef<str>, C: IntoIterator<Item: AsRef<str>>>(
        labels: &Column,
        columns: impl IntoIterator<Item = (N, C)>,
    ) -> Option<Self> {
        let firsts = std::cell::LazyCell::new(|| labels.spellings.firsts());
        let repeats = labels.spellings.rows.len() >= 2 * labels.spellings.texts.len();
        let read = |(name, cells): (N, C)| {
            let cells = by_label(labels, &firsts, cells).ok()?;
            let first = cells.iter().flatten().next();
            let varies = cells.iter().flatten().any(|cell| Some(cell) != first);
            varies.then(|| (name.as_ref().to_owned(), cells.clone()))
        };
        let columns = Vec::from_iter(columns.into_iter().filter(|_| repeats).filter_map(read));
        let mut side = Self::of(labels, columns, false);
        side.columns
            .retain(|column| Role::of(column).is_ok_and(|role| role != Role::Identifier));
        (!side.columns.is_empty()).then_some(side)
    }

    fn of(labels: &Column, columns: Vec<(String, Vec<Option<String>>)>, is_named: bool) -> Self {
        let is_described = |&label: &usize| columns.iter().any(|column| column.1[label].is_some());
        let kept = Vec::from_iter((0..labels.spellings.texts.len()).filter(is_described));
        let described: Arc<[String]> = kept
            .iter()
            .map(|&label| labels.spellings.texts[label].clone())
            .collect();
        let column = |(name, cells): &(String, Vec<Option<String>>)| {
            let cells = kept
                .iter()
                .map(|&label| cells[label].as_deref().unwrap_or(""));
            let (of, about) = (quoted(name), described.clone());
            let place =
                move |row: usize| format!("the side feature {of} of {}", quoted(&about[row]));
            Column::new(name, cells)
                .decimal_mark(labels.mark)
                .places(place)
        };
        Self {
            labels: described.to_vec(),
            columns: columns.iter().map(column).collect(),
            is_named,
        }
    }

    /// Sets the decimal mark of its numbers. The default is that of the labels.
    #[must_use]
    pub fn decimal_mark(mut self, mark: DecimalMark) -> Self {
        self.columns
            .iter_mut()
            .for_each(|column| column.mark = mark);
        self
    }

    /// The names of its columns.
    pub fn columns(&self) -> Vec<&str> {
        self.columns
            .iter()
            .map(|column| column.name.as_str())
            .collect()
    }

    /// The `roles` are those of its columns, in turn. A category keeps only the labels that it `admits`.
    fn table(&self, roles: &[Role], admits: impl Fn(&Column) -> Vec<bool>) -> Tasks {
        let with_role = |wanted| {
            self.columns
                .iter()
                .zip(roles)
                .filter(move |pair| *pair.1 == wanted)
                .map(|pair| pair.0)
        };
        let numbers = Vec::from_iter(with_role(Role::Number).map(Column::numbers));
        let matrix = Array2::from_shape_fn((self.labels.len(), numbers.len()), |(row, at)| {
            numbers[at][row]
        });
        let mut table = Tasks::new(matrix.view())
            .feature_names(with_role(Role::Number).map(|column| &column.name));
        for Column {
            name, spellings, ..
        } in with_role(Role::Date)
        {
            table = table.date(
                name,
                spellings
                    .rows
                    .iter()
                    .map(|&at| &spellings.texts[at as usize]),
            );
        }
        for column in with_role(Role::Category) {
            let (Spellings { texts, rows }, admitted) = (&column.spellings, admits(column));
            let label = |&at: &u32| {
                if admitted[at as usize] {
                    &texts[at as usize][..]
                } else {
                    ""
                }
            };
            table = table.category(&column.name, rows.iter().map(label));
        }
        table
    }

    fn fit(&self, warnings: &mut Vec<String>) -> Result<SideFeatures> {
        let roles = self
            .columns
            .iter()
            .map(Role::of)
            .collect::<Result<Vec<_>>>()?;
        for (column, &role) in self.columns.iter().zip(&roles) {
            warnings.extend(match role {
                Role::Identifier => Some(format!(
                    "the side column {} looks like an identifier, so it is left out",
                    quoted(&column.name)
                )),
                Role::Number => column.word_warning(),
                Role::Category => column.warning(),
                Role::Date => None,
            });
        }
        let features = SideFeatures::fit(
            &self.table(&roles, commonest),
            self.labels.clone(),
            warnings,
        )?;
        match features.rows.ncols() {
            1..=MOST_FEATURES => Ok(features),
            width => Err(Error::data(format!(
                "a table of side features must give 1 to {MOST_FEATURES} numbers and indicators, and this gives {width}"
            ))),
        }
    }

    /// Adds its labels to the `known` features. One that they have changes only if it `replaces`.
    /// Returns warnings about its cells, or `None` if it lacks one of their columns.
    pub(crate) fn extend(
        &self,
        known: &mut SideFeatures,
        replaces: bool,
    ) -> Result<Option<Vec<String>>> {
        let spelled = |column: &Column<'static>| {
            let name = known
                .columns()
                .into_iter()
                .find(|name| folded(name) == folded(&column.name));
            let mut column = column.clone();
            column.name = name.map_or(column.name, Into::into);
            column
        };
        let columns = self.columns.iter().map(spelled).collect();
        Self {
            columns,
            labels: self.labels.clone(),
            is_named: self.is_named,
        }
        .extend_as_spelled(known, replaces)
    }

    fn extend_as_spelled(
        &self,
        known: &mut SideFeatures,
        replaces: bool,
    ) -> Result<Option<Vec<String>>> {
        let (encoder, derivation) = (&known.encoder, &known.derivation);
        let role = |column: &Column| match &column.name {
            name if derivation
                .calendars
                .iter()
                .any(|calendar| calendar.name == *name) =>
            {
                Role::Date
            }
            name if encoder.numeric.contains(name) => Role::Number,
            name if encoder
                .categories
                .iter()
                .any(|category| category.0 == *name) =>
            {
                Role::Category
            }
            _ => Role::Identifier,
        };
        if !known
            .columns()
            .iter()
            .all(|name| self.columns().contains(name))
        {
            return Ok(None);
        }
        let roles = Vec::from_iter(self.columns.iter().map(role));
        let places = places(&self.labels, &known.labels);
        if !replaces && places.iter().all(Option::is_some) {
            return Ok(Some(Vec::new()));
        }
        let numeric = self
            .columns
            .iter()
            .filter(|column| role(column) == Role::Number);
        let mut warnings = Vec::from_iter(numeric.filter_map(Column::word_warning));
        let table = self.table(&roles, |column| as_in_training(column, encoder));
        let rows = known.encode(&table, &mut warnings)?;
        for ((label, place), row) in self.labels.iter().zip(places).zip(rows.rows()) {
            match place {
                Some(place) if replaces => known.rows.row_mut(place).assign(&row),
                Some(_) => {}
                None => {
                    known.labels.push(label.clone());
                    known.rows.push_row(row).expect("the widths agree");
                }
            }
        }
        Ok(Some(warnings))
    }
}

/// The place of each of these `labels` among the `known` ones.
pub(crate) fn places(labels: &[String], known: &[String]) -> Vec<Option<usize>> {
    let spellings = Spellings::of(labels);
    let places = spellings.places_in(known);
    spellings
        .rows
        .iter()
        .map(|&at| places[at as usize])
        .collect()
}

/// Whether each of a column's texts is among its commonest.
fn commonest(column: &Column) -> Vec<bool> {
    let mut counts = vec![0; column.spellings.texts.len()];
    column
        .spellings
        .rows
        .iter()
        .for_each(|&at| counts[at as usize] += 1);
    let mut order = Vec::from_iter(0..counts.len());
    order.sort_by_key(|&at| (std::cmp::Reverse(counts[at]), &column.spellings.texts[at]));
    let mut admitted = vec![false; counts.len()];
    order
        .iter()
        .take(MOST_LEVELS)
        .for_each(|&at| admitted[at] = true);
    admitted
}

/// Whether each of a column's texts stays. Where training made rare labels blank, unknown ones are blank too.
fn as_in_training(column: &Column, encoder: &Encoder) -> Vec<bool> {
    let spellings = &column.spellings;
    let is_cut = |(name, levels): &&(String, Vec<String>)| {
        *name == column.name && levels.len() >= MOST_LEVELS && levels.contains(&String::new())
    };
    match encoder.categories.iter().find(is_cut) {
        Some((_, levels)) => {
            Vec::from_iter(spellings.places_in(levels).iter().map(Option::is_some))
        }
        None => vec![true; spellings.texts.len()],
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Number,
    Date,
    Category,
    Identifier,
}

impl Role {
    fn of(column: &Column) -> Result<Self> {
        let is_number = |text: &String| {
            text.is_empty() || (column.mark.parse(text).is_some() && !has_leading_zero(text))
        };
        Ok(
            if column.spellings.texts.iter().all(is_number) || column.has_stray_words() {
                Self::Number
            } else if column.has_dates()? {
                Self::Date
            } else if column.is_identifier() {
                Self::Identifier
            } else {
                Self::Category
            },
        )
    }
}

impl Observations<'_> {
    /// Gives a mode side features, which `cp` follows where that validates. They are matched to the
    /// [labels](Self::with_labels) that it has by then, or else to its indices. A mode may have several tables.
    ///
    /// # Errors
    /// If the table has none of the mode's labels or no usable column, or gives over 500 features.
    pub fn with_side(mut self, mode: usize, side: &Side) -> Result<Self> {
        let Some(&size) = self.shape().get(mode) else {
            return Err(Error::argument(
                "side",
                mode,
                format!("a mode below {}", self.shape().len()),
            ));
        };
        let labels = self
            .labels
            .get(mode)
            .filter(|labels| labels.1.len() == size);
        let labels = labels.map_or_else(
            || (0..size).map(|index| index.to_string()).collect(),
            |labels| labels.1.clone(),
        );
        let (rows, mut warnings, name) = (
            places(&labels, &side.labels),
            Vec::new(),
            self.mode_name(mode),
        );
        let features = match side.fit(&mut warnings) {
            // Columns that nobody named must not stop a job.
            Err(_) if !side.is_named => return Ok(self),
            features => features?,
        };
        let absent = rows.iter().filter(|row| row.is_none()).count();
        if let Some(first) = rows
            .iter()
            .position(Option::is_none)
            .filter(|_| side.is_named)
        {
            let example = quoted(&labels[first]);
            if absent == size {
                return Err(Error::data(format!(
                    "the side features have no label of {name}, such as {example}; their first column must hold those"
                )));
            }
            warnings.push(format!("labels of {name} with no side features: {absent}, such as {example}; they count as average ones"));
        }
        self.axes[mode].sides.push(Arc::new(PlacedSide {
            features,
            rows,
            is_named: side.is_named,
            warnings,
        }));
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rare_labels_of_a_category_are_served_as_they_were_fitted() {
        let films = Column::new("film", (0..1200).map(|film| format!("f{film}")));
        let studios = (0..1200).map(|film| format!("s{}", film % (MOST_LEVELS + 20)));
        let side = Side::new(&films, [("studio", studios)]).unwrap();
        let mut features = side.fit(&mut Vec::new()).unwrap();
        let fitted = features.rows.clone();
        assert_eq!(fitted.ncols(), MOST_LEVELS + 1);
        assert_eq!(side.extend(&mut features, true).unwrap(), Some(Vec::new()));
        assert_eq!(features.rows, fitted);
    }
}
