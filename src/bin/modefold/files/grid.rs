//! The names and labels of a tensor's modes, and a dense tensor written as a table under them.

use std::fmt::Debug;
use std::path::Path;

use anyhow::{Result, ensure};
use ndarray::ArrayViewD;

use super::csv_writer::{self, unused_name};

pub struct Mode {
    pub name: String,
    pub labels: Vec<String>,
}

pub struct Grid {
    pub modes: Vec<Mode>,
    pub(super) value_name: String,
    pub(super) time: Option<TimeColumn>,
}

/// The column that was folded into the last two modes.
pub(super) struct TimeColumn {
    pub name: String,
    pub zone: String,
}

impl Grid {
    /// For a tensor that came without labels: modes `i0`, `i1`, ... that count from 0.
    pub fn numbered(shape: &[usize]) -> Self {
        let mode = |(mode, &length): (usize, &usize)| Mode {
            name: format!("i{mode}"),
            labels: (0..length).map(|index| index.to_string()).collect(),
        };
        Self {
            modes: shape.iter().enumerate().map(mode).collect(),
            value_name: "value".into(),
            time: None,
        }
    }

    pub fn shape(&self) -> Vec<usize> {
        self.modes.iter().map(|mode| mode.labels.len()).collect()
    }

    /// Writes a row for each cell: its labels, its value, and `filled`, true where not `observed`.
    pub fn write_csv<T: Copy + Debug + Into<f64>>(
        &self,
        path: &Path,
        values: ArrayViewD<T>,
        observed: ArrayViewD<bool>,
    ) -> Result<()> {
        let shape = self.shape();
        ensure!(
            values.shape() == shape && observed.shape() == shape,
            "the result does not have the shape {shape:?} of its labels"
        );
        let (plain, folded) = self
            .modes
            .split_at(shape.len() - if self.time.is_some() { 2 } else { 0 });
        let mut header: Vec<&str> = plain.iter().map(|mode| mode.name.as_str()).collect();
        header.extend(self.time.iter().map(|time| time.name.as_str()));
        header.push(&self.value_name);
        let filled = unused_name("filled", &header);
        header.push(&filled);

        csv_writer::write(path, &header, |rows| {
            for ((index, &value), &observed) in values.indexed_iter().zip(&observed) {
                for (axis, mode) in plain.iter().enumerate() {
                    rows.text(&mode.labels[index[axis]])?;
                }
                if let (Some(time), [days, slots]) = (&self.time, folded) {
                    let (day, slot) = (index[plain.len()], index[plain.len() + 1]);
                    rows.text(&format!(
                        "{}T{}{}",
                        days.labels[day], slots.labels[slot], time.zone
                    ))?;
                }
                rows.number(value)?;
                rows.text(if observed { "false" } else { "true" })?;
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
        Grid::numbered(&[1, 2])
            .write_csv(&path, values.view(), observed.view())
            .unwrap();
        let written = std::fs::read_to_string(path).unwrap();
        assert_eq!(written, "i0,i1,value,filled\n0,0,0.1,false\n0,1,2,true\n");
    }
}
