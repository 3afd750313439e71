//! What each feature does to the predictions of a model that has a network. It is measured at the fit,
//! since a model holds no rows.

use std::collections::{BTreeMap, HashSet};

use ndarray::{Array1, Array2, Axis};
use rand::seq::IndexedRandom;

use super::Model;
use super::effect::{Curve, Effect};
use crate::data::{Splice, Tasks, generator};
use crate::error::Result;
use crate::text::labels::spell_number;

/// Importances come from as many rows as give about this many predictions, within these bounds.
const PREDICTIONS: usize = 6000;
const FEWEST_ROWS: usize = 16;
const MOST_ROWS: usize = 512;
/// Of rows that differ in more numbers than this, only the network's strongest so many are measured.
const MOST_MEASURED: usize = 256;
/// The rows that are predicted at a time, since a wide table's are long.
const BAND: usize = 2048;
/// The features that get a curve, its most points, the rows behind each, and the most outputs on it.
const CURVES: usize = 6;
const POINTS: usize = 10;
const CURVE_ROWS: usize = 48;
const CURVE_OUTPUTS: usize = 4;

/// The features in which two rows differ.
fn differences(table: &Tasks, [row, donor]: [usize; 2]) -> impl Iterator<Item = usize> {
    let mut numbers = BTreeMap::<usize, [u64; 2]>::new();
    for (side, row) in [row, donor].into_iter().enumerate() {
        table.features.visit_row(row, |column, value| {
            numbers.entry(column).or_default()[side] = value.to_bits()
        });
    }
    let numbers = numbers
        .into_iter()
        .filter(|(_, [ours, theirs])| ours != theirs)
        .map(|entry| entry.0);
    let labels = table
        .categories
        .iter()
        .chain(&table.dates)
        .zip(table.features.ncols()..);
    numbers.chain(
        labels
            .filter(move |(column, _)| column.code(row) != column.code(donor))
            .map(|entry| entry.1),
    )
}

/// For each point of a feature's curve: a row that has its value, its text, and any position.
fn points(
    table: &Tasks,
    derived: &Tasks,
    column: usize,
) -> Result<Vec<(usize, String, Option<f64>)>> {
    let (width, all) = (table.features.ncols(), Vec::from_iter(0..table.rows()));
    if let Some(category) = column
        .checked_sub(width)
        .and_then(|at| table.categories.get(at))
    {
        let (counts, mut firsts) = (category.counts(&all), all);
        firsts.sort_by_key(|&row| {
            (
                std::cmp::Reverse(counts[category.code(row) as usize]),
                category.code(row),
            )
        });
        firsts.dedup_by_key(|row| category.code(*row));
        return Ok(firsts
            .iter()
            .take(POINTS)
            .map(|&row| {
                (
                    row,
                    Some(category.label(row))
                        .filter(|label| !label.is_empty())
                        .unwrap_or("(blank)")
                        .into(),
                    None,
                )
            })
            .collect());
    }
    let dates = column
        .checked_sub(width + table.categories.len())
        .map(|at| &derived.dates[at]);
    let (source, column) = match dates {
        Some(dates) => (derived, derived.locate([&dates.name].into_iter())?[0]),
        None => (table, column),
    };
    let mut values = Vec::from_iter(
        all.iter()
            .map(|&row| (source.features.get(row, column), row)),
    );
    values.retain(|&(value, row)| {
        !value.is_nan() && dates.is_none_or(|dates| !dates.label(row).is_empty())
    });
    values.sort_by(|a, b| a.0.total_cmp(&b.0));
    let quantiles = |values: &[(f64, usize)]| {
        let mut picked = Vec::from_iter((0..POINTS).filter_map(|at| {
            values
                .get((2 * at + 1) * values.len() / (2 * POINTS))
                .copied()
        }));
        picked.dedup_by_key(|point| point.0);
        picked
    };
    let mut picked = quantiles(&values);
    // A column that is mostly one value shows its others too.
    if picked.len() < POINTS / 2 {
        values.dedup_by_key(|point| point.0);
        picked = quantiles(&values);
    }
    let text = |value: f64, row: usize| {
        dates.map_or_else(|| spell_number(value), |dates| dates.label(row).into())
    };
    Ok(picked
        .into_iter()
        .map(|(value, row)| (row, text(value, row), Some(value)))
        .collect())
}

impl Model {
    /// What each feature does to the predictions, from the most important on. Empty unless the model has a network.
    pub fn effects(&self) -> &[Effect] {
        &self.effects
    }

    fn expectations(&self, table: &Tasks, splices: &[Splice]) -> Result<Array2<f64>> {
        let mut all = Array2::zeros((0, self.output_names().len()));
        for band in splices.chunks(BAND) {
            all.append(
                Axis(0),
                self.predict(&table.spliced(band))?.expectations().view(),
            )
            .expect("the outputs agree");
        }
        Ok(all)
    }

    fn output_names(&self) -> Vec<String> {
        let names = self
            .targets()
            .into_iter()
            .enumerate()
            .flat_map(
                |(target, name)| match (self.classes(target), self.labels(target)) {
                    (Some([_, second]), _) => vec![format!("{name}={second}")],
                    (None, Some(labels)) => labels
                        .iter()
                        .map(|label| format!("{name}={label}"))
                        .collect(),
                    (None, None) => vec![name.to_owned()],
                },
            );
        names.collect()
    }

    /// `table` is the user's, and `derived` has its dates as numbers.
    pub(crate) fn measure_effects(&self, table: &Tasks, derived: &Tasks) -> Result<Vec<Effect>> {
        let labelled = table
            .categories
            .iter()
            .chain(&table.dates)
            .map(|column| &column.name);
        let names = Vec::from_iter(table.feature_names.iter().chain(labelled));
        let all = Vec::from_iter(0..table.rows());
        let sample = Vec::from_iter(all.sample(&mut generator(0, 0), MOST_ROWS).copied());
        let strongest = HashSet::<&str>::from_iter(
            self.network
                .iter()
                .flat_map(|network| network.strongest_numbers(MOST_MEASURED)),
        );
        let is_wide =
            differences(table, [sample[0], sample[sample.len() - 1]]).count() > MOST_MEASURED;
        let is_measured = |&column: &usize| {
            !is_wide
                || column >= table.features.ncols()
                || strongest.contains(names[column].as_str())
        };
        // Each row takes one feature at a time from the next row.
        let (mut splices, mut places, mut used) = (Vec::new(), Vec::new(), 0);
        while used < sample.len() && (used < FEWEST_ROWS || splices.len() < PREDICTIONS) {
            let (row, donor) = (sample[used], sample[(used + 1) % sample.len()]);
            splices.extend(
                differences(table, [row, donor])
                    .filter(is_measured)
                    .map(|column| Splice { row, column, donor }),
            );
            places.resize(splices.len(), used);
            used += 1;
        }
        let unchanged = self.expectations(
            table,
            &Vec::from_iter(sample.iter().map(|&row| Splice {
                row,
                column: 0,
                donor: row,
            })),
        )?;
        let variances = unchanged.var_axis(Axis(0), 0.0);
        let shares: Array1<f64> = variances.mapv(|variance| {
            if variance > 0.0 {
                0.5 / (variance * (used * variances.len()) as f64)
            } else {
                0.0
            }
        });
        let mut importances = vec![0.0; names.len()];
        for ((splice, &at), changed) in splices
            .iter()
            .zip(&places)
            .zip(self.expectations(table, &splices)?.rows())
        {
            importances[splice.column] += (&changed - &unchanged.row(at)).pow2().dot(&shares);
        }
        let mut order = Vec::from_iter(0..names.len());
        order.sort_by(|&a, &b| importances[b].total_cmp(&importances[a]));

        let curve = |column: usize| {
            let (points, rows) = (
                points(table, derived, column)?,
                &sample[..sample.len().min(CURVE_ROWS)],
            );
            let splices = points.iter().flat_map(|&(donor, ..)| {
                rows.iter().map(move |&row| Splice { row, column, donor })
            });
            let found = self.expectations(table, &Vec::from_iter(splices))?;
            let means = |output: usize| {
                found
                    .column(output)
                    .exact_chunks(rows.len())
                    .into_iter()
                    .map(|point| point.sum() / rows.len() as f64)
                    .collect()
            };
            Ok(Curve {
                positions: points.iter().filter_map(|point| point.2).collect(),
                values: points.into_iter().map(|point| point.1).collect(),
                means: self
                    .output_names()
                    .into_iter()
                    .zip(0..CURVE_OUTPUTS)
                    .map(|(name, output)| (name, means(output)))
                    .collect(),
            })
        };
        let effect = |(rank, column): (usize, usize)| {
            let (importance, curve): (f64, Option<Result<Curve>>) = (
                importances[column],
                (rank < CURVES && importances[column] > 0.0).then(|| curve(column)),
            );
            Ok(Effect {
                feature: names[column].clone(),
                importance: if importance.is_finite() {
                    importance
                } else {
                    0.0
                },
                curve: curve.transpose()?,
            })
        };
        order.into_iter().enumerate().map(effect).collect()
    }
}
