//! Splits a table's rows into folds.

use std::collections::{HashMap, HashSet};

use rand::seq::SliceRandom;

use super::counted::keep_cells_whole;
use super::occasions::by_occasion;
use crate::data::{Tasks, generator, number_folds};
use crate::error::Result;
use crate::model::multitask::{Fold, IndexedTable};
use crate::select::Job;
use crate::select::constants::{ENOUGH_ROWS, FOLDS, SPARSE_SHARE};

/// Each row's fold. A `named` penalised model or network is never judged on whole designs.
pub(super) fn deal(job: &Job, indexed: &IndexedTable, named: bool) -> Result<Vec<u32>> {
    let table = indexed.table;
    let mut fold_of = match &table.folds {
        Some(folds) => return number_folds(folds.iter().copied(), folds.len(), table.rows()),
        None if named => by_occasion(job, indexed).unwrap_or_else(|| by_row(job, indexed)),
        None => by_design(job, table)
            .or_else(|| by_occasion(job, indexed))
            .unwrap_or_else(|| by_row(job, indexed)),
    };
    keep_cells_whole(table, &mut fold_of);
    Ok(fold_of)
}

/// The folds of these numbers, without those that hold out nothing or leave nothing to fit.
fn usable(indexed: &IndexedTable, fold_of: impl Fn(usize) -> usize, count: usize) -> Vec<Fold> {
    let fold = |fold: usize| {
        let counted = (0..indexed.table.rows()).filter(|&row| indexed.counts(row));
        let (held_out, kept) = counted.partition(|&row| fold_of(row) == fold);
        Fold { kept, held_out }
    };
    let is_usable = |fold: &Fold| !fold.kept.is_empty() && !fold.held_out.is_empty();
    (0..count).map(fold).filter(is_usable).collect()
}

/// Takes folds until enough is held out, unless their number was given.
pub(super) fn split(job: &Job, indexed: &IndexedTable, fold_of: &[u32]) -> Vec<Fold> {
    let table = indexed.table;
    let mut count = fold_of.iter().max().map_or(0, |&last| last as usize + 1);
    if job.folds.is_none() && table.folds.is_none() {
        // A sparse fit shares no work between its targets.
        let held = if table.features.is_sparse() {
            indexed.targets.len()
        } else {
            table.rows()
        };
        count = count.min((ENOUGH_ROWS * count).div_ceil(held));
    }
    usable(indexed, |row| fold_of[row] as usize, count)
}

/// All the folds, merged so that there are at `most` so many.
pub(super) fn merged(indexed: &IndexedTable, fold_of: &[u32], most: usize) -> Vec<Fold> {
    usable(indexed, |row| fold_of[row] as usize % most, most)
}

/// Each row's fold, stratified by task. A tensor with many empty combinations must predict both new
/// rows and whole tasks, so half of its tasks are held out whole.
fn by_row(job: &Job, indexed: &IndexedTable) -> Vec<u32> {
    let (rows, count) = (indexed.table.rows(), job.folds.unwrap_or(FOLDS));
    let (mut order, mut random) = (Vec::from_iter(0..rows), generator(job.seed, 2));
    let task_of = |row: usize| indexed.tasks[[row, 0]];
    order.shuffle(&mut random);
    order.sort_by_key(|&row| task_of(row));
    let mut folds = vec![0; rows];
    for (at, &row) in order.iter().enumerate() {
        folds[row] = (at % count) as u32;
    }
    let mut tasks: Vec<&[usize]> = order.chunk_by(|&a, &b| task_of(a) == task_of(b)).collect();
    let filled = (tasks.len() * indexed.tasks.ncols()) as f64;
    if filled / indexed.task_index.members.len() as f64 <= 1.0 - SPARSE_SHARE {
        tasks.shuffle(&mut random);
        for (at, task) in tasks[..tasks.len() / 2].iter().enumerate() {
            let fold = (at % count) as u32;
            task.iter().for_each(|&row| folds[row] = fold);
        }
    }
    folds
}

/// Each row's fold, if the tasks all answer a few of many possible designs, as in a conjoint survey.
/// A covariance could learn each design by heart, so whole designs are held out.
fn by_design(job: &Job, table: &Tasks) -> Option<Vec<u32>> {
    let columns = table.features.ncols() + table.categories.len();
    let (mut designs, mut design_of) = (HashMap::<Vec<u64>, usize>::new(), Vec::new());
    for (row, features) in table.features.dense()?.rows().into_iter().enumerate() {
        let mut design: Vec<u64> = features.iter().map(|value| value.to_bits()).collect();
        let categories = table.categories.iter();
        design.extend(categories.map(|column| u64::from(column.code(row))));
        let next = designs.len();
        design_of.push(*designs.entry(design).or_insert(next));
        // With many more designs than features, none can be learned by heart.
        if designs.len() > 2 * columns {
            return None;
        }
    }
    let levels = |column: usize| {
        let values: HashSet<u64> = designs.keys().map(|design| design[column]).collect();
        values.len() as f64
    };
    let possible: f64 = (0..columns).map(levels).product();
    let is_survey = designs.len() >= 2 * FOLDS
        && table.rows() >= FOLDS * designs.len()
        && (designs.len() as f64) < SPARSE_SHARE * possible;
    // Each fold keeps enough designs to determine the shared weights, if any can.
    let spare = designs.len().saturating_sub(columns + 1).max(1);
    let needed = designs.len().div_ceil(spare).clamp(FOLDS, 4 * FOLDS);
    let count = job.folds.unwrap_or(needed);
    let mut folds: Vec<u32> = (0..designs.len()).map(|at| (at % count) as u32).collect();
    folds.shuffle(&mut generator(job.seed, 2));
    is_survey.then(|| design_of.into_iter().map(|design| folds[design]).collect())
}
