//! What the multi-task builder does beyond reaching an optimum.

use modefold::ndarray::{Array2, Axis, concatenate, s};
use modefold::{Device, Loss, MultiTask, Regularizer, Tasks};

use crate::support::*;

fn on_cpu(model: Regularizer) -> MultiTask {
    MultiTask::new().regularizer(model).device(&Device::cpu())
}

#[test]
fn auto_finds_five_features_among_five_hundred() {
    let mut random = Random::new(1);
    let (mut truth, relevant) = (Array2::zeros((50, 500)), [3, 77, 150, 151, 499]);
    relevant
        .iter()
        .for_each(|&feature| truth.column_mut(feature).assign(&random.normal(50)));
    let model = on_cpu(Regularizer::Auto)
        .fit(&random.study(&truth, 30, 0.5).table())
        .unwrap();
    let (report, importances) = (model.report(), model.importances());
    assert_eq!(report.params.model, Regularizer::L21);
    assert!(
        report.expected_error.unwrap()
            < 0.5 * report.baselines["ridge"].min(report.baselines["pooled"])
    );
    let mut strongest: Vec<usize> = (0..500).collect();
    strongest.sort_by(|&a, &b| importances[b].total_cmp(&importances[a]));
    strongest[..5].sort_unstable();
    assert_eq!(strongest[..5], relevant);
}

#[test]
fn every_model_learns_under_every_loss() {
    use Regularizer::*;
    let mut random = Random::new(2);
    let truth = random.normal((12, 1)).dot(&random.normal((1, 4))) * 0.3 + random.normal(4);
    let (train, test) = (
        random.study(&truth, 25, 0.1).signs().grid(),
        random.study(&truth, 40, 0.0).signs(),
    );
    for loss in [Loss::Squared, Loss::Logistic, Loss::Hinge] {
        for model in [
            Ridge,
            Pooled,
            Mean,
            Graph,
            L21,
            Trace,
            MeanTrace,
            Multilinear,
            Envelope,
            Latent,
            Orthogonal,
        ] {
            let fitted = on_cpu(model).loss(loss).folds(2).fit(&train).unwrap();
            let right = (&fitted.predict(&test.grid()).unwrap().scores().column(0) * &test.y)
                .mapv(|margin| f64::from(margin > 0.0));
            assert!(
                right.mean().unwrap() > 0.82,
                "{model} {loss}: {}",
                right.mean().unwrap()
            );
        }
    }
}

#[test]
fn a_weight_of_two_is_a_repeated_row() {
    let mut random = Random::new(3);
    let truth = random.normal((4, 3));
    let study = random.study(&truth, 6, 0.5);
    let repeated: Vec<usize> = (0..24).chain([0, 7, 8]).collect();
    let doubled = Study {
        x: study.x.select(Axis(0), &repeated),
        y: study.y.select(Axis(0), &repeated),
        task: repeated.iter().map(|row| row / 6).collect(),
    };
    let counts = (0..24)
        .map(|row| if [0, 7, 8].contains(&row) { 2.0 } else { 1.0 })
        .collect::<modefold::ndarray::Array1<f64>>();
    let fit = |table: &Tasks| {
        weights(
            &on_cpu(Regularizer::Trace)
                .lambda(0.1)
                .raw(true)
                .tol(1e-9)
                .fit(table)
                .unwrap(),
        )
    };
    assert_close(
        distance(
            &fit(&study.table().weights(counts.view())),
            &fit(&doubled.table()),
        ),
        0.0,
        1e-7,
        "weights",
    );
}

#[test]
fn shared_rows_equal_copied_rows() {
    let mut random = Random::new(4);
    let (x, y) = (random.normal((8, 11)), random.normal((8, 2)));
    let shared = Tasks::new(x.view())
        .target("a", y.column(0))
        .target("b", y.column(1));
    let copied = Study {
        x: concatenate![Axis(0), x, x],
        y: y.t().iter().copied().collect(),
        task: (0..16).map(|row| row / 8).collect(),
    };
    for device in devices() {
        let fit = |table: &Tasks| {
            weights(
                &on_cpu(Regularizer::L21)
                    .lambda(0.05)
                    .tol(1e-5)
                    .device(&device)
                    .fit(table)
                    .unwrap(),
            )
        };
        assert_close(
            distance(&fit(&shared), &fit(&copied.table())),
            0.0,
            1e-3,
            &device,
        );
    }
}

#[test]
fn a_tensor_model_predicts_a_task_without_rows() {
    let mut random = Random::new(5);
    let truth = random
        .low_rank(&[8, 3, 5], 1)
        .into_shape_with_order((24, 5))
        .unwrap();
    let study = random.study(&truth, 15, 0.05);
    let rest = Study {
        x: study.x.slice(s![15.., ..]).to_owned(),
        y: study.y.slice(s![15..]).to_owned(),
        task: study.task[15..].to_vec(),
    };
    let error = |builder: MultiTask, expected: &[f64]| {
        let first = builder.fit(&rest.grid()).unwrap().tasks().remove(0);
        assert_eq!(first.rows, 0);
        distance(&first.weights, expected) / distance(&[0.0; 5], expected)
    };
    assert_close(
        error(on_cpu(Regularizer::Tucker), &truth.row(0).to_vec()),
        0.0,
        0.3,
        "tucker",
    );

    // The task is among the largest, and the trace norms' optimum leaves it 35% short of the truth.
    // This is that optimum, raw and at lambda 0.003, from Clarabel and SCS, which agree to 5e-5.
    let optimum = [0.31144, -0.35095, -1.04256, -1.49076, -0.45059];
    let multilinear = on_cpu(Regularizer::Multilinear);
    assert_close(
        error(multilinear.clone().raw(true).lambda(0.003), &optimum),
        0.0,
        1e-3,
        "raw",
    );
    assert_close(error(multilinear, &optimum), 0.0, 0.05, "validated");
}

#[test]
fn a_warm_start_saves_iterations() {
    let mut random = Random::new(6);
    let truth = random.low_rank(&[30, 10], 2).into_dimensionality().unwrap();
    let (table, builder) = (
        random.study(&truth, 7, 0.1).table(),
        on_cpu(Regularizer::Trace).lambda(0.003),
    );
    let cold = builder.fit(&table).unwrap();
    let warm = builder.warm_start(&cold).fit(&table).unwrap();
    assert!(warm.report().iterations < cold.report().iterations);
    assert_close(
        warm.report().objective / cold.report().objective,
        1.0,
        1e-4,
        "objective",
    );
}

#[test]
fn a_path_gives_the_models_of_its_lambdas() {
    let mut random = Random::new(7);
    let truth = random.normal((6, 4));
    let (table, builder) = (
        random.study(&truth, 9, 0.3).table(),
        on_cpu(Regularizer::L21).tol(1e-8),
    );
    for (model, lambda) in builder
        .fit_path(&table, &[1.0, 0.3, 0.01])
        .unwrap()
        .iter()
        .zip([1.0, 0.3, 0.01])
    {
        assert_eq!(model.report().params.lambda, Some(lambda));
        assert_close(
            distance(
                &weights(model),
                &weights(&builder.clone().lambda(lambda).fit(&table).unwrap()),
            ),
            0.0,
            1e-5,
            lambda,
        );
    }
    assert_fails(builder.fit_path(&table, &[]), &["path"]);
}
