//! The simple fills within groups of rows: a mean, a line, and a vote.
//!
//! Each gives a known cell the fill that it would have if it were missing, so its errors are held out.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use crate::data::Moments;

/// Up to this size, a group's mean takes all of the other rows.
const SMALL_GROUP: usize = 6;
/// A fill is far from its observations if there are more rows than this to each, or one side has none.
const NEAR: usize = 2;

#[derive(Default)]
pub(super) struct Groups {
    /// The rows of each group, in the order of their places.
    pub members: Vec<Vec<usize>>,
    /// Each row's place, such as its time.
    pub places: Vec<f64>,
}

/// A fill for each row, or NaN, and whether it is far from the observations that gave it.
pub(super) struct Smoothed {
    pub fills: Vec<f64>,
    pub is_far: Vec<bool>,
}

/// The known rows of a group that a row may use, on each side of it.
struct Sides<'a> {
    before: &'a [usize],
    after: &'a [usize],
    is_far: bool,
}

impl Groups {
    /// Groups the rows that agree in all `keys`. A row with an unknown key or place is in none.
    pub fn new(keys: &[&[f64]], places: &[f64]) -> Self {
        let is_known =
            |&row: &usize| !places[row].is_nan() && keys.iter().all(|key| !key[row].is_nan());
        let by_keys = |a: usize, b: usize| {
            let mut orders = keys.iter().map(|key| key[a].total_cmp(&key[b]));
            orders
                .find(|order| order.is_ne())
                .unwrap_or(Ordering::Equal)
        };
        let mut rows = Vec::from_iter((0..places.len()).filter(is_known));
        rows.sort_by(|&a, &b| by_keys(a, b).then(places[a].total_cmp(&places[b])));
        let members = rows.chunk_by(|&a, &b| by_keys(a, b).is_eq());
        Self {
            members: members.map(<[_]>::to_vec).collect(),
            places: places.to_vec(),
        }
    }

    /// Each row with the next of its group.
    pub fn neighbours(&self) -> impl Iterator<Item = [usize; 2]> + Clone {
        self.members
            .iter()
            .flat_map(|rows| rows.array_windows().copied())
    }

    /// The mean of the group's other rows. If it `halves` them, a known row of a large group takes the
    /// half that follows it. A model that knows the group could otherwise recover the row's own value.
    pub fn means(&self, values: &[f64], halves: bool) -> Vec<f64> {
        let (mut means, mut known) = (vec![f64::NAN; values.len()], Vec::new());
        for rows in &self.members {
            known.clear();
            known.extend(rows.iter().copied().filter(|&row| !values[row].is_nan()));
            let count = known.len();
            let value = |at: usize| values[known[at % count]];
            let mean = (0..count).map(value).sum::<f64>() / count as f64;
            rows.iter().for_each(|&row| means[row] = mean);
            let taken = match halves && count > SMALL_GROUP {
                true => count / 2,
                false => count.saturating_sub(1),
            };
            let mut sum: f64 = (0..taken).map(value).sum();
            for (at, &row) in known.iter().enumerate() {
                sum += value(at + taken) - value(at);
                means[row] = if taken > 0 {
                    sum / taken as f64
                } else {
                    f64::NAN
                };
            }
        }
        means
    }

    /// For each gap, the unknown rows just before it and just after it. There are none unless the
    /// gaps come in longer runs than chance gives.
    fn run_lengths(&self, values: &[f64]) -> Vec<[usize; 2]> {
        let mut lengths = Vec::new();
        for rows in &self.members {
            let runs = rows.chunk_by(|&a, &b| values[a].is_nan() == values[b].is_nan());
            for run in runs.filter(|run| values[run[0]].is_nan() && run.len() < rows.len()) {
                lengths.extend((0..run.len()).map(|at| [at, run.len() - 1 - at]));
            }
        }
        let odds = lengths.len() as f64 / (values.len() - lengths.len()) as f64;
        let usual: Moments = lengths.iter().map(|sides| sides[0] as f64).collect();
        lengths.truncate(if usual.mean() > 0.25 + 2.0 * odds {
            usize::MAX
        } else {
            0
        });
        lengths
    }

    /// A known row loses as many neighbours as some real gap has lost.
    fn visit_sides(&self, values: &[f64], mut visit: impl FnMut(usize, Sides)) {
        let (lengths, mut known, mut counts) = (self.run_lengths(values), Vec::new(), Vec::new());
        for rows in &self.members {
            known.clear();
            counts.clear();
            for &row in rows {
                counts.push(known.len());
                known.extend((!values[row].is_nan()).then_some(row));
            }
            counts.push(known.len());
            let known_in =
                |from: usize, to: usize| &known[counts[from]..counts[to.min(rows.len())]];
            for (at, &row) in rows.iter().enumerate() {
                let [lost_before, lost_after] = match values[row].is_nan() || lengths.is_empty() {
                    true => [0, 0],
                    // The prime spreads neighbouring rows over the gaps.
                    false => lengths[row * 7919 % lengths.len()],
                };
                let before = known_in(0, at.saturating_sub(lost_before));
                let after = known_in((at + 1 + lost_after).min(rows.len()), rows.len());
                let is_near = known_in(0, at.saturating_sub(NEAR)).len() < before.len()
                    || known_in((at + 1 + NEAR).min(rows.len()), rows.len()).len() < after.len();
                let is_far = !is_near || before.is_empty() || after.is_empty();
                visit(
                    row,
                    Sides {
                        before,
                        after,
                        is_far,
                    },
                );
            }
        }
    }

    fn smoothed(&self, values: &[f64], fill: impl Fn(usize, &Sides) -> f64) -> Smoothed {
        let (mut fills, mut is_far) = (vec![f64::NAN; values.len()], vec![false; values.len()]);
        self.visit_sides(values, |row, sides| {
            (fills[row], is_far[row]) = (fill(row, &sides), sides.is_far);
        });
        Smoothed { fills, is_far }
    }

    /// Applies `between` to the values on each side, and the share of the way from one to the other.
    fn interpolated(&self, values: &[f64], between: impl Fn(f64, f64, f64) -> f64) -> Smoothed {
        self.smoothed(values, |row, sides| {
            match (sides.before.last(), sides.after.first()) {
                (Some(&before), Some(&after)) => {
                    let [start, here, end] = [before, row, after].map(|row| self.places[row]);
                    let share = if start < end {
                        (here - start) / (end - start)
                    } else {
                        0.5
                    };
                    between(values[before], values[after], share)
                }
                (before, after) => before.or(after).map_or(f64::NAN, |&row| values[row]),
            }
        })
    }

    /// A line between the nearest known rows, or past the last of them its value.
    pub fn lines(&self, values: &[f64]) -> Smoothed {
        self.interpolated(values, |before, after, share| {
            before + share * (after - before)
        })
    }

    /// The value of the nearest known row.
    pub fn nearest(&self, values: &[f64]) -> Vec<f64> {
        let nearer = |before, after, share| if share <= 0.5 { before } else { after };
        self.interpolated(values, nearer).fills
    }

    /// The mean of up to `reach` known rows on each side.
    pub fn windows(&self, values: &[f64], reach: usize) -> Smoothed {
        self.smoothed(values, |_, Sides { before, after, .. }| {
            let before = &before[before.len().saturating_sub(reach)..];
            let after = &after[..reach.min(after.len())];
            let sum: f64 = before.iter().chain(after).map(|&row| values[row]).sum();
            sum / (before.len() + after.len()) as f64
        })
    }

    /// The commonest value among the group's other rows.
    pub fn modes(&self, values: &[f64]) -> Vec<f64> {
        let mut modes = vec![f64::NAN; values.len()];
        for rows in &self.members {
            let mut counts = BTreeMap::<u64, usize>::new();
            for row in rows.iter().filter(|&&row| !values[row].is_nan()) {
                *counts.entry(values[*row].to_bits()).or_default() += 1;
            }
            let mut leaders = Vec::from_iter(counts);
            leaders.sort_by_key(|leader| std::cmp::Reverse(leader.1));
            for &row in rows {
                let without_row = |&(bits, count): &(u64, usize)| {
                    (count - usize::from(bits == values[row].to_bits()), bits)
                };
                let best = leaders.iter().take(2).map(without_row).max();
                let best = best.filter(|best| best.0 > 0);
                modes[row] = best.map_or(f64::NAN, |best| f64::from_bits(best.1));
            }
        }
        modes
    }
}

/// The mean absolute error of `fills` in the known cells. Where there is no fill, it is `otherwise`.
pub(super) fn mean_error(values: &[f64], fills: &[f64], otherwise: f64) -> f64 {
    let error =
        |(value, fill): (&f64, &f64)| (value - if fill.is_nan() { otherwise } else { *fill }).abs();
    let errors = values.iter().zip(fills).map(error);
    Moments::from_iter(errors.filter(|error| !error.is_nan())).mean()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_fill_uses_its_own_row_or_another_group() {
        let groups = Groups::new(&[&[0.0, 1.0, 0.0, 0.0, 0.0]], &[0.0, 0.0, 1.0, 3.0, 4.0]);
        let values = [2.0, 100.0, 8.0, f64::NAN, 2.0];
        let shown = |fills: Vec<f64>| format!("{fills:?}");
        assert_eq!(
            shown(groups.means(&values, true)),
            "[5.0, NaN, 2.0, 4.0, 5.0]"
        );
        assert_eq!(
            shown(groups.lines(&values).fills),
            "[8.0, NaN, 2.0, 4.0, 8.0]"
        );
        assert_eq!(
            shown(groups.modes(&values)[1..4].to_vec()),
            "[NaN, 2.0, 2.0]"
        );
    }
}
