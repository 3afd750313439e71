//! The last step of a blend: a simple fill takes over each column and kind of gap in which it wins.

use std::collections::BTreeMap;

use super::standings::{Record, Standings, baseline_name};
use crate::data::{GapKind, MOST_COLUMNS};
use crate::model::completion::{Exception, Part, PartWeights};
use crate::select::constants::{ERRORS_PER_GAP, MINOR_SHARE, WINNING_Z};
use crate::select::held_out::HeldOut;

pub(super) type Parts<'a> = Vec<(Part, &'a Record)>;

/// The blend's error in each held-out cell.
pub(super) fn errors_of(standings: &Standings, parts: &Parts) -> Vec<f64> {
    let mut errors = vec![0.0; standings.cells.len()];
    for (part, record) in parts {
        let weights = PartWeights::new(part, standings.study.target.seen.shape());
        for ((sum, cell), error) in errors.iter_mut().zip(&standings.cells).zip(&record.errors) {
            *sum += weights.in_slice(cell.column, cell.kind) * error;
        }
    }
    errors
}

fn loss(errors: &[f64], rows: &[usize]) -> f64 {
    rows.iter().map(|&row| errors[row].powi(2)).sum()
}

/// By how many standard errors `errors` are less than the `rival`'s in these `rows`: by a paired test
/// over the gaps, or where those are too few for it, by the ratio of the two losses. A minor lead is 0.
fn lead(cells: &[HeldOut], rows: &[usize], errors: &[f64], rival: &[f64]) -> f64 {
    let mut gaps = BTreeMap::<usize, (usize, f64)>::new();
    for &row in rows {
        let (size, gain) = gaps.entry(cells[row].gap).or_default();
        *size += 1;
        *gain += rival[row].powi(2) - errors[row].powi(2);
    }
    let (least, other) = (loss(errors, rows), loss(rival, rows));
    let standard_error = gaps.values().map(|gap| gap.1.powi(2)).sum::<f64>().sqrt();
    let independent: usize = gaps.values().map(|gap| gap.0.min(ERRORS_PER_GAP)).sum();
    // Heavy tails are worth fewer errors. The fourth moment of normal ones is 3.
    let fourth: f64 = rows.iter().map(|&row| rival[row].powi(4)).sum();
    let count = f64::min(independent as f64, 3.0 * other * other / fourth);
    // The log of a ratio of two sums of n squares has a standard error of about 2 / sqrt(n).
    let ratio_z = (other / least).ln() * count.sqrt() / 2.0;
    match least < (1.0 - MINOR_SHARE) * other {
        true => ((other - least) / standard_error).max(ratio_z),
        false => 0.0,
    }
}

/// The held-out rows of each column and kind.
fn rows_by_column(cells: &[HeldOut], has_columns: bool) -> BTreeMap<[usize; 2], Vec<usize>> {
    let mut groups = BTreeMap::<_, Vec<usize>>::new();
    for (row, cell) in cells.iter().enumerate() {
        let column = if has_columns { cell.column } else { 0 };
        let key = [column, cell.kind as usize];
        groups.entry(key).or_default().push(row);
    }
    groups
}

pub(super) fn apply<'a>(standings: &'a Standings, parts: &mut Parts<'a>) {
    let (counts, cells) = (&standings.study.counts, &standings.cells);
    let mode = (counts.column_mode).filter(|_| counts.units.len() <= MOST_COLUMNS);
    let (blended, groups) = (
        errors_of(standings, parts),
        rows_by_column(cells, mode.is_some()),
    );
    let simple = standings.best_by(baseline_name).into_iter();
    let simple: Vec<&Record> = simple.map(|rank| &standings.records[rank]).collect();
    let mut wanted: Vec<_> = (counts.to_fill())
        .map(|(column, kind)| (mode.map_or(0, |_| column), kind))
        .collect();
    wanted.sort_by_key(|&(column, kind)| (column, kind as usize));
    wanted.dedup();
    // The luckiest of n comparisons leads by about sqrt(2 ln n).
    let least_lead = (2.0 * (wanted.len() as f64).ln()).sqrt().max(WINNING_Z);
    for (column, gap) in wanted {
        // A kind that was never copied in this column is judged by the column's other gaps.
        let rows = groups.get(&[column, gap as usize]).cloned();
        let rows = rows.unwrap_or_else(|| {
            let of_column = groups.range([column, 0]..[column + 1, 0]);
            of_column.flat_map(|(_, rows)| rows.clone()).collect()
        });
        let loss_of = |record: &Record| loss(&record.errors, &rows);
        let best = simple
            .iter()
            .min_by(|a, b| loss_of(a).total_cmp(&loss_of(b)));
        let Some(&best) =
            best.filter(|best| lead(cells, &rows, &best.errors, &blended) > least_lead)
        else {
            continue;
        };
        if parts.iter().all(|part| part.1.recipe() != best.recipe()) {
            let mut part = Part::alone(best.trial.params.clone());
            part.weight = 0.0;
            parts.push((part, best));
        }
        for (part, record) in parts.iter_mut() {
            let slice = mode.map(|mode| [mode, column]);
            let weight = f64::from(record.recipe() == best.recipe());
            part.except
                .retain(|old| (old.gap, old.slice) != (gap, slice));
            part.except.push(Exception { gap, slice, weight });
        }
    }
}

/// The columns that some series lacks, and in whose held-out copies of that the blend does not beat the mean.
pub(super) fn unpredictable(standings: &Standings, blended: &[f64]) -> Vec<usize> {
    let Some(mean) = standings.best(|params| baseline_name(params) == Some("mean")) else {
        return Vec::new();
    };
    let groups = rows_by_column(&standings.cells, true);
    let gains = |column: usize| {
        let rows = groups.get(&[column, GapKind::Lacking as usize]);
        rows.is_some_and(|rows| {
            loss(blended, rows) < (1.0 - MINOR_SHARE) * loss(&mean.errors, rows)
        })
    };
    let lacking = standings.study.counts.to_fill();
    let lacking = lacking.filter(|&(column, kind)| kind == GapKind::Lacking && !gains(column));
    lacking.map(|(column, _)| column).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether constant errors of `size` beat the rival's errors of 1, in `gaps` gaps of `length` cells.
    fn beats(size: f64, gaps: usize, length: usize) -> bool {
        let cell = |row: usize| HeldOut {
            weight: 1.0,
            cell: row,
            value: 0.0,
            column: 0,
            kind: GapKind::Runs,
            gap: row / length,
        };
        let rows = Vec::from_iter(0..gaps * length);
        let cells = Vec::from_iter(rows.iter().copied().map(cell));
        WINNING_Z
            < lead(
                &cells,
                &rows,
                &vec![size; rows.len()],
                &vec![1.0; rows.len()],
            )
    }

    #[test]
    fn a_small_lead_needs_many_gaps_and_a_large_one_needs_few() {
        assert!(beats(0.9, 20, 1) && !beats(0.9, 2, 100));
        assert!(beats(0.2, 1, 100) && !beats(0.99, 1000, 1));
    }
}
