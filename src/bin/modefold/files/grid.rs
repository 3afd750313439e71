//! A dense tensor written as a table, with a row for each cell.

use std::collections::HashMap;
use std::path::Path;

use anyhow::Result;
use modefold::table::Cells;
use ndarray::{ArrayViewD, Dimension};

use super::csv_writer::{self, Rows, unused_name};
use super::source::{Line, Source};

/// What a cell of the tensor holds.
pub trait Entry: Copy {
    fn is_blank(self) -> bool;
    fn write(self, rows: &mut Rows) -> Result<()>;
}

macro_rules! entries {
    ($($kind:ty: $is_blank:expr, $write:ident;)*) => {$(
        impl Entry for $kind {
            fn is_blank(self) -> bool {
                $is_blank(self)
            }

            fn write(self, rows: &mut Rows) -> Result<()> {
                rows.$write(self)
            }
        }
    )*};
}
entries! {
    f32: f32::is_nan, number;
    f64: f64::is_nan, number;
    Option<i128>: |value: Self| value.is_none(), integer;
}

/// The reading in each occurrence of an hour that a clock change repeats, by (cell, occurrence).
pub type Repeats = HashMap<(Vec<usize>, usize), f64>;

/// The source of the table's column names and labels.
#[derive(Clone, Copy)]
pub enum Grid<'a> {
    /// Columns `i0`, `i1`, ... that count from 0.
    Numbered,
    /// The columns that the modes came from, and the name of the values.
    Labelled(&'a Cells, &'a str),
}

impl Grid<'_> {
    /// Writes each cell's labels, its value, `filled`, any `bounds`, and the source's other columns. A cell
    /// that was left missing is blank, and not filled.
    pub fn write_csv<T: Entry>(
        self,
        path: &Path,
        values: ArrayViewD<T>,
        observed: ArrayViewD<bool>,
        bounds: &[ArrayViewD<T>],
        (repeats, source): (&Repeats, Option<&Source>),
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
        let others = source.iter().flat_map(|source| {
            source
                .others
                .iter()
                .map(|&column| source.table.name(column))
        });
        let taken = Vec::from_iter(header.iter().copied().chain(others.clone()));
        let added = ["filled", "lower", "upper"].map(|name| unused_name(name, &taken));
        header.extend(added.iter().take(1 + bounds.len()).map(String::as_str));
        header.extend(others);

        let mut waiting = source.map_or(&[][..], |source| &source.rows);
        csv_writer::write_from(path, source.map(|source| source.table), &header, |rows| {
            for ((index, &value), &observed) in values.indexed_iter().zip(&observed) {
                let here = source.map_or(&[][..], |source| {
                    source.take_rows(&mut waiting, index.slice())
                });
                let instants = match self {
                    Self::Numbered => vec![
                        index
                            .slice()
                            .iter()
                            .map(|at| at.to_string().into())
                            .collect(),
                    ],
                    Self::Labelled(cells, _) => cells.rows(index.slice()),
                };
                let is_repeated = instants.len() > 1 && !repeats.is_empty();
                for (turn, labels) in instants.iter().enumerate() {
                    let reading = is_repeated.then(|| repeats.get(&(index.slice().to_vec(), turn)));
                    let lines = source.map(|source| source.lines(here, turn));
                    for line in lines.unwrap_or_else(|| vec![Line::default()]) {
                        labels.iter().try_for_each(|label| rows.text(label))?;
                        let written = line.value.filter(|value| observed && !value.is_nan());
                        if let Some(given) = reading.flatten().copied().or(written) {
                            let write = |rows: &mut Rows| match line.text {
                                Some(text) => rows.text(text),
                                None => rows.number(given),
                            };
                            write(rows)?;
                            rows.text("false")?;
                            bounds.iter().try_for_each(|_| write(rows))?;
                        } else {
                            let was_missing = is_repeated || !observed || line.value.is_some();
                            value.write(rows)?;
                            rows.text(if was_missing && !value.is_blank() {
                                "true"
                            } else {
                                "false"
                            })?;
                            bounds
                                .iter()
                                .try_for_each(|bound| bound[&index].write(rows))?;
                        }
                        match source {
                            Some(source) => source.end_row(rows, &line.rows)?,
                            None => rows.end_row()?,
                        }
                    }
                }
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
            .write_csv(
                &path,
                values.view(),
                observed.view(),
                &[],
                (&Repeats::new(), None),
            )
            .unwrap();
        let written = std::fs::read_to_string(path).unwrap();
        assert_eq!(written, "i0,i1,value,filled\n0,0,0.1,false\n0,1,2,true\n");
    }
}
