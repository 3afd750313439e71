//! Dictionaries, orthogonal groups, and adapting to new tasks.

use modefold::ndarray::{Array1, Array2, ArrayView1, Axis, Ix2, s};
use modefold::{Device, Kernel, Loss, Model, MultiTask, Regularizer, Tasks, ops};

use crate::support::*;

fn on_cpu(model: Regularizer) -> MultiTask {
    MultiTask::new().regularizer(model).device(&Device::cpu())
}

fn scores(model: &Model, table: &Tasks) -> Array2<f64> {
    model.predict(table).unwrap().scores().to_owned()
}

fn renumbered(study: &Study, by: usize) -> Study {
    Study {
        task: study.task.iter().map(|task| task + by).collect(),
        ..study.clone()
    }
}

/// Coordinate descent on `|y - X g|^2 / (2 m) + penalty |g|_1`.
fn lasso(x: &Array2<f64>, y: ArrayView1<f64>, penalty: f64) -> Array1<f64> {
    let (mut code, mut residual) = (Array1::zeros(x.ncols()), y.to_owned());
    for (at, column) in (0..300).flat_map(|_| x.columns().into_iter().enumerate()) {
        let pull: f64 = column.dot(&residual) + column.dot(&column) * code[at];
        let next = (pull.abs() - penalty * y.len() as f64)
            .max(0.0)
            .copysign(pull)
            / column.dot(&column);
        residual.scaled_add(code[at] - next, &column);
        code[at] = next;
    }
    code
}

#[test]
fn a_learned_dictionary_transfers_as_well_as_the_true_one() {
    let mut random = Random::new(1);
    let mut atoms = random.normal((10, 20));
    atoms
        .rows_mut()
        .into_iter()
        .for_each(|mut atom| atom /= atom.dot(&atom).sqrt());
    let mut codes = Array2::zeros((1300, 10));
    for mut code in codes.rows_mut() {
        let first = random.below(10);
        let sizes = random.normal(2);
        (code[first], code[(first + 1 + random.below(9)) % 10]) = (sizes[0], sizes[1]);
        code /= code.abs().sum();
    }
    let truth = codes.dot(&atoms);
    let (old, new) = (
        truth.slice(s![..1000, ..]).to_owned(),
        truth.slice(s![1000.., ..]).to_owned(),
    );
    let (train, fresh) = (
        random.study(&old, 10, 0.1),
        renumbered(&random.study(&new, 10, 0.1), 1000),
    );
    let builder = on_cpu(Regularizer::Dictionary).atoms(10).raw(true);
    let adapted = builder
        .adapt(&builder.fit(&train.table()).unwrap(), &fresh.table())
        .unwrap();
    let error = |found: Array2<f64>| (found - &new).pow2().sum() / 300.0;

    let with_true_atoms = |penalty: f64| {
        let mut found = Array2::zeros((0, 20));
        for (x, y) in fresh
            .x
            .axis_chunks_iter(Axis(0), 10)
            .zip(fresh.y.axis_chunks_iter(Axis(0), 10))
        {
            found
                .push_row(lasso(&x.dot(&atoms.t()), y, penalty).dot(&atoms).view())
                .unwrap();
        }
        error(found)
    };
    let (ours, oracle) = (
        error(weights(&adapted).slice(s![1000.., ..]).to_owned()),
        [0.005, 0.01, 0.02, 0.04]
            .map(with_true_atoms)
            .into_iter()
            .fold(f64::INFINITY, f64::min),
    );
    println!("weight error {ours:.4}, and {oracle:.4} for a Lasso on the true atoms");
    assert!(ours <= 1.3 * oracle, "{ours} against {oracle}");
}

#[test]
fn orthogonal_groups_halve_the_error_of_trace() {
    let mut random = Random::new(2);
    let basis = ops::svd(&Device::cpu(), random.normal((20, 20)).view())
        .unwrap()
        .vt
        .into_dimensionality::<Ix2>()
        .unwrap();
    let mut truth = Array2::zeros((0, 20));
    for task in 0..40 {
        truth
            .push_row(
                (random
                    .normal(5)
                    .dot(&basis.slice(s![5 * (task % 2)..5 * (task % 2) + 5, ..]))
                    / 5f64.sqrt())
                .view(),
            )
            .unwrap();
    }
    let (train, test) = (
        random.study(&truth, 15, 0.1),
        random.study(&truth, 200, 0.1).table(),
    );
    let train = train.table().group("group", train.labels(|task| task % 2));
    let error = |model| {
        on_cpu(model)
            .raw(true)
            .fit(&train)
            .unwrap()
            .predict(&test)
            .unwrap()
            .score()
            .unwrap()
            .mse
            .unwrap()
    };
    let (orthogonal, trace) = (error(Regularizer::Orthogonal), error(Regularizer::Trace));
    println!("test MSE {orthogonal:.4}, and {trace:.4} for trace");
    assert!(orthogonal <= 0.5 * trace, "{orthogonal} against {trace}");

    let tight = |builder: MultiTask| {
        weights(
            &builder
                .lambda(0.01)
                .raw(true)
                .tol(1e-9)
                .fit(&train)
                .unwrap(),
        )
    };
    assert_close(
        distance(
            &tight(on_cpu(Regularizer::Orthogonal).rho(0.0).gamma(0.0)),
            &tight(on_cpu(Regularizer::Trace)),
        ),
        0.0,
        1e-6,
        "rho 0",
    );
}

#[test]
fn the_backends_agree_on_the_richer_models() {
    let Some(gpu) = gpu() else { return };
    let mut random = Random::new(4);
    let truth = random
        .low_rank(&[4, 3, 4], 2)
        .into_shape_with_order((12, 4))
        .unwrap();
    let (study, fresh) = (
        random.study(&truth, 12, 0.1),
        renumbered(&random.study(&truth, 6, 0.1), 12).grid(),
    );
    let cases = [
        on_cpu(Regularizer::Tucker).ranks(&[2, 2, 2]).lambda(0.01),
        on_cpu(Regularizer::Dictionary).atoms(2).alpha(3.0),
        on_cpu(Regularizer::Orthogonal)
            .lambda(0.05)
            .rho(0.001)
            .gamma(0.01),
        on_cpu(Regularizer::Mean)
            .kernel(Kernel::Gaussian)
            .bandwidth(1.5)
            .beta(0.5)
            .lambda(0.01),
        on_cpu(Regularizer::Ridge)
            .kernel(Kernel::Polynomial)
            .degree(2)
            .lambda(0.01),
    ];
    for builder in cases {
        let [on_cpu, on_gpu] = [&Device::cpu(), &gpu].map(|device| {
            let builder = builder.clone().device(device);
            let model = builder
                .adapt(&builder.fit(&study.grid()).unwrap(), &fresh)
                .unwrap();
            [scores(&model, &study.grid()), scores(&model, &fresh)]
        });
        assert_close(
            distance(&on_cpu[0], &on_gpu[0]),
            0.0,
            1e-2,
            ("fit", &builder),
        );
        assert_close(
            distance(&on_cpu[1], &on_gpu[1]),
            0.0,
            1e-2,
            ("adapt", &builder),
        );
    }
}

#[test]
fn adapting_an_old_task_again_returns_its_weights() {
    use Regularizer::*;
    let mut random = Random::new(5);
    let truth = random
        .low_rank(&[15, 5], 2)
        .into_dimensionality::<Ix2>()
        .unwrap()
        + random.normal(5);
    let study = random.study(&truth, 8, 0.3);
    for (study, loss) in [(study.signs(), Loss::Logistic), (study, Loss::Squared)] {
        for builder in [
            on_cpu(Ridge),
            on_cpu(Mean).beta(0.2),
            on_cpu(L21),
            on_cpu(Trace),
            on_cpu(MeanTrace).gamma(0.7),
        ] {
            let builder = builder.loss(loss).lambda(0.01).tol(1e-9).max_iter(20_000);
            let model = builder.fit(&study.table()).unwrap();
            let (adapted, before) = (
                builder
                    .adapt(&model, &renumbered(&study, 15).table())
                    .unwrap(),
                scores(&model, &study.table()),
            );
            assert_eq!(scores(&adapted, &study.table()), before);
            assert_close(
                distance(&scores(&adapted, &renumbered(&study, 15).table()), &before),
                0.0,
                1e-4,
                &builder,
            );
            assert_fails(builder.adapt(&model, &study.table()), &["new"]);
        }
    }
}

#[test]
fn a_new_label_of_a_tensor_model_uses_the_factors() {
    let mut random = Random::new(6);
    let truth = random
        .low_rank(&[21, 3, 6], 2)
        .into_shape_with_order((63, 6))
        .unwrap();
    let (old, new) = (
        truth.slice(s![..60, ..]).to_owned(),
        truth.slice(s![60.., ..]).to_owned(),
    );
    let (train, few, test) = (
        random.study(&old, 12, 0.05),
        random.study(&new, 3, 0.05),
        random.study(&new, 50, 0.0),
    );
    for builder in [
        on_cpu(Regularizer::Tucker).ranks(&[2, 2, 2]),
        on_cpu(Regularizer::Multilinear),
    ] {
        let adapted = builder
            .adapt(
                &builder.fit(&train.grid()).unwrap(),
                &renumbered(&few, 60).grid(),
            )
            .unwrap();
        let error = adapted
            .predict(&renumbered(&test, 60).grid())
            .unwrap()
            .score()
            .unwrap()
            .rmse
            .unwrap();
        assert!(
            error < 0.25 * test.y.std(0.0),
            "{builder:?}: {error} of {}",
            test.y.std(0.0)
        );
    }
}
