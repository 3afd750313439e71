//! From a table's rows to a design: its tasks, their encoding, and what ties them together.

use std::collections::HashMap;

use ndarray::Array2;

use super::{Design, FeatureMap, Kernel, KernelMap, Recipe, Regularizer};
use crate::backend::{Engine, Segment, on_engine};
use crate::data::{Encoder, TaskIndex, Tasks};
use crate::error::{Error, Result};

/// The most tasks in a graph, whose Laplacian is decomposed as a dense matrix.
const LARGEST_GRAPH: usize = 8000;

/// A table's tasks under one reading of its task columns.
pub(crate) struct IndexedTable<'a> {
    pub table: &'a Tasks,
    pub task_index: TaskIndex,
    /// Of each row and target.
    pub tasks: Array2<u32>,
    pub targets: Array2<f64>,
}

pub(crate) struct Prepared {
    pub features: FeatureMap,
    pub design: Design,
    pub warnings: Vec<String>,
}

impl<'a> IndexedTable<'a> {
    pub fn new(table: &'a Tasks, recipe: &Recipe) -> Result<Self> {
        let columns = if recipe.params.flat {
            table.tasks.len().min(1)
        } else {
            table.tasks.len()
        };
        let task_index = TaskIndex::new(
            table,
            columns,
            recipe.params.loss,
            recipe.params.model.is_tensor(),
        )?;
        let tasks = task_index
            .locate(table)?
            .mapv(|task| task.expect("the index came from this table"));
        Ok(Self {
            table,
            tasks,
            targets: task_index.read_targets(table)?,
            task_index,
        })
    }

    pub fn counts(&self, row: usize) -> bool {
        self.table.weight(row) > 0.0 && self.targets.row(row).iter().any(|target| !target.is_nan())
    }

    /// About the work of one iteration, in multiplications of a dense product. Ragged products are
    /// bound by memory, so each of theirs counts for several.
    pub fn work(&self) -> f64 {
        let width = self.table.features.ncols() as f64;
        width * (20.0 * self.targets.len() as f64 + width * self.task_index.members.len() as f64)
    }

    /// Encodes and scales `rows` by what they alone show. A kernel gets at most `landmarks`.
    pub fn prepare(
        &self,
        engine: &Engine,
        rows: &[usize],
        recipe: &Recipe,
        landmarks: usize,
    ) -> Result<Prepared> {
        let (table, params, mut warnings) = (self.table, &recipe.params, Vec::new());
        let mut rows: Vec<usize> = rows
            .iter()
            .copied()
            .filter(|&row| self.counts(row))
            .collect();
        if rows.is_empty() {
            return Err(Error::data(
                "there is no row with a target and a weight above 0",
            ));
        }
        rows.sort_by_key(|&row| self.tasks[[row, 0]]);
        let indicated: Vec<_> = table
            .categories
            .iter()
            .chain(&table.tasks[self.task_index.columns.len()..])
            .collect();
        let mut features = FeatureMap {
            encoder: Encoder::fit(table, &rows, &indicated, params.raw),
            kernel: None,
            intercept: !params.raw,
        };
        if features.width() == 0 {
            return Err(Error::data(
                "there are no features, and a raw model has no intercept",
            ));
        }
        if params.kernel.is_some_and(|kernel| kernel != Kernel::Linear) {
            let encoded = features.encoder.encode(table, &rows, 0, &mut warnings)?;
            let (kernel, approximate) = on_engine!(engine, |backend| KernelMap::fit(
                &backend,
                encoded.view(),
                recipe,
                landmarks
            ))?;
            warnings.extend(approximate.then(|| {
                format!("the kernel is approximated on {landmarks} of the distinct rows")
            }));
            features.kernel = Some(kernel);
        }

        let mut segments = Vec::new();
        let mut start = 0;
        for run in rows.chunk_by(|&a, &b| self.tasks[[a, 0]] == self.tasks[[b, 0]]) {
            segments.extend(self.tasks.row(run[0]).iter().map(|&task| Segment {
                task: task as usize,
                row: start,
                len: run.len(),
            }));
            start += run.len();
        }
        segments.sort_by_key(|segment| segment.task);
        let outputs = segments.iter().flat_map(|segment| {
            let target =
                self.task_index.members[segment.task][self.task_index.columns.len()] as usize;
            rows[segment.row..][..segment.len]
                .iter()
                .map(move |&row| (self.targets[[row, target]], table.weight(row)))
        });
        let encoded = features.apply(engine, table, &rows, &mut warnings)?;
        let mut design = Design::new(
            encoded,
            segments.clone(),
            outputs.collect(),
            self.task_index.shape(),
            params.loss,
            features.constant(),
        );
        match params.model {
            Regularizer::Graph => design.edges = self.edges()?,
            Regularizer::Orthogonal => design.groups = self.groups()?,
            Regularizer::Tucker => design.modes = self.modes(),
            _ => {}
        }
        Ok(Prepared {
            features,
            design,
            warnings,
        })
    }

    /// For each mode of the tensor, its place among the ranks that a user gives, and its name.
    fn modes(&self) -> Vec<(usize, String)> {
        let order = self.task_index.shape().len();
        let name = |mode: usize| match self.task_index.columns.get(mode) {
            Some((name, _)) => format!("mode {mode} ({name})"),
            None => format!(
                "mode {mode} (the {})",
                if mode < order { "targets" } else { "features" }
            ),
        };
        self.task_index
            .in_mode_order(&(0..=order).collect::<Vec<_>>())
            .into_iter()
            .map(|mode| (mode, name(mode)))
            .collect()
    }

    fn edges(&self) -> Result<Vec<(usize, usize, f64)>> {
        let members = &self.task_index.members;
        if members.len() > LARGEST_GRAPH {
            return Err(Error::data(format!(
                "a graph of {} tasks is past the limit of {LARGEST_GRAPH}",
                members.len()
            )));
        }
        let tasks: HashMap<String, usize> = members
            .iter()
            .map(|member| self.task_index.labels(member).join("/"))
            .zip(0..)
            .collect();
        let task = |name: &String| {
            tasks.get(name).copied().ok_or_else(|| {
                Error::data(format!(
                    "the graph names the task {name:?}, which has no rows"
                ))
            })
        };
        let edge = |(source, target, weight): &(String, String, f64)| match weight.is_finite()
            && *weight >= 0.0
        {
            true => Ok((task(source)?, task(target)?, *weight)),
            false => Err(Error::data(format!(
                "the edge from {source:?} to {target:?} has the weight {weight}, and must have 0 or more"
            ))),
        };
        self.table.edges.iter().map(edge).collect()
    }

    fn groups(&self) -> Result<Vec<bool>> {
        let Some(column) = self
            .table
            .group
            .as_ref()
            .filter(|column| column.levels.len() == 2)
        else {
            return Err(Error::data("the group column must have exactly two values"));
        };
        let mut groups = vec![None; self.task_index.members.len()];
        for ((row, _), &task) in self.tasks.indexed_iter() {
            if *groups[task as usize].get_or_insert(column.codes[row]) != column.codes[row] {
                let name = self
                    .task_index
                    .labels(&self.task_index.members[task as usize])
                    .join("/");
                return Err(Error::data(format!(
                    "the column {:?} changes within the task {name:?}, at row {row}",
                    column.name
                )));
            }
        }
        Ok(groups.into_iter().map(|group| group == Some(1)).collect())
    }
}
