//! Devices, files and seeded data for the tests.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use modefold::ndarray::{Array, Array1, Array2, ArrayD, Dimension, ShapeBuilder};
use modefold::{Device, Model, Tasks};
use npyz::WriterBuilder;
use proptest::test_runner::{Config as ProptestConfig, RngSeed};
use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};
use serde_json::Value;

/// Goes past the harness's capture, so that a skip shows in a passing run.
fn say_skipped(cause: &str) {
    let name = std::thread::current().name().unwrap_or_default().to_owned();
    std::io::Write::write_all(
        &mut std::io::stderr(),
        format!("skipped in {name}: {cause}\n").as_bytes(),
    )
    .unwrap();
}

/// The best adapter, for every trial too. Having none is a failure under CI.
pub fn gpu() -> Option<Device> {
    static GPU: LazyLock<modefold::Result<Device>> = LazyLock::new(Device::gpu);
    if let Err(cause) = &*GPU {
        assert!(std::env::var_os("CI").is_none(), "{cause}");
        say_skipped(&cause.to_string());
    }
    GPU.as_ref().ok().cloned().map(Device::only)
}

pub fn devices() -> Vec<Device> {
    [Device::cpu()].into_iter().chain(gpu()).collect()
}

/// The folder of real data sets. Having none is a failure under CI.
pub fn data() -> Option<PathBuf> {
    let folder = std::env::var_os("MODEFOLD_DATA").map(PathBuf::from);
    if folder.is_none() {
        assert!(std::env::var_os("CI").is_none(), "MODEFOLD_DATA is not set");
        say_skipped("MODEFOLD_DATA is not set");
    }
    folder
}

/// A scratch folder, if there is ffmpeg. Having none is a failure under CI.
pub fn with_ffmpeg() -> Option<Folder> {
    let is_there = std::process::Command::new("ffmpeg")
        .arg("-version")
        .output()
        .is_ok();
    if !is_there {
        assert!(std::env::var_os("CI").is_none(), "ffmpeg is not on PATH");
        say_skipped("ffmpeg is not on PATH");
    }
    is_there.then(Folder::new)
}

pub fn fixture(name: &str) -> PathBuf {
    Path::new("tests/fixtures")
        .join(name)
        .canonicalize()
        .unwrap()
}

#[track_caller]
pub fn assert_close(found: f64, expected: f64, tolerance: f64, what: impl std::fmt::Debug) {
    assert!(
        (found - expected).abs() <= tolerance,
        "{what:?}: {found} is not within {tolerance:e} of {expected}"
    );
}

#[track_caller]
pub fn assert_fails<T>(outcome: modefold::Result<T>, parts: &[&str]) {
    let message = outcome.err().expect("an error").to_string();
    assert!(
        parts.iter().all(|part| message.contains(part)),
        "{message:?} lacks one of {parts:?}"
    );
}

/// The largest difference between entries, which is NaN if any is.
pub fn distance<'a, A: Copy + Into<f64> + 'a, B: Copy + Into<f64> + 'a>(
    a: impl IntoIterator<Item = &'a A>,
    b: impl IntoIterator<Item = &'a B>,
) -> f64 {
    let (a, b): (Vec<_>, Vec<_>) = (a.into_iter().collect(), b.into_iter().collect());
    assert_eq!(a.len(), b.len());
    a.into_iter()
        .zip(b)
        .map(|(&a, &b)| (a.into() - b.into()).abs())
        .max_by(f64::total_cmp)
        .unwrap()
}

pub fn rmse<D: Dimension>(a: &Array<f64, D>, b: &Array<f64, D>) -> f64 {
    (a - b).pow2().mean().unwrap().sqrt()
}

pub struct Random(ChaCha8Rng);

impl Random {
    pub fn new(seed: u64) -> Self {
        Self(ChaCha8Rng::seed_from_u64(seed))
    }

    pub fn below(&mut self, bound: usize) -> usize {
        self.0.random_range(0..bound)
    }

    pub fn normal<S: ShapeBuilder>(&mut self, shape: S) -> Array<f64, S::Dim> {
        Array::from_shape_simple_fn(shape, || self.0.sample(rand_distr::StandardNormal))
    }

    pub fn count(&mut self, mean: f64) -> f64 {
        self.0.sample(rand_distr::Poisson::new(mean).unwrap())
    }

    /// A sum of `rank` outer products, with entries of about unit size.
    pub fn low_rank(&mut self, shape: &[usize], rank: usize) -> ArrayD<f64> {
        let factors: Vec<_> = shape
            .iter()
            .map(|&size| self.normal((size, rank)))
            .collect();
        ArrayD::from_shape_fn(shape, |index| {
            let term = |part| {
                (0..shape.len())
                    .map(|mode| factors[mode][[index[mode], part]])
                    .product::<f64>()
            };
            (0..rank).map(term).sum::<f64>() / (rank as f64).sqrt()
        })
    }

    /// Keeps a share of the entries, and puts NaN in the rest.
    pub fn thin(&mut self, tensor: &ArrayD<f64>, share: f64) -> ArrayD<f64> {
        tensor.mapv(|value| {
            if self.0.random_bool(share) {
                value
            } else {
                f64::NAN
            }
        })
    }

    /// `rows` noisy examples for each row of `weights`.
    pub fn study(&mut self, weights: &Array2<f64>, rows: usize, noise: f64) -> Study {
        let x = self.normal((weights.nrows() * rows, weights.ncols()));
        let task: Vec<usize> = (0..x.nrows()).map(|row| row / rows).collect();
        let y = Array1::from_shape_fn(x.nrows(), |row| x.row(row).dot(&weights.row(task[row])))
            + noise * self.normal(x.nrows());
        Study { x, y, task }
    }
}

#[derive(Clone)]
pub struct Study {
    pub x: Array2<f64>,
    pub y: Array1<f64>,
    pub task: Vec<usize>,
}

impl Study {
    pub fn labels(&self, label: impl Fn(usize) -> usize) -> Vec<String> {
        self.task
            .iter()
            .map(|&task| label(task).to_string())
            .collect()
    }

    pub fn table(&self) -> Tasks {
        Tasks::new(self.x.view())
            .task("task", self.labels(|task| task))
            .target("y", self.y.view())
    }

    /// The tasks as a tensor, three to a row, with the extras that `graph` and `orthogonal` need.
    pub fn grid(&self) -> Tasks {
        let table = Tasks::new(self.x.view())
            .task("row", self.labels(|task| task / 3))
            .task("column", self.labels(|task| task % 3));
        table
            .target("y", self.y.view())
            .group("group", self.labels(|task| task % 2))
            .edge("0/0", "0/1", 1.0)
            .edge("0/1", "1/1", 0.5)
    }

    pub fn signs(&self) -> Self {
        Self {
            y: self.y.mapv(f64::signum),
            ..self.clone()
        }
    }
}

/// A row for each task.
pub fn weights(model: &Model) -> Array2<f64> {
    let tasks = model.tasks();
    Array2::from_shape_fn((tasks.len(), tasks[0].weights.len()), |(task, feature)| {
        tasks[task].weights[feature]
    })
}

pub fn read_npy<T: npyz::Deserialize>(path: impl AsRef<Path>) -> ArrayD<T> {
    let bytes = std::fs::read(path).unwrap();
    let file = npyz::NpyFile::new(&bytes[..]).unwrap();
    let shape: Vec<usize> = file.shape().iter().map(|&size| size as usize).collect();
    let shape = shape.set_f(file.order() == npyz::Order::Fortran);
    ArrayD::from_shape_vec(shape, file.into_vec().unwrap()).unwrap()
}

/// A scratch folder in which the command runs.
pub struct Folder(tempfile::TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), contents).unwrap();
    }

    pub fn text(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    /// `code` is NumPy's name of the element type.
    pub fn npy<T: npyz::Serialize + Copy>(
        &self,
        name: &str,
        code: &str,
        order: npyz::Order,
        array: &ArrayD<T>,
    ) {
        let shape: Vec<u64> = array.shape().iter().map(|&size| size as u64).collect();
        let options = npyz::WriteOptions::new()
            .dtype(npyz::DType::Plain(code.parse().unwrap()))
            .shape(&shape)
            .order(order);
        let mut writer = options
            .writer(std::io::BufWriter::new(
                std::fs::File::create(self.path(name)).unwrap(),
            ))
            .begin_nd()
            .unwrap();
        let stored = if order == npyz::Order::C {
            array.view()
        } else {
            array.t()
        };
        writer.extend(stored.iter().copied()).unwrap();
        writer.finish().unwrap();
    }

    /// The words of `line` are the arguments. `$DATA` and `$FIXTURES` stand for those folders.
    pub fn command(&self, line: &str) -> std::process::Command {
        // Binaries that were built elsewhere say where the command is now.
        let program =
            std::env::var("MODEFOLD_COMMAND").unwrap_or(env!("CARGO_BIN_EXE_modefold").into());
        let (data, fixtures) = (
            std::env::var("MODEFOLD_DATA").unwrap_or_default(),
            fixture(""),
        );
        let mut command = std::process::Command::new(program);
        command.args(line.split_whitespace().map(|word| {
            word.replace("$DATA", &data)
                .replace("$FIXTURES", fixtures.to_str().unwrap())
        }));
        command
            .current_dir(self.0.path())
            .env_remove("MODEFOLD_DEVICE");
        command
    }

    /// The JSON report of a run that must succeed.
    #[track_caller]
    pub fn run(&self, line: &str) -> Value {
        let output = self.command(line).arg("--json").output().unwrap();
        assert!(
            output.status.success(),
            "{line}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        serde_json::from_slice(&output.stdout).unwrap()
    }

    #[track_caller]
    pub fn fails(&self, line: &str, code: i32, parts: &[&str]) {
        let output = self.command(line).output().unwrap();
        let message = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(code), "{line}: {message}");
        assert!(
            parts.iter().all(|part| message.contains(part)),
            "{message:?} lacks one of {parts:?}"
        );
    }
}

#[track_caller]
pub fn number(value: &Value) -> f64 {
    value
        .as_f64()
        .unwrap_or_else(|| panic!("{value} is no number"))
}

pub fn numbers(value: &Value) -> Vec<f64> {
    value.as_array().unwrap().iter().map(number).collect()
}

#[track_caller]
pub fn assert_warns(report: &Value, part: &str) {
    assert!(
        report["warnings"].to_string().contains(part),
        "{}",
        report["warnings"]
    );
}

pub fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(0),
        failure_persistence: None,
        max_shrink_iters: 20,
        ..ProptestConfig::default()
    }
}
