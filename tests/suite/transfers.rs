//! What crosses to and from the GPU in an iteration: the difference between a long and a short run.

use modefold::{Completion, Loss, MultiTask, Observations, Penalty, Regularizer, Tasks, Transfers};

use crate::support::*;

/// Each block has four sums, and no model has more blocks than this.
const SUMS: u64 = 4 * 5;

/// `spectra` is the number of singular values in an iteration.
fn check(
    what: impl std::fmt::Debug,
    spectra: u64,
    run: impl Fn(usize) -> (usize, Option<Transfers>),
) {
    let [(few, short), (many, long)] = [4, 14].map(run);
    assert_eq!((few, many), (4, 14), "{what:?}");
    let (short, long) = (short.unwrap(), long.unwrap());
    assert!(
        long.reads <= short.reads + 10,
        "{what:?}: {short:?}, then {long:?}"
    );
    assert!(
        long.bytes_up <= short.bytes_up + 10 * 4 * spectra,
        "{what:?}: {short:?}, then {long:?}"
    );
    assert!(
        long.bytes_down <= short.bytes_down + 10 * 4 * (spectra + SUMS),
        "{what:?}: {short:?}, then {long:?}"
    );
}

fn check_tasks(builder: &MultiTask, spectra: u64, table: &Tasks) {
    check(builder, spectra, |cap| {
        let model = builder.clone().max_iter(cap).fit(table).unwrap();
        (model.report().iterations, model.report().transfers)
    });
}

#[test]
fn completion_reads_once_an_iteration() {
    let Some(gpu) = gpu() else { return };
    let mut random = Random::new(1);
    let noise = random.normal(vec![10, 12, 14]);
    let seen = random.thin(&noise, 0.5);
    let (of, modes) = (
        |penalty| {
            Completion::new()
                .penalty(penalty)
                .lambda(0.1)
                .tol(1e-12)
                .device(&gpu)
        },
        10 + 12 + 14,
    );
    let cases = [
        (of(Penalty::Trace), modes),
        (of(Penalty::Trace).robust(true).mu(0.1), modes),
        (of(Penalty::Envelope).alpha(50.0), modes),
        (of(Penalty::Latent), modes),
        (of(Penalty::Truncated).theta(0.1), modes),
        (of(Penalty::Tubal).slice_modes([1, 2]), 10 * 12),
        (
            of(Penalty::Gradient)
                .slice_modes([1, 2])
                .ordered_modes(&[0, 1, 2]),
            3 * 10 * 12,
        ),
    ];
    for (builder, spectra) in cases {
        check(&builder, spectra, |cap| {
            let report = builder
                .clone()
                .max_iter(cap)
                .fit(seen.view())
                .unwrap()
                .report()
                .clone();
            (report.iterations, report.transfers)
        });
    }
}

#[test]
fn learned_covariances_read_once_a_sweep() {
    let Some(gpu) = gpu() else { return };
    let mut random = Random::new(4);
    let noise = random.low_rank(&[60, 5], 2) + 0.1 * random.normal(vec![60, 5]);
    let seen = random.thin(&noise, 0.6);
    let of = |penalty| {
        Completion::new()
            .penalty(penalty)
            .lambda(0.1)
            .tol(1e-12)
            .device(&gpu)
    };
    let series = of(Penalty::Autoregressive)
        .time_mode(0)
        .lags(&[1, 2])
        .rank(2);
    let rows = [(5, 2), (2, 1)]
        .map(|(rank, clusters)| of(Penalty::Gaussian).rank(rank).clusters(clusters));
    for builder in rows.into_iter().chain([series]) {
        check(&builder, 0, |cap| {
            let report = builder
                .clone()
                .max_iter(cap)
                .fit(seen.view())
                .unwrap()
                .report()
                .clone();
            (report.iterations, report.transfers)
        });
    }
}

#[test]
fn multitask_reads_once_an_iteration() {
    use Regularizer::*;
    let Some(gpu) = gpu() else { return };
    let mut random = Random::new(2);
    let truth = random.normal((24, 8));
    let table = random.study(&truth, 12, 0.1).signs().grid();
    for loss in [Loss::Squared, Loss::Logistic, Loss::Hinge] {
        let of = |model| {
            MultiTask::new()
                .regularizer(model)
                .loss(loss)
                .lambda(0.003)
                .tol(1e-12)
                .device(&gpu)
        };
        let tensor = 8 + 3 + 9;
        let mut cases = vec![
            (of(Graph).gamma(1.0), 0),
            (of(L21), 0),
            (of(Trace), 9),
            (of(MeanTrace).gamma(1.0), 9),
        ];
        cases.extend([
            (of(Multilinear), tensor),
            (of(Envelope).alpha(3.0), tensor),
            (of(Latent), tensor),
        ]);
        // Under the squared loss these are solved directly.
        cases.extend(
            [of(Ridge), of(Pooled), of(Mean).beta(0.3)]
                .into_iter()
                .filter(|_| loss != Loss::Squared)
                .map(|builder| (builder, 0)),
        );
        for (builder, spectra) in cases {
            check_tasks(&builder, spectra, &table);
        }
    }
}

/// Each read and upload is of a few covariances, whatever the number of tasks.
#[test]
fn hierarchies_read_once_an_iteration() {
    let Some(gpu) = gpu() else { return };
    let mut random = Random::new(5);
    let truth = random.normal((200, 3));
    let table = random.study(&truth, 3, 1.0).table();
    let of = |model| MultiTask::new().regularizer(model).tol(1e-12).device(&gpu);
    for builder in [
        of(Regularizer::Mixed).varying(&["x0", "x1"]),
        of(Regularizer::Clustered).clusters(2).nu(3.0),
    ] {
        check_tasks(&builder, 100, &table);
    }
}

#[test]
fn cp_reads_once_a_sweep() {
    let Some(gpu) = gpu() else { return };
    let seen = Random::new(2).normal(vec![10, 12, 14]);
    let cp = Completion::new()
        .penalty(Penalty::Cp)
        .rank(3)
        .tol(1e-12)
        .device(&gpu);
    // A prior goes up for each mode, and its moments come down.
    let moments = 3 * 5 * 4;
    for builder in [
        cp.clone().draws(0),
        cp.clone().nonnegative(true),
        cp.draws(20),
    ] {
        check(&builder, moments, |cap| {
            let model = builder
                .clone()
                .max_iter(cap)
                .fit_cp(&Observations::from_array(seen.view()))
                .unwrap();
            (model.report().iterations, model.report().transfers)
        });
    }
}

#[test]
fn factored_models_upload_their_data_once() {
    let Some(gpu) = gpu() else { return };
    let mut random = Random::new(3);
    let truth = random.normal((24, 8));
    let study = random.study(&truth, 60, 0.1);
    let of = |model| MultiTask::new().regularizer(model).tol(1e-12).device(&gpu);
    let cases = [
        of(Regularizer::Tucker).ranks(&[2, 2, 2]).lambda(0.01),
        of(Regularizer::Dictionary).atoms(3).alpha(2.0),
        of(Regularizer::Orthogonal)
            .lambda(0.01)
            .rho(0.01)
            .gamma(0.0),
    ];
    for builder in cases {
        let [short, long] = [2, 6].map(|cap| {
            builder
                .clone()
                .max_iter(cap)
                .fit(&study.grid())
                .unwrap()
                .report()
                .transfers
                .unwrap()
        });
        assert!(
            long.bytes_up - short.bytes_up < study.y.len() as u64,
            "{builder:?}: {short:?}, then {long:?}"
        );
    }
}
