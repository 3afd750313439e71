//! Timings of the kernels and of whole solves, with set-up and transfers kept apart.
//!
//! ```
//! use modefold::Device;
//! use modefold::bench::Case;
//!
//! let measured = Case::standard()[0].measure(&Device::cpu())?;
//! assert!(measured.seconds > 0.0);
//! # Ok::<(), modefold::Error>(())
//! ```

use std::time::Instant;

use ndarray::{Array1, Array2, Array3, Axis};
use rand::RngExt;
use rayon::prelude::*;

use super::{Completion, Device, MultiTask, Report};
use crate::backend::{
    Backend, Matrices, ModeView, Outputs, Placer, Precision, Product, Purpose, Systems, Workload,
    on_engine,
};
use crate::data::{Observations, Sealed, Tasks, convert, format_shape, generator};
use crate::error::Result;
use crate::model::completion::Penalty;
use crate::model::multitask::Regularizer;

/// A kernel is repeated for about this long, in seconds.
const DURATION: f64 = 0.25;
/// The entries of a result that are kept, to compare devices by.
const SAMPLE: usize = 4096;

/// One thing to time.
#[derive(Clone, Debug)]
pub struct Case<'a>(Work<'a>);

#[derive(Clone, Debug)]
enum Work<'a> {
    Matmul(usize),
    Unfold(usize, usize),
    Svd(usize, usize),
    Cholesky(usize, usize),
    /// A cube of CP rank 5 with a tenth observed.
    Cube(usize),
    Given(Box<Observations<'a>>),
    /// Tasks along each of two modes, and features.
    Multilinear([usize; 3]),
}

/// The times of one case on one device, in f32.
#[derive(Clone, Debug, serde::Serialize)]
#[non_exhaustive]
pub struct Measurement {
    /// What the first run took beyond a later one: compiling shaders, and allocating.
    pub setup_seconds: f64,
    /// For a solve, the work around its iterations: checking, scaling, setting up and finishing.
    pub prepare_seconds: f64,
    /// Moving the operands in and the result out.
    pub transfer_seconds: f64,
    /// One run in steady state. For a solve, all its iterations.
    pub seconds: f64,
    /// The work done in a second of steady state.
    pub rate: f64,
    /// The unit of `rate`.
    pub unit: &'static str,
    #[serde(skip)]
    sample: Vec<f64>,
}

impl Measurement {
    /// The relative distance between the results of two runs of one case.
    pub fn difference(&self, other: &Self) -> f64 {
        distance(&other.sample, &self.sample)
    }
}

impl<'a> Case<'a> {
    /// Products, unfoldings, batched SVDs and linear systems, and whole solves, each in rising sizes.
    pub fn standard() -> Vec<Self> {
        let products = [256, 1024, 2048, 4096].map(Work::Matmul);
        let unfoldings =
            [(128, 1), (128, 2), (384, 1), (384, 2)].map(|(side, mode)| Work::Unfold(side, mode));
        let decompositions =
            [(200, 32), (10_000, 32), (100, 128)].map(|(count, n)| Work::Svd(count, n));
        let systems = [(1000, 24), (100_000, 24), (1000, 128), (10, 512)]
            .map(|(count, n)| Work::Cholesky(count, n));
        let tasks = [[40, 10, 16], [1000, 100, 64]].map(Work::Multilinear);
        products
            .into_iter()
            .chain(unfoldings)
            .chain(decompositions)
            .chain(systems)
            .chain([48, 128, 256, 512].map(Work::Cube))
            .chain(tasks)
            .map(Self)
            .collect()
    }

    /// The exact `trace` completion of these observations.
    pub fn solve(seen: Observations<'a>) -> Self {
        Self(Work::Given(Box::new(seen)))
    }

    /// The kind of work.
    pub fn name(&self) -> &'static str {
        match self.0 {
            Work::Matmul(_) => "matmul",
            Work::Unfold(..) => "unfold",
            Work::Svd(..) => "svd",
            Work::Cholesky(..) => "solve",
            Work::Cube(_) | Work::Given(_) => "complete",
            Work::Multilinear(_) => "multilinear",
        }
    }

    /// Its size, in words.
    pub fn size(&self) -> String {
        match &self.0 {
            &Work::Matmul(n) => format_shape(&[n; 2]),
            &Work::Unfold(side, mode) => format!("{}, mode {mode}", format_shape(&[side; 3])),
            &(Work::Svd(count, n) | Work::Cholesky(count, n)) => {
                format!("{count} of {}", format_shape(&[n; 2]))
            }
            &Work::Cube(side) => format_shape(&[side; 3]),
            Work::Given(seen) => format_shape(seen.shape()),
            Work::Multilinear(shape) => format_shape(shape),
        }
    }

    /// Times the case.
    ///
    /// # Errors
    /// If it is too large for the device, or the device fails.
    pub fn measure(&self, device: &Device) -> Result<Measurement> {
        let complete = |seen: &Observations| {
            time_solve(|| {
                let exact = Completion::new()
                    .penalty(Penalty::PLAIN)
                    .lambda(0.0)
                    .device(device);
                let completed = exact.fit_observations::<f32>(seen)?;
                Ok((
                    completed.report().clone(),
                    sample(completed.array().as_slice().unwrap_or_default()),
                ))
            })
        };
        match &self.0 {
            &Work::Cube(side) => complete(&Observations::from_array(cube(side).view())),
            Work::Given(seen) => complete(seen),
            &Work::Multilinear(shape) => {
                let table = tasks(shape);
                time_solve(|| {
                    let model = MultiTask::new()
                        .regularizer(Regularizer::Multilinear)
                        .lambda(0.1 / (shape[0] as f64).sqrt() / shape[1] as f64)
                        .tol(1e-3);
                    let model = model.precision(Precision::F32).device(device).fit(&table)?;
                    let super::model::Fit::Penalised(fit) = &model.fit else {
                        unreachable!("the model was named")
                    };
                    Ok((
                        model.report().clone(),
                        sample(fit.weights.specific.as_slice().unwrap_or_default()),
                    ))
                })
            }
            work => Ok(Placer::new(&device.0, None, Precision::F32)?
                .run(Purpose::Result, Workload::ENDLESS, |engine| {
                    on_engine!(engine, |backend| time_kernel(&backend, work))
                })?
                .0),
        }
    }
}

fn sample<T: Sealed>(values: &[T]) -> Vec<f64> {
    values
        .iter()
        .step_by((values.len() / SAMPLE) | 1)
        .map(|value| value.wide())
        .collect()
}

pub(super) fn distance(found: &[f64], expected: &[f64]) -> f64 {
    let gap: f64 = std::iter::zip(found, expected)
        .map(|(a, b)| (a - b).powi(2))
        .sum();
    let size: f64 = expected.iter().map(|entry| entry * entry).sum();
    (gap / size.max(f64::MIN_POSITIVE)).sqrt()
}

/// Random numbers, uniform on -1 to 1.
pub(super) fn noise(len: usize, stream: u64) -> Vec<f32> {
    let mut values = vec![0.0; len];
    values
        .par_chunks_mut(1 << 16)
        .enumerate()
        .for_each(|(piece, values)| {
            let mut random = generator(stream, piece as u64);
            values.fill_with(|| random.random_range(-1.0..1.0));
        });
    values
}

fn noise_matrix(rows: usize, cols: usize, stream: u64) -> Array2<f32> {
    Array2::from_shape_vec((rows, cols), noise(rows * cols, stream))
        .expect("the shape is the array's")
}

pub(crate) fn cube(side: usize) -> Array3<f32> {
    let factors = [0, 1, 2].map(|stream| noise_matrix(side, 5, stream));
    let mut cube =
        Array3::from_shape_vec([side; 3], noise(side.pow(3), 3)).expect("the shape is the array's");
    cube.axis_iter_mut(Axis(0))
        .into_par_iter()
        .enumerate()
        .for_each(|(index, mut slice)| {
            let signal = (&factors[1] * &factors[0].row(index)).dot(&factors[2].t());
            // One draw decides whether a cell is observed, and then serves as its noise.
            slice.zip_mut_with(&signal, |draw, signal| {
                *draw = if draw.abs() < 0.1 {
                    signal + 0.75 * *draw
                } else {
                    f32::NAN
                }
            });
        });
    cube
}

fn tasks([first, second, features]: [usize; 3]) -> Tasks {
    const ROWS: usize = 10;
    let factors = [(first, 0), (second, 1), (features, 2)]
        .map(|(size, stream)| noise_matrix(size, 5, stream));
    let x = noise_matrix(first * second * ROWS, features, 3);
    let errors = noise(first * second * ROWS, 4);
    let (along, labels) = (x.dot(&factors[2]), |row: usize| {
        [row / ROWS / second, row / ROWS % second]
    });
    let y = Array1::from_shape_fn(x.nrows(), |row| {
        (&factors[0].row(labels(row)[0]) * &factors[1].row(labels(row)[1])).dot(&along.row(row))
            + 0.1 * errors[row]
    });
    let column = |mode: usize| (0..x.nrows()).map(move |row| labels(row)[mode].to_string());
    Tasks::new(x.view())
        .task("first", column(0))
        .task("second", column(1))
        .target("y", y.view())
}

/// `solve` returns its report and a sample of its result. A long one is run once.
fn time_solve<P>(solve: impl Fn() -> Result<(Report<P>, Vec<f64>)>) -> Result<Measurement> {
    let first = solve()?;
    let first_seconds = first.0.seconds;
    let (report, sample) = if first_seconds < 10.0 {
        solve()?
    } else {
        first
    };
    let timings = report.timings;
    Ok(Measurement {
        setup_seconds: (first_seconds - report.seconds).max(0.0),
        prepare_seconds: timings.prepare + timings.validate,
        transfer_seconds: timings.transfer,
        seconds: timings.solve,
        rate: report.iterations as f64 / timings.solve,
        unit: "iterations/s",
        sample,
    })
}

fn time_kernel<B: Backend>(backend: &B, work: &Work) -> Result<Measurement> {
    // The SVD is counted as 22 n^3 operations, the usual figure for one with both sets of vectors.
    let (len, out_len, amount, unit) = match *work {
        Work::Matmul(n) => (n * n, n * n, 2.0 * (n as f64).powi(3), "GFLOP/s"),
        Work::Unfold(side, _) => (
            side.pow(3),
            side.pow(3),
            8.0 * (side as f64).powi(3),
            "GB/s",
        ),
        Work::Svd(count, n) => (
            count * n * n,
            count * n,
            22.0 * count as f64 * (n as f64).powi(3),
            "GFLOP/s",
        ),
        Work::Cholesky(count, n) => (
            count * n * n,
            count * n,
            (count * n * n) as f64 * (n as f64 / 3.0 + 2.0),
            "GFLOP/s",
        ),
        _ => unreachable!("solves are timed apart"),
    };
    let (values, fence) = (convert(noise(len, 0)), backend.zeros(1));
    let timed = |action: &mut dyn FnMut() -> Result<()>| -> Result<f64> {
        let started = Instant::now();
        action()?;
        backend.read(&[&fence])?;
        Ok(started.elapsed().as_secs_f64())
    };
    timed(&mut || Ok(()))?;
    let (mut values, mut input, mut out) = (Some(values), backend.zeros(0), backend.zeros(out_len));
    let upload = timed(&mut || {
        input = backend.upload(values.take().unwrap_or_default());
        Ok(())
    })?;
    let mut systems = None;
    if let Work::Cholesky(count, n) = *work {
        // Only the lower triangles are read. This shift exceeds their spectral radii, so all are definite.
        backend.add_to_diagonals(&mut input, [count, n], 3.0 * (n as f64).sqrt());
        systems = Some(Systems::uniform(backend, count, n));
    }
    let mut run = |times: usize| {
        (0..times).try_for_each(|_| {
            match *work {
                _ if let Some(systems) = &systems => {
                    backend.fill(&mut out, 1.0);
                    backend.solve(systems, &input, Outputs::solutions(&mut out, 1));
                }
                Work::Matmul(n) => backend.product(
                    &Product::packed(Matrices::one(n, n), Matrices::one(n, n)),
                    &input,
                    &input,
                    &mut out,
                ),
                Work::Unfold(side, mode) => {
                    backend.unfold(ModeView::of(&[side; 3], mode), &input, &mut out)
                }
                Work::Svd(count, n) => {
                    out = backend
                        .svd(backend.duplicate(&input, len), [count, n, n])?
                        .values
                }
                _ => {}
            }
            Ok(())
        })
    };
    let (first, second) = (timed(&mut || run(1))?, timed(&mut || run(1))?);
    let times = ((DURATION / second) as usize).min(200);
    let seconds = if times > 1 {
        timed(&mut || run(times))? / times as f64
    } else {
        second
    };
    let started = Instant::now();
    let result = backend.download(out)?;
    let transfer_seconds = upload + started.elapsed().as_secs_f64();
    Ok(Measurement {
        setup_seconds: (first - seconds).max(0.0),
        prepare_seconds: 0.0,
        transfer_seconds,
        seconds,
        rate: amount / seconds / 1e9,
        unit,
        sample: sample(&result),
    })
}
