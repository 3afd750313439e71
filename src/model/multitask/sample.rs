//! Some rows of a table, as the numbers that a solver needs.

use std::collections::HashMap;
use std::sync::OnceLock;

use ndarray::{Array1, Array2, ArrayView1};

use super::row_space::RowSpace;
use super::{FeatureMap, Kernel, KernelMap, Recipe, Regularizer, Weights};
use crate::backend::{Backend, Engine, Segment, inverse_order, on_engine};
use crate::data::{Encoder, Loss, Roster, Tasks};
use crate::error::{Error, Result};
use crate::model::tucker::check_ranks;

/// The most tasks in a graph, whose Laplacian is decomposed as a dense matrix.
const LARGEST_GRAPH: usize = 8000;

/// A table's tasks under one reading of its task columns.
pub(crate) struct Setting<'a> {
    pub table: &'a Tasks,
    pub roster: Roster,
    /// Of each row and target.
    pub tasks: Array2<u32>,
    pub targets: Array2<f64>,
}

/// Each *output* is one task's prediction for one row. Outputs follow the segments.
pub(crate) struct Sample {
    /// A row that several tasks share is held once.
    pub rows: Array2<f64>,
    pub segments: Vec<Segment>,
    /// Over `spread`, after `centre`. A blank one is 0, with weight 0.
    pub targets: Vec<f64>,
    /// Each output's share of the objective.
    pub weights: Vec<f64>,
    /// A fixed part of each prediction, for losses that cannot take it off the targets.
    pub offsets: Option<Vec<f64>>,
    pub shape: Vec<usize>,
    /// The rows of each task that count.
    pub counts: Vec<usize>,
    pub loss: Loss,
    /// The value of the last feature, if it is constant.
    pub constant: Option<f64>,
    pub centre: f64,
    pub spread: f64,
    pub edges: Vec<(usize, usize, f64)>,
    pub groups: Vec<bool>,
    modes: Vec<(usize, String)>,
    row_space: OnceLock<RowSpace>,
}

pub(crate) struct Prepared {
    pub features: FeatureMap,
    pub sample: Sample,
    pub warnings: Vec<String>,
}

impl<'a> Setting<'a> {
    pub fn new(table: &'a Tasks, recipe: &Recipe) -> Result<Self> {
        let columns = if recipe.params.flat {
            table.tasks.len().min(1)
        } else {
            table.tasks.len()
        };
        let roster = Roster::new(
            table,
            columns,
            recipe.params.loss,
            recipe.params.model.is_tensor(),
        )?;
        let tasks = roster
            .locate(table)?
            .mapv(|task| task.expect("the roster came from this table"));
        Ok(Self {
            table,
            tasks,
            targets: roster.read_targets(table)?,
            roster,
        })
    }

    pub fn counts(&self, row: usize) -> bool {
        self.table.weight(row) > 0.0 && self.targets.row(row).iter().any(|target| !target.is_nan())
    }

    /// About the work of one iteration, in multiplications of a dense product. Ragged products are
    /// bound by memory, so each of theirs counts for several.
    pub fn work(&self) -> f64 {
        let width = self.table.features.ncols() as f64;
        width * (20.0 * self.targets.len() as f64 + width * self.roster.members.len() as f64)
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
            .chain(&table.tasks[self.roster.columns.len()..])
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
            let target = self.roster.members[segment.task][self.roster.columns.len()] as usize;
            rows[segment.row..][..segment.len]
                .iter()
                .map(move |&row| (self.targets[[row, target]], table.weight(row)))
        });
        let encoded = features.apply(engine, table, &rows, &mut warnings)?;
        let mut sample = Sample::new(
            encoded,
            segments.clone(),
            outputs.collect(),
            self.roster.shape(),
            params.loss,
            features.constant(),
        );
        match params.model {
            Regularizer::Graph => sample.edges = self.edges()?,
            Regularizer::Orthogonal => sample.groups = self.groups()?,
            Regularizer::Tucker => sample.modes = self.modes(),
            _ => {}
        }
        Ok(Prepared {
            features,
            sample,
            warnings,
        })
    }

    /// For each mode of the tensor, its place among the ranks that a user gives, and its name.
    fn modes(&self) -> Vec<(usize, String)> {
        let order = self.roster.shape().len();
        let name = |mode: usize| match self.roster.columns.get(mode) {
            Some((name, _)) => format!("mode {mode} ({name})"),
            None => format!(
                "mode {mode} (the {})",
                if mode < order { "targets" } else { "features" }
            ),
        };
        self.roster
            .in_mode_order(&(0..=order).collect::<Vec<_>>())
            .into_iter()
            .map(|mode| (mode, name(mode)))
            .collect()
    }

    fn edges(&self) -> Result<Vec<(usize, usize, f64)>> {
        let members = &self.roster.members;
        if members.len() > LARGEST_GRAPH {
            return Err(Error::data(format!(
                "a graph of {} tasks is past the limit of {LARGEST_GRAPH}",
                members.len()
            )));
        }
        let tasks: HashMap<String, usize> = members
            .iter()
            .map(|member| self.roster.labels(member).join("/"))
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
        let mut groups = vec![None; self.roster.members.len()];
        for ((row, _), &task) in self.tasks.indexed_iter() {
            if *groups[task as usize].get_or_insert(column.codes[row]) != column.codes[row] {
                let name = self
                    .roster
                    .labels(&self.roster.members[task as usize])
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

impl Sample {
    /// `outputs` are each one's target and row weight.
    pub fn new(
        rows: Array2<f64>,
        segments: Vec<Segment>,
        outputs: Vec<(f64, f64)>,
        shape: Vec<usize>,
        loss: Loss,
        constant: Option<f64>,
    ) -> Self {
        let (mut targets, mut weights): (Vec<f64>, Vec<f64>) = outputs
            .into_iter()
            .map(|(target, weight)| {
                if target.is_nan() {
                    (0.0, 0.0)
                } else {
                    (target, weight)
                }
            })
            .unzip();
        let (mut counts, mut rest) = (vec![0; shape.iter().product()], &mut weights[..]);
        for segment in &segments {
            let own = rest
                .split_off_mut(..segment.len)
                .expect("the outputs follow the segments");
            let total: f64 = own.iter().sum();
            counts[segment.task] = own.iter().filter(|&&weight| weight > 0.0).count();
            own.iter_mut()
                .filter(|weight| **weight > 0.0)
                .for_each(|weight| *weight /= total);
        }
        let with_rows = counts.iter().filter(|&&count| count > 0).count().max(1) as f64;
        weights.iter_mut().for_each(|weight| *weight /= with_rows);

        let (mut centre, mut spread) = (0.0, 1.0);
        if loss == Loss::Squared {
            let mean = |of: &dyn Fn(f64) -> f64| {
                targets
                    .iter()
                    .zip(&weights)
                    .map(|(&target, weight)| weight * of(target))
                    .sum::<f64>()
            };
            centre = if constant.is_some() {
                mean(&|target| target)
            } else {
                0.0
            };
            spread = Some(mean(&|target| (target - centre).powi(2)).sqrt())
                .filter(|&spread| spread > 1e-12 * centre.abs())
                .unwrap_or(1.0);
            targets
                .iter_mut()
                .zip(&weights)
                .for_each(|(target, &weight)| {
                    *target = if weight > 0.0 {
                        (*target - centre) / spread
                    } else {
                        0.0
                    }
                });
        }
        let (edges, groups, modes, row_space) = Default::default();
        Self {
            rows,
            segments,
            targets,
            weights,
            offsets: None,
            shape,
            counts,
            loss,
            constant,
            centre,
            spread,
            edges,
            groups,
            modes,
            row_space,
        }
    }

    pub fn tasks(&self) -> usize {
        self.counts.len()
    }

    /// The `T` of the objective.
    pub fn tasks_with_rows(&self) -> f64 {
        self.counts.iter().filter(|&&count| count > 0).count() as f64
    }

    pub fn width(&self) -> usize {
        self.rows.ncols()
    }

    /// The recipe's ranks, checked, in the order of this sample's modes.
    pub(super) fn ranks(&self, recipe: &Recipe) -> Result<Vec<usize>> {
        let ranks = recipe
            .params
            .ranks
            .clone()
            .unwrap_or(vec![1; self.modes.len()]);
        let sizes = [&self.shape[..], &[self.width()]].concat();
        let positions = inverse_order(&self.modes.iter().map(|mode| mode.0).collect::<Vec<_>>());
        check_ranks(
            &ranks,
            &positions.iter().map(|&at| sizes[at]).collect::<Vec<_>>(),
            |mode| self.modes[positions[mode]].1.clone(),
        )?;
        Ok(self.modes.iter().map(|mode| ranks[mode.0]).collect())
    }

    /// The task and the features of each output.
    pub fn outputs(&self) -> impl Iterator<Item = (usize, ArrayView1<'_, f64>)> {
        self.segments.iter().flat_map(move |segment| {
            (segment.row..segment.row + segment.len)
                .map(move |row| (segment.task, self.rows.row(row)))
        })
    }

    /// Found once, since every model on these rows can use it.
    pub(super) fn row_space<B: Backend>(&self, backend: &B) -> Result<&RowSpace> {
        if let Some(known) = self.row_space.get() {
            return Ok(known);
        }
        let found = RowSpace::of(backend, self)?;
        Ok(self.row_space.get_or_init(|| found))
    }

    /// Each output's prediction, in the solver's units.
    pub(super) fn predictions(&self, weights: &Weights) -> Vec<f64> {
        let offset = |output: usize| self.offsets.as_ref().map_or(0.0, |offsets| offsets[output]);
        self.outputs()
            .enumerate()
            .map(|(output, (task, row))| {
                row.dot(&weights.own.row(task)) + row.dot(&weights.shared) + offset(output)
            })
            .collect()
    }

    pub(super) fn mean_loss(&self, weights: &Weights) -> f64 {
        let outputs = self
            .predictions(weights)
            .into_iter()
            .zip(&self.targets)
            .zip(&self.weights);
        outputs
            .map(|((prediction, &target), weight)| {
                weight * self.loss.value_and_slope(target, prediction).0
            })
            .sum()
    }

    /// `sum over a task's outputs of weight * slope * x`, for each task.
    pub(super) fn gradient(&self, slopes: &[f64]) -> Array2<f64> {
        let mut gradient = Array2::zeros((self.tasks(), self.width()));
        for ((task, row), (slope, weight)) in self.outputs().zip(slopes.iter().zip(&self.weights)) {
            gradient.row_mut(task).scaled_add(weight * slope, &row);
        }
        gradient
    }

    pub(super) fn weights_from(&self, own: Vec<f64>, shared: Vec<f64>) -> Weights {
        Weights {
            own: Array2::from_shape_vec((self.tasks(), self.width()), own)
                .expect("the shape is the array's"),
            shared: Array1::from(shared),
        }
    }

    /// From the solver's units to the target's.
    pub(super) fn restore(&self, Weights { own, shared }: Weights) -> Weights {
        let mut shared = shared * self.spread;
        if let Some(constant) = self.constant {
            shared[self.width() - 1] += self.centre / constant;
        }
        Weights {
            own: own * self.spread,
            shared,
        }
    }
}
