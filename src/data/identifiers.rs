//! Finds features that only name their rows, from which nothing carries over to new ones.

use super::Tasks;

/// With fewer rows, every value may differ by chance.
const FEWEST_ROWS: usize = 30;
/// The share of rows with a label of their own, and the most whole numbers for each row in a numbering.
const DISTINCT: f64 = 0.95;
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
            .zip(self.features.columns())
            .filter(is_numbering);
        let labels = self
            .categories
            .iter()
            .filter(|column| column.levels.len() as f64 >= DISTINCT * rows as f64);
        let names = numbers
            .map(|own| own.0)
            .chain(labels.map(|column| &column.name));
        names.map(|name| format!("the feature {name:?} looks like an identifier, since its values do not repeat; if it is one, leave it out")).collect()
    }
}
