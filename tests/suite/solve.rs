//! The batched Cholesky solve on both backends, judged by its residuals in f64.

use modefold::ndarray::{Array2, Array3, Axis, array, s};
use modefold::{Device, ops};

use crate::support::*;

fn definite(random: &mut Random, count: usize, n: usize) -> Array3<f64> {
    let mut batch = Array3::zeros((count, n, n));
    for mut matrix in batch.outer_iter_mut() {
        let factor: Array2<f64> = random.normal((n, n + 2));
        matrix.assign(&(factor.dot(&factor.t()) / n as f64 + 0.1 * Array2::<f64>::eye(n)));
    }
    batch
}

#[test]
fn every_class_of_order_gives_back_the_solution() {
    let mut random = Random::new(1);
    let sizes = [
        (70, 1),
        (33, 5),
        (19, 9),
        (37, 24),
        (5, 33),
        (3, 64),
        (3, 65),
        (2, 128),
        (2, 129),
        (2, 300),
    ];
    for ((count, n), columns) in sizes.into_iter().zip([1, 3, 20].into_iter().cycle()) {
        let (a, x) = (
            definite(&mut random, count, n),
            random.normal((count, n, columns)),
        );
        let b = ops::matmul(&Device::cpu(), a.view(), x.view()).unwrap();
        assert_close(
            distance(&ops::solve(&Device::cpu(), a.view(), b.view()).unwrap(), &x),
            0.0,
            1e-11,
            n,
        );
        for device in devices() {
            for scale in [1.0, 1e-20, 1e20] {
                let [a, b] = [&a, &b].map(|array| array.mapv(|value| (scale * value) as f32));
                let found = ops::solve(&device, a.view(), b.view()).unwrap();
                assert_close(distance(&found, &x), 0.0, 1e-4, (&device, n, scale));
            }
        }
    }
}

#[test]
fn a_solution_does_not_depend_on_its_batch() {
    let mut random = Random::new(2);
    let (a, b) = (definite(&mut random, 21, 13), random.normal((21, 13)));
    let all = ops::solve(&Device::cpu(), a.view(), b.view()).unwrap();
    let alone = ops::solve(&Device::cpu(), a.index_axis(Axis(0), 17), b.row(17)).unwrap();
    assert_eq!(alone, all.row(17));
}

#[test]
fn a_flawed_matrix_is_named() {
    for (device, n) in devices()
        .iter()
        .flat_map(|device| [3, 70, 140].map(|n| (device, n)))
    {
        let (sound, b) = (
            definite(&mut Random::new(3), 3, n).mapv(|value| value as f32),
            Array2::ones((3, n)),
        );
        let with = |row: usize, col: usize, value: f32| {
            let mut a = sound.clone();
            a[[2, row, col]] = value;
            ops::solve(device, a.view(), b.view())
        };
        assert_fails(with(1, 1, -1.0), &["matrix 2", "positive definite"]);
        assert_fails(with(n - 1, n - 1, 0.0), &["matrix 2", "positive definite"]);
        assert_fails(with(0, 2, 9.0), &["matrix 2", "symmetric"]);
        assert_fails(with(0, 2, f32::NAN), &["[2, 0, 2]", "finite"]);
        assert_fails(with(1, 1, f32::INFINITY), &["[2, 1, 1]", "finite"]);
        assert_fails(
            ops::solve(device, sound.view(), b.slice(s![1.., ..])),
            &["b is of shape"],
        );
    }
    assert_fails(
        ops::solve(
            &Device::cpu(),
            array![[1.0, 2.0]].view(),
            array![1.0].view(),
        ),
        &["square"],
    );
}
