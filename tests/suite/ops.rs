//! The public kernels on both backends, judged by plain arithmetic in f64.

use modefold::Device;
use modefold::ndarray::{Array, Array2, Array3, ArrayD, Axis, Dimension, Ix2, array};
use modefold::ops::{self, Spectral, TuckerSize};

use crate::support::*;

fn narrow<D: Dimension>(array: &Array<f64, D>) -> Array<f32, D> {
    array.mapv(|value| value as f32)
}

fn item(batch: &ArrayD<f32>, at: usize) -> Array2<f64> {
    batch
        .index_axis(Axis(0), at)
        .mapv(f64::from)
        .into_dimensionality::<Ix2>()
        .unwrap()
}

/// Orthonormal vectors that rebuild the matrix from descending values leave no other values
/// possible. They are compared with those of f64 too.
fn check_svd(device: &Device, batch: &Array3<f64>, tolerance: f64) -> ArrayD<f32> {
    let (svd, exact) = (
        ops::svd(device, narrow(batch).view()).unwrap(),
        ops::svd(&Device::cpu(), batch.view()).unwrap().s,
    );
    for (at, matrix) in batch.outer_iter().enumerate() {
        let (u, vt, values) = (
            item(&svd.u, at),
            item(&svd.vt, at),
            svd.s.index_axis(Axis(0), at).mapv(f64::from),
        );
        let (identity, allowed, what) = (
            Array2::<f64>::eye(values.len()),
            tolerance * exact[[at, 0]],
            (device, batch.dim()),
        );
        let scaled = (&u * &values).into_dimensionality::<Ix2>().unwrap();
        assert_close(
            distance(&scaled.dot(&vt), matrix),
            0.0,
            allowed,
            ("product", what),
        );
        assert_close(
            distance(&u.t().dot(&u), &identity),
            0.0,
            tolerance,
            ("u", what),
        );
        assert_close(
            distance(&vt.dot(&vt.t()), &identity),
            0.0,
            tolerance,
            ("vt", what),
        );
        assert_close(
            distance(&values, exact.index_axis(Axis(0), at)),
            0.0,
            allowed,
            ("values", what),
        );
    }
    svd.s
}

fn check_svd_sizes(sizes: &[usize]) {
    let mut random = Random::new(1);
    for device in devices() {
        for &n in sizes {
            let count = if n > 100 { 1 } else { 3 };
            for shape in [(count, n, n), (count, 2 * n + 1, n), (count, n, n + 7)] {
                check_svd(&device, &random.normal(shape), 2e-5);
            }
            let deficient = random.low_rank(&[2, n, n + 3], n.div_ceil(3));
            check_svd(&device, &deficient.into_dimensionality().unwrap(), 2e-5);
        }
    }
}

#[test]
fn svd_of_small_sizes() {
    check_svd_sizes(&[1, 2, 3, 16, 17, 31, 32, 33, 65]);
}

#[test]
#[ignore = "slow on a software adapter"]
fn svd_of_large_sizes() {
    check_svd_sizes(&[160, 300]);
}

#[test]
fn svd_of_awkward_matrices() {
    let rotation = ops::svd(&Device::cpu(), Random::new(2).normal((4, 4)).view()).unwrap();
    let [u, vt] =
        [rotation.u, rotation.vt].map(|factor| factor.into_dimensionality::<Ix2>().unwrap());
    let graded = [1.0, 1e-2, 1e-4, 1e-6];
    let cases = [
        (Array2::ones((3, 5)), vec![15f64.sqrt(), 0.0, 0.0]),
        (
            array![[1., 2., 2.], [2., -1., -1.], [2., 1., -1.]],
            vec![10f64.sqrt(), 10f64.sqrt(), 1.0],
        ),
        (
            (u * modefold::ndarray::aview1(&graded)).dot(&vt),
            graded.to_vec(),
        ),
        (array![[-7.0]], vec![7.0]),
        (Array2::zeros((2, 3)), vec![0.0; 2]),
    ];
    for device in devices() {
        for (matrix, expected) in &cases {
            let values = check_svd(&device, &matrix.clone().insert_axis(Axis(0)), 1e-5);
            assert_close(distance(&values, expected), 0.0, 1e-5 * expected[0], matrix);
        }
        check_svd(
            &device,
            &(Random::new(3).normal((1, 3, 1_000_000)) + 1.0),
            1e-5,
        );
        assert_fails(
            ops::svd(&device, array![[1.0, f32::NAN]].view()),
            &["[0, 1]", "NaN"],
        );
        assert_fails(
            ops::prox(&device, array![[f32::NAN]].view(), Spectral::Trace, 1.0),
            &["NaN"],
        );
    }
}

/// The CPU takes these a vector lane each, so each must come out as it does alone.
#[test]
fn a_batch_of_proxes_is_each_matrix_alone() {
    let (cpu, mut random) = (Device::cpu(), Random::new(9));
    for rows in [1, 2, 7, 33] {
        let mut batch = random.normal((19, rows, 40));
        batch.index_axis_mut(Axis(0), 3).fill(0.0);
        batch.index_axis_mut(Axis(0), 4).fill(2.0);
        let prox = |matrices: &ArrayD<f64>| {
            ops::prox(&cpu, matrices.view(), Spectral::Trace, 3.0)
                .unwrap()
                .point
        };
        for (matrix, found) in batch
            .outer_iter()
            .zip(prox(&batch.clone().into_dyn()).outer_iter())
        {
            let alone = prox(&matrix.to_owned().into_dyn());
            assert!(
                (&found - &alone).iter().all(|gap| gap.abs() < 1e-11),
                "{rows}"
            );
        }
    }
}

#[test]
fn prox_of_equal_singular_values_and_of_zero() {
    let q = ops::svd(&Device::cpu(), Random::new(4).normal((64, 64)).view())
        .unwrap()
        .u;
    for device in devices() {
        let prox = ops::prox(&device, narrow(&(2.0 * &q)).view(), Spectral::Trace, 0.5).unwrap();
        assert_close(distance(&prox.point, &(1.5 * &q)), 0.0, 1e-5, &device);
        assert_close(prox.value, 96.0, 1e-3, &device);
        let zeros = Array2::<f32>::zeros((64, 64));
        assert_eq!(
            ops::prox(&device, zeros.view(), Spectral::Trace, 0.5)
                .unwrap()
                .point,
            zeros
        );
    }
}

#[test]
fn matmul_of_every_kernel_shape() {
    let mut random = Random::new(5);
    for device in devices() {
        for (count, rows, depth, cols) in [
            (1, 1, 1, 1),
            (5, 3, 4, 2),
            (2, 33, 70, 65),
            (1, 260, 40, 300),
            (1, 3, 300_000, 3),
            (1, 20, 70_000, 9),
        ] {
            let (a, b) = (
                random.normal((count, rows, depth)),
                random.normal((count, depth, cols)),
            );
            let product = ops::matmul(&device, narrow(&a).view(), narrow(&b).view()).unwrap();
            for at in 0..count {
                let expected = a.index_axis(Axis(0), at).dot(&b.index_axis(Axis(0), at));
                assert_close(
                    distance(product.index_axis(Axis(0), at), &expected),
                    0.0,
                    2e-5 * (depth as f64).sqrt(),
                    (&device, rows, depth, cols),
                );
            }
        }
        let two_by_three = Array2::<f32>::ones((2, 3));
        assert_fails(
            ops::matmul(&device, two_by_three.view(), two_by_three.view()),
            &["2 x 3"],
        );
    }
}

#[test]
fn more_elements_than_one_row_of_workgroups_covers() {
    let column = Array2::from_shape_fn((65_536 * 256 + 3, 1), |(row, _)| (row % 1000) as f32);
    for device in devices() {
        let product = ops::matmul(&device, column.view(), array![[2.0f32]].view()).unwrap();
        assert!(product == 2.0 * &column, "{device:?}");
    }
}

#[test]
fn unfoldings_and_mode_products_of_a_transposed_view() {
    let mut random = Random::new(6);
    let stored = random.normal((19, 3, 40, 17)).into_dyn();
    let (tensor, single) = (stored.t(), narrow(&stored));
    for device in devices() {
        for mode in 0..4 {
            let order: Vec<usize> = [mode]
                .into_iter()
                .chain((0..4).filter(|&other| other != mode))
                .collect();
            let size = tensor.shape()[mode];
            let expected = tensor
                .view()
                .permuted_axes(order)
                .to_shape((size, tensor.len() / size))
                .unwrap()
                .into_owned();
            assert_eq!(
                ops::unfold(&device, single.t(), mode).unwrap(),
                narrow(&expected)
            );
            let matrix = random.normal((5, size));
            let product =
                ops::mode_product(&device, single.t(), narrow(&matrix).view(), mode).unwrap();
            assert_close(
                distance(
                    &ops::unfold(&device, product.view(), mode).unwrap(),
                    &matrix.dot(&expected),
                ),
                0.0,
                1e-4,
                (&device, mode),
            );
        }
    }
}

#[test]
fn tucker_by_ranks_and_by_tolerance() {
    let mut random = Random::new(7);
    let tensor =
        narrow(&(random.low_rank(&[20, 35, 9], 3) + 0.001 * random.normal(vec![20, 35, 9])));
    for device in devices() {
        for size in [
            TuckerSize::Ranks(vec![3, 3, 3]),
            TuckerSize::Tolerance(0.02),
        ] {
            let model = ops::tucker(&device, tensor.view(), size).unwrap();
            assert_eq!(model.core().shape(), [3, 3, 3]);
            assert_close(
                distance(&ops::expand(&device, &model).unwrap(), &tensor),
                0.0,
                0.006,
                &device,
            );
        }
        assert_fails(
            ops::tucker(&device, tensor.view(), TuckerSize::Ranks(vec![3, 3, 10])),
            &["mode 2"],
        );
    }
}

#[test]
fn a_device_opens_asynchronously_and_crosses_threads() {
    fn shared<T: Send + Sync>() {}
    shared::<(
        Device,
        modefold::Completion,
        modefold::MultiTask,
        modefold::Model,
        modefold::Factored,
        modefold::Error,
    )>();
    let Some(gpu) = gpu() else { return };
    let opening = Device::gpu_async();
    let opened = std::thread::spawn(|| pollster::block_on(opening))
        .join()
        .unwrap()
        .unwrap();
    assert_eq!(format!("{:?}", opened.only()), format!("{gpu:?}"));
}
