//! CP models: their loadings, their draws, their files and their folders of factors.

use modefold::ndarray::{Array1, Array2, ArrayD, ArrayView1, ArrayView2, Axis, Dimension, array};
use modefold::{
    Center, Completion, CpModel, Device, Factors, Observations, Penalty, Precision, Status, ops,
};

use crate::support::*;

fn expand(weights: ArrayView1<f64>, factors: &[ArrayView2<f64>]) -> ArrayD<f64> {
    let shape: Vec<usize> = factors.iter().map(|factor| factor.nrows()).collect();
    ArrayD::from_shape_fn(shape, |index| {
        let rows = factors
            .iter()
            .zip(index.slice())
            .map(|(factor, &at)| factor.row(at));
        rows.fold(weights.to_owned(), |terms, row| terms * row)
            .sum()
    })
}

fn planted(
    random: &mut Random,
    shape: &[usize],
    rank: usize,
    entry: fn(f64) -> f64,
) -> (Vec<Array2<f64>>, ArrayD<f64>) {
    let factors: Vec<_> = shape
        .iter()
        .map(|&size| random.normal((size, rank)).mapv(entry))
        .collect();
    let views: Vec<_> = factors.iter().map(|factor| factor.view()).collect();
    let tensor = expand(Array1::ones(rank).view(), &views);
    (factors, tensor)
}

/// The least, over the true columns, of the cosine to the nearest one found.
fn recovery(truth: &Array2<f64>, found: ArrayView2<f64>) -> f64 {
    let nearest = |column: ArrayView1<f64>| {
        let cosines = found.t().dot(&column) / column.dot(&column).sqrt();
        cosines.fold(0.0, |most: f64, cosine| most.max(cosine.abs()))
    };
    truth.columns().into_iter().map(nearest).fold(1.0, f64::min)
}

fn factors_of(builder: Completion, seen: &ArrayD<f64>) -> (Factors, ArrayD<f64>) {
    let done = builder
        .factors(true)
        .denoise(true)
        .fit(seen.view())
        .unwrap();
    (done.report().factors.clone().unwrap(), done.into_array())
}

#[test]
fn planted_loadings_come_back() {
    let mut random = Random::new(1);
    // The ranks lie on both sides of a vector's width.
    for (shape, rank) in [(&[14, 9, 8][..], 3), (&[7, 6, 5, 4], 2), (&[16, 14, 12], 8)] {
        let (truth, tensor) = planted(&mut random, shape, rank, |entry| entry);
        let seen = random.thin(&tensor, 0.6);
        for device in devices() {
            let (factors, fill) = factors_of(Completion::new().rank(rank).device(&device), &seen);
            let (weights, loadings) = (factors.weights()[0], factors.loadings());
            assert_close(distance(&fill, &tensor), 0.0, 0.01, (shape, &device));
            assert_close(
                distance(&expand(weights, &loadings), &fill),
                0.0,
                1e-4,
                shape,
            );
            assert!(weights.iter().is_sorted_by(|a, b| a >= b));
            for (truth, found) in truth.iter().zip(loadings) {
                assert_close(recovery(truth, found), 1.0, 1e-4, shape);
                assert_close(
                    distance(&found.pow2().sum_axis(Axis(0)), &vec![1.0; rank]),
                    0.0,
                    1e-9,
                    shape,
                );
            }
        }
    }
}

/// No loading that is free to move has a slope, and none at 0 would gain by rising.
#[test]
fn a_nonnegative_fit_meets_its_conditions_of_optimality() {
    let mut random = Random::new(2);
    let (_, tensor) = planted(&mut random, &[12, 10, 8], 3, |entry| entry.max(0.0));
    let noisy = &tensor + 0.1 * random.normal(tensor.shape());
    let seen = random.thin(&noisy, 0.7);
    for device in devices() {
        let builder = Completion::new()
            .rank(3)
            .nonnegative(true)
            .lambda(0.0)
            .tol(5e-4);
        let (factors, fill) = factors_of(builder.device(&device), &seen);
        let loadings = factors.loadings();
        assert!(
            fill.iter()
                .chain(loadings.iter().flatten())
                .all(|&value| value >= 0.0)
        );
        assert!(loadings.iter().flatten().any(|&loading| loading == 0.0));
        for (mode, factor) in loadings.iter().enumerate() {
            let mut pulls = Array2::<f64>::zeros(factor.dim());
            for (index, value) in seen.indexed_iter().filter(|cell| !cell.1.is_nan()) {
                let others = (0..3).filter(|&other| other != mode);
                let design = others.fold(Array1::<f64>::ones(3), |all, other| {
                    all * loadings[other].row(index[other])
                });
                pulls
                    .row_mut(index[mode])
                    .scaled_add(value - fill[&index], &design);
            }
            for (&pull, &loading) in pulls.iter().zip(factor) {
                assert!(
                    pull < 5e-3 && (loading == 0.0 || pull > -5e-3),
                    "{pull} on {loading}"
                );
            }
        }
    }
}

#[test]
fn a_matrix_gives_its_singular_vectors() {
    let matrix = Random::new(3).normal((9, 6));
    let (model, svd) = (
        ops::cp(&Device::cpu(), matrix.view(), 2, false).unwrap(),
        ops::svd(&Device::cpu(), matrix.view()).unwrap(),
    );
    let factors = model.factors();
    assert_close(
        distance(&factors[0].t().dot(&factors[0]), &Array2::<f64>::eye(2)),
        0.0,
        1e-9,
        "orthogonal",
    );
    // The ridge shrinks a fit to pure noise.
    for (found, exact) in model.weights().iter().zip(&svd.s) {
        assert!(
            (0.8 * exact..*exact).contains(found),
            "{found} against {exact}"
        );
    }
}

#[test]
fn the_rank_is_counted_and_the_report_says_why() {
    let mut random = Random::new(4);
    let (_, tensor) = planted(&mut random, &[15, 12, 10], 4, |entry| entry);
    let noisy = &tensor + 0.3 * random.normal(tensor.shape());
    let done = Completion::new()
        .factors(true)
        .fit(random.thin(&noisy, 0.8).view())
        .unwrap();
    let report = done.report();
    assert_eq!(
        (report.params.rank, report.params.center),
        (Some(4), Some(Center::None))
    );
    assert!(report.notes[0].starts_with("rank 4 was chosen") && report.notes[0].contains("rank 5"));
    let soundness = report.soundness.as_ref().unwrap();
    assert!(soundness.core_consistency.unwrap() > 95.0 && soundness.agreement.unwrap() > 0.97);
    assert!(
        report.validation.len() > 4
            && report
                .validation
                .iter()
                .all(|trial| trial.soundness.is_some())
    );
    assert_eq!(report.warnings, [""; 0]);
}

/// `a a b + a b a + b a a` has rank 3, and is a limit of ever larger pairs of components.
#[test]
fn degenerate_components_are_warned_of() {
    let [a, b] = [5, 6].map(|seed| Random::new(seed).normal(8));
    let tensor = ArrayD::from_shape_fn(vec![8; 3], |at| {
        a[at[0]] * a[at[1]] * b[at[2]]
            + a[at[0]] * b[at[1]] * a[at[2]]
            + b[at[0]] * a[at[1]] * a[at[2]]
    });
    let done = Completion::new()
        .rank(2)
        .factors(true)
        .fit(tensor.view())
        .unwrap();
    assert_eq!(
        done.report().soundness.as_ref().unwrap().degenerate,
        [[1, 2]]
    );
    assert!(done.report().warnings.concat().contains("degenerate"));
}

/// Noisy ratings of rank 2 with effects, whose last row has no observation; and the truth.
fn ratings(share: f64) -> (ArrayD<f64>, ArrayD<f64>, ArrayD<f64>) {
    let mut random = Random::new(7);
    let truth =
        random.low_rank(&[60, 50], 2) + random.normal(vec![60, 1]) + random.normal(vec![50]) + 3.0;
    let noisy = &truth + 0.5 * random.normal(truth.shape());
    let mut seen = random.thin(&noisy, share);
    seen.index_axis_mut(Axis(0), 59).fill(f64::NAN);
    (seen, truth, noisy)
}

#[test]
fn draws_forgive_a_rank_that_is_too_large_and_agree_between_backends() {
    let (seen, truth, _) = ratings(0.3);
    let builder = Completion::new()
        .penalty(Penalty::Cp)
        .rank(7)
        .draws(40)
        .denoise(true);
    let fill = |builder: Completion| builder.fit(seen.view()).unwrap().into_array();
    let on_cpu = fill(builder.clone().device(&Device::cpu()));
    assert!(rmse(&on_cpu, &truth) < 0.42, "{}", rmse(&on_cpu, &truth));
    assert!(rmse(&fill(builder.clone().draws(0)), &truth) > 1.5 * rmse(&on_cpu, &truth));
    assert!(rmse(&fill(builder.clone().seed(1)), &on_cpu) > 0.03);
    assert_close(
        rmse(&fill(builder.clone().precision(Precision::F64)), &on_cpu),
        0.0,
        0.01,
        "f64",
    );
    let pool = rayon::ThreadPoolBuilder::new()
        .num_threads(3)
        .build()
        .unwrap();
    assert_eq!(
        pool.install(|| fill(builder.clone().device(&Device::cpu()))),
        on_cpu
    );
    if let Some(gpu) = gpu() {
        assert_close(rmse(&fill(builder.device(&gpu)), &on_cpu), 0.0, 0.01, "GPU");
    }
}

#[test]
fn the_default_takes_cp_for_ratings_whose_labels_drift() {
    let (mut random, shape) = (Random::new(9), [700, 1500]);
    let drift = ArrayD::from_shape_fn(vec![shape[1]], |at| at[0] as f64 / 500.0);
    let truth = random.low_rank(&shape, 2) + drift;
    let noisy = &truth + random.normal(truth.shape());
    let done = Completion::new()
        .fit(random.thin(&noisy, 0.04).view())
        .unwrap();
    assert_eq!(done.report().params.penalty, Penalty::Cp);
    assert!(
        done.report()
            .notes
            .concat()
            .contains("dense methods were passed over")
    );
    assert!(rmse(&done.into_array(), &truth) < 0.55);
}

#[test]
fn a_saved_model_predicts_with_intervals() {
    let ((seen, _, noisy), folder) = (ratings(0.6), Folder::new());
    let gaps: Vec<_> = seen
        .indexed_iter()
        .filter(|cell| cell.1.is_nan() && cell.0[0] < 59)
        .collect();
    let cells = Array2::from_shape_fn((gaps.len(), 2), |(row, mode)| gaps[row].0[mode]);
    for builder in [Completion::new(), Completion::new().factors(true).rank(4)] {
        let model = builder
            .fit_cp(&Observations::from_array(seen.view()))
            .unwrap();
        model.save(folder.path("model")).unwrap();
        let loaded = CpModel::load(folder.path("model")).unwrap();
        assert_eq!(
            loaded.predict(cells.view()).unwrap(),
            model.predict(cells.view()).unwrap()
        );
        assert_eq!(loaded.report().factors, model.report().factors);
        let [lower, upper] = loaded.predict_interval(cells.view(), 0.9).unwrap();
        let is_inside = |&row: &usize| (lower[row]..upper[row]).contains(&noisy[&gaps[row].0]);
        assert_close(
            (0..gaps.len()).filter(is_inside).count() as f64 / gaps.len() as f64,
            0.9,
            0.05,
            &builder,
        );
        assert_fails(loaded.predict(array![[60, 0]].view()), &["outside"]);
        assert_fails(loaded.predict_interval(cells.view(), 1.0), &["interval"]);
    }
}

#[test]
fn awkward_tensors_and_settings() {
    let (cp, nan) = (Completion::new().penalty(Penalty::Cp), f64::NAN);
    let cases = [
        array![[0.0, 0.0], [0.0, nan]],
        array![[-2.0, -2.0], [-2.0, nan]],
        array![[1e30, nan, 2e30]],
        array![[nan, nan], [nan, 7.0]],
    ];
    for seen in cases {
        for builder in [
            cp.clone(),
            cp.clone().rank(9),
            cp.clone().nonnegative(true),
            cp.clone().rank(5).factors(true).lambda(0.0),
        ] {
            let done = builder.fit(seen.view()).unwrap();
            assert!(
                done.array().iter().all(|value| value.is_finite()),
                "{seen} under {builder:?}"
            );
        }
    }
    let (seen, ..) = ratings(0.3);
    let capped = cp.clone().rank(2).max_iter(3).fit(seen.view()).unwrap();
    assert_eq!(
        (capped.report().status, capped.report().iterations),
        (Status::MaxIterations, 3)
    );
    for (builder, part) in [
        (cp.clone().rank(500), "rank"),
        (cp.clone().draws(1 << 20), "draws"),
        (cp.clone().draws(9).lambda(1.0), "lambda"),
        (cp.clone().nonnegative(true).scale_by(0), "centres"),
        (cp.clone().robust(true), "robust"),
        (
            cp.clone().penalty(Penalty::Trace).nonnegative(true),
            "cp to use nonnegative",
        ),
        (cp.penalty(Penalty::Trace).factors(true), "cp or tucker"),
    ] {
        assert_fails(builder.fit(seen.view()), &[part]);
    }
}

#[test]
fn tucker_factors_are_orthogonal_and_give_the_fill() {
    let mut random = Random::new(8);
    let tensor = random.low_rank(&[9, 8, 7], 2);
    let builder = Completion::new()
        .ranks(&[2, 3, 2])
        .center(Center::None)
        .lambda(0.01);
    let (factors, fill) = factors_of(builder, &random.thin(&tensor, 0.7));
    let mut whole = factors.core().unwrap().to_owned();
    for (mode, (factor, weights)) in factors
        .loadings()
        .into_iter()
        .zip(factors.weights())
        .enumerate()
    {
        assert_close(
            distance(
                &factor.t().dot(&factor),
                &Array2::<f64>::eye(factor.ncols()),
            ),
            0.0,
            1e-9,
            mode,
        );
        assert_close(weights.dot(&weights) / fill.pow2().sum(), 1.0, 1e-4, mode);
        whole = ops::mode_product(&Device::cpu(), whole.view(), factor, mode).unwrap();
    }
    assert_close(distance(&whole, &fill), 0.0, 1e-4, "fill");
}

#[test]
fn the_command_writes_labelled_factors_and_overwrites_no_input() {
    let folder = Folder::new();
    let line = |at: usize| {
        let [i, j, k] = [at / 12, at / 4 % 3, at % 4];
        format!(
            "{},{},{},{}\n",
            ["=a", "b"][i],
            10 * j,
            k,
            (i + 1) * (j + 2) * (k + 3)
        )
    };
    folder.write(
        "dose.csv",
        "../site,weights,dose,y\n".to_owned() + &(1..24).map(line).collect::<String>(),
    );
    let job = "complete dose.csv --index ../site,weights,dose --value y -o out.csv";
    let report = folder.run(&format!(
        "{job} --nonnegative --factors f --report page.html"
    ));
    assert_eq!(
        (&report["params"]["penalty"], &report["params"]["rank"]),
        (&"cp".into(), &1.into())
    );
    assert!(
        folder
            .text("f/___site.csv")
            .starts_with("../site,component1\n'=a,0.447")
    );
    assert!(folder.text("f/weights_2.csv").contains("\n20,0.742"));
    assert!(
        folder
            .text("f/weights.csv")
            .starts_with("component,weight\ncomponent1,111.6")
    );
    assert!(folder.text("page.html").contains("Loadings of dose"));
    folder.write("first.json", report.to_string());
    assert_eq!(
        folder.run(&format!("{job} --params first.json"))["params"],
        report["params"]
    );

    folder.run(&format!("{job} --ranks 1,2,2 --factors g"));
    assert_eq!(
        ["g/core.csv", "g/weights.csv"].map(|name| folder.text(name).lines().count()),
        [5, 6]
    );
    folder.fails(
        &format!("{job} --factors ."),
        2,
        &["dose.csv is also an input"],
    );
    folder.fails(&format!("{job} --factors dose.csv"), 1, &["not a folder"]);
    assert_eq!(folder.text("dose.csv").lines().count(), 24);

    folder.run(&format!(
        "{job} --penalty cp --at dose.csv --save model --interval 0.9"
    ));
    folder.run("predict model dose.csv --interval 0.9 -o again.csv");
    let predictions = |name| {
        folder
            .text(name)
            .lines()
            .map(|line| line.split(',').nth(4).unwrap().to_owned())
            .collect::<Vec<_>>()
    };
    assert_eq!(predictions("again.csv"), predictions("out.csv"));
    assert!(
        folder
            .text("again.csv")
            .starts_with("../site,weights,dose,y,prediction,lower,upper\n")
    );
}

#[test]
fn fluorescence_gives_its_concentrations() {
    let Some(data) = data() else { return };
    let (tensor, kept) = (
        read_npy::<f32>(data.join("amino/amino.npy")),
        read_npy::<bool>(data.join("amino/keep_band.npy")),
    );
    let text = std::fs::read_to_string(data.join("amino/concentrations.csv")).unwrap();
    let known = text
        .lines()
        .skip(1)
        .flat_map(|line| line.split(','))
        .map(|field| field.parse().unwrap());
    let known = Array2::from_shape_vec((5, 3), known.collect()).unwrap();
    let seen = Observations::from_masked(tensor.view(), kept.view()).unwrap();
    for device in devices() {
        let done = Completion::new()
            .rank(3)
            .nonnegative(true)
            .device(&device)
            .fit_observations::<f32>(&seen)
            .unwrap();
        let centred = |columns: ArrayView2<f64>| &columns - &columns.mean_axis(Axis(0)).unwrap();
        let found = centred(done.report().factors.as_ref().unwrap().loadings()[0]);
        let found = &found / &found.pow2().sum_axis(Axis(0)).sqrt();
        assert!(recovery(&centred(known.view()), found.view()) >= 0.998);
        let squares = f64::from((&done.array() - &tensor).pow2().sum());
        assert!(squares / kept.iter().filter(|&&is_kept| !is_kept).count() as f64 <= 5.2 * 5.2);
    }
}
