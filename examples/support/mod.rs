//! Reading the examples' data, and making up stand-ins for it.

#![allow(dead_code, reason = "each example uses a part")]

use std::path::{Path, PathBuf};

use modefold::Tasks;
use modefold::ndarray::{Array, Array1, Array2, ArrayD, Axis, ShapeBuilder};
use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};

pub type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

/// The first argument. Without one, says that the example runs on a stand-in for `what`.
pub fn data_path(what: &str) -> Option<PathBuf> {
    let path = std::env::args_os().nth(1).map(PathBuf::from);
    if path.is_none() {
        println!("No path was given, so this runs on a generated stand-in for {what}.");
        println!("docs/data.md says where the real data is published.\n");
    }
    path
}

pub struct Random(ChaCha8Rng);

impl Random {
    pub fn seeded() -> Self {
        Self(ChaCha8Rng::seed_from_u64(0))
    }

    pub fn normal<S: ShapeBuilder>(&mut self, shape: S) -> Array<f64, S::Dim> {
        Array::from_shape_simple_fn(shape, || self.0.sample(rand_distr::StandardNormal))
    }

    pub fn below(&mut self, bound: usize) -> usize {
        self.0.random_range(0..bound)
    }
}

/// A `.npy` file of bytes or f32, in C order.
pub fn read_array(path: &Path) -> Outcome<ArrayD<f64>> {
    let bytes = std::fs::read(path)?;
    let file = npyz::NpyFile::new(&bytes[..])?;
    let shape: Vec<usize> = file.shape().iter().map(|&size| size as usize).collect();
    let values: Result<Vec<f64>, _> = match file.try_data::<u8>() {
        Ok(bytes) => bytes.map(|byte| byte.map(f64::from)).collect(),
        Err(file) => file
            .data::<f32>()?
            .map(|float| float.map(f64::from))
            .collect(),
    };
    Ok(ArrayD::from_shape_vec(shape, values?)?)
}

/// A table of numbers.
pub struct Table {
    pub names: Vec<String>,
    pub rows: Array2<f64>,
}

impl Table {
    pub fn read(path: &Path) -> Outcome<Self> {
        let mut reader = csv::Reader::from_path(path)?;
        let names: Vec<String> = reader.headers()?.iter().map(String::from).collect();
        let rows: Vec<Vec<f64>> = reader.deserialize().collect::<Result<_, _>>()?;
        Ok(Self {
            rows: Array2::from_shape_vec((rows.len(), names.len()), rows.concat())?,
            names,
        })
    }

    /// `train.csv` and `test.csv` in a folder, after a prefix.
    pub fn read_split(folder: &Path, prefix: &str) -> Outcome<[Self; 2]> {
        Ok([
            Self::read(&folder.join(format!("{prefix}train.csv")))?,
            Self::read(&folder.join(format!("{prefix}test.csv")))?,
        ])
    }

    /// A training and a test table of tasks that differ from their mean along two directions.
    pub fn stand_in(tasks: usize, features: usize, rows: [usize; 2], noise: f64) -> [Self; 2] {
        let mut random = Random::seeded();
        let weights = 0.3 * random.normal((tasks, 2)).dot(&random.normal((2, features)))
            + 0.5 * random.normal(features);
        rows.map(|each| {
            let mut rows = random.normal((tasks * each, features + 2));
            for (at, mut row) in rows.rows_mut().into_iter().enumerate() {
                let signal = row
                    .slice_axis(Axis(0), (1..=features).into())
                    .dot(&weights.row(at / each));
                (row[0], row[features + 1]) =
                    ((at / each + 1) as f64, signal + noise * row[features + 1]);
            }
            Self {
                names: (0..features + 2)
                    .map(|column| format!("x{column}"))
                    .collect(),
                rows,
            }
        })
    }

    /// The rows whose task is `wanted`. The first column is the task, and the last the target.
    pub fn tasks(&self, wanted: impl Fn(f64) -> bool) -> Tasks {
        let picked: Vec<usize> = (0..self.rows.nrows())
            .filter(|&row| wanted(self.rows[[row, 0]]))
            .collect();
        let (rows, last) = (self.rows.select(Axis(0), &picked), self.names.len() - 1);
        Tasks::new(rows.slice_axis(Axis(1), (1..last).into()))
            .feature_names(&self.names[1..last])
            .task("task", rows.column(0).iter().map(f64::to_string))
            .target("target", rows.column(last))
    }
}

pub fn rmse(errors: impl Iterator<Item = f64>) -> f64 {
    errors
        .collect::<Array1<f64>>()
        .pow2()
        .mean()
        .unwrap_or(0.0)
        .sqrt()
}

pub fn test_mse(model: &modefold::Model, test: &Tasks) -> Outcome<f64> {
    Ok(model
        .predict(test)?
        .score()
        .and_then(|score| score.mse)
        .ok_or("the test table has no target")?)
}
