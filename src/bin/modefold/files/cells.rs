//! A table with one row for each cell of a tensor, as indices and values.

use anyhow::{Result, ensure};
use ndarray::Array2;

use super::grid::{Grid, Mode, TimeColumn};
use super::labels;
use super::table::Table;
use super::timeline::{self, Every};

/// The columns named by `--index`, `--value`, and `--time` with `--every`.
pub struct CellColumns<'a> {
    pub index: &'a [String],
    pub value: &'a str,
    pub time: Option<(&'a str, Every)>,
}

pub struct Cells {
    /// The index modes, then `day` and `slot` if there is a time column.
    pub grid: Grid,
    /// Observations x modes. A row whose value is missing gives labels but is left out here.
    pub indices: Array2<usize>,
    pub values: Vec<f64>,
    pub queries: Option<Queries>,
}

/// Every row of the `--at` table.
pub struct Queries {
    pub indices: Array2<usize>,
    /// There if the table has the value column, with NaN where it is missing.
    pub values: Option<Vec<f64>>,
}

impl Cells {
    /// Labels that occur only in `at` join the modes.
    pub fn from_tables(table: &Table, at: Option<&Table>, columns: &CellColumns) -> Result<Self> {
        let value_column = table.column(columns.value)?;
        let mut used = vec![value_column];
        let mut locate = |name: &str| {
            let column = table.column(name)?;
            ensure!(
                !used.contains(&column),
                "column {name:?} is named twice among --index, --time and --value"
            );
            used.push(column);
            let mut found = vec![(table, column)];
            if let Some(at) = at {
                found.push((at, at.column(name)?));
            }
            Ok((table.name(column).to_owned(), found))
        };

        let mut labelled = Vec::new();
        for name in columns.index {
            let (name, found) = locate(name)?;
            labelled.push((name, labels::order(&found)?));
        }
        let mut time = None;
        if let Some((name, every)) = columns.time {
            let (name, found) = locate(name)?;
            let folded = timeline::fold(&found, every)?;
            labelled.extend([("day".into(), folded.days), ("slot".into(), folded.slots)]);
            time = Some(TimeColumn {
                name,
                zone: folded.zone,
            });
        }
        let position = |row: usize, mode: usize| labelled[mode].1.positions[row] as usize;

        let mut values = table.numbers(value_column)?;
        let mut indices = Vec::with_capacity(values.len() * labelled.len());
        for row in (0..values.len()).filter(|&row| !values[row].is_nan()) {
            indices.extend((0..labelled.len()).map(|mode| position(row, mode)));
        }
        values.retain(|value| !value.is_nan());
        ensure!(
            !values.is_empty(),
            "{}: this and every other value is missing",
            table.place(0, value_column)
        );
        let indices = Array2::from_shape_vec((values.len(), labelled.len()), indices)?;

        let queries = match at {
            Some(at) => Some(Queries {
                indices: Array2::from_shape_fn((at.rows(), labelled.len()), |(row, mode)| {
                    position(table.rows() + row, mode)
                }),
                values: at
                    .find(columns.value)?
                    .map(|column| at.numbers(column))
                    .transpose()?,
            }),
            None => None,
        };
        let modes = labelled
            .into_iter()
            .map(|(name, mode)| Mode {
                name,
                labels: mode.labels,
            })
            .collect();
        let grid = Grid {
            modes,
            value_name: table.name(value_column).to_owned(),
            time,
        };
        Ok(Self {
            grid,
            indices,
            values,
            queries,
        })
    }
}

#[cfg(test)]
mod tests {
    use ndarray::{ArrayD, array};

    use super::super::testing::{Scratch, assert_fails, table};
    use super::*;

    #[test]
    fn missing_values_and_queries_define_labels() {
        let known = table("well,dose,y\nD10,1,5\nD2,2,NA\nD2,1,0\n");
        let at = table("Dose,Well\n1.5,D10\n");
        let columns = CellColumns {
            index: &["well".into(), "dose".into()],
            value: "y",
            time: None,
        };
        let cells = Cells::from_tables(&known, Some(&at), &columns).unwrap();
        assert_eq!(cells.grid.modes[1].labels, ["1", "1.5", "2"]);
        assert_eq!(
            (cells.indices, cells.values),
            (array![[1, 0], [0, 0]], vec![5.0, 0.0])
        );
        let queries = cells.queries.unwrap();
        assert_eq!((queries.indices, queries.values), (array![[1, 1]], None));
        assert_fails(
            Cells::from_tables(
                &known,
                None,
                &CellColumns {
                    value: "dose",
                    ..columns
                },
            ),
            "named twice",
        );
    }

    #[test]
    fn timestamps_are_folded_and_written_back() {
        let known =
            table("at,stop,n\n31.01.2024 9:00,A,4\n31.01.2024 10:00,A,6\n01.02.2024 9:00,A,5\n");
        let columns = CellColumns {
            index: &["stop".into()],
            value: "n",
            time: Some(("at", "1h".parse().unwrap())),
        };
        let cells = Cells::from_tables(&known, None, &columns).unwrap();
        assert_eq!(cells.indices, array![[0, 0, 0], [0, 0, 1], [0, 1, 0]]);

        let scratch = Scratch::new();
        let path = scratch.path("out.csv");
        let values = ArrayD::from_shape_vec(cells.grid.shape(), vec![4.0, 6.0, 5.0, 7.5]).unwrap();
        cells
            .grid
            .write_csv(
                &path,
                values.view(),
                values.mapv(|value| value < 7.0).view(),
            )
            .unwrap();
        let written = std::fs::read_to_string(path).unwrap();
        assert!(written.starts_with("stop,at,n,filled\nA,2024-01-31T09:00:00,4,false\n"));
        assert!(written.ends_with("A,2024-02-01T10:00:00,7.5,true\n"));
    }
}
