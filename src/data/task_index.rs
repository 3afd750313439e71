//! Which tasks there are, and which rows and targets belong to each.

use std::collections::{BTreeSet, HashMap};

use ndarray::Array2;
use serde::{Deserialize, Serialize};

use super::tasks::{Target, Tasks};
use super::{Indexer, Loss, format_shape};
use crate::error::{Error, Result};
use crate::text::labels::Meaning;

/// The most combinations in a tensor of tasks.
const LARGEST_GRID: f64 = 2e7;
/// The most classes of a multinomial target.
const MOST_CLASSES: usize = 200;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct TaskIndex {
    /// Each task column's name and labels.
    pub columns: Vec<(String, Vec<String>)>,
    /// Each target's name, and for a classifier its labels. Of two, the negative one is first.
    pub targets: Vec<(String, Option<Vec<String>>)>,
    /// Each task's label in every column, then its target.
    pub members: Vec<Vec<u32>>,
    /// For a tensor of tasks: the place in a member of each of its modes, and their sizes. The
    /// members begin with this tensor in C order. Longer modes come first.
    pub grid: Option<(Vec<usize>, Vec<usize>)>,
}

impl TaskIndex {
    /// The first `columns` task columns make the tasks: all their combinations if `grid`, else
    /// those that occur.
    pub fn new(table: &Tasks, columns: usize, loss: Loss, grid: bool) -> Result<Self> {
        let used = &table.tasks[..columns];
        let sizes: Vec<usize> = used
            .iter()
            .map(|column| column.levels.len())
            .chain([table.targets.len()])
            .collect();
        let (members, grid) = if grid {
            if sizes.iter().map(|&size| size as f64).product::<f64>() > LARGEST_GRID {
                return Err(Error::data(format!(
                    "a tensor of {} tasks is past the limit of {LARGEST_GRID:e}",
                    format_shape(&sizes[..columns])
                )));
            }
            // The targets form a mode only if there are several, or there is no task column.
            let mut modes: Vec<usize> =
                (0..columns + usize::from(sizes[columns] > 1 || columns == 0)).collect();
            modes.sort_by_key(|&mode| std::cmp::Reverse(sizes[mode]));
            let indexer = Indexer::new(&modes.iter().map(|&mode| sizes[mode]).collect::<Vec<_>>());
            let member = |task: usize| {
                let mut member = vec![0; columns + 1];
                modes
                    .iter()
                    .zip(indexer.indices(task))
                    .for_each(|(&mode, index)| member[mode] = index as u32);
                member
            };
            (
                (0..sizes.iter().product()).map(member).collect(),
                Some((modes, indexer.shape)),
            )
        } else {
            let present: BTreeSet<Vec<u32>> = (0..table.rows())
                .map(|row| used.iter().map(|column| column.code(row)).collect())
                .collect();
            let with_targets = |labels: Vec<u32>| {
                (0..sizes[columns] as u32).map(move |target| [&labels[..], &[target]].concat())
            };
            (present.into_iter().flat_map(with_targets).collect(), None)
        };
        let target = |target: &Target| {
            Ok((
                target.name().to_owned(),
                loss.is_classifier()
                    .then(|| classes(target, loss))
                    .transpose()?,
            ))
        };
        Ok(Self {
            columns: used
                .iter()
                .map(|column| (column.name.clone(), column.levels.clone()))
                .collect(),
            targets: table.targets.iter().map(target).collect::<Result<_>>()?,
            members,
            grid,
        })
    }

    /// The forecasts that each target has: one, or under the multinomial loss one for each class.
    pub fn forecast_counts(&self, loss: Loss) -> Vec<usize> {
        let classes = self
            .targets
            .iter()
            .map(|target| target.1.as_ref().filter(|_| loss == Loss::Multinomial));
        classes.map(|classes| classes.map_or(1, Vec::len)).collect()
    }

    /// The shape of the tasks: that of the tensor, or one long mode.
    pub fn shape(&self) -> Vec<usize> {
        self.grid
            .as_ref()
            .map_or(vec![self.members.len()], |(_, shape)| shape.clone())
    }

    /// Reorders one value per mode, such as the ranks, from the tensor's order to that of the task columns.
    pub fn in_column_order<T: Copy>(&self, mut numbers: Vec<T>) -> Vec<T> {
        if let Some((modes, _)) = self
            .grid
            .as_ref()
            .filter(|(modes, _)| numbers.len() > modes.len())
        {
            let ordered = numbers.clone();
            modes
                .iter()
                .zip(ordered)
                .for_each(|(&mode, number)| numbers[mode] = number);
        }
        numbers
    }

    /// The inverse of [`Self::in_column_order`].
    pub fn in_mode_order<T: Copy>(&self, numbers: &[T]) -> Vec<T> {
        let modes = self.grid.as_ref().map_or(&[][..], |(modes, _)| modes);
        modes
            .iter()
            .map(|&mode| numbers[mode])
            .chain(numbers[modes.len()..].iter().copied())
            .collect()
    }

    pub fn labels(&self, member: &[u32]) -> Vec<String> {
        let target = (self.targets.len() > 1 || self.columns.is_empty())
            .then(|| self.targets[member[self.columns.len()] as usize].0.clone());
        self.columns
            .iter()
            .zip(member)
            .map(|((_, levels), &code)| levels[code as usize].clone())
            .chain(target)
            .collect()
    }

    /// The task of each name, which is its labels joined with `/`.
    pub fn find<'a>(&self, names: impl Iterator<Item = &'a str>) -> Vec<Option<usize>> {
        let labels: Vec<_> = self
            .members
            .iter()
            .map(|member| self.labels(member))
            .collect();
        let exact: HashMap<String, usize> = labels
            .iter()
            .map(|parts| parts.join("/"))
            .zip(0..)
            .collect();
        let meanings = labels
            .iter()
            .map(|parts| parts.iter().map(|label| Meaning::of(label)).collect());
        let by_meaning: HashMap<Vec<Meaning>, usize> = meanings.zip(0..).collect();
        let task = |name: &'a str| {
            let meaning = || {
                name.splitn(labels[0].len(), '/')
                    .map(Meaning::of)
                    .collect::<Vec<_>>()
            };
            exact
                .get(name)
                .or_else(|| by_meaning.get(&meaning()))
                .copied()
        };
        names.map(task).collect()
    }

    /// Whether the fields agree with one another. Those of a damaged file may not.
    pub fn is_consistent(&self) -> bool {
        let sizes: Vec<usize> = self
            .columns
            .iter()
            .map(|(_, levels)| levels.len())
            .chain([self.targets.len()])
            .collect();
        let within = |member: &Vec<u32>| {
            member.len() == sizes.len()
                && member
                    .iter()
                    .zip(&sizes)
                    .all(|(&code, &size)| (code as usize) < size)
        };
        let gridded = |(modes, shape): &(Vec<usize>, Vec<usize>)| {
            let cells = shape.iter().map(|&size| size as f64).product::<f64>();
            modes.len() == shape.len()
                && modes
                    .iter()
                    .all(|&mode| mode < modes.len().min(sizes.len()))
                && (1.0..=self.members.len() as f64).contains(&cells)
        };
        !self.members.is_empty() && self.members.iter().all(within) && self.grid.iter().all(gridded)
    }

    /// The task of each row and target, where the index has it.
    pub fn locate(&self, table: &Tasks) -> Result<Array2<Option<u32>>> {
        let tasks: HashMap<&[u32], u32> = self.members.iter().map(Vec::as_slice).zip(0..).collect();
        let column = |(name, levels): &(String, Vec<String>)| {
            table.labelled(name).map(|column| column.places_in(levels))
        };
        let columns = self
            .columns
            .iter()
            .map(column)
            .collect::<Result<Vec<_>>>()?;
        let mut member = Vec::new();
        Ok(Array2::from_shape_fn(
            (table.rows(), self.targets.len()),
            |(row, target)| {
                member.clear();
                for place_of in &columns {
                    member.push(place_of(row)? as u32);
                }
                member.push(target as u32);
                tasks.get(member.as_slice()).copied()
            },
        ))
    }

    /// Each row's targets, with NaN for a blank or absent one. A class is -1 or 1, or under the
    /// multinomial loss its place.
    pub fn read_targets(&self, table: &Tasks, loss: Loss) -> Result<Array2<f64>> {
        let mut values = Array2::from_elem((table.rows(), self.targets.len()), f64::NAN);
        for ((name, classes), mut out) in self.targets.iter().zip(values.columns_mut()) {
            match (
                table.targets.iter().find(|target| target.name() == name),
                classes,
            ) {
                (None, _) => {}
                (Some(Target::Numbers(_, numbers)), None) => {
                    if let Some(row) = numbers
                        .iter()
                        .position(|&count| loss == Loss::Poisson && count < 0.0)
                    {
                        return Err(Error::data(format!(
                            "row {row} of {name:?} is {}, and a count must be 0 or more",
                            numbers[row]
                        )));
                    }
                    out.assign(&ndarray::aview1(numbers));
                }
                (Some(Target::Classes(column)), None) => {
                    let count = column
                        .levels
                        .iter()
                        .filter(|level| !level.is_empty())
                        .count();
                    let suited = if count > 2 {
                        "multinomial"
                    } else {
                        "logistic or hinge"
                    };
                    return Err(Error::data(format!(
                        "the target {name:?} is text with {count} classes, which needs the {suited} loss"
                    )));
                }
                (Some(target), Some(classes)) => {
                    let column = target.classes();
                    // Labels also match by numeric value, so `+1` and `1` are one class.
                    let value = |label: &str| label.parse::<f64>().ok();
                    let by_label = column.places_in(classes);
                    let values = classes.iter().map(|class| value(class)).collect::<Vec<_>>();
                    let place_of = |row: usize| {
                        by_label(row).or_else(|| {
                            let number = value(column.label(row))?;
                            values.iter().position(|&class| class == Some(number))
                        })
                    };
                    for (row, out) in out
                        .iter_mut()
                        .enumerate()
                        .filter(|(row, _)| !column.label(*row).is_empty())
                    {
                        let unknown = || {
                            Error::data(format!(
                                "row {row} of {name:?} is {:?}, and the classes are {classes:?}",
                                column.label(row)
                            ))
                        };
                        let place = place_of(row).ok_or_else(unknown)? as f64;
                        *out = if loss == Loss::Multinomial {
                            place
                        } else {
                            2.0 * place - 1.0
                        };
                    }
                }
            }
        }
        Ok(values)
    }
}

/// A target's class labels, sorted as numbers if all are numbers, and otherwise in natural order.
fn classes(target: &Target, loss: Loss) -> Result<Vec<String>> {
    let mut levels = target.classes().levels;
    levels.retain(|level| !level.is_empty());
    let (most, needed) = match loss {
        Loss::Multinomial => (MOST_CLASSES, format!("from 2 to {MOST_CLASSES}")),
        _ => (2, "two".into()),
    };
    if !(2..=most).contains(&levels.len()) {
        let advice = if (3..=MOST_CLASSES).contains(&levels.len()) {
            "; the multinomial loss takes more"
        } else {
            ""
        };
        return Err(Error::data(format!(
            "a classifier needs {needed} classes, and the target {:?} has {}: {:?}{advice}",
            target.name(),
            levels.len(),
            &levels[..levels.len().min(5)]
        )));
    }
    let value = |label: &String| label.parse::<f64>().unwrap_or(f64::NAN);
    if !levels.iter().any(|label| value(label).is_nan()) {
        levels.sort_by(|a, b| value(a).total_cmp(&value(b)));
    }
    Ok(levels)
}
