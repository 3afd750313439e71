//! A table with one row for each cell of a tensor, as indices and values.

use anyhow::{Result, ensure};
use modefold::table::{Cells, Column, Every};
use ndarray::{Array2, ArrayView2, Axis};

use super::grid::{Grid, Repeats};
use super::source::Source;
use super::table::Table;

/// The columns named by `--index`, `--value`, and `--time` with `--every`.
pub struct CellColumns<'a> {
    pub index: &'a [String],
    pub value: &'a str,
    pub time: Option<(&'a str, Every)>,
}

pub struct CellTable {
    /// The table's rows, then those of `--at`, whose labels join the modes.
    pub cells: Cells,
    /// The value in each of the table's rows, with NaN where it is missing.
    pub values: Vec<f64>,
    pub value_name: String,
    /// The table's column of values, and then those of the modes.
    used: Vec<usize>,
    pub queries: Option<Queries>,
    /// Warnings about labels.
    pub warnings: Vec<String>,
}

/// Every row of the `--at` table.
pub struct Queries {
    pub indices: Array2<usize>,
    /// The true values, if the table has the value column, with NaN where one is missing.
    pub values: Option<Vec<f64>>,
}

impl CellTable {
    pub fn read(table: &Table, at: Option<&Table>, columns: &CellColumns) -> Result<Self> {
        let value_column = table.column(columns.value)?;
        let mut used = vec![value_column];
        let mut labels = |name: &str| {
            let column = table.column(name)?;
            ensure!(
                !used.contains(&column),
                "column {name:?} is named twice among --index, --time and --value"
            );
            used.push(column);
            table.label_column(column, at)
        };
        let index = columns
            .index
            .iter()
            .map(|name| labels(name))
            .collect::<Result<Vec<_>>>()?;
        let cells = match columns.time {
            Some((name, every)) => Cells::in_time(&index, &labels(name)?, every)?,
            None => Cells::new(&index)?,
        };
        let (values, about_words) = table.measurements(value_column)?;
        ensure!(
            values.iter().any(|value| !value.is_nan()),
            "{}: this and every other value is missing",
            table.place(0, value_column)
        );
        let queries = |at: &Table| -> Result<Queries> {
            Ok(Queries {
                indices: cells.indices().split_at(Axis(0), table.rows()).1.to_owned(),
                values: at
                    .find(columns.value)?
                    .map(|column| at.numbers(column))
                    .transpose()?,
            })
        };
        Ok(Self {
            queries: at.map(queries).transpose()?,
            value_name: table.name(value_column).to_owned(),
            warnings: index
                .iter()
                .filter_map(Column::warning)
                .chain(about_words)
                .collect(),
            cells,
            values,
            used,
        })
    }

    /// The table's named columns that are neither a mode nor the values.
    pub fn others(&self, table: &Table) -> impl Iterator<Item = usize> {
        table.columns().filter(|column| !self.used.contains(column))
    }

    /// The tensor index of each of `values`.
    pub fn indices(&self) -> ArrayView2<'_, usize> {
        self.cells.indices().split_at(Axis(0), self.values.len()).0
    }

    /// Groups the rows of `given` by cell. Returns the means in each hour that a clock change
    /// repeats, and the number of readings in cells whose readings differ. The two occurrences
    /// (turns) of a repeated hour count as one cell unless `apart` is set.
    pub fn by_instant(&self, given: &[f64], apart: bool) -> (Repeats, usize) {
        let indices = self.indices();
        let slot = |row: usize| indices.row(row).into_iter();
        let turns: Vec<_> = (0..given.len())
            .map(|row| apart.then(|| self.cells.turn(row)).flatten())
            .collect();
        let compare = |&a: &usize, &b: &usize| slot(a).cmp(slot(b)).then(turns[a].cmp(&turns[b]));
        let mut rows: Vec<usize> = (0..given.len())
            .filter(|&row| !given[row].is_nan())
            .collect();
        rows.sort_unstable_by(compare);
        let (mut repeats, mut merged) = (Repeats::new(), 0);
        for together in rows.chunk_by(|a, b| compare(a, b).is_eq()) {
            let (first, values) = (together[0], together.iter().map(|&row| given[row]));
            if values.clone().any(|value| value != given[first]) {
                merged += together.len();
            }
            if let Some(turn) = turns[first] {
                let mean = values.sum::<f64>() / together.len() as f64;
                repeats.insert((indices.row(first).to_vec(), turn), mean);
            }
        }
        (repeats, merged)
    }

    /// The rows of the `table`, to be written back. See [`Source`] for the other arguments.
    pub fn source<'a>(
        &'a self,
        table: &'a Table,
        keeps_repeats: bool,
        given: Option<&'a [f64]>,
    ) -> Source<'a> {
        let indices = self.indices();
        let key = |row: usize| (indices.row(row).to_slice(), self.cells.turn(row));
        let mut rows = Vec::from_iter(0..table.rows());
        rows.sort_by_key(|&row| key(row));
        let is_other = |column: &usize| {
            !self.used.contains(column)
                && (!table.name(*column).is_empty()
                    || table.cells(*column).any(|cell| !cell.is_empty()))
        };
        Source {
            table,
            cells: &self.cells,
            rows,
            value: self.used[0],
            others: (0..table.width()).filter(is_other).collect(),
            keeps_repeats,
            given,
        }
    }

    pub fn grid(&self) -> Grid<'_> {
        Grid::Labelled(&self.cells, &self.value_name)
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
        let cells = CellTable::read(&known, Some(&at), &columns).unwrap();
        assert_eq!(cells.cells.modes()[1].1, ["1", "1.5", "2"]);
        assert_eq!(cells.indices(), array![[1, 0], [0, 2], [0, 0]]);
        assert_eq!(format!("{:?}", cells.values), "[5.0, NaN, 0.0]");
        let queries = cells.queries.unwrap();
        assert_eq!((queries.indices, queries.values), (array![[1, 1]], None));
        assert_fails(
            CellTable::read(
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
        let cells = CellTable::read(&known, None, &columns).unwrap();
        assert_eq!(cells.indices(), array![[0, 0, 0], [0, 0, 1], [0, 1, 0]]);

        let scratch = Scratch::new();
        let path = scratch.path("out.csv");
        let values = ArrayD::from_shape_vec(cells.cells.shape(), vec![4.0, 6.0, 5.0, 7.5]).unwrap();
        cells
            .grid()
            .write_csv(
                &path,
                values.view(),
                values.mapv(|value| value < 7.0).view(),
                &[],
                (&Repeats::new(), None),
            )
            .unwrap();
        let written = std::fs::read_to_string(path).unwrap();
        assert!(written.starts_with("stop,at,n,filled\nA,2024-01-31T09:00:00,4,false\n"));
        assert!(written.ends_with("A,2024-02-01T10:00:00,7.5,true\n"));
    }
}
