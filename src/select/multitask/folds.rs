//! Deals a table's rows into folds.

use std::collections::{HashMap, HashSet};

use rand::seq::SliceRandom;

use crate::data::{Tasks, generator, number_folds};
use crate::error::Result;
use crate::model::multitask::IndexedTable;
use crate::select::Job;

const FOLDS: usize = 5;
/// Held-out rows that make a comparison steady: among a named penalty's settings, and otherwise.
const ENOUGH_HELD_OUT: [usize; 2] = [50_000, 20_000];
/// A survey's designs number at most this many for each feature, and this share of those that are possible.
const DESIGNS_FOR_A_FEATURE: usize = 2;
const SHARE_OF_DESIGNS: f64 = 0.1;
/// The share of empty combinations from which a tensor of tasks is judged on predicting them too.
const SPARSE_GRID: f64 = 0.1;

/// Each row's fold. Rows are dealt within each task, so that every fold sees every task. But a
/// tensor with many empty combinations must predict both new rows and whole tasks, so half of its
/// tasks are held out whole.
fn deal(job: &Job, indexed: &IndexedTable) -> Result<Vec<u32>> {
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

/// Each row's fold, if the tasks all answer a few of many possible designs, as in a conjoint survey.
/// A covariance could learn each design by heart, so whole designs are held out.
fn deal_designs(job: &Job, table: &Tasks) -> Option<Vec<u32>> {
    let columns = table.features.ncols() + table.categories.len();
    let (mut designs, mut design_of) = (HashMap::<Vec<u64>, usize>::new(), Vec::new());
    for (row, features) in table.features.rows().into_iter().enumerate() {
        let codes = table
            .categories
            .iter()
            .map(|column| column.code(row).into());
        let known = designs.len();
        design_of.push(
            *designs
                .entry(
                    features
                        .iter()
                        .map(|value| value.to_bits())
                        .chain(codes)
                        .collect(),
                )
                .or_insert(known),
        );
        if designs.len() > DESIGNS_FOR_A_FEATURE * columns {
            return None;
        }
    }
    let values = |column: usize| {
        designs
            .keys()
            .map(|design| design[column])
            .collect::<HashSet<_>>()
            .len() as f64
    };
    let possible: f64 = (0..columns).map(values).product();
    let is_survey = designs.len() >= 2 * FOLDS
        && table.rows() >= FOLDS * designs.len()
        && (designs.len() as f64) < SHARE_OF_DESIGNS * possible;
    // Each fold keeps enough designs to determine the shared weights, if any can.
    let spare = designs.len().saturating_sub(columns + 1).max(1);
    let count = job
        .folds
        .unwrap_or(designs.len().div_ceil(spare).clamp(FOLDS, 4 * FOLDS));
    let mut turns: Vec<u32> = (0..designs.len())
        .map(|turn| (turn % count) as u32)
        .collect();
    turns.shuffle(&mut generator(job.seed, 2));
    (is_survey && table.folds.is_none())
        .then(|| design_of.into_iter().map(|design| turns[design]).collect())
}

/// The rows that count, as those to fit and those to score.
pub(super) struct Fold {
    pub kept: Vec<usize>,
    pub held_out: Vec<usize>,
}

/// Folds are run until enough rows are held out, unless their number was given. Those that hold out
/// nothing, or leave nothing to fit, are dropped.
pub(super) fn folds(
    job: &Job,
    indexed: &IndexedTable,
    is_named_penalty: bool,
) -> Result<Vec<Fold>> {
    let (table, enough) = (
        indexed.table,
        ENOUGH_HELD_OUT[usize::from(!is_named_penalty)],
    );
    let by_design = (!is_named_penalty)
        .then(|| deal_designs(job, table))
        .flatten();
    let fold_of = by_design.map_or_else(|| deal(job, indexed), Ok)?;
    let mut count = fold_of.iter().max().map_or(0, |&last| last as usize + 1);
    if job.folds.is_none() && table.folds.is_none() {
        count = count.min((enough * count).div_ceil(table.rows()));
    }
    let fold = |fold: u32| {
        let counted = (0..table.rows()).filter(|&row| indexed.counts(row));
        let (held_out, kept) = counted.partition(|&row| fold_of[row] == fold);
        Fold { kept, held_out }
    };
    let is_usable = |fold: &Fold| !fold.kept.is_empty() && !fold.held_out.is_empty();
    Ok((0..count as u32).map(fold).filter(is_usable).collect())
}
