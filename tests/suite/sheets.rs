//! Tables as columns of text, for the tests of schemas.

use serde_json::Value;

use crate::support::*;

#[derive(Clone, Default)]
pub struct Sheet(pub Vec<(String, Vec<String>)>);

impl Sheet {
    pub fn with<T: ToString>(mut self, name: &str, cells: impl IntoIterator<Item = T>) -> Self {
        let cells = cells.into_iter().map(|cell| cell.to_string());
        self.0.push((name.into(), cells.collect()));
        self
    }

    /// Adds numbers with three decimals.
    pub fn real<'a>(self, name: &str, values: impl IntoIterator<Item = &'a f64>) -> Self {
        self.with(name, values.into_iter().map(|value| format!("{value:.3}")))
    }

    /// Puts `text` in the column's rows for which `holds` is true.
    pub fn put(mut self, name: &str, text: &str, holds: impl Fn(usize) -> bool) -> Self {
        let column = self.0.iter_mut().find(|column| column.0 == name).unwrap();
        for (_, cell) in column.1.iter_mut().enumerate().filter(|cell| holds(cell.0)) {
            *cell = text.into();
        }
        self
    }

    pub fn hide(self, name: &str, holds: impl Fn(usize) -> bool) -> Self {
        self.put(name, "", holds)
    }

    pub fn in_order(&self, rows: &[usize]) -> Self {
        let pick = |(name, cells): &(String, Vec<String>)| {
            (
                name.clone(),
                rows.iter().map(|&row| cells[row].clone()).collect(),
            )
        };
        Self(self.0.iter().map(pick).collect())
    }

    pub fn cells(&self, name: &str) -> &[String] {
        &self.0.iter().find(|column| column.0 == name).unwrap().1
    }

    pub fn numbers(&self, name: &str) -> Vec<f64> {
        let cells = self.cells(name).iter();
        cells.map(|cell| cell.parse().unwrap_or(f64::NAN)).collect()
    }

    pub fn csv(&self) -> String {
        let mut writer = csv::Writer::from_writer(Vec::new());
        writer
            .write_record(self.0.iter().map(|column| &column.0))
            .unwrap();
        for row in 0..self.0[0].1.len() {
            writer
                .write_record(self.0.iter().map(|column| &column.1[row]))
                .unwrap();
        }
        String::from_utf8(writer.into_inner().unwrap()).unwrap()
    }

    pub fn parse(text: &str) -> Self {
        let mut reader = csv::Reader::from_reader(text.as_bytes());
        let names = reader.headers().unwrap().clone();
        let rows = Vec::from_iter(reader.records().map(Result::unwrap));
        let add = |sheet: Self, (at, name)| sheet.with(name, rows.iter().map(|row| &row[at]));
        names.iter().enumerate().fold(Self::default(), add)
    }

    /// What `complete` makes of it, and the report.
    #[track_caller]
    pub fn completed(&self, flags: &str) -> (Self, Value) {
        let folder = Folder::new();
        folder.write("in.csv", self.csv());
        let report = folder.run(&format!("complete in.csv -o out.csv {flags}"));
        (Self::parse(&folder.text("out.csv")), report)
    }
}

/// The root mean square error in the rows that are `hidden`.
pub fn error_in<'a>(
    fills: &[f64],
    truth: impl IntoIterator<Item = &'a f64>,
    hidden: impl Fn(usize) -> bool,
) -> f64 {
    let errors = fills
        .iter()
        .zip(truth)
        .enumerate()
        .filter(|pair| hidden(pair.0));
    let squares = Vec::from_iter(errors.map(|(_, (fill, truth))| (fill - truth).powi(2)));
    (squares.iter().sum::<f64>() / squares.len() as f64).sqrt()
}

/// Linear interpolation by row, within each series of `length` rows.
pub fn lines(values: &[f64], length: usize) -> Vec<f64> {
    let fill = |row: usize| {
        let (first, is_known) = (row / length * length, |row: &usize| !values[*row].is_nan());
        match (
            (first..=row).rfind(is_known),
            (row..first + length).find(is_known),
        ) {
            (Some(a), Some(b)) if a < b => {
                values[a] + (values[b] - values[a]) * (row - a) as f64 / (b - a) as f64
            }
            (a, b) => a.or(b).map_or(f64::NAN, |row| values[row]),
        }
    };
    (0..values.len()).map(fill).collect()
}

/// A moment so many seconds after 2024 began, in a format of `strftime`.
pub fn stamp(seconds: usize, format: &str) -> String {
    let start = jiff::civil::date(2024, 1, 1).at(0, 0, 0, 0);
    (start + jiff::SignedDuration::from_secs(seconds as i64))
        .strftime(format)
        .to_string()
}

/// A random walk that starts again every `length` rows.
pub fn walk(random: &mut Random, rows: usize, length: usize, step: f64) -> Vec<f64> {
    let mut values = (step * random.normal(rows)).to_vec();
    (1..rows)
        .filter(|row| row % length > 0)
        .for_each(|row| values[row] += values[row - 1]);
    values
}

/// Marks one row in `one_in`, at random.
pub fn scattered(
    random: &mut Random,
    rows: usize,
    one_in: usize,
) -> impl Fn(usize) -> bool + Clone + use<> {
    let marks = Vec::from_iter((0..rows).map(|_| random.below(one_in) == 0));
    move |row| marks[row]
}

pub fn kind_of<'a>(report: &'a Value, name: &str) -> &'a str {
    let columns = report["table"]["schema"]["columns"].as_array().unwrap();
    let column = columns.iter().find(|column| column["name"] == name);
    column.unwrap()["kind"].as_str().unwrap()
}

/// The index and the time, as `a,b;c`.
pub fn layout_of(report: &Value) -> String {
    let names = |key: &str| {
        let names = report["table"]["schema"][key].as_array().unwrap();
        Vec::from_iter(names.iter().map(|name| name.as_str().unwrap())).join(",")
    };
    format!("{};{}", names("index"), names("time"))
}
