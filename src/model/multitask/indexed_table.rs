//! Assigns a table's rows to tasks, and encodes them as a design.

use ndarray::Array2;

use super::{Design, FeatureMap, Kernel, KernelMap, MultiTaskParams, TaskRecipe, Weighting};
use crate::backend::{Engine, Segment, on_engine};
use crate::data::{Encoder, Loss, TaskIndex, Tasks};
use crate::error::{Error, Result};

/// A table with a task index over some or all of its task columns.
pub(crate) struct IndexedTable<'a> {
    pub table: &'a Tasks,
    pub task_index: TaskIndex,
    /// The task of each row and target.
    pub tasks: Array2<u32>,
    pub targets: Array2<f64>,
}

pub(crate) struct Prepared {
    pub features: FeatureMap,
    pub design: Design,
    pub warnings: Vec<String>,
}

impl<'a> IndexedTable<'a> {
    /// `is_tensor` makes a task of every combination of labels.
    pub(super) fn of(table: &'a Tasks, params: &MultiTaskParams, is_tensor: bool) -> Result<Self> {
        let columns = if params.flat {
            table.tasks.len().min(1)
        } else {
            table.tasks.len()
        };
        let task_index = TaskIndex::new(table, columns, params.loss, is_tensor)?;
        let tasks = task_index
            .locate(table)?
            .mapv(|task| task.expect("the index came from this table"));
        Ok(Self {
            table,
            tasks,
            targets: task_index.read_targets(table, params.loss)?,
            task_index,
        })
    }

    pub fn counts(&self, row: usize) -> bool {
        self.table.weight(row) > 0.0 && self.targets.row(row).iter().any(|target| !target.is_nan())
    }

    /// Encodes and scales `rows` by their statistics alone. A kernel gets at most `landmarks`.
    pub fn prepare(
        &self,
        engine: &Engine,
        rows: &[usize],
        recipe: &TaskRecipe,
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
        let (encoded, sparse) = features.apply_as_stored(engine, table, &rows, &mut warnings)?;
        let mut design = Design::new(
            encoded,
            segments.clone(),
            outputs.collect(),
            self.task_index.shape(),
            (params.loss, params.weighting.unwrap_or(Weighting::Tasks)),
            features.constant(),
        );
        design.sparse = sparse;
        if params.loss == Loss::Poisson {
            let outputs = segments
                .iter()
                .flat_map(|segment| &rows[segment.row..][..segment.len]);
            design.expose(outputs.map(|&row| table.offset(row)).collect());
        }
        Ok(Prepared {
            features,
            design,
            warnings,
        })
    }
}
