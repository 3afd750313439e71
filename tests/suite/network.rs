//! The network, and its blend with a linear model.

use modefold::ndarray::{Array1, Array2};
use modefold::{Device, Loss, Model, MultiTask, Precision, Regularizer, Tasks};

use crate::support::*;

/// Rows of tasks that differ in level, with a curve in `x0`, a product of `x1` and `x2`, and an idle `x3`.
struct Curved {
    x: Array2<f64>,
    task: Vec<usize>,
    mean: Array1<f64>,
    noise: Array1<f64>,
}

impl Curved {
    fn new(seed: u64, rows: usize, tasks: std::ops::Range<usize>) -> Self {
        let mut random = Random::new(seed);
        let (x, task) = (
            random.normal((rows, 4)),
            Vec::from_iter(tasks.cycle().take(rows)),
        );
        let mean = Array1::from_shape_fn(rows, |row| {
            (2.0 * x[[row, 0]]).sin()
                + 0.5 * x[[row, 1]] * x[[row, 2]]
                + (3.0 * task[row] as f64).cos()
        });
        Self {
            x,
            task,
            mean,
            noise: random.normal(rows),
        }
    }

    fn with(&self, y: Array1<f64>) -> Tasks {
        Tasks::new(self.x.view())
            .task("task", self.task.iter().map(usize::to_string))
            .target("y", y.view())
    }

    fn table(&self, loss: Loss) -> Tasks {
        let (noisy, mut random) = (&self.mean + 0.2 * &self.noise, Random::new(9));
        self.with(match loss {
            Loss::Poisson => self
                .mean
                .mapv(|mean| random.count(3.0 * mean.min(3.0).exp())),
            Loss::Logistic => noisy.signum(),
            Loss::Multinomial => noisy.mapv(|value| value.round().clamp(-1.0, 1.0) + 1.0),
            _ => noisy,
        })
    }
}

fn on_cpu() -> MultiTask {
    MultiTask::new().device(&Device::cpu())
}

fn network() -> MultiTask {
    on_cpu().regularizer(Regularizer::Network).width(32)
}

fn scores(model: &Model, table: &Tasks) -> Array2<f64> {
    model.predict(table).unwrap().scores().to_owned()
}

fn error(model: &Model, table: &Tasks) -> f64 {
    let score = model.predict(table).unwrap().score().unwrap().clone();
    score.deviance.or(score.log_loss).or(score.rmse).unwrap()
}

const LOSSES: [Loss; 4] = [
    Loss::Squared,
    Loss::Logistic,
    Loss::Poisson,
    Loss::Multinomial,
];

#[test]
fn it_learns_curves_under_every_loss() {
    for loss in LOSSES {
        let [train, test] = [0, 1].map(|seed| Curved::new(seed, 1500, 0..100).table(loss));
        let linear = on_cpu()
            .regularizer(Regularizer::Mixed)
            .varying(&[])
            .loss(loss)
            .fit(&train)
            .unwrap();
        let model = network().loss(loss).fit(&train).unwrap();
        let (found, expected) = (error(&model, &test), model.report().expected_error.unwrap());
        assert!(
            found < 0.7 * error(&linear, &test),
            "{loss}: {found}, {}",
            error(&linear, &test)
        );
        assert_close(expected / found, 1.05, 0.25, loss);
        assert!(model.report().device.name.ends_with("f32"));
        assert_eq!(
            scores(&Model::from_bytes(&model.to_bytes()).unwrap(), &test),
            scores(&model, &test)
        );
    }
    assert_fails(
        network()
            .loss(Loss::Hinge)
            .fit(&Curved::new(0, 50, 0..2).table(Loss::Logistic)),
        &["hinge"],
    );
}

#[test]
fn the_backends_agree_and_threads_change_nothing() {
    for loss in LOSSES {
        // Five tasks have enough rows to be inputs.
        let (table, builder) = (
            Curved::new(2, 300, 0..5).table(loss),
            network().loss(loss).max_iter(3),
        );
        let outputs = |builder: MultiTask| {
            let predictions = builder.fit(&table).unwrap().predict(&table).unwrap();
            predictions
                .class_probabilities(0)
                .unwrap_or_else(|| predictions.scores().to_owned())
        };
        let [one, two] = [1, 2].map(|threads| {
            let pool = rayon::ThreadPoolBuilder::new()
                .num_threads(threads)
                .build()
                .unwrap();
            pool.install(|| outputs(builder.clone()))
        });
        assert_eq!(one, two);
        assert!(distance(&outputs(builder.clone().precision(Precision::F64)), &one) < 1e-3);
        if let Some(gpu) = gpu() {
            let apart = distance(&outputs(builder.device(&gpu)), &one);
            assert!(apart < 1e-3, "{loss}: {apart}");
        }
    }
}

#[test]
fn an_epoch_reads_once_and_makes_no_buffer() {
    let Some(gpu) = gpu() else { return };
    let (rows, builder) = (200, network().width(8).device(&gpu));
    let table = Curved::new(3, rows, 0..20).table(Loss::Squared);
    let [short, long] = [2, 5].map(|epochs| {
        builder
            .clone()
            .max_iter(epochs)
            .fit(&table)
            .unwrap()
            .report()
            .transfers
            .unwrap()
    });
    assert_eq!(long.reads - short.reads, 3);
    // Down come the score and two sums for each member. Up go each member's order of its rows, and a ridge.
    assert!(long.bytes_down - short.bytes_down <= 3 * 4 * (2 + 2 * 5));
    assert!(long.bytes_up - short.bytes_up <= 3 * 4 * 5 * (rows as u64 * 4 / 5 + 1));
    assert!(long.buffers <= short.buffers + 1);
}

#[test]
fn auto_blends_where_that_gains_and_replays() {
    let [train, test] = [0, 1].map(|seed| Curved::new(seed, 600, 0..10).table(Loss::Squared));
    let model = on_cpu().fit(&train).unwrap();
    let params = model.report().params.clone();
    assert!(params.blend[1].weight > 0.7 && params.blend[1].params.model == Regularizer::Network);
    assert!(error(&model, &test) < 0.45);
    assert_eq!(model.tasks()[0].weights.len(), 4);

    let effects = model.effects();
    assert_eq!([&effects[0].feature, &effects[3].feature], ["x0", "x3"]);
    assert!(effects[3].importance < 0.03);
    let curve = effects[0].curve.as_ref().unwrap();
    let gaps = Array1::from_iter(
        curve
            .positions
            .iter()
            .zip(&curve.means[0].1)
            .map(|(x, mean)| mean - (2.0 * x).sin()),
    );
    assert!(gaps.std(0.0) < 0.15, "{gaps}");

    let again = on_cpu().params(params.clone()).fit(&train).unwrap();
    assert!(
        again.report().validation.is_empty()
            && distance(&scores(&again, &test), &scores(&model, &test)) < 1e-3
    );
    let alone = on_cpu()
        .params(params.blend[0].params.clone())
        .fit(&train)
        .unwrap();
    assert!(alone.effects().is_empty() && error(&alone, &test) > 0.7);
}

#[test]
fn a_target_that_a_curve_and_a_code_fix_is_not_blurred() {
    let draw = |seed: u64| {
        let mut x = Random::new(seed).normal((600, 8));
        x.column_mut(0).mapv_inplace(f64::exp);
        x.column_mut(1)
            .assign(&Array1::from_shape_fn(600, |row| (row % 100) as f64));
        let y = x.column(0).ln() + x.column(1).mapv(|code| (code * code).cos());
        Tasks::new(x.view()).target("y", y.view())
    };
    let (model, test) = (on_cpu().fit(&draw(0)).unwrap(), draw(1));
    assert!(error(&model, &test) < 0.08, "{}", error(&model, &test));
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.safetensors");
    model.save(&path).unwrap();
    assert_eq!(
        scores(&Model::load(&path).unwrap(), &test),
        scores(&model, &test)
    );
}

#[test]
fn a_number_that_is_constant_within_each_task_does_no_harm() {
    let draw = |seed: u64| {
        let mut random = Random::new(seed);
        let (mut x, noise) = (random.normal((900, 3)), random.normal(900));
        x.column_mut(2)
            .assign(&Array1::from_shape_fn(900, |row| (row % 45) as f64));
        let y = (2.0 * &x.column(0)).sin()
            + x.column(2).mapv(|size| 2.0 * (size * size).cos())
            + 0.1 * noise;
        Tasks::new(x.view())
            .task("shop", (0..900).map(|row| (row % 45).to_string()))
            .target("y", y.view())
    };
    for seed in 0..4 {
        assert!(error(&network().fit(&draw(seed)).unwrap(), &draw(9)) < 0.15);
    }
}

#[test]
fn the_luck_of_weeks_that_no_column_names_is_not_learned() {
    // Thirty shops sell four brands, in the same weeks and at the same prices.
    let draw = |seed: u64| {
        let mut random = Random::new(seed);
        let (price, luck, noise) = (random.normal(80), random.normal(80), random.normal(2400));
        let x = Array2::from_shape_fn((2400, 1), |(row, _)| price[row % 80]);
        let y = Array1::from_shape_fn(2400, |row| {
            luck[row % 80] - price[row % 80] + 0.3 * noise[row]
        });
        Tasks::new(x.view())
            .task("shop", (0..2400).map(|row| (row / 80).to_string()))
            .task("brand", (0..2400).map(|row| (row % 80 / 20).to_string()))
            .target("y", y.view())
    };
    let (train, test) = (draw(0), draw(1));
    let (model, pooled) = (
        on_cpu().fit(&train).unwrap(),
        on_cpu()
            .regularizer(Regularizer::Pooled)
            .fit(&train)
            .unwrap(),
    );
    assert!(error(&model, &test) < 1.1 * error(&pooled, &test));
    assert!(model.report().expected_error.unwrap() > 0.8);
}

#[test]
fn auto_keeps_a_linear_truth_linear() {
    let mut random = Random::new(4);
    let weights = random.normal((1, 4)) + 0.3 * random.normal((30, 4));
    let model = on_cpu()
        .fit(&random.study(&weights, 20, 0.5).table())
        .unwrap();
    assert!(model.report().params.blend.is_empty());
    assert!(
        model
            .report()
            .validation
            .iter()
            .any(|trial| trial.params.model == Regularizer::Network)
    );
}

#[test]
fn targets_share_the_layers_and_a_weight_of_zero_hides_a_row() {
    let (train, test) = (Curved::new(0, 1200, 0..1), Curved::new(1, 500, 0..1));
    let is_spoiled = |row: usize| row.is_multiple_of(3);
    let spoiled = Array1::from_shape_fn(1200, |row| {
        if is_spoiled(row) {
            -train.mean[row]
        } else {
            train.mean[row]
        }
    });
    let rare = Array1::from_shape_fn(1200, |row| {
        if row % 15 == 1 {
            100.0 * train.mean[row]
        } else {
            f64::NAN
        }
    });
    let weights = Array1::from_shape_fn(1200, |row| f64::from(!is_spoiled(row)));
    let model = network()
        .fit(
            &train
                .with(spoiled)
                .target("rare", rare.view())
                .weights(weights.view()),
        )
        .unwrap();
    let found = scores(&model, &test.table(Loss::Squared));
    assert!(rmse(&found.column(0).to_owned(), &test.mean) < 0.3);
    assert!(rmse(&(&found.column(1) / 100.0), &test.mean) < 0.45);
}

#[test]
fn new_tasks_get_intercepts_and_old_ones_do_not_move() {
    let old = Curved::new(0, 1200, 0..20).table(Loss::Squared);
    let [first, second, rest] = [(1, 30), (2, 30), (3, 400)]
        .map(|(seed, rows)| Curved::new(seed, rows, 20..30).table(Loss::Squared));
    for builder in [network(), on_cpu()] {
        let model = builder.fit(&old).unwrap();
        let grown = builder.adapt(&model, &first).unwrap();
        let further = builder
            .adapt(&Model::from_bytes(&grown.to_bytes()).unwrap(), &second)
            .unwrap();
        assert_eq!(scores(&further, &old), scores(&model, &old));
        let errors = [&model, &grown, &further].map(|model| error(model, &rest));
        assert!(
            errors[1] < 0.7 * errors[0] && errors[2] < errors[1],
            "{errors:?}"
        );
        // An unseen task's interval allows for its unknown level.
        let deviation = |model: &Model| {
            model
                .predict(&rest)
                .unwrap()
                .deviations()
                .unwrap()
                .mean()
                .unwrap()
        };
        assert!(deviation(&model) > 1.4 * deviation(&further));
    }
}

#[test]
fn intervals_follow_the_task_and_keep_the_sign() {
    let tables = [0, 1].map(|seed| {
        let rows = Curved::new(seed, 3000, 0..10);
        let y = Array1::from_shape_fn(3000, |row| {
            (0.5 * rows.task[row] as f64 + 0.1 * rows.x[[row, 0]] + 0.3 * rows.noise[row]).exp()
        });
        (rows.with(y.clone()), y)
    });
    for builder in [on_cpu(), on_cpu().regularizer(Regularizer::Mean), network()] {
        let [lower, upper] = builder
            .fit(&tables[0].0)
            .unwrap()
            .predict(&tables[1].0)
            .unwrap()
            .interval(0.9)
            .unwrap();
        assert!(lower.iter().all(|&bound| bound >= 0.0));
        for task in 0..10 {
            let covered = (task..3000)
                .step_by(10)
                .filter(|&row| (lower[[row, 0]]..upper[[row, 0]]).contains(&tables[1].1[row]));
            assert_close(covered.count() as f64 / 300.0, 0.9, 0.08, (&builder, task));
        }
    }
}
