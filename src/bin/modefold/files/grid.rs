//! A dense tensor written as a table, with a row for each cell.

use std::fmt::Debug;
use std::path::Path;

use anyhow::{Context, Result};
use modefold::table::Cells;
use ndarray::{ArrayViewD, Dimension};

use super::csv_writer::{self, unused_name};

/// What names a cell and its value.
#[derive(Clone, Copy)]
pub enum Grid<'a> {
    /// Columns `i0`, `i1`, ... that count from 0.
    Numbered,
    /// The columns that the modes came from, and the name of the values.
    Labelled(&'a Cells, &'a str),
}

impl Grid<'_> {
    /// Writes each cell's labels, its value, `filled`, and its `bounds` if there are any. A cell
    /// that was left missing is blank, and not filled.
    pub fn write_csv<T: Copy + Debug + Into<f64>>(
        self,
        path: &Path,
        values: ArrayViewD<T>,
        observed: ArrayViewD<bool>,
        bounds: &[ArrayViewD<T>],
    ) -> Result<()> {
        let numbered: Vec<String> = (0..values.ndim()).map(|mode| format!("i{mode}")).collect();
        let mut header = match self {
            Self::Numbered => numbered
                .iter()
                .map(String::as_str)
                .chain(["value"])
                .collect(),
            Self::Labelled(cells, value) => [cells.columns(), vec![value]].concat(),
        };
        let added = ["filled", "lower", "upper"].map(|name| unused_name(name, &header));
        header.extend(added.iter().take(1 + bounds.len()).map(String::as_str));

        csv_writer::write(path, &header, |rows| {
            for ((index, &value), &observed) in values.indexed_iter().zip(&observed) {
                match self {
                    Self::Numbered => index
                        .slice()
                        .iter()
                        .try_for_each(|at| rows.text(&at.to_string()))?,
                    Self::Labelled(cells, _) => {
                        let labels = cells.row(index.slice()).context("a cell has no labels")?;
                        labels.iter().try_for_each(|label| rows.text(label))?;
                    }
                }
                rows.number(value)?;
                rows.text(if observed || value.into().is_nan() {
                    "false"
                } else {
                    "true"
                })?;
                bounds
                    .iter()
                    .try_for_each(|bound| rows.number(bound[&index]))?;
                rows.end_row()?;
            }
            Ok(())
        })
    }
}

#[cfg(test)]
mod tests {
    use ndarray::array;

    use super::super::testing::Scratch;
    use super::*;

    #[test]
    fn an_unlabelled_tensor_is_numbered() {
        let scratch = Scratch::new();
        let path = scratch.path("out.csv");
        let (values, observed) = (
            array![[0.1f32, 2.0]].into_dyn(),
            array![[true, false]].into_dyn(),
        );
        Grid::Numbered
            .write_csv(&path, values.view(), observed.view(), &[])
            .unwrap();
        let written = std::fs::read_to_string(path).unwrap();
        assert_eq!(written, "i0,i1,value,filled\n0,0,0.1,false\n0,1,2,true\n");
    }
}
