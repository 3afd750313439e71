//! Finds a table's terms. Crossed and nested columns need no declaring.

use std::collections::HashMap;

use ndarray::ArrayView1;

use super::{Grouped, Grouping, Reading};
use crate::error::{Error, Result};

/// With more levels than this share of the rows, labels hardly repeat, and their effects are noise.
const REPEATING: f64 = 0.75;

/// The combinations of some columns that occur among some rows.
pub(crate) struct Levels {
    /// Each level's codes, one level after another.
    pub codes: Vec<u32>,
    pub count: usize,
    /// Each row's level, or `None` if the term does not apply to it.
    pub of_rows: Vec<Option<u32>>,
}

impl Levels {
    /// Levels are numbered as they first appear, and only rows that it `admits` have one.
    pub fn of(
        reading: &Reading,
        columns: &[usize],
        rows: impl Iterator<Item = usize>,
        admits: impl Fn(usize) -> bool,
    ) -> Self {
        let (mut known, mut codes, mut key) =
            (HashMap::<Vec<u32>, u32>::new(), Vec::new(), Vec::new());
        let level = |row: usize| {
            reading
                .key(columns, row, &mut key)
                .filter(|()| admits(row))?;
            Some(known.get(&key).copied().unwrap_or_else(|| {
                codes.extend_from_slice(&key);
                known.insert(key.clone(), known.len() as u32);
                known.len() as u32 - 1
            }))
        };
        let of_rows = rows.map(level).collect();
        Self {
            codes,
            count: known.len(),
            of_rows,
        }
    }

    fn varies_within(&self, values: ArrayView1<f64>) -> bool {
        let mut firsts = vec![None; self.count];
        self.of_rows
            .iter()
            .flatten()
            .zip(values)
            .any(|(&level, &value)| {
                (*firsts[level as usize].get_or_insert(value) - value).abs() > 1e-9
            })
    }
}

impl Reading {
    /// Writes a row's codes in some columns, if all are known.
    pub(super) fn key(&self, columns: &[usize], row: usize, key: &mut Vec<u32>) -> Option<()> {
        key.clear();
        for &column in columns {
            key.push(self.codes[column][row]?);
        }
        Some(())
    }
}

impl Grouped<'_> {
    fn levels(&self, columns: &[usize]) -> Levels {
        Levels::of(&self.reading, columns, 0..self.rows.len(), |_| true)
    }

    /// The features behind some columns' names.
    fn named(&self, names: &[String]) -> Result<Vec<usize>> {
        let mut features = Vec::new();
        for name in names {
            let unknown = || {
                Error::argument(
                    "varying",
                    format!("{name:?}"),
                    "a feature, and no category of over 100 levels",
                )
            };
            features.extend(
                self.encoder
                    .features_of(name)
                    .ok_or_else(unknown)?
                    .map(|at| at + 1),
            );
        }
        Ok(features)
    }

    /// Makes a grouping for each task column, for all of them `combined`, and for each wide category.
    /// Without names, every feature varies. None varies by a column within whose labels it is constant.
    pub fn groupings(&self, varying: Option<&[String]>, combined: bool) -> Result<Vec<Grouping>> {
        let named = varying.map(|names| self.named(names)).transpose()?;
        let mut wanted = self.features();
        wanted.retain(|feature| named.as_ref().is_none_or(|named| named.contains(feature)));
        let tasks = self.task_index.columns.len();
        let repeats = |levels: &Levels| levels.count as f64 <= REPEATING * self.rows.len() as f64;
        let mut found: Vec<_> = (0..tasks)
            .map(|column| (vec![column], self.levels(&[column])))
            .collect();
        if combined && tasks > 1 {
            let all: Vec<usize> = (0..tasks).collect();
            let levels = self.levels(&all);
            if repeats(&levels) && found.iter().all(|(_, single)| single.count < levels.count) {
                found.push((all, levels));
            }
        }
        let grouping = |(columns, levels): (Vec<usize>, Levels)| {
            let varies =
                |&&feature: &&usize| levels.varies_within(self.reading.rows.column(feature));
            let features = [&0].into_iter().chain(wanted.iter().filter(varies));
            Grouping {
                columns,
                features: features.copied().collect(),
            }
        };
        // Dates come last. Crossed with tasks in which every feature varies, they cost far more than they gain.
        let dates = if varying.is_none() {
            self.table.groupings.len()
        } else {
            0
        };
        let wide = (tasks..self.reading.codes.len() - dates)
            .filter(|&column| repeats(&self.levels(&[column])));
        let intercept = |column| Grouping {
            columns: vec![column],
            features: vec![0],
        };
        let several = found.into_iter().filter(|(_, levels)| levels.count > 1);
        Ok(several.map(grouping).chain(wide.map(intercept)).collect())
    }
}
