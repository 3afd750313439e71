//! Compares every kernel on a GPU with the CPU.

use ndarray::{Array1, Array2, Array3, ArrayView, Axis, Dimension};

use super::bench::{distance, noise};
use super::{Completion, Compression, Device, MultiTask, ops};
use crate::data::{Loss, Tasks};
use crate::error::Result;
use crate::model::completion::Penalty;
use crate::model::multitask::{Kernel, Regularizer};

/// The relative distance from the CPU's result that is allowed after one kernel, and after a short fit.
const KERNEL_TOLERANCE: f64 = 1e-4;
const FIT_TOLERANCE: f64 = 1e-2;
const ITERATIONS: usize = 3;

/// How a device did on one small job, from [`Device::check`].
#[derive(Clone, Debug, serde::Serialize)]
#[non_exhaustive]
pub struct Check {
    /// The operation or the method.
    pub name: &'static str,
    /// Whether it ran, and agreed with the CPU.
    pub passed: bool,
    /// The relative distance from the CPU's result, if it ran.
    pub difference: Option<f64>,
    /// Why it did not run.
    pub failure: Option<String>,
}

type Trial = Box<dyn Fn(&Device) -> Result<Vec<f64>>>;

impl Device {
    /// Runs small jobs that between them use every shader, here and on the CPU. It takes seconds, most
    /// of them to compile the shaders. Open the device by name, since `auto` keeps small jobs on the CPU.
    pub fn check(&self) -> Vec<Check> {
        let compare = |(name, allowed, trial): (&'static str, f64, Trial)| {
            let outcome = trial(self).and_then(|found| Ok(distance(&found, &trial(&Self::cpu())?)));
            Check {
                name,
                passed: outcome
                    .as_ref()
                    .is_ok_and(|&difference| difference <= allowed),
                difference: outcome.as_ref().ok().copied(),
                failure: outcome.err().map(|error| error.to_string()),
            }
        };
        let kernels = kernels()
            .into_iter()
            .map(|(name, trial)| (name, KERNEL_TOLERANCE, trial));
        let fits = completions().into_iter().chain(models());
        kernels
            .chain(fits.map(|(name, trial)| (name, FIT_TOLERANCE, trial)))
            .map(compare)
            .collect()
    }
}

fn random(shape: [usize; 3]) -> Array3<f32> {
    Array3::from_shape_vec(shape, noise(shape.iter().product(), 0))
        .expect("the shape is the array's")
}

fn listed<D: Dimension>(array: ArrayView<f32, D>) -> Vec<f64> {
    array.iter().copied().map(f64::from).collect()
}

/// Each shape takes another shader, or another variant of one.
fn kernels() -> Vec<(&'static str, Trial)> {
    fn each<const N: usize>(
        shapes: [[usize; 3]; N],
        run: fn(&Device, Array3<f32>) -> Result<Vec<f64>>,
    ) -> Trial {
        Box::new(move |device| {
            let results = shapes.map(|shape| run(device, random(shape)));
            Ok(results.into_iter().collect::<Result<Vec<_>>>()?.concat())
        })
    }
    fn gram(device: &Device, rows: &Array3<f32>) -> Result<Array3<f32>> {
        ops::matmul(device, rows.view(), rows.view().permuted_axes([0, 2, 1]))
    }
    // The last two take the larger tiles.
    let products = [
        [2, 9, 5],
        [1, 3, 9000],
        [2, 70, 50],
        [1, 20, 3000],
        [2, 30, 40],
        [128, 64, 16],
        [128, 128, 16],
    ];
    vec![
        (
            "matmul",
            each(products, |device, rows| {
                Ok(listed((gram(device, &rows)? / rows.dim().2 as f32).view()))
            }),
        ),
        (
            "unfold",
            each([[5, 40, 37]], |device, tensor| {
                let [middle, last] = [1, 2].map(|mode| ops::unfold(device, tensor.view(), mode));
                Ok([listed(middle?.view()), listed(last?.view())].concat())
            }),
        ),
        (
            "svd",
            each([[3, 9, 20], [2, 40, 31], [1, 40, 70]], |device, batch| {
                let ops::Svd { u, s, vt } = ops::svd(device, batch.view())?;
                let whole = ops::matmul(
                    &Device::cpu(),
                    (u * s.view().insert_axis(Axis(1))).view(),
                    vt.view(),
                )?;
                Ok([listed(s.view()), listed(whole.view())].concat())
            }),
        ),
        (
            "solve",
            each(
                [[20, 5, 30], [2, 40, 160], [1, 150, 600]],
                |device, rows| {
                    let (matrices, (count, order, _)) = (gram(&Device::cpu(), &rows)?, rows.dim());
                    Ok(listed(
                        ops::solve(device, matrices.view(), Array2::ones((count, order)).view())?
                            .view(),
                    ))
                },
            ),
        ),
        (
            "compress",
            each([[6, 10, 12]], |device, tensor| {
                let packed = Compression::psnr(30.0)
                    .device(device)
                    .compress(tensor.view())?;
                // Any error within the bound is correct, so the 100 makes differences in it count for little.
                Ok(vec![100.0, packed.report().error])
            }),
        ),
    ]
}

fn completions() -> Vec<(&'static str, Trial)> {
    let fill_where = |builder: Completion, shape: [usize; 3], observed_share: f32| -> Trial {
        let mut tensor = random(shape);
        for ((i, j, k), entry) in tensor.indexed_iter_mut() {
            let signal = (0.3 * i as f32 + 0.2 * j as f32).sin() * (0.1 * k as f32).cos();
            *entry = if entry.abs() < observed_share {
                signal + 0.1 * *entry
            } else {
                f32::NAN
            };
        }
        let builder = builder.max_iter(ITERATIONS);
        Box::new(move |device| {
            let filled = builder
                .clone()
                .device(device)
                .fit(tensor.view())?
                .into_array();
            let gaps = filled
                .iter()
                .zip(&tensor)
                .filter(|(_, given)| given.is_nan());
            Ok(gaps.map(|(&fill, _)| fill.into()).collect())
        })
    };
    let fill = |builder, shape| fill_where(builder, shape, 0.6);
    let of = |penalty| Completion::new().penalty(penalty).lambda(0.1);
    let small = [8, 9, 10];
    let patches = of(Penalty::Patches)
        .ordered_modes(&[0, 1])
        .patch(&[3, 3])
        .sweeps(2);
    // These patches have about as many observations as neighbours, so their systems take both forms.
    let clip = of(Penalty::Patches)
        .ordered_modes(&[0, 1, 2])
        .patch(&[4, 5, 5])
        .sweeps(2);
    vec![
        ("trace", fill(of(Penalty::Trace), [6, 36, 40])),
        (
            "smooth",
            fill(of(Penalty::Smooth).stiffness(&[1.0; 3]).tension(0.5), small),
        ),
        (
            "smooth, with few gaps",
            fill_where(
                of(Penalty::Smooth)
                    .lambda(0.0)
                    .stiffness(&[1.0; 3])
                    .tension(0.5),
                [8, 20, 20],
                0.995,
            ),
        ),
        (
            "autoregressive",
            fill(
                of(Penalty::Autoregressive)
                    .time_mode(0)
                    .lags(&[1, 2])
                    .rank(2),
                [90, 2, 3],
            ),
        ),
        (
            "gaussian",
            fill(of(Penalty::Gaussian).rank(6).clusters(1), [60, 2, 3]),
        ),
        (
            "restoring network",
            fill(of(Penalty::Network).width(8).members(2), [60, 2, 3]),
        ),
        ("patches", fill(patches.robust(true).mu(1.0), [14, 14, 1])),
        ("patches, on a clip", fill(clip, [8, 14, 14])),
        ("tucker", fill(of(Penalty::Tucker).ranks(&[2, 2, 2]), small)),
        (
            "cp",
            fill(
                Completion::new()
                    .penalty(Penalty::COMPONENTS)
                    .rank(20)
                    .draws(2),
                small,
            ),
        ),
        (
            "non-negative cp",
            fill(of(Penalty::COMPONENTS).rank(1).nonnegative(true), small),
        ),
    ]
}

fn models() -> Vec<(&'static str, Trial)> {
    let fit = |builder: MultiTask, is_classifier: bool| -> Trial {
        let x = random([1, 120, 3]).remove_axis(Axis(0));
        let y = Array1::from_shape_fn(x.nrows(), |row| {
            let value =
                x[[row, 0]] + 0.2 * (row % 12) as f32 * x[[row, 1]] + (row as f32).powi(2).sin();
            if is_classifier { value.signum() } else { value }
        });
        let labels = (0..x.nrows()).map(|row| (row % 12).to_string());
        let table = Tasks::new(x.view())
            .task("task", labels)
            .target("y", y.view());
        Box::new(move |device| {
            let model = builder
                .clone()
                .max_iter(ITERATIONS)
                .device(device)
                .fit(&table)?;
            Ok(model
                .predict_on(device, &table)?
                .scores()
                .iter()
                .copied()
                .collect())
        })
    };
    let of = |model| MultiTask::new().regularizer(model);
    let kernel = of(Regularizer::Ridge)
        .lambda(0.1)
        .kernel(Kernel::Gaussian)
        .bandwidth(1.0);
    vec![
        (
            "l21",
            fit(of(Regularizer::L21).lambda(0.01).loss(Loss::Logistic), true),
        ),
        (
            "dictionary",
            fit(of(Regularizer::Dictionary).atoms(2).alpha(1.0), false),
        ),
        ("kernel", fit(kernel, false)),
        (
            "network",
            fit(of(Regularizer::Network).width(8).loss(Loss::Logistic), true),
        ),
        (
            "mixed",
            fit(of(Regularizer::Mixed).varying(&["x1"]).nu(0.0), false),
        ),
    ]
}
