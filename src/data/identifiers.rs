//! Finds features that are row identifiers, and so cannot help to predict new rows.

use super::Tasks;

/// With fewer rows, every value may differ by chance.
const FEWEST_ROWS: usize = 30;
/// A category is an identifier if it has at least this many labels per row.
const DISTINCT: f64 = 0.95;
/// Distinct integers are an identifier if their range is under this multiple of the number of rows.
const SPARSEST: f64 = 2.0;

impl Tasks {
    pub(crate) fn identifier_warnings(&self) -> Vec<String> {
        let rows = self.rows();
        let is_numbering = |(_, column): &(&String, ndarray::ArrayView1<f64>)| {
            let mut values: Vec<f64> = column
                .iter()
                .copied()
                .take_while(|value| value.fract() == 0.0)
                .collect();
            values.sort_by(f64::total_cmp);
            values.dedup();
            values.len() == rows && values[rows - 1] - values[0] < SPARSEST * rows as f64
        };
        if rows < FEWEST_ROWS {
            return Vec::new();
        }
        let numbers = self
            .feature_names
            .iter()
            .zip(
                self.features
                    .dense()
                    .into_iter()
                    .flat_map(|matrix| matrix.columns()),
            )
            .filter(is_numbering);
        let labels = self
            .categories
            .iter()
            .filter(|column| column.levels.len() as f64 >= DISTINCT * rows as f64);
        let names = numbers
            .map(|(name, _)| name)
            .chain(labels.map(|column| &column.name));
        names.map(|name| format!("the feature {name:?} looks like an identifier, since its values do not repeat; if it is one, leave it out")).collect()
    }
}
