//! Folds for a table whose weights count rows.
//!
//! Holding out a cell's successes and fitting its failures would punish any model that follows the data. So a
//! cell is held out whole, which also allows for cells that vary by more than their counts explain. If that
//! would leave a task too few cells, its counted rows are dealt one by one instead.

use rand::RngExt;
use rand_distr::Binomial;

use crate::data::{Loss, Tasks, generator};
use crate::select::Job;
use crate::select::constants::{FOLDS, ROWS_FOR_A_NETWORK};

/// The table that validation is to use, unless it is this one.
pub(super) fn prepared(job: &Job, table: &Tasks, loss: Loss) -> Option<Tasks> {
    let found = (loss != Loss::Squared && table.cells.is_none()).then(|| table.find_cells());
    let cell_of = found.flatten().or_else(|| table.cells.clone())?;
    let cells = cell_of.iter().max().map_or(0, |&last| last as usize + 1);
    let mut counted = Tasks {
        cells: Some(cell_of),
        ..table.clone()
    };
    let tasks = table.tasks.iter().map(|column| column.levels.len()).max();
    let is_enough = cells >= ROWS_FOR_A_NETWORK.max(FOLDS * tasks.unwrap_or(1));
    let is_whole = |row: usize| table.weight(row) == f64::from(table.weight(row) as u32);
    if is_enough || table.folds.is_some() || !(0..table.rows()).all(is_whole) {
        return Some(counted);
    }
    let (count, mut random) = (job.folds.unwrap_or(FOLDS), generator(job.seed, 2));
    let (mut rows, mut weights, mut folds) = (Vec::new(), Vec::new(), Vec::new());
    for row in 0..table.rows() {
        let mut left = table.weight(row) as u64;
        for fold in 0..count {
            let dealt = random.sample(Binomial::new(left, 1.0 / (count - fold) as f64).ok()?);
            left -= dealt;
            // Every row has a place in the first two folds, so that no class or fold is absent.
            if dealt > 0 || fold < 2 {
                rows.push(row);
                weights.push(dealt as f64);
                folds.push(fold);
            }
        }
    }
    counted = counted.select(&rows);
    (counted.weights, counted.folds) = (Some(weights), Some(folds));
    Some(counted)
}

/// Moves each row to the fold of the first in its cell.
pub(super) fn keep_cells_whole(table: &Tasks, fold_of: &mut [u32]) {
    let mut firsts = std::collections::HashMap::new();
    for (fold, cell) in fold_of.iter_mut().zip(table.cells.iter().flatten()) {
        *fold = *firsts.entry(cell).or_insert(*fold);
    }
}
