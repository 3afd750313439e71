//! Side features: the tables that `--side` names, and the columns that describe a table's own labels.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use modefold::Observations;
use modefold::internal::folded;
use modefold::table::Side;

use crate::common::Common;
use crate::files::table::Table;
use crate::usage::Usage;

#[derive(clap::Args)]
pub struct Sides {
    /// For cp: a table of features for the labels of that index column, which is its first. It may be repeated
    #[arg(long = "side", value_name = "COL=FILE", value_parser = parse, help_heading = "Tables")]
    named: Vec<(String, PathBuf)>,
}

fn parse(text: &str) -> Result<(String, PathBuf), String> {
    let (column, path) = text
        .split_once('=')
        .ok_or("expected COL=FILE, such as film=films.csv")?;
    Ok((column.into(), path.into()))
}

/// A column's cells, with a blank for each missing value.
pub fn cells(table: &Table, column: usize) -> impl Iterator<Item = &str> {
    (0..table.rows()).map(move |row| {
        if table.is_missing(row, column) {
            ""
        } else {
            table.cell(row, column)
        }
    })
}

impl Sides {
    pub fn is_empty(&self) -> bool {
        self.named.is_empty()
    }

    pub fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.named.iter().map(|named| &named.1)
    }

    /// Hands each table to `take`, with the place of its column among the `modes`.
    pub fn read<T>(
        &self,
        common: &Common,
        modes: &[&str],
        first: T,
        mut take: impl FnMut(T, usize, &Side) -> modefold::Result<T>,
    ) -> Result<T> {
        self.named.iter().try_fold(first, |taker, (name, path)| {
            let exact = modes.iter().position(|mode| mode == name);
            let Some(mode) =
                exact.or_else(|| modes.iter().position(|mode| folded(mode) == folded(name)))
            else {
                bail!(Usage(format!(
                    "--side names {name:?}, which is not an index column: {}",
                    modes.join(", ")
                )));
            };
            let table = common.table(path)?;
            let key = table.find(name)?.unwrap_or(0);
            let others = Vec::from_iter(table.columns().filter(|&column| column != key));
            ensure!(
                !others.is_empty(),
                "{} has labels, and no column of features",
                path.display()
            );
            if let Some(complaint) = others.iter().find_map(|&column| table.about_signs(column)) {
                bail!(complaint);
            }
            let columns = others
                .iter()
                .map(|&column| (table.name(column), cells(&table, column)));
            let side = Side::new(&table.label_column(key, None)?, columns)?;
            take(taker, mode, &side).with_context(|| format!("cannot use {}", path.display()))
        })
    }
}

/// Gives each of the `index` columns those of the `others` that are constant within its labels. The rows of `at` count too.
pub fn among<'a>(
    mut seen: Observations<'a>,
    (table, at): (&Table, Option<&Table>),
    index: &[String],
    others: &[usize],
) -> Result<Observations<'a>> {
    for (mode, name) in index.iter().enumerate().filter(|_| !others.is_empty()) {
        let with_cells = |&column: &usize| {
            let name = table.name(column);
            let more = at.and_then(|at| Some(cells(at, at.find(name).ok()??)));
            (name, cells(table, column).chain(more.into_iter().flatten()))
        };
        let labels = table.label_column(table.column(name)?, at)?;
        if let Some(side) = Side::among(&labels, others.iter().map(with_cells)) {
            seen = seen.with_side(mode, &side)?;
        }
    }
    Ok(seen)
}
