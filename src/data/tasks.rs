//! A table of examples, each of which belongs to a task.

use ndarray::{Array1, Array2, ArrayView1, ArrayView2};

use super::Real;
use super::summary::{SMALLEST, TOO_SMALL};
use crate::error::{Error, Result};
use crate::text::labels::{Factor, spell_number};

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

    fn len(&self) -> usize {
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
    pub(crate) features: Array2<f64>,
    pub(crate) feature_names: Vec<String>,
    pub(crate) categories: Vec<Factor>,
    pub(crate) tasks: Vec<Factor>,
    pub(crate) targets: Vec<Target>,
    pub(crate) weights: Option<Vec<f64>>,
    pub(crate) exposure: Option<(String, Vec<f64>)>,
    pub(crate) folds: Option<Vec<usize>>,
    pub(crate) group: Option<Factor>,
    pub(crate) edges: Vec<(String, String, f64)>,
    /// The columns that are not screened, and the codes that were taken out of the features.
    pub(crate) as_given: Vec<String>,
    pub(crate) codes: Vec<(String, f64)>,
}

impl Tasks {
    /// A row of numeric features for each example. They are named `x0`, `x1` and so on.
    pub fn new<T: Real>(features: ArrayView2<T>) -> Self {
        Self {
            feature_names: (0..features.ncols())
                .map(|column| format!("x{column}"))
                .collect(),
            features: features.mapv(T::wide),
            categories: Vec::new(),
            tasks: Vec::new(),
            targets: Vec::new(),
            weights: None,
            exposure: None,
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

    /// Weighs the rows. Only the ratios of the weights count.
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

    pub(crate) fn weight(&self, row: usize) -> f64 {
        self.weights.as_ref().map_or(1.0, |weights| weights[row])
    }

    /// The fixed part of a row's linear prediction.
    pub(crate) fn offset(&self, row: usize) -> f64 {
        self.exposure
            .as_ref()
            .map_or(0.0, |(_, values)| values[row].ln())
    }

    /// The task or category column of this name.
    pub(crate) fn labelled(&self, name: &str) -> Result<&Factor> {
        let found = self
            .tasks
            .iter()
            .chain(&self.categories)
            .find(|column| column.name == name);
        found.ok_or_else(|| Error::data(format!("the model needs the column {name:?}")))
    }

    pub(crate) fn check(&self) -> Result<()> {
        let labelled = self
            .tasks
            .iter()
            .chain(&self.categories)
            .chain(&self.group)
            .map(|column| (column.name.as_str(), column.rows()));
        let mut lengths = labelled
            .chain(
                self.targets
                    .iter()
                    .map(|target| (target.name(), target.len())),
            )
            .chain(
                self.weights
                    .iter()
                    .map(|weights| ("weights", weights.len())),
            )
            .chain(
                self.exposure
                    .iter()
                    .map(|(name, values)| (name.as_str(), values.len())),
            );
        if let Some((name, len)) = lengths.find(|&(_, len)| len != self.rows()) {
            return Err(Error::data(format!(
                "the column {name:?} has {len} rows, and the features have {}",
                self.rows()
            )));
        }
        if self.feature_names.len() != self.features.ncols() {
            return Err(Error::data(format!(
                "there are {} names for {} features",
                self.feature_names.len(),
                self.features.ncols()
            )));
        }
        let mut names: Vec<&str> = self
            .tasks
            .iter()
            .chain(&self.categories)
            .map(|column| column.name.as_str())
            .collect();
        names.extend(
            self.feature_names
                .iter()
                .map(String::as_str)
                .chain(self.targets.iter().map(Target::name)),
        );
        names.sort_unstable();
        if let Some(pair) = names.windows(2).find(|pair| pair[0] == pair[1]) {
            return Err(Error::data(format!("two columns are named {:?}", pair[0])));
        }
        let wrong = |row: usize, name: &str, value: f64, rule: &str| {
            Err(Error::data(format!(
                "row {row} of {name:?} is {value:e}, and must be {rule}"
            )))
        };
        // The bit patterns of absolute values sort as the values do, with NaN above them all.
        let mut sizes = Array1::<u64>::zeros(self.features.ncols());
        for row in self.features.rows() {
            sizes.zip_mut_with(&row, |most, value| *most = value.abs().to_bits().max(*most));
        }
        let is_wrong = |value: f64| value.is_nan() || value.abs() > 1e140;
        let sizes = sizes.mapv(f64::from_bits);
        if sizes.iter().copied().any(is_wrong)
            && let Some(((row, column), &value)) = self
                .features
                .indexed_iter()
                .find(|entry| is_wrong(*entry.1))
        {
            return wrong(row, &self.feature_names[column], value, "a finite number");
        }
        let check_size = |name: &str, values: &mut dyn Iterator<Item = &f64>| {
            let largest = values.fold(0.0, |largest: f64, value| largest.max(value.abs()));
            match largest > 0.0 && largest < SMALLEST {
                true => Err(Error::data(format!(
                    "{name:?} is at most {largest:e}, and {TOO_SMALL}"
                ))),
                false => Ok(()),
            }
        };
        for (name, size) in self.feature_names.iter().zip(&sizes) {
            check_size(name, &mut [size].into_iter())?;
        }
        for target in &self.targets {
            let Target::Numbers(name, values) = target else {
                continue;
            };
            check_size(name, &mut values.iter())?;
            if let Some(row) = values.iter().position(|value| value.abs() > 1e140) {
                return wrong(row, name, values[row], "finite or blank");
            }
        }
        if let Some((name, values)) = &self.exposure
            && let Some(row) = values
                .iter()
                .position(|value| !(1e-100..1e100).contains(value))
        {
            return wrong(row, name, values[row], "a number above 0, as an exposure");
        }
        match (0..self.rows())
            .find(|&row| !(self.weight(row).is_finite() && self.weight(row) >= 0.0))
        {
            Some(row) => wrong(row, "weights", self.weight(row), "0 or more"),
            None => Ok(()),
        }
    }
}
