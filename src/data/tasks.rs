//! A table of examples, each of which belongs to a task.

use std::collections::HashMap;

use ndarray::{ArrayView1, ArrayView2};

use super::{Csr, Features, Real};
use crate::error::{Error, Result};
use crate::memory::admit_bytes;
use crate::text::labels::{Factor, spell_number};

/// What a feature takes in names, statistics and weights, however few its entries.
const BYTES_PER_FEATURE: f64 = 400.0;

#[derive(Clone, Debug)]
pub(crate) enum Target {
    /// A blank is NaN.
    Numbers(String, Vec<f64>),
    /// A blank is the empty label.
    Classes(Factor),
}

impl Target {
    pub fn name(&self) -> &str {
        match self {
            Self::Numbers(name, _) | Self::Classes(Factor { name, .. }) => name,
        }
    }

    pub(super) fn len(&self) -> usize {
        match self {
            Self::Numbers(_, values) => values.len(),
            Self::Classes(column) => column.rows(),
        }
    }

    /// The column as class labels.
    pub fn classes(&self) -> Factor {
        match self {
            Self::Numbers(name, values) => {
                Factor::new(name, values.iter().copied().map(spell_number))
            }
            Self::Classes(column) => column.clone(),
        }
    }
}

/// A table of examples: the input of [`MultiTask`](crate::MultiTask), and of a model's predictions.
///
/// Every column has one entry for each row of the features. A task is a combination of labels in
/// the task columns. With several targets, each target is a task of its own on the same rows.
/// Columns are matched by name at prediction, and labels by the rules of [`table`](crate::table).
///
/// ```
/// use modefold::Tasks;
/// use modefold::ndarray::array;
///
/// let table = Tasks::new(array![[1.0, 0.5], [0.0, 2.0], [1.0, 1.5]].view())
///     .feature_names(["hours", "sleep"])
///     .task("school", ["north", "north", "south"])
///     .target("score", array![61.0, 48.0, 70.0].view());
/// assert_eq!(table.rows(), 3);
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Tasks {
    pub(crate) features: Features,
    pub(crate) feature_names: Vec<String>,
    pub(crate) categories: Vec<Factor>,
    pub(crate) dates: Vec<Factor>,
    /// Labels that are no indicators, and only give the rows that share one an intercept.
    pub(crate) groupings: Vec<Factor>,
    pub(crate) tasks: Vec<Factor>,
    pub(crate) targets: Vec<Target>,
    pub(crate) weights: Option<Vec<f64>>,
    pub(crate) exposure: Option<(String, Vec<f64>)>,
    pub(crate) trials: Option<(String, Vec<f64>)>,
    /// If the weights count rows: each row's cell, within which rows differ only in their outcome.
    pub(crate) cells: Option<Vec<u32>>,
    pub(crate) terms: Option<Vec<String>>,
    pub(crate) folds: Option<Vec<usize>>,
    pub(crate) group: Option<Factor>,
    pub(crate) edges: Vec<(String, String, f64)>,
    /// The columns that are not screened, and the codes that were taken out of the features.
    pub(crate) as_given: Vec<String>,
    pub(crate) codes: Vec<(String, f64)>,
}

impl Tasks {
    /// A row of numeric features for each example. They are named `x0`, `x1` and so on. NaN is a blank,
    /// from which a model learns.
    pub fn new<T: Real>(features: ArrayView2<T>) -> Self {
        Self::numbered(Features::Dense(features.mapv(T::wide)))
    }

    /// As [`Tasks::new`], from a matrix of `width` columns in compressed sparse rows. Row `i` has the entries
    /// `starts[i]..starts[i + 1]` of `columns` and `values`, and is zero elsewhere.
    ///
    /// # Errors
    /// If those do not describe a matrix, or the columns do not rise within a row.
    pub fn sparse<T: Real>(
        width: usize,
        starts: &[usize],
        columns: &[usize],
        values: &[T],
    ) -> Result<Self> {
        let is_row = |ends: &[usize]| {
            columns
                .get(ends[0]..ends[1])
                .is_some_and(|row| row.iter().chain([&width]).is_sorted_by(|a, b| a < b))
        };
        if u32::try_from(width).is_err()
            || starts.is_empty()
            || columns.len() != values.len()
            || !starts.windows(2).all(is_row)
        {
            return Err(Error::data(
                "a sparse matrix needs rising starts, and in each row rising columns within its width",
            ));
        }
        admit_bytes(
            || format!("a table of {width} features"),
            BYTES_PER_FEATURE * width as f64,
        )?;
        let mut matrix = Csr::new(width);
        for ends in starts.windows(2) {
            (ends[0]..ends[1]).for_each(|at| matrix.push(columns[at], values[at].wide()));
            matrix.end_row();
        }
        Ok(Self::numbered(Features::Sparse(matrix)))
    }

    fn numbered(features: Features) -> Self {
        let names = (0..features.ncols())
            .map(|column| format!("x{column}"))
            .collect();
        Self::of(features, names)
    }

    pub(super) fn of(features: Features, feature_names: Vec<String>) -> Self {
        Self {
            feature_names,
            features,
            categories: Vec::new(),
            dates: Vec::new(),
            groupings: Vec::new(),
            tasks: Vec::new(),
            targets: Vec::new(),
            weights: None,
            exposure: None,
            trials: None,
            cells: None,
            terms: None,
            folds: None,
            group: None,
            edges: Vec::new(),
            as_given: Vec::new(),
            codes: Vec::new(),
        }
    }

    /// Names the numeric features.
    pub fn feature_names(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.feature_names = names.into_iter().map(Into::into).collect();
        self
    }

    /// Adds a feature that is a category. Each of its labels becomes an indicator, `name=label`.
    pub fn category(
        mut self,
        name: &str,
        labels: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Self {
        self.categories.push(Factor::new(name, labels));
        self
    }

    /// Adds a feature of dates or timestamps, in any [usual spelling](crate::table). It gives a trend, and the
    /// month, weekday and hour where those repeat. An empty label is a blank.
    pub fn date(mut self, name: &str, dates: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        self.dates.push(Factor::new(name, dates));
        self
    }

    /// Adds a task column. Several of them index a tensor of tasks.
    pub fn task(mut self, name: &str, labels: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        self.tasks.push(Factor::new(name, labels));
        self
    }

    /// Adds a target. NaN drops the row for this target only. A classifier takes any two values.
    pub fn target<T: Real>(mut self, name: &str, values: ArrayView1<T>) -> Self {
        self.targets.push(Target::Numbers(
            name.into(),
            values.iter().map(|value| value.wide()).collect(),
        ));
        self
    }

    /// Adds a target of class labels: two, or under the multinomial loss any number.
    /// An empty label drops the row for this target only.
    pub fn classes(
        mut self,
        name: &str,
        labels: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Self {
        self.targets
            .push(Target::Classes(Factor::new(name, labels)));
        self
    }

    /// Weighs the rows. Under `Mixed` and `Clustered` a weight is a number's precision, and under other losses it
    /// counts like rows. Under other models only the ratios matter.
    pub fn weights<T: Real>(mut self, weights: ArrayView1<T>) -> Self {
        self.weights = Some(weights.iter().map(|weight| weight.wide()).collect());
        self
    }

    /// Gives each count the time, area or population that it was taken over, for the Poisson loss.
    pub fn exposure<T: Real>(mut self, name: &str, values: ArrayView1<T>) -> Self {
        self.exposure = Some((
            name.into(),
            values.iter().map(|value| value.wide()).collect(),
        ));
        self
    }

    /// Makes each target count the successes out of so many trials, for the logistic loss. Its classes are 0 and 1.
    pub fn trials<T: Real>(mut self, name: &str, counts: ArrayView1<T>) -> Self {
        self.trials = Some((
            name.into(),
            counts.iter().map(|count| count.wide()).collect(),
        ));
        self
    }

    /// Fits these features alone. Each is a column, a product `a:b`, a power `a^2`, or `a*b` for `a`, `b` and
    /// `a:b`. A column's own name matches first. A model makes the products of new rows itself.
    pub fn terms(mut self, terms: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.terms = Some(terms.into_iter().map(Into::into).collect());
        self
    }

    /// Gives each row its validation fold, in place of random ones.
    pub fn folds(mut self, folds: &[usize]) -> Self {
        self.folds = Some(folds.to_vec());
        self
    }

    /// Puts each task in one of two groups, for the model `orthogonal`.
    pub fn group(mut self, name: &str, labels: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        self.group = Some(Factor::new(name, labels));
        self
    }

    /// Joins two tasks, for the model `graph`. A task is named by
    /// its labels, joined with `/`.
    pub fn edge(mut self, source: &str, target: &str, weight: f64) -> Self {
        self.edges.push((source.into(), target.into(), weight));
        self
    }

    /// Takes every number of this feature or target as data. Otherwise a code such as -9999, or a wild
    /// value, counts as the mean in a feature and as blank in a target, with a warning.
    pub fn real(mut self, name: &str) -> Self {
        self.as_given.push(name.into());
        self
    }

    /// The number of examples.
    pub fn rows(&self) -> usize {
        self.features.nrows()
    }

    pub(crate) fn has_features(&self) -> bool {
        self.features.ncols() + self.categories.len() > 0
    }

    /// A copy with other numbers. The caller names any further ones.
    pub(super) fn with_features(&self, features: Features) -> Self {
        Self {
            features,
            feature_names: self.feature_names.clone(),
            categories: self.categories.clone(),
            dates: self.dates.clone(),
            groupings: self.groupings.clone(),
            tasks: self.tasks.clone(),
            targets: self.targets.clone(),
            weights: self.weights.clone(),
            exposure: self.exposure.clone(),
            trials: self.trials.clone(),
            cells: self.cells.clone(),
            terms: self.terms.clone(),
            folds: self.folds.clone(),
            group: self.group.clone(),
            edges: self.edges.clone(),
            as_given: self.as_given.clone(),
            codes: self.codes.clone(),
        }
    }

    /// A copy whose features are stored in the other form, unless they are sparse or dense as wanted.
    pub(crate) fn stored(&self, is_sparse: bool) -> Result<Option<Self>> {
        let (features, [rows, width]) = (&self.features, [self.rows(), self.features.ncols()]);
        if is_sparse == features.is_sparse() {
            return Ok(None);
        }
        if !is_sparse {
            admit_bytes(
                || format!("this model's dense copy of {rows} rows and {width} features"),
                8.0 * rows as f64 * width as f64,
            )?;
        }
        let copy = Features::from_rows(is_sparse, [rows, width], |row, put| {
            features.visit_row(row, put)
        });
        Ok(Some(self.with_features(copy)))
    }

    /// The place of each of these numeric features among the table's.
    pub(crate) fn locate<'a>(&self, names: impl Iterator<Item = &'a String>) -> Result<Vec<usize>> {
        let places: HashMap<&String, usize> = self.feature_names.iter().zip(0..).collect();
        let locate = |name| {
            places
                .get(name)
                .copied()
                .ok_or_else(|| Error::data(format!("the model needs the feature {name:?}")))
        };
        names.map(locate).collect()
    }

    pub(crate) fn weight(&self, row: usize) -> f64 {
        self.weights.as_ref().map_or(1.0, |weights| weights[row])
    }

    /// The fixed part of a row's linear prediction.
    pub(crate) fn offset(&self, row: usize) -> f64 {
        self.exposure
            .as_ref()
            .map_or(0.0, |(_, values)| values[row].ln())
    }

    /// The column of labels of this name.
    pub(crate) fn labelled(&self, name: &str) -> Result<&Factor> {
        let found = self
            .tasks
            .iter()
            .chain(&self.categories)
            .chain(&self.groupings)
            .chain(&self.dates)
            .find(|column| column.name == name);
        found.ok_or_else(|| Error::data(format!("the model needs the column {name:?}")))
    }
}
