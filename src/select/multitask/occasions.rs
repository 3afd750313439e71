//! Folds for a panel that does not name its occasions.
//!
//! If shops list the same weeks in order, an exact price gives the week away. Random folds then reward a model
//! for learning each week's luck by heart, which no new week has. So each fold holds out a run of every task's rows.

use std::collections::HashSet;

use ndarray::ArrayView1;

use crate::model::multitask::IndexedTable;
use crate::select::Job;
use crate::select::constants::{FOLDS, SPARSE_SHARE};
use crate::text::labels::Factor;

/// Rows of equal value must share a run this many times as often as by chance. A false alarm costs little, since
/// runs are as good as random folds where the order means nothing.
const OVER_CHANCE: f64 = 1.5;

/// Each row's fold, if a number gives away a row's place within its task, and no column says that place.
pub(super) fn by_occasion(job: &Job, indexed: &IndexedTable) -> Option<Vec<u32>> {
    let (table, count) = (indexed.table, job.folds.unwrap_or(FOLDS));
    let (features, task_of) = (table.features.dense()?, indexed.tasks.column(0));
    let mut order = Vec::from_iter((0..table.rows()).filter(|&row| indexed.counts(row)));
    order.sort_by_key(|&row| task_of[row]);
    let tasks = Vec::from_iter(order.chunk_by(|&a, &b| task_of[a] == task_of[b]));
    if tasks.len() < FOLDS || order.len() < count * tasks.len() {
        return None;
    }
    let runs = |count: usize| {
        let mut runs = vec![0; table.rows()];
        for (task, (at, &row)) in tasks
            .iter()
            .flat_map(|task| task.iter().enumerate().map(move |row| (task, row)))
        {
            runs[row] = (at * count / task.len()) as u32;
        }
        runs
    };
    let (fifths, longest) = (runs(FOLDS), tasks.iter().map(|task| task.len()).max()?);
    let gives_away = |column: ArrayView1<f64>| {
        let mut rows = order.clone();
        rows.sort_by(|&a, &b| column[a].total_cmp(&column[b]));
        let ties = Vec::from_iter(rows.chunk_by(|&a, &b| column[a] == column[b]));
        let count_runs = |rows: &[usize]| {
            let mut counts = [0.0; FOLDS];
            rows.iter()
                .for_each(|&row| counts[fifths[row] as usize] += 1.0);
            counts
        };
        // For each task and each value that it shares: the chance that two such rows, here and elsewhere, are in one run.
        let (mut chances, mut shared) = (Vec::new(), 0);
        for tie in &ties {
            let all = count_runs(tie);
            for task in tie
                .chunk_by(|&a, &b| task_of[a] == task_of[b])
                .filter(|task| task.len() < tie.len())
            {
                let pairs = count_runs(task)
                    .into_iter()
                    .zip(all)
                    .map(|(ours, all)| ours * (all - ours));
                chances.push(pairs.sum::<f64>() / (task.len() * (tie.len() - task.len())) as f64);
                shared += task.len();
            }
        }
        // A design has no more values than a task has rows.
        ties.len() > longest
            && 2 * shared > order.len()
            && chances.iter().sum::<f64>() > OVER_CHANCE * chances.len() as f64 / FOLDS as f64
    };
    let is_leaking = features.columns().into_iter().any(gives_away)
        && !features
            .columns()
            .into_iter()
            .chain(indexed.targets.columns())
            .any(|column| is_sorted(&tasks, column))
        && !table
            .categories
            .iter()
            .any(|column| is_gathered(&tasks, column));
    is_leaking.then(|| runs(count))
}

/// Whether it changes within the usual task, and nearly always in one direction.
fn is_sorted(tasks: &[&[usize]], column: ArrayView1<f64>) -> bool {
    let steps = tasks
        .iter()
        .flat_map(|task| task.windows(2))
        .map(|pair| column[pair[1]] - column[pair[0]]);
    let [rises, falls] =
        [1.0, -1.0].map(|sign| steps.clone().filter(|step| sign * step > 0.0).count());
    rises + falls >= tasks.len()
        && (rises.min(falls) as f64) < SPARSE_SHARE * (rises + falls) as f64
}

/// Whether the usual task changes its label, and seldom comes back to one that it has left.
fn is_gathered(tasks: &[&[usize]], column: &Factor) -> bool {
    let (mut changes, mut new_labels) = (0, 0);
    for task in tasks {
        changes += task
            .chunk_by(|&a, &b| column.code(a) == column.code(b))
            .count()
            - 1;
        new_labels += HashSet::<u32>::from_iter(task.iter().map(|&row| column.code(row))).len() - 1;
    }
    changes >= tasks.len() && ((changes - new_labels) as f64) < SPARSE_SHARE * changes as f64
}
