//! Features as tables have them: blank, dated or sparse.

use modefold::ndarray::{Array1, Array2};
use modefold::{Device, Loss, Model, MultiTask, Regularizer, Tasks};

use crate::support::*;

fn scores(model: &Model, table: &Tasks) -> Array2<f64> {
    model.predict(table).unwrap().scores().to_owned()
}

fn of(model: Regularizer) -> MultiTask {
    MultiTask::new().device(&Device::cpu()).regularizer(model)
}

#[test]
fn a_blank_is_information_under_every_kind_of_model() {
    let mut random = Random::new(0);
    let mut x = random.normal((400, 2));
    let y = Array1::from_shape_fn(400, |row| {
        x[[row, 1]] + if row % 5 == 0 { 3.0 } else { x[[row, 0]] }
    }) + 0.1 * random.normal(400);
    x.column_mut(0)
        .iter_mut()
        .step_by(5)
        .for_each(|value| *value = f64::NAN);
    let table = |x: &Array2<f64>| {
        Tasks::new(x.view())
            .task("task", (0..400).map(|row| (row % 4).to_string()))
            .target("y", y.view())
    };
    for model in [
        Regularizer::Auto,
        Regularizer::Mixed,
        Regularizer::Trace,
        Regularizer::Network,
    ] {
        let fitted = Model::from_bytes(&of(model).fit(&table(&x)).unwrap().to_bytes()).unwrap();
        assert!(
            rmse(&scores(&fitted, &table(&x)).column(0).to_owned(), &y) < 0.2,
            "{model}"
        );
        assert_eq!(
            (fitted.numeric_columns(), &fitted.features()[2][..]),
            (vec!["x0", "x1"], "x0 (blank)")
        );
        let mut new = x.clone();
        new[[1, 1]] = f64::NAN;
        let predictions = fitted.predict(&table(&new)).unwrap();
        assert!(
            predictions.warnings()[0].contains("never was in training")
                && predictions.scores()[[1, 0]].is_finite()
        );
    }
}

#[test]
fn dates_give_a_trend_and_seasons_in_any_spelling() {
    let folder = Folder::new();
    let days = |range: std::ops::Range<i32>, format: &str| {
        let mut random = Random::new(range.start as u64);
        let rows = range
            .step_by(2)
            .flat_map(|day| [(day, 0), (day, 1)])
            .map(|(day, shop)| {
                let date = jiff::civil::date(2020, 1, 1) + jiff::Span::new().days(day);
                let y = f64::from(day) / 100.0
                    + f64::from(date.month() == 12)
                    + 2.0 * f64::from(date.weekday().to_monday_zero_offset() > 4)
                    + f64::from(shop);
                format!(
                    "{},{shop},{:.3}\n",
                    date.strftime(format),
                    y + 0.1 * random.normal(1)[0]
                )
            });
        "when,shop,y\n".to_owned() + &rows.collect::<String>()
    };
    let errors = ["%F", "%d.%m.%Y", "%m/%d/%Y"].map(|format| {
        folder.write("train.csv", days(0..900, format));
        // Alone, these dates could have the day or the month first.
        folder.write("test.csv", days(1066..1076, format));
        let report = folder.run("fit train.csv --task shop --target y -o model");
        assert_eq!(
            (
                &report["latest_error"]["column"],
                &report["latest_error"]["since"]
            ),
            (&"when".into(), &"2022-03-19".into())
        );
        assert!(number(&report["latest_error"]["error"]) < 0.15);
        number(&folder.run("predict model test.csv -o out.csv")["score"]["rmse"])
    });
    assert!(
        errors[0] < 0.2 && errors.iter().all(|&error| error == errors[0]),
        "{errors:?}"
    );

    folder.write("test.csv", "when,shop\nsoon,1\n");
    folder.fails(
        "predict model test.csv -o out.csv",
        1,
        &["soon", "not a date"],
    );
    folder.write("train.csv", days(1066..1076, "%d/%m/%Y"));
    assert_warns(
        &folder.run("fit train.csv --target y -o model"),
        "day or the month first",
    );
}

fn sparse(x: &Array2<f64>) -> Tasks {
    let entries = Vec::from_iter(x.indexed_iter().filter(|entry| *entry.1 != 0.0));
    let starts =
        Vec::from_iter((0..=x.nrows()).map(|row| entries.partition_point(|entry| entry.0.0 < row)));
    let (columns, values): (Vec<_>, Vec<_>) = entries
        .iter()
        .map(|((_, column), value)| (column, **value))
        .unzip();
    Tasks::sparse(x.ncols(), &starts, &columns, &values).unwrap()
}

#[test]
fn sparse_features_give_the_dense_optimum() {
    // One feature has more entries than a piece of a row holds.
    let (rows, mut random) = (2400, Random::new(1));
    let mut x = random
        .normal((rows, 8))
        .mapv(|value| if value > 1.0 { value } else { 0.0 });
    x.column_mut(0).assign(&(random.normal(rows) + 2.0));
    x[[5, 3]] = f64::NAN;
    let signal = x
        .mapv(|value| value.max(0.0))
        .dot(&(0.4 * random.normal((8, 2))))
        + 0.5 * random.normal((rows, 2));
    for loss in [Loss::Squared, Loss::Logistic, Loss::Poisson] {
        let mut y = signal.mapv(|value| match loss {
            Loss::Logistic => (value - signal.mean().unwrap()).signum(),
            Loss::Poisson => value.abs().round(),
            _ => value,
        });
        y[[7, 1]] = f64::NAN;
        let [dense, sparse] = [Tasks::new(x.view()), sparse(&x)].map(|table| {
            let labels =
                |count: usize| (0..rows).map(move |row| (row * row % 101 % count).to_string());
            table
                .task("task", labels(3))
                .category("kind", labels(4))
                .target("y", y.column(0))
                .target("z", y.column(1))
        });
        for builder in [
            of(Regularizer::Ridge),
            of(Regularizer::Pooled),
            of(Regularizer::Mean).beta(0.3),
        ] {
            let builder = builder.loss(loss).lambda(0.01).tol(1e-6);
            let expected = builder.fit(&dense).unwrap();
            assert!(distance(&scores(&expected, &sparse), &scores(&expected, &dense)) < 1e-12);
            for device in devices() {
                let found = builder
                    .clone()
                    .tol(1e-4)
                    .device(&device)
                    .fit(&sparse)
                    .unwrap();
                let apart = distance(&scores(&found, &sparse), &scores(&expected, &dense));
                assert!(apart < 5e-3, "{builder:?}: {apart}");
                assert_close(
                    found.report().objective / expected.report().objective,
                    1.0,
                    1e-4,
                    &builder,
                );
            }
        }
        for builder in [
            of(Regularizer::Network).width(8).max_iter(2),
            of(Regularizer::Mixed).varying(&[]),
        ] {
            let [expected, found] = [&dense, &sparse]
                .map(|table| scores(&builder.clone().loss(loss).fit(table).unwrap(), table));
            assert!(distance(&found, &expected) < 1e-6, "{builder:?}");
        }
    }
}

#[test]
fn a_malformed_sparse_matrix_is_refused() {
    for (starts, columns) in [
        ([0, 2], [1, 0]),
        ([0, 2], [0, 3]),
        ([0, 3], [0, 1]),
        ([2, 0], [0, 1]),
    ] {
        assert_fails(
            Tasks::sparse(3, &starts, &columns, &[1.0, 2.0]),
            &["sparse matrix"],
        );
    }
}
