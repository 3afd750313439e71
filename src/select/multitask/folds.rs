//! Deals a table's rows into folds.

use rand::seq::SliceRandom;

use crate::data::{generator, number_folds};
use crate::error::Result;
use crate::model::multitask::IndexedTable;
use crate::select::Job;

const FOLDS: usize = 5;
/// The share of empty combinations from which a tensor of tasks is judged on predicting them too.
const SPARSE_GRID: f64 = 0.1;

/// Each row's fold. Rows are dealt within each task, so that every fold sees every task. But a
/// tensor with many empty combinations must predict both new rows and whole tasks, so half of its
/// tasks are held out whole.
pub(super) fn deal(job: &Job, indexed: &IndexedTable) -> Result<Vec<u32>> {
    let (rows, count) = (indexed.table.rows(), job.folds.unwrap_or(FOLDS));
    if let Some(folds) = &indexed.table.folds {
        return number_folds(folds.iter().copied(), folds.len(), rows);
    }
    let (mut order, mut random): (Vec<usize>, _) = ((0..rows).collect(), generator(job.seed, 2));
    order.shuffle(&mut random);
    order.sort_by_key(|&row| indexed.tasks[[row, 0]]);
    let mut folds = vec![0; rows];
    order
        .iter()
        .enumerate()
        .for_each(|(at, &row)| folds[row] = (at % count) as u32);

    let mut tasks: Vec<&[usize]> = order
        .chunk_by(|&a, &b| indexed.tasks[[a, 0]] == indexed.tasks[[b, 0]])
        .collect();
    let filled =
        (tasks.len() * indexed.tasks.ncols()) as f64 / indexed.task_index.members.len() as f64;
    if filled <= 1.0 - SPARSE_GRID {
        tasks.shuffle(&mut random);
        for (at, task) in tasks[..tasks.len() / 2].iter().enumerate() {
            task.iter()
                .for_each(|&row| folds[row] = (at % count) as u32);
        }
    }
    Ok(folds)
}
