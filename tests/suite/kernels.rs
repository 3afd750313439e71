//! Kernel models against their dual solution, in plain f64.
//!
//! Under a penalty `sum E_st <w_s, w_t>`, two examples have the kernel `k(x, x') M_st` with
//! `M = E^-1`. With `m` rows in each of `T` tasks, the coefficients solve `(K + lambda T m I) a = y`.

use modefold::ndarray::{Array2, ArrayView1, Axis, concatenate, s};
use modefold::{DeviceKind, Kernel, MultiTask, Regularizer};

use crate::support::*;

const TASKS: usize = 6;
const LAMBDA: f64 = 0.05;

/// Gauss-Jordan elimination, which needs no pivoting on a positive definite matrix.
fn solve(definite: Array2<f64>, right: Array2<f64>) -> Array2<f64> {
    let (order, mut both) = (definite.nrows(), concatenate![Axis(1), definite, right]);
    for pivot in 0..order {
        let row = &both.row(pivot) / both[[pivot, pivot]];
        for mut other in both.rows_mut() {
            let factor = other[pivot];
            other.scaled_add(-factor, &row);
        }
        both.row_mut(pivot).assign(&row);
    }
    both.slice(s![.., order..]).to_owned()
}

/// Each quadratic model, with its `M`.
fn couplings() -> [(MultiTask, Array2<f64>); 4] {
    let model = |model| MultiTask::new().regularizer(model);
    let (eye, tasks, beta, gamma) = (Array2::<f64>::eye(TASKS), TASKS as f64, 0.2, 0.5);
    let centring = &eye - 1.0 / tasks;
    let near_mean = (&eye + centring * (1.0 - beta) / beta) / tasks;
    // The edges of `Study::grid`.
    let mut neighbours = &eye / tasks;
    for (source, target, weight) in [(0, 1, 1.0), (1, 4, 0.5)] {
        let difference = (&eye.row(source) - &eye.row(target)).insert_axis(Axis(0));
        neighbours.scaled_add(gamma * weight, &difference.t().dot(&difference));
    }
    [
        (model(Regularizer::Ridge), &eye * tasks),
        (model(Regularizer::Pooled), Array2::ones((TASKS, TASKS))),
        (
            model(Regularizer::Mean).beta(beta),
            solve(near_mean, eye.clone()),
        ),
        (
            model(Regularizer::Graph).gamma(gamma),
            solve(neighbours, eye),
        ),
    ]
}

fn check(
    choose: impl Fn(MultiTask) -> MultiTask,
    kernel: impl Fn(ArrayView1<f64>, ArrayView1<f64>) -> f64,
) {
    let mut random = Random::new(3);
    let truth = random.normal((TASKS, 4));
    let (train, test) = (random.study(&truth, 9, 0.3), random.study(&truth, 3, 0.0));
    let rows = train.y.len();
    for (builder, coupling) in couplings() {
        let against_train = |study: &Study| {
            Array2::from_shape_fn((study.y.len(), rows), |(row, other)| {
                kernel(study.x.row(row), train.x.row(other))
                    * coupling[[study.task[row], train.task[other]]]
            })
        };
        let damped = against_train(&train) + Array2::<f64>::eye(rows) * LAMBDA * rows as f64;
        let expected =
            against_train(&test).dot(&solve(damped, train.y.clone().insert_axis(Axis(1))));
        for device in devices() {
            let builder = choose(builder.clone())
                .lambda(LAMBDA)
                .raw(true)
                .device(&device);
            let model = builder
                .clone()
                .tol(1e-10)
                .max_iter(300)
                .fit(&train.grid())
                .unwrap();
            let tolerance = if model.report().device.kind == DeviceKind::Cpu {
                1e-6
            } else {
                1e-3
            };
            let found = model.predict(&test.grid()).unwrap();
            assert_close(
                distance(found.scores(), &expected),
                0.0,
                tolerance,
                &builder,
            );
        }
    }
}

#[test]
fn the_linear_kernel_gives_the_dual_solution() {
    check(|builder| builder.kernel(Kernel::Linear), |a, b| a.dot(&b));
}

#[test]
fn polynomial_kernels_give_the_dual_solution() {
    for degree in [1, 2] {
        check(
            |builder| builder.kernel(Kernel::Polynomial).degree(degree),
            |a, b| (1.0 + a.dot(&b)).powi(degree as i32),
        );
    }
}

#[test]
fn the_gaussian_kernel_gives_the_dual_solution() {
    check(
        |builder| builder.kernel(Kernel::Gaussian).bandwidth(1.5),
        |a, b| (-(&a - &b).pow2().sum() / (2.0 * 1.5 * 1.5)).exp(),
    );
}
